// Whether cleaning has left a snapshot whole. A reader gets all of it or an error, never a part.

#include <ranges>

#include <absl/strings/str_cat.h>

#include "table/positions.h"
#include "table/snapshot.h"

namespace cowl {
namespace {

Status Cleaned(const std::string& table, const std::string& wanted, const std::string& earliest) {
  return Status::Invalid(table, " cannot be read as of ", wanted,
                         ", as cleaning has removed those files; the earliest instant still "
                         "readable is ",
                         earliest);
}

bool GivesSchema(const CommitMetadata& commit) {
  return !commit.is_service() && GetOr(commit.extra, "schema").starts_with('{');
}

}  // namespace

// Only the whole history tells which files a snapshot needs, once cleaning may have reached it.
// Until then its files are all there, and the commit that gives its schema is enough.
Result<std::vector<TimelineEntry>> Snapshot::NeededOfArchive() const {
  // The time 0 stands for the empty table, from which changes begin.
  if (as_of_.empty() || as_of_.starts_with('0')) return std::vector<TimelineEntry>();
  ARROW_ASSIGN_OR_RAISE(const bool may_be_cleaned, MayBeCleaned());
  if (!may_be_cleaned) {
    if (as_of_ >= timeline_->first_write()) return std::vector<TimelineEntry>();
    ARROW_ASSIGN_OR_RAISE(auto latest, timeline_->LatestArchivedWrites(as_of_, GivesSchema));
    // Some of Java's releases delete files without a clean.
    if (!latest.empty() && IsCowlsCommit(*latest.front().metadata)) return latest;
  }
  ARROW_ASSIGN_OR_RAISE(const auto* all, timeline_->Archived());
  return *all;
}

Result<bool> Snapshot::MayBeCleaned() const {
  for (const TimelineEntry& entry : timeline_->entries() | std::views::reverse) {
    if (entry.instant.time < as_of_) break;
    if (entry.instant.action != "clean") continue;
    ARROW_ASSIGN_OR_RAISE(const CleanPlan plan, timeline_->ReadCleanPlan(entry.instant));
    if (plan.earliest_retained.empty() || plan.earliest_retained > as_of_) return true;
  }
  return false;
}

// A missing file is otherwise found by its commit's record, which a pruned archive may have lost.
Status Snapshot::CheckNotCleaned() const {
  const std::string last = commits_.empty() ? "" : commits_.back().instant.time;
  std::string retained;
  for (const TimelineEntry& entry : timeline_->entries()) {
    const Instant& instant = entry.instant;
    if (instant.action == "savepoint" && instant.time == last) return Status::OK();
    if (instant.action != "clean" || entry.is_pending() || instant.time < as_of_) continue;
    ARROW_ASSIGN_OR_RAISE(const Json clean, timeline_->ReadAvro(instant));
    // Java's empty cleans say nothing of what is gone. Cowl's record no time, and restate the last.
    if (IntegerOf(Member(clean, "totalFilesDeleted")) == 0 &&
        IntegerOf(Member(clean, "timeTakenInMillis")) > 0)
      continue;
    retained = std::max(retained, TextOf(Member(clean, "earliestCommitToRetain")));
  }
  return as_of_ < retained ? Cleaned(store_->path(), as_of_, retained) : Status::OK();
}

Status Snapshot::MissingFile(const std::string& path, const std::string& time) const {
  if (!probing_) {
    ARROW_RETURN_NOT_OK(CheckNotOvertaken());
    if (!as_of_.empty()) {
      ARROW_ASSIGN_OR_RAISE(const std::string earliest, EarliestReadable(as_of_));
      if (!earliest.empty()) return Cleaned(store_->path(), as_of_, earliest);
    }
  }
  return Damaged(path, " is missing, though commit ", time, " wrote it");
}

Result<std::string> Snapshot::EarliestReadable(const std::string& after) const {
  Snapshot probe = Unresolved();
  probe.probing_ = true;
  ARROW_ASSIGN_OR_RAISE(const auto whole, probe.WithArchive());
  const auto earliest = std::ranges::partition_point(whole->commits_, [&](const auto& commit) {
    if (commit.instant.time <= after) return true;
    const auto then = probe.AsOf(commit.instant.time);
    return !then.ok() || !(*then)->AllSlices().ok();
  });
  return earliest == whole->commits_.end() ? "" : earliest->instant.time;
}

// A deleted file was needed unless a base file that this snapshot sees had superseded it.
Result<bool> Snapshot::NeedsAny(const FilesByPartition& deleted) const {
  for (const auto& [partition, names] : deleted) {
    ARROW_ASSIGN_OR_RAISE(auto groups, ListGroups(partition));
    for (const std::string& name : names) {
      const std::optional<DataFileName> file = DataFileName::Parse(name);
      if (!file || !IsVisible(file->instant) || ReplacedAt({partition, file->file_id}) ||
          file->write_token == DataFile::kReplacedToken)
        continue;
      const auto supersedes = [&](const DataFile& other) {
        return !other.is_log() && other.instant > file->instant && IsVisible(other.instant);
      };
      if (std::ranges::none_of(groups[file->file_id], supersedes)) return true;
    }
  }
  return false;
}

Result<bool> Snapshot::IsOvertaken(const Timeline& now) const {
  if (commits_.empty()) return false;
  const std::string& last = commits_.back().instant.time;
  if (!now.IsCommitted(last)) return true;
  // Cleans that were made since may be archived, and then the latest speaks for them.
  if (now.first_write() > timeline_->latest_time() && now.LatestClean() != nullptr) {
    ARROW_ASSIGN_OR_RAISE(const CleanPlan latest, now.ReadLatestCleanPlan());
    if (latest.earliest_retained.empty() || latest.earliest_retained > last) return true;
  }
  for (const TimelineEntry& entry : now.entries()) {
    if (entry.instant.action != "clean") continue;
    const std::vector<Instant> known = timeline_->FilesOf(entry.instant);
    if (!known.empty() && known.back().state == InstantState::kCompleted) continue;
    ARROW_ASSIGN_OR_RAISE(const CleanPlan plan, now.ReadCleanPlan(entry.instant));
    ARROW_ASSIGN_OR_RAISE(const bool needs, NeedsAny(plan.files));
    if (needs) return true;
  }
  return false;
}

Status Snapshot::CheckNotOvertaken() const {
  ARROW_ASSIGN_OR_RAISE(const auto now, Load(store_));
  ARROW_ASSIGN_OR_RAISE(const bool overtaken, IsOvertaken(now->timeline()));
  if (!overtaken) return Status::OK();
  const std::string& time = commits_.back().instant.time;
  if (!now->timeline().IsCommitted(time)) {
    return CommitConflict(absl::StrCat(store_->path(), ": commit ", time,
                                       " was rolled back while it was being read; run it again"));
  }
  ARROW_ASSIGN_OR_RAISE(const std::string earliest, now->EarliestReadable(time));
  const Status cleaned = Cleaned(store_->path(), as_of_.empty() ? time : as_of_, earliest);
  return as_of_.empty() ? CommitConflict(cleaned.message() + "; run it again") : cleaned;
}

Result<std::shared_ptr<arrow::io::RandomAccessFile>> Snapshot::Open(const DataFile& file) const {
  auto input = store_->storage().OpenData(file.path, file.size);
  if (input.ok() || IsUnavailable(input.status())) return input;
  ARROW_RETURN_NOT_OK(CheckNotOvertaken());
  ARROW_ASSIGN_OR_RAISE(const auto found, store_->storage().Stat(file.path));
  if (!found) return MissingFile(file.path, file.Writer());
  return Status::IOError(input.status().message());
}

}  // namespace cowl
