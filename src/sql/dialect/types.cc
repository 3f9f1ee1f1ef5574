#include "sql/dialect/types.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <arrow/type.h>

#include "format/avro_schema.h"
#include "sql/dialect/diagnostics.h"

namespace cowl {
namespace {

Result<std::vector<int>> ParseSizes(TokenCursor& in) {
  std::vector<int> sizes;
  if (!in.Accept("(")) return sizes;
  do {
    if (in.AtEnd() || !absl::SimpleAtoi(in.rest()[0].value, &sizes.emplace_back())) {
      return in.Unexpected("a size");
    }
    in.Take(1);
  } while (in.Accept(","));
  ARROW_RETURN_NOT_OK(in.Expect(")"));
  return sizes;
}

Result<TypePtr> ParsePrimitive(TokenCursor& in, PlainTimestamp plain) {
  using arrow::TimeUnit;
  static const TypePtr instant = arrow::timestamp(TimeUnit::MICRO, "UTC");
  static const TypePtr wall = arrow::timestamp(TimeUnit::MICRO);
  const std::pair<const char*, TypePtr> types[] = {
      {"BOOLEAN|BOOL", arrow::boolean()},
      {"INT|INTEGER|SMALLINT|TINYINT|SHORT|BYTE", arrow::int32()},
      {"BIGINT|LONG", arrow::int64()},
      {"FLOAT|REAL", arrow::float32()},
      {"DOUBLE PRECISION|DOUBLE", arrow::float64()},
      {"STRING|VARCHAR|CHAR|TEXT", arrow::utf8()},
      {"BINARY|VARBINARY|BYTES|BLOB", arrow::binary()},
      {"DATE", arrow::date32()},
      {"TIME", arrow::time64(TimeUnit::MICRO)},
      {"TIMESTAMP_LTZ|TIMESTAMPTZ", instant},
      {"TIMESTAMP_NTZ", wall}};
  const char* place = in.place();
  if (in.AcceptAny("DECIMAL|NUMERIC|DEC")) {
    ARROW_ASSIGN_OR_RAISE(const auto sizes, ParseSizes(in));
    return AtPlace(
        arrow::Decimal128Type::Make(sizes.empty() ? 10 : sizes[0], sizes.size() > 1 ? sizes[1] : 0),
        place);
  }
  if (in.Accept("TIMESTAMP")) {
    ARROW_RETURN_NOT_OK(ParseSizes(in));
    if (in.AcceptAny("WITH TIME ZONE|WITH LOCAL TIME ZONE")) return instant;
    in.Accept("WITHOUT TIME ZONE");
    return plain == PlainTimestamp::kInstant ? instant : wall;
  }
  for (const auto& [names, type] : types) {
    if (!in.AcceptAny(names)) continue;
    ARROW_RETURN_NOT_OK(ParseSizes(in));
    return type;
  }
  return in.Unexpected("a type");
}

Result<TypePtr> ParseNested(TokenCursor& in, PlainTimestamp plain, int depth) {
  if (depth > kMaxNesting) {
    return AtPlace(Status::Invalid("a type is nested over ", kMaxNesting, " deep"), in.place());
  }
  const auto inner = [&]() -> Result<TypePtr> {
    ARROW_ASSIGN_OR_RAISE(TypePtr type, ParseNested(in, plain, depth + 1));
    in.AcceptAny("NOT NULL|NULL");
    return type;
  };
  TypePtr type;
  const char* closer = in.Sees("ROW (") ? ")" : ">";
  if (in.Accept("ARRAY <")) {
    ARROW_ASSIGN_OR_RAISE(const TypePtr item, inner());
    type = arrow::list(item);
  } else if (in.Accept("MAP <")) {
    ARROW_ASSIGN_OR_RAISE(const TypePtr key, inner());
    ARROW_RETURN_NOT_OK(in.Expect(","));
    ARROW_ASSIGN_OR_RAISE(const TypePtr value, inner());
    type = arrow::map(key, value);
  } else if (in.AcceptAny("ROW <|ROW (|STRUCT <")) {
    ARROW_ASSIGN_OR_RAISE(type, ParseMembers(in, plain, depth + 1));
  } else {
    ARROW_ASSIGN_OR_RAISE(type, ParsePrimitive(in, plain));
    return in.Accept("ARRAY") ? arrow::list(type) : type;
  }
  ARROW_RETURN_NOT_OK(in.Expect(closer));
  return type;
}

std::string Spell(const arrow::DataType& type, bool for_duckdb) {
  const auto pick = [&](const char* spark, const char* duckdb) {
    return for_duckdb ? duckdb : spark;
  };
  switch (type.id()) {
    case arrow::Type::BOOL:
      return "BOOLEAN";
    case arrow::Type::INT32:
      return "INT";
    case arrow::Type::INT64:
      return "BIGINT";
    case arrow::Type::FLOAT:
      return "FLOAT";
    case arrow::Type::DOUBLE:
      return "DOUBLE";
    case arrow::Type::STRING:
      return pick("STRING", "VARCHAR");
    case arrow::Type::DATE32:
      return "DATE";
    case arrow::Type::TIME32:
    case arrow::Type::TIME64:
      return "TIME";
    case arrow::Type::TIMESTAMP:
      return static_cast<const arrow::TimestampType&>(type).timezone().empty()
                 ? pick("TIMESTAMP_NTZ", "TIMESTAMP")
                 : pick("TIMESTAMP", "TIMESTAMPTZ");
    case arrow::Type::DECIMAL128: {
      const auto& decimal = static_cast<const arrow::DecimalType&>(type);
      return absl::StrCat("DECIMAL(", decimal.precision(), ",", decimal.scale(), ")");
    }
    case arrow::Type::LIST:
      return pick("ARRAY<", "") + Spell(*type.field(0)->type(), for_duckdb) + pick(">", "[]");
    case arrow::Type::MAP: {
      const auto& map = static_cast<const arrow::MapType&>(type);
      return absl::StrCat(pick("MAP<", "MAP("), Spell(*map.key_type(), for_duckdb), ", ",
                          Spell(*map.item_type(), for_duckdb), pick(">", ")"));
    }
    case arrow::Type::STRUCT: {
      std::string members;
      for (const FieldPtr& field : type.fields()) {
        absl::StrAppend(&members, members.empty() ? "" : ", ",
                        for_duckdb ? SqlIdentifier(field->name()) : field->name() + ":", " ",
                        Spell(*field->type(), for_duckdb));
      }
      return pick("STRUCT<", "STRUCT(") + members + pick(">", ")");
    }
    default:
      return pick("BINARY", "BLOB");
  }
}

}  // namespace

Result<TypePtr> ParseMembers(TokenCursor& in, PlainTimestamp plain, int depth) {
  arrow::FieldVector fields;
  do {
    ARROW_ASSIGN_OR_RAISE(const std::string name, in.Name());
    in.Accept(":");
    ARROW_ASSIGN_OR_RAISE(const TypePtr type, ParseNested(in, plain, depth));
    fields.push_back(arrow::field(name, type, !in.Accept("NOT NULL")));
    in.Accept("COMMENT");
    if (in.SeesKind(Token::kString)) in.Take(1);
  } while (in.Accept(","));
  return arrow::struct_(fields);
}

Result<TypePtr> ParseType(TokenCursor& in, PlainTimestamp plain) {
  return ParseNested(in, plain, 0);
}

Result<TypePtr> ParseType(std::string_view text, PlainTimestamp plain) {
  ARROW_ASSIGN_OR_RAISE(const auto tokens, Tokenizer(text).Next({}));
  TokenCursor in(tokens);
  return ParseType(in, plain);
}

std::string TypeName(const arrow::DataType& type) { return Spell(type, /*for_duckdb=*/false); }

std::string DuckDbTypeName(const arrow::DataType& type) { return Spell(type, /*for_duckdb=*/true); }

std::string BackQuoted(std::string_view name) {
  return absl::StrCat("`", absl::StrReplaceAll(name, {{"`", "``"}}), "`");
}

}  // namespace cowl
