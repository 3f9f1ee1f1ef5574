#pragma once

#include <map>
#include <set>
#include <span>

#include "base/context.h"
#include "cdc/database_config.h"
#include "cdc/foreign_key.h"
#include "cdc/log_position.h"
#include "cdc/rows.h"
#include "stream/remedies.h"
#include "table/table_store.h"

// The one interface to a database: tables that come and go, each at its own position in one log.
// An offset, as a number, orders the log of the server at hand and is never stored.
namespace cowl {

/// What has happened to a table that its logged rows do not tell.
struct UnloggedChange {
  enum Cause { kOther, kTruncate, kSwap, kCascade };

  bool operator==(const UnloggedChange&) const = default;

  void Add(const UnloggedChange& later) {
    is_altered |= later.is_altered;
    rewritten.insert(later.rewritten.begin(), later.rewritten.end());
    renamed.insert(later.renamed.begin(), later.renamed.end());
    is_doubtful |= later.is_doubtful;
    lost_rows |= later.lost_rows;
    gained_rows |= later.gained_rows;
  }
  bool changes_rows() const {
    return lost_rows || gained_rows || !rewritten.empty() || !renamed.empty();
  }

  bool is_altered = false;
  /// Columns that may have other values than they had or, if they are new, than null.
  std::set<std::string> rewritten;
  /// The new names of columns that have kept their values, by their old names.
  std::map<std::string, std::string> renamed;
  /// Rows have probably not changed, but only a comparison can tell.
  bool is_doubtful = false;
  bool lost_rows = false;
  bool gained_rows = false;

  /// The rest is acted on at once, and not stored. This says why some changes cannot be read.
  std::string missed;
  /// Where the log has it, for a message.
  std::string origin;
  /// A swap is a rename by which another table has taken this one's name.
  Cause cause = kOther;
  /// The table has another identity. Unless the log has DDL for it, it has been replaced.
  bool awaits_ddl = false;
  /// The table may have gained or lost a foreign key.
  bool changes_keys = false;
};

using UnloggedChanges = std::vector<std::pair<SourceName, UnloggedChange>>;

struct ListedTable {
  /// What the catalog says of the table, for Database::Compare.
  Json fingerprint;
  /// Why the server cannot log the table safely, with the statement that mends that; or empty.
  std::string obstacle;
  /// The tables that it inherits from, at any remove, whose queries give its rows too.
  std::vector<SourceName> inherits_from;
};

using Listing = std::map<SourceName, ListedTable>;

struct TableDescription {
  LayoutPtr layout;
  Json fingerprint;
  /// What the server's own reader needs to read the table.
  Json definition;
  /// The keys through which a change can reach its rows unlogged: its own, and those above them.
  ForeignKeys cascades;
};

using TableDescriptions = std::map<SourceName, TableDescription>;

/// Where a table's changes are to be read from, and its fingerprint there.
struct LogStart {
  LogPosition position;
  Json fingerprint;
  /// The columns that are read.
  std::vector<std::string> columns;
  /// As in TableDescription. The reader gives a kCascade for each change that may fire one.
  ForeignKeys cascades;
};

using LogStarts = std::map<SourceName, LogStart>;

struct LogStep {
  bool is_between_transactions = false;
};

/// Gives each table's changes from its own start on. The Database must outlive it, and it must
/// last until its rows are decoded, which may ask the server about a character set.
class LogReader {
 public:
  virtual ~LogReader() = default;

  /// Adds what the next event holds, waiting only briefly for one.
  virtual Result<LogStep> Read(RowChanges& changes, UnloggedChanges& unlogged_changes) = 0;
  /// Between transactions, all before this offset has been read.
  virtual uint64_t offset() const = 0;
  /// Whether the last event comes after a position that has this offset.
  virtual bool IsAfter(uint64_t position) const { return offset() > position; }
  /// How far the table has been read. It is for between transactions.
  virtual Result<LogPosition> PositionOf(const SourceName& table) = 0;
  /// Lets the server forget all before that offset.
  virtual void Acknowledge(uint64_t /*offset*/) {}
  /// Whether the server wants the positions stored soon. It says so once.
  virtual bool PressesForPosition() = 0;
};

/// The values of a table's key, as text. Empty stands for no bound.
using ChunkBound = std::vector<std::string>;

/// A connection that reads ranges of one table, in the server's own order of its key.
class ChunkReader {
 public:
  using Take = std::function<Status(std::shared_ptr<RowBlock>)>;

  virtual ~ChunkReader() = default;

  /// The key of the last of the `rows` that follow `after`, unless the table ends there or before.
  virtual Result<ChunkBound> FindBound(const ChunkBound& after, int64_t rows) = 0;
  /// Hands over the rows from past `after` up to `last`, a few at a time.
  virtual Status Read(const ChunkBound& after, const ChunkBound& last, const Take& take) = 0;
  /// The text of a bound's value.
  virtual std::string TextOf(const std::string& value) const { return value; }

  /// Makes a running call fail. Thread-safe.
  virtual void Interrupt() = 0;

 protected:
  static std::shared_ptr<RowBlock> NewBlock(LayoutPtr layout) {
    return std::make_shared<RowBlock>(RowBlock{std::move(layout), "the snapshot"});
  }
  static bool IsFull(const RowBlock& block) { return block.MemoryBytes() >= 128 << 10; }
};

/// A way to read tables that gives way to other sessions. The Database must outlive it, and it must
/// outlive its readers.
class ChunkSource {
 public:
  virtual ~ChunkSource() = default;

  /// Thread-safe.
  virtual Result<std::unique_ptr<ChunkReader>> OpenChunks(
      const TableDescription& table, const std::vector<std::string>& columns) = 0;
};

/// A point in the log, and a way to read tables that hold at least all changes before it.
class SnapshotPoint : public ChunkSource {
 public:
  virtual LogPosition PositionOf(const TableDescription& table) const = 0;
  /// Comes before those tables are read. Returns whether their rows will be exactly those of the
  /// point; otherwise they may have later changes too.
  virtual bool Prepare(const TableDescriptions& tables) = 0;
  /// For an update from before the point that is replayed on the point's rows: gives it their
  /// values for those that it omits, or takes its new image away if the row is gone.
  virtual Status FillOmitted(const TableDescription& /*table*/,
                             const std::vector<std::string>& /*columns*/, RowChange& /*change*/) {
    return Status::OK();
  }
  /// The log from the point on, apart from any job's. It ends the reading of tables.
  virtual Result<std::unique_ptr<LogReader>> ReadLog(const LogStarts& tables) = 0;
};

/// A connection to a server, for one thread. An error that IsUnavailable ends its use.
class Database {
 public:
  virtual ~Database() = default;

  /// The link's, with any slot and publication that Claim or StartPositions has chosen.
  virtual const DatabaseConfig& config() const = 0;
  /// The zone between instants and wall times. Unset if the server's is ambiguous.
  virtual Result<std::optional<absl::TimeZone>> Zone() = 0;
  /// Whether the server takes the names of tables in any letter case.
  virtual bool FoldsNames() const { return false; }

  /// The tables that the configuration chooses.
  virtual Result<Listing> ListTables() = 0;
  /// For a table of the last listing. It refuses one whose changes would not all be logged.
  virtual Result<TableDescription> Describe(const SourceName& table) = 0;
  /// What has happened to a table between two of its fingerprints.
  virtual UnloggedChange Compare(const Json& /*earlier*/, const Json& /*later*/) const {
    return {};
  }

  /// The comments of the last listing's tables.
  virtual Result<std::map<SourceName, TableComments>> ReadComments() {
    return std::map<SourceName, TableComments>();
  }

  /// Bytes that are equal for just those texts which the collation takes for equal. NotImplemented
  /// if they cannot be known.
  virtual Result<std::string> SortKey(const std::string& collation, std::string_view /*text*/) {
    return Status::NotImplemented("the collation ", collation, " is not known");
  }

  /// Checks that the server can log those tables for this user. It changes nothing.
  virtual Status Check(const TableDescriptions& tables) = 0;
  /// Makes on the server whatever that takes.
  virtual Status Claim(const TableDescriptions& tables) = 0;
  /// Undoes that for those tables and, if they are the last, altogether. Returns what it removed.
  virtual Result<std::vector<std::string>> Retire(const std::vector<SourceName>& /*tables*/,
                                                  bool /*are_last*/) {
    return std::vector<std::string>();
  }

  /// Where each table begins, by a start mode that takes no snapshot.
  virtual Result<std::map<SourceName, LogPosition>> StartPositions(
      const TableDescriptions& tables) = 0;
  /// Checks that the log still has all after the position.
  virtual Status CheckReplay(const LogPosition& position) = 0;
  virtual Result<std::unique_ptr<SnapshotPoint>> TakeSnapshotPoint(
      const TableDescriptions& tables) = 0;
  /// Reads each chunk as it is then, and holds no snapshot between chunks. They have at least all
  /// changes before this call.
  virtual Result<std::unique_ptr<ChunkSource>> ReadPresent() = 0;

  /// The job's own reader of the log.
  virtual Result<std::unique_ptr<LogReader>> ReadLog(const LogStarts& tables) = 0;
  /// A short-lived reader beside that one, which tells the server nothing.
  virtual Result<std::unique_ptr<LogReader>> ReadLogAside(const LogStarts& tables) = 0;

  /// The offset of the log's end. With `is_exact` it is past every commit so far, which may take a
  /// moment.
  virtual Result<uint64_t> End(bool is_exact) = 0;
  /// Returns 0 if the position is another server's.
  virtual uint64_t OffsetOf(const LogPosition& position) const = 0;
  /// The size of the log from the offset up to the last End.
  virtual int64_t BytesAfter(uint64_t offset) const = 0;
  /// The size of the log that the server keeps for this job's sake.
  virtual Result<int64_t> RetainedBytes() { return 0; }
};

/// All that a connection needs. The context must outlive it.
struct DatabaseLink {
  DatabaseConfig config;
  /// The server that snapshots are read from, if that is another.
  std::optional<DatabaseConfig> replica;
  Context& context;
  /// From then on, waits end with Cancelled.
  std::function<bool()> is_stopping;
  JobKind job = JobKind::kSql;
};

/// While it lives, it undoes any harm that DDL makes Cowl's own objects do to the source.
class SourceGuard {
 public:
  virtual ~SourceGuard() = default;
};

/// A connection that only reads one table as it is, with no need of a log.
class TableReader {
 public:
  virtual ~TableReader() = default;

  /// Of the columns that it reads.
  virtual const RowLayout& layout() const = 0;
  /// Gives at least the rows in which that column has one of the values, or with no column, all.
  virtual Status Read(const SourceColumn* column, std::span<const std::string> values,
                      const ChunkReader::Take& take) = 0;
};

/// MySQL or PostgreSQL.
struct DatabaseProduct {
  /// As in a URL.
  std::string scheme;
  int default_port = 0;
  /// Its tables are in the schemas of one database, and a slot and a publication give its log.
  bool has_schemas = false;
  std::function<Result<std::unique_ptr<Database>>(DatabaseLink)> connect;
  /// Reads those of the columns that the table has. PostgreSQL's schema may be empty.
  std::function<Result<std::unique_ptr<TableReader>>(const DatabaseLink&, const SourceName& table,
                                                     const std::vector<std::string>& columns)>
      open_table;
  /// Null if no guard is needed.
  std::function<Result<std::unique_ptr<SourceGuard>>(const DatabaseConfig&, Context&)> guard;
};

}  // namespace cowl
