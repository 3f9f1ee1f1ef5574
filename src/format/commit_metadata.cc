#include "format/commit_metadata.h"

#include "format/avro_container.h"
#include "format/timeline_records.h"

namespace cowl {
namespace {

Json ToJson(const WriteStat& stat) {
  const std::string folder = stat.partition.empty() ? "" : stat.partition + "/";
  Json json = {{"fileId", stat.file_id},
               {"path", folder + stat.file_name},
               {"prevCommit", stat.previous_commit},
               {"partitionPath", stat.partition},
               {"numWrites", stat.rows},
               {"numInserts", stat.inserts},
               {"numUpdateWrites", stat.updates},
               {"numDeletes", stat.deletes},
               {"totalWriteBytes", stat.bytes},
               {"fileSizeInBytes", stat.file_size}};
  for (const char* unused :
       {"totalWriteErrors", "totalLogRecords", "totalUpdatedRecordsCompacted", "totalLogBlocks",
        "totalCorruptLogBlock", "totalRollbackBlocks", "totalLogFilesCompacted",
        "totalLogSizeCompacted", "totalLogReadTimeMs"}) {
    json[unused] = 0;
  }
  if (!stat.change_log.empty()) json["cdcStats"][folder + stat.change_log] = stat.change_log_size;
  if (stat.log_version > 0) {
    json["logVersion"] = stat.log_version;
    json["logOffset"] = stat.log_offset;
    json["logFiles"] = stat.earlier_logs;
    json["logFiles"].push_back(stat.file_name);
    json["baseFile"] = stat.base_file;
  }
  return json;
}

WriteStat StatFromJson(const std::string& partition, const Json& json) {
  const std::string path = TextOf(Member(json, "path"));
  return {.partition = partition,
          .file_id = TextOf(Member(json, "fileId")),
          .file_name = path.substr(path.rfind('/') + 1),
          .previous_commit = TextOf(Member(json, "prevCommit")),
          .rows = IntegerOf(Member(json, "numWrites")),
          .inserts = IntegerOf(Member(json, "numInserts")),
          .updates = IntegerOf(Member(json, "numUpdateWrites")),
          .deletes = IntegerOf(Member(json, "numDeletes")),
          .bytes = IntegerOf(Member(json, "totalWriteBytes")),
          .file_size = IntegerOf(Member(json, "fileSizeInBytes")),
          .log_version = static_cast<int>(IntegerOf(Member(json, "logVersion"))),
          .log_offset = IntegerOf(Member(json, "logOffset")),
          .base_file = TextOf(Member(json, "baseFile"))};
}

}  // namespace

std::string CommitMetadata::CompletionOf(const Instant& instant) const {
  return instant.completion_time.empty() ? GetOr(extra, kCompletedAfter) : instant.completion_time;
}

CommitMetadata CommitMetadata::FromJson(const Json& json) {
  CommitMetadata commit;
  commit.operation = TextOf(Member(json, "operationType"));
  for (const auto& [partition, stats] : Member(json, "partitionToWriteStats").items()) {
    for (const Json& stat : stats) commit.stats.push_back(StatFromJson(partition, stat));
  }
  for (const auto& [key, value] : Member(json, "extraMetadata").items()) {
    commit.extra[key] = TextOf(value);
  }
  for (const auto& [partition, ids] : Member(json, "partitionToReplaceFileIds").items()) {
    for (const Json& id : ids) commit.replaced[partition].push_back(TextOf(id));
  }
  return commit;
}

Result<CommitMetadata> CommitMetadata::Parse(std::string_view content) {
  if (content.empty()) return CommitMetadata();
  ARROW_ASSIGN_OR_RAISE(const Json json, IsAvroContainer(content) ? ReadAvroContainer(content)
                                                                  : ParseSealedJson(content));
  if (!json.is_object()) return Status::Invalid("it does not hold a commit");
  return FromJson(json);
}

Result<std::string> CommitMetadata::Serialize(bool as_avro, bool is_replace) const {
  Json json = {{"partitionToWriteStats", Json::object()},
               {"compacted", operation == "COMPACT"},
               {"extraMetadata", extra},
               {"operationType", operation}};
  for (const WriteStat& stat : stats) {
    json["partitionToWriteStats"][stat.partition].push_back(ToJson(stat));
  }
  if (is_replace) json["partitionToReplaceFileIds"] = replaced;
  if (!as_avro) return ToSealedText(json);
  return EncodeRecord(is_replace ? TimelineRecord::kReplaceCommit : TimelineRecord::kCommit, json);
}

}  // namespace cowl
