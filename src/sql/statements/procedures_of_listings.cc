// The procedures that show something of a table. Each is a query of one of services/listings.h.
#include <absl/strings/str_cat.h>

#include "services/listings.h"
#include "sql/statements/procedure.h"

namespace cowl {

const char* const kCompactionsQuery = R"(
    SELECT instant AS timestamp, json_array_length(plan, 'operations')::INT AS operation_size, state
    FROM listed WHERE json_array_length(plan, 'operations') > 0 ORDER BY instant DESC)";

const char* const kClusteringsQuery = R"(
    SELECT instant AS timestamp, json_array_length(plan, '$.clusteringPlan.inputGroups')::INT
      AS input_group_size, state,
      CASE WHEN lower(:show_involved_partition) = 'true' THEN array_to_string(list_sort(list_distinct(
        plan ->> '$.clusteringPlan.inputGroups[*].slices[*].partitionPath')), ',') ELSE '*' END
        AS involved_partitions
    FROM listed WHERE input_group_size > 0 ORDER BY instant DESC)";

namespace {

using Listed = std::function<Result<BatchPtr>(const ProcedureCall&)>;

Procedure Showing(std::string_view name, std::string_view parameters, Listed list,
                  std::string query) {
  return {name, parameters, [list = std::move(list), query = std::move(query)](const auto& call) {
            return call.Show(list(call), query);
          }};
}

Listed ListedBy(Result<BatchPtr> (*list)(const Table&)) {
  return [list](const ProcedureCall& call) { return list(call.table); };
}

Listed Writes(bool with_archived) {
  return [=](const ProcedureCall& call) { return ListWrites(call.table, with_archived); };
}

Result<BatchPtr> Instants(const ProcedureCall& call) {
  return ListInstants(call.table, call.IsOn("showarchived"));
}

// The commit that the argument names may be archived.
Result<BatchPtr> WritesOfCommit(const ProcedureCall& call) { return ListWrites(call.table, true); }

constexpr const char* kArchivedRange =
    "archived AND instant >= :start_ts AND (:end_ts = '' OR instant <= :end_ts)";

std::string CommitsQuery(const char* action, const char* condition) {
  return absl::StrCat("SELECT instant AS commit_time, completed AS state_transition_time, ", action,
                      R"(
      coalesce(sum(bytes), 0)::BIGINT AS total_bytes_written,
      count(*) FILTER (previous = 'null') AS total_files_added,
      count(*) FILTER (previous <> 'null') AS total_files_updated,
      count(DISTINCT folder) AS total_partitions_written,
      coalesce(sum(writes), 0)::BIGINT AS total_records_written,
      coalesce(sum(updates), 0)::BIGINT AS total_update_records_written, 0::BIGINT AS total_errors
    FROM listed WHERE )",
                      condition, " GROUP BY instant, completed, action ORDER BY instant DESC");
}

std::string FilesOfCommitsQuery(const char* condition) {
  return absl::StrCat(R"(
    SELECT instant AS commit_time, completed AS state_transition_time, action, folder AS partition,
      file_id, previous AS previous_commit, writes AS num_writes, inserts AS num_inserts,
      deletes AS num_deletes, updates AS num_update_writes, 0::BIGINT AS total_errors,
      0::BIGINT AS total_log_blocks, 0::BIGINT AS total_corrupt_log_blocks,
      0::BIGINT AS total_rollback_blocks, 0::BIGINT AS total_log_records,
      0::BIGINT AS total_updated_records_compacted, bytes AS total_bytes_written
    FROM listed WHERE file_id IS NOT NULL AND )",
                      condition, " ORDER BY instant DESC, folder, file_id");
}

std::vector<Procedure> OfCommits() {
  return {
      Showing("show_commits", "table limit=10", Writes(false), CommitsQuery("action,", "true")),
      Showing("show_archived_commits", "table limit=10 start_ts end_ts", Writes(true),
              CommitsQuery("", kArchivedRange)),
      Showing("show_commits_metadata", "table limit=10", Writes(false),
              FilesOfCommitsQuery("true")),
      Showing("show_archived_commits_metadata", "table limit=10 start_ts end_ts", Writes(true),
              FilesOfCommitsQuery(kArchivedRange)),
      Showing("show_commit_files", "table limit=10 instant_time!", WritesOfCommit, R"(
        SELECT action, folder AS partition_path, file_id, previous AS previous_commit,
          updates AS total_records_updated, writes AS total_records_written,
          bytes AS total_bytes_written, 0::BIGINT AS total_errors, size AS file_size
        FROM listed WHERE instant = :instant_time AND file_id IS NOT NULL ORDER BY folder, file_id)"),
      Showing("show_commit_partitions", "table limit=10 instant_time!", WritesOfCommit, R"(
        SELECT action, folder AS partition_path, count(*) FILTER (previous = 'null') AS total_files_added,
          count(*) FILTER (previous <> 'null') AS total_files_updated,
          sum(inserts)::BIGINT AS total_records_inserted, sum(updates)::BIGINT AS total_records_updated,
          sum(bytes)::BIGINT AS total_bytes_written, 0::BIGINT AS total_errors
        FROM listed WHERE instant = :instant_time AND file_id IS NOT NULL
        GROUP BY action, folder ORDER BY folder)"),
      Showing("show_commit_write_stats", "table limit=10 instant_time!", WritesOfCommit, R"(
        SELECT action, sum(bytes)::BIGINT AS total_bytes_written,
          sum(writes)::BIGINT AS total_records_written,
          ceil(sum(bytes) / nullif(sum(writes), 0))::BIGINT AS avg_record_size
        FROM listed WHERE instant = :instant_time GROUP BY action)"),
      Showing("show_commit_extra_metadata", "table limit=100 instant_time metadata_key",
              ListedBy(ListExtraMetadata), R"(
        SELECT instant AS instant_time, action, key AS metadata_key, value AS metadata_value FROM listed
        WHERE instant = coalesce(nullif(:instant_time, ''), (SELECT max(instant) FROM listed))
          AND :metadata_key IN ('', key) ORDER BY key)"),
      Showing("stats_wa", "table limit=10", Writes(false), R"(
        SELECT coalesce(instant, 'Total') AS commit_time,
          coalesce(sum(updates), 0)::BIGINT AS total_upserted,
          coalesce(sum(writes), 0)::BIGINT AS total_written,
          CASE WHEN total_upserted > 0 THEN printf('%.2f', total_written / total_upserted) ELSE '0' END
            AS write_amplification_factor
        FROM listed WHERE action <> 'deltacommit' GROUP BY ROLLUP (instant) ORDER BY commit_time)"),
  };
}

std::vector<Procedure> OfTimeline() {
  return {
      Showing("show_compaction", "table path limit=20", Instants, kCompactionsQuery),
      Showing("show_clustering", "table path limit=20 show_involved_partition", Instants,
              kClusteringsQuery),
      Showing("show_savepoints", "table path", Instants,
              "SELECT instant AS savepoint_time FROM listed WHERE action = 'savepoint' ORDER BY 1 "
              "DESC"),
      Showing("show_timeline", "table path limit=20 showarchived filter starttime endtime",
              Instants, R"(
        SELECT instant AS instant_time, action, state,
          strftime(try_strptime(instant[:14], '%Y%m%d%H%M%S'), '%m-%d %H:%M:%S') AS requested_time,
          CASE WHEN state <> 'REQUESTED' THEN requested_time END AS inflight_time,
          strftime(try_strptime(completed[:14], '%Y%m%d%H%M%S'), '%m-%d %H:%M:%S') AS completed_time,
          CASE WHEN archived THEN 'ARCHIVED' ELSE 'ACTIVE' END AS timeline_type,
          'Rolled back: ' || (record ->> '$.commitsRollback[0]') AS rollback_info
        FROM listed WHERE instant >= :starttime AND (:endtime = '' OR instant <= :endtime)
        ORDER BY instant DESC)"),
      Showing("show_cleans", "table limit=10 !showarchived=false filter", Instants, R"(
        SELECT instant AS clean_time, completed AS state_transition_time, action,
          instant AS start_clean_time, (record ->> 'timeTakenInMillis')::BIGINT AS time_taken_in_millis,
          (record ->> 'totalFilesDeleted')::INT AS total_files_deleted,
          record ->> 'earliestCommitToRetain' AS earliest_commit_to_retain,
          record ->> 'lastCompletedCommitTimestamp' AS last_completed_commit_timestamp,
          (record ->> 'version')::INT AS version
        FROM listed WHERE action = 'clean' AND state = 'COMPLETED' ORDER BY instant DESC)"),
      Showing("show_cleans_metadata", "table limit=10 !showarchived=false filter", Instants, R"(
        SELECT instant AS clean_time, completed AS state_transition_time, action,
          instant AS start_clean_time, part ->> 'partitionPath' AS partition_path,
          part ->> 'policy' AS policy,
          json_array_length(part, 'deletePathPatterns')::INT AS delete_path_patterns,
          json_array_length(part, 'successDeleteFiles')::INT AS success_delete_files,
          json_array_length(part, 'failedDeleteFiles')::INT AS failed_delete_files,
          (part ->> 'isPartitionDeleted')::BOOLEAN AS is_partition_deleted,
          (record ->> 'timeTakenInMillis')::BIGINT AS time_taken_in_millis,
          (record ->> 'totalFilesDeleted')::INT AS total_files_deleted
        FROM (SELECT *, unnest(record -> '$.partitionMetadata.*') AS part FROM listed
              WHERE action = 'clean') ORDER BY instant DESC, partition_path)"),
      Showing("show_clean_plans", "table limit=10 !showarchived=false filter", Instants, R"(
        SELECT instant AS plan_time, state, action,
          plan ->> '$.earliestInstantToRetain.timestamp' AS earliest_instant_to_retain,
          plan ->> 'lastCompletedCommitTimestamp' AS last_completed_commit_timestamp,
          plan ->> 'policy' AS policy, (plan ->> 'version')::INT AS version,
          len(json_keys(plan, 'filePathsToBeDeletedPerPartition'))::INT AS total_partitions_to_clean,
          json_array_length(plan, 'partitionsToBeDeleted')::INT AS total_partitions_to_delete,
          plan ->> 'extraMetadata' AS extra_metadata
        FROM listed WHERE action = 'clean' ORDER BY instant DESC)"),
      Showing("show_rollbacks", "table limit=10", Instants, R"(
        SELECT instant, unnest(record ->> '$.commitsRollback[*]') AS rollback_instant,
          (record ->> 'totalFilesDeleted')::INT AS total_files_deleted,
          (record ->> 'timeTakenInMillis')::BIGINT AS time_taken_in_millis,
          len(json_keys(record, 'partitionMetadata'))::INT AS total_partitions
        FROM listed WHERE action = 'rollback' ORDER BY instant DESC)"),
      Showing("show_rollback_detail", "table limit=10 instant_time!", Instants, R"(
        SELECT instant, '[' || array_to_string(record ->> '$.commitsRollback[*]', ', ') || ']'
            AS rollback_instant, part ->> 'partitionPath' AS partition,
          unnest(part ->> '$.successDeleteFiles[*]') AS deleted_file, true AS succeeded
        FROM (SELECT *, unnest(record -> '$.partitionMetadata.*') AS part FROM listed
              WHERE action = 'rollback' AND instant = :instant_time) ORDER BY ALL)"),
  };
}

constexpr const char* kSliceColumns = R"(
    SELECT folder AS partition, file_id, slice AS base_instant,
      coalesce(max(path) FILTER (NOT is_log), '') AS data_file,
      coalesce(max(size) FILTER (NOT is_log), -1) AS data_file_size,
      count(*) FILTER (is_log) AS num_delta_files,
      coalesce(sum(size) FILTER (is_log), 0)::BIGINT AS total_delta_file_size, )";

// These two give the size and the names of a slice's logs that meet a condition.
std::string LogSize(const char* condition) {
  return absl::StrCat("coalesce(sum(size) FILTER (is_log AND ", condition, "), 0)::BIGINT");
}
std::string LogNames(const char* condition) {
  return absl::StrCat("'[' || coalesce(string_agg(path, ', ' ORDER BY name) FILTER (is_log AND ",
                      condition, "), '') || ']'");
}

std::vector<Procedure> OfFiles() {
  const std::string bound =
      "(:max_instant = '' OR slice < :max_instant OR "
      "(slice = :max_instant AND lower(:include_max) = 'true'))";
  const std::string by_slice =
      " GROUP BY folder, file_id, slice ORDER BY folder, file_id, slice DESC";
  return {
      Showing(
          "show_fsview_all",
          "table path max_instant include_max !include_in_flight=false !exclude_compaction=false "
          "limit=10 path_regex=ALL_PARTITIONS filter",
          ListedBy(ListFileVersions),
          absl::StrCat(kSliceColumns, LogNames("true"), " AS delta_files FROM listed WHERE ", bound,
                       " AND (:path_regex = 'ALL_PARTITIONS' OR folder GLOB :path_regex)",
                       by_slice)),
      // Hudi counts as scheduled each log of a completed commit, and no other is listed.
      Showing("show_fsview_latest",
              "table path !max_instant !include_max=false !include_in_flight=false "
              "!exclude_compaction=false limit=10 !path_regex=ALL_PARTITIONS filter "
              "partition_path=ALL_PARTITIONS !merge=true",
              ListedBy(ListFileVersions),
              absl::StrCat(
                  kSliceColumns, LogSize("true"), " AS delta_size_compaction_scheduled, ",
                  LogSize("false"), R"( AS delta_size_compaction_unscheduled,
              delta_size_compaction_scheduled / data_file_size AS delta_to_base_radio_compaction_scheduled,
              delta_size_compaction_unscheduled / data_file_size
                AS delta_to_base_radio_compaction_unscheduled, )",
                  LogNames("true"), " AS delta_files_compaction_scheduled, ", LogNames("false"),
                  " AS delta_files_compaction_unscheduled",
                  " FROM listed WHERE is_latest AND :partition_path IN ('ALL_PARTITIONS', folder)",
                  by_slice)),
      Showing("stats_file_sizes", "table partition_path limit=10", ListedBy(ListFileVersions), R"(
        SELECT coalesce(slice, 'ALL') AS commit_time, min(size) AS min,
          quantile_cont(size, 0.1) AS "10th", median(size) AS "50th", avg(size) AS avg,
          quantile_cont(size, 0.95) AS "95th", max(size) AS max, count(*)::INT AS num_files,
          coalesce(stddev_samp(size), 0) AS std_dev
        FROM listed WHERE :partition_path = '' OR folder GLOB :partition_path
        GROUP BY ROLLUP (slice) ORDER BY commit_time)"),
      Showing("show_table_properties", "table path limit=10 filter", ListedBy(ListProperties),
              "FROM listed"),
      Showing("show_metadata_table_partitions", "table path filter", ListedBy(ListMetadataRecords),
              R"(
        SELECT unnest(json_keys(record)) AS partition FROM listed WHERE type = 1 ORDER BY 1)"),
      Showing("show_metadata_table_files", "table path partition limit=100 filter",
              ListedBy(ListMetadataRecords), R"(
        SELECT unnest(json_keys(record)) AS file_path FROM listed
        WHERE type = 2 AND key = coalesce(nullif(:partition, ''), '.') ORDER BY 1)"),
      Showing("show_metadata_table_column_stats", "table path !partition targetcolumns filter",
              ListedBy(ListMetadataRecords), R"(
        SELECT record ->> 'fileName' AS file_name, record ->> 'columnName' AS column_name,
          record ->> '$.minValue.value' AS min_value, record ->> '$.maxValue.value' AS max_value,
          (record ->> 'nullCount')::BIGINT AS null_number
        FROM listed WHERE type = 3 AND (:targetcolumns = '' OR
          list_contains(string_split(replace(:targetcolumns, ' ', ''), ','), column_name)) ORDER BY ALL)"),
  };
}

}  // namespace

std::vector<Procedure> ShowingProcedures() {
  std::vector<Procedure> all = OfCommits();
  std::ranges::move(OfTimeline(), std::back_inserter(all));
  std::ranges::move(OfFiles(), std::back_inserter(all));
  return all;
}

}  // namespace cowl
