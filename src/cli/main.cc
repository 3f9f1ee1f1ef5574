#include <atomic>
#include <csignal>
#include <iostream>

#include <span>
#include "cli/completion.h"
#include "cowl/errors.h"
#include "cowl/sql.h"

namespace cowl::cli {
namespace {

enum ExitStatus { kDone = 0, kFailed = 1, kUsage = 2, kWorthRetrying = 75 };

std::atomic<Runtime*> running = nullptr;

// The first signal lets the work undo itself; a second ends the process at once.
void Stop(int signal) {
  std::signal(signal, SIG_DFL);
  if (Runtime* runtime = running) runtime->Cancel();
}

void AddRuntimeOptions(CLI::App& parser, RuntimeOptions& options, std::string& log_format) {
  parser.add_option("--threads", options.threads, "By default, one a core")
      ->check(CLI::PositiveNumber);
  parser
      .add_option("--memory-limit", options.memory_limit_bytes,
                  "Peak resident memory, such as 512MB or 2GiB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE");
  parser.add_option("--spill-dir", options.spill_dir, "For rows past that; TMPDIR by default")
      ->check(CLI::ExistingDirectory.description(""));
  parser.add_option("--log-format", log_format, "For standard error")
      ->check(CLI::IsMember({"text", "json"}));
  for (CLI::App* command : parser.get_subcommands({})) {
    // A group of options is a subcommand without a name.
    if (!command->get_name().empty()) AddRuntimeOptions(*command, options, log_format);
  }
}

// Other users can read a process's arguments. A URL keeps all but its password; any other argument
// that may hold a secret is blanked from there on.
void HideSecrets(std::span<char*> arguments) {
  for (char* argument : arguments) {
    const std::string_view text = argument;
    const size_t colon = text.find(':', std::min(text.find("://"), text.size()) + 3);
    const size_t at = text.rfind('@');
    if (colon != std::string_view::npos && at != std::string_view::npos && colon < at)
      std::fill(argument + colon + 1, argument + at, 'x');
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos && MentionsSecret(text))
      std::fill(argument + equals + 1, argument + text.size(), 'x');
  }
}

int Main(int argc, char** argv) {
  CLI::App app("Apache Hudi without the JVM", "cowl");
  app.set_version_flag("--version", "cowl " COWL_VERSION COWL_DEPENDENCIES);
  app.require_subcommand(1);
  const std::array commands = {AddWriteCommand(app),    AddSqlCommand(app),
                               AddStreamCommand(app),   AddMirrorCommand(app),
                               AddDiffCommand(app),     AddTableCommand(app),
                               AddGenerateCommand(app), AddCompletionCommand(app)};
  RuntimeOptions options;
  std::string log_format = "text";
  AddRuntimeOptions(app, options, log_format);
  if (argc > 1 && argv[1] == kCompleteWord) {
    PrintCompletions(app, {argv + 2, argv + argc});
    return kDone;
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty() && argc > 1 && argv[1][0] != '-' &&
        error.get_exit_code() != 0) {
      std::cerr << "cowl: error: there is no command `" << argv[1] << "`; see cowl --help\n";
      return kUsage;
    }
    return app.exit(error) == 0 ? kDone : kUsage;
  }

  HideSecrets({argv + 1, argv + argc});
  Console console(log_format == "json");
  options.on_notice = [&](std::string_view text) { console.Log("notice", text); };
  options.on_progress = [&](const Progress& progress) { console.ShowProgress(progress); };
  const auto runtime = Runtime::Make(options);
  if (!runtime.ok()) {
    console.Log("error", runtime.status().message());
    return kUsage;
  }
  running = runtime->get();
  std::signal(SIGINT, Stop);
  std::signal(SIGTERM, Stop);
  std::signal(SIGXFSZ, SIG_IGN);  // The write then fails, and is undone.

  Environment environment{*runtime, console};
  const auto chosen = std::ranges::find_if(
      commands, [](const Command& command) { return command.parser->parsed(); });
  const arrow::Status status = chosen->run(environment);
  running = nullptr;
  if (status.ok()) return kDone;
  console.Log("error", status.message());
  return IsCommitConflict(status) || IsUnavailable(status) || status.IsCancelled() ? kWorthRetrying
                                                                                   : kFailed;
}

}  // namespace
}  // namespace cowl::cli

int main(int argc, char** argv) {
  cowl::TuneProcessAllocator();
  try {
    return cowl::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "cowl: error: " << error.what() << "\n";
    return 1;
  }
}
