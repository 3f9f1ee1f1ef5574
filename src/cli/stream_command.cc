#include <absl/strings/str_format.h>

#include "cli/commands.h"
#include "cli/status_server.h"
#include "cowl/stream.h"

namespace cowl::cli {
namespace {

struct StreamerFlag {
  const char* names;
  /// The option that it sets. Null for one that has no effect.
  const char* key;
  /// Null for those of the Flink streamer that the help leaves out.
  const char* help = nullptr;
  /// Its value may be left out, and is then `true`.
  bool is_switch = false;
};

constexpr auto kStreamerFlags = std::to_array<StreamerFlag>({
    {"--kafka-topic", "topic", "One or more, parted by commas"},
    {"--kafka-bootstrap-servers", "bootstrap.servers", "HOST:PORT, ..."},
    {"--kafka-group-id", "group.id", "A consumer group that is told the offsets"},
    {"--source-path", "hoodie.streamer.source.dfs.root",
     "A folder of files to follow, in place of a topic"},
    {"--target-table", "hoodie.table.name", "The table's name"},
    {"--table-type", "hoodie.table.type", "COPY_ON_WRITE (the default) or MERGE_ON_READ"},
    {"--source-avro-schema-path", "avro.schema.file", "An .avsc file of the messages' columns"},
    {"--source-avro-schema", "source.avro-schema"},
    {"--format", "value.format", "The messages' format; json by default"},
    {"--record-key-field", "hoodie.table.recordkey.fields", "The key's columns; uuid by default"},
    {"--source-ordering-field,--source-ordering-fields", "hoodie.table.ordering.fields",
     "The column whose greatest value wins; ts by default"},
    {"--partition-path-field", "hoodie.table.partition.fields",
     "The partition columns; partitionpath by default"},
    {"--op", "write.operation", "UPSERT (the default), INSERT or BULK_INSERT"},
    {"--checkpoint-interval,--interval", "execution.checkpointing.interval",
     "Between commits, in milliseconds or as 3s; 5s by default"},
    {"--write-rate-limit", "write.rate.limit", "Messages a second"},
    {"--reject-path", "cowl.reject.path",
     "A folder for bad messages; without one they stop the job"},
    {"--keygen-class", "hoodie.table.keygenerator.class"},
    {"--keygen-type", "hoodie.table.keygenerator.type"},
    {"--payload-class", "payload.class"},
    {"--index-type", "index.type"},
    {"--bucket-num", "hoodie.bucket.index.num.buckets"},
    {"--index-global-enabled", "index.global.enabled", nullptr, true},
    {"--hive-style-partitioning", "hoodie.datasource.write.hive_style_partitioning", nullptr, true},
    {"--write-partition-url-encode", "hoodie.datasource.write.partitionpath.urlencode", nullptr,
     true},
    {"--write-precombine,--filter-dupes", "write.precombine", nullptr, true},
    {"--commit-on-errors", "write.ignore.failed", nullptr, true},
    {"--hive-sync-enable", "hive_sync.enable", nullptr, true},
    {"--hive-sync-db", "hive_sync.db"},
    {"--hive-sync-table", "hive_sync.table"},
    {"--hive-sync-mode", "hive_sync.mode"},
    {"--hive-sync-metastore-uris", "hive_sync.metastore.uris"},
    {"--hive-sync-partition-fields", "hive_sync.partition_fields"},
    {"--hive-sync-partition-extractor-class", "hive_sync.partition_extractor_class"},
    {"--hive-sync-auto-create-db", "hive_sync.auto_create_db", nullptr, true},
    {"--hive-sync-skip-ro-suffix", "hive_sync.skip_ro_suffix", nullptr, true},
    {"--hive-sync-support-timestamp", "hive_sync.support_timestamp", nullptr, true},
    {"--compaction-async-enabled", "compaction.async.enabled", nullptr, true},
    {"--compaction-trigger-strategy", "compaction.trigger.strategy"},
    {"--compaction-delta-commits", "compaction.delta_commits"},
    {"--compaction-delta-seconds", "compaction.delta_seconds"},
    {"--clean-async-enabled", "clean.async.enabled", nullptr, true},
    {"--clean-policy", "clean.policy"},
    {"--clean-retain-commits", "clean.retain_commits"},
    {"--clean-retain-hours", "clean.retain_hours"},
    {"--clean-retain-file-versions", "clean.retain_file_versions"},
    {"--archive-min-commits", "archive.min_commits"},
    {"--archive-max-commits", "archive.max_commits"},
    {"--flink-checkpoint-path,--flink-state-backend-type,--instant-retry-times,--instant-retry-"
     "interval,"
     "--source-class,--schemaprovider-class,--write-task-num,--write-task-max-size,--write-batch-"
     "size,--write-merge-max-memory,--bucket-"
     "assign-num,"
     "--index-bootstrap-num,--index-state-ttl,--compaction-tasks,--compaction-max-memory,--"
     "compaction-target-io,--hive-sync-jdbc-url,--hive-sync-username,--hive-sync-password,--hive-"
     "sync-use-jdbc",
     nullptr},
});

struct StreamArguments {
  StreamerOptions streamer;
  std::map<std::string, std::string> flags;
  bool has_idle_flags = false;
  std::string http;
};

arrow::Status RunStream(StreamArguments& arguments, Environment& environment) {
  if (arguments.has_idle_flags) {
    environment.console.Log(
        "notice",
        "the flags for classes, checkpoints, tasks, memory and JDBC have no effect; "
        "the table holds the position");
  }
  ARROW_ASSIGN_OR_RAISE(const auto server, ServeStatus(arguments.http, environment));
  for (const auto& [key, value] : arguments.flags) arguments.streamer.properties[key] = value;
  arguments.streamer.runtime = environment.runtime;
  ARROW_ASSIGN_OR_RAISE(const auto stream, Stream::FromProperties(arguments.streamer));
  environment.console.Log(
      "info", absl::StrFormat("writing %s to %s", stream->status().source, stream->status().table));
  ARROW_RETURN_NOT_OK(stream->Wait());
  const StreamStatus status = stream->status();
  environment.console.Log(
      "info",
      absl::StrFormat(
          "committed %d rows of %d messages in %d commits; %d were rejected, and %d held no row",
          status.rows, status.messages, status.commits, status.rejected_messages,
          status.empty_messages));
  return arrow::Status::OK();
}

}  // namespace

Command AddStreamCommand(CLI::App& app) {
  const auto arguments = std::make_shared<StreamArguments>();
  StreamerOptions& streamer = arguments->streamer;
  CLI::App& parser = *app.add_subcommand(
      "stream",
      "Keep a table in step with Kafka or a folder; takes the flags of Hudi's Flink streamer");
  parser
      .add_option("--target-base-path", streamer.table_path,
                  "The table's folder; it is created at the start")
      ->required();
  parser.add_option("--props", streamer.properties_file,
                    "A file of Hudi's and Kafka's options; flags override it");
  for (const StreamerFlag& flag : kStreamerFlags) {
    const auto set = [&given = *arguments, &flag](const std::string& value) {
      given.has_idle_flags |= flag.key == nullptr;
      if (flag.key != nullptr)
        given.flags[flag.key] = flag.is_switch && value.empty() ? "true" : value;
    };
    CLI::Option* option = parser.add_option_function<std::string>(
        flag.names, set, flag.help != nullptr ? flag.help : "");
    if (flag.is_switch) option->expected(0, 1);
    if (flag.key == nullptr) option->take_last();
    if (flag.help == nullptr) option->group("");
  }
  AddPairs(parser, "-o,--option,--hoodie-conf", streamer.properties,
           "An option of Hudi or of Kafka");
  parser.add_flag("--continuous")->group("");
  parser.add_option("--transformer-class")
      ->check(CLI::IsMember({"org.apache.hudi.utilities.transform.AWSDmsTransformer"}))
      ->group("");
  AddStreamFlags(parser, streamer.drain, arguments->http);
  return {&parser,
          [arguments](Environment& environment) { return RunStream(*arguments, environment); }};
}

void AddStreamFlags(CLI::App& parser, bool& drain, std::string& http) {
  parser.add_flag("--drain", drain,
                  "End each stream once it has committed what its source held at the start");
  parser.add_option("--http", http, "Serve a status page, /metrics, /healthz and /readyz")
      ->type_name("HOST:PORT");
}

}  // namespace cowl::cli
