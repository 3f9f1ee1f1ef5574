#include "mirror/patterns.h"

#include <fnmatch.h>

#include <ranges>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

namespace cowl::mirror {
namespace {

// A comma within braces belongs to an expression.
std::vector<std::string> SplitPatterns(const std::string& text) {
  std::vector<std::string> items(1);
  bool is_in_braces = false;
  for (const char c : text) {
    if (c == '{' || c == '}') is_in_braces = c == '{';
    if (c == ',' && !is_in_braces) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  std::erase(items, "");
  return items;
}

Status MatchesNoTable(const std::string& pattern, const std::vector<SourceName>& tables) {
  constexpr size_t kMostShown = 20;
  const auto dotted = [](std::string* out, const SourceName& name) { *out += Dotted(name); };
  const auto shown = std::span(tables).first(std::min(tables.size(), kMostShown));
  return Status::Invalid("the pattern ", pattern, " matches no table",
                         tables.empty() ? "" : " among ", absl::StrJoin(shown, ", ", dotted),
                         tables.size() > kMostShown ? " and more" : "",
                         "; check its spelling, and that the user may read the table");
}

}  // namespace

Result<TableList> TableList::Parse(const std::string& text) {
  TableList list;
  for (const std::string& item : SplitPatterns(text)) {
    Result<NamePattern> expression = NamePattern::Make(item);
    if (!item.starts_with('*') && !item.starts_with('?')) ARROW_RETURN_NOT_OK(expression);
    list.items_.push_back({item, expression.ok() ? std::optional(*expression) : std::nullopt});
  }
  if (list.empty() && !text.empty()) return Status::Invalid("the pattern \"", text, "\" is empty");
  return list;
}

bool TableList::Item::Matches(const SourceName& table) const {
  return std::ranges::any_of(std::array{table.second, Dotted(table)}, [this](const auto& name) {
    return (expression && expression->Matches(name)) || fnmatch(text.c_str(), name.c_str(), 0) == 0;
  });
}

bool TableList::Has(const SourceName& table) const {
  return empty() ||
         std::ranges::any_of(items_, [&](const Item& item) { return item.Matches(table); });
}

bool TableList::TellsApart(const SourceName& table, const std::vector<SourceName>& others) const {
  return std::ranges::any_of(items_, [&](const Item& item) {
    return item.Matches(table) &&
           std::ranges::none_of(others, std::bind_front(&Item::Matches, &item));
  });
}

Status TableList::CheckEachMatches(const std::vector<SourceName>& tables) const {
  for (const Item& item : items_) {
    if (std::ranges::none_of(tables, std::bind_front(&Item::Matches, &item)))
      return MatchesNoTable(item.text, tables);
  }
  return Status::OK();
}

Result<TableIds> TableIds::Parse(const std::string& text) {
  TableIds self;
  self.text_ = text;
  for (const std::string& item : SplitPatterns(text)) {
    std::vector<std::string> parts(1);
    for (const char c : item) {
      if (c != '.') {
        parts.back() += c;
      } else if (parts.back().ends_with('\\')) {
        parts.back().back() = '.';
      } else {
        parts.emplace_back();
      }
    }
    if (parts.size() < 2 || parts.size() > 3 || parts.back().starts_with('*'))
      return Status::Invalid("\"", item, "\" is not of the form DATABASE.TABLE or ",
                             R"(DATABASE.SCHEMA.TABLE; any name is written \.*, as in shop.\.*)");
    Id& id = self.ids_.emplace_back(Id{item});
    for (const std::string& part : parts) {
      ARROW_ASSIGN_OR_RAISE(id.parts.emplace_back(), NamePattern::Make(part));
    }
  }
  return self;
}

bool TableIds::Id::Matches(const std::string& database, const SourceName& table) const {
  return parts.back().Matches(table.second) && parts[parts.size() - 2].Matches(table.first) &&
         (parts.size() == 2 || parts[0].Matches(database));
}

bool TableIds::Has(const std::string& database, const SourceName& table) const {
  return std::ranges::any_of(ids_, [&](const Id& id) { return id.Matches(database, table); });
}

bool TableIds::TellsApart(const std::string& database, const SourceName& table,
                          const std::vector<SourceName>& others) const {
  return std::ranges::any_of(ids_, [&](const Id& id) {
    return id.Matches(database, table) &&
           std::ranges::none_of(others, std::bind_front(&Id::Matches, &id, database));
  });
}

std::string TableIds::CommonDatabase(size_t parts) const {
  const auto agrees = [&](const Id& id) {
    return id.parts.size() == parts && id.parts[0].IsLiteral() &&
           id.parts[0].text() == ids_[0].parts[0].text();
  };
  return !empty() && std::ranges::all_of(ids_, agrees) ? ids_[0].parts[0].text() : "";
}

Status TableIds::CheckEachMatches(const std::string& database,
                                  const std::vector<SourceName>& tables) const {
  for (const Id& id : ids_) {
    if (std::ranges::none_of(tables, std::bind_front(&Id::Matches, &id, database)))
      return MatchesNoTable(id.text, tables);
  }
  return Status::OK();
}

}  // namespace cowl::mirror
