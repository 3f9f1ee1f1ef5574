#include "read/merge.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <arrow/api.h>
#include <arrow/compute/cast.h>

#include "format/meta_columns.h"
#include "table/java_text.h"

namespace cowl {
namespace {

ArrayPtr SortableBinlogPositions(const arrow::StringArray& positions) {
  TextColumn sortable;
  for (const auto position : positions) {
    for (const std::string_view part : absl::StrSplit(position.value_or(""), '.')) {
      absl::StrAppendFormat(&sortable.bytes, "%20s", part);
    }
    sortable.EndRow();
  }
  return sortable.Finish();
}

// The Avro defaults other than null.
std::map<std::string, Comparable> ReadDefaults(const TableSchema& schema) {
  std::map<std::string, Comparable> defaults;
  const Json record = ParseJson(schema.avro).ValueOr(Json());
  for (const Json& field : Member(record, "fields")) {
    const Json& value = Member(field, "default");
    const FieldPtr column = schema.data->GetFieldByName(TextOf(Member(field, "name")));
    if (value.is_null() || !column || !Comparable::Supports(*column->type())) continue;
    const auto text = RepeatText(value.is_string() ? TextOf(value) : ToText(value), 1);
    const auto typed = text.ok() ? arrow::compute::Cast(**text, column->type()) : text;
    if (typed.ok()) defaults.emplace(column->name(), *typed);
  }
  return defaults;
}

}  // namespace

Ordering::Ordering(const arrow::ArrayVector& columns) : columns_(columns.begin(), columns.end()) {
  if (columns.size() != 1 || columns[0]->null_count() > 0) return;
  const arrow::Type::type type = columns[0]->type_id();
  if (type == arrow::Type::INT64 || type == arrow::Type::TIMESTAMP)
    longs_ = columns[0]->data()->GetValues<int64_t>(1);
}

Result<MergeRule> MergeRule::Make(const Snapshot& snapshot) {
  TableConfig config = snapshot.config();
  const std::string& table = snapshot.store().path();
  if (!config.merge.custom.empty()) {
    return Status::NotImplemented(table, " is merged by Java code, ", config.merge.custom,
                                  "; compact it with Java Hudi, or read it as read_optimized");
  }
  config.time_partitions.clear();  // Merging builds no partition paths.
  MergeRule rule;
  ARROW_ASSIGN_OR_RAISE(rule.keys_, KeyGenerator::Make(config));
  const arrow::FieldVector& fields = snapshot.schema().full->fields();
  const auto find = [&](const std::string& name) { return FindPath(fields, name); };
  for (const std::string& name :
       config.has_meta_values ? std::vector<std::string>{kRecordKey} : config.key_fields) {
    rule.columns_.push_back(find(name));
    if (!find(name)) return Status::Invalid(table, " lacks its key column `", name, "`");
  }
  if (rule.columns_.empty()) return Status::Invalid(table, " has log files but no record key");
  for (const std::string& name : config.merge.ordering) {
    const FieldPtr field = find(name);
    if (field ? !Comparable::Supports(*field->type()) : name.find('.') != std::string::npos) {
      return Status::NotImplemented(table, " is ordered by `", name, "`, which cannot be compared");
    }
    // Flink records its default field `ts` even where there is no such column.
    if (field) rule.ordering_columns_.push_back(field);
    if (field) rule.columns_.push_back(field);
  }
  rule.flag_columns_ = {arrow::field(kOperation, arrow::utf8())};
  if (const FieldPtr flag = find(kIsDeleted); flag && flag->type()->id() == arrow::Type::BOOL) {
    rule.flag_columns_.push_back(flag);
  }
  rule.delete_column_ = find(config.merge.delete_field);
  if (rule.delete_column_) rule.flag_columns_.push_back(rule.delete_column_);
  if (config.merge.partial == MergeConfig::kIgnoreDefaults) {
    rule.defaults_ = ReadDefaults(snapshot.schema());
  }
  return rule;
}

Result<ArrayPtr> MergeRule::Keys(const arrow::RecordBatch& rows) const {
  if (!keys_.config().has_meta_values) return keys_.RecordKeys(rows);
  return rows.GetColumnByName(kRecordKey);
}

Result<Ordering> MergeRule::Order(const arrow::RecordBatch& rows) const {
  arrow::ArrayVector columns;
  for (const FieldPtr& field : ordering_columns_) {
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), ValuesAt(rows, field->name()));
    if (config().binlog_ordering && field->type()->id() == arrow::Type::STRING) {
      columns.back() = SortableBinlogPositions(AsStrings(columns.back()));
    }
  }
  return Ordering(columns);
}

Result<std::vector<uint8_t>> MergeRule::Flags(const arrow::RecordBatch& rows) const {
  std::vector<uint8_t> flags(rows.num_rows());
  for (const FieldPtr& field : flag_columns_) {
    const ArrayPtr column = rows.GetColumnByName(field->name());
    if (column->null_count() == column->length()) continue;
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr texts, ToJavaText(column));
    const std::string marker = field == delete_column_ ? config().delete_marker : "true";
    const bool is_operation = field->name() == kOperation;
    for (int64_t row = 0; row < texts->length(); ++row) {
      const std::string_view text = AsStrings(texts).GetView(row);
      if (texts->IsValid(row) && (is_operation ? IsRetraction(text) : text == marker)) {
        flags[row] = kDeletes;
      }
    }
  }
  return flags;
}

bool MergeRule::GivesWay(const arrow::Field& field, const arrow::Array& values, int64_t row) const {
  if (config().partial == MergeConfig::kFillUnavailable) {
    return arrow::is_binary_like(values.type_id()) && values.IsValid(row) &&
           static_cast<const arrow::BinaryArray&>(values).GetView(row) ==
               config().unavailable_value;
  }
  if (config().partial == MergeConfig::kWholeRows) return false;
  const auto preset = defaults_.find(field.name());
  if (preset == defaults_.end()) return values.IsNull(row);
  return Comparable(values.Slice(row, 1)).Compare(0, preset->second, 0) == 0;
}

}  // namespace cowl
