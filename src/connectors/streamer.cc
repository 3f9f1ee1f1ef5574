// A job from one set of properties, as Hudi's streamers take it.
#include <fnmatch.h>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>

#include "base/columns.h"
#include "connectors/kafka/kafka_rows.h"
#include "connectors/streams.h"
#include "storage/location.h"
#include "table/variables.h"

namespace cowl {
namespace {

using enum OptionSpec::Scope;

// Under their canonical keys.
struct SortedOptions {
  Properties table;
  Properties job;
  Properties source;
};

bool IsAmong(const std::string& key, OptionScopes scopes) {
  const auto matches = [&](std::string_view name) {
    return fnmatch(std::string(name).c_str(), key.c_str(), FNM_CASEFOLD) == 0;
  };
  return std::ranges::any_of(AllOptions(), [&](const OptionSpec& spec) {
    return std::ranges::count(scopes, spec.scope) > 0 &&
           (matches(spec.key) || std::ranges::any_of(spec.aliases, matches));
  });
}

// What is not Hudi's or the source's is the Kafka client's.
Result<SortedOptions> SortOptions(const Properties& given, Context& context) {
  SortedOptions sorted;
  for (const auto& [key, text] : given) {
    bool any_unset = false;
    ARROW_ASSIGN_OR_RAISE(const std::string value,
                          ExpandVariables(absl::StripAsciiWhitespace(text), {}, any_unset));
    const bool is_sources = IsAmong(key, kKafkaScopes) && !IsAmong(key, kHudiScopes);
    const bool is_sinks =
        !is_sources && (IsAmong(key, kHudiScopes) || absl::StartsWithIgnoreCase(key, "hoodie."));
    ARROW_ASSIGN_OR_RAISE(const Option one,
                          is_sinks ? ResolveOption(key, value, kHudiScopes, context)
                                   : ResolveOption(is_sources ? key : "properties." + key, value,
                                                   kKafkaScopes, context));
    ARROW_RETURN_NOT_OK(AddOption(one, !is_sinks                       ? sorted.source
                                       : one.spec->scope == kStatement ? sorted.job
                                                                       : sorted.table));
  }
  return sorted;
}

Result<Properties> ReadPropertiesFile(const std::string& name, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const std::string text, ReadLocated(name, context));
  if (absl::StrContains(text, '\0'))
    return Status::Invalid(name, " has NUL bytes, as UTF-16 does; save it as UTF-8");
  Properties properties = ParseProperties(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  for (const auto& [key, value] : properties) {
    if (value.find('=', value.find("hoodie.")) == std::string::npos) continue;
    return Status::Invalid(name, ": the value of ", key,
                           " holds other properties; put each on a line of its own");
  }
  return properties;
}

std::string ProcessZone() {
  const char* name = std::getenv("TZ");
  if (name != nullptr && *name != '\0') return std::string(absl::StripPrefix(name, ":"));
  return std::string(std::chrono::current_zone()->name());
}

// What Flink's streamer assumes for a new table.
Status AddStreamerDefaults(const arrow::FieldVector& columns, SortedOptions& options,
                           Context& context) {
  using namespace option;
  Properties& table = options.table;
  for (const auto& [key, column] :
       {std::pair(kKey, "uuid"), {kOrdering, "ts"}, {kPartition, "partitionpath"}}) {
    const bool applies =
        FindField(columns, column) >= 0 && (key != kOrdering || !GetOr(table, kKey).empty());
    if (applies && table.emplace(key, column).second)
      context.Notice(std::string(key) + " is not given, so it is " + column + ", as in Flink");
  }
  if (GetOr(table, kKey).empty() && GetOr(options.job, kWriteOperation, "upsert") == "upsert")
    return Status::Invalid(
        "the table needs --record-key-field or, if rows are only ever added, --op INSERT");
  if (GetOr(options.job, kGlobalIndex) == "true") table.emplace(kIndex, "GLOBAL_SIMPLE");
  if (table.contains(kTimeOutput) && !table.contains(kTimeZone) &&
      !table.contains(kTimeOutputZone)) {
    table[kTimeOutputZone] = ProcessZone();
    table.emplace(kTimeInputZone, ProcessZone());
    context.Notice("the partitions' times are in this process's zone, " + ProcessZone() +
                   ", which the table keeps");
  }
  return Status::OK();
}

}  // namespace

Result<std::shared_ptr<Stream>> Stream::FromProperties(const StreamerOptions& options) {
  ARROW_ASSIGN_OR_RAISE(auto job, StreamJob::Make(options.runtime, {.drain = options.drain}));
  Context& context = job->runtime()->context();
  ARROW_ASSIGN_OR_RAISE(
      SortedOptions sorted,
      SortOptions({options.properties.begin(), options.properties.end()}, context));
  // The files that the job reads are reached as its table is.
  const Properties inherited = context.remotes.For("");
  const auto share_remote_options = [&] {
    Properties remote = RemoteOptionsOf(sorted.table);
    remote.insert(inherited.begin(), inherited.end());
    context.remotes.Set("", std::move(remote));
  };
  share_remote_options();
  if (!options.properties_file.empty()) {
    ARROW_ASSIGN_OR_RAISE(const Properties text,
                          ReadPropertiesFile(options.properties_file, context));
    ARROW_ASSIGN_OR_RAISE(SortedOptions file,
                          At(SortOptions(text, context), options.properties_file));
    sorted.table.merge(file.table);
    sorted.job.merge(file.job);
    sorted.source.merge(file.source);
    share_remote_options();
  }
  ApplyStreamOptions(sorted.job, job->options());

  ARROW_ASSIGN_OR_RAISE(const bool exists,
                        Table::Exists(options.table_path, {.runtime = job->runtime()}));
  KafkaTable topics{.options = sorted.source};
  const bool has_schema = sorted.source.contains(option::kSchemaFile) ||
                          !FormatOption(sorted.source, false, ".schema",
                                        FormatOption(sorted.source, false, ".avro-schema"))
                               .empty();
  if (exists && !has_schema) {
    ARROW_ASSIGN_OR_RAISE(const auto table,
                          Table::Open(options.table_path, {.runtime = job->runtime()}));
    ARROW_ASSIGN_OR_RAISE(const SchemaPtr stored, table->ReadSchema());
    topics.columns = stored->fields();
  }
  ARROW_ASSIGN_OR_RAISE(auto source, MakeKafkaSource(topics, context));
  arrow::FieldVector columns = source->traits().schema->fields();
  if (sorted.source.contains(option::kTargetSchemaFile)) {
    const std::string& name = sorted.source.at(option::kTargetSchemaFile);
    ARROW_ASSIGN_OR_RAISE(const std::string text, ReadSchemaFile(name, context));
    ARROW_ASSIGN_OR_RAISE(columns, At(ColumnsOfAvroSchema(text), name));
  }
  if (!exists) ARROW_RETURN_NOT_OK(AddStreamerDefaults(columns, sorted, context));
  ARROW_RETURN_NOT_OK(StartByName(*job, std::move(source), std::move(columns), options.table_path,
                                  {.properties = {sorted.table.begin(), sorted.table.end()}}));
  return job;
}

}  // namespace cowl
