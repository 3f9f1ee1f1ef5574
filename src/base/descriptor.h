#pragma once

#include <unistd.h>

#include <cerrno>
#include <string_view>

#include "base/status.h"

namespace cowl {

/// Closes a file descriptor, unless that is negative.
class Descriptor {
 public:
  explicit Descriptor(int fd) : fd(fd) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() {
    if (fd >= 0) close(fd);
  }

  int fd;
};

/// The error of a system call that failed to `verb` the path.
Status SystemFailure(std::string_view verb, const std::string& path, int error = errno);

/// Writes all of the bytes. `path` is for the error.
Status WriteAt(int fd, std::string_view bytes, int64_t offset, const std::string& path);

}  // namespace cowl
