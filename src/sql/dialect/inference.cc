#include "sql/dialect/inference.h"

#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include "table/options.h"

namespace cowl {
namespace {

constexpr std::array<std::string_view, 5> kDialectNames = {"default", "flink", "spark", "hive",
                                                           "duckdb"};

std::optional<Dialect> FormOfCreate(TokenCursor in) {
  in.TakeUntil("USING|WITH (|STORED|ROW FORMAT|AS");
  if (in.Sees("USING")) return Dialect::kSpark;
  if (in.Sees("WITH")) return Dialect::kFlink;
  return in.SeesAny("STORED|ROW") ? std::optional(Dialect::kHive) : std::nullopt;
}

std::optional<TableName> TakeTableName(TokenCursor& in) {
  const auto parts = in.DottedName();
  const Result<TableName> name = parts.ok() ? TableName::FromParts(*parts) : parts.status();
  return name.ok() ? std::optional(*name) : std::nullopt;
}

}  // namespace

NamedTables NamedTables::In(Tokens tokens) {
  NamedTables named;
  TokenCursor start(tokens);
  start.Accept("EXPLAIN");
  if (start.Accept("CREATE")) {
    start.Accept("OR REPLACE");
    start.AcceptAny("TEMPORARY|TEMP|GLOBAL TEMPORARY|EXTERNAL");
    named.writes = start.Sees("TABLE");
    named.form = FormOfCreate(start);
  }
  std::set<std::string> queries;
  for (size_t i = 0; i < tokens.size(); ++i) {
    TokenCursor in(tokens.subspan(i));
    if (in.SeesName() && TokenCursor(tokens.subspan(i + 1)).Sees("AS ("))
      queries.insert(absl::AsciiStrToLower(tokens[i].value));
    if (!in.SeesKind(Token::kWord)) continue;
    const bool is_written =
        in.AcceptAny("INSERT INTO TABLE|INSERT INTO|INSERT OVERWRITE TABLE|INSERT OVERWRITE") ||
        (i <= 1 && in.AcceptAny("UPDATE|DELETE FROM|MERGE INTO|ALTER TABLE"));
    // A time window's table follows TABLE within its parentheses.
    const bool is_windowed = i > 0 && TokenCursor(tokens.subspan(i - 1)).SeesAny("( TABLE|> TABLE");
    if (!is_written && !in.AcceptAny("FROM|JOIN|USING|LIKE|COPY") &&
        !(is_windowed && in.Accept("TABLE")))
      continue;
    named.writes |= is_written;
    do {
      const std::optional<TableName> name = TakeTableName(in);
      if (!name || (in.Sees("(") && !is_written)) break;
      if (!name->database.empty() || !queries.contains(absl::AsciiStrToLower(name->table)))
        named.all.insert(is_written ? named.all.begin() : named.all.end(), *name);
      in.Accept("AS");
      if (in.SeesName()) in.Take(1);
    } while (!is_written && !is_windowed && in.Accept(","));
  }
  return named;
}

std::optional<Dialect> DialectOf(const TableDefinition& table) {
  if (table.is_mirrored) return std::nullopt;
  switch (table.form) {
    case TableDefinition::kFlink:
      return Dialect::kFlink;
    case TableDefinition::kSpark:
      return Dialect::kSpark;
    case TableDefinition::kHive:
      return Dialect::kHive;
    default:
      // A metastore has Spark's and Hive's views only as they wrote them.
      if (table.sql.empty()) return Dialect::kSpark;
      return DialectNamed(GetOr(table.options, option::kDialect, "default"))
          .ValueOr(Dialect::kDefault);
  }
}

std::optional<Dialect> DialectOfSetting(std::string_view key) {
  const std::string family = absl::AsciiStrToLower(key.substr(0, key.find('.')));
  if (family == "spark") return Dialect::kSpark;
  if (family == "hive" || family == "tez" || family.starts_with("mapred")) return Dialect::kHive;
  for (const char* flinks : {"table", "execution", "pipeline", "parallelism", "sql-client", "state",
                             "restart-strategy", "taskmanager", "jobmanager"}) {
    if (family == flinks) return Dialect::kFlink;
  }
  return std::nullopt;
}

std::optional<int> DeclaredTimeDigits(const std::string& type) {
  if (!absl::StartsWithIgnoreCase(type, "TIMESTAMP")) return std::nullopt;
  const size_t digit = type.find_first_of("0123456789");
  return digit == std::string::npos ? 6 : type[digit] - '0';
}

Result<Dialect> DialectNamed(std::string_view name) {
  const auto* found = std::ranges::find(kDialectNames, absl::AsciiStrToLower(name));
  if (found != kDialectNames.end()) return static_cast<Dialect>(found - kDialectNames.begin());
  return Status::Invalid("the dialect is one of ", absl::StrJoin(kDialectNames, ", "), ", not ",
                         name);
}

std::string_view NameOf(Dialect dialect) { return kDialectNames[static_cast<int>(dialect)]; }

}  // namespace cowl
