#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <absl/time/time.h>
#include <arrow/type.h>

#include "format/properties.h"
#include "stream/changes.h"

namespace cowl {

/// Debezium's stand-in for a large value that has not changed.
constexpr std::string_view kUnavailableValue = "__debezium_unavailable_value";

struct FormatOptions {
  /// A choice of `value.format`.
  std::string name;
  arrow::FieldVector columns;
  /// Of a change's envelope, named by their keys. They follow the columns.
  arrow::FieldVector metadata;
  /// For an instant that is written without an offset.
  absl::TimeZone zone;
  /// The columns are an Avro schema's, so a number in a column of times counts in its unit.
  bool numbers_are_times = false;
  bool fails_on_missing = false;

  std::string delimiter = ",";
  std::string null_literal;
  std::string databases;
  std::string tables;
  /// Empty for the one that Flink derives from the columns.
  std::string avro_schema;
  /// A registry's schema, by its id.
  std::function<Result<std::string>(int32_t)> find_schema;
};

/// Turns the bytes of messages into rows.
class MessageFormat {
 public:
  static Result<std::unique_ptr<MessageFormat>> Make(FormatOptions options);
  virtual ~MessageFormat() = default;

  /// Forgets the rows so far, and any error.
  virtual Status Begin() = 0;
  /// Adds a kind for each row that the message holds.
  virtual Status Add(std::string_view message, std::vector<RowKind>& kinds) = 0;
  /// The columns and then the metadata, in their declared types.
  virtual Result<arrow::ArrayVector> Finish() = 0;
};

/// Whether its messages are changes to rows.
bool IsChangeFormat(std::string_view name);

// For MessageFormat::Make.
Result<std::unique_ptr<MessageFormat>> MakeJsonFormat(FormatOptions options);
Result<std::unique_ptr<MessageFormat>> MakeTextFormat(FormatOptions options);
Result<std::unique_ptr<MessageFormat>> MakeAvroFormat(FormatOptions options);

/// Appends the value that the text spells, exactly or not at all. Errors name the column.
Status AppendSpelled(std::string_view text, const arrow::Field& column, absl::TimeZone zone,
                     arrow::ArrayBuilder& builder);

}  // namespace cowl
