#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/shuffle.h"

namespace cowl {

/// What a source and a table have under one key.
struct Difference {
  enum Kind { kNone, kMissing, kExtra, kAltered, kDuplicate, kShared };
  struct Side {
    int64_t rows = 0;
    uint64_t hash = 0;
  };

  static const char* NameOf(Kind kind) {
    return std::array{"", "missing", "extra", "altered", "duplicate", "shared"}[kind];
  }

  /// A keyless row's key is its digest, which equal rows share.
  Kind KindFor(bool is_keyless) const;

  Side source;
  Side lake;
  /// For an altered row, a number for each column that is not 0 if the column differs.
  std::vector<uint32_t> columns;
};

/// By record key.
using Differences = absl::flat_hash_map<std::string, Difference>;

/// The keys and hashes of a source's rows and of a table's, on disk if they are many.
class RowDigests {
 public:
  /// A key that has changed meanwhile proves nothing.
  enum Side { kSource, kLake, kChanged };
  using Visit = std::function<Status(std::string_view key, const Difference&, bool has_changed)>;

  RowDigests(Context& context, int64_t expected_rows);

  Status Add(Side side, const ArrayPtr& keys, std::vector<uint64_t> hashes);

  /// Visits each key once, and leaves it empty.
  Status Join(const Visit& visit);

 private:
  const int32_t parts_;
  Shuffle digests_;
};

}  // namespace cowl
