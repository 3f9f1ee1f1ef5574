#include "session/settings.h"

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>

#include "dialect/diagnostics.h"
#include "session/stream_tables.h"
#include "table/date_pattern.h"

namespace cowl {
namespace {

using Scope = OptionSpec::Scope;

constexpr std::array kSetScopes = {Scope::kFixed,          Scope::kRemembered, Scope::kEachRun,
                                   Scope::kNoEffect,       Scope::kStatement,  Scope::kSession,
                                   Scope::kSessionNoEffect};

std::vector<Scope> ScopesOf(const std::string& connector) {
  if (connector == "hudi") return {kSetScopes.begin(), kSetScopes.begin() + 5};
  if (connector == "filesystem") return {Scope::kFiles, Scope::kOtherNoEffect};
  if (connector == "datagen") return {Scope::kDatagen, Scope::kOtherNoEffect};
  if (IsKafka(connector)) return {Scope::kKafka, Scope::kKafkaNoEffect};
  if (IsCdc(connector)) return {Scope::kCdc, Scope::kCdcNoEffect};
  return {Scope::kOtherNoEffect};
}

// By its name alone, whatever value it is given.
std::string CanonicalKey(const std::string& key) {
  const auto is_it = [&](std::string_view name) { return absl::EqualsIgnoreCase(name, key); };
  for (const OptionSpec& spec : AllOptions()) {
    if (spec.key.starts_with('*') || spec.key.ends_with('*')) continue;
    if (is_it(spec.key) || (!spec.has_no_effect() && std::ranges::any_of(spec.aliases, is_it)))
      return std::string(spec.key);
  }
  return absl::AsciiStrToLower(key);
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
    const char* place = options.places.contains(key) ? options.places.at(key) : nullptr;
    ARROW_ASSIGN_OR_RAISE(const Option one,
                          AtPlace(ResolveOption(key, value, ScopesOf(connector), context), place));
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

Result<HudiOptions> HudiOptions::Of(const Workspace& workspace, const TableDefinition& table,
                                    const OptionList& hints, bool for_creation) {
  ARROW_ASSIGN_OR_RAISE(Properties all, ResolveFor("hudi", hints, workspace.context()));
  ARROW_ASSIGN_OR_RAISE(Properties own, ResolveFor("hudi", {table.options}, workspace.context()));
  all.merge(own);
  HudiOptions options{{.key = table.key, .runtime = workspace.engine->runtime()}};
  for (const OptionSpec& spec : AllOptions()) {
    const std::string key(spec.key);
    if (workspace.settings.contains(key) && (for_creation || spec.scope != Scope::kFixed)) {
      all.emplace(key, workspace.settings.at(key));
    }
    if (!all.contains(key) || spec.has_no_effect() || spec.scope > Scope::kStatement) continue;
    if (spec.scope == Scope::kStatement) options.statement[key] = all[key];
    if (spec.scope != Scope::kStatement) options.table.properties[key] = all[key];
  }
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
  return one.key == option::kSessionZone ? ZoneForDuckDb(one.value).status() : Status::OK();
}

Status RunSet(Workspace& workspace, const Set& set) {
  if (!set.value && !set.resets) return ShowSettings(workspace, set.key);
  std::string key = CanonicalKey(set.key);
  if (set.resets) {
    std::erase_if(workspace.settings,
                  [&](const auto& one) { return key.empty() || one.first == key; });
  } else {
    ARROW_ASSIGN_OR_RAISE(const Option one,
                          ResolveOption(set.key, *set.value, kSetScopes, workspace.context()));
    if (one.spec->scope == Scope::kFixed) {
      workspace.context().Notice(set.key +
                                 " is fixed when a table is made, so it applies only to new ones");
    }
    workspace.settings[key] = MentionsSecret(key) ? kMaskedSecret : one.value;
    workspace.spellings[key] = MentionsSecret(key) ? kMaskedSecret : *set.value;
  }
  ARROW_RETURN_NOT_OK(ApplyToReading(set, workspace.reading));
  return ApplyToEngine(workspace, key);
}

Status ApplyToEngine(Workspace& workspace, const std::string& key) {
  if (key.empty() || key == option::kSessionZone) {
    ARROW_ASSIGN_OR_RAISE(const auto zone,
                          ZoneForDuckDb(GetOr(workspace.settings, option::kSessionZone, "UTC")));
    ARROW_RETURN_NOT_OK(workspace.engine->Start("SET TimeZone = " + SqlLiteral(zone)));
  }
  if (!key.empty() && key != option::kDialect) return Status::OK();
  const Dialect dialect = workspace.reading.dialect;
  const bool nulls_last = dialect == Dialect::kDefault || dialect == Dialect::kDuckDb;
  return workspace.engine
      ->Start(nulls_last ? "RESET default_null_order"
                         : "SET default_null_order = 'NULLS_FIRST_ON_ASC_LAST_ON_DESC'")
      .status();
}

}  // namespace cowl
