#include "cdc/mysql/gtid_set.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "base/bytes.h"

namespace cowl::mysql {
namespace {

constexpr size_t kUuidBytes = 16;
constexpr size_t kDomainBytes = 4;
constexpr size_t kMostTagBytes = 32;

// As in 0-1-42: the domain, the server and the number.
std::optional<Gtid> ParseMariadbGtid(std::string_view text) {
  const std::vector<std::string_view> parts = absl::StrSplit(text, '-');
  Gtid gtid;
  uint32_t domain = 0;
  if (parts.size() != 3 || !absl::SimpleAtoi(parts[0], &domain) ||
      !absl::SimpleAtoi(parts[1], &gtid.server_id) || !absl::SimpleAtoi(parts[2], &gtid.number) ||
      gtid.number < 1 || gtid.number == INT64_MAX)
    return std::nullopt;
  PutLittleEndian(gtid.source, domain);
  return gtid;
}

bool IsRange(int64_t first, int64_t last) {
  return first >= 1 && first <= last && last < INT64_MAX;
}

}  // namespace

void GtidSet::Add(const std::string& source, int64_t first, int64_t last) {
  std::map<int64_t, int64_t>& ranges = ranges_[source];
  auto at = ranges.upper_bound(first);
  if (at != ranges.begin() && std::prev(at)->second >= first - 1) {
    --at;
    at->second = std::max(at->second, last);
  } else {
    at = ranges.emplace_hint(at, first, last);
  }
  for (auto next = std::next(at); next != ranges.end() && next->first - 1 <= at->second;
       next = ranges.erase(next))
    at->second = std::max(at->second, next->second);
}

void GtidSet::Add(const Gtid& gtid) {
  if (gtid.source.size() != kDomainBytes) return Add(gtid.source, gtid.number, gtid.number);
  ranges_[gtid.source] = {{1, gtid.number}};
  server_ids_[gtid.source] = gtid.server_id;
}

GtidSet GtidSet::SharedWith(const GtidSet& other) const {
  GtidSet shared = Without(Without(other));
  for (auto& [domain, server_id] : shared.server_ids_) {
    if (shared.ranges_.at(domain) != ranges_.at(domain)) server_id = other.server_ids_.at(domain);
  }
  return shared;
}

GtidSet GtidSet::Without(const GtidSet& other) const {
  static const std::map<int64_t, int64_t> none;
  GtidSet rest;
  for (const auto& [source, ranges] : ranges_) {
    const auto& holes = other.ranges_.contains(source) ? other.ranges_.at(source) : none;
    for (const auto& [start, last] : ranges) {
      int64_t first = start;
      for (const auto& [from, to] : holes) {
        if (to < first || from > last) continue;
        if (from > first) rest.Add(source, first, from - 1);
        first = to + 1;
      }
      if (first <= last) rest.Add(source, first, last);
    }
    if (server_ids_.contains(source) && rest.ranges_.contains(source))
      rest.server_ids_[source] = server_ids_.at(source);
  }
  return rest;
}

Result<GtidSet> GtidSet::Parse(std::string_view text) {
  const Status refusal =
      Status::Invalid("\"", text.substr(0, 80),
                      "\" is not a set of GTIDs such as 24da167a-0c0c-11e8-8442-00059a3c7b00:1-19");
  GtidSet set;
  for (const std::string_view member : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    if (const auto gtid = ParseMariadbGtid(member)) {
      set.Add(*gtid);
      continue;
    }
    const std::vector<std::string_view> parts =
        absl::StrSplit(absl::StripAsciiWhitespace(member), ':');
    std::string source;
    if (!absl::HexStringToBytes(absl::StrReplaceAll(parts[0], {{"-", ""}}), &source) ||
        source.size() != kUuidBytes)
      return refusal;
    for (const std::string_view part : std::span(parts).subspan(1)) {
      if (!part.empty() && !absl::ascii_isdigit(part[0]) && part.size() <= kMostTagBytes) {
        source = source.substr(0, kUuidBytes) + absl::AsciiStrToLower(part);
        continue;
      }
      int64_t first = 0;
      int64_t last = 0;
      const size_t dash = part.find('-');
      if (!absl::SimpleAtoi(part.substr(0, dash), &first) ||
          !absl::SimpleAtoi(part.substr(dash + 1), &last) || !IsRange(first, last))
        return refusal;
      set.Add(source, first, last);
    }
  }
  return set;
}

std::string GtidSet::ToText() const {
  std::string text;
  for (const auto& [source, ranges] : ranges_) {
    if (source.size() == kDomainBytes) {
      absl::StrAppend(&text, text.empty() ? "" : ",", ByteReader(source).LittleEndian<uint32_t>(),
                      "-", server_ids_.at(source), "-", ranges.rbegin()->second);
      continue;
    }
    std::string uuid = absl::BytesToHexString(source.substr(0, kUuidBytes));
    for (size_t dash = 8; dash <= 23; dash += 5) uuid.insert(dash, "-");
    absl::StrAppend(&text, text.empty() ? "" : ",", uuid, source.size() > kUuidBytes ? ":" : "",
                    source.substr(kUuidBytes));
    for (const auto& [first, last] : ranges)
      absl::StrAppend(&text, ":", first, first == last ? "" : absl::StrCat("-", last));
  }
  return text;
}

// With tags, the count of sources lies between two bytes of 1, and a tag's size is doubled.
Result<GtidSet> GtidSet::Decode(std::string_view bytes) {
  ByteReader in(bytes);
  const auto head = in.LittleEndian<uint64_t>();
  const bool has_tags = head >> 56 == 1;
  GtidSet set;
  for (uint64_t sources = has_tags ? head << 8 >> 16 : head; sources > 0 && in.ok(); --sources) {
    std::string source(in.Take(kUuidBytes));
    if (has_tags) source += in.Take(in.Byte() / 2);
    for (auto ranges = in.LittleEndian<uint64_t>(); ranges > 0 && in.ok(); --ranges) {
      const auto first = in.LittleEndian<int64_t>();
      const auto last = static_cast<int64_t>(in.LittleEndian<uint64_t>() - 1);
      if (!IsRange(first, last)) in.Fail();
      if (in.ok()) set.Add(source, first, last);
    }
  }
  if (!in.ok()) return Status::IOError("its set of GTIDs is malformed");
  return set;
}

std::string GtidSet::Encode() const {
  const bool has_tags =
      std::ranges::any_of(ranges_, [](const auto& one) { return one.first.size() > kUuidBytes; });
  std::string bytes;
  PutLittleEndian<uint64_t>(
      bytes, has_tags ? uint64_t{1} << 56 | ranges_.size() << 8 | 1 : ranges_.size());
  for (const auto& [source, ranges] : ranges_) {
    bytes += source.substr(0, kUuidBytes);
    if (has_tags)
      bytes += static_cast<char>(2 * (source.size() - kUuidBytes)) + source.substr(kUuidBytes);
    PutLittleEndian<uint64_t>(bytes, ranges.size());
    for (const auto& [first, last] : ranges) {
      PutLittleEndian(bytes, first);
      PutLittleEndian(bytes, last + 1);
    }
  }
  return bytes;
}

bool GtidSet::Contains(const Gtid& gtid) const {
  GtidSet one;
  one.Add(gtid);
  return one.Without(*this).empty();
}

}  // namespace cowl::mysql
