#include "connectors/kafka/message_format.h"

#include <absl/strings/ascii.h>
#include <arrow/api.h>

#include "format/text_values.h"

namespace cowl {

bool IsChangeFormat(std::string_view name) { return name.ends_with("-json"); }

Result<std::unique_ptr<MessageFormat>> MessageFormat::Make(FormatOptions options) {
  if (!options.metadata.empty() && !IsChangeFormat(options.name)) {
    return Status::NotImplemented("the format ", options.name, " has no metadata ",
                                  options.metadata[0]->name());
  }
  if (options.name.ends_with("json")) return MakeJsonFormat(std::move(options));
  if (options.name.starts_with("avro")) return MakeAvroFormat(std::move(options));
  return MakeTextFormat(std::move(options));
}

Status AppendSpelled(std::string_view text, const arrow::Field& column, absl::TimeZone zone,
                     arrow::ArrayBuilder& builder) {
  const arrow::DataType& type = *column.type();
  Status status = AppendText(text, {}, type, builder);
  if (!status.ok()) {
    return Status::Invalid("column `", column.name(), "` (", type.ToString(),
                           ") cannot take the value \"", text.substr(0, 80),
                           "\": ", status.message());
  }
  if (type.id() != arrow::Type::TIMESTAMP || zone == absl::UTCTimeZone()) return status;
  // It was read as in UTC. An instant with no offset, and a wall time with one, are the zone's.
  const auto& times = static_cast<const arrow::TimestampType&>(type);
  text = absl::StripAsciiWhitespace(text);
  auto spelled = ParseDateTime(text, DateOrder::kDayFirst);
  if (!spelled) spelled = ParseDateTime(text, DateOrder::kMonthFirst);
  const bool has_offset = spelled && spelled->has_offset;
  if (times.timezone().empty() != has_offset) return status;
  auto& values = static_cast<arrow::TimestampBuilder&>(builder);
  int64_t& value = values[values.length() - 1];
  const int64_t ticks = times.unit() == arrow::TimeUnit::MILLI ? 1000 : 1'000'000;
  const absl::Time time = absl::FromUnixSeconds(value / ticks);
  const absl::Time instant =
      has_offset ? time : absl::FromCivil(absl::ToCivilSecond(time, absl::UTCTimeZone()), zone);
  value += ticks * (has_offset ? zone.At(time).offset : absl::ToInt64Seconds(instant - time));
  return status;
}

}  // namespace cowl
