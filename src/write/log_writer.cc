#include "write/log_writer.h"

#include <future>

#include <arrow/api.h>
#include <arrow/io/interfaces.h>

#include "base/columns.h"
#include "format/delete_block.h"
#include "format/parquet_writer.h"

namespace cowl {
namespace {

Result<BatchPtr> WithMetaColumns(const WriteContext& context, const StampedRows& rows,
                                 const FileSlice& slice) {
  const int64_t count = rows.data->num_rows();
  arrow::ArrayVector columns = {nullptr, rows.seqnos, rows.keys, nullptr, nullptr};
  ARROW_ASSIGN_OR_RAISE(columns[0], RepeatText(context.commit.time(), count));
  ARROW_ASSIGN_OR_RAISE(columns[3], RepeatText(slice.partition, count));
  ARROW_ASSIGN_OR_RAISE(columns[4], RepeatText(slice.file_id, count));
  ARROW_ASSIGN_OR_RAISE(const BatchPtr data, context.AsStored(rows.data));
  columns.insert(columns.end(), data->columns().begin(), data->columns().end());
  return arrow::RecordBatch::Make(context.layout.schema, count, std::move(columns));
}

}  // namespace

Status WriteLogFile(WriteContext& context, GroupPlan& group, WriteStat stat) {
  const TableConfig& config = context.snapshot->config();
  const FileSlice& slice = group.slice;
  const std::string& time = context.commit.time();
  DataFileName name{slice.file_id, time, context.commit.Token(), "log", 1};
  if (!config.has_completion_times) {
    name.instant = slice.log_instant;
    name.log_version = slice.last_log_version + 1;
    name.write_token = DataFileName::TokenOf(time, context.commit.attempt());
  }
  if (slice.base && (!config.has_completion_times || config.logs_changes))
    stat.base_file = slice.base->ToString();
  if (config.logs_changes) {
    for (const DataFile& log : slice.logs) stat.earlier_logs.push_back(log.ToString());
  }
  stat.file_name = name.ToString();
  stat.previous_commit = name.instant;
  stat.log_version = name.log_version;

  ARROW_ASSIGN_OR_RAISE(const AvroTypePtr record, ParseAvroSchema(context.layout.avro_schema));
  ARROW_ASSIGN_OR_RAISE(const auto out, context.commit.CreateFile(slice.partition, name, false));
  const LogBlock::Header header = {{LogBlock::kInstantTime, time},
                                   {LogBlock::kSchema, context.layout.avro_schema}};
  Stamper stamper(context);
  Context& process = context.snapshot->store().context();
  const auto encode = [&](Piece& piece) -> Result<BufferPtr> {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr staged, std::exchange(piece, {}).Load());
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows,
                          WithMetaColumns(context, stamper.Stamp(staged), slice));
    stat.rows += rows->num_rows();
    if (config.parquet_logs) return EncodeParquetBlock(config.codec, *rows);
    return arrow::Buffer::FromString(EncodeAvroBlock(*record, *rows));
  };
  // A large log is often a write's only task, so a block is encoded while the last is written.
  const auto launch =
      process.threads > 1 && group.rows.size() > 8 ? std::launch::async : std::launch::deferred;
  std::future<Result<BufferPtr>> ahead;
  for (size_t i = 0; i < group.rows.size(); ++i) {
    ARROW_RETURN_NOT_OK(process.CheckCancelled());
    ARROW_ASSIGN_OR_RAISE(const BufferPtr content, i == 0 ? encode(group.rows[0]) : ahead.get());
    if (i + 1 < group.rows.size()) ahead = std::async(launch, encode, std::ref(group.rows[i + 1]));
    ARROW_RETURN_NOT_OK(WriteLogBlock(*out,
                                      config.parquet_logs ? LogBlock::kParquet : LogBlock::kAvro,
                                      header, std::string_view(*content)));
  }
  for (const Piece& piece : group.tombstones) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr deletes, piece.Load());
    const std::string content =
        EncodeDeleteBlock(AsStrings(deletes->column(0)), slice.partition, deletes->column(1).get());
    ARROW_RETURN_NOT_OK(WriteLogBlock(*out, LogBlock::kDelete, header, content));
  }
  ARROW_ASSIGN_OR_RAISE(stat.bytes, out->Tell());
  stat.file_size = stat.bytes;
  ARROW_RETURN_NOT_OK(out->Close());
  context.commit.AddStat(std::move(stat));
  return Status::OK();
}

}  // namespace cowl
