#include "cdc/table_set.h"

#include <ranges>

namespace cowl {

bool TableSet::Has(TableState state) const {
  return std::ranges::count(std::views::values(tables_), state, &CapturedTable::state) > 0;
}

Status TableSet::FirstError() const {
  for (const auto& [name, table] : tables_) {
    if (table.state() != TableState::kPaused) continue;
    if (options_.pauses_tables)
      return Status::Invalid("the other tables are drained, but ", name,
                             " is paused: ", table.error().message());
    return options_.job == JobKind::kMirror ? At(table.error(), name) : table.error();
  }
  return Status::OK();
}

Status TableSet::ListTables() {
  ARROW_ASSIGN_OR_RAISE(log_end_before_listing_, database_.End(/*is_exact=*/false));
  ARROW_ASSIGN_OR_RAISE(const Listing listing, database_.ListTables());
  Groups groups = policy_.Discover(database_, listing, tables_);
  ARROW_RETURN_NOT_OK(OpenNew(groups, listing));
  ARROW_ASSIGN_OR_RAISE(const uint64_t end, database_.End(/*is_exact=*/false));
  for (auto& [name, table] : tables_) table.Compare(std::move(groups[name]), listing, end);
  return Status::OK();
}

Status TableSet::OpenNew(Groups groups, const Listing& listing) {
  std::vector<CapturedTable*> added;
  for (const std::string& name : std::views::keys(groups)) {
    if (tables_.contains(name)) continue;
    added.push_back(
        &tables_.try_emplace(name, name, policy_.PolicyOf(name), options_, database_, committer_)
             .first->second);
    added.back()->audit = policy_.AuditOf(name);
  }
  std::vector<Status> results(added.size());
  ARROW_RETURN_NOT_OK(policy_.ForEachTable(added.size(), [&](size_t i) {
    results[i] = added[i]->Open(groups.at(added[i]->name()), listing);
    return Status::OK();
  }));
  // Most tables stand at one point, which is checked once.
  std::map<std::string, Status> replays;
  for (size_t i = 0; i < added.size(); ++i) {
    for (auto& [source, start] : added[i]->stored().checkpoint.Starts()) {
      start.position.definitions = Json::array();
      const auto [found, is_new] = replays.try_emplace(ToText(start.position.ToJson()));
      if (is_new) found->second = database_.CheckReplay(start.position);
      results[i] &= found->second;
    }
    ARROW_RETURN_NOT_OK(added[i]->Fail(results[i]));
  }
  return Status::OK();
}

TableDescriptions TableSet::DescribeAll() {
  TableDescriptions all;
  for (const CapturedTable& table : std::views::values(tables_)) {
    Result<SourceSchemas> schemas = SourceSchemas::Describe(database_, table.listed());
    if (schemas.ok()) all.merge(schemas->sources);
  }
  return all;
}

bool TableSet::NeedsPlans() const {
  return std::ranges::any_of(std::views::values(tables_), &CapturedTable::needs_plan);
}

Status TableSet::FollowPlans() {
  ARROW_RETURN_NOT_OK(ListTables());
  for (CapturedTable& table : std::views::values(tables_)) {
    if (!table.needs_plan()) continue;
    ARROW_RETURN_NOT_OK(table.Fail(table.FollowPlan(log_end_before_listing_)));
    if (table.state() == TableState::kPaused && !options_.pauses_tables) break;
  }
  return Status::OK();
}

Status TableSet::AdvanceLoads() {
  // Each snapshot point holds a snapshot on the server until its last table is read.
  constexpr size_t kMostTablesAtOnce = 32;
  if (loading_.IsOver()) ARROW_RETURN_NOT_OK(loading_.Wait());
  std::unique_lock lock(mutex_);
  std::vector<Load> loads = std::exchange(loaded_, {});
  lock.unlock();
  Status status;
  for (Load& load : std::exchange(loads, {})) {
    CapturedTable& table = tables_.at(load.name);
    // The job's loop counts a drain's tries, and gives up in the end.
    if (job_.options().drain && IsUnavailable(load.result)) status &= load.result;
    status &= table.Fail(table.EndLoad(std::move(load)));
  }
  const bool has_failed = !options_.pauses_tables && Has(TableState::kPaused);
  if (!status.ok() || is_loading() || stops_loading_ || has_failed) return status;

  for (CapturedTable& table : std::views::values(tables_)) {
    if (table.CanLoad() && loads.size() < kMostTablesAtOnce) loads.push_back(table.BeginLoad());
  }
  if (loads.empty()) return Status::OK();
  ARROW_RETURN_NOT_OK(policy_.NotePositions(tables_));
  loading_.Start([this, loads = std::move(loads)]() mutable {
    LoadTables(job_, options_, std::move(loads),
               {[this](const Listing& listing) { return policy_.Group(listing); },
                [this] { return stops_loading_ || job_.is_stopping(); },
                [this](Load load) {
                  const std::lock_guard turn(mutex_);
                  loaded_.push_back(std::move(load));
                }});
    return Status::OK();
  });
  return Status::OK();
}

void TableSet::StopLoading() {
  stops_loading_ = true;
  std::ignore = loading_.Wait();
}

}  // namespace cowl
