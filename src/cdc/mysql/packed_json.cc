// MySQL's binary JSON, as the text that a SELECT gives.
#include <bit>
#include <charconv>
#include <ranges>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "cdc/mysql/packed_values.h"

namespace cowl::mysql {
namespace {

class JsonPrinter {
 public:
  JsonPrinter(std::string& out, size_t input_bytes, bool is_mysql_5)
      : out_(out),
        is_mysql_5_(is_mysql_5),
        values_left_(input_bytes),
        most_bytes_(out.size() + 40 * input_bytes + 100) {}

  bool PutValue(uint8_t type, std::string_view bytes, int depth) {
    // Offsets could make a small document stand for a huge one.
    if (values_left_-- == 0 || out_.size() > most_bytes_) return false;
    ByteReader in(bytes);
    if (type <= kLargeArray) return depth < 100 && PutContainer(type, bytes, depth);
    if (type == kLiteral) {
      const uint8_t literal = in.Byte();
      out_ += literal == 0 ? "null" : literal == 1 ? "true" : "false";
    } else if (type <= kUint64) {
      const int bits = 16 << ((type - kInt16) / 2);
      const uint64_t value = LittleEndianOf(in.Take(bits / 8));
      type % 2 == 0
          ? absl::StrAppend(&out_, value)
          : absl::StrAppend(&out_, static_cast<int64_t>(value << (64 - bits)) >> (64 - bits));
    } else if (type == kDouble) {
      PutDouble(in.LittleEndian<double>());
    } else if (type == kString) {
      PutString(in.Take(static_cast<int64_t>(in.Varint())));
    } else {
      const uint8_t column_type = in.Byte();
      if (type != kOpaque || !PutOpaque(column_type, in.Take(static_cast<int64_t>(in.Varint()))))
        return false;
    }
    return in.ok();
  }

 private:
  enum : uint8_t {
    kLargeObject = 1,
    kLargeArray = 3,
    kLiteral,
    kInt16,
    kUint16,
    kUint32 = 8,
    kUint64 = 10,
    kDouble,
    kString,
    kOpaque = 15
  };

  bool PutContainer(uint8_t type, std::string_view bytes, int depth) {
    const bool is_object = type <= kLargeObject;
    const int width = type % 2 == 1 ? 4 : 2;
    ByteReader entries(bytes);
    const auto count = static_cast<int64_t>(LittleEndianOf(entries.Take(width)));
    entries.Take(width);
    ByteReader keys(entries.Take(is_object ? count * (width + 2) : 0));
    out_ += is_object ? '{' : '[';
    for (int64_t i = 0; i < count && entries.ok(); ++i) {
      if (i > 0) out_ += ", ";
      if (is_object) {
        const uint64_t offset = LittleEndianOf(keys.Take(width));
        if (offset > bytes.size()) return false;
        PutString(bytes.substr(offset, keys.LittleEndian<uint16_t>()));
        out_ += ": ";
      }
      const uint8_t inner = entries.Byte();
      const std::string_view slot = entries.Take(width);
      const bool is_inline = inner >= kLiteral && inner <= (width == 4 ? kUint32 : kUint16);
      if (!is_inline && LittleEndianOf(slot) > bytes.size()) return false;
      if (!PutValue(inner, is_inline ? slot : bytes.substr(LittleEndianOf(slot)), depth + 1))
        return false;
    }
    out_ += is_object ? '}' : ']';
    return entries.ok();
  }

  void PutString(std::string_view text) {
    constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
    out_ += '"';
    for (const char c : text) {
      if (c != '"' && c != '\\' && static_cast<uint8_t>(c) >= 0x20) {
        out_ += c;
      } else if (const size_t at = kEscaped.find(c); at != std::string_view::npos) {
        out_ += {'\\', "\"\\bfnrt"[at]};
      } else {
        absl::StrAppendFormat(&out_, "\\u%04x", c);
      }
    }
    out_ += '"';
  }

  // The fewest digits, with an exponent only where the server would have one.
  void PutDouble(double value) {
    std::array<char, 48> text;
    const std::string_view shortest(
        text.begin(),
        std::to_chars(text.begin(), text.end(), value, std::chars_format::scientific).ptr);
    const std::string_view mantissa = shortest.substr(0, shortest.find('e'));
    int exponent = 0;
    std::ignore = absl::SimpleAtoi(shortest.substr(shortest.find('e') + 1), &exponent);
    if (exponent < -15 ||
        (exponent >= 15 && std::ranges::count_if(mantissa, absl::ascii_isdigit) <= exponent + 1))
      return absl::StrAppend(&out_, mantissa, "e", exponent);
    const std::string_view plain(
        text.begin(), std::to_chars(text.begin(), text.end(), value, std::chars_format::fixed).ptr);
    absl::StrAppend(&out_, plain,
                    plain.find('.') == std::string_view::npos && !is_mysql_5_ ? ".0" : "");
  }

  bool PutOpaque(uint8_t column_type, std::string_view bytes) {
    enum { kTimestamp = 7, kDate = 10, kTime, kDateTime, kVarString = 253, kDecimal = 246 };
    if (column_type == kDecimal) {
      if (bytes.size() < 2 || DecimalBytes(bytes[0], bytes[1]) + 2 != bytes.size()) return false;
      PutDecimal(bytes.substr(2), bytes[0], bytes[1], out_);
      return true;
    }
    const auto packed = static_cast<int64_t>(LittleEndianOf(bytes.substr(0, 8)));
    std::string text;
    if (column_type == kDate) {
      PutDate(packed, text);
    } else if (column_type == kTime) {
      PutTime(packed, 6, text);
    } else if (column_type == kDateTime || column_type == kTimestamp) {
      PutDateTime(packed, 6, text);
    } else if (column_type == kVarString && !is_mysql_5_) {
      text = bytes;
    } else {
      const char* line_break = is_mysql_5_ ? "\n" : "\\n";
      absl::StrAppend(&out_, "\"base64:type", int{column_type}, ":");
      for (size_t at = 0; at < bytes.size(); at += 57)
        absl::StrAppend(&out_, at > 0 ? line_break : "", absl::Base64Escape(bytes.substr(at, 57)));
      out_ += '"';
      return true;
    }
    PutString(text);
    return true;
  }

  std::string& out_;
  const bool is_mysql_5_;
  size_t values_left_;
  const size_t most_bytes_;
};

}  // namespace

Status PutJson(std::string_view bytes, bool is_mysql_5, std::string& out) {
  // A NOT NULL column that was added to old rows has no bytes.
  if (bytes.empty()) out += "null";
  const bool is_sound =
      bytes.empty() ||
      JsonPrinter(out, bytes.size(), is_mysql_5).PutValue(bytes[0], bytes.substr(1), 0);
  return is_sound ? Status::OK() : Status::IOError("a JSON value in the binlog is malformed");
}

}  // namespace cowl::mysql
