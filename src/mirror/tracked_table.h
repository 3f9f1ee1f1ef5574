#pragma once

#include <absl/container/flat_hash_map.h>

#include "mirror/judge.h"
#include "mirror/lake_table.h"

namespace cowl::mirror {

/// A table of a running mirror. For the mirror's own thread.
class TrackedTable {
 public:
  enum Phase { kWaiting, kLoading, kStreaming, kPaused, kGone };

  TrackedTable(const Plan& plan, const std::string& name)
      : lake{name},
        load_retries(plan.context().MakeBackoff(absl::Milliseconds(250), absl::Seconds(4))),
        plan_(plan) {}

  /// Reads where it stands. `sources` choose its rule.
  Status Open(const std::vector<SourceName>& sources, const Json& entry);
  bool is_open() const { return rule_ != nullptr; }
  void Adopt(LakeTable table, const Upstream& upstream);

  /// Asks for an exam if its sources are not what its record says. `end` is past the survey.
  void Compare(const Listing& listing, uint64_t end);
  /// Needs all of its changes to be committed. `end` is from before the last survey.
  Status Examine(Upstream& upstream, uint64_t end);
  /// In place of a snapshot.
  Status StartAt(const Json& place, Upstream& upstream);

  /// A change that was read at that offset. It may stop following.
  Status Accept(RowChange change, uint64_t at);
  /// Drops what it has not committed, until the log is read again from its place.
  void Detach();
  Status Attach();
  /// For when its record has other columns.
  void ForgetLayouts() { checked_.clear(); }

  bool has_changes() const { return !drifts.empty() || (lane && !lane->empty()); }
  bool is_idle() const { return is_followed && !is_committing && !has_changes(); }
  /// Its record as it would be after all that the follower has given.
  Record RecordAt(const LogFollower& follower) const;
  Status MakeLane();
  Status StartUpkeep();

  LakeTable lake;
  /// As of the last survey.
  std::vector<SourceName> listed;
  Phase phase = kWaiting;
  /// The last, which a retry may have got over.
  std::string error;
  bool is_lost = false;

  /// The earliest of its record's places. 0 if it has none.
  uint64_t offset = 0;
  /// It has all changes before this one, though its record may say less.
  uint64_t reached = 0;
  bool is_followed = false;
  bool is_committing = false;
  bool needs_exam = true;
  /// The log's end when a source was first missed, or 0.
  uint64_t gone_at = 0;
  bool resyncs = false;
  /// The files that ask for that.
  std::vector<std::string> requests;
  absl::Time next_try;
  Backoff load_retries;

  /// Since its last commit.
  Drifts drifts;
  std::unique_ptr<Lane> lane;
  std::shared_ptr<BackgroundUpkeep> upkeep;

  /// As in Exam.
  bool IsCaughtUp() const;

 private:
  Status CheckLayout(const LayoutPtr& layout, uint64_t at);
  Status Store(Record next);

  const Plan& plan_;
  const Rule* rule_ = nullptr;
  /// The record knows of all schema changes before this offset.
  uint64_t examined_ = 0;
  absl::flat_hash_map<const RowLayout*, std::weak_ptr<const RowLayout>> checked_;
};

using TrackedTables = std::map<std::string, TrackedTable>;

}  // namespace cowl::mirror
