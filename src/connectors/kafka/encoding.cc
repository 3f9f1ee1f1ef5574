#include "connectors/kafka/encoding.h"

#include <bitset>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arrow/api.h>

#include "base/bytes.h"
#include "base/utf16.h"
#include "format/text_values.h"
#include "write/table_types.h"

namespace cowl {
namespace {

using arrow::TimeUnit;
using arrow::Type;

constexpr int64_t kMilli = 1000;
constexpr int64_t kMicro = 1'000'000;
constexpr int64_t kNano = 1'000'000'000;

// The logical types of Avro, of Kafka Connect and of Debezium.
const std::map<std::string, Encoding, std::less<>>& NamedEncodings() {
  using enum Encoding::Kind;
  const TypePtr time = arrow::time64(TimeUnit::MICRO);
  const TypePtr wall = arrow::timestamp(TimeUnit::MICRO);
  const TypePtr instant = arrow::timestamp(TimeUnit::MICRO, "UTC");
  static const std::map<std::string, Encoding, std::less<>> all = {
      {"date", {kDays, 0, arrow::date32()}},
      {"time-millis", {kTimeOfDay, kMilli, time}},
      {"time-micros", {kTimeOfDay, kMicro, time}},
      {"timestamp-millis", {kInstant, kMilli, instant}},
      {"timestamp-micros", {kInstant, kMicro, instant}},
      {"timestamp-nanos", {kInstant, kNano, instant}},
      {"local-timestamp-millis", {kWallTime, kMilli, wall}},
      {"local-timestamp-micros", {kWallTime, kMicro, wall}},
      {"local-timestamp-nanos", {kWallTime, kNano, wall}},
      {"org.apache.kafka.connect.data.Date", {kDays, 0, arrow::date32()}},
      {"org.apache.kafka.connect.data.Time", {kTimeOfDay, kMilli, time}},
      {"org.apache.kafka.connect.data.Timestamp", {kInstant, kMilli, instant}},
      {"io.debezium.time.Date", {kDays, 0, arrow::date32()}},
      {"io.debezium.time.Time", {kTimeOfDay, kMilli, time}},
      {"io.debezium.time.MicroTime", {kTimeOfDay, kMicro, time}},
      {"io.debezium.time.NanoTime", {kTimeOfDay, kNano, time}},
      {"io.debezium.time.Timestamp", {kWallTime, kMilli, wall}},
      {"io.debezium.time.MicroTimestamp", {kWallTime, kMicro, wall}},
      {"io.debezium.time.NanoTimestamp", {kWallTime, kNano, wall}},
      {"io.debezium.time.ZonedTimestamp", {kText, 0, instant}},
      {"io.debezium.time.IsoDate", {kIsoText, 0, arrow::date32()}},
      {"io.debezium.time.IsoTime", {kIsoText, 0, time}},
      {"io.debezium.time.IsoTimestamp", {kIsoText, 0, wall}},
      {"io.debezium.data.VariableScaleDecimal", {kVariableDecimal, 0, arrow::utf8()}},
      {"io.debezium.data.Bits", {kBits, 0, arrow::binary()}},
      {"io.debezium.data.EnumSet", {kLabels, 0, arrow::utf8()}},
      {"io.debezium.data.geometry.Geometry", {kGeometry, 0, arrow::binary()}},
      {"io.debezium.data.geometry.Geography", {kGeometry, 0, arrow::binary()}},
      {"io.debezium.data.geometry.Point", {kGeometry, 0, arrow::binary()}}};
  return all;
}

int64_t ParameterOf(const Json& parameters, const char* name, int64_t otherwise) {
  int64_t value = 0;
  return absl::SimpleAtoi(TextOf(cowl::Member(parameters, name)), &value) ? value : otherwise;
}

void MakeDecimal(int64_t precision, int64_t scale, Encoding& encoding) {
  encoding.kind = Encoding::kDecimal;
  encoding.size = scale;
  const bool fits = precision >= 1 && precision <= 38 && scale >= 0 && scale <= precision;
  encoding.type = fits ? arrow::decimal128(precision, scale) : arrow::utf8();
}

void ApplyName(const std::string& name, const Json& parameters, Encoding& encoding) {
  if (name == "org.apache.kafka.connect.data.Decimal") {
    MakeDecimal(ParameterOf(parameters, "connect.decimal.precision", 38),
                ParameterOf(parameters, "scale", 0), encoding);
  } else if (const auto found = NamedEncodings().find(name); found != NamedEncodings().end()) {
    encoding.kind = found->second.kind;
    encoding.size = ParameterOf(parameters, "length", found->second.size);
    encoding.type = found->second.type;
  }
}

void TypeByChildren(Type::type kind, Encoding& encoding) {
  arrow::FieldVector fields;
  for (size_t i = 0; i < encoding.children.size(); ++i) {
    if (!encoding.children[i].type) return;
    const std::string name = kind != Type::STRUCT                ? ""
                             : encoding.kind == Encoding::kUnion ? absl::StrCat("member", i)
                                                                 : ToAvroName(encoding.names[i]);
    fields.push_back(arrow::field(name, encoding.children[i].type));
  }
  if (fields.empty()) return;
  encoding.type = kind == Type::STRUCT ? arrow::struct_(fields)
                  : kind == Type::LIST ? arrow::list(fields[0]->type())
                                       : arrow::map(arrow::utf8(), fields[0]->type());
}

// Of `enum('a','it''s')`.
std::vector<std::string> LabelsOf(std::string_view type) {
  std::vector<std::string> labels;
  bool is_quoted = false;
  for (size_t i = 0; i < type.size(); ++i) {
    if (is_quoted && (type.substr(i, 2) == "''" || type.substr(i, 2) == R"(\\)")) {
      labels.back() += type[++i];
    } else if (type[i] == '\'') {
      is_quoted = !is_quoted;
      if (is_quoted) labels.emplace_back();
    } else if (is_quoted) {
      labels.back() += type[i];
    }
  }
  return labels;
}

std::string DigitsOf(std::string_view big_endian, bool is_signed) {
  const bool is_negative = is_signed && (big_endian[0] & 0x80) != 0;
  constexpr uint32_t kBase = 1'000'000'000;
  std::vector<uint32_t> groups = {0};
  for (size_t i = 0; i < big_endian.size(); ++i) {
    uint64_t carry = static_cast<uint8_t>(is_negative ? ~big_endian[i] : big_endian[i]);
    if (is_negative && i + 1 == big_endian.size()) ++carry;
    for (uint32_t& group : groups) {
      carry += uint64_t{group} << 8;
      group = carry % kBase;
      carry /= kBase;
    }
    if (carry > 0) groups.push_back(carry);
  }
  std::string text = absl::StrCat(is_negative ? "-" : "", groups.back());
  for (size_t i = groups.size() - 1; i-- > 0;) absl::StrAppendFormat(&text, "%09d", groups[i]);
  return text;
}

std::string FractionText(int64_t micros) {
  std::string text = absl::StrFormat(".%06d", micros);
  text.resize(micros == 0 ? 0 : text.find_last_not_of('0') + 1);
  return text;
}

}  // namespace

Result<Encoding> Encoding::OfConnect(const Json& schema) {
  static const std::map<std::string, Encoding> plain = {
      {"boolean", {kPlain, 0, arrow::boolean()}}, {"int8", {kPlain, 0, arrow::int32()}},
      {"int16", {kPlain, 0, arrow::int32()}},     {"int32", {kPlain, 0, arrow::int32()}},
      {"int64", {kPlain, 0, arrow::int64()}},     {"float", {kPlain, 0, arrow::float32()}},
      {"double", {kPlain, 0, arrow::float64()}},  {"string", {kText, 0, arrow::utf8()}},
      {"bytes", {kBytes, 0, arrow::binary()}}};
  const std::string kind = TextOf(cowl::Member(schema, "type"));
  Encoding encoding;
  if (kind == "struct") {
    for (const Json& field : cowl::Member(schema, "fields")) {
      encoding.names.push_back(TextOf(cowl::Member(field, "field")));
      ARROW_ASSIGN_OR_RAISE(encoding.children.emplace_back(), OfConnect(field));
    }
    TypeByChildren(Type::STRUCT, encoding);
  } else if (kind == "array" || kind == "map") {
    ARROW_ASSIGN_OR_RAISE(encoding.children.emplace_back(),
                          OfConnect(cowl::Member(schema, kind == "map" ? "values" : "items")));
    TypeByChildren(kind == "map" ? Type::MAP : Type::LIST, encoding);
  } else if (plain.contains(kind)) {
    encoding = plain.at(kind);
  } else {
    return Status::Invalid("its schema has a type that is not Kafka Connect's");
  }
  ApplyName(TextOf(cowl::Member(schema, "name")), cowl::Member(schema, "parameters"), encoding);
  return encoding;
}

Encoding Encoding::OfAvro(const AvroType& outer) {
  const AvroType& type = outer.NonNull();
  Encoding encoding{.branch = &type != &outer ? type.name : ""};
  for (size_t i = 0; i < type.children.size(); ++i) {
    const AvroType& child = *type.children[i];
    if (type.kind == AvroType::kUnion && child.kind == AvroType::kNull) continue;
    if (type.kind == AvroType::kUnion) encoding.names.push_back(child.name);
    if (type.kind == AvroType::kRecord) encoding.names.push_back(type.names[i]);
    encoding.children.push_back(OfAvro(child));
  }
  if (type.kind < AvroType::kRecord) {
    encoding.type = InputType(type).ValueOr(arrow::utf8());
    if (type.kind == AvroType::kString) encoding.kind = kText;
    if (type.kind == AvroType::kBytes || type.kind == AvroType::kFixed) encoding.kind = kBytes;
  } else if (type.kind == AvroType::kUnion) {
    encoding.kind = kUnion;
    TypeByChildren(Type::STRUCT, encoding);
    // Spark takes these two unions for their wider branch.
    const std::set<std::string> branches(encoding.names.begin(), encoding.names.end());
    if (branches == std::set<std::string>{"int", "long"}) encoding.type = arrow::int64();
    if (branches == std::set<std::string>{"float", "double"}) encoding.type = arrow::float64();
  } else {
    TypeByChildren(type.kind == AvroType::kArray ? Type::LIST
                   : type.kind == AvroType::kMap ? Type::MAP
                                                 : Type::STRUCT,
                   encoding);
  }
  if (type.logical == "decimal" && encoding.kind == kBytes) {
    MakeDecimal(type.precision, type.scale, encoding);
  } else {
    ApplyName(NamedEncodings().contains(type.logical) ? type.logical
              : type.connect_name.empty()             ? type.name
                                                      : type.connect_name,
              type.connect_parameters, encoding);
  }
  return encoding;
}

Encoding Encoding::OfCanal(const Json& types) {
  Encoding row;
  if (!types.is_object()) return row;
  for (const auto& [name, spelled] : types.items()) {
    const std::string type = TextOf(spelled);
    const std::string word = absl::AsciiStrToLower(type.substr(0, type.find_first_of("( ")));
    row.names.push_back(name);
    Encoding& column = row.children.emplace_back();
    if (word == "enum" || word == "set") {
      column = {.kind = word == "enum" ? kEnumNumber : kSetNumber, .names = LabelsOf(type)};
    } else if (word == "bit") {
      column.kind = kBitNumber;
      std::ignore = absl::SimpleAtoi(
          absl::StripSuffix(type.substr(std::min<size_t>(4, type.size())), ")"), &column.size);
    } else if (word.ends_with("blob") || word.ends_with("binary") || word.starts_with("geom") ||
               word.ends_with("point") || word.ends_with("linestring") ||
               word.ends_with("polygon")) {
      column.kind = kLatin1;
    }
  }
  return row;
}

const Encoding* Encoding::Member(std::string_view name) const {
  if (kind == kUnion || names.size() != children.size()) return nullptr;
  auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    found = std::ranges::find_if(names, [&](const std::string& own) {
      return absl::EqualsIgnoreCase(own, name) || absl::EqualsIgnoreCase(ToAvroName(own), name);
    });
  }
  return found == names.end() ? nullptr : &children[found - names.begin()];
}

Result<arrow::FieldVector> Encoding::Columns() const {
  arrow::FieldVector fields;
  for (size_t i = 0; i < std::min(names.size(), children.size()); ++i) {
    if (!children[i].type) {
      return Status::NotImplemented("the field `", names[i],
                                    "` contains itself or an empty record, which no table can "
                                    "hold; give a schema that leaves it out");
    }
    fields.push_back(arrow::field(ToAvroName(names[i]), children[i].type));
  }
  const Result<SchemaPtr> stored = ToTableSchema(arrow::Schema(fields), /*all_nullable=*/true);
  if (!stored.ok()) return Status::NotImplemented(stored.status().message());
  return (*stored)->fields();
}

Status ColumnAppender::CannotTake(std::string_view what) const {
  return Status::Invalid("column `", column.name(), "` (", column.type()->ToString(),
                         ") cannot take ", what);
}

Status ColumnAppender::Spelled(std::string_view text) const {
  const arrow::DataType& type = *column.type();
  Status status = AppendText(text, {}, type, builder);
  if (!status.ok())
    return CannotTake(absl::StrCat("the value \"", text.substr(0, 80), "\": ", status.message()));
  if (type.id() != Type::TIMESTAMP || zone == absl::UTCTimeZone()) return status;
  // It was read as in UTC. An instant with no offset, and a wall time with one, are the zone's.
  const auto& times = static_cast<const arrow::TimestampType&>(type);
  text = absl::StripAsciiWhitespace(text);
  auto spelled = ParseDateTime(text, DateOrder::kDayFirst);
  if (!spelled) spelled = ParseDateTime(text, DateOrder::kMonthFirst);
  const bool has_offset = spelled && spelled->has_offset;
  if (times.timezone().empty() != has_offset) return status;
  auto& values = static_cast<arrow::TimestampBuilder&>(builder);
  int64_t& value = values[values.length() - 1];
  const int64_t ticks = times.unit() == TimeUnit::MILLI ? kMilli : kMicro;
  const absl::Time time = absl::FromUnixSeconds(value / ticks);
  const absl::Time instant =
      has_offset ? time : absl::FromCivil(absl::ToCivilSecond(time, absl::UTCTimeZone()), zone);
  value += ticks * (has_offset ? zone.At(time).offset : absl::ToInt64Seconds(instant - time));
  return status;
}

Status ColumnAppender::Count(const Encoding& encoding, int64_t count) const {
  const Type::type wanted = column.type()->id();
  if (arrow::is_numeric(wanted) || wanted == Type::DECIMAL128) return Spelled(absl::StrCat(count));
  constexpr __int128 kDayMicros = 86'400 * kMicro;
  const __int128 micros = encoding.kind == Encoding::kDays ? count * kDayMicros
                          : encoding.size == kNano ? count / 1000 - (count % 1000 < 0)
                                                   : __int128{count} * (kMicro / encoding.size);
  // Debezium gives PostgreSQL's infinities as the greatest counts.
  constexpr int64_t kMostMicros = 9'000'000'000'000'000'000;
  if (micros > kMostMicros || micros < -kMostMicros)
    return Spelled(micros > 0 ? "infinity" : "-infinity");
  const auto value = static_cast<int64_t>(micros);
  if (encoding.kind == Encoding::kTimeOfDay) {
    const int64_t seconds = std::abs(value) / kMicro;
    return Spelled(absl::StrFormat("%s%02d:%02d:%02d%s", value < 0 ? "-" : "", seconds / 3600,
                                   seconds / 60 % 60, seconds % 60,
                                   FractionText(std::abs(value) % kMicro)));
  }
  if (wanted == Type::DATE32 && value % kDayMicros == 0)
    return static_cast<arrow::Date32Builder&>(builder).Append(value / kDayMicros);
  if (const auto* time = dynamic_cast<const arrow::TimestampType*>(column.type().get())) {
    const int64_t unit = time->unit() == TimeUnit::MILLI ? 1000 : 1;
    const bool is_zones = encoding.kind != Encoding::kInstant && !time->timezone().empty() &&
                          zone != absl::UTCTimeZone();
    if (!is_zones && value % unit == 0)
      return static_cast<arrow::TimestampBuilder&>(builder).Append(value / unit);
  }
  return Spelled(
      absl::FormatTime(encoding.kind == Encoding::kDays ? "%E4Y-%m-%d" : "%E4Y-%m-%d %H:%M:%E*S",
                       absl::FromUnixMicros(value), absl::UTCTimeZone()));
}

Status ColumnAppender::Text(const Encoding& encoding, std::string_view text) const {
  const Type::type wanted = column.type()->id();
  if (encoding.kind == Encoding::kIsoText) return Spelled(absl::StripSuffix(text, "Z"));
  if (encoding.kind == Encoding::kLatin1) {
    const std::u16string units = ToUtf16(text);
    const bool is_bytes = std::ranges::all_of(units, [](char16_t unit) { return unit <= 0xFF; });
    if (wanted != Type::BINARY) return Spelled(text);
    return is_bytes ? Spelled(std::string(units.begin(), units.end()))
                    : CannotTake("a character that is no byte");
  }
  uint64_t number = 0;
  std::vector<std::string_view> labels;
  if (encoding.kind == Encoding::kLabels || !absl::SimpleAtoi(text, &number)) {
    if (wanted != Type::LIST) return Spelled(text);
    labels = absl::StrSplit(text, ',', absl::SkipEmpty());
  } else if (encoding.kind == Encoding::kBitNumber) {
    std::string bytes;
    PutLittleEndian(bytes, number);
    return wanted == Type::BINARY ? Bits(bytes, encoding.size > 0 ? encoding.size : 64)
                                  : Spelled(text);
  } else if (arrow::is_integer(wanted)) {
    return Spelled(text);
  } else {
    const size_t count = encoding.names.size();
    const bool is_enum = encoding.kind == Encoding::kEnumNumber;
    if (is_enum ? number > count : count < 64 && number >> count != 0) {
      return CannotTake(absl::StrCat("the number ", number, " of an ENUM or a SET, whose label ",
                                     "the message lacks; declare it BIGINT"));
    }
    for (size_t i = 0; i < count; ++i) {
      if (is_enum ? i + 1 == number : i < 64 && (number >> i & 1) != 0)
        labels.push_back(encoding.names[i]);
    }
  }
  if (wanted != Type::LIST) return Spelled(absl::StrJoin(labels, ","));
  auto& list = static_cast<arrow::ListBuilder&>(builder);
  ARROW_RETURN_NOT_OK(list.Append());
  const FieldPtr item = column.WithType(column.type()->field(0)->type());
  for (const std::string_view label : labels)
    ARROW_RETURN_NOT_OK((ColumnAppender{*item, zone, *list.value_builder()}.Spelled(label)));
  return Status::OK();
}

Status ColumnAppender::Decimal(std::string_view big_endian, int64_t scale) const {
  constexpr int64_t kMostDigits = 20'000;
  if (big_endian.empty() || big_endian.size() > kMostDigits / 2 || std::abs(scale) > kMostDigits)
    return CannotTake("a decimal of no digits, or of over 20,000");
  const auto* type = dynamic_cast<const arrow::Decimal128Type*>(column.type().get());
  if (type != nullptr && type->scale() == scale && big_endian.size() <= 16) {
    const arrow::Decimal128 value = *arrow::Decimal128::FromBigEndian(
        reinterpret_cast<const uint8_t*>(big_endian.data()), big_endian.size());
    if (value.FitsInPrecision(type->precision()))
      return static_cast<arrow::Decimal128Builder&>(builder).Append(value);
  }
  std::string text = DigitsOf(big_endian, /*is_signed=*/true);
  const int64_t sign = text[0] == '-' ? 1 : 0;
  if (scale < 0 && text != "0") text.append(-scale, '0');
  if (scale > 0) {
    text.insert(sign, std::max<int64_t>(scale + 1 + sign - std::ssize(text), 0), '0');
    text.insert(text.size() - scale, ".");
  }
  return Spelled(text);
}

Status ColumnAppender::Bits(std::string_view little_endian, int64_t count) const {
  // A string of bits of any length has the greatest length that Java has.
  const bool is_sized = count > 0 && count < (8 << 20);
  std::string bytes(little_endian);
  if (is_sized) bytes.resize((count + 7) / 8);
  std::ranges::reverse(bytes);
  if (column.type()->id() == Type::BINARY) return Spelled(bytes);
  if (column.type()->id() != Type::STRING)
    return bytes.size() > 32 ? CannotTake("so many bits") : Spelled(DigitsOf(bytes, false));
  std::string text;
  for (const char byte : bytes) text += std::bitset<8>(byte).to_string();
  return Spelled(
      text.substr(is_sized ? text.size() - count : std::min(text.find('1'), text.size())));
}

Status ColumnAppender::Geometry(std::string_view wkb, int64_t srid) const {
  if (column.type()->id() != Type::BINARY) return CannotTake("a geometry; declare it BYTES");
  std::string bytes;
  PutLittleEndian(bytes, static_cast<uint32_t>(srid));
  return Spelled(bytes.append(wkb));
}

}  // namespace cowl
