#include "base/gather.h"

#include <cstring>

#include <arrow/api.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/byte_size.h>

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
  uint8_t* to = out->mutable_data();
  int64_t at = 0;
  for (const RowRun& run : runs) {
    const arrow::ArrayData& source = *sources[run.batch];
    const auto* from = source.GetValues<uint8_t>(buffer, 0);
    for (int64_t i = source.offset + run.row, end = i + run.count; i < end; ++i, ++at) {
      to[at / 8] |= (from == nullptr || arrow::bit_util::GetBit(from, i)) << at % 8;
    }
  }
  return out;
}

Result<BufferPtr> GatherFixed(const Sources& sources, Runs runs, int64_t rows, int64_t width) {
  ARROW_ASSIGN_OR_RAISE(BufferPtr out, arrow::AllocateBuffer(rows * width));
  uint8_t* to = out->mutable_data();
  for (const RowRun& run : runs) {
    const arrow::ArrayData& source = *sources[run.batch];
    const auto* from = source.GetValues<uint8_t>(1, (source.offset + run.row) * width);
    if (width * run.count == 8) {
      std::memcpy(to, from, 8);  // Inlined, unlike the general case.
    } else {
      std::memcpy(to, from, width * run.count);
    }
    to += width * run.count;
  }
  return out;
}

Status GatherBinary(const Sources& sources, Runs runs, int64_t rows, arrow::BufferVector& out) {
  ARROW_ASSIGN_OR_RAISE(BufferPtr offsets, arrow::AllocateBuffer((rows + 1) * sizeof(int32_t)));
  auto* ends = offsets->mutable_data_as<int32_t>();
  *ends++ = 0;
  int64_t size = 0;
  for (const RowRun& run : runs) {
    const int32_t* from = sources[run.batch]->GetValues<int32_t>(1) + run.row;
    for (int32_t i = 1; i <= run.count; ++i) *ends++ = size + (from[i] - from[0]);
    size += from[run.count] - from[0];
  }
  if (size > INT32_MAX) return Status::CapacityError("a batch holds over 2 GiB of text");
  ARROW_ASSIGN_OR_RAISE(BufferPtr bytes, arrow::AllocateBuffer(size));
  uint8_t* to = bytes->mutable_data();
  for (const RowRun& run : runs) {
    const arrow::ArrayData& source = *sources[run.batch];
    const int32_t* from = source.GetValues<int32_t>(1) + run.row;
    const int32_t length = from[run.count] - from[0];
    if (length > 0) std::memcpy(to, source.buffers[2]->data() + from[0], length);
    to += length;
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
  for (int c = 0; c < schema->num_fields(); ++c) {
    for (size_t i = 0; i < sources.size(); ++i) {
      if (sources[i]) data[i] = sources[i]->column_data()[c].get();
    }
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(),
                          GatherColumn(schema->field(c)->type(), data, runs));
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
