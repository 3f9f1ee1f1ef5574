#include "table/archive.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/api.h>
#include <arrow/io/interfaces.h>

#include "format/avro_container.h"
#include "format/log_block.h"
#include "format/parquet_file.h"

namespace cowl {
namespace {

using Entries = std::map<std::pair<std::string, std::string>, TimelineEntry>;

void Add(Entries& entries, const TimelineEntry& entry) {
  entries[{entry.instant.time, entry.instant.action}] = entry;
}

void AddLogEntry(const Json& record, bool with_metadata, Entries& entries) {
  const std::string state = TextOf(Member(record, "actionState"));
  if (!state.empty() && state != "COMPLETED") return;
  TimelineEntry entry{{TextOf(Member(record, "commitTime")), "",
                       TextOf(Member(record, "actionType")), InstantState::kCompleted}};
  if (with_metadata && IsWrite(entry.instant)) {
    const bool replaces = entry.instant.action == "replacecommit";
    entry.metadata = std::make_shared<CommitMetadata>(CommitMetadata::FromJson(
        Member(record, replaces ? "hoodieReplaceCommitMetadata" : "hoodieCommitMetadata")));
  }
  Add(entries, entry);
}

Status ReadLogArchive(arrow::io::RandomAccessFile& file, bool with_metadata, Entries& entries) {
  ARROW_ASSIGN_OR_RAISE(const LogIndex index, IndexLogFile(file));
  for (const LogBlock& block : index.blocks) {
    if (block.type != LogBlock::kAvro) continue;
    ARROW_ASSIGN_OR_RAISE(const AvroTypePtr type, ParseAvroSchema(block.Get(LogBlock::kSchema)));
    AvroBlockReader reader(file, block);
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const auto records, reader.Next());
      if (records.empty()) break;
      for (const std::string_view bytes : records) {
        ByteReader in(bytes);
        ARROW_ASSIGN_OR_RAISE(const Json record, DecodeAvroValue(*type, in));
        AddLogEntry(record, with_metadata, entries);
      }
    }
  }
  return Status::OK();
}

Status ReadParquetArchive(ParquetFile& file, bool with_metadata, Entries& entries) {
  std::vector<int> columns;
  for (const char* name : {"instantTime", "completionTime", "action", "metadata"}) {
    columns.push_back(file.schema()->GetFieldIndex(name));
    if (columns.back() >= 0 &&
        arrow::is_binary_like(file.schema()->field(columns.back())->type()->id())) {
      continue;
    }
    return Status::Invalid(file.name(), " lacks the column ", name);
  }
  if (!with_metadata) columns.pop_back();
  for (int group = 0; group < file.row_groups(); ++group) {
    ARROW_ASSIGN_OR_RAISE(auto reader, file.Read(group, columns));
    for (const auto& next : *reader) {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, next);
      for (int64_t row = 0; row < batch->num_rows(); ++row) {
        const auto text = [&](int column) {
          return static_cast<const arrow::BinaryArray&>(*batch->column(column)).GetString(row);
        };
        TimelineEntry entry{{text(0), text(1), text(2), InstantState::kCompleted}};
        if (with_metadata && IsWrite(entry.instant)) {
          ARROW_ASSIGN_OR_RAISE(auto commit, At(CommitMetadata::Parse(text(3)), file.name()));
          entry.metadata = std::make_shared<CommitMetadata>(std::move(commit));
        }
        Add(entries, entry);
      }
    }
  }
  return Status::OK();
}

// The files of the current manifest: the one that `_version_` names, or else the highest.
Result<std::vector<std::string>> HistoryFiles(Storage& storage, const std::string& folder) {
  ARROW_ASSIGN_OR_RAISE(const auto listing, storage.List(folder));
  int64_t version = -1;
  if (!absl::SimpleAtoi(storage.Read(folder + "/_version_").ValueOr(""), &version)) {
    version = -1;
    for (const FileEntry& file : listing) {
      int64_t number = 0;
      if (absl::SimpleAtoi(absl::StripPrefix(file.name, "manifest_"), &number)) {
        version = std::max(version, number);
      }
    }
  }
  std::vector<std::string> paths;
  if (version < 0) return paths;
  const std::string path = absl::StrCat(folder, "/manifest_", version);
  ARROW_ASSIGN_OR_RAISE(const std::string text, storage.Read(path));
  ARROW_ASSIGN_OR_RAISE(const Json manifest, At(ParseJson(text), path));
  for (const Json& file : Member(manifest, "files")) {
    paths.push_back(JoinPath(folder, TextOf(Member(file, "fileName"))));
  }
  return paths;
}

}  // namespace

Result<std::vector<TimelineEntry>> ReadArchive(const TableStore& store, const TableConfig& config,
                                               bool with_metadata) {
  Storage& storage = store.storage();
  const std::string folder = store.PathOf(config.archive_folder);
  Entries entries;
  if (config.has_completion_times) {
    ARROW_ASSIGN_OR_RAISE(const auto paths, HistoryFiles(storage, folder));
    for (const std::string& path : paths) {
      ARROW_ASSIGN_OR_RAISE(auto input, storage.Open(path));
      ARROW_ASSIGN_OR_RAISE(auto file, ParquetFile::Open(std::move(input), path));
      ARROW_RETURN_NOT_OK(ReadParquetArchive(*file, with_metadata, entries));
    }
  } else {
    ARROW_ASSIGN_OR_RAISE(const auto listing, storage.List(folder));
    for (const FileEntry& file : listing) {
      if (!file.name.starts_with(".commits_.archive.")) continue;
      const std::string path = JoinPath(folder, file.name);
      ARROW_ASSIGN_OR_RAISE(auto input, storage.Open(path));
      ARROW_RETURN_NOT_OK(At(ReadLogArchive(*input, with_metadata, entries), path));
    }
  }
  std::vector<TimelineEntry> sorted;
  for (auto& [key, entry] : entries) sorted.push_back(std::move(entry));
  return sorted;
}

}  // namespace cowl
