#pragma once

#include <cstdio>
#include <cstdlib>

/// Ends the process if one of Cowl's own invariants is broken, in every build: a job that went on
/// could commit wrong rows, while one that is killed loses nothing. Input is never asserted on.
#define COWL_ASSERT(condition) \
  ((condition) ? void() : ::cowl::FailAssertion(#condition, __FILE_NAME__, __LINE__))

namespace cowl {

[[noreturn]] inline void FailAssertion(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "cowl: a bug, to be reported: %s does not hold at %s:%d\n", condition, file,
               line);
  std::abort();
}

}  // namespace cowl
