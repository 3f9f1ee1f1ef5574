#pragma once

#include <span>
#include <string_view>

namespace cowl {

/// Put before the name of each function that Cowl adds, so that none hides one of DuckDB's.
constexpr std::string_view kFunctionPrefix = "__cowl_";

/// A function of Flink's or Spark's, as a DuckDB macro of the arguments `a`, `b` and `c`. In its
/// body, `@` stands for the prefix.
struct DialectFunction {
  /// Parted by `|`.
  std::string_view names;
  size_t arguments;
  std::string_view body;
};

/// Views in catalogs call these by name, so none may be removed.
std::span<const DialectFunction> DialectFunctions();

/// Takes a name in lower case.
bool IsDialectFunction(std::string_view name, size_t arguments);

}  // namespace cowl
