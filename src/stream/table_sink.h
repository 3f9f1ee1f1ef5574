#pragma once

#include "cowl/services.h"
#include "stream/router.h"
#include "stream/sink.h"
#include "stream/stream_job.h"

namespace cowl {

/// Holds a table's writes, on disk if they are many, and commits them with their positions.
class TableSink : public Sink {
 public:
  struct Options {
    /// The source's name, for errors.
    std::string source;
    std::string reject_path;
    /// Set if the job is the table's only writer, and gives it these columns.
    SchemaPtr columns;
    /// It is ended with the sink.
    std::shared_ptr<BackgroundUpkeep> upkeep;
  };

  /// The sink of an INSERT or of the library's streams, with upkeep beside it. The table must have
  /// been opened with the job's runtime.
  static Result<std::shared_ptr<TableSink>> Make(StreamJob& job, const SourceTraits& source,
                                                 std::unique_ptr<Transform> transform,
                                                 std::shared_ptr<Table> table);
  TableSink(std::shared_ptr<Table> table, std::unique_ptr<Router> router, Options options);

  const Router& router() const { return *router_; }

  const SinkFacts* facts() const override { return &router_->facts(); }
  std::shared_ptr<Table> table() const override { return table_; }
  Result<Positions> ReadPositions(const OwnPositions& own) override;
  Result<int64_t> Write(const Changes& changes) override;
  void Replace() override { batch_.replaces = true; }
  int64_t memory_bytes() const override { return held_bytes_; }
  Status Spill() override;
  std::function<void()> StageAhead() override;
  bool has_open_transaction() const override { return batch_.staged != nullptr; }
  WriteBatch Pending() override;
  Status Amend(Operation operation, const BatchPtr& rows) override {
    return failure_ &= Hold(operation, rows);
  }
  Result<Writes> Shape(const Changes& changes) override { return router_->ToWrites(changes); }
  Result<ArrayPtr> KeysOf(const arrow::RecordBatch& rows) const override {
    return router_->KeysOf(rows);
  }
  Result<WriteBatch> Take() override;
  void Clear() override;
  Result<CommitResult> Commit(const WriteBatch& batch, const Positions& before,
                              const Positions& after) override;

 private:
  Status Hold(Operation operation, const BatchPtr& rows);
  void CollectHeld();
  WriteBatch TakeHeld();
  Status Stage(Transaction& transaction, const WriteBatch& batch) const;
  Status CheckSoleSource() const;

  const std::shared_ptr<Table> table_;
  const std::unique_ptr<Router> router_;
  const Options options_;
  Context& context_;

  /// The batch's rows are in `held_`, whose targets are its writes.
  WriteBatch batch_;
  std::optional<Shuffle> held_;
  SchemaPtr held_columns_;
  int64_t held_bytes_ = 0;
  /// Set if only a part of some changes could be held, so that the batch must not be committed.
  Status failure_;

  /// From ReadPositions on: the source's positions in the table, and those of a commit that may
  /// have landed.
  std::optional<Positions> committed_;
  std::optional<Positions> doubted_;
};

}  // namespace cowl
