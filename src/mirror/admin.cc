// The commands that look after a mirror: status, resync and drop.
#include <ranges>

#include <arrow/api.h>

#include "base/cells.h"
#include "cdc/snapshot_loader.h"
#include "mirror/mirrored_table.h"
#include "mirror/progress.h"
#include "stream/remedies.h"

namespace cowl {
namespace mirror {
namespace {

// A table that has not been committed to is known only by its status.
Result<Groups> ChooseStored(const MirrorConfig& mirror) {
  Groups groups;
  ARROW_ASSIGN_OR_RAISE(const auto progress, ReadProgress(mirror.state_dir));
  for (const StoredProgress& table : progress) groups[table.name];
  for (const auto& [name, entry] : mirror.checkpoint.tables.items())
    groups[name] = SourcesOfEntry(entry);
  return mirror.Choose(std::move(groups));
}

Status SetPhases(const MirrorConfig& mirror, const Groups& groups, const std::string& phase) {
  ARROW_ASSIGN_OR_RAISE(auto progress, ReadProgress(mirror.state_dir));
  for (StoredProgress& table : progress) {
    if (groups.contains(table.name) && table.phase != "left out")
      table = {{.name = table.name, .source = table.source, .phase = phase, .rows = table.rows}};
  }
  return WriteProgress(mirror.state_dir, progress);
}

// False if the mirror has stopped meanwhile. `groups` is left with those that are not done.
Result<bool> ResyncThroughMirror(const MirrorConfig& mirror, Groups& groups, Effects& effects) {
  std::map<std::string, std::string> files;
  for (const std::string& name : std::views::keys(groups)) {
    ARROW_ASSIGN_OR_RAISE(files[name], mirror.state_dir.RequestResync(name));
  }
  mirror.context().Notice("the running mirror has been asked; this waits for it, but need not");
  while (!groups.empty()) {
    ARROW_RETURN_NOT_OK(mirror.context().Sleep(absl::Milliseconds(200)));
    ARROW_ASSIGN_OR_RAISE(const bool is_running, mirror.state_dir.IsRunning());
    ARROW_ASSIGN_OR_RAISE(const MirrorStateDir::Requests requests, mirror.state_dir.ListRequests());
    ARROW_ASSIGN_OR_RAISE(const auto progress, ReadProgress(mirror.state_dir));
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

Status ResyncAlone(const MirrorConfig& mirror, const Groups& groups, Effects& effects) {
  constexpr int kMostTries = 5;
  ARROW_ASSIGN_OR_RAISE(const auto lock, mirror.state_dir.Lock());
  ARROW_ASSIGN_OR_RAISE(const MirrorStateDir::Requests requests, mirror.state_dir.ListRequests());
  std::vector<Load> loads;
  for (const auto& [name, sources] : groups) {
    const auto policy = std::make_shared<MirroredTable>(mirror, name, Json());
    ARROW_ASSIGN_OR_RAISE(StoredCheckpoint stored, At(policy->Open(sources, {}), name));
    loads.push_back({name, policy, std::move(stored), /*resyncs=*/true});
  }
  // The job is never started. It only takes the loader's reports.
  ARROW_ASSIGN_OR_RAISE(const auto job, StreamJob::Make(mirror.options.runtime, {}));
  Status status;
  Groups done;
  for (int tries = 1; !loads.empty(); ++tries) {
    const auto take = [&](Load load) {
      const std::string name = load.name;
      if (load.result.ok()) {
        effects.push_back({"resynced", load.instant, name});
        done[name];
      } else if (tries < kMostTries && (IsSourceChanged(load.result) ||
                                        IsUnavailable(load.result) || IsRestart(load.result))) {
        // Its snapshot may have given way to another session.
        loads.push_back(std::move(load));
      } else if (IsSourceChanged(load.result)) {
        status &= Unavailable(name + " kept changing its columns while it was read; try again");
      } else if (IsRestart(load.result)) {
        status &= Unavailable(name + " could not be committed to: " + load.result.message());
      } else {
        status &= At(SpellRemedy(load.result, JobKind::kMirror), name);
      }
    };
    LoadTables(*job, mirror.capture, std::exchange(loads, {}),
               {[&](const Listing& listing) { return mirror.Group(listing); }, mirror.IsCancelled(),
                take});
  }
  for (const auto& [name, file] : requests) {
    if (groups.contains(name)) status &= mirror.state_dir.RemoveRequest(file);
  }
  return status & SetPhases(mirror, done, "streaming");
}

}  // namespace
}  // namespace mirror

Result<BatchPtr> ReadMirrorStatus(const MirrorOptions& options) {
  using namespace mirror;
  using arrow::field, arrow::int64, arrow::utf8;
  ARROW_ASSIGN_OR_RAISE(const auto mirror, MirrorConfig::Make(options, MirrorConfig::kInspect));
  ARROW_ASSIGN_OR_RAISE(const Groups chosen, ChooseStored(*mirror));
  ARROW_ASSIGN_OR_RAISE(const bool is_running, mirror->state_dir.IsRunning());
  ARROW_ASSIGN_OR_RAISE(const auto progress, ReadProgress(mirror->state_dir));
  // Only a running mirror knows how far the log has come.
  const auto live = [&](int64_t number) { return is_running ? Cell(number) : Cell(); };
  CellRows rows;
  for (const StoredProgress& table : progress) {
    if (!chosen.contains(table.name)) continue;
    rows.push_back({table.name, TextOrNull(table.source),
                    !is_running && table.is_moving() ? "stopped" : table.phase, table.rows,
                    live(table.lag_seconds), live(table.lag_bytes), live(table.held_log_bytes),
                    TextOrNull(table.error),
                    table.proved_at == 0 ? Cell() : Cell(table.proved_at * 1'000'000),
                    table.repaired_rows});
  }
  return ToBatch(
      {field("table", utf8()), field("source", utf8()), field("phase", utf8()),
       field("rows", int64()), field("lag_seconds", int64()), field("lag_bytes", int64()),
       field("held_log_bytes", int64()), field("error", utf8()),
       field("proved_at", arrow::timestamp(arrow::TimeUnit::MICRO, "UTC")),
       field("repaired_rows", int64())},
      rows);
}

Result<Effects> ResyncMirror(const MirrorOptions& options) {
  using namespace mirror;
  ARROW_ASSIGN_OR_RAISE(auto mirror, MirrorConfig::Make(options, MirrorConfig::kInspect));
  ARROW_ASSIGN_OR_RAISE(const bool is_running, mirror->state_dir.IsRunning());
  Effects effects;
  Groups groups;
  if (is_running) {
    ARROW_ASSIGN_OR_RAISE(groups, ChooseStored(*mirror));
    ARROW_ASSIGN_OR_RAISE(const auto progress, ReadProgress(mirror->state_dir));
    std::erase_if(groups, [&](const auto& one) {
      return ProgressOf(progress, one.first).source.empty() ||
             ProgressOf(progress, one.first).phase == "left out";
    });
    ARROW_ASSIGN_OR_RAISE(const bool is_done, ResyncThroughMirror(*mirror, groups, effects));
    if (is_done) return effects;
  }
  ARROW_ASSIGN_OR_RAISE(mirror, MirrorConfig::Make(options, MirrorConfig::kShapeRows));

  ARROW_ASSIGN_OR_RAISE(const auto database, mirror->Connect(mirror->IsCancelled()));
  ARROW_ASSIGN_OR_RAISE(const Listing listing, database->ListTables());
  ARROW_ASSIGN_OR_RAISE(groups, mirror->Choose(mirror->Group(listing)));
  for (const Effect& effect : effects) groups.erase(effect.target);
  const Status status = ResyncAlone(*mirror, groups, effects);
  // A mirror that was just starting has taken the lock, and can now be asked.
  if (IsCommitConflict(status) && effects.empty() && mirror->state_dir.IsRunning() == true)
    return ResyncMirror(options);
  ARROW_RETURN_NOT_OK(status);
  return effects;
}

Result<Effects> DropMirror(const MirrorOptions& options) {
  using namespace mirror;
  ARROW_ASSIGN_OR_RAISE(const auto mirror, MirrorConfig::Make(options, MirrorConfig::kRetire));
  const bool has_run = mirror->checkpoint.settings.has_started;
  ARROW_ASSIGN_OR_RAISE(const auto lock,
                        has_run ? mirror->state_dir.Lock() : std::unique_ptr<Lease>());
  ARROW_ASSIGN_OR_RAISE(const Groups chosen, ChooseStored(*mirror));
  ARROW_ASSIGN_OR_RAISE(const auto progress, ReadProgress(mirror->state_dir));
  const bool are_last = std::ranges::all_of(progress, [&](const StoredProgress& table) {
    return chosen.contains(table.name) || table.phase == "retired" || table.phase == "gone" ||
           table.phase == "left out";
  });
  std::vector<SourceName> sources;
  for (const auto& names : std::views::values(chosen))
    sources.insert(sources.end(), names.begin(), names.end());
  ARROW_ASSIGN_OR_RAISE(const auto database,
                        mirror->Connect(mirror->IsCancelled(), /*lists_all=*/true));
  ARROW_ASSIGN_OR_RAISE(const auto removed, database->Retire(sources, are_last));
  if (!has_run && removed.empty())
    return Status::Invalid(mirror->state_dir.lake().address, " has no mirror of the database ",
                           mirror->database, "; check both names");
  Effects effects;
  for (const std::string& what : removed) effects.push_back({"dropped", "", what});
  for (const std::string& name : std::views::keys(chosen)) {
    if (ProgressOf(progress, name).phase != "left out") effects.push_back({"retired", "", name});
  }
  if (!are_last) mirror->context().Notice("leave the retired tables out of the mirror's --tables");
  if (has_run) ARROW_RETURN_NOT_OK(SetPhases(*mirror, chosen, "retired"));
  return effects;
}

}  // namespace cowl
