#pragma once

#include <map>
#include <mutex>

#include "sql/engine/engine.h"

namespace cowl {

/// What the functions of Flink and Spark share with the session that runs them.
class FunctionState {
 public:
  /// Spark's `spark.sql.legacy.timeParserPolicy`.
  enum TimeParser { kException, kLegacy, kCorrected };

  /// A stream has no end at which to report, so it reports as its counts grow.
  FunctionState(std::shared_ptr<Runtime> runtime, bool is_endless)
      : runtime_(std::move(runtime)), is_endless_(is_endless) {}

  /// Counts texts that gave null because they are not in the given form.
  void CountUnreadable(const std::string& form, int64_t count);
  /// Gives a notice of what has been counted since the last call.
  void Report();

  int64_t Now() const { return absl::ToUnixMicros(runtime_->context().clock->Now()); }

  TimeParser time_parser = kException;
  /// Calls of kMarkFunction stay in the plan. Otherwise they become their values.
  bool keeps_marks = false;
  /// Called on binding a mark that has a meaning only in a query that keeps state.
  std::function<void()> on_stateful_mark = [] {};

 private:
  const std::shared_ptr<Runtime> runtime_;
  const bool is_endless_;
  std::mutex mutex_;
  std::map<std::string, int64_t> unreadable_;
};

/// Adds what SQL that was translated from an engine's dialect calls.
void RegisterEngineFunctions(Engine& engine, const std::shared_ptr<FunctionState>& state);

}  // namespace cowl
