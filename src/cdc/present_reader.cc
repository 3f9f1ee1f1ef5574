#include "cdc/present_reader.h"

namespace cowl {

PresentReader::PresentReader(CaptureOptions options, const std::string& server)
    : options_(std::move(options)), task_(*options_.context) {
  options_.config.server_uuid = server;
}

void PresentReader::Abandon() {
  {
    const std::lock_guard lock(mutex_);
    is_abandoned_ = true;
    if (reader_) reader_->Interrupt();
  }
  taken_.notify_all();
  std::ignore = task_.Wait();
}

void PresentReader::Begin(Request request) {
  COWL_ASSERT(!is_reading());
  request_ = std::move(request);
  source_ = 0;
  cursor_ = request_.after;
  rows_ = 0;
  coverage_.reset();
}

void PresentReader::Resume() {
  if (!is_reading()) task_.Start([this] { return ReadBurst(); });
}

Result<std::optional<absl::Duration>> PresentReader::Poll(const ChunkReader::Take& take) {
  const bool is_over = task_.IsOver();
  if (is_over) ARROW_RETURN_NOT_OK(task_.Wait());
  std::unique_lock lock(mutex_);
  const auto blocks = std::exchange(blocks_, {});
  block_bytes_ = 0;
  lock.unlock();
  taken_.notify_all();
  for (const auto& block : blocks) ARROW_RETURN_NOT_OK(take(block));
  return is_over ? std::optional(took_) : std::nullopt;
}

Status PresentReader::ReadBurst() {
  constexpr absl::Duration kBurst = absl::Milliseconds(100);
  const Context& context = *options_.context;
  const absl::Time start = context.Now();
  if (is_abandoned_) return Status::Cancelled("interrupted");
  if (!database_)
    ARROW_RETURN_NOT_OK(
        options_.Connect([this] { return is_abandoned_.load(); }).Value(&database_));
  if (!chunks_) ARROW_RETURN_NOT_OK(database_->ReadPresent().Value(&chunks_));
  const int64_t rows_before = rows_;
  bool has_ended = false;
  do {
    ARROW_ASSIGN_OR_RAISE(has_ended, ReadChunk());
  } while (!has_ended && options_.snapshot_rate == 0 && context.Now() - start < kBurst);
  took_ = context.Now() - start;
  if (has_ended) {
    chunks_.reset();
    ARROW_ASSIGN_OR_RAISE(coverage_->log_end, database_->End(/*is_exact=*/true));
  }
  // A user's limit on the rate of snapshots holds here too.
  Pacer pacer(*context.clock, options_.snapshot_rate);
  pacer.Count(rows_ - rows_before);
  pacer.Wait([this] { return is_abandoned_.load(); });
  return Status::OK();
}

Result<bool> PresentReader::ReadChunk() {
  if (!reader_) {
    const Source& source = request_.sources[source_];
    ARROW_ASSIGN_OR_RAISE(auto opened, chunks_->OpenChunks(source.table, source.columns));
    const std::lock_guard lock(mutex_);
    if (is_abandoned_) return Status::Cancelled("interrupted");
    reader_ = std::move(opened);
  }
  ARROW_ASSIGN_OR_RAISE(const ChunkBound last,
                        reader_->FindBound(cursor_, options_.config.chunk_rows));
  ARROW_RETURN_NOT_OK(reader_->Read(cursor_, last, std::bind_front(&PresentReader::Hold, this)));
  cursor_ = last;
  const bool is_covered =
      request_.until.empty() ? rows_ >= request_.most_rows : NumbersOf(last) >= request_.until;
  if (!last.empty() && !is_covered) return false;
  if (++source_ == request_.sources.size())
    coverage_ = {last, NumbersOf(request_.after), NumbersOf(last)};
  const std::lock_guard lock(mutex_);
  reader_.reset();
  return coverage_.has_value();
}

Status PresentReader::Hold(std::shared_ptr<RowBlock> rows) {
  constexpr int64_t kMostHeldBytes = 4 * kMiB;
  std::unique_lock lock(mutex_);
  rows_ += rows->rows();
  block_bytes_ += rows->MemoryBytes();
  blocks_.push_back(std::move(rows));
  taken_.wait(lock, [this] {
    return is_abandoned_ || block_bytes_ < kMostHeldBytes || options_.context->defers_tasks;
  });
  return is_abandoned_ ? Status::Cancelled("interrupted") : Status::OK();
}

std::vector<int64_t> PresentReader::NumbersOf(const ChunkBound& bound) const {
  std::vector<int64_t> numbers;
  for (const std::string& value : bound) numbers.push_back(NumberIn(reader_->TextOf(value)));
  return numbers;
}

}  // namespace cowl
