#include "table/key_generator.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/record_batch.h>

#include "base/columns.h"
#include "base/short_bytes.h"
#include "table/java_text.h"
#include "table/partition_path.h"

namespace cowl {
namespace {

constexpr std::string_view kNullPart = "__null__";
constexpr std::string_view kEmptyPart = "__empty__";

Result<ArrayPtr> Column(const arrow::RecordBatch& rows, const std::string& name) {
  ARROW_ASSIGN_OR_RAISE(ArrayPtr values, ValuesAt(rows, name));
  if (values) return values;
  return Status::Invalid("the key or partition column `", name, "` is not among the columns (",
                         ListNames(rows.schema()->fields()), ")");
}

Status MissingKey(const std::string& field, bool is_null, int64_t row) {
  return AtRow(Status::Invalid("the key column `", field, "` is ", is_null ? "null" : "empty",
                               "; give the row a key, or leave it out"),
               row);
}

// Hudi escapes nothing, so some values could spell another row's key.
Status CheckKeyPart(const std::vector<std::string>& fields, size_t place, std::string_view text) {
  if (text == kNullPart || text == kEmptyPart) {
    return Status::Invalid("the key column `", fields[place], "` holds ", text,
                           ", which Hudi's keys cannot tell from ",
                           text == kNullPart ? "null" : "an empty text",
                           "; store it in another spelling");
  }
  if (place + 1 < fields.size() &&
      absl::StrContains(text, absl::StrCat(",", fields[place + 1], ":"))) {
    return Status::Invalid("the key column `", fields[place], "` holds \",", fields[place + 1],
                           ":\", which Hudi's keys cannot tell from the next column");
  }
  return Status::OK();
}

// Each key is `field:value,field:value`.
Result<ArrayPtr> NamedKeys(const std::vector<std::string>& fields,
                           const arrow::ArrayVector& texts) {
  struct Part {
    std::string label;
    const arrow::StringArray* values;
    bool needs_checks;
  };
  const int64_t rows = texts[0]->length();
  std::vector<Part> parts;
  int64_t most_bytes = 0;
  for (size_t i = 0; i < fields.size(); ++i) {
    const arrow::StringArray& values = AsStrings(texts[i]);
    const std::string_view all(
        reinterpret_cast<const char*>(values.raw_data()) + values.value_offset(0),
        values.total_values_length());
    parts.push_back({absl::StrCat(i > 0 ? "," : "", fields[i], ":"), &values,
                     absl::StrContains(all, ',') || absl::StrContains(all, "__")});
    most_bytes += std::ssize(all) + rows * (std::ssize(parts[i].label) + std::ssize(kEmptyPart));
  }
  TextColumn keys;
  keys.bytes.resize(most_bytes);
  keys.offsets.reserve(rows + 1);
  char* to = keys.bytes.data();
  const auto put = [&](std::string_view text) {
    CopyBytes(std::exchange(to, to + text.size()), text.data(), text.size());
  };
  for (int64_t row = 0; row < rows; ++row) {
    bool all_empty = true;
    for (const Part& part : parts) {
      const bool is_null = part.values->IsNull(row);
      const std::string_view text = is_null ? "" : part.values->GetView(row);
      all_empty &= text.empty();
      put(part.label);
      put(text.empty() ? (is_null ? kNullPart : kEmptyPart) : text);
      if (part.needs_checks)
        ARROW_RETURN_NOT_OK(AtRow(CheckKeyPart(fields, &part - parts.data(), text), row));
    }
    if (all_empty) return MissingKey(absl::StrJoin(fields, "`, `"), texts[0]->IsNull(row), row);
    keys.offsets.push_back(static_cast<int32_t>(to - keys.bytes.data()));
  }
  keys.bytes.resize(keys.offsets.back());
  keys.bytes.shrink_to_fit();
  return keys.Finish();
}

}  // namespace

Result<KeyGenerator> KeyGenerator::Make(const TableConfig& config) {
  KeyGenerator self;
  self.config_ = config;
  if (std::ranges::count(config.time_partitions, true) > 0) {
    ARROW_ASSIGN_OR_RAISE(self.time_, TimePartitioner::Make(config));
  }
  return self;
}

Result<ArrayPtr> KeyGenerator::RecordKeys(const arrow::RecordBatch& rows) const {
  const std::vector<std::string>& fields = config_.key_fields;
  arrow::ArrayVector texts;
  for (const std::string& field : fields) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr values, Column(rows, field));
    ARROW_ASSIGN_OR_RAISE(texts.emplace_back(), ToJavaText(values));
  }
  if (!config_.named_keys) {
    const arrow::StringArray& keys = AsStrings(texts[0]);
    for (int64_t row = 0; row < keys.length(); ++row) {
      if (keys.IsNull(row) || keys.value_length(row) == 0) {
        return MissingKey(fields[0], keys.IsNull(row), row);
      }
    }
    return texts[0];
  }
  return NamedKeys(fields, texts);
}

Result<RowPartitions> KeyGenerator::Partitions(const arrow::RecordBatch& rows) const {
  RowPartitions result;
  result.of_row.resize(rows.num_rows());
  if (config_.partition_fields.empty()) {
    result.paths = {""};
    return result;
  }
  arrow::ArrayVector texts;
  for (size_t i = 0; i < config_.partition_fields.size(); ++i) {
    const std::string& field = config_.partition_fields[i];
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr values, Column(rows, field));
    ARROW_ASSIGN_OR_RAISE(
        texts.emplace_back(),
        At(config_.time_partitions[i] ? time_->Format(values) : ToJavaText(values),
           "the partition column `", field, "`"));
  }
  const auto text = [&](size_t field, int64_t row) {
    const arrow::StringArray& column = AsStrings(texts[field]);
    return column.IsValid(row) ? column.GetView(row) : std::string_view();
  };
  absl::flat_hash_map<std::string, int32_t> known;
  std::string joined;
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    std::string_view values = text(0, row);
    if (texts.size() > 1) {
      joined.clear();
      for (size_t i = 0; i < texts.size(); ++i) {
        absl::StrAppend(&joined, text(i, row).size(), ":", text(i, row));
      }
      values = joined;
    }
    const auto [entry, added] = known.try_emplace(values, result.paths.size());
    result.of_row[row] = entry->second;
    if (!added) continue;
    std::string& path = result.paths.emplace_back();
    for (size_t i = 0; i < texts.size(); ++i) AppendPartitionValue(config_, i, text(i, row), path);
    ARROW_RETURN_NOT_OK(AtRow(At(CheckPartitionPath(path), "the partition column `",
                                 absl::StrJoin(config_.partition_fields, "`, `"), "`"),
                              row));
  }
  return result;
}

int32_t KeyGenerator::Bucket(std::string_view key) const {
  uint32_t hash = 1;
  if (key.find(':') == std::string_view::npos || key.find(',') == std::string_view::npos) {
    hash = 31 + static_cast<uint32_t>(JavaHash(key));
    return static_cast<int32_t>((hash & INT32_MAX) % config_.buckets);
  }
  // Java parses the values back out of the key: each ends at the last comma before the next colon.
  for (size_t at = 0; at < key.size();) {
    const size_t colon = key.find(':', at);
    if (colon == std::string_view::npos) break;
    size_t end = key.size();
    for (size_t next = key.find(':', colon + 1); next != std::string_view::npos;
         next = key.find(':', next + 1)) {
      const size_t comma = key.rfind(',', next);
      if (comma == std::string_view::npos || comma < colon) continue;
      end = comma;
      break;
    }
    const std::string_view value = key.substr(colon + 1, end - colon - 1);
    if (std::ranges::count(config_.bucket_fields, key.substr(at, colon - at)) > 0) {
      hash = 31 * hash + (value == kNullPart || value == kEmptyPart ? 0 : JavaHash(value));
    }
    at = end + 1;
  }
  return static_cast<int32_t>((hash & INT32_MAX) % config_.buckets);
}

std::optional<int32_t> BucketOfFileId(std::string_view file_id) {
  const std::string_view digits = file_id.substr(0, 8);
  int32_t bucket = 0;
  if (digits.size() < 8 || !std::ranges::all_of(digits, absl::ascii_isdigit) ||
      !absl::SimpleAtoi(digits, &bucket)) {
    return std::nullopt;
  }
  return bucket;
}

}  // namespace cowl
