#include "table/time_partitioner.h"

#include <absl/strings/numbers.h>
#include <arrow/array.h>

#include "base/columns.h"
#include "table/java_text.h"

namespace cowl {

using namespace option;

Result<TimePartitioner> TimePartitioner::Make(const TableConfig& config) {
  static const std::map<std::string, absl::Duration> units = {
      {"DAYS", absl::Hours(24)},
      {"HOURS", absl::Hours(1)},
      {"MINUTES", absl::Minutes(1)},
      {"SECONDS", absl::Seconds(1)},
      {"MILLISECONDS", absl::Milliseconds(1)},
      {"MICROSECONDS", absl::Microseconds(1)},
      {"NANOSECONDS", absl::Nanoseconds(1)},
      {"UNIX_TIMESTAMP", absl::Seconds(1)},
      {"MIXED", absl::Seconds(1)},
      {"EPOCHMILLISECONDS", absl::Milliseconds(1)},
      {"EPOCHMICROSECONDS", absl::Microseconds(1)}};
  TimePartitioner self;
  const std::string type = config.Get(kTimeType);
  const bool takes_text = type == "DATE_STRING" || type == "MIXED";
  for (const char* key : {kTimeType, kTimeOutput, takes_text ? kTimeInput : kTimeType}) {
    if (config.Get(key).empty()) return Status::Invalid("partitioning by time needs ", key);
  }
  const auto unit = units.find(type == "SCALAR" ? GetOr(config.all, kTimeUnit, "SECONDS") : type);
  if (unit != units.end()) self.unit_ = unit->second;
  self.input_text_ = config.Get(kTimeInput);
  for (const std::string& pattern : SplitList(takes_text ? self.input_text_ : "")) {
    ARROW_ASSIGN_OR_RAISE(self.inputs_.emplace_back(), DatePattern::Make(pattern));
  }
  ARROW_ASSIGN_OR_RAISE(self.output_, DatePattern::Make(config.Get(kTimeOutput)));
  self.input_zone_ = absl::LocalTimeZone();
  if (const auto name = GetOr(config.all, kTimeZone, config.Get(kTimeInputZone)); !name.empty()) {
    ARROW_ASSIGN_OR_RAISE(self.input_zone_, LoadZone(name));
  }
  if (const auto name = GetOr(config.all, kTimeZone, config.Get(kTimeOutputZone)); !name.empty()) {
    ARROW_ASSIGN_OR_RAISE(self.output_zone_, LoadZone(name));
  }
  return self;
}

Result<absl::Time> TimePartitioner::Parse(std::string_view text, bool is_number,
                                          absl::TimeZone& zone) const {
  // Spark SQL's updates leave such a column's numbers as text.
  if (is_number || inputs_.empty()) {
    int64_t whole = 0;
    double real = 0;
    if (unit_ == absl::ZeroDuration()) {
      return Status::Invalid("it is a number, but ", kTimeType, " asks for text");
    }
    if (absl::SimpleAtoi(text, &whole)) return absl::UnixEpoch() + unit_ * whole;
    if (absl::SimpleAtod(text, &real)) return absl::UnixEpoch() + unit_ * std::trunc(real);
  }
  for (const DatePattern& pattern : inputs_) {
    zone = input_zone_;
    if (const auto time = pattern.Parse(text, zone)) return *time;
  }
  if (inputs_.empty()) return Status::Invalid("\"", text, "\" is not a number; see ", kTimeType);
  return Status::Invalid("\"", text, "\" does not match ", kTimeInput, "=", input_text_);
}

Result<ArrayPtr> TimePartitioner::Format(const ArrayPtr& values) const {
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr texts, ToJavaText(values));
  const bool is_text =
      values->type_id() == arrow::Type::STRING || values->type_id() == arrow::Type::DATE32;
  const absl::TimeZone local = absl::LocalTimeZone();
  TextColumn folders;
  for (int64_t row = 0; row < texts->length(); ++row) {
    const std::string_view text = AsStrings(texts).GetView(row);
    absl::TimeZone zone = local;
    // Java reads a null as 1, in the table's unit.
    Result<absl::Time> time = absl::UnixEpoch() + unit_;
    if (texts->IsValid(row)) time = Parse(text, !is_text, zone);
    ARROW_RETURN_NOT_OK(AtRow(time.status(), row));
    zone = output_zone_.value_or(zone);
    if (const int64_t year = zone.At(*time).cs.year(); year < 0 || year > 9999) {
      return AtRow(
          Status::Invalid(text, " would be in the year ", year, "; check the unit in ", kTimeType),
          row);
    }
    output_.Format(*time, zone, folders.bytes);
    folders.EndRow();
  }
  return folders.Finish();
}

}  // namespace cowl
