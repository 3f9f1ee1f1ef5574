#pragma once

#include <functional>
#include <iosfwd>

#include <arrow/io/type_fwd.h>

#include "base/spill_file.h"

namespace cowl {

/// Bytes that wait to be sent, perhaps more than once. Past a megabyte they wait on local disk.
class StagedBytes {
 public:
  explicit StagedBytes(std::string_view bytes = {}) : memory_(bytes), size_(std::ssize(bytes)) {}

  Status Append(std::string_view bytes, const std::string& spill_dir);
  int64_t size() const { return size_; }
  /// From the start.
  std::shared_ptr<std::iostream> Open() const;

 private:
  std::string memory_;
  std::shared_ptr<SpillFile> spilled_;
  int64_t size_;
};

/// Where a staged file's bytes go. Destroying it unfinished gives the upload up.
class Upload {
 public:
  virtual ~Upload() = default;
  /// It takes parts of just this size ahead of the rest.
  virtual int64_t part_bytes() const { return INT64_MAX; }
  virtual Status TakePart(const StagedBytes&) { return Status::OK(); }
  virtual Status Finish(const StagedBytes& rest) = 0;
};

std::shared_ptr<arrow::io::OutputStream> MakeStagedFile(std::unique_ptr<Upload> upload,
                                                        std::string spill_dir);

}  // namespace cowl
