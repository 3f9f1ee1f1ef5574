#include "format/column_range.h"

#include <cmath>
#include <map>

#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/columns.h"

namespace cowl {
namespace {

constexpr int kDecimalValueType = 10;
// Version 1 holds every decimal as DECIMAL(30, 15).
constexpr int kWrappedScale = 15;

int ValueTypeOf(const arrow::DataType& type) {
  using arrow::Type;
  static const std::map<Type::type, int> places = {
      {Type::BOOL, 2},    {Type::INT32, 3},   {Type::INT64, 4},
      {Type::FLOAT, 5},   {Type::DOUBLE, 6},  {Type::STRING, 7},
      {Type::BINARY, 8},  {Type::DATE32, 12}, {Type::DECIMAL128, kDecimalValueType},
      {Type::TIME32, 13}, {Type::TIME64, 14}};
  if (type.id() != Type::TIMESTAMP) return places.contains(type.id()) ? places.at(type.id()) : 0;
  const auto& time = static_cast<const arrow::TimestampType&>(type);
  return (time.timezone().empty() ? 18 : 15) + (time.unit() - arrow::TimeUnit::MILLI);
}

Bound::Wrapper WrapperOf(const arrow::DataType& type, bool is_bare) {
  switch (type.id()) {
    case arrow::Type::BOOL:
      return Bound::kBoolean;
    case arrow::Type::FLOAT:
      return Bound::kFloat;
    case arrow::Type::DOUBLE:
      return Bound::kDouble;
    case arrow::Type::STRING:
      return Bound::kString;
    case arrow::Type::BINARY:
      return Bound::kBytes;
    case arrow::Type::DATE32:
      return is_bare ? Bound::kInt : Bound::kDate;
    case arrow::Type::DECIMAL128:
      return is_bare ? Bound::kBytes : Bound::kDecimal;
    default:
      return type.bit_width() == 32 ? Bound::kInt : Bound::kLong;
  }
}

int32_t ScaleOfType(const arrow::DataType& type) {
  return static_cast<const arrow::DecimalType&>(type).scale();
}

Result<arrow::Decimal128> DecimalOf(const Bound& bound) {
  return arrow::Decimal128::FromBigEndian(reinterpret_cast<const uint8_t*>(bound.bytes.data()),
                                          bound.bytes.size());
}

// A long text is cut, to one that lies further out.
std::string Shortened(std::string_view text, bool is_greatest) {
  constexpr size_t kMostBytes = 1024;
  if (text.size() <= kMostBytes) return std::string(text);
  size_t end = kMostBytes;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
  if (static_cast<uint8_t>(text[end]) >= 0xF4) return std::string(text);
  return absl::StrCat(text.substr(0, end), is_greatest ? "\U0010FFFF" : "");
}

Bound BoundAt(const ArrayPtr& array, int64_t row, bool is_bare, bool is_greatest) {
  const arrow::ArrayData& data = *array->data();
  const arrow::DataType& type = *array->type();
  Bound bound{WrapperOf(type, is_bare)};
  if (type.id() == arrow::Type::DECIMAL128) {
    arrow::Decimal128 value(static_cast<const arrow::Decimal128Array&>(*array).GetValue(row));
    if (!is_bare) value = value.IncreaseScaleBy(kWrappedScale - ScaleOfType(type));
    const auto bytes = value.ToBytes();
    bound.bytes.assign(bytes.rbegin(), bytes.rend());
  } else if (arrow::is_binary_like(type.id())) {
    const std::string_view bytes = static_cast<const arrow::BinaryArray&>(*array).GetView(row);
    bound.bytes = bound.wrapper == Bound::kString ? Shortened(bytes, is_greatest) : bytes;
  } else if (bound.wrapper == Bound::kBoolean) {
    bound.integer = static_cast<const arrow::BooleanArray&>(*array).Value(row) ? 1 : 0;
  } else if (arrow::is_floating(type.id())) {
    bound.real =
        type.bit_width() == 32 ? data.GetValues<float>(1)[row] : data.GetValues<double>(1)[row];
  } else {
    bound.integer =
        type.bit_width() == 32 ? data.GetValues<int32_t>(1)[row] : data.GetValues<int64_t>(1)[row];
  }
  return bound;
}

bool IsBelow(const Bound& a, const Bound& b, int type) {
  if (a.wrapper == Bound::kDecimal || type == kDecimalValueType)
    return DecimalOf(a).ValueOr(0) < DecimalOf(b).ValueOr(0);
  // A bound has only one of the three.
  const long double x = a.real + static_cast<long double>(a.integer);
  const long double y = b.real + static_cast<long double>(b.integer);
  return x < y || (std::isnan(y) && !std::isnan(x)) || a.bytes < b.bytes;
}

void Widen(ColumnRange& range, const Bound& least, const Bound& greatest) {
  if (least.wrapper == Bound::kNone) return;
  const bool is_first = range.least.wrapper == Bound::kNone;
  if (is_first || IsBelow(least, range.least, range.type)) range.least = least;
  if (is_first || IsBelow(range.greatest, greatest, range.type)) range.greatest = greatest;
}

Result<std::shared_ptr<arrow::Scalar>> ScalarOf(const Bound& bound, const TypePtr& type) {
  if (arrow::is_binary_like(type->id()))
    return arrow::MakeScalar(type, arrow::Buffer::FromString(bound.bytes));
  if (arrow::is_floating(type->id())) return arrow::MakeScalar(type, bound.real);
  if (type->id() != arrow::Type::DECIMAL128) return arrow::MakeScalar(type, bound.integer);
  ARROW_ASSIGN_OR_RAISE(arrow::Decimal128 value, DecimalOf(bound));
  if (bound.wrapper == Bound::kDecimal) {
    ARROW_ASSIGN_OR_RAISE(value, value.Rescale(kWrappedScale, ScaleOfType(*type)));
  }
  return arrow::MakeScalar(type, value);
}

}  // namespace

ColumnRange ColumnRange::Of(const arrow::Field& column, int version) {
  ColumnRange range{.column = column.name(), .type = version < 2 ? 0 : ValueTypeOf(*column.type())};
  if (range.type == kDecimalValueType) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(*column.type());
    range.type_detail = absl::StrCat(decimal.precision(), ",", decimal.scale());
  }
  return range;
}

bool ColumnRange::Takes(const arrow::DataType& type, int version) {
  if (version >= 2 || type.id() != arrow::Type::DECIMAL128) return ValueTypeOf(type) != 0;
  const auto& decimal = static_cast<const arrow::DecimalType&>(type);
  return std::max(decimal.scale(), decimal.precision() - decimal.scale()) <= kWrappedScale;
}

void ColumnRange::AddRows(const ArrayPtr& rows) {
  values += rows->length();
  nulls += rows->null_count();
  AddBounds(rows);
}

void ColumnRange::AddBounds(const ArrayPtr& ends) {
  const Comparable order(ends);
  int64_t low = -1;
  int64_t high = -1;
  for (int64_t row = 0; row < ends->length(); ++row) {
    if (ends->IsNull(row)) continue;
    if (low < 0 || order.Compare(row, order, low) < 0) low = row;
    if (high < 0 || order.Compare(row, order, high) > 0) high = row;
  }
  if (low >= 0)
    Widen(*this, BoundAt(ends, low, type != 0, false), BoundAt(ends, high, type != 0, true));
}

void ColumnRange::Add(const ColumnRange& other) {
  Widen(*this, other.least, other.greatest);
  for (const auto count : {&ColumnRange::values, &ColumnRange::nulls, &ColumnRange::bytes,
                           &ColumnRange::plain_bytes}) {
    // A damaged record may have any count.
    if (__builtin_add_overflow(this->*count, other.*count, &(this->*count)))
      this->*count = INT64_MAX;
  }
}

bool ColumnRange::IsAlike(const ColumnRange& other) const {
  return type == other.type && type_detail == other.type_detail &&
         (least.wrapper == other.least.wrapper || least.wrapper == Bound::kNone ||
          other.least.wrapper == Bound::kNone);
}

bool ColumnRange::Covers(const ColumnRange& other) const {
  if (nulls == 0 && other.nulls > 0) return false;
  if (other.least.wrapper == Bound::kNone) return true;
  return values > nulls &&
         (!IsAlike(other) || least.wrapper == Bound::kNone ||
          (!IsBelow(other.least, least, type) && !IsBelow(greatest, other.greatest, type)));
}

ArrayPtr ColumnRange::BoundsAs(const TypePtr& wanted) const {
  const bool is_time_as_number =
      wanted->id() == arrow::Type::TIME64 && type == ValueTypeOf(*arrow::int64());
  const ColumnRange own =
      Of({column, is_time_as_number ? arrow::int64() : wanted}, type == 0 ? 1 : 2);
  // Version 1 does not say a time's unit, and writers have got it wrong.
  if (ValueTypeOf(*wanted) == 0 || type != own.type || type_detail != own.type_detail ||
      (type == 0 && wanted->id() == arrow::Type::TIMESTAMP))
    return nullptr;
  const auto build = [&]() -> Result<ArrayPtr> {
    ARROW_ASSIGN_OR_RAISE(const auto builder, arrow::MakeBuilder(wanted));
    for (const Bound* bound : {&least, &greatest}) {
      if (bound->wrapper != WrapperOf(*wanted, type != 0)) return nullptr;
      ARROW_ASSIGN_OR_RAISE(const auto scalar, ScalarOf(*bound, wanted));
      ARROW_RETURN_NOT_OK(builder->AppendScalar(*scalar));
    }
    return builder->Finish();
  };
  return build().ValueOr(nullptr);
}

}  // namespace cowl
