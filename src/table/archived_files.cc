#include "table/archived_files.h"

#include <arrow/util/compression.h>

#include "base/bytes.h"
#include "base/checksum.h"
#include "format/file_names.h"

namespace cowl {
namespace {

constexpr int kArchivedFilesFormat = 1;

// A checksum, the text's size, and the text under Zstandard.
Result<std::string> PackRecord(const std::string& text) {
  ARROW_ASSIGN_OR_RAISE(const auto codec, arrow::util::Codec::Create(arrow::Compression::ZSTD));
  const auto* input = reinterpret_cast<const uint8_t*>(text.data());
  std::vector<uint8_t> packed(codec->MaxCompressedLen(std::ssize(text), input));
  ARROW_ASSIGN_OR_RAISE(const int64_t size, codec->Compress(std::ssize(text), input,
                                                            std::ssize(packed), packed.data()));
  std::string content = ChecksumDigits(0);
  PutVarint(content, text.size());
  content.append(packed.begin(), packed.begin() + size);
  Seal(content, 0);
  return content;
}

Result<Json> UnpackRecord(std::string_view content) {
  if (!IsSealed(content, 0))
    return Status::Invalid("its checksum is wrong; the next archival makes it again");
  ByteReader in(content.substr(kChecksumDigits));
  std::string text(in.Varint(), '\0');
  const std::string_view packed = in.Take(in.remaining());
  ARROW_ASSIGN_OR_RAISE(const auto codec, arrow::util::Codec::Create(arrow::Compression::ZSTD));
  ARROW_RETURN_NOT_OK(codec->Decompress(std::ssize(packed),
                                        reinterpret_cast<const uint8_t*>(packed.data()),
                                        std::ssize(text), reinterpret_cast<uint8_t*>(text.data())));
  return ParseJson(text);
}

}  // namespace

Result<ArchivedFiles> ArchivedFiles::Read(const TableStore& store, const std::string& first_write) {
  const std::string path = store.PathOf(kArchivedFilesFile);
  ARROW_ASSIGN_OR_RAISE(const auto content, store.storage().ReadIfPresent(path));
  const auto parse = [&]() -> Result<ArchivedFiles> {
    ArchivedFiles record;
    if (!content) return record;
    ARROW_ASSIGN_OR_RAISE(const Json json, UnpackRecord(*content));
    if (json.at("format") != kArchivedFilesFormat || TextOf(json.at("until")) < first_write)
      return record;
    record.until = TextOf(json.at("until"));
    record.undone = json.at("undone").get<std::set<std::string>>();
    for (const auto& [partition, groups] : json.at("partitions").items()) {
      for (const auto& [id, files] : groups.items()) {
        Group& group = record.groups[partition][id];
        if (files.is_string()) {
          group.replaced_at = TextOf(files);
          continue;
        }
        for (const Json& file : files) {
          group.files.push_back({TextOf(file.at(0)),
                                 {.file_name = TextOf(file.at(1)),
                                  .bytes = IntegerOf(file.at(4)),
                                  .file_size = IntegerOf(file.at(2)),
                                  .log_offset = IntegerOf(file.at(3))}});
        }
      }
    }
    return record;
  };
  return At(Catching(parse), path);
}

Status ArchivedFiles::Write(const TableStore& store) const {
  Json json = {{"format", kArchivedFilesFormat},
               {"until", until},
               {"undone", undone},
               {"partitions", Json::object()}};
  for (const auto& [partition, by_id] : groups) {
    for (const auto& [id, group] : by_id) {
      Json& entry = json["partitions"][partition][id];
      if (group.files.empty()) entry = group.replaced_at;
      for (const auto& [time, stat] : group.files)
        entry.push_back({time, stat.file_name, stat.file_size, stat.log_offset, stat.bytes});
    }
  }
  ARROW_ASSIGN_OR_RAISE(const std::string content, PackRecord(ToText(json)));
  return store.storage().Replace(store.PathOf(kArchivedFilesFile), content);
}

void ArchivedFiles::Add(const std::string& time, const WriteStat& stat) {
  const std::optional<DataFileName> name = DataFileName::Parse(stat.file_name);
  if (!name) return;
  Group& group = groups[stat.partition][stat.file_id];
  group.replaced_at.clear();
  std::erase_if(group.files, [&](const File& file) {
    if (file.stat.file_name == stat.file_name) return file.stat.log_offset == stat.log_offset;
    const DataFileName other = *DataFileName::Parse(file.stat.file_name);
    return !name->is_log() &&
           (other.instant < name->instant || (other.instant == name->instant && !other.is_log()));
  });
  group.files.push_back({time,
                         {.file_name = stat.file_name,
                          .bytes = stat.bytes,
                          .file_size = stat.file_size,
                          .log_offset = stat.log_offset}});
}

void ArchivedFiles::Apply(const TimelineEntry& commit) {
  for (const auto& [partition, ids] : commit.metadata->replaced) {
    for (const std::string& id : ids) groups[partition][id] = {{}, commit.instant.time};
  }
  for (const WriteStat& stat : commit.metadata->stats) Add(commit.instant.time, stat);
}

const ArchivedFiles::Group* ArchivedFiles::Find(const GroupId& group) const {
  const auto partition = groups.find(group.first);
  if (partition == groups.end()) return nullptr;
  const auto found = partition->second.find(group.second);
  return found == partition->second.end() ? nullptr : &found->second;
}

}  // namespace cowl
