// The commands that look after a mirror: status, resync and drop.
#include <ranges>

#include <arrow/api.h>

#include "base/cells.h"
#include "cdc/remedies.h"
#include "mirror/loader.h"
#include "mirror/progress.h"
#include "mirror/review.h"

namespace cowl {
namespace mirror {
namespace {

// A table that has not been committed to is known only by its status.
Result<Groups> ChooseStored(const Plan& plan) {
  Groups groups;
  ARROW_ASSIGN_OR_RAISE(const auto progress, ReadProgress(plan.home));
  for (const StoredProgress& table : progress) groups[table.name];
  for (const auto& [name, entry] : plan.checkpoint.tables.items())
    groups[name] = SourcesOfEntry(entry);
  return plan.Choose(std::move(groups));
}

Status SetPhases(const Plan& plan, const Groups& groups, const std::string& phase) {
  ARROW_ASSIGN_OR_RAISE(auto progress, ReadProgress(plan.home));
  for (StoredProgress& table : progress) {
    if (groups.contains(table.name) && table.phase != "left out")
      table = {{.name = table.name, .source = table.source, .phase = phase, .rows = table.rows}};
  }
  return WriteProgress(plan.home, progress);
}

// False if the mirror has stopped meanwhile. `groups` is left with those that are not done.
Result<bool> ResyncThroughMirror(const Plan& plan, Groups& groups, Effects& effects) {
  std::map<std::string, std::string> files;
  for (const std::string& name : std::views::keys(groups)) {
    ARROW_ASSIGN_OR_RAISE(files[name], plan.home.RequestResync(name));
  }
  plan.context().Notice("the running mirror has been asked; this waits for it, but need not");
  while (!groups.empty()) {
    ARROW_RETURN_NOT_OK(plan.context().Sleep(absl::Milliseconds(200)));
    ARROW_ASSIGN_OR_RAISE(const bool is_running, plan.home.IsRunning());
    ARROW_ASSIGN_OR_RAISE(const Home::Requests requests, plan.home.ListRequests());
    ARROW_ASSIGN_OR_RAISE(const auto progress, ReadProgress(plan.home));
    for (const auto& [name, file] : files) {
      if (!groups.contains(name) || std::ranges::count(std::views::values(requests), file) > 0)
        continue;
      const StoredProgress table = ProgressOf(progress, name);
      if (table.phase.empty()) return Status::Invalid("the running mirror does not select ", name);
      if (table.phase == "paused" || table.phase == "failed")
        return Status::Invalid(name, ": ", table.error);
      effects.push_back({"resynced", "", name});
      groups.erase(name);
    }
    if (!is_running) break;
  }
  return groups.empty();
}

Status ResyncAlone(const Plan& plan, const Groups& groups, Effects& effects) {
  constexpr int kMostTries = 5;
  ARROW_ASSIGN_OR_RAISE(const auto lock, plan.home.Lock());
  ARROW_ASSIGN_OR_RAISE(const Home::Requests requests, plan.home.ListRequests());
  std::vector<Load> loads;
  for (const auto& [name, sources] : groups) {
    ARROW_ASSIGN_OR_RAISE(const Rule* rule, At(plan.RuleOf(name, sources), name));
    ARROW_ASSIGN_OR_RAISE(LakeTable table, At(LakeTable::Open(plan, name, *rule, {}), name));
    ARROW_RETURN_NOT_OK(CheckOwnership(plan, table));
    loads.push_back({std::move(table), /*resyncs=*/true});
  }
  Status status;
  Groups done;
  for (int tries = 1; !loads.empty(); ++tries) {
    const auto take = [&](Load load) {
      const std::string name = load.table.name;
      if (load.result.ok()) {
        effects.push_back({"resynced", load.commit.instant.time, name});
        done[name];
      } else if (tries < kMostTries &&
                 (IsSourceChanged(load.result) || IsUnavailable(load.result))) {
        // Its snapshot may have given way to another session.
        loads.push_back(std::move(load));
      } else if (IsSourceChanged(load.result)) {
        status &= Unavailable(name + " kept changing its columns while it was read; try again");
      } else {
        status &= At(SpellRemedy(load.result, JobKind::kMirror), name);
      }
    };
    LoadTables(plan, std::exchange(loads, {}),
               {.is_stopping = plan.IsCancelled(), .on_done = take});
  }
  for (const auto& [name, file] : requests) {
    if (groups.contains(name)) status &= plan.home.RemoveRequest(file);
  }
  return status & SetPhases(plan, done, "streaming");
}

}  // namespace
}  // namespace mirror

Result<BatchPtr> ReadMirrorStatus(const MirrorOptions& options) {
  using namespace mirror;
  using arrow::field, arrow::int64, arrow::utf8;
  ARROW_ASSIGN_OR_RAISE(const auto plan, Plan::Make(options, Plan::kInspect));
  ARROW_ASSIGN_OR_RAISE(const Groups chosen, ChooseStored(*plan));
  ARROW_ASSIGN_OR_RAISE(const bool is_running, plan->home.IsRunning());
  ARROW_ASSIGN_OR_RAISE(const auto progress, ReadProgress(plan->home));
  // Only a running mirror knows how far the log has come.
  const auto live = [&](int64_t number) { return is_running ? Cell(number) : Cell(); };
  CellRows rows;
  for (const StoredProgress& table : progress) {
    if (!chosen.contains(table.name)) continue;
    rows.push_back({table.name, TextOrNull(table.source),
                    !is_running && table.is_moving() ? "stopped" : table.phase, table.rows,
                    live(table.lag_seconds), live(table.lag_bytes), live(table.held_log_bytes),
                    TextOrNull(table.error)});
  }
  return ToBatch(
      {field("table", utf8()), field("source", utf8()), field("phase", utf8()),
       field("rows", int64()), field("lag_seconds", int64()), field("lag_bytes", int64()),
       field("held_log_bytes", int64()), field("error", utf8())},
      rows);
}

Result<Effects> ResyncMirror(const MirrorOptions& options) {
  using namespace mirror;
  ARROW_ASSIGN_OR_RAISE(auto plan, Plan::Make(options, Plan::kInspect));
  ARROW_ASSIGN_OR_RAISE(const bool is_running, plan->home.IsRunning());
  Effects effects;
  Groups groups;
  if (is_running) {
    ARROW_ASSIGN_OR_RAISE(groups, ChooseStored(*plan));
    ARROW_ASSIGN_OR_RAISE(const auto progress, ReadProgress(plan->home));
    std::erase_if(groups, [&](const auto& one) {
      return ProgressOf(progress, one.first).source.empty() ||
             ProgressOf(progress, one.first).phase == "left out";
    });
    ARROW_ASSIGN_OR_RAISE(const bool is_done, ResyncThroughMirror(*plan, groups, effects));
    if (is_done) return effects;
  }
  ARROW_ASSIGN_OR_RAISE(plan, Plan::Make(options, Plan::kShapeRows));
  DatabaseConfig config = plan->config;
  ARROW_ASSIGN_OR_RAISE(const auto upstream, plan->Connect(config, plan->IsCancelled()));
  ARROW_ASSIGN_OR_RAISE(const Listing listing, upstream->Survey());
  ARROW_ASSIGN_OR_RAISE(groups, plan->Choose(plan->Group(listing)));
  for (const Effect& effect : effects) groups.erase(effect.target);
  ARROW_RETURN_NOT_OK(ResyncAlone(*plan, groups, effects));
  return effects;
}

Result<Effects> DropMirror(const MirrorOptions& options) {
  using namespace mirror;
  ARROW_ASSIGN_OR_RAISE(const auto plan, Plan::Make(options, Plan::kRetire));
  const bool has_run = plan->checkpoint.settings.has_started;
  ARROW_ASSIGN_OR_RAISE(const auto lock, has_run ? plan->home.Lock() : std::unique_ptr<Lease>());
  ARROW_ASSIGN_OR_RAISE(const Groups chosen, ChooseStored(*plan));
  ARROW_ASSIGN_OR_RAISE(const auto progress, ReadProgress(plan->home));
  const bool are_last = std::ranges::all_of(progress, [&](const StoredProgress& table) {
    return chosen.contains(table.name) || table.phase == "retired" || table.phase == "gone" ||
           table.phase == "left out";
  });
  std::vector<SourceName> sources;
  for (const auto& names : std::views::values(chosen))
    sources.insert(sources.end(), names.begin(), names.end());
  DatabaseConfig config = plan->config;
  config.chooses = std::bind_front(&Plan::IsInDatabase, plan.get());
  ARROW_ASSIGN_OR_RAISE(const auto upstream, plan->Connect(config, plan->IsCancelled()));
  ARROW_ASSIGN_OR_RAISE(const auto removed, upstream->Retire(sources, are_last));
  if (!has_run && removed.empty())
    return Status::Invalid(plan->home.lake().address, " has no mirror of the database ",
                           plan->database, "; check both names");
  Effects effects;
  for (const std::string& what : removed) effects.push_back({"dropped", "", what});
  for (const std::string& name : std::views::keys(chosen)) {
    if (ProgressOf(progress, name).phase != "left out") effects.push_back({"retired", "", name});
  }
  if (!are_last) plan->context().Notice("leave the retired tables out of the mirror's --tables");
  if (has_run) ARROW_RETURN_NOT_OK(SetPhases(*plan, chosen, "retired"));
  return effects;
}

}  // namespace cowl
