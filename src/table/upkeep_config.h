#pragma once

#include <string>
#include <vector>

#include <absl/time/time.h>

#include "base/status.h"
#include "format/properties.h"

namespace cowl {

struct CompactionConfig {
  enum Trigger { kCommits, kCommitsSincePlan, kTime, kCommitsAndTime, kCommitsOrTime };

  bool plans = true;
  bool runs = true;
  /// No trigger was given, so groups whose logs are not yet worth a rewrite are left for later.
  bool weighs_cost = true;
  Trigger trigger = kCommits;
  int64_t commits = 5;
  absl::Duration interval = absl::Hours(1);
  /// It bounds how stale a reader of base files is, whatever the trigger.
  absl::Duration most_log_age = absl::Hours(24);
};

struct CleaningConfig {
  bool automatic = true;
  /// Hudi's name for it.
  std::string policy;
  /// Snapshots stay readable if they are among this many, or were current within `window`.
  int64_t commits = 10;
  absl::Duration window = absl::Hours(1);
  /// If not 0, each file group keeps this many versions instead.
  int64_t versions = 0;
};

struct ArchivalConfig {
  bool automatic = true;
  int64_t min_commits = 20;
  int64_t max_commits = 30;
};

struct ClusteringConfig {
  /// 0 unless it is automatic.
  int64_t every_commits = 0;
  std::vector<std::string> sort_columns;
};

struct UpkeepConfig {
  /// Takes canonical options.
  static Result<UpkeepConfig> Parse(const Properties& options);

  CompactionConfig compaction;
  CleaningConfig cleaning;
  ArchivalConfig archival;
  ClusteringConfig clustering;
  absl::Duration view_interval = absl::Minutes(1);
};

struct LockConfig {
  static LockConfig Parse(const Properties& options);

  /// Beside Hudi's two usual ones, or empty.
  std::string folder;
  absl::Duration expiry = absl::Minutes(1);
  absl::Duration javas_expiry = absl::InfiniteDuration();
  absl::Duration wait = absl::Minutes(2);
  int64_t conflict_retries = 20;
};

}  // namespace cowl
