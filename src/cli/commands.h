#pragma once

#include <functional>
#include <map>
#include <memory>

#include <CLI/CLI.hpp>

#include "cli/console.h"
#include "cowl/sql.h"
#include "cowl/table.h"

namespace cowl::cli {

struct Environment {
  std::shared_ptr<Runtime> runtime;
  Console& console;
};

/// A subcommand, and what runs it once its arguments are parsed.
struct Command {
  CLI::App* parser;
  std::function<arrow::Status(Environment&)> run;
};

Command AddWriteCommand(CLI::App& app);
Command AddSqlCommand(CLI::App& app);
Command AddStreamCommand(CLI::App& app);
Command AddMirrorCommand(CLI::App& app);
Command AddDiffCommand(CLI::App& app);
Command AddTableCommand(CLI::App& app);
Command AddGenerateCommand(CLI::App& app);

/// An option that takes KEY=VALUE, any number of times.
void AddPairs(CLI::App& parser, const std::string& name, std::map<std::string, std::string>& target,
              const std::string& description);
void AddHudiOptions(CLI::App& parser, TableOptions& options);
void AddStreamFlags(CLI::App& parser, bool& drain, std::string& http);
void AddOutputFormat(CLI::App& parser, OutputFormat& format);

/// An option that takes one of some words, in any letter case.
template <typename T, typename Target>
CLI::Option* AddChoice(CLI::App& parser, const std::string& name, Target& target,
                       const std::map<std::string, T>& choices, const std::string& description) {
  std::vector<std::string> words;
  words.reserve(choices.size());
  for (const auto& choice : choices) words.push_back(choice.first);
  const auto set = [&target, choices](const std::string& word) { target = choices.at(word); };
  return parser.add_option_function<std::string>(name, set, description)
      ->transform(CLI::IsMember(words, CLI::ignore_case));
}

}  // namespace cowl::cli
