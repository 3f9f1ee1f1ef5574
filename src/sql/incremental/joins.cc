#include "sql/incremental/joins.h"

#include <duckdb/execution/expression_executor.hpp>

namespace cowl::incremental {
namespace {

Types BothRows(const std::array<Types, 2>& rows) { return Joined(rows[0], rows[1]); }

Types WithFlag(Types types) { return Joined(std::move(types), {Type::BOOLEAN}); }

Types ResultOfJoin(const StreamJoin& join) {
  if (join.gives_pairs()) return BothRows(join.rows);
  return join.kind == StreamJoin::kMark ? WithFlag(join.rows[0]) : join.rows[0];
}

// Each side's entries are a key, an arrival and a row. Where it matters whether a row has partners,
// its tally is their number times its count.
class Joiner : public StatefulOperator {
 public:
  Joiner(Flow& flow, StreamJoin given)
      : StatefulOperator(flow, ResultOfJoin(given), given.timing), plan_(std::move(given)) {}

 private:
  /// A stored row of the other side, and how many partners the changes have given it.
  struct Partner {
    std::string key;
    StateEntry entry;
    int64_t gained = 0;
  };
  struct Pair {
    size_t change;
    size_t partner;
    int64_t partner_count;
  };

  bool Tallies(int side) const {
    if (side == 1) return plan_.kind == StreamJoin::kRight || plan_.kind == StreamJoin::kFull;
    return plan_.kind != StreamJoin::kInner && plan_.kind != StreamJoin::kRight;
  }

  void Gather(int side, Chunk& rows) override {
    const RowEncoder encoder(rows);
    const int64_t* arrivals = TrailerOf(rows, kArrival);
    const int64_t* weights = TrailerOf(rows, kWeight);
    const size_t keys = plan_.matches_nulls.size();
    std::optional<RowBuilder> lonely;
    std::string key;
    for (size_t row = 0; row < rows.size(); ++row) {
      key = tables_[side];
      encoder.Keys(0, keys, row, key);
      const size_t group_size = key.size();
      AppendFixed(arrivals[row], key);
      encoder.Values(keys, WidthOf(rows), row, key);
      bool can_match = true;
      for (size_t i = 0; i < keys; ++i)
        can_match &= plan_.matches_nulls[i] || !encoder.IsNull(i, row);
      if (can_match) {
        changes_[side]->Count(key, group_size, StampFor(encoder, WidthOf(rows) - 1, row),
                              weights[row]);
      } else if (Tallies(side)) {
        if (!lonely) lonely.emplace(types, [this](Chunk& out) { Emit(out); });
        GiveAlone(side, std::string_view(key).substr(group_size), weights[row], 0, *lonely);
      }
    }
    if (lonely) lonely->Flush();
  }

  // Gives what a row comes to, apart from its pairs, while it has that many partners.
  void GiveAlone(int side, std::string_view row, int64_t weight, int64_t partners,
                 RowBuilder& out) const {
    if (plan_.kind != StreamJoin::kMark && (partners > 0) != (plan_.kind == StreamJoin::kSemi))
      return;
    out.Nulls(side == 1 ? plan_.rows[0].size() : 0).Values(row.substr(kFixedBytes));
    if (side == 0 && plan_.gives_pairs()) out.Nulls(plan_.rows[1].size());
    if (plan_.kind == StreamJoin::kMark) out.Integer(partners > 0 ? 1 : 0);
    out.End(ReadFixed(row), weight);
  }

  void CheckSingle(int64_t partners) const {
    if (plan_.kind == StreamJoin::kSingle && partners > 1)
      throw duckdb::InvalidInputException(
          "a subquery that stands for a value has given several rows");
  }

  // The right side goes first, as it is usually what the left looks up.
  void Flush() override {
    for (const int side : {1, 0}) {
      if (!changes_[side]->empty()) Apply(side);
      changes_[side]->Clear();
    }
  }

  void Apply(int side) {
    const std::span<const StateEntry> all = changes_[side]->Sorted();
    std::vector<StateEntry> changes(all.begin(), all.end());
    RowBuilder alone = Emitter();
    RowBuilder pairs(BothRows(plan_.rows), [&](Chunk& rows) { Match(rows, changes); });
    pairs_.clear();
    partners_.clear();
    StateReader reader = flow_.store.Read();
    for (auto rest = all; !rest.empty();) {
      const auto group = TakeGroup(rest);
      ThrowIfError(reader.SeekGroup(InTable(tables_[1 - side], group[0].group())));
      while (const StateEntry* partner = NextOf(reader)) {
        if (Tallies(1 - side)) partners_.push_back({std::string(partner->key), *partner});
        for (const StateEntry& change : group) {
          const std::string_view left = side == 0 ? change.member() : partner->member();
          const std::string_view right = side == 0 ? partner->member() : change.member();
          pairs_.push_back(
              {static_cast<size_t>(&change - all.data()), partners_.size() - 1, partner->count});
          pairs.Values(left.substr(kFixedBytes)).Values(right.substr(kFixedBytes));
          pairs.End(std::max(ReadFixed(left), ReadFixed(right)), change.count * partner->count);
        }
        if (partners_.size() < STANDARD_VECTOR_SIZE) continue;
        pairs.Flush();
        SettlePartners(1 - side, alone);
      }
    }
    pairs.Flush();
    SettlePartners(1 - side, alone);
    for (StateEntry& change : changes) {
      if (Tallies(side)) GiveAlone(side, change.member(), change.count, change.tally, alone);
      if (side == 0) CheckSingle(change.tally);
      change.tally = Tallies(side) ? change.tally * change.count : 0;
    }
    alone.Flush();
    ThrowIfError(flow_.store.Write(changes));
    Write(tallies_);
  }

  // Until they are written, the changes' tallies are their numbers of partners.
  void Match(Chunk& rows, std::vector<StateEntry>& changes) {
    duckdb::SelectionVector passed(rows.size());
    const size_t count =
        plan_.condition
            ? duckdb::ExpressionExecutor(client(), *plan_.condition).SelectExpression(rows, passed)
            : rows.size();
    for (size_t i = 0; i < count; ++i) {
      const Pair& pair = pairs_[count == rows.size() ? i : passed.get_index(i)];
      changes[pair.change].tally += pair.partner_count;
      if (!partners_.empty()) partners_[pair.partner].gained += changes[pair.change].count;
    }
    pairs_.clear();
    if (!plan_.gives_pairs()) return;
    Chunk out;
    Select(rows, passed, count, out);
    Emit(out);
  }

  void SettlePartners(int side, RowBuilder& alone) {
    for (const auto& [key, entry, gained] : partners_) {
      if (gained == 0) continue;
      const int64_t before = entry.tally / entry.count;
      if (side == 0) CheckSingle(before + gained);
      if ((before > 0) != (before + gained > 0)) {
        const std::string_view row = std::string_view(key).substr(entry.group_size);
        GiveAlone(side, row, -entry.count, before, alone);
        GiveAlone(side, row, entry.count, before + gained, alone);
      }
      tallies_.Count(key, entry.group_size, entry.stamp, 0, entry.count * gained);
    }
    partners_.clear();
    WriteIfMany(tallies_);
  }

  const StreamJoin plan_;
  const std::array<std::string, 2> tables_ = {AddTable(), AddTable()};
  const std::array<StateChanges*, 2> changes_ = {&AddChanges(), &AddChanges()};
  StateChanges& tallies_ = AddChanges();
  std::vector<Pair> pairs_;
  std::vector<Partner> partners_;
};

// A version's key has its time and arrival, the latest first. The value of a delete is empty, and
// that of a row begins with a byte.
class TemporalJoiner : public StatefulOperator {
 public:
  TemporalJoiner(Flow& flow, size_t keys, const std::array<Types, 2>& rows,
                 const StatefulOperator& gate, bool takes_retractions)
      : StatefulOperator(flow, WithFlag(BothRows(rows)), Timing::kEvent),
        keys_(keys),
        version_width_(rows[1].size()),
        gate_(gate),
        takes_retractions_(takes_retractions) {}

 private:
  void Gather(int side, Chunk& rows) override {
    const RowEncoder encoder(rows);
    const int64_t* arrivals = TrailerOf(rows, kArrival);
    const int64_t* weights = TrailerOf(rows, kWeight);
    const int64_t* marks = TrailerOf(rows, kMark);
    const size_t last = WidthOf(rows) - 1;
    std::string key;
    std::string value;
    for (size_t row = 0; row < rows.size(); ++row) {
      key = table_;
      encoder.Keys(0, keys_, row, key);
      const size_t group_size = key.size();
      int64_t time =
          encoder.IsNull(last, row) ? kNoTime : static_cast<int64_t>(encoder.Integer(last, row));
      if (side == 0) {
        AppendFixed(~time, key);
        AppendFixed(arrivals[row], key);
        encoder.Values(keys_, last, row, key);
        probes_.Count(key, group_size, 0, weights[row]);
        continue;
      }
      // A delete has its row's old time. A retraction must find the version that its row found.
      if (weights[row] < 0) time = std::max(time, marks[row] + 1);
      if (takes_retractions_) time = std::max(time, gate_.frontier() + 1);
      AppendFixed(~time, key);
      AppendFixed(~arrivals[row], key);
      value.assign(weights[row] > 0 ? 1 : 0, '+');
      if (weights[row] > 0) encoder.Values(keys_, last, row, value);
      bool has_key = true;
      for (size_t i = 0; i < keys_; ++i) has_key &= !encoder.IsNull(i, row);
      if (has_key) versions_.Put(key, group_size, StateEntry::kNever, value);
    }
  }

  void Flush() override {
    ThrowIfError(flow_.store.Write(versions_.Sorted()));
    StateReader reader = flow_.store.Read();
    RowBuilder out = Emitter();
    for (const StateEntry& probe : probes_.Sorted()) {
      ThrowIfError(reader.SeekGroup(probe.group(), probe.member().substr(0, kFixedBytes)));
      const StateEntry* version = NextOf(reader);
      const std::string_view row = probe.member().substr(kFixedBytes);
      out.Values(row.substr(kFixedBytes));
      if (version == nullptr || version->value.empty()) {
        out.Nulls(version_width_).Integer(0);
      } else {
        out.Values(version->value.substr(1)).Integer(1);
      }
      out.End(ReadFixed(row), probe.count);
    }
    out.Flush();
    if (!takes_retractions_) Prune(reader);
  }

  // Of the versions that the watermark has passed, only the latest is needed.
  void Prune(StateReader& reader) {
    std::string passed;
    AppendFixed(~frontier(), passed);
    for (auto versions = versions_.Sorted(); !versions.empty();) {
      ThrowIfError(reader.SeekGroup(TakeGroup(versions)[0].group(), passed));
      const StateEntry* version = NextOf(reader);
      if (version != nullptr && !version->value.empty()) version = NextOf(reader);
      for (; version != nullptr; version = NextOf(reader)) {
        pruned_.Erase(version->key, version->group_size, StateEntry::kNever);
        WriteIfMany(pruned_);
      }
    }
    Write(pruned_);
  }

  const size_t keys_;
  const size_t version_width_;
  const StatefulOperator& gate_;
  const bool takes_retractions_;
  const std::string table_ = AddTable();
  StateChanges& versions_ = AddChanges();
  StateChanges& probes_ = AddChanges();
  StateChanges& pruned_ = AddChanges();
};

}  // namespace

std::unique_ptr<StatefulOperator> MakeJoin(Flow& flow, StreamJoin join) {
  return std::make_unique<Joiner>(flow, std::move(join));
}

std::unique_ptr<StatefulOperator> MakeTemporalJoin(Flow& flow, size_t keys,
                                                   const std::array<Types, 2>& rows,
                                                   const StatefulOperator& gate,
                                                   bool takes_retractions) {
  return std::make_unique<TemporalJoiner>(flow, keys, rows, gate, takes_retractions);
}

}  // namespace cowl::incremental
