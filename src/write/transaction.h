#pragma once

#include "cowl/transaction.h"
#include "write/share.h"

namespace cowl {

/// A transaction alone, with no recovery before it or upkeep after. The table must be writable.
/// With a share, which must outlive it, it writes only that.
Result<std::unique_ptr<Transaction>> BeginWrite(std::shared_ptr<const Snapshot> snapshot,
                                                Share* share = nullptr);

}  // namespace cowl
