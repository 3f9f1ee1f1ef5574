#include "format/commit_metadata.h"

#include "format/avro_container.h"

namespace cowl {
namespace {

constexpr const char* kNamespace = "org.apache.hudi.avro.model";

// Without the property, Java reads the value as a Utf8 and fails to cast it.
Json JavaString() { return {{"type", "string"}, {"avro.java.string", "String"}}; }
Json ArrayOf(const Json& items) { return {{"type", "array"}, {"items", items}}; }
Json MapOf(const Json& values) {
  return {{"type", "map"}, {"values", values}, {"avro.java.string", "String"}};
}

Json Optional(const char* name, const Json& type) {
  return {{"name", name}, {"type", Json::array({"null", type})}, {"default", nullptr}};
}

Json Record(const char* name, const std::vector<Json>& fields) {
  return {{"type", "record"}, {"name", name}, {"namespace", kNamespace}, {"fields", fields}};
}

// Java fills in the fields left out here from their defaults.
std::string CommitSchema(bool is_replace) {
  std::vector<Json> stat;
  for (const char* name : {"fileId", "path", "prevCommit", "partitionPath", "baseFile"}) {
    stat.push_back(Optional(name, JavaString()));
  }
  for (const char* name :
       {"numWrites", "numDeletes", "numUpdateWrites", "numInserts", "totalWriteBytes",
        "totalWriteErrors", "totalLogRecords", "totalLogFiles", "totalUpdatedRecordsCompacted",
        "totalLogBlocks", "totalCorruptLogBlock", "totalRollbackBlocks", "fileSizeInBytes",
        "logOffset", "totalLogFilesCompacted", "totalLogReadTimeMs", "totalLogSizeCompacted",
        "numUpdates"}) {
    stat.push_back(Optional(name, "long"));
  }
  stat.push_back(Optional("logVersion", "int"));
  stat.push_back(Optional("logFiles", ArrayOf(JavaString())));
  std::vector<Json> fields = {
      Optional("partitionToWriteStats", MapOf(ArrayOf(Record("HoodieWriteStat", stat)))),
      Optional("compacted", "boolean"), Optional("extraMetadata", MapOf(JavaString())),
      Optional("operationType", JavaString())};
  if (!is_replace) return ToText(Record("HoodieCommitMetadata", fields));
  fields.push_back(Optional("partitionToReplaceFileIds", MapOf(ArrayOf(JavaString()))));
  return ToText(Record("HoodieReplaceCommitMetadata", fields));
}

Json ToJson(const WriteStat& stat) {
  Json json = {
      {"fileId", stat.file_id},
      {"path", stat.partition.empty() ? stat.file_name : stat.partition + "/" + stat.file_name},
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
  if (stat.log_version > 0) {
    json["logVersion"] = stat.log_version;
    json["logOffset"] = stat.log_offset;
    json["logFiles"] = Json::array({stat.file_name});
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
          .log_offset = IntegerOf(Member(json, "logOffset"))};
}

}  // namespace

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
  ARROW_ASSIGN_OR_RAISE(const Json json,
                        IsAvroContainer(content) ? ReadAvroContainer(content) : ParseJson(content));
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
  if (!as_avro) return ToText(json);
  return WriteAvroContainer(CommitSchema(is_replace), json);
}

Result<std::string> EmptyReplaceRequest() {
  const Json schema =
      Record("HoodieRequestedReplaceMetadata", {Optional("operationType", JavaString())});
  return WriteAvroContainer(ToText(schema), Json::object());
}

}  // namespace cowl
