#include "write/conflicts.h"

#include <absl/strings/str_cat.h>

namespace cowl {
namespace {

struct Touched {
  explicit Touched(const CommitMetadata& commit) {
    for (const WriteStat& stat : commit.stats) {
      groups.emplace(stat.partition, stat.file_id);
      written.insert(stat.partition);
      if (stat.inserts > 0) inserted.insert(stat.partition);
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
    return "wrote to a partition that this write replaces";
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

}  // namespace

Status CheckConflicts(const Snapshot& start, const Snapshot& now, const std::string& time,
                      const CommitMetadata& commit, const Footprint& footprint) {
  constexpr const char* kMetadataPartitions = "hoodie.table.metadata.partitions";
  if (now.config().version != start.config().version ||
      now.config().Get(kMetadataPartitions) != start.config().Get(kMetadataPartitions)) {
    return Conflict(start, "the table's version or metadata table changed");
  }
  if (now.timeline().FindWrite(time) == nullptr) {
    return Conflict(start, "another writer rolled this write back");
  }
  if (!now.schema().data->Equals(*start.schema().data))
    return Conflict(start, "the schema changed");
  const Touched ours(commit);
  for (const TimelineEntry& entry : now.timeline().entries()) {
    const std::string& other = entry.instant.time;
    if (!entry.metadata || start.IsVisible(other)) continue;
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
    if (!ours.groups.contains(group)) continue;
    if (plan.action == "compaction" && start.timeline().FindWrite(plan.time) != nullptr) continue;
    return Conflict(start, absl::StrCat("the ", plan.action, " ", plan.time,
                                        " was pending on the same file group"));
  }
  return Status::OK();
}

}  // namespace cowl
