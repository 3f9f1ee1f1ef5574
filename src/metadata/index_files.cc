#include "metadata/index_files.h"

#include <arrow/api.h>
#include <arrow/io/memory.h>

#include "format/delete_block.h"
#include "table/instant_time.h"
#include "table/metadata_table.h"

namespace cowl {

Result<std::unique_ptr<IndexFileWriter>> IndexFileWriter::Make(const Snapshot& snapshot,
                                                               const FileSlice& slice,
                                                               const std::string& time,
                                                               bool is_log) {
  const TableStore& store = snapshot.store();
  // Each build has the same instants, and no cache may take its files for the last one's.
  const std::string now = FormatInstantTime(store.context().Now(), absl::UTCTimeZone());
  DataFileName name{slice.file_id, time, DataFileName::TokenOf(now), "hfile"};
  if (is_log) name = {slice.file_id, time, "0-0-0", "log", 1};
  if (is_log && !snapshot.config().has_completion_times)
    name = {slice.file_id, slice.log_instant, DataFileName::TokenOf(time), "log",
            slice.last_log_version + 1};
  std::unique_ptr<IndexFileWriter> self(new IndexFileWriter());
  self->schema_ = &MetadataSchema(snapshot.config().version);
  self->header_ = {{LogBlock::kInstantTime, time}, {LogBlock::kSchema, *self->schema_}};
  self->stat_ = {.partition = slice.partition,
                 .file_id = slice.file_id,
                 .file_name = name.ToString(),
                 .previous_commit = slice.log_instant.empty() ? "null" : slice.log_instant,
                 .log_version = name.log_version,
                 .base_file = slice.base ? slice.base->ToString() : ""};
  const std::string folder = store.PathOf(JoinPath(kMetadataFolder, slice.partition));
  ARROW_ASSIGN_OR_RAISE(self->out_, store.storage().Create(JoinPath(folder, name.ToString())));
  if (!is_log) {
    ARROW_ASSIGN_OR_RAISE(self->records_, HFileWriter::Make(*self->out_, *self->schema_, true));
  }
  return self;
}

Status IndexFileWriter::Add(std::string_view key, std::string_view value) {
  constexpr int64_t kBlockBytes = 16 * kMiB;
  if (value.empty()) {
    ++stat_.deletes;
    removals_.Add(key);
    return removals_.bytes.size() < kBlockBytes ? Status::OK() : FlushRemovals();
  }
  if (!records_) {
    ARROW_ASSIGN_OR_RAISE(block_, arrow::io::BufferOutputStream::Create());
    ARROW_ASSIGN_OR_RAISE(records_, HFileWriter::Make(*block_, *schema_, false));
  }
  ++stat_.rows;
  ARROW_RETURN_NOT_OK(records_->Add(key, value));
  return block_ && records_->bytes() > kBlockBytes ? FlushRecords() : Status::OK();
}

Status IndexFileWriter::FlushRecords() {
  if (!records_) return Status::OK();
  ARROW_RETURN_NOT_OK(std::exchange(records_, nullptr)->Finish());
  if (!block_) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const BufferPtr content, block_->Finish());
  return WriteLogBlock(*out_, LogBlock::kHFile, header_, std::string_view(*content)).status();
}

Status IndexFileWriter::FlushRemovals() {
  const ArrayPtr keys = removals_.Finish();
  if (keys->length() == 0) return Status::OK();
  const std::string content = EncodeDeleteBlock(AsStrings(keys), stat_.partition, nullptr);
  return WriteLogBlock(*out_, LogBlock::kDelete, header_, content).status();
}

Result<WriteStat> IndexFileWriter::Finish() {
  ARROW_RETURN_NOT_OK(FlushRecords());
  ARROW_RETURN_NOT_OK(FlushRemovals());
  ARROW_ASSIGN_OR_RAISE(stat_.bytes, out_->Tell());
  stat_.file_size = stat_.bytes;
  (block_ ? stat_.updates : stat_.inserts) = stat_.rows;
  ARROW_RETURN_NOT_OK(out_->Close());
  return stat_;
}

}  // namespace cowl
