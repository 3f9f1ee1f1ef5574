#pragma once

#include <simdjson.h>

#include <absl/container/flat_hash_map.h>
#include <arrow/array/builder_base.h>

#include "connectors/kafka/message_format.h"

namespace cowl {

/// Appends JSON values to a builder of a declared type. Members that it does not declare are passed
/// over. Malformed JSON throws simdjson's error. After any error the builder is of no further use.
class JsonColumn {
 public:
  using Value = simdjson::ondemand::value;

  /// `options` and `nulled_values`, which counts zero dates, must outlive it.
  JsonColumn(FieldPtr field, const FormatOptions& options, int64_t& nulled_values);

  void Attach(arrow::ArrayBuilder& builder);
  /// Says how the next values are spelled. Null is for those that come with no schema.
  void Bind(const Encoding* encoding);

  /// A struct's value in steps, so that it can be made of several objects.
  Status BeginRow();
  /// With `fills_in`, the members that the row already has are left as they are. Returns false if
  /// the object has members, and none is declared.
  Result<bool> AddMembers(simdjson::ondemand::object object, bool fills_in = false);
  /// For a struct of one member.
  Status AddOnlyMember(Value value) { return children_[0].Append(value); }
  Status EndRow();

 private:
  struct Match {
    int child = -1;
    bool is_exact = false;
  };

  ColumnAppender appender() const { return {*field_, zone_, *builder_}; }
  Status Append(Value value);
  Status AppendBare(Value value);
  Status AppendUnion(Value value, size_t branch);
  Status AppendNumber(Value value);
  Status AppendString(std::string_view text);
  Status AppendBytes(std::string_view text);
  Status AppendDecimal(std::string_view text);
  Status AppendOneOfDebezium(simdjson::ondemand::object object);
  Status AppendMap(Value value);
  Match FindMember(std::string_view escaped_name);

  FieldPtr field_;
  arrow::Type::type type_;
  const FormatOptions* options_;
  int64_t* nulled_values_;
  absl::TimeZone zone_;
  const Encoding* encoding_ = nullptr;
  Encoding::Kind kind_ = Encoding::kPlain;
  arrow::ArrayBuilder* builder_ = nullptr;
  /// A struct's members, a list's item, or a map's key and value.
  std::vector<JsonColumn> children_;
  /// By the names that messages have had, as they were written.
  absl::flat_hash_map<std::string, Match> matches_;
  /// The name, if JSON writes it without escapes.
  std::string plain_name_;
  /// Among its own members, and among those of its struct: the last one to come first, or next.
  int first_member_ = 0;
  int next_member_ = 0;
};

}  // namespace cowl
