#pragma once

#include "table/key_generator.h"
#include "table/snapshot.h"

namespace cowl {

/// Refuses, by name, a table with a feature that a write would not preserve. `upgrading` lets
/// versions 3 to 5 pass.
Status CheckWritable(const Snapshot& snapshot, bool upgrading = false);

/// The generator that reproduces the table's stored keys, partitions and buckets. Hudi leaves some
/// of its choices unrecorded, so where they matter it is tried on a sample of stored rows.
Result<KeyGenerator> ChooseKeyGenerator(const std::shared_ptr<const Snapshot>& snapshot);

}  // namespace cowl
