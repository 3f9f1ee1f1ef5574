#pragma once

#include <absl/container/flat_hash_set.h>

#include "table/table_store.h"

namespace cowl {

/// The hashes of the record keys that have been purged from a table. They keep a repair from
/// bringing back a row that the table's source still has.
class PurgedKeys {
 public:
  static Result<PurgedKeys> Read(const TableStore& store);
  /// The caller must have the table's turn.
  Status Write(const TableStore& store) const;

  void Add(std::string_view key);
  bool Has(std::string_view key) const;
  bool empty() const { return hashes_.empty(); }

 private:
  absl::flat_hash_set<uint64_t> hashes_;
};

}  // namespace cowl
