#include "write/value_limit.h"

#include <arrow/api.h>

#include "base/gather.h"

namespace cowl {

Status CheckValueSizes(const Context& context, const arrow::RecordBatch& rows) {
  // A rewrite holds a value in its log, its page, its batch and its new row group, and most of
  // those twice.
  constexpr int64_t kCopies = 12;
  const int64_t most = context.memory_limit_bytes / kCopies;
  if (RowBytes(rows) <= most) return Status::OK();
  for (int column = 0; column < rows.num_columns(); ++column) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr values, rows.SelectColumns({column}));
    for (int64_t row = 0; row < rows.num_rows(); ++row) {
      const int64_t bytes = RowBytes(*values->Slice(row, 1));
      if (bytes <= most) continue;
      constexpr int64_t kMegabyte = 1'000'000;
      return Status::CapacityError("the column `", rows.column_name(column), "` has a value of ",
                                   bytes / kMegabyte, " MB, which takes a memory limit of ",
                                   1 + bytes * kCopies / kMegabyte, "MB to write; raise it");
    }
  }
  return Status::OK();
}

}  // namespace cowl
