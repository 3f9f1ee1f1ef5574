#pragma once

#include "sql/incremental/operator.h"
#include "stream/changes.h"

namespace cowl::incremental {

/// Evaluates a time in microseconds. A delete may lack a column or hold a stand-in for it, so a
/// time that is null or cannot be made is kNoTime.
std::vector<int64_t> TimesOfDeletes(duckdb::ClientContext& client, const duckdb::Expression& time,
                                    Chunk& rows);

/// Where a stream's rows enter a query. If the stream has updates and deletes, it keeps each row by
/// its identity, and so retracts exactly what it gave.
class InputRows : public StatefulOperator {
 public:
  /// Held rows have the needed columns, and then these. The identity is null without changes.
  enum Held : size_t { kHeldKind, kHeldTime, kHeldMark, kHeldIdentity, kHeldColumns };

  /// `columns` are all that the stream has.
  InputRows(Flow& flow, Types columns, SourceTraits traits);

  void Take(Chunk& held);
  /// Retracts every row.
  void Truncate();
  /// Makes rows of all the stream's columns of those of the needed ones.
  void Widen(Chunk& rows, Chunk& out) const;
  Types NeededTypes() const;
  /// The stream's columns that its watermark is made of.
  std::set<int> TimeColumns() const;

  /// An identity's key in the state. Its value is an arrival and a row, with its size, or several.
  std::string KeyOf(std::string_view identity) const;
  static std::string_view IdentityIn(std::string_view key) {
    return key.substr(StateEntry::kTableBytes + 1);
  }
  const std::string& table() const { return table_; }

  Watermark WatermarkWithout(const Sources& ignored) const override {
    return ignored.contains(this) ? Watermark{Watermark::kEnd} : watermark;
  }

  int64_t held_bytes() const override { return change_bytes_; }

  const SourceTraits traits;
  /// The columns that tell its rows apart. Without a key, those are all of them, and rows repeat.
  std::vector<int> identity;
  const bool has_key;
  std::set<int> needed;
  /// Over all the stream's columns, in microseconds. Null if the query needs no watermark.
  BoundPtr watermark_expression;
  Watermark watermark;
  /// That of the last row that it has taken.
  int64_t last_mark = kNoTime;
  /// If set, it is given each new row, and each deleted one with the delete's arrival. That row's
  /// mark is the last time of its version: the watermark, or just before the delete's own time.
  Operator* versions = nullptr;
  /// The event time of a row that `versions` is given, over all the stream's columns, or null.
  BoundPtr version_time;

 private:
  void Gather(int, Chunk&) override {}
  void Flush() override;
  void EndFlush() override;
  int64_t Arrive(int64_t time) {
    return flow_.last_arrival = std::max({flow_.last_arrival + 1, flow_.least_arrival, time});
  }
  RowBuilder WideEmitter(const std::function<void(Chunk&)>& emit) const;

  /// A change that waits for its identity's stored value.
  struct Change {
    size_t identity;
    RowKind kind;
    int64_t mark;
    /// Its own event time, if `version_time` gives one.
    int64_t time = kNoTime;
    /// Its arrival and its values.
    std::string row;
  };
  void Apply(const Change& change, std::string& value, RowBuilder& out, RowBuilder& new_versions);

  const std::string table_ = AddTable();
  StateChanges& writes_ = AddChanges();
  std::deque<std::string> keys_;
  absl::flat_hash_map<std::string_view, size_t> places_;
  std::vector<Change> changes_;
  int64_t change_bytes_ = 0;
};

}  // namespace cowl::incremental
