#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "cowl/scan.h"
#include "cowl/table.h"

// Hudi's table services; docs/upkeep.md says what each does. A service that changes the table first
// finishes or rolls back what dead writers left. After an error or a crash the table has the rows
// of before or of after. Retention and triggers come from the table's options.
namespace cowl {

/// One thing that a service did or, in a dry run, would do.
struct Effect {
  /// `planned`, `wrote`, `deleted`, `archived`, `undone`, `saved`, `upgraded`, `built` or
  /// `dropped`; in a metastore also `registered` or `altered`.
  std::string action;
  std::string instant;
  /// The file, or else what the action was done to.
  std::string target;
};
using Effects = std::vector<Effect>;

arrow::Result<std::shared_ptr<arrow::RecordBatch>> ToRows(const Effects& effects);

struct CompactOptions {
  /// Leaves the plan for a later run, by Cowl or by Java.
  bool plan_only = false;
};

struct ClusterOptions {
  /// With these, whole partitions are rewritten in order; without, only small files.
  std::vector<std::string> sort_by;
};

/// The metadata table's indexes, by name: `files`, `column_stats` and so on.
struct IndexOptions {
  std::vector<std::string> add;
  /// With those that rest on them. Without `files` there is no metadata table.
  std::vector<std::string> drop;
  /// Makes all anew from the table's files, as adding one also does.
  bool rebuild = false;
};

struct DeleteOptions {
  /// Changes nothing.
  bool dry_run = false;
};

struct RepairOptions {
  /// Keeps every commit, and drops the rows of the file groups that cannot be read.
  bool drop_damaged = false;
  bool dry_run = false;
};

/// Runs pending compactions, then merges every log that is left into a new base file.
arrow::Result<Effects> Compact(const Table& table, const CompactOptions& options = {});
arrow::Result<Effects> Cluster(const Table& table, const ClusterOptions& options = {});
arrow::Result<Effects> Clean(const Table& table, const DeleteOptions& options = {});
arrow::Result<Effects> Archive(const Table& table, const DeleteOptions& options = {});

/// Keeps a commit's files from cleaning. In these four, an empty instant means the latest.
arrow::Result<Effects> Savepoint(const Table& table, const std::string& instant = {});
arrow::Result<Effects> DeleteSavepoint(const Table& table, const std::string& instant = {},
                                       const DeleteOptions& options = {});
/// Undoes every commit after a savepoint.
arrow::Result<Effects> Restore(const Table& table, const std::string& instant = {},
                               const DeleteOptions& options = {});
/// Undoes the latest commit, with the compactions and clusterings since, or a pending instant.
arrow::Result<Effects> Rollback(const Table& table, const std::string& instant = {},
                                const DeleteOptions& options = {});

/// Makes a damaged table readable, by undoing every commit since it was last whole or else by
/// giving up the damaged file groups. Both lose rows, so restore the files instead if you can.
arrow::Result<Effects> Repair(const Table& table, const RepairOptions& options = {});

arrow::Result<Effects> ChangeIndexes(const Table& table, const IndexOptions& options);
/// One row an index: `index`, `state`, `file_groups`, `log_files` and `bytes`.
arrow::Result<std::shared_ptr<arrow::RecordBatch>> ListIndexes(const Table& table);

/// To table version 6, 8 or 9. With 0, versions 3 to 5 become 6 and later ones the newest.
/// Open the table again afterwards.
arrow::Result<Effects> Upgrade(const Table& table, int version = 0);

/// Returns those of a scan's rows that are to go, with at least the five meta columns.
using RowChooser = std::function<arrow::Result<std::shared_ptr<arrow::RecordBatchReader>>(
    const std::shared_ptr<Scan>&)>;

/// Deletes the chosen rows, and every file that holds any version of them. `choose` sees every
/// stored version of every row. After an error, run it again.
arrow::Result<Effects> Purge(const Table& table, const RowChooser& choose,
                             const DeleteOptions& options = {});

/// Registers the table, its columns and its partitions in the Hive Metastore that its options name,
/// whether or not they turn the sync on; see docs/hive.md.
arrow::Result<Effects> SyncHive(const Table& table);

/// Makes the table's Iceberg view, which every writer then keeps, or brings it up to date; see
/// docs/readers.md. With the option `cowl.iceberg.enabled` off, it removes the view.
arrow::Result<Effects> SyncIceberg(const Table& table);

/// Reads the whole table. One row a finding: `problem`, `path` and `detail`.
arrow::Result<std::shared_ptr<arrow::RecordBatch>> Check(const Table& table);

/// One row of sizes, backlogs and advice.
arrow::Result<std::shared_ptr<arrow::RecordBatch>> Describe(const Table& table);

/// While it lives, commits made through this Table leave compaction, cleaning, archival, the
/// Iceberg view and Hive sync to threads, and do not wait for them.
class BackgroundUpkeep {
 public:
  static arrow::Result<std::unique_ptr<BackgroundUpkeep>> Start(const Table& table);

  /// Finishes the work that is due.
  virtual ~BackgroundUpkeep() = default;
};

}  // namespace cowl
