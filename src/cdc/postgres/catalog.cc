#include "cdc/postgres/catalog.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cdc/postgres/write_hazards.h"

namespace cowl::postgres {

bool Catalog::Chooses(const SourceName& table) const {
  return config_.schemas.Matches(table.first) && config_.tables.Matches(table.second) &&
         (!config_.chooses || config_.chooses(table));
}

Status Catalog::AddHeirs(std::map<std::string, CatalogTable>& by_name) {
  ARROW_ASSIGN_OR_RAISE(const auto rows, connection_.Query(R"(
WITH RECURSIVE line (heir, ancestor) AS (
  SELECT inhrelid, inhparent FROM pg_inherits JOIN pg_class ON oid = inhparent AND relkind = 'r'
  UNION SELECT heir, inhparent FROM line JOIN pg_inherits ON inhrelid = ancestor)
SELECT h.oid, hn.nspname, h.relname, an.nspname, a.relname
FROM line JOIN pg_class h ON h.oid = heir JOIN pg_namespace hn ON hn.oid = h.relnamespace
JOIN pg_class a ON a.oid = ancestor JOIN pg_namespace an ON an.oid = a.relnamespace
WHERE h.relpersistence <> 't' ORDER BY 4, 5)"));
  for (const auto& row : rows) {
    if (!Chooses({row[3], row[4]})) continue;
    const auto oid = static_cast<Oid>(NumberIn(row[0]));
    by_name.try_emplace(row[1] + "." + row[2], CatalogTable{oid, row[1], row[2], false, {oid}})
        .first->second.inherits_from.emplace_back(row[3], row[4]);
  }
  return Status::OK();
}

Result<std::vector<CatalogTable>> Catalog::ListCaptured() {
  const auto among = [](const char* column, const NamePattern& pattern) {
    return pattern.IsLiteral() ? absl::StrCat(" AND ", column, " = ", QuoteText(pattern.text()))
                               : "";
  };
  ARROW_ASSIGN_OR_RAISE(
      const auto rows,
      connection_.Query(absl::StrCat(
          "WITH RECURSIVE tree AS (SELECT c.oid AS root, nspname, relname, relkind AS root_kind, "
          "c.oid, relkind FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
          "WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND nspname NOT IN ('pg_catalog', "
          "'information_schema')",
          among("nspname", config_.schemas), among("relname", config_.tables),
          " UNION ALL SELECT root, nspname, tree.relname, root_kind, c.oid, c.relkind FROM tree "
          "JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid WHERE "
          "tree.relkind = 'p') TABLE tree")));
  std::map<std::string, CatalogTable> by_name;
  std::set<Oid> partitions;
  for (const auto& row : rows) {
    if (!config_.schemas.Matches(row[1]) || !config_.tables.Matches(row[2])) continue;
    const auto root = static_cast<Oid>(NumberIn(row[0]));
    const auto member = static_cast<Oid>(NumberIn(row[4]));
    CatalogTable& table =
        by_name
            .try_emplace(row[1] + "." + row[2], CatalogTable{root, row[1], row[2], row[3] == "p"})
            .first->second;
    if (row[5] != "p") table.leaves.insert(member);
    if (member != root) partitions.insert(member);
  }
  std::erase_if(by_name, [&](const auto& one) {
    const CatalogTable& table = one.second;
    return partitions.contains(table.oid) || !Chooses({table.schema, table.name});
  });
  ARROW_RETURN_NOT_OK(AddHeirs(by_name));
  std::vector<CatalogTable> tables;
  tables.reserve(by_name.size());
  for (auto& [name, table] : by_name) tables.push_back(std::move(table));
  return tables;
}

Result<bool> Catalog::AwaitVisible(Oid relation) {
  for (Backoff backoff(absl::Milliseconds(5), absl::Milliseconds(200));; backoff.Wait()) {
    ARROW_ASSIGN_OR_RAISE(const auto rows, connection_.Query(absl::StrCat(
                                               "SELECT FROM pg_class WHERE oid = ", relation)));
    if (!rows.empty() || backoff.elapsed() > absl::Seconds(10)) return !rows.empty();
  }
}

Result<ColumnType> Catalog::TypeOf(Oid oid, int32_t modifier) {
  if (const auto found = types_.find({oid, modifier}); found != types_.end()) return found->second;
  ARROW_ASSIGN_OR_RAISE(
      const auto rows,
      connection_.Query(absl::StrCat(
          "SELECT format_type(oid, ", modifier,
          "), typbasetype, typtypmod, typinput = 'array_in'::regproc, typelem, "
          "typdelim, typstorage <> 'p', scale(1::money::numeric) FROM pg_type WHERE oid = ",
          oid)));
  if (rows.empty()) return ColumnType{.name = "of a type that has been dropped"};
  const auto& row = rows[0];
  ColumnType type{oid, oid == kMoney ? static_cast<int32_t>(NumberIn(row[7])) : modifier};
  if (row[1] != "0") {
    ARROW_ASSIGN_OR_RAISE(type, TypeOf(NumberIn(row[1]), NumberIn(row[2])));
  } else if (row[3] == "t") {
    ARROW_ASSIGN_OR_RAISE(type, TypeOf(NumberIn(row[4]), modifier));
    if (type.delimiter != 0) type = {};  // The items are arrays in quotes.
    type.delimiter = row[5][0];
  }
  type.name = row[0];
  type.can_be_large =
      row[6] == "t" && (modifier < 0 || type.delimiter != 0 || !type.name.starts_with("numeric"));
  return types_[{oid, modifier}] = type;
}

Result<std::vector<std::string>> Catalog::IndexedColumns(Oid table, const char* condition) {
  ARROW_ASSIGN_OR_RAISE(
      const auto rows,
      connection_.Query(absl::StrCat(
          "SELECT attname FROM pg_index, unnest(indkey) WITH ORDINALITY parts(number, place), "
          "pg_attribute WHERE indexrelid = (SELECT min(indexrelid) FROM pg_index WHERE indrelid = ",
          table, " AND ", condition,
          ") AND place <= indnkeyatts AND attrelid = indrelid AND attnum = number ORDER BY "
          "place")));
  std::vector<std::string> names;
  names.reserve(rows.size());
  for (const auto& row : rows) names.push_back(row[0]);
  return names;
}

Status Catalog::FindKey(const CatalogTable& table, RowLayout& layout) {
  ARROW_ASSIGN_OR_RAISE(const auto deferred,
                        IndexedColumns(table.oid, "indisprimary AND NOT indimmediate"));
  layout.has_deferred_key = !deferred.empty();
  for (const char* condition : {"indisreplident", "indisprimary AND indimmediate", kIsKeyIndex}) {
    if (layout.key.empty())
      ARROW_RETURN_NOT_OK(IndexedColumns(table.oid, condition).Value(&layout.key));
  }
  return Status::OK();
}

// A publication's list of columns withholds the others from a snapshot too.
Status Catalog::FindColumns(const CatalogTable& table, bool has_large_values, RowLayout& layout) {
  const std::string is_published =
      connection_.version() < 15
          ? "true"
          : absl::StrCat(
                "NOT EXISTS (SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = "
                "prpubid "
                "WHERE prrelid = attrelid AND NOT attnum = ANY (prattrs) AND pubname = ",
                QuoteText(config_.publication), ")");
  ARROW_ASSIGN_OR_RAISE(
      const auto columns,
      connection_.Query(
          absl::StrCat("SELECT attname, atttypid, atttypmod, attgenerated, has_schema_privilege(",
                       QuoteText(table.schema),
                       ", 'USAGE') AND has_column_privilege(attrelid, attnum, 'SELECT'), "
                       "row_security_active(attrelid) FROM pg_attribute "
                       "WHERE attnum > 0 AND NOT attisdropped AND attrelid = ",
                       table.oid, " AND ", is_published, " ORDER BY attnum")));
  const std::string user = QuoteName(config_.user);
  for (const auto& column : columns) {
    if (column[4] != "t")
      return Status::IOError(config_.user, " may not read ", layout.Name(),
                             "; GRANT USAGE ON SCHEMA ", QuoteName(table.schema), " TO ", user,
                             "; GRANT SELECT ON ", table.QuotedName(), " TO ", user);
    if (column[5] == "t")
      return Status::IOError(
          layout.Name(),
          " has row-level security, which would hide rows from a snapshot; ALTER ROLE ", user,
          " BYPASSRLS");
    ARROW_ASSIGN_OR_RAISE(const ColumnType type, TypeOf(NumberIn(column[1]), NumberIn(column[2])));
    SourceColumn& added = layout.columns.emplace_back(ColumnOf(column[0], type));
    const bool is_key = std::ranges::count(layout.key, column[0]) > 0;
    added.is_generated = !column[3].empty();
    added.may_be_omitted = has_large_values && type.can_be_large && !is_key;
    if (added.is_generated && is_key && layout.has_bare_old_rows && connection_.version() < 18)
      return Status::NotImplemented(
          layout.Name(), " has the generated column `", column[0],
          "` in its key, so its deletes are logged without their key; ALTER TABLE ",
          table.QuotedName(), " REPLICA IDENTITY FULL");
  }
  return Status::OK();
}

Result<std::map<SourceName, TableComments>> Catalog::ReadComments() {
  ARROW_ASSIGN_OR_RAISE(const auto rows, connection_.Query(R"(
SELECT nspname, relname, attname, description FROM pg_description
JOIN pg_class c ON c.oid = objoid AND classoid = 'pg_class'::regclass
JOIN pg_namespace n ON n.oid = relnamespace
LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid WHERE relkind IN ('r', 'p'))"));
  std::map<SourceName, TableComments> comments;
  for (const auto& row : rows) {
    TableComments& table = comments[{row[0], row[1]}];
    (row[2].empty() ? table.table : table.columns[row[2]]) = row[3];
  }
  return comments;
}

Status Catalog::Describe(CatalogTable& table) {
  ARROW_ASSIGN_OR_RAISE(
      const auto leaves,
      connection_.Query(absl::StrCat(
          "SELECT oid::regclass, relpersistence = 'p' AND relkind = 'r', relreplident, "
          "coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0) > 0 FROM pg_class c WHERE oid = "
          "ANY ('{",
          absl::StrJoin(table.leaves, ","), "}')")));
  RowLayout layout{table.schema, table.name};
  bool has_large_values = false;
  for (const auto& leaf : leaves) {
    if (leaf[1] != "t")
      return Status::IOError(leaf[0], " is not in the write-ahead log; ALTER TABLE ", leaf[0],
                             " SET LOGGED");
    layout.has_bare_old_rows |= leaf[2] != "f";
    has_large_values |= leaf[2] != "f" && leaf[3] == "t";
  }
  ARROW_ASSIGN_OR_RAISE(const auto hazards,
                        FindWriteHazards(connection_, absl::StrCat("SELECT ", table.oid, "::oid")));
  if (!hazards.empty() && hazards[0].kind != WriteHazard::kStoredColumn)
    return Status::IOError(hazards[0].ToText());
  ARROW_RETURN_NOT_OK(FindKey(table, layout));
  ARROW_RETURN_NOT_OK(FindColumns(table, has_large_values, layout));
  table.layout = std::make_shared<RowLayout>(std::move(layout));
  return Status::OK();
}

Result<LayoutPtr> Catalog::LayOut(const CatalogTable& table, const Relation& relation) {
  RowLayout layout{table.schema,
                   table.name,
                   {},
                   relation.has_full_identity ? table.primary_key : std::vector<std::string>(),
                   !relation.has_full_identity};
  for (const Relation::Column& column : relation.columns) {
    ARROW_ASSIGN_OR_RAISE(const ColumnType type, TypeOf(column.type, column.modifier));
    layout.columns.push_back(ColumnOf(column.name, type));
    if (column.is_identity && !relation.has_full_identity) layout.key.push_back(column.name);
  }
  return std::make_shared<const RowLayout>(std::move(layout));
}

}  // namespace cowl::postgres
