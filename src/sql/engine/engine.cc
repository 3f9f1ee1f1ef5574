#include "sql/engine/engine.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <arrow/api.h>
#include <arrow/c/bridge.h>
#include <duckdb/common/arrow/arrow_appender.hpp>
#include <duckdb/common/arrow/arrow_converter.hpp>
#include <duckdb/common/type_visitor.hpp>
#include <duckdb/function/table/arrow/arrow_duck_schema.hpp>

#include "sql/dialect/diagnostics.h"
#include "sql/dialect/engine_functions.h"
#include "sql/dialect/function_table.h"
#include "sql/engine/duckdb_faults.h"

namespace cowl {
namespace {

// DuckDB keeps an exception's extra information across its threads and its own rethrowing.
constexpr const char* kKindInfo = "cowl_kind";

ErrorKind KindCarriedBy(const duckdb::ErrorData& error) {
  const auto found = error.ExtraInfo().find(kKindInfo);
  int kind = 0;
  return found != error.ExtraInfo().end() && absl::SimpleAtoi(found->second, &kind)
             ? static_cast<ErrorKind>(kind)
             : ErrorKind::kOther;
}

// DuckDB's intervals have other fields than the engines' two kinds, and print otherwise.
bool HoldsInterval(const duckdb::LogicalType& type) {
  return duckdb::TypeVisitor::Contains(type, duckdb::LogicalTypeId::INTERVAL);
}

Result<SchemaPtr> ToArrowSchema(duckdb::ClientContext& client,
                                const duckdb::vector<duckdb::LogicalType>& types,
                                const duckdb::vector<std::string>& names) {
  ArrowSchema exported;
  duckdb::ClientProperties properties = client.GetClientProperties();
  duckdb::ArrowConverter::ToArrowSchema(&exported, types, names, properties);
  return arrow::ImportSchema(&exported);
}

Result<BatchPtr> Import(duckdb::ClientContext& client, duckdb::DataChunk& chunk, size_t begin,
                        size_t end, const SchemaPtr& schema) {
  duckdb::ArrowAppender appender(chunk.GetTypes(), end - begin, client.GetClientProperties(), {});
  appender.Append(chunk, begin, end, chunk.size());
  ArrowArray exported = appender.Finalize();
  return arrow::ImportRecordBatch(&exported, schema);
}

// A chunk has up to 2,048 rows of any size. Returns the end of those from `begin` whose texts make
// one batch.
size_t EndOfBatch(duckdb::DataChunk& chunk, size_t begin) {
  constexpr size_t kBatchBytes = 4 * kMiB;
  std::vector<size_t> row_bytes(chunk.size());
  for (duckdb::Vector& column : chunk.data) {
    if (column.GetType().InternalType() != duckdb::PhysicalType::VARCHAR) continue;
    duckdb::UnifiedVectorFormat values;
    column.ToUnifiedFormat(chunk.size(), values);
    const auto* texts = duckdb::UnifiedVectorFormat::GetData<duckdb::string_t>(values);
    for (size_t row = begin; row < chunk.size(); ++row) {
      const size_t place = values.sel->get_index(row);
      if (values.validity.RowIsValid(place)) row_bytes[row] += texts[place].GetSize();
    }
  }
  size_t end = begin;
  for (size_t bytes = 0; end < chunk.size() && bytes < kBatchBytes; ++end) bytes += row_bytes[end];
  return end;
}

}  // namespace

Result<std::shared_ptr<Engine>> Engine::Make(std::shared_ptr<Runtime> runtime, int threads,
                                             int64_t memory_bytes) {
  auto self = std::make_shared<Engine>();
  self->runtime_ = std::move(runtime);
  return CatchingDuckDb([&]() -> Result<std::shared_ptr<Engine>> {
    duckdb::DBConfig config;
    config.options.maximum_threads = threads;
    config.options.maximum_memory = memory_bytes;
    config.SetOptionByName("temp_directory",
                           absl::StrCat(self->runtime_->context().spill_dir, "/cowl-sql-",
                                        self->runtime_->context().RandomName()));
    config.SetOptionByName("autoinstall_known_extensions", false);
    config.SetOptionByName("autoload_known_extensions", false);
    AvoidDuckDbFaults(config);
    self->database_ = std::make_unique<duckdb::DuckDB>(nullptr, &config);
    self->connection_ = std::make_unique<duckdb::Connection>(*self->database_);
    // DuckDB leaves the bytes of texts out of this buffer's size, so it is made too small for
    // a second chunk.
    duckdb::ClientConfig::GetConfig(self->client()).streaming_buffer_size = 1000;
    return self;
  });
}

Result<std::shared_ptr<duckdb::QueryResult>> Engine::Start(const Sql& sql) {
  return CatchingDuckDb(
      [&]() -> Result<std::shared_ptr<duckdb::QueryResult>> {
        auto statements = connection_->ExtractStatements(sql.text);
        std::shared_ptr<duckdb::QueryResult> result;
        // DuckDB expands some statements, such as PIVOT, into several.
        for (auto& statement : statements) {
          const bool streams = &statement == &statements.back();
          ARROW_ASSIGN_OR_RAISE(result, Start(std::move(statement), sql, streams));
        }
        if (!result) return Status::Invalid("the statement is empty");
        if (sql.is_engines && std::ranges::any_of(result->types, HoldsInterval)) {
          return Status::NotImplemented(
              "an interval as a result is not supported in this dialect; use timestampdiff or "
              "datediff");
        }
        for (std::string& name : result->names) name = WithoutFunctionPrefix(name);
        return result;
      },
      sql);
}

Result<std::shared_ptr<duckdb::QueryResult>> Engine::Start(
    duckdb::unique_ptr<duckdb::SQLStatement> statement, const Sql& sql, bool streams) {
  return CatchingDuckDb(
      [&]() -> Result<std::shared_ptr<duckdb::QueryResult>> {
        auto pending = connection_->PendingQuery(std::move(statement), streams);
        while (!pending->HasError()) {
          if (runtime_->context().cancelled) connection_->Interrupt();
          const duckdb::PendingExecutionResult state = pending->ExecuteTask();
          if (duckdb::PendingQueryResult::IsResultReady(state)) break;
          if (state != duckdb::PendingExecutionResult::RESULT_NOT_READY) pending->WaitForTask();
        }
        ARROW_RETURN_NOT_OK(runtime_->context().CheckCancelled());
        if (pending->HasError()) return ToStatus(pending->GetErrorObject(), sql);
        std::shared_ptr<duckdb::QueryResult> result(pending->Execute().release());
        if (result->HasError()) return ToStatus(result->GetErrorObject(), sql);
        return result;
      },
      sql);
}

Result<duckdb::unique_ptr<duckdb::DataChunk>> Engine::Fetch(duckdb::QueryResult& result) {
  ARROW_RETURN_NOT_OK(runtime_->context().CheckCancelled());
  return CatchingDuckDb([&]() -> Result<duckdb::unique_ptr<duckdb::DataChunk>> {
    auto chunk = result.Fetch();
    if (result.HasError()) return ToStatus(result.GetErrorObject());
    if (chunk && chunk->size() == 0) chunk.reset();
    return chunk;
  });
}

Result<std::shared_ptr<arrow::RecordBatchReader>> StreamAsArrow(std::shared_ptr<Engine> engine,
                                                                const Sql& sql) {
  ARROW_ASSIGN_OR_RAISE(auto result, engine->Start(sql));
  return StreamAsArrow(std::move(engine), std::move(result));
}

Result<std::shared_ptr<arrow::RecordBatchReader>> StreamAsArrow(
    std::shared_ptr<Engine> engine, std::shared_ptr<duckdb::QueryResult> result) {
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, CatchingDuckDb([&] {
                          return ToArrowSchema(engine->client(), result->types, result->names);
                        }));
  auto next = [engine = std::move(engine), result = std::move(result), schema,
               chunk = std::shared_ptr<duckdb::DataChunk>(),
               end = size_t{0}]() mutable -> Result<BatchPtr> {
    if (!chunk) {
      ARROW_ASSIGN_OR_RAISE(auto fetched, engine->Fetch(*result));
      if (!fetched) return nullptr;
      chunk.reset(fetched.release());
      end = 0;
    }
    return CatchingDuckDb([&] {
      const size_t begin = std::exchange(end, EndOfBatch(*chunk, end));
      Result<BatchPtr> rows = Import(engine->client(), *chunk, begin, end, schema);
      if (end == chunk->size()) chunk.reset();
      return rows;
    });
  };
  return arrow::RecordBatchReader::MakeFromIterator(arrow::MakeFunctionIterator(std::move(next)),
                                                    schema);
}

Result<BatchPtr> ChunkToArrow(duckdb::ClientContext& client, duckdb::DataChunk& chunk) {
  const duckdb::vector<std::string> names(chunk.ColumnCount(), "value");
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, ToArrowSchema(client, chunk.GetTypes(), names));
  return Import(client, chunk, 0, chunk.size(), schema);
}

Status ToStatus(const duckdb::ErrorData& error, const Sql& sql) {
  if (error.Type() == duckdb::ExceptionType::INTERRUPT) return Status::Cancelled("interrupted");
  if (error.Type() == duckdb::ExceptionType::OUT_OF_MEMORY) {
    const std::string& message = error.RawMessage();
    return Status::OutOfMemory("the query needs more memory (",
                               message.substr(0, message.find('\n')), "); raise the memory limit");
  }
  // DuckDB quotes the translated text, where the user is shown the script.
  std::string message =
      WithoutFunctionPrefix(error.RawMessage().substr(0, error.RawMessage().find("\n\nLINE ")));
  message.resize(std::min(message.find("\n\tCandidate functions:"), message.size()));
  if (message.starts_with("Table with name")) {
    message =
        absl::StrCat("there is no table ", message.substr(16, message.find(" does not exist") - 16),
                     kUnknownTableHint);
  }
  const auto position = error.ExtraInfo().find("position");
  size_t offset = sql.text.size();
  const bool is_placed =
      (position != error.ExtraInfo().end() && absl::SimpleAtoi(position->second, &offset)) ||
      message.ends_with("end of input");
  // The parser counts characters, and the rest of DuckDB bytes.
  for (size_t i = 0;
       error.Type() == duckdb::ExceptionType::PARSER && i <= offset && i < sql.text.size(); ++i) {
    if ((sql.text[i] & 0xC0) == 0x80) ++offset;
  }
  // A stream blames a row for what is Invalid, and for nothing else.
  using enum duckdb::ExceptionType;
  const bool is_about_files =
      error.Type() == IO || error.Type() == FATAL || error.Type() == INTERNAL;
  const Status status(is_about_files ? arrow::StatusCode::IOError : arrow::StatusCode::Invalid,
                      std::string(absl::StripTrailingAsciiWhitespace(message)));
  return AtPlace(WithKind(status, KindCarriedBy(error)), is_placed ? sql.PlaceOf(offset) : nullptr);
}

void ThrowIfError(const Status& status) {
  if (status.IsCancelled()) throw duckdb::InterruptException();
  if (status.ok()) return;
  const auto type =
      status.IsIOError() ? duckdb::ExceptionType::IO : duckdb::ExceptionType::INVALID_INPUT;
  throw duckdb::Exception({{kKindInfo, absl::StrCat(static_cast<int>(KindOf(status)))}}, type,
                          status.message());
}

std::string WithoutFunctionPrefix(const std::string& text) {
  return absl::StrReplaceAll(text, {{kNativePrefix, ""}, {kFunctionPrefix, ""}});
}

}  // namespace cowl
