#include "cdc/mysql/table_definition.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace cowl::mysql {
namespace {

constexpr size_t kMostColumns = 4096;
constexpr const char* kNotColumns =
    "CONSTRAINT|PRIMARY|UNIQUE|KEY|INDEX|FULLTEXT|SPATIAL|FOREIGN|CHECK|PARTITION";

// A column as a statement gives it, and where it goes.
struct Placed {
  ColumnDefinition column;
  /// Empty if it is added.
  std::string old_name;
  /// Empty for the first.
  std::optional<std::string> after;
  bool is_key = false;
  bool only_renames = false;
  /// If it is added, the rows get a value.
  bool is_filled = false;
};

bool EndsItem(const WordCursor& in) { return in.AtEnd() || in.Sees(",|)"); }

// A collation's name begins with its character set's.
bool AcceptCharset(WordCursor& in, std::string& charset) {
  if (!in.Accept("CHARACTER SET|CHAR SET|CHARSET|COLLATE")) return false;
  in.Accept("=");
  const std::string name = absl::AsciiStrToLower(in.Take().text);
  if (name != "default") charset = name.substr(0, name.find('_'));
  return true;
}

Result<std::string> TakeLabel(WordCursor& in) {
  std::string label;
  while (!EndsItem(in)) {
    const Word& word = in.Take();
    if (word.kind == Word::kString) {
      label += word.text;
    } else if (!(word.text.starts_with("0x") &&
                 absl::HexStringToBytes(word.text.substr(2), &label))) {
      return Status::Invalid("a label is not a plain string");
    }
  }
  label.erase(label.find_last_not_of(' ') + 1);
  return label;
}

Status TakeType(WordCursor& in, SqlMode mode, ColumnDefinition& column) {
  static const std::pair<const char*, const char*> types[] = {
      {"tinyint", "TINYINT|INT1|BOOL|BOOLEAN"},
      {"smallint", "SMALLINT|INT2"},
      {"mediumint", "MEDIUMINT|INT3|MIDDLEINT"},
      {"int", "INT|INTEGER|INT4"},
      {"bigint", "BIGINT|INT8|SERIAL"},
      {"decimal", "DECIMAL|DEC|NUMERIC|FIXED"},
      {"float", "FLOAT|FLOAT4"},
      {"double", "DOUBLE PRECISION|DOUBLE|FLOAT8|REAL"},
      {"bit", "BIT"},
      {"year", "YEAR"},
      {"date", "DATE"},
      {"time", "TIME"},
      {"datetime", "DATETIME"},
      {"timestamp", "TIMESTAMP"},
      {"varchar",
       "VARCHAR|VARCHARACTER|CHAR VARYING|CHARACTER VARYING|NVARCHAR|NCHAR VARCHAR|NCHAR "
       "VARYING|VARBINARY"},
      {"char", "CHAR|CHARACTER|NCHAR|BINARY"},
      {"text",
       "TINYTEXT|TEXT|MEDIUMTEXT|LONGTEXT|TINYBLOB|BLOB|MEDIUMBLOB|LONGBLOB|LONG VARBINARY|LONG "
       "VARCHAR|LONG"},
      {"enum", "ENUM"},
      {"set", "SET"},
      {"json", "JSON"},
      {"vector", "VECTOR"},
      {"geometry",
       "GEOMETRY|POINT|LINESTRING|POLYGON|MULTIPOINT|MULTILINESTRING|MULTIPOLYGON|"
       "GEOMETRYCOLLECTION|GEOMCOLLECTION"}};
  if (in.Accept("NATIONAL") || in.Sees("NCHAR|NVARCHAR")) column.charset = "utf8";
  if (in.Sees("BINARY|VARBINARY|TINYBLOB|BLOB|MEDIUMBLOB|LONGBLOB|LONG VARBINARY"))
    column.charset = "binary";
  column.is_unsigned = in.Sees("SERIAL");
  const bool is_float = mode.real_as_float && in.Sees("REAL");
  const auto* found =
      std::ranges::find_if(types, [&](const auto& type) { return in.Accept(type.second); });
  if (found == std::end(types))
    return Status::Invalid("the type ", in.Peek().text, " is not known");
  column.type = is_float ? "float" : found->first;
  if (!in.Accept("(")) return Status::OK();
  if (column.type == "enum" || column.type == "set") {
    do {
      ARROW_ASSIGN_OR_RAISE(column.labels.emplace_back(), TakeLabel(in));
    } while (in.Accept(","));
  } else {
    uint32_t size = 0;
    if (!absl::SimpleAtoi(in.Take().text, &size)) return Status::Invalid("a size is not a number");
    column.size = static_cast<int>(std::min<uint32_t>(size, UINT16_MAX));
    const bool has_scale = in.Accept(",") && absl::SimpleAtoi(in.Take().text, &size);
    if (has_scale) column.scale = static_cast<int>(std::min<uint32_t>(size, UINT8_MAX));
    if (column.type == "float" && !has_scale && column.size > 24) column.type = "double";
  }
  return in.Accept(")") ? Status::OK() : Status::Invalid("a bracket is not closed");
}

Result<Placed> TakeColumn(WordCursor& in, SqlMode mode) {
  Placed placed;
  ColumnDefinition& column = placed.column;
  column.name = in.Take().text;
  placed.is_filled = in.Sees("SERIAL");
  ARROW_RETURN_NOT_OK(At(TakeType(in, mode, column), "`", column.name, "`"));
  while (!EndsItem(in) && !in.Sees("PARTITION BY")) {
    if (AcceptCharset(in, column.charset) || in.Accept("DEFAULT NULL")) continue;
    placed.is_filled |= in.Sees("DEFAULT|NOT NULL|AS|AUTO_INCREMENT|KEY|PRIMARY KEY");
    if (in.Accept("UNSIGNED|ZEROFILL")) {
      column.is_unsigned = true;
    } else if (in.Sees("ASCII|UNICODE|BYTE")) {
      column.charset = in.Sees("ASCII") ? "latin1" : in.Sees("BYTE") ? "binary" : "ucs2";
      in.Take();
    } else if (in.Accept("PRIMARY KEY")) {
      placed.is_key = true;
    } else if (in.Accept("FIRST")) {
      placed.after = "";
    } else if (in.Accept("AFTER")) {
      placed.after = in.Take().text;
    } else {
      in.Accept("REFERENCES");
      in.Skip();
    }
  }
  return placed;
}

void TakeConstraint(WordCursor& in, TableDefinition& table) {
  for (bool is_key = false; !EndsItem(in);) {
    if (in.Accept("PRIMARY KEY")) {
      is_key = true;
    } else if (is_key && in.Accept("(")) {
      do {
        table.key.push_back(in.Take().text);
        while (!EndsItem(in)) in.Skip();
      } while (in.Accept(","));
      is_key = !in.Accept(")");
    } else {
      table.has_cascades |= in.Sees("CASCADE|SET NULL");
      in.Skip();
    }
  }
}

// After its opening bracket.
Status TakeColumnList(WordCursor& in, SqlMode mode, TableDefinition& table,
                      std::vector<Placed>& columns) {
  do {
    if (columns.size() > kMostColumns) return Status::Invalid("it has too many columns");
    if (in.Sees(kNotColumns)) {
      TakeConstraint(in, table);
      continue;
    }
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), TakeColumn(in, mode));
    if (columns.back().is_key) table.key = {columns.back().column.name};
  } while (in.Accept(","));
  return in.Accept(")") ? Status::OK() : Status::Invalid("a bracket is not closed");
}

void InheritCharset(ColumnDefinition& column, const std::string& charset) {
  const bool is_text = column.type.ends_with("char") || column.type == "text";
  if (!is_text || column.charset.empty()) column.charset = is_text ? charset : "";
}

// All of one ALTER TABLE, which the server applies together.
struct Alterations {
  std::vector<std::string> drops;
  std::vector<Placed> columns;
  bool converts = false;
};

Status TakeAlteration(WordCursor& in, SqlMode mode, TableDefinition& table, Alterations& all) {
  if (in.Accept("ADD COLUMN (|ADD (")) return TakeColumnList(in, mode, table, all.columns);
  const bool adds = in.Accept("ADD COLUMN|ADD");
  const bool drops = !adds && in.Accept("DROP COLUMN|DROP");
  if ((adds || drops) && in.Sees(kNotColumns)) return Status::OK();
  if (drops) {
    all.drops.push_back(in.Take().text);
  } else if (adds || in.Sees("MODIFY|CHANGE")) {
    std::string old_name;
    if (in.Accept("MODIFY COLUMN|MODIFY")) old_name = in.Peek().text;
    if (!adds && old_name.empty() && in.Accept("CHANGE COLUMN|CHANGE")) old_name = in.Take().text;
    ARROW_ASSIGN_OR_RAISE(all.columns.emplace_back(), TakeColumn(in, mode));
    all.columns.back().old_name = old_name;
  } else if (in.Accept("RENAME COLUMN")) {
    Placed& placed =
        all.columns.emplace_back(Placed{.old_name = in.Take().text, .only_renames = true});
    in.Accept("TO");
    placed.column.name = in.Take().text;
  } else if (!in.Sees("ALTER|RENAME")) {
    all.converts |= in.Accept("CONVERT TO");
    if (in.Sees("CHARACTER SET DEFAULT|CHARSET DEFAULT"))
      return Status::Invalid("the database's character set is not known");
    while (!EndsItem(in)) {
      if (!AcceptCharset(in, table.charset)) in.Skip();
    }
  }
  return Status::OK();
}

// It sets the table's default character set itself.
Result<Alterations> TakeAlterations(const Statement& statement, TableDefinition& table) {
  if (!statement.rest) return Status::Invalid("it is not an ALTER TABLE");
  WordCursor in = *statement.rest;
  Alterations all;
  do {
    ARROW_RETURN_NOT_OK(TakeAlteration(in, statement.mode, table, all));
    while (!EndsItem(in)) in.Skip();
  } while (in.Accept(",") && all.columns.size() + all.drops.size() <= 2 * kMostColumns);
  if (!in.AtEnd()) return Status::Invalid("it does not end where it should");
  return all;
}

bool KeepsValues(const ColumnDefinition& old, const ColumnDefinition& now) {
  constexpr std::array kIntegers = {"tinyint", "smallint", "mediumint", "int", "bigint"};
  const auto rank = [&](const ColumnDefinition& column) {
    return std::ranges::find(kIntegers, column.type);
  };
  if (rank(old) != kIntegers.end() && rank(now) != kIntegers.end())
    return rank(old) <= rank(now) && old.is_unsigned == now.is_unsigned;
  const bool keeps_text =
      old.charset == now.charset || (old.charset != "binary" && now.charset == "utf8mb4");
  if (old.type == "varchar" && now.type == "text") return keeps_text;
  const bool can_grow = old.type == "varchar" || old.type == "decimal" ||
                        old.type.starts_with("time") || old.type == "datetime";
  return old.type == now.type && keeps_text && old.scale == now.scale &&
         (can_grow ? old.size <= now.size : old.size == now.size) &&
         std::ranges::mismatch(old.labels, now.labels).in1 == old.labels.end();
}

}  // namespace

std::set<std::string> TableDefinition::RewrittenBy(const Statement& statement,
                                                   const TableDefinition& old) const {
  TableDefinition scratch;
  const Alterations all = TakeAlterations(statement, scratch).ValueOr(Alterations());
  std::set<std::string> names;
  for (const ColumnDefinition& column : columns) {
    const auto before = std::ranges::find(old.columns, column.name, &ColumnDefinition::name);
    const auto placed = std::ranges::find(all.columns, column.name,
                                          [](const Placed& one) { return one.column.name; });
    const bool is_listed = placed != all.columns.end();
    const bool is_kept =
        before == old.columns.end()
            ? is_listed && placed->old_name.empty() && !placed->is_filled
            : (!is_listed || absl::EqualsIgnoreCase(placed->old_name, column.name)) &&
                  KeepsValues(*before, column);
    if (!is_kept) names.insert(column.name);
  }
  return names;
}

bool TableDefinition::ChangesColumns(const Statement& statement) {
  TableDefinition scratch;
  const Result<Alterations> all = TakeAlterations(statement, scratch);
  return !all.ok() || !all->columns.empty() || !all->drops.empty() || all->converts;
}

Result<TableDefinition> TableDefinition::Create(const Statement& statement,
                                                const std::string& charset) {
  if (statement.kind != Statement::kCreate || !statement.rest)
    return Status::Invalid("it is not a CREATE TABLE");
  WordCursor in = *statement.rest;
  if (!in.Accept("(")) return Status::Invalid("it has no list of columns");
  TableDefinition table{.charset = charset};
  std::vector<Placed> columns;
  ARROW_RETURN_NOT_OK(TakeColumnList(in, statement.mode, table, columns));
  while (!in.AtEnd()) {
    if (in.Sees("SELECT|AS")) return Status::Invalid("a query gives it columns");
    if (!AcceptCharset(in, table.charset)) in.Skip();
  }
  for (Placed& placed : columns)
    InheritCharset(table.columns.emplace_back(std::move(placed.column)), table.charset);
  if (table.columns.empty()) return Status::Invalid("it has no columns");
  return table;
}

Status TableDefinition::Alter(const Statement& statement) {
  ARROW_ASSIGN_OR_RAISE(const Alterations all, TakeAlterations(statement, *this));
  const auto place_of = [](const std::vector<ColumnDefinition>& among,
                           const std::string& name) -> Result<int64_t> {
    const auto found = std::ranges::find_if(
        among, [&](const auto& column) { return absl::EqualsIgnoreCase(column.name, name); });
    if (found == among.end()) return Status::Invalid("the table has no column `", name, "`");
    return found - among.begin();
  };
  // Drops and changes name the old columns, and AFTER the new.
  const std::vector<ColumnDefinition> old = columns;
  for (const Placed& placed : all.columns) {
    if (placed.old_name.empty()) continue;
    ARROW_ASSIGN_OR_RAISE(const int64_t place, place_of(old, placed.old_name));
    if (!placed.only_renames) columns[place] = placed.column;
    columns[place].name = placed.column.name;
  }
  for (const std::string& name : all.drops) {
    ARROW_ASSIGN_OR_RAISE(const int64_t place, place_of(old, name));
    columns[place].type.clear();
  }
  std::erase_if(columns, [](const ColumnDefinition& column) { return column.type.empty(); });
  for (const Placed& placed : all.columns) {
    if (placed.old_name.empty()) columns.push_back(placed.column);
    if (!placed.after) continue;
    ARROW_ASSIGN_OR_RAISE(const int64_t from, place_of(columns, placed.column.name));
    columns.erase(columns.begin() + from);
    ARROW_ASSIGN_OR_RAISE(const int64_t before,
                          placed.after->empty() ? -1 : place_of(columns, *placed.after));
    columns.insert(columns.begin() + before + 1, placed.column);
  }
  for (ColumnDefinition& column : columns) {
    if (all.converts && column.charset != "binary") column.charset.clear();
    InheritCharset(column, charset);
  }
  return columns.empty() ? Status::Invalid("it leaves no columns") : Status::OK();
}

Json TableDefinition::ToJson() const {
  Json list = Json::array();
  for (const ColumnDefinition& column : columns) {
    Json& json = list.emplace_back(Json{{"name", column.name}, {"type", column.type}});
    if (column.is_unsigned) json["unsigned"] = true;
    if (column.size != 0) json["size"] = column.size;
    if (column.scale != 0) json["scale"] = column.scale;
    if (!column.charset.empty()) json["charset"] = column.charset;
    if (!column.labels.empty()) json["labels"] = column.labels;
  }
  return {{"charset", charset}, {"columns", std::move(list)}};
}

TableDefinition TableDefinition::FromJson(const Json& json) {
  TableDefinition table{.charset = TextOf(Member(json, "charset"))};
  for (const Json& one : Member(json, "columns")) {
    ColumnDefinition& column = table.columns.emplace_back(ColumnDefinition{
        TextOf(Member(one, "name")), TextOf(Member(one, "type")), Member(one, "unsigned") == true,
        static_cast<int>(IntegerOf(Member(one, "size"))),
        static_cast<int>(IntegerOf(Member(one, "scale"))), TextOf(Member(one, "charset"))});
    for (const Json& label : Member(one, "labels")) column.labels.push_back(TextOf(label));
  }
  return table;
}

}  // namespace cowl::mysql
