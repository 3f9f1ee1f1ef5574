#pragma once

#include "catalog/catalog.h"
#include "cowl/table.h"

namespace cowl {

/// Flink's Hudi catalog in its `dfs` mode: each table is the folder `root/database/table`, on any
/// storage. `options` are for reaching that. `type_name` spells a type as SQL does.
Result<std::unique_ptr<Catalog>> OpenDfsCatalog(
    const std::string& root, TableOptions options,
    std::function<std::string(const arrow::DataType&)> type_name);

}  // namespace cowl
