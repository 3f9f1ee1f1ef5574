#include "mirror/roster.h"

#include <ranges>

#include <absl/strings/str_cat.h>

#include "cdc/remedies.h"
#include "mirror/review.h"

namespace cowl::mirror {

bool IsPassing(const Status& status) {
  return IsUnavailable(status) || IsCommitOutcomeUnknown(status) || IsPositionMismatch(status) ||
         IsCommitConflict(status) || IsRestart(status);
}

Status Roster::Survey() {
  ARROW_ASSIGN_OR_RAISE(end_, upstream_.End(/*is_exact=*/false));
  ARROW_ASSIGN_OR_RAISE(const Listing listing, upstream_.Survey());
  Groups groups = plan_.Group(listing, &board_.left_out);
  KeepUnfollowable(groups);
  for (const auto& [name, reason] : board_.left_out)
    plan_.context().Notice(absl::StrCat(Dotted(name), " is left out: ", reason));
  if (!std::exchange(has_surveyed_, true)) {
    // A table that has been dropped may still have changes in the log.
    for (const auto& [name, entry] : entries.items()) {
      const std::vector<SourceName> sources = SourcesOfEntry(entry);
      const auto feeds = [&](const SourceName& source) { return plan_.Feeds(source, name); };
      if (sources.empty() || std::ranges::any_of(sources, feeds)) groups[name];
    }
  }
  std::vector<TrackedTable*> added;
  for (const std::string& name : std::views::keys(groups)) {
    const auto [table, is_new] = tables.try_emplace(name, plan_, name);
    if (is_new) added.push_back(&table->second);
  }
  for (auto& [name, table] : tables) table.listed = std::move(groups[name]);
  ARROW_RETURN_NOT_OK(OpenNew(added));
  ARROW_ASSIGN_OR_RAISE(const uint64_t after, upstream_.End(/*is_exact=*/false));
  for (TrackedTable& table : std::views::values(tables)) table.Compare(listing, after);
  return Status::OK();
}

// A mirrored source that can no longer be published is its table's error, which its exam raises.
void Roster::KeepUnfollowable(Groups& groups) {
  std::erase_if(board_.left_out, [&](const auto& one) {
    const SourceName& source = one.first;
    const std::string name = *plan_.LakeNamesOf(source).begin();
    const auto table = tables.find(name);
    const bool is_mirrored =
        table != tables.end()
            ? table->second.lake.record.sources.contains(source)
            : std::ranges::count(SourcesOfEntry(Member(entries, name)), source) > 0;
    if (!is_mirrored || upstream_.Describe(source).ok()) return false;
    groups[name].push_back(source);
    return true;
  });
}

Status Roster::OpenNew(const std::vector<TrackedTable*>& added) {
  std::vector<Status> results(added.size());
  ARROW_RETURN_NOT_OK(plan_.home.lake().storage->Each(added.size(), [&](size_t i) {
    TrackedTable& table = *added[i];
    const Json& entry = Member(entries, table.lake.name);
    results[i] = table.Open(table.listed.empty() ? SourcesOfEntry(entry) : table.listed, entry);
    return Status::OK();
  }));
  std::map<std::string, Status> replays;
  for (size_t i = 0; i < added.size(); ++i) {
    TrackedTable& table = *added[i];
    has_news = true;
    table.Adopt(table.lake, upstream_);
    if (results[i].ok()) results[i] = CheckReplay(table, replays);
    ARROW_RETURN_NOT_OK(Blame(table, results[i]));
    // Its place is not known, so the server must keep what the checkpoint says.
    if (table.is_open()) continue;
    for (const Json& place : Member(Member(entries, table.lake.name), "places"))
      table.reached = table.offset = upstream_.OffsetOf(place.at(2));
  }
  return Status::OK();
}

Status Roster::CheckReplay(const TrackedTable& table, std::map<std::string, Status>& known) {
  for (const SourceState& source : std::views::values(table.lake.record.sources)) {
    if (source.place.is_null()) continue;
    Json point = source.place;
    point.erase("tables");
    const auto [found, is_new] = known.try_emplace(ToText(point));
    if (is_new) found->second = upstream_.CheckReplay(source.place);
    ARROW_RETURN_NOT_OK(found->second);
  }
  return Status::OK();
}

Descriptions Roster::DescribeAll() {
  Descriptions all;
  for (const auto& [name, table] : tables) {
    Result<Exam> exam = Exam::Take(plan_, upstream_, name, table.listed);
    if (exam.ok()) all.merge(exam->sources);
  }
  return all;
}

Status Roster::StartAllAt(const Json& place) {
  for (TrackedTable& table : std::views::values(tables)) {
    if (table.phase == TrackedTable::kPaused || table.lake.stored || table.listed.empty()) continue;
    ARROW_RETURN_NOT_OK(Blame(table, table.StartAt(place, upstream_)));
  }
  return failure;
}

bool Roster::NeedsExams() const {
  return std::ranges::any_of(std::views::values(tables), &TrackedTable::needs_exam);
}

bool Roster::Has(TrackedTable::Phase phase) const {
  return std::ranges::count(std::views::values(tables), phase, &TrackedTable::phase) > 0;
}

Status Roster::ExamineAll() {
  ARROW_RETURN_NOT_OK(Survey());
  for (TrackedTable& table : std::views::values(tables)) {
    if (!table.needs_exam || !failure.ok()) continue;
    has_news = true;
    ARROW_RETURN_NOT_OK(Blame(table, table.Examine(upstream_, end_)));
  }
  return Status::OK();
}

Status Roster::TakeRequests() {
  ARROW_ASSIGN_OR_RAISE(const Home::Requests requests, plan_.home.ListRequests());
  for (const auto& [name, file] : requests) {
    const auto found = tables.find(name);
    if (std::ranges::count(answered_, file) > 0) continue;
    if (found == tables.end() || !found->second.is_open()) {
      answered_.push_back(file);
      continue;
    }
    TrackedTable& table = found->second;
    // A snapshot that is under way may be older than the request.
    if (table.phase == TrackedTable::kLoading || std::ranges::count(table.requests, file) > 0)
      continue;
    table.requests.push_back(file);
    table.resyncs = table.needs_exam = true;
    table.phase = TrackedTable::kWaiting;
    table.Detach();
  }
  return Status::OK();
}

void Roster::Answer(TrackedTable& table) {
  table.resyncs = false;
  std::ranges::move(std::exchange(table.requests, {}), std::back_inserter(answered_));
}

Status Roster::RemoveAnsweredRequests() {
  for (; !answered_.empty(); answered_.pop_back())
    ARROW_RETURN_NOT_OK(plan_.home.RemoveRequest(answered_.back()));
  return Status::OK();
}

Status Roster::TendLoads() {
  // Each cut holds a snapshot on the server until its last table is read.
  constexpr size_t kMostTablesAtOnce = 32;
  if (is_loading() && loading_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    loading_.get();
  std::unique_lock lock(mutex_);
  std::vector<Load> loads = std::exchange(loaded_, {});
  lock.unlock();
  for (Load& load : std::exchange(loads, {})) ARROW_RETURN_NOT_OK(TakeBack(std::move(load)));
  if (is_loading() || stops_loading_ || !failure.ok()) return Status::OK();

  for (TrackedTable& table : std::views::values(tables)) {
    if (table.phase != TrackedTable::kWaiting || table.needs_exam || table.is_committing ||
        loads.size() == kMostTablesAtOnce || plan_.context().Now() < table.next_try)
      continue;
    table.phase = TrackedTable::kLoading;
    loads.push_back({table.lake, table.resyncs, table.IsCaughtUp(), std::move(table.upkeep)});
  }
  if (loads.empty()) return Status::OK();
  has_news = true;
  const LoadHooks hooks{[this] { return stops_loading_ || is_stopping_(); },
                        std::bind_front(&ProgressBoard::NoteLoaded, &board_),
                        [this](Load load) {
                          const std::lock_guard turn(mutex_);
                          loaded_.push_back(std::move(load));
                        }};
  loading_ = std::async(std::launch::async, LoadTables, std::cref(plan_), std::move(loads), hooks);
  return Status::OK();
}

void Roster::StopLoading() {
  stops_loading_ = true;
  if (is_loading()) loading_.get();
}

Status Roster::TakeBack(Load load) {
  constexpr int kMostFailuresOfDrain = 10;
  TrackedTable& table = tables.at(load.table.name);
  has_news = true;
  board_.NoteCommits(load.table.name, load.commits, load.commit, load.sum, absl::ZeroDuration());
  table.Adopt(std::move(load.table), upstream_);
  table.upkeep = std::move(load.upkeep);
  table.lane.reset();
  table.resyncs = load.resyncs;
  table.phase = TrackedTable::kWaiting;
  const Status& result = load.result;
  if (result.ok()) {
    table.phase = TrackedTable::kStreaming;
    table.is_lost = false;
    table.load_retries.Reset();
    table.error.clear();
    table.ForgetLayouts();
    Answer(table);
    return Status::OK();
  }
  if (result.IsCancelled()) return Status::OK();
  if (!IsSourceChanged(result) && !IsUnavailable(result)) return Blame(table, result);
  // The others go on meanwhile, as it may be only the replica that is down.
  if (table.load_retries.failures() >= kMostFailuresOfDrain && plan_.options.drain &&
      IsUnavailable(result))
    return result;
  table.needs_exam = true;
  table.next_try = plan_.context().Now() + table.load_retries.NextPause();
  if (IsUnavailable(result) && std::exchange(table.error, result.message()) != result.message())
    plan_.context().Announce(
        absl::StrCat(table.lake.name, ": ", result.message(), "; trying again"));
  return Status::OK();
}

Status Roster::BlameLane(TrackedTable& table, const Status& status) {
  if (!IsRestart(status)) return Blame(table, status);
  table.Detach();
  return Status::OK();
}

Status Roster::Blame(TrackedTable& table, const Status& status) {
  if (status.ok() || status.IsCancelled() || IsPassing(status)) return status;
  has_news = true;
  table.Detach();
  table.lane.reset();
  table.error = SpellRemedy(status, JobKind::kMirror).message();
  table.is_lost |= IsLostPosition(status);
  if (IsLostPosition(status) && plan_.options.resyncs_lost_tables && !table.resyncs) {
    table.error = status.message();
    plan_.context().Announce(
        absl::StrCat(table.lake.name, " has lost its position: ", table.error));
    table.phase = TrackedTable::kWaiting;
    table.resyncs = table.needs_exam = true;
    return Status::OK();
  }
  table.phase = TrackedTable::kPaused;
  table.needs_exam = false;
  Answer(table);
  if (plan_.options.pauses_tables) {
    plan_.context().Announce(absl::StrCat(table.lake.name, " is paused: ", table.error));
  } else {
    failure &= At(SpellRemedy(status, JobKind::kMirror), table.lake.name);
  }
  return Status::OK();
}

}  // namespace cowl::mirror
