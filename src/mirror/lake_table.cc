#include "mirror/lake_table.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "table/options.h"
#include "table/snapshot.h"

namespace cowl::mirror {

Result<LakeTable> LakeTable::Open(const MirrorConfig& mirror, const std::string& name,
                                  const Rule& rule, const Json& entry) {
  LakeTable self{name};
  const std::string path = self.PathIn(mirror);
  const TableOptions options = mirror.OptionsOf(rule);
  ARROW_ASSIGN_OR_RAISE(const bool exists, Table::Exists(path, options));
  if (!exists) return self;
  ARROW_ASSIGN_OR_RAISE(self.table, Table::Open(path, options));
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(self.table->store()));
  ARROW_ASSIGN_OR_RAISE(const Positions positions, ReadPositions(snapshot->timeline()));
  if (!positions.contains(kCheckpointName)) {
    self.is_foreign = !snapshot->commits().empty();
    return self;
  }
  ARROW_ASSIGN_OR_RAISE(self.stored, ReadStoredCheckpoint(positions.at(kCheckpointName), entry));
  if (self.stored.checkpoint.mirror == mirror.state_dir.name()) return self;
  return Status::Invalid(path, " belongs to the mirror ", self.stored.checkpoint.mirror,
                         "; give each database a lake of its own, or the table a route");
}

Status LakeTable::Check(const Projection& projection) const {
  if (!table || ((table->key() == projection.key || !is_foreign) &&
                 table->partition() == projection.partition))
    return Status::OK();
  const auto listed = [](const auto& key, const auto& partition) {
    return absl::StrCat("the key (", absl::StrJoin(key, ", "), ") and the partition columns (",
                        absl::StrJoin(partition, ", "), ")");
  };
  return Status::Invalid(table->path(), " has ", listed(table->key(), table->partition()),
                         ", and cannot take ", listed(projection.key, projection.partition),
                         "; move its folder away, and the mirror makes it anew");
}

Result<LakePipeline> LakePipeline::Make(const MirrorConfig& mirror, const Rule& rule,
                                        const TableCheckpoint& checkpoint,
                                        std::shared_ptr<Table> table, RowDecoder::Growth growth) {
  ARROW_ASSIGN_OR_RAISE(Projection projection, Projection::Make(mirror, rule, checkpoint));
  const DatabaseConfig& config = mirror.capture.config;
  ARROW_ASSIGN_OR_RAISE(RowDecoder decoder, RowDecoder::Make(projection.input, config.database));
  LakePipeline self;
  const SourceTraits traits{.name = mirror.SourceText(),
                            .schema = decoder.schema(),
                            .has_changes = true,
                            .has_bare_deletes = true,
                            .is_log = true};
  ARROW_ASSIGN_OR_RAISE(auto router, Router::Make(traits, std::move(projection.transform), *table,
                                                  Operation::kUpsert, checkpoint.rebuilds));
  self.sink = std::make_shared<TableSink>(
      std::move(table), std::move(router),
      TableSink::Options{.reject_path = mirror.reject_path, .columns = projection.output});
  decoder.Start(self.sink->facts(),
                {absl::UTCTimeZone(), config.zero_date, config.nulls_unholdable}, mirror.context());
  // A row may be older than a column, or of a shard that lacks it.
  for (const Column& column : checkpoint.columns) {
    decoder.new_columns.insert(column.name);
    if (checkpoint.IsDropped(column)) decoder.dropped_columns.insert(column.name);
  }
  decoder.growth = std::move(growth);
  self.rows = std::make_unique<RowPipeline>(mirror.context(), std::move(decoder), self.sink,
                                            RejectRules{.path = mirror.reject_path,

                                                        .job = JobKind::kMirror});
  return self;
}

TableOptions OptionsForNew(const MirrorConfig& mirror, const Rule& rule,
                           const Projection& projection) {
  using namespace option;
  TableOptions options = mirror.OptionsOf(rule);
  options.key = projection.key;
  options.partition = projection.partition;
  options.properties.emplace(kType, "MERGE_ON_READ");
  if (projection.partition.empty()) return options;
  options.properties.emplace(kIndex, "GLOBAL_BLOOM");
  options.properties.emplace(kHiveStyle, "true");
  options.properties.emplace(kUrlEncode, "true");
  return options;
}

Json EntryOf(const StoredCheckpoint& stored) {
  Json places = Json::array();
  for (const auto& [source, state] : stored.checkpoint.sources)
    places.push_back(Json::array(
        {source.first, source.second, state.position ? state.position->ToJson() : Json()}));
  return {{"base", DigestOfCheckpoint(stored.positions.at(kCheckpointName))},
          {"places", std::move(places)}};
}

Json EntryOf(const std::vector<SourceName>& sources) {
  Json places = Json::array();
  for (const auto& [schema, name] : sources) places.push_back(Json::array({schema, name, Json()}));
  return {{"places", std::move(places)}};
}

Result<StoredCheckpoint> ReadStoredCheckpoint(const std::string& text, const Json& entry) {
  ARROW_ASSIGN_OR_RAISE(const Json json, ParseStored(text, "the mirror's position"));
  ARROW_ASSIGN_OR_RAISE(TableCheckpoint checkpoint, TableCheckpoint::FromJson(json));
  for (const Json& place : Member(entry, "places")) {
    if (Member(entry, "base") != DigestOfCheckpoint(text) || place.at(2).is_null()) continue;
    checkpoint.sources[{TextOf(place.at(0)), TextOf(place.at(1))}].position =
        LogPosition::FromJson(place.at(2));
  }
  return StoredCheckpoint{{{kCheckpointName, text}}, std::move(checkpoint)};
}

std::vector<LogPosition> PositionsOfEntry(const Json& entry) {
  std::vector<LogPosition> positions;
  for (const Json& place : Member(entry, "places")) {
    if (!place.at(2).is_null()) positions.push_back(LogPosition::FromJson(place.at(2)));
  }
  return positions;
}

std::vector<SourceName> SourcesOfEntry(const Json& entry) {
  std::vector<SourceName> names;
  for (const Json& place : Member(entry, "places"))
    names.emplace_back(TextOf(place.at(0)), TextOf(place.at(1)));
  return names;
}

}  // namespace cowl::mirror
