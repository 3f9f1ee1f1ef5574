#include "table/archive.h"

#include <ranges>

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

TimelineEntry EntryOfRecord(const Json& record, bool with_metadata) {
  TimelineEntry entry{{TextOf(Member(record, "commitTime")), "",
                       TextOf(Member(record, "actionType")), InstantState::kCompleted}};
  if (with_metadata && IsWrite(entry.instant)) {
    const bool replaces = entry.instant.action == "replacecommit";
    entry.metadata = std::make_shared<CommitMetadata>(CommitMetadata::FromJson(
        Member(record, replaces ? "hoodieReplaceCommitMetadata" : "hoodieCommitMetadata")));
  }
  return entry;
}

// The records of completed instants.
Result<std::vector<Json>> ReadLogBlock(arrow::io::RandomAccessFile& file, const LogBlock& block) {
  std::vector<Json> completed;
  if (block.type != LogBlock::kAvro) return completed;
  ARROW_ASSIGN_OR_RAISE(const AvroTypePtr type, ParseAvroSchema(block.Get(LogBlock::kSchema)));
  std::string window;
  AvroBlockReader reader(file, block, window);
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const auto records, reader.Next());
    if (records.empty()) return completed;
    for (const std::string_view bytes : records) {
      ByteReader in(bytes);
      ARROW_ASSIGN_OR_RAISE(Json record, DecodeAvroValue(*type, in));
      const std::string state = TextOf(Member(record, "actionState"));
      if (state.empty() || state == "COMPLETED") completed.push_back(std::move(record));
    }
  }
}

// Gives the records of each block, the latest first. Returns false as soon as `visit` does.
Result<bool> VisitBlocksOf(Storage& storage, const std::string& path,
                           const std::function<bool(const std::vector<Json>&)>& visit) {
  ARROW_ASSIGN_OR_RAISE(const auto file, storage.Open(path));
  ARROW_ASSIGN_OR_RAISE(const LogIndex index, At(IndexLogFile(*file), path));
  for (const LogBlock& block : index.blocks | std::views::reverse) {
    ARROW_ASSIGN_OR_RAISE(const auto records, At(ReadLogBlock(*file, block), path));
    if (!visit(records)) return false;
  }
  return true;
}

// Gives the entries of each block of layout 1, the latest block first, until `visit` returns false.
Status VisitLogBlocks(Storage& storage, const std::string& folder, bool with_metadata,
                      const std::function<bool(Entries&)>& visit) {
  const auto visit_block = [&](const std::vector<Json>& records) {
    Entries entries;
    for (const Json& record : records) Add(entries, EntryOfRecord(record, with_metadata));
    return visit(entries);
  };
  ARROW_ASSIGN_OR_RAISE(auto names, storage.ListNames(folder));
  std::vector<FileEntry> listing;
  listing.reserve(names.size());
  for (std::string& name : names) listing.push_back({std::move(name)});
  for (const auto& [number, file] : ArchiveLogsAmong(listing)) {
    ARROW_ASSIGN_OR_RAISE(const bool goes_on,
                          VisitBlocksOf(storage, JoinPath(folder, file.name), visit_block));
    if (!goes_on) break;
  }
  return Status::OK();
}

Result<TimelineEntry> EntryOf(HistoryRow row, bool with_metadata, const std::string& path) {
  TimelineEntry entry{std::move(row.instant)};
  if (with_metadata && IsWrite(entry.instant)) {
    ARROW_ASSIGN_OR_RAISE(auto commit, At(CommitMetadata::Parse(row.metadata), path));
    entry.metadata = std::make_shared<CommitMetadata>(std::move(commit));
  }
  return entry;
}

Status ReadEntries(const TableStore& store, const TableConfig& config, bool with_metadata,
                   const std::string& since, Entries& entries) {
  Storage& storage = store.storage();
  const std::string folder = store.PathOf(config.archive_folder);
  if (!config.has_completion_times) {
    return VisitLogBlocks(storage, folder, with_metadata, [&](Entries& block) {
      // Writes are archived in order, which other instants need not be.
      const bool has_earlier_write = std::ranges::any_of(block, [&](const auto& entry) {
        return IsWrite(entry.second.instant) && entry.second.instant.time < since;
      });
      entries.merge(block);
      return !has_earlier_write;
    });
  }
  ARROW_ASSIGN_OR_RAISE(const auto manifest, HistoryManifest::Read(storage, folder));
  for (const FileEntry& file : manifest.files) {
    if (HistoryManifest::LastTimeIn(file.name) < since) continue;
    const std::string path = JoinPath(folder, file.name);
    ARROW_RETURN_NOT_OK(ReadHistoryFile(storage, path, with_metadata, [&](HistoryRow row) {
      ARROW_ASSIGN_OR_RAISE(const auto entry, EntryOf(std::move(row), with_metadata, path));
      Add(entries, entry);
      return Status::OK();
    }));
  }
  return Status::OK();
}

Status ReadWritesUntil(const TableStore& store, const TableConfig& config, const std::string& until,
                       const std::function<bool(const CommitMetadata&)>& is_enough,
                       Entries& entries) {
  Storage& storage = store.storage();
  const std::string folder = store.PathOf(config.archive_folder);
  const auto is_wanted = [&](const Instant& one) { return IsWrite(one) && one.time <= until; };
  if (!config.has_completion_times) {
    return VisitLogBlocks(storage, folder, /*with_metadata=*/true, [&](Entries& block) {
      return std::ranges::none_of(block | std::views::values | std::views::reverse,
                                  [&](const TimelineEntry& entry) {
                                    if (is_wanted(entry.instant)) Add(entries, entry);
                                    return is_wanted(entry.instant) && is_enough(*entry.metadata);
                                  });
    });
  }
  ARROW_ASSIGN_OR_RAISE(const auto manifest, HistoryManifest::Read(storage, folder));
  for (const FileEntry& file : manifest.files | std::views::reverse) {
    if (HistoryManifest::FirstTimeIn(file.name) > until) continue;
    const std::string path = JoinPath(folder, file.name);
    std::map<std::string, HistoryRow, std::greater<>> latest_first;
    ARROW_RETURN_NOT_OK(ReadHistoryFile(storage, path, /*with_content=*/true, [&](HistoryRow row) {
      const std::string time = row.instant.time;
      if (is_wanted(row.instant)) latest_first[time] = std::move(row);
      return Status::OK();
    }));
    for (auto& [time, row] : latest_first) {
      ARROW_ASSIGN_OR_RAISE(const auto entry, EntryOf(std::move(row), true, path));
      Add(entries, entry);
      if (is_enough(*entry.metadata)) return Status::OK();
    }
  }
  return Status::OK();
}

// An archival may merge files between the listing and the reading.
Result<std::vector<TimelineEntry>> ReadWithRetries(const std::function<Status(Entries&)>& read) {
  Entries entries;
  Status status = read(entries);
  for (int retries = 0; status.IsIOError() && retries < 3; ++retries) status = read(entries);
  ARROW_RETURN_NOT_OK(status);
  std::vector<TimelineEntry> sorted;
  for (auto& [key, entry] : entries) sorted.push_back(std::move(entry));
  return sorted;
}

}  // namespace

ArchiveLogs ArchiveLogsAmong(const std::vector<FileEntry>& entries) {
  ArchiveLogs logs;
  for (const FileEntry& file : entries) {
    std::string_view name = file.name;
    int64_t number = 0;
    if (absl::ConsumePrefix(&name, kArchiveLogPrefix) &&
        absl::SimpleAtoi(name.substr(0, name.find('_')), &number))
      logs.emplace(number, file);
  }
  return logs;
}

Status VisitArchiveLog(Storage& storage, const std::string& path,
                       const std::function<bool(const TimelineEntry&, const Json&)>& visit) {
  const auto visit_block = [&](const std::vector<Json>& records) {
    return std::ranges::all_of(records | std::views::reverse, [&](const Json& record) {
      return visit(EntryOfRecord(record, /*with_metadata=*/true), record);
    });
  };
  return VisitBlocksOf(storage, path, visit_block).status();
}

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

std::string HistoryManifest::FirstTimeIn(std::string_view file_name) {
  const std::vector<std::string> parts = absl::StrSplit(file_name, '_');
  return parts.size() == 3 ? parts[0] : "";
}

std::string HistoryManifest::LastTimeIn(std::string_view file_name) {
  const std::vector<std::string> parts = absl::StrSplit(file_name, '_');
  return parts.size() == 3 ? parts[1] : "9";
}

Result<HistoryManifest> HistoryManifest::Read(Storage& storage, const std::string& folder) {
  HistoryManifest manifest;
  // `_version_` is only for Java, since a writer that was paused may set it back.
  ARROW_ASSIGN_OR_RAISE(const auto names, storage.ListNames(folder));
  for (const std::string& name : names) {
    int64_t number = 0;
    if (absl::SimpleAtoi(absl::StripPrefix(name, "manifest_"), &number))
      manifest.version = std::max(manifest.version, number);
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
  return ReadWithRetries(
      [&](Entries& entries) { return ReadEntries(store, config, with_metadata, since, entries); });
}

Result<std::vector<TimelineEntry>> ReadArchivedWritesUntil(
    const TableStore& store, const TableConfig& config, const std::string& until,
    const std::function<bool(const CommitMetadata&)>& is_enough) {
  return ReadWithRetries(
      [&](Entries& entries) { return ReadWritesUntil(store, config, until, is_enough, entries); });
}

}  // namespace cowl
