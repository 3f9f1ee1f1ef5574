#include "mirror/state_dir.h"

#include <absl/strings/str_cat.h>

#include "table/table_lock.h"

namespace cowl::mirror {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(HiddenTable, name, columns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Hiding, hidden, earlier_tables)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Settings, tables, patterns, has_config, has_started,
                                                owns_publication, is_lenient, text_columns,
                                                source_options, hiding, reject_paths, edition)

namespace {

// Of a process on another host.
constexpr absl::Duration kLeaseExpiry = absl::Minutes(2);

}  // namespace

std::string MirrorStateDir::PathOf(std::string_view file) const {
  return JoinPath(JoinPath(lake_.path, JoinPath(kOwnFolder, name_)), file);
}

Result<Json> MirrorStateDir::ReadJson(std::string_view file) const {
  ARROW_ASSIGN_OR_RAISE(const auto text, lake_.storage->ReadIfPresent(PathOf(file)));
  return text ? ParseStored(*text, PathOf(file)) : Json();
}

Result<std::optional<MirrorCheckpoint>> MirrorStateDir::ReadCheckpoint() const {
  ARROW_ASSIGN_OR_RAISE(const Json json, ReadJson("checkpoint.json"));
  if (json.is_null()) return std::nullopt;
  return At(Catching([&]() -> Result<std::optional<MirrorCheckpoint>> {
              return MirrorCheckpoint{json.at("settings").get<Settings>(), json.at("tables")};
            }),
            PathOf("checkpoint.json"));
}

Status MirrorStateDir::WriteCheckpoint(const MirrorCheckpoint& checkpoint) const {
  return WriteJson("checkpoint.json",
                   {{"settings", checkpoint.settings}, {"tables", checkpoint.tables}});
}

Status MirrorStateDir::WriteJson(std::string_view file, const Json& json) const {
  return lake_.storage->Replace(PathOf(file), ToStored(json));
}

Result<std::unique_ptr<Lease>> MirrorStateDir::Lock() const {
  ARROW_RETURN_NOT_OK(lake_.storage->MakeFolder(PathOf("")));
  for (Backoff backoff = context_->MakeBackoff(absl::Milliseconds(50), absl::Milliseconds(300));
       backoff.elapsed() < absl::Seconds(3); backoff.Wait()) {
    ARROW_ASSIGN_OR_RAISE(const auto turn, LockFolder(*lake_.storage, PathOf(""), *context_));
    ARROW_ASSIGN_OR_RAISE(auto lease, TryLockFile(*lake_.storage, PathOf("lock"), *context_,
                                                  kLeaseExpiry, kLeaseExpiry));
    if (lease) return lease;
  }
  return CommitConflict(absl::StrCat("a mirror of this database is at work in ", lake_.address,
                                     "; stop it first or, if its host has died, wait 2 minutes"));
}

Result<std::unique_ptr<Lease>> MirrorStateDir::MarkRunning() const {
  ARROW_RETURN_NOT_OK(lake_.storage->Delete(PathOf("running")));
  return Lease::Take(*lake_.storage, PathOf("running"), *context_);
}

Result<bool> MirrorStateDir::IsRunning() const {
  ARROW_ASSIGN_OR_RAISE(
      const Lease::State state,
      Lease::Inspect(*lake_.storage, PathOf("running"), *context_, kLeaseExpiry, kLeaseExpiry));
  return state == Lease::kLive;
}

Result<std::string> MirrorStateDir::RequestResync(const std::string& table) const {
  std::string file = absl::StrCat(context_->RandomName(), "-", table);
  ARROW_RETURN_NOT_OK(lake_.storage->Replace(PathOf("resync/" + file), ""));
  return file;
}

Result<MirrorStateDir::Requests> MirrorStateDir::ListRequests() const {
  ARROW_ASSIGN_OR_RAISE(const auto files, lake_.storage->ListNames(PathOf("resync")));
  Requests requests;
  for (const std::string& file : files) {
    if (!IsDraftName(file)) requests.emplace(file.substr(file.find('-') + 1), file);
  }
  return requests;
}

Status MirrorStateDir::RemoveRequest(const std::string& file) const {
  return lake_.storage->Delete(PathOf("resync/" + file));
}

}  // namespace cowl::mirror
