#include "mirror/record.h"

#include <ranges>

#include "mirror/home.h"

namespace cowl {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Drift, is_altered, rewritten, lost_rows,
                                                gained_rows)

namespace mirror {

// As a list, since every commit has each column.
void to_json(Json& json, const Column& column) {
  json = Json::array({column.name, column.type, column.version});
}

void from_json(const Json& json, Column& column) {
  column = {json.at(0).get<std::string>(), json.at(1).get<std::string>(), json.at(2).get<int>()};
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SourceState, place, facts, columns, key, drift,
                                                is_loaded, cursor)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Record, mirror, signature, columns, sources,
                                                keeps_rows, rows)

Result<Record> Record::Parse(std::string_view text) {
  ARROW_ASSIGN_OR_RAISE(const Json json, ParseStored(text, "the mirror's position"));
  return At(Catching([&]() -> Result<Record> { return json.get<Record>(); }),
            "the mirror's position");
}

std::string Record::ToText() const { return ToStored(*this); }

std::vector<SourceName> Record::SourceNames() const {
  const auto names = std::views::keys(sources);
  return {names.begin(), names.end()};
}

bool Record::NeedsLoad() const {
  return rebuilds || !std::ranges::all_of(std::views::values(sources), &SourceState::is_loaded);
}

bool Record::IsDropped(const Column& column) const {
  return std::ranges::none_of(std::views::values(sources), [&](const SourceState& source) {
    return std::ranges::any_of(source.columns, [&](const Column& own) {
      return absl::EqualsIgnoreCase(own.name, column.name);
    });
  });
}

bool Record::KeepsColumns() const {
  return std::ranges::any_of(
      columns, [this](const Column& column) { return column.version > 1 || IsDropped(column); });
}

}  // namespace mirror
}  // namespace cowl
