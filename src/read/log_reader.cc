#include "read/log_reader.h"

#include <absl/strings/str_cat.h>
#include <arrow/api.h>
#include <arrow/io/memory.h>

#include "format/delete_block.h"
#include "format/hfile.h"
#include "format/meta_columns.h"

namespace cowl {
namespace {

Status CheckTorn(const Snapshot& snapshot, const DataFile& file, const LogIndex& index) {
  for (const ByteRange& torn : index.torn) {
    const auto overlaps = [&](const ByteRange& range) {
      return torn.offset < range.offset + range.size && range.offset < torn.offset + torn.size;
    };
    // From version 8 a file is one commit's work, so without its record only a tail is in doubt.
    const bool unrecorded = file.committed.empty();
    const bool inner = torn.offset == 0 || torn.offset + torn.size < file.size;
    if (std::ranges::any_of(file.committed, overlaps) ||
        (unrecorded && inner && snapshot.config().has_completion_times)) {
      return Damaged(file.path, " is damaged at byte ", torn.offset, ", within committed data");
    }
    if (unrecorded && snapshot.config().has_completion_times) {
      snapshot.store().context().Notice(absl::StrCat(file.path, " ends in a torn block at byte ",
                                                     torn.offset, "; it is left out"));
    }
  }
  return Status::OK();
}

// A compacted block stands where the last of the blocks that it replaces stood.
std::vector<LiveBlock> ApplyLogCompaction(const std::vector<LiveBlock>& blocks) {
  std::map<std::string, std::string> replacement;
  std::map<std::string, size_t> place;
  for (size_t i = 0; i < blocks.size(); ++i) {
    const std::string time = blocks[i].block.Get(LogBlock::kInstantTime);
    const auto sources = SplitList(blocks[i].block.Get(LogBlock::kCompactedBlockTimes));
    for (const std::string& source : sources) {
      if (source == time || !place.contains(source)) continue;
      replacement[source] = time;
      place[time] = std::max(place[time], place[source]);
    }
    if (sources.empty() || !place.contains(time)) place.emplace(time, i);
  }
  if (replacement.empty()) return blocks;
  std::vector<LiveBlock> kept;
  std::ranges::copy_if(blocks, std::back_inserter(kept), [&](const LiveBlock& live) {
    return !replacement.contains(live.block.Get(LogBlock::kInstantTime));
  });
  std::ranges::stable_sort(kept, {}, [&](const LiveBlock& live) {
    return place[live.block.Get(LogBlock::kInstantTime)];
  });
  return kept;
}

// Returns false, having appended nothing, if the value cannot be compared with the column's.
Result<bool> AppendOrdering(const OrderingValue& value, arrow::ArrayBuilder& builder) {
  using arrow::Type;
  const TypePtr type = builder.type();
  const bool integer = value.kind == OrderingValue::kInt || value.kind == OrderingValue::kLong;
  Result<std::shared_ptr<arrow::Scalar>> scalar = Status::Invalid();
  if (value.kind == OrderingValue::kMicros && type->id() == Type::TIMESTAMP) {
    const bool millis = static_cast<arrow::TimestampType&>(*type).unit() == arrow::TimeUnit::MILLI;
    scalar = arrow::MakeScalar(type, value.integer / (millis ? 1000 : 1));
  } else if (value.kind == OrderingValue::kText && arrow::is_binary_like(type->id())) {
    scalar = arrow::MakeScalar(type, arrow::Buffer::FromString(value.bytes));
  } else if (value.kind == OrderingValue::kReal && arrow::is_floating(type->id())) {
    scalar = arrow::MakeScalar(type, value.real);
  } else if (value.kind == OrderingValue::kDecimal && type->id() == Type::DECIMAL128) {
    auto number = arrow::Decimal128::FromBigEndian(
        reinterpret_cast<const uint8_t*>(value.bytes.data()), value.bytes.size());
    const int32_t scale = static_cast<arrow::DecimalType&>(*type).scale();
    if (!number.ok() || value.integer < 0 || value.integer > 38) return false;
    number = number->Rescale(value.integer, scale);
    if (number.ok()) scalar = arrow::MakeScalar(type, *number);
  } else if ((integer && arrow::is_primitive(type->id())) ||
             (value.kind == OrderingValue::kBoolean && type->id() == Type::BOOL) ||
             (value.kind == OrderingValue::kDate && type->id() == Type::DATE32) ||
             (value.kind == OrderingValue::kMicros && type->id() == Type::TIME64)) {
    scalar = arrow::MakeScalar(type, value.integer);
  }
  if (!scalar.ok()) return false;
  ARROW_RETURN_NOT_OK(builder.AppendScalar(**scalar));
  return true;
}

Result<BatchPtr> DeletesAsRows(std::string_view content, arrow::FieldVector fields,
                               std::vector<uint8_t>& flags) {
  ARROW_ASSIGN_OR_RAISE(const auto records, DecodeDeleteBlock(content));
  TextColumn keys;
  for (const DeleteRecord& record : records) {
    keys.Add(record.key);
    const bool ordered = !record.IsUnconditional() && record.ordering.size() == fields.size();
    flags.push_back(kDeletes | (ordered ? 0 : kUnordered));
  }
  arrow::ArrayVector columns;
  for (size_t i = 0; i < fields.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(auto builder, arrow::MakeBuilder(fields[i]->type()));
    for (size_t row = 0; row < records.size(); ++row) {
      if ((flags[row] & kUnordered) == 0) {
        ARROW_ASSIGN_OR_RAISE(const bool fits, AppendOrdering(records[row].ordering[i], *builder));
        if (fits) continue;
      }
      flags[row] |= kUnordered;
      ARROW_RETURN_NOT_OK(builder->AppendNull());
    }
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), builder->Finish());
  }
  fields.push_back(arrow::field(kRecordKey, arrow::utf8()));
  columns.push_back(keys.Finish());
  return arrow::RecordBatch::Make(arrow::schema(fields), records.size(), columns);
}

}  // namespace

Result<std::vector<LiveBlock>> FindLiveBlocks(const Snapshot& snapshot, const FileSlice& slice) {
  std::vector<LiveBlock> live;
  constexpr size_t kAhead = 8;
  for (const DataFile& file : slice.logs) {
    const std::span rest(&file, slice.logs.data() + slice.logs.size());
    for (const DataFile& next : rest.first(std::min(rest.size(), kAhead))) snapshot.Prefetch(next);
    ARROW_ASSIGN_OR_RAISE(auto input, snapshot.Open(file));
    ARROW_ASSIGN_OR_RAISE(LogIndex index, At(IndexLogFile(*input), file.path));
    ARROW_RETURN_NOT_OK(CheckTorn(snapshot, file, index));
    for (LogBlock& block : index.blocks) {
      if (block.type == LogBlock::kCommand) {
        const std::string target = block.Get(LogBlock::kTargetInstantTime);
        std::erase_if(live, [&](const LiveBlock& earlier) {
          return earlier.block.Get(LogBlock::kInstantTime) == target;
        });
      } else if (block.type != LogBlock::kCdc &&
                 (!snapshot.config().checks_each_block ||
                  snapshot.IsVisible(block.Get(LogBlock::kInstantTime)))) {
        live.push_back({&file, std::move(block)});
      }
    }
  }
  return ApplyLogCompaction(live);
}

Result<bool> HasDeletes(const Snapshot& snapshot, const FileSlice& slice) {
  // A job need look in each log only once, unless Java appends to it.
  const TableStore& store = snapshot.store();
  const auto name_of = [](const DataFile& log) { return absl::StrCat(log.path, " ", log.size); };
  FileSlice unknown = slice;
  std::erase_if(unknown.logs,
                [&](const DataFile& log) { return store.IsKnownToLackDeletes(name_of(log)); });
  ARROW_ASSIGN_OR_RAISE(const auto blocks, FindLiveBlocks(snapshot, unknown));
  const bool found = std::ranges::any_of(
      blocks, [](const LiveBlock& live) { return live.block.type == LogBlock::kDelete; });
  for (const DataFile& log : unknown.logs) {
    // A log that several commits share shows more of its blocks as they complete.
    const bool is_shared = snapshot.config().checks_each_block && log.TokenInstant().empty();
    if (store.has_job() && !found && !is_shared) store.RememberLackOfDeletes(name_of(log));
  }
  return found;
}

Result<ArrayPtr> LogBatch::Keys(const MergeRule& rule) const {
  if (delete_flags.empty()) return rule.Keys(*rows);
  return rows->GetColumnByName(kRecordKey);
}

Result<std::vector<uint8_t>> LogBatch::Flags(const MergeRule& rule) const {
  if (delete_flags.empty()) return rule.Flags(*rows);
  return delete_flags;
}

LogBatchReader::LogBatchReader(const Snapshot& snapshot, const FileSlice& slice,
                               const MergeRule& rule, const std::vector<LiveBlock>& blocks,
                               SchemaPtr columns)
    : snapshot_(snapshot),
      slice_(slice),
      rule_(rule),
      blocks_(blocks),
      columns_(std::move(columns)) {}

Result<LogBatch> LogBatchReader::Next() {
  while (current_ < blocks_.size()) {
    const LiveBlock& live = blocks_[current_];
    LogBatch batch;
    const auto read = [&]() -> Status {
      if (!mapping_) ARROW_RETURN_NOT_OK(OpenBlock(live));
      const bool streams = avro_ || parquet_;
      ARROW_ASSIGN_OR_RAISE(
          batch.rows, streams ? NextOfBlock() : ReadWholeBlock(live.block, batch.delete_flags));
      if (batch.rows) {
        ARROW_ASSIGN_OR_RAISE(
            batch.rows,
            mapping_->Conform(*batch.rows, live.is_partial() ? &batch.present : nullptr));
      }
      if (!batch.rows || !streams) {
        mapping_.reset();
        ++current_;
      }
      return Status::OK();
    };
    ARROW_RETURN_NOT_OK(At(read(), live.file->path, ", block at byte ", live.block.content_offset));
    if (batch.rows && batch.rows->num_rows() > 0) return batch;
  }
  return LogBatch();
}

Status LogBatchReader::OpenBlock(const LiveBlock& live) {
  const LogBlock& block = live.block;
  avro_.reset();
  row_group_.reset();
  parquet_.reset();
  if (std::exchange(open_file_, live.file) != live.file) {
    ARROW_ASSIGN_OR_RAISE(input_, snapshot_.Open(*live.file));
  }
  // A delete block's rows are built here, under today's names.
  const bool deletes = block.type == LogBlock::kDelete;
  mapping_.emplace(snapshot_, columns_, slice_.partition,
                   deletes ? std::string(17, '9') : block.Get(LogBlock::kInstantTime));
  mapping_->lenient = true;
  if (deletes) return Status::OK();
  if (block.type == LogBlock::kParquet) {
    ARROW_ASSIGN_OR_RAISE(auto content, ReadBlockContent(*input_, block));
    next_row_group_ = 0;
    return ParquetFile::Open(std::make_shared<arrow::io::BufferReader>(content), "its Parquet")
        .Value(&parquet_);
  }
  if (block.type != LogBlock::kAvro && block.type != LogBlock::kHFile) {
    return Status::NotImplemented("log block type ", block.type, " is not supported");
  }
  if (!record_ || block.Get(LogBlock::kSchema) != parsed_schema_) {
    parsed_schema_ = block.Get(LogBlock::kSchema);
    ARROW_ASSIGN_OR_RAISE(record_, ParseAvroSchema(parsed_schema_));
  }
  std::vector<std::string> names;
  names.reserve(columns_->num_fields());
  for (int i = 0; i < columns_->num_fields(); ++i) names.push_back(mapping_->StoredName(i));
  ARROW_ASSIGN_OR_RAISE(decoder_, AvroDecoder::Make(record_, names));
  if (block.type == LogBlock::kAvro) avro_.emplace(*input_, block, window_);
  return Status::OK();
}

Result<BatchPtr> LogBatchReader::NextOfBlock() {
  if (avro_) {
    ARROW_ASSIGN_OR_RAISE(const auto records, avro_->Next());
    if (records.empty()) return nullptr;
    decoder_->Reserve(static_cast<int64_t>(records.size()));
    for (const std::string_view record : records) ARROW_RETURN_NOT_OK(decoder_->Append(record));
    return decoder_->Finish();
  }
  while (true) {
    if (row_group_) {
      ARROW_ASSIGN_OR_RAISE(BatchPtr rows, row_group_->Next());
      if (rows) return rows;
    }
    if (next_row_group_ == parquet_->row_groups()) return nullptr;
    std::set<int> stored;
    for (int i = 0; i < columns_->num_fields(); ++i) {
      stored.insert(FindField(parquet_->schema()->fields(), mapping_->StoredName(i)));
    }
    stored.erase(-1);
    ARROW_ASSIGN_OR_RAISE(row_group_,
                          parquet_->Read(next_row_group_++, {stored.begin(), stored.end()}));
  }
}

Result<BatchPtr> LogBatchReader::ReadWholeBlock(const LogBlock& block,
                                                std::vector<uint8_t>& flags) {
  ARROW_ASSIGN_OR_RAISE(auto content, ReadBlockContent(*input_, block));
  if (block.type == LogBlock::kHFile) return ReadHFileBlock(std::string_view(*content));
  return DeletesAsRows(std::string_view(*content), rule_.ordering_columns(), flags);
}

Result<BatchPtr> LogBatchReader::ReadHFileBlock(std::string_view content) {
  TextColumn cell_keys;
  ARROW_RETURN_NOT_OK(ReadHFile(content, [&](std::string_view key, std::string_view value) {
    cell_keys.Add(key);
    return decoder_->Append(value);
  }));
  // The writer blanks a key field in each value, since the cell has it.
  const BatchPtr rows = decoder_->Finish();
  const ArrayPtr keys = cell_keys.Finish();
  const std::vector<std::string>& key_fields = snapshot_.config().key_fields;
  arrow::ArrayVector columns = rows->columns();
  for (int i = 0; i < columns.size(); ++i) {
    const std::string& name = rows->column_name(i);
    const bool is_key = name == kRecordKey || key_fields == std::vector{name};
    if (is_key && columns[i]->type_id() == arrow::Type::STRING &&
        AsStrings(columns[i]).total_values_length() == 0) {
      columns[i] = keys;
    }
  }
  return arrow::RecordBatch::Make(rows->schema(), rows->num_rows(), columns);
}

}  // namespace cowl
