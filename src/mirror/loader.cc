#include "mirror/loader.h"

#include <list>

#include <absl/strings/str_cat.h>

#include "mirror/judge.h"
#include "mirror/snapshot_reader.h"
#include "publish/hive/hive_sync.h"

namespace cowl::mirror {
namespace {

void Count(const Parcel& parcel, Parcel& sum) {
  sum.changes += parcel.changes;
  sum.rows += parcel.rows;
  sum.rejected += parcel.rejected;
  sum.nulled_values += parcel.nulled_values;
}

class Loader {
 public:
  Loader(const Plan& plan, std::vector<Load> loads, const LoadHooks& hooks)
      : plan_(plan), hooks_(hooks), config_(plan.config) {
    for (Load& load : loads) tasks_.push_back({std::move(load)});
  }

  void Run() {
    Status status = Catching([this] { return LoadAll(); });
    EndEach([&](Task&) { return status; });
  }

 private:
  struct Task {
    Load load;
    Exam exam;
  };

  // Ends those for which `step` fails.
  void EndEach(const std::function<Status(Task&)>& step) {
    tasks_.remove_if([&](Task& task) {
      task.load.result = step(task);
      if (task.load.result.ok()) return false;
      hooks_.on_done(std::move(task.load));
      return true;
    });
  }

  Status Survey() {
    ARROW_ASSIGN_OR_RAISE(const Listing listing, upstream_->Survey());
    groups_ = plan_.Group(listing);
    return Status::OK();
  }

  Result<Exam> Examine(const Task& task) {
    const std::string& name = task.load.table.name;
    if (groups_[name].empty()) return SourceChanged();
    ARROW_ASSIGN_OR_RAISE(Exam exam, Exam::Take(plan_, *upstream_, name, groups_[name]));
    exam.resyncs = task.load.resyncs;
    exam.is_caught_up = task.load.is_caught_up;
    return exam;
  }

  Status ExamineAll() {
    ARROW_RETURN_NOT_OK(Survey());
    EndEach([this](Task& task) { return Examine(task).Value(&task.exam); });
    return Status::OK();
  }

  Status CheckUnchanged(const Task& task) {
    ARROW_ASSIGN_OR_RAISE(const Exam now, Examine(task));
    return now.HasSameTables(task.exam) ? Status::OK() : SourceChanged();
  }

  Descriptions AllSources() const {
    Descriptions all;
    for (const Task& task : tasks_) all.insert(task.exam.sources.begin(), task.exam.sources.end());
    return all;
  }

  Status LoadAll() {
    ARROW_ASSIGN_OR_RAISE(upstream_, plan_.Connect(config_, hooks_.is_stopping));
    ARROW_RETURN_NOT_OK(ExamineAll());
    if (!tasks_.empty() && !upstream_->Claim(AllSources()).ok())
      EndEach([this](Task& task) { return upstream_->Claim(task.exam.sources); });
    // A claim changes their facts. What is the same before and after the cut was so at the cut.
    ARROW_RETURN_NOT_OK(ExamineAll());
    if (tasks_.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto cut, upstream_->TakeCut(AllSources()));
    ARROW_RETURN_NOT_OK(Survey());
    EndEach([this](Task& task) { return CheckUnchanged(task); });
    SnapshotReader reader(plan_, *cut, hooks_.is_stopping);
    for (; !tasks_.empty(); tasks_.pop_front()) {
      Task& task = tasks_.front();
      Status& result = task.load.result = LoadOne(task.load, task.exam, *cut, reader);
      const bool may_be_ddl =
          !result.ok() && !result.IsCancelled() && !IsCommitOutcomeUnknown(result);
      if (may_be_ddl && Survey().ok() && IsSourceChanged(CheckUnchanged(task)))
        result = SourceChanged();
      hooks_.on_done(std::move(task.load));
    }
    return Status::OK();
  }

  // An update that leaves a value out cannot be replayed on a row of a later cut.
  static bool CanResume(const Description& table) {
    return std::ranges::none_of(table.layout->columns, &SourceColumn::may_be_omitted);
  }

  Status LoadOne(Load& load, const Exam& exam, const Cut& cut, SnapshotReader& reader) {
    LakeTable& table = load.table;
    ARROW_ASSIGN_OR_RAISE(Verdict verdict, Judge(plan_, *upstream_, table.record, exam));
    if (!verdict.news.empty()) plan_.context().Announce(table.name + ": " + verdict.news);
    Record next = std::move(verdict.record);
    const bool is_atomic = next.rebuilds;
    load.upkeep.reset();
    ARROW_RETURN_NOT_OK(table.Prepare(plan_, *exam.rule, next));
    // Or each commit would wait for the metastore.
    if (HiveSync::IsOn(*table.table->store())) {
      ARROW_ASSIGN_OR_RAISE(load.upkeep, BackgroundUpkeep::Start(*table.table));
    }
    ARROW_ASSIGN_OR_RAISE(const auto lane, Lane::Make(plan_, *exam.rule, next, *table.table));

    absl::Time due = plan_.context().Now() + 10 * plan_.interval;
    int64_t rows = 0;
    const auto commit = [&]() -> Status {
      ARROW_ASSIGN_OR_RAISE(const Parcel parcel, lane->Take());
      ARROW_ASSIGN_OR_RAISE(load.commit, table.Commit(plan_, next, lane->schema(), parcel));
      ++load.commits;
      Count(parcel, load.sum);
      next.rows = table.record.rows;
      next.rebuilds = load.resyncs = false;
      due = plan_.context().Now() + 10 * plan_.interval;
      return Status::OK();
    };
    for (const auto& [name, described] : exam.sources) {
      SourceState& state = next.sources.at(name);
      if (state.is_loaded) continue;
      if (state.place.is_null()) state.place = cut.PlaceOf(described);
      const bool commits_midway =
          !is_atomic && CanResume(described) && lane->decoder().ShowsKey(*described.layout);
      ARROW_RETURN_NOT_OK(reader.Read(described, state, [&](const ChunkedSnapshot::Piece& piece) {
        if (piece.rows) hooks_.on_progress(table.name, rows += piece.rows->rows());
        if (piece.rows) return lane->AddAll(piece.rows);
        if (!piece.reached || !commits_midway || plan_.context().Now() < due) return Status::OK();
        state.cursor = piece.reached->after;
        return commit();
      }));
      state.is_loaded = true;
      state.cursor.clear();
    }
    return commit();
  }

  const Plan& plan_;
  const LoadHooks& hooks_;
  DatabaseConfig config_;
  std::unique_ptr<Upstream> upstream_;
  Groups groups_;
  std::list<Task> tasks_;
};

}  // namespace

void LoadTables(const Plan& plan, std::vector<Load> loads, const LoadHooks& hooks) {
  Loader(plan, std::move(loads), hooks).Run();
}

}  // namespace cowl::mirror
