#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "format/json.h"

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
    /// A record that is named within itself, which only an input's schema may have.
    kRecursion,
  };

  Kind kind = kNull;
  /// A named type's full name, or else its kind's.
  std::string name;
  std::string logical;
  /// Kafka Connect's name for it, and the parameters of that.
  std::string connect_name;
  Json connect_parameters;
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
  /// What a kRecursion stands for.
  const AvroType* enclosing = nullptr;

  /// For a union, the index of its null branch, or -1.
  int NullBranch() const;
  /// The type itself, or the other branch of a union with null.
  const AvroType& NonNull() const;
};

/// Refuses recursive types, and schemas past the limits of size and nesting.
Result<AvroTypePtr> ParseAvroSchema(std::string_view text);

/// For a file's or a message's schema, which may be recursive. It is the last of the texts, and may
/// name the types of the others.
Result<AvroTypePtr> ParseInputSchema(const std::vector<std::string>& texts);

/// The type of an input's values. A union of several is a struct of `member0`, `member1` and so on,
/// as in Spark. A record has only the fields of `wanted`, if that is a struct.
Result<TypePtr> InputType(const AvroType& outer, const arrow::DataType* wanted = nullptr);

/// A record's fields as Arrow's. Unions other than with null are refused.
Result<SchemaPtr> AvroToArrow(const AvroType& record);

/// The Avro schema of a table, named as Spark names it. Fields that `previous`, an earlier schema
/// or empty, has with the same type are kept as they are, with their names, docs and defaults.
Result<std::string> ArrowToAvro(const arrow::Schema& schema, std::string_view table_name,
                                std::string_view previous = {});

/// The same record with Hudi's five meta fields first.
Result<std::string> AddMetaFields(std::string_view schema);

bool IsAvroName(std::string_view name);
/// Has an underscore for each character that a name cannot have, and before a first digit.
std::string ToAvroName(std::string name);

}  // namespace cowl
