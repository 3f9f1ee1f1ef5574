#include "write/conflicts.h"

#include <absl/strings/str_cat.h>

#include "table/archive.h"

namespace cowl {
namespace {

struct Touched {
  explicit Touched(const CommitMetadata& commit) {
    for (const WriteStat& stat : commit.stats) {
      groups.emplace(stat.partition, stat.file_id);
      written.insert(stat.partition);
      if (stat.inserts > 0 && !commit.is_service()) inserted.insert(stat.partition);
    }
    for (const auto& [partition, ids] : commit.replaced) {
      for (const std::string& id : ids) groups.emplace(partition, id);
      if (commit.operation != "CLUSTER") replaced.insert(partition);
    }
  }

  std::set<GroupId> groups;
  std::set<std::string> written;
  std::set<std::string> inserted;
  std::set<std::string> replaced;
};

template <typename T>
bool Overlap(const std::set<T>& a, const std::set<T>& b) {
  return std::ranges::any_of(a, [&](const T& item) { return b.contains(item); });
}

// Empty if there is none.
std::string_view FindClash(const Touched& ours, const Touched& theirs, const Footprint& footprint,
                           bool global) {
  if (Overlap(ours.groups, theirs.groups)) return "changed the same file group";
  if (Overlap(ours.written, theirs.replaced)) return "replaced the same partition";
  if (Overlap(footprint.replaced_partitions, theirs.written) ||
      (footprint.replaces_table && !theirs.written.empty())) {
    return "wrote to a partition that this write replaces or has searched";
  }
  const bool both_add = global ? !ours.inserted.empty() && !theirs.inserted.empty()
                               : Overlap(ours.inserted, theirs.inserted);
  return footprint.relies_on_absence && both_add ? "may have added the same keys" : "";
}

Status Conflict(const Snapshot& start, std::string_view what) {
  return CommitConflict(
      absl::StrCat(start.store().path(), ": ", what,
                   " while this write ran; nothing was written, so run it again"));
}

// The completed writes that `start` did not see, archived ones included.
Result<std::vector<TimelineEntry>> CommitsSince(const Snapshot& start, const Snapshot& now) {
  std::string seen_before = start.timeline().latest_time();
  for (const TimelineEntry& entry : start.timeline().entries()) {
    if (entry.is_pending()) seen_before = std::min(seen_before, entry.instant.time);
  }
  std::vector<TimelineEntry> commits;
  if (now.timeline().first_write() > seen_before) {
    ARROW_ASSIGN_OR_RAISE(
        commits, ReadArchive(now.store(), now.config(), /*with_metadata=*/true, seen_before));
  }
  std::ranges::copy(now.commits(), std::back_inserter(commits));
  std::erase_if(commits, [&](const TimelineEntry& entry) {
    return !entry.metadata || start.IsVisible(entry.instant.time);
  });
  return commits;
}

}  // namespace

Status CheckSameFormat(const Snapshot& start, const Snapshot& now) {
  constexpr const char* kMetadataPartitions = "hoodie.table.metadata.partitions";
  if (now.config().version != start.config().version ||
      now.config().Get(kMetadataPartitions) != start.config().Get(kMetadataPartitions)) {
    return Conflict(start, "the table's version or metadata table changed");
  }
  return Status::OK();
}

Status CheckConflicts(const Snapshot& start, const Snapshot& now, const std::string& time,
                      const CommitMetadata& commit, const Footprint& footprint) {
  ARROW_RETURN_NOT_OK(CheckSameFormat(start, now));
  if (now.timeline().FindWrite(time) == nullptr || now.timeline().IsBeingUndone(time)) {
    return Conflict(start, "another writer rolled this write back");
  }
  // Others have worked around a compaction since it was planned.
  if (commit.operation == "COMPACT") return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const bool overtaken, start.IsOvertaken(now.timeline()));
  if (overtaken) return Conflict(start, "files were cleaned or rolled back");
  // Before version 8 logs are named for a pending compaction, and are lost with it.
  for (const TimelineEntry& entry : start.timeline().entries()) {
    const std::string& plan = entry.instant.time;
    if (entry.instant.action == "compaction" && !now.timeline().FindWrite(plan) &&
        !now.IsVisible(plan)) {
      return Conflict(start, "the compaction " + plan + " was rolled back");
    }
  }
  if (!now.schema().data->Equals(*start.schema().data))
    return Conflict(start, "the schema changed");
  const Touched ours(commit);
  ARROW_ASSIGN_OR_RAISE(const auto others, CommitsSince(start, now));
  for (const TimelineEntry& entry : others) {
    const std::string& other = entry.instant.time;
    if (footprint.changes_schema_or_positions && other > time) {
      return Conflict(start, "the later commit " + other + " completed");
    }
    // Logs that were written in knowledge of a compaction's plan follow its new base file.
    const TimelineEntry* before = start.timeline().FindWrite(other);
    if (before != nullptr && before->instant.action == "compaction") continue;
    const std::string_view clash = FindClash(ours, Touched(*entry.metadata), footprint,
                                             start.config().index == IndexType::kGlobal);
    if (!clash.empty()) return Conflict(start, absl::StrCat("commit ", other, " ", clash));
  }
  ARROW_ASSIGN_OR_RAISE(const auto planned, now.timeline().ReadPlannedGroups());
  for (const auto& [group, plan] : planned) {
    if (!ours.groups.contains(group) || plan.time == time) continue;
    if (plan.action == "compaction" && start.timeline().FindWrite(plan.time) != nullptr) continue;
    return Conflict(start, absl::StrCat("the ", plan.action, " ", plan.time,
                                        " was pending on the same file group"));
  }
  return Status::OK();
}

}  // namespace cowl
