#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/context.h"
#include "cowl/table.h"
#include "format/properties.h"

namespace cowl {

namespace option {
constexpr const char* kName = "hoodie.table.name";
constexpr const char* kDatabase = "hoodie.database.name";
constexpr const char* kType = "hoodie.table.type";
constexpr const char* kVersion = "hoodie.table.version";
constexpr const char* kTimelineZone = "hoodie.table.timeline.timezone";
constexpr const char* kKey = "hoodie.table.recordkey.fields";
constexpr const char* kOrdering = "hoodie.table.ordering.fields";
constexpr const char* kPartition = "hoodie.table.partition.fields";
constexpr const char* kMergeMode = "hoodie.record.merge.mode";
constexpr const char* kPayload = "hoodie.compaction.payload.class";
constexpr const char* kKeyGenerator = "hoodie.table.keygenerator.type";
constexpr const char* kBareComplexKey = "hoodie.write.complex.keygen.new.encoding";
constexpr const char* kHiveStyle = "hoodie.datasource.write.hive_style_partitioning";
constexpr const char* kUrlEncode = "hoodie.datasource.write.partitionpath.urlencode";
constexpr const char* kTimeType = "hoodie.keygen.timebased.timestamp.type";
constexpr const char* kTimeUnit = "hoodie.keygen.timebased.timestamp.scalar.time.unit";
constexpr const char* kTimeInput = "hoodie.keygen.timebased.input.dateformat";
constexpr const char* kTimeOutput = "hoodie.keygen.timebased.output.dateformat";
constexpr const char* kTimeZone = "hoodie.keygen.timebased.timezone";
constexpr const char* kTimeInputZone = "hoodie.keygen.timebased.input.timezone";
constexpr const char* kTimeOutputZone = "hoodie.keygen.timebased.output.timezone";
constexpr const char* kIndex = "hoodie.index.type";
constexpr const char* kBuckets = "hoodie.bucket.index.num.buckets";
constexpr const char* kBucketFields = "hoodie.bucket.index.hash.field";
constexpr const char* kMaxFileSize = "hoodie.parquet.max.file.size";
constexpr const char* kSmallFileLimit = "hoodie.parquet.small.file.limit";
constexpr const char* kCodec = "hoodie.parquet.compression.codec";
constexpr const char* kLogFormat = "hoodie.logfile.data.block.format";
constexpr const char* kDuplicates = "hoodie.datasource.insert.dup.policy";
constexpr const char* kInsertMode = "hoodie.sql.insert.mode";
constexpr const char* kNullForMissing = "hoodie.write.set.null.for.missing.columns";

constexpr const char* kCompactInline = "hoodie.compact.inline";
constexpr const char* kCompactAsync = "compaction.async.enabled";
constexpr const char* kCompactSchedule = "compaction.schedule.enabled";
constexpr const char* kCompactTrigger = "hoodie.compact.inline.trigger.strategy";
constexpr const char* kCompactCommits = "hoodie.compact.inline.max.delta.commits";
constexpr const char* kCompactSeconds = "hoodie.compact.inline.max.delta.seconds";
constexpr const char* kAutoClean = "hoodie.clean.automatic";
constexpr const char* kCleanPolicy = "hoodie.clean.policy";
constexpr const char* kRetainCommits = "hoodie.clean.commits.retained";
constexpr const char* kRetainVersions = "hoodie.clean.fileversions.retained";
constexpr const char* kDropsPartition = "hoodie.datasource.write.drop.partition.columns";
constexpr const char* kMostLogAge = "cowl.compaction.max-log-age";
constexpr const char* kIceberg = "cowl.iceberg.enabled";
constexpr const char* kIcebergInterval = "cowl.iceberg.interval";
constexpr const char* kPartialMode = "hoodie.table.partial.update.mode";
constexpr const char* kPartialPayload = "PartialUpdateAvroPayload";
constexpr const char* kNonDefaultsPayload = "OverwriteNonDefaultsWithLatestAvroPayload";
constexpr const char* kRetainHours = "hoodie.clean.hours.retained";
constexpr const char* kAutoArchive = "hoodie.archive.automatic";
constexpr const char* kKeepMin = "hoodie.keep.min.commits";
constexpr const char* kKeepMax = "hoodie.keep.max.commits";
constexpr const char* kClusterInline = "hoodie.clustering.inline";
constexpr const char* kClusterCommits = "hoodie.clustering.inline.max.commits";
constexpr const char* kClusterSort = "hoodie.clustering.plan.strategy.sort.columns";
constexpr const char* kClusterSmallLimit = "hoodie.clustering.plan.strategy.small.file.limit";
constexpr const char* kMetadata = "hoodie.metadata.enable";
constexpr const char* kColumnStats = "hoodie.metadata.index.column.stats.enable";
constexpr const char* kPartitionStats = "hoodie.metadata.index.partition.stats.enable";
constexpr const char* kRecordIndexOn = "hoodie.metadata.record.index.enable";
constexpr const char* kRecordIndexGroups = "hoodie.metadata.record.index.min.filegroup.count";
constexpr const char* kMetadataCompactCommits = "hoodie.metadata.compact.max.delta.commits";
constexpr const char* kLockPath = "hoodie.write.lock.filesystem.path";
constexpr const char* kLockExpiry = "hoodie.write.lock.filesystem.expire";
constexpr const char* kLockWait = "hoodie.write.lock.wait_time_ms";
constexpr const char* kConflictRetries = "hoodie.write.num.retries.on.conflict.failures";

constexpr const char* kSync = "hoodie.datasource.hive_sync.enable";
constexpr const char* kSyncUris = "hoodie.datasource.hive_sync.metastore.uris";
constexpr const char* kSyncConfFolder = "hive_sync.conf.dir";
constexpr const char* kSyncDatabase = "hoodie.datasource.hive_sync.database";
constexpr const char* kSyncTable = "hoodie.datasource.hive_sync.table";
constexpr const char* kSyncCreatesDatabase = "hoodie.datasource.hive_sync.auto_create_database";
constexpr const char* kSyncStrategy = "hoodie.datasource.hive_sync.table.strategy";
constexpr const char* kSyncSkipsSuffix = "hoodie.datasource.hive_sync.skip_ro_suffix";
constexpr const char* kSyncBareName = "hoodie.meta.sync.sync_snapshot_with_table_name";
constexpr const char* kSyncPartition = "hoodie.datasource.hive_sync.partition_fields";
constexpr const char* kSyncExtractor = "hoodie.datasource.hive_sync.partition_extractor_class";
constexpr const char* kSyncTimestamps = "hoodie.datasource.hive_sync.support_timestamp";
constexpr const char* kSyncOmitsMeta = "hoodie.datasource.hive_sync.omit_metadata_fields";
constexpr const char* kSyncForSpark = "hoodie.datasource.hive_sync.sync_as_datasource";
constexpr const char* kSyncTableProperties = "hoodie.datasource.hive_sync.table_properties";
constexpr const char* kSyncSerdeProperties = "hoodie.datasource.hive_sync.serde_properties";

// For SQL.
constexpr const char* kWriteOperation = "hoodie.datasource.write.operation";
constexpr const char* kBulkInserts = "hoodie.sql.bulk.insert.enable";
constexpr const char* kOverwriteMode = "hoodie.datasource.overwrite.mode";
constexpr const char* kRateLimit = "write.rate.limit";
constexpr const char* kGlobalIndex = "index.global.enabled";
constexpr const char* kQueryType = "hoodie.datasource.query.type";
constexpr const char* kAsOf = "as.of.instant";
constexpr const char* kBeginAfter = "hoodie.datasource.read.begin.instanttime";
constexpr const char* kBeginAt = "read.start-commit";
constexpr const char* kEndAt = "hoodie.datasource.read.end.instanttime";
constexpr const char* kStreaming = "read.streaming.enabled";
constexpr const char* kCheckInterval = "read.streaming.check-interval";
constexpr const char* kChangelog = "changelog.enabled";
constexpr const char* kCommitInterval = "execution.checkpointing.interval";
constexpr const char* kRejectPath = "cowl.reject.path";
constexpr const char* kDialect = "cowl.dialect";
constexpr const char* kStreamMeaning = "cowl.stream.meaning";
constexpr const char* kTimeParser = "spark.sql.legacy.timeParserPolicy";
constexpr const char* kPlainBackslashes = "spark.sql.parser.escapedStringLiterals";
constexpr const char* kNotNullEnforcer = "table.exec.sink.not-null-enforcer";
constexpr const char* kLengthEnforcer = "table.exec.sink.type-length-enforcer";
constexpr const char* kSessionZone = "spark.sql.session.timeZone";
constexpr const char* kRuntimeMode = "execution.runtime-mode";
constexpr const char* kWarehouse = "spark.sql.warehouse.dir";
constexpr const char* kFileFormat = "format";
constexpr const char* kCsvDelimiter = "csv.field-delimiter";
constexpr const char* kCsvNull = "csv.null-literal";
constexpr const char* kCsvHeader = "header";
constexpr const char* kCsvQuote = "csv.quote-character";
constexpr const char* kCsvNoQuote = "csv.disable-quote-character";
constexpr const char* kCsvEscape = "csv.escape-character";
constexpr const char* kFileEncoding = "encoding";
constexpr const char* kHiveText = "hive-text";
constexpr const char* kItemDelimiter = "collection.delim";
constexpr const char* kMapKeyDelimiter = "mapkey.delim";
constexpr const char* kSkippedLines = "skip.header.line.count";
constexpr const char* kMonitorInterval = "source.monitor-interval";
constexpr const char* kSourceFolder = "hoodie.streamer.source.dfs.root";
constexpr const char* kEvolves = "cowl.stream.evolves";
constexpr const char* kDmsPayload = "AWSDmsAvroPayload";
constexpr const char* kGeneratedRows = "number-of-rows";
constexpr const char* kGeneratedRate = "rows-per-second";
constexpr const char* kJdbcUrl = "url";
constexpr const char* kStateTtl = "table.exec.state.ttl";
constexpr const char* kIdleSources = "table.exec.source.idle-timeout";
constexpr const char* kIdlePartitions = "scan.watermark.idle-timeout";

// For Kafka.
constexpr const char* kTopic = "topic";
constexpr const char* kTopicPattern = "topic-pattern";
constexpr const char* kStartMode = "scan.startup.mode";
constexpr const char* kStartOffsets = "scan.startup.specific-offsets";
constexpr const char* kStartTime = "scan.startup.timestamp-millis";
constexpr const char* kSparkStart = "startingOffsets";
constexpr const char* kBoundedMode = "scan.bounded.mode";
constexpr const char* kDiscoveryInterval = "scan.topic-partition-discovery.interval";
constexpr const char* kFailOnDataLoss = "failOnDataLoss";
constexpr const char* kMostPerCommit = "maxOffsetsPerTrigger";
constexpr const char* kValueFormat = "value.format";
constexpr const char* kValueFields = "value.fields-include";
constexpr const char* kKeyFormat = "key.format";
constexpr const char* kKeyFields = "key.fields";
constexpr const char* kKeyPrefix = "key.fields-prefix";
constexpr const char* kTargetSchemaFile = "hoodie.streamer.schemaprovider.target.schema.file";
constexpr const char* kSchemaFile = "avro.schema.file";

// For MySQL and PostgreSQL, with the start mode and time above.
constexpr const char* kHost = "hostname";
constexpr const char* kPort = "port";
constexpr const char* kUser = "username";
constexpr const char* kPassword = "password";
constexpr const char* kDatabaseNames = "database-name";
constexpr const char* kSchemaNames = "schema-name";
constexpr const char* kTableNames = "table-name";
constexpr const char* kServerZone = "server-time-zone";
constexpr const char* kServerId = "server-id";
constexpr const char* kStartFile = "scan.startup.specific-offset.file";
constexpr const char* kStartPosition = "scan.startup.specific-offset.pos";
constexpr const char* kStartGtids = "scan.startup.specific-offset.gtid-set";
constexpr const char* kChunkRows = "scan.incremental.snapshot.chunk.size";
constexpr const char* kSnapshotConnections = "scan.snapshot.connections";
constexpr const char* kConnectTimeout = "connect.timeout";
constexpr const char* kIdleInterval = "heartbeat.interval";
constexpr const char* kSlot = "slot.name";
constexpr const char* kPublication = "debezium.publication.name";
constexpr const char* kSkippedOperations = "debezium.skipped.operations";
constexpr const char* kTlsMode = "ssl.mode";
constexpr const char* kUsesTls = "jdbc.properties.useSSL";
constexpr const char* kTlsAuthority = "ssl.ca";
constexpr const char* kTlsCertificate = "ssl.cert";
constexpr const char* kTlsKey = "ssl.key";
constexpr const char* kResnapshot = "cowl.resnapshot";
constexpr const char* kPositionName = "cowl.position.name";
constexpr const char* kUnholdable = "cowl.unholdable.values";
constexpr const char* kAppendOnly = "scan.read-changelog-as-append-only.enabled";
constexpr const char* kAudit = "cowl.audit";
constexpr const char* kPausedLogBytes = "cowl.paused.log.bytes";
constexpr const char* kZeroDate = "cowl.zero.date";

/// Put before the key of a remembered option, which Java would hold its own writers to.
constexpr std::string_view kRememberedPrefix = "cowl.default.";

// Stored in the properties, but never given as options.
constexpr const char* kCreateSchema = "hoodie.table.create.schema";
/// Version 6's partition fields with their `:SIMPLE` and `:TIMESTAMP` suffixes.
constexpr const char* kTypedPartitionFields = "cowl.partition.fields";
/// An index other than buckets. Under Hudi's own key it would bind Java writers to one spelling.
constexpr const char* kOwnIndex = "cowl.index.type";
/// An ordering field that was given to a table in which the last write wins.
/// The timeline's latest time when the record key was last changed.
constexpr const char* kKeyChangedAfter = "cowl.key.changed.after";
constexpr const char* kUnusedOrderingFields = "cowl.unused.ordering.fields";
}  // namespace option

struct OptionSpec {
  /// A duration's canonical value is in milliseconds.
  enum Kind { kText, kNumber, kDuration, kColumns, kChoice };

  enum Scope {
    kFixed,       ///< When the table is made.
    kRemembered,  ///< The value that the table was made with is the default of later runs.
    kEachRun,
    kRemote,  ///< Hadoop's and Hive's, for reaching storage and the metastore.
    kHiveSync,
    kNoEffect,  ///< Java's, for what Cowl has no need of. With choices, only those are harmless.
    // The rest are for SQL alone.
    kStatement,  ///< How a statement reads or writes a Hudi table.
    kSession,
    kSessionNoEffect,
    kFiles,
    kDatagen,
    kKafka,
    kKafkaNoEffect,
    kCdc,
    kCdcNoEffect,
    kJdbc,
    kOtherNoEffect,  ///< For the connectors other than Hudi's.
  };

  bool has_no_effect() const {
    return scope == kNoEffect || scope == kSessionNoEffect || scope == kKafkaNoEffect ||
           scope == kCdcNoEffect || scope == kOtherNoEffect;
  }

  /// It and the aliases may have `*` for any text.
  std::string_view key;
  Kind kind;
  Scope scope;
  /// For the reference: the default, and what it does.
  std::string_view help;
  std::vector<std::string_view> aliases;
  /// Each is the canonical spelling, then others that mean the same, parted by `|`.
  std::vector<std::string_view> choices;
};

std::span<const OptionSpec> AllOptions();

using OptionScopes = std::span<const OptionSpec::Scope>;

/// Those that TableOptions take, and then with those of a statement or a job on the table.
constexpr std::array kTableScopes = {OptionSpec::kFixed,    OptionSpec::kRemembered,
                                     OptionSpec::kEachRun,  OptionSpec::kRemote,
                                     OptionSpec::kHiveSync, OptionSpec::kNoEffect};
constexpr std::array kHudiScopes = {
    OptionSpec::kFixed,    OptionSpec::kRemembered, OptionSpec::kEachRun,  OptionSpec::kRemote,
    OptionSpec::kHiveSync, OptionSpec::kNoEffect,   OptionSpec::kStatement};

/// In canonical spelling.
struct Option {
  const OptionSpec* spec;
  std::string key;
  std::string value;
};

/// Gives a notice for one that has no effect, and refuses one that is unknown or not of `scopes`.
Result<Option> ResolveOption(std::string_view key, std::string_view value, OptionScopes scopes,
                             Context& context);

/// Leaves out one that has no effect, and refuses a second value for a key.
Status AddOption(const Option& option, Properties& options);

/// Options under their canonical keys, with checked values in their canonical spelling. Known keys
/// that mean nothing here give a notice; unknown ones are refused.
Result<Properties> ResolveOptions(const TableOptions& options, Context& context);

/// The option that has this key or alias, not by a pattern. Null if there is none.
const OptionSpec* OptionNamed(std::string_view key);

/// Whether a key is the user's own: of no family of options, such as `hoodie.`, and like none.
bool IsUsersOwnKey(std::string_view key);

/// Those of canonical options that are of OptionSpec::kRemote.
Properties RemoteOptionsOf(const Properties& options);

/// The canonical spelling of a stored choice, or the value itself if it is none of them.
std::string CanonicalChoice(std::string_view key, std::string_view value);

std::vector<std::string> SplitList(std::string_view list);

}  // namespace cowl
