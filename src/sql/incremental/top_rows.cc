#include "sql/incremental/top_rows.h"

namespace cowl::incremental {
namespace {

Types RowOfTop(const TopRows& top) {
  Types types(top.input.begin() + static_cast<int>(top.keys + top.orders.size()), top.input.end());
  if (top.gives_rank) types.emplace_back(Type::BIGINT);
  return types;
}

// A row's bytes are its sort keys, its arrival, its values, and the size of its sort keys. A key's
// value lists its first rows with their counts.
class TopKeeper : public StatefulOperator {
 public:
  TopKeeper(Flow& flow, TopRows given)
      : StatefulOperator(flow, RowOfTop(given), given.timing), plan_(std::move(given)) {}

 private:
  struct Ranked {
    std::string_view sort_keys() const {
      return row.substr(
          0, ByteReader(row.substr(row.size() - sizeof(uint32_t))).LittleEndian<uint32_t>());
    }

    std::string_view row;
    int64_t count;
    int64_t rank = 0;
  };
  using Top = std::vector<Ranked>;

  void Gather(int, Chunk& rows) override {
    const RowEncoder encoder(rows);
    const int64_t* arrivals = TrailerOf(rows, kArrival);
    const int64_t* weights = TrailerOf(rows, kWeight);
    std::string key;
    for (size_t row = 0; row < rows.size(); ++row) {
      key = all_table_;
      encoder.Keys(0, plan_.keys, row, key);
      const size_t group_size = key.size();
      size_t column = plan_.keys;
      for (const TopRows::Order& order : plan_.orders)
        encoder.SortKey(column++, row, order.descends, order.nulls_first, key);
      const auto sort_size = static_cast<uint32_t>(key.size() - group_size);
      AppendFixed(plan_.prefers_later ? ~arrivals[row] : arrivals[row], key);
      encoder.Values(column, plan_.input.size(), row, key);
      PutLittleEndian(key, sort_size);
      rows_.Count(key, group_size, StampFor(encoder, 0, row), weights[row]);
    }
  }

  // Takes rows in their order. Returns false once no more can be among the first.
  bool Offer(Top& top, std::string_view row, int64_t count) const {
    Ranked next{row, count, 1};
    if (top.empty()) taken_ = 0;
    if (!top.empty()) {
      const Ranked& last = top.back();
      const bool is_tie = plan_.rank != TopRows::kRowNumber && last.sort_keys() == next.sort_keys();
      next.rank = is_tie                              ? last.rank
                  : plan_.rank == TopRows::kDenseRank ? last.rank + 1
                                                      : taken_ + 1;
    }
    if (next.rank > plan_.limit) return false;
    if (plan_.rank == TopRows::kRowNumber) next.count = std::min(count, plan_.limit - taken_);
    taken_ += next.count;
    top.push_back(next);
    return true;
  }

  void MergeInto(Top& top, std::span<const Ranked> old, std::span<const StateEntry> changes) const {
    while (!old.empty() || !changes.empty()) {
      const int order = old.empty()       ? 1
                        : changes.empty() ? -1
                                          : old[0].row.compare(changes[0].member());
      const int64_t count = (order <= 0 ? old[0].count : 0) + (order >= 0 ? changes[0].count : 0);
      if (count > 0 && !Offer(top, order <= 0 ? old[0].row : changes[0].member(), count)) return;
      if (order <= 0) old = old.subspan(1);
      if (order >= 0) changes = changes.subspan(1);
    }
  }

  // No row before the last first one and the first change can be there.
  void Refill(Top& top, StateReader& all, const Ranked& first, const StateEntry& change) {
    refilled_.clear();
    ThrowIfError(all.SeekGroup(change.group(), std::min(first.row, change.member())));
    while (const StateEntry* entry = NextOf(all)) {
      if (!Offer(top, refilled_.emplace_back(entry->member()), entry->count)) return;
    }
  }

  void Flush() override {
    std::span<const StateEntry> rows = rows_.Sorted();
    if (plan_.takes_retractions) ThrowIfError(flow_.store.Write(rows));
    StateReader tops = flow_.store.Read();
    StateReader all = flow_.store.Read();
    RowBuilder out = Emitter();
    Top old;
    Top top;
    std::string key;
    while (!rows.empty()) {
      const auto changes = TakeGroup(rows);
      key.assign(top_table_).append(changes[0].group().substr(top_table_.size()));
      old.clear();
      top.clear();
      for (ByteReader in(ValueOf(tops, key).value_or("")); in.remaining() > 0;) {
        const std::string_view row = in.Take(in.Zigzag());
        Offer(old, row, in.Zigzag());
      }
      const auto takes_from_top = [&](const StateEntry& change) {
        return change.count < 0 && change.member() <= old.back().row;
      };
      if (!old.empty() && std::ranges::any_of(changes, takes_from_top)) {
        Refill(top, all, old[0], changes[0]);
      } else {
        MergeInto(top, old, changes);
      }
      Store(key, changes[0].stamp, top, GiveDifference(old, top, out));
    }
    out.Flush();
    Write(writes_);
  }

  void Store(const std::string& key, int64_t stamp, const Top& top, bool has_changed) {
    if (!has_changed && flow_.ttl_ms == 0) return;
    value_.clear();
    for (const Ranked& ranked : top) {
      PutSized(value_, ranked.row);
      PutZigzag(value_, ranked.count);
    }
    if (top.empty()) writes_.Erase(key, key.size(), stamp);
    if (!top.empty()) writes_.Put(key, key.size(), stamp, value_);
    WriteIfMany(writes_);
  }

  // Makes the list that of the result's rows, in the order of their bytes and ranks.
  void Spread(const Top& top, Top& result) const {
    result.clear();
    for (const Ranked& ranked : top) {
      const bool is_numbered = plan_.gives_rank && plan_.rank == TopRows::kRowNumber;
      for (int64_t copy = 0; is_numbered && copy < ranked.count; ++copy)
        result.push_back({ranked.row, 1, ranked.rank + copy});
      if (!is_numbered)
        result.push_back({ranked.row, ranked.count, plan_.gives_rank ? ranked.rank : 0});
    }
  }

  // Retractions come first, so that no two rows have one rank at any time.
  bool GiveDifference(const Top& old, const Top& top, RowBuilder& out) {
    Spread(old, lost_);
    Spread(top, gained_);
    for (auto a = lost_.begin(), b = gained_.begin(); a != lost_.end() && b != gained_.end();) {
      const auto order = std::tie(a->row, a->rank) <=> std::tie(b->row, b->rank);
      const int64_t common = order == 0 ? std::min(a->count, b->count) : 0;
      a->count -= common;
      b->count -= common;
      a += order <= 0 ? 1 : 0;
      b += order >= 0 ? 1 : 0;
    }
    for (Top* rows : {&lost_, &gained_})
      std::erase_if(*rows, [](const Ranked& ranked) { return ranked.count == 0; });
    const int64_t mark = lost_.size() == 1 && gained_.size() == 1 ? kHalfOfUpdate : kNoTime;
    out.KeepPair();
    for (const Ranked& ranked : lost_) Give(ranked, -ranked.count, mark, out);
    for (const Ranked& ranked : gained_) Give(ranked, ranked.count, mark, out);
    return !lost_.empty() || !gained_.empty();
  }

  void Give(const Ranked& ranked, int64_t weight, int64_t mark, RowBuilder& out) const {
    std::string_view row = ranked.row.substr(ranked.sort_keys().size());
    row.remove_suffix(sizeof(uint32_t));
    out.Values(row.substr(kFixedBytes));
    if (plan_.gives_rank) out.Integer(ranked.rank);
    out.End(plan_.prefers_later ? ~ReadFixed(row) : ReadFixed(row), weight, mark);
  }

  const TopRows plan_;
  const std::string top_table_ = AddTable();
  const std::string all_table_ = AddTable();
  StateChanges& rows_ = AddChanges();
  StateChanges& writes_ = AddChanges();

  /// The rows that Offer has taken for the list at hand.
  mutable int64_t taken_ = 0;
  /// Each key reuses these.
  std::deque<std::string> refilled_;
  Top lost_;
  Top gained_;
  std::string value_;
};

}  // namespace

std::unique_ptr<StatefulOperator> MakeTopRows(Flow& flow, TopRows top) {
  return std::make_unique<TopKeeper>(flow, std::move(top));
}

}  // namespace cowl::incremental
