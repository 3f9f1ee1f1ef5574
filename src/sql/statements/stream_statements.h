#pragma once

#include "sql/statements/target.h"

// Statements that read a stream. Each runs as a job, with a workspace of its own.
namespace cowl {

/// Runs `bounded`, or if that turns out to read a stream, `streaming`.
Status UnlessStreaming(Workspace& workspace, const std::function<Status()>& bounded,
                       const std::function<Status()>& streaming);

/// In the background, unless it drains.
Status InsertStream(const Target& target, const Sql& query, const Placement& placement,
                    Operation operation);

enum class Audience { kForeground, kBackground, kNobody };

/// Prints a query's rows, a stream's as they come.
Status ShowQuery(Workspace& workspace, const Sql& query, Audience audience);

/// Until every stream in the background has ended, one has failed, or the runtime is cancelled;
/// then stops the others. With `only`, until that one has ended or another has failed.
Status AwaitStreams(Workspace& workspace, StreamJob* only = nullptr);

}  // namespace cowl
