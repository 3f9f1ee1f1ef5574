#pragma once

#include "cdc/postgres/columns.h"
#include "cdc/postgres/connection.h"
#include "cdc/postgres/pgoutput.h"

namespace cowl::postgres {

/// The condition on `pg_index` for a unique index by which every row can be told at any moment.
constexpr const char* kIsKeyIndex =
    "indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL AND NOT "
    "EXISTS (SELECT FROM pg_attribute part WHERE part.attrelid = indrelid AND NOT part.attnotnull "
    "AND part.attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))";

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
  Oid oid;
  /// The table that was asked about, and the table or partition at fault, as SQL names them.
  std::string table;
  std::string leaf;
  std::string column;
  /// A unique index that could be its replica identity, if it has one.
  std::string index;
};

/// At most one for each of the tables, the gravest. `tables` is a query that gives their oids. It
/// takes no lock.
Result<std::vector<WriteHazard>> FindWriteHazards(Connection& connection,
                                                  const std::string& tables);

}  // namespace cowl::postgres
