#pragma once

#include "sql/statements/target.h"
#include "stream/changes.h"

// Plans the jobs of queries that keep state.
namespace cowl {

/// The name of the position that such a query keeps in that table.
std::string QueryPositionName(const Target& target);

/// Gives the session a planned job. `written` is the statement as its user wrote it, and the filler
/// has its places.
Status InsertWithState(const Target& target, const std::string& sql, std::string_view written,
                       ColumnFiller filler, Operation operation);

/// A query whose result's changes are shown.
struct ShownQuery {
  std::shared_ptr<Workspace> fork;
  SchemaPtr schema;
  std::optional<int64_t> limit;
  bool has_changes = false;
  /// Gives the job its source, which sends the changes to that sink. The job's options are final.
  std::function<Result<SessionStreams::Planned>(std::shared_ptr<Sink>)> feed;
};

Result<ShownQuery> ShowWithState(Workspace& workspace, const std::shared_ptr<StreamJob>& job,
                                 const std::string& sql);

/// The steps that keep state. `key` is as in ResultShape.
Result<std::string> ExplainState(Workspace& workspace, const std::string& sql,
                                 std::optional<std::vector<size_t>> key);

/// The places of the result's columns that make the key of a table which takes upserts.
std::optional<std::vector<size_t>> KeyPlaces(const Table& table, const ColumnFiller& filler,
                                             Operation operation);

}  // namespace cowl
