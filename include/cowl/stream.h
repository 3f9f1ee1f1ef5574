#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "cowl/transaction.h"

// Jobs that keep a table in step with a source; see docs/streams.md.
namespace cowl {

struct StreamOptions {
  /// Between commits.
  std::chrono::milliseconds interval{5000};
  /// Ends once it has committed all that the source held at its start.
  bool drain = false;
  /// A folder that keeps bad messages. Without one, the first of them ends the stream.
  std::string reject_path;
  /// An upsert, or one of the inserts. On a table without a key an upsert inserts.
  Operation operation = Operation::kUpsert;
  /// 0 is no limit.
  int64_t messages_per_second = 0;
};

struct KafkaOptions {
  /// The messages' columns. Null takes them from the Avro schema among the options.
  std::shared_ptr<arrow::Schema> schema;
  /// As in SQL: `topic`, `properties.bootstrap.servers`, `format` and so on.
  std::map<std::string, std::string> options;
  /// As `upsert-kafka`, with these columns as the messages' key.
  std::vector<std::string> upsert_key;
};

/// A job as Hudi's streamers take it: table, source and client options in one set.
struct StreamerOptions {
  std::string table_path;
  /// In Java's syntax. `properties` override it.
  std::string properties_file;
  std::map<std::string, std::string> properties;
  bool drain = false;
  std::shared_ptr<Runtime> runtime;
};

struct StreamStatus {
  using Time = std::chrono::system_clock::time_point;
  enum State { kStarting, kRunning, kRetrying, kEnded, kFailed };

  struct Commit {
    std::string instant;
    Time time;
    int64_t messages = 0;
    int64_t rows = 0;
    int64_t bytes = 0;
    double seconds = 0;
    std::string table;
  };

  struct Event {
    Time time;
    std::string text;
  };

  /// One of a mirror's; see docs/mirror.md.
  struct TableProgress {
    bool operator==(const TableProgress&) const = default;

    std::string name;
    std::string source;
    /// `waiting`, `snapshot`, `streaming`, `mending`, `paused`, `failed`, `gone` or `left out`.
    std::string phase;
    int64_t rows = 0;
    int64_t lag_bytes = 0;
    int64_t lag_seconds = 0;
    int64_t held_log_bytes = 0;
    std::string error;
    /// When a comparison last proved it equal to its source, in seconds since 1970, or 0.
    int64_t proved_at = 0;
    /// The rows that the audit has found to differ, and has repaired.
    int64_t repaired_rows = 0;
  };

  /// Counts from 1 in a runtime.
  int id = 0;
  std::string source;
  std::string table;
  State state = kStarting;

  int64_t rows_read = 0;
  /// These count what has been committed.
  int64_t commits = 0;
  int64_t messages = 0;
  int64_t rows = 0;
  int64_t rejected_messages = 0;
  /// Such as tombstones on a plain topic.
  int64_t empty_messages = 0;

  /// Offsets, a table's commits, or bytes of a database's log, not read yet.
  int64_t lag = 0;
  /// Read, and not committed yet.
  int64_t pending_messages = 0;
  /// Delta commits since the last compaction, of those on the active timeline.
  int64_t uncompacted_commits = 0;
  int64_t retries = 0;

  /// The latest few, oldest first.
  std::vector<Commit> recent_commits;
  std::vector<Event> events;

  /// Committed values that their columns could not hold, such as zero dates.
  int64_t nulled_values = 0;
  /// What PostgreSQL keeps for the job's slot.
  int64_t retained_log_bytes = 0;

  /// The last try at Hive sync failed.
  bool is_hive_sync_behind = false;
  int64_t hive_sync_failures = 0;
  /// The last try at updating an Iceberg view failed.
  bool is_iceberg_behind = false;

  std::vector<TableProgress> tables;

  /// What `lag` counts, for people.
  std::string lag_unit;
  /// Failed tries at compaction, clustering, cleaning or archival, which stop no commit.
  int64_t upkeep_failures = 0;
  /// One for each of those services whose last try failed.
  std::vector<std::string> upkeep_errors;
  /// The rows of a database's tables that the audit has repaired in this run.
  int64_t audit_repaired_rows = 0;
  /// The earliest time at which one of those tables was last proved equal, as in TableProgress.
  int64_t proved_at = 0;

  /// These three are for a query that keeps state, as of its last commit. This is the state's size.
  int64_t state_bytes = 0;
  /// In milliseconds since 1970, or 0 if there is none. A time without a zone counts as UTC.
  int64_t watermark_ms = 0;
  /// The rows that have ever been dropped for coming after the watermark.
  int64_t late_rows = 0;
};

/// A running job. Each commit holds the source's position, so a job that is started again goes on
/// where the table stands. Thread-safe.
class Stream {
 public:
  /// These create the table if need be, with the source's columns, and match columns by name. They
  /// return once the job is running, or is trying again to reach its source.
  static arrow::Result<std::shared_ptr<Stream>> FromKafka(const KafkaOptions& source,
                                                          const std::string& table_path,
                                                          TableOptions table_options = {},
                                                          const StreamOptions& options = {});
  /// Begins after an instant, at `earliest`, or with the latest commit if `after` is empty.
  static arrow::Result<std::shared_ptr<Stream>> FromTable(const std::string& source_path,
                                                          const std::string& after,
                                                          const std::string& table_path,
                                                          TableOptions table_options = {},
                                                          const StreamOptions& options = {});
  static arrow::Result<std::shared_ptr<Stream>> FromProperties(const StreamerOptions& options);

  /// Stops, and waits.
  virtual ~Stream() = default;

  /// Asks it to commit what it has read, finish due upkeep, and end.
  virtual void Stop() = 0;

  /// Until it has ended. Runtime::Cancel meanwhile counts as Stop. A drain that was stopped short
  /// gives Cancelled.
  virtual arrow::Status Wait() = 0;

  virtual StreamStatus status() const = 0;
};

/// Of the runtime's streams that still exist.
std::vector<StreamStatus> ListStreams(const Runtime& runtime);

}  // namespace cowl
