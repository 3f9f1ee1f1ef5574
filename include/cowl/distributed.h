#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "cowl/transaction.h"

// One commit whose files are written by the tasks of another program's cluster; see
// docs/architecture.md. Plans and reports are text that only the same release can read. A task
// opens the table with the leader's options. It may be run any number of times, even at once.
namespace cowl {

/// What routing adds to the rows, as their last two columns.
constexpr const char* kSlotColumn = "_cowl_slot";
constexpr const char* kOrderColumn = "_cowl_order";

/// The leader's side. Destroying it uncommitted removes whatever the tasks wrote.
class DistributedWrite {
 public:
  /// `slots` is how many tasks can write at once. With rows that need routing, run RouteRows on
  /// each part of them, bring each slot's rows to one task, sort them by the two added columns, and
  /// run WriteRows there. Other rows go straight to WriteRows.
  static arrow::Result<std::unique_ptr<DistributedWrite>> Begin(const Table& table,
                                                                Operation operation,
                                                                const arrow::Schema& input,
                                                                int slots);

  /// For a leader that can neither route rows nor stay alive. Returns the plan, for WriteRows and
  /// then Resume. Other writers roll it back after two minutes in which no task has run.
  static arrow::Result<std::string> BeginDetached(const Table& table, Operation operation,
                                                  const arrow::Schema& input);
  static arrow::Result<std::unique_ptr<DistributedWrite>> Resume(const Table& table,
                                                                 const std::string& plan);

  /// Takes up the oldest planned compaction, for CompactGroup. Null if there is none or, with
  /// `only_due`, if the table's options leave it to another job.
  static arrow::Result<std::unique_ptr<DistributedWrite>> BeginCompaction(const Table& table,
                                                                          bool only_due = false);

  virtual ~DistributedWrite() = default;

  virtual const std::string& plan() const = 0;
  virtual bool needs_routing() const = 0;
  /// For a compaction, how many groups it has.
  virtual int slots() const = 0;

  /// As a Transaction's.
  virtual void SetPosition(const std::string& name, std::optional<std::string> expected,
                           std::string value) = 0;

  /// Takes one report of each task, and otherwise is as a Transaction's, except that a compaction
  /// that falls due is only planned.
  virtual arrow::Result<CommitResult> Commit(const std::vector<std::string>& reports) = 0;
};

/// In these, `task` tells the tasks of one step apart, and counts from 0 in the order of the rows.
arrow::Result<std::shared_ptr<arrow::RecordBatchReader>> RouteRows(
    const Table& table, const std::string& plan, int task,
    std::shared_ptr<arrow::RecordBatchReader> rows);
/// These two return the task's report.
arrow::Result<std::string> WriteRows(const Table& table, const std::string& plan, int task,
                                     arrow::RecordBatchReader& rows);
arrow::Result<std::string> CompactGroup(const Table& table, const std::string& plan, int task);

/// Removes from Hudi's options those that are about one read or write and not about the table,
/// such as its operation, and returns them under the first spellings in docs/options.md.
arrow::Result<std::map<std::string, std::string>> TakeStatementOptions(
    std::map<std::string, std::string>& properties);

}  // namespace cowl
