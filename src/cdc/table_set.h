#pragma once

#include "cdc/captured_table.h"

namespace cowl {

/// The tables of a job that reads a database: finds them, has their plans made, and has them
/// loaded. It is for the job's thread. An error of its methods ends the connection's use.
class TableSet {
 public:
  TableSet(StreamJob& job, const CaptureOptions& options, CapturePolicy& policy, Database& database,
           Committer& committer)
      : job_(job),
        options_(options),
        policy_(policy),
        database_(database),
        committer_(committer),
        loading_(job.context()) {}
  ~TableSet() { StopLoading(); }

  CapturedTables& tables() { return tables_; }
  const CapturedTables& tables() const { return tables_; }
  bool Has(TableState state) const;
  /// The error of the first table that is paused, with the table's name if the job is a mirror.
  Status FirstError() const;

  /// Adds the tables that are new, and finds those that need a plan.
  Status ListTables();
  /// The sources that can be described, of the last listing.
  TableDescriptions DescribeAll();

  bool NeedsPlans() const;
  /// All changes must have been committed.
  Status FollowPlans();

  /// Takes back the tables that are loaded, and hands over those that wait.
  Status AdvanceLoads();
  void StopLoading();
  bool is_loading() const { return loading_.is_started(); }

 private:
  Status OpenNew(Groups groups, const Listing& listing);

  StreamJob& job_;
  const CaptureOptions& options_;
  CapturePolicy& policy_;
  Database& database_;
  Committer& committer_;
  CapturedTables tables_;
  uint64_t log_end_before_listing_ = 0;

  std::atomic<bool> stops_loading_ = false;
  std::mutex mutex_;
  /// The loads that have ended, which the mutex guards.
  std::vector<Load> loaded_;
  BackgroundTask loading_;
};

}  // namespace cowl
