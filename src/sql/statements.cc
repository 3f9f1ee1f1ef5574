#include "sql/statements.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <arrow/type.h>

#include "format/avro_schema.h"

namespace cowl {
namespace {

Result<FieldPtr> ParseField(TokenCursor& in, int depth);

Result<std::vector<int>> ParseSizes(TokenCursor& in) {
  std::vector<int> sizes;
  if (!in.Accept("(")) return sizes;
  do {
    ARROW_ASSIGN_OR_RAISE(const std::string word, in.Name());
    if (!absl::SimpleAtoi(word, &sizes.emplace_back()))
      return Status::Invalid(word, " is not a size");
  } while (in.Accept(","));
  ARROW_RETURN_NOT_OK(in.Expect(")"));
  return sizes;
}

Result<TypePtr> ParsePrimitive(TokenCursor& in) {
  using arrow::TimeUnit;
  const TypePtr instant = arrow::timestamp(TimeUnit::MICRO, "UTC");
  TypePtr local = arrow::timestamp(TimeUnit::MICRO);
  const std::pair<std::vector<const char*>, TypePtr> types[] = {
      {{"BOOLEAN", "BOOL"}, arrow::boolean()},
      {{"INT", "INTEGER", "SMALLINT", "TINYINT"}, arrow::int32()},
      {{"BIGINT", "LONG"}, arrow::int64()},
      {{"FLOAT", "REAL"}, arrow::float32()},
      {{"DOUBLE PRECISION", "DOUBLE"}, arrow::float64()},
      {{"STRING", "VARCHAR", "CHAR", "TEXT"}, arrow::utf8()},
      {{"BINARY", "VARBINARY", "BYTES", "BLOB"}, arrow::binary()},
      {{"DATE"}, arrow::date32()},
      {{"TIME"}, arrow::time64(TimeUnit::MICRO)},
      // Spark and Flink both store a plain TIMESTAMP as an instant.
      {{"TIMESTAMP", "TIMESTAMP_LTZ", "TIMESTAMPTZ"}, instant},
      {{"TIMESTAMP_NTZ"}, local}};
  if (in.Accept("DECIMAL") || in.Accept("NUMERIC")) {
    ARROW_ASSIGN_OR_RAISE(const auto sizes, ParseSizes(in));
    return arrow::Decimal128Type::Make(sizes.empty() ? 10 : sizes[0],
                                       sizes.size() > 1 ? sizes[1] : 0);
  }
  for (const auto& [names, type] : types) {
    if (std::ranges::none_of(names, [&](const char* name) { return in.Accept(name); })) continue;
    ARROW_RETURN_NOT_OK(ParseSizes(in));
    if (type == instant && in.Accept("WITHOUT TIME ZONE")) return local;
    if (type == instant && !in.Accept("WITH TIME ZONE")) in.Accept("WITH LOCAL TIME ZONE");
    return type;
  }
  return in.Unexpected("a type");
}

Result<TypePtr> ParseType(TokenCursor& in, int depth) {
  if (depth > kMaxNesting) return Status::Invalid("a type is nested over ", kMaxNesting, " deep");
  TypePtr type;
  if (in.Accept("ARRAY <")) {
    ARROW_ASSIGN_OR_RAISE(const TypePtr item, ParseType(in, depth + 1));
    type = arrow::list(item);
  } else if (in.Accept("MAP <")) {
    ARROW_ASSIGN_OR_RAISE(const TypePtr key, ParseType(in, depth + 1));
    ARROW_RETURN_NOT_OK(in.Expect(","));
    ARROW_ASSIGN_OR_RAISE(const TypePtr value, ParseType(in, depth + 1));
    type = arrow::map(key, value);
  } else if (in.Accept("ROW <") || in.Accept("STRUCT <")) {
    arrow::FieldVector fields;
    do {
      ARROW_ASSIGN_OR_RAISE(fields.emplace_back(), ParseField(in, depth + 1));
    } while (in.Accept(","));
    type = arrow::struct_(fields);
  } else {
    return ParsePrimitive(in);
  }
  ARROW_RETURN_NOT_OK(in.Expect(">"));
  return type;
}

Result<FieldPtr> ParseField(TokenCursor& in, int depth) {
  ARROW_ASSIGN_OR_RAISE(const std::string name, in.Name());
  in.Accept(":");
  ARROW_ASSIGN_OR_RAISE(const TypePtr type, ParseType(in, depth));
  return arrow::field(name, type, !in.Accept("NOT NULL"));
}

Status ParseColumns(TokenCursor& in, CreateTable& create) {
  do {
    if (in.Accept("PRIMARY KEY")) {
      ARROW_ASSIGN_OR_RAISE(create.options.key, in.NameList());
    } else {
      ARROW_ASSIGN_OR_RAISE(const FieldPtr column, ParseField(in, 0));
      create.columns.push_back(column);
      if (in.Accept("PRIMARY KEY")) create.options.key = {column->name()};
    }
    in.Accept("NOT ENFORCED");
    if (in.Accept("COMMENT")) ARROW_RETURN_NOT_OK(in.Value());
  } while (in.Accept(","));
  return in.Expect(")");
}

Status ParseOptions(TokenCursor& in, CreateTable& create) {
  do {
    ARROW_ASSIGN_OR_RAISE(const std::string key, in.Value());
    in.Accept("=");
    ARROW_ASSIGN_OR_RAISE(std::string value, in.Value());
    if (absl::EqualsIgnoreCase(key, "path")) {
      create.path = value;
    } else if (!absl::EqualsIgnoreCase(key, "connector")) {
      create.options.properties[key] = value;
    } else if (!absl::EqualsIgnoreCase(value, "hudi")) {
      return Status::NotImplemented("the connector ", value, " is not supported");
    }
  } while (in.Accept(","));
  return in.Expect(")");
}

Result<CreateTable> ParseCreateTable(TokenCursor in) {
  CreateTable create;
  create.if_not_exists = in.Accept("IF NOT EXISTS");
  ARROW_ASSIGN_OR_RAISE(create.name, in.Name());
  if (in.Accept("(")) ARROW_RETURN_NOT_OK(ParseColumns(in, create));
  while (!in.AtEnd()) {
    if (in.Accept("PARTITIONED BY")) {
      ARROW_ASSIGN_OR_RAISE(create.options.partition, in.NameList());
    } else if (in.Accept("WITH (") || in.Accept("OPTIONS (") || in.Accept("TBLPROPERTIES (")) {
      ARROW_RETURN_NOT_OK(ParseOptions(in, create));
    } else if (in.Accept("LOCATION")) {
      ARROW_ASSIGN_OR_RAISE(create.path, in.Value());
    } else if (in.Accept("COMMENT")) {
      ARROW_RETURN_NOT_OK(in.Value());
    } else if (!in.Accept("USING hudi")) {
      return in.Unexpected("PARTITIONED BY, WITH, TBLPROPERTIES or LOCATION");
    }
  }
  if (create.path.empty()) {
    return Status::Invalid("the table ", create.name, " needs a LOCATION or a 'path' option");
  }
  return create;
}

// A CREATE TABLE with neither mark is for a table in DuckDB's memory.
bool DeclaresHudiTable(std::span<const Token> tokens) {
  for (; !tokens.empty(); tokens = tokens.subspan(1)) {
    const TokenCursor in(tokens);
    if (in.Sees("USING hudi") || in.Sees("'connector' =")) return true;
  }
  return false;
}

std::optional<Insert> ParseInsert(TokenCursor in) {
  Insert insert;
  insert.overwrite = in.Accept("OVERWRITE");
  in.Accept("INTO");
  in.Accept("TABLE");
  const Result<std::string> name = in.Name();
  if (!name.ok()) return std::nullopt;
  insert.table = *name;
  TokenCursor with_columns = in;
  if (const auto columns = with_columns.NameList(); columns.ok() && !with_columns.AtEnd()) {
    insert.columns = *columns;
    in = with_columns;
  }
  insert.query = ToDuckDbText(in.rest());
  return insert;
}

}  // namespace

Result<std::vector<Statement>> ParseScript(std::string_view script) {
  ARROW_ASSIGN_OR_RAISE(const auto all, SplitStatements(script));
  std::vector<Statement> statements;
  for (const std::vector<Token>& tokens : all) {
    Statement& statement = statements.emplace_back(tokens[0].line, ToDuckDbText(tokens));
    TokenCursor in(tokens);
    if (in.Accept("CREATE TABLE") && DeclaresHudiTable(tokens)) {
      ARROW_ASSIGN_OR_RAISE(statement.frame, At(ParseCreateTable(in), "line ", statement.line));
    } else if (in.Accept("INSERT")) {
      if (auto insert = ParseInsert(in)) statement.frame = std::move(*insert);
    }
  }
  return statements;
}

}  // namespace cowl
