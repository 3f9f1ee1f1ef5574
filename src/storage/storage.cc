#include "storage/storage.h"

#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>

namespace cowl {

Result<std::string> Storage::Read(const std::string& path) {
  ARROW_ASSIGN_OR_RAISE(auto file, Open(path));
  ARROW_ASSIGN_OR_RAISE(const int64_t size, At(file->GetSize(), path));
  ARROW_ASSIGN_OR_RAISE(auto content, At(file->ReadAt(0, size), path));
  return content->ToString();
}

Result<std::optional<std::string>> Storage::ReadIfPresent(const std::string& path) {
  // Others may delete it and make it again between any two calls.
  for (int attempt = 0;; ++attempt) {
    Result<std::string> content = Read(path);
    if (content.ok()) return *std::move(content);
    ARROW_ASSIGN_OR_RAISE(const auto found, Stat(path));
    if (!found) return std::nullopt;
    if (attempt == 3) return content.status();
  }
}

Result<FileTree> Storage::ListTree(const std::string& folder) {
  FileTree tree;
  for (std::vector<std::string> level = {""}; !level.empty();) {
    std::vector<std::vector<FileEntry>> listings(level.size());
    ARROW_RETURN_NOT_OK(Each(level.size(), [&](size_t i) {
      return List(JoinPath(folder, level[i])).Value(&listings[i]);
    }));
    std::vector<std::string> below;
    for (size_t i = 0; i < level.size(); ++i) {
      for (const FileEntry& entry : listings[i]) {
        if (entry.is_directory && entry.name != ".hoodie")
          below.push_back(JoinPath(level[i], entry.name));
      }
      tree[level[i]] = std::move(listings[i]);
    }
    level = std::move(below);
  }
  return tree;
}

Result<std::shared_ptr<arrow::io::RandomAccessFile>> Storage::OpenData(const std::string& path,
                                                                       int64_t) {
  return Open(path);
}

Result<bool> Storage::ReplaceIfMatch(const std::string& path, std::string_view,
                                     const std::string&) {
  return ReadVersion(path).status();
}

Result<std::optional<VersionedContent>> Storage::ReadVersion(const std::string& path) {
  return Status::NotImplemented(path, " is not on an object store");
}

Status Storage::DeleteIfHolds(const std::string& path, const std::string& content) {
  ARROW_ASSIGN_OR_RAISE(const auto found, ReadIfPresent(path));
  return found == content ? Delete(path) : Status::OK();
}

Status Storage::Each(size_t count, const std::function<Status(size_t)>& work) {
  for (size_t i = 0; i < count; ++i) ARROW_RETURN_NOT_OK(work(i));
  return Status::OK();
}

std::string DraftBeside(const std::string& path, const std::string& number) {
  return absl::StrCat(ParentPath(path), "/.", number, ".cowl.tmp");
}

std::string_view AuthorityOf(std::string_view uri) {
  const size_t mark = uri.find("://");
  if (mark == std::string_view::npos) return "";
  uri.remove_prefix(mark + 3);
  return uri.substr(0, uri.find('/'));
}

std::string_view KeyOf(std::string_view uri) {
  const size_t slash = uri.find('/', uri.find("://") + 3);
  return slash == std::string_view::npos ? "" : uri.substr(slash + 1);
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  return absl::StrCat(folder, folder.empty() || name.empty() ? "" : "/", name);
}

std::string ParentPath(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos || path.substr(0, slash).ends_with(":/")) return "";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

static thread_local std::function<Status()> lease_check;

LeaseGuard::LeaseGuard(std::function<Status()> check)
    : outer_(std::exchange(lease_check, std::move(check))) {}

LeaseGuard::~LeaseGuard() { lease_check = std::move(outer_); }

Status LeaseGuard::Check() {
  const LeaseGuard suspended(nullptr);  // The check makes requests too.
  return suspended.outer_ ? suspended.outer_() : Status::OK();
}

}  // namespace cowl
