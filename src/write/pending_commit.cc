#include "write/pending_commit.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "base/tasks.h"
#include "format/timeline_records.h"
#include "metadata/instants.h"
#include "metadata/update.h"
#include "table/instant_time.h"
#include "table/schema_versions.h"

namespace cowl {
namespace {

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

// Instants never go back, so one from a wrong clock would put all later ones ahead as well.
Status CheckClock(const LockedTable& table, const std::string& time) {
  constexpr absl::Duration kMostAhead = absl::Hours(1);
  const TableStore& store = table.store();
  const absl::Time now = store.context().Now();
  const Timeline& timeline = table.timeline();
  if (!store.context().clock->TellsRealTime() ||
      timeline.latest_time() > FormatInstantTime(now - kMostAhead, timeline.zone())) {
    return Status::OK();
  }
  ARROW_ASSIGN_OR_RAISE(const auto heartbeat,
                        store.storage().Stat(store.PathOf(JoinPath(kHeartbeatFolder, time))));
  if (!heartbeat || now - heartbeat->modified <= kMostAhead) return Status::OK();
  return Status::IOError(
      "this host's clock is ",
      absl::FormatDuration(absl::Trunc(now - heartbeat->modified, absl::Minutes(1))),
      " ahead of that of the storage of ", store.path(), "; set it right");
}

constexpr const char* kSchemaWithIds = "latest_schema";

// Gives a commit its schema with column ids, unless it has one of its own, and stores the history.
Status KeepSchemaHistory(const Snapshot& start, LockedTable& table, const Instant& instant,
                         bool gives_schema, Properties& extra) {
  const TableSchema& before = start.schema();
  Json last;
  std::vector<Json> earlier;
  if (before.history) {
    ARROW_ASSIGN_OR_RAISE(const std::string text, before.history->ForCommitAt(instant.time));
    ARROW_ASSIGN_OR_RAISE(last, ParseJson(text));
    ARROW_ASSIGN_OR_RAISE(earlier, ReadSchemaVersions(table.store(), last));
  } else {
    ARROW_ASSIGN_OR_RAISE(last, SchemaWithIds(before.data->fields(), {}, "0"));
  }
  Json current = last;
  ARROW_ASSIGN_OR_RAISE(const TableSchema after, TableSchema::FromAvro(extra["schema"]));
  if (extra.contains(kSchemaWithIds)) {
    ARROW_ASSIGN_OR_RAISE(current, ParseJson(extra[kSchemaWithIds]));
    for (const TimelineEntry& entry : table.timeline().entries()) {
      if (entry.is_pending() && entry.instant.time > instant.time)
        return CommitConflict("the write " + entry.instant.time + " began with the old columns");
    }
  } else if (gives_schema && !after.data->Equals(*before.data)) {
    ARROW_ASSIGN_OR_RAISE(
        current, SchemaWithIds(WithColumnIds(after.data->fields(), last), last, instant.time));
  }
  if (current != last) earlier.insert(earlier.begin(), last);
  extra[kSchemaWithIds] = ToText(current);
  return StoreSchemaVersions(table.store(), table.CompletedForm(instant), current, earlier);
}

}  // namespace

Result<std::unique_ptr<PendingCommit>> PendingCommit::Start(
    const std::shared_ptr<const Snapshot>& snapshot, const std::string& action) {
  ARROW_ASSIGN_OR_RAISE(LockedTable table, LockedTable::Acquire(snapshot->shared_store()));
  ARROW_RETURN_NOT_OK(CheckSameFormat(*snapshot, *table.snapshot()));
  ARROW_ASSIGN_OR_RAISE(const std::string request,
                        action == "replacecommit"
                            ? EncodeRecord(TimelineRecord::kReplaceRequest, {{"version", 1}})
                            : std::string());
  const Instant requested{.time = table.NextTime(), .action = action};
  std::unique_ptr<PendingCommit> self(new PendingCommit());
  self->snapshot_ = snapshot;
  ARROW_ASSIGN_OR_RAISE(self->heartbeat_, StartHeartbeat(table.store(), requested.time));
  if (!self->heartbeat_) return CommitConflict("another writer took the instant " + requested.time);
  ARROW_RETURN_NOT_OK(CheckClock(table, requested.time));
  const Status status = table.Put(requested, request);
  if (!IsCommitConflict(status)) self->instant_ = requested;
  ARROW_RETURN_NOT_OK(status);
  self->instant_.state = InstantState::kInflight;
  ARROW_RETURN_NOT_OK(table.store().storage().Touch(table.timeline().PathOf(self->instant_)));
  return self;
}

Result<std::unique_ptr<PendingCommit>> PendingCommit::Adopt(LockedTable& table, const Instant& plan,
                                                            bool keep_plan_on_failure) {
  std::unique_ptr<PendingCommit> self(new PendingCommit());
  self->snapshot_ = table.snapshot();
  ARROW_ASSIGN_OR_RAISE(self->heartbeat_, StartHeartbeat(table.store(), plan.time));
  if (!self->heartbeat_ || plan.state != InstantState::kRequested) return nullptr;
  self->keep_plan_ = keep_plan_on_failure;
  self->run_ = 1 + (*table.store().context().random)() % 999'999;
  self->instant_ = plan;
  ARROW_RETURN_NOT_OK(table.MarkInflight(self->instant_));
  return self;
}

PendingCommit::~PendingCommit() {
  if (keep_files_ || time().empty()) return;
  if (const Status status = Abort(); !status.ok()) {
    snapshot_->store().context().Notice(absl::StrCat(
        "the failed write ", time(), " left files that readers ignore: ", status.message()));
  }
}

std::string PendingCommit::MarkerFolder() const {
  return snapshot_->store().PathOf(JoinPath(kMarkerFolder, time()));
}

Result<std::shared_ptr<arrow::io::OutputStream>> PendingCommit::CreateFile(
    const std::string& partition, const DataFileName& name, bool is_new_group) {
  const TableStore& store = snapshot_->store();
  const char* type = is_new_group ? "CREATE" : "MERGE";
  if (name.is_log() && !is_new_group)
    type = snapshot_->config().has_completion_times ? "CREATE" : "APPEND";
  const std::string relative = JoinPath(partition, name.ToString());
  {
    const std::lock_guard lock(mutex_);
    created_[partition].push_back(name.ToString());
  }
  ARROW_RETURN_NOT_OK(
      store.storage().Touch(absl::StrCat(MarkerFolder(), "/", relative, ".marker.", type)));
  // After the marker, so that a leader that closes now will find it.
  if (attempt_ != 0) ARROW_RETURN_NOT_OK(CheckOpenToTasks());
  return store.storage().Create(store.PathOf(relative));
}

void PendingCommit::AddStat(WriteStat stat) {
  const std::lock_guard lock(mutex_);
  stats_.push_back(std::move(stat));
}

// Done under the lock, so that a write that fails leaves no partition behind.
Status PendingCommit::MarkPartitions(std::vector<std::string>& made) {
  const TableStore& store = snapshot_->store();
  const auto marker = [&](const std::string& partition) {
    return store.PathOf(JoinPath(partition, kPartitionMetadataFile));
  };
  std::vector<std::string> fresh;
  std::set<std::string> parents;
  for (const auto& [partition, names] : created_) {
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
  // First, since a marker tells later writers that its folder is durable.
  for (const std::string& parent : parents) {
    ARROW_RETURN_NOT_OK(store.storage().SyncFolder(store.PathOf(parent)));
  }
  for (const std::string& partition : fresh) made.push_back(marker(partition));
  const auto mark = [&](size_t i) {
    const auto depth = fresh[i].empty() ? 0 : 1 + std::ranges::count(fresh[i], '/');
    const Properties content = {{"commitTime", time()}, {"partitionDepth", std::to_string(depth)}};
    return store.storage().CreateIfAbsent(marker(fresh[i]), FormatProperties(content)).status();
  };
  return store.storage().kind() == Storage::kDisk
             ? ParallelFor(store.context(), "", fresh.size(), mark)
             : store.storage().Each(fresh.size(), mark);
}

Result<Instant> PendingCommit::Complete(CommitMetadata metadata, const Footprint& footprint,
                                        const std::map<std::string, PositionChange>& changes,
                                        const std::function<Status()>& last_step) {
  const TableStore& store = snapshot_->store();
  std::ranges::sort(stats_, {},
                    [](const WriteStat& s) { return std::tie(s.partition, s.file_name); });
  metadata.stats = stats_;
  Status synced;
  for (const auto& [partition, names] : created_)
    synced &= store.storage().SyncFolder(store.PathOf(partition));
  auto update = synced.ok() ? MetadataUpdate::ForCommit(snapshot_, time(), metadata) : synced;
  // Its files may be gone because it was taken for dead.
  if (!update.ok()) ARROW_RETURN_NOT_OK(heartbeat_->Confirm());
  ARROW_ASSIGN_OR_RAISE(const auto indexed, std::move(update));
  ARROW_RETURN_NOT_OK(store.context().CheckCancelled());

  ARROW_ASSIGN_OR_RAISE(LockedTable table, LockedTable::Acquire(snapshot_->shared_store()));
  if (const TimelineEntry* own = table.timeline().FindWrite(time()); own && own->metadata) {
    keep_files_ = true;
    ARROW_RETURN_NOT_OK(DeleteFilesOfRun());
    return CommitConflict(absl::StrCat("another writer completed ", time(), " meanwhile"));
  }
  ARROW_RETURN_NOT_OK(heartbeat_->Confirm());
  Positions positions;
  if (!changes.empty()) {
    ARROW_ASSIGN_OR_RAISE(positions, ReadPositions(table.timeline()));
    ARROW_RETURN_NOT_OK(ChangePositions(changes, positions));
  }
  ARROW_RETURN_NOT_OK(CheckConflicts(*snapshot_, *table.snapshot(), time(), metadata, footprint));
  // What later commits set is not carried, or it would outlast a rollback of them.
  if (changes.empty()) {
    ARROW_ASSIGN_OR_RAISE(positions, ReadPositions(table.timeline(), time()));
  }
  StorePositions(positions, metadata.extra);
  table.timeline().Link(time(), metadata.extra);
  const bool gives_schema = metadata.extra.contains("schema");
  if (!gives_schema) {
    const std::vector<TimelineEntry>& commits = table.snapshot()->commits();
    const auto later = std::ranges::find_if(
        commits, [&](const TimelineEntry& commit) { return commit.instant.time > time(); });
    ARROW_ASSIGN_OR_RAISE(
        const TableSchema schema,
        ResolveSchema(store, snapshot_->config(),
                      {commits.begin(), later == commits.begin() ? commits.end() : later}));
    metadata.extra["schema"] = schema.avro;
  }
  if (snapshot_->config().drops_partition_columns) {
    ARROW_ASSIGN_OR_RAISE(const TableSchema whole, TableSchema::FromAvro(metadata.extra["schema"]));
    ARROW_ASSIGN_OR_RAISE(const TableSchema stored, whole.AsStored(snapshot_->config()));
    metadata.extra["schema"] = stored.avro;
  }
  if (snapshot_->schema().history || metadata.extra.contains(kSchemaWithIds))
    ARROW_RETURN_NOT_OK(
        KeepSchemaHistory(*snapshot_, table, instant_, gives_schema, metadata.extra));
  const bool is_replace = instant_.action == "replacecommit" || instant_.action == "clustering";
  ARROW_ASSIGN_OR_RAISE(const std::string content,
                        metadata.Serialize(snapshot_->config().has_completion_times, is_replace));
  if (last_step) ARROW_RETURN_NOT_OK(last_step());
  std::vector<std::string> markers;
  Status status = MarkPartitions(markers);
  // Statistics go by a column's name, so Java would skip files by those of a former column.
  if (footprint.redefines_columns && snapshot_->config().metadata.Has(kColumnStatsIndex)) {
    status &= SuspendMetadata(table);
  } else if (status.ok() && indexed) {
    status = Catching([&] { return indexed->Publish(table); });
  }
  Instant completed = table.CompletedForm(instant_);
  if (status.ok()) status = Publish(table, completed, content);
  // Without its instant its records would count, so failing this it is left for a rollback.
  if (!status.ok() && indexed && !keep_files_) keep_files_ = !ForgetInMetadata(table, time()).ok();
  // Once the lock is gone, another writer may come to rely on the partitions' markers.
  for (const std::string& marker : markers) {
    if (!keep_files_) std::ignore = store.storage().Delete(marker);
  }
  ARROW_RETURN_NOT_OK(status);
  // What stays behind does no harm, and the next writer removes it.
  std::ignore = store.storage().DeleteTree(MarkerFolder());
  heartbeat_.reset();
  return completed;
}

// After an error the outcome is looked up, since trying again could publish twice.
Status PendingCommit::Publish(LockedTable& table, const Instant& completed,
                              const std::string& content) {
  Storage& storage = table.store().storage();
  const std::string path = table.timeline().PathOf(completed);
  Status status = table.Put(completed, content);
  keep_files_ = true;
  if (status.ok()) return status;
  const auto found = storage.ReadIfPresent(path);
  if (found.ok() && storage.SyncFolder(ParentPath(path)).ok() && *found == content) {
    return Status::OK();
  }
  // A request that got no answer may yet be carried out.
  if (found.ok() && !*found && !IsUnavailable(status)) {
    keep_files_ = false;
    return status;
  }
  return CommitOutcomeUnknown(
      absl::StrCat(status.message(), "; commit ", time(),
                   " may have landed, so check the timeline before retrying"));
}

// Once the plan is another's, so are all files but those with this run's token.
Status PendingCommit::DeleteFilesOfRun() {
  if (run_ == 0) return Status::OK();
  FilesByPartition own = created_;
  for (auto& [partition, names] : own) {
    std::erase_if(names,
                  [&](const std::string& name) { return !absl::StrContains(name, "_" + Token()); });
  }
  return DeleteDataFiles(snapshot_->store(), own);
}

// The instant goes last: without it, its files could come to count as committed.
Status PendingCommit::Abort() {
  const TableStore& store = snapshot_->store();
  if (attempt_ != 0) return DeleteDataFiles(store, created_);
  if (Status held = keep_plan_ ? heartbeat_->Confirm() : Status::OK(); !held.ok()) {
    ARROW_RETURN_NOT_OK(DeleteFilesOfRun());
    return held;
  }
  if (has_tasks_) {
    stats_.clear();
    ARROW_RETURN_NOT_OK(CloseToTasks());
  }
  ARROW_RETURN_NOT_OK(DeleteDataFiles(store, created_));
  ARROW_RETURN_NOT_OK(store.storage().DeleteTree(MarkerFolder()));
  for (const InstantState state : {InstantState::kInflight, InstantState::kRequested}) {
    instant_.state = state;
    if (keep_plan_ && state == InstantState::kRequested) break;
    ARROW_RETURN_NOT_OK(store.storage().Delete(snapshot_->timeline().PathOf(instant_)));
  }
  return Status::OK();
}

}  // namespace cowl
