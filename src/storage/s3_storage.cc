// A folder is the keys that begin with its name and a slash. As in Hadoop, an empty one is kept by
// an object of just that name.
#include "storage/s3_storage.h"

#include <set>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <aws/core/utils/StringUtils.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>

#include "storage/s3_writer.h"

namespace cowl {
namespace {

namespace model = Aws::S3::Model;
using Aws::S3::S3Client;

class S3Storage : public RemoteStorage {
 public:
  explicit S3Storage(const Context& context)
      : RemoteStorage(context), spill_dir_(context.spill_dir) {}
  ~S3Storage() override { AwaitPrefetches(); }

  Status Connect(const std::string& bucket, const HadoopConfig& config) {
    ARROW_ASSIGN_OR_RAISE(bucket_, S3Bucket::Make(bucket, config, watch_));
    writer_ = std::make_unique<S3Writer>(
        *this, *bucket_, absl::EqualsIgnoreCase(config.Get(kConcurrencyModeKey), "single_writer"));
    return Status::OK();
  }

  Kind kind() const override { return kObjectStore; }

  Result<std::vector<FileEntry>> List(const std::string& folder) override {
    ARROW_ASSIGN_OR_RAISE(std::vector<FileEntry> entries, ListKeys(folder, kOneLevel));
    std::erase_if(entries, [](const FileEntry& entry) { return entry.name.empty(); });
    std::ranges::sort(entries, {}, &FileEntry::name);
    return entries;
  }

  Result<FileTree> ListTree(const std::string& folder) override {
    ARROW_ASSIGN_OR_RAISE(std::vector<FileEntry> keys, ListKeys(folder, kAllButHoodie));
    FileTree tree = {{"", {}}};
    for (FileEntry& key : keys) {
      const size_t name_at = key.name.rfind('/') + 1;
      const std::string parent = key.name.substr(0, std::max<size_t>(name_at, 1) - 1);
      if (key.name.starts_with('/') || absl::StrContains(key.name, "//")) continue;
      AddFolder(parent, tree);
      key.name.erase(0, name_at);
      if (!key.name.empty()) tree[parent].push_back(std::move(key));
    }
    for (auto& [name, entries] : tree) std::ranges::sort(entries, {}, &FileEntry::name);
    return tree;
  }

  Result<std::optional<FileEntry>> Stat(const std::string& path) override {
    model::HeadObjectRequest request;
    request.SetKey(KeyOf(path));
    Status failure;
    if (!KeyOf(path).empty()) {
      const auto head =
          Retrying([&] { return bucket_->Send(&S3Client::HeadObject, request, "read", path); });
      if (head.ok() && head->IsSuccess())
        return FileEntry{path, head->GetResult().GetContentLength(), false,
                         TimeOf(head->GetResult())};
      failure = head.status();
      if (IsUnavailable(failure)) return failure;
    }
    // A refused HEAD gives no reason, so a listing's comes first.
    ARROW_ASSIGN_OR_RAISE(const auto first, ListKeys(path, kFirstKey));
    ARROW_RETURN_NOT_OK(failure);
    if (first.empty() && !KeyOf(path).empty()) return std::nullopt;
    return FileEntry{path, 0, true};
  }

  Result<std::optional<VersionedContent>> ReadVersion(const std::string& path) override {
    return Retrying([&] { return Get(path, 0, -1); });
  }

  Result<std::shared_ptr<arrow::io::OutputStream>> Create(const std::string& path) override {
    return MakeStagedFile(writer_->StartUpload(path), spill_dir_);
  }

  Result<bool> CreateIfAbsent(const std::string& path, std::string_view content) override {
    return writer_->Put(path, StagedBytes(content), S3Writer::kAbsent);
  }

  Result<bool> ReplaceIfMatch(const std::string& path, std::string_view content,
                              const std::string& version) override {
    return writer_->Put(path, StagedBytes(content), version);
  }

  Status Replace(const std::string& path, std::string_view content) override {
    return writer_->Put(path, StagedBytes(content), "").status();
  }

  Status Touch(const std::string& path) override { return Replace(path, ""); }

  Status MakeFolder(const std::string& folder) override {
    return KeyOf(folder).empty() ? Status::OK() : Touch(folder + "/");
  }

  Status DeleteIfEmpty(const std::string& folder) override {
    return KeyOf(folder).empty() ? Status::OK() : Delete(folder + "/");
  }

  // One at a time, as the stores disagree on the checksum that a bulk delete needs.
  Status DeleteTree(const std::string& folder) override {
    ARROW_ASSIGN_OR_RAISE(const auto keys, ListKeys(folder, kAll));
    if (keys.empty()) return KeyOf(folder).empty() ? Status::OK() : Delete(folder);
    return Each(keys.size(), [&](size_t i) { return Delete(folder + "/" + keys[i].name); });
  }

  Status Renew(const std::string& path, const std::string& content) override {
    ARROW_ASSIGN_OR_RAISE(const auto found, ReadVersion(path));
    if (!found || found->content != content) return Status::OK();
    return ReplaceIfMatch(path, content, found->version).status();
  }

 private:
  enum Depth { kFirstKey, kOneLevel, kAllButHoodie, kAll };

  template <typename Object>
  static absl::Time TimeOf(const Object& object) {
    return absl::FromUnixMillis(object.GetLastModified().Millis());
  }

  static void AddFolder(const std::string& folder, FileTree& tree) {
    if (!tree.try_emplace(folder).second) return;
    AddFolder(ParentPath(folder), tree);
    tree[ParentPath(folder)].push_back({folder.substr(folder.rfind('/') + 1), 0, true});
  }

  // Names are relative to the folder.
  Result<std::vector<FileEntry>> ListKeys(const std::string& folder, Depth depth) {
    const std::string prefix = KeyOf(folder).empty() ? "" : absl::StrCat(KeyOf(folder), "/");
    model::ListObjectsV2Request request;
    request.WithPrefix(prefix).SetEncodingType(model::EncodingType::url);
    if (depth == kOneLevel) request.SetDelimiter("/");
    if (depth == kFirstKey) request.SetMaxKeys(1);
    std::vector<FileEntry> entries;
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const auto outcome, Retrying([&] {
                              return bucket_->Send(&S3Client::ListObjectsV2, request, "list",
                                                   folder);
                            }));
      const auto& page = outcome.GetResult();
      if (!outcome.IsSuccess() || page.GetName().empty())
        return Status::IOError(
            "cannot list ", folder,
            ": the answer is not S3's; check fs.s3a.endpoint and fs.s3a.path.style.access");
      const auto name_of = [&](const std::string& key) {
        const bool is_encoded = page.GetEncodingType() == model::EncodingType::url;
        const std::string whole =
            is_encoded ? Aws::Utils::StringUtils::URLDecode(key.c_str()) : key;
        return whole.substr(std::min(prefix.size(), whole.size()));
      };
      for (const auto& object : page.GetContents())
        entries.push_back({name_of(object.GetKey()), object.GetSize(), false, TimeOf(object)});
      for (const auto& common : page.GetCommonPrefixes()) {
        const std::string name = name_of(common.GetPrefix());
        entries.push_back({name.substr(0, name.find('/')), 0, true});
      }
      if (!page.GetIsTruncated() || (depth == kFirstKey && !entries.empty())) break;
      if (depth == kAllButHoodie && !entries.empty() &&
          entries.back().name.starts_with(".hoodie/")) {
        request = model::ListObjectsV2Request();
        request.WithPrefix(prefix)
            .WithStartAfter(prefix + ".hoodie/\x7F")
            .SetEncodingType(model::EncodingType::url);
        depth = kAll;
      } else {
        request.SetContinuationToken(page.GetNextContinuationToken());
      }
    }
    return entries;
  }

  Result<std::optional<VersionedContent>> Get(const std::string& path, int64_t offset,
                                              int64_t size) {
    model::GetObjectRequest request;
    request.SetKey(KeyOf(path));
    if (size >= 0) request.SetRange(absl::StrCat("bytes=", offset, "-", offset + size - 1));
    ARROW_ASSIGN_OR_RAISE(auto outcome, bucket_->Send(&S3Client::GetObject, request, "read", path));
    if (!outcome.IsSuccess()) return std::nullopt;
    auto& object = outcome.GetResult();
    // A reply that comes in chunks gives no length.
    std::string content(std::max<int64_t>(object.GetContentLength(), object.GetBody().tellp()),
                        '\0');
    if (!object.GetBody().read(content.data(), std::ssize(content)))
      return Unavailable("cannot read " + path + ": the answer broke off");
    return VersionedContent{std::move(content), object.GetETag()};
  }

  // Writers that spell the endpoint differently still meet at the table's own lock.
  std::string LockName(const std::string& folder) const override {
    return absl::StrCat(bucket_->endpoint(), " ", AuthorityOf(folder), "/", KeyOf(folder));
  }

  Result<std::optional<std::string>> TryRead(const std::string& path, int64_t offset,
                                             int64_t size) override {
    ARROW_ASSIGN_OR_RAISE(auto found, Get(path, offset, size));
    if (!found) return std::nullopt;
    return std::move(found->content);
  }

  Status TryDelete(const std::string& path) override {
    model::DeleteObjectRequest request;
    request.SetKey(KeyOf(path));
    return bucket_->Send(&S3Client::DeleteObject, request, "delete", path).status();
  }

  std::unique_ptr<S3Bucket> bucket_;
  std::unique_ptr<S3Writer> writer_;
  std::string spill_dir_;
};

}  // namespace

Result<std::shared_ptr<Storage>> MakeS3Storage(const std::string& bucket,
                                               const HadoopConfig& config, const Context& context) {
  auto storage = std::make_shared<S3Storage>(context);
  ARROW_RETURN_NOT_OK(storage->Connect(bucket, config));
  return storage;
}

}  // namespace cowl
