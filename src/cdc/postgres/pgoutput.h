#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/bytes.h"
#include "cdc/log_position.h"
#include "cdc/postgres/columns.h"

namespace cowl::postgres {

/// A place in the write-ahead log.
using Lsn = uint64_t;

/// A table, or a partition of one, as the log describes it.
struct Relation {
  struct Column {
    std::string name;
    Oid type;
    int32_t modifier;
    bool is_identity;
  };

  Oid oid = 0;
  bool has_full_identity = false;
  std::vector<Column> columns;
};

/// Decodes version 1 of pgoutput's protocol. Every error is an IOError, as none is one row's fault.
class PgOutput {
 public:
  struct Hooks {
    /// Null for one that is not captured.
    std::function<Result<LayoutPtr>(const Relation&)> lay_out;
    std::function<void(const std::vector<Oid>&, const std::string& origin, RowChanges&)> truncate;
  };

  PgOutput(Hooks hooks, Lsn position) : hooks_(std::move(hooks)), position_(position) {}

  Status Read(std::string_view message, RowChanges& changes);
  /// The server has sent all that committed before that.
  void NoteSent(Lsn lsn);

  /// All transactions that committed before it have been read.
  Lsn position() const { return position_; }
  /// It has given no changes past the position.
  bool is_between_transactions() const { return !has_changes_; }

 private:
  Status ReadRelation(ByteReader& in, RowChanges& changes);
  Status ReadRow(char kind, ByteReader& in, RowChanges& changes);

  Hooks hooks_;
  absl::flat_hash_map<Oid, LayoutPtr> layouts_;
  Lsn position_;
  bool is_in_transaction_ = false;
  bool has_changes_ = false;
  std::string origin_;
  int64_t time_ms_ = 0;
};

}  // namespace cowl::postgres
