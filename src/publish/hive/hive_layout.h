#pragma once

#include "publish/hive/metastore.h"
#include "table/snapshot.h"

// How a Hudi table is described to Hive and to Spark.
namespace cowl {

/// What a name reads of a MERGE_ON_READ table.
enum class HiveView { kSnapshot, kReadOptimized };

/// Sets all that follows from the table and its sync options, and leaves the rest of `table`.
void LayOut(const Snapshot& snapshot, HiveView view, HiveTable& table);

/// The same for the table's Iceberg view, whose latest metadata file is given.
void LayOutIcebergView(const Snapshot& snapshot, const std::string& metadata, HiveTable& table);
bool IsIceberg(const HiveTable& table);

/// A metastore takes only ASCII letters, digits and underscores in a name. Other punctuation
/// becomes
/// `_`, and other letters `u` and their code.
std::string ToHiveName(std::string_view name);

/// Has Hive read it through Hudi's input format.
void SetHudiFormats(bool merges, HiveTable& table);
/// Whichever engine registered it.
bool IsHudi(const HiveTable& table);
bool HasSparkSchema(const HiveTable& table);
HiveView ViewOf(const HiveTable& table);
std::string LocationOf(const HiveTable& table);

/// Which timestamps Hive knows as such, and not as numbers. Hudi's reader gives Hive a wall time
/// only as a number.
enum class HiveTimes : uint8_t { kInstants, kAll, kNone };
std::string HiveTypeName(const arrow::DataType& type, HiveTimes times = HiveTimes::kAll);

/// A partition's values, from its folder.
Result<std::vector<std::string>> HiveValuesOf(const TableConfig& config, size_t count,
                                              std::string_view folder);

/// A table's path as a URI, which cannot be taken for one on the metastore's default file system.
std::string HiveLocationOf(const std::string& path);
/// The path from one location to another within it, which is empty if they are the same. A file
/// system has several spellings, so its scheme and a name node's address do not count.
std::optional<std::string> PathWithin(const std::string& outer, const std::string& inner);

/// A metastore may hold no more than 4000 characters in a parameter, so a long text is kept as
/// `<key>.numParts` and `<key>.part.<n>`. It must be ASCII.
void SetInParts(Properties& parameters, const std::string& key, std::string_view text);
std::string GetFromParts(const Properties& parameters, const std::string& key);

}  // namespace cowl
