#include "format/timeline_records.h"

#include <vector>

#include "format/avro_container.h"
#include "format/avro_model.h"

namespace cowl {
namespace {

using namespace model;

Json CommitSchema(bool is_replace) {
  std::vector<Json> stat;
  for (const char* name : {"fileId", "path", "prevCommit", "partitionPath", "baseFile"}) {
    stat.push_back(Optional(name, Text()));
  }
  for (const char* name :
       {"numWrites", "numDeletes", "numUpdateWrites", "numInserts", "totalWriteBytes",
        "totalWriteErrors", "totalLogRecords", "totalLogFiles", "totalUpdatedRecordsCompacted",
        "totalLogBlocks", "totalCorruptLogBlock", "totalRollbackBlocks", "fileSizeInBytes",
        "logOffset", "totalLogFilesCompacted", "totalLogReadTimeMs", "totalLogSizeCompacted",
        "numUpdates"}) {
    stat.push_back(Optional(name, "long"));
  }
  stat.push_back(Optional("cdcStats", MapOf("long")));
  stat.push_back(Optional("logVersion", "int"));
  stat.push_back(Optional("logFiles", Texts()));
  std::vector<Json> fields = {
      Optional("partitionToWriteStats", MapOf(ArrayOf(RecordOf("HoodieWriteStat", stat)))),
      Optional("compacted", "boolean"), Optional("extraMetadata", MapOf(Text())),
      Optional("operationType", Text())};
  if (!is_replace) return RecordOf("HoodieCommitMetadata", fields);
  fields.push_back(Optional("partitionToReplaceFileIds", MapOf(Texts())));
  return RecordOf("HoodieReplaceCommitMetadata", fields);
}

Json ReplaceRequestSchema() {
  const Json slice = RecordOf(
      "HoodieSliceInfo", {Optional("dataFilePath", Text()), Optional("deltaFilePaths", Texts()),
                          Optional("fileId", Text()), Optional("partitionPath", Text()),
                          Optional("bootstrapFilePath", Text()), VersionField()});
  const Json group =
      RecordOf("HoodieClusteringGroup",
               {Optional("slices", ArrayOf(slice)), Optional("metrics", MapOf("double")),
                Defaulted("numOutputFileGroups", "int", 1), VersionField()});
  const Json strategy = RecordOf("HoodieClusteringStrategy",
                                 {Optional("strategyClassName", Text()),
                                  Optional("strategyParams", MapOf(Text())), VersionField()});
  const Json plan =
      RecordOf("HoodieClusteringPlan",
               {Optional("inputGroups", ArrayOf(group)), Optional("strategy", strategy),
                Optional("extraMetadata", MapOf(Text())), VersionField(),
                Optional("preserveHoodieMetadata", "boolean")});
  return RecordOf("HoodieRequestedReplaceMetadata",
                  {Optional("operationType", Text()), Optional("clusteringPlan", plan),
                   Optional("extraMetadata", MapOf(Text())), VersionField()});
}

Json CompactionPlanSchema() {
  const Json operation =
      RecordOf("HoodieCompactionOperation",
               {Optional("baseInstantTime", Text()), Optional("deltaFilePaths", Texts()),
                Optional("dataFilePath", Text()), Optional("fileId", Text()),
                Optional("partitionPath", Text()), Optional("metrics", MapOf("double"))});
  return RecordOf("HoodieCompactionPlan",
                  {Optional("operations", ArrayOf(operation)),
                   Optional("extraMetadata", MapOf(Text())), VersionField()});
}

Json CleanPlanSchema() {
  const Json instant = RecordOf(
      "HoodieActionInstant",
      {Required("timestamp", Text()), Required("action", Text()), Required("state", Text())});
  const Json file = RecordOf("HoodieCleanFileInfo", {Optional("filePath", Text()),
                                                     Optional("isBootstrapBaseFile", "boolean")});
  return RecordOf("HoodieCleanerPlan",
                  {Optional("earliestInstantToRetain", instant),
                   Required("lastCompletedCommitTimestamp", Text()), Required("policy", Text()),
                   Optional("filesToBeDeletedPerPartition", MapOf(Texts())), VersionField(),
                   Optional("filePathsToBeDeletedPerPartition", MapOf(ArrayOf(file))),
                   Optional("partitionsToBeDeleted", Texts())});
}

Json CleanSchema() {
  const Json partition =
      RecordOf("HoodieCleanPartitionMetadata",
               {Required("partitionPath", Text()), Required("policy", Text()),
                Required("deletePathPatterns", Texts()), Required("successDeleteFiles", Texts()),
                Required("failedDeleteFiles", Texts()), Optional("isPartitionDeleted", "boolean")});
  return RecordOf("HoodieCleanMetadata",
                  {Required("startCleanTime", Text()), Required("timeTakenInMillis", "long"),
                   Required("totalFilesDeleted", "int"), Required("earliestCommitToRetain", Text()),
                   Required("lastCompletedCommitTimestamp", Text()),
                   Required("partitionMetadata", MapOf(partition)), VersionField()});
}

Json InstantInfoSchema() {
  return RecordOf("HoodieInstantInfo",
                  {Required("commitTime", Text()), Required("action", Text())});
}

Json RollbackPlanSchema() {
  const Json request =
      RecordOf("HoodieRollbackRequest",
               {Required("partitionPath", Text()), Optional("fileId", Text()),
                Optional("latestBaseInstant", Text()), Required("filesToBeDeleted", Texts()),
                Optional("logBlocksToBeDeleted", MapOf("long"))});
  return RecordOf("HoodieRollbackPlan", {Optional("instantToRollback", InstantInfoSchema()),
                                         Optional("RollbackRequests", ArrayOf(request)),
                                         VersionField(), Optional(kUndoesCommitField, "boolean")});
}

Json RollbackSchema() {
  const Json partition = RecordOf(
      "HoodieRollbackPartitionMetadata",
      {Required("partitionPath", Text()), Required("successDeleteFiles", Texts()),
       Required("failedDeleteFiles", Texts()), Optional("rollbackLogFiles", MapOf("long"))});
  return RecordOf("HoodieRollbackMetadata",
                  {Required("startRollbackTime", Text()), Required("timeTakenInMillis", "long"),
                   Required("totalFilesDeleted", "int"), Required("commitsRollback", Texts()),
                   Required("partitionMetadata", MapOf(partition)), VersionField(),
                   Required("instantsRollback", ArrayOf(InstantInfoSchema()))});
}

Json RestorePlanSchema() {
  return RecordOf("HoodieRestorePlan",
                  {Required("instantsToRollback", ArrayOf(InstantInfoSchema())), VersionField(),
                   Optional("savepointToRestoreTimestamp", Text())});
}

Json RestoreSchema() {
  return RecordOf("HoodieRestoreMetadata",
                  {Required("startRestoreTime", Text()), Required("timeTakenInMillis", "long"),
                   Required("instantsToRollback", Texts()),
                   Required("hoodieRestoreMetadata", MapOf(ArrayOf(RollbackSchema()))),
                   VersionField(), Required("restoreInstantInfo", ArrayOf(InstantInfoSchema()))});
}

Json SavepointSchema() {
  const Json partition =
      RecordOf("HoodieSavepointPartitionMetadata",
               {Required("partitionPath", Text()), Required("savepointDataFile", Texts())});
  return RecordOf("HoodieSavepointMetadata",
                  {Required("savepointedBy", Text()), Required("savepointedAt", "long"),
                   Required("comments", Text()), Required("partitionMetadata", MapOf(partition)),
                   VersionField()});
}

// Java reads these as generic records, so each field that it may ask for is here.
Json ArchiveEntrySchema() {
  return RecordOf(
      "HoodieArchivedMetaEntry",
      {Optional("hoodieCommitMetadata", CommitSchema(false)),
       Optional("hoodieCleanMetadata", CleanSchema()),
       Optional("hoodieRollbackMetadata", RollbackSchema()),
       Optional("hoodieSavePointMetadata", SavepointSchema()), Optional("commitTime", Text()),
       Optional("actionType", Text()), VersionField(),
       Optional("hoodieCompactionPlan", CompactionPlanSchema()),
       Optional("hoodieCleanerPlan", CleanPlanSchema()), Optional("actionState", Text()),
       Optional("hoodieReplaceCommitMetadata", CommitSchema(true)),
       Optional("hoodieRequestedReplaceMetadata", ReplaceRequestSchema()),
       Optional("HoodieInflightReplaceMetadata", CommitSchema(false)),
       Optional("hoodieIndexCommitMetadata",
                RecordOf("HoodieIndexCommitMetadata", {VersionField()})),
       Optional("stateTransitionTime", Text())});
}

}  // namespace

const std::string& SchemaOf(TimelineRecord record) {
  static const std::vector<std::string> schemas = [] {
    std::vector<std::string> texts;
    // In the order of TimelineRecord.
    for (const Json& schema :
         {CommitSchema(false), CommitSchema(true), ReplaceRequestSchema(), CompactionPlanSchema(),
          CleanPlanSchema(), CleanSchema(), RollbackPlanSchema(), RollbackSchema(),
          RestorePlanSchema(), RestoreSchema(), SavepointSchema(), ArchiveEntrySchema()}) {
      texts.push_back(SchemaText(schema));
    }
    return texts;
  }();
  return schemas[static_cast<size_t>(record)];
}

Result<std::string> EncodeRecord(TimelineRecord record, const Json& value) {
  return WriteAvroContainer(SchemaOf(record), {&value, 1});
}

}  // namespace cowl
