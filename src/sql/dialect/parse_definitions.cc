// CREATE, ALTER and DROP.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "sql/dialect/inference.h"
#include "sql/dialect/parser.h"
#include "sql/dialect/types.h"
#include "table/options.h"

namespace cowl {
namespace {

constexpr std::array kLikeParts = {"CONSTRAINTS", "GENERATED",  "METADATA",
                                   "OPTIONS",     "PARTITIONS", "WATERMARKS"};

// A CREATE TABLE without any of these is for a table in DuckDB's memory.
bool HasOwnClause(TokenCursor in) {
  in.TakeUntil(
      "USING|WITH (|LOCATION|STORED|ROW FORMAT|PARTITIONED BY|TBLPROPERTIES|LIKE|( LIKE|AS");
  return !in.AtEnd() && !in.Sees("AS");
}

// Moves the options that say where and what the table is into its definition.
Status TakeConnector(CreateTable& create) {
  TableDefinition& table = create.definition;
  Status status;
  std::erase_if(create.options.values, [&](const auto& option) {
    const std::string key = absl::AsciiStrToLower(option.first);
    const bool is_path = key == "path" || key == "connector.path";
    if (!is_path && key != "connector" && key != "connector.type") return false;
    std::string& field = is_path ? table.location : table.connector;
    const std::string value = is_path ? option.second : absl::AsciiStrToLower(option.second);
    if (!field.empty() && field != value) {
      status = AtPlace(Status::Invalid("the ", option.first, " is given twice, as \"", field,
                                       "\" and as \"", value, "\""),
                       create.options.places[option.first]);
    }
    field = value;
    return true;
  });
  return status;
}

void UseHiveFiles(const std::string& format, CreateTable& create) {
  create.definition.form = TableDefinition::kHive;
  create.definition.connector = "filesystem";
  create.options.values[option::kFileFormat] = format;
}

}  // namespace

std::string TypeText(Tokens tokens) {
  const bool has_members = std::ranges::any_of(
      tokens, [](const Token& token) { return TokenCursor({&token, 1}).SeesAny("ROW|STRUCT"); });
  std::string text;
  for (const Token& token : tokens) {
    if (token.follows_space && !text.empty()) text.push_back(' ');
    text += token.kind == Token::kString ? SqlLiteral(token.value) : std::string(token.text);
  }
  return has_members ? text : absl::AsciiStrToUpper(text);
}

Status StatementParser::ParseColumn(TokenCursor& list, TableDefinition& table) {
  ColumnDefinition column;
  const char* place = list.place();
  ARROW_ASSIGN_OR_RAISE(column.name, list.Name());
  if (table.columns.size() >= 20'000) return list.Unsupported("a table of over 20000 columns");
  if (list.Accept("AS")) {
    const Tokens expression = list.TakeUntil(",|COMMENT");
    column.expression = SourceOf(expression);
    ARROW_ASSIGN_OR_RAISE(column.sql, AtPlace(Part(expression), place));
  } else {
    const Tokens from = list.rest();
    ARROW_RETURN_NOT_OK(ParseType(list, PlainTimestamp::kInstant));
    column.type = TypeText(from.first(from.size() - list.rest().size()));
  }
  while (!list.AtEnd() && !list.Sees(",")) {
    if (list.Accept("NOT NULL")) {
      column.nullable = false;
    } else if (list.Accept("COMMENT")) {
      ARROW_ASSIGN_OR_RAISE(column.comment, list.Value());
    } else if (list.Accept("METADATA")) {
      ARROW_ASSIGN_OR_RAISE(column.metadata_key, list.Accept("FROM") ? list.Value() : column.name);
    } else if (list.Sees("PRIMARY KEY")) {
      if (!table.key.empty())
        return list.Unexpected("one PRIMARY KEY; list several columns as PRIMARY KEY (a, b)");
      list.Take(2);
      table.key = {column.name};
    } else if (list.SeesAny("DEFAULT|GENERATED|UNIQUE|CHECK")) {
      return list.Unsupported(absl::StrCat("a column's ", list.rest()[0].text));
    } else if (!list.AcceptAny("NOT ENFORCED|NULL|VIRTUAL")) {
      return list.Unexpected("a comma or )");
    }
  }
  table.columns.push_back(std::move(column));
  return Status::OK();
}

Status StatementParser::ParseElements(TokenCursor list, TableDefinition& table) {
  do {
    if (list.Sees("CONSTRAINT") && list.rest().size() > 2 &&
        TokenCursor(list.rest().subspan(2)).Sees("PRIMARY KEY")) {
      list.Take(2);
    }
    if (list.Sees("PRIMARY KEY")) {
      const TokenCursor at = list;
      list.Take(2);
      ARROW_ASSIGN_OR_RAISE(const auto key, list.NameList());
      if (!table.key.empty() && table.key != key) return at.Unexpected("one PRIMARY KEY");
      table.key = key;
      list.Accept("NOT ENFORCED");
    } else if (list.Sees("WATERMARK FOR")) {
      table.watermark = SourceOf(list.TakeUntil(","));
    } else {
      ARROW_RETURN_NOT_OK(ParseColumn(list, table));
    }
  } while (list.Accept(","));
  return list.AtEnd() ? Status::OK() : list.Unexpected("a comma or )");
}

// Hive, and Spark if it likes, declare the columns here.
Status StatementParser::ParsePartitioning(TableDefinition& table) {
  ARROW_ASSIGN_OR_RAISE(TokenCursor list, in_.Parenthesized());
  do {
    TokenCursor after = list;
    ARROW_ASSIGN_OR_RAISE(table.partition.emplace_back(), after.Name());
    if (after.Sees("(")) return list.Unsupported("partitioning by an expression");
    if (after.AtEnd() || after.Sees(",")) {
      list = after;
    } else {
      ARROW_RETURN_NOT_OK(ParseColumn(list, table));
    }
  } while (list.Accept(","));
  return Status::OK();
}

Status StatementParser::ParseLike(CreateTable& create) {
  ARROW_ASSIGN_OR_RAISE(create.like, Name());
  if (!in_.Sees("(")) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(TokenCursor list, in_.Parenthesized());
  while (!list.AtEnd()) {
    const bool excludes = list.Accept("EXCLUDING");
    if (!excludes && !list.AcceptAny("INCLUDING|OVERWRITING"))
      return list.Unexpected("INCLUDING, EXCLUDING or OVERWRITING");
    if (!list.Sees("ALL") &&
        std::ranges::none_of(kLikeParts, [&](const char* part) { return list.Sees(part); })) {
      return list.Unexpected("ALL, OPTIONS, PARTITIONS or another part of a table");
    }
    for (const char* part : kLikeParts) {
      if (!list.Sees("ALL") && !list.Sees(part)) continue;
      std::erase(create.excluded, part);
      if (excludes) create.excluded.emplace_back(part);
    }
    list.Take(1);
    list.Accept(",");
  }
  return Status::OK();
}

// Hive's ROW FORMAT DELIMITED.
Status StatementParser::ParseDelimiters(CreateTable& create) {
  UseHiveFiles(option::kHiveText, create);
  for (const auto& [words, key] : {std::pair("FIELDS TERMINATED BY", option::kCsvDelimiter),
                                   {"COLLECTION ITEMS TERMINATED BY", option::kItemDelimiter},
                                   {"MAP KEYS TERMINATED BY", option::kMapKeyDelimiter},
                                   {"LINES TERMINATED BY", nullptr},
                                   {"NULL DEFINED AS", option::kCsvNull}}) {
    const TokenCursor at = in_;
    if (in_.Sees("ESCAPED BY")) return in_.Unsupported("ESCAPED BY");
    if (!in_.Accept(words)) continue;
    ARROW_ASSIGN_OR_RAISE(const std::string value, in_.Value());
    if (key != nullptr) create.options.values[key] = value;
    if (key == nullptr && value != "\n") return at.Unsupported("a line's end other than \\n");
  }
  return Status::OK();
}

// Hive's STORED AS.
Status StatementParser::ParseStorage(CreateTable& create) {
  const TokenCursor at = in_;
  if (in_.SeesAny("TEXTFILE|PARQUET|ORC|AVRO")) {
    UseHiveFiles(
        in_.Sees("TEXTFILE") ? option::kHiveText : absl::AsciiStrToLower(in_.rest()[0].value),
        create);
    in_.Take(1);
    return Status::OK();
  }
  if (!in_.Accept("INPUTFORMAT"))
    return at.Unsupported(
        "STORED AS anything but TEXTFILE, PARQUET, ORC, AVRO or one of Hudi's input formats");
  ARROW_ASSIGN_OR_RAISE(const std::string format, in_.Value());
  const bool merges = format.ends_with("RealtimeInputFormat");
  if (!absl::StrContains(format, ".Hoodie") || !format.ends_with("InputFormat")) {
    return at.Unsupported("the input format " + format + ", which is not Hudi's,");
  }
  if (in_.Accept("OUTPUTFORMAT")) ARROW_RETURN_NOT_OK(in_.Value());
  create.definition.form = TableDefinition::kHive;
  create.definition.connector = "hudi";
  create.options.values.erase(option::kFileFormat);
  create.options.values["hoodie.datasource.query.type"] = merges ? "snapshot" : "read_optimized";
  return Status::OK();
}

Status StatementParser::ParseClause(CreateTable& create) {
  TableDefinition& table = create.definition;
  if (in_.Accept("PARTITIONED BY")) return ParsePartitioning(table);
  if (in_.AcceptAny("WITH SERDEPROPERTIES|WITH|OPTIONS|TBLPROPERTIES"))
    return Options(create.options);
  if (in_.Accept("LOCATION")) return in_.Value().Value(&table.location);
  if (in_.Accept("COMMENT")) return in_.Value().Value(&table.comment);
  if (in_.Accept("LIKE")) return ParseLike(create);
  if (in_.Accept("ROW FORMAT DELIMITED")) return ParseDelimiters(create);
  if (in_.Accept("ROW FORMAT SERDE")) {
    const TokenCursor at = in_;
    ARROW_ASSIGN_OR_RAISE(const std::string serde, in_.Value());
    TokenCursor storage = in_;
    storage.TakeUntil("STORED AS TEXTFILE");
    if (serde.ends_with("LazySimpleSerDe") || storage.AtEnd()) return Status::OK();
    return at.Unsupported("text with the serde " + serde);
  }
  if (in_.Accept("STORED AS")) return ParseStorage(create);
  if (in_.Accept("AS")) return QueryPart(in_.Take(in_.rest().size())).Value(&create.query);
  for (const char* words : {"STORED BY", "CLUSTERED BY", "DISTRIBUTED", "SKEWED BY"}) {
    if (in_.Sees(words)) return in_.Unsupported(words);
  }
  if (!in_.Accept("USING"))
    return in_.Unexpected("PARTITIONED BY, WITH, USING, TBLPROPERTIES, LOCATION or AS");
  const TokenCursor at = in_;
  ARROW_ASSIGN_OR_RAISE(std::string source, in_.Value());
  absl::AsciiStrToLower(&source);
  table.form = TableDefinition::kSpark;
  table.connector = source == "hudi" || source == "org.apache.hudi" ? "hudi" : "filesystem";
  if (table.connector == "hudi") return Status::OK();
  if (source != "parquet" && source != "csv" && source != "json" && source != "orc" &&
      source != "avro")
    return at.Unsupported("USING " + source);
  create.options.values["format"] = source;
  return Status::OK();
}

Status StatementParser::ParseView(CreateTable& create) {
  TableDefinition& view = create.definition;
  view.form = TableDefinition::kView;
  if (in_.Sees("(")) {
    ARROW_ASSIGN_OR_RAISE(const auto names, in_.NameList());
    for (const std::string& name : names) view.columns.push_back({name});
  }
  if (in_.Accept("COMMENT")) ARROW_RETURN_NOT_OK(in_.Value().Value(&view.comment));
  ARROW_RETURN_NOT_OK(in_.Expect("AS"));
  view.query = SourceOf(in_.rest());
  ARROW_ASSIGN_OR_RAISE(create.query, QueryPart(in_.Take(in_.rest().size())));
  view.sql = create.query->text;
  if (IsEngines(statement_.dialect)) view.options[option::kDialect] = NameOf(statement_.dialect);
  return Status::OK();
}

Status StatementParser::ParseCreate() {
  CreateTable create;
  create.or_replace = in_.Accept("OR REPLACE");
  create.temporary = in_.AcceptAny("TEMPORARY|TEMP|GLOBAL TEMPORARY");
  const bool external = in_.Accept("EXTERNAL");
  const bool is_view = in_.Accept("VIEW");
  if (!is_view && !in_.Accept("TABLE")) return Status::OK();
  create.if_not_exists = in_.Accept("IF NOT EXISTS");
  const bool has_own_clause = is_view || external || HasOwnClause(in_);
  const Result<TableName> name = Name();
  const bool is_in_hudis =
      !is_view && !create.temporary && name.ok() && state_.hudi_catalogs.contains(name->catalog);
  if (!has_own_clause && !is_in_hudis) {
    if (name.ok() && !create.temporary) statement_.scratch_table = *name;
    return Status::OK();
  }
  ARROW_ASSIGN_OR_RAISE(create.name, name);
  TokenCursor ahead = in_;
  ahead.TakeUntil("USING|AS");
  if (is_view && !ahead.Sees("USING")) {
    ARROW_RETURN_NOT_OK(ParseView(create));
  } else if (in_.Accept("( LIKE")) {
    ARROW_RETURN_NOT_OK(ParseLike(create));
    ARROW_RETURN_NOT_OK(in_.Expect(")"));
  } else if (in_.Sees("(")) {
    ARROW_ASSIGN_OR_RAISE(const TokenCursor list, in_.Parenthesized());
    ARROW_RETURN_NOT_OK(ParseElements(list, create.definition));
  }
  while (!in_.AtEnd()) ARROW_RETURN_NOT_OK(ParseClause(create));
  ARROW_RETURN_NOT_OK(TakeConnector(create));
  const bool lacks_connector = create.definition.connector.empty() && !create.like && !is_view;
  if (lacks_connector && is_in_hudis) create.definition.connector = "hudi";
  if (lacks_connector && !is_in_hudis) {
    return AtPlace(
        Status::Invalid(
            "the table needs USING hudi, a 'connector' option, or one of Hudi's input formats"),
        create.name.place);
  }
  statement_.frame = std::move(create);
  return Status::OK();
}

Status StatementParser::ParsePartitionList(AlterTable& alter) {
  do {
    ARROW_RETURN_NOT_OK(in_.Expect("PARTITION"));
    auto& [spec, location] = alter.partitions.emplace_back();
    const TokenCursor at = in_;
    ARROW_ASSIGN_OR_RAISE(spec, Partition());
    if (!std::ranges::all_of(spec, [](const auto& part) { return part.second.has_value(); })) {
      return at.Unexpected("a value for each column");
    }
    if (in_.Accept("LOCATION")) ARROW_RETURN_NOT_OK(in_.Value().Value(&location));
  } while (in_.Accept(",") || in_.Sees("PARTITION"));
  return Status::OK();
}

Result<AlterTable> StatementParser::ParseAlter() {
  using enum AlterTable::Action;
  AlterTable alter;
  const bool truncates = in_.AcceptAny("TRUNCATE TABLE|TRUNCATE");
  const bool repairs = in_.Accept("MSCK REPAIR TABLE");
  in_.Accept("ALTER TABLE");
  ARROW_ASSIGN_OR_RAISE(alter.table, Name());
  if (truncates) {
    alter.action = in_.AtEnd() ? kTruncate : kDropPartitions;
    alter.is_lenient = true;
    if (!in_.AtEnd()) ARROW_RETURN_NOT_OK(ParsePartitionList(alter));
  } else if (repairs || in_.Accept("RECOVER PARTITIONS")) {
    alter.action = kFindPartitions;
  } else if (in_.SeesAny("ADD PARTITION (|ADD IF NOT EXISTS|DROP PARTITION (|DROP IF EXISTS")) {
    alter.action = in_.Sees("ADD") ? kAddPartitions : kDropPartitions;
    in_.Take(1);
    alter.is_lenient = in_.AcceptAny("IF NOT EXISTS|IF EXISTS");
    ARROW_RETURN_NOT_OK(ParsePartitionList(alter));
  } else if (in_.Accept("RENAME TO")) {
    alter.action = kRename;
    ARROW_ASSIGN_OR_RAISE(alter.new_name, Name());
  } else if (SeesColumnEdits()) {
    ARROW_RETURN_NOT_OK(ParseColumnEdits(alter));
  } else if (in_.AcceptAny("ADD COLUMNS|ADD COLUMN|ADD")) {
    TableDefinition added;
    ARROW_ASSIGN_OR_RAISE(const TokenCursor list, in_.Sees("(")
                                                      ? in_.Parenthesized()
                                                      : TokenCursor(in_.Take(in_.rest().size())));
    ARROW_RETURN_NOT_OK(ParseElements(list, added));
    if (!added.key.empty() || !added.watermark.empty())
      return list.Unsupported("adding a key or a watermark");
    alter.columns = std::move(added.columns);
  } else if (in_.AcceptAny("SET TBLPROPERTIES|SET SERDEPROPERTIES") ||
             (in_.Sees("SET (") && in_.Accept("SET"))) {
    alter.action = kSetOptions;
    ARROW_RETURN_NOT_OK(Options(alter.options));
  } else if (in_.AcceptAny("UNSET TBLPROPERTIES IF EXISTS|UNSET TBLPROPERTIES|RESET")) {
    alter.action = kUnsetOptions;
    ARROW_ASSIGN_OR_RAISE(TokenCursor list, in_.Parenthesized());
    do {
      ARROW_ASSIGN_OR_RAISE(const std::string key, list.Value());
      alter.options.values[key] = "";
    } while (list.Accept(","));
    ARROW_RETURN_NOT_OK(list.ExpectEnd());
  } else {
    return in_.Unsupported("ALTER TABLE ... " +
                           SourceOf(in_.rest().first(std::min<size_t>(2, in_.rest().size()))));
  }
  return alter;
}

Result<DropTable> StatementParser::ParseDrop(bool is_view) {
  DropTable drop{.is_view = is_view, .if_exists = in_.Accept("IF EXISTS")};
  ARROW_ASSIGN_OR_RAISE(drop.name, Name());
  drop.purge = in_.Accept("PURGE");
  return drop;
}

}  // namespace cowl
