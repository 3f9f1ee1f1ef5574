#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>

#include "cli/commands.h"
#include "cli/shell.h"
#include "cli/status_server.h"
#include "cowl/files.h"

namespace cowl::cli {
namespace {

struct SqlArguments {
  /// In the order given: whether it names a file, and the name or the SQL.
  std::vector<std::pair<bool, std::string>> scripts;
  OutputFormat format = OutputFormat::kTable;
  SessionOptions session;
  std::string http;
};

arrow::Result<std::string> ReadScript(const std::string& name, Runtime& runtime) {
  if (name.find("://") != std::string::npos) return ReadUri(name, runtime);
  std::ifstream file;
  if (name != "-") file.open(name, std::ios::binary);
  std::error_code error;
  if (name != "-" && (!file || std::filesystem::is_directory(name, error))) {
    return arrow::Status::IOError("cannot read ", name, ": ",
                                  file ? "it is a folder" : std::strerror(errno));
  }
  return std::string(std::istreambuf_iterator<char>(name == "-" ? std::cin : file), {});
}

arrow::Status RunScripts(SqlArguments& arguments, Environment& environment) {
  const bool is_shell = arguments.scripts.empty() && isatty(STDIN_FILENO) != 0;
  if (arguments.scripts.empty() && !is_shell) arguments.scripts.emplace_back(true, "-");
  std::vector<std::pair<std::string, std::string>> scripts;
  for (const auto& [is_file, text] : arguments.scripts) {
    ARROW_ASSIGN_OR_RAISE(std::string script,
                          is_file ? ReadScript(text, *environment.runtime) : text);
    scripts.emplace_back(!is_file      ? "-c"
                         : text == "-" ? "standard input"
                                       : text,
                         std::move(script));
  }
  ARROW_ASSIGN_OR_RAISE(const auto server, ServeStatus(arguments.http, environment));
  arguments.session.runtime = environment.runtime;
  arguments.session.has_one_script = scripts.size() == 1;
  ARROW_ASSIGN_OR_RAISE(const auto session, Session::Make(arguments.session));
  if (is_shell) {
    RunShell(*session, arguments.format, *environment.runtime, environment.console);
    environment.runtime->Cancel();
  }
  for (const auto& [source, script] : scripts) {
    ARROW_RETURN_NOT_OK(session->Run(script, source, arguments.format, std::cout));
  }
  return session->AwaitStreams();
}

}  // namespace

Command AddSqlCommand(CLI::App& app) {
  const auto arguments = std::make_shared<SqlArguments>();
  CLI::App& parser =
      *app.add_subcommand("sql", "Run SQL; with no -c or -f, from standard input or in a shell");
  for (const bool is_file : {false, true}) {
    const auto add = [&scripts = arguments->scripts, is_file](const std::string& text) {
      scripts.emplace_back(is_file, text);
    };
    parser
        .add_option_function<std::string>(is_file ? "-f,--file" : "-c,--command", add,
                                          is_file ? "A script to run" : "Statements to run")
        ->trigger_on_parse();
  }
  parser
      .add_option(
          "--catalog", arguments->session.catalog,
          "A folder, or a Hive Metastore, that keeps tables' names from one run to the next")
      ->type_name("DIR|thrift://HOST:PORT")
      ->envname("COWL_CATALOG");
  parser
      .add_option("--dialect", arguments->session.dialect,
                  "Whose rules the SQL has; by default each statement's follow its tables")
      ->transform(CLI::IsMember({"flink", "spark", "hive", "duckdb", "default"}, CLI::ignore_case));
  AddPairs(parser, "--var", arguments->session.variables, "The value of ${KEY} in the scripts");
  AddStreamFlags(parser, arguments->session.drain, arguments->http);
  parser
      .add_option("--reject-path", arguments->session.reject_path,
                  "A folder for streams' bad messages; without one they stop the stream")
      ->type_name("DIR");
  AddOutputFormat(parser, arguments->format);
  return {&parser,
          [arguments](Environment& environment) { return RunScripts(*arguments, environment); }};
}

}  // namespace cowl::cli
