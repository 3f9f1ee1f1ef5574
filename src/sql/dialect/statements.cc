#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include "sql/dialect/parser.h"
#include "table/options.h"

namespace cowl {
namespace {

constexpr std::array kUnsupported = {"CREATE TEMPORARY FUNCTION",
                                     "CREATE TEMPORARY SYSTEM FUNCTION",
                                     "CREATE MATERIALIZED",
                                     "ADD JAR",
                                     "ADD FILE",
                                     "LOAD DATA",
                                     "LOAD MODULE",
                                     "ANALYZE TABLE",
                                     "ALTER VIEW",
                                     "ALTER DATABASE",
                                     "COMPILE PLAN",
                                     "EXECUTE PLAN",
                                     "STOP JOB",
                                     "SHOW JOBS",
                                     "GRANT",
                                     "REVOKE",
                                     "INSERT OVERWRITE DIRECTORY",
                                     "INSERT OVERWRITE LOCAL",
                                     "START TRANSACTION",
                                     "BEGIN",
                                     "COMMIT",
                                     "ROLLBACK"};

// `SET threads = 2` and the like.
bool SetsDuckDbOption(const TokenCursor& in) {
  const Tokens rest = in.rest();
  return in.SeesKind(Token::kWord) && !in.Sees("dialect") &&
         (rest.size() == 1 || !TokenCursor(rest.subspan(1)).SeesAny(".|-|:"));
}

std::string CatalogName(const std::string& given) {
  return absl::EqualsIgnoreCase(given, "spark_catalog") ? kDefaultCatalog
                                                        : absl::AsciiStrToLower(given);
}

}  // namespace

Result<TableName> TableName::FromParts(const std::vector<std::string>& parts) {
  if (parts.empty() || parts.size() > 3)
    return Status::Invalid(absl::StrJoin(parts, "."),
                           " has too many parts; give catalog.database.table");
  TableName name{parts.size() > 1 ? absl::AsciiStrToLower(parts[parts.size() - 2]) : "",
                 parts.back()};
  if (parts.size() == 3) name.catalog = CatalogName(parts[0]);
  if (name.database == "default_database") name.database = kDefaultDatabase;
  return name;
}

Result<TableName> StatementParser::Name() {
  const char* place = in_.place();
  ARROW_ASSIGN_OR_RAISE(const auto parts, in_.DottedName());
  ARROW_ASSIGN_OR_RAISE(TableName name, AtPlace(TableName::FromParts(parts), place));
  name.place = place;
  return name;
}

Status StatementParser::Options(OptionList& options) {
  ARROW_ASSIGN_OR_RAISE(const TokenCursor list, in_.Parenthesized());
  return ParseOptionList(list, options.values, &options.places, &options.secrets);
}

Result<PartitionSpec> StatementParser::Partition() {
  ARROW_ASSIGN_OR_RAISE(TokenCursor list, in_.Parenthesized());
  PartitionSpec spec;
  do {
    ARROW_ASSIGN_OR_RAISE(spec.emplace_back().first, list.Name());
    if (!list.Accept("=")) continue;
    list.Accept("DATE");
    if (list.Sees("NULL")) return list.Unsupported("NULL as a partition's value");
    ARROW_ASSIGN_OR_RAISE(spec.back().second, list.Value());
  } while (list.Accept(","));
  ARROW_RETURN_NOT_OK(list.ExpectEnd());
  return spec;
}

Result<Sql> StatementParser::QueryPart(Tokens tokens) {
  if (tokens.empty()) return in_.Unexpected("a query");
  ARROW_ASSIGN_OR_RAISE(statement_.parts.emplace_back(),
                        Translate(tokens, Fragment::kStatement, translation_));
  return statement_.parts.back();
}

Result<std::string> StatementParser::Part(Tokens tokens, const std::string& before) {
  if (tokens.empty()) return in_.Unexpected("an expression");
  const Fragment fragment = before == "FROM " ? Fragment::kTables : Fragment::kExpression;
  ARROW_ASSIGN_OR_RAISE(const Sql sql, Translate(tokens, fragment, translation_));
  statement_.parts.push_back(sql.Within(before));
  return sql.text;
}

Result<Set> StatementParser::ParseSet(bool resets) {
  Set set{.resets = resets};
  if (in_.AtEnd() || in_.Accept("- v")) return set;
  ARROW_ASSIGN_OR_RAISE(set.key, in_.Value());
  if (resets || !in_.Accept("=")) return set;
  ARROW_ASSIGN_OR_RAISE(set.value, in_.AtEnd() ? std::string() : in_.Value());
  return set;
}

Result<Show> StatementParser::ParseShow() {
  Show show{};
  if (in_.AcceptAny("DATABASES|SCHEMAS|NAMESPACES")) {
    show.what = Show::kDatabases;
  } else if (in_.Accept("FUNCTIONS")) {
    show.what = Show::kFunctions;
  } else if (in_.Accept("CATALOGS")) {
    show.what = Show::kCatalogs;
  } else if (in_.Accept("CURRENT CATALOG")) {
    show.what = Show::kCurrentCatalog;
  } else if (in_.Accept("CURRENT DATABASE")) {
    show.what = Show::kCurrentDatabase;
  } else if (in_.SeesAny("TABLES|VIEWS")) {
    show.what = in_.Sees("VIEWS") ? Show::kViews : Show::kTables;
    in_.Take(1);
    if (in_.AcceptAny("FROM|IN")) {
      ARROW_ASSIGN_OR_RAISE(show.name, DatabaseName());
    }
  } else {
    show.what = in_.AcceptAny("CREATE TABLE|CREATE VIEW") ? Show::kDefinition
                : in_.Accept("PARTITIONS")                ? Show::kPartitions
                : in_.Accept("TBLPROPERTIES")             ? Show::kOptions
                                                          : Show::kColumns;
    if (show.what == Show::kColumns && !in_.AcceptAny("COLUMNS FROM|COLUMNS IN")) {
      return in_.Unsupported("SHOW " +
                             SourceOf(in_.rest().first(std::min<size_t>(1, in_.rest().size()))));
    }
    ARROW_ASSIGN_OR_RAISE(show.name, Name());
    if (show.what == Show::kOptions && in_.Sees("(")) {
      ARROW_ASSIGN_OR_RAISE(TokenCursor key, in_.Parenthesized());
      ARROW_ASSIGN_OR_RAISE(show.pattern, key.Value());
    }
    return show;
  }
  if (in_.Accept("LIKE") || in_.SeesKind(Token::kString)) {
    ARROW_ASSIGN_OR_RAISE(show.pattern, in_.Value());
  }
  return show;
}

Result<Call> StatementParser::ParseCall() {
  ARROW_ASSIGN_OR_RAISE(const auto name, in_.DottedName());
  ARROW_ASSIGN_OR_RAISE(TokenCursor list, in_.Parenthesized());
  Call call{absl::AsciiStrToLower(name.back())};
  while (!list.AtEnd()) {
    auto& [key, value] = call.arguments.emplace_back();
    if (TokenCursor(list.rest().subspan(1)).Sees("= >"))
      key = absl::AsciiStrToLower(list.Take(3)[0].value);
    ARROW_ASSIGN_OR_RAISE(value, list.Value());
    if (!list.AtEnd()) ARROW_RETURN_NOT_OK(list.Expect(","));
  }
  return call;
}

Result<IndexCommand> StatementParser::ParseIndex(IndexCommand::Action action) {
  IndexCommand command{action};
  if (action != IndexCommand::kShow) {
    command.is_lenient =
        in_.Accept(action == IndexCommand::kCreate ? "IF NOT EXISTS" : "IF EXISTS");
    ARROW_ASSIGN_OR_RAISE(command.name, in_.Name());
    absl::AsciiStrToLower(&command.name);
    ARROW_RETURN_NOT_OK(in_.Expect("ON"));
  }
  in_.Accept("TABLE");
  ARROW_ASSIGN_OR_RAISE(command.table, Name());
  if (action != IndexCommand::kCreate) return command;
  if (in_.Accept("USING")) ARROW_RETURN_NOT_OK(in_.Name().Value(&command.type));
  absl::AsciiStrToLower(&command.type);
  ARROW_ASSIGN_OR_RAISE(TokenCursor list, in_.Parenthesized());
  do {
    ARROW_ASSIGN_OR_RAISE(const auto path, list.DottedName());
    command.columns.push_back(absl::StrJoin(path, "."));
    list.TakeUntil(",");
  } while (list.Accept(","));
  if (in_.Accept("OPTIONS")) ARROW_RETURN_NOT_OK(in_.Parenthesized());
  return command;
}

Result<TableName> StatementParser::DatabaseName() {
  ARROW_ASSIGN_OR_RAISE(auto parts, in_.DottedName());
  parts.emplace_back();
  return AtPlace(TableName::FromParts(parts), statement_.place);
}

Result<CatalogCommand> StatementParser::ParseCatalog(CatalogCommand::Action action) {
  CatalogCommand command{action};
  const bool creates = action == CatalogCommand::kCreate;
  command.is_lenient = in_.Accept(creates ? "IF NOT EXISTS" : "IF EXISTS");
  ARROW_ASSIGN_OR_RAISE(const std::string name, in_.Name());
  command.name = CatalogName(name);
  if (!creates) return command;
  if (in_.Accept("COMMENT")) ARROW_RETURN_NOT_OK(in_.Value());
  ARROW_RETURN_NOT_OK(in_.Expect("WITH"));
  ARROW_RETURN_NOT_OK(Options(command.options));
  return command;
}

Result<DatabaseCommand> StatementParser::ParseDatabase(DatabaseCommand::Action action) {
  DatabaseCommand command{action};
  command.is_lenient =
      in_.Accept(action == DatabaseCommand::kCreate ? "IF NOT EXISTS" : "IF EXISTS");
  ARROW_ASSIGN_OR_RAISE(command.name, DatabaseName());
  if (in_.Accept("COMMENT")) ARROW_RETURN_NOT_OK(in_.Value());
  if (in_.Sees("LOCATION")) return in_.Unsupported("a database's LOCATION");
  command.cascade = action == DatabaseCommand::kDrop && in_.Accept("CASCADE");
  in_.Accept("RESTRICT");
  return command;
}

Status StatementParser::ParseFrame() {
  const auto take = [this](auto parsed) {
    ARROW_ASSIGN_OR_RAISE(statement_.frame, std::move(parsed));
    return in_.ExpectEnd();
  };
  if (in_.Accept("CREATE CATALOG")) return take(ParseCatalog(CatalogCommand::kCreate));
  if (in_.Accept("DROP CATALOG")) return take(ParseCatalog(CatalogCommand::kDrop));
  if (in_.Accept("USE CATALOG")) return take(ParseCatalog(CatalogCommand::kUse));
  using enum DatabaseCommand::Action;
  if (in_.AcceptAny("CREATE DATABASE|CREATE SCHEMA")) return take(ParseDatabase(kCreate));
  if (in_.AcceptAny("DROP DATABASE|DROP SCHEMA")) return take(ParseDatabase(kDrop));
  if (in_.AcceptAny("USE DATABASE|USE")) return take(ParseDatabase(kUse));
  if (in_.Accept("CREATE INDEX")) return take(ParseIndex(IndexCommand::kCreate));
  if (in_.AcceptAny("SHOW INDEXES FROM|SHOW INDEXES IN"))
    return take(ParseIndex(IndexCommand::kShow));
  if (in_.Accept("DROP INDEX")) {
    // DuckDB's names no table.
    TokenCursor ahead = in_;
    ahead.TakeUntil("ON");
    return ahead.AtEnd() ? Status::OK() : take(ParseIndex(IndexCommand::kDrop));
  }
  if (in_.Accept("CREATE")) return ParseCreate();
  if (in_.AcceptAny("DROP TABLE|DROP TEMPORARY TABLE")) return take(ParseDrop(false));
  if (in_.AcceptAny("DROP VIEW|DROP TEMPORARY VIEW")) return take(ParseDrop(true));
  if (in_.SeesAny("ALTER TABLE|TRUNCATE|MSCK REPAIR TABLE")) return take(ParseAlter());
  if (in_.SeesAny("INSERT|WITH")) {
    TokenCursor ahead = in_;
    ahead.TakeUntil("INSERT INTO|INSERT OVERWRITE");
    return ahead.AtEnd() ? Status::OK() : take(ParseInsert());
  }
  if (in_.Accept("UPDATE")) return take(ParseUpdateOrDelete(false));
  if (in_.Accept("DELETE FROM")) return take(ParseUpdateOrDelete(true));
  if (in_.Accept("MERGE INTO")) return take(ParseMerge());
  if (in_.Accept("CALL")) return take(ParseCall());
  if (in_.Accept("SHOW")) return take(ParseShow());
  if (in_.SeesAny("SET|RESET")) {
    const bool resets = in_.Sees("RESET");
    in_.Take(1);
    if (!resets && IsEngines(statement_.dialect) && in_.Accept("TIME ZONE")) {
      ARROW_ASSIGN_OR_RAISE(const std::string zone, in_.Value());
      return take(Result<Set>(Set{option::kSessionZone, zone}));
    }
    return SetsDuckDbOption(in_) ? Status::OK() : take(ParseSet(resets));
  }
  if (in_.AcceptAny("DESCRIBE|DESC")) {
    in_.Accept("TABLE");
    Show show{.what = Show::kColumns, .is_extended = in_.AcceptAny("EXTENDED|FORMATTED")};
    const Result<TableName> name = Name();
    if (!name.ok() || !in_.AtEnd()) return Status::OK();
    show.name = *name;
    statement_.frame = show;
  }
  return Status::OK();
}

Status StatementParser::Parse() {
  statement_.place = in_.place();
  // DuckDB's macros have parameters.
  if (TokenCursor name = in_; name.Accept("CREATE FUNCTION") && !name.AtEnd() && !name.Sees("AS") &&
                              name.TakeUntil("AS").back().is_name())
    return in_.Unsupported("CREATE FUNCTION of a Java or Python class");
  for (const char* words : kUnsupported) {
    if (in_.Sees(words)) return in_.Unsupported(words);
  }
  if (in_.AcceptAny(
          "REFRESH TABLE|UNCACHE TABLE IF EXISTS|UNCACHE TABLE|CACHE TABLE|CACHE LAZY TABLE")) {
    // Every query sees the latest commit anyway, and what Spark would cache is a view.
    ARROW_ASSIGN_OR_RAISE(const TableName name, Name());
    if (in_.Sees("AS")) {
      CreateTable view{.name = name, .temporary = true};
      ARROW_RETURN_NOT_OK(ParseView(view));
      statement_.frame = std::move(view);
      return Status::OK();
    }
    statement_.frame = AlterTable{.table = name, .action = AlterTable::kUnsetOptions};
    return in_.ExpectEnd();
  }
  if (!in_.SeesAny("EXPLAIN ANALYZE|EXPLAIN (") && in_.Accept("EXPLAIN")) {
    statement_.explains = true;
    in_.AcceptAny("PLAN FOR|EXTENDED|FORMATTED|COST");
    if (in_.AtEnd()) return in_.Unexpected("a statement");
  }
  const TokenCursor start = in_;
  Status framed = ParseFrame();
  const auto& frame = statement_.frame;
  const bool is_query = std::holds_alternative<Query>(frame);
  const bool is_own = std::holds_alternative<CreateTable>(frame) ||
                      std::holds_alternative<Set>(frame) ||
                      std::holds_alternative<DatabaseCommand>(frame) ||
                      std::holds_alternative<CatalogCommand>(frame);
  if (statement_.explains && framed.ok() && !is_query && !std::holds_alternative<Insert>(frame) &&
      !std::holds_alternative<ChangeRows>(frame)) {
    return start.Unsupported("EXPLAIN of anything but a query or a change of rows");
  }
  if (!framed.ok() || is_own) return framed;
  Result<Sql> whole = Translate(start.rest(), Fragment::kStatement, translation_);
  if (is_query) ARROW_RETURN_NOT_OK(whole);
  statement_.whole = std::move(whole).ValueOr(Sql());
  return Status::OK();
}

}  // namespace cowl
