#pragma once

#include "catalog/catalog.h"
#include "cowl/scan.h"
#include "stream/source.h"

namespace cowl {

/// A table that is read as a stream, with its options under their canonical keys.
struct StreamTable {
  TableDefinition table;
  Properties options;

  bool operator==(const StreamTable&) const = default;
};

/// The streams that one session's queries name, and the jobs that its statements start.
class SessionStreams {
 public:
  /// A job that has been planned, and waits for the end of its statement or statement set.
  struct Planned {
    std::shared_ptr<StreamJob> job;
    std::shared_ptr<Source> source;
    SourceTraits traits;
    /// The paths of the tables that it writes.
    std::string targets;
  };

  SessionStreams(Context& context, StreamOptions defaults)
      : context_(context), defaults_(std::move(defaults)) {}
  ~SessionStreams();

  /// What the command line says of every job.
  const StreamOptions& defaults() const { return defaults_; }

  /// The argument by which the stream function reads that table.
  int64_t NumberOf(StreamTable table);
  const std::vector<StreamTable>& tables() const { return tables_; }

  /// Runs `bounded` or, if DuckDB then comes to read a stream that does not end, `streaming`.
  /// Only the bound plan shows that, since a view or a hint can make any name a stream. With
  /// `only_shows`, a stream that ends counts as a table.
  Status RunUnlessStreaming(bool only_shows, const std::function<Status()>& bounded,
                            const std::function<Status()>& streaming);
  /// Sets `only_shows` for a query whose rows are drawn later, and that is never run as a stream.
  void ExpectOnlyShowing(bool only_shows) { only_shows_ = only_shows; }
  bool only_shows() const { return only_shows_; }
  /// Called by the scan that refuses to read a stream, and on binding what only a query that keeps
  /// state can run. Thread-safe.
  void NoteEndlessScan() { has_met_stream_ = true; }
  bool has_met_stream() const { return has_met_stream_; }

  /// Refuses a second query from that source to that table, which would share the first's position.
  Status CheckRoute(const std::string& source, const std::string& table, const std::string& query,
                    const std::string& table_name) const;
  void AddRoute(const std::string& source, const std::string& table, std::string query) {
    routes_[{source, table}] = std::move(query);
  }

  std::vector<Planned>& planned() { return planned_; }
  /// Starts the planned jobs in order, and waits for each that drains.
  Status StartPlanned();
  /// Starts a job. It waits for one that drains, or that is in the foreground.
  Status Start(Planned planned, bool in_foreground);
  /// Waits until every job has ended, one has failed, or the runtime is cancelled; then stops the
  /// others. With `only`, waits until that one has ended or another has failed.
  Status Await(const StreamJob* only = nullptr);
  /// Forgets the jobs that have ended, and returns their errors.
  std::vector<Status> TakeFailures();

 private:
  Context& context_;
  const StreamOptions defaults_;
  std::vector<StreamTable> tables_;
  bool only_shows_ = false;
  std::atomic<bool> has_met_stream_ = false;
  /// The queries that have written streams to tables, by source and table.
  std::map<std::pair<std::string, std::string>, std::string> routes_;
  std::vector<Planned> planned_;
  std::vector<std::shared_ptr<StreamJob>> jobs_;
};

}  // namespace cowl
