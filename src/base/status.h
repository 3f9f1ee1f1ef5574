#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include <arrow/result.h>
#include <arrow/status.h>
#include <arrow/type_fwd.h>

#include "cowl/errors.h"

namespace cowl {

using arrow::Result;
using arrow::Status;

using ArrayPtr = std::shared_ptr<arrow::Array>;
using BatchPtr = std::shared_ptr<arrow::RecordBatch>;
using BufferPtr = std::shared_ptr<arrow::Buffer>;
using FieldPtr = std::shared_ptr<arrow::Field>;
using SchemaPtr = std::shared_ptr<arrow::Schema>;
using TypePtr = std::shared_ptr<arrow::DataType>;

Status CommitConflict(const std::string& message);
Status CommitOutcomeUnknown(const std::string& message);
Status PositionMismatch(const std::string& message);
Status Unavailable(const std::string& message);
/// A stream must start again from its last commit. Any message says what went wrong.
Status Rewind(const std::string& message = "");
bool IsRewind(const Status& status);

/// Blames an input row, or moves the blame when a batch's place in its stream becomes known.
Status AtRow(const Status& status, int64_t row);

/// Puts a file, column or position before an error's message.
template <typename... Place>
Status At(const Status& status, const Place&... place) {
  return status.ok() ? status : status.WithMessage(place..., ": ", status.message());
}

template <typename T, typename... Place>
Result<T> At(Result<T> result, const Place&... place) {
  if (result.ok()) return result;
  return At(result.status(), place...);
}

/// Runs code of a library that throws: Parquet's, or the JSON parser.
template <typename Function>
auto Catching(Function&& function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return Status::OutOfMemory("out of memory");
  } catch (const std::exception& error) {
    return Status::Invalid(error.what());
  }
}

}  // namespace cowl
