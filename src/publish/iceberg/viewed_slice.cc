#include "publish/iceberg/viewed_slice.h"

#include <absl/strings/str_cat.h>
#include <arrow/api.h>
#include <arrow/io/interfaces.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/gather.h"
#include "format/meta_columns.h"
#include "format/parquet_writer.h"
#include "read/base_reader.h"
#include "read/log_reader.h"
#include "read/slice_reader.h"
#include "table/schema_versions.h"

namespace cowl::iceberg {
namespace {

// With this many side files, a slice's latest ones are merged.
constexpr size_t kMostSideFiles = 8;

uint64_t DigestOfText(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

uint64_t DigestOfLogs(std::span<const DataFile> logs) {
  std::string text;
  for (const DataFile& log : logs) absl::StrAppend(&text, log.path, " ", log.size, " ");
  return DigestOfText(text);
}

// Before version 8 one log of Java's may hold the blocks of several commits, or undo earlier ones.
bool HasSharedLogs(const Snapshot& snapshot, const FileSlice& slice) {
  return snapshot.config().checks_each_block &&
         std::ranges::any_of(slice.logs,
                             [](const auto& log) { return log.TokenInstant().empty(); });
}

bool Holds(const ViewedRange& range, int64_t row) {
  return range.held.empty() || arrow::bit_util::GetBit(range.held.data(), row - range.first_row);
}

// One of the view's Parquet files, which is made only if it gets a row.
class LazyFile {
 public:
  LazyFile(const ViewUpdate& update, const char* kind, SchemaPtr schema)
      : update_(update), kind_(kind), schema_(std::move(schema)) {}

  const std::string& path() const { return path_; }

  Status Add(const BatchPtr& rows) {
    if (rows->num_rows() == 0) return Status::OK();
    if (!writer_) {
      path_ = update_.files.AddPath(kind_);
      ARROW_ASSIGN_OR_RAISE(out_, update_.snapshot->store().storage().Create(path_));
      ARROW_ASSIGN_OR_RAISE(
          writer_, ParquetWriter::Open(out_, schema_, update_.snapshot->config().codec, *rows));
    }
    return writer_->Add(*rows);
  }

  /// Gives its size, or 0 if there is no file.
  Result<int64_t> Finish() {
    if (!writer_) return 0;
    ARROW_RETURN_NOT_OK(writer_->Finish());
    ARROW_ASSIGN_OR_RAISE(const int64_t bytes, out_->Tell());
    ARROW_RETURN_NOT_OK(out_->Close());
    return bytes;
  }

  /// Gives its entry as a data file, or null.
  Result<Json> FinishData() {
    ARROW_ASSIGN_OR_RAISE(const int64_t bytes, Finish());
    if (bytes == 0) return Json();
    ARROW_ASSIGN_OR_RAISE(auto input, update_.snapshot->store().storage().OpenData(path_, bytes));
    ARROW_ASSIGN_OR_RAISE(const auto file, ParquetFile::Open(std::move(input), path_));
    return DataEntry(update_.made, update_.schema, *file, bytes);
  }

 private:
  const ViewUpdate& update_;
  const char* kind_;
  SchemaPtr schema_;
  std::string path_;
  std::shared_ptr<arrow::io::OutputStream> out_;
  std::unique_ptr<ParquetWriter> writer_;
};

class SliceViewer {
 public:
  SliceViewer(const ViewUpdate& update, const FileSlice& slice, ViewedSlice before)
      : update_(update), snapshot_(*update.snapshot), slice_(slice), viewed_(std::move(before)) {}

  Result<ViewedSlice> Run() {
    const std::string base_path = slice_.base ? slice_.base->path : "";
    if (viewed_.base_path != base_path) {
      viewed_ = {.base_path = base_path};
      if (slice_.base) ARROW_RETURN_NOT_OK(ViewBase());
    }
    viewed_.digest = DigestOfSlice(snapshot_, slice_);
    ARROW_RETURN_NOT_OK(ViewLogs());
    ARROW_RETURN_NOT_OK(DeleteLosers(viewed_.base));
    for (ViewedRange& side : viewed_.sides) ARROW_RETURN_NOT_OK(DeleteLosers(side));
    return std::move(viewed_);
  }

 private:
  bool IsLive(int64_t row) const { return row < std::ssize(live_) && live_[row]; }
  LazyFile NewDataFile() const { return {update_, "rows", update_.schema.columns()}; }

  // A copy has every row, so that their positions are the base file's.
  Status ViewBase() {
    ARROW_ASSIGN_OR_RAISE(const auto file, BaseReader::OpenFile(snapshot_, *slice_.base));
    viewed_.base.end_row = file->rows();
    viewed_.has_retractions = file->schema()->GetFieldIndex(kOperation) >= 0;
    if (file->rows() == 0) return Status::OK();
    if (update_.schema.CanUseAsItIs(*file, slice_.base->instant)) {
      viewed_.base.data = DataEntry(update_.made, update_.schema, *file, slice_.base->size);
      return Status::OK();
    }
    BaseReader reader(snapshot_, slice_, file, {snapshot_.schema().full});
    LazyFile copy = NewDataFile();
    while (true) {
      ARROW_RETURN_NOT_OK(snapshot_.store().context().CheckCancelled());
      ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, reader.Next());
      if (!rows) return copy.FinishData().Value(&viewed_.base.data);
      ARROW_RETURN_NOT_OK(copy.Add(rows));
    }
  }

  // Reads the slice by the one merge, and gives `take` the rows that it asks for.
  Status FindLiveRows(const SchemaPtr& columns,
                      const std::function<Status(const SliceBatch&)>& take = {}) {
    live_.assign(viewed_.base.end_row, false);
    return VisitSlice(update_.snapshot, slice_, {.columns = columns, .with_positions = true},
                      [&](const SliceBatch& batch) {
                        for (const int64_t row : batch.positions) {
                          if (row >= std::ssize(live_)) live_.resize(row + 1);
                          live_[row] = true;
                        }
                        return take ? take(batch) : Status::OK();
                      });
  }

  FileSlice LogsFrom(size_t first) const {
    return {.partition = slice_.partition,
            .file_id = slice_.file_id,
            .logs = {slice_.logs.begin() + static_cast<int64_t>(first), slice_.logs.end()}};
  }

  void ForgetSidesFrom(size_t first) {
    if (first >= viewed_.sides.size()) return;
    viewed_.logs = viewed_.sides[first].first_log;
    viewed_.sides.resize(first);
  }

  Status ViewLogs() {
    const bool has_same_start =
        viewed_.logs <= slice_.logs.size() && !HasSharedLogs(snapshot_, slice_) &&
        DigestOfLogs(std::span(slice_.logs).first(viewed_.logs)) == viewed_.logs_digest;
    if (!has_same_start) {
      viewed_.sides.clear();
      viewed_.logs = 0;
    }
    if (slice_.logs.empty() && !viewed_.has_retractions) {
      live_.assign(viewed_.base.end_row, true);
      return Status::OK();
    }
    const FileSlice added = LogsFrom(viewed_.logs);
    ARROW_ASSIGN_OR_RAISE(const auto blocks, FindLiveBlocks(snapshot_, added));
    const auto redoes_earlier = [](const LiveBlock& live) {
      return live.is_partial() || !live.block.Get(LogBlock::kCompactedBlockTimes).empty();
    };
    if (snapshot_.config().merge.partial != MergeConfig::kWholeRows ||
        std::ranges::any_of(blocks, redoes_earlier))
      return ViewMergedRows();
    ARROW_RETURN_NOT_OK(FindLiveRows(arrow::schema({})));
    ForgetSidesFrom(std::ranges::find_if(viewed_.sides,
                                         [this](const auto& side) { return LacksLiveRow(side); }) -
                    viewed_.sides.begin());
    if (viewed_.sides.size() >= kMostSideFiles) ForgetSmallSides();
    return viewed_.logs < slice_.logs.size() ? AddSideFile() : Status::OK();
  }

  bool LacksLiveRow(const ViewedRange& side) const {
    for (int64_t row = side.first_row; row < side.end_row; ++row) {
      if (IsLive(row) && !Holds(side, row)) return true;
    }
    return false;
  }

  // A row is copied again only into a file that is half as large again.
  void ForgetSmallSides() {
    const std::vector<ViewedRange>& sides = viewed_.sides;
    size_t first = sides.size() - 2;
    while (first > 0 && sides[first - 1].end_row - sides[first - 1].first_row <=
                            2 * (sides.back().end_row - sides[first].first_row))
      --first;
    ForgetSidesFrom(first);
  }

  // Copies the live rows of the logs that no side file stands for.
  Status AddSideFile() {
    ViewedRange side{.first_log = viewed_.logs};
    side.first_row = side.end_row =
        (viewed_.sides.empty() ? viewed_.base : viewed_.sides.back()).end_row;
    const FileSlice added = LogsFrom(viewed_.logs);
    ARROW_ASSIGN_OR_RAISE(const auto blocks, FindLiveBlocks(snapshot_, added));
    ARROW_ASSIGN_OR_RAISE(const MergeRule rule, MergeRule::Make(snapshot_));
    LogBatchReader reader(snapshot_, added, rule, blocks, snapshot_.schema().full);
    LazyFile file = NewDataFile();
    while (true) {
      ARROW_RETURN_NOT_OK(snapshot_.store().context().CheckCancelled());
      ARROW_ASSIGN_OR_RAISE(const LogBatch batch, reader.Next());
      if (!batch.rows) break;
      side.held.resize((side.end_row - side.first_row + batch.rows->num_rows()) / 8 + 1);
      RowRuns runs;
      for (int32_t row = 0; row < batch.rows->num_rows(); ++row, ++side.end_row) {
        if (!IsLive(side.end_row)) continue;
        arrow::bit_util::SetBit(side.held.data(), side.end_row - side.first_row);
        AddRow(runs, 0, row);
      }
      if (runs.empty()) continue;
      ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, Gather(batch.rows, runs));
      ARROW_RETURN_NOT_OK(file.Add(rows));
    }
    ARROW_ASSIGN_OR_RAISE(side.data, file.FinishData());
    viewed_.sides.push_back(std::move(side));
    viewed_.logs = slice_.logs.size();
    // No later update may build on rows whose numbers can change.
    viewed_.logs_digest = HasSharedLogs(snapshot_, slice_) ? 0 : DigestOfLogs(slice_.logs);
    return Status::OK();
  }

  // Where a row is made of several versions, a later log changes it in place. So one side file has
  // them all, and is not built on.
  Status ViewMergedRows() {
    LazyFile file = NewDataFile();
    ARROW_RETURN_NOT_OK(FindLiveRows(snapshot_.schema().full, [&](const SliceBatch& batch) {
      RowRuns runs;
      for (int32_t row = 0; row < batch.rows->num_rows(); ++row) {
        if (batch.positions[row] >= viewed_.base.end_row) AddRow(runs, 0, row);
      }
      if (runs.empty()) return Status::OK();
      ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, Gather(batch.rows, runs));
      return file.Add(rows);
    }));
    viewed_.sides = {ViewedRange()};
    viewed_.logs_digest = 0;
    return file.FinishData().Value(&viewed_.sides[0].data);
  }

  Status DeleteLosers(ViewedRange& range) const {
    constexpr int64_t kRowsAtOnce = 16384;
    std::vector<int64_t> losers;
    for (int64_t row = range.first_row, position = 0; row < range.end_row; ++row) {
      if (!Holds(range, row)) continue;
      if (!IsLive(row)) losers.push_back(position);
      ++position;
    }
    const int64_t count = std::ssize(losers);
    const uint64_t digest = count == 0 ? 0 : XXH3_64bits(losers.data(), count * sizeof(int64_t));
    if (std::exchange(range.deletes_digest, digest) == digest) return Status::OK();
    range.deletes = nullptr;
    if (count == 0) return Status::OK();

    const auto column = [](const char* name, const TypePtr& type, int id) {
      return arrow::field(name, type, /*nullable=*/false,
                          arrow::key_value_metadata({kFieldIdKey}, {std::to_string(id)}));
    };
    const SchemaPtr schema = arrow::schema({column("file_path", arrow::utf8(), kDeletedPathId),
                                            column("pos", arrow::int64(), kDeletedPositionId)});
    LazyFile file(update_, "deletes", schema);
    const ArrayPtr positions = ToArray(std::move(losers));
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr paths,
                          RepeatText(PathOfEntry(range.data), std::min(count, kRowsAtOnce)));
    for (int64_t first = 0; first < count; first += kRowsAtOnce) {
      const int64_t rows = std::min(count - first, kRowsAtOnce);
      ARROW_RETURN_NOT_OK(file.Add(arrow::RecordBatch::Make(
          schema, rows, {paths->Slice(0, rows), positions->Slice(first, rows)})));
    }
    ARROW_ASSIGN_OR_RAISE(const int64_t bytes, file.Finish());
    range.deletes = DeletesEntry(update_.made, range.data, file.path(), count, bytes);
    return Status::OK();
  }

  const ViewUpdate& update_;
  const Snapshot& snapshot_;
  const FileSlice& slice_;
  ViewedSlice viewed_;
  /// By the rows' numbers. Those past its end are not live.
  std::vector<bool> live_;
};

}  // namespace

std::vector<Json> ViewedSlice::Entries() const {
  std::vector<Json> entries;
  const auto add = [&](const ViewedRange& range) {
    if (!range.data.is_null()) entries.push_back(range.data);
    if (!range.deletes.is_null()) entries.push_back(range.deletes);
  };
  add(base);
  std::ranges::for_each(sides, add);
  return entries;
}

uint64_t DigestOfSlice(const Snapshot& snapshot, const FileSlice& slice) {
  std::string text =
      absl::StrCat(slice.base ? slice.base->path : "", " ", DigestOfLogs(slice.logs));
  if (!HasSharedLogs(snapshot, slice)) return DigestOfText(text);
  // A shared log shows more of its blocks once a pending write completes.
  for (const TimelineEntry& entry : snapshot.timeline().entries()) {
    if (entry.is_pending() || entry.instant.action == "rollback")
      absl::StrAppend(&text, " ", entry.instant.time);
  }
  return DigestOfText(text);
}

Result<ViewedSlice> ViewSlice(const ViewUpdate& update, const FileSlice& slice,
                              ViewedSlice before) {
  return SliceViewer(update, slice, std::move(before)).Run();
}

}  // namespace cowl::iceberg
