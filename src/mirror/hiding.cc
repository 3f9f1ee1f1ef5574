#include "mirror/hiding.h"

#include <ranges>

#include <absl/strings/str_join.h>

#include "mirror/lake_table.h"

namespace cowl::mirror {
namespace {

std::vector<std::string> NamesOfColumns(const auto& columns) {
  std::vector<std::string> names;
  names.reserve(columns.size());
  for (const auto& column : columns) names.push_back(column.name);
  return names;
}

// Unset if the pipeline hides nothing of the table.
Result<std::optional<HiddenTable>> FindHidden(const MirrorConfig& mirror, Database& database,
                                              const SourceName& table) {
  const bool is_excluded = mirror.pipeline.excluded.Has(mirror.database, table);
  const Rule* rule = mirror.TransformOf(table);
  if (!is_excluded && (rule == nullptr || (rule->projection.empty() && rule->filter.empty())))
    return std::nullopt;
  const Result<TableDescription> described = database.Describe(table);
  if (IsUnavailable(described.status()) || described.status().IsCancelled())
    return described.status();
  if (!described.ok()) {
    const auto& known = mirror.checkpoint.settings.hiding.hidden;
    const auto old = std::ranges::find(known, table, &HiddenTable::name);
    return old != known.end() ? *old : HiddenTable{table};
  }
  HiddenTable whole{table, NamesOfColumns(described->layout->columns)};
  if (is_excluded) return whole;
  // The table's own check reports a projection that cannot be read.
  const Result<ColumnUse> use = ColumnUse::Of(*rule);
  if (!use.ok()) return whole;
  HiddenTable part = whole;
  std::erase_if(part.columns, [&](const std::string& column) { return use->Copies(column); });
  if (!part.columns.empty()) return part;
  if (!rule->filter.empty()) return whole;
  return use->takes_all() ? std::nullopt : std::optional(part);
}

}  // namespace

Result<Hiding> FindHiding(const MirrorConfig& mirror, Database& database, const Listing& listing) {
  const Settings& settings = mirror.checkpoint.settings;
  Hiding hiding;
  for (const SourceName& table : std::views::keys(listing)) {
    ARROW_ASSIGN_OR_RAISE(auto hidden, FindHidden(mirror, database, table));
    if (hidden) hiding.hidden.push_back(std::move(*hidden));
  }
  // A hidden table that is gone may live on under another name.
  for (const HiddenTable& old : settings.hiding.hidden) {
    const bool is_covered = mirror.pipeline.excluded.Has(mirror.database, old.name) ||
                            mirror.TransformOf(old.name) != nullptr;
    if (is_covered && !listing.contains(old.name)) hiding.hidden.push_back(old);
  }
  if (hiding.hidden.empty()) return hiding;
  hiding.earlier_tables = settings.hiding.earlier_tables;
  // A table that is not mirrored has no checkpoint, by which a later one of its name could be told.
  for (const auto& [table, listed] : listing) {
    if (!settings.has_started && listed.obstacle.empty() && mirror.Selects(table))
      hiding.earlier_tables.insert(table);
  }
  for (const Json& entry : mirror.checkpoint.tables) {
    for (SourceName& table : SourcesOfEntry(entry)) hiding.earlier_tables.insert(std::move(table));
  }
  return hiding;
}

bool IsNamedByUser(const MirrorConfig& mirror, const SourceName& table) {
  if (mirror.TransformOf(table) != nullptr) return true;
  const auto names =
      std::views::transform(mirror.checkpoint.settings.hiding.hidden, &HiddenTable::name);
  const std::vector<SourceName> hidden(names.begin(), names.end());
  const auto routes_it = [&](const Route& route) {
    return route.sources.TellsApart(mirror.database, table, hidden);
  };
  return mirror.selected().TellsApart(table, hidden) ||
         mirror.pipeline.tables.TellsApart(mirror.database, table, hidden) ||
         std::ranges::any_of(mirror.pipeline.routes, routes_it);
}

bool IsTrusted(const MirrorConfig& mirror, const SourceName& table) {
  const Hiding& hiding = mirror.checkpoint.settings.hiding;
  return hiding.hidden.empty() || hiding.earlier_tables.contains(table) ||
         IsNamedByUser(mirror, table);
}

Status CheckStaysHidden(const MirrorConfig& mirror, const Rule& rule, const SourceName& table,
                        const std::vector<Column>& before, const std::vector<Column>& now) {
  const std::vector<std::string> old_names = NamesOfColumns(before);
  const std::vector<std::string> names = NamesOfColumns(now);
  const auto was_there = [&](const std::string& name) { return IsAmong(name, old_names); };
  const auto is_there = [&](const std::string& name) { return IsAmong(name, names); };
  const auto gained = std::ranges::find_if_not(names, was_there);
  if (before.empty() || gained == names.end()) return Status::OK();

  ARROW_ASSIGN_OR_RAISE(const ColumnUse use, ColumnUse::Of(rule));
  for (const std::string& name : old_names) {
    if (!use.takes_all() || use.Copies(name) || is_there(name)) continue;
    return Status::Invalid(Dotted(table), " has lost `", name,
                           "`, which its transform hides, and gained `", *gained,
                           "`, which may have the same values; change the transform to suit");
  }
  for (const HiddenTable& hidden : mirror.checkpoint.settings.hiding.hidden) {
    if (!std::ranges::all_of(hidden.columns, is_there) ||
        std::ranges::all_of(hidden.columns, was_there) || mirror.TransformOf(table) != nullptr)
      continue;
    return Status::Invalid(Dotted(table), " now has the columns that the pipeline hides of ",
                           Dotted(hidden.name), " (", absl::StrJoin(hidden.columns, ", "),
                           "); give it a transform, which says what the lake may have");
  }
  return Status::OK();
}

}  // namespace cowl::mirror
