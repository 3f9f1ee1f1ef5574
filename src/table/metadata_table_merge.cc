// A slice of the metadata table is a few sorted runs, which are merged as they stream.
#include <queue>

#include <arrow/io/interfaces.h>

#include "format/delete_block.h"
#include "format/hfile.h"
#include "table/metadata_table.h"

namespace cowl {
namespace {

// A base file, or a log's block of records or of deletes.
struct SortedRun {
  bool at_end() const { return cells ? cells->at_end() : next == deletes.size(); }
  std::string_view key() const { return cells ? cells->key() : deletes[next]; }

  Status Seek(std::string_view from) {
    if (cells) return cells->Seek(from);
    next = std::lower_bound(deletes.begin() + next, deletes.end(), from) - deletes.begin();
    return Status::OK();
  }

  Status Next() {
    ++next;
    return cells ? cells->Next() : Status::OK();
  }

  std::string path;
  std::string time;
  std::unique_ptr<HFileReader> cells;
  AvroTypePtr schema;
  std::vector<std::string> deletes;
  size_t next = 0;
};

class RunMerger {
 public:
  explicit RunMerger(const MetadataTable& table) : table_(table) {}

  Status Open(const FileSlice& slice) {
    // A log that does not count may be written again under its name, so no cache may take it.
    std::vector<DataFile> logs = slice.logs;
    std::erase_if(logs, [&](const DataFile& log) {
      const std::string writer = WriterOf(log);
      return !writer.empty() && !table_.Counts(writer);
    });
    for (const DataFile& log : logs) table_.snapshot().Prefetch(log);
    if (slice.base) ARROW_RETURN_NOT_OK(table_.Blame(AddBase(*slice.base), slice.base->path));
    for (const DataFile& log : logs) ARROW_RETURN_NOT_OK(table_.Blame(AddLog(log), log.path));
    return Status::OK();
  }

  Status Visit(std::string_view text, bool is_prefix, const MetadataTable::Visit& visit) {
    const auto is_wanted = [&](const SortedRun& run) {
      return !run.at_end() && (is_prefix ? run.key().starts_with(text) : run.key() == text);
    };
    const auto is_later = [](const SortedRun* a, const SortedRun* b) {
      return std::pair(a->key(), a) > std::pair(b->key(), b);
    };
    std::priority_queue<SortedRun*, std::vector<SortedRun*>, decltype(is_later)> heads(is_later);
    for (SortedRun& run : runs_) {
      ARROW_RETURN_NOT_OK(table_.Blame(run.Seek(text), run.path));
      if (is_wanted(run)) heads.push(&run);
    }
    while (!heads.empty()) {
      const std::string key(heads.top()->key());
      std::optional<MetadataRecord> record;
      while (!heads.empty() && heads.top()->key() == key) {
        SortedRun& run = *heads.top();
        heads.pop();
        ARROW_RETURN_NOT_OK(table_.Blame(Apply(run, record), run.path));
        if (is_wanted(run)) heads.push(&run);
      }
      if (!record || record->range.is_deleted) continue;
      std::erase_if(record->files, [](const auto& file) { return file.second < 0; });
      ARROW_RETURN_NOT_OK(visit(key, *record));
    }
    return table_.snapshot().store().context().CheckCancelled();
  }

 private:
  using Input = std::shared_ptr<arrow::io::RandomAccessFile>;

  static Status Apply(SortedRun& run, std::optional<MetadataRecord>& record) {
    if (!run.cells) {
      record.reset();
      return run.Next();
    }
    ARROW_ASSIGN_OR_RAISE(MetadataRecord later,
                          DecodeMetadataRecord(*run.schema, run.cells->value()));
    if (record) {
      record->MergeWith(std::move(later));
    } else {
      record = std::move(later);
    }
    return run.Next();
  }

  Status AddCells(SortedRun run, Input input, ByteRange range, std::string schema) {
    ARROW_ASSIGN_OR_RAISE(run.cells, HFileReader::Open(std::move(input), range));
    if (schema.empty()) {
      ARROW_ASSIGN_OR_RAISE(schema, run.cells->ReadInfo("schema"));
    }
    AvroTypePtr& parsed = schemas_[schema];
    if (!parsed) {
      ARROW_ASSIGN_OR_RAISE(parsed, ParseAvroSchema(schema));
    }
    run.schema = parsed;
    runs_.push_back(std::move(run));
    return Status::OK();
  }

  Status AddDeletes(SortedRun run, const Input& input, ByteRange range) {
    ARROW_ASSIGN_OR_RAISE(const BufferPtr content, input->ReadAt(range.offset, range.size));
    ARROW_ASSIGN_OR_RAISE(auto records, DecodeDeleteBlock(std::string_view(*content)));
    for (DeleteRecord& record : records) run.deletes.push_back(std::move(record.key));
    std::ranges::sort(run.deletes);
    runs_.push_back(std::move(run));
    return Status::OK();
  }

  Result<Input> OpenFile(const DataFile& file) const {
    return table_.snapshot().store().storage().OpenData(file.path, file.size);
  }

  Status AddBase(const DataFile& base) {
    ARROW_ASSIGN_OR_RAISE(Input input, OpenFile(base));
    return AddCells({base.path}, std::move(input), {0, base.size}, "");
  }

  // Empty for a log of Java's before version 8, which several instants may share.
  std::string WriterOf(const DataFile& log) const {
    return table_.snapshot().config().has_completion_times ? log.instant : log.TokenInstant();
  }

  Status AddLog(const DataFile& log) {
    ARROW_ASSIGN_OR_RAISE(const Input input, OpenFile(log));
    ARROW_ASSIGN_OR_RAISE(const LogIndex index, IndexLogFile(*input));
    if (!WriterOf(log).empty() && index.blocks.empty()) return Status::Invalid("it is damaged");
    for (const LogBlock& block : index.blocks) {
      SortedRun run{log.path, block.Get(LogBlock::kInstantTime)};
      const ByteRange range{block.content_offset, block.content_size};
      if (block.type == LogBlock::kCommand) {
        const std::string target = block.Get(LogBlock::kTargetInstantTime);
        std::erase_if(runs_, [&](const SortedRun& earlier) { return earlier.time == target; });
      } else if (!table_.Counts(run.time) || !block.Get(LogBlock::kCompactedBlockTimes).empty()) {
        continue;  // A log compaction's sources are in the slice too.
      } else if (block.type == LogBlock::kDelete) {
        ARROW_RETURN_NOT_OK(AddDeletes(std::move(run), input, range));
      } else {
        ARROW_RETURN_NOT_OK(AddCells(std::move(run), input, range, block.Get(LogBlock::kSchema)));
      }
    }
    return Status::OK();
  }

  const MetadataTable& table_;
  /// Oldest first.
  std::vector<SortedRun> runs_;
  std::map<std::string, AvroTypePtr> schemas_;
};

}  // namespace

Status MetadataTable::ReadGroup(const FileSlice& slice, const Keys& keys,
                                const Visit& visit) const {
  RunMerger merger(*this);
  ARROW_RETURN_NOT_OK(merger.Open(slice));
  if (!keys.texts) return merger.Visit("", /*is_prefix=*/true, visit);
  for (const std::string& text : *keys.texts)
    ARROW_RETURN_NOT_OK(merger.Visit(text, keys.are_prefixes, visit));
  return Status::OK();
}

}  // namespace cowl
