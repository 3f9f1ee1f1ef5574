#pragma once

#include "cdc/table_audit.h"
#include "cdc/table_set.h"

namespace cowl {

/// Takes a job's tables through comparisons with their sources, one range at a time. A table that
/// is in doubt comes first, and is read at full speed. The others take turns within the audit's
/// share of the time. It is for the job's thread, at boundaries.
class Auditor {
 public:
  Auditor(StreamJob& job, const CaptureOptions& options, Database& database, TableSet& tables);

  /// `boundary` is the log's offset. A job that `is_behind` begins nothing but what is in doubt.
  Status Advance(uint64_t boundary, bool is_behind);

  bool awaits_commit() const { return audit_ ? audit_->awaits_commit() : pass_ && pass_->mends; }
  /// Comes before each round of commits, and may add repairs to it.
  Status NoteCommit();

  /// Whether a drain to that offset has comparisons left to wait for.
  bool HasWork(uint64_t horizon) const;

 private:
  /// What is known of one table's comparisons.
  struct Turns {
    absl::Time next_audit;
    absl::Time next_mending;
    bool has_been_audited = false;
    /// The log's offset when the last whole mending began.
    uint64_t mended_from = 0;
  };
  /// One way through all of a table's ranges.
  struct Pass {
    CapturedTable* table;
    /// It is for a doubt, and not a turn of the audit's.
    bool mends;
    int64_t doubts;
    uint64_t began_at;
    ChunkBound cursor;
    absl::Duration took;
    int64_t lake_rows = 0;
    int64_t deleted_rows = 0;
    bool is_unsure = false;
    /// For a doubt: an offset past its cause. The table must have committed the log up to there.
    std::optional<uint64_t> log_end;
  };

  absl::Time Now() const { return job_.context().Now(); }
  bool is_auditing() const { return options_.config.audit_percent > 0; }
  absl::Duration RestAfter(absl::Duration work) const;
  bool CanCompare(const CapturedTable& table) const;
  void ChoosePass(uint64_t boundary, bool is_behind);
  Status Work(uint64_t boundary);
  Status BeginRange();
  Status EndRange();
  Status CheckRepair(const Comparison& found);
  void EndPass();
  /// Gives up the pass. Returns an error that is the job's.
  Status Abandon(const Status& status);

  StreamJob& job_;
  const CaptureOptions& options_;
  Database& database_;
  TableSet& tables_;
  std::map<std::string, Turns> turns_;
  /// No audit reads before this.
  absl::Time next_read_;
  Backoff retries_;

  std::optional<Pass> pass_;
  std::unique_ptr<PresentReader> reader_;
  std::unique_ptr<TableAudit> audit_;
};

}  // namespace cowl
