// The procedures that look after a table.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "cowl/transaction.h"
#include "services/listings.h"
#include "sql/statements/procedure.h"
#include "table/table_store.h"

namespace cowl {
namespace {

using C = const ProcedureCall&;

// Prints one row of constants, once the service has done its work.
Status Answer(C call, const Result<Effects>& effects, std::string_view columns) {
  ARROW_RETURN_NOT_OK(effects);
  return call.workspace.Run({absl::StrCat("SELECT ", columns)});
}

// Prints what a query of ListInstants says of the instants that the service has acted on.
Status ShowActedOn(C call, const Result<Effects>& effects, const char* query) {
  ARROW_RETURN_NOT_OK(effects);
  std::set<std::string> times;
  for (const Effect& effect : *effects) times.insert(effect.instant);
  std::string list = "''";
  for (const std::string& time : times) absl::StrAppend(&list, ", ", SqlLiteral(time));
  return call.Show(ListInstants(call.table, false),
                   absl::StrCat("FROM (", query, ") WHERE timestamp IN (", list, ")"));
}

Status CallCompaction(C call) {
  const std::string op = absl::AsciiStrToLower(call.Get("op"));
  if (op != "schedule" && op != "run" && op != "execute" && op != "scheduleandexecute")
    return Status::Invalid("op is 'schedule', 'run', 'execute' or 'scheduleandexecute'");
  return ShowActedOn(call, Compact(call.table, {.plan_only = op == "schedule"}), kCompactionsQuery);
}

Status CallClean(C call) {
  ARROW_ASSIGN_OR_RAISE(const Effects effects, Clean(call.table));
  return call.Show(ListInstants(call.table, false), absl::StrCat(R"(
      SELECT instant AS start_clean_time, (record ->> 'timeTakenInMillis')::BIGINT AS time_taken_in_millis,
        (record ->> 'totalFilesDeleted')::INT AS total_files_deleted,
        record ->> 'earliestCommitToRetain' AS earliest_commit_to_retain,
        '{}' AS bootstrap_part_metadata, (record ->> 'version')::INT AS version
      FROM listed WHERE action = 'clean' ORDER BY instant DESC LIMIT )",
                                                                 effects.empty() ? 0 : 1));
}

Status CallUpgrade(C call) {
  static const Properties versions = {{"SIX", "6"}, {"EIGHT", "8"}, {"NINE", "9"}};
  const std::string given = absl::AsciiStrToUpper(call.Get("to_version"));
  int version = 0;
  if (!absl::SimpleAtoi(GetOr(versions, given, given), &version))
    return Status::Invalid("to_version is 'SIX', 'EIGHT' or 'NINE'");
  return Answer(call, Upgrade(call.table, version), "true AS result");
}

Status RollBackService(C call) {
  const absl::Time start = call.workspace.context().Now();
  const Result<Effects> effects = Rollback(call.table, call.Get("pending_instant"));
  const int64_t millis = absl::ToInt64Milliseconds(call.workspace.context().Now() - start);
  return Answer(call, effects,
                absl::StrCat(SqlLiteral(call.Get("pending_instant")), " AS instant, '", millis,
                             "' AS time_cost"));
}

// With no folder it empties the whole table.
Result<Effects> DropFolders(const Table& table, const std::vector<std::string>& folders) {
  ARROW_RETURN_NOT_OK(Transaction::Run(table, [&](Transaction& transaction) {
    return folders.empty() ? transaction.Truncate() : transaction.DropPartitions(folders);
  }));
  return Effects();
}

Status CallTruncate(C call) {
  const absl::Time start = call.workspace.context().Now();
  const Result<Effects> effects = DropFolders(call.table, SplitList(call.Get("partitions")));
  const int64_t millis = absl::ToInt64Milliseconds(call.workspace.context().Now() - start);
  return Answer(call, effects,
                absl::StrCat("'SUCCESS' AS result, ", millis, "::BIGINT AS time_cost"));
}

Status CallCreateMetadata(C call) {
  return Answer(call, ChangeIndexes(call.table, {.add = {kFilesIndex}}),
                "'Created Metadata Table' AS result");
}

}  // namespace

std::vector<Procedure> ServiceProcedures() {
  return {
      {"run_compaction", "op=run table path !timestamp options !instants !limit", CallCompaction},
      {"run_clustering",
       "table path !predicate order show_involved_partition !op=scheduleandexecute "
       "!order_strategy=linear options !instants !selected_partitions !partition_regex_pattern "
       "!limit",
       [](C call) {
         return ShowActedOn(call, Cluster(call.table, {SplitList(call.Get("order"))}),
                            kClusteringsQuery);
       }},
      {"run_clean",
       "table !schedule_in_line=true clean_policy>hoodie.clean.policy "
       "retain_commits>hoodie.clean.commits.retained hours_retained>hoodie.clean.hours.retained "
       "file_versions_retained>hoodie.clean.fileversions.retained !trigger_strategy=NUM_COMMITS "
       "!trigger_max_commits=1 options",
       CallClean},
      {"archive_commits",
       "table path min_commits>hoodie.keep.min.commits max_commits>hoodie.keep.max.commits "
       "retain_commits>hoodie.clean.commits.retained enable_metadata",
       [](C call) { return Answer(call, Archive(call.table), "0 AS result"); }},
      {"create_savepoint", "table commit_time user comments path",
       [](C call) {
         return Answer(call, Savepoint(call.table, call.Get("commit_time")),
                       "true AS create_savepoint_result");
       }},
      {"delete_savepoint", "table instant_time path",
       [](C call) {
         return Answer(call, DeleteSavepoint(call.table, call.Get("instant_time")),
                       "true AS delete_savepoint_result");
       }},
      {"rollback_to_savepoint", "table instant_time path",
       [](C call) {
         return Answer(call, Restore(call.table, call.Get("instant_time")),
                       "true AS rollback_savepoint_result");
       }},
      {"rollback_to_instant", "table instant_time!",
       [](C call) {
         return Answer(call, Rollback(call.table, call.Get("instant_time")),
                       "true AS rollback_result");
       }},
      {"run_rollback_inflight_tableservice",
       "table path pending_instant! delete_request_instant_file", RollBackService},
      {"upgrade_table", "table to_version!", CallUpgrade},
      {"truncate_table", "table partitions", CallTruncate},
      {"drop_partition", "table partition!",
       [](C call) {
         const std::vector<std::string> folders = SplitList(call.Get("partition"));
         if (folders.empty()) return Status::Invalid("drop_partition needs partition");
         return Answer(call, DropFolders(call.table, folders), "'Success' AS result");
       }},
      {"create_metadata_table", "table", CallCreateMetadata},
      {"init_metadata_table", "table !read_only=false", CallCreateMetadata},
      {"delete_metadata_table", "table",
       [](C call) {
         return Answer(call, ChangeIndexes(call.table, {.drop = {kFilesIndex}}),
                       "'Deleted Metadata Table' AS result");
       }},
      {"hive_sync",
       "table metastore_uri>hive_sync.metastore.uris username password use_jdbc mode "
       "partition_fields>hive_sync.partition_fields "
       "partition_extractor_class>hive_sync.partition_extractor_class "
       "strategy>hive_sync.table.strategy "
       "sync_incremental",
       [](C call) { return Answer(call, SyncHive(call.table), "'hive sync success.' AS result"); }},
  };
}

}  // namespace cowl
