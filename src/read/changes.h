#pragma once

#include "base/status.h"
#include "cowl/scan.h"

namespace cowl {

struct TableSchema;

enum class ChangePart {
  kAll,
  kNewRows,  ///< `I` and `U`.
  kDeletes,  ///< `D`.
  kOldRows,  ///< `D`, and `-U` for the row that an update replaced.
};

/// Scan::Changes, or a part of it. With `schema`, in those columns rather than the ones at `end`.
Result<std::shared_ptr<Scan>> ScanChanges(const Table& table, const std::string& begin,
                                          const std::string& end, ChangePart part,
                                          std::optional<std::string> partition = std::nullopt,
                                          const TableSchema* schema = nullptr);

}  // namespace cowl
