#pragma once

#include "cdc/comparison.h"
#include "cdc/row_pipeline.h"
#include "cdc/table_checkpoint.h"
#include "stream/committer.h"

// Change capture is one mechanism, and these say all in which a SQL job and a mirror differ: which
// tables there are, what their columns are, and what a schema change does to them.
namespace cowl {

struct CaptureOptions {
  Result<std::unique_ptr<Database>> Connect(std::function<bool()> is_stopping) const {
    return product.connect({config, replica, *context, std::move(is_stopping), job});
  }

  Context* context = nullptr;
  JobKind job = JobKind::kSql;
  DatabaseProduct product;
  DatabaseConfig config;
  /// The server that snapshots are read from, if that is another.
  std::optional<DatabaseConfig> replica;

  /// Rows a second; 0 is no limit.
  int64_t snapshot_rate = 0;
  /// Between the commits of a snapshot that can resume.
  absl::Duration snapshot_interval;
  /// Between the times at which the positions of tables without changes are stored.
  absl::Duration idle_interval;
  /// A table's error pauses that table, and not the job.
  bool pauses_tables = false;
  /// A table whose changes are no longer in the log is read anew.
  bool resyncs_lost_tables = false;
  /// As in DeclaredSource.
  bool drains = false;
  /// A drain ends only once each table has been audited.
  bool drain_audits = false;
};

/// The sources that have another identity, with its fingerprint, and those that are gone, with
/// null. The log that has yet to be read may explain the first, and have rows of the second.
using AwaitedSources = std::map<SourceName, Json>;

/// One table's sources as they are now.
struct SourceSchemas {
  /// The sources must be in the database's last listing.
  static Result<SourceSchemas> Describe(Database& database, const std::vector<SourceName>& sources);
  bool HasSameTables(const SourceSchemas& other) const;
  /// Makes these fingerprints and the checkpoint's agree where DDL may explain a new identity,
  /// unless the log has passed that one. Returns whether the log has yet to show such DDL.
  bool AwaitDdl(const Database& database, const AwaitedSources& passed,
                TableCheckpoint& checkpoint);

  TableDescriptions sources;
  /// The log has been read up to where it ended when a source was found to be gone, or when a
  /// provisional plan was made.
  bool is_caught_up = false;
  /// All is to be read anew, whatever that loses.
  bool resyncs = false;
};

/// What a table is to become.
struct SchemaChangePlan {
  /// Its sources that are not loaded need a snapshot.
  TableCheckpoint checkpoint;
  /// What to announce. Empty if nothing of note has changed.
  std::string news;
  /// The part of the news that says what has happened to the sources.
  std::string changes;
  /// The plan is to be made again once the log that there is now has been read.
  bool is_provisional = false;
  /// Its rebuild takes the table's own rows, and no snapshot.
  bool carries_rows = false;
};

/// How the rows of some layout suit a table.
struct LayoutFit {
  /// Their columns are not those of the source's state.
  bool differs = false;
  /// They have values that the table has no column for.
  bool loses_values = false;
};

/// One table's policy. The job's thread uses it, and the loader's while that has the table.
class TablePolicy {
 public:
  virtual ~TablePolicy() = default;

  /// Reads where the table stands. `sources` are its own among the listing's. Several tables may be
  /// opened at once.
  virtual Result<StoredCheckpoint> Open(const std::vector<SourceName>& sources,
                                        const Listing& listing) = 0;
  /// Where the table may stand, if it could not be opened. The server keeps the log from there.
  virtual std::vector<LogPosition> NotedPositions() const { return {}; }
  /// Null while there is none, and for rows that are only shown.
  virtual std::shared_ptr<Table> table() const = 0;

  /// The rows that its commits have left. It needs a table.
  virtual Result<std::shared_ptr<Scan>> ScanRows() const { return Scan::Make(*table()); }

  /// Whether a checkpoint can be followed without a plan, if its sources' fingerprints still hold.
  virtual bool IsUpToDate(const TableCheckpoint& checkpoint) const = 0;
  /// Whether the configuration still leads that source to this table.
  virtual bool HasSource(const SourceName& source) const = 0;
  virtual Result<SchemaChangePlan> PlanSchemaChange(const Database& database,
                                                    const TableCheckpoint& checkpoint,
                                                    const SourceSchemas& schemas) = 0;

  virtual Result<LayoutFit> FitOf(const TableCheckpoint& checkpoint,
                                  const RowLayout& layout) const = 0;
  /// Whether a TRUNCATE of a source empties the table. Otherwise it is an unlogged change.
  virtual bool AppliesTruncate(const TableCheckpoint& checkpoint) const = 0;
  /// Whether a change that the log has shown calls for a new plan. An error stops the table.
  virtual Result<bool> NeedsPlan(const SourceName& source, const UnloggedChange& change) const = 0;

  /// The pipeline for commits of `next`. It makes the table if need be, and may then ask `next` to
  /// rebuild it.
  virtual Result<std::unique_ptr<RowPipeline>> MakePipeline(const StoredCheckpoint& stored,
                                                            TableCheckpoint& next) = 0;
  /// For a plan that carries rows: gives the table's rows, from `before` it, with the new columns.
  virtual Status CarryRows(const TableCheckpoint& /*before*/, const TableCheckpoint& /*next*/,
                           const std::function<Status(const BatchPtr&)>& /*take*/) const {
    return Status::OK();
  }

  /// Whether the table holds its sources' present rows, so that it can be compared with them.
  virtual bool IsComparable() const { return true; }
  virtual Result<Tolerance> ToleranceOf(const TableCheckpoint& checkpoint) const = 0;

  /// Comes before the table's log is read or, with `is_writing`, before changes are committed.
  virtual Status StartUpkeep(bool /*is_writing*/) { return Status::OK(); }
  /// The positions that a commit of the checkpoint stores.
  virtual Positions Encode(const TableCheckpoint& checkpoint) const = 0;
};

/// Gives the committer all that the pipeline has, to be committed with the checkpoint `next`. If
/// that succeeds, `stored` is brought up to date before `on_done`.
Status AddCommit(Committer& committer, const TablePolicy& policy, RowPipeline& pipeline,
                 TableCheckpoint next, StoredCheckpoint& stored,
                 std::function<Status(const Result<CommitResult>&)> on_done);

/// Whether two of the sources' rows could come to have one key in the table, though they must not.
Result<bool> MayShareKeys(const TablePolicy& policy, const TableCheckpoint& checkpoint,
                          const RowDecoder& decoder);

/// The unlogged change that a TRUNCATE is, where it is not applied.
UnloggedChange TruncationOf(const RowBlock& block);

/// How far a table's audit has come, and what it has found.
struct AuditRecord {
  /// In seconds since 1970, or 0.
  int64_t proved_at = 0;
  int64_t repaired_rows = 0;
  /// The next range begins past this key.
  ChunkBound cursor;
};

/// The sources of each of a job's tables, by the table's name.
using Groups = std::map<std::string, std::vector<SourceName>>;

class CapturedTable;
using CapturedTables = std::map<std::string, CapturedTable>;

/// A job's policy, for as long as one connection lasts. It is for the job's thread.
class CapturePolicy {
 public:
  virtual ~CapturePolicy() = default;

  /// Checks the server, before any table is opened.
  virtual Status Start(Database& /*database*/) { return Status::OK(); }

  /// Leads the listed sources to tables. The loader's thread calls it too.
  virtual Groups Group(const Listing& listing) const = 0;
  /// Like Group, but it may add tables that the listing does not lead to.
  virtual Groups Discover(Database& /*database*/, const Listing& listing,
                          const CapturedTables& /*tables*/) {
    return Group(listing);
  }
  virtual std::shared_ptr<TablePolicy> PolicyOf(const std::string& table) = 0;
  /// As an earlier run has left it.
  virtual AuditRecord AuditOf(const std::string& /*table*/) const { return {}; }
  /// Runs a task for each of `count` tables, as many at once as their storage likes.
  virtual Status ForEachTable(size_t count, const std::function<Status(size_t)>& task) const {
    for (size_t i = 0; i < count; ++i) ARROW_RETURN_NOT_OK(task(i));
    return Status::OK();
  }

  /// Whether NotePositions stores the positions of tables without changes. Otherwise each such
  /// table gets an empty commit.
  virtual bool notes_positions() const { return false; }
  virtual Status NotePositions(const CapturedTables& /*tables*/) { return Status::OK(); }

  /// Says that the named tables' last commits are all of one transaction of the source.
  virtual Status NoteTransaction(const CapturedTables& /*tables*/,
                                 const std::set<std::string>& /*in_step*/) {
    return Status::OK();
  }

  /// Shows the tables' progress, about once a second and when a table's state has changed, which
  /// `has_news` then says. `end` is the log's.
  virtual Status Report(CapturedTables& /*tables*/, const Database& /*database*/, uint64_t /*end*/,
                        bool /*has_news*/) {
    return Status::OK();
  }
};

}  // namespace cowl
