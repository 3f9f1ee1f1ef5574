#include "base/shuffle.h"

#include <malloc.h>
#include <unistd.h>

#include <fstream>
#include <limits>

#include <absl/cleanup/cleanup.h>
#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/api.h>

#include "base/tasks.h"

namespace cowl {
namespace {

// The depth of columns is limited where they come in, so spilling sets no limit of its own.
constexpr int kIpcDepth = std::numeric_limits<int>::max();
// What a batch costs a column, however few its rows.
constexpr int64_t kColumnBytes = 512;

int64_t Cost(const arrow::RecordBatch& rows) {
  return RowBytes(rows) + kColumnBytes * rows.num_columns();
}

int64_t ResidentBytes() {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

// Rows that have been spilled leave holes in the heap, which the next ones do not quite fit. Giving
// those back costs page faults later, so it is done only past a share of the limit.
void ReleaseHoles(const Context& context, int percent) {
  if (ResidentBytes() > context.memory_limit_bytes / 100 * percent) malloc_trim(0);
}

// Small batches that are held land in the holes of the large ones that they were made from. The
// next large one then takes new memory, though nothing is ever spilled.
void ReleaseHolesIfMostly(const Context& context) {
  thread_local absl::Time looked_at;
  const absl::Time now = context.Now();
  if (absl::AbsDuration(now - looked_at) < absl::Milliseconds(20)) return;
  looked_at = now;
  const int64_t resident = ResidentBytes();
  if (resident < context.memory_limit_bytes / 100 * 70) return;
  if (static_cast<int64_t>(mallinfo2().fordblks) > resident / 2) malloc_trim(0);
}

}  // namespace

Result<BatchPtr> Piece::Load() const {
  if (!file_) return Gather(schema_, batches_, runs_);
  ARROW_ASSIGN_OR_RAISE(BufferPtr stored, file_->Read(offset_, stored_bytes_));
  arrow::io::BufferReader input(std::move(stored));
  arrow::ipc::IpcReadOptions options;
  options.max_recursion_depth = kIpcDepth;
  options.use_threads = false;
  const arrow::ipc::DictionaryMemo none;
  ARROW_ASSIGN_OR_RAISE(BatchPtr all, arrow::ipc::ReadRecordBatch(schema_, &none, options, &input));
  if (kept_.empty()) return all;
  RowRuns runs;
  for (int32_t row = 0; row < kept_.size(); ++row) {
    if (kept_[row]) AddRow(runs, 0, row);
  }
  return Gather(all, runs);
}

Pieces& Shuffle::PiecesOf(int32_t target) {
  if (target >= targets()) targets_.resize(target + 1);
  return targets_[target].pieces;
}

inline void Shuffle::Place(const BatchPtr& rows, int32_t first, std::span<const int32_t> targets,
                           int64_t row_bytes) {
  for (int32_t i = 0; i < targets.size(); ++i) {
    if (targets[i] < 0) continue;
    Pieces& pieces = PiecesOf(targets[i]);
    if (pieces.empty() || pieces.back().file_ || pieces.back().bytes >= piece_bytes_) {
      if (!pieces.empty()) pieces.back().runs_.shrink_to_fit();
      pieces.emplace_back().schema_ = rows->schema();
    }
    Piece& piece = pieces.back();
    if (piece.batches_.empty() || piece.batches_.back() != rows) piece.batches_.push_back(rows);
    AddRow(piece.runs_, static_cast<int32_t>(piece.batches_.size()) - 1, first + i);
    piece.rows += 1;
    piece.bytes += row_bytes;
  }
}

Status Shuffle::Add(const BatchPtr& rows, std::span<const int32_t> targets) {
  if (targets.empty()) return Status::OK();
  Place(rows, 0, targets, 1 + RowBytes(*rows) / rows->num_rows());
  return Hold(Cost(*rows) + sizeof(RowRun) * targets.size());
}

Status Shuffle::Add(Piece piece, std::span<const int32_t> targets) {
  const int32_t target = std::ranges::max(targets);
  if (target < 0) return Status::OK();
  const int64_t kept = std::ranges::count(targets, target);
  const int64_t row_bytes = piece.bytes / piece.rows;
  if (!piece.file_) {
    const int64_t cost = piece.bytes + sizeof(RowRun) * piece.rows;
    if (kept == piece.rows) {
      PiecesOf(target).push_back(std::move(piece));
      return Hold(cost);
    }
    for (const RowRun& run : piece.runs_) {
      Place(piece.batches_[run.batch], run.row, targets.first(run.count), row_bytes);
      targets = targets.subspan(run.count);
    }
    return Hold(cost);
  }
  const auto is_dropped = [](int32_t one) { return one < 0; };
  if (!piece.kept_.empty() || kept + std::ranges::count_if(targets, is_dropped) < piece.rows) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, piece.Load());
    return Add(rows, targets);
  }
  if (kept < piece.rows) {
    for (const int32_t one : targets) piece.kept_.push_back(one == target);
  }
  piece.rows = kept;
  piece.bytes = kept * row_bytes;
  PiecesOf(target).push_back(std::move(piece));
  return Status::OK();
}

Status Shuffle::Add(const BatchPtr& rows, int32_t target) {
  if (rows->num_rows() == 0) return Status::OK();
  Piece& piece = PiecesOf(target).emplace_back();
  piece.rows = rows->num_rows();
  piece.bytes = RowBytes(*rows);
  piece.schema_ = rows->schema();
  piece.batches_ = {rows};
  piece.runs_ = {{0, 0, static_cast<int32_t>(piece.rows)}};
  return Hold(Cost(*rows));
}

bool Shuffle::WouldFill(const arrow::RecordBatch& rows) const {
  return held_bytes_ + Cost(rows) + sizeof(RowRun) * rows.num_rows() > budget_bytes_;
}

Status Shuffle::Hold(int64_t bytes) {
  ReleaseHolesIfMostly(context_);
  held_bytes_ += bytes;
  return held_bytes_ > budget_bytes_ ? Spill() : Status::OK();
}

int64_t Shuffle::BytesOf(int32_t target) const {
  if (target >= targets()) return 0;
  int64_t bytes = 0;
  for (const Piece& piece : targets_[target].pieces) bytes += piece.bytes;
  return bytes;
}

Pieces Shuffle::Take(int32_t target) {
  return target < targets() ? std::exchange(targets_[target], {}).pieces : Pieces();
}

Status Shuffle::Spill() {
  arrow::ipc::IpcWriteOptions options;
  options.max_recursion_depth = kIpcDepth;
  options.use_threads = false;
  std::vector<Piece*> held;
  for (auto& [pieces, first_held] : targets_) {
    for (; first_held < pieces.size(); ++first_held) {
      if (!pieces[first_held].file_) held.push_back(&pieces[first_held]);
    }
  }
  if (!file_ && !held.empty()) {
    ARROW_ASSIGN_OR_RAISE(file_, SpillFile::Make(context_.spill_dir));
  }
  held_bytes_ = 0;
  const absl::Cleanup release = [&] { ReleaseHoles(context_, held.empty() ? 88 : 70); };
  return ParallelFor(context_, "", held.size(), [&](size_t i) -> Status {
    Piece& piece = *held[i];
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, piece.Load());
    ARROW_ASSIGN_OR_RAISE(const BufferPtr stored, arrow::ipc::SerializeRecordBatch(*rows, options));
    ARROW_ASSIGN_OR_RAISE(piece.offset_, file_->Append(std::string_view(*stored)));
    piece.stored_bytes_ = stored->size();
    piece.file_ = file_;
    piece.batches_ = arrow::RecordBatchVector();
    piece.runs_ = RowRuns();
    return Status::OK();
  });
}

}  // namespace cowl
