#pragma once

#include <random>
#include <string>

namespace cowl::testing {

/// A query of the columns `k INT`, `v INT` and `s STRING`. It reads `a` and `b`, which have updates
/// and deletes; `e` and `f`, which only grow and have a time `ts`; and the fixed table `d`. Rows of
/// `e` may be late, and have the watermark that they met as `mark`.
///
/// `@on_time(END)` and `@closed(TABLE, END)` are true in a stream. In a batch they must say that
/// the row is not late for a window, and that the table's watermark has closed it.
struct RandomStreamQuery {
  static RandomStreamQuery Make(std::mt19937& bits);

  std::string sql;
  bool only_grows = false;
  /// Columns that are unique and never null, if it has such.
  std::string key;
};

}  // namespace cowl::testing
