// Arrays, whose items keep their order and whose nulls are equal.
#include <absl/strings/str_cat.h>
#include <duckdb/common/types/value_map.hpp>

#include "sql/functions/java_times.h"
#include "sql/functions/natives.h"

namespace cowl {
namespace {

using Items = duckdb::vector<duckdb::Value>;

// An item costs about a hundred bytes while its array is made.
constexpr int64_t kMaxMadeItems = 10'000'000;

Items ItemsAt(const NativeRow& row, size_t i) {
  return duckdb::ListValue::GetChildren(row.ValueOf(i));
}

void GiveItems(NativeRow& row, Items items) {
  row.GiveValue(duckdb::Value::LIST(ItemOf(row.result_type()), std::move(items)));
}

void CheckItemCount(int64_t count) {
  if (count > kMaxMadeItems)
    NativeRow::Fail(absl::StrCat("an array of over ", kMaxMadeItems, " items would be made"));
}

template <typename Test>
void GiveWithout(NativeRow& row, Test is_dropped) {
  Items kept;
  for (duckdb::Value& item : ItemsAt(row, 0)) {
    if (!is_dropped(item)) kept.push_back(std::move(item));
  }
  GiveItems(row, std::move(kept));
}

void DistinctItems(NativeRow& row) {
  duckdb::value_set_t seen;
  GiveWithout(row, [&](const duckdb::Value& item) { return !seen.insert(item).second; });
}

template <bool kKeepsShared>
void FilterByOther(NativeRow& row) {
  const Items other = ItemsAt(row, 1);
  const duckdb::value_set_t others(other.begin(), other.end());
  GiveWithout(row,
              [&](const duckdb::Value& item) { return others.contains(item) != kKeepsShared; });
}

void GiveRange(NativeRow& row, const Items& items, int64_t begin, int64_t end) {
  end = std::min(end, std::ssize(items));
  GiveItems(
      row, begin < 0 || begin >= end ? Items() : Items(items.begin() + begin, items.begin() + end));
}

void SparkSlice(NativeRow& row) {
  const Items items = ItemsAt(row, 0);
  const int64_t start = row.Integer(1);
  if (start == 0 || row.Integer(2) < 0)
    NativeRow::Fail("slice counts from 1, and takes no length below 0");
  const int64_t begin = start > 0 ? start - 1 : std::ssize(items) + start;
  GiveRange(row, items, begin, begin + row.Integer(2));
}

void FlinkSlice(NativeRow& row) {
  const Items items = ItemsAt(row, 0);
  const auto place = [&](size_t i) {
    const int64_t given = row.Integer(i) + (row.Integer(i) < 0 ? std::ssize(items) + 1 : 0);
    return given == 0 ? 1 : given;
  };
  GiveRange(row, items, std::max<int64_t>(place(1), 1) - 1, place(2));
}

// Nulls fill the gap to a position that is outside the array.
void InsertItem(NativeRow& row) {
  Items items = ItemsAt(row, 0);
  const int64_t position = row.Integer(1);
  if (position == 0) NativeRow::Fail("array_insert counts from 1");
  CheckItemCount(std::abs(position));
  const int64_t gap = std::max<int64_t>(std::abs(position) - 1 - std::ssize(items), 0);
  items.insert(position > 0 ? items.end() : items.begin(), gap,
               duckdb::Value(ItemOf(row.result_type())));
  items.insert(position > 0 ? items.begin() + (position - 1) : items.end() + (position + 1),
               row.ValueOf(2));
  GiveItems(row, std::move(items));
}

// `@sequence(start, stop, step, an array of the result's type)`.
void MakeSequence(NativeRow& row) {
  const Family family = row.family(0);
  const duckdb::interval_t step =
      family == Family::kInteger ? duckdb::interval_t{0, 0, row.Integer(2)} : row.Interval(2);
  const __int128 size = __int128{step.months * 28LL + step.days} * kMicrosPerDay + step.micros;
  const __int128 span = row.Unscaled(1) - row.Unscaled(0);
  if (span != 0 && (size == 0 || (size > 0) != (span > 0)))
    NativeRow::Fail("a sequence's step leads away from its end");
  if (family == Family::kDate && step.micros != 0)
    NativeRow::Fail("a sequence of dates takes a step of days or months");
  const absl::TimeZone zone = family == Family::kInstant ? row.zone() : absl::UTCTimeZone();
  Items items;
  for (int64_t i = 0; items.empty() || span != 0; ++i) {
    __int128 value = row.Unscaled(0) + __int128{i} * step.micros;
    if (family != Family::kInteger) {
      const int64_t start =
          family == Family::kDate ? row.Integer(0) * kMicrosPerDay : ToWall(row.Integer(0), zone);
      const int64_t wall = AddMonths(start, i * step.months) + i * step.days * kMicrosPerDay;
      value =
          family == Family::kDate ? wall / kMicrosPerDay : ToInstant(wall, zone) + i * step.micros;
    }
    if (span > 0 ? value > row.Unscaled(1) : value < row.Unscaled(1)) break;
    CheckItemCount(i);
    items.push_back(duckdb::Value::Numeric(ItemOf(row.result_type()), static_cast<int64_t>(value)));
  }
  GiveItems(row, std::move(items));
}

constexpr Native kArrayNatives[] = {
    {"distinct", Native::kAsFirst, DistinctItems},
    {"except", Native::kAsFirst, FilterByOther<false>},
    {"intersect", Native::kAsFirst, FilterByOther<true>},
    {"slice", Native::kAsFirst, SparkSlice},
    {"flink_slice", Native::kAsFirst, FlinkSlice},
    {"array_insert", Native::kAsFirst, InsertItem, 2},
    {"sequence", Native::kAsLast, MakeSequence},
};

}  // namespace

std::span<const Native> ArrayNatives() { return kArrayNatives; }

}  // namespace cowl
