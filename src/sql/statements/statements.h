#pragma once

#include "sql/statements/workspace.h"

// What each kind of statement does. One that fails changes nothing.
namespace cowl {

Status RunCreate(Workspace& workspace, const CreateTable& create);
Status RunAlter(Workspace& workspace, const AlterTable& alter);
/// Does its edits to the definition, and to any stored table.
Status EditColumns(Workspace& workspace, TableDefinition& table, const AlterTable& alter);
Status RunDrop(Workspace& workspace, const DropTable& drop);
Status RunDatabaseCommand(Workspace& workspace, const DatabaseCommand& command);
Status RunCatalogCommand(Workspace& workspace, const CatalogCommand& command);
Status RunShow(Workspace& workspace, const Show& show);
Status RunIndexCommand(Workspace& workspace, const IndexCommand& command);
Status RunCall(Workspace& workspace, const Call& call);

/// With `explains` these print a plan instead.
Status RunInsert(Workspace& workspace, const TableDefinition& table, const Insert& insert,
                 bool explains);
Status RunChangeRows(Workspace& workspace, const ChangeRows& change, bool explains);

/// Refuse, before a script runs, what could never work.
Status CheckCreate(const CreateTable& create, Context& context);
Status CheckCall(const Call& call);

/// The one that SessionOptions name.
Result<std::unique_ptr<Catalog>> OpenCatalog(Workspace& workspace, const std::string& address);

/// A Hive partition's name: `a=1/b=2`.
std::string HivePartitionName(const TableDefinition& table, const std::vector<std::string>& values);

}  // namespace cowl
