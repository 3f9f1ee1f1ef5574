#include "cdc/declared_table.h"

#include <ranges>

#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "cdc/declared_position.h"
#include "cowl/scan.h"
#include "table/options.h"

namespace cowl {
Result<std::string> DeclaredTablePolicy::Resume(const CaptureOptions& options,
                                                const std::string& reject_path) {
  options_ = &options;
  reject_path_ = reject_path;
  const auto own = [this](const Positions& all) {
    return all.contains(position_name_) && !is_bounded()
               ? Positions{{position_name_, all.at(position_name_)}}
               : Positions();
  };
  ARROW_ASSIGN_OR_RAISE(const Positions all, sink_->ReadPositions(own));
  stored_ = own(all);
  return stored_.empty() ? "" : stored_.at(position_name_);
}

bool DeclaredTablePolicy::HasSource(const SourceName& source) const {
  return config_.schemas.Matches(source.first, folds_names_) &&
         config_.tables.Matches(source.second, folds_names_);
}

std::vector<SourceName> DeclaredTablePolicy::SourcesIn(const Listing& listing) const {
  std::vector<SourceName> sources;
  const auto has_source = std::bind_front(&DeclaredTablePolicy::HasSource, this);
  for (const auto& [name, listed] : listing) {
    if (has_source(name) || std::ranges::any_of(listed.inherits_from, has_source))
      sources.push_back(name);
  }
  return sources;
}

RowDecoder DeclaredTablePolicy::StartDecoder() const {
  RowDecoder decoder = decoder_;
  decoder.Start(sink_->facts(),
                {zone_.value_or(absl::UTCTimeZone()), config_.zero_date, config_.nulls_unholdable},
                context());
  return decoder;
}

Result<TableDescriptions> DeclaredTablePolicy::CheckSources(Database& database,
                                                            const Listing& listing) {
  folds_names_ = database.FoldsNames();
  ARROW_ASSIGN_OR_RAISE(zone_, database.Zone());
  ARROW_ASSIGN_OR_RAISE(SourceSchemas schemas,
                        SourceSchemas::Describe(database, SourcesIn(listing)));
  if (schemas.sources.empty() && (stored_.empty() || !options_->product.has_schemas))
    return Status::IOError(options_->product.scheme, "://", config_.Address(), " shows no table ",
                           config_.Tables(), "; check the names and their letter case, or GRANT ",
                           "SELECT ON `", config_.schemas.text(), "`.* TO `", config_.user, "`");
  for (const TableDescription& source : std::views::values(schemas.sources)) {
    ARROW_RETURN_NOT_OK(CheckLayout(*source.layout));
    ARROW_RETURN_NOT_OK(StartDecoder().Bind(source.layout));
  }
  return std::move(schemas.sources);
}

Status DeclaredTablePolicy::CheckLayout(const RowLayout& layout) const {
  if (layout.has_deferred_key && !config_.is_history)
    return Status::NotImplemented(
        layout.Name(), " has a DEFERRABLE primary key, under which two rows can share a ",
        "key in the log; make it NOT DEFERRABLE");
  for (const SourceColumn& column : layout.columns) {
    if (!IsAmong(column.name, decoder_.StoredColumns())) continue;
    const arrow::FieldVector& fields = decoder_.schema()->fields();
    const arrow::DataType& declared = *fields[FindField(fields, column.name)]->type();
    if (zone_ || !arrow::is_temporal(declared.id()) ||
        IsInstant(declared) == IsInstant(*column.type))
      continue;
    return Status::TypeError(
        "`", column.name, "` of ", layout.Name(),
        " must be converted by the server's time zone, whose name is ambiguous; give '",
        option::kServerZone, "'");
  }
  return Status::OK();
}

Result<StoredCheckpoint> DeclaredTablePolicy::Open(const std::vector<SourceName>& sources,
                                                   const Listing& listing) {
  if (stored_.empty()) return StoredCheckpoint();
  Listing own;
  for (const SourceName& name : sources) own[name] = listing.at(name);
  ARROW_ASSIGN_OR_RAISE(
      DeclaredPosition position,
      At(DeclaredPosition::Parse(stored_.at(position_name_), own), position_name_));
  if (!reads_anew_ &&
      (config_.resnapshot.empty() || config_.resnapshot == position.checkpoint.signature))
    return StoredCheckpoint{stored_, std::move(position.checkpoint)};
  return StoredCheckpoint{stored_, {.rebuilds = true}};
}

Status DeclaredTablePolicy::LoseRows(const std::string& what, const std::string& why) const {
  if (!config_.ignores_truncates && table())
    return LostPosition(what, why, "; to keep the rows and go on, set '",
                        option::kSkippedOperations, "' = 't'");
  context().Announce(what + (table() ? "; that is ignored" : ""));
  return Status::OK();
}

Status DeclaredTablePolicy::CheckCatalogChange(const SourceName& source,
                                               const UnloggedChange& change) const {
  const std::string name = Dotted(source);
  if (change.lost_rows && !change.awaits_ddl)
    ARROW_RETURN_NOT_OK(LoseRows(name + " has been dropped or renamed, or has lost a partition"));
  return change.missed.empty() ? Status::OK() : LostPosition(name, ": ", change.missed);
}

std::string DeclaredTablePolicy::DoubtAfter(const SourceName& source,
                                            const UnloggedChange& change) const {
  std::set<std::string> columns = change.rewritten;
  for (const auto& [old_name, new_name] : change.renamed) columns.insert(new_name);
  for (const std::string& column : columns) {
    if (IsAmong(column, decoder_.StoredColumns()))
      return absl::StrCat("`", column, "` of ", Dotted(source), " was altered");
  }
  if (change.gained_rows) return Dotted(source) + " may have rows that were not logged";
  return change.is_doubtful ? Dotted(source) + " was altered" : "";
}

// Rows that the table has from elsewhere must outlast every comparison.
Status DeclaredTablePolicy::BeginCheckpoint(TableCheckpoint& checkpoint) const {
  checkpoint.signature = config_.resnapshot;
  if (!IsComparable() || checkpoint.rebuilds || !stored_.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto scan, ScanRows());
  ARROW_ASSIGN_OR_RAISE(const int64_t rows, scan->EstimateRows());
  checkpoint.keeps_rows = rows > 0;
  return Status::OK();
}

Status DeclaredTablePolicy::PlanSource(const Database& database, const SourceName& name,
                                       const TableDescription& described,
                                       TableCheckpoint& next) const {
  SourceState& source = next.sources[name];
  if (source.position) {
    UnloggedChange change = database.Compare(source.fingerprint, described.fingerprint);
    ARROW_RETURN_NOT_OK(CheckCatalogChange(name, change));
    // Another table has the name, and its rows are added to those that are there.
    const bool is_replaced = change.lost_rows && change.gained_rows;
    change.Add(source.unlogged);
    change.is_doubtful |= source.cascades != described.cascades;
    if (next.doubt.empty()) next.doubt = DoubtAfter(name, change);
    if (is_replaced) source = {};
  }
  ARROW_RETURN_NOT_OK(CheckLayout(*described.layout));
  ARROW_RETURN_NOT_OK(StartDecoder().Bind(described.layout));
  // A bound means nothing by another key.
  if (source.key != described.layout->key) source.cursor.clear();
  source.fingerprint = described.fingerprint;
  source.key = described.layout->key;
  source.cascades = described.cascades;
  source.is_heir = !HasSource(name);
  source.unlogged = {};
  return Status::OK();
}

Result<SchemaChangePlan> DeclaredTablePolicy::PlanSchemaChange(const Database& database,
                                                               const TableCheckpoint& checkpoint,
                                                               const SourceSchemas& schemas) {
  SchemaChangePlan plan{checkpoint};
  TableCheckpoint& next = plan.checkpoint;
  // A snapshot alone has no log to make up for the time between two tries.
  if (is_bounded()) next = {};
  std::vector<Column> declared;
  for (const std::string& name : decoder_.StoredColumns()) declared.push_back({name});
  if (next.sources.empty()) {
    ARROW_RETURN_NOT_OK(BeginCheckpoint(next));
    next.columns = declared;
  }
  next.keeps_rows |= config_.ignores_truncates;
  if (next.rebuilds) plan.news = "it is read anew";

  // Until the log has caught up, its rows may be from before such a column was added.
  for (const Column& column : declared) {
    if (IsAmong(column.name, NamesOf(next.columns))) continue;
    plan.is_provisional = !schemas.is_caught_up;
    if (schemas.is_caught_up) next.doubt = absl::StrCat("`", column.name, "` is newly declared");
  }
  if (!plan.is_provisional) next.columns = declared;

  for (const auto& [name, described] : schemas.sources) {
    ARROW_RETURN_NOT_OK(PlanSource(database, name, described, next));
    next.sources[name].columns = declared;
  }
  for (const auto& [name, source] : checkpoint.sources) {
    if (schemas.sources.contains(name) || (!schemas.is_caught_up && source.is_loaded)) continue;
    if (HasSource(name) || source.is_heir)
      ARROW_RETURN_NOT_OK(CheckCatalogChange(name, {.lost_rows = true}));
    next.sources.erase(name);
    next.keeps_rows = true;
  }
  return plan;
}

Result<Tolerance> DeclaredTablePolicy::ToleranceOf(const TableCheckpoint& checkpoint) const {
  ARROW_ASSIGN_OR_RAISE(const Positions positions, sink_->StoredPositions());
  const bool has_other_sources = positions.size() > positions.count(position_name_);
  const bool had_snapshot = config_.start == StartMode::kInitial || !config_.resnapshot.empty();
  // The key of one table's sink is the user's choice of which row is to stand for several.
  return Tolerance{.keeps_rows = checkpoint.keeps_rows || has_other_sources,
                   .lacks_rows = checkpoint.lacks_rows || !had_snapshot,
                   .shares_keys = checkpoint.sources.size() == 1};
}

bool DeclaredTablePolicy::AppliesTruncate(const TableCheckpoint& checkpoint) const {
  return table() && !config_.ignores_truncates && !config_.is_history &&
         checkpoint.sources.size() == 1 && config_.schemas.IsLiteral() &&
         config_.tables.IsLiteral();
}

Result<bool> DeclaredTablePolicy::NeedsPlan(const SourceName& source,
                                            const UnloggedChange& change) const {
  const std::string subject = absl::StrCat(change.origin, ": ", Dotted(source));
  if (change.cause == UnloggedChange::kTruncate) {
    if (config_.is_history) context().Announce(subject + " was truncated; its history stays");
    if (config_.is_history) return false;
    ARROW_RETURN_NOT_OK(LoseRows(subject + " was truncated",
                                 ", and its rows cannot be told from those of other tables"));
    return false;
  }
  if (change.cause == UnloggedChange::kCascade) {
    const std::string what = Dotted(source) + " may have been changed by a foreign key's cascade";
    if (config_.is_history && table() && !config_.ignores_truncates)
      return Status::NotImplemented(change.origin, ": ", what, ", which the log does not list; to ",
                                    "keep a history without such changes, set '",
                                    option::kSkippedOperations, "' = 't'");
    context().Notice(what + ", which the log does not list");
    return false;
  }
  if (change.lost_rows && change.cause != UnloggedChange::kSwap)
    ARROW_RETURN_NOT_OK(LoseRows(
        subject + " was dropped or renamed, or lost or gained rows that the log does not list"));
  return true;
}

Result<std::unique_ptr<RowPipeline>> DeclaredTablePolicy::MakePipeline(const StoredCheckpoint&,
                                                                       TableCheckpoint& next) {
  if (is_bounded() && !table() && ++loads_ > 1)
    return Status::IOError("the snapshot of ", config_.Tables(),
                           " was cut short, and cannot go on; run the query again");
  RowDecoder decoder = StartDecoder();
  for (const std::string& name : decoder_.StoredColumns()) {
    if (!IsAmong(name, NamesOf(next.columns))) decoder.new_columns.insert(name);
  }
  sink_->Clear();
  return std::make_unique<RowPipeline>(context(), std::move(decoder), sink_,
                                       RejectRules{reject_path_});
}

Positions DeclaredTablePolicy::Encode(const TableCheckpoint& checkpoint) const {
  if (is_bounded()) return {};
  const DatabaseConfig& shared = options_->config;
  return {{position_name_, DeclaredPosition{checkpoint, shared.slot, shared.publication}.ToText()}};
}

}  // namespace cowl
