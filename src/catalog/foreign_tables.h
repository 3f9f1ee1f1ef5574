#pragma once

#include "catalog/catalog.h"
#include "publish/hive/metastore.h"

namespace cowl {

/// What Hive, Spark, Flink or a Hive sync has registered. A Hive table's partitions are left out.
/// One that is neither Hudi's, nor a Flink connector's, nor a view, has the connector `hive`.
TableDefinition DefinitionOfForeign(const HiveTable& table);

}  // namespace cowl
