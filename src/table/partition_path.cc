#include "table/partition_path.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

namespace cowl {
namespace {

constexpr size_t kMaxSegmentBytes = 255;
constexpr size_t kMaxSegments = 32;
constexpr size_t kMaxPathBytes = 2048;
constexpr std::string_view kEncode =
    ", or use a table with URL encoding, hoodie.datasource.write.partitionpath.urlencode=true";

std::string Unescape(std::string_view text) {
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    uint32_t byte = 0;
    const bool escaped =
        text[i] == '%' && i + 2 < text.size() && absl::SimpleHexAtoi(text.substr(i + 1, 2), &byte);
    out.push_back(escaped ? static_cast<char>(byte) : text[i]);
    if (escaped) i += 2;
  }
  return out;
}

Status RefusePath(std::string_view path, std::string_view cause, std::string_view remedy) {
  return Status::Invalid("\"", path.substr(0, 80), "\" cannot be a partition's folder, as ", cause,
                         "; change the value", remedy);
}

}  // namespace

void AppendPartitionValue(const TableConfig& config, size_t field, std::string_view value,
                          std::string& path) {
  if (field > 0) path.push_back('/');
  if (config.hive_style) absl::StrAppend(&path, config.partition_fields[field], "=");
  if (value.empty()) value = kDefaultPartition;
  if (!config.url_encode) {
    path.append(value);
    return;
  }
  for (const char c : value) {
    const auto byte = static_cast<uint8_t>(c);
    if (byte < 0x20 || byte == 0x7F || absl::StrContains("\"#%'*/:=?\\{[]^", c)) {
      absl::StrAppendFormat(&path, "%%%02X", byte);
    } else {
      path.push_back(c);
    }
  }
}

Status CheckPartitionPath(std::string_view path) {
  const std::vector<std::string_view> segments = absl::StrSplit(path, '/');
  const auto refuse = std::bind_front(RefusePath, path);
  if (segments.size() > kMaxSegments || path.size() > kMaxPathBytes) {
    return refuse("it is over 32 levels deep or 2048 bytes long", "");
  }
  for (const std::string_view segment : segments) {
    if (segment.empty()) return refuse("a slash begins it, ends it or is doubled", kEncode);
    if (absl::StrContains(segment, '\0')) return refuse("it holds a NUL character", kEncode);
    if (segment.size() > kMaxSegmentBytes) return refuse("a name in it is over 255 bytes", "");
    if (segment == "." || segment == ".." || segment.starts_with(".hoodie") ||
        segment == "lost+found") {
      return refuse("the name is reserved",
                    ", or use a table with hoodie.datasource.write.hive_style_partitioning=true");
    }
  }
  return Status::OK();
}

Status CheckPartitionPathForJava(std::string_view path) {
  if (absl::StrContains(path, ':'))
    return RefusePath(path, "Java Hudi and Hive cannot open a table with a colon in one", kEncode);
  // Spark takes a name with an equals sign for `column=value`, and demands both parts.
  for (const std::string_view segment : absl::StrSplit(path, '/')) {
    if (!segment.empty() && (segment[0] == '=' || segment.find('=') == segment.size() - 1))
      return RefusePath(path, "Java Hudi cannot read one that begins or ends with =", kEncode);
  }
  return Status::OK();
}

std::optional<std::vector<std::string>> ParsePartitionPath(const TableConfig& config,
                                                           std::string_view path) {
  std::vector<std::string> values = {std::string(path)};
  if (config.partition_fields.size() > 1) values = absl::StrSplit(path, '/');
  if (values.size() != config.partition_fields.size()) return std::nullopt;
  for (size_t i = 0; i < values.size(); ++i) {
    std::string& value = values[i];
    const std::string prefix = config.partition_fields[i] + "=";
    const bool prefixed = absl::StartsWithIgnoreCase(value, prefix);
    // Old tables do not record their style, so an unexpected prefix may or may not be the value's.
    if (prefixed != config.hive_style) return std::nullopt;
    if (prefixed) value.erase(0, prefix.size());
    if (value == kDefaultPartition || (config.version < 5 && value == "default")) value.clear();
    if (config.url_encode) {
      value = Unescape(value);
    } else if (config.version < 5 && absl::StrContains(value, '%')) {
      return std::nullopt;
    }
  }
  return values;
}

}  // namespace cowl
