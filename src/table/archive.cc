#include "table/archive.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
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
    std::string window;
    AvroBlockReader reader(file, block, window);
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

Status ReadEntries(const TableStore& store, const TableConfig& config, bool with_metadata,
                   const std::string& since, Entries& entries) {
  Storage& storage = store.storage();
  const std::string folder = store.PathOf(config.archive_folder);
  if (!config.has_completion_times) {
    ARROW_ASSIGN_OR_RAISE(const auto names, storage.ListNames(folder));
    for (const std::string& name : names) {
      if (!name.starts_with(kArchiveLogPrefix)) continue;
      const std::string path = JoinPath(folder, name);
      ARROW_ASSIGN_OR_RAISE(auto input, storage.Open(path));
      ARROW_RETURN_NOT_OK(At(ReadLogArchive(*input, with_metadata, entries), path));
    }
    return Status::OK();
  }
  ARROW_ASSIGN_OR_RAISE(const auto manifest, HistoryManifest::Read(storage, folder));
  for (const FileEntry& file : manifest.files) {
    if (HistoryManifest::LastTimeIn(file.name) < since) continue;
    const std::string path = JoinPath(folder, file.name);
    ARROW_RETURN_NOT_OK(ReadHistoryFile(storage, path, with_metadata, [&](HistoryRow row) {
      TimelineEntry entry{std::move(row.instant)};
      if (with_metadata && IsWrite(entry.instant)) {
        ARROW_ASSIGN_OR_RAISE(auto commit, At(CommitMetadata::Parse(row.metadata), path));
        entry.metadata = std::make_shared<CommitMetadata>(std::move(commit));
      }
      Add(entries, entry);
      return Status::OK();
    }));
  }
  return Status::OK();
}

}  // namespace

Status ReadHistoryFile(Storage& storage, const std::string& path, bool with_content,
                       const std::function<Status(HistoryRow)>& visit) {
  ARROW_ASSIGN_OR_RAISE(auto input, storage.Open(path));
  ARROW_ASSIGN_OR_RAISE(const auto file, ParquetFile::Open(std::move(input), path));
  std::vector<int> columns;
  for (const char* name : {"instantTime", "completionTime", "action", "metadata", "plan"}) {
    const int index = columns.emplace_back(file->schema()->GetFieldIndex(name));
    if (index < 0 || !arrow::is_binary_like(file->schema()->field(index)->type()->id())) {
      return Status::Invalid(path, " lacks the column ", name);
    }
  }
  if (!with_content) columns.resize(3);
  for (int group = 0; group < file->row_groups(); ++group) {
    ARROW_ASSIGN_OR_RAISE(auto reader, file->Read(group, columns));
    for (const auto& next : *reader) {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, next);
      for (int64_t row = 0; row < batch->num_rows(); ++row) {
        const auto text = [&](int column) {
          if (column >= batch->num_columns()) return std::string();
          return static_cast<const arrow::BinaryArray&>(*batch->column(column)).GetString(row);
        };
        ARROW_RETURN_NOT_OK(
            visit({{text(0), text(1), text(2), InstantState::kCompleted}, text(3), text(4)}));
      }
    }
  }
  return Status::OK();
}

std::string HistoryManifest::LastTimeIn(std::string_view file_name) {
  const std::vector<std::string> parts = absl::StrSplit(file_name, '_');
  return parts.size() == 3 ? parts[1] : "9";
}

Result<HistoryManifest> HistoryManifest::Read(Storage& storage, const std::string& folder) {
  HistoryManifest manifest;
  ARROW_ASSIGN_OR_RAISE(const auto named, storage.ReadIfPresent(folder + "/_version_"));
  if (!absl::SimpleAtoi(named.value_or(""), &manifest.version)) {
    manifest.version = 0;
    ARROW_ASSIGN_OR_RAISE(const auto names, storage.ListNames(folder));
    for (const std::string& name : names) {
      int64_t number = 0;
      if (absl::SimpleAtoi(absl::StripPrefix(name, "manifest_"), &number)) {
        manifest.version = std::max(manifest.version, number);
      }
    }
  }
  if (manifest.version <= 0) return manifest;
  const std::string path = absl::StrCat(folder, "/manifest_", manifest.version);
  ARROW_ASSIGN_OR_RAISE(const std::string text, storage.Read(path));
  ARROW_ASSIGN_OR_RAISE(const Json json, At(ParseJson(text), path));
  for (const Json& file : Member(json, "files")) {
    manifest.files.push_back(
        {TextOf(Member(file, "fileName")), IntegerOf(Member(file, "fileLen"))});
  }
  std::ranges::sort(manifest.files, {},
                    [](const FileEntry& file) { return LastTimeIn(file.name); });
  return manifest;
}

Result<std::vector<TimelineEntry>> ReadArchive(const TableStore& store, const TableConfig& config,
                                               bool with_metadata, const std::string& since) {
  Entries entries;
  Status status = ReadEntries(store, config, with_metadata, since, entries);
  // An archival may merge files between the listing and the reading.
  for (int retries = 0; status.IsIOError() && retries < 3; ++retries) {
    status = ReadEntries(store, config, with_metadata, since, entries);
  }
  ARROW_RETURN_NOT_OK(status);
  std::vector<TimelineEntry> sorted;
  for (auto& [key, entry] : entries) sorted.push_back(std::move(entry));
  return sorted;
}

}  // namespace cowl
