#pragma once

#include <functional>
#include <span>

#include <duckdb.hpp>

#include "base/bytes.h"

// Rows as they pass between operators, and as bytes in a query's state. A chunk has its values and
// then three more columns:
//
//   arrival   nanoseconds since 1970 at which its source's row came, which no other row there has.
//             It is part of the row, so a retraction has the arrival of the row that it takes back.
//   weight    how many such rows are added or, if it is negative, taken away.
//   mark      the watermark when it came, in microseconds; or kNoTime, or kHalfOfUpdate.
namespace cowl::incremental {

using Chunk = duckdb::DataChunk;
using Type = duckdb::LogicalType;
using Types = duckdb::vector<Type>;

constexpr int64_t kNoTime = INT64_MIN;
/// The mark of a retraction and of the row that follows it, where the two are one update.
constexpr int64_t kHalfOfUpdate = INT64_MIN + 1;

enum Trailer : size_t { kArrival, kWeight, kMark, kTrailers };

Types Joined(Types first, const Types& more);
Types WithTrailers(Types values);
inline size_t WidthOf(const Chunk& rows) { return rows.ColumnCount() - kTrailers; }
/// The values of a column of 64 bits, which this flattens.
const int64_t* NumbersOf(Chunk& rows, size_t column);
inline const int64_t* TrailerOf(Chunk& rows, Trailer trailer) {
  return NumbersOf(rows, WidthOf(rows) + trailer);
}

/// The first `count` of the selected rows, without copying them.
void Select(Chunk& rows, const duckdb::SelectionVector& selected, size_t count, Chunk& out);

/// Each value's bytes end by themselves, and sort as the value does, with null last.
class RowEncoder {
 public:
  /// The chunk must outlast it.
  explicit RowEncoder(Chunk& rows);

  bool IsNull(size_t column, size_t row) const;
  /// Also for a boolean, a time, and a decimal without its point.
  __int128 Integer(size_t column, size_t row) const;
  double Real(size_t column, size_t row) const;
  std::string_view Bytes(size_t column, size_t row) const;

  /// Appends the columns from `first` up to `end` exactly.
  void Values(size_t first, size_t end, size_t row, std::string& out) const;
  /// The same, but that equal values such as 0 and -0 have the same bytes.
  void Keys(size_t first, size_t end, size_t row, std::string& out) const;
  void SortKey(size_t column, size_t row, bool descends, bool nulls_first, std::string& out) const;

  struct Column {
    duckdb::PhysicalType type;
    duckdb::UnifiedVectorFormat format;
    std::vector<Column> children;
  };

 private:
  std::vector<Column> columns_;
};

constexpr char kNullValue = '\xFF';
void AppendInteger(__int128 value, std::string& out);
void AppendReal(double value, std::string& out);
/// Eight bytes that sort as the number does.
void AppendFixed(int64_t value, std::string& out);
int64_t ReadFixed(std::string_view bytes);
constexpr size_t kFixedBytes = sizeof(int64_t);
/// Reverses the order of what follows the first `from` bytes.
void Invert(std::string& bytes, size_t from = 0);

/// Makes chunks a row at a time, and hands each on when it is full.
class RowBuilder {
 public:
  RowBuilder(const Types& values, std::function<void(Chunk&)> take);

  /// Gives the row's next columns all the values that the bytes have.
  RowBuilder& Values(std::string_view bytes);
  RowBuilder& Nulls(size_t count);
  RowBuilder& Integer(int64_t value);
  RowBuilder& Bytes(std::string_view bytes);
  void End(int64_t arrival, int64_t weight, int64_t mark = kNoTime);
  /// Takes a row's arrival and then its values, as operators store them.
  void Stored(std::string_view row, int64_t weight) {
    Values(row.substr(kFixedBytes)).End(ReadFixed(row), weight);
  }
  /// Makes sure that the next two rows are in one chunk.
  void KeepPair();
  void Flush();

 private:
  Chunk rows_;
  const std::function<void(Chunk&)> take_;
  size_t row_ = 0;
  size_t column_ = 0;
  size_t bytes_ = 0;
};

}  // namespace cowl::incremental
