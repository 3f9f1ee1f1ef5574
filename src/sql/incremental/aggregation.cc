#include "sql/incremental/aggregation.h"

#include <duckdb/planner/expression/bound_conjunction_expression.hpp>
#include <duckdb/planner/operator/logical_aggregate.hpp>

#include "sql/incremental/fragment.h"

namespace cowl::incremental {
namespace {

Types ResultOf(const Aggregation& aggregation) {
  Types types(aggregation.input.begin(),
              aggregation.input.begin() + static_cast<int>(aggregation.keys));
  for (const Accumulator& accumulator : aggregation.accumulators) types.push_back(accumulator.type);
  return types;
}

// A group's value is its number of rows, its result's arrival, and each accumulator's state.
class Aggregator : public StatefulOperator {
 public:
  Aggregator(Flow& flow, Aggregation given)
      : StatefulOperator(flow, ResultOf(given), given.timing), plan_(std::move(given)) {
    for (const Accumulator& accumulator : plan_.accumulators) {
      Values& values = values_.emplace_back();
      if (accumulator.kind == Accumulator::kDistinctCount ||
          (accumulator.kind == Accumulator::kExtreme && plan_.takes_retractions))
        values = {AddTable(), &AddChanges()};
    }
  }

  void Start() override {
    if (plan_.is_total) GroupOf(table_, StampFor(0));
  }

  int64_t held_bytes() const override { return StatefulOperator::held_bytes() + group_bytes_; }

  void Settle() override {
    if (timing_ == Timing::kNone) return StatefulOperator::Settle();
    if (held_bytes() > 0) Flush();
    EndFlush();
    GiveClosed();
  }

 private:
  struct Group {
    std::string_view key;
    int64_t stamp;
    int64_t rows = 0;
    int64_t arrival = 0;
  };
  /// The table in which an accumulator counts its values, if it has one.
  struct Values {
    std::string table;
    StateChanges* changes = nullptr;
    std::span<const StateEntry> unread;
    StateReader reader;
  };

  size_t GroupOf(std::string_view key, int64_t stamp) {
    return places_
        .lazy_emplace(key,
                      [&](const auto& make) {
                        constexpr int64_t kGroupBytes = 160;
                        make(keys_.emplace_back(key), groups_.size());
                        groups_.push_back({keys_.back(), stamp});
                        changes_.resize(changes_.size() + values_.size());
                        group_bytes_ +=
                            kGroupBytes + std::ssize(key) +
                            static_cast<int64_t>(2 * sizeof(Accumulated) * values_.size());
                      })
        ->second;
  }

  Accumulated& ChangeOf(size_t group, size_t accumulator) {
    return changes_[group * values_.size() + accumulator];
  }

  void Gather(int, Chunk& rows) override {
    const RowEncoder encoder(rows);
    const int64_t* arrivals = TrailerOf(rows, kArrival);
    const int64_t* weights = TrailerOf(rows, kWeight);
    std::string key;
    for (size_t row = 0; row < rows.size(); ++row) {
      key = table_;
      encoder.Keys(0, plan_.keys, row, key);
      const size_t place =
          GroupOf(key, timing_ == Timing::kNone ? flow_.now_ms
                                                : static_cast<int64_t>(encoder.Integer(0, row)));
      Group& group = groups_[place];
      group.rows += weights[row];
      group.arrival =
          std::max(group.arrival, weights[row] > 0 ? arrivals[row] : flow_.last_arrival);
      for (size_t i = 0; i < values_.size(); ++i) {
        const Accumulator& accumulator = plan_.accumulators[i];
        if (accumulator.kind == Accumulator::kRecomputed || !accumulator.Takes(encoder, row))
          continue;
        if (values_[i].changes == nullptr) {
          accumulator.Add(ChangeOf(place, i), encoder, row, weights[row], arrivals[row]);
          continue;
        }
        MoveKey(key, values_[i].table, group);
        const bool is_extreme = accumulator.kind == Accumulator::kExtreme;
        if (is_extreme) accumulator.AppendCandidate(encoder, row, arrivals[row], key);
        if (!is_extreme)
          encoder.Keys(accumulator.argument.value_or(0), accumulator.argument.value_or(0) + 1, row,
                       key);
        values_[i].changes->Count(key, is_extreme ? group.key.size() : key.size(), group.stamp,
                                  weights[row]);
      }
      if (plan_.recomputed.empty()) continue;
      MoveKey(key, rows_table_, group);
      AppendFixed(arrivals[row], key);
      encoder.Values(plan_.input.size() - plan_.recomputed_columns, plan_.input.size(), row, key);
      rows_.Count(key, group.key.size(), group.stamp, weights[row]);
    }
  }

  // Makes a key that begins with the group's into that group's in another table.
  static void MoveKey(std::string& key, const std::string& table, const Group& group) {
    key.resize(group.key.size());
    std::ranges::copy(table, key.begin());
  }

  void Flush() override {
    std::vector<std::string_view> keys(groups_.size());
    std::ranges::transform(groups_, keys.begin(), &Group::key);
    const std::vector<uint32_t> order = OrderOfKeys(keys);
    for (size_t i = 0; i < values_.size(); ++i) {
      Values& values = values_[i];
      if (values.changes == nullptr) continue;
      values.unread = values.changes->Sorted();
      if (plan_.accumulators[i].kind == Accumulator::kDistinctCount) {
        CountDistinct(i, order);
      } else {
        ThrowIfError(flow_.store.Write(values.unread));
        values.reader = flow_.store.Read();
      }
    }
    if (!plan_.recomputed.empty()) Recompute(order);
    StateReader reader = flow_.store.Read();
    RowBuilder out = Emitter();
    for (const uint32_t place : order) Update(place, ValueOf(reader, groups_[place].key), out);
    out.Flush();
    Write(writes_);
  }

  void EndFlush() override {
    StatefulOperator::EndFlush();
    places_ = {};
    keys_ = {};
    groups_ = std::vector<Group>();
    changes_ = std::vector<Accumulated>();
    group_bytes_ = 0;
    for (Values& values : values_) values.reader = {};
  }

  // The changes are in the order of their groups.
  static std::span<const StateEntry> TakeValuesOf(const Group& group, Values& values) {
    const auto is_its = [&](const StateEntry& entry) {
      return entry.key.substr(StateEntry::kTableBytes)
          .starts_with(group.key.substr(StateEntry::kTableBytes));
    };
    const auto own = values.unread.first(std::ranges::find_if_not(values.unread, is_its) -
                                         values.unread.begin());
    values.unread = values.unread.subspan(own.size());
    return own;
  }

  void CountDistinct(size_t accumulator, const std::vector<uint32_t>& order) {
    StateReader reader = flow_.store.Read();
    const bool counts_repeats = plan_.takes_retractions || flow_.ttl_ms > 0;
    std::vector<StateEntry> written;
    for (const uint32_t place : order) {
      for (const StateEntry& change : TakeValuesOf(groups_[place], values_[accumulator])) {
        const StateEntry* stored = OrThrow(reader.Find(change.key, change.group_size));
        const int64_t before = stored != nullptr ? stored->count : 0;
        ChangeOf(place, accumulator).count += int{before + change.count > 0} - int{before > 0};
        if (before > 0 ? counts_repeats : change.count > 0) written.push_back(change);
      }
    }
    ThrowIfError(flow_.store.Write(written));
  }

  // No value before the last extreme and the first change can be there.
  static void FindExtreme(const Group& group, Values& values, std::string& extreme) {
    const auto changes = TakeValuesOf(group, values);
    if (changes.empty() || (!extreme.empty() && changes[0].member() > extreme)) return;
    ThrowIfError(values.reader.SeekGroup(changes[0].group(), changes[0].member()));
    const StateEntry* first = NextOf(values.reader);
    extreme = first != nullptr ? first->member() : "";
  }

  // Each group also has a row that no aggregate takes, so that it has a result if it is empty.
  void Recompute(const std::vector<uint32_t>& order) {
    Write(rows_);
    Types columns = {Type::BIGINT, Type::BOOLEAN};
    columns.insert(columns.end(), plan_.input.end() - static_cast<int>(plan_.recomputed_columns),
                   plan_.input.end());
    Fragment fragment(flow_, columns);
    StateReader reader = flow_.store.Read();
    for (const uint32_t place : order) {
      fragment.rows().Integer(place).Integer(0).Nulls(plan_.recomputed_columns).End(0, 1);
      ThrowIfError(reader.SeekGroup(InTable(rows_table_, groups_[place].key)));
      while (const StateEntry* entry = NextOf(reader)) {
        for (int64_t copy = 0; copy < entry->count; ++copy)
          fragment.rows().Integer(place).Integer(1).Stored(entry->member(), 1);
      }
    }
    RunPlan(flow_, RecomputingPlan(fragment), [&](Chunk& results) {
      const RowEncoder encoder(results);
      const int64_t* places = TrailerOf(results, kArrival);
      for (size_t i = 0, column = 0; i < values_.size(); ++i) {
        if (plan_.accumulators[i].kind != Accumulator::kRecomputed) continue;
        for (size_t row = 0; row < results.size(); ++row)
          encoder.Values(column, column + 1, row, ChangeOf(places[row], i).bytes);
        ++column;
      }
    });
  }

  PlanPtr RecomputingPlan(Fragment& fragment) const {
    constexpr duckdb::idx_t kGroupTable = Fragment::kResultTable + 1;
    duckdb::vector<BoundPtr> aggregates;
    duckdb::vector<BoundPtr> columns;
    for (const BoundPtr& given : plan_.recomputed) {
      columns.push_back(ColumnAt(given->return_type, Fragment::kResultTable, aggregates.size()));
      aggregates.push_back(Fragment::Rebound(*given, 2));
      BoundPtr& filter = aggregates.back()->Cast<duckdb::BoundAggregateExpression>().filter;
      filter = !filter ? fragment.Column(1)
                       : duckdb::make_uniq<duckdb::BoundConjunctionExpression>(
                             duckdb::ExpressionType::CONJUNCTION_AND, fragment.Column(1),
                             std::move(filter));
    }
    for (size_t i = 0; i < kTrailers; ++i)
      columns.push_back(ColumnAt(Type::BIGINT, kGroupTable, 0));
    auto plan = duckdb::make_uniq<duckdb::LogicalAggregate>(kGroupTable, Fragment::kResultTable,
                                                            std::move(aggregates));
    plan->groups.push_back(fragment.Column(0));
    plan->grouping_sets.push_back({0});
    return Projected(Above(fragment.Scan(), std::move(plan)), std::move(columns));
  }

  // The groups are in the order of the times at which they close.
  void GiveClosed() {
    const int64_t passed = Passed();
    std::string first;
    AppendInteger(frontier() + 1, first);
    StateReader reader = flow_.store.Read();
    ThrowIfError(reader.SeekRange(table_, first));
    RowBuilder out = Emitter();
    int64_t last = kNoTime;
    for (const StateEntry* entry = NextOf(reader); entry != nullptr; entry = NextOf(reader)) {
      if (entry->stamp > passed) {
        if (timing_ == Timing::kClock) flow_.next_due = std::min(flow_.next_due, entry->stamp);
        break;
      }
      last = entry->stamp;
      ByteReader in(entry->value);
      in.Zigzag();
      const int64_t arrival = in.Zigzag();
      result_.clear();
      for (const Accumulator& accumulator : plan_.accumulators) {
        accumulator.Read(in, state_);
        accumulator.AppendResult(state_, result_);
      }
      out.Values(entry->key.substr(StateEntry::kTableBytes)).Values(result_).End(arrival, 1);
    }
    out.Flush();
    ExpireUpTo(passed == Watermark::kEnd ? last : passed);
  }

  void Update(size_t place, std::optional<std::string_view> stored, RowBuilder& out) {
    const Group& group = groups_[place];
    ByteReader in(stored.value_or(""));
    const int64_t rows = in.Zigzag() + group.rows;
    const int64_t old_arrival = in.Zigzag();
    const bool gives = timing_ == Timing::kNone;
    old_result_.clear();
    result_.clear();
    states_.clear();
    for (size_t i = 0; i < values_.size(); ++i) {
      const Accumulator& accumulator = plan_.accumulators[i];
      accumulator.Read(in, state_);
      if (gives && stored) accumulator.AppendResult(state_, old_result_);
      accumulator.Merge(state_, ChangeOf(place, i));
      if (accumulator.kind == Accumulator::kRecomputed)
        state_.bytes = std::move(ChangeOf(place, i).bytes);
      if (accumulator.kind == Accumulator::kExtreme && values_[i].changes != nullptr)
        FindExtreme(group, values_[i], state_.bytes);
      if (gives) accumulator.AppendResult(state_, result_);
      accumulator.Write(state_, states_);
    }
    const bool exists = rows > 0 || plan_.is_total;
    const bool is_same = gives && stored && exists && result_ == old_result_;
    const int64_t arrival = is_same ? old_arrival : std::max(old_arrival, group.arrival);
    const std::string_view key = group.key.substr(StateEntry::kTableBytes);
    const int64_t mark = stored && exists ? kHalfOfUpdate : kNoTime;
    out.KeepPair();
    if (gives && stored && !is_same) out.Values(key).Values(old_result_).End(old_arrival, -1, mark);
    if (gives && exists && !is_same) out.Values(key).Values(result_).End(arrival, 1, mark);
    if (exists) {
      result_.clear();
      PutZigzag(result_, rows);
      PutZigzag(result_, arrival);
      writes_.Put(group.key, group.key.size(), group.stamp, result_.append(states_));
    } else if (stored) {
      writes_.Erase(group.key, group.key.size(), group.stamp);
    }
    WriteIfMany(writes_);
  }

  const Aggregation plan_;
  const std::string table_ = AddTable();
  const std::string rows_table_ = AddTable();
  std::vector<Values> values_;
  StateChanges& rows_ = AddChanges();
  StateChanges& writes_ = AddChanges();

  std::deque<std::string> keys_;
  absl::flat_hash_map<std::string_view, size_t> places_;
  std::vector<Group> groups_;
  /// One for each group and accumulator.
  std::vector<Accumulated> changes_;
  int64_t group_bytes_ = 0;

  /// Update reuses these.
  Accumulated state_;
  std::string old_result_;
  std::string result_;
  std::string states_;
};

}  // namespace

std::unique_ptr<StatefulOperator> MakeAggregation(Flow& flow, Aggregation aggregation) {
  return std::make_unique<Aggregator>(flow, std::move(aggregation));
}

}  // namespace cowl::incremental
