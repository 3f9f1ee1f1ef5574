// Character sets, URLs, digests and Spark's hashes.

#include <bit>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <openssl/evp.h>
#include <unicode/unistr.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/checksum.h"
#include "sql/functions/natives.h"

namespace cowl {
namespace {

std::string CharacterSet(std::string_view given) {
  std::string name = absl::AsciiStrToUpper(given);
  for (const char* known :
       {"UTF-8", "UTF8", "US-ASCII", "ISO-8859-1", "UTF-16BE", "UTF-16LE", "GBK"}) {
    if (name == known) return name;
  }
  NativeRow::Fail(absl::StrCat("the character set ", given, " is not supported"));
}

void DecodeBytes(NativeRow& row) {
  std::string text;
  const std::string_view bytes = row.Text(0);
  row.GiveText(icu::UnicodeString(bytes.data(), bytes.size(), CharacterSet(row.Text(1)).c_str())
                   .toUTF8String(text));
}

void EncodeText(NativeRow& row) {
  const std::string name = CharacterSet(row.Text(1));
  const icu::UnicodeString units = icu::UnicodeString::fromUTF8(row.Text(0));
  std::string bytes(4 * units.length() + 2, '\0');
  bytes.resize(units.extract(0, units.length(), bytes.data(), bytes.size(), name.c_str()));
  // For a character that the set lacks, ICU has SUB and Java a question mark.
  if (!name.starts_with("UTF") && !absl::StrContains(row.Text(0), '\x1A'))
    std::ranges::replace(bytes, '\x1A', '?');
  row.GiveText(bytes);
}

void FromHex(NativeRow& row) {
  std::string bytes;
  if (absl::HexStringToBytes(absl::StrCat(row.Text(0).size() % 2 == 0 ? "" : "0", row.Text(0)),
                             &bytes))
    row.GiveText(bytes);
}

void FromBase64(NativeRow& row) {
  std::string bytes;
  if (!absl::Base64Unescape(row.Text(0), &bytes)) NativeRow::Fail("a text is not base64");
  row.GiveText(bytes);
}

void Sha2(NativeRow& row) {
  const int64_t bits = row.Integer(1);
  const EVP_MD* kind = bits == 0 || bits == 256 ? EVP_sha256()
                       : bits == 224            ? EVP_sha224()
                       : bits == 384            ? EVP_sha384()
                       : bits == 512            ? EVP_sha512()
                                                : nullptr;
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  if (kind != nullptr &&
      EVP_Digest(row.Text(0).data(), row.Text(0).size(), digest.data(), &size, kind, nullptr) == 1)
    row.GiveText(absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), size}));
}

// Spark's differs from the standard Murmur3 in the bytes past the last whole word.
struct SparkMurmur {
  static uint64_t Of(std::string_view bytes, uint64_t seed) {
    auto hash = static_cast<uint32_t>(seed);
    const auto mix = [&](uint32_t word) {
      hash =
          std::rotl(hash ^ (std::rotl(word * 0xcc9e2d51U, 15) * 0x1b873593U), 13) * 5 + 0xe6546b64U;
    };
    size_t done = 0;
    for (uint32_t word = 0; done + 4 <= bytes.size(); done += 4) {
      std::memcpy(&word, &bytes[done], 4);
      mix(word);
    }
    for (; done < bytes.size(); ++done) mix(static_cast<int32_t>(static_cast<int8_t>(bytes[done])));
    hash ^= bytes.size();
    hash = (hash ^ (hash >> 16)) * 0x85ebca6bU;
    hash = (hash ^ (hash >> 13)) * 0xc2b2ae35U;
    return hash ^ (hash >> 16);
  }
};

struct SparkXxHash {
  static uint64_t Of(std::string_view bytes, uint64_t seed) {
    return XXH64(bytes.data(), bytes.size(), seed);
  }
};

// A wide decimal's digits, as BigInteger.toByteArray has them.
std::string ShortestBigEndian(duckdb::hugeint_t value) {
  std::string bytes;
  for (int shift = 120; shift >= 0; shift -= 8)
    bytes.push_back(
        static_cast<char>(shift >= 64 ? value.upper >> (shift - 64) : value.lower >> shift));
  while (bytes.size() > 1 && bytes[0] == ((bytes[1] & 0x80) != 0 ? '\xFF' : '\0'))
    bytes.erase(0, 1);
  return bytes;
}

template <typename Hash>
uint64_t HashValue(const duckdb::Value& value, uint64_t seed) {
  const auto of = [&](auto number) {
    return Hash::Of({reinterpret_cast<const char*>(&number), sizeof number}, seed);
  };
  if (value.IsNull()) return seed;
  const duckdb::PhysicalType physical = value.type().InternalType();
  switch (FamilyOf(value.type())) {
    case Family::kBoolean:
    case Family::kInteger:
      return physical == duckdb::PhysicalType::INT64 ? of(value.GetValue<int64_t>())
                                                     : of(value.GetValue<int32_t>());
    case Family::kDecimal:
      if (physical == duckdb::PhysicalType::INT128)
        return Hash::Of(ShortestBigEndian(value.GetValueUnsafe<duckdb::hugeint_t>()), seed);
      return of(static_cast<int64_t>(duckdb::IntegralValue::Get(value).lower));
    case Family::kReal: {
      // All zeros are one, and so are all NaNs.
      const double number =
          std::isnan(value.GetValue<double>()) ? std::nan("") : value.GetValue<double>() + 0.0;
      return physical == duckdb::PhysicalType::FLOAT ? of(static_cast<float>(number)) : of(number);
    }
    case Family::kText:
    case Family::kBytes:
      return Hash::Of(duckdb::StringValue::Get(value), seed);
    case Family::kDate:
      return of(value.GetValueUnsafe<int32_t>());
    case Family::kWallTime:
    case Family::kInstant:
      return of(value.GetValueUnsafe<int64_t>());
    case Family::kArray:
    case Family::kStruct:
      for (const duckdb::Value& part : physical == duckdb::PhysicalType::LIST
                                           ? duckdb::ListValue::GetChildren(value)
                                           : duckdb::StructValue::GetChildren(value))
        seed = HashValue<Hash>(part, seed);
      return seed;
    default:
      NativeRow::Fail(ShownType(value.type()) + " cannot be hashed");
  }
}

template <typename Hash>
void HashArguments(NativeRow& row) {
  uint64_t hash = 42;
  for (size_t i = 0; i < row.size(); ++i) hash = HashValue<Hash>(row.ValueOf(i), hash);
  row.GiveInteger(hash);
}

void EncodeUrl(NativeRow& row) {
  std::string text;
  for (const char c : row.Text(0)) {
    if (absl::ascii_isalnum(c) || absl::StrContains(".-*_ ", c)) {
      text += c == ' ' ? '+' : c;
    } else {
      absl::StrAppendFormat(&text, "%%%02X", static_cast<uint8_t>(c));
    }
  }
  row.GiveText(text);
}

void DecodeUrl(NativeRow& row) {
  const std::string_view text = row.Text(0);
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    std::string one(1, text[i] == '+' ? ' ' : text[i]);
    if (text[i] == '%' &&
        (i + 2 >= text.size() || !absl::HexStringToBytes(text.substr(i + 1, 2), &one)))
      NativeRow::Fail("url_decode is given a % without two hexadecimal digits");
    i += text[i] == '%' ? 2 : 0;
    bytes += one;
  }
  std::string valid;
  row.GiveText(icu::UnicodeString::fromUTF8(bytes).toUTF8String(valid));
}

// Takes what follows the first `mark` off the text.
std::optional<std::string_view> CutFrom(std::string_view& text, char mark) {
  const size_t at = text.find(mark);
  if (at == std::string_view::npos) return std::nullopt;
  return std::exchange(text, text.substr(0, at)).substr(at + 1);
}

// Spark parses with Java's URI and Flink with its URL, which differ on all but plain addresses.
void ParseUrl(NativeRow& row) {
  std::string_view rest = row.Text(0);
  const size_t colon = rest.find("://");
  const std::string_view protocol = rest.substr(0, colon);
  if (colon == std::string_view::npos ||
      (protocol != "http" && protocol != "https" && protocol != "ftp") ||
      rest.find_first_of(" \t\r\n\"<>\\^`{|}[]") != std::string_view::npos) {
    if (!rest.empty())
      NativeRow::Fail("parse_url takes only well-formed http, https and ftp addresses");
    return;
  }
  rest.remove_prefix(colon + 3);
  const auto fragment = CutFrom(rest, '#');
  const std::string_view file = rest.substr(std::min(rest.find_first_of("/?"), rest.size()));
  const auto query = CutFrom(rest, '?');
  const std::string_view authority = rest.substr(0, rest.find('/'));
  const size_t at = authority.find('@');
  const std::string_view host = authority.substr(at + 1);
  const std::map<std::string_view, std::optional<std::string_view>> parts = {
      {"PROTOCOL", protocol},
      {"AUTHORITY", authority},
      {"USERINFO",
       at == std::string_view::npos ? std::nullopt : std::optional(authority.substr(0, at))},
      {"HOST", host.substr(0, host.find(':'))},
      {"PATH", rest.substr(authority.size())},
      {"FILE", file},
      {"QUERY", query},
      {"REF", fragment}};
  const auto part = parts.find(row.Text(1));
  if (part == parts.end() || !part->second) return;
  if (row.size() == 2) return row.GiveText(*part->second);
  if (part->first != "QUERY") return;
  for (std::string_view pair : absl::StrSplit(*query, '&')) {
    if (absl::ConsumePrefix(&pair, row.Text(2)) && absl::ConsumePrefix(&pair, "="))
      return row.GiveText(pair);
  }
}

constexpr Native kCodingNatives[] = {
    {"decode", Native::kText, DecodeBytes},
    {"encode", Native::kBytes, EncodeText},
    {"unhex", Native::kBytes, FromHex},
    {"unbase64", Native::kBytes, FromBase64},
    {"sha2", Native::kText, Sha2},
    {"crc32", Native::kBigInt, [](NativeRow& row) { row.GiveInteger(Checksum(row.Text(0))); }},
    {"murmur3", Native::kInt, HashArguments<SparkMurmur>, 0},
    {"xxhash64", Native::kBigInt, HashArguments<SparkXxHash>, 0},
    {"url_encode", Native::kText, EncodeUrl},
    {"url_decode", Native::kText, DecodeUrl},
    {"parse_url", Native::kText, ParseUrl},
};

}  // namespace

std::span<const Native> CodingNatives() { return kCodingNatives; }

}  // namespace cowl
