#pragma once

#include <arrow/io/type_fwd.h>

#include "format/hfile.h"
#include "table/snapshot.h"

namespace cowl {

/// Writes one of the metadata table's files. Its name is durable once its folder is synced.
class IndexFileWriter {
 public:
  /// The slice's next log or, without `is_log`, a new base file, for the instant at `time`.
  static Result<std::unique_ptr<IndexFileWriter>> Make(const Snapshot& snapshot,
                                                       const FileSlice& slice,
                                                       const std::string& time, bool is_log);

  /// Keys ascend. An empty value removes the key.
  Status Add(std::string_view key, std::string_view value);
  Result<WriteStat> Finish();

 private:
  IndexFileWriter() = default;
  Status FlushRecords();
  Status FlushRemovals();

  const std::string* schema_ = nullptr;
  LogBlock::Header header_;
  WriteStat stat_;
  std::shared_ptr<arrow::io::OutputStream> out_;
  /// A log's block is made here.
  std::shared_ptr<arrow::io::BufferOutputStream> block_;
  std::unique_ptr<HFileWriter> records_;
  TextColumn removals_;
};

}  // namespace cowl
