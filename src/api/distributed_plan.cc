#include "api/distributed_plan.h"

namespace cowl {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WriteStat, partition, file_id, file_name, previous_commit, rows,
                                   inserts, updates, deletes, bytes, file_size, log_version,
                                   log_offset, base_file, earlier_logs, change_log, change_log_size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DistributedPlan, time, operation, routing, slots, schema,
                                   changes_schema, inferred_buckets, is_global, schema_before,
                                   pending_before)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TaskReport, time, tasks, rows, stats, partitions)

std::string DistributedPlan::ToString() const { return ToText(*this); }

Result<DistributedPlan> DistributedPlan::Parse(const std::string& text) {
  return At(ParseJsonAs<DistributedPlan>(text), "the plan is not of this release of Cowl");
}

std::string TaskReport::ToString() const { return ToText(*this); }

Result<TaskReport> TaskReport::Parse(const std::string& text) {
  return At(ParseJsonAs<TaskReport>(text), "a task's report is not of this release of Cowl");
}

}  // namespace cowl
