#pragma once

#include <absl/time/time.h>

#include "format/properties.h"
#include "stream/message_source.h"

namespace cowl {

/// Topics, seen as a table.
struct KafkaTable {
  /// With none, they are those of the Avro schema among the options.
  arrow::FieldVector columns;
  /// The keys of the columns that hold metadata, by column.
  Properties metadata;
  std::vector<std::string> key;
  /// A message replaces the row of its key, or deletes it if it has no value.
  bool is_upsert = false;
  /// Under their canonical keys.
  Properties options;
  absl::TimeZone zone;
  /// The columns grow by the messages' own schemas, as MessageSource::traits says.
  bool evolves = false;
};

/// Checks the options, and does not connect.
Result<std::unique_ptr<MessageSource>> MakeKafkaSource(const KafkaTable& table, Context& context);

}  // namespace cowl
