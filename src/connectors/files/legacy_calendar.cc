#include "connectors/files/legacy_calendar.h"

#include <absl/time/time.h>
#include <arrow/api.h>

#include "format/batch_file.h"
#include "format/parquet_file.h"
#include "table/time_zone.h"
#include "write/conversion.h"

namespace cowl {
namespace {

bool IsLegacy(const Properties& metadata, bool is_int96) {
  const std::string version = GetOr(metadata, kSparkVersionKey, "9");
  return is_int96 ? metadata.contains(kLegacyInt96Key) || version < "3.1.0"
                  : metadata.contains(kLegacyDatesKey) || version < "3.0.0";
}

// The day that has the same year, month and day as this one has in the Julian calendar.
int64_t GregorianDays(int64_t days) {
  constexpr int64_t kFirstGregorianDay = -141'427;
  constexpr int64_t kJulianMarchOfYear0 = -719'470;
  if (days >= kFirstGregorianDay) return days;
  const int64_t quarters = 4 * (days - kJulianMarchOfYear0) + 3;
  const int64_t year = quarters / 1461 - (quarters % 1461 < 0 ? 1 : 0);
  return absl::CivilDay(year, 3, 1) + (quarters - 1461 * year) / 4 - absl::CivilDay(1970);
}

// Before 1900 Java's old calendar also had a zone's standard offset, and not its local mean time.
int64_t GregorianTime(int64_t count, int64_t per_second, absl::TimeZone zone) {
  constexpr int64_t kSecondsOf1900 = -2'208'988'800;
  const int64_t seconds = count / per_second - (count % per_second < 0 ? 1 : 0);
  if (seconds >= kSecondsOf1900 || seconds < -1'000'000'000'000) return count;
  const auto offset_in = [&](int month) {
    return zone.At(absl::FromCivil(absl::CivilMonth(2020, month), zone)).offset;
  };
  const absl::CivilSecond wall =
      absl::CivilSecond(1970) + seconds + std::min(offset_in(1), offset_in(7));
  const int64_t days = absl::CivilDay(wall) - absl::CivilDay(1970);
  const absl::Time meant = absl::FromCivil(wall + 86'400 * (GregorianDays(days) - days), zone);
  return count + per_second * (absl::ToUnixSeconds(meant) - seconds);
}

template <typename Builder, typename Change>
Result<ArrayPtr> Changed(const arrow::Array& values, Change change) {
  Builder builder;
  const auto* counts = values.data()->GetValues<typename Builder::value_type>(1);
  for (int64_t row = 0; row < values.length(); ++row)
    ARROW_RETURN_NOT_OK(values.IsValid(row) ? builder.Append(change(counts[row]))
                                            : builder.AppendNull());
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr changed, builder.Finish());
  return changed->View(values.type());
}

}  // namespace

bool HasLegacyCalendar(const Properties& metadata) {
  return IsLegacy(metadata, false) || IsLegacy(metadata, true);
}

Result<ArrayPtr> FromLegacyCalendar(const ArrayPtr& values, const Properties& metadata) {
  return MapLeaves(values, [&](const ArrayPtr& leaf) -> Result<ArrayPtr> {
    if (leaf->type_id() == arrow::Type::DATE32 && IsLegacy(metadata, false))
      return Changed<arrow::Int32Builder>(*leaf, GregorianDays);
    const auto* time = dynamic_cast<const arrow::TimestampType*>(leaf->type().get());
    // Spark has written wall times only since it has had the new calendar, but for ORC's.
    if (time == nullptr || !IsLegacy(metadata, time->timezone() == kInt96Zone) ||
        (time->timezone().empty() && metadata.contains(kSparkVersionKey)))
      return leaf;
    ARROW_ASSIGN_OR_RAISE(const absl::TimeZone zone,
                          LoadZone(GetOr(metadata, kSparkZoneKey, "UTC")));
    const int64_t per_second = time->unit() == arrow::TimeUnit::MILLI ? 1000 : 1'000'000;
    return Changed<arrow::Int64Builder>(
        *leaf, [&](int64_t count) { return GregorianTime(count, per_second, zone); });
  });
}

}  // namespace cowl
