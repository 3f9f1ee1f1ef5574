#pragma once

#include "sql/statements/target.h"

// Statements that read a stream. Each runs as a job, with a workspace of its own.
namespace cowl {

/// Plans a job, or joins one that the same statement set has planned. The session starts it.
Status InsertStream(const Target& target, const Insert& insert, const Placement& placement,
                    Operation operation);

/// Says what state a query keeps, if it reads a stream; otherwise it is empty. `target` may be
/// null.
Result<std::string> ExplainStream(Workspace& workspace, const Sql& query,
                                  const Target* target = nullptr, const Placement& placement = {},
                                  Operation operation = Operation::kUpsert);

enum class Audience { kForeground, kBackground, kNobody };

/// Prints a query's rows, a stream's as they come.
Status ShowQuery(Workspace& workspace, const Sql& query, Audience audience);

}  // namespace cowl
