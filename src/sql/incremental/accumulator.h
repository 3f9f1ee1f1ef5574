#pragma once

#include <duckdb/planner/expression/bound_aggregate_expression.hpp>

#include "sql/incremental/row_codec.h"

namespace cowl::incremental {

/// What one aggregate keeps for one group.
struct Accumulated {
  int64_t count = 0;
  __int128 sum = 0;
  std::string bytes;
};

/// An aggregate whose value follows from its last value and the changes. Sums are exact, so a
/// retraction leaves no trace in them.
struct Accumulator {
  enum Kind {
    kCount,
    /// Its count follows a table of how often each value has come.
    kDistinctCount,
    kSum,
    kRealSum,
    /// The least or greatest value or arrival. Under retractions it needs a table of all values.
    kExtreme,
    /// DuckDB computes it again from all of its group's rows.
    kRecomputed,
  };

  /// For one of DuckDB's aggregates, by its name.
  static Accumulator For(const std::string& name, const Types& arguments, bool is_distinct,
                         const Type& result);

  /// Whether the row passes the filter, and has a value if that is needed.
  bool Takes(const RowEncoder& rows, size_t row) const;
  /// For kExtreme: bytes of which the least wins.
  void AppendCandidate(const RowEncoder& rows, size_t row, int64_t order, std::string& out) const;
  /// For a row that it Takes. `order` is as an arrival.
  void Add(Accumulated& into, const RowEncoder& rows, size_t row, int64_t weight,
           int64_t order) const;
  void Merge(Accumulated& into, const Accumulated& more) const;

  void Write(const Accumulated& state, std::string& out) const;
  void Read(ByteReader& in, Accumulated& state) const;
  void AppendResult(const Accumulated& state, std::string& out) const;

  Kind kind = kRecomputed;
  Type type;
  /// Columns of the input.
  std::optional<size_t> argument;
  std::optional<size_t> filter;
  bool skips_nulls = true;
  /// For an average, what the sum is divided by beside the count; otherwise 0.
  long double divisor = 0;
  bool descends = false;
  bool goes_by_arrival = false;
};

}  // namespace cowl::incremental
