#include "write/pending_commit.h"

#include <absl/strings/str_cat.h>

#include "base/tasks.h"
#include "table/instant_time.h"

namespace cowl {
namespace {

std::string NextTime(const TableStore& store, const Timeline& timeline) {
  return NextInstantTime(store.context().clock(), timeline.zone(), timeline.latest_time());
}

Status ChangePositions(const std::map<std::string, PositionChange>& changes, Positions& positions) {
  for (const auto& [name, change] : changes) {
    const auto stored = positions.contains(name) ? std::optional(positions[name]) : std::nullopt;
    if (stored != change.expected) {
      return PositionMismatch(absl::StrCat("the position ", name, " is ",
                                           stored.value_or("not set"), " where ",
                                           change.expected.value_or("none"),
                                           " was expected; another copy of the job has committed"));
    }
    positions[name] = change.value;
  }
  return Status::OK();
}

}  // namespace

Result<std::unique_ptr<PendingCommit>> PendingCommit::Start(
    const std::shared_ptr<const Snapshot>& snapshot, const std::string& action) {
  const TableStore& store = snapshot->store();
  ARROW_ASSIGN_OR_RAISE(const auto lock, store.Lock());
  ARROW_ASSIGN_OR_RAISE(const auto timeline,
                        Timeline::Load(snapshot->shared_store(), snapshot->config()));
  ARROW_ASSIGN_OR_RAISE(const std::string request,
                        action == "replacecommit" ? EmptyReplaceRequest() : std::string());
  std::unique_ptr<PendingCommit> self(new PendingCommit());
  self->snapshot_ = snapshot;
  self->instant_.action = action;
  self->instant_.time = NextTime(store, *timeline);
  ARROW_ASSIGN_OR_RAISE(const bool created,
                        store.storage().CreateIfAbsent(self->InstantPath(self->instant_), request));
  if (!created) {
    self->keep_files_ = true;
    return CommitConflict("another writer took the instant " + self->time());
  }
  self->instant_.state = InstantState::kInflight;
  ARROW_RETURN_NOT_OK(store.storage().Touch(self->InstantPath(self->instant_)));
  return self;
}

PendingCommit::~PendingCommit() {
  if (keep_files_ || time().empty()) return;
  if (const Status status = Abort(); !status.ok()) {
    snapshot_->store().context().Notice(absl::StrCat(
        "the failed write ", time(), " left files that readers ignore: ", status.message()));
  }
}

std::string PendingCommit::InstantPath(const Instant& instant) const {
  return snapshot_->store().PathOf(
      JoinPath(snapshot_->config().timeline_folder, InstantFileName(instant)));
}

std::string PendingCommit::MarkerFolder() const {
  return snapshot_->store().PathOf(".hoodie/.temp/" + time());
}

Result<std::shared_ptr<arrow::io::OutputStream>> PendingCommit::CreateFile(
    const std::string& partition, const DataFileName& name, bool is_new_group) {
  const TableStore& store = snapshot_->store();
  const char* type = is_new_group ? "CREATE" : "MERGE";
  if (name.is_log()) type = snapshot_->config().has_completion_times ? "CREATE" : "APPEND";
  const std::string relative = JoinPath(partition, name.ToString());
  {
    const std::lock_guard lock(mutex_);
    created_.push_back(store.PathOf(relative));
    partitions_.insert(partition);
  }
  ARROW_RETURN_NOT_OK(
      store.storage().Touch(absl::StrCat(MarkerFolder(), "/", relative, ".marker.", type)));
  return store.storage().Create(store.PathOf(relative));
}

void PendingCommit::AddStat(WriteStat stat) {
  const std::lock_guard lock(mutex_);
  stats_.push_back(std::move(stat));
}

// Done under the lock, so that a write that fails leaves no partition behind.
Status PendingCommit::MarkPartitions() {
  const TableStore& store = snapshot_->store();
  const auto marker = [&](const std::string& partition) {
    return store.PathOf(JoinPath(partition, kPartitionMetadataFile));
  };
  std::vector<std::string> fresh;
  std::set<std::string> parents;
  for (const std::string& partition : partitions_) {
    ARROW_ASSIGN_OR_RAISE(const auto found, store.storage().Stat(marker(partition)));
    if (found) continue;
    fresh.push_back(partition);
    if (partition.empty()) continue;
    // Java stops descending at the first partition that it meets.
    const auto nested = [&](const std::string& other) {
      return Status::Invalid(
          "the partitions \"", partition, "\" and \"", other, "\" would lie one ",
          "inside the other, where Java Hudi sees only the outer one; change the ",
          "values, or use a table with ", option::kUrlEncode, "=true");
    };
    ARROW_ASSIGN_OR_RAISE(const auto entries, store.storage().List(store.PathOf(partition)));
    for (const FileEntry& entry : entries) {
      if (entry.is_directory) return nested(JoinPath(partition, entry.name));
    }
    for (std::string above = ParentPath(partition); parents.insert(above).second && !above.empty();
         above = ParentPath(above)) {
      ARROW_ASSIGN_OR_RAISE(const auto outer, store.storage().Stat(marker(above)));
      if (outer) return nested(above);
    }
  }
  for (const std::string& partition : fresh) created_.push_back(marker(partition));
  ARROW_RETURN_NOT_OK(ParallelFor(store.context(), "", fresh.size(), [&](size_t i) {
    const auto depth = fresh[i].empty() ? 0 : 1 + std::ranges::count(fresh[i], '/');
    const Properties content = {{"commitTime", time()}, {"partitionDepth", std::to_string(depth)}};
    return store.storage().CreateIfAbsent(marker(fresh[i]), FormatProperties(content)).status();
  }));
  for (const std::string& parent : parents) {
    ARROW_RETURN_NOT_OK(store.storage().SyncFolder(store.PathOf(parent)));
  }
  return Status::OK();
}

Result<Instant> PendingCommit::Complete(CommitMetadata metadata, const Footprint& footprint,
                                        const std::map<std::string, PositionChange>& changes) {
  const TableStore& store = snapshot_->store();
  const TableConfig& config = snapshot_->config();
  std::ranges::sort(stats_, {},
                    [](const WriteStat& s) { return std::tie(s.partition, s.file_name); });
  metadata.stats = stats_;
  for (const std::string& partition : partitions_) {
    ARROW_RETURN_NOT_OK(store.storage().SyncFolder(store.PathOf(partition)));
  }
  ARROW_RETURN_NOT_OK(store.context().CheckCancelled());

  ARROW_ASSIGN_OR_RAISE(const auto lock, store.Lock());
  const size_t data_files = created_.size();
  const auto publish = [&]() -> Result<Instant> {
    ARROW_ASSIGN_OR_RAISE(const auto now, Snapshot::Load(snapshot_->shared_store()));
    ARROW_ASSIGN_OR_RAISE(Positions positions, ReadPositions(now->timeline()));
    ARROW_RETURN_NOT_OK(ChangePositions(changes, positions));
    ARROW_RETURN_NOT_OK(CheckConflicts(*snapshot_, *now, time(), metadata, footprint));
    StorePositions(positions, metadata.extra);
    Instant completed = instant_;
    completed.state = InstantState::kCompleted;
    if (config.has_completion_times) completed.completion_time = NextTime(store, now->timeline());
    ARROW_ASSIGN_OR_RAISE(
        const std::string content,
        metadata.Serialize(config.has_completion_times, instant_.action == "replacecommit"));
    ARROW_RETURN_NOT_OK(MarkPartitions());
    ARROW_RETURN_NOT_OK(Publish(completed, content));
    return completed;
  };
  Result<Instant> completed = publish();
  // Once the lock is gone, another writer may come to rely on the partitions' markers.
  for (; !keep_files_ && created_.size() > data_files; created_.pop_back()) {
    std::ignore = store.storage().Delete(created_.back());
  }
  // Markers that stay behind do no harm.
  if (completed.ok()) std::ignore = store.storage().DeleteTree(MarkerFolder());
  return completed;
}

Status PendingCommit::Publish(const Instant& completed, const std::string& content) {
  Storage& storage = snapshot_->store().storage();
  const Result<bool> created = storage.CreateIfAbsent(InstantPath(completed), content);
  keep_files_ = true;
  if (created.ok()) return Status::OK();
  const auto found = storage.Stat(InstantPath(completed));
  if (found.ok() && !*found) {
    keep_files_ = false;
    return created.status();
  }
  return CommitOutcomeUnknown(
      absl::StrCat(created.status().message(), "; commit ", time(),
                   " may have landed, so check the timeline before retrying"));
}

// The instant goes last: without it, its files could come to count as committed.
Status PendingCommit::Abort() {
  const TableStore& store = snapshot_->store();
  Storage& storage = store.storage();
  for (const std::string& path : created_) ARROW_RETURN_NOT_OK(storage.Delete(path));
  for (const std::string& partition : partitions_) {
    std::ignore = storage.SyncFolder(store.PathOf(partition));  // It may never have been made.
    for (std::string folder = partition; !folder.empty(); folder = ParentPath(folder)) {
      std::ignore = storage.DeleteIfEmpty(store.PathOf(folder));
    }
  }
  ARROW_RETURN_NOT_OK(storage.DeleteTree(MarkerFolder()));
  for (const InstantState state : {InstantState::kInflight, InstantState::kRequested}) {
    instant_.state = state;
    ARROW_RETURN_NOT_OK(storage.Delete(InstantPath(instant_)));
  }
  return Status::OK();
}

}  // namespace cowl
