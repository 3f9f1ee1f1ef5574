#include "cdc/declared_table.h"

#include <ranges>

#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "cdc/declared_position.h"
#include "table/options.h"

namespace cowl {
namespace {

std::string NewSnapshotRemedy() { return RemedyText(Remedy::kNewSnapshot, JobKind::kSql); }

}  // namespace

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
  std::ranges::copy_if(std::views::keys(listing), std::back_inserter(sources),
                       std::bind_front(&DeclaredTablePolicy::HasSource, this));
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
  for (const SourceColumn& column : layout.columns) {
    if (!IsAmong(column.name, decoder_.StoredColumns())) continue;
    if (column.is_generated)
      return Status::NotImplemented(
          "`", column.name, "` of ", layout.Name(),
          " is generated, so the log does not have it; declare it as a computed column");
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
  if (config_.resnapshot.empty() || config_.resnapshot == position.checkpoint.signature)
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

Status DeclaredTablePolicy::ReportCatalogChange(const SourceName& source,
                                                const UnloggedChange& change) const {
  const std::string name = Dotted(source);
  if (change.lost_rows)
    ARROW_RETURN_NOT_OK(LoseRows(name + " has been dropped or renamed, or has lost a partition"));
  if (!change.missed.empty()) return LostPosition(name, ": ", change.missed);
  if (change.gained_rows && !change.lost_rows)
    context().Announce(absl::StrCat("a partition has been attached to ", name,
                                    ", and any rows that it had are not in the log; ",
                                    NewSnapshotRemedy()));
  for (const std::string& column : change.rewritten) {
    if (!IsAmong(column, decoder_.StoredColumns())) continue;
    context().Notice(
        absl::StrCat("`", column, "` of ", name,
                     " has been altered, and any values that this changed are not in the log; ",
                     NewSnapshotRemedy()));
  }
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
  if (next.sources.empty()) next.signature = config_.resnapshot;
  if (next.rebuilds) plan.news = "it is read anew";

  // Until the log has caught up, its rows may be from before such a column was added.
  if (next.sources.empty() || schemas.is_caught_up) next.columns = declared;
  for (const Column& column : declared) {
    if (IsAmong(column.name, NamesOf(next.columns))) continue;
    plan.is_provisional = true;
    context().Notice(absl::StrCat("`", column.name,
                                  "` is newly declared, so rows that do not change again will lack "
                                  "the value that they have in the source; ",
                                  NewSnapshotRemedy()));
  }
  if (!plan.is_provisional) next.columns = declared;

  for (const auto& [name, described] : schemas.sources) {
    SourceState& source = next.sources[name];
    if (source.position) {
      const UnloggedChange change = database.Compare(source.fingerprint, described.fingerprint);
      ARROW_RETURN_NOT_OK(ReportCatalogChange(name, change));
      // Another table has the name, and its rows are added to those that are kept.
      if (change.lost_rows && change.gained_rows) source = {};
    }
    ARROW_RETURN_NOT_OK(CheckLayout(*described.layout));
    ARROW_RETURN_NOT_OK(StartDecoder().Bind(described.layout));
    // A bound means nothing by another key.
    if (source.key != described.layout->key) source.cursor.clear();
    source.fingerprint = described.fingerprint;
    source.key = described.layout->key;
    source.columns = declared;
    source.unlogged = {};
  }
  for (const auto& [name, source] : checkpoint.sources) {
    if (schemas.sources.contains(name) || (!schemas.is_caught_up && source.is_loaded)) continue;
    if (HasSource(name)) ARROW_RETURN_NOT_OK(ReportCatalogChange(name, {.lost_rows = true}));
    next.sources.erase(name);
  }
  return plan;
}

bool DeclaredTablePolicy::AppliesTruncate(const TableCheckpoint&) const {
  return table() && !config_.ignores_truncates && config_.schemas.IsLiteral() &&
         config_.tables.IsLiteral();
}

Result<bool> DeclaredTablePolicy::NeedsPlan(const SourceName& source,
                                            const UnloggedChange& change) const {
  const std::string subject = absl::StrCat(change.origin, ": ", Dotted(source));
  const auto is_declared = [this](const std::string& column) {
    return IsAmong(column, decoder_.StoredColumns());
  };
  if (change.cause == UnloggedChange::kTruncate) {
    ARROW_RETURN_NOT_OK(LoseRows(subject + " was truncated",
                                 ", and its rows cannot be told from those of other tables"));
  } else if (change.cause == UnloggedChange::kSwap) {
    context().Notice(
        Dotted(source) +
        " is followed by its name across a rename, and is taken to have the same rows");
  } else if (change.lost_rows) {
    ARROW_RETURN_NOT_OK(LoseRows(
        subject + " was dropped or renamed, or lost or gained rows that the log does not list"));
  } else if (change.gained_rows || std::ranges::any_of(change.rewritten, is_declared)) {
    context().Announce(subject + " was altered; any values that this changed are not logged");
  }
  return false;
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
