#include "cli/commands.h"

#include <filesystem>

#include <iostream>

#include <absl/strings/str_format.h>

#include "cowl/files.h"
#include "cowl/sql.h"

namespace cowl::cli {
namespace {

using arrow::Status;

struct WriteArguments {
  std::string table;
  std::vector<std::string> files;
  Operation operation = Operation::kUpsert;
  TableOptions options;
  InputOptions input;
};

void AddInputOptions(CLI::App& parser, InputOptions& input) {
  AddChoice<FileFormat>(
      parser, "--input-format", input.format,
      {{"parquet", FileFormat::kParquet}, {"csv", FileFormat::kCsv}, {"json", FileFormat::kJson}},
      "The files' format, if their names and content do not tell");
  parser.add_option_function<std::string>(
      "--delimiter",
      [&input](const std::string& text) {
        const bool tab = text == "\\t" || text == "tab";
        if (!tab && text.size() != 1)
          throw CLI::ValidationError("--delimiter", "give one character");
        input.delimiter = tab ? '\t' : text[0];
      },
      "CSV's separator, if not a comma, semicolon, tab or bar");
  AddChoice<DateOrder>(parser, "--date-order", input.date_order,
                       {{"dmy", DateOrder::kDayFirst}, {"mdy", DateOrder::kMonthFirst}},
                       "How to read a date such as 01/02/2024");
  AddChoice<DecimalMark>(parser, "--decimal-mark", input.decimal_mark,
                         {{"point", DecimalMark::kPoint}, {"comma", DecimalMark::kComma}},
                         "How to read a number such as 1,234");
  parser.add_option("--text", input.text_columns, "New columns to keep as text")
      ->delimiter(',')
      ->allow_extra_args(false);
}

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

void AddPairs(CLI::App& parser, const std::string& name, std::map<std::string, std::string>& target,
              const std::string& description) {
  const auto add = [&target, name](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      const size_t equals = pair.find('=');
      if (equals == std::string::npos) throw CLI::ValidationError(name, "give KEY=VALUE");
      target[pair.substr(0, equals)] = pair.substr(equals + 1);
    }
  };
  parser.add_option_function<std::vector<std::string>>(name, add, description)
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

void AddHudiOptions(CLI::App& parser, TableOptions& options) {
  AddPairs(parser, "-o,--option", options.properties, "A Hudi option");
}

void AddOutputFormat(CLI::App& parser, OutputFormat& format) {
  AddChoice<OutputFormat>(parser, "--format", format,
                          {{"table", OutputFormat::kTable},
                           {"csv", OutputFormat::kCsv},
                           {"jsonl", OutputFormat::kJsonl}},
                          "How to print results");
}

Command AddWriteCommand(CLI::App& app) {
  const auto arguments = std::make_shared<WriteArguments>();
  TableOptions& options = arguments->options;
  CLI::App& parser =
      *app.add_subcommand("write", "Write Parquet, CSV or JSON files to a table, in one commit");
  parser
      .add_option("TABLE", arguments->table,
                  "The table's folder or URI; it is created on first use")
      ->required();
  parser.add_option("FILE", arguments->files, "Files, folders or globs; - is standard input")
      ->required();
  AddChoice<Operation>(parser, "--op", arguments->operation,
                       {{"upsert", Operation::kUpsert},
                        {"insert", Operation::kInsert},
                        {"bulk-insert", Operation::kBulkInsert},
                        {"delete", Operation::kDelete},
                        {"overwrite", Operation::kOverwrite},
                        {"overwrite-table", Operation::kOverwriteTable}},
                       "What to do with the rows; upsert by default");
  for (const auto& [name, columns, description] :
       {std::tuple("--key", &options.key, "The record key's columns"),
        std::tuple("--ordering", &options.ordering, "The column whose greatest value wins"),
        std::tuple("--partition", &options.partition, "The partition columns")}) {
    parser.add_option(name, *columns, description)->delimiter(',')->allow_extra_args(false);
  }
  AddChoice<TableType>(parser, "--type", options.type,
                       {{"cow", TableType::kCopyOnWrite}, {"mor", TableType::kMergeOnRead}},
                       "Copy on write (the default) or merge on read");
  AddHudiOptions(parser, options);
  AddInputOptions(parser, arguments->input);
  return {&parser, [arguments](Environment& environment) -> Status {
            arguments->options.runtime = environment.runtime;
            ARROW_ASSIGN_OR_RAISE(
                const CommitResult result,
                WriteFiles(arguments->table, arguments->files, arguments->operation,
                           arguments->options, arguments->input));
            environment.console.Log(
                "info",
                absl::StrFormat("committed %s: %d rows read; %d inserted, %d updated, %d deleted",
                                result.instant.time, result.rows_received, result.rows_inserted,
                                result.rows_updated, result.rows_deleted));
            return Status::OK();
          }};
}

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
