#include "cli/status_metrics.h"

#include <array>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

namespace cowl::cli {
namespace {

struct Metric {
  const char* name;
  const char* help;
  int64_t (*value)(const StreamStatus&);
};

template <int64_t StreamStatus::* kMember>
int64_t Field(const StreamStatus& stream) {
  return stream.*kMember;
}

constexpr auto kMetrics = std::to_array<Metric>({
    {"up", "Whether it is running and can reach its source.",
     [](const StreamStatus& stream) -> int64_t { return stream.state == StreamStatus::kRunning; }},
    {"rows_read_total", "Rows that it has read.", Field<&StreamStatus::rows_read>},
    {"rows_total", "Rows that it has committed.", Field<&StreamStatus::rows>},
    {"messages_total", "Messages that it has committed.", Field<&StreamStatus::messages>},
    {"rejected_messages_total", "Bad messages that it has passed.",
     Field<&StreamStatus::rejected_messages>},
    {"empty_messages_total", "Messages without a row, such as tombstones.",
     Field<&StreamStatus::empty_messages>},
    {"commits_total", "Its commits.", Field<&StreamStatus::commits>},
    {"retries_total", "Failed tries to reach its source or its table.",
     Field<&StreamStatus::retries>},
    {"nulled_values_total", "Values, such as zero dates, that were stored as null.",
     Field<&StreamStatus::nulled_values>},
    {"lag", "Offsets, a table's commits, or bytes of a database's log, not read yet.",
     Field<&StreamStatus::lag>},
    {"retained_log_bytes", "What PostgreSQL keeps for its slot.",
     Field<&StreamStatus::retained_log_bytes>},
    {"pending_messages", "Messages read and not committed yet.",
     Field<&StreamStatus::pending_messages>},
    {"compaction_backlog_commits", "Delta commits since the last compaction.",
     Field<&StreamStatus::uncompacted_commits>},
    {"upkeep_failing", "Services, such as cleaning and archival, whose last try failed.",
     [](const StreamStatus& stream) -> int64_t { return std::ssize(stream.upkeep_errors); }},
    {"upkeep_failures_total", "Failed tries at those services.",
     Field<&StreamStatus::upkeep_failures>},
    {"hive_sync_behind", "Whether its last try at Hive sync failed.",
     [](const StreamStatus& stream) -> int64_t { return stream.is_hive_sync_behind; }},
    {"iceberg_behind", "Whether its last try at updating an Iceberg view failed.",
     [](const StreamStatus& stream) -> int64_t { return stream.is_iceberg_behind; }},
    {"hive_sync_failures_total", "Failed tries at Hive sync.",
     Field<&StreamStatus::hive_sync_failures>},
    {"audit_repaired_rows_total", "Rows that its audit has found to differ, and has repaired.",
     Field<&StreamStatus::audit_repaired_rows>},
    {"proved_timestamp_seconds",
     "Since when all its tables have been proved equal to their sources, or 0.",
     Field<&StreamStatus::proved_at>},
    {"state_bytes", "The size of the state that its query keeps.",
     Field<&StreamStatus::state_bytes>},
    {"watermark_timestamp_seconds", "The event time that its sources have all passed, or 0.",
     [](const StreamStatus& stream) { return stream.watermark_ms / 1000; }},
    {"late_rows_total", "Rows that its query has dropped for coming after the watermark.",
     Field<&StreamStatus::late_rows>},
    {"last_commit_timestamp_seconds", "When it last committed, or 0.",
     [](const StreamStatus& stream) {
       return stream.recent_commits.empty()
                  ? 0
                  : absl::ToUnixSeconds(absl::FromChrono(stream.recent_commits.back().time));
     }},
});

struct TableMetric {
  const char* name;
  const char* help;
  int64_t (*value)(const StreamStatus::TableProgress&);
};

constexpr auto kTableMetrics = std::to_array<TableMetric>({
    {"paused", "Whether an error has stopped it.",
     [](const auto& table) -> int64_t {
       return table.phase == "paused" || table.phase == "failed";
     }},
    {"snapshotting", "Whether it is being read anew, or waits for that.",
     [](const auto& table) -> int64_t {
       return table.phase == "snapshot" || table.phase == "waiting";
     }},
    {"left_out",
     "Whether it is not mirrored, for want of a replica identity or of a rule that names it.",
     [](const auto& table) -> int64_t { return table.phase == "left out"; }},
    {"gone", "Whether its source has been dropped.",
     [](const auto& table) -> int64_t { return table.phase == "gone"; }},
    {"mending", "Whether it may differ from its source, and is being compared.",
     [](const auto& table) -> int64_t { return table.phase == "mending"; }},
    {"proved_timestamp_seconds", "When it was last proved equal to its source, or 0.",
     [](const auto& table) { return table.proved_at; }},
    {"repaired_rows", "Rows that the audit has ever found to differ, and has repaired.",
     [](const auto& table) { return table.repaired_rows; }},
    {"rows", "Rows written since it was last built.", [](const auto& table) { return table.rows; }},
    {"lag_seconds", "The age of the oldest log that it has not committed.",
     [](const auto& table) { return table.lag_seconds; }},
    {"lag_bytes", "The log that it has not committed.",
     [](const auto& table) { return table.lag_bytes; }},
    {"held_log_bytes", "The log that it holds back while it is not streaming.",
     [](const auto& table) { return table.held_log_bytes; }},
});

std::string AsLabel(std::string_view text) {
  return absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}});
}

std::string RenderTableMetrics(const std::vector<StreamStatus>& streams) {
  std::string text;
  for (const TableMetric& metric : kTableMetrics) {
    const std::string name = absl::StrCat("cowl_mirror_table_", metric.name);
    std::string lines;
    for (const StreamStatus& stream : streams) {
      for (const auto& table : stream.tables) {
        absl::StrAppendFormat(&lines, "%s{stream=\"%d\",table=\"%s\"} %d\n", name, stream.id,
                              AsLabel(table.name), metric.value(table));
      }
    }
    if (!lines.empty())
      absl::StrAppend(&text, "# HELP ", name, " ", metric.help, "\n# TYPE ", name, " gauge\n",
                      lines);
  }
  return text;
}

}  // namespace

std::string RenderMetrics(const std::vector<StreamStatus>& streams) {
  std::string text;
  for (const Metric& metric : kMetrics) {
    const std::string name = absl::StrCat("cowl_stream_", metric.name);
    absl::StrAppend(&text, "# HELP ", name, " ", metric.help, "\n# TYPE ", name,
                    name.ends_with("_total") ? " counter\n" : " gauge\n");
    for (const StreamStatus& stream : streams) {
      absl::StrAppendFormat(&text, "%s{stream=\"%d\",source=\"%s\",table=\"%s\"} %d\n", name,
                            stream.id, AsLabel(stream.source), AsLabel(stream.table),
                            metric.value(stream));
    }
  }
  return text + RenderTableMetrics(streams);
}

}  // namespace cowl::cli
