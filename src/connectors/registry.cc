#include "connectors/registry.h"

#include "cdc/declared_source.h"
#include "cdc/mysql/database.h"
#include "cdc/postgres/database.h"
#include "connectors/hudi/hudi_source.h"
#include "connectors/kafka/kafka_source.h"

namespace cowl {
namespace {

Result<std::unique_ptr<DeclaredSource>> OpenHudi(const SourceDefinition& table,
                                                 const std::shared_ptr<Runtime>& runtime) {
  const bool is_changelog = GetOr(table.options, option::kChangelog) == "true";
  HudiSourceOptions options{
      .after = GetOr(table.options, option::kBeginAfter),
      .check_interval = std::max(absl::Seconds(NumberOr(table.options, option::kCheckInterval, 1)),
                                 absl::Milliseconds(20)),
      .gives_deletes = is_changelog || !table.shows_changes,
      .gives_before_images = is_changelog && table.shows_changes,
      .gives_each_commit = is_changelog};
  ARROW_ASSIGN_OR_RAISE(auto opened, Table::Open(table.location, {.runtime = runtime}));
  return MakeHudiSource(std::move(opened), std::move(options));
}

Connector KafkaConnector(std::string name, bool is_upsert) {
  return {std::move(name),
          Connector::kStream,
          {OptionSpec::kKafka, OptionSpec::kKafkaNoEffect},
          [is_upsert](const SourceDefinition& table, const std::shared_ptr<Runtime>& runtime)
              -> Result<std::unique_ptr<DeclaredSource>> {
            return MakeKafkaSource(
                {table.columns, table.metadata, table.key, is_upsert, table.options, table.zone},
                runtime->context());
          }};
}

Connector DatabaseConnector(std::string name, const DatabaseProduct& product) {
  return {std::move(name),
          Connector::kStream,
          {OptionSpec::kCdc, OptionSpec::kCdcNoEffect},
          [product](const SourceDefinition& table, const std::shared_ptr<Runtime>&) {
            return MakeDatabaseSource(product, table);
          },
          std::bind_front(FindDatabaseKey, product)};
}

}  // namespace

const Connector& ConnectorNamed(std::string_view name) {
  static const Connector unknown{.scopes = {OptionSpec::kOtherNoEffect}};
  static const std::vector<Connector> connectors = {
      {"hudi", Connector::kHudi, {kHudiScopes.begin(), kHudiScopes.end()}, OpenHudi},
      {"filesystem", Connector::kFiles, {OptionSpec::kFiles, OptionSpec::kOtherNoEffect}},
      {"datagen", Connector::kDatagen, {OptionSpec::kDatagen, OptionSpec::kOtherNoEffect}},
      {"jdbc", Connector::kJdbc, {OptionSpec::kJdbc, OptionSpec::kOtherNoEffect}},
      {"print", Connector::kPrint, unknown.scopes},
      {"blackhole", Connector::kBlackhole, unknown.scopes},
      KafkaConnector("kafka", /*is_upsert=*/false),
      KafkaConnector("upsert-kafka", /*is_upsert=*/true),
      DatabaseConnector("mysql-cdc", mysql::Product()),
      DatabaseConnector("postgres-cdc", postgres::Product())};
  const auto found = std::ranges::find(connectors, name, &Connector::name);
  return found == connectors.end() ? unknown : *found;
}

DatabaseProduct ProductOfScheme(std::string_view scheme) {
  return scheme == "mysql" ? mysql::Product() : postgres::Product();
}

}  // namespace cowl
