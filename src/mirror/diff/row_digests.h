#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/shuffle.h"
#include "format/avro_schema.h"

namespace cowl::mirror {

enum class Difference { kMissing, kExtra, kAltered, kDuplicate, kShared };

/// By record key.
using Differences = absl::flat_hash_map<std::string, Difference>;

/// The keys and hashes of a source's rows and of a table's, on disk if they are many.
class RowDigests {
 public:
  enum Side { kSource, kLake };

  /// Rows are compared in those columns, as the table stores them.
  static Result<std::unique_ptr<RowDigests>> Make(Context& context, arrow::FieldVector columns,
                                                  int64_t lake_rows);

  Status Add(Side side, const ArrayPtr& keys, const arrow::RecordBatch& rows);
  /// A CapacityError if there are more than `most`.
  Result<Differences> Compare(size_t most);

 private:
  RowDigests(Context& context, int32_t parts)
      : parts_(parts), digests_(context, context.working_bytes / 3) {}

  Status ComparePart(int32_t part, size_t most, Differences& found);

  const int32_t parts_;
  Shuffle digests_;
  SchemaPtr schema_;
  AvroTypePtr record_;
};

}  // namespace cowl::mirror
