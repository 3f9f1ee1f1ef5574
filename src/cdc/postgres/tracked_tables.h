#pragma once

#include "cdc/postgres/catalog.h"
#include "format/json.h"

namespace cowl::postgres {

/// The tables that a position covers, and the partitions that may have given them rows. The log
/// does not show a table's being dropped, renamed or detached, so these are stored and compared.
class TrackedTables {
 public:
  TrackedTables(const DatabaseConfig& config, Catalog& catalog, Context& context)
      : config_(config), catalog_(catalog), context_(context) {}

  /// `stored` is null for a new position, which takes all that match now.
  Status Open(const Json& stored, const std::vector<std::string>& columns);
  const std::vector<CapturedTable>& tables() const { return tables_; }
  const std::shared_ptr<const Json>& json() const { return json_; }

  /// Fails if one is gone.
  Status Check();
  PgOutput::Hooks Hooks();

 private:
  Status Compare(const std::vector<CapturedTable>& live);
  /// Says what may have changed without being logged.
  Status ReportRewrites(const std::vector<CapturedTable>& live);
  Status ReportPartition(const std::string& table, Oid leaf);
  void Store();
  /// Null if it is no part of any.
  Result<const CapturedTable*> Owner(Oid relation);
  void Truncate(const std::vector<Oid>& relations, const std::string& origin,
                RowChanges& changes) const;

  const DatabaseConfig& config_;
  Catalog& catalog_;
  Context& context_;
  std::vector<std::string> columns_;
  std::vector<CapturedTable> tables_;

  struct Tracked {
    Oid oid;
    std::set<Oid> leaves;
    /// As Catalog::ColumnVersions, of those that are read.
    Properties columns;
  };
  /// Partitions that are newer than the position, and have been reported if need be.
  std::set<Oid> reported_;
  /// By name.
  std::map<std::string, Tracked> tracked_;
  std::shared_ptr<const Json> json_;
};

}  // namespace cowl::postgres
