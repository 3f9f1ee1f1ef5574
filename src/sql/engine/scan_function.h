#pragma once

#include <functional>

#include <duckdb/planner/operator/logical_get.hpp>

#include "cowl/scan.h"
#include "sql/engine/engine.h"

namespace cowl {

/// Makes a scan from a call's arguments.
using ScanBinder = std::function<Result<std::shared_ptr<Scan>>(duckdb::TableFunctionBindInput&)>;

/// A DuckDB table function that runs a scan's tasks in parallel, asking only for the columns that
/// the query needs and passing its filters on.
duckdb::TableFunction MakeScanFunction(const std::string& name,
                                       const duckdb::vector<duckdb::LogicalType>& arguments,
                                       std::shared_ptr<Runtime> runtime, ScanBinder binder);

/// The scan that a call of such a function is bound to, which may be replaced. Null for any other
/// function.
std::shared_ptr<Scan>* BoundScanOf(duckdb::LogicalGet& get);

/// A scan of `count` batches made on demand. It ignores filters.
std::shared_ptr<Scan> ScanOfBatches(SchemaPtr schema, int64_t rows, int64_t count,
                                    std::function<Result<BatchPtr>(int64_t)> batch);

std::shared_ptr<Scan> ScanOfBatch(const BatchPtr& rows);

/// Shows the rows as DuckDB's chunks. It throws.
void VisitAsChunks(duckdb::ClientContext& client, const BatchPtr& rows,
                   const std::function<void(duckdb::DataChunk&)>& visit);

}  // namespace cowl
