#pragma once

#include "cdc/database.h"
#include "cdc/row_decoder.h"

namespace cowl {

/// A snapshot and then the log, resumable between chunks and between transactions. It checks the
/// options, which are under their canonical keys, and does not connect.
Result<std::unique_ptr<Source>> MakeDatabaseSource(const DatabaseProduct& product,
                                                   const DeclaredTable& table,
                                                   const Properties& options);

}  // namespace cowl
