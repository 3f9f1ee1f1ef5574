#pragma once

#include "cowl/transaction.h"
#include "table/snapshot.h"

namespace cowl {

/// A transaction alone, with no recovery before it or upkeep after. The table must be writable.
Result<std::unique_ptr<Transaction>> BeginWrite(std::shared_ptr<const Snapshot> snapshot);

}  // namespace cowl
