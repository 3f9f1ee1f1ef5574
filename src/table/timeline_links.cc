// A commit whose file is lost looks like one that never completed, and an emptied one like Java's
// empty commit. So each commit of Cowl's names the commits that completed just before it.
#include <ranges>

#include <absl/strings/str_join.h>

#include "table/archive.h"
#include "table/instant_time.h"
#include "table/positions.h"
#include "table/timeline.h"

namespace cowl {
namespace {

constexpr const char* kPreviousKey = "cowl.previous";
/// The writer's own time, where the commit's instant is ahead of it.
constexpr const char* kClockKey = "cowl.clock";
constexpr absl::Duration kUsualSkew = absl::Minutes(5);

std::vector<std::string> PreviousOf(const TimelineEntry& entry) {
  return SplitList(entry.metadata ? GetOr(entry.metadata->extra, kPreviousKey) : "");
}

}  // namespace

void Timeline::Link(const std::string& time, Properties& extra) const {
  std::set<std::string> unnamed;
  for (const TimelineEntry& entry : entries_) {
    if (entry.metadata && !entry.metadata->is_blank()) unnamed.insert(entry.instant.time);
  }
  for (const TimelineEntry& entry : entries_) {
    for (const std::string& previous : PreviousOf(entry)) unnamed.erase(previous);
  }
  extra[kPreviousKey] = absl::StrJoin(unnamed, ",");
  const absl::Time now = store_->context().Now();
  if (time > FormatInstantTime(now + kUsualSkew, zone()))
    extra[kClockKey] = FormatInstantTime(now, zone());
}

bool Timeline::MayHaveArchive() const {
  const TimelineEntry* first = FindWrite(first_write_);
  return first != nullptr &&
         (!first->metadata || !GetOr(first->metadata->extra, kPreviousKey, "unknown").empty());
}

Status Timeline::NoteDamage(const std::string& time, const Status& cause) {
  if (!store_->tolerates_damage()) return cause;
  damaged_.emplace(time, cause);
  for (TimelineEntry& entry : entries_) {
    if (entry.instant.time != time || !IsWrite(entry.instant)) continue;
    entry.instant.state = InstantState::kCompleted;
    entry.metadata = std::make_shared<const CommitMetadata>();
  }
  return Status::OK();
}

Status Timeline::FollowLinks() {
  const TimelineEntry* last = nullptr;
  bool follows_cowls = false;
  for (const TimelineEntry& entry : entries_) {
    if (!entry.metadata) continue;
    follows_cowls = last != nullptr && IsCowlsCommit(*last->metadata);
    last = &entry;
    for (const std::string& time : PreviousOf(entry)) {
      if (time < first_write_ || IsBeingUndone(time)) continue;
      const TimelineEntry* previous = FindWrite(time);
      if (previous == nullptr) {
        ARROW_RETURN_NOT_OK(NoteAbsent(time, entry.instant));
      } else if (previous->instant.state == InstantState::kInflight) {
        ARROW_RETURN_NOT_OK(NoteDamage(
            time, Damaged(store_->PathOf(JoinPath(config_.timeline_folder, time)),
                          "*commit is missing, though commit ", entry.instant.time, " follows it")));
      } else if (previous->metadata && previous->metadata->is_blank()) {
        ARROW_RETURN_NOT_OK(NoteDamage(time, Damaged(PathOf(previous->instant), " is empty")));
      }
    }
  }
  if (last == nullptr || !last->metadata->is_blank()) return Status::OK();
  if (!follows_cowls && last->instant.action != "replacecommit") return Status::OK();
  return NoteDamage(last->instant.time, Damaged(PathOf(last->instant), " is empty"));
}

// A writer that was paused past an archival may have put back a file of an older instant, which
// then seems to be where the active timeline begins.
Status Timeline::NoteAbsent(const std::string& time, const Instant& successor) {
  const bool may_be_undone = std::ranges::any_of(entries_, [&](const TimelineEntry& entry) {
    return entry.instant.time > time &&
           (entry.instant.action == "rollback" || entry.instant.action == "restore");
  });
  if (may_be_undone && time > successor.time) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto archived,
                        ReadArchive(*store_, config_, /*with_metadata=*/false, time));
  if (std::ranges::none_of(archived, [&](const auto& old) { return old.instant.time == time; })) {
    if (may_be_undone) return Status::OK();
    return NoteDamage(time,
                      Damaged(store_->PathOf(JoinPath(config_.timeline_folder, time)),
                              "*commit is missing, though commit ", successor.time, " follows it"));
  }
  const auto next = std::ranges::find_if(entries_, [&](const TimelineEntry& entry) {
    return entry.instant.time > time && IsWrite(entry.instant);
  });
  if (next != entries_.end()) first_write_ = next->instant.time;
  return Status::OK();
}

Result<std::string> Timeline::InstantTimeAt(const std::string& time_of_day) const {
  const std::string soon = FormatInstantTime(store_->context().Now() + kUsualSkew, zone());
  if (latest_time_ <= soon || time_of_day > soon) return time_of_day;
  for (const TimelineEntry& entry : entries_ | std::views::reverse) {
    if (!entry.metadata) continue;
    if (entry.instant.time <= time_of_day) return time_of_day;
    std::string made = GetOr(entry.metadata->extra, kClockKey, entry.instant.time);
    if (made > soon) {
      ARROW_ASSIGN_OR_RAISE(const auto file, store_->storage().Stat(PathOf(entry.instant)));
      if (file) made = FormatInstantTime(file->modified, zone());
    }
    if (made <= time_of_day) return entry.instant.time;
  }
  const auto is_reached = [&](const CommitMetadata& commit) {
    return GetOr(commit.extra, kClockKey) <= time_of_day;
  };
  ARROW_ASSIGN_OR_RAISE(const auto archived, LatestArchivedWrites(first_write_, is_reached));
  for (const TimelineEntry& entry : archived | std::views::reverse) {
    if (entry.metadata->extra.contains(kClockKey) && is_reached(*entry.metadata))
      return entry.instant.time;
  }
  return time_of_day;
}

}  // namespace cowl
