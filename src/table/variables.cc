#include "table/variables.h"

#include <cstdlib>

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "storage/local_storage.h"

namespace cowl {
namespace {

Result<std::optional<std::string>> ValueOfVariable(std::string_view name,
                                                   const Properties& variables) {
  if (absl::ConsumePrefix(&name, "env:")) {
    if (const char* value = std::getenv(std::string(name).c_str())) return value;
    return Status::Invalid("the environment variable ", name, " is not set");
  }
  if (absl::ConsumePrefix(&name, "file:")) {
    ARROW_ASSIGN_OR_RAISE(std::string content, MakeLocalStorage()->Read(std::string(name)));
    absl::StripTrailingAsciiWhitespace(&content);
    return content;
  }
  if (!absl::ConsumePrefix(&name, "hivevar:")) absl::ConsumePrefix(&name, "hiveconf:");
  const auto found = variables.find(name);
  return found == variables.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

Result<std::string> ExpandVariables(std::string_view text, const Properties& variables,
                                    bool& any_unset) {
  std::string expanded;
  while (true) {
    const size_t open = text.find("${");
    const size_t close = text.find('}', open);
    if (close == std::string_view::npos) return expanded.append(text);
    ARROW_ASSIGN_OR_RAISE(const auto value,
                          ValueOfVariable(text.substr(open + 2, close - open - 2), variables));
    any_unset |= !value;
    expanded.append(text.substr(0, value ? open : close + 1)).append(value.value_or(""));
    text.remove_prefix(close + 1);
  }
}

}  // namespace cowl
