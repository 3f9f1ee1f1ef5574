#pragma once

#include "cdc/database.h"
#include "table/positions.h"

namespace cowl {

/// A source's column as it is read.
struct Column {
  bool operator==(const Column&) const = default;

  std::string name;
  /// In Flink's spelling. A SQL job leaves it empty, since its declaration decides.
  std::string type;
  /// From 2 on, the column is stored beside those of its earlier types.
  int version = 1;
};

std::vector<std::string> NamesOf(const std::vector<Column>& columns);

/// How much of one source table a lake table has.
struct SourceState {
  bool operator==(const SourceState&) const = default;

  /// The lake table has the source's changes up to here. Unset until its snapshot has begun.
  std::optional<LogPosition> position;
  Json fingerprint;
  /// The columns that are read, as they were last described.
  std::vector<Column> columns;
  std::vector<std::string> key;
  /// What has been seen in the log, and not yet acted on.
  UnloggedChange unlogged;
  bool is_loaded = false;
  /// The source's snapshot has been stored up to this key.
  ChunkBound cursor;
  /// As in TableDescription.
  ForeignKeys cascades;
  /// It is a source only because it inherits from another.
  bool is_heir = false;
};

/// What a table's commits say of where it stands. docs/stored-formats.md has its JSON.
struct TableCheckpoint {
  bool operator==(const TableCheckpoint&) const = default;

  static Result<TableCheckpoint> FromJson(const Json& json);
  Json ToJson() const;

  std::vector<SourceName> SourceNames() const;
  /// The starts of the sources that have a position.
  LogStarts Starts() const;
  bool NeedsLoad() const;
  bool HasUnloggedChanges() const;
  /// Whether none of the sources has the column any more.
  bool IsDropped(const Column& column) const;
  /// Whether the table has columns that a snapshot could not fill again.
  bool KeepsColumns() const;

  /// The name of the mirror that the table belongs to, if any.
  std::string mirror;
  /// Stands for all in the job's configuration that decides the table's rows.
  std::string signature;
  /// The columns of all sources together.
  std::vector<Column> columns;
  std::map<SourceName, SourceState> sources;
  /// The table has rows that its sources have lost.
  bool keeps_rows = false;
  /// The table began without a snapshot, and so lacks the rows that have not changed since.
  bool lacks_rows = false;
  /// Why the table may differ from its sources. A comparison mends it, and clears this.
  std::string doubt;
  /// The sources' rows have no key, so the table gives each an id.
  bool is_keyless = false;
  /// The table's key has the name of each row's source.
  bool has_shard_key = false;
  /// The table's key has its texts in hexadecimal, since Hudi's keys cannot hold them all.
  bool spells_key = false;
  /// The types of the columns that have outgrown their usual ones, by column.
  std::map<std::string, std::string> widened;
  /// The columns that the source has lost, each with its new name if it has one. The table keeps
  /// them until the log has caught up.
  std::map<std::string, std::string> retired;
  /// The rows written since the table was last built.
  int64_t rows = 0;
  /// The table's next commit replaces all that it has. This is not stored.
  bool rebuilds = false;
};

struct StoredCheckpoint {
  /// The job's own positions in the table's last commit. Empty if it has made none.
  Positions positions;
  /// What those say, with any later log positions that are known to hold too.
  TableCheckpoint checkpoint;
};

}  // namespace cowl
