#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

namespace cowl {

/// A cursor over untrusted bytes. A read past the end returns zero or empty and makes `ok` false
/// for good, so a parser checks once a loop rather than once a field.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes)
      : at_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  bool ok() const { return ok_; }
  int64_t remaining() const { return end_ - at_; }

  void Fail() {
    ok_ = false;
    at_ = end_;
  }

  std::string_view Take(int64_t size) {
    if (static_cast<uint64_t>(size) > static_cast<uint64_t>(remaining())) [[unlikely]] {
      Fail();
      return "";
    }
    at_ += size;
    return {at_ - size, static_cast<size_t>(size)};
  }

  uint8_t Byte() {
    if (at_ == end_) [[unlikely]] {
      Fail();
      return 0;
    }
    return static_cast<uint8_t>(*at_++);
  }

  template <typename T>
  T BigEndian() {
    std::make_unsigned_t<T> value = 0;
    for (const char byte : Take(sizeof(T))) value = value << 8 | static_cast<uint8_t>(byte);
    return static_cast<T>(value);
  }

  template <typename T>
  T LittleEndian() {
    T value{};
    const std::string_view bytes = Take(sizeof(T));
    if (!bytes.empty()) std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint8_t byte = Byte();
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) [[likely]] {
        return value;
      }
    }
    Fail();
    return 0;
  }

  static int64_t Unzigzag(uint64_t value) {
    return static_cast<int64_t>(value >> 1) ^ -static_cast<int64_t>(value & 1);
  }

  int64_t Zigzag() { return Unzigzag(Varint()); }

 private:
  const char* at_;
  const char* end_;
  bool ok_ = true;
};

template <typename T>
void PutBigEndian(std::string& out, T value) {
  for (int shift = 8 * (sizeof(T) - 1); shift >= 0; shift -= 8) {
    out.push_back(static_cast<char>(value >> shift));
  }
}

template <typename T>
void PutLittleEndian(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

inline void PutVarint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

inline void PutZigzag(std::string& out, int64_t value) {
  PutVarint(out, static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63));
}

/// Avro's form of a string or of bytes.
inline void PutSized(std::string& out, std::string_view bytes) {
  PutZigzag(out, static_cast<int64_t>(bytes.size()));
  out.append(bytes);
}

}  // namespace cowl
