#include "services/listings.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <arrow/type.h>
#include <arrow/util/decimal.h>

#include "base/cells.h"
#include "table/metadata_table.h"

namespace cowl {
namespace {

// Each column's name begins with its type: `$` for text, `#` for a number and `?` for a truth
// value.
Result<BatchPtr> Listing(std::initializer_list<std::string_view> columns, CellRows rows) {
  arrow::FieldVector fields;
  for (const std::string_view column : columns) {
    fields.push_back(arrow::field(std::string(column.substr(1)), column[0] == '$' ? arrow::utf8()
                                                                 : column[0] == '#'
                                                                     ? arrow::int64()
                                                                     : arrow::boolean()));
  }
  for (std::vector<Cell>& row : rows) row.resize(fields.size());
  return ToBatch(fields, rows);
}

Cell Flag(bool value) { return int64_t{value}; }

using VisitEntry = std::function<Status(const Timeline&, const TimelineEntry&, bool is_archived)>;

Status VisitTimeline(const Table& table, bool with_archived, const VisitEntry& visit) {
  ARROW_ASSIGN_OR_RAISE(const TableConfig config, table.store()->ReadConfig());
  ARROW_ASSIGN_OR_RAISE(const auto timeline, Timeline::Load(table.store(), config));
  for (const TimelineEntry& entry : timeline->entries())
    ARROW_RETURN_NOT_OK(visit(*timeline, entry, false));
  if (!with_archived) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto* archived, timeline->Archived());
  for (const TimelineEntry& entry : *archived) ARROW_RETURN_NOT_OK(visit(*timeline, entry, true));
  return Status::OK();
}

// Before version 8 no completion time is recorded.
std::string CompletionOf(const Instant& instant) {
  return instant.completion_time.empty() ? instant.time : instant.completion_time;
}

Json BoundAsJson(const Bound& bound) {
  constexpr int kDecimalScale = 15;
  std::string value = absl::StrCat(bound.integer);
  if (bound.wrapper == Bound::kFloat || bound.wrapper == Bound::kDouble)
    value = absl::StrFormat("%.17g", bound.real);
  if (bound.wrapper == Bound::kString) value = bound.bytes;
  if (bound.wrapper == Bound::kBytes) value = absl::BytesToHexString(bound.bytes);
  if (bound.wrapper == Bound::kDecimal) {
    const auto number =
        arrow::Decimal128::FromBigEndian(reinterpret_cast<const uint8_t*>(bound.bytes.data()),
                                         static_cast<int32_t>(bound.bytes.size()));
    value = number.ok() ? number->ToString(kDecimalScale) : "";
  }
  if (bound.wrapper == Bound::kNone) return nullptr;
  return {{"wrapper", bound.wrapper - 1}, {"value", value}};
}

Json RecordAsJson(const MetadataRecord& record) {
  Json json = Json::object();
  if (record.type == MetadataRecord::kRecordIndex) {
    return {{"partitionName", record.partition},
            {"fileId", record.file_id},
            {"instantTime", record.millis}};
  }
  if (record.type == MetadataRecord::kFiles || record.type == MetadataRecord::kPartitions) {
    for (const auto& [name, size] : record.files) {
      if (size != MetadataRecord::kDeletedFile) json[name] = {{"size", size}, {"isDeleted", false}};
    }
    return json;
  }
  const ColumnRange& range = record.range;
  return {{"fileName", range.file},
          {"columnName", range.column},
          {"minValue", BoundAsJson(range.least)},
          {"maxValue", BoundAsJson(range.greatest)},
          {"valueCount", range.values},
          {"nullCount", range.nulls},
          {"totalSize", range.bytes},
          {"totalUncompressedSize", range.plain_bytes},
          {"isTightBound", range.is_tight}};
}

}  // namespace

Result<BatchPtr> ListInstants(const Table& table, bool with_archived) {
  CellRows rows;
  const auto add = [&](const Timeline& timeline, const TimelineEntry& entry, bool is_archived) {
    const Instant& instant = entry.instant;
    std::vector<Cell>& row = rows.emplace_back(
        std::vector<Cell>{instant.time, instant.action, StateName(instant.state),
                          entry.is_pending() ? Cell() : CompletionOf(instant), Flag(is_archived)});
    if (is_archived) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const Json plan, timeline.ReadPlan(instant));
    row.emplace_back(ToText(plan));
    if (entry.is_pending() || (instant.action != "clean" && instant.action != "rollback"))
      return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const Json record, timeline.ReadAvro(instant));
    row.emplace_back(ToText(record));
    return Status::OK();
  };
  ARROW_RETURN_NOT_OK(VisitTimeline(table, with_archived, add));
  return Listing({"$instant", "$action", "$state", "$completed", "?archived", "$plan", "$record"},
                 std::move(rows));
}

Result<BatchPtr> ListWrites(const Table& table, bool with_archived) {
  CellRows rows;
  const auto add = [&](const Timeline&, const TimelineEntry& entry, bool is_archived) {
    if (!entry.metadata) return Status::OK();
    const Instant& instant = entry.instant;
    const std::vector<Cell> commit = {instant.time, CompletionOf(instant), instant.action,
                                      Flag(is_archived)};
    if (entry.metadata->stats.empty()) rows.push_back(commit);
    for (const WriteStat& stat : entry.metadata->stats) {
      std::vector<Cell>& row = rows.emplace_back(commit);
      row.insert(row.end(), {stat.partition, stat.file_id, stat.previous_commit, stat.rows,
                             stat.inserts, stat.deletes, stat.updates, stat.bytes, stat.file_size});
    }
    return Status::OK();
  };
  ARROW_RETURN_NOT_OK(VisitTimeline(table, with_archived, add));
  return Listing({"$instant", "$completed", "$action", "?archived", "$folder", "$file_id",
                  "$previous", "#writes", "#inserts", "#deletes", "#updates", "#bytes", "#size"},
                 std::move(rows));
}

Result<BatchPtr> ListExtraMetadata(const Table& table) {
  CellRows rows;
  const auto add = [&](const Timeline&, const TimelineEntry& entry, bool) {
    if (!entry.metadata) return Status::OK();
    for (const auto& [key, value] : entry.metadata->extra)
      rows.push_back({entry.instant.time, entry.instant.action, key, value});
    return Status::OK();
  };
  ARROW_RETURN_NOT_OK(VisitTimeline(table, /*with_archived=*/false, add));
  return Listing({"$instant", "$action", "$key", "$value"}, std::move(rows));
}

Result<BatchPtr> ListFileVersions(const Table& table) {
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table.store()));
  ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot->ListPartitions());
  CellRows rows;
  for (const std::string& partition : partitions) {
    ARROW_ASSIGN_OR_RAISE(const auto slices, snapshot->Slices(partition));
    std::set<std::string> latest;
    for (const FileSlice& slice : slices) {
      if (slice.base) latest.insert(slice.base->path);
      for (const DataFile& log : slice.logs) latest.insert(log.path);
    }
    ARROW_ASSIGN_OR_RAISE(const auto groups, snapshot->ListGroups(partition));
    for (const auto& [id, files] : groups) {
      std::string slice;
      for (const DataFile& file : files) {
        if (!snapshot->IsVisible(file.Writer()) || file.marks_replaced()) continue;
        if (slice.empty() || !file.is_log()) slice = file.instant;
        rows.push_back({partition, id, slice, file.ToString(), file.path, file.size,
                        Flag(file.is_log()), Flag(latest.contains(file.path))});
      }
    }
  }
  return Listing(
      {"$folder", "$file_id", "$slice", "$name", "$path", "#size", "?is_log", "?is_latest"},
      std::move(rows));
}

Result<BatchPtr> ListProperties(const Table& table) {
  ARROW_ASSIGN_OR_RAISE(const Properties stored, table.store()->ReadProperties());
  CellRows rows;
  for (const auto& [key, value] : stored) rows.push_back({key, value});
  return Listing({"$key", "$value"}, std::move(rows));
}

Result<BatchPtr> ListMetadataRecords(const Table& table) {
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(table.store()));
  ARROW_ASSIGN_OR_RAISE(const auto metadata, MetadataTable::Open(*snapshot));
  if (!metadata)
    return Status::Invalid(table.path(),
                           " has no metadata table; `cowl table index --add` makes one");
  CellRows rows;
  for (const std::string& index : snapshot->config().metadata.ready) {
    if (!IsOwnIndex(index)) continue;
    ARROW_RETURN_NOT_OK(
        metadata->Read(index, {}, [&](std::string_view key, MetadataRecord& record) {
          rows.push_back({std::string(key), int64_t{record.type}, ToText(RecordAsJson(record))});
          return Status::OK();
        }));
  }
  return Listing({"$key", "#type", "$record"}, std::move(rows));
}

}  // namespace cowl
