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

  /// `options` must outlive it.
  JsonColumn(FieldPtr field, const FormatOptions& options);

  void Attach(arrow::ArrayBuilder& builder);

  /// A struct's value in steps, so that it can be made of several objects.
  Status BeginRow();
  /// With `fills_in`, the members that the row already has are left as they are.
  Status AddMembers(simdjson::ondemand::object object, bool fills_in = false);
  Status EndRow();

 private:
  Status Append(Value value);
  Status AppendNumber(Value value);
  Status AppendString(std::string_view text);
  Status AppendMap(Value value);
  int FindMember(std::string_view name) const;

  FieldPtr field_;
  arrow::Type::type type_;
  const FormatOptions* options_;
  arrow::ArrayBuilder* builder_ = nullptr;
  /// A struct's members, a list's item, or a map's key and value.
  std::vector<JsonColumn> children_;
  absl::flat_hash_map<std::string, int> by_name_;
  /// The name, if JSON writes it without escapes.
  std::string plain_name_;
  /// Among its own members, and among those of its struct: the last one to come first, or next.
  int first_member_ = 0;
  int next_member_ = 0;
};

}  // namespace cowl
