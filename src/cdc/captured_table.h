#pragma once

#include <absl/container/flat_hash_map.h>

#include "cdc/pending_cascades.h"
#include "cdc/snapshot_loader.h"
#include "stream/table_state.h"

namespace cowl {

/// One table of a job that reads a database, and the only owner of its state. It is for the job's
/// thread. A method that returns an error has not dealt with it: the caller passes that to Fail.
class CapturedTable {
 public:
  CapturedTable(std::string name, std::shared_ptr<TablePolicy> policy,
                const CaptureOptions& options, Database& database, Committer& committer);

  const std::string& name() const { return name_; }
  TableState state() const { return state_; }
  const TablePolicy& policy() const { return *policy_; }
  const StoredCheckpoint& stored() const { return stored_; }
  /// Its sources in the last listing.
  const std::vector<SourceName>& listed() const { return listed_; }
  /// The last error, which a retry may have got over.
  const Status& error() const { return error_; }
  /// The rows that it has been given, or that its snapshot has read.
  int64_t rows() const { return loaded_rows_ ? loaded_rows_->load() : stored_.checkpoint.rows; }
  /// Both may be null.
  RowPipeline* pipeline() const { return pipeline_.get(); }
  std::shared_ptr<Table> table() const;

  /// The offset from which it needs the log. Unset if it needs none, or has lost its position.
  std::optional<uint64_t> NeededOffset() const;
  /// It has all changes before this offset, though its checkpoint may say less. 0 if not known.
  uint64_t reached() const { return reached_; }
  /// The offset that the log must reach before the table can be called complete, or 0.
  uint64_t recheck_at() const { return recheck_at_; }
  bool is_open() const { return is_open_; }
  bool needs_plan() const { return needs_plan_; }
  bool resyncs() const { return resyncs_; }
  /// Whether the state has changed since the last call.
  bool TakeNews() { return std::exchange(has_news_, false); }

  /// Reads where the table stands. Several tables may do so at once.
  Status Open(std::vector<SourceName> sources, const Listing& listing);
  /// In place of a snapshot, for a table that has no commit.
  Status StartAt(const std::map<SourceName, LogPosition>& positions);
  /// Asks for a plan if the sources are not what the checkpoint says. `end` is past the listing.
  void Compare(std::vector<SourceName> sources, const Listing& listing, uint64_t end);
  /// Makes a plan and follows it. All changes must be committed. `end` is from before the listing.
  Status FollowPlan(uint64_t end);
  void RequestResync();

  bool CanLoad() const;
  Load BeginLoad();
  Status EndLoad(Load load);

  /// For a log that is about to be opened at its checkpoint.
  Status Attach();
  /// `transaction` is the offset at which the change's transaction begins.
  Status Accept(RowChange change, uint64_t transaction, uint64_t offset);
  Status Accept(const SourceName& source, const UnloggedChange& change);

  /// For a kCascade, which `step` numbers among all the job's.
  Status AcceptCascade(const RowChange& change, int64_t step, uint64_t transaction,
                       uint64_t offset);
  const PendingCascades& cascades() const { return cascades_; }
  /// For when those have been replayed.
  void EndCascades() { cascades_ = {}; }
  /// Counts the cascades that may have reached it.
  int64_t cascade_count() const { return cascade_count_; }
  /// Whether it has just the rows of its one source. It must have a pipeline.
  bool HasEveryRow() const;

  /// Says why it may differ from its sources, so that it is compared with them.
  void Doubt(const std::string& reason);
  /// Empty if there is none.
  const std::string& doubt() const { return doubt_; }
  int64_t doubt_count() const { return doubt_count_; }
  /// Ends the doubt, with the next commit.
  void NoteProved(absl::Time time);
  /// For a table that differs in too many rows to repair them one by one.
  Status GiveUpComparing(const std::string& cause, bool was_doubted);

  /// Changes whenever its pipeline is emptied or replaced.
  int64_t generation() const { return generation_; }
  /// Whether it is known to have the columns and sources of the last listing.
  bool IsSettled() const { return !needs_plan_ && recheck_at_ == 0 && !halt_; }
  /// Whether each row that it has been given is in its pipeline's hands, or in the table.
  bool CanBeWatched() const;
  /// While it is watched, its rows stay in its pipeline's hands until their commit.
  void Watch(bool is_watched);
  Status MakePipeline();

  /// The offset of its latest position.
  uint64_t LatestOffset() const;
  /// Whether it is paused, or its snapshot has been failing for long.
  bool IsStuck() const;
  /// Lets the server drop the log that a stuck table would need to go on, and leaves it paused.
  void GiveUpLog(int64_t held_bytes);

  AuditRecord audit;
  /// Commits what it has with the next round or, with `even_if_idle`, any later position.
  Status AddCommit(LogReader& log, uint64_t boundary, bool even_if_idle = false);
  /// If it has no changes, counts it as read up to the boundary.
  void NoteBoundary(uint64_t boundary);
  /// The same for its checkpoint, though no commit stores that.
  Status AdvanceIfIdle(LogReader& log, uint64_t boundary);

  /// Deals with an error: the table reads its changes again, is resynced, or is paused. Returns an
  /// error that is not the table's own. If the error came in the log's transaction at that offset,
  /// the table first replays and commits the transactions before it.
  Status Fail(const Status& status, std::optional<uint64_t> transaction = std::nullopt);
  /// The offset at which such a replay ends.
  std::optional<uint64_t> halt_offset() const;
  /// For when the log is there, and the table has been committed.
  Status Halt();

 private:
  bool CanBeReadAgain() const;
  void Enter(TableState state);
  /// Drops what it has not committed.
  void Detach();
  /// Works out the offsets, after the checkpoint has changed.
  void Locate();
  bool has_changes() const;
  bool IsPastRecheck() const;
  bool IsCaughtUp() const;
  /// The awaited sources, once the log has been read past the listing that showed them.
  AwaitedSources PassedSources() const;
  Status CheckLayout(const LayoutPtr& layout, uint64_t offset);
  Result<TableCheckpoint> CheckpointAt(LogReader& log, uint64_t boundary) const;
  /// The rows that the next commit must add to the table, if that tells whether two share a key.
  Result<std::optional<int64_t>> ExpectedRows() const;
  void TakeDoubt();
  /// Commits a checkpoint that needs no snapshot.
  Status Store(TableCheckpoint next);

  const std::string name_;
  const std::shared_ptr<TablePolicy> policy_;
  const CaptureOptions& options_;
  Database& database_;
  Committer& committer_;

  TableState state_ = TableState::kWaiting;
  bool has_news_ = true;
  bool is_open_ = false;
  Status error_;
  StoredCheckpoint stored_;
  std::vector<SourceName> listed_;

  /// The offset of its earliest position, or 0.
  uint64_t offset_ = 0;
  uint64_t reached_ = 0;

  bool needs_plan_ = true;
  bool resyncs_ = false;
  bool is_provisional_ = false;
  /// The checkpoint knows of all schema changes before this offset.
  uint64_t planned_at_ = 0;
  uint64_t recheck_at_ = 0;
  AwaitedSources awaited_;

  Backoff load_retries_;
  absl::Time next_load_;
  /// Since when every try at a snapshot has found its server or storage unavailable.
  absl::Time failing_since_ = absl::InfiniteFuture();
  std::shared_ptr<std::atomic<int64_t>> loaded_rows_;

  /// What has been read since the last commit, and where the first of that begins.
  std::unique_ptr<RowPipeline> pipeline_;
  std::map<SourceName, UnloggedChange> unlogged_changes_;
  std::optional<uint64_t> first_transaction_;
  bool is_committing_ = false;
  PendingCascades cascades_;
  int64_t cascade_count_ = 0;
  /// Before this offset, its sources' foreign keys may have been other than the checkpoint's.
  uint64_t cascades_known_from_ = 0;
  std::string doubt_;
  int64_t doubt_count_ = 0;
  int64_t generation_ = 0;
  bool is_watched_ = false;
  /// The error that awaits the table, and its transaction's offset.
  std::optional<std::pair<Status, uint64_t>> halt_;
  absl::flat_hash_map<const RowLayout*, std::weak_ptr<const RowLayout>> fitting_layouts_;
};

}  // namespace cowl
