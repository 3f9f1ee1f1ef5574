#include "cdc/mysql/schema_history.h"

#include <ranges>

namespace cowl::mysql {

SchemaHistory::SchemaHistory(const Json& stored) {
  std::vector<Entry> entries;
  for (const Json& shape : stored) {
    const auto table = std::make_shared<const TableDefinition>(TableDefinition::FromJson(shape));
    for (const Json& name : Member(shape, "names"))
      entries.push_back({{TextOf(Member(name, "database")), TextOf(Member(name, "table"))}, table});
  }
  entries_ = std::make_shared<std::vector<Entry>>(std::move(entries));
}

// Shards mostly share one definition.
Json SchemaHistory::ToJson() const {
  Json shapes = Json::array();
  const TableDefinition* last = nullptr;
  for (const auto& [name, table] : *entries_) {
    if (last == nullptr || last->columns != table->columns || last->charset != table->charset ||
        last->lacks_primary_key != table->lacks_primary_key)
      shapes.push_back(table->ToJson());
    shapes.back()["names"].push_back({{"database", name.first}, {"table", name.second}});
    last = table.get();
  }
  return shapes;
}

const TableDefinition* SchemaHistory::Find(const TableName& name) const {
  const auto found = std::ranges::find(*entries_, name, &Entry::name);
  return found == entries_->end() ? nullptr : found->table.get();
}

std::vector<TableName> SchemaHistory::NamesIn(const std::string& database) const {
  std::vector<TableName> names;
  for (const Entry& entry : *entries_) {
    if (entry.name.first == database) names.push_back(entry.name);
  }
  return names;
}

std::optional<TableDefinition> SchemaHistory::CopyOf(const TableName& name) const {
  const TableDefinition* table = Find(name);
  return table != nullptr ? std::optional(*table) : std::nullopt;
}

void SchemaHistory::Set(const TableName& name, std::optional<TableDefinition> table) {
  std::vector<Entry> entries = *entries_;
  std::erase_if(entries, [&](const Entry& entry) { return entry.name == name; });
  if (table) entries.push_back({name, std::make_shared<const TableDefinition>(*std::move(table))});
  entries_ = std::make_shared<std::vector<Entry>>(std::move(entries));
}

SchemaHistory SchemaHistory::Only(const std::set<TableName>& names) const {
  std::vector<Entry> entries;
  std::ranges::copy_if(*entries_, std::back_inserter(entries),
                       [&](const Entry& entry) { return names.contains(entry.name); });
  std::ranges::sort(entries, {}, &Entry::name);
  SchemaHistory chosen;
  chosen.entries_ = std::make_shared<std::vector<Entry>>(std::move(entries));
  return chosen;
}

void SchemaHistory::Forget(const TableName& name) { Set(name, std::nullopt); }

void SchemaHistory::Rename(const TableName& from, const TableName& to) {
  std::optional<TableDefinition> table = CopyOf(from);
  Forget(from);
  Set(to, std::move(table));
}

Status SchemaHistory::Follow(const Statement& statement, Server& server, const BinlogPlace& here) {
  constexpr int kMostOtherTables = 8;
  const std::vector<TableName>& names = statement.tables;
  if (statement.kind == Statement::kCreate && server.CapturesIn(names[0].first)) {
    ARROW_ASSIGN_OR_RAISE(const std::string charset, server.CharsetOf(names[0].first));
    const auto listed = TableDefinition::Create(statement, charset);
    std::optional<TableDefinition> table = listed.ok() ? std::optional(*listed) : std::nullopt;
    if (statement.like) table = CopyOf(server.Folded(*statement.like));
    // IF NOT EXISTS is logged even if the table does exist, perhaps unknown and with other columns.
    if (statement.is_conditional && Find(names[0]) == nullptr && server.Captures(names[0]))
      ARROW_RETURN_NOT_OK(Learn(server, here));
    if (!statement.is_conditional || Find(names[0]) == nullptr) Set(names[0], std::move(table));
  } else if (statement.kind == Statement::kAlter) {
    std::optional<TableDefinition> table = CopyOf(names[0]);
    if (table) Set(names[0], table->Alter(statement).ok() ? table : std::nullopt);
    if (statement.renames) Rename(names[0], names.back());
  } else if (statement.kind == Statement::kRename) {
    for (size_t i = 0; i + 1 < names.size(); i += 2) Rename(names[i], names[i + 1]);
  } else if (statement.kind == Statement::kDrop) {
    for (const TableName& name : names) Forget(name);
  }
  int others = 0;
  const auto entries = entries_;
  for (const Entry& entry : *entries | std::views::reverse) {
    if ((statement.kind == Statement::kDropDatabase && entry.name.first == names[0].first) ||
        (!server.Captures(entry.name) && ++others > kMostOtherTables))
      Forget(entry.name);
  }
  return Status::OK();
}

Status SchemaHistory::Learn(Server& server, const BinlogPlace& here) {
  std::map<TableName, TableDefinition> live;
  ARROW_ASSIGN_OR_RAISE(const auto names, server.ListCaptured());
  for (const TableName& name : names) {
    if (Find(name) != nullptr) continue;
    const Result<TableDefinition> defined = server.Define(name);
    // One table's trouble is not the others'.
    if (!defined.ok() && !IsUnavailable(defined.status())) continue;
    ARROW_ASSIGN_OR_RAISE(live[name], defined);
    ARROW_RETURN_NOT_OK(server.RestoreLabels(name, live[name]));
  }
  ARROW_ASSIGN_OR_RAISE(const Server::LogState log, server.ReadLogState());
  ARROW_RETURN_NOT_OK(
      server.Scan(here, log.end, [&](const Event& event, const BinlogPlace&) -> Result<bool> {
        if (event.type != Event::kQuery) return true;
        ARROW_ASSIGN_OR_RAISE(const Query query, Query::Parse(event));
        ARROW_ASSIGN_OR_RAISE(const Statement statement,
                              query.Read(server.charsets(), server.is_mariadb()));
        if (statement.kind < Statement::kCreate || statement.kind > Statement::kDropDatabase ||
            statement.kind == Statement::kMaintain || statement.is_conditional)
          return true;
        for (const TableName& given : statement.tables) {
          const TableName name = server.Folded(given);

          if (statement.kind == Statement::kAlter && !statement.renames &&
              !TableDefinition::ChangesColumns(statement))
            continue;
          std::erase_if(live, [&](const auto& one) {
            return one.first == name || TableName(one.first.first, "") == name;
          });
        }
        return !live.empty();
      }));
  for (auto& [name, table] : live) Set(name, std::move(table));
  return Status::OK();
}

}  // namespace cowl::mysql
