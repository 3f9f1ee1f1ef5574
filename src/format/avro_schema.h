#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace cowl {

/// Levels of lists, maps and structs in a column.
constexpr int kMaxNesting = 64;
constexpr int kMaxColumns = 20'000;

struct AvroType;
using AvroTypePtr = std::shared_ptr<const AvroType>;

struct AvroType {
  enum Kind {
    kNull,
    kBoolean,
    kInt,
    kLong,
    kFloat,
    kDouble,
    kBytes,
    kString,
    kFixed,
    kEnum,
    kRecord,
    kArray,
    kMap,
    kUnion,
  };

  Kind kind = kNull;
  std::string logical;
  int size = 0;
  int precision = 0;
  int scale = 0;
  /// A record's field names, or an enum's symbols.
  std::vector<std::string> names;
  /// A record's fields, a union's branches, or the one item type of an array or a map.
  std::vector<AvroTypePtr> children;
  /// With named types expanded, which is how a small schema can describe a huge one.
  int64_t nodes = 1;
  int depth = 0;

  /// For a union, the index of its null branch, or -1.
  int NullBranch() const;
  /// The type itself, or the other branch of a union with null.
  const AvroType& NonNull() const;
};

/// Refuses recursive types, and schemas past the limits of size and nesting.
Result<AvroTypePtr> ParseAvroSchema(std::string_view text);

/// A record's fields as Arrow's. Unions other than with null are refused.
Result<SchemaPtr> AvroToArrow(const AvroType& record);

/// The Avro schema of a table, named as Spark names it. Fields that `previous`, an earlier schema
/// or empty, has with the same type are kept as they are, with their names, docs and defaults.
Result<std::string> ArrowToAvro(const arrow::Schema& schema, std::string_view table_name,
                                std::string_view previous = {});

/// The same record with Hudi's five meta fields first.
Result<std::string> AddMetaFields(std::string_view schema);

bool IsAvroName(std::string_view name);

}  // namespace cowl
