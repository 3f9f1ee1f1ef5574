#include "mirror/committer.h"

#include <ranges>

#include "base/tasks.h"

namespace cowl::mirror {

Status Committer::Prepare(TrackedTable& table, const LogFollower& follower) {
  ARROW_RETURN_NOT_OK(table.MakeLane());
  ARROW_RETURN_NOT_OK(table.StartUpkeep());
  Record next = table.RecordAt(follower);
  ARROW_ASSIGN_OR_RAISE(Parcel parcel, table.lane->Take());
  commits_.push_back({table.lake, std::move(next), table.lane->schema(), std::move(parcel)});
  table.drifts.clear();
  table.is_committing = true;
  return Status::OK();
}

Status Committer::Begin(const LogFollower& follower) {
  ARROW_RETURN_NOT_OK(Finish());
  for (TrackedTable& table : std::views::values(roster_.tables)) {
    if (!table.is_followed || !table.has_changes()) continue;
    ARROW_RETURN_NOT_OK(roster_.BlameLane(table, Prepare(table, follower)));
  }
  if (commits_.empty()) return Status::OK();
  round_ = std::async(std::launch::async, [this] {
    const auto commit = [this](size_t i) {
      Commit& one = commits_[i];
      const absl::Time start = plan_.context().Now();
      one.result = one.table.Commit(plan_, std::move(one.next), one.columns, one.parcel);
      one.took = plan_.context().Now() - start;
      return Status::OK();
    };
    // A remote commit is mostly waiting.
    Storage& storage = *plan_.home.lake().storage;
    return storage.kind() == Storage::kDisk
               ? ParallelFor(plan_.context(), "", commits_.size(), commit)
               : storage.Each(commits_.size(), commit);
  });
  return Status::OK();
}

Status Committer::FinishIfOver() {
  return is_busy() && round_.wait_for(std::chrono::seconds(0)) == std::future_status::ready
             ? Finish()
             : Status::OK();
}

Status Committer::Finish() {
  if (!is_busy()) return Status::OK();
  Status status = round_.get();
  for (Commit& commit : std::exchange(commits_, {})) {
    TrackedTable& table = roster_.tables.at(commit.table.name);
    table.is_committing = false;
    if (!commit.result.ok()) {
      status &= roster_.Blame(table, commit.result.status());
      continue;
    }
    table.Adopt(std::move(commit.table), upstream_);
    if (table.lane) table.lane->router().carrier().NoteCommitted(commit.parcel.rows);
    board_.NoteCommits(table.lake.name, 1, *commit.result, commit.parcel, commit.took);
  }
  return status;
}

}  // namespace cowl::mirror
