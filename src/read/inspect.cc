// A table's timeline and files, as rows.

#include <arrow/api.h>

#include "base/cells.h"
#include "cowl/table.h"
#include "table/instant_time.h"
#include "table/snapshot.h"

namespace cowl {
namespace {

std::vector<Cell> DescribeInstant(const TimelineEntry& entry, bool archived, absl::TimeZone zone) {
  const Instant& instant = entry.instant;
  const std::optional<absl::Time> time = ParseInstantTime(instant.time, zone);
  std::vector<Cell> row = {instant.time,
                           instant.action,
                           StateName(instant.state),
                           TextOrNull(instant.completion_time),
                           time ? Cell(absl::ToUnixMicros(*time)) : Cell(),
                           int64_t{archived}};
  if (entry.metadata) {
    row.push_back(TextOrNull(entry.metadata->operation));
    row.emplace_back(static_cast<int64_t>(entry.metadata->stats.size()));
    for (const auto counter :
         {&WriteStat::bytes, &WriteStat::inserts, &WriteStat::updates, &WriteStat::deletes}) {
      int64_t total = 0;
      for (const WriteStat& stat : entry.metadata->stats) total += stat.*counter;
      row.emplace_back(total);
    }
  }
  return row;
}

}  // namespace

Result<BatchPtr> Table::ReadTimeline() const {
  using arrow::field, arrow::int64, arrow::utf8;
  const arrow::FieldVector fields = {
      field("instant", utf8()),
      field("action", utf8()),
      field("state", utf8()),
      field("completion_time", utf8()),
      field("requested_at", arrow::timestamp(arrow::TimeUnit::MICRO, "UTC")),
      field("archived", arrow::boolean()),
      field("operation", utf8()),
      field("files_written", int64()),
      field("bytes_written", int64()),
      field("rows_inserted", int64()),
      field("rows_updated", int64()),
      field("rows_deleted", int64())};
  ARROW_ASSIGN_OR_RAISE(const TableConfig config, store_->ReadConfig());
  ARROW_ASSIGN_OR_RAISE(const auto timeline, Timeline::Load(store_, config));
  ARROW_ASSIGN_OR_RAISE(const auto* archived, timeline->Archived());
  std::vector<std::vector<Cell>> rows;
  for (const auto* entries : {archived, &timeline->entries()}) {
    for (const TimelineEntry& entry : *entries) {
      rows.push_back(DescribeInstant(entry, entries == archived, timeline->zone()));
      rows.back().resize(fields.size());
    }
  }
  std::ranges::stable_sort(rows, {}, [](const auto& row) { return std::get<std::string>(row[0]); });
  return ToBatch(fields, rows);
}

Result<BatchPtr> Table::ReadFiles() const {
  using arrow::field, arrow::int64, arrow::utf8;
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(store_));
  ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot->AllSlices());
  std::vector<std::vector<Cell>> rows;
  for (const FileSlice& slice : slices) {
    std::vector<DataFile> files = slice.logs;
    if (slice.base) files.insert(files.begin(), *slice.base);
    for (const DataFile& file : files) {
      rows.push_back({slice.partition, slice.file_id, file.is_log() ? "log" : "base", file.instant,
                      file.path, file.size, file.rows > 0 ? Cell(file.rows) : Cell()});
    }
  }
  return ToBatch({field("partition_path", utf8()), field("file_id", utf8()), field("kind", utf8()),
                  field("instant", utf8()), field("path", utf8()), field("size_bytes", int64()),
                  field("row_count", int64())},
                 rows);
}

}  // namespace cowl
