#pragma once

#include "cowl/services.h"
#include "table/snapshot.h"

// When a table's Iceberg view is updated, and how much of its history it keeps.
namespace cowl {

/// Whether the table's options ask for a view that it lacks, or it has one.
bool HasViewToKeep(const TableConfig& config);

/// Refuses options that ask for a view which the table cannot have.
Status CheckViewOptions(const Snapshot& snapshot);

enum class ViewHistory {
  /// The snapshots that the table's cleaning keeps, and those that a query may still be reading.
  kForReaders,
  /// Only the former.
  kAsCleaning,
  kErased,
};

/// Updates the view or, if the options turn it off, removes it.
Result<Effects> KeepView(const std::shared_ptr<const TableStore>& store, ViewHistory history);

/// For a command that has changed a table, and stands whatever happens here: a failure is a notice.
void KeepAnyView(const std::shared_ptr<const TableStore>& store,
                 ViewHistory history = ViewHistory::kForReaders);

}  // namespace cowl
