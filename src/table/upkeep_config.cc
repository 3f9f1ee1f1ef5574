#include "table/upkeep_config.h"

#include <algorithm>
#include <array>

#include "table/options.h"

namespace cowl {
namespace {

using namespace option;

// Counts are added to, and made into durations.
int64_t Count(const Properties& options, const char* key, int64_t fallback) {
  return std::min<int64_t>(NumberOr(options, key, fallback), INT32_MAX);
}

absl::Duration DurationOr(const Properties& options, const char* key, absl::Duration fallback) {
  return absl::Milliseconds(NumberOr(options, key, absl::ToInt64Milliseconds(fallback)));
}

CompactionConfig ParseCompaction(const Properties& options) {
  CompactionConfig config;
  const std::array switches = {GetOr(options, kCompactInline), GetOr(options, kCompactAsync)};
  config.runs =
      std::ranges::count(switches, "true") > 0 || std::ranges::count(switches, "false") == 0;
  config.plans = GetOr(options, kCompactSchedule, config.runs ? "true" : "false") == "true";
  config.weighs_cost = !options.contains(kCompactTrigger) && !options.contains(kCompactCommits) &&
                       !options.contains(kCompactSeconds);
  const std::string trigger = GetOr(options, kCompactTrigger);
  if (trigger == "NUM_COMMITS_AFTER_LAST_REQUEST") {
    config.trigger = CompactionConfig::kCommitsSincePlan;
  }
  if (trigger == "TIME_ELAPSED") config.trigger = CompactionConfig::kTime;
  if (trigger == "NUM_AND_TIME") config.trigger = CompactionConfig::kCommitsAndTime;
  if (trigger == "NUM_OR_TIME") config.trigger = CompactionConfig::kCommitsOrTime;
  config.commits = Count(options, kCompactCommits, config.commits);
  config.interval = absl::Seconds(Count(options, kCompactSeconds, 3600));
  config.most_log_age = DurationOr(options, kMostLogAge, config.most_log_age);
  return config;
}

CleaningConfig ParseCleaning(const Properties& options) {
  CleaningConfig config;
  config.automatic = GetOr(options, kAutoClean) != "false";
  const char* implied = options.contains(kRetainCommits)    ? "KEEP_LATEST_COMMITS"
                        : options.contains(kRetainHours)    ? "KEEP_LATEST_BY_HOURS"
                        : options.contains(kRetainVersions) ? "KEEP_LATEST_FILE_VERSIONS"
                                                            : "KEEP_LATEST_COMMITS";
  config.policy = GetOr(options, kCleanPolicy, implied);
  if (config.policy == "KEEP_LATEST_FILE_VERSIONS") {
    config.versions = Count(options, kRetainVersions, 3);
    config.window = absl::ZeroDuration();
  } else if (config.policy == "KEEP_LATEST_BY_HOURS") {
    config.commits = 1;
    config.window = absl::Hours(Count(options, kRetainHours, 24));
  } else if (options.contains(kRetainCommits)) {
    config.commits = Count(options, kRetainCommits, 0);
    config.window = absl::ZeroDuration();
  }
  return config;
}

}  // namespace

Result<UpkeepConfig> UpkeepConfig::Parse(const Properties& options) {
  for (const char* key : {kRetainCommits, kRetainVersions, kKeepMin, kKeepMax, kClusterCommits}) {
    if (GetOr(options, key) == "0") return Status::Invalid(key, " must be at least 1");
  }
  UpkeepConfig config{ParseCompaction(options), ParseCleaning(options)};
  ArchivalConfig& archival = config.archival;
  archival.automatic = GetOr(options, kAutoArchive) != "false";
  const int64_t most = Count(options, kKeepMax, INT32_MAX);
  const int64_t usual = std::max<int64_t>(archival.min_commits, config.cleaning.commits);
  archival.min_commits = Count(options, kKeepMin, std::clamp<int64_t>(most * 2 / 3, 1, usual));
  archival.max_commits = Count(options, kKeepMax, archival.min_commits + 10);
  if (archival.max_commits < archival.min_commits) {
    return Status::Invalid(kKeepMax, " cannot be less than ", kKeepMin);
  }
  if (GetOr(options, kClusterInline) == "true") {
    config.clustering.every_commits = Count(options, kClusterCommits, 4);
  }
  // A trigger counts only the commits that are active.
  const int64_t counted = std::max(config.compaction.weighs_cost ? 0 : config.compaction.commits,
                                   config.clustering.every_commits);
  const int64_t more = std::max<int64_t>(counted - archival.min_commits, 0);
  archival.min_commits += more;
  archival.max_commits += more;
  config.view_interval = DurationOr(options, kIcebergInterval, config.view_interval);
  config.clustering.sort_columns = SplitList(GetOr(options, kClusterSort));
  return config;
}

LockConfig LockConfig::Parse(const Properties& options) {
  LockConfig config{.folder = GetOr(options, kLockPath)};
  const int64_t minutes = Count(options, kLockExpiry, 1);
  config.expiry = minutes == 0 ? absl::InfiniteDuration() : absl::Minutes(minutes);
  if (options.contains(kLockExpiry)) config.javas_expiry = config.expiry;
  config.wait = absl::Milliseconds(Count(options, kLockWait, 120'000));
  config.conflict_retries = Count(options, kConflictRetries, config.conflict_retries);
  return config;
}

}  // namespace cowl
