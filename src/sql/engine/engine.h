#pragma once

#include <functional>
#include <memory>
#include <string>

#include <duckdb.hpp>

#include "base/context.h"
#include "sql/dialect/translate.h"

// DuckDB throws and Cowl returns statuses. This layer, and no other, translates.

namespace cowl {

constexpr const char* kUnknownTableHint =
    "; SHOW TABLES lists them, and --catalog keeps them from one run to the next";

/// A DuckDB instance within a runtime's limits. It loads nothing from disk or network by itself.
class Engine {
 public:
  static Result<std::shared_ptr<Engine>> Make(std::shared_ptr<Runtime> runtime, int threads,
                                              int64_t memory_bytes);

  duckdb::DatabaseInstance& instance() { return *database_->instance; }
  duckdb::ClientContext& client() { return *connection_->context; }
  const std::shared_ptr<Runtime>& runtime() const { return runtime_; }

  /// Runs one statement until its result can be streamed.
  Result<std::shared_ptr<duckdb::QueryResult>> Start(const std::string& sql) {
    return Start(Sql{sql});
  }
  /// An error carries its place, where DuckDB tells it.
  Result<std::shared_ptr<duckdb::QueryResult>> Start(const Sql& sql);
  Result<std::shared_ptr<duckdb::QueryResult>> Start(
      duckdb::unique_ptr<duckdb::SQLStatement> statement, const Sql& sql = {}, bool streams = true);
  /// Null at the end.
  Result<duckdb::unique_ptr<duckdb::DataChunk>> Fetch(duckdb::QueryResult& result);

 private:
  std::shared_ptr<Runtime> runtime_;
  std::unique_ptr<duckdb::DuckDB> database_;
  std::unique_ptr<duckdb::Connection> connection_;
};

Result<std::shared_ptr<arrow::RecordBatchReader>> StreamAsArrow(std::shared_ptr<Engine> engine,
                                                                const Sql& sql);

Result<std::shared_ptr<arrow::RecordBatchReader>> StreamAsArrow(
    std::shared_ptr<Engine> engine, std::shared_ptr<duckdb::QueryResult> result);

Result<BatchPtr> ChunkToArrow(duckdb::ClientContext& client, duckdb::DataChunk& chunk);

Status ToStatus(const duckdb::ErrorData& error, const Sql& sql = {});

template <typename Function>
auto CatchingDuckDb(Function&& function, const Sql& sql = {}) -> decltype(function()) {
  try {
    return function();
  } catch (const std::exception& error) {
    return ToStatus(duckdb::ErrorData(error), sql);
  }
}

/// For code that DuckDB calls. ToStatus gives the error's kind back.
void ThrowIfError(const Status& status);

template <typename T>
T OrThrow(Result<T> result) {
  ThrowIfError(result.status());
  return std::move(result).ValueUnsafe();
}

/// Without the prefix of the functions that Cowl adds.
std::string WithoutFunctionPrefix(const std::string& text);

}  // namespace cowl
