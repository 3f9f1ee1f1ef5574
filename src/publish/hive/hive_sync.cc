#include "publish/hive/hive_sync.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "publish/iceberg/view_folder.h"

namespace cowl {
namespace {

// Java's mark passes over an earlier commit that was still under way, so Cowl has one of its own.
constexpr const char* kSyncedThrough = "cowl.synced.through";
constexpr const char* kJavasLastSync = "last_commit_time_sync";
constexpr const char* kJavasLastCompletion = "last_commit_completion_time_sync";

void MarkSynced(const Snapshot& snapshot, Properties& parameters) {
  bool is_whole = true;
  std::string completion;
  for (const TimelineEntry& entry : snapshot.timeline().entries()) {
    is_whole &= !entry.is_pending() || !IsWrite(entry.instant);
    if (!entry.metadata) continue;
    if (is_whole) parameters[kSyncedThrough] = entry.instant.time;
    parameters[kJavasLastSync] = entry.instant.time;
    completion = std::max(completion, entry.instant.completion_time);
  }
  if (snapshot.config().has_completion_times && !completion.empty())
    parameters[kJavasLastCompletion] = completion;
}

Result<HivePartitions> PartitionsOf(const Snapshot& snapshot, const HiveTable& table,
                                    const std::set<std::string>& folders) {
  HivePartitions partitions;
  for (const std::string& folder : folders) {
    ARROW_ASSIGN_OR_RAISE(auto values,
                          HiveValuesOf(snapshot.config(), table.partition_keys.size(), folder));
    const auto [other, is_new] =
        partitions.emplace(std::move(values), JoinPath(table.location, folder));
    if (!is_new)
      return Status::Invalid("the folders ", other->second, " and ", folder,
                             " would be one partition in Hive");
  }
  return partitions;
}

}  // namespace

Result<std::unique_ptr<HiveSync>> HiveSync::Make(std::shared_ptr<const TableStore> store) {
  const TableConfig& config = store->opened;
  ARROW_ASSIGN_OR_RAISE(
      auto connection,
      At(MetastoreConnection::Make(config.Get(option::kSyncUris),
                                   config.Get(option::kSyncConfFolder), store->hadoop()),
         "Hive sync"));
  std::string database = config.Get(option::kSyncDatabase);
  if (database.empty()) database = config.Get(option::kDatabase);
  auto self = std::make_unique<HiveSync>(std::move(store), Metastore(std::move(connection)));
  self->database_ = database.empty() ? "default" : ToHiveName(database);
  return self;
}

std::string HiveSync::BareName() const {
  const std::string given = GetOr(store_->opened.all, option::kSyncTable, store_->opened.name);
  std::string name = ToHiveName(given);
  if (!absl::EqualsIgnoreCase(name, given))
    store_->context().Notice(absl::StrCat("a metastore does not take the name ", given,
                                          ", so the table is ", name, " there"));
  return name;
}

std::vector<HiveSync::Name> HiveSync::Names() const {
  using enum HiveView;
  const TableConfig& config = store_->opened;
  const std::string name = BareName();
  const std::string strategy = config.Get(option::kSyncStrategy);
  if (strategy == "REGISTERED") {
    if (!config.merge_on_read) return {{name}};
    const bool has_suffix = name.ends_with("_ro") || name.ends_with("_rt");
    const std::string base = name.substr(0, name.size() - (has_suffix ? 3 : 0));
    return {{base}, {base + "_ro"}, {base + "_rt"}};
  }
  if (!config.merge_on_read || strategy == "RT") return {{name, kSnapshot}};
  if (strategy == "RO") return {{name, kReadOptimized}};
  if (config.IsSet(option::kSyncSkipsSuffix))
    return {{name, kReadOptimized}, {name + "_rt", kSnapshot}};
  return {{name + "_ro", kReadOptimized},
          {name + "_rt", kSnapshot},
          {name, config.IsSet(option::kSyncBareName) ? std::optional(kSnapshot) : std::nullopt}};
}

Result<Effects> HiveSync::Run(bool looks_at_all) {
  effects_.clear();
  live_partitions_.reset();
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(store_));
  if (snapshot->schema().data->num_fields() == 0) return effects_;
  for (const Name& name : Names())
    ARROW_RETURN_NOT_OK(At(SyncName(*snapshot, name, looks_at_all), database_, ".", name.name));
  ARROW_RETURN_NOT_OK(SyncIcebergView(*snapshot));
  return std::move(effects_);
}

Status HiveSync::SyncIcebergView(const Snapshot& snapshot) {
  const bool has_view = iceberg::HasView(snapshot.config());
  if (!has_view && snapshot.config().Get(option::kIceberg).empty()) return Status::OK();
  HiveTable table{database_, BareName() + "_iceberg"};
  ARROW_ASSIGN_OR_RAISE(auto found, metastore_.GetTable(database_, table.name));
  const bool is_own =
      found && IsIceberg(*found) && PathWithin(store_->path(), found->location) == "";
  if (!has_view) return is_own ? metastore_.DropTable(database_, table.name) : Status::OK();
  if (found && !is_own) {
    return Status::Invalid(database_, ".", table.name, " is the name of another table, at ",
                           found->location, "; drop it from the metastore, or set hive_sync.table");
  }
  ARROW_ASSIGN_OR_RAISE(const auto version, iceberg::ViewVersion::Read(*store_));
  if (version.path.empty()) return Status::OK();
  const auto lay_out = [&](HiveTable& now) { LayOutIcebergView(snapshot, version.path, now); };
  if (found) return Alter(*found, lay_out);
  lay_out(table);
  ARROW_ASSIGN_OR_RAISE(const bool is_new, metastore_.CreateTable(table));
  if (is_new) Note("registered", table);
  return Status::OK();
}

Status HiveSync::Alter(HiveTable& table, const std::function<void(HiveTable&)>& lay_out) {
  const HiveTable before = table;
  lay_out(table);
  if (table == before) return Status::OK();
  // A metastore compares types by place, and refuses most changes. It does not mind columns that go
  // from the end or come there, so those from the first difference on go, and then come anew.
  const auto [old, changed] = std::ranges::mismatch(before.columns, table.columns, {},
                                                    &HiveColumn::type, &HiveColumn::type);
  if (old != before.columns.end() && changed != table.columns.end()) {
    ARROW_RETURN_NOT_OK(metastore_.AlterTable(
        database_, table.name,
        [&, end = old](HiveTable& now) { now.columns.assign(before.columns.begin(), end); }));
  }
  ARROW_RETURN_NOT_OK(metastore_.AlterTable(database_, table.name, [&](HiveTable& now) {
    now.columns = before.columns;
    lay_out(now);
  }));
  Note("altered", table);
  return Status::OK();
}

bool HiveSync::Try() {
  const Status status = Catching([&] { return Run().status(); });
  Context& context = store_->context();
  const std::string subject = "the Hive sync of " + store_->path();
  if (status.ok() && !complaint_.empty()) context.Announce(subject + " has caught up");
  if (!status.ok() && status.message() != complaint_) {
    context.Announce(absl::StrCat(subject, " is behind, until ",
                                  store_->has_job() ? "a later try" : "the next commit",
                                  " or `cowl table sync-hive`: ", status.message()));
  }
  complaint_ = status.message();
  return status.ok();
}

Result<HiveTable> HiveSync::Register(const Snapshot& snapshot, const Name& name) {
  ARROW_ASSIGN_OR_RAISE(const auto database, metastore_.DatabaseLocation(database_));
  if (!database) {
    if (snapshot.config().Get(option::kSyncCreatesDatabase) == "false")
      return Status::Invalid("the metastore has no database ", database_, "; create it");
    ARROW_RETURN_NOT_OK(metastore_.CreateDatabase(database_));
  }
  HiveTable table{database_, name.name};
  LayOut(snapshot, name.view.value_or(HiveView::kSnapshot), table);
  ARROW_ASSIGN_OR_RAISE(const bool is_new, metastore_.CreateTable(table));
  if (is_new) Note("registered", table);
  ARROW_ASSIGN_OR_RAISE(const auto made, metastore_.GetTable(database_, name.name));
  return made.value_or(table);
}

Status HiveSync::SyncName(const Snapshot& snapshot, const Name& name, bool looks_at_all) {
  ARROW_ASSIGN_OR_RAISE(auto found, metastore_.GetTable(database_, name.name));
  if (!found && !name.view) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(HiveTable table, found ? *std::move(found) : Register(snapshot, name));
  if (PathWithin(store_->path(), LocationOf(table)) != "" || !IsHudi(table)) {
    if (!name.view && snapshot.config().Get(option::kSyncStrategy) != "REGISTERED")
      store_->context().Notice(absl::StrCat(
          database_, ".", name.name, " is another table's name, and stays so; read this one as ",
          name.name, "_rt"));
    if (!name.view) return Status::OK();
    return Status::Invalid("the name is that of another table, at ", table.location,
                           "; drop it from the metastore, or set hive_sync.table");
  }
  // One that Hive's own DDL made has the columns and partitions that its user gave it.
  if (!name.view && !HasSparkSchema(table)) return Status::OK();

  const HiveView view = name.view.value_or(ViewOf(table));
  ARROW_RETURN_NOT_OK(Alter(table, [&](HiveTable& now) { LayOut(snapshot, view, now); }));

  if (!table.partition_keys.empty()) {
    const std::string through = GetOr(table.parameters, kSyncedThrough);
    const TimelineEntry* last = snapshot.timeline().FindWrite(through);
    ARROW_RETURN_NOT_OK(looks_at_all || last == nullptr || !last->metadata
                            ? SyncAllPartitions(snapshot, table)
                            : SyncPartitionsAfter(snapshot, table, through));
  }
  return metastore_
      .AlterTable(database_, name.name,
                  [&](HiveTable& now) { MarkSynced(snapshot, now.parameters); })
      .status();
}

Status HiveSync::SyncAllPartitions(const Snapshot& snapshot, const HiveTable& table) {
  if (!live_partitions_) {
    ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot.AllSlices());
    live_partitions_.emplace();
    for (const FileSlice& slice : slices) live_partitions_->insert(slice.partition);
  }
  ARROW_ASSIGN_OR_RAISE(HivePartitions wanted, PartitionsOf(snapshot, table, *live_partitions_));
  ARROW_ASSIGN_OR_RAISE(const HivePartitions registered, metastore_.GetPartitions(table));
  std::shared_ptr<const Snapshot> later;
  for (const auto& [values, location] : registered) {
    const auto twin = wanted.find(values);
    if (twin != wanted.end() && PathWithin(twin->second, location) == "") {
      wanted.erase(twin);
      continue;
    }
    if (twin == wanted.end()) {
      const auto folder = PathWithin(table.location, location);
      if (!folder) continue;
      // Another writer may have made and registered it since the snapshot.
      if (!later) ARROW_RETURN_NOT_OK(Snapshot::Load(store_).Value(&later));
      ARROW_ASSIGN_OR_RAISE(const auto slices, later->Slices(*folder));
      if (!slices.empty()) continue;
    }
    ARROW_RETURN_NOT_OK(Drop(table, values));
  }
  return Add(table, wanted);
}

Status HiveSync::SyncPartitionsAfter(const Snapshot& snapshot, const HiveTable& table,
                                     const std::string& time) {
  std::set<std::string> written;
  std::set<std::string> emptied;
  for (const TimelineEntry& commit : snapshot.commits()) {
    if (commit.instant.time <= time) continue;
    for (const WriteStat& stat : commit.metadata->stats) written.insert(stat.partition);
    for (const auto& [partition, groups] : commit.metadata->replaced) emptied.insert(partition);
  }
  for (const std::string& folder : emptied) {
    ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot.Slices(folder));
    if (!slices.empty()) continue;
    written.erase(folder);
    ARROW_ASSIGN_OR_RAISE(const auto values,
                          HiveValuesOf(snapshot.config(), table.partition_keys.size(), folder));
    ARROW_RETURN_NOT_OK(Drop(table, values));
  }
  ARROW_ASSIGN_OR_RAISE(const HivePartitions wanted, PartitionsOf(snapshot, table, written));
  return Add(table, wanted);
}

Status HiveSync::Add(const HiveTable& table, const HivePartitions& partitions) {
  ARROW_ASSIGN_OR_RAISE(const HivePartitions added, metastore_.AddPartitions(table, partitions));
  for (const auto& [values, location] : added) Note("registered", table, values);
  return Status::OK();
}

Status HiveSync::Drop(const HiveTable& table, const std::vector<std::string>& values) {
  ARROW_ASSIGN_OR_RAISE(const bool was_there, metastore_.DropPartition(table, values));
  if (was_there) Note("dropped", table, values);
  return Status::OK();
}

void HiveSync::Note(const char* action, const HiveTable& table,
                    const std::vector<std::string>& values) {
  const std::string partition = values.empty() ? "" : " (" + absl::StrJoin(values, ", ") + ")";
  effects_.push_back({action, "", absl::StrCat(table.database, ".", table.name, partition)});
}

void SyncIfOn(const std::shared_ptr<const TableStore>& store) {
  if (!HiveSync::IsOn(*store)) return;
  const auto sync = HiveSync::Make(store);
  if (sync.ok()) (*sync)->Try();
  if (!sync.ok()) store->context().Notice(sync.status().message());
}

Result<Effects> SyncHive(const Table& table) {
  ARROW_ASSIGN_OR_RAISE(const auto sync, HiveSync::Make(table.store()));
  return sync->Run(/*looks_at_all=*/true);
}

}  // namespace cowl
