#pragma once

#include "publish/iceberg/view_schema.h"

// Iceberg's manifests and manifest lists, in format 2. Their records are JSON values that have the
// members of its Avro schemas.
namespace cowl::iceberg {

/// The ids of the view's partition specs. A file whose rows differ in a partition column, as a null
/// and an empty text do in Hudi's default partition, belongs to the first.
enum Spec { kUnpartitioned = 0, kByColumns = 1 };
enum Content { kData = 0, kPositionDeletes = 1 };

constexpr int kDeletedPathId = 2147483546;
constexpr int kDeletedPositionId = 2147483545;

/// The snapshot that is being made.
struct NewSnapshot {
  int64_t id = 0;
  /// It is also the number in its metadata file's name.
  int64_t sequence = 0;
  int64_t schema_id = 0;
};

/// The entry of a Parquet file that ViewSchema can use as it is, with its statistics.
Json DataEntry(const NewSnapshot& snapshot, const ViewSchema& schema, const ParquetFile& file,
               int64_t bytes);
/// The entry of a file of positions that are deleted from the file of `data_entry`.
Json DeletesEntry(const NewSnapshot& snapshot, const Json& data_entry, const std::string& path,
                  int64_t rows, int64_t bytes);

/// A manifest holds entries of one kind.
std::pair<Content, Spec> KindOfEntry(const Json& entry);
std::string PathOfEntry(const Json& entry);

Result<std::string> EncodeManifest(const NewSnapshot& snapshot, const ViewSchema& schema,
                                   std::vector<Json> entries);
/// What the manifest list says of that manifest.
Json ManifestRecord(const NewSnapshot& snapshot, const std::vector<Json>& entries,
                    const std::string& path, int64_t bytes);
Result<std::string> EncodeManifestList(const NewSnapshot& snapshot,
                                       const std::vector<Json>& manifests);

/// The totals of a snapshot's summary.
Json TotalsOf(const std::vector<Json>& manifests);

}  // namespace cowl::iceberg
