#pragma once

#include "catalog/catalog.h"
#include "cowl/runtime.h"

namespace cowl {

/// The tables of a mirror's lake, in the database `default`, as they all were at one transaction of
/// their source. Other names are kept in `others`. `name_of` spells a type for SQL.
Result<std::unique_ptr<Catalog>> OpenLakeCatalog(
    const std::string& lake, std::shared_ptr<Runtime> runtime, std::unique_ptr<Catalog> others,
    std::function<std::string(const arrow::DataType&)> name_of);

/// Whether a mirror has run in that folder.
Result<bool> HasMirror(const std::string& folder, Context& context);

}  // namespace cowl
