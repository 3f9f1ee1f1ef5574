#include "cdc/mysql/mariadb_values.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <zlib.h>

#include "cdc/mysql/packed_values.h"

namespace cowl::mysql {
namespace {

// The head's low three bits count the bytes of the size, which follows it.
Status InflateSized(std::string_view bytes, int window_bits, std::string& out) {
  constexpr uint64_t kMostRatio = 1100;
  const size_t size_bytes = bytes.empty() ? 0 : bytes[0] & 7;
  const uint64_t size = size_bytes == 0 ? 0 : BigEndianOf(bytes.substr(1, size_bytes));
  if (size_bytes == 0 || bytes.size() <= 1 + size_bytes || size > (uint64_t{1} << 30) ||
      size > kMostRatio * bytes.size())
    return Status::IOError("compressed bytes in the binlog are malformed");
  bytes.remove_prefix(1 + size_bytes);
  const size_t start = out.size();
  out.resize(start + size);
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data())),
                  .avail_in = static_cast<uInt>(bytes.size()),
                  .next_out = reinterpret_cast<Bytef*>(out.data() + start),
                  .avail_out = static_cast<uInt>(size)};
  const bool is_whole = inflateInit2(&stream, window_bits) == Z_OK &&
                        inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0;
  inflateEnd(&stream);
  return is_whole ? Status::OK() : Status::IOError("compressed bytes in the binlog are damaged");
}

std::string Inet4Text(std::string_view bytes) {
  return absl::StrJoin(bytes, ".", [](std::string* out, char byte) {
    absl::StrAppend(out, static_cast<uint8_t>(byte));
  });
}

// Unlike the usual spelling, the server's shortens a single group of zeros too.
std::string Inet6Text(std::string_view bytes) {
  constexpr int kGroups = 8;
  const auto group = [&](int index) { return BigEndianOf(bytes.substr(size_t{2} * index, 2)); };
  int gap = -1;
  int gap_size = 0;
  for (int start = 0, end = 0; start < kGroups; start = end + 1) {
    for (end = start; end < kGroups && group(end) == 0;) ++end;
    if (end - start > gap_size) std::tie(gap, gap_size) = std::pair(start, end - start);
  }
  if (gap == 0 && (gap_size == 6 || (gap_size == 5 && group(5) == 0xFFFF)))
    return absl::StrCat(gap_size == 6 ? "::" : "::ffff:", Inet4Text(bytes.substr(12)));
  std::string text;
  for (int index = 0; index < kGroups; index += index == gap ? gap_size : 1) {
    if (index == gap) {
      text += index == 0 ? "::" : ":";
    } else {
      absl::StrAppend(&text, absl::Hex(group(index)), index + 1 < kGroups ? ":" : "");
    }
  }
  return text;
}

}  // namespace

Status InflateEvent(std::string_view bytes, std::string& out) {
  return InflateSized(bytes, MAX_WBITS, out);
}

Status InflateValue(std::string_view cell, std::string& out) {
  constexpr int kHasNoWrapper = 8;
  if (cell.empty()) return Status::OK();
  if (cell[0] != 0)
    return InflateSized(cell, (cell[0] & kHasNoWrapper) != 0 ? -MAX_WBITS : MAX_WBITS, out);
  out += cell.substr(1);
  return Status::OK();
}

void PutPluginValue(const std::string& type, std::string_view cell, std::string& out) {
  std::string bytes(cell);
  bytes.resize(type == "inet4" ? 4 : 16);
  if (type != "uuid") {
    out += type == "inet4" ? Inet4Text(bytes) : Inet6Text(bytes);
    return;
  }
  std::string text = absl::BytesToHexString(bytes);
  for (size_t dash = 8; dash <= 23; dash += 5) text.insert(dash, "-");
  out += text;
}

}  // namespace cowl::mysql
