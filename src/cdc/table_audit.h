#pragma once

#include "cdc/captured_table.h"
#include "cdc/comparison.h"
#include "cdc/present_reader.h"

namespace cowl {

/// Compares one range of a streaming table's keys with its sources, and repairs it through the
/// table's own pipeline. A key is judged only if no commit has written it from before the sources
/// were read until the log has passed them, and only if two readings agree. It is for the job's
/// thread, at boundaries.
class TableAudit {
 public:
  /// The range begins past `after`, and has about `most_rows`. It is the whole table unless the key
  /// is of integers, as others may sort differently on the server.
  static Result<std::unique_ptr<TableAudit>> Begin(CapturedTable& table, Database& database,
                                                   PresentReader& reader, ChunkBound after,
                                                   int64_t most_rows);
  ~TableAudit();

  /// Whether the table has changed its state or its columns, which makes the work void.
  bool IsVoid() const;

  /// Does what it can without waiting, and starts no reading unless `may_read`. Returns the time
  /// that work has taken. `boundary` is the log's offset.
  Result<absl::Duration> Advance(uint64_t boundary, bool may_read);

  /// Whether it waits for NoteCommit.
  bool awaits_commit() const { return step_ == kExcusing || step_ == kExcusingAgain; }
  /// Comes before each of the table's commits, when its pipeline has all of the commit's rows.
  Status NoteCommit();

  /// From then on, `comparison` has the differences that are proved.
  bool has_ended() const { return step_ == kEnded; }
  const Comparison& comparison() const { return *comparison_; }
  /// Where the next range begins. Empty if this was the last.
  const ChunkBound& last() const { return coverage_.last; }

  /// Writes what mends the differences, for the commit that NoteCommit has just been told of.
  Status Repair();

 private:
  enum Step {
    kReading,
    kAwaitingLog,
    kReadingLake,
    kExcusing,
    kReadingAgain,
    kAwaitingLogAgain,
    kExcusingAgain,
    kEnded
  };

  TableAudit(CapturedTable& table, PresentReader& reader);

  Result<absl::Duration> Read(bool may_read);
  Result<absl::Duration> ReadLake();

  CapturedTable& table_;
  PresentReader& reader_;
  const int64_t generation_;
  /// The table's count of cascades when the second reading began.
  int64_t cascades_ = 0;
  Step step_ = kReading;
  PresentReader::Request request_;
  PresentReader::Coverage coverage_;
  /// The table's key columns, if a range can be told by them.
  std::vector<std::string> range_columns_;
  std::unique_ptr<Comparison> comparison_;
  absl::Duration lake_time_;
  BackgroundTask lake_task_;
};

}  // namespace cowl
