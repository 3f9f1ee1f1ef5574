#include "connectors/datagen/datagen.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/substitute.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "sql/dialect/statements.h"
#include "sql/dialect/types.h"
#include "table/options.h"

namespace cowl {
namespace {

class ValueMaker {
 public:
  explicit ValueMaker(Properties options) : unused_(std::move(options)) {}

  /// The rows that the shortest sequence has, if there is one.
  std::optional<int64_t> rows;

  const Properties& unused() const { return unused_; }

  Result<std::string> Make(const std::string& field, const arrow::DataType& type) {
    const std::string null_rate = Take(field, "null-rate", "0");
    ARROW_ASSIGN_OR_RAISE(const std::string value, Take(field, "kind", "random") == "sequence"
                                                       ? Sequence(field)
                                                       : Random(field, type));
    return absl::Substitute("CAST(CASE WHEN random() >= $0::DOUBLE THEN $1 END AS $2)",
                            SqlLiteral(null_rate), value, DuckDbTypeName(type));
  }

 private:
  std::string Take(const std::string& field, const char* key, const std::string& fallback = {}) {
    const auto given =
        unused_.extract(absl::StrCat("fields.", absl::AsciiStrToLower(field), ".", key));
    return given ? given.mapped() : fallback;
  }

  Result<std::string> Sequence(const std::string& field) {
    int64_t start = 0;
    int64_t end = 0;
    int64_t steps = 0;
    if (!absl::SimpleAtoi(Take(field, "start"), &start) ||
        !absl::SimpleAtoi(Take(field, "end"), &end) || __builtin_sub_overflow(end, start, &steps) ||
        steps < 0) {
      return Status::Invalid("the sequence ", field,
                             " needs a whole start, and an end that is no less");
    }
    rows = std::min(rows.value_or(INT64_MAX), steps + (steps < INT64_MAX ? 1 : 0));
    return absl::StrCat("(", start, " + generated.number)");
  }

  Result<std::string> Number(const std::string& field, const arrow::DataType& type) {
    const bool whole = arrow::is_integer(type.id());
    std::string greatest =
        type.id() == arrow::Type::INT64 ? std::to_string(INT64_MAX) : std::to_string(INT32_MAX);
    if (const auto* decimal = dynamic_cast<const arrow::DecimalType*>(&type)) {
      greatest = "0" + std::string(std::clamp(decimal->precision() - decimal->scale(), 0, 15), '9');
    }
    const std::string least = Take(field, "min", whole ? "-" + greatest : "0");
    greatest = Take(field, "max", greatest);
    double from = 0;
    double to = 0;
    if (!absl::SimpleAtod(least, &from) || !absl::SimpleAtod(greatest, &to) || from > to) {
      return Status::Invalid("the min and max of ", field, " must be numbers, in that order");
    }
    return absl::Substitute(
        whole ? "($0::HUGEINT + hash(random())::HUGEINT % ($1::HUGEINT - $0::HUGEINT + 1))"
              : "($0::DOUBLE + random() * ($1::DOUBLE - $0::DOUBLE))",
        SqlLiteral(least), SqlLiteral(greatest));
  }

  Result<std::string> Random(const std::string& field, const arrow::DataType& type) {
    using arrow::Type;
    if (arrow::is_numeric(type.id()) || arrow::is_decimal(type.id())) return Number(field, type);
    if (type.id() == Type::BOOL) return "random() < 0.5";
    if (type.id() == Type::TIME64) return "localtime";
    if (arrow::is_temporal(type.id()))
      return absl::StrCat("now() - to_milliseconds(floor(random() * ", Take(field, "max-past", "0"),
                          "))");
    if (type.id() == Type::STRUCT) {
      std::vector<std::string> members;
      for (const FieldPtr& member : type.fields()) {
        ARROW_ASSIGN_OR_RAISE(members.emplace_back(),
                              Make(field + "." + member->name(), *member->type()));
      }
      return "row(" + absl::StrJoin(members, ", ") + ")";
    }
    const std::string length = Take(field, "length", arrow::is_nested(type.id()) ? "3" : "100");
    if (!arrow::is_nested(type.id())) {
      return absl::Substitute("left(repeat(md5(random()::VARCHAR), 1 + $0 // 32), $0)", length);
    }
    if (type.id() == Type::LIST) {
      ARROW_ASSIGN_OR_RAISE(const std::string item,
                            Make(field + ".element", *type.field(0)->type()));
      return absl::Substitute("list_transform(range($0), lambda n: $1)", length, item);
    }
    const auto& map = static_cast<const arrow::MapType&>(type);
    ARROW_ASSIGN_OR_RAISE(const std::string item, Make(field + ".value", *map.item_type()));
    return absl::Substitute("map(range($0), list_transform(range($0), lambda n: $1))", length,
                            item);
  }

  Properties unused_;
};

}  // namespace

bool GeneratesForEver(const Properties& options) {
  return std::ranges::none_of(options, [](const auto& one) {
    return one.first == option::kGeneratedRows ||
           (one.first.ends_with(".kind") && one.second == "sequence");
  });
}

Result<std::string> GeneratedRows(const std::string& table, const arrow::FieldVector& fields,
                                  const Properties& options) {
  ValueMaker maker(options);
  std::vector<std::string> columns;
  for (const FieldPtr& field : fields) {
    ARROW_ASSIGN_OR_RAISE(const std::string value, maker.Make(field->name(), *field->type()));
    columns.push_back(value + " AS " + SqlIdentifier(field->name()));
  }
  for (const auto& [key, value] : maker.unused()) {
    if (key.starts_with("fields."))
      return Status::Invalid("the option ", key, " fits no column of ", table);
  }
  const int64_t rows = std::min(maker.rows.value_or(INT64_MAX),
                                NumberOr(options, option::kGeneratedRows, INT64_MAX));
  return absl::StrCat("SELECT ", columns.empty() ? "1" : absl::StrJoin(columns, ", "),
                      " FROM range(", rows, ") generated(number)");
}

}  // namespace cowl
