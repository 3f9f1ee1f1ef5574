#include "cdc/mysql/table_definition.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <ranges>

namespace cowl::mysql {
namespace {

constexpr size_t kMostColumns = 4096;
constexpr const char* kNotColumns =
    "CONSTRAINT|PRIMARY|UNIQUE|KEY|INDEX|FULLTEXT|SPATIAL|FOREIGN|CHECK|PARTITION|PERIOD "
    "FOR|SYSTEM VERSIONING";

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
  bool is_generated = false;
  /// It has MariaDB's IF EXISTS or IF NOT EXISTS.
  bool is_conditional = false;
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
      {"uuid", "UUID"},
      {"inet4", "INET4"},
      {"inet6", "INET6"},
      {"geometry",
       "GEOMETRY|POINT|LINESTRING|POLYGON|MULTIPOINT|MULTILINESTRING|MULTIPOLYGON|"
       "GEOMETRYCOLLECTION|GEOMCOLLECTION"}};
  if (in.Accept("NATIONAL") || in.Sees("NCHAR|NVARCHAR")) column.charset = "utf8";
  if (in.Sees("BINARY|VARBINARY|TINYBLOB|BLOB|MEDIUMBLOB|LONGBLOB|LONG VARBINARY"))
    column.charset = "binary";
  column.is_unsigned = column.is_required = column.is_numbered = in.Sees("SERIAL");
  const int length_bytes = in.Sees("TINYTEXT|TINYBLOB")        ? 1
                           : in.Sees("TEXT|BLOB")              ? 2
                           : in.Sees("LONGTEXT|LONGBLOB|JSON") ? 4
                                                               : 3;
  const bool is_float = mode.real_as_float && in.Sees("REAL");
  const auto* found =
      std::ranges::find_if(types, [&](const auto& type) { return in.Accept(type.second); });
  if (found == std::end(types))
    return Status::Invalid("the type ", in.Peek().text, " is not known");
  column.type = is_float ? "float" : found->first;
  if (column.type == "json" && mode.is_mariadb)
    std::tie(column.type, column.charset) = std::pair("text", "utf8mb4");
  if (column.type == "text") column.length_bytes = length_bytes;
  if (!in.Accept("(")) return Status::OK();
  if (column.type == "enum" || column.type == "set") {
    do {
      ARROW_ASSIGN_OR_RAISE(column.labels.emplace_back(), TakeLabel(in));
    } while (in.Accept(","));
  } else {
    uint32_t size = 0;
    if (!absl::SimpleAtoi(in.Take().text, &size)) return Status::Invalid("a size is not a number");
    column.size = static_cast<int>(std::min<uint32_t>(size, UINT16_MAX));
    // The server chooses the least kind that holds the size.
    if (column.type == "text") column.length_bytes = size <= UINT8_MAX ? 1 : 2;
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
  // Unless it says NULL, a setting may have made it NOT NULL, with a default.
  bool may_be_required = column.type == "timestamp";
  while (!EndsItem(in) && !in.Sees("PARTITION BY")) {
    may_be_required &= !in.Sees("NULL");
    column.is_required |= in.Sees("NOT NULL|AUTO_INCREMENT|PRIMARY KEY|SERIAL DEFAULT");
    column.is_numbered |= in.Sees("AUTO_INCREMENT|SERIAL DEFAULT");
    placed.is_generated |= in.Sees("AS");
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
    } else if (!in.Accept("NOT NULL|SET NULL")) {
      in.Accept("REFERENCES");
      in.Skip();
    }
  }
  placed.is_filled |= may_be_required;
  column.is_required |= may_be_required;
  return placed;
}

// It goes on past the closing bracket. `is_plain` is cleared by a prefix or an expression.
std::vector<std::string> TakeKeyParts(WordCursor& in, bool& is_plain) {
  while (!EndsItem(in) && !in.Sees("(")) in.Take();
  std::vector<std::string> parts;
  if (!in.Accept("(")) return parts;
  do {
    if (!in.Sees("(")) parts.push_back(in.Take().text);
    is_plain &= !in.Sees("(");
    while (!EndsItem(in)) in.Skip();
  } while (in.Accept(","));
  in.Accept(")");
  return parts;
}

ForeignKey TakeForeignKey(WordCursor& in, const std::string& database) {
  bool is_plain = true;
  ForeignKey key{.columns = TakeKeyParts(in, is_plain)};
  in.Accept("REFERENCES");
  key.parent = in.TakeTable(database);
  key.referenced = TakeKeyParts(in, is_plain);
  while (!EndsItem(in)) {
    ForeignKey::Action* const action = in.Accept("ON DELETE")   ? &key.on_delete
                                       : in.Accept("ON UPDATE") ? &key.on_update
                                                                : nullptr;
    if (action != nullptr && in.Sees("CASCADE|SET NULL"))
      *action = in.Sees("CASCADE") ? ForeignKey::kCascade : ForeignKey::kSetNull;
    in.Skip();
  }
  return key;
}

// The columns and constraints between a table's brackets.
struct ColumnList {
  std::vector<Placed> columns;
  std::vector<std::string> primary_key;
  std::vector<std::vector<std::string>> unique_keys;
  ForeignKeys cascades;
};

void TakeConstraint(WordCursor& in, const std::string& database, ColumnList& list) {
  bool is_plain = true;
  std::vector<std::string> unique;
  while (!EndsItem(in)) {
    if (in.Accept("PRIMARY KEY")) {
      list.primary_key = TakeKeyParts(in, is_plain);
    } else if (in.Accept("UNIQUE")) {
      unique = TakeKeyParts(in, is_plain);
    } else if (in.Accept("FOREIGN KEY")) {
      ForeignKey key = TakeForeignKey(in, database);
      const bool acts = key.on_delete != ForeignKey::kNone || key.on_update != ForeignKey::kNone;
      if (acts && key.columns.size() == key.referenced.size())
        list.cascades.push_back(std::move(key));
    } else {
      // MariaDB keeps only a hash of such a key, by which no range can be read.
      is_plain &= !in.Sees("USING HASH");
      in.Skip();
    }
  }
  if (is_plain && !unique.empty()) list.unique_keys.push_back(std::move(unique));
}

// After its opening bracket.
Status TakeColumnList(WordCursor& in, const Statement& statement, ColumnList& list) {
  do {
    if (list.columns.size() > kMostColumns) return Status::Invalid("it has too many columns");
    if (in.Sees(kNotColumns)) {
      TakeConstraint(in, statement.tables[0].first, list);
      continue;
    }
    ARROW_ASSIGN_OR_RAISE(list.columns.emplace_back(), TakeColumn(in, statement.mode));
    if (list.columns.back().is_key) list.primary_key = {list.columns.back().column.name};
  } while (in.Accept(","));
  return in.Accept(")") ? Status::OK() : Status::Invalid("a bracket is not closed");
}

std::vector<std::string> ChooseKey(const ColumnList& list) {
  const auto is_required = [&](const std::string& name) {
    return std::ranges::any_of(list.columns, [&](const Placed& placed) {
      return placed.column.name == name && placed.column.is_required;
    });
  };
  const auto unique = std::ranges::find_if(
      list.unique_keys, [&](const auto& key) { return std::ranges::all_of(key, is_required); });
  return list.primary_key.empty() && unique != list.unique_keys.end() ? *unique : list.primary_key;
}

void InheritCharset(ColumnDefinition& column, const std::string& charset) {
  const bool is_text = column.type.ends_with("char") || column.type == "text";
  if (!is_text || column.charset.empty()) column.charset = is_text ? charset : "";
}

// All of one ALTER TABLE, which the server applies together.
struct Alterations : ColumnList {
  /// Each with whether it is conditional.
  std::vector<std::pair<std::string, bool>> drops;
  bool converts = false;
};

Status TakeAlteration(WordCursor& in, const Statement& statement, TableDefinition& table,
                      Alterations& all) {
  constexpr const char* kConditions = "IF NOT EXISTS|IF EXISTS";
  if (in.Accept("ADD COLUMN (|ADD (")) return TakeColumnList(in, statement, all);
  const bool adds = in.Accept("ADD COLUMN|ADD");
  const bool drops = !adds && in.Accept("DROP COLUMN|DROP");
  if ((adds || drops) && in.Sees(kNotColumns)) return Status::OK();
  if (drops) {
    const bool is_conditional = in.Accept(kConditions);
    all.drops.emplace_back(in.Take().text, is_conditional);
  } else if (adds || in.Sees("MODIFY|CHANGE")) {
    const bool modifies = !adds && in.Accept("MODIFY COLUMN|MODIFY");
    const bool changes = !adds && !modifies && in.Accept("CHANGE COLUMN|CHANGE");
    const bool is_conditional = in.Accept(kConditions);
    const std::string old_name = modifies ? in.Peek().text : changes ? in.Take().text : "";
    ARROW_ASSIGN_OR_RAISE(all.columns.emplace_back(), TakeColumn(in, statement.mode));
    all.columns.back().old_name = old_name;
    all.columns.back().is_conditional = is_conditional;
  } else if (in.Accept("RENAME COLUMN")) {
    const bool is_conditional = in.Accept(kConditions);
    Placed& placed = all.columns.emplace_back(
        Placed{.old_name = in.Take().text, .only_renames = true, .is_conditional = is_conditional});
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

// It sets the table's default character set itself, and leaves out what a condition passes over.
Result<Alterations> TakeAlterations(const Statement& statement, TableDefinition& table) {
  if (!statement.rest) return Status::Invalid("it is not an ALTER TABLE");
  WordCursor in = *statement.rest;
  Alterations all;
  do {
    ARROW_RETURN_NOT_OK(TakeAlteration(in, statement, table, all));
    while (!EndsItem(in)) in.Skip();
  } while (in.Accept(",") && all.columns.size() + all.drops.size() <= 2 * kMostColumns);
  if (!in.AtEnd()) return Status::Invalid("it does not end where it should");
  const auto has = [&](const std::string& name) {
    return std::ranges::any_of(table.columns, [&](const ColumnDefinition& column) {
      return absl::EqualsIgnoreCase(column.name, name);
    });
  };
  if (table.columns.empty()) return all;
  std::erase_if(all.drops, [&](const auto& drop) { return drop.second && !has(drop.first); });
  std::erase_if(all.columns, [&](const Placed& placed) {
    return placed.is_conditional &&
           (placed.old_name.empty() ? has(placed.column.name) : !has(placed.old_name));
  });
  return all;
}

}  // namespace

void TableDefinition::AddEffects(const Statement& statement, const TableDefinition& old,
                                 UnloggedChange& effects) const {
  TableDefinition scratch = old;
  const Alterations all = TakeAlterations(statement, scratch).ValueOr(Alterations());
  // A dropped column's name may come back.
  for (const std::string& name : std::views::keys(all.drops)) effects.rewritten.insert(name);
  for (const ColumnDefinition& column : columns) {
    const auto placed = std::ranges::find(all.columns, column.name,
                                          [](const Placed& one) { return one.column.name; });
    const bool is_listed = placed != all.columns.end();
    const auto before = std::ranges::find_if(old.columns, [&](const ColumnDefinition& one) {
      return absl::EqualsIgnoreCase(one.name, is_listed ? placed->old_name : column.name);
    });
    const bool is_kept = before == old.columns.end()
                             ? is_listed && !placed->is_filled
                             : !(is_listed && placed->is_generated) && KeepsValues(*before, column);
    if (!is_kept) effects.rewritten.insert(column.name);
    if (before == old.columns.end() || absl::EqualsIgnoreCase(before->name, column.name)) continue;
    effects.rewritten.insert(before->name);
    if (is_kept) effects.renamed[before->name] = column.name;
  }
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
  ColumnList list;
  ARROW_RETURN_NOT_OK(TakeColumnList(in, statement, list));
  table.key = ChooseKey(list);
  table.lacks_primary_key = list.primary_key.empty();
  table.cascades = std::move(list.cascades);
  while (!in.AtEnd()) {
    if (in.Sees("SELECT|AS")) return Status::Invalid("a query gives it columns");
    if (in.Sees("WITH SYSTEM VERSIONING"))
      return Status::Invalid(
          "it is system-versioned, so its log has its history in place of its changes");
    if (!AcceptCharset(in, table.charset)) in.Skip();
  }
  for (Placed& placed : list.columns) {
    placed.column.is_required |= IsAmong(placed.column.name, list.primary_key);
    InheritCharset(table.columns.emplace_back(std::move(placed.column)), table.charset);
  }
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
  for (const std::string& name : std::views::keys(all.drops)) {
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
    if (all.converts && column.charset != "binary") {
      // The server widens a text that needs it.
      if (column.type == "text" && column.charset != charset) column.length_bytes = 4;
      column.charset.clear();
    }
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
    if (column.length_bytes != 0) json["length_bytes"] = column.length_bytes;
    if (column.is_required) json["required"] = true;
    if (column.is_numbered) json["numbered"] = true;
  }
  Json json = {{"charset", charset}, {"columns", std::move(list)}};
  if (lacks_primary_key) json["no_primary_key"] = true;
  return json;
}

TableDefinition TableDefinition::FromJson(const Json& json) {
  TableDefinition table{.charset = TextOf(Member(json, "charset")),
                        .lacks_primary_key = Member(json, "no_primary_key") == true};
  for (const Json& one : Member(json, "columns")) {
    ColumnDefinition& column = table.columns.emplace_back(ColumnDefinition{
        TextOf(Member(one, "name")), TextOf(Member(one, "type")), Member(one, "unsigned") == true,
        static_cast<int>(IntegerOf(Member(one, "size"))),
        static_cast<int>(IntegerOf(Member(one, "scale"))), TextOf(Member(one, "charset"))});
    column.length_bytes = static_cast<int>(IntegerOf(Member(one, "length_bytes")));
    column.is_required = Member(one, "required") == true;
    column.is_numbered = Member(one, "numbered") == true;
    for (const Json& label : Member(one, "labels")) column.labels.push_back(TextOf(label));
  }
  return table;
}

}  // namespace cowl::mysql
