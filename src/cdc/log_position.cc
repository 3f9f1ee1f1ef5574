#include "cdc/log_position.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

namespace cowl {

LogPosition LogPosition::FromJson(const Json& json) {
  if (json.contains("lsn"))
    return {TextOf(Member(json, "system")), ParseLsn(TextOf(Member(json, "lsn"))),
            TextOf(Member(json, "timeline"))};
  LogPosition position{.server = TextOf(Member(json, "server")),
                       .offset = static_cast<uint64_t>(IntegerOf(Member(json, "offset"))),
                       .file = TextOf(Member(json, "file"))};
  if (json.contains("gtids")) position.gtids = TextOf(Member(json, "gtids"));
  if (json.contains("tables")) position.definitions = Member(json, "tables");
  position.file_time = IntegerOf(Member(json, "file_time"));
  return position;
}

Json LogPosition::ToJson() const {
  if (!timeline.empty())
    return {{"system", server}, {"timeline", timeline}, {"lsn", LsnText(offset)}};
  Json json = {{"server", server}, {"file", file}, {"offset", offset}, {"tables", definitions}};
  if (gtids) json["gtids"] = *gtids;
  if (file_time != 0) json["file_time"] = file_time;
  return json;
}

std::string LsnText(uint64_t lsn) { return absl::StrFormat("%X/%X", lsn >> 32, lsn & UINT32_MAX); }

uint64_t ParseLsn(std::string_view text) {
  uint32_t high = 0;
  uint32_t low = 0;
  const size_t slash = text.find('/');
  const bool is_valid = absl::SimpleHexAtoi(text.substr(0, slash), &high) &&
                        absl::SimpleHexAtoi(text.substr(slash + 1), &low);
  return is_valid ? uint64_t{high} << 32 | low : 0;
}

}  // namespace cowl
