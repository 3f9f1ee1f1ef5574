// A commit whose file is lost looks like one that never completed, and an emptied one like Java's
// empty commit. So each commit of Cowl's names the commits that completed just before it.
#include <ranges>

#include <absl/strings/str_join.h>

#include "format/file_names.h"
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
  if (!config_.has_completion_times && latest_time_ > time)
    extra[CommitMetadata::kCompletedAfter] = latest_time_;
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
  // The commits that are named and have no completed file, with those that name them.
  std::map<std::string, Instant> gaps;
  const TimelineEntry* last = nullptr;
  bool follows_cowls = false;
  for (const TimelineEntry& entry : entries_) {
    if (!entry.metadata) continue;
    follows_cowls = last != nullptr && IsCowlsCommit(*last->metadata);
    last = &entry;
    for (const std::string& time : PreviousOf(entry)) {
      if (time < first_write_ || IsBeingUndone(time)) continue;
      const TimelineEntry* previous = FindWrite(time);
      if (previous == nullptr || !previous->metadata) {
        gaps[time] = entry.instant;
      } else if (previous->metadata->is_blank()) {
        ARROW_RETURN_NOT_OK(NoteDamage(time, Damaged(PathOf(previous->instant), " is empty")));
      }
    }
  }
  if (last != nullptr && last->metadata->is_blank() &&
      (follows_cowls || last->instant.action == "replacecommit")) {
    ARROW_RETURN_NOT_OK(
        NoteDamage(last->instant.time, Damaged(PathOf(last->instant), " is empty")));
  }
  for (const auto& [time, successor] : gaps) ARROW_RETURN_NOT_OK(NoteAbsent(time, successor));
  return Status::OK();
}

Status Timeline::NoteAbsent(const std::string& time, const Instant& successor) {
  ARROW_ASSIGN_OR_RAISE(const auto archived,
                        ReadArchive(*store_, config_, /*with_metadata=*/false, first_write_));
  if (std::ranges::none_of(archived, [&](const auto& old) { return old.instant.time == time; })) {
    const auto is_undo = [&](const TimelineEntry& entry) {
      return entry.instant.time > time &&
             (entry.instant.action == "rollback" || entry.instant.action == "restore");
    };
    // A rollback leaves nothing of a commit but, in Java, a compaction's plan.
    const TimelineEntry* rest = FindWrite(time);
    if ((rest == nullptr || rest->instant.state == InstantState::kRequested) &&
        std::ranges::any_of(entries_, is_undo)) {
      return Status::OK();
    }
    return NoteDamage(time,
                      Damaged(store_->PathOf(JoinPath(config_.timeline_folder, time)),
                              "*commit is missing, though commit ", successor.time, " follows it"));
  }
  // A writer that was paused past an archival has put back a file of an older instant, which seemed
  // to be where the active timeline begins.
  for (const TimelineEntry& old : archived) {
    if (old.instant.time > time || !IsWrite(old.instant)) continue;
    for (const Instant& file : FilesOf(old.instant)) drafts_.push_back(InstantFileName(file));
    files_.erase({old.instant.time, ""});
    std::erase_if(entries_, [&](const TimelineEntry& entry) {
      return entry.instant.time == old.instant.time && IsWrite(entry.instant);
    });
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
