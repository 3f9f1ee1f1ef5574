#include <iostream>

#include <absl/strings/str_format.h>
#include <arrow/record_batch.h>

#include "cli/commands.h"
#include "cli/status_server.h"
#include "cowl/mirror.h"

namespace cowl::cli {
namespace {

struct MirrorArguments {
  MirrorOptions options;
  OutputFormat format = OutputFormat::kTable;
  std::string http;
  bool dry_run = false;
  bool repair = false;
};

arrow::Status PrintRows(const arrow::Result<std::shared_ptr<arrow::RecordBatch>>& rows,
                        const MirrorArguments& arguments) {
  ARROW_RETURN_NOT_OK(rows);
  ARROW_ASSIGN_OR_RAISE(const auto session, Session::Make({arguments.options.runtime}));
  return session->Print(*rows, arguments.format, std::cout);
}

arrow::Status PrintEffects(const arrow::Result<Effects>& effects,
                           const MirrorArguments& arguments) {
  ARROW_RETURN_NOT_OK(effects);
  return PrintRows(ToRows(*effects), arguments);
}

arrow::Status RunMirror(const MirrorArguments& arguments, Environment& environment) {
  if (arguments.dry_run) {
    ARROW_ASSIGN_OR_RAISE(const MirrorPreview preview, PreviewMirror(arguments.options));
    ARROW_RETURN_NOT_OK(PrintRows(preview.tables, arguments));
    ARROW_RETURN_NOT_OK(preview.check);
    environment.console.Log(
        "info",
        "dry run: the server's settings and the user's grants will do; nothing was changed");
    return arrow::Status::OK();
  }
  ARROW_ASSIGN_OR_RAISE(const auto server, ServeStatus(arguments.http, environment));
  ARROW_ASSIGN_OR_RAISE(const auto stream, StartMirror(arguments.options));
  environment.console.Log("info", absl::StrFormat("mirroring %s to %s", stream->status().source,
                                                  stream->status().table));
  ARROW_RETURN_NOT_OK(stream->Wait());
  const StreamStatus status = stream->status();
  environment.console.Log(
      "info", absl::StrFormat("committed %d rows in %d commits; %d were rejected", status.rows,
                              status.commits, status.rejected_messages));
  return arrow::Status::OK();
}

arrow::Status RunDiff(const MirrorArguments& arguments, Environment& environment) {
  ARROW_ASSIGN_OR_RAISE(const MirrorDifferences found,
                        DiffMirror(arguments.options, arguments.repair));
  const int64_t count = found.rows->num_rows();
  if (count > 0) ARROW_RETURN_NOT_OK(PrintRows(found.rows, arguments));
  for (const auto& [table, counts] : found.summaries)
    environment.console.Log("info", absl::StrFormat("%s: %s", table, counts));
  const std::string summary = absl::StrFormat(
      "compared %d rows of %d tables: %s", found.rows_compared, found.tables_compared,
      count == 0
          ? "no difference"
          : absl::StrFormat("%d differ, and %d were repaired", count, count - found.unrepaired));
  if (found.unrepaired > 0)
    return arrow::Status::Invalid(summary,
                                  arguments.repair ? "" : "; --repair rewrites those with a key");
  environment.console.Log("info", summary);
  return arrow::Status::OK();
}

void AddSourceAndLake(CLI::App& parser, MirrorArguments& arguments) {
  MirrorOptions& options = arguments.options;
  parser.add_option("SOURCE_URL", options.url,
                    "mysql://USER@HOST:PORT/DB or postgresql://USER@HOST:PORT/DB");
  parser.add_option("LAKE", options.lake, "The folder or URI that holds the tables");
  // An empty one, as from a variable that is not set, must not come to mean all.
  parser
      .add_option("--tables", options.tables,
                  "Names, globs or regular expressions, parted by commas")
      ->check([](const std::string& text) { return text.empty() ? "it is empty" : ""; });
  parser.add_option("--config", options.config_file,
                    "A Flink CDC pipeline file, which may name the source and the lake");
  AddPairs(parser, "-o,--option", options.properties, "An option of Hudi or of the database");
  AddOutputFormat(parser, arguments.format);
  parser.parse_complete_callback([&parser, &options] {
    if (parser.get_subcommands().empty() && options.config_file.empty() && options.lake.empty())
      throw CLI::RequiredError(options.url.empty() ? "SOURCE_URL" : "LAKE");
  });
}

void AddShorthand(CLI::App& parser, const char* flag, const char* key, const char* description,
                  MirrorOptions& options) {
  parser.add_option_function<std::string>(
      flag, [&options, key](const std::string& value) { options.properties[key] = value; },
      description);
}

void AddSnapshotOptions(CLI::App& parser, MirrorOptions& options) {
  parser.add_option("--snapshot-from", options.snapshot_from,
                    "A replica to read tables from, as HOST:PORT or a URL");
  AddShorthand(parser, "--snapshot-connections", "scan.snapshot.connections",
               "By default one a thread, up to 4", options);
  parser.add_option("--snapshot-rate", options.snapshot_rate, "At most this many rows a second")
      ->check(CLI::PositiveNumber);
}

void AddRejectPath(CLI::App& parser, MirrorOptions& options) {
  AddShorthand(parser, "--reject-path", "cowl.reject.path",
               "A folder for rows that cannot be stored; without one they are errors", options);
}

void AddRunOptions(CLI::App& parser, MirrorArguments& arguments) {
  using enum SchemaChange;
  MirrorOptions& options = arguments.options;
  AddShorthand(parser, "--interval", "execution.checkpointing.interval",
               "Between commits; 1s on disk, and 60s on remote storage", options);
  parser.add_option("--catalog", options.catalog,
                    "A metastore's thrift://HOST:PORT, to register the tables in");
  parser.add_flag_callback(
      "--iceberg", [&options] { options.properties["cowl.iceberg.enabled"] = "true"; },
      "Keep an Iceberg view of each table, for engines that do not merge Hudi's logs");
  parser.add_flag("--dry-run", arguments.dry_run,
                  "Show the tables, types, keys and the check; change nothing");
  AddChoice<SchemaChange>(parser, "--schema-change", options.schema_change,
                          {{"evolve", kEvolve}, {"lenient", kLenient}, {"exception", kException}},
                          "By default the pipeline file's, or evolve");
  AddChoice<bool>(parser, "--on-table-error", options.pauses_tables,
                  {{"stop", false}, {"pause", true}},
                  "Stop the job, or pause that table (the default)");
  AddChoice<bool>(parser, "--on-lost-position", options.resyncs_lost_tables,
                  {{"stop", false}, {"resync", true}},
                  "For a table whose log is gone: an error (the default), or a new snapshot");
  parser.add_option("--start-from", options.start_from,
                    "gtid:SET, timestamp:TIME or slot:NAME, for a first run without snapshots");
  parser.add_option("--text", options.text_columns, "TABLE.COLUMN, to be stored as text")
      ->delimiter(',')
      ->allow_extra_args(false);
  AddShorthand(
      parser, "--audit", "cowl.audit",
      "The percent of one connection's time for comparing and repairing, or off; 1 by default",
      options);
  AddRejectPath(parser, options);
  AddSnapshotOptions(parser, options);
  AddStreamFlags(parser, options.drain, arguments.http);
}

}  // namespace

Command AddMirrorCommand(CLI::App& app) {
  const auto arguments = std::make_shared<MirrorArguments>();
  CLI::App& parser = *app.add_subcommand(
      "mirror", "Keep a lake in step with a whole MySQL or PostgreSQL database");
  parser.require_subcommand(0, 1);
  CLI::App* status =
      parser.add_subcommand("status", "Each table's phase, rows, lag and last error");
  CLI::App* resync =
      parser.add_subcommand("resync", "Read tables anew, while readers see the old rows");
  CLI::App* drop =
      parser.add_subcommand("drop", "Retire the slot and the publication; the tables stay");
  for (CLI::App* one : {&parser, status, resync, drop}) AddSourceAndLake(*one, *arguments);
  AddRunOptions(parser, *arguments);
  AddSnapshotOptions(*resync, arguments->options);
  AddRejectPath(*resync, arguments->options);
  return {&parser, [=](Environment& environment) {
            const MirrorOptions& options = arguments->options;
            arguments->options.runtime = environment.runtime;
            if (status->parsed()) return PrintRows(ReadMirrorStatus(options), *arguments);
            if (!resync->parsed() && !drop->parsed()) return RunMirror(*arguments, environment);
            // Or `cowl mirror --dry-run drop ...` would drop.
            if (arguments->dry_run) return arrow::Status::Invalid("--dry-run is only for a start");
            return PrintEffects(resync->parsed() ? ResyncMirror(options) : DropMirror(options),
                                *arguments);
          }};
}

Command AddDiffCommand(CLI::App& app) {
  const auto arguments = std::make_shared<MirrorArguments>();
  CLI::App& parser =
      *app.add_subcommand("diff", "List the keys in which a mirror's lake and its database differ");
  AddSourceAndLake(parser, *arguments);
  AddSnapshotOptions(parser, arguments->options);
  parser.add_flag("--repair", arguments->repair, "Rewrite those rows from the database");
  return {&parser, [arguments](Environment& environment) {
            arguments->options.runtime = environment.runtime;
            return RunDiff(*arguments, environment);
          }};
}

}  // namespace cowl::cli
