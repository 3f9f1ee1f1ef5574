#include "cdc/mysql/columns.h"

#include <bit>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <arrow/type.h>

#include "cdc/mysql/mariadb_values.h"
#include "cdc/mysql/packed_values.h"
#include "cdc/value_column.h"

namespace cowl::mysql {
namespace {

using Reader = decltype(SourceColumn::read);

TypePtr TypeOf(const ColumnDefinition& column) {
  using arrow::TimeUnit;
  const std::string& type = column.type;
  if (type == "bigint" && column.is_unsigned) return DecimalTypeOf(20, 0);
  if (type == "bigint" || (type == "int" && column.is_unsigned)) return arrow::int64();
  if (type.ends_with("int") || type == "year") return arrow::int32();
  if (type == "bit") return column.size <= 1 ? arrow::boolean() : arrow::binary();
  if (type == "decimal") return DecimalTypeOf(column.size == 0 ? 10 : column.size, column.scale);
  if (type == "float") return arrow::float32();
  if (type == "double") return arrow::float64();
  if (type == "date") return arrow::date32();
  if (type == "time") return arrow::time64(TimeUnit::MICRO);
  if (type == "datetime") return arrow::timestamp(TimeUnit::MICRO);
  if (type == "timestamp") return arrow::timestamp(TimeUnit::MICRO, "UTC");
  if (type == "set") return arrow::list(arrow::utf8());
  return column.charset == "binary" || type == "geometry" || type == "vector" ? arrow::binary()
                                                                              : arrow::utf8();
}

Status ReadBits(const SourceColumn&, std::string_view cell, ValueColumn& out) {
  return out.type() == arrow::Type::BINARY ? out.AppendText(*arrow::binary(), cell)
                                           : out.AppendUnsigned(BigEndianOf(cell));
}

Status ReadLabels(const SourceColumn&, std::string_view labels, ValueColumn& out) {
  if (out.type() != arrow::Type::LIST) return out.AppendText(*arrow::utf8(), labels);
  ARROW_RETURN_NOT_OK(out.BeginList());
  for (const std::string_view label : absl::StrSplit(labels, ',', absl::SkipEmpty()))
    ARROW_RETURN_NOT_OK(out.items().AppendText(*arrow::utf8(), label));
  return Status::OK();
}

Status ReadWidenedFloat(const SourceColumn&, std::string_view text, ValueColumn& out) {
  double value = 0;
  return absl::SimpleAtod(text, &value) ? out.AppendReal(value, /*is_float=*/true)
                                        : Status::Invalid("it is not a number");
}

bool IsPluginType(const std::string& type) { return type == "uuid" || type.starts_with("inet"); }

bool CanBeLoggedAs(const std::string& type, MappedColumn::Type logged) {
  using enum MappedColumn::Type;
  static const std::map<MappedColumn::Type, std::string> names = {{kTiny, "tinyint"},
                                                                  {kShort, "smallint"},
                                                                  {kInt24, "mediumint"},
                                                                  {kLong, "int"},
                                                                  {kLongLong, "bigint"},
                                                                  {kFloat, "float"},
                                                                  {kDouble, "double"},
                                                                  {kDecimal, "decimal"},
                                                                  {kBit, "bit"},
                                                                  {kYear, "year"},
                                                                  {kDate, "date"},
                                                                  {kTime, "time"},
                                                                  {kOldTime, "time"},
                                                                  {kDateTime, "datetime"},
                                                                  {kOldDateTime, "datetime"},
                                                                  {kTimestamp, "timestamp"},
                                                                  {kOldTimestamp, "timestamp"},
                                                                  {kVarchar, "varchar"},
                                                                  {kChar, "char"},
                                                                  {kBlob, "text"},
                                                                  {kEnum, "enum"},
                                                                  {kSet, "set"},
                                                                  {kJson, "json"},
                                                                  {kGeometry, "geometry"},
                                                                  {kVector, "vector"}};
  if (IsPluginType(type)) return logged == kChar;
  if (logged == kCompressedBlob || logged == kCompressedVarchar)
    return type == "text" || type == "varchar";
  // Outside strict mode, a VARCHAR that is too long is made a TEXT.
  return names.contains(logged) &&
         (names.at(logged) == type || (type == "varchar" && logged == kBlob));
}

// Its whole part comes first, and then a byte for each two digits of its fraction.
int64_t MicrosAfter(std::string_view cell, size_t whole_bytes) {
  return static_cast<int64_t>(BigEndianOf(cell.substr(whole_bytes))) *
         std::array{0, 10'000, 100, 1}[cell.size() - whole_bytes];
}

int64_t PackSeconds(int64_t seconds) {
  const absl::CivilSecond at = absl::CivilSecond(1970) + seconds;
  return seconds == 0
             ? 0
             : PackDateTime(at.year(), at.month(), at.day(), at.hour(), at.minute(), at.second());
}

// From a number such as 20240131093000.
int64_t PackDigits(uint64_t digits) {
  const auto two = [&](uint64_t unit) { return static_cast<int64_t>(digits / unit % 100); };
  return PackDateTime(static_cast<int64_t>(digits / 10'000'000'000 % 10'000), two(100'000'000),
                      two(1'000'000), 0, two(100), two(1)) +
         (static_cast<int64_t>(digits / 10'000 % (digits < 10'000'000 ? 1000 : 100)) << 36);
}

int64_t SignedOf(std::string_view cell) {
  const size_t spare = 64 - 8 * cell.size();
  return static_cast<int64_t>(LittleEndianOf(cell) << spare) >> spare;
}

void PutTemporal(const MappedColumn& mapped, std::string_view cell, std::string& out) {
  using enum MappedColumn::Type;
  const auto number = static_cast<int64_t>(LittleEndianOf(cell));
  switch (mapped.type) {
    case kDate:
      return PutDate(PackDateTime(number >> 9, number >> 5 & 15, number & 31, 0, 0, 0), out);
    case kDateTime:
      return PutDateTime(
          static_cast<int64_t>((BigEndianOf(cell.substr(0, 5)) & 0x7FFFFFFFFF) << 24 |
                               MicrosAfter(cell, 5)),
          mapped.scale, out);
    case kTimestamp:
      return PutDateTime(
          PackSeconds(static_cast<int64_t>(BigEndianOf(cell.substr(0, 4)))) | MicrosAfter(cell, 4),
          mapped.scale, out);
    case kTime: {
      // Whole part and fraction are one signed number, with an offset.
      const size_t bits = 8 * (cell.size() - 3);
      const int64_t value = static_cast<int64_t>(BigEndianOf(cell)) - (int64_t{0x800000} << bits);
      const int64_t size = std::abs(value);
      const int64_t packed =
          size >> bits << 24 | (size & ((1 << bits) - 1)) * std::array{0, 10'000, 100, 1}[bits / 8];
      return PutTime(value < 0 ? -packed : packed, mapped.scale, out);
    }
    case kOldTimestamp:
      return PutDateTime(PackSeconds(number), 0, out);
    case kOldDateTime:
      return PutDateTime(PackDigits(number), 0, out);
    default: {
      const int64_t digits = std::abs(SignedOf(cell));
      const int64_t packed =
          PackDateTime(0, 0, 0, digits / 10'000, digits / 100 % 100, digits % 100);
      return PutTime(SignedOf(cell) < 0 ? -packed : packed, 0, out);
    }
  }
}

// For the types that become their text.
template <typename Put>
Reader ByText(Put put) {
  return [put = std::move(put), text = std::string()](
             const SourceColumn& column, std::string_view cell, ValueColumn& out) mutable {
    text.clear();
    ARROW_RETURN_NOT_OK(put(cell, text));
    return column.type->id() == arrow::Type::LIST ? ReadLabels(column, text, out)
                                                  : out.AppendText(*column.type, text);
  };
}

Reader LabelReader(std::vector<std::string> labels, bool is_set) {
  return ByText([labels = std::move(labels), is_set](std::string_view cell, std::string& text) {
    const uint64_t value = LittleEndianOf(cell);
    if ((is_set ? std::bit_width(value) : value) > labels.size())
      return Status::IOError("the binlog has a label that the table's definition lacks");
    if (!is_set && value > 0) text = labels[value - 1];
    for (uint64_t bits = is_set ? value : 0; bits != 0; bits &= bits - 1)
      absl::StrAppend(&text, text.empty() ? "" : ",", labels[std::countr_zero(bits)]);
    return Status::OK();
  });
}

Reader ReaderOfLogged(const ColumnDefinition& column, const MappedColumn& mapped,
                      Charsets& charsets, bool is_mysql_5) {
  using enum MappedColumn::Type;
  using Cell = std::string_view;
  if (column.type.ends_with("int") && column.is_unsigned)
    return [](const SourceColumn&, Cell cell, ValueColumn& out) {
      return out.AppendUnsigned(LittleEndianOf(cell));
    };
  if (column.type.ends_with("int"))
    return [](const SourceColumn&, Cell cell, ValueColumn& out) {
      return out.AppendInteger(SignedOf(cell));
    };
  if (IsPluginType(column.type))
    return ByText([type = column.type](Cell cell, std::string& text) {
      PutPluginValue(type, cell, text);
      return Status::OK();
    });
  switch (mapped.type) {
    case kCompressedBlob:
    case kCompressedVarchar:
      return ByText([charset = charsets.Named(column.charset), bytes = std::string()](
                        Cell cell, std::string& text) mutable {
        bytes.clear();
        ARROW_RETURN_NOT_OK(InflateValue(cell, bytes));
        return charset->ToUtf8(bytes).Value(&text);
      });
    case kYear:
      return [](const SourceColumn&, Cell cell, ValueColumn& out) {
        return out.AppendUnsigned(cell[0] == 0 ? 0 : 1900 + LittleEndianOf(cell));
      };
    case kFloat:
      return [](const SourceColumn&, Cell cell, ValueColumn& out) {
        return out.AppendReal(ByteReader(cell).LittleEndian<float>(), /*is_float=*/true);
      };
    case kDouble:
      return [](const SourceColumn&, Cell cell, ValueColumn& out) {
        return out.AppendReal(ByteReader(cell).LittleEndian<double>(), /*is_float=*/false);
      };
    case kBit:
      return ReadBits;
    case kEnum:
    case kSet:
      return LabelReader(column.labels, mapped.type == kSet);
    case kJson:
      return ByText(
          [is_mysql_5](Cell cell, std::string& text) { return PutJson(cell, is_mysql_5, text); });
    case kGeometry:
    case kVector:
      return nullptr;
    case kDecimal:
      return ByText([mapped](Cell cell, std::string& text) {
        PutDecimal(cell, mapped.size, mapped.scale, text);
        return Status::OK();
      });
    case kChar:
    case kVarchar:
    case kBlob:
      break;
    default:
      return ByText([mapped](Cell cell, std::string& text) {
        PutTemporal(mapped, cell, text);
        return Status::OK();
      });
  }
  if (column.charset == "binary" && mapped.type == kChar) {
    // The binlog leaves its trailing zeros out.
    return ByText([size = mapped.size](Cell cell, std::string& text) {
      text.assign(cell).resize(size);
      return Status::OK();
    });
  }
  if (column.charset == "binary" || column.charset.starts_with("utf8")) return nullptr;
  return [charset = charsets.Named(column.charset)](const SourceColumn& source, Cell cell,
                                                    ValueColumn& out) -> Status {
    ARROW_ASSIGN_OR_RAISE(const Cell text, charset->ToUtf8(cell));
    return out.AppendText(*source.type, text);
  };
}

}  // namespace

std::string SelectedAs(const ColumnDefinition& column, const std::string& quoted_name) {
  // Its cast to bytes would not be its text.
  if (IsPluginType(column.type)) return "CAST(" + quoted_name + " AS CHAR)";
  // Alone, they would be rounded to a few digits, or filled with zeros.
  if (column.type == "float" || column.type == "double") return quoted_name + " * 1e0";
  return column.type == "decimal" && column.is_unsigned ? quoted_name + " + 0" : quoted_name;
}

SourceColumn SelectedColumn(const ColumnDefinition& column) {
  SourceColumn source{column.name,
                      absl::StrCat(column.type, column.is_unsigned ? " unsigned" : "",
                                   column.charset == "binary" ? " of bytes" : ""),
                      TypeOf(column)};
  if (column.type == "decimal")
    absl::StrAppend(&source.type_name, "(", column.size == 0 ? 10 : column.size, ", ", column.scale,
                    ")");
  if (column.type == "bit") {
    source.read = ReadBits;
    source.other_type = column.size <= 1   ? arrow::binary()
                        : column.size < 32 ? arrow::int32()
                        : column.size < 64 ? arrow::int64()
                                           : DecimalTypeOf(20, 0);
  }
  if (column.type == "set") source.read = ReadLabels;
  if (column.type == "float") source.read = ReadWidenedFloat;
  if (column.type == "bigint" && column.is_unsigned) {
    source.read = [](const SourceColumn&, std::string_view text, ValueColumn& out) {
      uint64_t value = 0;
      return absl::SimpleAtoi(text, &value) ? out.AppendUnsigned(value)
                                            : Status::Invalid("it is not a number");
    };
  }
  return source;
}

Result<SourceColumn> LoggedColumn(ColumnDefinition column, const MappedColumn& mapped,
                                  Charsets& charsets, bool is_mysql_5) {
  if (!CanBeLoggedAs(column.type, mapped.type) ||
      (column.type.ends_with("int") && mapped.is_unsigned == !column.is_unsigned))
    return Status::IOError("`", column.name, "` should be ", column.type,
                           ", and is logged as another type");
  if (!column.charset.empty() && !charsets.NameOf(mapped.collation).empty())
    column.charset = charsets.NameOf(mapped.collation);
  SourceColumn source = SelectedColumn(column);
  source.read = ReaderOfLogged(column, mapped, charsets, is_mysql_5);
  return source;
}

}  // namespace cowl::mysql
