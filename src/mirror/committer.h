#pragma once

#include "mirror/roster.h"

namespace cowl::mirror {

/// Commits the tables that have changes, several at once, while the log is read on. For the
/// mirror's own thread. The roster must outlive it.
class Committer {
 public:
  Committer(const Plan& plan, const Upstream& upstream, Roster& roster, ProgressBoard& board)
      : plan_(plan), upstream_(upstream), roster_(roster), board_(board) {}

  /// For between transactions. It first waits for the last round.
  Status Begin(const LogFollower& follower);
  /// Takes in the round that is under way, if any.
  Status Finish();
  Status FinishIfOver();
  bool is_busy() const { return round_.valid(); }

 private:
  struct Commit {
    LakeTable table;
    Record next;
    SchemaPtr columns;
    Parcel parcel;
    Result<CommitResult> result = Status::Cancelled("interrupted");
    absl::Duration took;
  };

  Status Prepare(TrackedTable& table, const LogFollower& follower);

  const Plan& plan_;
  const Upstream& upstream_;
  Roster& roster_;
  ProgressBoard& board_;
  std::vector<Commit> commits_;
  std::future<Status> round_;
};

}  // namespace cowl::mirror
