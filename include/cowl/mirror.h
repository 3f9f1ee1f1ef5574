#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "cowl/services.h"
#include "cowl/stream.h"

// A whole database as one job; see docs/mirror.md.
namespace cowl {

enum class SchemaChange {
  kEvolve,     ///< The lake's table follows the source's.
  kLenient,    ///< It follows as far as it can without losing a row or a column.
  kException,  ///< A change is the table's error.
};

/// What is given here overrides the pipeline file.
struct MirrorOptions {
  /// `mysql://USER@HOST:PORT/DB` or `postgresql://USER@HOST:PORT/DB`.
  std::string url;
  /// The folder of the tables' folders.
  std::string lake;
  /// Names, regular expressions or globs, parted by commas. Empty means all.
  std::string tables;
  /// A Flink CDC pipeline file.
  std::string config_file;
  /// A metastore's `thrift://` URIs.
  std::string catalog;
  /// Hudi's options and the database connectors'.
  std::map<std::string, std::string> properties;
  /// `TABLE.COLUMN`, to be stored as text.
  std::vector<std::string> text_columns;

  bool drain = false;
  std::optional<SchemaChange> schema_change;
  /// A table's error pauses that table, and not the job.
  bool pauses_tables = true;
  /// A table whose changes are no longer in the log is read anew.
  bool resyncs_lost_tables = false;

  /// A replica's `HOST:PORT` or URL.
  std::string snapshot_from;
  /// Rows a second; 0 is no limit.
  int64_t snapshot_rate = 0;
  /// `gtid:SET`, `timestamp:TIME` or `slot:NAME`, for a first run without snapshots.
  std::string start_from;

  std::shared_ptr<Runtime> runtime;
};

/// Checks the server and the tables, and returns once the job is running.
arrow::Result<std::shared_ptr<Stream>> StartMirror(const MirrorOptions& options);

struct MirrorPreview {
  /// One row a table: `table`, `source`, `key`, `partition`, `columns` and `note`.
  std::shared_ptr<arrow::RecordBatch> tables;
  /// What a start would fail with.
  arrow::Status check;
};

/// It changes nothing.
arrow::Result<MirrorPreview> PreviewMirror(const MirrorOptions& options);

// In these, `tables` chooses among those of the lake's mirror.

/// One row a table. It asks only the lake.
arrow::Result<std::shared_ptr<arrow::RecordBatch>> ReadMirrorStatus(const MirrorOptions& options);

/// Replaces each table's rows with a new snapshot, in one commit, through the running mirror if
/// there is one.
arrow::Result<Effects> ResyncMirror(const MirrorOptions& options);

/// Removes what the mirror has made on the server. The lake's tables stay.
arrow::Result<Effects> DropMirror(const MirrorOptions& options);

struct MirrorDifferences {
  /// One row a difference: `table`, `key`, `difference` and `repaired`.
  std::shared_ptr<arrow::RecordBatch> rows;
  /// By table, the counts of each kind of difference, and the columns that differ.
  std::map<std::string, std::string> summaries;
  int64_t unrepaired = 0;
  int64_t tables_compared = 0;
  int64_t rows_compared = 0;
};

/// The source may be written, and the mirror may run, meanwhile.
arrow::Result<MirrorDifferences> DiffMirror(const MirrorOptions& options, bool repair = false);

struct LakeOptions {
  /// For reaching storage.
  TableOptions table;
  bool dry_run = false;
  /// Restores without asking whether the sources can replay from there.
  bool force = false;
};

/// Whether it is a folder of tables, and not one itself.
arrow::Result<bool> IsLake(const std::string& path, const TableOptions& options = {});

/// As for one table. A lake's savepoint has a name of its own; an empty one means the latest.
arrow::Result<Effects> SavepointLake(const std::string& lake, const LakeOptions& options = {});
arrow::Result<Effects> DeleteLakeSavepoint(const std::string& lake, const std::string& name = {},
                                           const LakeOptions& options = {});
/// Purges each table that has the columns that `choose` needs, and the mirrors' rejects of those.
arrow::Result<Effects> PurgeLake(const std::string& lake, const RowChooser& choose,
                                 const LakeOptions& options = {});
arrow::Result<Effects> RestoreLake(const std::string& lake, const std::string& name = {},
                                   const LakeOptions& options = {});

}  // namespace cowl
