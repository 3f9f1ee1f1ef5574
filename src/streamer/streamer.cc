// A job from one set of properties, as Hudi's streamers take it.
#include <fnmatch.h>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>
#include <simdjson.h>

#include "base/columns.h"
#include "connectors/files/folder_source.h"
#include "connectors/kafka/kafka_rows.h"
#include "connectors/streams.h"
#include "storage/location.h"
#include "stream/job_loop.h"
#include "stream/showing_sink.h"
#include "table/variables.h"

namespace cowl {
namespace {

using enum OptionSpec::Scope;

// Under their canonical keys.
struct SortedOptions {
  Properties table;
  Properties job;
  Properties source;
  /// Those of a folder that is the source.
  Properties files;
};

constexpr std::array kFileScopes = {kFiles};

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
Result<SortedOptions> SortOptions(const Properties& given, bool is_folder, Context& context) {
  SortedOptions sorted;
  for (const auto& [key, text] : given) {
    bool any_unset = false;
    ARROW_ASSIGN_OR_RAISE(const std::string value,
                          ExpandVariables(absl::StripAsciiWhitespace(text), {}, any_unset));
    // The flag --format gives this key.
    if (const std::string own = key == option::kValueFormat ? option::kFileFormat : key;
        is_folder && IsAmong(own, kFileScopes)) {
      ARROW_ASSIGN_OR_RAISE(const Option one, ResolveOption(own, value, kFileScopes, context));
      ARROW_RETURN_NOT_OK(AddOption(one, sorted.files));
      continue;
    }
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
  if (absl::StrContains(text, '\0') || !simdjson::validate_utf8(text))
    return Status::Invalid(name, " is not UTF-8 text; save it as UTF-8");
  Properties properties =
      ParseProperties(absl::StripPrefix(text, "\xEF\xBB\xBF"), /*is_utf8=*/true);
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

bool NamesFolder(const Properties& given) {
  return std::ranges::any_of(given, [](const auto& option) {
    const OptionSpec* spec = OptionNamed(option.first);
    return spec != nullptr && spec->key == option::kSourceFolder;
  });
}

// The flags go before the file.
Result<SortedOptions> ReadOptions(const StreamerOptions& options, Context& context) {
  const Properties flags(options.properties.begin(), options.properties.end());
  // The files that the job reads are reached as its table is.
  const Properties inherited = context.remotes.For("");
  const auto share_remote_options = [&](const Properties& table) {
    Properties remote = RemoteOptionsOf(table);
    remote.insert(inherited.begin(), inherited.end());
    context.remotes.Set("", std::move(remote));
  };
  Properties remote_flags = flags;
  std::erase_if(remote_flags,
                [](const auto& flag) { return !IsAmong(flag.first, std::array{kRemote}); });
  ARROW_ASSIGN_OR_RAISE(SortedOptions sorted, SortOptions(remote_flags, false, context));
  share_remote_options(sorted.table);
  ARROW_ASSIGN_OR_RAISE(const Properties text,
                        options.properties_file.empty()
                            ? Properties()
                            : ReadPropertiesFile(options.properties_file, context));
  const bool is_folder = NamesFolder(flags) || NamesFolder(text);
  ARROW_ASSIGN_OR_RAISE(sorted, SortOptions(flags, is_folder, context));
  ARROW_ASSIGN_OR_RAISE(SortedOptions file,
                        At(SortOptions(text, is_folder, context), options.properties_file));
  sorted.table.merge(file.table);
  sorted.job.merge(file.job);
  sorted.source.merge(file.source);
  sorted.files.merge(file.files);
  share_remote_options(sorted.table);
  return sorted;
}

Result<arrow::FieldVector> ColumnsInFile(const std::string& name, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const std::string text, ReadSchemaFile(name, context));
  return At(ColumnsOfAvroSchema(text), name);
}

// Makes the table once the source has columns, and a new sink whenever it has gained some.
class StreamerSource : public Source {
 public:
  StreamerSource(std::unique_ptr<MessageSource> source, std::string path, SortedOptions options)
      : source_(std::move(source)), path_(std::move(path)), options_(std::move(options)) {}

  Status Prepare(StreamJob& job) override {
    const SourceTraits& traits = source_->traits();
    if (fed_ && fed_->Equals(*traits.schema)) return Status::OK();
    // This sink ends the last one's upkeep, and serves until the first message has given columns.
    ARROW_RETURN_NOT_OK(
        source_->Feed(std::make_shared<ShowingSink>([](const Changes&) { return 0; })));
    arrow::FieldVector columns = traits.schema->fields();
    if (columns.empty()) return Status::OK();
    if (options_.source.contains(option::kTargetSchemaFile)) {
      ARROW_ASSIGN_OR_RAISE(
          columns, ColumnsInFile(options_.source.at(option::kTargetSchemaFile), job.context()));
    }
    ARROW_ASSIGN_OR_RAISE(const bool exists, Table::Exists(path_, {.runtime = job.runtime()}));
    if (!exists) ARROW_RETURN_NOT_OK(AddStreamerDefaults(columns, options_, job.context()));
    ARROW_ASSIGN_OR_RAISE(
        auto sink, SinkByName(job, traits, std::move(columns), path_,
                              {.properties = {options_.table.begin(), options_.table.end()}}));
    fed_ = traits.schema;
    return source_->Feed(std::move(sink));
  }

  Result<std::unique_ptr<SourceReader>> Open(StreamJob& job) override {
    ARROW_RETURN_NOT_OK(Prepare(job));
    return source_->Open(job);
  }

 private:
  const std::unique_ptr<MessageSource> source_;
  const std::string path_;
  SortedOptions options_;
  SchemaPtr fed_;
};

}  // namespace

Result<std::shared_ptr<Stream>> Stream::FromProperties(const StreamerOptions& options) {
  ARROW_ASSIGN_OR_RAISE(auto job, StreamJob::Make(options.runtime, {.drain = options.drain}));
  Context& context = job->runtime()->context();
  ARROW_ASSIGN_OR_RAISE(SortedOptions sorted, ReadOptions(options, context));
  ApplyStreamOptions(sorted.job, job->options());

  const bool has_schema = sorted.source.contains(option::kSchemaFile) ||
                          !FormatOption(sorted.source, false, ".schema",
                                        FormatOption(sorted.source, false, ".avro-schema"))
                               .empty();
  const TableOptions opening{.runtime = job->runtime()};
  ARROW_ASSIGN_OR_RAISE(const auto store, TableStore::Make(options.table_path, opening));
  ARROW_ASSIGN_OR_RAISE(const bool exists, store->Exists());
  if (!exists && !has_schema) sorted.table.emplace(option::kEvolves, "true");
  Properties settings = sorted.table;
  arrow::FieldVector columns;
  if (exists) {
    ARROW_ASSIGN_OR_RAISE(const auto table, Table::Open(options.table_path, opening));
    ARROW_ASSIGN_OR_RAISE(const SchemaPtr stored, table->ReadSchema());
    if (!has_schema) columns = stored->fields();
    settings.merge(Properties(table->store()->opened.all));
  }
  const bool evolves =
      !has_schema && (columns.empty() || GetOr(settings, option::kEvolves) == "true");

  std::unique_ptr<MessageSource> source;
  if (sorted.files.contains(option::kSourceFolder)) {
    if (has_schema) {
      ARROW_ASSIGN_OR_RAISE(columns,
                            ColumnsInFile(GetOr(sorted.source, option::kSchemaFile), context));
    }
    InputFiles::Options reading;
    reading.FollowTable(settings);
    ARROW_ASSIGN_OR_RAISE(source,
                          MakeFolderSource({.columns = columns,
                                            .options = sorted.files,
                                            .location = sorted.files.at(option::kSourceFolder)},
                                           std::move(reading), evolves, job->runtime()));
  } else {
    const std::string format = GetOr(sorted.source, option::kValueFormat, "json");
    const bool has_schemas =
        format == "json" || format.ends_with("confluent") || IsDebezium(format);
    ARROW_ASSIGN_OR_RAISE(source, MakeKafkaSource({.columns = columns,
                                                   .options = sorted.source,
                                                   .evolves = evolves && has_schemas},
                                                  context));
  }
  const SourceTraits traits = source->traits();
  ARROW_RETURN_NOT_OK(StartJob(
      *job,
      std::make_shared<StreamerSource>(std::move(source), options.table_path, std::move(sorted)),
      traits, store->path()));
  return job;
}

}  // namespace cowl
