#pragma once

#include "format/parquet_file.h"
#include "table/snapshot.h"

namespace cowl::iceberg {

/// Refuses, by name, a table that a view could not show exactly.
Status CheckViewable(const Snapshot& snapshot);

/// The id that a field has in a Parquet file or in a view, or -1.
int FieldIdOf(const arrow::Field& field);

/// A snapshot's columns as Iceberg describes them. The snapshot must outlive it.
class ViewSchema {
 public:
  static Result<ViewSchema> Of(const Snapshot& snapshot);

  /// The meta columns and the table's, with field ids, in the types of the files.
  const SchemaPtr& columns() const { return columns_; }
  /// The places among them of the columns that the view is partitioned by.
  const std::vector<int>& partition() const { return partition_; }

  /// The `fields` of Iceberg's schema.
  const Json& fields() const { return fields_; }
  /// The `fields` of Iceberg's partition spec.
  Json PartitionFields() const;
  /// How Iceberg finds the columns of a file that has no field ids.
  Json NameMapping() const;
  int LastColumnId() const;

  /// Whether Iceberg's rules let a schema of those `fields` become this one.
  bool Follows(const Json& fields) const;
  /// Whether Iceberg's readers get from a base file just what Hudi's do.
  bool CanUseAsItIs(const ParquetFile& file, const std::string& instant) const;

 private:
  explicit ViewSchema(const Snapshot& snapshot) : snapshot_(&snapshot) {}

  const Snapshot* snapshot_;
  SchemaPtr columns_;
  std::vector<int> partition_;
  Json fields_;
};

/// The ids of partition fields begin here.
constexpr int kFirstPartitionId = 1000;

}  // namespace cowl::iceberg
