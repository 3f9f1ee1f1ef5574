#pragma once

#include <memory>
#include <vector>

#include "read/row_filter.h"

namespace cowl {

enum class RowState : uint8_t {
  kLive,
  kTombstone,           ///< A delete that still beats older values.
  kUnorderedTombstone,  ///< A delete that any later write undoes.
  kHidden,              ///< A base row under a tombstone. It would meet a revived key again.
};

struct SliceRequest {
  SchemaPtr columns;
  /// Only skips what cannot match; rows that do not match may still come. May be null.
  std::shared_ptr<const RowFilter> filter;
  /// A share of FileSlice::Parts.
  int part = 0;
  int parts = 1;
  bool with_positions = false;
  /// Also returns the rows that are not live. Implies positions.
  bool with_history = false;
  /// Fails on a value that a query would show as null with a notice.
  bool lossless = false;
};

struct SliceBatch {
  /// Null at the end.
  BatchPtr rows;
  /// Each row's number in the base file or, past its end, in the logs. The same in every read.
  std::vector<int64_t> positions;
  std::vector<RowState> states;
};

/// Streams a file slice with its logs merged. Memory follows the logs, not the base file.
class SliceReader {
 public:
  static Result<std::unique_ptr<SliceReader>> Open(std::shared_ptr<const Snapshot> snapshot,
                                                   FileSlice slice, SliceRequest request);
  virtual ~SliceReader() = default;

  /// Batches are never empty.
  virtual Result<SliceBatch> Next() = 0;
};

Status VisitSlice(std::shared_ptr<const Snapshot> snapshot, FileSlice slice, SliceRequest request,
                  const std::function<Status(const SliceBatch&)>& visit);

}  // namespace cowl
