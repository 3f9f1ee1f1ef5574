#include "sql/statements/settings.h"

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>

#include "connectors/registry.h"
#include "sql/dialect/diagnostics.h"
#include "sql/dialect/script_reader.h"
#include "table/time_zone.h"

#include <absl/strings/ascii.h>

namespace cowl {
namespace {

using Scope = OptionSpec::Scope;

constexpr std::array kSetScopes = {Scope::kFixed,     Scope::kRemembered, Scope::kEachRun,
                                   Scope::kRemote,    Scope::kHiveSync,   Scope::kNoEffect,
                                   Scope::kStatement, Scope::kSession,    Scope::kSessionNoEffect};

// By its name alone, whatever value it is given.
std::string CanonicalKey(const std::string& key) {
  const OptionSpec* spec = OptionNamed(key);
  return spec != nullptr ? std::string(spec->key) : absl::AsciiStrToLower(key);
}

// A table in a metastore's catalog keeps its names there up to date, unless it is told what to do.
void AddCatalogSync(const Workspace& workspace, const TableDefinition& table, Properties& options) {
  const Catalog* catalog = workspace.CatalogNamed(table.catalog).ValueOr(nullptr);
  Properties usual = catalog != nullptr ? catalog->SyncOptionsFor(table) : Properties();
  if (usual.empty() || workspace.local.contains({{}, absl::AsciiStrToLower(table.name)})) return;
  if (!options.contains(option::kSync)) {
    usual.insert({{option::kSync, "true"}, {option::kSyncStrategy, "REGISTERED"}});
    options.swap(usual);
  }
  options.merge(usual);
}

Status ShowSettings(Workspace& workspace, const std::string& key) {
  CellRows rows;
  for (const auto& [name, value] : workspace.settings) {
    if (key.empty() || name == CanonicalKey(key))
      rows.push_back({name, GetOr(workspace.spellings, name, value)});
  }
  if (rows.empty() && !key.empty()) rows.push_back({key, Cell()});
  return workspace.Print({"key", "value"}, rows);
}

}  // namespace

Result<Properties> ResolveFor(const std::string& connector, const OptionList& options,
                              Context& context) {
  Properties resolved;
  for (const auto& [key, value] : options.values) {
    if (connector == "hudi" && IsUsersOwnKey(key)) {
      if (options.places.contains(key))
        context.Notice("the property " + key + " is kept in the catalog, and has no effect");
      continue;
    }
    const char* place = options.places.contains(key) ? options.places.at(key) : nullptr;
    ARROW_ASSIGN_OR_RAISE(
        const Option one,
        AtPlace(ResolveOption(key, value, ConnectorNamed(connector).scopes, context), place));
    ARROW_RETURN_NOT_OK(AtPlace(AddOption(one, resolved), place));
  }
  return resolved;
}

Status OverrideOptions(TableDefinition& table, const Properties& options, Context& context,
                       bool removes) {
  for (const auto& [key, value] : options) {
    const std::string canonical = CanonicalKey(key);
    std::erase_if(table.options,
                  [&](const auto& old) { return CanonicalKey(old.first) == canonical; });
  }
  if (!removes) table.options.insert(options.begin(), options.end());
  return ResolveFor(table.connector, {table.options}, context).status();
}

Properties RemoteOptionsOf(const Workspace& workspace, const TableDefinition& table) {
  Properties given;
  for (const auto& [key, value] : workspace.Unmasked(table)) {
    if (value != kMaskedSecret) given[absl::AsciiStrToLower(key)] = value;
  }
  if (const Catalog* catalog = workspace.CatalogNamed(table.catalog).ValueOr(nullptr))
    given.merge(catalog->SyncOptionsFor(table));
  return RemoteOptionsOf(given);
}

void ShareRemoteOptions(const Workspace& workspace, const TableDefinition& table) {
  Properties remote = RemoteOptionsOf(workspace, table);
  if (!table.location.empty() && !remote.empty())
    workspace.context().remotes.Set(table.location, std::move(remote));
}

Result<HudiOptions> HudiOptions::Of(const Workspace& workspace, const TableDefinition& table,
                                    const OptionList& hints, bool for_creation) {
  ARROW_ASSIGN_OR_RAISE(Properties all, ResolveFor("hudi", hints, workspace.context()));
  if (const Properties remote = RemoteOptionsOf(all); !remote.empty())
    return Status::Invalid(
        remote.begin()->first,
        " cannot be given for one statement; SET it, or make it an option of the table");
  ShareRemoteOptions(workspace, table);
  ARROW_ASSIGN_OR_RAISE(Properties own, ResolveFor("hudi", {table.options}, workspace.context()));
  all.merge(own);
  Properties of_table;
  HudiOptions options{{.key = table.key, .runtime = workspace.engine->runtime()}};
  for (const OptionSpec& spec : AllOptions()) {
    const std::string key(spec.key);
    if (workspace.settings.contains(key) && (for_creation || spec.scope != Scope::kFixed)) {
      all.emplace(key, workspace.settings.at(key));
    }
    if (!all.contains(key) || spec.has_no_effect() || spec.scope > Scope::kStatement) continue;
    if (spec.scope == Scope::kStatement) options.statement[key] = all[key];
    if (spec.scope != Scope::kStatement) of_table[key] = all[key];
  }
  AddCatalogSync(workspace, table, of_table);
  options.table.properties.insert(of_table.begin(), of_table.end());
  if (GetOr(all, option::kOrdering) == "no_precombine")
    options.table.properties[option::kOrdering] = "";
  // The option may give the same columns with their suffixes, and a Hive table's are its own.
  if (!all.contains(option::kPartition) && table.form != TableDefinition::kHive) {
    options.table.partition = table.partition;
  }
  return options;
}

Status CheckSetting(const Set& set, Context& context) {
  if (!set.value) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Option one, ResolveOption(set.key, *set.value, kSetScopes, context));
  if (one.spec->scope == Scope::kRemote && absl::StrContains(one.key, "fs.default"))
    return Status::NotImplemented(
        set.key, " cannot change while a script runs; set HADOOP_CONF_DIR, or give whole URIs");
  return one.key == option::kSessionZone ? ZoneForDuckDb(one.value).status() : Status::OK();
}

Status RunSet(Workspace& workspace, const Set& set) {
  if (!set.value && !set.resets) return ShowSettings(workspace, set.key);
  std::string key = CanonicalKey(set.key);
  if (set.resets) {
    for (Properties* settings : {&workspace.settings, &workspace.remote_settings})
      std::erase_if(*settings, [&](const auto& one) { return key.empty() || one.first == key; });
  } else {
    ARROW_ASSIGN_OR_RAISE(const Option one,
                          ResolveOption(set.key, *set.value, kSetScopes, workspace.context()));
    if (one.spec->scope == Scope::kFixed) {
      workspace.context().Notice(set.key +
                                 " is fixed when a table is made, so it applies only to new ones");
    }
    if (one.spec->scope == Scope::kRemote) workspace.remote_settings[key] = one.value;
    workspace.settings[key] = MentionsSecret(key) ? kMaskedSecret : one.value;
    workspace.spellings[key] = MentionsSecret(key) ? kMaskedSecret : *set.value;
  }
  workspace.context().remotes.Set("", workspace.remote_settings);
  ARROW_RETURN_NOT_OK(ApplyToReading(set, workspace.reading));
  return ApplyToEngine(workspace, key);
}

// ICU takes an offset only as GMT+08:00.
Result<std::string> ZoneForDuckDb(const std::string& name) {
  ARROW_ASSIGN_OR_RAISE(const absl::TimeZone zone, LoadZone(name));
  if (!zone.name().starts_with("Fixed/")) return zone.name();
  const int offset = zone.At(absl::UnixEpoch()).offset;
  if (offset % 3600 != 0)
    return Status::Invalid("give the region of the time zone ", name, ", such as Asia/Kolkata");
  return absl::StrFormat("Etc/GMT%+d", -offset / 3600);
}

Status ApplyToEngine(Workspace& workspace, const std::string& key) {
  if (key.empty() || key == option::kSessionZone) {
    ARROW_ASSIGN_OR_RAISE(const auto zone,
                          ZoneForDuckDb(GetOr(workspace.settings, option::kSessionZone, "UTC")));
    ARROW_RETURN_NOT_OK(workspace.engine->Start("SET TimeZone = " + SqlLiteral(zone)));
  }
  const std::string parser = GetOr(workspace.settings, option::kTimeParser);
  workspace.functions->time_parser = parser == "LEGACY"      ? FunctionState::kLegacy
                                     : parser == "CORRECTED" ? FunctionState::kCorrected
                                                             : FunctionState::kException;
  if (!key.empty() && key != option::kDialect) return Status::OK();
  // The views that were only respelled leave this to the session.
  const bool nulls_last = !workspace.reading.is_chosen || !IsEngines(workspace.reading.dialect);
  return workspace.engine
      ->Start(nulls_last ? "RESET default_null_order"
                         : "SET default_null_order = 'NULLS_FIRST_ON_ASC_LAST_ON_DESC'")
      .status();
}

}  // namespace cowl
