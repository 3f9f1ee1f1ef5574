#include <absl/strings/str_cat.h>

#include "cowl/services.h"
#include "metadata/instants.h"
#include "services/recovery.h"
#include "table/archive_writer.h"
#include "table/new_table.h"
#include "write/writability.h"

namespace cowl {
namespace {

constexpr const char* kNewTimeline = ".hoodie/timeline";

Status CheckOldPartitions(const Snapshot& snapshot) {
  if (snapshot.config().version >= 5) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot.Partitions());
  for (const std::string& partition : partitions) {
    if (partition != "default" && !partition.ends_with("=default")) continue;
    return Status::Invalid(snapshot.store().PathOf(partition), " is where rows with no partition ",
                           "value went before version 5, and new ones would go elsewhere; rename ",
                           "it with hudi-cli's `repair deprecated partition`");
  }
  return Status::OK();
}

// On version 9 Java always names the field in such a key, and so would add every key again.
Status CheckKeysSuitVersion9(const std::shared_ptr<const Snapshot>& snapshot) {
  const TableConfig& config = snapshot->config();
  const bool complex = config.key_generator == "COMPLEX" ||
                       (config.key_generator.empty() && config.partition_fields.size() > 1);
  if (!complex || config.key_fields.size() != 1) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const KeyGenerator generator, ChooseKeyGenerator(snapshot));
  if (generator.config().named_keys) return Status::OK();
  return Status::Invalid(snapshot->store().path(),
                         " stores its one-field complex keys without the ",
                         "field's name, which version 9 does not allow; upgrade it to 8 instead");
}

Status CheckSettled(const Snapshot& snapshot) {
  for (const TimelineEntry& entry : snapshot.timeline().entries()) {
    if (!entry.is_pending()) continue;
    return CommitConflict(absl::StrCat(snapshot.store().path(), ": the ", entry.instant.action, " ",
                                       entry.instant.time, " is pending; let it end or roll it ",
                                       "back, and run it again"));
  }
  ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot.AllSlices());
  if (std::ranges::all_of(slices, [](const FileSlice& slice) { return slice.logs.empty(); })) {
    return Status::OK();
  }
  return CommitConflict(snapshot.store().path() + " is being written to; stop its writers first");
}

// Layout 1 has no completion times, and in it writes are ordered as they were requested.
Instant WithCompletion(Instant instant) {
  if (instant.state == InstantState::kCompleted) instant.completion_time = instant.time;
  return instant;
}

Result<std::string> AsAvroCommit(const TimelineEntry& commit) {
  return commit.metadata->Serialize(/*as_avro=*/true, commit.instant.action == "replacecommit");
}

// The copy means nothing until the properties point to it.
Status CopyTimelineToLayout2(const LockedTable& table) {
  constexpr size_t kRowsAtOnce = 1000;
  Storage& storage = table.store().storage();
  const Timeline& timeline = table.timeline();
  const std::string folder = table.store().PathOf(kNewTimeline);
  ARROW_RETURN_NOT_OK(storage.DeleteTree(folder));
  ARROW_RETURN_NOT_OK(storage.MakeFolder(folder + "/history"));
  ARROW_ASSIGN_OR_RAISE(const auto* archived, timeline.Archived());
  std::vector<HistoryRow> rows;
  for (const TimelineEntry& entry : *archived) {
    if (entry.metadata) {
      HistoryRow& row = rows.emplace_back(WithCompletion(entry.instant));
      ARROW_ASSIGN_OR_RAISE(row.metadata, AsAvroCommit(entry));
    }
    if (rows.size() < kRowsAtOnce && &entry != &archived->back()) continue;
    ARROW_RETURN_NOT_OK(AppendHistory(storage, folder + "/history", std::exchange(rows, {})));
  }
  for (const TimelineEntry& entry : timeline.entries()) {
    for (const Instant& file : timeline.FilesOf(entry.instant)) {
      std::string content;  // A write's inflight file holds only an estimate, as JSON.
      if (!entry.metadata || file.state == InstantState::kRequested) {
        ARROW_ASSIGN_OR_RAISE(content, storage.Read(timeline.PathOf(file)));
      } else if (file.state == InstantState::kCompleted) {
        ARROW_ASSIGN_OR_RAISE(content, AsAvroCommit(entry));
      }
      ARROW_RETURN_NOT_OK(
          storage.CreateIfAbsent(JoinPath(folder, InstantFileName(WithCompletion(file))), content));
    }
  }
  ARROW_RETURN_NOT_OK(storage.SyncFolder(folder));
  return storage.SyncFolder(ParentPath(folder));
}

Status RemoveLayout1(const TableStore& store) {
  ARROW_ASSIGN_OR_RAISE(const auto names, store.storage().ListNames(store.PathOf(".hoodie")));
  for (const std::string& name : names) {
    if (!ParseInstantFileName(name) && !name.starts_with(kArchiveLogPrefix)) continue;
    ARROW_RETURN_NOT_OK(store.storage().Delete(store.PathOf(".hoodie/" + name)));
  }
  return store.storage().DeleteTree(store.PathOf(".hoodie/archived"));
}

void SpellForLayout2(const TableConfig& config, int version, Properties& properties) {
  using namespace option;
  properties["hoodie.timeline.layout.version"] = "2";
  properties.emplace("hoodie.timeline.path", "timeline");
  properties.emplace("hoodie.timeline.history.path", "history");
  properties.emplace("hoodie.table.initial.version", std::to_string(config.version));
  if (version >= 9) properties["hoodie.table.format"] = "native";
  if (!config.key_generator.empty()) {
    properties.erase("hoodie.table.keygenerator.class");
    properties[kKeyGenerator] = config.key_generator;
  }
  if (!config.partition_fields.empty()) properties[kPartition] = config.Get(kPartition);
  properties.erase(kTypedPartitionFields);
  SpellMergeRule(version, SplitList(config.Get(kOrdering)), !config.merge.ordering.empty(),
                 properties);
  if (config.merge.delete_field == "Op" && config.merge.delete_marker == "D")
    SpellDmsPayload(version, properties);
}

Status UpgradeTo(const Table& table, int version) {
  const TableStore& store = *table.store();
  ARROW_ASSIGN_OR_RAISE(LockedTable locked, LockAndRecover(table.store(), /*upgrading=*/true));
  const TableConfig& config = locked.snapshot()->config();
  if (config.version >= version) return Status::OK();
  ARROW_RETURN_NOT_OK(CheckNoLiveWriter(*locked.snapshot()));
  ARROW_RETURN_NOT_OK(SuspendMetadata(locked));
  ARROW_ASSIGN_OR_RAISE(Properties properties, store.ReadProperties());
  properties[option::kVersion] = std::to_string(version);
  if (version >= 8) SpellForLayout2(config, version, properties);
  if (version >= 8 && !config.has_completion_times) {
    ARROW_RETURN_NOT_OK(CheckSettled(*locked.snapshot()));
    ARROW_RETURN_NOT_OK(CopyTimelineToLayout2(locked));
  }
  return store.ReplaceProperties(std::move(properties));
}

}  // namespace

Result<Effects> Upgrade(const Table& table, int version) {
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table.store()));
  const int from = snapshot->config().version;
  if (version == 0) version = from < 6 ? 6 : kNewestVersion;
  if (version != 6 && version != 8 && version != 9) {
    return Status::Invalid("a table can be upgraded to version 6, 8 or 9, not to ", version);
  }
  if (version < from) {
    return Status::Invalid(table.path(), " is of version ", from, ", and Cowl does not downgrade");
  }
  ARROW_RETURN_NOT_OK(CheckWritable(*snapshot, /*upgrading=*/true));
  ARROW_RETURN_NOT_OK(CheckOldPartitions(*snapshot));
  if (from < 9 && version >= 9) ARROW_RETURN_NOT_OK(CheckKeysSuitVersion9(snapshot));
  Effects effects;
  if (from < 6) ARROW_RETURN_NOT_OK(UpgradeTo(table, 6));
  if (from < 8 && version >= 8) {
    // Logs are named and merged by other rules from version 8.
    ARROW_ASSIGN_OR_RAISE(effects, Compact(table));
  }
  ARROW_RETURN_NOT_OK(UpgradeTo(table, version));
  if (version >= 8) ARROW_RETURN_NOT_OK(RemoveLayout1(*table.store()));
  // It builds the metadata table in the new version.
  if (!snapshot->config().metadata.wanted.empty()) {
    TableOptions options = OptionsToReopen(*table.store());
    options.properties.erase(option::kVersion);
    ARROW_ASSIGN_OR_RAISE(const auto upgraded, Table::Open(table.path(), options));
    ARROW_RETURN_NOT_OK(LoadForWriting(upgraded->store()));
  }
  if (from < version) effects.push_back({"upgraded", "", absl::StrCat("version ", version)});
  return effects;
}

}  // namespace cowl
