// The chosen keys taint every file that holds them. Groups whose current files are tainted are
// rewritten, and then all that the tainted groups have superseded is cleaned.
#include <ranges>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "format/meta_columns.h"
#include "metadata/instants.h"
#include "read/slice_reader.h"
#include "services/cleaning.h"
#include "services/compaction.h"
#include "services/effects.h"
#include "services/file_versions.h"
#include "services/iceberg_sync.h"
#include "services/purged_keys.h"
#include "services/recovery.h"
#include "table/options.h"
#include "table/positions.h"
#include "write/file_tasks.h"
#include "write/writability.h"

namespace cowl {
namespace {

class Purger {
 public:
  explicit Purger(std::shared_ptr<const Snapshot> snapshot) : snapshot_(std::move(snapshot)) {}

  Status Plan(const RowChooser& choose) {
    ARROW_ASSIGN_OR_RAISE(purged_, PurgedKeys::Read(snapshot_->store()));
    ARROW_ASSIGN_OR_RAISE(const auto files, ListStoredFiles(*snapshot_));
    ARROW_ASSIGN_OR_RAISE(const auto chosen, choose(ScanStoredFiles(snapshot_, files)));
    for (const auto& next : *chosen) {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, next);
      ARROW_RETURN_NOT_OK(AddChosen(*rows));
    }
    for (const auto& [partition, file] : files) {
      if (file.marks_replaced()) marked_.emplace(partition, file.file_id);
    }
    std::vector<uint8_t> tainted(files.size());
    ARROW_RETURN_NOT_OK(
        ParallelFor(snapshot_->store().context(), "finding the rows", files.size(),
                    [&](size_t i) { return IsTainted(files[i]).Value(&tainted[i]); }));
    std::map<std::string, std::map<std::string, std::set<std::string>>> paths;
    for (size_t i = 0; i < files.size(); ++i) {
      const auto& [partition, file] = files[i];
      if (tainted[i] != 0) paths[partition][file.file_id].insert(file.path);
    }
    for (const auto& [partition, by_id] : paths) {
      ARROW_ASSIGN_OR_RAISE(auto groups, snapshot_->ListGroups(partition));
      for (const auto& [id, holding] : by_id) {
        ARROW_RETURN_NOT_OK(PlanGroup({partition, id}, groups[id], holding));
      }
    }
    return Status::OK();
  }

  const FilesByPartition& doomed() const { return doomed_; }

  Status Run(Effects& effects) {
    const TableConfig& config = snapshot_->config();
    if (!keys_.empty()) ARROW_RETURN_NOT_OK(purged_.Write(snapshot_->store()));
    if (!rewrites_.empty()) {
      ARROW_ASSIGN_OR_RAISE(
          const auto commit,
          PendingCommit::Start(snapshot_, config.merge_on_read ? "deltacommit" : "commit"));
      ARROW_RETURN_NOT_OK(RewriteGroups(*commit, rewrites_, "rewriting"));
      ARROW_RETURN_NOT_OK(commit->Complete({.operation = "DELETE"}));
      ReportWritten(commit->time(), commit->stats(), effects);
    }
    if (HasViewToKeep(config))
      ARROW_RETURN_NOT_OK(KeepView(snapshot_->shared_store(), ViewHistory::kErased));
    ARROW_ASSIGN_OR_RAISE(LockedTable table, LockAndRecover(snapshot_->shared_store()));
    CleanPlan plan;
    for (const auto& [partition, ids] : tainted_) {
      ARROW_ASSIGN_OR_RAISE(auto groups, table.snapshot()->ListGroups(partition));
      for (const std::string& id : ids) {
        ARROW_ASSIGN_OR_RAISE(const auto old_files,
                              FindOldFiles(*table.snapshot(), {partition, id}, groups[id], "9"));
        for (const OldFile& old : old_files) {
          ARROW_RETURN_NOT_OK(CheckUnsaved(*table.snapshot(), old));
          AddToPlan(partition, old, plan);
        }
      }
    }
    ReportDeleted(plan.files, effects);
    // Its other indexes hold keys and values.
    const bool reindexes = !plan.files.empty() && config.metadata.ready.size() > 1;
    if (reindexes) ARROW_RETURN_NOT_OK(SuspendMetadata(table));
    return RunClean(table, std::move(plan));
  }

 private:
  static std::string Pair(std::string_view first, std::string_view second) {
    return absl::StrCat(first.size(), ":", first, second);
  }

  std::string ScopedKey(std::string_view partition, std::string_view key) const {
    return Pair(snapshot_->config().index == IndexType::kGlobal ? "" : partition, key);
  }

  SchemaPtr MetaColumns(std::initializer_list<const char*> names) const {
    arrow::FieldVector fields;
    for (const char* name : names) fields.push_back(snapshot_->schema().full->GetFieldByName(name));
    return arrow::schema(fields);
  }

  Status AddChosen(const arrow::RecordBatch& rows) {
    arrow::ArrayVector columns;
    for (const char* name : {kRecordKey, kCommitSeqno, kPartitionPath}) {
      const ArrayPtr& column = columns.emplace_back(rows.GetColumnByName(name));
      if (column && column->type_id() == arrow::Type::STRING) continue;
      return Status::Invalid("the rows to purge must have the text column ", name);
    }
    for (int64_t row = 0; row < rows.num_rows(); ++row) {
      const std::string_view key = AsStrings(columns[0]).GetView(row);
      versions_.insert(Pair(key, AsStrings(columns[1]).GetView(row)));
      keys_.insert(ScopedKey(AsStrings(columns[2]).GetView(row), key));
      purged_.Add(key);
    }
    return Status::OK();
  }

  // A rebuild may have renamed the columns that choose the rows, or given the rows other keys. So
  // the files that it replaced are tainted, if either could be so.
  Result<bool> IsTainted(const StoredFile& stored) const {
    const GroupId group(stored.partition, stored.file.file_id);
    if (snapshot_->ReplacedAt(group) || marked_.contains(group)) {
      ARROW_ASSIGN_OR_RAISE(const bool is_foreign, HasEarlierShape(stored));
      if (is_foreign) return true;
    }
    return keys_.empty() ? false : HoldsChosenKey(stored);
  }

  Result<bool> HasEarlierShape(const StoredFile& stored) const {
    const std::string writer = stored.file.Writer();
    if (writer <= snapshot_->config().Get(option::kKeyChangedAfter)) return true;
    const auto then = snapshot_->AsOf(writer);
    // A time that cleaning has passed can no longer be asked for its columns.
    if (!then.ok()) return true;
    const arrow::FieldVector& now = snapshot_->schema().data->fields();
    return std::ranges::any_of((*then)->schema().data->fields(), [&](const FieldPtr& column) {
      return FindField(now, column->name()) < 0;
    });
  }

  Result<bool> HoldsChosenKey(const StoredFile& stored) const {
    ARROW_ASSIGN_OR_RAISE(const auto next,
                          ReadStoredFile(snapshot_, stored, MetaColumns({kRecordKey}),
                                         /*with_deletes=*/true));
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const LogBatch batch, next());
      if (!batch.rows) return false;
      for (const auto key : AsStrings(batch.rows->column(0))) {
        if (keys_.contains(ScopedKey(stored.partition, key.value_or("")))) return true;
      }
    }
  }

  static Status CheckUnsaved(const Snapshot& snapshot, const OldFile& old) {
    const std::string savepoint = SavepointOf(snapshot.timeline(), old);
    if (savepoint.empty()) return Status::OK();
    return Status::Invalid("the savepoint ", savepoint, " keeps ", old.file.path, ", which must ",
                           "go; first remove it with `cowl table savepoint --delete`");
  }

  Status PlanGroup(const GroupId& group, const std::vector<DataFile>& files,
                   const std::set<std::string>& holding) {
    if (snapshot_->IsPlanned(group)) {
      return CommitConflict(absl::StrCat(snapshot_->store().path(), ": a compaction or clustering ",
                                         "of the rows' files is pending; let it end, or roll it ",
                                         "back, and run it again"));
    }
    tainted_[group.first].push_back(group.second);
    ARROW_ASSIGN_OR_RAISE(auto old_files, FindOldFiles(*snapshot_, group, files, "9"));
    std::set<std::string> current = holding;
    for (const OldFile& old : old_files) current.erase(old.file.path);
    if (!current.empty()) {
      ARROW_ASSIGN_OR_RAISE(const FileSlice slice, snapshot_->SliceOf(group, files));
      if (slice.base) old_files.push_back({*slice.base, "9"});
      for (const DataFile& log : slice.logs) old_files.push_back({log, "9"});
      ARROW_RETURN_NOT_OK(DropChosen(rewrites_.emplace_back(slice)));
    }
    for (const OldFile& old : old_files) {
      ARROW_RETURN_NOT_OK(CheckUnsaved(*snapshot_, old));
      doomed_[group.first].push_back(old.file.ToString());
    }
    return Status::OK();
  }

  // A row stays if only an older version of it was chosen.
  Status DropChosen(GroupPlan& plan) const {
    const SliceRequest request{.columns = MetaColumns({kRecordKey, kCommitSeqno}),
                               .with_positions = true};
    return VisitSlice(snapshot_, plan.slice, request, [&](const SliceBatch& batch) {
      const arrow::StringArray& keys = AsStrings(batch.rows->column(0));
      const arrow::StringArray& seqnos = AsStrings(batch.rows->column(1));
      for (int64_t row = 0; row < keys.length(); ++row) {
        if (!versions_.contains(Pair(keys.GetView(row), seqnos.GetView(row)))) continue;
        const size_t position = batch.positions[row];
        plan.dropped.resize(std::max(plan.dropped.size(), position + 1));
        plan.dropped[position] = true;
        ++plan.deletes;
      }
      return Status::OK();
    });
  }

  std::shared_ptr<const Snapshot> snapshot_;
  absl::flat_hash_set<std::string> keys_;
  PurgedKeys purged_;
  std::set<GroupId> marked_;
  /// Keys with their sequence numbers.
  absl::flat_hash_set<std::string> versions_;
  /// File ids by partition.
  FilesByPartition tainted_;
  FilesByPartition doomed_;
  std::deque<GroupPlan> rewrites_;
};

}  // namespace

Result<Effects> Purge(const Table& table, const RowChooser& choose, const DeleteOptions& options) {
  if (table.store()->opened.logs_changes)
    return Status::NotImplemented(table.path(),
                                  " logs its changes, and a purge cannot erase those; ",
                                  "delete the rows, and clean it");
  ARROW_ASSIGN_OR_RAISE(const Positions positions, table.ReadPositions());
  if (std::ranges::any_of(std::views::keys(positions), IsQueryPosition))
    return Status::NotImplemented(
        table.path(), " is kept by a query, whose state has its ",
        "sources' rows; purge those, remove this table, and run the query again");
  Effects effects;
  std::shared_ptr<const Snapshot> snapshot;
  std::unique_ptr<StorageLock> turn;
  if (options.dry_run) {
    ARROW_ASSIGN_OR_RAISE(snapshot, Snapshot::Load(table.store()));
    ARROW_RETURN_NOT_OK(CheckWritable(*snapshot));
  } else {
    ARROW_RETURN_NOT_OK(RunCompactions(table.store(), effects));
    ARROW_ASSIGN_OR_RAISE(turn, TakeTurn(*table.store()));
    ARROW_ASSIGN_OR_RAISE(snapshot, LoadForWriting(table.store()));
    // A write under way may be copying the rows.
    ARROW_RETURN_NOT_OK(CheckNoLiveWriter(*snapshot));
  }
  Purger purger(snapshot);
  ARROW_RETURN_NOT_OK(Catching([&] { return purger.Plan(choose); }));
  if (options.dry_run) {
    ReportDeleted(purger.doomed(), effects);
  } else {
    ARROW_RETURN_NOT_OK(Catching([&] { return purger.Run(effects); }));
    ARROW_RETURN_NOT_OK(LoadForWriting(table.store()));
    // A metastore must learn of the view's new version, as the earlier ones are gone.
    KeepAnyView(table.store());
  }
  return effects;
}

}  // namespace cowl
