#pragma once

#include <future>

#include "mirror/loader.h"
#include "mirror/progress.h"

namespace cowl::mirror {

/// The tables of a running mirror: finds them, examines them, has them loaded, and deals with their
/// errors. An error of its methods ends the connection's use. For the mirror's own thread.
class Roster {
 public:
  Roster(const Plan& plan, Upstream& upstream, ProgressBoard& board, Json entries,
         std::function<bool()> is_stopping)
      : entries(std::move(entries)),
        plan_(plan),
        upstream_(upstream),
        board_(board),
        is_stopping_(std::move(is_stopping)) {}
  ~Roster() { StopLoading(); }

  /// Adds the tables that are new, and finds those that need an exam.
  Status Survey();
  /// Those that have never been committed to take no snapshot.
  Status StartAllAt(const Json& place);
  Descriptions DescribeAll();

  bool NeedsExams() const;
  /// Needs all changes to be committed.
  Status ExamineAll();
  Status TakeRequests();

  /// Takes back the tables that are loaded, and hands over those that wait.
  Status TendLoads();
  void StopLoading();
  bool is_loading() const { return loading_.valid(); }
  bool Has(TrackedTable::Phase phase) const;

  /// Pauses or resyncs the table, or sets `failure`. Returns an error that is not the table's own.
  Status Blame(TrackedTable& table, const Status& status);
  /// Like Blame, but an error that IsRestart is no failure: the table waits for the log to reopen.
  Status BlameLane(TrackedTable& table, const Status& status);
  /// For after the status has been stored, where their makers then look.
  Status RemoveAnsweredRequests();

  TrackedTables tables;
  /// The checkpoint's, with those of tables that are no longer selected.
  Json entries;
  /// A table's error that ends the job.
  Status failure;
  /// A phase has changed.
  bool has_news = true;

 private:
  void KeepUnfollowable(Groups& groups);
  Status OpenNew(const std::vector<TrackedTable*>& added);
  Status CheckReplay(const TrackedTable& table, std::map<std::string, Status>& known);
  Status TakeBack(Load load);
  void Answer(TrackedTable& table);

  const Plan& plan_;
  Upstream& upstream_;
  ProgressBoard& board_;
  const std::function<bool()> is_stopping_;
  bool has_surveyed_ = false;
  /// The log's, before the last survey.
  uint64_t end_ = 0;
  std::vector<std::string> answered_;

  std::atomic<bool> stops_loading_ = false;
  std::mutex mutex_;
  std::vector<Load> loaded_;
  std::future<void> loading_;
};

/// Trying again from the lake's last commits may work.
bool IsPassing(const Status& status);

}  // namespace cowl::mirror
