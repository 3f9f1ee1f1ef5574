#pragma once

#include "table/snapshot.h"

// Renaming, dropping, moving and retyping columns, with no file rewritten.
namespace cowl {

/// Changes fields in place. One is the same column for as long as it keeps its metadata.
using ChangeColumns = std::function<Status(arrow::FieldVector&)>;

/// Commits the changed columns, unless a value would be lost or Java could not read them. A change
/// that files could not be read by name after gives the table Hudi's schema history.
Status CommitColumnChanges(const std::shared_ptr<const Snapshot>& snapshot,
                           const ChangeColumns& change);

}  // namespace cowl
