#include "cdc/row_pipeline.h"
#include "base/assert.h"
#include "base/columns.h"
#include "base/gather.h"

namespace cowl {

Status RowPipeline::Add(RowChange change) {
  constexpr size_t kMostQueuedChanges = 8192;

  const RowBlock& block = *change.block;
  const bool is_new_block = queue_.empty() || queue_.back().block != change.block;
  if (change.kind != RowChange::kTruncate && is_new_block) {
    ARROW_RETURN_NOT_OK(At(decoder_.Bind(block.layout), block.origin));
    if (change.kind == RowChange::kLayout) return Status::OK();
    queued_bytes_ += block.MemoryBytes();
  }
  if (change.kind == RowChange::kTruncate) net_rows_.reset();
  if (net_rows_ && !change.is_update) *net_rows_ += change.after >= 0 ? 1 : -1;
  has_retractions_ |= change.before >= 0 && decoder_.is_keyless();
  if (change.is_update && change.before >= 0 && sink()->facts() != nullptr &&
      !decoder_.NeedsOldImage(change))
    change.before = -1;
  queue_.push_back(std::move(change));
  const bool is_full = queue_.size() >= kMostQueuedChanges ||
                       queued_bytes_ >= std::min(context_.working_bytes / 16, 4 * kMiB);
  return is_full ? WriteQueue() : Status::OK();
}

Status RowPipeline::AddAll(const std::shared_ptr<RowBlock>& rows) {
  for (int32_t row = 0, count = rows->rows(); row < count; ++row)
    ARROW_RETURN_NOT_OK(Add({.block = rows, .after = row}));
  return Status::OK();
}

Status RowPipeline::WriteQueue() {
  int64_t done = 0;
  Status status = Write(*this, done, std::ssize(queue_));
  queue_.erase(queue_.begin(), queue_.begin() + done);
  queued_bytes_ = 0;
  if (!status.ok()) failed_at_ = queue_.front().transaction_offset;
  return status;
}

// The old images share one id, so one delete takes them all out of the commit.
Status RowPipeline::DropRetractions() {
  if (!std::exchange(has_retractions_, false)) return Status::OK();
  for (const auto& [operation, pieces] : sink()->Pending().writes) {
    for (const Piece& piece : pieces) {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, piece.Load());
      const ArrayPtr ids = rows->GetColumnByName(sink()->table()->key()[0]);
      for (int64_t row = 0; row < ids->length(); ++row) {
        if (AsStrings(ids).GetView(row) == kRetractedRowId)
          return sink()->Amend(Operation::kDelete, rows->Slice(row, 1));
      }
    }
  }
  return Status::OK();
}

Result<WriteBatch> RowPipeline::Take() {
  ARROW_RETURN_NOT_OK(WriteQueue());
  COWL_ASSERT(!has_retractions_);
  net_rows_ = 0;
  return TablePipeline::Take();
}

void RowPipeline::Clear() {
  queue_.clear();
  queued_bytes_ = 0;
  net_rows_ = 0;
  has_retractions_ = false;
  failed_at_.reset();
  TablePipeline::Clear();
}

}  // namespace cowl
