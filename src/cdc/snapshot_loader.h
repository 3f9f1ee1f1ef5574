#pragma once

#include "cdc/capture_policy.h"

namespace cowl {

/// A table on its way through a snapshot.
struct Load {
  std::string name;
  std::shared_ptr<TablePolicy> policy;
  /// The loader brings it up to date with each commit.
  StoredCheckpoint stored;
  /// As in SourceSchemas.
  bool resyncs = false;
  bool is_caught_up = false;
  /// The log has no more to say of these.
  AwaitedSources passed;
  /// The rows that have been read, which any thread may look at.
  std::shared_ptr<std::atomic<int64_t>> rows = std::make_shared<std::atomic<int64_t>>(0);

  /// It IsSourceChanged if the sources changed meanwhile.
  Status result;
  /// The instant of its last commit.
  std::string instant;
  /// It has written more rows than keys, and its key is not known to tell them apart.
  bool may_share_keys = false;
};

struct LoadHooks {
  /// As CapturePolicy::Group.
  std::function<Groups(const Listing&)> group;
  std::function<bool()> is_stopping;
  /// Called once for each load, whatever happens.
  std::function<void(Load)> on_done;
};

/// Gives the tables what they lack of their sources, over connections of its own.
///
/// Chunks may be read at different times, or in different runs, so a table's last commit also has
/// the log from before its first chunk to past its last. Whole row images make that a state which
/// the source really had. A table that is built anew changes in that one commit.
void LoadTables(StreamJob& job, const CaptureOptions& options, std::vector<Load> loads,
                const LoadHooks& hooks);

}  // namespace cowl
