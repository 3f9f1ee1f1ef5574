#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "format/base_file_writer.h"
#include "write/pending_commit.h"
#include "write/slot.h"

namespace cowl {

/// The index in the full schema of a column that is the record key as it stands, or -1.
int KeyColumnOf(const TableConfig& config, const TableSchema& schema);
/// `schema` is the snapshot's, or the one that a write makes of it.
Result<BaseFileLayout> LayoutOf(const Snapshot& snapshot, const TableSchema& schema);

/// What the tasks of one write share.
struct WriteContext {
  std::shared_ptr<const Snapshot> snapshot;
  PendingCommit& commit;
  BaseFileLayout layout;
  /// The table's own columns.
  SchemaPtr data_schema;
  std::atomic<int64_t> next_task = 0;
  Slot slot;

  /// Makes new file groups fall in the slot, and sequence numbers differ from other WriteTasks'.
  void Confine(Slot own, int64_t number) {
    slot = own;
    next_task = number << 24;
  }

  /// Gives rows of `data_schema` the columns and types of the layout.
  Result<BatchPtr> AsStored(const BatchPtr& data) const;

  /// The plain size of the rows of one row group.
  int64_t RowGroupBytes() const;
};

/// Takes row groups from any thread and makes base files of them.
class BaseSink {
 public:
  /// One file, the next version of a group. `stat` has its place, counts and previous commit.
  static std::shared_ptr<BaseSink> ForGroup(WriteContext& context, WriteStat stat);
  /// New groups: as many as the rows fill or, for a bucket, one.
  static std::shared_ptr<BaseSink> ForNewGroups(WriteContext& context, std::string partition,
                                                int32_t bucket);

  Status Append(const EncodedRowGroup& group);
  Status Finish();

 private:
  explicit BaseSink(WriteContext& context) : context_(context) {}
  Status Open(const std::string& write_token);
  Status Close();

  WriteContext& context_;
  std::mutex mutex_;
  WriteStat stat_;
  bool is_new_ = false;
  int32_t bucket_ = 0;
  std::unique_ptr<BaseFileWriter> file_;
};

/// Gives staged rows their meta columns. For one task.
class Stamper {
 public:
  explicit Stamper(WriteContext& context) : context_(context), task_(context.next_task++) {}

  /// A staged batch has the table's columns and then, unless they tell it, the record key.
  StampedRows Stamp(const BatchPtr& staged);

 private:
  WriteContext& context_;
  int64_t task_;
  int64_t next_row_ = 0;
};

/// Cuts one task's rows into row groups, encodes them and hands them to a sink.
class RowGroupWriter {
 public:
  /// `mixed`: rows of several commits are expected to share a row group.
  RowGroupWriter(WriteContext& context, BaseSink& sink, bool mixed)
      : context_(context), sink_(sink), mixed_(mixed) {}

  /// Null commit times mean this commit's.
  Status Add(const StampedRows& rows);
  Status Flush();

 private:
  Status AddSlice(StampedRows rows, int64_t bytes);

  WriteContext& context_;
  BaseSink& sink_;
  bool mixed_;
  bool may_repeat_key_ = true;
  std::unique_ptr<RowGroupEncoder> encoder_;
  std::optional<std::string> commit_time_;
  int64_t bytes_ = 0;
};

}  // namespace cowl
