// Both sides move while they are read. So the lake is read once it has all before a snapshot point,
// and a key counts only if the log from that point on does not have it.
#include <list>
#include <ranges>

#include <arrow/api.h>

#include "base/cells.h"
#include "mirror/diff/comparison.h"
#include "mirror/progress.h"
#include "stream/remedies.h"

namespace cowl {
namespace mirror {
namespace {

class Differ {
 public:
  Differ(const MirrorConfig& mirror, bool repairs) : mirror_(mirror), repairs_(repairs) {}

  Result<MirrorDifferences> Run() {
    using arrow::field, arrow::utf8;
    ARROW_ASSIGN_OR_RAISE(database_, mirror_.Connect(mirror_.IsCancelled()));
    ARROW_RETURN_NOT_OK(ListTables());
    ARROW_ASSIGN_OR_RAISE(const Groups chosen, mirror_.Choose(groups_));
    if (groups_.empty())
      return Status::Invalid(mirror_.SourceText(), " has none of the mirror's tables");
    for (const std::string& name : std::views::keys(chosen)) pending_.insert(name);
    while (!pending_.empty()) {
      ARROW_RETURN_NOT_OK(CompareOnce());
      if (!pending_.empty()) ARROW_RETURN_NOT_OK(mirror_.context().Sleep(absl::Seconds(1)));
    }
    std::ranges::sort(rows_);
    ARROW_ASSIGN_OR_RAISE(
        result_.rows, ToBatch({field("table", utf8()), field("key", utf8()),
                               field("difference", utf8()), field("repaired", arrow::boolean())},
                              rows_));
    return result_;
  }

 private:
  using Comparisons = std::list<std::unique_ptr<Comparison>>;

  Status ListTables() {
    ARROW_ASSIGN_OR_RAISE(const Listing listing, database_->ListTables());
    groups_ = mirror_.Group(listing);
    return Status::OK();
  }

  void List(const std::string& table, Cell key, std::string difference, bool is_repaired) {
    rows_.push_back({table, std::move(key), std::move(difference), int64_t{is_repaired}});
    result_.unrepaired += is_repaired ? 0 : 1;
  }

  // A running mirror gets time to follow a change of a whole table.
  Status Postpone(const std::string& name, const Status& status) {
    if (!IsSourceChanged(status) && !status.IsCapacityError())
      return At(SpellRemedy(status, JobKind::kMirror), name);
    ARROW_ASSIGN_OR_RAISE(const auto progress, ReadProgress(mirror_.state_dir));
    const StoredProgress table = ProgressOf(progress, name);
    const absl::Time patience = mirror_.context().Now() + absl::Minutes(2) + 2 * mirror_.interval;
    absl::Time& deadline = deadlines_.try_emplace(name, patience).first->second;
    if (table.phase == "waiting" || table.phase == "snapshot") deadline = patience;
    if (is_running_ && IsSourceChanged(status) && mirror_.context().Now() < deadline &&
        (table.phase.empty() || table.is_moving())) {
      mirror_.context().Notice(name + ": " + status.message() + "; waiting for the mirror");
    } else {
      List(name, {},
           status.message() + (IsSourceChanged(status) ? "" : "; run `cowl mirror resync` for it"),
           false);
      pending_.erase(name);
    }
    return Status::OK();
  }

  Status CheckUnchanged(const Comparison& comparison) {
    const std::string& name = comparison.name();
    ARROW_ASSIGN_OR_RAISE(const SourceSchemas now,
                          SourceSchemas::Describe(*database_, groups_[name]));
    return now.HasSameTables(comparison.schemas())
               ? Status::OK()
               : SourceChanged("it was altered while it was compared");
  }

  // Takes out those for which `step` fails.
  Status ForEach(const std::function<Status(Comparison&)>& step) {
    for (auto at = comparisons_.begin(); at != comparisons_.end();) {
      Status status = step(**at);
      if (status.ok()) {
        ++at;
        continue;
      }
      if (!IsSourceChanged(status) && ListTables().ok()) status = CheckUnchanged(**at) & status;
      ARROW_RETURN_NOT_OK(Postpone((*at)->name(), status));
      std::erase_if(routes_, [&](const auto& route) { return route.second == at->get(); });
      at = comparisons_.erase(at);
    }
    return Status::OK();
  }

  Status Begin(TableDescriptions& sources) {
    ARROW_RETURN_NOT_OK(mirror_.context().CheckCancelled());
    ARROW_ASSIGN_OR_RAISE(is_running_, mirror_.state_dir.IsRunning());
    if (!is_running_)
      mirror_.context().Notice(
          "no mirror is running, so what has changed since it stopped differs too");
    ARROW_RETURN_NOT_OK(ListTables());
    for (const std::string& name : std::set(pending_)) {
      if (groups_[name].empty()) {
        pending_.erase(name);
        continue;
      }
      auto made = Comparison::Make(mirror_, *database_, name, groups_[name]);
      if (!made.ok()) {
        ARROW_RETURN_NOT_OK(Postpone(name, made.status()));
        continue;
      }
      const TableDescriptions& own = comparisons_.emplace_back(std::move(*made))->schemas().sources;
      sources.insert(own.begin(), own.end());
    }
    return Status::OK();
  }

  Status AwaitMirror(const std::string& name, uint64_t offset) {
    for (; is_running_;
         mirror_.context().clock->SleepFor(std::min(mirror_.interval / 10, absl::Seconds(2)))) {
      if (ProgressOf(progress_, name).reached >= offset) break;
      ARROW_RETURN_NOT_OK(mirror_.context().CheckCancelled());
      ARROW_ASSIGN_OR_RAISE(progress_, ReadProgress(mirror_.state_dir));
      const StoredProgress table = ProgressOf(progress_, name);
      ARROW_ASSIGN_OR_RAISE(const bool still_runs, mirror_.state_dir.IsRunning());
      if (table.reached >= offset || (still_runs && table.is_moving())) continue;
      mirror_.context().Notice(name +
                               " is not being mirrored, so what has changed since differs too");
      break;
    }
    return Status::OK();
  }

  Status CatchUp() {
    if (!log_) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const uint64_t end, database_->End(/*is_exact=*/true));
    RowChanges changes;
    for (bool is_past = false; !is_past; changes.clear()) {
      ARROW_RETURN_NOT_OK(mirror_.context().CheckCancelled());
      UnloggedChanges unlogged_changes;
      ARROW_ASSIGN_OR_RAISE(const LogStep step, log_->Read(changes, unlogged_changes));
      is_past = step.is_between_transactions && log_->offset() >= end;
      for (const RowChange& change : changes) {
        const auto route =
            routes_.find({change.block->layout->schema, change.block->layout->table});
        if (route != routes_.end()) faults_[route->second] &= route->second->Excuse(change);
      }
      for (const SourceName& name : std::views::keys(unlogged_changes)) {
        if (routes_.contains(name))
          faults_[routes_.at(name)] &= SourceChanged("it was altered while it was compared");
      }
    }
    return Status::OK();
  }

  Status Settle(Comparison& comparison) { return faults_[&comparison] & comparison.Settle(); }

  Status FollowLog(SnapshotPoint& point) {
    LogStarts starts;
    for (const auto& comparison : comparisons_) {
      for (const auto& [name, described] : comparison->schemas().sources) {
        if (comparison->differences.empty()) break;
        starts[name] = {point.PositionOf(described), described.fingerprint};
        routes_[name] = comparison.get();
      }
    }
    // PostgreSQL's rows are all of the snapshot point, and a retired mirror has no publication.
    ARROW_ASSIGN_OR_RAISE(const bool has_started, mirror_.state_dir.IsRunning());
    if (starts.empty() || (mirror_.has_schemas() && !is_running_ && !has_started))
      return Status::OK();
    ARROW_ASSIGN_OR_RAISE(log_, point.ReadLog(starts));
    return CatchUp();
  }

  Status Conclude(Comparison& comparison) {
    constexpr std::array kNames = {"missing", "extra", "altered", "duplicate", "shared"};
    bool has_repaired = false;
    if (!comparison.differences.empty()) {
      ARROW_RETURN_NOT_OK(Settle(comparison));
      ARROW_RETURN_NOT_OK(CheckUnchanged(comparison));
    }
    if (repairs_ && !comparison.differences.empty()) {
      ARROW_ASSIGN_OR_RAISE(has_repaired, comparison.Repair([&] {
        ARROW_RETURN_NOT_OK(CatchUp());
        ARROW_RETURN_NOT_OK(ListTables());
        return Settle(comparison) & CheckUnchanged(comparison);
      }));
    }
    const std::string& name = comparison.name();
    for (const auto& [key, difference] : comparison.differences)
      List(name, key, kNames[static_cast<int>(difference)],
           has_repaired && Comparison::CanRepair(difference));
    for (const std::string& error : comparison.unstorable)
      List(name, {}, "unstorable: " + error, false);
    comparison.differences.clear();
    ++result_.tables_compared;
    result_.rows_compared += comparison.rows;
    pending_.erase(name);
    return Status::OK();
  }

  Status CompareOnce() {
    log_.reset();
    routes_.clear();
    faults_.clear();
    comparisons_.clear();
    progress_.clear();
    TableDescriptions sources;
    ARROW_RETURN_NOT_OK(Begin(sources));
    if (comparisons_.empty()) return Status::OK();
    // No mirror may start and pass the point unseen.
    ARROW_ASSIGN_OR_RAISE(const auto lock, repairs_ && !is_running_ ? mirror_.state_dir.Lock()
                                                                    : std::unique_ptr<Lease>());
    ARROW_ASSIGN_OR_RAISE(const auto point, database_->TakeSnapshotPoint(sources));
    const uint64_t offset = database_->OffsetOf(point->PositionOf(sources.begin()->second));
    SnapshotReader reader(mirror_.capture, *point, mirror_.IsCancelled());
    ARROW_RETURN_NOT_OK(ForEach([&](Comparison& comparison) {
      ARROW_RETURN_NOT_OK(comparison.ReadSources(reader));
      ARROW_RETURN_NOT_OK(AwaitMirror(comparison.name(), offset));
      ARROW_RETURN_NOT_OK(comparison.ReadLake());
      return repairs_ && !comparison.differences.empty() ? comparison.ReadAgain(reader)
                                                         : Status::OK();
    }));
    ARROW_RETURN_NOT_OK(FollowLog(*point));
    ARROW_RETURN_NOT_OK(ListTables());
    return ForEach([this](Comparison& comparison) { return Conclude(comparison); });
  }

  const MirrorConfig& mirror_;
  const bool repairs_;

  std::unique_ptr<Database> database_;
  Groups groups_;
  std::set<std::string> pending_;
  std::map<std::string, absl::Time> deadlines_;
  CellRows rows_;
  MirrorDifferences result_;

  // Of the snapshot point at hand.
  bool is_running_ = false;
  std::vector<StoredProgress> progress_;
  Comparisons comparisons_;
  std::map<SourceName, Comparison*> routes_;
  std::map<const Comparison*, Status> faults_;
  std::unique_ptr<LogReader> log_;
};

}  // namespace
}  // namespace mirror

Result<MirrorDifferences> DiffMirror(const MirrorOptions& options, bool repair) {
  using namespace mirror;
  ARROW_ASSIGN_OR_RAISE(const auto mirror, MirrorConfig::Make(options, MirrorConfig::kShapeRows));
  Result<MirrorDifferences> found = Differ(*mirror, repair).Run();
  return found.ok() ? found : SpellRemedy(found.status(), JobKind::kMirror);
}

}  // namespace cowl
