#include "cdc/postgres/catalog.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "cdc/postgres/write_hazards.h"

namespace cowl::postgres {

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
  std::vector<CatalogTable> tables;
  for (auto& [name, table] : by_name) {
    if (!partitions.contains(table.oid)) tables.push_back(std::move(table));
  }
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
  ARROW_ASSIGN_OR_RAISE(const auto rows,
                        connection_.Query(absl::StrCat(
                            "SELECT format_type(oid, ", modifier,
                            "), typbasetype, typtypmod, typinput = 'array_in'::regproc, typelem, "
                            "typdelim, typstorage <> 'p' FROM pg_type WHERE oid = ",
                            oid)));
  if (rows.empty()) return ColumnType{.name = "of a type that has been dropped"};
  const auto& row = rows[0];
  ColumnType type{oid, modifier};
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

Result<std::vector<std::string>> Catalog::IndexedColumns(Oid table, const char* kind) {
  ARROW_ASSIGN_OR_RAISE(
      const auto rows,
      connection_.Query(absl::StrCat(
          "SELECT attname FROM pg_index, unnest(indkey) WITH ORDINALITY part(number, place), "
          "pg_attribute WHERE indrelid = ",
          table, " AND ", kind,
          " AND place <= indnkeyatts AND attrelid = indrelid AND attnum = number ORDER BY place")));
  std::vector<std::string> names;
  names.reserve(rows.size());
  for (const auto& row : rows) names.push_back(row[0]);
  return names;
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
  ARROW_ASSIGN_OR_RAISE(const auto deferred,
                        IndexedColumns(table.oid, "indisprimary AND NOT indimmediate"));
  if (!deferred.empty())
    return Status::NotImplemented(layout.Name(),
                                  " has a DEFERRABLE primary key, under which two rows can share a "
                                  "key in the log; make it NOT DEFERRABLE");
  ARROW_ASSIGN_OR_RAISE(table.primary_key, IndexedColumns(table.oid, "indisprimary"));
  ARROW_ASSIGN_OR_RAISE(layout.key, IndexedColumns(table.oid, "indisreplident"));
  if (layout.key.empty()) layout.key = table.primary_key;

  ARROW_ASSIGN_OR_RAISE(
      const auto columns,
      connection_.Query(
          absl::StrCat("SELECT attname, atttypid, atttypmod, attgenerated, has_schema_privilege(",
                       QuoteText(table.schema),
                       ", 'USAGE') AND has_table_privilege(attrelid, 'SELECT') FROM pg_attribute "
                       "WHERE attnum > 0 AND NOT attisdropped AND attrelid = ",
                       table.oid, " ORDER BY attnum")));
  for (const auto& column : columns) {
    if (column[4] != "t")
      return Status::IOError(config_.user, " may not read ", layout.Name(),
                             "; GRANT USAGE ON SCHEMA ", QuoteName(table.schema), " TO ",
                             QuoteName(config_.user), "; GRANT SELECT ON ", table.QuotedName(),
                             " TO ", QuoteName(config_.user));
    ARROW_ASSIGN_OR_RAISE(const ColumnType type, TypeOf(NumberIn(column[1]), NumberIn(column[2])));
    SourceColumn& added = layout.columns.emplace_back(ColumnOf(column[0], type));
    added.is_generated = !column[3].empty();
    added.may_be_omitted =
        has_large_values && type.can_be_large && std::ranges::count(layout.key, column[0]) == 0;
  }
  table.layout = std::make_shared<RowLayout>(std::move(layout));
  return Status::OK();
}

Result<LayoutPtr> Catalog::LayOut(const CatalogTable& table, const Relation& relation) {
  RowLayout layout{table.schema,
                   table.name,
                   {},
                   relation.has_full_identity ? table.primary_key : std::vector<std::string>(),
                   !relation.has_full_identity};
  ARROW_ASSIGN_OR_RAISE(const auto generated,
                        connection_.Query(absl::StrCat("SELECT attname FROM pg_attribute WHERE "
                                                       "attgenerated <> '' AND attrelid = ",
                                                       table.oid)));
  for (const Relation::Column& column : relation.columns) {
    ARROW_ASSIGN_OR_RAISE(const ColumnType type, TypeOf(column.type, column.modifier));
    layout.columns.emplace_back(ColumnOf(column.name, type)).is_generated =
        std::ranges::count(generated, std::vector{column.name}) > 0;
    if (column.is_identity && !relation.has_full_identity) layout.key.push_back(column.name);
  }
  return std::make_shared<const RowLayout>(std::move(layout));
}

}  // namespace cowl::postgres
