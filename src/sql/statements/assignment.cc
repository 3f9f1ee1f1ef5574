#include "sql/statements/assignment.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/substitute.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "sql/dialect/engine_functions.h"
#include "sql/dialect/inference.h"
#include "sql/dialect/types.h"
#include "sql/statements/relations.h"

namespace cowl {
namespace {

bool HasFraction(arrow::Type::type id) { return arrow::is_floating(id) || arrow::is_decimal(id); }

// Whether the engine converts it otherwise than a table does, which refuses to round.
bool NeedsEnginesCast(const arrow::DataType& given, const arrow::DataType& wanted,
                      Dialect dialect) {
  if (given.Equals(wanted)) return false;
  if (wanted.id() == arrow::Type::STRING)
    return HasFraction(given.id()) || given.id() == arrow::Type::TIMESTAMP;
  if (wanted.id() == arrow::Type::DATE32) return given.id() == arrow::Type::TIMESTAMP;
  if (arrow::is_integer(given.id())) return wanted.id() == arrow::Type::FLOAT;
  // Flink takes no fraction for an integer.
  return HasFraction(given.id()) && (HasFraction(wanted.id()) || (arrow::is_integer(wanted.id()) &&
                                                                  dialect != Dialect::kFlink));
}

class Assigner {
 public:
  Assigner(const Workspace& workspace, const TableDefinition& table)
      : workspace_(workspace),
        table_(table),
        is_utc_(HasUtcEngine()),
        is_engines_(IsEngines(workspace.dialect) && !workspace.reading.only_respells) {}

  bool changes_nothing() const { return is_utc_ && !is_engines_; }

  std::string Value(std::string value, const arrow::DataType& given, int digits,
                    const arrow::Field& column) {
    const arrow::DataType& wanted = *column.type();
    const auto* time = dynamic_cast<const arrow::TimestampType*>(&wanted);
    if (time != nullptr && !is_utc_)
      value += time->timezone().empty() || IsWallTime(table_, column.name()) ? "::TIMESTAMP"
                                                                             : "::TIMESTAMPTZ";
    if (!is_engines_) return value;
    if (NeedsEnginesCast(given, wanted, workspace_.dialect))
      value = Call(workspace_.dialect, "_store", value, "NULL::" + DuckDbTypeName(wanted));
    const auto declared = std::ranges::find_if(table_.columns, [&](const ColumnDefinition& one) {
      return absl::EqualsIgnoreCase(one.name, column.name());
    });
    if (table_.form != TableDefinition::kFlink || declared == table_.columns.end()) return value;
    const int kept = DeclaredTimeDigits(declared->type).value_or(kUnknownDigits);
    if (given.id() == arrow::Type::TIMESTAMP && digits > kept && digits != kUnknownDigits)
      value = Call(Dialect::kFlink, "_keep_digits", value, absl::StrCat(kept));
    return Enforced(value, *declared);
  }

  std::vector<std::string> conditions;

 private:
  bool HasUtcEngine() const {
    duckdb::Value zone;
    workspace_.engine->client().TryGetCurrentSetting("TimeZone", zone);
    return zone.ToString() == "UTC";
  }

  static std::string Call(Dialect dialect, const char* function, const std::string& value,
                          const std::string& other) {
    return absl::Substitute("$0('$1', $2, $3)", DispatcherOf(dialect), function, value, other);
  }

  std::string Enforced(std::string value, const ColumnDefinition& column) {
    if (!column.nullable && GetOr(workspace_.settings, option::kNotNullEnforcer) == "DROP") {
      conditions.push_back(value + " IS NOT NULL");
    } else if (!column.nullable && table_.connector != "hudi") {
      value = absl::Substitute("coalesce($0, error($1))", value,
                               SqlLiteral(absl::StrCat("the column `", column.name,
                                                       "` is NOT NULL, and is given a null")));
    }
    const size_t open = column.type.find('(');
    int length = 0;
    if (GetOr(workspace_.settings, option::kLengthEnforcer) != "TRIM_PAD" ||
        open == std::string::npos ||
        !absl::SimpleAtoi(column.type.substr(open + 1, column.type.find(')') - open - 1), &length))
      return value;
    const char* function = column.type.starts_with("CHAR")      ? "_pad"
                           : column.type.starts_with("VARCHAR") ? "_fit"
                                                                : nullptr;
    return function != nullptr ? Call(Dialect::kFlink, function, value, absl::StrCat(length))
                               : value;
  }

  const Workspace& workspace_;
  const TableDefinition& table_;
  const bool is_utc_;
  const bool is_engines_;
};

}  // namespace

Result<Sql> AsAssigned(const Workspace& workspace, const TableDefinition& table, const Sql& query,
                       const arrow::FieldVector& columns, const Placement& placement) {
  Assigner assigner(workspace, table);
  if (assigner.changes_nothing()) return query;
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr given, workspace.SchemaOf(query));
  ARROW_ASSIGN_OR_RAISE(const auto places, placement.Places(columns, given->fields()));
  std::vector<std::string> values;
  bool is_changed = false;
  for (int i = 0; i < given->num_fields(); ++i) {
    std::string value = absl::StrCat("#", i + 1);
    if (const auto to = std::ranges::find(places, i); to != places.end()) {
      const int digits =
          query.time_digits.size() == given->num_fields() ? query.time_digits[i] : kUnknownDigits;
      const std::string assigned =
          assigner.Value(value, *given->field(i)->type(), digits, *columns[to - places.begin()]);
      is_changed |= std::exchange(value, assigned) != assigned;
    }
    values.push_back(value + " AS " + SqlIdentifier(given->field(i)->name()));
  }
  if (!is_changed && assigner.conditions.empty()) return query;
  return query.Within(absl::StrCat("SELECT ", absl::StrJoin(values, ", "), " FROM ("),
                      absl::StrCat(")", assigner.conditions.empty() ? "" : " WHERE ",
                                   absl::StrJoin(assigner.conditions, " AND ")));
}

}  // namespace cowl
