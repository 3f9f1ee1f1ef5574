#pragma once

#include "write/slot_router.h"

// What passes between the leader of a distributed write and its tasks.
namespace cowl {

struct DistributedPlan {
  std::string time;
  Operation operation = Operation::kUpsert;
  Routing routing = Routing::kNone;
  /// 0 if it is detached.
  int32_t slots = 0;
  /// The table's with the write's changes, as Avro.
  std::string schema;
  bool changes_schema = false;
  /// What the leader's look at the stored keys has told, or 0.
  int inferred_buckets = 0;
  /// Keys are looked for in all partitions.
  bool is_global = false;

  /// These let a detached write tell what has happened since it began.
  std::string schema_before;
  std::vector<std::string> pending_before;

  std::string ToString() const;
  static Result<DistributedPlan> Parse(const std::string& text);
};

struct TaskReport {
  std::string time;
  /// The numbers of the WriteTasks that it ran.
  std::vector<int64_t> tasks;
  int64_t rows = 0;
  std::vector<WriteStat> stats;
  std::set<std::string> partitions;

  std::string ToString() const;
  static Result<TaskReport> Parse(const std::string& text);
};

}  // namespace cowl
