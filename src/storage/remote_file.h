#pragma once

#include <functional>
#include <future>
#include <memory>
#include <string>

#include <arrow/io/type_fwd.h>

#include "base/status.h"

namespace cowl {

using FutureBytes = std::shared_future<Result<BufferPtr>>;
/// Gives exactly the bytes asked for, from any thread.
using RangeReader = std::function<Result<BufferPtr>(int64_t offset, int64_t size)>;

/// Reads a file in few, large requests. Ranges announced with WillNeed are joined where they are
/// near, and fetched at once, as far as a fixed amount of memory goes. `tail` is the file's end.
std::shared_ptr<arrow::io::RandomAccessFile> MakeRemoteFile(int64_t size, BufferPtr tail,
                                                            RangeReader read);

}  // namespace cowl
