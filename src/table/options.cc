#include "table/options.h"

#include <algorithm>
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

namespace cowl {
namespace {

using namespace option;

// clang-format off
const std::vector<OptionSpec>& Specs() {
  using enum OptionSpec::Kind;
  using enum OptionSpec::Scope;
  static const std::vector<std::string_view> flag = {"true", "false"};
  static const std::vector<OptionSpec> specs = {
      {kName, kText, kFixed, {"hoodie.datasource.write.table.name"}},
      {kDatabase, kText, kFixed},
      {kType, kChoice, kFixed, {"hoodie.datasource.write.table.type", "table.type", "type"},
       {"COPY_ON_WRITE|cow", "MERGE_ON_READ|mor"}},
      {kVersion, kChoice, kFixed, {"hoodie.write.table.version", "write.table.version"},
       {"6", "8", "9"}},
      {kTimelineZone, kChoice, kFixed, {}, {"UTC", "LOCAL"}},
      {kKey, kColumns, kFixed, {"hoodie.datasource.write.recordkey.field", "primaryKey"}},
      {kOrdering, kColumns, kFixed,
       {"hoodie.table.precombine.field", "hoodie.datasource.write.precombine.field",
        "hoodie.payload.ordering.field", "precombine.field", "write.precombine.field",
        "ordering.fields", "preCombineField", "orderingFields"}},
      {kPartition, kColumns, kFixed, {"hoodie.datasource.write.partitionpath.field"}},
      {kMergeMode, kChoice, kFixed, {"hoodie.write.record.merge.mode", "write.merge.mode"},
       {"EVENT_TIME_ORDERING", "COMMIT_TIME_ORDERING"}},
      {kPayload, kChoice, kFixed,
       {"hoodie.datasource.write.payload.class", "payload.class", "write.payload.class"},
       {"DefaultHoodieRecordPayload|EventTimeAvroPayload", "OverwriteWithLatestAvroPayload"}},
      {kKeyGenerator, kChoice, kFixed,
       {"hoodie.table.keygenerator.class", "hoodie.datasource.write.keygenerator.class",
        "hoodie.datasource.write.keygenerator.type"},
       {"SIMPLE|SIMPLE_AVRO|SimpleKeyGenerator|SimpleAvroKeyGenerator",
        "COMPLEX|COMPLEX_AVRO|ComplexKeyGenerator|ComplexAvroKeyGenerator",
        "NON_PARTITION|NON_PARTITION_AVRO|NonpartitionedKeyGenerator|NonpartitionedAvroKeyGenerator",
        "TIMESTAMP|TIMESTAMP_AVRO|TimestampBasedKeyGenerator|TimestampBasedAvroKeyGenerator",
        "CUSTOM|CUSTOM_AVRO|CustomKeyGenerator|CustomAvroKeyGenerator"}},
      {kBareComplexKey, kChoice, kFixed, {}, flag},
      {kHiveStyle, kChoice, kFixed, {}, flag},
      {kUrlEncode, kChoice, kFixed, {}, flag},
      {kTimeType, kChoice, kFixed, {"hoodie.deltastreamer.keygen.timebased.timestamp.type"},
       {"UNIX_TIMESTAMP", "EPOCHMILLISECONDS", "EPOCHMICROSECONDS", "SCALAR", "DATE_STRING",
        "MIXED"}},
      {kTimeUnit, kChoice, kFixed,
       {"hoodie.deltastreamer.keygen.timebased.timestamp.scalar.time.unit"},
       {"DAYS", "HOURS", "MINUTES", "SECONDS", "MILLISECONDS", "MICROSECONDS", "NANOSECONDS"}},
      {kTimeInput, kText, kFixed, {"hoodie.deltastreamer.keygen.timebased.input.dateformat"}},
      {kTimeOutput, kText, kFixed, {"hoodie.deltastreamer.keygen.timebased.output.dateformat"}},
      {kTimeZone, kText, kFixed, {"hoodie.deltastreamer.keygen.timebased.timezone"}},
      {kTimeInputZone, kText, kFixed, {"hoodie.deltastreamer.keygen.timebased.input.timezone"}},
      {kTimeOutputZone, kText, kFixed, {"hoodie.deltastreamer.keygen.timebased.output.timezone"}},
      {kIndex, kChoice, kFixed, {"index.type"},
       {"SIMPLE|BLOOM|PARTITIONED_RECORD_INDEX|RECORD_LEVEL_INDEX",
        "GLOBAL_SIMPLE|GLOBAL_BLOOM|RECORD_INDEX|GLOBAL_RECORD_LEVEL_INDEX|FLINK_STATE|INMEMORY",
        "BUCKET"}},
      {kBuckets, kNumber, kFixed},
      {kBucketFields, kColumns, kFixed},
      {kMaxFileSize, kNumber, kEachRun},
      {kSmallFileLimit, kNumber, kEachRun},
      {kClusterSmallLimit, kNumber, kRemembered},
      {kCodec, kChoice, kEachRun, {}, {"zstd", "snappy", "gzip", "uncompressed|none"}},
      {kLogFormat, kChoice, kEachRun, {}, {"avro", "parquet"}},
      {kDuplicates, kChoice, kEachRun, {}, {"none", "drop", "fail"}},
      {kInsertMode, kChoice, kEachRun, {}, {"upsert", "strict", "non-strict"}},
      {kNullForMissing, kChoice, kEachRun, {}, flag},
      {kCompactInline, kChoice, kRemembered, {}, flag},
      {kCompactAsync, kChoice, kRemembered, {"hoodie.datasource.compaction.async.enable"}, flag},
      {kCompactSchedule, kChoice, kRemembered, {}, flag},
      {kCompactTrigger, kChoice, kRemembered, {"compaction.trigger.strategy"},
       {"NUM_COMMITS", "NUM_COMMITS_AFTER_LAST_REQUEST", "TIME_ELAPSED", "NUM_AND_TIME",
        "NUM_OR_TIME"}},
      {kCompactCommits, kNumber, kRemembered, {"compaction.delta_commits"}},
      {kCompactSeconds, kNumber, kRemembered, {"compaction.delta_seconds"}},
      {kAutoClean, kChoice, kRemembered, {"clean.async.enabled"}, flag},
      {kCleanPolicy, kChoice, kRemembered, {"hoodie.cleaner.policy", "clean.policy"},
       {"KEEP_LATEST_COMMITS", "KEEP_LATEST_FILE_VERSIONS", "KEEP_LATEST_BY_HOURS"}},
      {kRetainCommits, kNumber, kRemembered,
       {"hoodie.cleaner.commits.retained", "clean.retain_commits"}},
      {kRetainVersions, kNumber, kRemembered,
       {"hoodie.cleaner.fileversions.retained", "clean.retain_file_versions"}},
      {kRetainHours, kNumber, kRemembered, {"hoodie.cleaner.hours.retained", "clean.retain_hours"}},
      {kAutoArchive, kChoice, kRemembered, {}, flag},
      {kKeepMin, kNumber, kRemembered, {"archive.min_commits"}},
      {kKeepMax, kNumber, kRemembered, {"archive.max_commits"}},
      {kClusterInline, kChoice, kRemembered,
       {"hoodie.clustering.async.enabled", "clustering.async.enabled"}, flag},
      {kClusterCommits, kNumber, kRemembered,
       {"hoodie.clustering.async.max.commits", "clustering.delta_commits"}},
      {kClusterSort, kColumns, kRemembered, {"clustering.plan.strategy.sort.columns"}},
      {kLockPath, kText, kRemembered},
      {kLockExpiry, kNumber, kRemembered},
      {kLockWait, kNumber, kEachRun},
      {kConflictRetries, kNumber, kEachRun},
  };
  return specs;
}

// Java's settings for what Cowl has no need of. With a value, only that value is harmless.
constexpr std::pair<std::string_view, std::string_view> kNoEffect[] = {
    {"hoodie.upsert.shuffle.parallelism", ""}, {"hoodie.insert.shuffle.parallelism", ""},
    {"hoodie.bulkinsert.shuffle.parallelism", ""}, {"hoodie.delete.shuffle.parallelism", ""},
    {"write.tasks", ""}, {"read.tasks", ""}, {"compaction.tasks", ""},
    {"hoodie.embed.timeline.server", ""}, {"hoodie.metadata.enable", ""},
    {"hoodie.write.auto.upgrade", ""}, {"hoodie.write.complex.keygen.validation.enable", ""},
    {"hoodie.write.concurrency.mode", ""}, {"hoodie.cleaner.policy.failed.writes", ""},
    {"hoodie.clean.failed.writes.policy", ""}, {"hoodie.clean.async", ""},
    {"hoodie.write.lock.provider",
     "org.apache.hudi.client.transaction.lock.FileSystemBasedLockProvider"},
    {"hoodie.index.bucket.engine", "SIMPLE"}, {"hoodie.populate.meta.fields", "true"},
    {"hoodie.table.base.file.format", "PARQUET"}, {"hoodie.table.cdc.enabled", "false"},
    {"hoodie.datasource.write.drop.partition.columns", "false"},
    {"hoodie.simple.index.update.partition.path", "true"},
    {"hoodie.bloom.index.update.partition.path", "true"},
    {"hoodie.record.index.update.partition.path", "true"},
};
// clang-format on

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a.substr(0, 200)) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

Result<const OptionSpec*> FindSpec(std::string_view key) {
  std::pair<size_t, std::string_view> nearest = {key.size() / 4 + 1, ""};
  for (const OptionSpec& spec : Specs()) {
    std::vector<std::string_view> names = spec.aliases;
    names.push_back(spec.key);
    for (const std::string_view name : names) {
      if (absl::EqualsIgnoreCase(name, key)) return &spec;
      nearest = std::min(nearest, {EditDistance(key, name), name});
    }
  }
  if (nearest.second.empty()) {
    return Status::Invalid("the option ", key, " is not supported; docs/options.md lists them");
  }
  return Status::Invalid("the option ", key, " is not supported; did you mean ", nearest.second,
                         "?");
}

std::optional<std::string> FindChoice(const OptionSpec& spec, std::string_view value) {
  if (value.starts_with("org.apache.hudi.")) value.remove_prefix(value.rfind('.') + 1);
  for (const std::string_view choice : spec.choices) {
    for (const std::string_view spelling : absl::StrSplit(choice, '|')) {
      if (!absl::EqualsIgnoreCase(spelling, value)) continue;
      return std::string(choice.substr(0, choice.find('|')));
    }
  }
  return std::nullopt;
}

Result<std::string> Canonical(const OptionSpec& spec, std::string_view value) {
  if (spec.kind == OptionSpec::kText) return std::string(value);
  if (spec.kind == OptionSpec::kColumns) return absl::StrJoin(SplitList(value), ",");
  if (spec.kind == OptionSpec::kNumber) {
    int64_t number = 0;
    if (absl::SimpleAtoi(value, &number) && number >= 0) return std::to_string(number);
    return Status::Invalid("\"", value, "\" is not a whole number from 0 up");
  }
  if (auto choice = FindChoice(spec, absl::StripAsciiWhitespace(value))) return *choice;
  const auto first = [](std::string* out, std::string_view choice) {
    out->append(choice.substr(0, choice.find('|')));
  };
  return Status::Invalid("\"", value, "\" is not supported; use one of ",
                         absl::StrJoin(spec.choices, ", ", first));
}

}  // namespace

std::span<const OptionSpec> AllOptions() { return Specs(); }

Result<Properties> ResolveOptions(const TableOptions& options, Context& context) {
  std::vector<std::pair<std::string, std::string>> given(options.properties.begin(),
                                                         options.properties.end());
  for (const auto& [key, columns] : {std::pair(kKey, &options.key),
                                     {kOrdering, &options.ordering},
                                     {kPartition, &options.partition}}) {
    if (!columns->empty()) given.emplace_back(key, absl::StrJoin(*columns, ","));
  }
  if (options.type)
    given.emplace_back(kType, options.type == TableType::kMergeOnRead ? "mor" : "cow");

  Properties resolved;
  for (const auto& [key, value] : given) {
    const auto* idle = std::ranges::find_if(
        kNoEffect, [&](const auto& entry) { return absl::EqualsIgnoreCase(entry.first, key); });
    if (idle != std::end(kNoEffect)) {
      if (idle->second.empty()) {
        context.Notice("the option " + key + " has no effect in Cowl");
      } else if (!absl::EqualsIgnoreCase(idle->second, value)) {
        return Status::NotImplemented("the option ", key, " can only be ", idle->second);
      }
      continue;
    }
    ARROW_ASSIGN_OR_RAISE(const OptionSpec* spec, FindSpec(key));
    ARROW_ASSIGN_OR_RAISE(const std::string canonical, At(Canonical(*spec, value), key));
    const auto [entry, added] = resolved.emplace(spec->key, canonical);
    if (!added && !absl::EqualsIgnoreCase(entry->second, canonical)) {
      return Status::Invalid(spec->key, " is given twice, as \"", entry->second, "\" and as \"",
                             canonical, "\"");
    }
  }
  return resolved;
}

std::string CanonicalChoice(std::string_view key, std::string_view value) {
  const auto spec = std::ranges::find(Specs(), key, &OptionSpec::key);
  return FindChoice(*spec, value).value_or(std::string(value));
}

std::vector<std::string> SplitList(std::string_view list) {
  std::vector<std::string> items = absl::StrSplit(list, ',', absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

}  // namespace cowl
