#include "mirror/lane.h"

#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "cdc/remedies.h"

namespace cowl::mirror {
namespace {

constexpr size_t kMostQueuedChanges = 8192;
constexpr int64_t kMostQueuedBytes = 4 * kMiB;
// They are held in memory until their commit.
constexpr size_t kMostRejectBytes = 64 * kMiB;

}  // namespace

Status Parcel::Stage(Transaction& transaction) const {
  if (finds_keys_anywhere) transaction.FindKeysAnywhere();
  if (truncates) ARROW_RETURN_NOT_OK(transaction.Truncate());
  for (const auto& [operation, pieces] : writes) {
    for (const Piece& piece : pieces) {
      ARROW_ASSIGN_OR_RAISE(BatchPtr batch, piece.Load());
      ARROW_ASSIGN_OR_RAISE(const auto reader, arrow::RecordBatchReader::Make({std::move(batch)}));
      ARROW_RETURN_NOT_OK(transaction.Write(operation, *reader));
    }
  }
  return Status::OK();
}

Result<std::unique_ptr<Lane>> Lane::Make(const Plan& plan, const Rule& rule, const Record& record,
                                         const Table& table) {
  ARROW_ASSIGN_OR_RAISE(Shape shape, Shape::Make(plan, rule, record));
  ARROW_ASSIGN_OR_RAISE(RowDecoder decoder, RowDecoder::Make(shape.input, plan.config.database));
  std::unique_ptr<Lane> self(new Lane(plan.context(), std::move(decoder)));
  self->schema_ = shape.output;
  self->sets_rows_aside = !plan.reject_path.empty();
  const auto is_dropped = [&](int input) {
    return input < record.columns.size() && record.IsDropped(record.columns[input]);
  };
  for (const FieldPtr& column : shape.output->fields()) {
    const auto inputs = shape.transform->SourcesOf(column->name());
    if (inputs && std::ranges::none_of(*inputs, is_dropped))
      self->repeatable_.push_back(column->name());
  }
  const SourceTraits traits{.name = plan.SourceText(),
                            .schema = self->decoder_.schema(),
                            .has_changes = true,
                            .has_bare_deletes = true,
                            .is_log = true};
  ARROW_ASSIGN_OR_RAISE(self->router_, Router::Make(traits, std::move(shape.transform), table,
                                                    Operation::kUpsert, record.rebuilds));
  const DatabaseConfig& config = plan.config;
  self->decoder_.Start(&self->router_->facts(),
                       {absl::UTCTimeZone(), config.zero_date, config.nulls_unholdable},
                       plan.context());
  // A row may be older than a column, or of a shard that lacks it.
  for (const Column& column : record.columns) self->decoder_.new_columns.insert(column.name);
  return self;
}

Status Lane::Add(RowChange change) {
  if (change.kind == RowChange::kRow) {
    const RowBlock& block = *change.block;
    if (queue_.empty() || queue_.back().block->layout != block.layout)
      ARROW_RETURN_NOT_OK(At(decoder_.Bind(block.layout), block.origin));
    if (change.is_update && change.before >= 0 && !decoder_.ChangesKey(change)) change.before = -1;
    if (queue_.empty() || queue_.back().block != change.block) queued_bytes_ += block.MemoryBytes();
  }
  queue_.push_back(std::move(change));
  return queue_.size() < kMostQueuedChanges && queued_bytes_ < kMostQueuedBytes ? Status::OK()
                                                                                : ShapeQueue();
}

Status Lane::AddAll(const std::shared_ptr<RowBlock>& rows) {
  for (int32_t row = 0, count = rows->rows(); row < count; ++row)
    ARROW_RETURN_NOT_OK(Add({.block = rows, .after = row}));
  return Status::OK();
}

Status Lane::ShapeQueue() {
  if (!queue_.empty()) ARROW_RETURN_NOT_OK(ShapeRange({queue_.cbegin(), queue_.cend()}));
  parcel_.changes += std::ssize(queue_);
  queue_.clear();
  queued_bytes_ = 0;
  return Status::OK();
}

Status Lane::ShapeRange(RowDecoder::Range changes) {
  const Result<Changes> decoded = decoder_.Decode(changes);
  const Result<Writes> writes = decoded.ok() ? router_->Route(*decoded) : decoded.status();
  const Status& status = writes.status();
  if (status.ok()) {
    parcel_.nulled_values += decoded->nulled_values;
    return Hold(*writes);
  }
  if (changes.size() == 1 || !(IsRowFault(status) || status.IsCapacityError()))
    return IsRowFault(status) ? Reject(changes.front(), status) : status;
  const auto middle = changes.begin() + std::ssize(changes) / 2;
  ARROW_RETURN_NOT_OK(ShapeRange({changes.begin(), middle}));
  return ShapeRange({middle, changes.end()});
}

Status Lane::Hold(const Writes& writes) {
  const int64_t budget = context_.working_bytes / 4;
  for (const auto& [operation, rows] : writes) {
    if (operation == Operation::kOverwriteTable) {
      parcel_.truncates = true;
      parcel_.writes.clear();
      held_.reset();
    }
    if (rows->num_rows() == 0) continue;
    if (!held_) held_.emplace(context_, budget);
    if (parcel_.writes.empty() || parcel_.writes.back().first != operation)
      parcel_.writes.emplace_back(operation, Pieces());
    held_bytes_ = held_->WouldFill(*rows) ? 0 : held_bytes_ + RowBytes(*rows);
    ARROW_RETURN_NOT_OK(held_->Add(rows, static_cast<int32_t>(parcel_.writes.size()) - 1));
    parcel_.rows += rows->num_rows();
  }
  return Status::OK();
}

Status Lane::Reject(const RowChange& change, const Status& cause) {
  Json record = decoder_.Describe(change);
  const std::string error = SpellRemedy(cause, JobKind::kMirror).message();
  const std::string complaint = absl::StrCat(TextOf(record["place"]), ": ", error);
  if (!sets_rows_aside)
    return Status::Invalid(complaint, "; to keep such rows aside and go on, give --reject-path");
  if (parcel_.rejects.size() > kMostRejectBytes)
    return Status::CapacityError(complaint,
                                 "; over 64 MiB of such rows cannot be set aside at once");
  record.erase("place");
  record["error"] = error;
  parcel_.rejects += ToText(record) + "\n";
  ++parcel_.rejected;
  return Status::OK();
}

Status Lane::Spill() {
  ARROW_RETURN_NOT_OK(ShapeQueue());
  held_bytes_ = 0;
  return held_ ? held_->Spill() : Status::OK();
}

Result<Parcel> Lane::Take() {
  ARROW_RETURN_NOT_OK(ShapeQueue());
  for (int32_t i = 0; i < parcel_.writes.size(); ++i) parcel_.writes[i].second = held_->Take(i);
  parcel_.finds_keys_anywhere = router_->finds_keys_anywhere();
  held_.reset();
  held_bytes_ = 0;
  return std::exchange(parcel_, {});
}

void Lane::Clear() {
  queue_.clear();
  held_.reset();
  parcel_ = {};
  queued_bytes_ = held_bytes_ = 0;
  router_->carrier().Forget();
}

}  // namespace cowl::mirror
