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

  void BesideCommits(bool compacts = true) {
    if (compacts) Try("compaction", &Upkeep::Compact);
    Try("cleaning", &Upkeep::Clean);
    Try("metadata compaction", &Upkeep::CompactIndexes);
    Try("archival", &Upkeep::Archive);
  }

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
    if (!status.ok() || !resting_) store_->health().NoteService(name, status);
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

 private:
  void Work() {
    // Upkeep so takes about a sixth of the time, however fast commits come.
    constexpr int kRestPerWork = 5;
    for (bool last = false; !last;) {
      std::unique_lock lock(mutex_);
      woken_.wait(lock, [this] { return is_due_ || !is_running_; });
      is_due_ = false;
      last = !is_running_;
      const bool is_full = std::exchange(is_full_, false) || last;
      if (is_full) rests_until_ = absl::InfiniteFuture();
      lock.unlock();
      const std::lock_guard turn(store_->context().upkeep_turn);
      const absl::Time start = store_->context().Now();
      Upkeep upkeep(store_, /*resting=*/!is_full);
      // A compaction that was running may have held the next one's plan back.
      if (last) upkeep.BetweenCommits();
      upkeep.BesideCommits();
      if (is_full && !last) KeepReserve(*store_);
      lock.lock();
      if (is_full)
        rests_until_ = store_->context().Now() +
                       std::min(kRestPerWork * (store_->context().Now() - start), absl::Minutes(1));
    }
  }

  const std::shared_ptr<const TableStore> store_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool is_running_ = false;
  bool is_due_ = false;
  bool is_full_ = false;
  absl::Time rests_until_;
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
