#pragma once

#include "cdc/database.h"

namespace cowl::postgres {

/// As DatabaseProduct::open_table. It reads a view too.
Result<std::unique_ptr<TableReader>> OpenTableReader(const DatabaseLink& link,
                                                     const SourceName& table,
                                                     const std::vector<std::string>& columns);

}  // namespace cowl::postgres
