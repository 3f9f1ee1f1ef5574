#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace cowl::testing {

struct FuzzTarget {
  /// Returns whether the input was accepted. It must never crash, hang or run out of memory.
  bool (*run)(std::string_view input);
  /// Well-formed inputs to start from.
  std::vector<std::string> seeds;
};

std::map<std::string, FuzzTarget> FuzzTargets();
/// Some of those.
std::map<std::string, FuzzTarget> DatabaseFuzzTargets();

/// A delete block as Hudi 0.12 writes it: `k1` ordered by the long 5, and `k2` by the int 0.
std::string KryoDeleteBlock();

}  // namespace cowl::testing
