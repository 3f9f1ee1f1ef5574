#include "cli/commands.h"

namespace cowl::cli {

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

}  // namespace cowl::cli
