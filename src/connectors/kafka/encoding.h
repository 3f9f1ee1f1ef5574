#pragma once

#include <string>
#include <vector>

#include <absl/time/time.h>

#include "format/avro_schema.h"

namespace cowl {

/// How a producer has spelled a column, or a part of one, by the schema that it gives.
struct Encoding {
  enum Kind : uint8_t {
    /// As its format has such a value.
    kPlain,
    kText,
    kBytes,
    /// The bytes of its digits, with `size` as the scale.
    kDecimal,
    /// A struct of `scale` and `value`.
    kVariableDecimal,
    /// These count days, or units of which `size` make a second.
    kDays,
    kTimeOfDay,
    kWallTime,
    kInstant,
    /// A wall time or a date, with a Z that means nothing.
    kIsoText,
    /// `size` bits, in bytes from the lowest.
    kBits,
    /// A struct of `wkb` and `srid`.
    kGeometry,
    /// A SET's labels, parted by commas.
    kLabels,
    /// These four are Canal's: bytes as characters, and numbers for `size` bits or for `names`.
    kLatin1,
    kBitNumber,
    kEnumNumber,
    kSetNumber,
    /// Of Avro, with its branches as children.
    kUnion,
  };

  /// Of a schema in Kafka Connect's JSON.
  static Result<Encoding> OfConnect(const Json& schema);
  static Encoding OfAvro(const AvroType& outer);
  /// Of a row, by its `mysqlType`.
  static Encoding OfCanal(const Json& types);

  /// Null if it has no such member, in any letter case.
  const Encoding* Member(std::string_view name) const;
  /// A struct's members, as the columns of a table that is made for them.
  Result<arrow::FieldVector> Columns() const;

  Kind kind = kPlain;
  int64_t size = 0;
  /// What holds its values. Null if no table could.
  TypePtr type;
  /// A struct's members, a union's branches, or the labels of an ENUM or a SET.
  std::vector<std::string> names;
  /// A struct's members, a union's branches, a list's item or a map's value.
  std::vector<Encoding> children;
  /// For an optional value of Avro's: the member that wraps it in Avro's JSON.
  std::string branch;
};

/// Appends values to the builder of a declared column, exactly or not at all. Errors name it.
struct ColumnAppender {
  /// As people write it. A time without an offset is in the zone.
  Status Spelled(std::string_view text) const;
  /// A number of the encoding's days or units.
  Status Count(const Encoding& encoding, int64_t count) const;
  /// A text of one of the kinds from kIsoText to kSetNumber.
  Status Text(const Encoding& encoding, std::string_view text) const;
  Status Decimal(std::string_view big_endian, int64_t scale) const;
  Status Bits(std::string_view little_endian, int64_t count) const;
  /// As MySQL stores it.
  Status Geometry(std::string_view wkb, int64_t srid) const;

  Status CannotTake(std::string_view what) const;

  const arrow::Field& column;
  absl::TimeZone zone;
  arrow::ArrayBuilder& builder;
};

}  // namespace cowl
