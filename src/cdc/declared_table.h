#pragma once

#include "cdc/capture_policy.h"

namespace cowl {

/// The policy of a SQL job's table. Its columns are declared, so a schema change is followed if the
/// declaration still holds, and otherwise stops the job. Values that no log has are mended by a
/// comparison, and the table is never replaced unasked.
class DeclaredTablePolicy : public TablePolicy {
 public:
  /// `config` has the declaration's own options. `position_name` is the key of its position.
  DeclaredTablePolicy(DatabaseConfig config, RowDecoder decoder, std::string position_name)
      : config_(std::move(config)),
        decoder_(std::move(decoder)),
        position_name_(std::move(position_name)) {}

  const DatabaseConfig& config() const { return config_; }
  const std::string& position_name() const { return position_name_; }
  const std::shared_ptr<Sink>& sink() const { return sink_; }
  void Feed(std::shared_ptr<Sink> sink) { sink_ = std::move(sink); }

  /// Makes the next start replace the table with a snapshot.
  void ReadAnew() { reads_anew_ = true; }

  /// Reads the sink's position, for a new connection, and returns it. Empty if there is none.
  Result<std::string> Resume(const CaptureOptions& options, const std::string& reject_path);
  /// Describes the listed sources, and refuses those that the declaration does not suit.
  Result<TableDescriptions> CheckSources(Database& database, const Listing& listing);
  std::vector<SourceName> SourcesIn(const Listing& listing) const;

  Result<StoredCheckpoint> Open(const std::vector<SourceName>& sources,
                                const Listing& listing) override;
  std::shared_ptr<Table> table() const override { return sink_->table(); }
  Result<std::shared_ptr<Scan>> ScanRows() const override { return sink_->ScanRows(); }
  bool IsUpToDate(const TableCheckpoint&) const override { return false; }
  bool HasSource(const SourceName& source) const override;
  Result<SchemaChangePlan> PlanSchemaChange(const Database& database,
                                            const TableCheckpoint& checkpoint,
                                            const SourceSchemas& schemas) override;
  Result<LayoutFit> FitOf(const TableCheckpoint&, const RowLayout&) const override {
    return LayoutFit();
  }
  bool AppliesTruncate(const TableCheckpoint& checkpoint) const override;
  Result<bool> NeedsPlan(const SourceName& source, const UnloggedChange& change) const override;
  Result<std::unique_ptr<RowPipeline>> MakePipeline(const StoredCheckpoint& stored,
                                                    TableCheckpoint& next) override;
  bool IsComparable() const override {
    return table() && !sink_->facts()->key.empty() && !config_.is_history && !is_bounded();
  }
  Result<Tolerance> ToleranceOf(const TableCheckpoint& checkpoint) const override;
  Positions Encode(const TableCheckpoint& checkpoint) const override;

 private:
  Context& context() const { return *options_->context; }
  bool is_bounded() const { return config_.start == StartMode::kSnapshot; }
  RowDecoder StartDecoder() const;
  Status CheckLayout(const RowLayout& layout) const;
  Status CheckCatalogChange(const SourceName& source, const UnloggedChange& change) const;
  /// Why the change may have left the declared columns other than their source's, or empty.
  std::string DoubtAfter(const SourceName& source, const UnloggedChange& change) const;
  Status BeginCheckpoint(TableCheckpoint& checkpoint) const;
  Status PlanSource(const Database& database, const SourceName& name,
                    const TableDescription& described, TableCheckpoint& next) const;
  /// An error, unless the declaration says to keep the rows of a source that has lost them.
  Status LoseRows(const std::string& what, const std::string& why = "") const;

  const DatabaseConfig config_;
  const RowDecoder decoder_;
  const std::string position_name_;
  std::shared_ptr<Sink> sink_;

  const CaptureOptions* options_ = nullptr;
  std::string reject_path_;
  Positions stored_;
  /// Between instants and wall times; unset if that is ambiguous.
  std::optional<absl::TimeZone> zone_;
  /// MySQL may give names in small letters.
  bool folds_names_ = false;
  bool reads_anew_ = false;
  int loads_ = 0;
};

}  // namespace cowl
