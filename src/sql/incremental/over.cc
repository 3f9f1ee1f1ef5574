#include "sql/incremental/over.h"

#include <duckdb/planner/expression/bound_window_expression.hpp>
#include <duckdb/planner/operator/logical_window.hpp>

#include "sql/incremental/fragment.h"
#include "sql/incremental/row_maps.h"

namespace cowl::incremental {
namespace {

// Whether a function gives peers the same value, so that no order may be put on them.
bool GoesByPeers(const duckdb::BoundWindowExpression& window) {
  using enum duckdb::ExpressionType;
  const duckdb::ExpressionType type = window.GetExpressionType();
  if (type == WINDOW_ROW_NUMBER || type == WINDOW_LAG || type == WINDOW_LEAD ||
      type == WINDOW_NTILE)
    return false;
  if (type == WINDOW_RANK || type == WINDOW_RANK_DENSE || type == WINDOW_PERCENT_RANK ||
      type == WINDOW_CUME_DIST)
    return true;
  using Boundary = duckdb::WindowBoundary;
  const auto counts_rows = [](duckdb::WindowBoundary bound) {
    return bound == Boundary::UNBOUNDED_PRECEDING || bound == Boundary::UNBOUNDED_FOLLOWING ||
           bound == Boundary::CURRENT_ROW_ROWS || bound == Boundary::EXPR_PRECEDING_ROWS ||
           bound == Boundary::EXPR_FOLLOWING_ROWS;
  };
  return !counts_rows(window.start) || !counts_rows(window.end) ||
         window.exclude_clause != duckdb::WindowExcludeMode::NO_OTHER;
}

// Gives the fragment's rows, with the functions after the window's row. Peers are in the
// order of their arrivals.
PlanPtr WindowPlan(Fragment& fragment, const OverWindow& over, size_t all_columns) {
  const size_t arrival = all_columns + kArrival;
  auto window = duckdb::make_uniq<duckdb::LogicalWindow>(Fragment::kResultTable);
  duckdb::vector<BoundPtr> columns;
  for (size_t i = 0; i < over.row.size(); ++i) columns.push_back(fragment.Column(i));
  for (const BoundPtr& given : over.functions) {
    columns.push_back(
        ColumnAt(given->return_type, Fragment::kResultTable, window->expressions.size()));
    window->expressions.push_back(Fragment::Rebound(*given));
    auto& function = window->expressions.back()->Cast<duckdb::BoundWindowExpression>();
    if (!GoesByPeers(function))
      function.orders.emplace_back(duckdb::OrderType::ASCENDING,
                                   duckdb::OrderByNullType::NULLS_LAST, fragment.Column(arrival));
  }
  for (size_t i = over.row.size(); i < all_columns + kTrailers; ++i)
    columns.push_back(fragment.Column(i));
  return Projected(Above(fragment.Scan(), std::move(window)), std::move(columns));
}

// One table counts each key's rows. The other has the results that were given for each copy.
class RecomputedOver : public StatefulOperator {
 public:
  RecomputedOver(Flow& flow, OverWindow given, Timing timing)
      : StatefulOperator(flow, Joined(given.row, TypesOf(given.functions)), timing),
        plan_(std::move(given)) {}

 private:
  void Gather(int, Chunk& rows) override {
    const RowEncoder encoder(rows);
    const int64_t* arrivals = TrailerOf(rows, kArrival);
    const int64_t* weights = TrailerOf(rows, kWeight);
    std::string key;
    for (size_t row = 0; row < rows.size(); ++row) {
      key = rows_table_;
      encoder.Keys(0, plan_.keys, row, key);
      const size_t group_size = key.size();
      AppendFixed(arrivals[row], key);
      encoder.Values(plan_.keys, WidthOf(rows), row, key);
      rows_.Count(key, group_size, StampFor(encoder, 0, row), weights[row]);
    }
  }

  std::string ResultKey(std::string_view row_key, int64_t copy) const {
    std::string key = InTable(results_table_, row_key);
    AppendFixed(copy, key);
    return key;
  }

  void Retract(const StateEntry& change, StateReader& rows, StateReader& results, RowBuilder& out) {
    const StateEntry* left = OrThrow(rows.Find(change.key, change.group_size));
    const int64_t kept = left != nullptr ? left->count : 0;
    for (int64_t copy = kept; copy < kept - change.count; ++copy) {
      const std::string key = ResultKey(change.key, copy);
      const auto given = ValueOf(results, key);
      if (!given) continue;
      out.Values(change.member().substr(kFixedBytes))
          .Values(*given)
          .End(ReadFixed(change.member()), -1);
      writes_.Erase(key, key.size(), change.stamp);
    }
  }

  // After its row, a fragment's row has its key and its last results, as bytes. Its mark is
  // its stamp.
  void Flush() override {
    std::span<const StateEntry> changes = rows_.Sorted();
    ThrowIfError(flow_.store.Write(changes));
    StateReader rows = flow_.store.Read();
    StateReader results = flow_.store.Read();
    RowBuilder out = Emitter();
    Fragment fragment(flow_, Joined(plan_.row, {Type::BLOB, Type::BLOB}));
    while (!changes.empty()) {
      const auto group = TakeGroup(changes);
      for (const StateEntry& change : group) {
        if (change.count < 0) Retract(change, rows, results, out);
      }
      ThrowIfError(rows.SeekGroup(group[0].group()));
      while (const StateEntry* entry = NextOf(rows)) {
        for (int64_t copy = 0; copy < entry->count; ++copy) {
          const std::string key = ResultKey(entry->key, copy);
          fragment.rows().Values(entry->member().substr(kFixedBytes)).Bytes(key);
          fragment.rows()
              .Bytes(ValueOf(results, key).value_or(""))
              .End(ReadFixed(entry->member()), 1, group[0].stamp);
        }
      }
    }
    RunPlan(flow_, WindowPlan(fragment, plan_, plan_.row.size() + 2),
            [&](Chunk& computed) { GiveChanged(computed, out); });
    out.Flush();
    Write(writes_);
  }

  void GiveChanged(Chunk& computed, RowBuilder& out) {
    const RowEncoder encoder(computed);
    const int64_t* arrivals = TrailerOf(computed, kArrival);
    const int64_t* stamps = TrailerOf(computed, kMark);
    std::string values;
    std::string results;
    for (size_t row = 0; row < computed.size(); ++row) {
      results.clear();
      encoder.Values(plan_.row.size(), types.size(), row, results);
      const std::string_view key = encoder.Bytes(types.size(), row);
      const std::string_view given = encoder.Bytes(types.size() + 1, row);
      if (results == given) continue;
      values.clear();
      encoder.Values(0, plan_.row.size(), row, values);
      const int64_t mark = given.empty() ? kNoTime : kHalfOfUpdate;
      out.KeepPair();
      if (!given.empty()) out.Values(values).Values(given).End(arrivals[row], -1, mark);
      out.Values(values).Values(results).End(arrivals[row], 1, mark);
      writes_.Put(key, key.size(), stamps[row], results);
    }
    WriteIfMany(writes_);
  }

  const OverWindow plan_;
  const std::string rows_table_ = AddTable();
  const std::string results_table_ = AddTable();
  StateChanges& rows_ = AddChanges();
  StateChanges& writes_ = AddChanges();
};

// Rows that have one time must be applied together.
class OrderedOver : public StatefulOperator {
 protected:
  OrderedOver(Flow& flow, Types values, Timing timing, size_t keys)
      : StatefulOperator(flow, std::move(values), timing), keys_(keys) {}

  bool CanFlushBefore(Chunk& rows) override { return NumbersOf(rows, keys_)[0] != last_time_; }

  /// Begins an entry's key, and returns the row's time.
  int64_t BeginKey(const RowEncoder& rows, size_t row, std::string& key) {
    key = table_;
    rows.Keys(0, keys_, row, key);
    return last_time_ = static_cast<int64_t>(rows.Integer(keys_, row));
  }

  const size_t keys_;
  const std::string table_ = AddTable();
  StateChanges& rows_ = AddChanges();
  StateChanges& writes_ = AddChanges();

 private:
  int64_t last_time_ = kNoTime;
};

// A key's rows are by their times and arrivals, the latest first.
class SlidingOver : public OrderedOver {
 public:
  SlidingOver(Flow& flow, OverWindow given, Reach reach, Timing timing)
      : OrderedOver(flow, Joined(given.row, TypesOf(given.functions)),
                    reach.rows == 0 && reach.micros != Reach::kAll ? timing : Timing::kNone,
                    given.keys),
        plan_(std::move(given)),
        reach_(reach) {}

 private:
  void Gather(int, Chunk& rows) override {
    const RowEncoder encoder(rows);
    const int64_t* arrivals = TrailerOf(rows, kArrival);
    const int64_t* weights = TrailerOf(rows, kWeight);
    std::string key;
    for (size_t row = 0; row < rows.size(); ++row) {
      const int64_t time = BeginKey(encoder, row, key);
      const size_t group_size = key.size();
      AppendFixed(~time, key);
      AppendFixed(~arrivals[row], key);
      encoder.Values(keys_ + 1, WidthOf(rows), row, key);
      // Flink keeps rows half as long again as their frame, for those that are late.
      const int64_t needed =
          timing_ == Timing::kNone ? 0 : time + reach_.micros * 3 / 2 + kTickMicros;
      rows_.Count(key, group_size, StampFor(needed), weights[row]);
    }
  }

  // The fragment's rows that are new have the weight 1, and the others 0.
  static void Offer(Fragment& fragment, const StateEntry& entry, int64_t weight) {
    const std::string_view row = entry.member().substr(kFixedBytes);
    for (int64_t copy = 0; copy < entry.count; ++copy)
      fragment.rows().Values(row.substr(kFixedBytes)).End(~ReadFixed(row), weight);
  }

  void Flush() override {
    StateReader reader = flow_.store.Read();
    Fragment fragment(flow_, plan_.row);
    for (auto rows = rows_.Sorted(); !rows.empty();) {
      const auto group = TakeGroup(rows);
      for (const StateEntry& entry : group) Offer(fragment, entry, 1);
      const int64_t first_time = ~ReadFixed(group.back().member());
      int64_t taken = 0;
      ThrowIfError(reader.SeekGroup(group[0].group()));
      while (const StateEntry* entry = NextOf(reader)) {
        if (taken < reach_.rows || first_time - ~ReadFixed(entry->member()) <= reach_.micros) {
          Offer(fragment, *entry, 0);
          taken += entry->count;
        } else {
          writes_.Count(entry->key, entry->group_size, entry->stamp, -entry->count);
          WriteIfMany(writes_);
        }
      }
    }
    Write(rows_);
    Write(writes_);
    RunPlan(flow_, WindowPlan(fragment, plan_, plan_.row.size()), [&](Chunk& computed) {
      const int64_t* weights = TrailerOf(computed, kWeight);
      duckdb::SelectionVector fresh(computed.size());
      size_t count = 0;
      for (size_t row = 0; row < computed.size(); ++row) {
        if (weights[row] != 0) fresh.set_index(count++, row);
      }
      Chunk out;
      Select(computed, fresh, count, out);
      Emit(out);
    });
  }

  const OverWindow plan_;
  const Reach reach_;
};

Types WithResults(Types row, const std::vector<Accumulator>& accumulators) {
  for (const Accumulator& accumulator : accumulators) row.push_back(accumulator.type);
  return row;
}

// A gathered row's value has the row, and then what it alone would give each accumulator.
class RunningOver : public OrderedOver {
 public:
  RunningOver(Flow& flow, const Types& row, size_t keys, std::vector<Accumulator> accumulators,
              bool takes_peers)
      : OrderedOver(flow, WithResults(row, accumulators), Timing::kNone, keys),
        width_(row.size()),
        accumulators_(std::move(accumulators)),
        takes_peers_(takes_peers) {}

 private:
  void Gather(int, Chunk& rows) override {
    const RowEncoder encoder(rows);
    const int64_t* arrivals = TrailerOf(rows, kArrival);
    const int64_t* weights = TrailerOf(rows, kWeight);
    std::string key;
    std::string values;
    std::string value;
    for (size_t row = 0; row < rows.size(); ++row) {
      values.clear();
      AppendFixed(arrivals[row], values);
      encoder.Values(keys_ + 1, keys_ + 1 + width_, row, values);
      value.clear();
      PutSized(value, values);
      for (const Accumulator& accumulator : accumulators_) {
        Accumulated alone;
        if (accumulator.Takes(encoder, row)) accumulator.Add(alone, encoder, row, 1, 0);
        accumulator.Write(alone, value);
      }
      for (int64_t copy = 0; copy < weights[row]; ++copy) {
        const int64_t time = BeginKey(encoder, row, key);
        const size_t group_size = key.size();
        for (const int64_t number : {time, arrivals[row], ++count_}) AppendFixed(number, key);
        rows_.Put(key, group_size, 0, value);
      }
    }
  }

  void Accumulate(std::vector<Accumulated>& states, std::string_view value) const {
    ByteReader in(value);
    in.Take(in.Zigzag());
    Accumulated alone;
    for (size_t i = 0; i < states.size(); ++i) {
      const Accumulator& accumulator = accumulators_[i];
      accumulator.Read(in, alone);
      if (!accumulator.goes_by_arrival) {
        accumulator.Merge(states[i], alone);
      } else if (!alone.bytes.empty() && (accumulator.descends || states[i].bytes.empty())) {
        states[i].bytes = alone.bytes;
      }
    }
  }

  void Flush() override {
    StateReader reader = flow_.store.Read();
    RowBuilder out = Emitter();
    std::vector<Accumulated> states(accumulators_.size());
    std::string bytes;
    for (auto rows = rows_.Sorted(); !rows.empty();) {
      const auto group = TakeGroup(rows);
      ByteReader stored(ValueOf(reader, group[0].group()).value_or(""));
      for (size_t i = 0; i < states.size(); ++i) accumulators_[i].Read(stored, states[i]);
      for (size_t first = 0, end = 0; first < group.size(); first = end) {
        do {
          Accumulate(states, group[end++].value);
        } while (takes_peers_ && end < group.size() &&
                 ReadFixed(group[end].member()) == ReadFixed(group[first].member()));
        bytes.clear();
        for (size_t i = 0; i < states.size(); ++i) accumulators_[i].AppendResult(states[i], bytes);
        for (const StateEntry& entry : group.subspan(first, end - first)) {
          ByteReader in(entry.value);
          const std::string_view row = in.Take(in.Zigzag());
          out.Values(row.substr(kFixedBytes)).Values(bytes).End(ReadFixed(row), 1);
        }
      }
      bytes.clear();
      for (size_t i = 0; i < states.size(); ++i) accumulators_[i].Write(states[i], bytes);
      writes_.Put(group[0].group(), group[0].group_size, StampFor(0), bytes);
    }
    out.Flush();
    Write(writes_);
  }

  const size_t width_;
  const std::vector<Accumulator> accumulators_;
  const bool takes_peers_;
  int64_t count_ = 0;
};

}  // namespace

std::unique_ptr<StatefulOperator> MakeRecomputedOver(Flow& flow, OverWindow over, Timing timing) {
  return std::make_unique<RecomputedOver>(flow, std::move(over), timing);
}

std::unique_ptr<StatefulOperator> MakeSlidingOver(Flow& flow, OverWindow over, Reach reach,
                                                  Timing timing) {
  return std::make_unique<SlidingOver>(flow, std::move(over), reach, timing);
}

std::unique_ptr<StatefulOperator> MakeRunningOver(Flow& flow, const Types& row, size_t keys,
                                                  std::vector<Accumulator> accumulators,
                                                  bool takes_peers) {
  return std::make_unique<RunningOver>(flow, row, keys, std::move(accumulators), takes_peers);
}

}  // namespace cowl::incremental
