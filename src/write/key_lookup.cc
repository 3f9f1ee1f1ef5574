#include "write/key_lookup.h"

#include <bit>
#include <numeric>

#include <arrow/api.h>

#include "base/tasks.h"
#include "format/meta_columns.h"
#include "read/index_lookup.h"
#include "write/key_index.h"

namespace cowl {
namespace {

// Rows whose targets are held in memory at once.
constexpr int64_t kWindowRows = 1 << 20;
// A staged row is known by its partition bucket, above this many bits for its place there.
constexpr int kPlaceBits = 38;
// What a join holds for a key beside the key's own batch: its entry, winner, match and route.
constexpr int64_t kJoinBytesPerKey = KeyTable::kEntryBytes + 44;

BatchPtr Unnamed(const arrow::ArrayVector& columns) {
  arrow::FieldVector fields;
  for (const ArrayPtr& column : columns) fields.push_back(arrow::field("", column->type()));
  return arrow::RecordBatch::Make(arrow::schema(fields), columns[0]->length(), columns);
}

// The key is the first column.
std::vector<int32_t> ShardsOf(const arrow::RecordBatch& batch, int32_t shards) {
  std::vector<int32_t> targets;
  targets.reserve(batch.num_rows());
  for (const auto key : AsStrings(batch.columns()[0]))
    targets.push_back(ShardOf(key.value_or(""), shards));
  return targets;
}

// A bit for each incoming key, so that most of the stored keys that match none are never spilled.
class KeyMarks {
 public:
  explicit KeyMarks(int64_t bits) : bits_(std::bit_ceil<size_t>(bits)) {}

  void Add(const arrow::RecordBatch& batch) {
    for (const size_t place : PlacesOf(batch)) bits_[place] = true;
  }

  /// Null if there are none.
  Result<BatchPtr> MarkedRows(const BatchPtr& batch) const {
    std::vector<size_t> places = PlacesOf(*batch);
    // Apart from the branches below, so that the cache misses overlap.
    for (size_t& place : places) place = bits_[place] ? 1 : 0;
    RowRuns runs;
    for (int32_t row = 0; row < places.size(); ++row) {
      if (places[row] != 0) AddRow(runs, 0, row);
    }
    return runs.empty() ? BatchPtr() : Gather(batch, runs);
  }

 private:
  std::vector<size_t> PlacesOf(const arrow::RecordBatch& batch) const {
    const size_t mask = bits_.size() - 1;
    std::vector<size_t> places;
    places.reserve(batch.num_rows());
    for (const auto key : AsStrings(batch.columns()[0]))
      places.push_back(HashKey(key.value_or(""), 0) & mask);
    return places;
  }

  std::vector<bool> bits_;
};

// Makes blind the groups that a job knows to hold none of the keys, and those whose logs can take
// the changes to the keys that they hold.
Status ConsultKeyIndex(GroupPlans& groups, const JoinRules& rules, KeyJoin& join) {
  const auto index = KeyIndex::Of(groups.snapshot()->store());
  if (!index || groups.snapshot()->config().index == IndexType::kBucket) return Status::OK();
  std::map<int32_t, KeyIndex::Keys> keys;
  for (const auto& [scope, texts] : join.KeysByScope()) keys.emplace(scope, texts);
  std::vector<int32_t> asked;
  std::vector<KeyIndex::Question> questions;
  for (int32_t id = 0; id < groups.size(); ++id) {
    const auto wanted = keys.find(rules.global ? 0 : groups[id].partition);
    groups[id].blind |= wanted == keys.end() || IsEmptied(groups[id].slice);
    if (groups[id].blind) continue;
    asked.push_back(id);
    questions.push_back({&groups[id].slice, &wanted->second});
  }
  ARROW_ASSIGN_OR_RAISE(const auto answers, index->Find(groups.snapshot(), questions));
  for (size_t i = 0; i < asked.size(); ++i) {
    const KeyIndex::Answer& answer = answers[i];
    const bool holds_none = answer.live.empty() && answer.deleted.empty();
    groups[asked[i]].blind =
        answer.is_known && (holds_none || (join.CanAssume(asked[i]) &&
                                           join.Assume(asked[i], answer.live, answer.deleted)));
  }
  return Status::OK();
}

}  // namespace

Result<bool> ConsultRecordIndex(GroupPlans& groups,
                                const std::function<std::vector<std::string_view>()>& keys,
                                KeyJoin* join) {
  const Snapshot& snapshot = *groups.snapshot();
  const TableConfig& config = snapshot.config();
  if (config.index != IndexType::kGlobal || !config.metadata.Has(kRecordIndex) || groups.size() < 2)
    return false;
  ARROW_ASSIGN_OR_RAISE(const auto located, LocateKeys(snapshot, keys()));
  for (int32_t id = 0; located && id < groups.size(); ++id) {
    const FileSlice& slice = groups[id].slice;
    const auto held = located->find({slice.partition, slice.file_id});
    const bool holds_keys = held != located->end();
    if (holds_keys && (join == nullptr || !join->CanAssume(id))) continue;
    // The index does not know of a delete that still holds off late events.
    ARROW_ASSIGN_OR_RAISE(const bool holds_off, HoldsOffLateEvents(snapshot, slice));
    groups[id].blind = !holds_off && (!holds_keys || join->Assume(id, held->second));
  }
  return located.has_value();
}

KeyLookup::KeyLookup(Context& context, int64_t piece_bytes)
    : context_(context),
      rows_(context, context.working_bytes * 50 / 100, piece_bytes),
      keys_(context, context.working_bytes * 25 / 100),
      routes_(context, context.working_bytes * 10 / 100),
      tombstones_(context, context.working_bytes * 5 / 100) {}

Status KeyLookup::Stage(const PreparedRows& rows, const BatchPtr& stored) {
  has_deletes_ |= std::ranges::any_of(rows.flags, [](uint8_t flags) { return flags & kDeletes; });
  std::vector<int64_t> numbers(rows.partition_buckets.size());
  if (stored) {
    partition_bucket_rows_.resize(std::max<size_t>(partition_bucket_rows_.size(),
                                                   std::ranges::max(rows.partition_buckets) + 1));
    std::ranges::transform(rows.partition_buckets, numbers.begin(), [&](int64_t partition_bucket) {
      return partition_bucket << kPlaceBits | partition_bucket_rows_[partition_bucket]++;
    });
    row_count_ += stored->num_rows();
    ARROW_RETURN_NOT_OK(rows_.Add(stored, rows.partition_buckets));
  }
  arrow::ArrayVector columns = {rows.keys, ToArray(rows.partition_buckets), ToArray(rows.flags),
                                ToArray(std::move(numbers))};
  columns.insert(columns.end(), rows.ordering.begin(), rows.ordering.end());
  return keys_.Add(Unnamed(columns), 0);
}

Status KeyLookup::Route(GroupPlans& groups, const JoinRules& rules, Shuffle& routed) {
  std::exclusive_scan(partition_bucket_rows_.begin(), partition_bucket_rows_.end(),
                      partition_bucket_rows_.begin(), int64_t{0});
  int64_t bytes = keys_.BytesOf(0);
  Pieces incoming = keys_.Take(0);
  for (const Piece& piece : incoming) bytes += kJoinBytesPerKey * piece.rows;
  // Threads need little of their own memory while they read keys, so the join may borrow it.
  const auto rounds = static_cast<int32_t>(1 + bytes / (context_.working_bytes * 7 / 10));
  if (rounds == 1) {
    ARROW_RETURN_NOT_OK(JoinInMemory(groups, rules, std::move(incoming)));
  } else {
    ARROW_RETURN_NOT_OK(rows_.Spill());
    ARROW_RETURN_NOT_OK(JoinInShards(groups, rules, std::move(incoming), rounds));
  }
  for (int32_t group = 0; group < groups.size(); ++group) {
    groups[group].tombstones = tombstones_.Take(group);
  }
  return SortRows(routed);
}

Status ReadStoredKeys(GroupPlans& groups,
                      const std::function<std::shared_ptr<const RowFilter>(int32_t)>& filter_of,
                      const std::function<Status(const BatchPtr&)>& visit) {
  const auto& snapshot = groups.snapshot();
  const SchemaPtr& full = snapshot->schema().full;
  arrow::FieldVector fields = {full->GetFieldByName(kRecordKey)};
  for (const std::string& name : snapshot->config().merge.ordering) {
    if (FieldPtr field = FindPath(full->fields(), name)) fields.push_back(std::move(field));
  }
  const SchemaPtr columns = arrow::schema(fields);
  std::vector<std::pair<int32_t, int>> parts;
  for (int32_t group = 0; group < groups.size(); ++group) {
    for (int part = 0; !groups[group].blind && part < groups[group].slice.Parts(); ++part) {
      parts.emplace_back(group, part);
    }
  }
  return ParallelFor(
      snapshot->store().context(), "looking up keys", parts.size(), [&](size_t i) -> Status {
        const auto [group, part] = parts[i];
        const FileSlice& slice = groups[group].slice;
        const SliceRequest request{.columns = columns,
                                   .filter = filter_of(groups[group].partition),
                                   .part = part,
                                   .parts = slice.Parts(),
                                   .with_history = true};
        ARROW_ASSIGN_OR_RAISE(auto reader, SliceReader::Open(snapshot, slice, request));
        while (true) {
          ARROW_ASSIGN_OR_RAISE(SliceBatch batch, reader->Next());
          if (!batch.rows) return Status::OK();
          const int64_t count = batch.rows->num_rows();
          arrow::ArrayVector stored = batch.rows->columns();
          stored.insert(
              stored.begin() + 1,
              {ToArray(std::vector<int32_t>(count, group)), ToArray(std::move(batch.positions)),
               std::make_shared<arrow::UInt8Array>(
                   count, arrow::Buffer::FromVector(std::move(batch.states)))});
          ARROW_RETURN_NOT_OK(visit(Unnamed(stored)));
        }
      });
}

Status KeyLookup::JoinInMemory(GroupPlans& groups, const JoinRules& rules, Pieces incoming) {
  KeyJoin join(groups, rules);
  ARROW_RETURN_NOT_OK(join.Build(std::exchange(incoming, {})));
  ARROW_ASSIGN_OR_RAISE(const bool is_located,
                        ConsultRecordIndex(groups, [&] { return join.KeysByScope()[0]; }, &join));
  if (!is_located) ARROW_RETURN_NOT_OK(ConsultKeyIndex(groups, rules, join));
  {
    std::map<int32_t, std::shared_ptr<const RowFilter>> filters;
    std::once_flag listed;
    const auto filter_of = [&](int32_t partition) {
      std::call_once(listed, [&] {
        for (auto& [scope, keys] : join.KeysByScope())
          filters[scope] = RowFilter::ForKeys(std::move(keys));
      });
      const auto found = filters.find(rules.global ? 0 : partition);
      return found == filters.end() ? RowFilter::ForKeys({}) : found->second;
    };
    ARROW_RETURN_NOT_OK(ReadStoredKeys(groups, filter_of, [&](const BatchPtr& stored) {
      join.Probe(*stored);
      return Status::OK();
    }));
  }
  return Keep(join);
}

Status KeyLookup::JoinInShards(GroupPlans& groups, const JoinRules& rules, Pieces incoming,
                               int32_t rounds) {
  // A join is built on one thread, so each round shares the memory among a few.
  const int32_t width = std::min(context_.threads, 4);
  const int32_t shards = rounds * width;
  Shuffle incoming_shards(context_, context_.working_bytes / 2);
  std::optional<KeyMarks> marks;
  int64_t count = 0;
  for (const Piece& piece : incoming) count += piece.rows;
  for (int32_t id = 0; id < groups.size() && !marks; ++id) {
    if (!groups[id].blind) marks.emplace(std::min(8 * count, context_.working_bytes / 2));
  }
  for (Piece& piece : incoming) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, std::exchange(piece, {}).Load());
    ARROW_RETURN_NOT_OK(incoming_shards.Add(batch, ShardsOf(*batch, shards)));
    if (marks) marks->Add(*batch);
  }
  ARROW_RETURN_NOT_OK(incoming_shards.Spill());
  Shuffle stored_shards(context_, context_.working_bytes / 3);
  std::mutex mutex;
  ARROW_RETURN_NOT_OK(ReadStoredKeys(
      groups, [](int32_t) { return nullptr; },
      [&](const BatchPtr& all) -> Status {
        ARROW_ASSIGN_OR_RAISE(const BatchPtr stored, marks->MarkedRows(all));
        if (!stored) return Status::OK();
        const std::vector<int32_t> targets = ShardsOf(*stored, shards);
        const std::lock_guard lock(mutex);
        return stored_shards.Add(stored, targets);
      }));
  ARROW_RETURN_NOT_OK(stored_shards.Spill());
  marks.reset();
  for (int32_t round = 0; round < rounds; ++round) {
    std::deque<KeyJoin> joins;
    for (int32_t i = 0; i < width; ++i) joins.emplace_back(groups, rules);
    ARROW_RETURN_NOT_OK(ParallelFor(context_, "", width, [&](size_t i) {
      return joins[i].Build(incoming_shards.Take(round * width + static_cast<int32_t>(i)));
    }));
    for (int32_t shard = round * width; !joins.empty(); ++shard, joins.pop_front()) {
      const Pieces stored = stored_shards.Take(shard);
      ARROW_RETURN_NOT_OK(ParallelFor(context_, "", stored.size(), [&](size_t i) -> Status {
        ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, stored[i].Load());
        joins.front().Probe(*batch);
        return Status::OK();
      }));
      ARROW_RETURN_NOT_OK(Keep(joins.front()));
    }
    context_.Report("matching keys", round + 1, rounds);
  }
  return Status::OK();
}

Status KeyLookup::Keep(KeyJoin& join) {
  ARROW_ASSIGN_OR_RAISE(KeyJoin::Outcome outcome, join.Resolve());
  if (outcome.tombstones) {
    ARROW_RETURN_NOT_OK(tombstones_.Add(outcome.tombstones, outcome.tombstone_groups));
  }
  std::vector<int32_t> windows;
  windows.reserve(outcome.rows.size());
  for (int64_t& row : outcome.rows) {
    row = partition_bucket_rows_[row >> kPlaceBits] + row % (int64_t{1} << kPlaceBits);
    windows.push_back(row / kWindowRows);
  }
  return routes_.Add(
      Unnamed({ToArray(std::move(outcome.rows)), ToArray(std::move(outcome.targets))}), windows);
}

Status KeyLookup::SortRows(Shuffle& routed) {
  std::vector<int32_t> window;
  std::vector<int32_t> targets;
  int64_t row = 0;
  Pieces pieces;
  for (int32_t partition_bucket = 0; partition_bucket < rows_.targets(); ++partition_bucket)
    std::ranges::move(rows_.Take(partition_bucket), std::back_inserter(pieces));
  for (Piece& piece : pieces) {
    ARROW_RETURN_NOT_OK(context_.CheckCancelled());
    targets.clear();
    for (const int64_t end = row + piece.rows; row < end; ++row) {
      if (row % kWindowRows == 0) {
        window.assign(std::min(kWindowRows, row_count_ - row), -1);
        for (const Piece& routes : routes_.Take(row / kWindowRows)) {
          ARROW_ASSIGN_OR_RAISE(const BatchPtr pairs, routes.Load());
          const auto* numbers = pairs->column_data(0)->GetValues<int64_t>(1);
          const auto* chosen = pairs->column_data(1)->GetValues<int32_t>(1);
          for (int64_t i = 0; i < pairs->num_rows(); ++i) window[numbers[i] - row] = chosen[i];
        }
      }
      targets.push_back(window[row % kWindowRows]);
    }
    ARROW_RETURN_NOT_OK(routed.Add(std::exchange(piece, {}), targets));
    context_.Report("sorting rows", row, row_count_);
  }
  return Status::OK();
}

}  // namespace cowl
