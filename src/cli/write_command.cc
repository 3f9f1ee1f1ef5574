#include <absl/strings/str_format.h>

#include "cli/commands.h"
#include "cowl/files.h"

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
  AddChoice<FileFormat>(parser, "--input-format", input.format,
                        {{"parquet", FileFormat::kParquet},
                         {"orc", FileFormat::kOrc},
                         {"avro", FileFormat::kAvro},
                         {"csv", FileFormat::kCsv},
                         {"json", FileFormat::kJson}},
                        "The files' format, if their names and content do not tell");
  for (const auto& [name, character, help] :
       {std::tuple("--delimiter", &input.delimiter,
                   "CSV's separator, if not a comma, semicolon, tab or bar"),
        std::tuple("--quote", &input.quote, "CSV's quote, or none; a double quote by default"),
        std::tuple("--escape", &input.escape, "What precedes a quote within quotes")}) {
    parser.add_option_function<std::string>(
        name,
        [name, character, takes_none = character == &input.quote](const std::string& text) {
          const bool tab = text == "\\t" || text == "tab";
          const bool none = takes_none && text == "none";
          if (!tab && !none && text.size() != 1)
            throw CLI::ValidationError(name, "give one character");
          *character = tab ? '\t' : none ? '\0' : text[0];
        },
        help);
  }
  parser.add_option("--encoding", input.encoding, "Of CSV or JSON, such as gbk; UTF-8 by default");
  parser.add_flag_callback(
      "--no-header", [&input] { input.has_header = false; },
      "CSV has no header, and has the table's columns in their order");
  parser.add_option_function<std::string>(
      "--null", [&input](const std::string& text) { input.null_text = text; },
      "The CSV cell that stands for null; an empty one by default");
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

}  // namespace

Command AddWriteCommand(CLI::App& app) {
  const auto arguments = std::make_shared<WriteArguments>();
  TableOptions& options = arguments->options;
  CLI::App& parser = *app.add_subcommand(
      "write", "Write Parquet, ORC, Avro, CSV or JSON files to a table, in one commit");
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

}  // namespace cowl::cli
