#pragma once

#include "table/locked_table.h"

namespace cowl {

/// Why the metadata table stops a write, with the command that mends that; or empty.
Result<std::string> FindMetadataObstacle(const Snapshot& snapshot);

/// Whether the metadata table lacks a wanted index, is missing, or is there undeclared.
Result<bool> NeedsMetadataBuild(const Snapshot& snapshot);

/// Replaces the metadata table with one of these indexes, or with none. The table needs a Reload
/// afterwards, as it does after the next.
Status BuildMetadata(LockedTable& table, const IndexNames& indexes);

/// Also drops those that rest on it, and returns them all.
Result<IndexNames> DropMetadataIndex(LockedTable& table, const std::string& index);

}  // namespace cowl
