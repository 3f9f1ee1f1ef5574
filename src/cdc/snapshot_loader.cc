#include "cdc/snapshot_loader.h"

#include <list>
#include <ranges>

#include "cdc/chunked_snapshot.h"

namespace cowl {
namespace {

// One table's snapshot, from its plan to its last commit.
class TableLoad {
 public:
  TableLoad(StreamJob& job, const CaptureOptions& options, Database& database, Load& load,
            const SourceSchemas& schemas, std::function<bool()> is_stopping)
      : job_(job),
        context_(*options.context),
        options_(options),
        database_(database),
        load_(load),
        policy_(*load.policy),
        schemas_(schemas),
        is_stopping_(std::move(is_stopping)),
        committer_(job) {}

  Status Run(SnapshotReader& reader, bool is_exact) {
    ARROW_ASSIGN_OR_RAISE(SchemaChangePlan plan, Plan());
    if (!plan.news.empty()) context_.Announce(load_.name + ": " + plan.news);
    next_ = std::move(plan.checkpoint);
    is_atomic_ = next_.rebuilds;

    ARROW_ASSIGN_OR_RAISE(pipeline_, policy_.MakePipeline(load_.stored, next_));
    ARROW_RETURN_NOT_OK(policy_.StartUpkeep(/*is_writing=*/false));
    if (next_.rebuilds) pipeline_->sink()->Replace();
    pipeline_->sink()->holds_rows = false;
    if (plan.carries_rows) return CarryRows();
    ARROW_ASSIGN_OR_RAISE(counts_keys_, MayShareKeys(policy_, next_, pipeline_->decoder()));
    due_ = context_.Now() + options_.snapshot_interval;
    for (const auto& [name, described] : schemas_.sources)
      ARROW_RETURN_NOT_OK(ReadSource(reader, described, next_.sources.at(name)));

    SnapshotPoint& point = reader.point();
    const uint64_t seen = database_.OffsetOf(point.PositionOf(schemas_.sources.begin()->second));
    ARROW_ASSIGN_OR_RAISE(const uint64_t horizon,
                          is_exact ? seen : database_.End(/*is_exact=*/true));
    ARROW_RETURN_NOT_OK(CatchUp(point, seen, horizon));
    ARROW_RETURN_NOT_OK(CheckNotReplaced());
    return Commit();
  }

 private:
  // A source with a position keeps its fingerprint until the replay shows DDL for it.
  Result<SchemaChangePlan> Plan() const {
    SourceSchemas schemas = schemas_;
    TableCheckpoint checkpoint = load_.stored.checkpoint;
    schemas.AwaitDdl(database_, load_.passed, checkpoint);
    ARROW_ASSIGN_OR_RAISE(SchemaChangePlan plan,
                          policy_.PlanSchemaChange(database_, checkpoint, schemas));
    for (const auto& [name, described] : schemas_.sources) {
      SourceState& source = plan.checkpoint.sources.at(name);
      if (!source.position) source.fingerprint = described.fingerprint;
    }
    return plan;
  }

  // If no DDL explains a new fingerprint, the chunks of a resumed snapshot are of two tables.
  Status CheckNotReplaced() {
    for (const auto& [name, stored] : load_.stored.checkpoint.sources) {
      if (stored.is_loaded || !schemas_.sources.contains(name)) continue;
      const SourceState& source = next_.sources.at(name);
      if (source.fingerprint != schemas_.sources.at(name).fingerprint &&
          !source.unlogged.is_altered)
        ARROW_RETURN_NOT_OK(PlanAgain(name, {.lost_rows = true, .gained_rows = true}));
    }
    return Status::OK();
  }

  // The table stays at its place in the log.
  Status CarryRows() {
    next_.rows = 0;
    ARROW_RETURN_NOT_OK(
        policy_.CarryRows(load_.stored.checkpoint, next_, [this](const BatchPtr& rows) {
          if (is_stopping_()) return Status::Cancelled("interrupted");
          *load_.rows += rows->num_rows();
          ARROW_RETURN_NOT_OK(pipeline_->Amend(Operation::kUpsert, rows));
          return MakeRoom();
        }));
    return Commit();
  }

  Status ReadSource(SnapshotReader& reader, const TableDescription& described, SourceState& state) {
    if (state.is_loaded) return Status::OK();
    if (!state.position) state.position = reader.point().PositionOf(described);
    // A position must not hold a key that the table hides.
    const bool can_resume = !is_atomic_ && pipeline_->decoder().ShowsKey(*described.layout);
    const bool only_shows = pipeline_->sink()->table() == nullptr;
    ARROW_RETURN_NOT_OK(reader.Read(described, state, [&](const SnapshotReader::Piece& piece) {
      if (piece.rows) {
        *load_.rows += piece.rows->rows();
        job_.Report([&](StreamStatus& status) { status.rows_read += piece.rows->rows(); });
        ARROW_RETURN_NOT_OK(pipeline_->AddAll(piece.rows));
        return MakeRoom();
      }
      if (!piece.reached || !can_resume || (!only_shows && context_.Now() < due_))
        return Status::OK();
      state.cursor = *piece.reached;
      return Commit();
    }));
    state.is_loaded = true;
    state.cursor.clear();
    return Status::OK();
  }

  Status MakeRoom() {
    std::vector<TablePipeline*> pipelines = {pipeline_.get()};
    ARROW_ASSIGN_OR_RAISE(const bool is_full, committer_.MakeRoom([&] { return pipelines; }));
    return is_full ? Committer::Spill(pipelines) : Status::OK();
  }

  Status Commit() {
    ARROW_RETURN_NOT_OK(committer_.Finish());
    const auto on_done = [this](const Result<CommitResult>& result) {
      ARROW_RETURN_NOT_OK(result);
      load_.instant = result->instant.time;
      load_.may_share_keys |= counts_keys_ && result->rows_inserted != result->rows_received;
      return Status::OK();
    };
    ARROW_RETURN_NOT_OK(AddCommit(committer_, policy_, *pipeline_, next_, load_.stored, on_done));
    ARROW_RETURN_NOT_OK(committer_.CommitNow());
    next_.rows = load_.stored.checkpoint.rows;
    next_.rebuilds = load_.resyncs = false;
    due_ = context_.Now() + options_.snapshot_interval;
    return Status::OK();
  }

  // `seen` is the point's offset, and `horizon` is past all that any chunk has.
  Status CatchUp(SnapshotPoint& point, uint64_t seen, uint64_t horizon) {
    const LogStarts starts = next_.Starts();
    const auto is_behind = [&](const LogStart& start) {
      return database_.OffsetOf(start.position) < horizon;
    };
    if (std::ranges::none_of(std::views::values(starts), is_behind)) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(log_, database_.ReadLogAside(starts));
    RowChanges changes;
    UnloggedChanges unlogged_changes;
    for (LogStep step; !step.is_between_transactions || log_->offset() < horizon;) {
      if (is_stopping_()) return Status::Cancelled("interrupted");
      changes.clear();
      unlogged_changes.clear();
      ARROW_ASSIGN_OR_RAISE(step, log_->Read(changes, unlogged_changes));
      ARROW_RETURN_NOT_OK(
          Replay(changes, unlogged_changes, log_->IsAfter(seen) ? nullptr : &point));
    }
    for (const SourceName& name : std::views::keys(starts)) {
      ARROW_ASSIGN_OR_RAISE(next_.sources.at(name).position, log_->PositionOf(name));
    }
    return Status::OK();
  }

  // Ends the load, so that the next one's plan knows of the change. If the last plan knew of it,
  // and has kept the table as it is, the load goes on.
  Status PlanAgain(const SourceName& name, const UnloggedChange& change) {
    const auto stored = load_.stored.checkpoint.sources.find(name);
    if (stored == load_.stored.checkpoint.sources.end() || next_.rebuilds) return SourceChanged();
    const UnloggedChange known = stored->second.unlogged;
    stored->second.unlogged.Add(change);
    return stored->second.unlogged == known ? Status::OK() : SourceChanged();
  }

  // A SQL job reads only its declared columns, whatever happens to the others.
  bool ChangesReadRows(const SourceName& name, UnloggedChange change) const {
    if (options_.job != JobKind::kSql || !next_.sources.contains(name))
      return change.changes_rows();
    const std::vector<std::string> read = NamesOf(next_.sources.at(name).columns);
    std::erase_if(change.rewritten, [&](const std::string& one) { return !IsAmong(one, read); });
    std::erase_if(change.renamed, [&](const auto& names) {
      return !IsAmong(names.first, read) && !IsAmong(names.second, read);
    });
    return change.changes_rows();
  }

  // A cascade cannot be replayed on rows that may be later than it.
  void NoteCascade(const RowChange& change) {
    for (const auto& [name, source] : next_.sources) {
      if (MayReach(change, name, source.cascades))
        next_.doubt = "a cascade may have reached it during its snapshot";
    }
  }

  // `point` is null for changes after it.
  Status Replay(RowChanges& changes, UnloggedChanges& unlogged_changes, SnapshotPoint* point) {
    for (RowChange& change : changes) {
      const LayoutPtr& layout = change.block->layout;
      const SourceName name = layout->source();
      if (change.kind == RowChange::kCascade) {
        NoteCascade(change);
        continue;
      }
      if (change.kind == RowChange::kTruncate && !policy_.AppliesTruncate(next_)) {
        unlogged_changes.emplace_back(name, TruncationOf(*change.block));
        continue;
      }
      const bool is_listed = schemas_.sources.contains(name);
      if (change.kind != RowChange::kTruncate && is_listed && layout != fitting_layout_) {
        ARROW_ASSIGN_OR_RAISE(const LayoutFit fit, policy_.FitOf(next_, *layout));
        if (fit.differs && point == nullptr) return SourceChanged();
        // The plan saw a later table, and has no column for these values.
        if (fit.loses_values) ARROW_RETURN_NOT_OK(PlanAgain(name, {.gained_rows = true}));
        fitting_layout_ = layout;
      }
      // Nothing says whether a keyless row that has been read has this change already.
      if (change.kind == RowChange::kRow && pipeline_->decoder().is_keyless()) {
        next_.doubt = "it has no key, and changed during its snapshot";
        continue;
      }
      if (point != nullptr && change.is_update && is_listed)
        ARROW_RETURN_NOT_OK(point->FillOmitted(schemas_.sources.at(name),
                                               NamesOf(next_.sources.at(name).columns), change));
      if (change.kind != RowChange::kRow || change.before >= 0 || change.after >= 0)
        ARROW_RETURN_NOT_OK(pipeline_->Add(std::move(change)));
    }
    for (const auto& [name, change] : unlogged_changes) {
      if (!change.missed.empty()) return LostPosition(change.missed);
      ARROW_ASSIGN_OR_RAISE(const bool needs_plan, policy_.NeedsPlan(name, change));
      if (needs_plan && ChangesReadRows(name, change)) ARROW_RETURN_NOT_OK(PlanAgain(name, change));
      if (needs_plan && change.is_doubtful)
        next_.doubt = Dotted(name) + " was altered during its snapshot";
      if (change.is_altered && point != nullptr && schemas_.sources.contains(name))
        next_.sources.at(name).fingerprint = schemas_.sources.at(name).fingerprint;
      if (needs_plan && point == nullptr) next_.sources.at(name).unlogged.Add(change);
    }
    return MakeRoom();
  }

  StreamJob& job_;
  Context& context_;
  const CaptureOptions& options_;
  Database& database_;
  Load& load_;
  TablePolicy& policy_;
  const SourceSchemas& schemas_;
  const std::function<bool()> is_stopping_;

  /// The checkpoint as it would be after all that the pipeline has.
  TableCheckpoint next_;
  std::unique_ptr<LogReader> log_;
  std::unique_ptr<RowPipeline> pipeline_;
  Committer committer_;
  absl::Time due_;
  bool is_atomic_ = false;
  bool counts_keys_ = false;

  LayoutPtr fitting_layout_;
};

// Finds a snapshot point at which the tables are as they were described, and loads them from it.
class SnapshotLoader {
 public:
  SnapshotLoader(StreamJob& job, const CaptureOptions& options, std::vector<Load> loads,
                 const LoadHooks& hooks)
      : job_(job), options_(options), hooks_(hooks) {
    for (Load& load : loads) tasks_.push_back({std::move(load)});
  }

  void Run() {
    Status status = Catching([this] { return LoadAll(); });
    EndEach([&](Task&) { return status; });
  }

 private:
  struct Task {
    Load load;
    SourceSchemas schemas;
  };

  // Ends the tasks for which `step` fails.
  void EndEach(const std::function<Status(Task&)>& step) {
    tasks_.remove_if([&](Task& task) {
      task.load.result = step(task);
      if (task.load.result.ok()) return false;
      hooks_.on_done(std::move(task.load));
      return true;
    });
  }

  Status ListTables() {
    ARROW_ASSIGN_OR_RAISE(const Listing listing, database_->ListTables());
    groups_ = hooks_.group(listing);
    return Status::OK();
  }

  Result<SourceSchemas> Describe(const Load& load) {
    if (groups_[load.name].empty()) return SourceChanged();
    ARROW_ASSIGN_OR_RAISE(SourceSchemas schemas,
                          SourceSchemas::Describe(*database_, groups_[load.name]));
    schemas.resyncs = load.resyncs;
    // A source that has gone since the load began may have rows in the log.
    const auto has_just_gone = [&](const SourceName& name) {
      return !schemas.sources.contains(name) && !load.passed.contains(name) &&
             load.policy->HasSource(name);
    };
    schemas.is_caught_up =
        load.is_caught_up &&
        std::ranges::none_of(load.stored.checkpoint.SourceNames(), has_just_gone);
    return schemas;
  }

  Status DescribeAll() {
    ARROW_RETURN_NOT_OK(ListTables());
    EndEach([this](Task& task) { return Describe(task.load).Value(&task.schemas); });
    return Status::OK();
  }

  Status CheckUnchanged(const Task& task) {
    ARROW_ASSIGN_OR_RAISE(const SourceSchemas now, Describe(task.load));
    return now.HasSameTables(task.schemas) ? Status::OK() : SourceChanged();
  }

  TableDescriptions AllSources() const {
    TableDescriptions all;
    for (const Task& task : tasks_)
      all.insert(task.schemas.sources.begin(), task.schemas.sources.end());
    return all;
  }

  Status LoadAll() {
    ARROW_ASSIGN_OR_RAISE(database_, options_.Connect(hooks_.is_stopping));
    ARROW_RETURN_NOT_OK(DescribeAll());
    if (!tasks_.empty() && !database_->Claim(AllSources()).ok())
      EndEach([this](Task& task) { return database_->Claim(task.schemas.sources); });
    while (!tasks_.empty()) ARROW_RETURN_NOT_OK(LoadFromOnePoint());
    return Status::OK();
  }

  Status LoadFromOnePoint() {
    // A table that is not read exactly replays the log since the point, which must so be recent.
    constexpr absl::Duration kMostAgeOfInexactPoint = absl::Seconds(5);
    // A claim changes fingerprints. What is the same before and after the point was so at it.
    ARROW_RETURN_NOT_OK(DescribeAll());
    if (tasks_.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto point, database_->TakeSnapshotPoint(AllSources()));
    ARROW_RETURN_NOT_OK(ListTables());
    EndEach([this](Task& task) { return CheckUnchanged(task); });
    SnapshotReader reader(options_, *point, hooks_.is_stopping);
    for (const absl::Time start = options_.context->Now(); !tasks_.empty();) {
      Task& task = tasks_.front();
      const bool is_exact = point->Prepare(task.schemas.sources);
      Status result =
          TableLoad(job_, options_, *database_, task.load, task.schemas, hooks_.is_stopping)
              .Run(reader, is_exact);
      const bool may_be_ddl = !result.ok() && !result.IsCancelled() && !IsRestart(result);
      if (may_be_ddl && ListTables().ok() && IsSourceChanged(CheckUnchanged(task)))
        result = SourceChanged();
      task.load.result = result;
      hooks_.on_done(std::move(task.load));
      tasks_.pop_front();
      if (!is_exact && options_.context->Now() - start > kMostAgeOfInexactPoint) break;
    }
    return Status::OK();
  }

  StreamJob& job_;
  const CaptureOptions& options_;
  const LoadHooks& hooks_;
  std::unique_ptr<Database> database_;
  Groups groups_;
  std::list<Task> tasks_;
};

}  // namespace

void LoadTables(StreamJob& job, const CaptureOptions& options, std::vector<Load> loads,
                const LoadHooks& hooks) {
  SnapshotLoader(job, options, std::move(loads), hooks).Run();
}

}  // namespace cowl
