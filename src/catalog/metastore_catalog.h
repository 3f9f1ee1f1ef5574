#pragma once

#include "catalog/catalog.h"
#include "cowl/table.h"

namespace cowl {

struct MetastoreOptions {
  /// Empty for those of `hive-site.xml`.
  std::string uris;
  /// A folder that holds that file.
  std::string conf_folder;
  /// Of OptionSpec::kRemote.
  Properties settings;
  /// For the folders of new databases, if not the metastore's warehouse.
  std::string root;
  /// How to open the table that a definition is about to register.
  std::function<Result<std::shared_ptr<Table>>(const TableDefinition&)> open;
  /// Masks the secrets among another engine's options.
  std::function<void(Properties&)> mask;
  std::function<Result<TypePtr>(const TableDefinition&, const ColumnDefinition&)> type_of;
};

/// A Hive Metastore, in which Cowl's tables are also what Hive and Spark expect. It fails if no
/// server answers. The context must outlive it.
Result<std::unique_ptr<Catalog>> OpenMetastoreCatalog(MetastoreOptions options, Context& context);

}  // namespace cowl
