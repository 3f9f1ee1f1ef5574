#pragma once

#include <array>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/context.h"
#include "format/json.h"
#include "table/positions.h"

namespace cowl {

enum class RowKind : uint8_t { kInsert, kBefore, kAfter, kDelete };

/// As Flink shows it.
inline const char* ShortName(RowKind kind) {
  return std::array{"+I", "-U", "+U", "-D"}[static_cast<int>(kind)];
}

inline bool IsRetraction(RowKind kind) {
  return kind == RowKind::kBefore || kind == RowKind::kDelete;
}

/// Rows in the order of their messages.
struct Changes {
  BatchPtr rows;
  /// One a row.
  std::vector<RowKind> kinds;
  /// Those that held no row, such as tombstones.
  int64_t empty_messages = 0;
  /// Values that were made null because their columns could not hold them.
  int64_t nulled_values = 0;
  /// Every earlier row is gone.
  bool truncates = false;
  /// By column, the rows whose value the source left out since it had not changed.
  std::map<int, std::vector<int32_t>> omitted;
};

/// What is known of a source before it connects.
struct SourceTraits {
  /// For people.
  std::string name;
  SchemaPtr schema;
  /// The columns that tell its rows apart, if it says.
  std::vector<std::string> key;
  /// Its rows may be updates and deletes.
  bool has_changes = false;
  /// A delete may hold nothing but the key.
  bool has_bare_deletes = false;
  /// A sink that cannot take its deletes may have the rest.
  bool has_optional_deletes = false;
  /// It is a database's log, whose order beats any ordering column's.
  bool is_log = false;
  /// It ends by itself, as any source does when it is drained.
  bool is_bounded = false;
  bool skips_undecodable = false;
  /// Messages; 0 for no limit.
  int64_t most_per_commit = 0;
  /// What Source::Lag counts, for people.
  const char* lag_unit = "messages";
};

/// What a table makes of a source's columns.
struct SinkFacts {
  /// Whether a value of the source's column may appear in an error or a reject. A row that fails
  /// may be one that the filter would have dropped, so under a filter only its key does.
  bool MayShow(int column) const {
    return copies[column] != nullptr && (has_every_row || key_sources.contains(column));
  }

  std::string path;
  /// Those that its key is made of.
  std::set<int> key_sources;
  /// For each, the table's column that holds it unchanged, or null.
  arrow::FieldVector copies;
  /// No row is filtered out.
  bool has_every_row = true;
};

struct SourceStart {
  /// All of the sink's, whichever sources they belong to.
  Positions stored;
  int table_version = 9;
  bool drains = false;
  /// Null if the rows are only shown.
  const SinkFacts* sink = nullptr;
  /// From then on, long waits end with Cancelled.
  std::function<bool()> is_stopping;
};

/// An ordered supply of messages that can be resumed at a position. One thread uses it, but for the
/// methods that say otherwise. After an error that IsUnavailable, the same call may be repeated;
/// after one that IsRestart, it must be started again.
class Source {
 public:
  virtual ~Source() = default;

  const SourceTraits& traits() const { return traits_; }

  /// Connects; or, if called again, goes back. Returns whether it chose a start that it would not
  /// choose again, such as the latest message, and which must so be stored at once.
  virtual Result<bool> Start(const SourceStart& start, Context& context) = 0;

  /// Replaces the messages at hand with at most `most` new ones, waiting only briefly for any.
  /// Returns their number.
  virtual Result<int64_t> Poll(int64_t most) = 0;

  /// Of the messages at hand. An Invalid error is the fault of one of them.
  virtual Result<Changes> Decode(int64_t begin, int64_t end) = 0;

  /// Where a message is, under `place`, and whatever else should be kept of it if it is rejected.
  virtual Json Describe(int64_t message) const = 0;

  /// Whether it could resume after the first `count` messages at hand.
  virtual bool CanResumeAfter(int64_t /*count*/) const { return true; }
  /// And if so, where.
  virtual Positions PositionsAfter(int64_t count) const = 0;

  /// Whether a position that has moved without any message need not be stored yet.
  virtual bool CanPositionWait() { return false; }

  /// When draining: nothing follows the messages at hand.
  virtual bool HasEnded() const = 0;

  /// How many messages, commits of a table or bytes of a log follow the messages at hand.
  virtual int64_t Lag() const = 0;
  /// What the server keeps for this reader's sake.
  virtual int64_t RetainedBytes() const { return 0; }

  /// Those of a table's positions that are this source's. Thread-safe.
  virtual Positions Own(const Positions& stored) const = 0;

  /// Tells the server what has been committed, without waiting. Thread-safe.
  virtual void Acknowledge(const Positions& committed) = 0;

 protected:
  SourceTraits traits_;
};

}  // namespace cowl
