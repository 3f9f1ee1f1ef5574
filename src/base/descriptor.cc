#include "base/descriptor.h"

#include <system_error>

namespace cowl {

Status SystemFailure(std::string_view verb, const std::string& path, int error) {
  const bool full = error == ENOSPC || error == EDQUOT;
  const Status failure =
      Status::IOError("cannot ", verb, " ", path, ": ", std::generic_category().message(error),
                      full ? "; free some disk space" : "");
  return full ? WithKind(failure, ErrorKind::kDiskFull) : failure;
}

Status WriteAt(int fd, std::string_view bytes, int64_t offset, const std::string& path) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(fd, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return SystemFailure("write", path);
    bytes.remove_prefix(written);
    offset += written;
  }
  return Status::OK();
}

}  // namespace cowl
