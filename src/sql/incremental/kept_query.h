#pragma once

#include "sql/incremental/dataflow.h"
#include "sql/incremental/query_input.h"
#include "stream/source.h"

namespace cowl::incremental {

/// A query that keeps state, between its streams' sinks and that of its result. One commit has the
/// result's rows and one position, which names the state and holds all the sources' positions.
///
/// As a sink it takes no rows. Its own commit is the last of a round, and brings the watermarks and
/// the clock up to date. After any error all calls fail until the next Load. Thread-safe.
class KeptQuery : public Sink {
 public:
  struct Options {
    /// Of the position.
    std::string owner;
    /// The query as its user wrote it, less what does not decide its result.
    std::string definition;
    /// The table's `cowl.resnapshot`.
    std::string resnapshot;
    /// By the streams' numbers.
    std::vector<QueryInput::Options> inputs;
  };

  KeptQuery(StreamJob& job, std::unique_ptr<Dataflow> dataflow, std::shared_ptr<Sink> result,
            Options options);

  Context& context() const { return job_.context(); }
  /// For messages.
  std::string name() const;
  std::shared_ptr<Table> table() const override { return result_.sink()->table(); }
  /// By the streams' numbers; null for one that the result does not depend on.
  const std::vector<std::shared_ptr<QueryInput>>& inputs() const { return inputs_; }
  std::unique_ptr<duckdb::Connection> Connect() const;

  /// Goes back to the last commit. If that was another query's, it rewinds the sources, which are
  /// in the order of the inputs and must then be new.
  Status Load(std::span<const std::unique_ptr<DeclaredSource>> sources);
  /// Whether nothing is committed until the sources have ended, when the table is replaced.
  bool is_rebuilding() const { return is_rebuilding_; }
  /// Says what a source's error means for a rebuild.
  Status Explained(const Status& error) const;
  Status failure() const;
  /// The state with all rows whose commits have ended.
  StateStore settled_state() const;

  /// Applies rows ahead of their commit.
  void Stage(QueryInput& input, const WriteBatch& batch);
  /// Applies a commit's rows. `on_settled` runs once settled_state has them.
  Status Add(QueryInput& input, const WriteBatch& batch, const Positions& after,
             std::function<void()> on_settled);
  /// Commits all that has been added.
  Result<CommitResult> Publish();

  /// What its own next commit is to know.
  struct Round {
    /// All sources have ended for this run, and with `is_final` for good.
    bool is_last = false;
    bool is_final = false;
    absl::Time time;
  };
  /// Returns whether that commit would have anything to do, though no input has changed.
  bool BeginRound(const Round& round);

  Result<Positions> ReadPositions(const OwnPositions&) override { return Positions(); }
  Result<int64_t> Write(const Changes&) override {
    return Status::NotImplemented("it takes no rows");
  }
  Result<CommitResult> Commit(const WriteBatch&, const Positions&, const Positions&) override;
  bool shares_commit() const override { return true; }

 private:
  Status Resume(const Json& stored);
  Status Rebuild(const Json& stored, const Positions& all,
                 std::span<const std::unique_ptr<DeclaredSource>> sources);
  /// Whether the user has asked for a rebuild. With `or_database`, a database's own asking counts.
  bool IsResnapshotNew(const Json& stored, bool or_database) const;
  Status CheckRebuilt() const;

  /// Runs a step of the dataflow, and remembers its error.
  Status Run(const std::function<void()>& work);
  Status Fail(const Status& error);
  void Apply(QueryInput& input, const WriteBatch& batch);
  Result<CommitResult> Finish(const Round& round);
  Result<CommitResult> CommitResultRows();
  Json ToJson(const std::string& state) const;
  void NoteSettled();

  StreamJob& job_;
  const Options options_;
  const std::unique_ptr<Dataflow> dataflow_;
  Flow& flow_;
  const duckdb::Value zone_;
  const std::string signature_;
  std::vector<std::shared_ptr<QueryInput>> inputs_;
  TablePipeline result_;

  /// Held while the dataflow runs, and for all that follows up to the next mutex.
  std::mutex running_;
  /// The table's positions that this query owns.
  Positions own_;
  Json resnapshots_ = Json::object();
  std::atomic<bool> is_rebuilding_ = false;
  /// In a rebuild that must be exact: how many messages each input had given.
  std::optional<std::map<const QueryInput*, int64_t>> owed_;
  std::vector<std::pair<std::string, Rejects>> rejects_;
  std::vector<std::function<void()>> on_settled_;

  mutable std::mutex mutex_;
  Status failure_;
  StateStore settled_;
  Round round_;
  int64_t next_due_ = Watermark::kEnd;
  bool has_finished_ = false;
};

/// Whether a query has a position of that name, and has read that source.
bool HasRead(const Positions& positions, const std::string& owner, const DeclaredSource& source);

}  // namespace cowl::incremental
