#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/status.h"

namespace cowl {

/// How the services and the Hive sync that follow a table's commits are doing. Their failures stop
/// no commit, so a job shows them instead. Thread-safe.
class UpkeepHealth {
 public:
  struct Summary {
    /// Adds another table's.
    void Add(const Summary& other);

    int64_t service_failures = 0;
    /// One for each service whose last try failed.
    std::vector<std::string> service_errors;
    int64_t sync_failures = 0;
    bool is_sync_behind = false;
    bool is_view_behind = false;
  };

  /// `service` names it and its table, for people.
  void NoteService(const std::string& service, const Status& result);
  void NoteSync(bool has_succeeded);
  void NoteView(bool has_succeeded);
  Summary Summarize() const;

 private:
  mutable std::mutex mutex_;
  /// Its `service_errors` are kept in `errors_`.
  Summary counts_;
  std::map<std::string, std::string> errors_;
};

}  // namespace cowl
