#pragma once

#include "sql/statements/workspace.h"
#include "stream/source_definition.h"

// The tables that are streams: Kafka's, a database's, a followed folder, an endless `datagen`, and
// Hudi's with `read.streaming.enabled`.
namespace cowl {

/// Makes the stream function readable. Where a stream cannot be taken for a table, running it
/// fails, and the session is told.
void RegisterStreamFunction(Workspace& workspace);

/// A relation of the stream's columns, under their declared names.
std::string StreamRows(Workspace& workspace, StreamTable stream);

Result<SourceDefinition> DefinitionOfSource(const Workspace& workspace, const StreamTable& stream);

/// `shows_changes`: its rows are for people, with their kinds if it has any.
Result<std::unique_ptr<DeclaredSource>> OpenStream(const Workspace& workspace,
                                                   const StreamTable& stream, bool shows_changes);

/// What the stream's own options and the session's say of a job.
StreamOptions StreamOptionsOf(const Workspace& workspace, const StreamTable& stream);

/// With its secrets, under canonical keys.
Result<Properties> ConnectorOptionsOf(const Workspace& workspace, const TableDefinition& table);

}  // namespace cowl
