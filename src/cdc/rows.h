#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "base/status.h"

// Rows as a server sent them, split into cells but not decoded.
namespace cowl {

class ValueColumn;

/// A table's schema, which for MySQL is its database, and its own name.
using SourceName = std::pair<std::string, std::string>;

inline std::string Dotted(const SourceName& name) { return name.first + "." + name.second; }

struct SourceColumn {
  std::string name;
  /// As the server spells it.
  std::string type_name;
  /// The narrowest type that holds its values. A decimal of 256 bits stands for one that none does.
  TypePtr type;
  /// Appends a cell. Without it, a cell is the value's text.
  std::function<Status(const SourceColumn&, std::string_view, ValueColumn&)> read;
  /// A large value may be left out of an update.
  bool may_be_omitted = false;
  /// Another type that its values can be taken as, or null.
  TypePtr other_type;
  /// It is a generated column of PostgreSQL's, which the log has only in some cases.
  bool is_generated = false;
  /// It is PostgreSQL's `money`, whose text is more than a number.
  bool is_money = false;
};

/// The value of a server's column of numbers, or 0 for null.
inline int64_t NumberIn(std::string_view text) {
  int64_t number = 0;
  return absl::SimpleAtoi(text, &number) ? number : 0;
}

/// Whether the names have the column's, in any letter case.
inline bool IsAmong(std::string_view column, const std::vector<std::string>& names) {
  return std::ranges::any_of(
      names, [&](const std::string& name) { return absl::EqualsIgnoreCase(name, column); });
}

/// A table's columns at some point, in the order of some rows' cells.
struct RowLayout {
  std::string Name() const { return schema + "." + table; }
  SourceName source() const { return {schema, table}; }

  /// For MySQL, the database.
  std::string schema;
  std::string table;
  std::vector<SourceColumn> columns;
  /// The columns that are known to tell its rows apart.
  std::vector<std::string> key;
  /// The old images of updates and deletes have only the key.
  bool has_bare_old_rows = false;
  /// Its primary key may be deferred, so two rows can share it in the log. `key` is then another.
  bool has_deferred_key = false;
};

using LayoutPtr = std::shared_ptr<const RowLayout>;

/// Some rows of one layout.
struct RowBlock {
  /// Sizes that are not sizes. A cell is omitted if it has not changed, and absent if it is
  /// unknown.
  enum : int32_t { kNull = -1, kOmitted = -2, kAbsent = -3 };
  struct Place {
    uint32_t offset;
    int32_t size;
  };

  void Add(std::string_view cell) {
    places.push_back({static_cast<uint32_t>(bytes.size()), static_cast<int32_t>(cell.size())});
    bytes.append(cell);
  }
  void AddMissing(int32_t kind) { places.push_back({0, kind}); }

  int32_t rows() const { return static_cast<int32_t>(places.size() / layout->columns.size()); }
  Place At(int32_t row, int column) const { return places[row * layout->columns.size() + column]; }
  std::string_view BytesAt(Place place) const {
    return {bytes.data() + place.offset, static_cast<size_t>(std::max(place.size, 0))};
  }
  int64_t MemoryBytes() const { return std::ssize(bytes) + std::ssize(places) * 8 + 200; }

  LayoutPtr layout;
  /// Where it was read, for people.
  std::string origin;
  /// When it was committed, since 1970; 0 in a snapshot.
  int64_t time_ms = 0;
  std::string bytes;
  std::vector<Place> places;
  /// Its session had foreign keys turned off, so its changes had no cascades.
  bool skips_foreign_keys = false;
};

struct RowChange {
  enum Kind : uint8_t {
    kRow,
    /// The table has the block's layout from now on. The block has no rows, as a truncate's has
    /// not.
    kLayout,
    kTruncate,
    /// An update or delete that may have cascaded to other rows. It follows the change itself, if
    /// that is read too.
    kCascade,
  };

  /// Whether an update has given the column another value.
  bool Changes(int column) const {
    const RowBlock::Place old_place = block->At(before, column);
    const RowBlock::Place new_place = block->At(after, column);
    return old_place.size != new_place.size ||
           block->BytesAt(old_place) != block->BytesAt(new_place);
  }

  std::shared_ptr<const RowBlock> block;
  /// Rows of the block, or -1. An update may lack its old image if its key is the same.
  int32_t before = -1;
  int32_t after = -1;
  Kind kind = kRow;
  bool is_update = false;
  /// The log's offset before the change's transaction, if a job is to commit up to there.
  uint64_t transaction_offset = 0;
};

using RowChanges = std::vector<RowChange>;

}  // namespace cowl
