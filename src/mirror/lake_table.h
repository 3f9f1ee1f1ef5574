#pragma once

#include "mirror/projection.h"
#include "stream/table_sink.h"

namespace cowl::mirror {

/// A pipeline that makes a table's rows of its sources', by a rule.
struct LakePipeline {
  static Result<LakePipeline> Make(const MirrorConfig& mirror, const Rule& rule,
                                   const TableCheckpoint& checkpoint, std::shared_ptr<Table> table,
                                   RowDecoder::Growth growth = {});

  std::unique_ptr<RowPipeline> rows;
  std::shared_ptr<TableSink> sink;
};

/// One of the lake's tables, and where it stood when it was opened.
struct LakeTable {
  /// The table need not exist. `entry` is its entry in the mirror's checkpoint.
  static Result<LakeTable> Open(const MirrorConfig& mirror, const std::string& name,
                                const Rule& rule, const Json& entry);

  std::string PathIn(const MirrorConfig& mirror) const {
    return JoinPath(mirror.state_dir.lake().address, name);
  }

  /// Refuses a projection that has another partitioning than the table or, if the table is
  /// another writer's, another key.
  Status Check(const Projection& projection) const;

  std::string name;
  /// Null if there is none yet.
  std::shared_ptr<Table> table;
  StoredCheckpoint stored;
  /// It has commits, and none of a mirror.
  bool is_foreign = false;
};

/// The options that a table is made with.
TableOptions OptionsForNew(const MirrorConfig& mirror, const Rule& rule,
                           const Projection& projection);

/// A table's entry in the mirror's checkpoint: log positions that hold for as long as its last
/// commit's checkpoint stays what it is.
Json EntryOf(const StoredCheckpoint& stored);
/// The entry of a table whose first snapshot has begun names its sources, with no positions.
Json EntryOf(const std::vector<SourceName>& sources);
/// Reads a commit's checkpoint, with the entry's positions if those still hold.
Result<StoredCheckpoint> ReadStoredCheckpoint(const std::string& text, const Json& entry);
std::vector<SourceName> SourcesOfEntry(const Json& entry);
std::vector<LogPosition> PositionsOfEntry(const Json& entry);

}  // namespace cowl::mirror
