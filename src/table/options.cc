#include "table/options.h"

#include <fnmatch.h>

#include <algorithm>
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

namespace cowl {
namespace {

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a.substr(0, 200)) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

Result<const OptionSpec*> FindSpec(std::string_view key, OptionScopes scopes) {
  const auto is_key = [&](std::string_view name) { return absl::EqualsIgnoreCase(name, key); };
  for (const OptionSpec& spec : AllOptions()) {
    if (std::ranges::count(scopes, spec.scope) > 0 &&
        (is_key(spec.key) || std::ranges::any_of(spec.aliases, is_key)))
      return &spec;
  }
  const std::string lower = absl::AsciiStrToLower(key);
  const OptionSpec* by_pattern = nullptr;
  bool is_for_elsewhere = false;
  bool is_slip = false;
  std::pair<size_t, std::string_view> nearest = {key.size() / 3 + 1, ""};
  for (const OptionSpec& spec : AllOptions()) {
    const bool applies = std::ranges::count(scopes, spec.scope) > 0;
    std::vector<std::string_view> names = spec.aliases;
    names.push_back(spec.key);
    for (const std::string_view name : names) {
      is_for_elsewhere |= is_key(name);
      if (!applies) continue;
      if (!absl::StrContains(name, '*')) {
        const size_t distance = EditDistance(lower, absl::AsciiStrToLower(name));
        nearest = std::min(nearest, {distance, name});
        is_slip |= distance <= (spec.has_no_effect() ? 1 : 2);
      } else if (by_pattern == nullptr &&
                 fnmatch(std::string(name).c_str(), lower.c_str(), 0) == 0) {
        by_pattern = &spec;
      }
    }
  }
  // A slip in a key that matters must not pass for one of a family that does not.
  if (by_pattern != nullptr && !is_slip) return by_pattern;
  if (nearest.second.empty() || is_for_elsewhere) {
    return Status::Invalid("the option ", key, " is not supported", is_for_elsewhere ? " here" : "",
                           "; docs/options.md lists them");
  }
  return Status::Invalid("the option ", key, " is not supported; did you mean ", nearest.second,
                         "?");
}

std::optional<std::string> FindChoice(const OptionSpec& spec, std::string_view value) {
  if (value.starts_with("org.apache.hudi.")) value.remove_prefix(value.rfind('.') + 1);
  for (const std::string_view choice : spec.choices) {
    for (const std::string_view spelling : absl::StrSplit(choice, '|')) {
      if (!absl::EqualsIgnoreCase(spelling, value)) continue;
      return std::string(choice.substr(0, choice.find('|')));
    }
  }
  return std::nullopt;
}

Result<std::string> Milliseconds(std::string_view value) {
  const size_t digits = std::min(value.find_first_not_of("0123456789"), value.size());
  const std::string unit = absl::AsciiStrToLower(absl::StripAsciiWhitespace(value.substr(digits)));
  int32_t count = 0;
  for (const auto& [size, names] : {std::pair(1, "||ms|milli|millis|millisecond|milliseconds|"),
                                    {1000, "|s|sec|secs|second|seconds|"},
                                    {60'000, "|m|min|mins|minute|minutes|"},
                                    {3'600'000, "|h|hour|hours|"},
                                    {86'400'000, "|d|day|days|"}}) {
    if (absl::StrContains(names, "|" + unit + "|") &&
        absl::SimpleAtoi(value.substr(0, digits), &count))
      return std::to_string(int64_t{count} * size);
  }
  return Status::Invalid("\"", value, "\" is not a duration such as 500ms, 3s or 1min");
}

Result<std::string> Canonical(const OptionSpec& spec, std::string_view value) {
  if (spec.kind == OptionSpec::kDuration) return Milliseconds(absl::StripAsciiWhitespace(value));
  if (spec.kind == OptionSpec::kText) return std::string(value);
  if (spec.kind == OptionSpec::kColumns) return absl::StrJoin(SplitList(value), ",");
  if (spec.kind == OptionSpec::kNumber) {
    int64_t number = 0;
    if (absl::SimpleAtoi(value, &number) && number >= 0) return std::to_string(number);
    return Status::Invalid("\"", value, "\" is not a whole number from 0 up");
  }
  if (auto choice = FindChoice(spec, absl::StripAsciiWhitespace(value))) return *choice;
  const auto first = [](std::string* out, std::string_view choice) {
    out->append(choice.substr(0, choice.find('|')));
  };
  return Status::Invalid("\"", value, "\" is not supported; use one of ",
                         absl::StrJoin(spec.choices, ", ", first));
}

}  // namespace

Result<Option> ResolveOption(std::string_view key, std::string_view value, OptionScopes scopes,
                             Context& context) {
  ARROW_ASSIGN_OR_RAISE(const OptionSpec* spec, FindSpec(key, scopes));
  ARROW_ASSIGN_OR_RAISE(std::string canonical, At(Canonical(*spec, value), key));
  if (spec->has_no_effect() && spec->kind != OptionSpec::kChoice) {
    context.Notice(absl::StrCat("the option ", key, " has no effect in Cowl"));
  }
  const bool is_pattern = absl::StrContains(spec->key, '*');
  return Option{spec, is_pattern ? absl::AsciiStrToLower(key) : std::string(spec->key),
                std::move(canonical)};
}

Status AddOption(const Option& option, Properties& options) {
  if (option.spec->has_no_effect()) return Status::OK();
  const auto [entry, added] = options.emplace(option.key, option.value);
  if (added || absl::EqualsIgnoreCase(entry->second, option.value)) return Status::OK();
  // Free text may be a secret.
  if (option.spec->kind == OptionSpec::kText)
    return Status::Invalid(option.key, " is given twice, with different values");
  return Status::Invalid(option.key, " is given twice, as \"", entry->second, "\" and as \"",
                         option.value, "\"");
}

Result<Properties> ResolveOptions(const TableOptions& options, Context& context) {
  using namespace option;
  std::vector<std::pair<std::string, std::string>> given(options.properties.begin(),
                                                         options.properties.end());
  for (const auto& [key, columns] : {std::pair(kKey, &options.key),
                                     {kOrdering, &options.ordering},
                                     {kPartition, &options.partition}}) {
    if (!columns->empty()) given.emplace_back(key, absl::StrJoin(*columns, ","));
  }
  if (options.type)
    given.emplace_back(kType, options.type == TableType::kMergeOnRead ? "mor" : "cow");

  Properties resolved;
  for (const auto& [key, value] : given) {
    ARROW_ASSIGN_OR_RAISE(const Option one, ResolveOption(key, value, kTableScopes, context));
    ARROW_RETURN_NOT_OK(AddOption(one, resolved));
  }
  return resolved;
}

const OptionSpec* OptionNamed(std::string_view key) {
  const auto is_it = [&](std::string_view name) { return absl::EqualsIgnoreCase(name, key); };
  for (const OptionSpec& spec : AllOptions()) {
    if (spec.key.starts_with('*') || spec.key.ends_with('*')) continue;
    if (is_it(spec.key) || (!spec.has_no_effect() && std::ranges::any_of(spec.aliases, is_it)))
      return &spec;
  }
  return nullptr;
}

bool IsUsersOwnKey(std::string_view key) {
  const auto family_of = [](std::string_view name) {
    return absl::AsciiStrToLower(name.substr(0, name.find('.')));
  };
  const std::string lower = absl::AsciiStrToLower(key);
  const std::string family = family_of(key);
  for (const OptionSpec& spec : AllOptions()) {
    std::vector<std::string_view> names = spec.aliases;
    names.push_back(spec.key);
    for (const std::string_view name : names) {
      const bool has_family = absl::StrContains(name, '.') && absl::StrContains(key, '.');
      if ((has_family && EditDistance(family, family_of(name)) <= family.size() / 5) ||
          fnmatch(std::string(name).c_str(), lower.c_str(), 0) == 0 ||
          EditDistance(lower, absl::AsciiStrToLower(name)) <= std::min<size_t>(key.size() / 4, 3))
        return false;
    }
  }
  return true;
}

Properties RemoteOptionsOf(const Properties& options) {
  Properties remote;
  for (const OptionSpec& spec : AllOptions()) {
    if (spec.scope != OptionSpec::kRemote) continue;
    std::vector<std::string_view> names = spec.aliases;
    names.push_back(spec.key);
    for (const std::string_view name : names) {
      std::ranges::copy_if(options, std::inserter(remote, remote.end()), [&](const auto& one) {
        return fnmatch(std::string(name).c_str(), one.first.c_str(), 0) == 0;
      });
    }
  }
  return remote;
}

std::string CanonicalChoice(std::string_view key, std::string_view value) {
  const auto spec = std::ranges::find(AllOptions(), key, &OptionSpec::key);
  return FindChoice(*spec, value).value_or(std::string(value));
}

std::vector<std::string> SplitList(std::string_view list) {
  std::vector<std::string> items = absl::StrSplit(list, ',', absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

}  // namespace cowl
