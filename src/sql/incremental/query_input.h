#pragma once

#include "sql/incremental/row_checker.h"
#include "sql/incremental/source_watermark.h"
#include "stream/sink.h"
#include "stream/unchanged_toast_cache.h"

namespace cowl::incremental {

class KeptQuery;

/// The sink of one of a query's streams. It holds the rows until their commit, at which the query
/// takes them. To a database's source it looks like a table of the columns that the query needs.
class QueryInput : public Sink {
 public:
  struct Options {
    /// What the query's position calls it.
    std::string name;
    /// Its table's `cowl.resnapshot`.
    std::string resnapshot;
    absl::Duration idle_timeout;
  };

  /// What the query's position has of it.
  struct Stored {
    Positions positions;
    /// Where a source of messages began, and how many it has given.
    std::optional<Positions> first;
    int64_t messages = 0;
    Json watermark;
  };

  QueryInput(KeptQuery& query, InputRows& rows, Options options);

  const Options& options() const { return options_; }
  InputRows& rows() { return rows_; }

  /// These five are thread-safe. This drops all that it holds, and goes back to a position.
  void Reset(Stored stored);
  Stored stored() const;
  /// Returns whether the watermark differs from the one that the next commit has.
  bool NoteProgress(const SourceWatermark::Progress& progress);
  /// Gives the next commit the watermark as it is. All written rows must be in that commit.
  void TakeWatermark();
  /// For the query, once it has the batch's rows.
  void NoteJoined(const WriteBatch& batch, const Positions& after);

  /// The query has rows of its that no position stands for yet.
  std::atomic<bool> is_staged = false;

  const SinkFacts* facts() const override { return &facts_; }
  std::shared_ptr<Table> table() const override;
  Result<std::shared_ptr<Scan>> ScanRows() const override;
  Result<Positions> StoredPositions() const override { return stored().positions; }
  void NoteStart(const Positions& start) override;
  Result<Positions> ReadPositions(const OwnPositions&) override { return StoredPositions(); }
  Result<int64_t> Write(const Changes& changes) override;
  void Replace() override { batch_.replaces = true; }
  int64_t memory_bytes() const override { return held_bytes_; }
  Status Spill() override;
  std::function<void()> StageAhead() override;
  WriteBatch Pending() override;
  Status Amend(Operation operation, const BatchPtr& rows) override;
  Result<Writes> Shape(const Changes& changes) override;
  Result<ArrayPtr> KeysOf(const arrow::RecordBatch& rows) const override;
  Result<WriteBatch> Take() override;
  void Clear() override;
  Result<CommitResult> Commit(const WriteBatch& batch, const Positions& before,
                              const Positions& after) override;
  bool shares_commit() const override { return true; }
  Status Join(const WriteBatch& batch, const Positions& before, const Positions& after) override;

 private:
  Status Hold(const Changes& changes);
  WriteBatch TakeHeld();

  KeptQuery& query_;
  InputRows& rows_;
  const Options options_;
  Context& context_;
  const std::vector<int> needed_;
  /// The names of the columns that make a row's identity.
  std::vector<std::string> identity_;
  SchemaPtr columns_;
  SinkFacts facts_;
  RowChecker checker_;
  std::optional<UnchangedToastCache> toast_cache_;

  /// The batch's writes take turns only for a database, whose source may ask for them.
  WriteBatch batch_;
  std::optional<Shuffle> held_;
  int64_t held_bytes_ = 0;
  /// Set if only a part of some changes could be held.
  Status failure_;

  mutable std::mutex mutex_;
  Stored stored_;
  /// As of the rows that have been written, and of those that have been taken.
  SourceWatermark watermark_;
  SourceWatermark taken_watermark_;
  std::optional<absl::Time> stalled_since_;
};

}  // namespace cowl::incremental
