#include "mysql/packed_values.h"

#include <bit>
#include <charconv>
#include <ranges>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

namespace cowl::mysql {
namespace {

constexpr std::array kBytesOfDigits = {0, 1, 1, 2, 2, 3, 3, 4, 4, 4};

// At least `width` of them.
void PutDigits(uint64_t value, int width, std::string& out) {
  std::array<char, 20> digits;
  auto* at = digits.end();
  for (; value > 0 || width > 0; value /= 10, --width) *--at = static_cast<char>('0' + value % 10);
  out.append(at, digits.end());
}

void PutClock(uint64_t packed, uint64_t hours, int digits, std::string& out) {
  PutDigits(hours, 2, out);
  out += ':';
  PutDigits(packed >> 30 & 63, 2, out);
  out += ':';
  PutDigits(packed >> 24 & 63, 2, out);
  if (digits == 0) return;
  out += '.';
  PutDigits(packed & 0xFFFFFF, 6, out);
  out.resize(out.size() - 6 + digits);
}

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

uint64_t LittleEndianOf(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes | std::views::reverse)
    value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

uint64_t BigEndianOf(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

uint64_t TakePacked(ByteReader& in) {
  const uint8_t first = in.Byte();
  return first < 251 ? first : LittleEndianOf(in.Take(first == 252 ? 2 : first == 253 ? 3 : 8));
}

int DecimalBytes(int precision, int scale) {
  const int whole = precision - scale;
  if (precision < 1 || scale < 0 || whole < 0) return -100;
  return (whole / 9 + scale / 9) * 4 + kBytesOfDigits[whole % 9] + kBytesOfDigits[scale % 9];
}

// Groups of nine digits from the point outwards. A negative one has every bit flipped.
void PutDecimal(std::string_view bytes, int precision, int scale, std::string& out) {
  const bool is_negative = (bytes[0] & 0x80) == 0;
  size_t at = 0;
  const auto put_group = [&](int digits) {
    const int bits = 8 * kBytesOfDigits[digits];
    const uint64_t value =
        BigEndianOf(bytes.substr(at, bits / 8)) ^ (at == 0 ? uint64_t{1} << (bits - 1) : 0);
    PutDigits(is_negative ? ~value & ((uint64_t{1} << bits) - 1) : value, digits, out);
    at += bits / 8;
  };
  if (is_negative) out += '-';
  const size_t start = out.size();
  out += '0';
  for (int left = precision - scale; left > 0; left -= (left - 1) % 9 + 1)
    put_group((left - 1) % 9 + 1);
  out.erase(start, std::min(out.find_first_not_of('0', start), out.size() - 1) - start);
  if (scale > 0) out += '.';
  for (int left = scale; left > 0; left -= 9) put_group(std::min(left, 9));
}

int64_t PackDateTime(int64_t year, int64_t month, int64_t day, int64_t hour, int64_t minute,
                     int64_t second) {
  return ((year * 13 + month) << 22 | day << 17 | hour << 12 | minute << 6 | second) << 24;
}

void PutDate(int64_t packed, std::string& out) {
  const uint64_t days = static_cast<uint64_t>(packed) >> 41;
  PutDigits((days >> 5) / 13, 4, out);
  out += '-';
  PutDigits((days >> 5) % 13, 2, out);
  out += '-';
  PutDigits(days & 31, 2, out);
}

void PutDateTime(int64_t packed, int digits, std::string& out) {
  PutDate(packed, out);
  out += ' ';
  PutClock(packed, packed >> 36 & 31, digits, out);
}

void PutTime(int64_t packed, int digits, std::string& out) {
  if (packed < 0) out += '-';
  const uint64_t size = packed < 0 ? -static_cast<uint64_t>(packed) : packed;
  PutClock(size, size >> 36 & 1023, digits, out);
}

Status PutJson(std::string_view bytes, bool is_mysql_5, std::string& out) {
  // A NOT NULL column that was added to old rows has no bytes.
  if (bytes.empty()) out += "null";
  const bool is_sound =
      bytes.empty() ||
      JsonPrinter(out, bytes.size(), is_mysql_5).PutValue(bytes[0], bytes.substr(1), 0);
  return is_sound ? Status::OK() : Status::IOError("a JSON value in the binlog is malformed");
}

}  // namespace cowl::mysql
