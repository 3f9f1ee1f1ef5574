#include "publish/iceberg/view_folder.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/io/interfaces.h>

#include "base/checksum.h"

namespace cowl::iceberg {
namespace {

constexpr const char* kFolder = "metadata";
constexpr const char* kHint = "version-hint.text";
constexpr std::string_view kOwnPrefix = "cowl-";
constexpr std::string_view kMetadataSuffix = ".metadata.json";

std::string PathIn(const TableStore& store, std::string_view name) {
  return store.PathOf(JoinPath(kFolder, name));
}

std::string MetadataPath(const TableStore& store, int64_t version) {
  return PathIn(store, absl::StrCat("v", version, kMetadataSuffix));
}

std::string StoredKey() { return absl::StrCat(option::kRememberedPrefix, option::kIceberg); }

// These two give 0 for a name of another form.
int64_t VersionOfMetadata(std::string_view name) {
  int64_t version = 0;
  return absl::ConsumePrefix(&name, "v") && absl::ConsumeSuffix(&name, kMetadataSuffix) &&
                 absl::SimpleAtoi(name, &version)
             ? version
             : 0;
}

int64_t VersionOfOwnFile(std::string_view name) {
  int64_t version = 0;
  return absl::ConsumePrefix(&name, kOwnPrefix) &&
                 absl::SimpleAtoi(name.substr(0, name.find('-')), &version)
             ? version
             : 0;
}

// The hint is only for readers, since a kill may leave it behind.
Result<int64_t> LatestVersion(const TableStore& store) {
  ARROW_ASSIGN_OR_RAISE(const auto names, store.storage().ListNames(store.PathOf(kFolder)));
  int64_t latest = 0;
  for (const std::string& name : names) latest = std::max(latest, VersionOfMetadata(name));
  return latest;
}

Status PutHint(LockedTable& table, int64_t version) {
  const LeaseGuard guard([&] { return table.Confirm(); });
  return table.store().storage().Replace(PathIn(table.store(), kHint), std::to_string(version));
}

}  // namespace

bool HasView(const TableConfig& config) { return config.IsSet(StoredKey()); }

Result<ViewVersion> ViewVersion::Read(const TableStore& store) {
  while (true) {
    ViewVersion version;
    ARROW_ASSIGN_OR_RAISE(version.number, LatestVersion(store));
    if (version.number == 0) return version;
    version.path = MetadataPath(store, version.number);
    ARROW_ASSIGN_OR_RAISE(const auto text, store.storage().ReadIfPresent(version.path));
    if (!text) {
      // A later version has swept it away.
      ARROW_ASSIGN_OR_RAISE(const int64_t latest, LatestVersion(store));
      if (latest != version.number) continue;
    }
    version.metadata = ParseJson(text.value_or("")).ValueOr(Json());
    if (version.metadata.is_null() ||
        Member(version.metadata, "properties").contains(kStateProperty))
      return version;
    return Status::Invalid(version.path, " is of an Iceberg table that another program made; move ",
                           "its folder away, and Cowl makes its own view");
  }
}

Result<std::string> NeededSince(const Snapshot& snapshot) {
  std::string earliest = "9";
  if (!HasView(snapshot.config())) return earliest;
  ARROW_ASSIGN_OR_RAISE(const ViewVersion version, ViewVersion::Read(snapshot.store()));
  for (const Json& kept : Member(version.metadata, "snapshots")) {
    const std::string since = TextOf(Member(Member(kept, "summary"), kNeededSince));
    if (!since.empty()) earliest = std::min(earliest, since);
  }
  return earliest;
}

Result<Json> ReadState(const TableStore& store, const std::string& name) {
  const std::string path = PathIn(store, name);
  ARROW_ASSIGN_OR_RAISE(const auto content, store.storage().ReadIfPresent(path));
  if (!content || content->size() < kChecksumDigits || !IsSealed(*content, 0))
    return Damaged(path, " is lost or damaged");
  return Json::from_cbor(content->begin() + kChecksumDigits, content->end());
}

NewFiles::~NewFiles() {
  // The next version sweeps up whatever stays.
  for (const std::string& path : paths_) std::ignore = store_.storage().Delete(path);
}

std::string NewFiles::AddPath(std::string_view kind) {
  const std::lock_guard lock(mutex_);
  return paths_.emplace_back(PathIn(
      store_, absl::StrCat(kOwnPrefix, version_, "-", store_.context().RandomName(), ".", kind)));
}

Result<std::string> NewFiles::Put(std::string_view kind, std::string_view content) {
  std::string path = AddPath(kind);
  ARROW_ASSIGN_OR_RAISE(const auto out, store_.storage().Create(path));
  ARROW_RETURN_NOT_OK(out->Write(content));
  ARROW_RETURN_NOT_OK(out->Close());
  return path;
}

Result<std::string> NewFiles::PutState(const Json& state) {
  std::string content = ChecksumDigits(0);
  Json::to_cbor(state, content);
  Seal(content, 0);
  return Put("state", content);
}

Status NewFiles::Publish(LockedTable& table, const Json& metadata) {
  ARROW_ASSIGN_OR_RAISE(const int64_t latest, LatestVersion(store_));
  if (latest != version_ - 1 || !HasView(table.snapshot()->config()))
    return CommitConflict("another writer has changed the Iceberg view");
  ARROW_RETURN_NOT_OK(store_.storage().SyncFolder(store_.PathOf(kFolder)));
  if (latest == 0) ARROW_RETURN_NOT_OK(store_.storage().SyncFolder(store_.path()));
  // A write that fails may yet have landed.
  paths_.clear();
  ARROW_RETURN_NOT_OK(table.Put(MetadataPath(store_, version_), ToText(metadata)));
  return PutHint(table, version_);
}

std::string OwnNameOf(const std::string& path) {
  std::string name = path.substr(path.rfind('/') + 1);
  return VersionOfOwnFile(name) > 0 && !name.ends_with(".parquet") ? name : "";
}

Status MendHint(const std::shared_ptr<const TableStore>& store, int64_t version) {
  ARROW_ASSIGN_OR_RAISE(const auto hint, store->storage().ReadIfPresent(PathIn(*store, kHint)));
  if (hint == std::to_string(version)) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(LockedTable table, LockedTable::Acquire(store));
  ARROW_ASSIGN_OR_RAISE(const int64_t latest, LatestVersion(*store));
  return latest == 0 ? Status::OK() : PutHint(table, latest);
}

Status Sweep(const TableStore& store, int64_t earliest, int64_t latest,
             const std::set<std::string>& kept) {
  Storage& storage = store.storage();
  ARROW_ASSIGN_OR_RAISE(auto names, storage.ListNames(store.PathOf(kFolder)));
  std::erase_if(names, [&](const std::string& name) {
    if (const int64_t version = VersionOfMetadata(name); version > 0) return version >= earliest;
    // The draft of a later version may be a rival's, at work.
    if (IsDraftName(name)) {
      const int64_t version =
          VersionOfMetadata(absl::StrCat(name.substr(1, name.find('.', 1) - 1), kMetadataSuffix));
      return version == 0 || version > latest;
    }
    return OwnNameOf(name).empty() || VersionOfOwnFile(name) > latest || kept.contains(name);
  });
  if (names.empty()) return Status::OK();
  ARROW_RETURN_NOT_OK(storage.Each(
      names.size(), [&](size_t i) { return storage.Delete(PathIn(store, names[i])); }));
  return storage.SyncFolder(store.PathOf(kFolder));
}

Status SetHasView(const std::shared_ptr<const TableStore>& store, bool has_view) {
  ARROW_ASSIGN_OR_RAISE(const LockedTable table, LockedTable::Acquire(store));
  ARROW_ASSIGN_OR_RAISE(Properties properties, store->ReadProperties());
  if (!has_view) {
    ARROW_RETURN_NOT_OK(store->storage().Delete(PathIn(*store, kHint)));
    ARROW_RETURN_NOT_OK(Sweep(*store, INT64_MAX, INT64_MAX, {}));
    ARROW_RETURN_NOT_OK(store->storage().DeleteIfEmpty(store->PathOf(kFolder)));
  }
  properties[StoredKey()] = has_view ? "true" : "false";
  const LeaseGuard guard([&] { return table.Confirm(); });
  return store->ReplaceProperties(std::move(properties));
}

}  // namespace cowl::iceberg
