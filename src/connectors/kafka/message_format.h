#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <absl/time/time.h>
#include <arrow/type.h>

#include "connectors/kafka/encoding.h"
#include "format/properties.h"
#include "stream/changes.h"

namespace cowl {

struct FormatOptions {
  /// A choice of `value.format`.
  std::string name;
  arrow::FieldVector columns;
  /// Of a change's envelope, named by their keys. They follow the columns.
  arrow::FieldVector metadata;
  /// For an instant that is written without an offset.
  absl::TimeZone zone;
  bool fails_on_missing = false;
  /// The row has other columns, from the key, so a message need not have any of these.
  bool may_match_none = false;
  /// Avro's own JSON, in which bytes are characters.
  bool is_avros_json = false;
  /// Debezium's `binary.handling.mode`, or empty.
  std::string binary_mode;

  std::string delimiter = ",";
  std::string null_literal;
  std::string databases;
  std::string tables;
  /// Empty for the one that Flink derives from the columns.
  std::string avro_schema;
  /// As SchemaRegistry::FindSchema.
  std::function<Result<std::vector<std::string>>(int32_t)> find_schema;
  /// If set, it is given the row of each new schema that messages have, and its error is theirs.
  std::function<Status(const Encoding&)> meet_schema;
  std::function<void(const std::string&)> notice = [](const std::string&) {};
};

/// Turns the bytes of messages into rows. An Invalid error is a message's own fault, and a
/// TypeError that of its schema.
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

  /// Zero dates since Begin.
  int64_t nulled_values = 0;
};

/// Whether its messages are changes to rows.
bool IsChangeFormat(std::string_view name);
inline bool IsDebezium(std::string_view name) { return name.starts_with("debezium"); }

/// Where a change has the metadata that Flink offers, as JSON pointers by key.
const Properties& MetadataPointers(const std::string& format);

// For MessageFormat::Make.
Result<std::unique_ptr<MessageFormat>> MakeJsonFormat(FormatOptions options);
Result<std::unique_ptr<MessageFormat>> MakeTextFormat(FormatOptions options);
Result<std::unique_ptr<MessageFormat>> MakeAvroFormat(FormatOptions options);

/// The row within a schema, which for Debezium may be that of its envelope.
Encoding RowOf(const Encoding& schema, const std::string& format);
/// The rows that a change of Debezium's comes to.
Result<std::vector<RowKind>> KindsOfDebezium(std::string_view op, bool has_before);
/// For a message that has none of the columns.
Status MatchesNoColumn(const FormatOptions& options);

}  // namespace cowl
