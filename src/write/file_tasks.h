#pragma once

#include "base/tasks.h"
#include "write/base_sink.h"
#include "write/write_plan.h"

namespace cowl {

using Tasks = std::vector<TaskGroup::Task>;

/// Frees each task's rows as it ends.
Status RunTasks(Context& context, std::string_view stage, Tasks tasks);

/// The columns that a copied row keeps: its new file supplies the partition path and the name.
SchemaPtr CopiedColumns(const WriteContext& context);
StampedRows AsCopied(const WriteContext& context, const arrow::RecordBatch& rows);

/// Tasks that add staged rows to a sink, about a row group each. They leave it open.
Tasks AppendTasks(WriteContext& context, const std::shared_ptr<BaseSink>& sink, Pieces rows);

/// The same tasks, of which the last to end finishes the sink.
Tasks ThenFinish(Tasks tasks, const std::shared_ptr<BaseSink>& sink);

/// Gives each group a new base file.
Status RewriteGroups(PendingCommit& commit, std::deque<GroupPlan>& groups, std::string_view stage);

/// Tasks that carry out a group's plan, with a new base file or a log. None if it is untouched.
Tasks GroupTasks(WriteContext& context, GroupPlan& group);

/// Moves new keys of a partition bucket into its bucket's group, or into small groups while they
/// have room.
Status FillGroups(GroupPlans& groups, const PartitionBucket& partition_bucket, Pieces& inserts);

}  // namespace cowl
