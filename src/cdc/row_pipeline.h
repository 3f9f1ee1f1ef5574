#pragma once

#include "cdc/row_decoder.h"
#include "stream/table_pipeline.h"

namespace cowl {

/// A pipeline whose messages are a database's row changes. It queues them, so that they are decoded
/// many at a time.
class RowPipeline : public TablePipeline, private Messages {
 public:
  /// The decoder must have been started with the sink's facts.
  RowPipeline(Context& context, RowDecoder decoder, std::shared_ptr<Sink> sink, RejectRules rules)
      : TablePipeline(context, std::move(sink), std::move(rules)), decoder_(std::move(decoder)) {}

  const RowDecoder& decoder() const { return decoder_; }

  /// After any error, only Clear may follow.
  Status Add(RowChange change);
  Status AddAll(const std::shared_ptr<RowBlock>& rows);
  /// After an error that is a queued change's: where that change's transaction begins.
  std::optional<uint64_t> failed_at() const { return failed_at_; }

  int64_t pending_messages() const override {
    return TablePipeline::pending_messages() + std::ssize(queue_);
  }
  int64_t memory_bytes() const override { return TablePipeline::memory_bytes() + queued_bytes_; }
  /// Writes the changes that are queued.
  Status WriteQueue();

  Status Amend(Operation operation, const BatchPtr& rows) override {
    net_rows_.reset();
    return TablePipeline::Amend(operation, rows);
  }

  /// The inserts less the deletes since the last Take, unless the rows have been amended.
  std::optional<int64_t> net_rows() const { return net_rows_; }
  /// Whether keyless rows' old images have been added since then. They are no rows of the table's,
  /// so DropRetractions must come before the next Take.
  bool has_retractions() const { return has_retractions_; }
  Status DropRetractions();

  Result<WriteBatch> Take() override;
  void Clear() override;

 private:
  Result<Changes> Decode(int64_t begin, int64_t end) override {
    return decoder_.Decode({queue_.cbegin() + begin, queue_.cbegin() + end});
  }
  Json Describe(int64_t message) const override { return decoder_.Describe(queue_[message]); }

  RowDecoder decoder_;
  std::deque<RowChange> queue_;
  int64_t queued_bytes_ = 0;
  std::optional<int64_t> net_rows_ = 0;
  bool has_retractions_ = false;
  std::optional<uint64_t> failed_at_;
};

}  // namespace cowl
