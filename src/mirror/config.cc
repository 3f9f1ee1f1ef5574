#include "mirror/config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "connectors/registry.h"
#include "mirror/source_url.h"
#include "table/options.h"

namespace cowl::mirror {
namespace {

constexpr std::array kMirrorScopes = {
    OptionSpec::kFixed,     OptionSpec::kRemembered, OptionSpec::kEachRun,
    OptionSpec::kRemote,    OptionSpec::kHiveSync,   OptionSpec::kNoEffect,
    OptionSpec::kStatement, OptionSpec::kCdc,        OptionSpec::kCdcNoEffect};

// It can then be no path, and hides from no listing.
std::string AsFolderName(std::string name) {
  std::ranges::replace_if(
      name, [](char c) { return absl::ascii_isascii(c) && !absl::ascii_isalnum(c) && c != '-'; },
      '_');
  return name;
}

// gh-ost and pt-online-schema-change build a table's next form under such a name.
bool IsWorkingCopy(const std::string& table) {
  static const std::regex names("_.+_(gho|ghc|del|new|old)");
  return std::regex_match(table, names);
}

Result<DatabaseConfig> ParseConnection(Properties options, const std::string& database,
                                       const DatabaseProduct& product) {
  const bool is_plain = !database.empty() && AsFolderName(database) == database;
  options[option::kDatabaseNames] = product.has_schemas || is_plain ? database : ".*";
  options[option::kTableNames] = ".*";
  if (product.has_schemas) options[option::kSchemaNames] = ".*";
  return DatabaseConfig::Parse(options, product.default_port, product.has_schemas);
}

}  // namespace

Result<std::unique_ptr<MirrorConfig>> MirrorConfig::Make(const MirrorOptions& options, Use use) {
  auto self = std::make_unique<MirrorConfig>();
  self->options = options;
  if (!options.runtime) {
    ARROW_ASSIGN_OR_RAISE(self->options.runtime, Runtime::Make());
  }
  if (!options.config_file.empty()) {
    ARROW_ASSIGN_OR_RAISE(self->pipeline, ReadPipeline(options.config_file, self->context()));
  }
  Properties source = self->pipeline.source_options;
  ARROW_RETURN_NOT_OK(self->ReadOptions(source));
  ARROW_RETURN_NOT_OK(self->FindStateDir(use, source));
  ARROW_RETURN_NOT_OK(self->Configure(std::move(source)));
  self->queries = RowQueries::Make(self->options.runtime, self->pipeline.zone);
  return self;
}

Result<std::unique_ptr<MirrorConfig>> MirrorConfig::ForStateDir(MirrorOptions options,
                                                                const std::string& state_dir,
                                                                const Settings& settings) {
  // The options override the URL. A mirror of several databases is found under any name.
  options.url = state_dir.substr(0, state_dir.find('-')) + "://host/-";
  for (const auto& [key, value] : settings.source_options) {
    if (!value.empty()) options.properties.emplace(key, value);
  }
  return Make(options, kInspect);
}

Status MirrorConfig::ReadOptions(Properties& source) {
  using namespace option;
  Properties given(options.properties.begin(), options.properties.end());
  if (!options.url.empty()) {
    ARROW_ASSIGN_OR_RAISE(SourceUrl url, ParseSourceUrl(options.url));
    if (!pipeline.scheme.empty() && pipeline.scheme != url.scheme)
      return Status::Invalid("the URL is for ", url.scheme, ", and the source of ",
                             options.config_file, " for ", pipeline.scheme);
    pipeline.scheme = url.scheme;
    given.merge(url.options);
  }
  if (pipeline.scheme.empty())
    return Status::Invalid("give the source's URL, or --config with a source and its type");
  capture.product = ProductOfScheme(pipeline.scheme);
  ARROW_ASSIGN_OR_RAISE(Properties start, ParseStartPoint(options.start_from, !has_schemas()));
  given.merge(start);

  table_options = pipeline.sink_options;
  for (const auto& [key, value] : given) {
    ARROW_ASSIGN_OR_RAISE(const Option one, ResolveOption(key, value, kMirrorScopes, context()));
    if (one.spec->has_no_effect()) continue;
    (one.spec->scope == OptionSpec::kCdc ? source : table_options)[one.key] = one.value;
  }
  reject_path = GetOr(table_options, kRejectPath, GetOr(source, kRejectPath));
  interval = absl::Milliseconds(NumberOr(table_options, kCommitInterval, -1));
  table_options.erase(kRejectPath);
  table_options.erase(kCommitInterval);
  ARROW_RETURN_NOT_OK(ResolveOptions(OptionsOf({}), context()));
  for (const char* key : {kKey, kPartition, kName, kSyncTable, kTableNames, kSchemaNames,
                          kResnapshot, kPositionName, kSkippedOperations, kAppendOnly}) {
    if (table_options.contains(key) || source.contains(key))
      return Status::NotImplemented("the option ", key,
                                    " is not for a whole mirror; see --tables, ",
                                    "--schema-change, and the transforms of --config");
  }
  if (GetOr(source, kStartMode) == "snapshot")
    return Status::NotImplemented("the start mode snapshot is not for a mirror; give --drain");
  if (options.snapshot_rate < 0) return Status::Invalid("--snapshot-rate cannot be negative");

  const std::string named = pipeline.tables.CommonDatabase(!has_schemas() ? 2 : 3);
  database =
      !has_schemas() && !pipeline.tables.empty() ? named : GetOr(source, kDatabaseNames, named);
  if (database.empty() && (has_schemas() || pipeline.tables.empty()))
    return Status::Invalid("name the database, at the end of the URL or in the source's tables");
  if (!source.contains(kHost) || !source.contains(kUser))
    return Status::Invalid("name the host and the user, in the URL as USER@HOST or as the ",
                           "source's hostname and username");
  return Status::OK();
}

Status MirrorConfig::FindStateDir(Use use, Properties& source) {
  using namespace option;
  const std::string& path = options.lake.empty() ? pipeline.lake : options.lake;
  if (path.empty())
    return Status::Invalid("give the lake's folder, or --config with a sink's path");
  context().remotes.Set("", RemoteOptionsOf(table_options));
  ARROW_ASSIGN_OR_RAISE(const Location lake, Locate(path, context()));
  if (interval < absl::ZeroDuration())
    interval = absl::Seconds(lake.storage->kind() == Storage::kDisk ? 1 : 60);

  const std::string several = pipeline.scheme;
  state_dir = MirrorStateDir(
      lake, database.empty() ? several : several + "-" + AsFolderName(database), context());
  ARROW_ASSIGN_OR_RAISE(auto found, state_dir.ReadCheckpoint());
  if (!found && use != kRun && !has_schemas()) {
    state_dir = MirrorStateDir(lake, several, context());
    ARROW_ASSIGN_OR_RAISE(found, state_dir.ReadCheckpoint());
    if (found) database.clear();
  }
  if (!found && use != kRun && use != kRetire)
    return Status::Invalid(lake.address, " has no mirror of the database ", database,
                           "; check both names, or start one with `cowl mirror`");
  checkpoint = found.value_or(MirrorCheckpoint());
  Settings& settings = checkpoint.settings;
  // A column that a transform hides must not reach the lake through a slip.
  if (settings.has_config && options.config_file.empty() && (use == kRun || use == kShapeRows))
    return Status::Invalid("the mirror in ", lake.address,
                           " was run with a pipeline file; give it with --config");
  const Properties& saved = settings.source_options;
  for (const char* key : {kSlot, kPublication}) {
    if (!settings.has_started || !has_schemas()) break;
    if (source.emplace(key, GetOr(saved, key)).first->second == GetOr(saved, key)) continue;
    return Status::Invalid("the mirror in ", lake.address, " has ", GetOr(saved, key), " as its ",
                           key, "; leave that option out, or use a new lake");
  }
  if (!settings.has_started) settings.owns_publication = !source.contains(kPublication);
  if (has_schemas()) {
    const std::string slot = SlotNameOf(database, database + "\n" + lake.address);
    source.emplace(kSlot, slot);
    source.emplace(kPublication, slot);
  }
  if (use == kRun) {
    if (!settings.has_started) settings.edition = 2;
    const bool is_flinks = is_first_edition() && !options.config_file.empty();
    schema_change = options.schema_change.value_or(pipeline.schema_change.value_or(
        is_flinks ? SchemaChange::kLenient : SchemaChange::kEvolve));
    if (!reject_path.empty()) {
      ARROW_ASSIGN_OR_RAISE(const Location rejects, Locate(reject_path, context()));
      settings.reject_paths.insert(rejects.address);
    }
    // Leaving --tables out must not copy every other table through a slip.
    const std::string tables = options.tables.empty() ? settings.tables : options.tables;
    if (tables != options.tables)
      context().Notice("the mirror keeps its --tables " + tables + "; --tables '*' chooses all");
    has_new_patterns = !settings.has_started || settings.tables != tables ||
                       settings.patterns != pipeline.tables.text() ||
                       settings.text_columns != options.text_columns;
    settings.is_lenient = schema_change == SchemaChange::kLenient;
    settings.tables = tables;
    settings.patterns = pipeline.tables.text();
    settings.has_config = !options.config_file.empty();
    settings.text_columns = options.text_columns;
  } else {
    source.insert(saved.begin(), saved.end());
    schema_change = settings.is_lenient ? SchemaChange::kLenient : SchemaChange::kEvolve;
    ARROW_ASSIGN_OR_RAISE(chosen_, TableList::Parse(options.tables));
  }
  return TableList::Parse(settings.tables).Value(&selected_);
}

Status MirrorConfig::Configure(Properties source) {
  using namespace option;
  Settings& settings = checkpoint.settings;
  capture.context = &context();
  capture.job = JobKind::kMirror;
  capture.snapshot_rate = options.snapshot_rate;
  capture.snapshot_interval = 10 * interval;
  capture.idle_interval = std::max(interval, absl::Seconds(10));
  capture.pauses_tables = options.pauses_tables;
  capture.resyncs_lost_tables = options.resyncs_lost_tables;
  DatabaseConfig& config = capture.config;
  ARROW_ASSIGN_OR_RAISE(config, ParseConnection(source, database, capture.product));
  capture.drain_audits = options.drain && source.contains(kAudit);
  if (!source.contains(kAudit)) config.audit_percent = 1;
  config.chooses = [this](const SourceName& table) { return Selects(table); };
  config.owns_publication = settings.owns_publication;
  if (settings.has_started) config.start = StartMode::kInitial;

  settings.source_options = source;
  settings.source_options[kDatabaseNames] = database;
  std::erase_if(settings.source_options, [](const auto& one) {
    return one.first == kPassword || one.first == kServerId || one.first == kRejectPath ||
           one.first == kAudit || one.first.starts_with("scan.startup.");
  });
  for (const std::string& column : settings.text_columns) {
    if (!absl::StrContains(column, '.')) return Status::Invalid("--text takes TABLE.COLUMN");
  }
  const std::string& from = options.snapshot_from;
  if (from.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(
      SourceUrl url, At(ParseSourceUrl(absl::StrContains(from, "://") ? from : "mysql://" + from),
                        "--snapshot-from"));
  for (const auto& [key, value] : url.options) source[key] = CanonicalChoice(key, value);
  return ParseConnection(source, database, capture.product).Value(&capture.replica);
}

std::string MirrorConfig::SourceText() const {
  return absl::StrCat(pipeline.scheme, "://", capture.config.Address(), "/", database);
}

Result<std::unique_ptr<Database>> MirrorConfig::Connect(std::function<bool()> is_stopping,
                                                        bool lists_all) const {
  CaptureOptions own = capture;
  if (lists_all) own.config.chooses = std::bind_front(&MirrorConfig::IsInDatabase, this);
  return own.Connect(std::move(is_stopping));
}

bool MirrorConfig::IsInDatabase(const SourceName& table) const {
  // A server that folds names gives them in small letters.
  return has_schemas() || database.empty() || table.first == database ||
         (table.first == FoldCase(database) && capture.config.schemas.IsLiteral());
}

bool MirrorConfig::Selects(const SourceName& table) const {
  return IsInDatabase(table) && selected_.Has(table) &&
         (pipeline.tables.empty() || pipeline.tables.Has(database, table)) &&
         !pipeline.excluded.Has(database, table) &&
         !(!has_schemas() && IsWorkingCopy(table.second));
}

const Rule* MirrorConfig::TransformOf(const SourceName& table) const {
  const auto found = std::ranges::find_if(
      pipeline.rules, [&](const Rule& rule) { return rule.sources.Has(database, table); });
  return found == pipeline.rules.end() ? nullptr : &*found;
}

Status MirrorConfig::CheckPatterns(const std::vector<SourceName>& tables) const {
  if (has_new_patterns && tables.empty() && !database.empty())
    return Status::Invalid(SourceText(), " has no table that ", capture.config.user,
                           " can see; check the database's name, and GRANT SELECT on it");
  // A transform's table may have been renamed, and would then be copied as it is.
  for (const Rule& rule : pipeline.rules)
    ARROW_RETURN_NOT_OK(At(rule.sources.CheckEachMatches(database, tables), "a transform"));
  // Any other table that has been dropped since must not stop the mirror from starting again.
  if (!has_new_patterns) return Status::OK();
  ARROW_RETURN_NOT_OK(selected_.CheckEachMatches(tables));
  ARROW_RETURN_NOT_OK(pipeline.tables.CheckEachMatches(database, tables));
  for (const Route& route : pipeline.routes)
    ARROW_RETURN_NOT_OK(At(route.sources.CheckEachMatches(database, tables), "a route"));
  return Status::OK();
}

std::set<std::string> MirrorConfig::LakeNamesOf(const SourceName& table) const {
  std::set<std::string> names;
  for (const Route& route : pipeline.routes) {
    if (!route.sources.Has(database, table)) continue;
    const std::string name = route.sink.substr(route.sink.rfind('.') + 1);
    names.insert(AsFolderName(
        route.symbol.empty() ? name : absl::StrReplaceAll(name, {{route.symbol, table.second}})));
  }
  const bool is_usual = !has_schemas() ? !database.empty() : table.first == "public";
  if (names.empty()) names.insert(AsFolderName(is_usual ? table.second : Dotted(table)));
  return names;
}

bool MirrorConfig::Feeds(const SourceName& source, const std::string& table) const {
  return Selects(source) && LakeNamesOf(source).contains(table);
}

Result<Groups> MirrorConfig::Choose(Groups groups) const {
  std::vector<SourceName> all;
  std::erase_if(groups, [&](const auto& group) {
    std::vector<SourceName> names = group.second;
    if (std::ranges::count(names, group.first, &SourceName::second) == 0)
      names.emplace_back("lake", group.first);
    all.insert(all.end(), names.begin(), names.end());
    return std::ranges::none_of(names, std::bind_front(&TableList::Has, &chosen_));
  });
  ARROW_RETURN_NOT_OK(chosen_.CheckEachMatches(all));
  return groups;
}

std::string MirrorConfig::ReasonToLeaveOut(const SourceName& table, const Listing& listing) const {
  if (!IsTrusted(*this, table))
    return "it is new to a pipeline that hides something, and may have that; to copy it, name it "
           "in a transform or among the source's tables";
  return listing.at(table).obstacle;
}

Groups MirrorConfig::Group(const Listing& listing, LeftOut* left_out) const {
  LeftOut reasons;
  // A table's rows are those that a query of it gives, so they include its heirs'.
  std::map<SourceName, std::vector<SourceName>> heirs;
  for (const auto& [table, listed] : listing) {
    for (const SourceName& parent : listed.inherits_from) {
      if (!pipeline.excluded.Has(database, table)) heirs[parent].push_back(table);
    }
  }
  Groups groups;
  for (const SourceName& table : std::views::keys(listing)) {
    if (!Selects(table)) continue;
    std::string reason = ReasonToLeaveOut(table, listing);
    for (const SourceName& heir : heirs[table]) {
      if (reason.empty()) reason = listing.at(heir).obstacle;
    }
    if (!reason.empty()) reasons[table] = reason;
    for (const std::string& name : reason.empty() ? LakeNamesOf(table) : std::set<std::string>()) {
      std::vector<SourceName>& sources = groups[name];
      const auto is_new = [&](const SourceName& one) {
        return std::ranges::count(sources, one) == 0;
      };
      if (is_new(table)) sources.push_back(table);
      std::ranges::copy_if(heirs[table], std::back_inserter(sources), is_new);
    }
  }
  if (left_out != nullptr) *left_out = std::move(reasons);
  return groups;
}

Result<const Rule*> MirrorConfig::RuleOf(const std::string& name,
                                         const std::vector<SourceName>& sources) const {
  static const Rule none;
  const Rule* common = nullptr;
  std::vector<SourceName> own;
  std::ranges::copy_if(sources, std::back_inserter(own),
                       [&](const SourceName& table) { return LakeNamesOf(table).contains(name); });
  for (const SourceName& table : sources) {
    // An heir's rows take the transform of the table that it inherits from.
    const bool is_heir = std::ranges::count(own, table) == 0;
    if (is_heir && TransformOf(table) == nullptr) continue;
    const auto has_it = [&](const auto& entry) { return entry.sources.Has(database, table); };
    if (!is_heir && own.size() > 1 && std::ranges::none_of(pipeline.routes, has_it))
      return Status::Invalid(Dotted(own[0]), " and ", Dotted(own[1]), " would both be ", name,
                             "; leave one out with --tables, or give it a route");
    if (LakeNamesOf(table).size() > 1)
      return Status::NotImplemented("routes lead ", Dotted(table), " to several tables; keep one");
    if (std::ranges::count_if(pipeline.rules, has_it) > 1)
      return Status::NotImplemented("several transforms match ", Dotted(table), "; make them one");
    const Rule* rule = TransformOf(table);
    if (rule == nullptr) rule = &none;
    if (common != nullptr && rule != common)
      return Status::NotImplemented(Dotted(sources[0]), " and ", Dotted(table), " go into ", name,
                                    ", so one transform must match both");
    common = rule;
  }
  return common != nullptr ? common : &none;
}

TableOptions MirrorConfig::OptionsOf(const Rule& rule) const {
  using namespace option;
  TableOptions made{.properties = {rule.table_options.begin(), rule.table_options.end()},
                    .runtime = options.runtime};
  made.properties.insert(table_options.begin(), table_options.end());
  // For the columns that a table keeps though its source has dropped them.
  made.properties[kNullForMissing] = "true";
  if (options.catalog.empty()) return made;
  made.properties[kSync] = "true";
  made.properties[kSyncUris] = options.catalog;
  made.properties.emplace(kSyncBareName, "true");
  if (!database.empty())
    made.properties.emplace(kSyncDatabase,
                            absl::StrReplaceAll(AsFolderName(database), {{"-", "_"}}));
  return made;
}

bool MirrorConfig::IsText(const std::string& table, const std::string& column) const {
  return IsAmong(table + "." + column, checkpoint.settings.text_columns);
}

}  // namespace cowl::mirror
