#include "sql/engine/trips.h"

#include <numeric>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "sql/engine/scan_function.h"

namespace cowl {
namespace {

constexpr int64_t kBatchRows = 16384;
constexpr int64_t kMostRows = int64_t{1} << 32;
constexpr int64_t kFirstMillis = 1'700'000'000'000;
constexpr int64_t kDayMillis = 86'400'000;
constexpr std::array kPartitions = {"americas/brazil/sao_paulo",
                                    "americas/united_states/san_francisco", "asia/india/chennai"};

// SplitMix64, so that any row can be made without those before it.
uint64_t Next(uint64_t& state) {
  uint64_t z = state += 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

uint64_t Seed(uint64_t a, uint64_t b, uint64_t c) {
  uint64_t state = Next(a) + b;
  state = Next(state) + c;
  return Next(state);
}

double Fraction(uint64_t& state) { return static_cast<double>(Next(state) >> 11) * 0x1p-53; }

SchemaPtr TripsSchema() {
  arrow::FieldVector fields = {arrow::field("ts", arrow::int64())};
  for (const char* name : {"uuid", "rider", "driver"})
    fields.push_back(arrow::field(name, arrow::utf8()));
  for (const char* name : {"begin_lat", "begin_lon", "end_lat", "end_lon", "fare"}) {
    fields.push_back(arrow::field(name, arrow::float64()));
  }
  fields.push_back(arrow::field("partitionpath", arrow::utf8()));
  return arrow::schema(fields);
}

BatchPtr MakeTrips(const TripsOptions& options, const SchemaPtr& schema, int64_t first) {
  const int64_t count = std::min(kBatchRows, options.rows - first);
  // A stride prime to the base visits distinct keys, spread over all of it.
  uint64_t stride = static_cast<uint64_t>(0.618 * options.base_rows) + 1;
  while (options.base_rows > 0 && std::gcd(stride, options.base_rows) != 1) ++stride;
  std::vector<int64_t> times;
  std::array<TextColumn, 4> texts;
  std::array<std::vector<double>, 5> reals;
  for (int64_t row = first; row < first + count; ++row) {
    uint64_t values = Seed(options.seed, ~options.batch, row);
    uint64_t key = Seed(options.seed, options.batch, row);
    if (options.batch > 0 && row < options.base_rows && Fraction(values) < options.update_share) {
      const uint64_t start = Seed(options.seed, options.batch, -1) % options.base_rows;
      key = Seed(options.seed, 0, (start + row * stride) % options.base_rows);
    }
    const uint64_t high = Next(key);
    const uint64_t low = Next(key);
    absl::StrAppendFormat(&texts[0].bytes, "%08x-%04x-4%03x-%04x-%012x", high >> 32,
                          high >> 16 & 0xFFFF, high & 0xFFF, 0x8000 | low >> 50,
                          low & 0xFFFFFFFFFFFF);
    texts[0].EndRow();
    texts[1].Add(absl::StrCat("rider-", Next(values) % 1000));
    texts[2].Add(absl::StrCat("driver-", Next(values) % 1000));
    texts[3].Add(kPartitions[Next(key) % kPartitions.size()]);
    times.push_back(kFirstMillis + options.batch * kDayMillis + Next(values) % kDayMillis);
    for (auto& column : reals) column.push_back(Fraction(values));
    reals[4].back() *= 100;
  }
  arrow::ArrayVector columns = {ToArray(std::move(times))};
  for (int i = 0; i < 3; ++i) columns.push_back(texts[i].Finish());
  for (auto& column : reals) columns.push_back(ToArray(std::move(column)));
  columns.push_back(texts[3].Finish());
  return arrow::RecordBatch::Make(schema, count, std::move(columns));
}

}  // namespace

Result<std::shared_ptr<Scan>> GenerateTrips(const TripsOptions& options) {
  for (const int64_t number : {options.rows, options.base_rows, options.batch}) {
    if (number < 0 || number > kMostRows) {
      return Status::Invalid("the counts of trips must be from 0 to ", kMostRows);
    }
  }
  const SchemaPtr schema = TripsSchema();
  return ScanOfBatches(schema, options.rows, (options.rows + kBatchRows - 1) / kBatchRows,
                       [=](int64_t i) { return MakeTrips(options, schema, i * kBatchRows); });
}

}  // namespace cowl
