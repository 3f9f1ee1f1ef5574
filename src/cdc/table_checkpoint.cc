#include "cdc/table_checkpoint.h"

#include <ranges>

namespace cowl {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(UnloggedChange, is_altered, rewritten, renamed,
                                                is_doubtful, lost_rows, gained_rows)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ForeignKey, child, parent, columns, referenced, collations,
                                   on_delete, on_update)

// A list is shorter than an object, and every commit has each column.
void to_json(Json& json, const Column& column) {
  json = Json::array({column.name, column.type, column.version});
}

void from_json(const Json& json, Column& column) {
  column = {json.at(0).get<std::string>(), json.at(1).get<std::string>(), json.at(2).get<int>()};
}

void to_json(Json& json, const SourceState& state) {
  json = {{"place", state.position ? state.position->ToJson() : Json()},
          {"facts", state.fingerprint},
          {"columns", state.columns},
          {"key", state.key},
          {"drift", state.unlogged},
          {"is_loaded", state.is_loaded},
          {"cursor", state.cursor}};
  if (!state.cascades.empty()) json["cascades"] = state.cascades;
  if (state.is_heir) json["is_heir"] = true;
}

void from_json(const Json& json, SourceState& state) {
  if (!json.at("place").is_null()) state.position = LogPosition::FromJson(json.at("place"));
  state.fingerprint = json.at("facts");
  json.at("columns").get_to(state.columns);
  json.at("key").get_to(state.key);
  json.at("drift").get_to(state.unlogged);
  json.at("is_loaded").get_to(state.is_loaded);
  json.at("cursor").get_to(state.cursor);
  state.cascades = json.value("cascades", ForeignKeys());
  state.is_heir = json.value("is_heir", false);
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TableCheckpoint, mirror, signature, columns,
                                                sources, keeps_rows, lacks_rows, doubt, is_keyless,
                                                has_shard_key, spells_key, widened, retired, rows)

std::vector<std::string> NamesOf(const std::vector<Column>& columns) {
  const auto names = std::views::transform(columns, &Column::name);
  return {names.begin(), names.end()};
}

Result<TableCheckpoint> TableCheckpoint::FromJson(const Json& json) {
  return At(Catching([&]() -> Result<TableCheckpoint> { return json.get<TableCheckpoint>(); }),
            "the table's position");
}

Json TableCheckpoint::ToJson() const { return *this; }

std::vector<SourceName> TableCheckpoint::SourceNames() const {
  const auto names = std::views::keys(sources);
  return {names.begin(), names.end()};
}

LogStarts TableCheckpoint::Starts() const {
  LogStarts starts;
  for (const auto& [name, source] : sources) {
    if (source.position)
      starts[name] = {*source.position, source.fingerprint, NamesOf(source.columns),
                      source.cascades};
  }
  return starts;
}

bool TableCheckpoint::NeedsLoad() const {
  return rebuilds || !std::ranges::all_of(std::views::values(sources), &SourceState::is_loaded);
}

bool TableCheckpoint::HasUnloggedChanges() const {
  return std::ranges::any_of(std::views::values(sources), [](const SourceState& source) {
    return source.unlogged != UnloggedChange();
  });
}

bool TableCheckpoint::IsDropped(const Column& column) const {
  return std::ranges::none_of(std::views::values(sources), [&](const SourceState& source) {
    return IsAmong(column.name, NamesOf(source.columns));
  });
}

bool TableCheckpoint::KeepsColumns() const {
  return std::ranges::any_of(
      columns, [this](const Column& column) { return column.version > 1 || IsDropped(column); });
}

}  // namespace cowl
