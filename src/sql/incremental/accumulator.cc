#include "sql/incremental/accumulator.h"

#include <cmath>

namespace cowl::incremental {
namespace {

// A sum of doubles is kept as integers, one for each 32 powers of two that its terms have had.
// Three more count the terms that are not finite.
constexpr int kPowersInPart = 32;
constexpr int kLeastPower = -1152;
enum : uint8_t { kNanPart = 100, kInfinityPart, kMinusInfinityPart };
constexpr size_t kPartBytes = 1 + sizeof(__int128);

__int128 PartAt(std::string_view parts, size_t at) {
  return ByteReader(parts.substr(at + 1)).LittleEndian<__int128>();
}

void AddToPart(std::string& parts, uint8_t part, __int128 value) {
  size_t at = 0;
  while (at < parts.size() && static_cast<uint8_t>(parts[at]) > part) at += kPartBytes;
  if (at == parts.size() || static_cast<uint8_t>(parts[at]) != part) {
    parts.insert(at, kPartBytes, '\0');
    parts[at] = static_cast<char>(part);
  }
  value += PartAt(parts, at);
  std::memcpy(&parts[at + 1], &value, sizeof(value));
  if (value == 0) parts.erase(at, kPartBytes);
}

void AddReal(std::string& parts, double value, int64_t weight) {
  if (!std::isfinite(value))
    return AddToPart(parts,
                     std::isnan(value) ? kNanPart
                     : value > 0       ? kInfinityPart
                                       : kMinusInfinityPart,
                     weight);
  constexpr int kDigits = std::numeric_limits<double>::digits;
  int power = 0;
  const auto digits = static_cast<int64_t>(std::ldexp(std::frexp(value, &power), kDigits));
  power -= kDigits + kLeastPower;
  AddToPart(parts, power / kPowersInPart,
            (static_cast<__int128>(digits) << power % kPowersInPart) * weight);
}

long double SumOfParts(std::string_view parts) {
  constexpr long double kInfinity = std::numeric_limits<long double>::infinity();
  long double sum = 0;
  for (size_t at = 0; at < parts.size(); at += kPartBytes) {
    const auto part = static_cast<uint8_t>(parts[at]);
    sum += part == kNanPart             ? std::numeric_limits<long double>::quiet_NaN()
           : part == kInfinityPart      ? kInfinity
           : part == kMinusInfinityPart ? -kInfinity
                                        : std::ldexp(static_cast<long double>(PartAt(parts, at)),
                                                     part * kPowersInPart + kLeastPower);
  }
  return sum;
}

[[noreturn]] void RefuseOverflow() {
  throw duckdb::OutOfRangeException("a sum has passed 38 digits; sum it as a DOUBLE");
}

void AddExactly(__int128& sum, __int128 value, int64_t weight) {
  if ((weight != 1 && __builtin_mul_overflow(value, weight, &value)) ||
      __builtin_add_overflow(sum, value, &sum))
    RefuseOverflow();
}

}  // namespace

Accumulator Accumulator::For(const std::string& name, const Types& arguments, bool is_distinct,
                             const Type& result) {
  Accumulator self{.type = result};
  if (name == "count_star" || name == "count") self.kind = is_distinct ? kDistinctCount : kCount;
  if (arguments.size() != 1) return self;
  const Type& given = arguments[0];
  const bool is_real = given.IsFloating();
  if (!is_distinct && given.IsNumeric() && (name == "sum" || name == "avg" || name == "mean")) {
    self.kind = is_real ? kRealSum : kSum;
    const int scale =
        given.id() == duckdb::LogicalTypeId::DECIMAL ? duckdb::DecimalType::GetScale(given) : 0;
    if (name != "sum") self.divisor = std::pow(10.0L, scale);
  }
  self.goes_by_arrival =
      name == "first" || name == "arbitrary" || name == "last" || name == "any_value";
  self.descends = name == "max" || name == "bool_or" || name == "last";
  self.skips_nulls = !self.goes_by_arrival || name == "any_value";
  if (self.goes_by_arrival || self.descends || name == "min" || name == "bool_and")
    self.kind = kExtreme;
  return self;
}

bool Accumulator::Takes(const RowEncoder& rows, size_t row) const {
  if (filter && (rows.IsNull(*filter, row) || rows.Integer(*filter, row) == 0)) return false;
  return !argument || !skips_nulls || !rows.IsNull(*argument, row);
}

void Accumulator::AppendCandidate(const RowEncoder& rows, size_t row, int64_t order,
                                  std::string& out) const {
  const size_t start = out.size();
  if (goes_by_arrival) AppendFixed(order, out);
  rows.Values(argument.value_or(0), argument.value_or(0) + 1, row, out);
  if (descends) Invert(out, start);
}

void Accumulator::Add(Accumulated& into, const RowEncoder& rows, size_t row, int64_t weight,
                      int64_t order) const {
  into.count += weight;
  if (kind == kSum) AddExactly(into.sum, rows.Integer(argument.value_or(0), row), weight);
  if (kind == kRealSum) AddReal(into.bytes, rows.Real(argument.value_or(0), row), weight);
  if (kind != kExtreme) return;
  std::string candidate;
  AppendCandidate(rows, row, order, candidate);
  if (into.bytes.empty() || candidate < into.bytes) into.bytes = std::move(candidate);
}

void Accumulator::Merge(Accumulated& into, const Accumulated& more) const {
  into.count += more.count;
  AddExactly(into.sum, more.sum, 1);
  for (size_t at = 0; kind == kRealSum && at < more.bytes.size(); at += kPartBytes)
    AddToPart(into.bytes, more.bytes[at], PartAt(more.bytes, at));
  if (kind == kExtreme && !more.bytes.empty() && (into.bytes.empty() || more.bytes < into.bytes))
    into.bytes = more.bytes;
}

void Accumulator::Write(const Accumulated& state, std::string& out) const {
  if (kind <= kRealSum) PutZigzag(out, state.count);
  if (kind >= kRealSum) PutSized(out, state.bytes);
  if (kind != kSum) return;
  PutZigzag(out, static_cast<int64_t>(state.sum >> 64));
  PutZigzag(out, static_cast<int64_t>(state.sum));
}

void Accumulator::Read(ByteReader& in, Accumulated& state) const {
  state.count = kind <= kRealSum ? in.Zigzag() : 0;
  state.bytes = kind >= kRealSum ? in.Take(in.Zigzag()) : "";
  state.sum = kind == kSum ? static_cast<__int128>(in.Zigzag()) << 64 : 0;
  if (kind == kSum) state.sum |= static_cast<uint64_t>(in.Zigzag());
}

void Accumulator::AppendResult(const Accumulated& state, std::string& out) const {
  if (kind <= kDistinctCount) return AppendInteger(state.count, out);
  if (kind >= kExtreme ? state.bytes.empty() : state.count <= 0) return out.push_back(kNullValue);
  if (kind >= kExtreme) {
    const size_t start = out.size();
    out.append(state.bytes, kind == kExtreme && goes_by_arrival ? kFixedBytes : 0);
    if (kind == kExtreme && descends) Invert(out, start);
  } else if (kind == kRealSum || divisor != 0) {
    const long double sum =
        kind == kSum ? static_cast<long double>(state.sum) : SumOfParts(state.bytes);
    AppendReal(static_cast<double>(divisor != 0 ? sum / (divisor * state.count) : sum), out);
  } else {
    constexpr __int128 kTenToThe19 = 10'000'000'000'000'000'000ULL;
    constexpr __int128 kMostDecimal = kTenToThe19 * kTenToThe19 - 1;
    if (state.sum > kMostDecimal || state.sum < -kMostDecimal) RefuseOverflow();
    AppendInteger(state.sum, out);
  }
}

}  // namespace cowl::incremental
