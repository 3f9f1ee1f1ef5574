#pragma once

#include "table/table_store.h"

namespace cowl {

/// Does what has fallen due with a commit, or hands it to the table's BackgroundUpkeep. The commit
/// stands whatever happens here, so failures are notices. Unless it `compacts`, plans are left
/// waiting.
void KeepUp(const std::shared_ptr<const TableStore>& store, bool compacts = true);

/// Whether a job that commits nothing to the table has work to do for it even so.
Result<bool> NeedsUpkeepWhileIdle(const std::shared_ptr<const TableStore>& store);

/// Has a job's Hive sync show the comments.
void SetComments(const TableStore& store, const TableComments& comments);

}  // namespace cowl
