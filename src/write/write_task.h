#pragma once

#include "base/tasks.h"
#include "write/file_tasks.h"
#include "write/key_lookup.h"
#include "write/operations.h"
#include "write/partial_updates.h"

namespace cowl {

/// Turns rows into the data files of one slot of a write: rows in, statistics out. A write in one
/// process is one task that owns every file group. It is for one thread, and ends with any error.
class WriteTask {
 public:
  struct Assignment {
    Slot slot{0, 1};
    /// No other task of the write has this number.
    int64_t number = 0;
    /// Each row comes to the slots of all the file groups that hold its key.
    bool is_routed = true;
  };

  /// Gives the commit that the files and their statistics belong to, which must outlive the task.
  /// It is called once, when the first file is due.
  using OpenCommit = std::function<Result<PendingCommit*>()>;

  static Result<std::unique_ptr<WriteTask>> Make(std::shared_ptr<const Snapshot> snapshot,
                                                 Assignment assignment, OpenCommit open_commit);

  /// The table's columns after the write. It may be called until has_stored_rows. With
  /// `is_rebuilt`, no column counts as new, so the rows must have them all.
  void SetSchema(TableSchema schema, bool is_rebuilt = false);
  const TableSchema& schema() const { return schema_; }
  bool has_stored_rows() const { return has_stored_rows_; }

  /// As Transaction::FindKeysAnywhere.
  void FindKeysAnywhere() { is_global_ = true; }
  /// Says that the task's keys may be in the file groups of other slots.
  void LookInOtherSlots() { looks_in_other_slots_ = true; }

  /// Drops the rows that were staged, and takes the table to be empty.
  void Truncate();
  /// Counts a partition among those that an overwrite replaces, though it may get no rows.
  void Touch(const std::string& partition) { partition_buckets_.AddPartition(partition); }

  /// As Transaction::Write. Duplicates are rows that another slot has too, and adds if they are
  /// new.
  Status Stage(Operation operation, arrow::RecordBatchReader& rows, bool are_duplicates = false);

  /// Unset before the first Stage or Truncate. Upserts and deletes together are an upsert.
  std::optional<Operation> operation() const { return operation_; }
  /// Whether another operation may follow those so far.
  bool CanStage(Operation operation) const;
  bool truncates() const { return truncates_; }

  struct Outcome {
    /// The partitions that got rows, or were touched.
    std::set<std::string> partitions;
    /// Those that are not duplicates.
    int64_t rows = 0;
    bool has_looked_keys_up = false;
  };

  /// Writes the remaining files, and adds their statistics to the commit.
  Result<Outcome> Finish();

 private:
  WriteTask(std::shared_ptr<const Snapshot> snapshot, KeyGenerator generator, Assignment assignment,
            OpenCommit open_commit);

  Status StageRows(const PreparedRows& rows, bool deleting);
  Status StageWholeRows();
  Status GenerateKeys(PreparedRows& rows);
  int64_t PieceBytes() const;
  Shuffle& Routed();
  Status WriteAhead();
  const std::shared_ptr<BaseSink>& SinkOf(int32_t partition_bucket);
  bool Replaces() const { return truncates_ || (operation_ && Overwrites(*operation_)); }
  Status Start();
  Status LoadGroups(const JoinRules& rules);
  Status ChooseBlindGroups(const JoinRules& rules);
  Status WriteFiles();
  Status LogChanges();

  const std::shared_ptr<const Snapshot> snapshot_;
  const TableConfig& config_;
  Context& context_;
  const KeyGenerator generator_;
  const Assignment assignment_;
  const OpenCommit open_commit_;

  std::optional<Operation> operation_;
  bool truncates_ = false;
  bool is_global_ = config_.index == IndexType::kGlobal;
  bool deletes_anywhere_ = false;
  bool looks_in_other_slots_ = !assignment_.is_routed;
  TableSchema schema_ = snapshot_->schema();
  int old_columns_ = schema_.data->num_fields();
  bool has_stored_rows_ = false;
  int64_t rows_ = 0;

  PartitionBuckets partition_buckets_;
  GroupPlans groups_{snapshot_, partition_buckets_};
  /// Holds the upserts and deletes of a table that merges column by column, until the end.
  std::optional<PartialUpdates> partial_;
  std::optional<KeyLookup> lookup_;
  std::optional<Shuffle> routed_;

  // In this order, so that the threads end before their files close.
  std::optional<WriteContext> writing_;
  std::map<int32_t, std::shared_ptr<BaseSink>> sinks_;
  TaskGroup background_{context_};
};

}  // namespace cowl
