#include "table/timeline.h"

#include <algorithm>
#include <set>

#include "format/avro_container.h"
#include "format/file_names.h"
#include "table/archive.h"

namespace cowl {
namespace {

const std::string& TimeOf(const TimelineEntry& entry) { return entry.instant.time; }

}  // namespace

bool IsWrite(const Instant& instant) {
  const std::string& action = instant.action;
  return action == "commit" || action == "deltacommit" || action == "replacecommit" ||
         action == "compaction" || action == "logcompaction" || action == "clustering";
}

Result<std::shared_ptr<const Timeline>> Timeline::Load(std::shared_ptr<const TableStore> store,
                                                       const TableConfig& config) {
  ARROW_ASSIGN_OR_RAISE(const auto files,
                        store->storage().List(store->PathOf(config.timeline_folder)));
  // A write changes its action's name on completing, so all writes of one time are one instant.
  std::map<std::pair<std::string, std::string>, Instant> furthest;
  std::set<std::string> savepoints;
  for (const FileEntry& file : files) {
    const std::optional<Instant> instant = ParseInstantFileName(file.name);
    if (!instant) continue;
    if (instant->action == "savepoint") savepoints.insert(instant->time);
    const auto [known, added] =
        furthest.try_emplace({instant->time, IsWrite(*instant) ? "" : instant->action}, *instant);
    if (instant->state > known->second.state) known->second = *instant;
  }
  auto timeline = std::make_shared<Timeline>();
  for (auto& [key, instant] : furthest) {
    timeline->latest_time_ =
        std::max({timeline->latest_time_, instant.time, instant.completion_time});
    TimelineEntry entry{instant};
    if (IsWrite(instant) && instant.state == InstantState::kCompleted) {
      ARROW_ASSIGN_OR_RAISE(entry.metadata, store->ReadCommit(JoinPath(config.timeline_folder,
                                                                       InstantFileName(instant))));
    }
    // Archival passes over savepointed commits, so they do not mark where it stopped.
    if (IsWrite(instant) && timeline->first_write_.empty() && !savepoints.contains(instant.time)) {
      timeline->first_write_ = instant.time;
    }
    timeline->entries_.push_back(std::move(entry));
  }
  if (timeline->first_write_.empty() && !savepoints.empty()) {
    timeline->first_write_ = *savepoints.begin();
  }
  timeline->store_ = std::move(store);
  timeline->config_ = config;
  return timeline;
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
  const TimelineEntry* entry = FindWrite(time);
  if (entry == nullptr) {
    ARROW_ASSIGN_OR_RAISE(const auto* archived, Archived(/*with_metadata=*/false));
    const auto found = std::ranges::lower_bound(*archived, time, {}, TimeOf);
    if (found != archived->end() && TimeOf(*found) == time) entry = &*found;
  }
  return entry == nullptr ? time : std::max(time, entry->instant.completion_time);
}

Result<const std::vector<TimelineEntry>*> Timeline::Archived(bool with_metadata) const {
  const std::lock_guard lock(mutex_);
  auto& archived = archived_[with_metadata];
  if (!archived) {
    ARROW_ASSIGN_OR_RAISE(archived, ReadArchive(*store_, config_, with_metadata));
    // An archival that died may have copied instants without removing them.
    std::erase_if(*archived, [this](const TimelineEntry& entry) {
      return std::ranges::binary_search(entries_, TimeOf(entry), {}, TimeOf);
    });
  }
  return &*archived;
}

Result<std::map<GroupId, Instant>> Timeline::ReadPlannedGroups() const {
  std::map<GroupId, Instant> groups;
  for (const TimelineEntry& entry : entries_) {
    const std::string& action = entry.instant.action;
    if (entry.metadata || !IsWrite(entry.instant) || action == "commit" ||
        action == "deltacommit") {
      continue;
    }
    const Instant requested{entry.instant.time, "", action, InstantState::kRequested};
    const Result<Json> plan = ReadAvro(requested);
    if (plan.status().IsIOError()) continue;  // Rolled back since the listing.
    ARROW_RETURN_NOT_OK(plan);
    const auto add = [&](const Json& slices) {
      for (const Json& slice : slices) {
        groups[{TextOf(Member(slice, "partitionPath")), TextOf(Member(slice, "fileId"))}] =
            requested;
      }
    };
    add(Member(*plan, "operations"));
    for (const Json& group : Member(Member(*plan, "clusteringPlan"), "inputGroups")) {
      add(Member(group, "slices"));
    }
  }
  return groups;
}

Result<Json> Timeline::ReadAvro(const Instant& instant) const {
  const std::string path =
      store_->PathOf(JoinPath(config_.timeline_folder, InstantFileName(instant)));
  ARROW_ASSIGN_OR_RAISE(const std::string content, store_->storage().Read(path));
  if (content.empty()) return Json();
  return At(ReadAvroContainer(content), path);
}

}  // namespace cowl
