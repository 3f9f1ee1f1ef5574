#include "services/upkeep.h"

#include <condition_variable>
#include <thread>

#include <absl/strings/str_cat.h>

#include "metadata/upkeep.h"
#include "publish/hive/sync_thread.h"
#include "services/archival.h"
#include "services/cleaning.h"
#include "services/clustering.h"
#include "services/compaction.h"
#include "services/full_disk.h"
#include "services/iceberg_sync.h"
#include "services/recovery.h"
#include "services/small_groups.h"
#include "write/key_index.h"

namespace cowl {
namespace {

// Each step looks without the lock, and takes it only if there is work.
class Upkeep {
 public:
  /// While `resting`, archival and the compactions that no option asks for wait.
  explicit Upkeep(std::shared_ptr<const TableStore> store, bool resting = false)
      : store_(std::move(store)), resting_(resting) {}

  /// The steps that a writer's next transaction must know of, or conflict with.
  void BetweenCommits() {
    Try("clustering", &Upkeep::Cluster);
    Try("merging of small files", &Upkeep::MergeSmall);
    Try("compaction", &Upkeep::PlanCompaction);
  }

  void BesideCommits(bool compacts = true, bool updates_view = true) {
    if (compacts) RunPlannedCompactions();
    // The view comes before cleaning, which leaves the files that it still needs.
    if (updates_view) UpdateView();
    Try("cleaning", &Upkeep::Clean);
    Try("metadata compaction", &Upkeep::CompactIndexes);
    Try("archival", &Upkeep::Archive);
  }

  void RunPlannedCompactions() { Try("compaction", &Upkeep::Compact); }
  void UpdateView() { Try("Iceberg view", &Upkeep::KeepViewCurrent); }
  void PlanOverdueCompaction() { Try("compaction", &Upkeep::PlanOverdue); }

  /// These are for a job, which learns from them when to look again.
  bool has_view = false;
  /// The timeline's latest time when the view was last current.
  std::string viewed_time;
  std::optional<absl::Time> oldest_log;

 private:
  // One service that fails does not hold up the others.
  void Try(std::string_view service, Status (Upkeep::*step)()) {
    Context& context = store_->context();
    if (context.cancelled) return;
    const Status status = Catching([&] {
      if (!snapshot_) ARROW_RETURN_NOT_OK(Look());
      return (this->*step)();
    });
    const std::string name = absl::StrCat("the ", service, " of ", store_->path());
    // A service that rests has not shown that it works again.
    if (!status.ok() || !resting_ || step == &Upkeep::KeepViewCurrent)
      store_->health().NoteService(name, status);
    if (status.ok()) return;
    snapshot_.reset();
    context.Notice(absl::StrCat(name, " is left for the next commit: ", status.message()));
  }

  Status Look() {
    ARROW_ASSIGN_OR_RAISE(snapshot_, Snapshot::Load(store_));
    if (!config().archival.automatic || resting_) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto instants, PlanArchival(*snapshot_, /*when_due=*/true));
    archival_is_due_ = !instants.empty();
    return Status::OK();
  }

  const UpkeepConfig& config() const { return snapshot_->config().upkeep; }

  Result<LockedTable> Lock() {
    snapshot_.reset();
    return LockAndRecover(store_);
  }

  Status Cluster() {
    ARROW_ASSIGN_OR_RAISE(const bool clustered, ClusterIfDue(*snapshot_));
    if (clustered) snapshot_.reset();
    return Status::OK();
  }

  Status MergeSmall() {
    ARROW_ASSIGN_OR_RAISE(const bool merged, MergeSmallGroups(snapshot_));
    if (merged) snapshot_.reset();
    return Status::OK();
  }

  Status PlanCompaction() {
    if (resting_ && config().compaction.weighs_cost) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(auto slices, DueCompaction(*snapshot_, archival_is_due_));
    if (slices.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(LockedTable table, Lock());
    ARROW_ASSIGN_OR_RAISE(slices, DueCompaction(*table.snapshot(), archival_is_due_));
    return ScheduleCompaction(table, slices).status();
  }

  Status PlanOverdue() {
    ARROW_ASSIGN_OR_RAISE(oldest_log, OldestLogTime(*snapshot_));
    if (store_->context().Now() - *oldest_log < config().compaction.most_log_age)
      return Status::OK();
    ARROW_ASSIGN_OR_RAISE(LockedTable table, Lock());
    ARROW_ASSIGN_OR_RAISE(const auto slices, OverdueCompaction(*table.snapshot()));
    return ScheduleCompaction(table, slices).status();
  }

  Status KeepViewCurrent() {
    has_view = HasViewToKeep(snapshot_->config());
    // Before version 8 a pending instant completes under its own time, so that says nothing.
    const Timeline& timeline = snapshot_->timeline();
    const std::string time = std::ranges::any_of(timeline.entries(), &TimelineEntry::is_pending)
                                 ? ""
                                 : timeline.latest_time();
    if (!has_view || (!time.empty() && time == viewed_time)) return Status::OK();
    viewed_time.clear();
    // It may have added the property that keeps cleaning from the view's files.
    snapshot_.reset();
    const Status status = KeepView(store_, ViewHistory::kForReaders).status();
    store_->health().NoteView(status.ok());
    ARROW_RETURN_NOT_OK(status);
    viewed_time = time;
    return Status::OK();
  }

  Status Compact() {
    if (!config().compaction.runs || !HasWaitingCompaction(snapshot_->timeline())) {
      return Status::OK();
    }
    snapshot_.reset();
    Effects effects;
    return RunCompactions(store_, effects);
  }

  Status Clean() {
    if (!config().cleaning.automatic) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(CleanPlan plan, PlanClean(*snapshot_, archival_is_due_));
    if (plan.files.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(LockedTable table, Lock());
    ARROW_ASSIGN_OR_RAISE(plan, PlanClean(*table.snapshot(), archival_is_due_));
    return RunClean(table, std::move(plan));
  }

  Status CompactIndexes() {
    ARROW_ASSIGN_OR_RAISE(const bool is_due,
                          resting_ ? false : IsMetadataCompactionDue(*snapshot_));
    if (!is_due) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(LockedTable table, Lock());
    return CompactMetadata(table);
  }

  Status Archive() {
    if (!archival_is_due_) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(auto writers, ListRecentWriters(*snapshot_));
    ARROW_ASSIGN_OR_RAISE(LockedTable table, Lock());
    ARROW_ASSIGN_OR_RAISE(auto instants, PlanArchival(*table.snapshot(), /*when_due=*/true));
    return RunArchival(table, instants, std::move(writers));
  }

  std::shared_ptr<const TableStore> store_;
  bool resting_;
  std::shared_ptr<const Snapshot> snapshot_;
  /// Archived commits no longer tell where there is work, so the services then look everywhere.
  bool archival_is_due_ = false;
};

bool CompactsOldLogs(const TableConfig& config) {
  return config.merge_on_read && config.upkeep.compaction.plans && config.upkeep.compaction.runs;
}

// Does a table's upkeep beside a job's commits. Thread-safe.
class UpkeepThread : public WritingJob {
 public:
  explicit UpkeepThread(std::shared_ptr<const TableStore> store)
      : WritingJob(*store), store_(std::move(store)) {}

  void Start(std::unique_ptr<HiveSync> sync) {
    const std::lock_guard lock(mutex_);
    if (sync) sync_.emplace(std::move(sync), *store_);
    is_running_ = !store_->context().defers_tasks;
    if (is_running_) thread_ = std::thread([this] { Work(); });
  }

  // Waits for the work that is due.
  void End() {
    {
      const std::lock_guard lock(mutex_);
      is_running_ = false;
    }
    woken_.notify_one();
    if (thread_.joinable()) thread_.join();
    sync_.reset();
  }

  bool IsResting() {
    const std::lock_guard lock(mutex_);
    return is_running_ && store_->context().Now() < rests_until_;
  }

  // Returns false if no thread is there to do the upkeep.
  bool Wake(bool resting) {
    const std::lock_guard lock(mutex_);
    if (!is_running_) return false;
    is_due_ = true;
    is_full_ |= !resting;
    if (sync_) sync_->Wake();
    woken_.notify_one();
    return true;
  }

  void WakeSync() {
    const std::lock_guard lock(mutex_);
    if (is_running_ && sync_) sync_->Wake();
  }

 private:
  absl::Time Now() const { return store_->context().Now(); }
  const UpkeepConfig& config() const { return store_->opened.upkeep; }

  void Work() {
    // Upkeep so takes about a sixth of the time, however fast commits come.
    constexpr int kRestPerWork = 5;
    for (bool last = false; !last;) {
      std::unique_lock lock(mutex_);
      const absl::Time alarm = std::min(logs_at_, has_view_ ? view_at_ : absl::InfiniteFuture());
      woken_.wait_for(lock, absl::ToChronoMicroseconds(std::min(alarm - Now(), absl::Minutes(1))),
                      [this] { return is_due_ || !is_running_; });
      last = !is_running_;
      const bool follows_commit = std::exchange(is_due_, false) || last;
      if (!follows_commit && Now() < alarm) continue;
      const bool is_full = std::exchange(is_full_, false) || last;
      if (is_full) rests_until_ = absl::InfiniteFuture();
      lock.unlock();
      const std::lock_guard turn(store_->context().upkeep_turn);
      const absl::Time start = Now();
      const bool has_changed_view = TakeTurn(follows_commit, is_full, last);
      lock.lock();
      if (sync_ && has_changed_view) sync_->Wake();
      if (is_full)
        rests_until_ = Now() + std::min(kRestPerWork * (Now() - start), absl::Minutes(1));
    }
  }

  // Returns whether the view may have changed.
  bool TakeTurn(bool follows_commit, bool is_full, bool is_last) {
    const absl::Time start = Now();
    const bool updates_view = is_last || start >= view_at_;
    Upkeep upkeep(store_, /*resting=*/!is_full);
    upkeep.viewed_time = viewed_time_;
    // A compaction that was running, or that still waits, may have held the next one's plan back.
    if (is_last) {
      upkeep.RunPlannedCompactions();
      upkeep.BetweenCommits();
    }
    bool has_old_logs = false;
    if (start >= logs_at_) {
      upkeep.PlanOverdueCompaction();
      const absl::Duration age = config().compaction.most_log_age;
      const absl::Time due = std::min(upkeep.oldest_log.value_or(start - age), start) + age;
      has_old_logs = due <= start;
      logs_at_ = std::max(due, start + std::clamp(age / 10, absl::Seconds(1), absl::Minutes(1)));
    }
    if (follows_commit || has_old_logs) {
      upkeep.BesideCommits(/*compacts=*/true, updates_view);
    } else if (updates_view) {
      upkeep.UpdateView();
    }
    if (is_full && !is_last) KeepReserve(*store_);
    if (!updates_view) return false;
    has_view_ = upkeep.has_view || HasViewToKeep(store_->opened);
    view_at_ = start + std::max(config().view_interval, absl::Milliseconds(100));
    const bool is_same = !viewed_time_.empty() && viewed_time_ == upkeep.viewed_time;
    viewed_time_ = upkeep.viewed_time;
    return has_view_ && !is_same;
  }

  const std::shared_ptr<const TableStore> store_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool is_running_ = false;
  bool is_due_ = false;
  bool is_full_ = false;
  absl::Time rests_until_;
  /// These four are the thread's own: when it next looks for old logs, and the state of the view.
  absl::Time logs_at_ = CompactsOldLogs(store_->opened) ? Now() : absl::InfiniteFuture();
  bool has_view_ = HasViewToKeep(store_->opened);
  absl::Time view_at_ = Now();
  std::string viewed_time_;
  std::optional<SyncThread> sync_;
  std::thread thread_;
};

class RunningUpkeep : public BackgroundUpkeep {
 public:
  explicit RunningUpkeep(std::shared_ptr<UpkeepThread> thread) : thread_(std::move(thread)) {}
  ~RunningUpkeep() override { thread_->End(); }

 private:
  const std::shared_ptr<UpkeepThread> thread_;
};

}  // namespace

void KeepUp(const std::shared_ptr<const TableStore>& store, bool compacts) {
  const auto thread = std::dynamic_pointer_cast<UpkeepThread>(store->job());
  const bool resting = thread && thread->IsResting();
  Upkeep upkeep(store, resting);
  upkeep.BetweenCommits();
  if (thread && thread->Wake(resting)) return;
  upkeep.BesideCommits(compacts);
  SyncIfOn(store);
}

Result<bool> NeedsUpkeepWhileIdle(const std::shared_ptr<const TableStore>& store) {
  if (HiveSync::IsOn(*store) || HasViewToKeep(store->opened)) return true;
  if (!CompactsOldLogs(store->opened)) return false;
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(store));
  const Result<absl::Time> oldest = OldestLogTime(*snapshot);
  // A damaged table cannot be compacted, but it can be replaced.
  if (IsDamaged(oldest.status())) return false;
  ARROW_RETURN_NOT_OK(oldest);
  return *oldest != absl::InfiniteFuture();
}

void SetComments(const TableStore& store, const TableComments& comments) {
  if (!store.SetComments(comments)) return;
  if (const auto thread = std::dynamic_pointer_cast<UpkeepThread>(store.job())) thread->WakeSync();
}

Result<std::unique_ptr<BackgroundUpkeep>> BackgroundUpkeep::Start(const Table& table) {
  const std::shared_ptr<const TableStore> store = table.store();
  ARROW_RETURN_NOT_OK(LoadForWriting(store));
  ARROW_ASSIGN_OR_RAISE(
      auto sync, HiveSync::IsOn(*store) ? HiveSync::Make(store) : std::unique_ptr<HiveSync>());
  auto thread = std::make_shared<UpkeepThread>(store);
  ARROW_RETURN_NOT_OK(store->AttachJob(thread));
  thread->Start(std::move(sync));
  return std::make_unique<RunningUpkeep>(std::move(thread));
}

}  // namespace cowl
