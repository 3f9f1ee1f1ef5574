#include "table/archive_writer.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <parquet/arrow/writer.h>

#include "format/avro_container.h"
#include "format/log_block.h"
#include "format/timeline_records.h"

namespace cowl {
namespace {

// The write token of a pruned log.
constexpr std::string_view kPrunedToken = "_9-0-1";
// The end of a pruned file's name. Its level is the highest that Java can parse.
constexpr std::string_view kPrunedSuffix = "_9.parquet";

using HistoryRows = std::map<std::pair<std::string, std::string>, HistoryRow>;

Result<BufferPtr> EncodeHistory(const HistoryRows& rows) {
  using arrow::field;
  const SchemaPtr schema =
      arrow::schema({field("instantTime", arrow::utf8()), field("completionTime", arrow::utf8()),
                     field("action", arrow::utf8()), field("metadata", arrow::binary()),
                     field("plan", arrow::binary()), field("version", arrow::int32())});
  ARROW_ASSIGN_OR_RAISE(auto builder,
                        arrow::RecordBatchBuilder::Make(schema, arrow::default_memory_pool()));
  for (const auto& [identity, row] : rows) {
    int column = 0;
    for (const std::string* text : {&row.instant.time, &row.instant.completion_time,
                                    &row.instant.action, &row.metadata, &row.plan}) {
      auto& cells = *builder->GetFieldAs<arrow::BinaryBuilder>(column++);
      ARROW_RETURN_NOT_OK(text->empty() ? cells.AppendNull() : cells.Append(*text));
    }
    ARROW_RETURN_NOT_OK(builder->GetFieldAs<arrow::Int32Builder>(column)->Append(1));
  }
  ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, builder->Flush());
  ARROW_ASSIGN_OR_RAISE(const auto table, arrow::Table::FromRecordBatches({batch}));
  ARROW_ASSIGN_OR_RAISE(auto sink, arrow::io::BufferOutputStream::Create());
  parquet::WriterProperties::Builder properties;
  properties.compression(arrow::Compression::ZSTD)->disable_dictionary()->enable_page_checksum();
  properties.disable_statistics("metadata")->disable_statistics("plan");
  ARROW_RETURN_NOT_OK(parquet::arrow::WriteTable(*table, arrow::default_memory_pool(), sink,
                                                 batch->num_rows(), properties.build()));
  return sink->Finish();
}

// A manifest's or a log's number decides between two writers that both take the lock for theirs.
Status PutNumbered(Storage& storage, const std::string& path, std::string_view content) {
  ARROW_ASSIGN_OR_RAISE(const bool created, storage.CreateIfAbsent(path, content));
  return created ? Status::OK() : CommitConflict("another writer made " + path + "; run it again");
}

// A reader may still be using the files of the manifest before.
Status DropOldHistory(Storage& storage, const std::string& folder, const HistoryManifest& before,
                      const std::vector<std::string>& names, const std::string& added) {
  for (const std::string& name : names) {
    int64_t version = 0;
    const bool old_manifest = absl::SimpleAtoi(absl::StripPrefix(name, "manifest_"), &version) &&
                              version < before.version;
    const bool unused = name.ends_with(".parquet") && name != added &&
                        std::ranges::count(before.files, name, &FileEntry::name) == 0;
    if (old_manifest || unused || IsDraftName(name)) {
      ARROW_RETURN_NOT_OK(storage.Delete(JoinPath(folder, name)));
    }
  }
  return Status::OK();
}

Status PutManifest(Storage& storage, const std::string& folder, const HistoryManifest& before,
                   const std::vector<FileEntry>& files, const std::string& added) {
  Json manifest;
  for (const FileEntry& file : files) {
    manifest["files"].push_back({{"fileName", file.name}, {"fileLen", file.size}});
  }
  const std::string version = std::to_string(before.version + 1);
  // Listed first, so that none of them is a later writer's.
  ARROW_ASSIGN_OR_RAISE(const auto names, storage.ListNames(folder));
  ARROW_RETURN_NOT_OK(PutNumbered(storage, folder + "/manifest_" + version, ToText(manifest)));
  // Hadoop's checksum of the old content would fail Java's read.
  ARROW_RETURN_NOT_OK(storage.Delete(folder + "/._version_.crc"));
  ARROW_RETURN_NOT_OK(storage.Replace(folder + "/_version_", version));
  return DropOldHistory(storage, folder, before, names, added);
}

Result<std::string> EncodeArchiveBlock(const std::vector<Json>& records) {
  const std::string& schema = SchemaOf(TimelineRecord::kArchiveEntry);
  ARROW_ASSIGN_OR_RAISE(const AvroTypePtr type, ParseAvroSchema(schema));
  std::vector<std::string> encoded;
  for (const Json& record : records) {
    ARROW_ASSIGN_OR_RAISE(encoded.emplace_back(), EncodeAvroValue(*type, record));
  }
  return EncodeLogBlock(LogBlock::kAvro, {{LogBlock::kSchema, schema}}, EncodeAvroBlock(encoded));
}

}  // namespace

bool IsPrunedArchiveLog(const FileEntry& file) { return file.name.ends_with(kPrunedToken); }

Status ReplaceArchiveLogs(Storage& storage, const std::string& folder, const ArchiveLogs& replaced,
                          const std::vector<Json>& records) {
  ARROW_ASSIGN_OR_RAISE(const std::string content, EncodeArchiveBlock(records));
  const std::string name = absl::StrCat(kArchiveLogPrefix, replaced.begin()->first, kPrunedToken);
  ARROW_RETURN_NOT_OK(storage.Replace(JoinPath(folder, name), content));
  for (const auto& [number, file] : replaced) {
    if (file.name != name) ARROW_RETURN_NOT_OK(storage.Delete(JoinPath(folder, file.name)));
  }
  return Status::OK();
}

Status AppendArchiveLog(Storage& storage, const std::string& folder,
                        const std::vector<Json>& records) {
  ARROW_ASSIGN_OR_RAISE(std::string content, EncodeArchiveBlock(records));
  ARROW_ASSIGN_OR_RAISE(const auto listing, storage.List(folder));
  const ArchiveLogs newest_first = ArchiveLogsAmong(listing);
  std::vector<std::string> obsolete;
  for (const FileEntry& file : listing) {
    if (IsDraftName(file.name)) obsolete.push_back(file.name);
  }
  for (const auto& [number, file] : newest_first) {
    if (file.size > std::min<int64_t>(content.size() * 3 / 2, kFullArchiveLogBytes)) break;
    ARROW_ASSIGN_OR_RAISE(const std::string older, storage.Read(JoinPath(folder, file.name)));
    ARROW_ASSIGN_OR_RAISE(const bool whole, IsWholeLogFile(older));
    if (!whole) break;
    content.insert(0, older);
    obsolete.push_back(file.name);
  }
  const int64_t number = newest_first.empty() ? 1 : newest_first.begin()->first + 1;
  ARROW_RETURN_NOT_OK(PutNumbered(
      storage, absl::StrCat(folder, "/", kArchiveLogPrefix, number, "_1-0-1"), content));
  for (const std::string& name : obsolete) {
    ARROW_RETURN_NOT_OK(storage.Delete(JoinPath(folder, name)));
  }
  return Status::OK();
}

Status AppendHistory(Storage& storage, const std::string& folder, std::vector<HistoryRow> rows) {
  if (rows.empty()) return Status::OK();
  HistoryRows merged;
  const auto add = [&](HistoryRow row) {
    const std::pair identity(row.instant.time, row.instant.action);
    merged[identity] = std::move(row);
    return Status::OK();
  };
  for (HistoryRow& row : rows) ARROW_RETURN_NOT_OK(add(std::move(row)));
  ARROW_ASSIGN_OR_RAISE(const HistoryManifest before, HistoryManifest::Read(storage, folder));
  std::vector<FileEntry> files = before.files;
  ARROW_ASSIGN_OR_RAISE(BufferPtr content, EncodeHistory(merged));
  const std::string first = merged.begin()->first.first;
  for (int64_t bytes = content->size(); !files.empty(); files.pop_back()) {
    const FileEntry& last = files.back();
    const bool overlaps = HistoryManifest::LastTimeIn(last.name) >= first;
    if (!overlaps &&
        (last.size > std::min(bytes * 3 / 2, kFullHistoryBytes) || IsPrunedHistory(last)))
      break;
    ARROW_RETURN_NOT_OK(ReadHistoryFile(storage, JoinPath(folder, last.name), true, add));
    bytes += last.size;
  }
  if (files.size() < before.files.size()) {
    ARROW_ASSIGN_OR_RAISE(content, EncodeHistory(merged));
  }
  // Java merges the files of a level when there are ten.
  size_t level = std::to_string(merged.size() / 10).size() - 1;
  std::string name;
  do {
    name = absl::StrCat(merged.begin()->first.first, "_", merged.rbegin()->first.first, "_",
                        level++ % 10, ".parquet");
  } while (std::ranges::count(before.files, name, &FileEntry::name) > 0);
  ARROW_RETURN_NOT_OK(storage.Replace(JoinPath(folder, name), std::string_view(*content)));
  files.push_back({name, content->size()});

  return PutManifest(storage, folder, before, files, name);
}

Status ReplaceHistory(Storage& storage, const std::string& folder, const HistoryManifest& before,
                      std::span<const FileEntry> replaced, std::vector<HistoryRow> rows) {
  std::vector<FileEntry> files = before.files;
  std::erase_if(files, [&](const FileEntry& file) {
    return std::ranges::count(replaced, file.name, &FileEntry::name) > 0;
  });
  HistoryRows sorted;
  for (HistoryRow& row : rows) {
    const std::pair identity(row.instant.time, row.instant.action);
    sorted[identity] = std::move(row);
  }
  if (sorted.empty()) return PutManifest(storage, folder, before, files, "");
  // The name spans all that it replaces, and so is never that of a file which is in use.
  const std::string name =
      absl::StrCat(HistoryManifest::FirstTimeIn(replaced.front().name), "_",
                   HistoryManifest::LastTimeIn(replaced.back().name), kPrunedSuffix);
  ARROW_ASSIGN_OR_RAISE(const BufferPtr content, EncodeHistory(sorted));
  ARROW_RETURN_NOT_OK(storage.Replace(JoinPath(folder, name), std::string_view(*content)));
  files.push_back({name, content->size()});
  return PutManifest(storage, folder, before, files, name);
}

bool IsPrunedHistory(const FileEntry& file) { return file.name.ends_with(kPrunedSuffix); }

}  // namespace cowl
