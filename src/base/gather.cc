#include "base/gather.h"

#include <cstring>
#include <map>

#include <arrow/api.h>
#include <arrow/util/byte_size.h>

#include "base/short_bytes.h"

namespace cowl {
namespace {

using Sources = std::vector<const arrow::ArrayData*>;
using Runs = std::span<const RowRun>;

int64_t CountRows(Runs runs) {
  int64_t rows = 0;
  for (const RowRun& run : runs) rows += run.count;
  return rows;
}

// An absent buffer reads as all ones, as a validity bitmap does.
Result<BufferPtr> GatherBits(const Sources& sources, Runs runs, int64_t rows, int buffer) {
  ARROW_ASSIGN_OR_RAISE(BufferPtr out, arrow::AllocateEmptyBitmap(rows));
  std::vector<std::pair<const uint8_t*, int64_t>> starts(sources.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i]) starts[i] = {sources[i]->GetValues<uint8_t>(buffer, 0), sources[i]->offset};
  }
  uint8_t* to = out->mutable_data();
  uint64_t waiting = 0;
  uint64_t bits = 0;
  for (const RowRun run : runs) {
    const auto [from, offset] = starts[run.batch];
    // Each step takes what the run has of one byte.
    for (uint64_t at = offset + run.row, end = at + run.count; at < end;) {
      const uint64_t count = std::min(end - at, 8 - at % 8);
      waiting |= uint64_t{(from == nullptr ? 0xFFU : from[at / 8] >> at % 8) & ((1U << count) - 1)}
                 << bits;
      at += count;
      bits += count;
      if (bits < 32) continue;
      std::memcpy(std::exchange(to, to + 4), &waiting, 4);
      waiting >>= 32;
      bits -= 32;
    }
  }
  if (bits > 0) std::memcpy(to, &waiting, (bits + 7) / 8);
  return out;
}

// Scattered rows are fetched from memory this many runs before they are copied.
constexpr size_t kRunsAhead = 16;

const RowRun& RunAfter(Runs runs, const RowRun& run) {
  return runs.data()[std::min<size_t>(&run - runs.data() + kRunsAhead, runs.size() - 1)];
}

// Where each source's rows start in a buffer, so that the loops chase no pointers.
template <typename T>
std::vector<const T*> StartsOf(const Sources& sources, int buffer, int64_t per_row) {
  std::vector<const T*> starts;
  starts.reserve(sources.size());
  for (const arrow::ArrayData* source : sources)
    starts.push_back(source ? source->GetValues<T>(buffer, source->offset * per_row) : nullptr);
  return starts;
}

Result<BufferPtr> GatherFixed(const Sources& sources, Runs runs, int64_t rows, int64_t width) {
  ARROW_ASSIGN_OR_RAISE(BufferPtr out, arrow::AllocateBuffer(rows * width));
  const auto starts = StartsOf<char>(sources, 1, width);
  char* to = out->mutable_data_as<char>();
  for (const RowRun& run : runs) {
    const RowRun later = RunAfter(runs, run);
    __builtin_prefetch(starts[later.batch] + later.row * width);
    const char* from = starts[run.batch] + run.row * width;
    const int64_t size = run.count * width;
    if (size >= 8 && size <= 32) {
      // One to four numbers, with no branch on how many.
      const int64_t inner = std::min<int64_t>(size - 8, 8);
      CopyEnds<8>(to, from, size);
      std::memcpy(to + inner, from + inner, 8);
      std::memcpy(to + size - 8 - inner, from + size - 8 - inner, 8);
    } else {
      CopyBytes(to, from, size);
    }
    to += size;
  }
  return out;
}

Status GatherBinary(const Sources& sources, Runs runs, int64_t rows, arrow::BufferVector& out) {
  const auto starts = StartsOf<int32_t>(sources, 1, 1);
  const auto texts = StartsOf<char>(sources, 2, 0);
  int64_t size = 0;
  for (const RowRun& run : runs) {
    const RowRun later = RunAfter(runs, run);
    __builtin_prefetch(starts[later.batch] + later.row);
    size += starts[run.batch][run.row + run.count] - starts[run.batch][run.row];
  }
  if (size > INT32_MAX) return Status::CapacityError("a batch holds over 2 GiB of text");
  ARROW_ASSIGN_OR_RAISE(BufferPtr offsets, arrow::AllocateBuffer((rows + 1) * sizeof(int32_t)));
  ARROW_ASSIGN_OR_RAISE(BufferPtr bytes, arrow::AllocateBuffer(size));
  auto* ends = offsets->mutable_data_as<int32_t>();
  char* to = bytes->mutable_data_as<char>();
  int32_t at = *ends++ = 0;
  for (const RowRun& each : runs) {
    const RowRun run = each;
    const RowRun later = RunAfter(runs, each);
    __builtin_prefetch(texts[later.batch] + starts[later.batch][later.row]);
    const int32_t* from = starts[run.batch] + run.row;
    const int32_t shift = at - from[0];
    for (int32_t i = 1; i <= run.count; ++i) *ends++ = from[i] + shift;
    const int32_t length = from[run.count] - from[0];
    CopyBytes(to + at, texts[run.batch] + from[0], length);
    at += length;
  }
  out.insert(out.end(), {offsets, bytes});
  return Status::OK();
}

Result<ArrayPtr> GatherNested(const TypePtr& type, const Sources& sources, Runs runs) {
  ARROW_ASSIGN_OR_RAISE(auto builder, arrow::MakeBuilder(type));
  arrow::ArraySpan span;
  int32_t current = -1;
  for (const RowRun& run : runs) {
    if (std::exchange(current, run.batch) != run.batch) span.SetMembers(*sources[run.batch]);
    ARROW_RETURN_NOT_OK(builder->AppendArraySlice(span, run.row, run.count));
  }
  return builder->Finish();
}

Result<ArrayPtr> GatherColumn(const TypePtr& type, const Sources& sources, Runs runs) {
  if (runs.size() == 1) {
    return arrow::MakeArray(sources[runs[0].batch]->Slice(runs[0].row, runs[0].count));
  }
  if (arrow::is_nested(type->id())) return GatherNested(type, sources, runs);
  const int64_t rows = CountRows(runs);
  if (type->id() == arrow::Type::NA) return arrow::MakeArrayOfNull(type, rows);
  arrow::BufferVector buffers(1);
  const bool has_nulls = std::ranges::any_of(
      sources, [](const auto* source) { return source != nullptr && source->GetNullCount() > 0; });
  if (has_nulls) {
    ARROW_ASSIGN_OR_RAISE(buffers[0], GatherBits(sources, runs, rows, 0));
  }
  if (type->id() == arrow::Type::BOOL) {
    ARROW_ASSIGN_OR_RAISE(buffers.emplace_back(), GatherBits(sources, runs, rows, 1));
  } else if (arrow::is_binary_like(type->id())) {
    ARROW_RETURN_NOT_OK(GatherBinary(sources, runs, rows, buffers));
  } else {
    ARROW_ASSIGN_OR_RAISE(buffers.emplace_back(),
                          GatherFixed(sources, runs, rows, type->byte_width()));
  }
  return arrow::MakeArray(arrow::ArrayData::Make(type, rows, std::move(buffers),
                                                 has_nulls ? arrow::kUnknownNullCount : 0));
}

}  // namespace

Result<ArrayPtr> Gather(const TypePtr& type, const arrow::ArrayVector& sources, Runs runs) {
  Sources data;
  for (const ArrayPtr& source : sources) data.push_back(source ? source->data().get() : nullptr);
  return GatherColumn(type, data, runs);
}

Result<BatchPtr> Gather(const SchemaPtr& schema, const arrow::RecordBatchVector& sources,
                        Runs runs) {
  arrow::ArrayVector columns;
  Sources data(sources.size());
  std::map<Sources, ArrayPtr> gathered;
  for (int c = 0; c < schema->num_fields(); ++c) {
    for (size_t i = 0; i < sources.size(); ++i) {
      if (sources[i]) data[i] = sources[i]->column_data()[c].get();
    }
    // The record key is often the very array of the key column, and should stay so.
    ArrayPtr& column = gathered[data];
    if (!column || runs.empty())
      ARROW_RETURN_NOT_OK(GatherColumn(schema->field(c)->type(), data, runs).Value(&column));
    columns.push_back(column);
  }
  return arrow::RecordBatch::Make(schema, CountRows(runs), std::move(columns));
}

Result<BatchPtr> Gather(const BatchPtr& source, Runs runs) {
  return Gather(source->schema(), {source}, runs);
}

int64_t RowBytes(const arrow::RecordBatch& batch) {
  int64_t bytes = 0;
  for (const auto& column : batch.column_data()) {
    if (column->length == 0) continue;
    if (arrow::is_binary_like(column->type->id())) {
      const auto* offsets = column->GetValues<int32_t>(1);
      bytes += offsets[column->length] - offsets[0] + 4 * column->length;
    } else if (column->type->byte_width() >= 0) {
      bytes += std::max(1, column->type->byte_width()) * column->length;
    } else {
      bytes += arrow::util::ReferencedBufferSize(*column).ValueOr(0);
    }
  }
  return bytes;
}

}  // namespace cowl
