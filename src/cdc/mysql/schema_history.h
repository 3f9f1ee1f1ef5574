#pragma once

#include "cdc/mysql/server.h"

namespace cowl::mysql {

/// Tables' definitions at a point in the binlog, which by default names no columns. They are stored
/// with the position and follow the DDL. A copy is cheap.
class SchemaHistory {
 public:
  SchemaHistory() = default;
  explicit SchemaHistory(const Json& stored);
  Json ToJson() const;

  /// Null if it is not known.
  const TableDefinition* Find(const TableName& name) const;
  std::vector<TableName> NamesIn(const std::string& database) const;
  void Set(const TableName& name, std::optional<TableDefinition> table);
  void Forget(const TableName& name);
  /// Those of the named tables that it knows.
  SchemaHistory Only(const std::set<TableName>& names) const;

  /// A statement that is not understood makes its table unknown. Tables that are not captured are
  /// followed only for a while after they are made, as an online schema change's copies are.
  Status Follow(const Statement& statement, Server& server, const BinlogPlace& here);

  /// Takes the server's definitions of the captured tables that are not known, unless some DDL
  /// between `here` and the binlog's end has changed them.
  Status Learn(Server& server, const BinlogPlace& here);

 private:
  struct Entry {
    TableName name;
    std::shared_ptr<const TableDefinition> table;
  };

  void Rename(const TableName& from, const TableName& to);
  std::optional<TableDefinition> CopyOf(const TableName& name) const;

  /// The latest to have changed is last.
  std::shared_ptr<const std::vector<Entry>> entries_ = std::make_shared<std::vector<Entry>>();
};

}  // namespace cowl::mysql
