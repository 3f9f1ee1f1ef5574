// Both sides move while they are read. So the lake is read once it has all before a snapshot point,
// and a key counts only if the log from that point on does not have it.
#include <list>
#include <ranges>

#include <arrow/api.h>

#include <absl/strings/str_join.h>
#include "base/cells.h"
#include "mirror/diff/table_diff.h"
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
    Groups all = groups_;
    for (const SourceName& source : std::views::keys(left_out_))
      all[*mirror_.LakeNamesOf(source).begin()].push_back(source);
    ARROW_ASSIGN_OR_RAISE(const Groups chosen, mirror_.Choose(all));
    if (all.empty())
      return Status::Invalid(mirror_.SourceText(), " has none of the mirror's tables");
    for (const auto& [name, sources] : chosen) {
      if (groups_.contains(name)) pending_.insert(name);
      for (const SourceName& source : sources) {
        if (left_out_.contains(source))
          List(name, {},
               absl::StrCat("not compared, as ", Dotted(source),
                            " is left out: ", left_out_.at(source)),
               false);
      }
    }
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
  using Routes = std::multimap<SourceName, TableDiff*>;
  using Diffs = std::list<std::unique_ptr<TableDiff>>;

  Status ListTables() {
    ARROW_ASSIGN_OR_RAISE(const Listing listing, database_->ListTables());
    groups_ = mirror_.Group(listing, &left_out_);
    return Status::OK();
  }

  void List(const std::string& table, Cell key, std::string difference, bool is_repaired) {
    rows_.push_back({table, std::move(key), std::move(difference), int64_t{is_repaired}});
    result_.unrepaired += is_repaired ? 0 : 1;
  }

  // A running mirror gets time to follow a change of a whole table.
  Status Postpone(const std::string& name, const Status& status) {
    if (IsUnavailable(status) || status.IsCancelled()) return At(status, name);
    if (!IsSourceChanged(status) && !status.IsCapacityError()) {
      List(name, {}, "not compared: " + SpellRemedy(status, JobKind::kMirror).message(), false);
      pending_.erase(name);
      return Status::OK();
    }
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

  Status CheckUnchanged(const TableDiff& diff) {
    const std::string& name = diff.name();
    ARROW_ASSIGN_OR_RAISE(const SourceSchemas now,
                          SourceSchemas::Describe(*database_, groups_[name]));
    return now.HasSameTables(diff.schemas())
               ? Status::OK()
               : SourceChanged("it was altered while it was compared");
  }

  // Takes out those for which `step` fails.
  Status ForEach(const std::function<Status(TableDiff&)>& step) {
    for (auto at = diffs_.begin(); at != diffs_.end();) {
      Status status = step(**at);
      if (status.ok()) {
        ++at;
        continue;
      }
      if (!IsSourceChanged(status) && ListTables().ok()) status = CheckUnchanged(**at) & status;
      ARROW_RETURN_NOT_OK(Postpone((*at)->name(), status));
      for (auto* routes : {&routes_, &cascade_routes_})
        std::erase_if(*routes, [&](const auto& route) { return route.second == at->get(); });
      at = diffs_.erase(at);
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
        List(name, {}, "not compared, as its source has just gone", false);
        pending_.erase(name);
        continue;
      }
      auto made = TableDiff::Make(mirror_, *database_, name, groups_[name]);
      if (!made.ok()) {
        ARROW_RETURN_NOT_OK(Postpone(name, made.status()));
        continue;
      }
      const TableDescriptions& own = diffs_.emplace_back(std::move(*made))->schemas().sources;
      sources.insert(own.begin(), own.end());
    }
    return Status::OK();
  }

  // A table that is in doubt is about to be mended.
  static bool IsPast(const StoredProgress& table, uint64_t offset) {
    return table.reached >= offset && table.phase != "mending";
  }

  Status AwaitMirror(const std::string& name, uint64_t offset) {
    const absl::Time deadline = mirror_.context().Now() + absl::Minutes(2);
    for (; is_running_;
         mirror_.context().clock->SleepFor(std::min(mirror_.interval / 10, absl::Seconds(2)))) {
      if (IsPast(ProgressOf(progress_, name), offset)) break;
      ARROW_RETURN_NOT_OK(mirror_.context().CheckCancelled());
      ARROW_ASSIGN_OR_RAISE(progress_, ReadProgress(mirror_.state_dir));
      const StoredProgress table = ProgressOf(progress_, name);
      ARROW_ASSIGN_OR_RAISE(const bool still_runs, mirror_.state_dir.IsRunning());
      if (table.reached >= offset && mirror_.context().Now() > deadline) break;
      if (IsPast(table, offset) || (still_runs && table.is_moving())) continue;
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
        const Routes& routes = change.kind == RowChange::kCascade ? cascade_routes_ : routes_;
        for (auto [at, last] = routes.equal_range(change.block->layout->source()); at != last; ++at)
          faults_[at->second] &= at->second->Excuse(change);
      }
      for (const SourceName& name : std::views::keys(unlogged_changes)) {
        for (auto [at, last] = routes_.equal_range(name); at != last; ++at)
          faults_[at->second] &= SourceChanged("it was altered while it was compared");
      }
    }
    return Status::OK();
  }

  Status Settle(TableDiff& diff) {
    ARROW_RETURN_NOT_OK(faults_[&diff]);
    if (diff.awaits_cascades()) {
      ARROW_RETURN_NOT_OK(AwaitMirror(diff.name(), log_->offset()));
      ARROW_RETURN_NOT_OK(diff.ExcuseCascades());
    }
    return diff.comparison().Settle();
  }

  Status FollowLog(SnapshotPoint& point) {
    LogStarts starts;
    for (const auto& diff : diffs_) {
      for (const auto& [name, described] : diff->schemas().sources) {
        if (diff->comparison().differences().empty()) break;
        starts[name] = {point.PositionOf(described), described.fingerprint,
                        NamesOf(diff->checkpoint().sources.at(name).columns), described.cascades};
        routes_.emplace(name, diff.get());
        for (const ForeignKey& key : described.cascades)
          cascade_routes_.emplace(key.parent, diff.get());
      }
    }
    // PostgreSQL's rows are all of the snapshot point, and a retired mirror has no publication.
    ARROW_ASSIGN_OR_RAISE(const bool has_started, mirror_.state_dir.IsRunning());
    if (starts.empty() || (mirror_.has_schemas() && !is_running_ && !has_started))
      return Status::OK();
    ARROW_ASSIGN_OR_RAISE(log_, point.ReadLog(starts));
    return CatchUp();
  }

  void Summarize(const TableDiff& diff) {
    const Comparison& found = diff.comparison();
    const Comparison::Counts& counts = found.counts();
    Context& context = mirror_.context();
    const std::string& name = diff.name();
    if (!found.differences().empty()) result_.summaries[name] = found.Summary();
    if (diff.checkpoint().keeps_rows)
      context.Notice(
          absl::StrCat(name, " keeps ", counts.kept_rows, " rows that its source has lost"));
    if (counts.purged_rows > 0)
      context.Notice(
          absl::StrCat(name, " lacks ", counts.purged_rows, " rows that have been purged"));
    if (const auto ignored = found.IgnoredColumns(); !ignored.empty())
      context.Notice(absl::StrCat(
          "these columns of ", name,
          " are not compared, as no source row decides them: ", absl::StrJoin(ignored, ", ")));
    ++result_.tables_compared;
    result_.rows_compared += counts.source_rows;
  }

  Status Conclude(TableDiff& diff) {
    const Comparison& found = diff.comparison();
    if (!found.differences().empty()) {
      ARROW_RETURN_NOT_OK(Settle(diff));
      ARROW_RETURN_NOT_OK(CheckUnchanged(diff));
    }
    std::set<std::string> mended;
    if (repairs_ && !found.differences().empty()) {
      ARROW_ASSIGN_OR_RAISE(mended, diff.Repair([&] {
        ARROW_RETURN_NOT_OK(CatchUp());
        ARROW_RETURN_NOT_OK(ListTables());
        // The mirror cannot be waited for under the table's lock.
        if (diff.awaits_cascades()) return SourceChanged("a cascade reached it during its repair");
        return Settle(diff) & CheckUnchanged(diff);
      }));
    }
    for (const auto& [key, difference] : found.differences())
      List(diff.name(), key, Difference::NameOf(found.KindOf(difference)), mended.contains(key));
    for (const std::string& error : found.counts().unstorable)
      List(diff.name(), {}, "unstorable: " + error, false);
    Summarize(diff);
    for (auto* routes : {&routes_, &cascade_routes_})
      std::erase_if(*routes, [&](const auto& route) { return route.second == &diff; });
    pending_.erase(diff.name());
    return Status::OK();
  }

  Status CompareOnce() {
    log_.reset();
    routes_.clear();
    cascade_routes_.clear();
    faults_.clear();
    diffs_.clear();
    progress_.clear();
    TableDescriptions sources;
    ARROW_RETURN_NOT_OK(Begin(sources));
    if (diffs_.empty()) return Status::OK();
    // No mirror may start and pass the point unseen.
    ARROW_ASSIGN_OR_RAISE(const auto lock, repairs_ && !is_running_ ? mirror_.state_dir.Lock()
                                                                    : std::unique_ptr<Lease>());
    ARROW_ASSIGN_OR_RAISE(const auto point, database_->TakeSnapshotPoint(sources));
    const uint64_t offset = database_->OffsetOf(point->PositionOf(sources.begin()->second));
    SnapshotReader reader(mirror_.capture, *point, mirror_.IsCancelled());
    ARROW_RETURN_NOT_OK(ForEach([&](TableDiff& diff) {
      ARROW_RETURN_NOT_OK(diff.ReadSources(reader));
      ARROW_RETURN_NOT_OK(AwaitMirror(diff.name(), offset));
      return diff.ReadLake(reader);
    }));
    ARROW_RETURN_NOT_OK(FollowLog(*point));
    ARROW_RETURN_NOT_OK(ListTables());
    return ForEach([this](TableDiff& diff) { return Conclude(diff); });
  }

  const MirrorConfig& mirror_;
  const bool repairs_;

  std::unique_ptr<Database> database_;
  Groups groups_;
  LeftOut left_out_;
  std::set<std::string> pending_;
  std::map<std::string, absl::Time> deadlines_;
  CellRows rows_;
  MirrorDifferences result_;

  // Of the snapshot point at hand.
  bool is_running_ = false;
  std::vector<StoredProgress> progress_;
  Diffs diffs_;
  Routes routes_;
  /// By the parents whose changes may cascade to the tables.
  Routes cascade_routes_;
  std::map<const TableDiff*, Status> faults_;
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
