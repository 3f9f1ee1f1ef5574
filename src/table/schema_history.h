#pragma once

#include <map>
#include <set>
#include <string>

#include "table/table_store.h"

namespace cowl {

/// The history's type for a time of day. Spark refuses `time`, and takes this for `long`.
constexpr const char* kTimeAsLong = "LONG";

/// Schema-on-read: columns have ids, so a file's column is found whatever it was called then.
class SchemaHistory {
 public:
  /// `current` is a commit's `latest_schema`.
  static Result<std::shared_ptr<const SchemaHistory>> Load(const TableStore& store,
                                                           std::string_view current);

  /// Without the meta columns.
  const SchemaPtr& schema() const { return schema_; }

  const Json& current() const { return current_; }

  /// The names of the columns that have since been renamed, dropped or retyped. A column of today
  /// may have one of them.
  const std::set<std::string>& former_names() const { return former_names_; }

  /// The `latest_schema` for a commit whose files have these columns. Readers go by its time, so it
  /// cannot be older than they are.
  Result<std::string> ForCommitAt(const std::string& time) const;

  /// A field of `schema`, with itself and its members named as files written at `instant` name
  /// them. What did not exist then gets an empty name.
  FieldPtr NamedAt(const FieldPtr& field, const std::string& instant) const;

 private:
  using Names = std::map<int64_t, std::string>;

  Json current_;
  SchemaPtr schema_;
  std::set<std::string> former_names_;
  /// By the instant from which they hold, padded to one length.
  std::map<std::string, Names> versions_;
};

}  // namespace cowl
