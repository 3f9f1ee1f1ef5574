#include "table/timeline.h"

#include <algorithm>
#include <ranges>

#include "format/avro_container.h"
#include "format/file_names.h"
#include "format/timeline_records.h"
#include "table/archive.h"

namespace cowl {
namespace {

const std::string& TimeOf(const TimelineEntry& entry) { return entry.instant.time; }

// A write changes its action's name on completing, so all writes of one time are one instant.
std::pair<std::string, std::string> IdentityOf(const Instant& instant) {
  return {instant.time, IsWrite(instant) ? "" : instant.action};
}

// A listing is not atomic. It shows one moment if, in a later one, nothing has gone and nothing
// has completed that it could have passed over.
bool ShowsOneMoment(const std::vector<std::string>& names, const std::vector<std::string>& later) {
  std::vector<std::string> changed;
  std::ranges::set_symmetric_difference(names, later, std::back_inserter(changed));
  return std::ranges::none_of(changed, [&](const std::string& name) {
    const std::optional<Instant> instant = ParseInstantFileName(name);
    if (!instant) return false;
    if (std::ranges::binary_search(names, name)) return true;
    return instant->state == InstantState::kCompleted &&
           std::any_of(std::ranges::upper_bound(names, name), names.end(), [&](const auto& other) {
             const std::optional<Instant> seen = ParseInstantFileName(other);
             return seen && seen->state == InstantState::kCompleted;
           });
  });
}

}  // namespace

bool IsWrite(const Instant& instant) {
  const std::string& action = instant.action;
  return action == "commit" || action == "deltacommit" || action == "replacecommit" ||
         action == "compaction" || action == "logcompaction" || action == "clustering";
}

Result<std::shared_ptr<const Timeline>> Timeline::Load(
    const std::shared_ptr<const TableStore>& store, const TableConfig& config) {
  constexpr int kMostListings = 1000;
  const std::string folder = store->PathOf(config.timeline_folder);
  ARROW_ASSIGN_OR_RAISE(auto names, store->storage().ListNames(folder));
  for (int listings = 1; listings < kMostListings; ++listings) {
    auto timeline = std::make_shared<Timeline>();
    timeline->store_ = store;
    timeline->config_ = config;
    const Status status = timeline->Read(names);
    if (IsUnavailable(status)) return status;
    ARROW_ASSIGN_OR_RAISE(auto later, store->storage().ListNames(folder));
    if (ShowsOneMoment(names, later)) {
      ARROW_RETURN_NOT_OK(status);
      return timeline;
    }
    names = std::move(later);
  }
  return CommitConflict(folder + " changes faster than it can be listed; run it again");
}

Result<std::shared_ptr<const Timeline>> Timeline::LoadNames(
    const std::shared_ptr<const TableStore>& store, const TableConfig& config) {
  ARROW_ASSIGN_OR_RAISE(const auto names,
                        store->storage().ListNames(store->PathOf(config.timeline_folder)));
  auto timeline = std::make_shared<Timeline>();
  timeline->store_ = store;
  timeline->config_ = config;
  timeline->NoteFiles(names);
  const auto empty = std::make_shared<const CommitMetadata>();
  for (TimelineEntry& entry : timeline->entries_) {
    if (IsWrite(entry.instant) && !entry.is_pending()) entry.metadata = empty;
  }
  return timeline;
}

void Timeline::NoteFiles(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (IsDraftName(name)) drafts_.push_back(name);
    const std::optional<Instant> instant = ParseInstantFileName(name);
    if (!instant) continue;
    if (instant->action == "savepoint") savepoints_.insert(instant->time);
    files_[IdentityOf(*instant)].push_back(*instant);
  }
  for (auto& [identity, files] : files_) {
    std::ranges::stable_sort(files, {}, &Instant::state);
    const Instant& instant = entries_.emplace_back(files.back()).instant;
    latest_time_ = std::max({latest_time_, instant.time, instant.completion_time});
    // Archival passes over savepointed commits, so they do not mark where it stopped.
    if (IsWrite(instant) && first_write_.empty() && !savepoints_.contains(instant.time))
      first_write_ = instant.time;
  }
  if (first_write_.empty() && !savepoints_.empty()) first_write_ = *savepoints_.begin();
}

Status Timeline::Read(const std::vector<std::string>& names) {
  NoteFiles(names);
  std::vector<TimelineEntry*> commits;
  std::vector<Instant> unread;
  for (TimelineEntry& entry : entries_) {
    if (!IsWrite(entry.instant) || entry.is_pending()) continue;
    commits.push_back(&entry);
    if (!store_->HasReadCommit(entry.instant)) unread.push_back(entry.instant);
  }
  ARROW_RETURN_NOT_OK(store_->storage().Each(unread.size(), [&](size_t i) {
    const Status status = store_->ReadCommit(unread[i], PathOf(unread[i])).status();
    return status.IsIOError() ? status : Status::OK();
  }));
  for (TimelineEntry* commit : commits) {
    Status status =
        store_->ReadCommit(commit->instant, PathOf(commit->instant)).Value(&commit->metadata);
    if (status.IsIOError()) return status;
    if (status.ok()) continue;
    ARROW_RETURN_NOT_OK(
        NoteDamage(commit->instant.time, IsDamaged(status) ? status : Damaged(status.message())));
  }
  store_->ForgetCommitsBefore(savepoints_.empty() ? first_write_
                                                  : std::min(first_write_, *savepoints_.begin()));
  ARROW_RETURN_NOT_OK(HideUndone());
  return FollowLinks();
}

// Undoing takes many steps, and readers must see none of the states between them.
Status Timeline::HideUndone() {
  for (const TimelineEntry& entry : entries_) {
    const bool restores = entry.instant.action == "restore";
    if (!entry.is_pending() || (!restores && entry.instant.action != "rollback")) continue;
    ARROW_ASSIGN_OR_RAISE(const Json plan, ReadPlan(entry.instant));
    for (const Json& target : Member(plan, "instantsToRollback")) {
      undoing_.insert(TextOf(Member(target, "commitTime")));
    }
    const std::string time = TextOf(Member(Member(plan, "instantToRollback"), "commitTime"));
    const TimelineEntry* target = FindWrite(time);
    if (Member(plan, kUndoesCommitField) == true || (target != nullptr && target->is_pending())) {
      undoing_.insert(time);
    }
  }
  for (TimelineEntry& entry : entries_) {
    if (!entry.metadata || !IsBeingUndone(TimeOf(entry))) continue;
    entry.metadata = nullptr;
    entry.instant.state = InstantState::kInflight;
  }
  return Status::OK();
}

absl::TimeZone Timeline::zone() const {
  return config_.utc_timeline ? absl::UTCTimeZone() : absl::LocalTimeZone();
}

const TimelineEntry* Timeline::FindWrite(std::string_view time) const {
  const auto found = std::ranges::lower_bound(entries_, time, std::less<>(), TimeOf);
  const bool is_it = found != entries_.end() && TimeOf(*found) == time && IsWrite(found->instant);
  return is_it ? &*found : nullptr;
}

bool Timeline::IsCommitted(std::string_view time) const {
  const TimelineEntry* entry = FindWrite(time);
  return entry != nullptr ? entry->metadata != nullptr : time < first_write_;
}

Result<std::string> Timeline::CompletionTime(const std::string& time) const {
  const auto completion_of = [](const TimelineEntry& entry) {
    return entry.metadata ? entry.metadata->CompletionOf(entry.instant)
                          : entry.instant.completion_time;
  };
  if (const TimelineEntry* entry = FindWrite(time)) {
    return std::max(time, completion_of(*entry));
  }
  if (!store_->KnownCompletion(time)) {
    ARROW_ASSIGN_OR_RAISE(
        const auto archived,
        ReadArchive(*store_, config_, /*with_metadata=*/!config_.has_completion_times, time));
    store_->RememberCompletion(time, "");
    for (const TimelineEntry& entry : archived) {
      if (IsWrite(entry.instant))
        store_->RememberCompletion(entry.instant.time, completion_of(entry));
    }
  }
  return std::max(time, store_->KnownCompletion(time).value_or(""));
}

Result<const std::vector<TimelineEntry>*> Timeline::Archived() const {
  const std::lock_guard lock(mutex_);
  if (!archived_) {
    ARROW_ASSIGN_OR_RAISE(archived_, ReadArchive(*store_, config_, /*with_metadata=*/true));
    // An archival may have copied instants and not yet removed them, or have run since the listing.
    std::erase_if(*archived_, [this](const TimelineEntry& entry) {
      return files_.contains(IdentityOf(entry.instant)) ||
             (!latest_time_.empty() && TimeOf(entry) > latest_time_);
    });
  }
  return &*archived_;
}

Result<std::vector<TimelineEntry>> Timeline::LatestArchivedWrites(
    const std::string& until, const std::function<bool(const CommitMetadata&)>& is_enough) const {
  // An archival may have run since the listing, so the bound is put just before the active writes.
  std::string last = until;
  if (!first_write_.empty() && until >= first_write_) {
    last = first_write_;
    --last.back();
  }
  ARROW_ASSIGN_OR_RAISE(auto writes, ReadArchivedWritesUntil(*store_, config_, last, is_enough));
  std::erase_if(writes, [this](const TimelineEntry& entry) {
    return files_.contains(IdentityOf(entry.instant));
  });
  return writes;
}

Result<std::map<GroupId, Instant>> Timeline::ReadPlannedGroups() const {
  std::map<GroupId, Instant> groups;
  for (const TimelineEntry& entry : entries_) {
    const std::string& action = entry.instant.action;
    if (entry.metadata || !IsWrite(entry.instant) || action == "commit" ||
        action == "deltacommit") {
      continue;
    }
    ARROW_ASSIGN_OR_RAISE(const Json plan, ReadPlan(entry.instant));
    const auto add = [&](const Json& slices) {
      for (const Json& slice : slices) {
        groups[{TextOf(Member(slice, "partitionPath")), TextOf(Member(slice, "fileId"))}] =
            entry.instant;
      }
    };
    add(Member(plan, "operations"));
    for (const Json& group : Member(Member(plan, "clusteringPlan"), "inputGroups")) {
      add(Member(group, "slices"));
    }
  }
  return groups;
}

std::vector<Instant> Timeline::FilesOf(const Instant& instant) const {
  const auto found = files_.find(IdentityOf(instant));
  return found == files_.end() ? std::vector<Instant>() : found->second;
}

std::string Timeline::PathOf(const Instant& file) const {
  return store_->PathOf(JoinPath(config_.timeline_folder, InstantFileName(file)));
}

Result<Json> Timeline::ReadAvro(const Instant& file) const {
  ARROW_ASSIGN_OR_RAISE(const auto content, store_->storage().ReadIfPresent(PathOf(file)));
  if (!content || content->empty()) return Json();
  return At(ReadAvroContainer(*content), PathOf(file));
}

Result<Json> Timeline::ReadPlan(const Instant& instant) const {
  const std::vector<Instant> files = FilesOf(instant);
  if (files.empty() || files[0].state != InstantState::kRequested) return Json();
  return ReadAvro(files[0]);
}

const TimelineEntry* Timeline::LatestClean() const {
  for (const TimelineEntry& entry : entries_ | std::views::reverse) {
    if (entry.instant.action == "clean") return &entry;
  }
  return nullptr;
}

Result<CleanPlan> Timeline::ReadLatestCleanPlan() const {
  const TimelineEntry* clean = LatestClean();
  return clean != nullptr ? ReadCleanPlan(clean->instant) : CleanPlan();
}

Result<CleanPlan> Timeline::ReadCleanPlan(const Instant& clean) const {
  ARROW_ASSIGN_OR_RAISE(const Json json, ReadPlan(clean));
  CleanPlan plan{TextOf(Member(Member(json, "earliestInstantToRetain"), "timestamp")),
                 TextOf(Member(json, "lastCompletedCommitTimestamp")),
                 TextOf(Member(json, "policy"))};
  // Only the names count: the table may have been moved or copied since.
  for (const char* field : {"filesToBeDeletedPerPartition", "filePathsToBeDeletedPerPartition"}) {
    for (const auto& [partition, files] : Member(json, field).items()) {
      for (const Json& file : files) {
        const std::string path = TextOf(file.is_string() ? file : Member(file, "filePath"));
        plan.files[partition].push_back(path.substr(path.rfind('/') + 1));
      }
    }
  }
  return plan;
}

}  // namespace cowl
