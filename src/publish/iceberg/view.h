#pragma once

#include "cowl/services.h"
#include "publish/iceberg/table_metadata.h"

// An Iceberg table over a Hudi table's own files; docs/readers.md describes it.
namespace cowl::iceberg {

using RetentionOf = std::function<Result<Retention>(const Snapshot&)>;

/// Makes or updates the view, so that it has exactly the rows of the table's latest snapshot. After
/// a failure or a kill the view is as it was, or up to date.
Result<Effects> UpdateView(const std::shared_ptr<const TableStore>& store,
                           const RetentionOf& retention_of);

/// Whether the view has the snapshot's files and columns.
Result<bool> IsViewCurrent(const Snapshot& snapshot, const ViewVersion& version);

}  // namespace cowl::iceberg
