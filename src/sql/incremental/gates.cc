#include "sql/incremental/gates.h"

#include <queue>

namespace cowl::incremental {
namespace {

int64_t TimeOfEntry(const StateEntry& entry) { return ReadFixed(entry.member()); }

std::string FixedBytes(int64_t value) {
  std::string bytes;
  AppendFixed(value, bytes);
  return bytes;
}

// Its entries are a time, an arrival and a row.
class Gate : public StatefulOperator {
 public:
  Gate(Flow& flow, Types values, Timing timing, Operator* partner)
      : StatefulOperator(flow, std::move(values), timing), partner_(partner) {}

  void Settle() override {
    int64_t passed = timing_ == Timing::kNone ? kNoTime : Passed();
    if (partner_ != nullptr) passed = InputWatermark().With(partner_->WatermarkWithout({})).time;
    // A watermark that an idle source has let pass may move back.
    passed = std::max(passed, frontier());
    for (const StateEntry& entry : passed_.Sorted())
      rows_.Count(entry.key, entry.group_size, entry.stamp, entry.count);
    passed_.Clear();
    std::span<const StateEntry> held = rows_.Sorted();
    StateReader reader = flow_.store.Read();
    ThrowIfError(reader.SeekRange(table_, FixedBytes(frontier() + 1)));
    const StateEntry* stored = NextOf(reader);
    RowBuilder out = Emitter();
    int64_t last = kNoTime;
    while (stored != nullptr || !held.empty()) {
      const int order = stored == nullptr ? 1
                        : held.empty()    ? -1
                                          : stored->key.compare(held[0].key);
      const StateEntry& next = order <= 0 ? *stored : held[0];
      if (TimeOfEntry(next) > passed) {
        if (timing_ == Timing::kClock) flow_.next_due = std::min(flow_.next_due, TimeOfEntry(next));
        break;
      }
      last = TimeOfEntry(next);
      const int64_t count = next.count + (order == 0 ? held[0].count : 0);
      if (count != 0) out.Stored(next.member().substr(kFixedBytes), count);
      if (order >= 0) held = held.subspan(1);
      if (order <= 0) stored = NextOf(reader);
    }
    out.Flush();
    ThrowIfError(flow_.store.Write(held));
    rows_.Clear();
    ExpireUpTo(passed == Watermark::kEnd ? last : passed);
  }

  void Clear() override {
    passed_.Clear();
    EndFlush();
  }

  Watermark WatermarkWithout(const Sources& ignored) const override {
    const Watermark own = Operator::WatermarkWithout(ignored);
    return partner_ != nullptr ? own.With(partner_->WatermarkWithout(ignored)) : own;
  }

 private:
  void Gather(int, Chunk& rows) override {
    const RowEncoder encoder(rows);
    const int64_t* arrivals = TrailerOf(rows, kArrival);
    const int64_t* weights = TrailerOf(rows, kWeight);
    std::string key;
    for (size_t row = 0; row < rows.size(); ++row) {
      const size_t last = types.size() - 1;
      const auto time =
          encoder.IsNull(last, row) ? kNoTime : static_cast<int64_t>(encoder.Integer(last, row));
      key = table_;
      AppendFixed(time, key);
      AppendFixed(arrivals[row], key);
      encoder.Values(0, types.size(), row, key);
      rows_.Count(key, table_.size(), time, weights[row]);
    }
  }

  // A row whose time has passed cannot be stored, and may yet be retracted unless it has no time.
  void Flush() override {
    std::span<const StateEntry> held = rows_.Sorted();
    RowBuilder out = Emitter();
    for (; !held.empty() && TimeOfEntry(held[0]) <= frontier(); held = held.subspan(1)) {
      const StateEntry& entry = held[0];
      if (TimeOfEntry(entry) == kNoTime) {
        out.Stored(entry.member().substr(kFixedBytes), entry.count);
      } else {
        passed_.Count(entry.key, entry.group_size, entry.stamp, entry.count);
      }
    }
    out.Flush();
    ThrowIfError(flow_.store.Write(held));
  }

  Operator* const partner_;
  const std::string table_ = AddTable();
  StateChanges& rows_ = AddChanges();
  StateChanges passed_;
};

// An operator that takes each key's rows in the order in which they came. Its entries are a key, a
// count, and then in their values a time, a mark, a weight, an arrival and a row.
class KeyedSequence : public StatefulOperator {
 protected:
  struct Step {
    explicit Step(std::string_view value)
        : time(ReadFixed(value)),
          mark(ReadFixed(value.substr(kFixedBytes))),
          weight(ReadFixed(value.substr(2 * kFixedBytes))),
          row(value.substr(3 * kFixedBytes)) {}

    int64_t time;
    int64_t mark;
    int64_t weight;
    std::string_view row;
  };

  using StatefulOperator::StatefulOperator;

  void GatherSteps(Chunk& rows, size_t keys, size_t time, size_t first_value, size_t end) {
    const RowEncoder encoder(rows);
    const int64_t* arrivals = TrailerOf(rows, kArrival);
    const int64_t* weights = TrailerOf(rows, kWeight);
    const int64_t* marks = TrailerOf(rows, kMark);
    std::string key;
    std::string value;
    for (size_t row = 0; row < rows.size(); ++row) {
      if (encoder.IsNull(time, row)) continue;
      key = by_key_;
      encoder.Keys(0, keys, row, key);
      const size_t group_size = key.size();
      AppendFixed(++count_, key);
      value.clear();
      AppendFixed(static_cast<int64_t>(encoder.Integer(time, row)), value);
      AppendFixed(timing_ == Timing::kClock ? kNoTime : std::max(marks[row], frontier()), value);
      AppendFixed(weights[row], value);
      AppendFixed(arrivals[row], value);
      encoder.Values(first_value, end, row, value);
      steps_.Put(key, group_size, 0, value);
    }
  }

  const std::string by_key_ = AddTable();
  StateChanges& steps_ = AddChanges();
  StateChanges& writes_ = AddChanges();

 private:
  int64_t count_ = 0;
};

// A key's value is the last time that has been given, and then each waiting row's due time and
// time.
class KeyedLateFilter : public KeyedSequence {
 public:
  KeyedLateFilter(Flow& flow, Types values, size_t keys, int64_t range)
      : KeyedSequence(flow, std::move(values), Timing::kEvent), keys_(keys), range_(range) {}

 private:
  using Waiting = std::pair<int64_t, int64_t>;

  void Gather(int, Chunk& rows) override {
    GatherSteps(rows, keys_, types.size() - 1, 0, types.size() - 2);
  }

  void Flush() override {
    StateReader reader = flow_.store.Read();
    RowBuilder out = Emitter();
    for (auto steps = steps_.Sorted(); !steps.empty();) {
      const auto group = TakeGroup(steps);
      ByteReader in(ValueOf(reader, group[0].group()).value_or(""));
      int64_t given = in.remaining() > 0 ? in.Zigzag() : kNoTime;
      int64_t cleanup = in.remaining() > 0 ? in.Zigzag() : kNoTime;
      int64_t life = in.remaining() > 0 ? in.Zigzag() : 0;
      std::priority_queue<Waiting, std::vector<Waiting>, std::greater<>> waiting;
      while (in.remaining() > 0) waiting.push({in.Zigzag(), in.Zigzag()});
      for (const StateEntry& entry : group) {
        const Step step(entry.value);
        for (; !waiting.empty() && waiting.top().first <= step.mark; waiting.pop()) {
          given = std::max(given, waiting.top().second);
          if (given == cleanup) given = cleanup = kNoTime;
        }
        flow_.late_rows += step.time <= given ? 1 : 0;
        if (step.time <= given) continue;
        const int64_t due = std::max(step.time, step.mark + 1);
        waiting.emplace(due, step.time);
        if (range_ > 0 && cleanup == kNoTime) life = ReadFixed(step.row);
        if (range_ > 0 && cleanup < step.time + range_ + kTickMicros) {
          cleanup = step.time + range_ * 3 / 2 / kTickMicros * kTickMicros + kTickMicros;
          waiting.emplace(std::max(cleanup, step.mark + 1), cleanup);
        }
        out.Values(step.row.substr(kFixedBytes))
            .Integer(life)
            .Integer(due)
            .End(ReadFixed(step.row), step.weight);
      }
      std::string value;
      PutZigzag(value, given);
      PutZigzag(value, cleanup);
      PutZigzag(value, life);
      int64_t stamp = frontier() + 1;
      for (; !waiting.empty(); waiting.pop()) {
        stamp = std::max(stamp, waiting.top().first);
        PutZigzag(value, waiting.top().first);
        PutZigzag(value, waiting.top().second);
      }
      writes_.Put(group[0].group(), group[0].group_size, range_ > 0 ? stamp : StateEntry::kNever,
                  value);
    }
    out.Flush();
    Write(writes_);
  }

  const size_t keys_;
  const int64_t range_;
};

class RisingRows : public KeyedSequence {
 public:
  RisingRows(Flow& flow, Types values, size_t keys)
      : KeyedSequence(flow, std::move(values), Timing::kNone), keys_(keys) {}

 private:
  void Gather(int, Chunk& rows) override {
    GatherSteps(rows, keys_, keys_, keys_ + 1, WidthOf(rows));
  }

  void Flush() override {
    StateReader reader = flow_.store.Read();
    RowBuilder out = Emitter();
    for (auto steps = steps_.Sorted(); !steps.empty();) {
      const auto group = TakeGroup(steps);
      const std::optional<std::string_view> stored = ValueOf(reader, group[0].group());
      int64_t latest = stored ? ReadFixed(*stored) : kNoTime;
      for (const StateEntry& entry : group) {
        const Step step(entry.value);
        latest = std::max(latest, step.time);
        if (step.time == latest) out.Stored(step.row, step.weight);
      }
      writes_.Put(group[0].group(), group[0].group_size, StampFor(0), FixedBytes(latest));
    }
    out.Flush();
    Write(writes_);
  }

  const size_t keys_;
};

// A key's value lists its sessions. Their rows are in another table by key, time and arrival, and
// a third has the keys by the times at which their sessions may close.
class Sessions : public KeyedSequence {
 public:
  Sessions(Flow& flow, Types values, size_t keys, int64_t gap, Timing timing)
      : KeyedSequence(flow, std::move(values), timing), keys_(keys), gap_(gap) {}

  void Settle() override {
    if (held_bytes() > 0) Flush();
    EndFlush();
    const int64_t passed = Passed();
    StateReader timers = flow_.store.Read();
    ThrowIfError(timers.SeekRange(timers_, FixedBytes(frontier() + 1)));
    int64_t last = kNoTime;
    const StateEntry* timer = NextOf(timers);
    for (; timer != nullptr && TimeOfEntry(*timer) <= passed; timer = NextOf(timers)) {
      last = TimeOfEntry(*timer);
      const std::string key = std::string(by_key_).append(timer->member().substr(kFixedBytes));
      steps_.Count(key, key.size(), 0, 1);
      if (steps_.bytes() > flow_.budget_bytes()) CloseDue(passed);
    }
    if (timer != nullptr && timing_ == Timing::kClock)
      flow_.next_due = std::min(flow_.next_due, TimeOfEntry(*timer));
    CloseDue(passed);
    ExpireUpTo(passed == Watermark::kEnd ? last : passed);
  }

 private:
  struct Session {
    int64_t closing() const { return end - kTickMicros; }

    int64_t start;
    int64_t end;
    /// The last row that it can have. A late row may begin another session within its times.
    int64_t last_arrival = INT64_MAX;
  };

  void Gather(int, Chunk& rows) override {
    GatherSteps(rows, keys_, keys_, keys_ + 1, WidthOf(rows));
  }

  static std::vector<Session> Parse(std::optional<std::string_view> value) {
    std::vector<Session> sessions;
    for (ByteReader in(value.value_or("")); in.remaining() > 0;)
      sessions.push_back({in.Zigzag(), in.Zigzag(), in.Zigzag()});
    return sessions;
  }

  void Store(std::string_view key, const std::vector<Session>& sessions) {
    std::string value;
    for (const Session& session : sessions) {
      for (const int64_t number : {session.start, session.end, session.last_arrival})
        PutZigzag(value, number);
    }
    if (value.empty()) return writes_.Erase(key, key.size(), StateEntry::kNever);
    writes_.Put(key, key.size(), StateEntry::kNever, value);
  }

  // As in Flink, a row is late if the session that it would make has closed. `open` is in order.
  bool Place(const Step& step, std::vector<Session>& open, std::vector<Session>& closed) const {
    const auto first_open = std::ranges::upper_bound(open, step.mark, {}, &Session::closing);
    for (const Session& session : std::span(open.begin(), first_open))
      closed.push_back({session.start, session.end, ReadFixed(step.row) - 1});
    open.erase(open.begin(), first_open);
    Session made{step.time, step.time + gap_};
    const auto first = std::ranges::lower_bound(open, made.start, {}, &Session::end);
    const auto end = std::ranges::upper_bound(open, made.end, {}, &Session::start);
    if (step.weight < 0) return first < end && first->start <= step.time;
    if (first < end) made = {std::min(made.start, first->start), std::max(made.end, end[-1].end)};
    if (made.closing() <= step.mark) return false;
    open.insert(open.erase(first, std::max(first, end)), made);
    return true;
  }

  void Flush() override {
    StateReader reader = flow_.store.Read();
    for (auto steps = steps_.Sorted(); !steps.empty();) {
      const auto group = TakeGroup(steps);
      const std::string_view key = group[0].group();
      std::vector<Session> open;
      std::vector<Session> closed;
      for (const Session& session : Parse(ValueOf(reader, key)))
        (session.last_arrival == INT64_MAX ? open : closed).push_back(session);
      for (const StateEntry& entry : group) {
        const Step step(entry.value);
        if (Place(step, open, closed)) {
          writes_.Count(InTable(rows_, key).append(FixedBytes(step.time)).append(step.row),
                        key.size(), StateEntry::kNever, step.weight);
        } else {
          ++flow_.late_rows;
        }
      }
      closed.insert(closed.end(), open.begin(), open.end());
      for (const Session& session : closed) {
        const int64_t due = StampFor(session.closing());
        writes_.Put((timers_ + FixedBytes(due)).append(key.substr(by_key_.size())), timers_.size(),
                    due, "");
      }
      Store(key, closed);
    }
    Write(writes_);
  }

  void CloseDue(int64_t passed) {
    StateReader lists = flow_.store.Read();
    StateReader rows = flow_.store.Read();
    RowBuilder out = Emitter();
    for (const StateEntry& due : steps_.Sorted()) {
      std::vector<Session> sessions = Parse(ValueOf(lists, due.key));
      const auto is_open = [&](const Session& session) { return session.closing() > passed; };
      const auto open = std::ranges::stable_partition(sessions, std::not_fn(is_open)).begin();
      if (open == sessions.begin()) continue;
      GiveRows(rows, InTable(rows_, due.key), {sessions.begin(), open}, out);
      Store(due.key, {open, sessions.end()});
    }
    out.Flush();
    Write(writes_);
    steps_.Clear();
  }

  // A row is in the first session to close of those that it fits.
  void GiveRows(StateReader& reader, const std::string& key, std::span<const Session> closed,
                RowBuilder& out) {
    int64_t reached = kNoTime;
    for (const Session& session : closed) {
      const bool overlaps = std::exchange(reached, std::max(reached, session.end)) > session.start;
      ThrowIfError(reader.SeekGroup(key, FixedBytes(session.start)));
      for (const StateEntry* entry = NextOf(reader);
           entry != nullptr && TimeOfEntry(*entry) < session.end; entry = NextOf(reader)) {
        const std::string_view row = entry->member().substr(kFixedBytes);
        const auto has_it = [&](const Session& one) {
          return one.start <= TimeOfEntry(*entry) && TimeOfEntry(*entry) < one.end &&
                 ReadFixed(row) <= one.last_arrival;
        };
        const auto earlier = closed.first(&session - closed.data());
        if (!has_it(session) || (overlaps && std::ranges::any_of(earlier, has_it))) continue;
        out.Values(row.substr(kFixedBytes)).Integer(session.start).Integer(session.end - gap_);
        out.End(ReadFixed(row), entry->count);
        writes_.Count(entry->key, entry->group_size, StateEntry::kNever, -entry->count);
        WriteIfMany(writes_);
      }
    }
  }

  const size_t keys_;
  const int64_t gap_;
  const std::string rows_ = AddTable();
  const std::string timers_ = AddTable();
};

}  // namespace

std::unique_ptr<StatefulOperator> MakeGate(Flow& flow, Types types, Timing timing,
                                           Operator* partner) {
  return std::make_unique<Gate>(flow, std::move(types), timing, partner);
}

std::unique_ptr<StatefulOperator> MakeRisingRows(Flow& flow, Types types, size_t keys) {
  return std::make_unique<RisingRows>(flow, std::move(types), keys);
}

std::unique_ptr<StatefulOperator> MakeKeyedLateFilter(Flow& flow, Types types, size_t keys,
                                                      int64_t range_micros) {
  return std::make_unique<KeyedLateFilter>(flow, std::move(types), keys, range_micros);
}

std::unique_ptr<StatefulOperator> MakeSessions(Flow& flow, Types types, size_t keys,
                                               int64_t gap_micros, Timing timing) {
  return std::make_unique<Sessions>(flow, std::move(types), keys, gap_micros, timing);
}

}  // namespace cowl::incremental
