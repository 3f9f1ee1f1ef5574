#pragma once

#include "base/status.h"
#include "cowl/table.h"

// A table's own records as rows, from which SQL makes the results of Hudi's procedures.
namespace cowl {

/// A row for each instant: `instant`, `action`, `state`, `completed`, `archived`, and the JSON of
/// its `plan` and of its `record`, unless it is archived or, for the record, a write.
Result<BatchPtr> ListInstants(const Table& table, bool with_archived);

/// A row for each file that a commit wrote, or one with only the first four for a commit of none:
/// `instant`, `completed`, `action`, `archived`, `folder`, `file_id`, `previous`, `writes`,
/// `inserts`, `deletes`, `updates`, `bytes` and `size`.
Result<BatchPtr> ListWrites(const Table& table, bool with_archived);

/// A row for each entry of each active commit's extra metadata: `instant`, `action`, `key`,
/// `value`.
Result<BatchPtr> ListExtraMetadata(const Table& table);

/// A row for each committed data file: `folder`, `file_id`, `slice` (the instant of the base file
/// that it is or follows), `name`, `path`, `size`, `is_log` and `is_latest`.
Result<BatchPtr> ListFileVersions(const Table& table);

/// `key` and `value`, of `hoodie.properties`.
Result<BatchPtr> ListProperties(const Table& table);

/// A row for each record of the metadata table's own indexes: `key`, `type`, and the JSON of the
/// `record`, with the members of Hudi's. A bound is a `wrapper`, counted from 0, and a `value`.
Result<BatchPtr> ListMetadataRecords(const Table& table);

}  // namespace cowl
