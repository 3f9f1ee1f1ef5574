#pragma once

#include <list>
#include <set>

#include "sql/engine/engine.h"
#include "sql/engine/isolation.h"
#include "sql/incremental/row_codec.h"
#include "stream/state_store.h"

// The steps of a query that keeps state. Like the code of DuckDB's that they call, they throw.
namespace cowl::incremental {

/// How far event time has come, in microseconds. No row up to that time is waited for.
struct Watermark {
  /// Of a source that has ended.
  static constexpr int64_t kEnd = INT64_MAX;

  /// That of two streams together. One that is idle holds the other back no longer.
  Watermark With(const Watermark& other) const;

  int64_t time = kNoTime;
  bool is_idle = false;
};

/// Flink's times are in milliseconds, so a window closes that long before its end.
constexpr int64_t kTickMicros = 1000;

/// What the operators of one query share.
struct Flow {
  Context& context() const { return engine->runtime()->context(); }
  /// What all operators may hold in memory together.
  int64_t budget_bytes() const { return context().working_bytes / 3; }
  int NewTable() { return tables++; }

  std::shared_ptr<Engine> engine;
  StateStore store;
  /// 0 keeps state for ever.
  int64_t ttl_ms = 0;
  int64_t now_ms = 0;
  /// The processing time before which all rows have come, in microseconds.
  int64_t clock = kNoTime;
  /// The earliest processing time that a stored row waits for.
  int64_t next_due = Watermark::kEnd;
  int64_t last_arrival = 0;
  /// A row that was held while the clock passed it counts as coming then.
  int64_t least_arrival = 0;
  int64_t late_rows = 0;
  int tables = 0;
};

/// Which time an operator goes by: none, its input's watermark, or the clock.
enum class Timing { kNone, kEvent, kClock };

class Operator {
 public:
  using Sources = std::set<const Operator*>;

  Operator(Flow& flow, Types values) : types(std::move(values)), flow_(flow) {}
  virtual ~Operator() = default;

  /// Takes that operator's rows, as its next side.
  void Follow(Operator& input);
  /// The same for one that pushes rows to it by other means.
  void Watch(Operator& input) { inputs_.push_back(&input); }
  virtual void Push(int side, Chunk& rows) = 0;

  /// Comes once, before a new query's first row.
  virtual void Start() {}
  /// Passes on what it holds, and then what its watermark allows. Its inputs have done so.
  virtual void Settle() {}
  /// Drops what it holds in memory.
  virtual void Clear() {}
  virtual int64_t held_bytes() const { return 0; }

  /// That of its result, as far as the other sources than `ignored` decide it.
  virtual Watermark WatermarkWithout(const Sources& ignored) const;
  Sources sources() const;

  const std::vector<Operator*>& inputs() const { return inputs_; }
  const std::vector<std::pair<Operator*, int>>& consumers() const { return consumers_; }

  /// Of its result's values.
  const Types types;
  /// What it does and keeps, for EXPLAIN. Empty if it only passes rows on.
  std::string description;
  /// How far its result's watermark is behind its inputs'.
  int64_t delay = 0;

 protected:
  void Emit(Chunk& rows);
  RowBuilder Emitter() {
    return {types, [this](Chunk& rows) { Emit(rows); }};
  }
  Watermark InputWatermark(const Sources& ignored = {}) const;
  duckdb::ClientContext& client() const { return flow_.engine->client(); }

  Flow& flow_;
  std::vector<Operator*> inputs_;

 private:
  std::vector<std::pair<Operator*, int>> consumers_;
};

/// An operator that gathers its input in memory, and then applies it to its tables of state in the
/// order of their keys.
class StatefulOperator : public Operator {
 public:
  StatefulOperator(Flow& flow, Types values, Timing timing)
      : Operator(flow, std::move(values)), timing_(timing) {}

  void Push(int side, Chunk& rows) final;
  void Settle() override;
  void Clear() override { EndFlush(); }
  int64_t held_bytes() const override;

  /// Drops the state that is older than the query keeps any.
  void ExpireOld();
  /// The time up to which it has given all results, and has dropped its state.
  int64_t frontier() const { return flow_.store.horizon(tables_.at(0)); }

 protected:
  virtual void Gather(int side, Chunk& rows) = 0;
  /// Applies what has been gathered, which EndFlush then drops.
  virtual void Flush() = 0;
  virtual void EndFlush();
  /// Whether Flush may come between the gathered rows and these, though its inputs have not
  /// settled.
  virtual bool CanFlushBefore(Chunk& /*rows*/) { return true; }

  /// Returns the start of the table's keys. It expires with the operator's time, or else by age.
  std::string AddTable();
  StateChanges& AddChanges() { return changes_.emplace_back(); }

  /// The time that its input has passed.
  int64_t Passed() const;
  /// For an entry that is needed up to a time, if the operator has a timing.
  int64_t StampFor(int64_t time) const;
  int64_t StampFor(const RowEncoder& rows, size_t column, size_t row) const {
    return StampFor(timing_ == Timing::kNone ? 0 : static_cast<int64_t>(rows.Integer(column, row)));
  }
  void ExpireUpTo(int64_t time);

  /// Writes the changes and clears them; the second only if they are many.
  void Write(StateChanges& changes);
  void WriteIfMany(StateChanges& changes);

  const Timing timing_;

 private:
  std::vector<int> tables_;
  std::list<StateChanges> changes_;
};

inline const StateEntry* NextOf(StateReader& reader) { return OrThrow(reader.Next()); }
/// The value of a key that is a whole group.
std::optional<std::string_view> ValueOf(StateReader& reader, std::string_view key);
/// The same group in another table.
std::string InTable(const std::string& table, std::string_view key);

BoundPtr Reference(const Type& type, size_t column);

}  // namespace cowl::incremental
