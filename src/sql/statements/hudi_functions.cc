#include "sql/statements/hudi_functions.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/substitute.h>
#include <arrow/type.h>

#include "sql/dialect/tokens.h"
#include "sql/engine/table_functions.h"
#include "table/snapshot.h"

namespace cowl {
namespace {

// As in Hudi's images, a date is a number of days, and a timestamp one of microseconds.
std::string ImageOf(const arrow::Schema& columns) {
  std::vector<std::string> members;
  for (const FieldPtr& field : columns.fields()) {
    const std::string name = SqlIdentifier(field->name());
    std::string value = name;
    if (field->type()->id() == arrow::Type::DATE32) value = name + " - DATE '1970-01-01'";
    if (field->type()->id() == arrow::Type::TIMESTAMP) value = "epoch_us(" + name + ")";
    members.push_back(absl::StrCat(name, " := ", value));
  }
  return absl::StrCat("to_json(struct_pack(", absl::StrJoin(members, ", "), "))::VARCHAR");
}

std::string ChangesOfCommit(const Snapshot& after, const std::string& previous) {
  return absl::Substitute(
      "SELECT CASE WHEN before IS NULL THEN 'i' WHEN after IS NULL THEN 'd' ELSE 'u' END AS op, "
      "$2 AS ts_ms, before, after "
      "FROM (SELECT _hoodie_partition_path AS folder, _hoodie_record_key AS key, $3 AS before "
      "FROM $4($0, $1, $2)) "
      "FULL JOIN (SELECT _hoodie_partition_path AS folder, _hoodie_record_key AS key, $3 AS after "
      "FROM hudi_changes($0, $1, $2) WHERE _hoodie_operation <> 'D') USING (folder, key)",
      SqlLiteral(after.store().address()), SqlLiteral(previous), SqlLiteral(after.as_of()),
      ImageOf(*after.schema().full), kOldRowsFunction);
}

// Spark shows Avro's union of wrappers as a struct with a member for each.
std::string BoundOf(const std::string& name) {
  constexpr std::array kWrapped = {"BOOLEAN", "INT", "BIGINT",          "FLOAT",  "DOUBLE", "BLOB",
                                   "VARCHAR", "INT", "DECIMAL(30, 15)", "BIGINT", "BIGINT", "INT"};
  std::vector<std::string> members;
  for (const std::string_view type : kWrapped) {
    const std::string text = absl::StrCat("record ->> '$.", name, ".value'");
    members.push_back(absl::Substitute(
        "member$0: CASE WHEN (record ->> '$$.$1.wrapper') = '$0' THEN {value: $2} END",
        members.size(), name,
        type == "BLOB" ? "unhex(" + text + ")" : absl::StrCat("CAST(", text, " AS ", type, ")")));
  }
  return absl::StrCat("CASE WHEN (record ->> '$.", name, ".wrapper') IS NOT NULL THEN {",
                      absl::StrJoin(members, ", "), "} END");
}

}  // namespace

Result<std::string> ChangeLogQuery(const Table& table, const std::string& begin,
                                   const std::string& end) {
  const bool is_open = end.empty() || absl::EqualsIgnoreCase(end, "latest");
  ARROW_ASSIGN_OR_RAISE(auto last, Snapshot::Load(table.store(), is_open ? "" : end));
  const bool is_whole = absl::EqualsIgnoreCase(begin, "earliest");
  ARROW_ASSIGN_OR_RAISE(const auto first, last->AsOf(is_whole ? "0" : begin));
  if (first->as_of() < last->timeline().first_write()) {
    ARROW_ASSIGN_OR_RAISE(last, last->WithArchive());
  }
  std::vector<std::string> queries = {
      "SELECT '' AS op, '' AS ts_ms, '' AS before, '' AS after WHERE false"};
  std::string previous = first->as_of();
  for (const TimelineEntry& commit : last->commits()) {
    if (commit.instant.time <= previous || commit.metadata->is_service()) continue;
    ARROW_ASSIGN_OR_RAISE(const auto after, last->AsOf(commit.instant.time));
    queries.push_back(ChangesOfCommit(*after, std::exchange(previous, commit.instant.time)));
  }
  return absl::StrCat("FROM (", absl::StrJoin(queries, " UNION ALL "), ") ORDER BY ts_ms");
}

std::string MetadataQuery(const std::string& path) {
  return absl::Substitute(
      R"(SELECT key, type::INT AS type,
  CASE WHEN type IN (1, 2) THEN record::JSON::MAP(VARCHAR, STRUCT(size BIGINT, isDeleted BOOLEAN))
    END AS filesystemMetadata,
  NULL::STRUCT(type VARCHAR, timestamp VARCHAR, bloomFilter BLOB, isDeleted BOOLEAN)
    AS BloomFilterMetadata,
  CASE WHEN type IN (3, 6) THEN {fileName: record ->> 'fileName', columnName: record ->> 'columnName',
    minValue: $0, maxValue: $1, valueCount: (record ->> 'valueCount')::BIGINT,
    nullCount: (record ->> 'nullCount')::BIGINT, totalSize: (record ->> 'totalSize')::BIGINT,
    totalUncompressedSize: (record ->> 'totalUncompressedSize')::BIGINT, isDeleted: false,
    isTightBound: (record ->> 'isTightBound')::BOOLEAN} END AS ColumnStatsMetadata,
  CASE WHEN type = 5 THEN {partitionName: record ->> 'partitionName', fileId: record ->> 'fileId',
    instantTime: (record ->> 'instantTime')::BIGINT} END AS recordIndexMetadata,
  NULL::STRUCT(isDeleted BOOLEAN) AS SecondaryIndexMetadata
FROM $2($3))",
      BoundOf("minValue"), BoundOf("maxValue"), kMetadataFunction, SqlLiteral(path));
}

}  // namespace cowl
