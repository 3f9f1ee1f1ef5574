#pragma once

#include "base/context.h"

namespace cowl {

/// While it lives, these bytes of the working budget belong to a library that keeps its own
/// buffers. The context must outlive it.
class Reservation {
 public:
  Reservation(Context& context, int64_t bytes) : context_(context), bytes_(bytes) {
    context_.working_bytes -= bytes_;
  }
  ~Reservation() { context_.working_bytes += bytes_; }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

 private:
  Context& context_;
  const int64_t bytes_;
};

}  // namespace cowl
