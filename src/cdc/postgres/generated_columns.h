#pragma once

#include "cdc/postgres/catalog.h"

namespace cowl::postgres {

/// Gives a table's logged rows the generated columns that the log leaves out. Their expressions are
/// immutable, so the server can work them out from the logged values at any later time.
class GeneratedColumns {
 public:
  /// Null if the rows of that layout lack none of the `wanted` columns. `relation` is the table's,
  /// or one of its partitions'.
  static Result<std::unique_ptr<GeneratedColumns>> Make(Connection& connection, Catalog& catalog,
                                                        const CatalogTable& table, Oid relation,
                                                        const RowLayout& logged,
                                                        const std::vector<std::string>& wanted);

  /// Replaces the changes' blocks with ones that have the columns, by one query. Returns false if
  /// the server cannot work the values out, as after DDL. They are then null.
  Result<bool> Fill(Connection& connection, std::span<RowChange* const> changes) const;

 private:
  /// A logged column that an expression reads.
  struct Input {
    int place;
    std::string cast;
  };

  std::string ValuesOf(const RowBlock& block, int32_t row, size_t number) const;

  std::string table_rows_;
  LayoutPtr layout_;
  std::vector<Input> inputs_;
  /// For each generated column, whether it is null, and its value.
  std::string list_;
};

}  // namespace cowl::postgres
