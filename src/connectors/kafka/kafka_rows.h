#pragma once

#include <span>

#include "connectors/kafka/kafka_client.h"
#include "connectors/kafka/kafka_source.h"
#include "connectors/kafka/message_format.h"

namespace cowl {

/// Makes a table's rows of messages' values, keys and metadata.
class KafkaRows {
 public:
  /// `meet_schema` is as in FormatOptions, for the values.
  static Result<std::unique_ptr<KafkaRows>> Make(
      const KafkaTable& table, Context& context,
      std::function<Status(const Encoding&)> meet_schema);

  /// As in Changes::partitions.
  static std::string NameOf(std::string_view topic, int32_t partition);

  const SchemaPtr& schema() const { return schema_; }
  Result<Changes> Decode(std::span<const KafkaEvent> messages);

 private:
  struct Origin {
    enum Part { kValue, kKey, kMessage };

    Part part;
    /// Among the part's columns.
    int column = 0;
    std::string metadata_key;
  };

  Result<ArrayPtr> MetadataOf(std::span<const KafkaEvent> messages,
                              const std::vector<int32_t>& message_of_row, const std::string& key,
                              const arrow::Field& column) const;

  SchemaPtr schema_;
  std::vector<Origin> origins_;
  std::unique_ptr<MessageFormat> values_;
  std::unique_ptr<MessageFormat> keys_;
  bool is_upsert_ = false;
  bool is_debezium_ = false;
  absl::TimeZone zone_;
};

Result<std::string> ReadSchemaFile(const std::string& name, Context& context);
Result<arrow::FieldVector> ColumnsOfAvroSchema(const std::string& text,
                                               const std::string& format = "");

/// The value of the option that ends so, for the key's format or for the value's.
std::string FormatOption(const Properties& options, bool is_key, std::string_view ending,
                         std::string_view fallback = {});

}  // namespace cowl
