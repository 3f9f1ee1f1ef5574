#include "cdc/mysql/catalog.h"

#include <absl/strings/str_cat.h>

#include "cdc/mysql/chunk_reader.h"
#include "cdc/mysql/schema_history.h"

namespace cowl::mysql {

Status Catalog::VisitRows(
    const std::string& query,
    const std::function<void(const TableName&, const std::vector<std::string>&)>& visit) {
  const auto names = std::views::keys(listed_);
  for (const std::string& database : std::set(names.begin(), names.end())) {
    ARROW_ASSIGN_OR_RAISE(const auto rows,
                          server_.connection().Query(absl::StrCat(
                              query, " table_schema = ", QuoteBytes(database, "utf8"))));
    for (const auto& row : rows) {
      const TableName name = server_.Folded({row.at(0), row.at(1)});
      if (listed_.contains(name)) visit(name, row);
    }
  }
  return Status::OK();
}

Result<Listing> Catalog::ListTables() {
  ARROW_ASSIGN_OR_RAISE(const auto names, server_.ListCaptured());
  listed_ = {names.begin(), names.end()};
  parents_.clear();
  Listing listing;
  for (const TableName& name : names) listing[name];
  ARROW_RETURN_NOT_OK(
      VisitRows("SELECT table_schema, table_name, create_time FROM information_schema.tables WHERE",
                [&](const TableName& name, const auto& row) {
                  listing[name].fingerprint = {{"server", server_.id()}, {"created", row.at(2)}};
                }));
  return listing;
}

// Each server has its own times.
UnloggedChange Catalog::Compare(const Json& earlier, const Json& later) {
  const bool is_replaced = !earlier.is_null() && earlier != later &&
                           Member(earlier, "server") == Member(later, "server");
  return {.is_altered = earlier != later,
          .lost_rows = is_replaced,
          .gained_rows = is_replaced,
          .awaits_ddl = is_replaced};
}

Status Catalog::AwaitLaterSecond(const TableDescriptions& tables) {
  for (;; absl::SleepFor(absl::Milliseconds(20))) {
    ARROW_ASSIGN_OR_RAISE(const auto now, server_.connection().Query("SELECT NOW()"));
    const auto is_new = [&](const TableDescription& table) {
      return Member(table.fingerprint, "created") == now.at(0).at(0);
    };
    if (std::ranges::none_of(std::views::values(tables), is_new)) return Status::OK();
  }
}

Result<const TableDefinition*> Catalog::DefineParent(const TableName& name) {
  if (!parents_.contains(name)) {
    constexpr unsigned kNoSuchTable = 1146;
    Result<TableDefinition> table = server_.Define(name);
    if (IsUnavailable(table.status()) && server_.connection().error() != kNoSuchTable)
      return table.status();
    parents_[name] = table.ok() ? std::optional(*std::move(table)) : std::nullopt;
  }
  const std::optional<TableDefinition>& known = parents_.at(name);
  return known ? &*known : nullptr;
}

Status Catalog::FindCollations(ForeignKey& key, const TableDefinition& child) {
  for (const std::string& name : key.columns) {
    std::string& collation = key.collations.emplace_back();
    const auto column = std::ranges::find(child.columns, name, &ColumnDefinition::name);
    if (column == child.columns.end() || column->charset.empty() || column->charset == "binary")
      continue;
    ARROW_ASSIGN_OR_RAISE(
        const auto rows,
        server_.connection().Query(absl::StrCat(
            "SELECT collation_name FROM information_schema.columns WHERE table_schema = ",
            QuoteBytes(key.child.first, "utf8"),
            " AND table_name = ", QuoteBytes(key.child.second, "utf8"),
            " AND column_name = ", QuoteBytes(name, "utf8"))));
    if (rows.empty()) return Unavailable(Dotted(key.child) + " has just been altered");
    collation = rows[0].at(0);
  }
  return Status::OK();
}

Result<ForeignKeys> Catalog::FindCascades(const TableName& name, const TableDefinition& table) {
  ForeignKeys keys;
  if (server_.LogsCascades()) return keys;
  std::map<TableName, const TableDefinition*> seen = {{name, &table}};
  const auto add_keys_of = [&](const TableName& child) {
    for (ForeignKey key : seen.at(child) != nullptr ? seen.at(child)->cascades : ForeignKeys()) {
      key.child = child;
      key.parent = server_.Folded(key.parent);
      keys.push_back(std::move(key));
    }
  };
  add_keys_of(name);
  // The list grows as it is read.
  for (size_t done = 0; done < keys.size();) {
    const TableName parent = keys[done++].parent;
    if (seen.contains(parent)) continue;
    ARROW_ASSIGN_OR_RAISE(seen[parent], DefineParent(parent));
    add_keys_of(parent);
  }
  keys = KeysThatReach(name, keys);
  for (ForeignKey& key : keys) ARROW_RETURN_NOT_OK(FindCollations(key, *seen.at(key.child)));
  return keys;
}

Result<TableDescription> Catalog::Describe(const TableName& name) {
  ARROW_ASSIGN_OR_RAISE(TableDefinition definition, server_.Define(name));
  ARROW_RETURN_NOT_OK(server_.RestoreLabels(name, definition));
  TableDescription described{.definition = definition.ToJson()};
  ARROW_ASSIGN_OR_RAISE(described.cascades, FindCascades(name, definition));
  SchemaHistory parents;
  for (const ForeignKey& key : described.cascades) {
    if (key.parent != name) parents.Set(key.parent, parents_.at(key.parent));
  }
  described.definition["parents"] = parents.ToJson();
  described.layout = SelectTable(name, std::move(definition), {}).layout;
  return described;
}

Result<std::map<SourceName, TableComments>> Catalog::ReadComments() {
  std::map<SourceName, TableComments> comments;
  ARROW_RETURN_NOT_OK(VisitRows(
      "SELECT table_schema, table_name, table_comment FROM information_schema.tables WHERE "
      "table_comment <> '' AND",
      [&](const TableName& name, const auto& row) { comments[name].table = row.at(2); }));
  ARROW_RETURN_NOT_OK(
      VisitRows("SELECT table_schema, table_name, column_name, column_comment FROM "
                "information_schema.columns WHERE column_comment <> '' AND",
                [&](const TableName& name, const auto& row) {
                  comments[name].columns[row.at(2)] = row.at(3);
                }));
  return comments;
}

}  // namespace cowl::mysql
