#include "cdc/declared_source.h"

#include <ranges>

#include <absl/strings/str_cat.h>

#include "base/columns.h"
#include "cdc/database_source.h"
#include "cdc/declared_position.h"
#include "cdc/declared_table.h"
#include "table/options.h"

namespace cowl {
namespace {

/// The tables of a job's INSERTs, by the names that its messages give them.
using DeclaredTables = std::map<std::string, std::shared_ptr<DeclaredTablePolicy>>;

class DeclaredPolicy : public CapturePolicy {
 public:
  DeclaredPolicy(CaptureOptions& options, const DeclaredTables& tables, bool is_first_start)
      : options_(options), tables_(tables), is_first_start_(is_first_start) {}

  Status Start(Database& database) override {
    if (options_.product.has_schemas) ARROW_RETURN_NOT_OK(database.Check({}));
    ARROW_ASSIGN_OR_RAISE(const Listing listing, database.ListTables());
    TableDescriptions all;
    for (const auto& table : std::views::values(tables_)) {
      ARROW_ASSIGN_OR_RAISE(TableDescriptions sources, table->CheckSources(database, listing));
      all.merge(sources);
    }
    // A slot that is in use later on may be this job's own, from before a lost connection.
    if (is_first_start_ || !options_.product.has_schemas) ARROW_RETURN_NOT_OK(database.Check(all));
    if (!options_.config.is_temporary || !options_.product.has_schemas) return Status::OK();
    // A temporary slot ends with this connection's reader, so no table can join later.
    only_sources_ = listing;
    if (is_first_start_) ARROW_RETURN_NOT_OK(database.Claim(all));
    options_.config = database.config();
    return Status::OK();
  }

  Groups Group(const Listing& listing) const override {
    Groups groups;
    for (const auto& [name, table] : tables_) {
      std::erase_if(groups[name] = table->SourcesIn(listing), [this](const SourceName& source) {
        return only_sources_ && !only_sources_->contains(source);
      });
    }
    return groups;
  }

  std::shared_ptr<TablePolicy> PolicyOf(const std::string& table) override {
    return tables_.at(table);
  }

 private:
  CaptureOptions& options_;
  const DeclaredTables& tables_;
  const bool is_first_start_;
  std::optional<Listing> only_sources_;
};

class DeclaredDatabaseSource : public DeclaredSource {
 public:
  DeclaredDatabaseSource(const DatabaseProduct& product, const DatabaseConfig& config,
                         RowDecoder decoder, Properties connection)
      : connection_(std::move(connection)), options_{.product = product, .config = config} {
    traits_ = {.name = absl::StrCat(product.scheme, "://", config.Address(), "/", config.Tables()),
               .schema = decoder.schema(),
               .key = config.is_history ? std::vector<std::string>() : decoder.key(),
               .has_changes = !config.is_history,
               .has_bare_deletes = true,
               .is_log = !config.is_history,
               .is_bounded = config.start == StartMode::kSnapshot,
               .lag_unit = "bytes of log",
               .commits_alone = true};
    first_ = std::make_shared<DeclaredTablePolicy>(
        config, std::move(decoder),
        absl::StrCat(product.scheme, ":",
                     config.position_name.empty() ? config.Tables() : config.position_name));
  }

  const SourceTraits& traits() const override { return traits_; }

  Status Feed(std::shared_ptr<Sink> sink) override {
    const std::shared_ptr<Table> table = sink->table();
    first_->Feed(sink);
    tables_[table ? table->path() : traits_.name] = first_;
    DatabaseConfig& config = options_.config;
    config.is_temporary = !table || traits_.is_bounded;
    config.owns_publication = config.publication.empty();
    if (!table && config.start == StartMode::kCommitted)
      return Status::Invalid("the start mode committed-offset needs a table to write to");
    if (config.is_temporary) config.slot.clear();
    if (config.is_temporary) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const Positions stored, sink->StoredPositions());
    ARROW_ASSIGN_OR_RAISE(const DeclaredPosition position, StoredIn(stored));
    if (config.slot.empty()) config.slot = position.slot;
    if (config.publication.empty()) config.publication = position.publication;
    // A publication that is not named for the tables may be another job's.
    config.owns_publication &= position.publication.empty() ||
                               position.publication == config.slot ||
                               position.publication == config.NameFor("");
    return Status::OK();
  }

  Result<bool> CanShare(const DeclaredSource& other, const Positions& stored) const override {
    const auto* database = dynamic_cast<const DeclaredDatabaseSource*>(&other);
    if (database == nullptr || database->connection_ != connection_ || traits_.is_bounded ||
        database->options_.product.scheme != options_.product.scheme)
      return false;
    // A table that has a slot of its own keeps it, so that none is orphaned.
    ARROW_ASSIGN_OR_RAISE(const DeclaredPosition position, database->StoredIn(stored));
    const std::string& given = database->options_.config.slot;
    const std::string& slot = given.empty() ? position.slot : given;
    const DatabaseConfig& config = options_.config;
    const std::string publication =
        position.publication.empty() ? database->options_.config.NameFor("") : position.publication;
    const bool is_new = position.slot.empty();
    const bool has_no_slot = !options_.product.has_schemas || (slot.empty() && is_new);
    const bool fits_publication = is_new || config.publication.empty() ||
                                  connection_.contains(option::kPublication) ||
                                  publication == config.publication;
    return has_no_slot || ((config.slot.empty() || slot == config.slot) && fits_publication);
  }

  void Share(DeclaredSource& other) override {
    const auto& database = static_cast<DeclaredDatabaseSource&>(other);
    for (const auto& [name, table] : database.tables_)
      tables_[tables_.contains(name) ? absl::StrCat(name, " (", tables_.size(), ")") : name] =
          table;
    DatabaseConfig& config = options_.config;
    const DatabaseConfig& others = database.options_.config;
    config.idle_interval = std::min(config.idle_interval, others.idle_interval);
    config.ignores_truncates &= others.ignores_truncates;
    if (!config.slot.empty() || others.slot.empty()) return;
    config.slot = others.slot;
    config.publication = others.publication.empty() ? others.NameFor("") : others.publication;
    config.owns_publication = others.owns_publication;
  }

  Positions Own(const Positions& stored) const override {
    const std::string& name = first_->position_name();
    return stored.contains(name) ? Positions{{name, stored.at(name)}} : Positions();
  }

  // A snapshot has all that the changes have left, unless the job has kept other rows than that.
  Result<Positions> Rewind(const Positions&, const Positions& last, bool needs_all) override {
    const DatabaseConfig& config = options_.config;
    if (needs_all && (config.is_history || config.ignores_truncates))
      return LostPosition(traits_.name, " has only its present rows");
    first_->ReadAnew();
    return last;
  }

  Status Prepare(StreamJob& job) override {
    DatabaseConfig& config = options_.config;
    options_.context = &job.context();
    options_.snapshot_rate = job.options().messages_per_second;
    options_.drains = drains;
    options_.drain_audits = job.options().drain;
    options_.snapshot_interval =
        traits_.is_bounded ? absl::InfiniteDuration() : absl::FromChrono(job.options().interval);
    options_.idle_interval = first_->table() ? config.idle_interval : absl::Seconds(1);
    if (options_.product.has_schemas && !config.is_temporary) {
      const bool is_new = config.slot.empty();
      if (is_new) config.slot = config.NameFor(first_->table()->path());
      if (config.publication.empty())
        config.publication = is_new && tables_.size() > 1 ? config.slot : config.NameFor("");
    }
    if (tables_.size() == 1) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(config.schemas, NamePattern::Make(".*"));
    config.tables = config.schemas;
    config.chooses = [this](const SourceName& source) {
      return std::ranges::any_of(std::views::values(tables_), [&](const auto& table) {
        return table->config().schemas.Matches(source.first, /*ignores_case=*/true) &&
               table->config().tables.Matches(source.second, /*ignores_case=*/true);
      });
    };
    return Status::OK();
  }

  Result<std::unique_ptr<SourceReader>> Open(StreamJob& job) override {
    bool has_new_table = false;
    for (const auto& table : std::views::values(tables_)) {
      ARROW_ASSIGN_OR_RAISE(const std::string position,
                            table->Resume(options_, job.options().reject_path));
      has_new_table |= position.empty();
    }
    if (!has_new_table) options_.config.start = StartMode::kInitial;
    ARROW_ASSIGN_OR_RAISE(
        auto reader, capture_.Open(job, std::make_unique<DeclaredPolicy>(
                                            options_, tables_, has_new_table && !has_opened_)));
    has_opened_ = true;
    return reader;
  }

 private:
  // Only the slot and the publication are of use. Both are empty if there is no position.
  Result<DeclaredPosition> StoredIn(const Positions& stored) const {
    const std::string& name = first_->position_name();
    if (!stored.contains(name)) return DeclaredPosition();
    return At(DeclaredPosition::Parse(stored.at(name), {}), name);
  }

  /// The options that two tables must have in common to share a connection.
  const Properties connection_;
  SourceTraits traits_;
  CaptureOptions options_;
  std::shared_ptr<DeclaredTablePolicy> first_;
  DeclaredTables tables_;
  DatabaseCapture capture_{options_};
  bool has_opened_ = false;
};

}  // namespace

Result<std::vector<std::string>> FindDatabaseKey(const DatabaseProduct& product,
                                                 const SourceDefinition& table, Context& context) {
  ARROW_ASSIGN_OR_RAISE(
      const DatabaseConfig config,
      DatabaseConfig::Parse(table.options, product.default_port, product.has_schemas));
  ARROW_ASSIGN_OR_RAISE(const auto database,
                        product.connect({config, std::nullopt, context, [] { return false; }}));
  ARROW_ASSIGN_OR_RAISE(Listing listing, database->ListTables());
  std::erase_if(listing, [&](const auto& listed) {
    return !config.schemas.Matches(listed.first.first, database->FoldsNames()) ||
           !config.tables.Matches(listed.first.second, database->FoldsNames());
  });
  std::vector<std::string> key;
  if (listing.size() != 1) return key;
  ARROW_ASSIGN_OR_RAISE(const TableDescription described,
                        database->Describe(listing.begin()->first));
  for (const std::string& name : described.layout->key) {
    const int column = FindField(table.columns, name);
    if (column < 0) return std::vector<std::string>();
    key.push_back(table.columns[column]->name());
  }
  return key;
}

Result<std::unique_ptr<DeclaredSource>> MakeDatabaseSource(const DatabaseProduct& product,
                                                           const SourceDefinition& table) {
  using namespace option;
  ARROW_ASSIGN_OR_RAISE(
      const DatabaseConfig config,
      DatabaseConfig::Parse(table.options, product.default_port, product.has_schemas));
  ARROW_ASSIGN_OR_RAISE(RowDecoder decoder, RowDecoder::Make({table.columns, table.metadata,
                                                              table.key, config.is_history},
                                                             config.database));
  Properties connection = table.options;
  for (const char* key :
       {kTableNames, kSchemaNames, kSlot, kServerId, kResnapshot, kPositionName, kSkippedOperations,
        kUnholdable, kZeroDate, kAppendOnly, kIdleInterval, kChunkRows, kSnapshotConnections})
    connection.erase(key);
  if (!product.has_schemas) connection.erase(kDatabaseNames);
  return std::make_unique<DeclaredDatabaseSource>(product, config, std::move(decoder),
                                                  std::move(connection));
}

}  // namespace cowl
