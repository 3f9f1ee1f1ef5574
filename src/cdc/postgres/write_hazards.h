#pragma once

#include "cdc/postgres/connection.h"
#include "cdc/postgres/pgoutput.h"

namespace cowl::postgres {

/// A reason for which PostgreSQL would fail a table's updates and deletes while it is published.
struct WriteHazard {
  enum Kind {
    kNoReplicaIdentity,
    /// From PostgreSQL 18, a generated column of the replica identity must be published.
    kVirtualColumn,
    /// This one is harmless in a publication that has `publish_generated_columns = stored`.
    kStoredColumn,
  };

  /// The cause and the remedy.
  std::string ToText() const;

  Kind kind;
  /// The table that was asked about, and the table or partition at fault, as SQL names them.
  std::string table;
  std::string leaf;
  std::string column;
};

/// At most one for each of the tables, the gravest. `tables` is a query that gives their oids. It
/// takes no lock.
Result<std::vector<WriteHazard>> FindWriteHazards(Connection& connection,
                                                  const std::string& tables);

}  // namespace cowl::postgres
