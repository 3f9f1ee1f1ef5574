#pragma once

#include "sql/statements/target.h"

// Statements that read a stream. Each runs as a job, with a workspace of its own.
namespace cowl {

/// Plans a job, or joins one that the same statement set has planned. The session starts it.
Status InsertStream(const Target& target, const Sql& query, const Placement& placement,
                    Operation operation);

enum class Audience { kForeground, kBackground, kNobody };

/// Prints a query's rows, a stream's as they come.
Status ShowQuery(Workspace& workspace, const Sql& query, Audience audience);

}  // namespace cowl
