// Both sides move while they are read. So the lake is read once it has all before a cut, and a key
// counts only if the log from that cut on does not have it.
#include <list>
#include <ranges>

#include <arrow/api.h>

#include "base/cells.h"
#include "cdc/remedies.h"
#include "mirror/diff/comparison.h"
#include "mirror/progress.h"

namespace cowl {
namespace mirror {
namespace {

class Differ {
 public:
  Differ(const Plan& plan, bool repairs) : plan_(plan), repairs_(repairs), config_(plan.config) {}

  Result<MirrorDifferences> Run() {
    using arrow::field, arrow::utf8;
    ARROW_ASSIGN_OR_RAISE(upstream_, plan_.Connect(config_, plan_.IsCancelled()));
    ARROW_RETURN_NOT_OK(Survey());
    ARROW_ASSIGN_OR_RAISE(const Groups chosen, plan_.Choose(groups_));
    if (groups_.empty())
      return Status::Invalid(plan_.SourceText(), " has none of the mirror's tables");
    for (const std::string& name : std::views::keys(chosen)) pending_.insert(name);
    while (!pending_.empty()) {
      ARROW_RETURN_NOT_OK(CompareOnce());
      if (!pending_.empty()) ARROW_RETURN_NOT_OK(plan_.context().Sleep(absl::Seconds(1)));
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

  Status Survey() {
    ARROW_ASSIGN_OR_RAISE(const Listing listing, upstream_->Survey());
    groups_ = plan_.Group(listing);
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
    ARROW_ASSIGN_OR_RAISE(const auto progress, ReadProgress(plan_.home));
    const StoredProgress table = ProgressOf(progress, name);
    const absl::Time patience = plan_.context().Now() + absl::Minutes(2) + 2 * plan_.interval;
    absl::Time& deadline = deadlines_.try_emplace(name, patience).first->second;
    if (table.phase == "waiting" || table.phase == "snapshot") deadline = patience;
    if (is_running_ && IsSourceChanged(status) && plan_.context().Now() < deadline &&
        (table.phase.empty() || table.is_moving())) {
      plan_.context().Notice(name + ": " + status.message() + "; waiting for the mirror");
    } else {
      List(name, {},
           status.message() + (IsSourceChanged(status) ? "" : "; run `cowl mirror resync` for it"),
           false);
      pending_.erase(name);
    }
    return Status::OK();
  }

  Status CheckUnchanged(const Comparison& comparison) {
    const std::string& name = comparison.exam().table;
    ARROW_ASSIGN_OR_RAISE(const Exam now, Exam::Take(plan_, *upstream_, name, groups_[name]));
    return now.HasSameTables(comparison.exam())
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
      if (!IsSourceChanged(status) && Survey().ok()) status = CheckUnchanged(**at) & status;
      ARROW_RETURN_NOT_OK(Postpone((*at)->exam().table, status));
      std::erase_if(routes_, [&](const auto& route) { return route.second == at->get(); });
      at = comparisons_.erase(at);
    }
    return Status::OK();
  }

  Status Begin(Descriptions& sources) {
    ARROW_RETURN_NOT_OK(plan_.context().CheckCancelled());
    ARROW_ASSIGN_OR_RAISE(is_running_, plan_.home.IsRunning());
    if (!is_running_)
      plan_.context().Notice(
          "no mirror is running, so what has changed since it stopped differs too");
    ARROW_RETURN_NOT_OK(Survey());
    for (const std::string& name : std::set(pending_)) {
      if (groups_[name].empty()) {
        pending_.erase(name);
        continue;
      }
      auto made = Comparison::Make(plan_, *upstream_, name, groups_[name]);
      if (!made.ok()) {
        ARROW_RETURN_NOT_OK(Postpone(name, made.status()));
        continue;
      }
      const Descriptions& own = comparisons_.emplace_back(std::move(*made))->exam().sources;
      sources.insert(own.begin(), own.end());
    }
    return Status::OK();
  }

  Status AwaitMirror(const std::string& name, uint64_t offset) {
    for (; is_running_;
         plan_.context().clock->SleepFor(std::min(plan_.interval / 10, absl::Seconds(2)))) {
      if (ProgressOf(progress_, name).reached >= offset) break;
      ARROW_RETURN_NOT_OK(plan_.context().CheckCancelled());
      ARROW_ASSIGN_OR_RAISE(progress_, ReadProgress(plan_.home));
      const StoredProgress table = ProgressOf(progress_, name);
      ARROW_ASSIGN_OR_RAISE(const bool still_runs, plan_.home.IsRunning());
      if (table.reached >= offset || (still_runs && table.is_moving())) continue;
      plan_.context().Notice(name +
                             " is not being mirrored, so what has changed since differs too");
      break;
    }
    return Status::OK();
  }

  Status CatchUp() {
    if (!follower_) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const uint64_t end, upstream_->End(/*is_exact=*/true));
    RowChanges changes;
    for (bool is_past = false; !is_past; changes.clear()) {
      ARROW_RETURN_NOT_OK(plan_.context().CheckCancelled());
      Drifts drifts;
      ARROW_ASSIGN_OR_RAISE(const Database::Step step, follower_->Read(changes, drifts));
      is_past = step.is_between_transactions && follower_->offset() >= end;
      for (const RowChange& change : changes) {
        const auto route =
            routes_.find({change.block->layout->schema, change.block->layout->table});
        if (route != routes_.end()) faults_[route->second] &= route->second->Excuse(change);
      }
      for (const SourceName& name : std::views::keys(drifts)) {
        if (routes_.contains(name))
          faults_[routes_.at(name)] &= SourceChanged("it was altered while it was compared");
      }
    }
    return Status::OK();
  }

  Status Settle(Comparison& comparison) { return faults_[&comparison] & comparison.Settle(); }

  Status FollowLog(Cut& cut) {
    Bookmarks bookmarks;
    for (const auto& comparison : comparisons_) {
      for (const auto& [name, described] : comparison->exam().sources) {
        if (comparison->differences.empty()) break;
        bookmarks[name] = {cut.PlaceOf(described), described.facts};
        routes_[name] = comparison.get();
      }
    }
    // PostgreSQL's rows are all of the cut, and a retired mirror has no publication.
    ARROW_ASSIGN_OR_RAISE(const bool has_started, plan_.home.IsRunning());
    if (bookmarks.empty() || (!plan_.is_mysql && !is_running_ && !has_started)) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(follower_, cut.Follow(bookmarks));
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
        ARROW_RETURN_NOT_OK(Survey());
        return Settle(comparison) & CheckUnchanged(comparison);
      }));
    }
    const std::string& name = comparison.exam().table;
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
    follower_.reset();
    routes_.clear();
    faults_.clear();
    comparisons_.clear();
    progress_.clear();
    Descriptions sources;
    ARROW_RETURN_NOT_OK(Begin(sources));
    if (comparisons_.empty()) return Status::OK();
    // No mirror may start and pass the cut unseen.
    ARROW_ASSIGN_OR_RAISE(const auto lock,
                          repairs_ && !is_running_ ? plan_.home.Lock() : std::unique_ptr<Lease>());
    ARROW_ASSIGN_OR_RAISE(const auto cut, upstream_->TakeCut(sources));
    const uint64_t offset = upstream_->OffsetOf(cut->PlaceOf(sources.begin()->second));
    SnapshotReader reader(plan_, *cut, plan_.IsCancelled());
    ARROW_RETURN_NOT_OK(ForEach([&](Comparison& comparison) {
      ARROW_RETURN_NOT_OK(comparison.ReadSources(reader));
      ARROW_RETURN_NOT_OK(AwaitMirror(comparison.exam().table, offset));
      ARROW_RETURN_NOT_OK(comparison.ReadLake());
      return repairs_ && !comparison.differences.empty() ? comparison.ReadAgain(reader)
                                                         : Status::OK();
    }));
    ARROW_RETURN_NOT_OK(FollowLog(*cut));
    ARROW_RETURN_NOT_OK(Survey());
    return ForEach([this](Comparison& comparison) { return Conclude(comparison); });
  }

  const Plan& plan_;
  const bool repairs_;
  DatabaseConfig config_;
  std::unique_ptr<Upstream> upstream_;
  Groups groups_;
  std::set<std::string> pending_;
  std::map<std::string, absl::Time> deadlines_;
  CellRows rows_;
  MirrorDifferences result_;

  // Of the cut at hand.
  bool is_running_ = false;
  std::vector<StoredProgress> progress_;
  Comparisons comparisons_;
  std::map<SourceName, Comparison*> routes_;
  std::map<const Comparison*, Status> faults_;
  std::unique_ptr<LogFollower> follower_;
};

}  // namespace
}  // namespace mirror

Result<MirrorDifferences> DiffMirror(const MirrorOptions& options, bool repair) {
  using namespace mirror;
  ARROW_ASSIGN_OR_RAISE(const auto plan, Plan::Make(options, Plan::kShapeRows));
  Result<MirrorDifferences> found = Differ(*plan, repair).Run();
  return found.ok() ? found : SpellRemedy(found.status(), JobKind::kMirror);
}

}  // namespace cowl
