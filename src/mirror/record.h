#pragma once

#include "cdc/upstream.h"

namespace cowl::mirror {

/// The name of the position that holds a table's Record.
constexpr const char* kRecordName = "mirror";

/// A source's column as it is read.
struct Column {
  bool operator==(const Column&) const = default;

  std::string name;
  /// In Flink's spelling.
  std::string type;
  /// From 2 on, it is stored beside those of its earlier types.
  int version = 1;
};

struct SourceState {
  bool operator==(const SourceState&) const = default;

  /// The table has its changes up to here. Null until its snapshot has begun.
  Json place;
  Json facts;
  /// Those that are read, as they were last described.
  std::vector<Column> columns;
  std::vector<std::string> key;
  /// Seen in the log, and not yet acted on.
  Drift drift;
  bool is_loaded = false;
  /// Its snapshot has been stored up to this key.
  ChunkBound cursor;
};

/// What a table's commits say of where it stands.
struct Record {
  bool operator==(const Record&) const = default;

  static Result<Record> Parse(std::string_view text);
  std::string ToText() const;

  std::vector<SourceName> SourceNames() const;
  bool NeedsLoad() const;
  /// None of its sources has it any more.
  bool IsDropped(const Column& column) const;
  /// It has columns that a snapshot could not fill again.
  bool KeepsColumns() const;

  /// Its Home's name.
  std::string mirror;
  /// Of all in the configuration that decides its rows.
  std::string signature;
  /// Those of all sources together.
  std::vector<Column> columns;
  std::map<SourceName, SourceState> sources;
  /// It has rows that its sources have lost.
  bool keeps_rows = false;
  /// Written since it was last built.
  int64_t rows = 0;
  /// Its next commit replaces every row and column. This is not stored.
  bool rebuilds = false;
};

}  // namespace cowl::mirror
