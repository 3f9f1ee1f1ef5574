#include "services/clustering.h"

#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "format/meta_columns.h"
#include "read/slice_reader.h"
#include "read/sorter.h"
#include "services/effects.h"
#include "services/iceberg_sync.h"
#include "services/recovery.h"
#include "write/file_tasks.h"

namespace cowl {
namespace {

constexpr const char* kOwnPlanKey = "cowl.clustering";

// A new file closes when one more row group would not fit, so it may be only this full.
int64_t OutputFiles(const TableConfig& config, const std::vector<FileSlice>& slices) {
  int64_t bytes = 0;
  for (const FileSlice& slice : slices) bytes += slice.bytes();
  return 1 + bytes / (config.max_file_bytes / 4 * 3);
}

Json ClusteringRequest(const TableConfig& config, const ClusteringGroups& groups,
                       const std::vector<std::string>& sort_by) {
  Json plan = {{"version", 1},
               {"preserveHoodieMetadata", true},
               {"extraMetadata", {{kOwnPlanKey, "true"}}},
               {"strategy",
                {{"strategyClassName",
                  "org.apache.hudi.client.clustering.run.strategy."
                  "SparkSortAndSizeExecutionStrategy"},
                 {"strategyParams", Json::object()},
                 {"version", 1}}}};
  if (!sort_by.empty()) {
    plan["strategy"]["strategyParams"][option::kClusterSort] = absl::StrJoin(sort_by, ",");
  }
  for (const auto& [partition, slices] : groups) {
    Json group = {{"numOutputFileGroups", OutputFiles(config, slices)},
                  {"metrics", Json::object()},
                  {"version", 1}};
    for (const FileSlice& slice : slices) {
      Json info = {{"dataFilePath", slice.base ? slice.base->path : ""},
                   {"deltaFilePaths", Json::array()},
                   {"fileId", slice.file_id},
                   {"partitionPath", partition},
                   {"bootstrapFilePath", ""},
                   {"version", 1}};
      for (const DataFile& log : slice.logs) info["deltaFilePaths"].push_back(log.path);
      group["slices"].push_back(std::move(info));
    }
    plan["inputGroups"].push_back(std::move(group));
  }
  return {{"operationType", "CLUSTER"}, {"clusteringPlan", plan}, {"version", 1}};
}

Status CheckSortColumns(const Snapshot& snapshot, const std::vector<std::string>& sort_by) {
  const arrow::FieldVector& fields = snapshot.schema().data->fields();
  for (const std::string& name : sort_by) {
    const int index = FindField(fields, name);
    if (index < 0) {
      return Status::Invalid("the sort column `", name, "` is not among the columns (",
                             ListNames(fields), ")");
    }
    if (Comparable::Supports(*fields[index]->type())) continue;
    return Status::Invalid("`", name, "` cannot be a sort column, as its type is ",
                           fields[index]->type()->ToString());
  }
  return Status::OK();
}

Status MergeGroups(PendingCommit& commit, const ClusteringGroups& groups,
                   const std::vector<std::string>& sort_by) {
  const Snapshot& snapshot = *commit.snapshot();
  ARROW_ASSIGN_OR_RAISE(BaseFileLayout layout, LayoutOf(snapshot, snapshot.schema()));
  WriteContext context{commit.snapshot(), commit, std::move(layout), snapshot.schema().data};
  CommitMetadata metadata{.operation = "CLUSTER"};
  Tasks tasks;
  for (const auto& [partition, slices] : groups) {
    for (const FileSlice& slice : slices) metadata.replaced[partition].push_back(slice.file_id);
    tasks.emplace_back([&, inputs = &slices] {
      return MergeSlices(context, *inputs, sort_by,
                         *BaseSink::ForNewGroups(context, inputs->front().partition, 0));
    });
    // A sort takes all the memory there is.
    if (!sort_by.empty()) ARROW_RETURN_NOT_OK(std::exchange(tasks, {})[0]());
  }
  ARROW_RETURN_NOT_OK(RunTasks(snapshot.store().context(), "clustering", std::move(tasks)));
  return commit.Complete(std::move(metadata)).status();
}

Result<Effects> RunClustering(const std::shared_ptr<const TableStore>& store,
                              const std::vector<std::string>& sort_by, bool all) {
  // Writes to the planned groups fail while it runs, so writers on this host are made to wait.
  ARROW_ASSIGN_OR_RAISE(const auto turn, TakeTurn(*store));
  std::unique_ptr<PendingCommit> commit;
  ClusteringGroups groups;
  Effects effects;
  {
    ARROW_ASSIGN_OR_RAISE(LockedTable table, LockAndRecover(store));
    const Snapshot& snapshot = *table.snapshot();
    ARROW_RETURN_NOT_OK(CheckSortColumns(snapshot, sort_by));
    ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot.AllSlices());
    ARROW_ASSIGN_OR_RAISE(groups, ChooseForClustering(snapshot, slices, all));
    if (groups.empty()) return effects;
    ARROW_ASSIGN_OR_RAISE(
        const Instant plan,
        table.Request(snapshot.config().has_completion_times ? "clustering" : "replacecommit",
                      TimelineRecord::kReplaceRequest,
                      ClusteringRequest(snapshot.config(), groups, sort_by)));
    ARROW_ASSIGN_OR_RAISE(commit,
                          PendingCommit::Adopt(table, plan, /*keep_plan_on_failure=*/false));
    if (!commit) return CommitConflict("another writer took the instant " + plan.time);
  }
  ARROW_RETURN_NOT_OK(Catching([&] { return MergeGroups(*commit, groups, sort_by); }));
  ReportWritten(commit->time(), commit->stats(), effects);
  return effects;
}

}  // namespace

Status MergeSlices(WriteContext& context, const std::vector<FileSlice>& slices,
                   const std::vector<std::string>& sort_by, BaseSink& sink) {
  RowGroupWriter writer(context, sink, /*mixed=*/true);
  const auto write = [&](const BatchPtr& rows) { return writer.Add(AsCopied(context, *rows)); };
  const SchemaPtr columns = CopiedColumns(context);
  std::vector<int> keys;
  keys.reserve(sort_by.size() + 1);
  for (const std::string& name : sort_by) keys.push_back(FindField(columns->fields(), name));
  keys.push_back(columns->GetFieldIndex(kCommitSeqno));
  Sorter sorter(context.snapshot->store().context(), keys);
  for (const FileSlice& slice : slices) {
    ARROW_RETURN_NOT_OK(VisitSlice(context.snapshot, slice, {.columns = columns, .lossless = true},
                                   [&](const SliceBatch& batch) {
                                     return sort_by.empty() ? write(batch.rows)
                                                            : sorter.Add(batch.rows);
                                   }));
  }
  ARROW_RETURN_NOT_OK(sorter.Drain(write));
  ARROW_RETURN_NOT_OK(writer.Flush());
  return sink.Finish();
}

Result<ClusteringGroups> ChooseForClustering(const Snapshot& snapshot,
                                             const std::vector<FileSlice>& slices, bool all) {
  const TableConfig& config = snapshot.config();
  const int64_t small =
      NumberOr(config.all, option::kClusterSmallLimit, config.max_file_bytes / 6 * 5);
  ClusteringGroups groups;
  for (const FileSlice& slice : slices) {
    // Spark does not record that a table has buckets, but their ids tell.
    if (config.index == IndexType::kBucket || slice.file_id.starts_with("00000")) {
      return Status::NotImplemented(snapshot.store().path(), " has a bucket index, which fixes ",
                                    "its file groups, so it cannot be clustered");
    }
    if (!slice.planned && (all || slice.bytes() < small)) groups[slice.partition].push_back(slice);
  }
  std::erase_if(groups, [&](const auto& group) {
    return !all && OutputFiles(config, group.second) >= group.second.size();
  });
  return groups;
}

Result<bool> ClusterIfDue(const Snapshot& snapshot) {
  const ClusteringConfig& config = snapshot.config().upkeep.clustering;
  int64_t commits = 0;
  for (const TimelineEntry& commit : snapshot.commits()) {
    commits = commit.metadata->operation == "CLUSTER" ? 0 : commits + 1;
  }
  if (config.every_commits == 0 || commits < config.every_commits) return false;
  ARROW_ASSIGN_OR_RAISE(const Effects effects,
                        RunClustering(snapshot.shared_store(), config.sort_columns, /*all=*/false));
  return !effects.empty();
}

bool IsOthersClustering(const Json& request) {
  const Json& plan = Member(request, "clusteringPlan");
  return !plan.is_null() && !Member(plan, "extraMetadata").contains(kOwnPlanKey);
}

Result<Effects> Cluster(const Table& table, const ClusterOptions& options) {
  ARROW_RETURN_NOT_OK(LoadForWriting(table.store()));
  const std::vector<std::string>& sort_by =
      options.sort_by.empty() ? table.store()->opened.upkeep.clustering.sort_columns
                              : options.sort_by;
  ARROW_ASSIGN_OR_RAISE(Effects effects,
                        RunClustering(table.store(), sort_by, /*all=*/!sort_by.empty()));
  KeepAnyView(table.store());
  return effects;
}

}  // namespace cowl
