#include "metadata/definitions.h"

#include <absl/strings/match.h>
#include <arrow/type.h>

#include "base/columns.h"
#include "format/column_range.h"
#include "format/meta_columns.h"

namespace cowl {
namespace {

constexpr const char* kDefinitionsKey = "hoodie.table.index.defs.path";
constexpr const char* kDefinitionsFile = ".hoodie/.index_defs/index.json";

}  // namespace

Result<IndexDefinitions> IndexDefinitions::Read(const Snapshot& snapshot) {
  IndexDefinitions self;
  self.table_version_ = snapshot.config().version;
  if (snapshot.schema().history) self.former_names_ = snapshot.schema().history->former_names();
  self.file_ = snapshot.config().Get(kDefinitionsKey);
  // Early releases stored a full path, which a table that has moved no longer has.
  if (!self.file_.starts_with(".hoodie/") || absl::StrContains(self.file_, ".."))
    self.file_ = kDefinitionsFile;
  if (self.table_version_ < 8) return self;
  const std::string path = snapshot.store().PathOf(self.file_);
  ARROW_ASSIGN_OR_RAISE(const auto text, snapshot.store().storage().ReadIfPresent(path));
  if (!text) return self;
  ARROW_ASSIGN_OR_RAISE(const Json json, At(ParseJson(*text), path));
  if (Member(json, "indexDefinitions").is_object()) self.definitions_ = json["indexDefinitions"];
  return self;
}

std::string IndexDefinitions::Obstacle(const std::string& index) const {
  if (!IsOwnIndex(index)) return "Cowl does not maintain its kind";
  const Json& definition = Member(definitions_, index);
  if (Member(Member(definition, "indexOptions"), "isPartitioned") == "true")
    return "it is kept by partition";
  if (TextOf(Member(definition, "version")) > (index == kRecordIndex ? "V1" : "V2"))
    return "it is of a later form";
  for (const Json& column : Member(definition, "sourceFields")) {
    if (absl::StrContains(TextOf(column), '.')) return "its field " + TextOf(column) + " is nested";
  }
  return "";
}

int IndexDefinitions::StatsVersion() const {
  const Json& definition = Member(definitions_, kColumnStatsIndex);
  return table_version_ >= 9 && (definition.is_null() || Member(definition, "version") == "V2") ? 2
                                                                                                : 1;
}

arrow::FieldVector IndexDefinitions::StatsColumns(const TableSchema& schema) const {
  constexpr int kUsualColumns = 32;
  // Hudi 0.x takes statistics of all columns or of none. Its time travel looks them up by a
  // column's name of that time, so after a rename, a drop or a new type it must be given none.
  if (table_version_ < 8 && !former_names_.empty()) return {};
  const Json& named = Member(Member(definitions_, kColumnStatsIndex), "sourceFields");
  const int version = StatsVersion();
  arrow::FieldVector columns;
  int taken = 0;
  for (const FieldPtr& column : schema.full->fields()) {
    const std::string& name = column->name();
    if (!ColumnRange::Takes(*column->type(), version)) {
      // Hudi 0.x would miss this decimal's statistics, so it is given none at all.
      if (table_version_ < 8 && arrow::is_decimal(column->type()->id())) return {};
      continue;
    }
    const bool is_usual =
        IsMetaColumn(name) ? name != kCommitSeqno && name != kFileName : taken++ < kUsualColumns;
    if (table_version_ < 8 || is_usual || std::count(named.begin(), named.end(), name) > 0)
      columns.push_back(column);
  }
  return columns;
}

void IndexDefinitions::Define(const IndexNames& indexes, const TableSchema& schema) {
  const auto define = [&](const char* index, const char* function, const char* version) -> Json& {
    Json& definition = definitions_[index];
    if (!definition.is_object()) definition = {{"sourceFields", Json::array()}};
    definition.update({{"indexName", index},
                       {"indexType", index},
                       {"indexFunction", function},
                       {"indexOptions", Json::object()}});
    if (table_version_ >= 9) definition["version"] = version;
    return definition;
  };
  if (table_version_ >= 8 && indexes.contains(kColumnStatsIndex)) {
    Json& definition = define(kColumnStatsIndex, kColumnStatsIndex, "V2");
    std::vector<std::string> names = arrow::Schema(StatsColumns(schema)).field_names();
    // Java's time travel would take a column's statistics for those of a former one of its name.
    std::erase_if(names, [&](const std::string& name) { return former_names_.contains(name); });
    definition["sourceFields"] = names;
  }
  if (table_version_ >= 9 && indexes.contains(kRecordIndex))
    define(kRecordIndex, "", "V1")["indexOptions"]["isPartitioned"] = "false";
}

Status IndexDefinitions::Write(const TableStore& store, Properties& properties) const {
  if (definitions_.empty() && !properties.contains(kDefinitionsKey)) return Status::OK();
  properties[kDefinitionsKey] = file_;
  return store.storage().Replace(store.PathOf(file_), ToText({{"indexDefinitions", definitions_}}));
}

}  // namespace cowl
