#pragma once

#include "cowl/transaction.h"
#include "sql/engine.h"
#include "sql/statements.h"

namespace cowl {

/// Runs an INSERT into a Hudi table as one commit. Values take the table's types, or fail.
Result<CommitResult> RunInsert(const std::shared_ptr<Engine>& engine, const Table& table,
                               const Insert& insert);

}  // namespace cowl
