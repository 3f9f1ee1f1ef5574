#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/status.h"
#include "format/json.h"

namespace cowl {

enum class RowKind : uint8_t { kInsert, kBefore, kAfter, kDelete };

/// The kind as Flink shows it.
inline const char* ShortName(RowKind kind) {
  return std::array{"+I", "-U", "+U", "-D"}[static_cast<int>(kind)];
}

inline bool IsRetraction(RowKind kind) {
  return kind == RowKind::kBefore || kind == RowKind::kDelete;
}

/// Decoded rows, in the order of their messages.
struct Changes {
  BatchPtr rows;
  /// One for each row.
  std::vector<RowKind> kinds;
  /// Messages that held no row, such as tombstones.
  int64_t empty_messages = 0;
  /// Values that were made null because their columns could not hold them.
  int64_t nulled_values = 0;
  /// Every earlier row is gone.
  bool truncates = false;
  /// By column, the rows whose value the source left out since it had not changed.
  std::map<int, std::vector<int32_t>> omitted;
  /// If the source has several partitions: the first row of each stretch from one, with its name.
  std::vector<std::pair<int32_t, std::string>> partitions;
};

/// Joins the changes of consecutive messages, none of which truncates.
Result<Changes> Concatenate(const std::vector<Changes>& parts);

/// Some consecutive messages that are not decoded yet: Kafka's, or a database's row changes.
class Messages {
 public:
  virtual ~Messages() = default;

  /// An error that IsRowFault is the fault of one of the messages in the range.
  virtual Result<Changes> Decode(int64_t begin, int64_t end) = 0;
  /// What a reject file keeps of a message. The member `place` says where it is, for an error.
  virtual Json Describe(int64_t message) const = 0;
};

/// What is known of a source before it connects.
struct SourceTraits {
  /// How messages and the status page name it.
  std::string name;
  SchemaPtr schema;
  /// The columns that tell its rows apart, if it declares any.
  std::vector<std::string> key;
  /// Its rows may be updates and deletes.
  bool has_changes = false;
  /// A delete may hold nothing but the key.
  bool has_bare_deletes = false;
  /// A sink that cannot take its deletes may have its other rows.
  bool has_optional_deletes = false;
  /// It is a database's log, whose order beats any ordering column's.
  bool is_log = false;
  /// It ends by itself, as any source does when it is drained.
  bool is_bounded = false;
  bool skips_undecodable = false;
  /// The most messages in one commit; 0 for no limit.
  int64_t most_per_commit = 0;
  /// What StreamStatus::lag counts.
  const char* lag_unit = "messages";
  /// The columns that tell its rows apart, where those are not the key.
  std::vector<std::string> identity;
  /// The rows between two of its boundaries come in no order of time.
  bool is_unordered = false;
  /// It commits when it likes, and on other threads than the job's.
  bool commits_alone = false;
};

/// What a table makes of a source's columns.
struct SinkFacts {
  /// Whether a value of the source's column may appear in an error or a reject. A row that fails
  /// may be one that the filter would have dropped, so under a filter only its key does.
  bool MayShow(int column) const {
    return copies[column] != nullptr && (has_every_row || key_sources.contains(column));
  }

  std::string path;
  /// The table's key, and the other columns that a delete needs.
  std::vector<std::string> key;
  std::vector<std::string> locators;
  /// A commit says exactly how many keys it has added.
  bool counts_keys = false;
  /// The source's columns that the table's key is made of.
  std::set<int> key_sources;
  /// For each of the source's columns, the table's column that holds it unchanged, or null.
  arrow::FieldVector copies;
  /// By the table's column, the source's columns that alone decide it.
  std::map<std::string, std::set<int>> inputs;
  /// The query gives a column that something else has a say in, such as the time or a join.
  bool has_opaque_columns = false;
  /// No row is filtered out.
  bool has_every_row = true;
};

}  // namespace cowl
