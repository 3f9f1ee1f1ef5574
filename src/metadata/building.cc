#include "metadata/building.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <absl/strings/strip.h>
#include "metadata/column_stats.h"
#include "metadata/index_files.h"
#include "metadata/instants.h"
#include "metadata/record_index.h"

namespace cowl {
namespace {

Properties MetadataProperties(const TableConfig& table) {
  using namespace option;
  const std::string version = std::to_string(table.version);
  Properties properties = {{kName, table.name + "_metadata"},
                           {kType, "MERGE_ON_READ"},
                           {kVersion, version},
                           {kKey, "key"},
                           {kPayload, "org.apache.hudi.metadata.HoodieMetadataPayload"},
                           {"hoodie.table.base.file.format", "HFILE"},
                           {"hoodie.populate.meta.fields", "false"},
                           {"hoodie.datasource.write.drop.partition.columns", "false"}};
  if (table.has_completion_times) {
    properties.insert(
        {{"hoodie.timeline.layout.version", "2"},
         {"hoodie.archivelog.folder", "history"},
         {"hoodie.timeline.path", "timeline"},
         {"hoodie.timeline.history.path", "history"},
         {"hoodie.table.initial.version", version},
         {kKeyGenerator, "HOODIE_TABLE_METADATA"},
         {kMergeMode, "CUSTOM"},
         {"hoodie.record.merge.strategy.id", "00000000-0000-0000-0000-000000000000"}});
  } else {
    properties.insert(
        {{"hoodie.timeline.layout.version", "1"},
         {"hoodie.archivelog.folder", "archived"},
         {"hoodie.table.keygenerator.class",
          "org.apache.hudi.metadata.HoodieTableMetadataKeyGenerator"},
         {"hoodie.compaction.record.merger.strategy", "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5"}});
  }
  properties["hoodie.table.checksum"] = PropertiesChecksum(properties);
  return properties;
}

class MetadataBuilder {
 public:
  /// The table's snapshot declares no metadata table.
  MetadataBuilder(LockedTable& table, const IndexNames& indexes)
      : table_(table), snapshot_(table.snapshot()), store_(table.store()) {
    for (const std::string& index : indexes)
      changes_.try_emplace(index, store_.context(), snapshot_->config().version);
  }

  Status Run(const IndexDefinitions& definitions) {
    ARROW_RETURN_NOT_OK(ListTable());
    if (changes_.contains(kRecordIndex))
      ARROW_RETURN_NOT_OK(IndexSlices(snapshot_, slices_, changes_.at(kRecordIndex)));
    if (changes_.contains(kColumnStatsIndex)) ARROW_RETURN_NOT_OK(Measure(definitions));
    const TableConfig own = MetadataTable::ConfigFor(snapshot_->config());
    ARROW_RETURN_NOT_OK(store_.storage().MakeFolder(store_.PathOf(own.archive_folder)));
    ARROW_RETURN_NOT_OK(table_.Put(store_.PathOf(JoinPath(kMetadataFolder, kPropertiesFile)),
                                   FormatProperties(MetadataProperties(snapshot_->config()))));
    ARROW_RETURN_NOT_OK(WriteIndex(kFilesIndex));
    for (const auto& [index, changes] : changes_) {
      if (index != kFilesIndex) ARROW_RETURN_NOT_OK(WriteIndex(index));
    }
    for (std::string folder = own.timeline_folder; !folder.empty(); folder = ParentPath(folder))
      ARROW_RETURN_NOT_OK(store_.storage().SyncFolder(store_.PathOf(folder)));
    return Status::OK();
  }

 private:
  bool Belongs(const FileEntry& entry) const {
    const auto file = DataFileName::Parse(absl::StripSuffix(entry.name, kChangeLogSuffix));
    if (!file || entry.is_directory || entry.size == 0) return false;
    // Such a log's name does not tell whose blocks it holds.
    const bool is_shared = file->is_log() && !snapshot_->config().has_completion_times &&
                           file->TokenInstant().empty() && !entry.name.ends_with(kChangeLogSuffix);
    return is_shared || snapshot_->IsVisible(file->Writer());
  }

  Status ListTable() {
    IndexChanges& files = changes_.at(kFilesIndex);
    MetadataRecord all{MetadataRecord::kPartitions};
    ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot_->ListPartitions());
    for (const std::string& partition : partitions) {
      ARROW_ASSIGN_OR_RAISE(const auto entries, snapshot_->EntriesOf(partition));
      MetadataRecord record{MetadataRecord::kFiles};
      for (const FileEntry& entry : entries) {
        if (Belongs(entry)) record.files[entry.name] = entry.size;
      }
      if (record.files.empty()) continue;
      all.files[PartitionKey(partition)] = 0;
      ARROW_RETURN_NOT_OK(files.Put(PartitionKey(partition), record));
      if (changes_.size() == 1) continue;
      ARROW_ASSIGN_OR_RAISE(auto slices, snapshot_->Slices(partition));
      std::ranges::move(slices, std::back_inserter(slices_));
    }
    return files.Put(kAllPartitionsKey, all);
  }

  Status Measure(const IndexDefinitions& definitions) {
    std::vector<StoredFile> files;
    for (const FileSlice& slice : slices_)
      std::ranges::move(StoredFilesOf(slice), std::back_inserter(files));
    ARROW_ASSIGN_OR_RAISE(
        const auto sums,
        StatsTaker(snapshot_, definitions).MeasureAll(files, &changes_.at(kColumnStatsIndex)));
    for (const auto& [partition, ranges] : sums) {
      if (!changes_.contains(kPartitionStatsIndex)) break;
      ARROW_RETURN_NOT_OK(PutPartitionStats(partition, ranges, /*is_tight=*/true,
                                            changes_.at(kPartitionStatsIndex)));
    }
    return Status::OK();
  }

  // As Java's: from nought, or before version 8 the table's latest instant and 010, 011 and so on.
  Instant NextInstant() {
    const bool is_suffixed = !snapshot_->config().has_completion_times;
    std::string stem(14, '0');
    for (const TimelineEntry& entry : table_.timeline().entries()) {
      if (is_suffixed && !entry.is_pending()) stem = entry.instant.time;
    }
    return {.time = absl::StrFormat("%s%03d", stem, built_++ + (is_suffixed ? 10 : 0)),
            .action = "deltacommit"};
  }

  Status WriteIndex(const std::string& index) {
    constexpr int64_t kGroupKeys = 5'000'000;
    static const Properties prefixes = {{kFilesIndex, "files"},
                                        {kColumnStatsIndex, "col-stats"},
                                        {kPartitionStatsIndex, "partition-stats"},
                                        {kRecordIndex, "record-index"}};
    IndexChanges& changes = changes_.at(index);
    size_t groups = index == kColumnStatsIndex ? 2 : 1;
    if (index == kRecordIndex)
      groups =
          std::max(snapshot_->config().metadata.least_record_groups, changes.size() / kGroupKeys);
    Instant instant = NextInstant();
    ARROW_RETURN_NOT_OK(BeginMetadataInstant(table_, instant));
    ARROW_RETURN_NOT_OK(table_.Put(
        store_.PathOf(JoinPath(JoinPath(kMetadataFolder, index), kPartitionMetadataFile)),
        FormatProperties({{"commitTime", instant.time}, {"partitionDepth", "1"}})));
    // Each group gets a file, even an empty one, since their number deals the keys.
    CommitMetadata commit{.operation = "BULK_INSERT_PREPPED"};
    std::unique_ptr<IndexFileWriter> file;
    const auto go_to = [&](size_t group) -> Status {
      while (!file || commit.stats.size() < group) {
        if (file) ARROW_RETURN_NOT_OK(file->Finish().Value(&commit.stats.emplace_back()));
        const std::string id =
            absl::StrFormat("%s-%04d-0", prefixes.at(index), commit.stats.size());
        ARROW_ASSIGN_OR_RAISE(
            file, IndexFileWriter::Make(*snapshot_, {index, id}, instant.time, /*is_log=*/false));
      }
      return Status::OK();
    };
    ARROW_RETURN_NOT_OK(
        changes.Drain(groups, [&](size_t group, std::string_view key, std::string_view value) {
          ARROW_RETURN_NOT_OK(go_to(group));
          return file->Add(key, value);
        }));
    ARROW_RETURN_NOT_OK(go_to(groups - 1));
    ARROW_RETURN_NOT_OK(file->Finish().Value(&commit.stats.emplace_back()));
    instant.completion_time = table_.NextTime();
    return CompleteMetadataInstant(table_, instant, std::move(commit));
  }

  LockedTable& table_;
  std::shared_ptr<const Snapshot> snapshot_;
  const TableStore& store_;
  MetadataChanges changes_;
  std::vector<FileSlice> slices_;
  int built_ = 0;
};

bool RestsOn(const std::string& index, const std::string& other) {
  return index == other || other == kFilesIndex ||
         (other == kColumnStatsIndex && index == kPartitionStatsIndex) ||
         (other == kRecordIndex && index.starts_with("secondary_index"));
}

}  // namespace

Result<std::string> FindMetadataObstacle(const Snapshot& snapshot) {
  const MetadataConfig& config = snapshot.config().metadata;
  if (config.ready.size() <= 1 && config.inflight.empty()) return "";
  ARROW_ASSIGN_OR_RAISE(const auto definitions, IndexDefinitions::Read(snapshot));
  std::vector<std::string> causes;
  std::vector<std::string> names;
  for (const auto* indexes : {&config.ready, &config.inflight}) {
    for (const std::string& index : *indexes) {
      const std::string cause =
          indexes == &config.ready ? definitions.Obstacle(index) : "Java has not ended building it";
      if (cause.empty()) continue;
      causes.push_back(absl::StrCat("its index ", index, " would fall behind, as ", cause));
      names.push_back(index);
    }
  }
  if (names.empty()) return "";
  return absl::StrCat(absl::StrJoin(causes, "; "), "; to do without, run `cowl table index ",
                      snapshot.store().address(), " --drop ", absl::StrJoin(names, ","), "`");
}

Result<bool> NeedsMetadataBuild(const Snapshot& snapshot) {
  const MetadataConfig& config = snapshot.config().metadata;
  if (config.wanted != config.ready) return true;
  const TableStore& store = snapshot.store();
  const std::string path =
      config.ready.empty() ? kMetadataFolder : JoinPath(kMetadataFolder, kPropertiesFile);
  ARROW_ASSIGN_OR_RAISE(const auto found, store.storage().Stat(store.PathOf(path)));
  return found.has_value() == config.ready.empty();
}

Status BuildMetadata(LockedTable& table, const IndexNames& indexes) {
  const TableStore& store = table.store();
  if (!table.snapshot()->config().metadata.ready.empty()) {
    ARROW_RETURN_NOT_OK(SuspendMetadata(table));
    ARROW_RETURN_NOT_OK(table.Reload());
  }
  ARROW_RETURN_NOT_OK(store.storage().DeleteTree(store.PathOf(kMetadataFolder)));
  if (indexes.empty()) return Status::OK();
  // Or a power cut could mix the old one's files with the new one's.
  ARROW_RETURN_NOT_OK(store.storage().SyncFolder(store.PathOf(".hoodie")));
  ARROW_ASSIGN_OR_RAISE(auto definitions, IndexDefinitions::Read(*table.snapshot()));
  definitions.Define(indexes, table.snapshot()->schema());
  ARROW_RETURN_NOT_OK(Catching([&] { return MetadataBuilder(table, indexes).Run(definitions); }));
  ARROW_ASSIGN_OR_RAISE(Properties properties, store.ReadProperties());
  ARROW_RETURN_NOT_OK(definitions.Write(store, properties));
  properties.erase(kPendingIndexes);
  properties[kReadyIndexes] = absl::StrJoin(indexes, ",");
  properties[kInflightIndexes] = "";
  return store.ReplaceProperties(std::move(properties));
}

Result<IndexNames> DropMetadataIndex(LockedTable& table, const std::string& index) {
  const TableStore& store = table.store();
  ARROW_ASSIGN_OR_RAISE(Properties properties, store.ReadProperties());
  IndexNames dropped;
  for (const char* key : {kReadyIndexes, kInflightIndexes, kPendingIndexes}) {
    IndexNames kept;
    for (const std::string& name : IndexesUnder(properties, key))
      (RestsOn(name, index) ? dropped : kept).insert(name);
    if (properties.contains(key)) properties[key] = absl::StrJoin(kept, ",");
  }
  // Or later writes would stop looking for keys in other partitions.
  if (dropped.contains(kRecordIndex) && table.snapshot()->config().index_is_inferred)
    properties[option::kOwnIndex] = "GLOBAL_SIMPLE";
  ARROW_RETURN_NOT_OK(store.ReplaceProperties(properties));
  ARROW_ASSIGN_OR_RAISE(auto definitions, IndexDefinitions::Read(*table.snapshot()));
  for (const std::string& name : dropped) definitions.Remove(name);
  ARROW_RETURN_NOT_OK(definitions.Write(store, properties));
  for (const std::string& name : dropped) {
    // A name is the table's own word, and so no path.
    if (name.starts_with('.') || name.find('/') != std::string::npos) continue;
    ARROW_RETURN_NOT_OK(store.storage().DeleteTree(
        store.PathOf(name == kFilesIndex ? kMetadataFolder : JoinPath(kMetadataFolder, name))));
  }
  return dropped;
}

}  // namespace cowl
