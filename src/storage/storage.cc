#include "storage/storage.h"

#include <filesystem>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/io/interfaces.h>

#include "storage/local_storage.h"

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

Result<Location> Locate(std::string_view path) {
  if (!absl::ConsumePrefix(&path, "file://")) absl::ConsumePrefix(&path, "file:");
  if (const size_t end = path.find("://"); end != std::string_view::npos) {
    return Status::NotImplemented(path.substr(0, end),
                                  ":// locations are not supported; give a path on local disk");
  }
  if (path.empty()) return Status::Invalid("the table's path is empty");
  std::error_code error;
  std::string absolute = std::filesystem::absolute(path, error).lexically_normal();
  if (error) return Status::IOError(path, ": ", error.message());
  while (absolute.size() > 1 && absolute.ends_with('/')) absolute.pop_back();
  return Location{MakeLocalStorage(), absolute};
}

std::string JoinPath(std::string_view folder, std::string_view name) {
  return absl::StrCat(folder, folder.empty() || name.empty() ? "" : "/", name);
}

std::string ParentPath(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return "";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

}  // namespace cowl
