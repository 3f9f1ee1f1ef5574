#include <filesystem>
#include <iostream>

#include <absl/strings/str_format.h>

#include "cli/commands.h"
#include "cowl/sql.h"

namespace cowl::cli {
namespace {

using arrow::Status;

struct GenerateArguments {
  int64_t rows = 0;
  int64_t seed = 0;
  int64_t batch = 0;
  int64_t base_rows = 0;
  double update_share = 0.8;
  std::string output;
  std::string format;
};

Status Generate(const GenerateArguments& arguments, Environment& environment) {
  std::string format = arguments.format;
  for (const char* known : {"csv", "parquet"}) {
    if (format.empty() && arguments.output.ends_with(std::string(".") + known)) format = known;
  }
  std::string sql = absl::StrFormat(
      "FROM generate_trips(%d, seed := %d, batch := %d, base_rows := %d, update_share := %.17g)",
      arguments.rows, arguments.seed, arguments.batch, arguments.base_rows, arguments.update_share);
  if (format == "parquet" || !arguments.output.empty()) {
    const std::string path = arguments.output.empty()
                                 ? "/dev/stdout"
                                 : std::filesystem::absolute(arguments.output).string();
    sql = absl::StrFormat("COPY (%s) TO %s (FORMAT %s)", sql, SqlLiteral(path),
                          format == "parquet" ? "parquet, COMPRESSION zstd"
                          : format == "csv"   ? "csv"
                                              : "json");
  }
  ARROW_ASSIGN_OR_RAISE(const auto session, Session::Make({environment.runtime}));
  return session->Run(sql, "generate", format == "csv" ? OutputFormat::kCsv : OutputFormat::kJsonl,
                      std::cout);
}

}  // namespace

Command AddGenerateCommand(CLI::App& app) {
  const auto arguments = std::make_shared<GenerateArguments>();
  CLI::App& parser = *app.add_subcommand("generate", "Make sample data")->require_subcommand(1);
  CLI::App& trips =
      *parser.add_subcommand("trips", "Taxi trips: key uuid, ordering ts, partition partitionpath");
  trips.add_option("--rows", arguments->rows, "How many")
      ->required()
      ->check(CLI::NonNegativeNumber);
  trips.add_option("--seed", arguments->seed, "The same seed gives the same rows");
  trips.add_option("--output", arguments->output, "A file to write, rather than standard output");
  trips.add_option("--format", arguments->format, "By default the output's extension, or jsonl")
      ->check(CLI::IsMember({"jsonl", "csv", "parquet"}));
  CLI::Option* base = trips.add_option("--base-rows", arguments->base_rows, "The rows of batch 0");
  trips
      .add_option("--batch", arguments->batch, "From 1: later trips, which update some of batch 0")
      ->needs(base);
  trips
      .add_option("--update-share", arguments->update_share,
                  "The share of a batch that is updates; 0.8")
      ->check(CLI::Range(0.0, 1.0));
  return {&parser,
          [arguments](Environment& environment) { return Generate(*arguments, environment); }};
}

}  // namespace cowl::cli
