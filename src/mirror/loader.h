#pragma once

#include "mirror/lake_table.h"

namespace cowl::mirror {

/// A table on its way through a snapshot.
struct Load {
  LakeTable table;
  /// As in Exam.
  bool resyncs = false;
  bool is_caught_up = false;
  std::shared_ptr<BackgroundUpkeep> upkeep;

  /// It IsSourceChanged if its sources changed meanwhile.
  Status result;
  /// The last.
  CommitResult commit;
  int64_t commits = 0;
  /// Its counts are of all commits.
  Parcel sum;
};

struct LoadHooks {
  std::function<bool()> is_stopping;
  /// With the rows that have been read and not committed.
  std::function<void(const std::string& table, int64_t rows)> on_progress = [](auto&, auto) {};
  /// Once for each, whatever happens.
  std::function<void(Load)> on_done;
};

/// Gives the tables what they lack of their sources, from one cut, over connections of its own. A
/// table that is built anew changes in one commit.
void LoadTables(const Plan& plan, std::vector<Load> loads, const LoadHooks& hooks);

}  // namespace cowl::mirror
