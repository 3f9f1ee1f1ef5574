#include "cli/completion.h"

#include <iostream>

#include <absl/strings/str_split.h>

namespace cowl::cli {
namespace {

constexpr const char* kBashScript = R"sh(_cowl() {
  mapfile -t COMPREPLY < <("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _cowl cowl
)sh";

constexpr const char* kZshScript = R"sh(#compdef cowl
_cowl() {
  local -a found=(${(f)"$($words[1] __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _cowl ]]; then _cowl "$@"; else compdef _cowl cowl; fi
)sh";

constexpr const char* kFishScript = R"sh(function __cowl_words
  set -l last (commandline -ct)
  cowl __complete (commandline -opc)[2..] "$last" 2>/dev/null
end
complete -c cowl -a '(__cowl_words)'
)sh";

// CLI11 shows a choice's type as `TEXT:{a,b}`.
std::vector<std::string> ChoicesOf(const CLI::Option& option) {
  const std::vector<std::string> parts =
      absl::StrSplit(option.get_type_name(), absl::ByAnyChar("{}"));
  if (parts.size() < 3) return {};
  return absl::StrSplit(parts[1], ',');
}

std::vector<std::string> CandidatesOf(const CLI::App& command, const std::string& before,
                                      std::string_view word) {
  const CLI::Option* taker =
      before.starts_with('-') ? command.get_option_no_throw(before) : nullptr;
  if (taker != nullptr && taker->get_items_expected_min() > 0) return ChoicesOf(*taker);
  std::vector<std::string> found;
  for (const CLI::App* below : command.get_subcommands({})) {
    // A group of options is a subcommand without a name.
    std::ranges::copy(
        below->get_name().empty() ? CandidatesOf(*below, "", word) : std::vector{below->get_name()},
        std::back_inserter(found));
  }
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_positional()) std::ranges::copy(ChoicesOf(*option), std::back_inserter(found));
    if (!word.starts_with('-')) continue;
    for (const std::string& name : option->get_lnames()) found.push_back("--" + name);
  }
  return found;
}

}  // namespace

Command AddCompletionCommand(CLI::App& app) {
  const auto script = std::make_shared<std::string>();
  CLI::App& parser = *app.add_subcommand("completion", "Print a shell's completion script");
  AddChoice<std::string>(parser, "SHELL", *script,
                         {{"bash", kBashScript}, {"zsh", kZshScript}, {"fish", kFishScript}},
                         "Which")
      ->required();
  return {&parser, [script](Environment&) {
            std::cout << *script;
            return arrow::Status::OK();
          }};
}

void PrintCompletions(const CLI::App& app, std::span<char* const> words) {
  if (words.empty()) return;
  const CLI::App* command = &app;
  std::string before;
  for (const std::string_view word : words.first(words.size() - 1)) {
    for (const CLI::App* below : command->get_subcommands({})) {
      if (!word.empty() && below->get_name() == word) command = below;
    }
    // Bash parts `--format=csv` into three words.
    if (word != "=") before = word;
  }
  const std::string_view last = words.back();
  const std::string_view start = last == "=" ? "" : last;
  const std::vector<std::string> found = CandidatesOf(*command, before, start);
  for (const std::string& candidate : std::set(found.begin(), found.end())) {
    if (candidate.starts_with(start)) std::cout << candidate << "\n";
  }
}

}  // namespace cowl::cli
