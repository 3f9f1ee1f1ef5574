#include "write/key_join.h"

#include <numeric>

#include <arrow/api.h>

#include "base/columns.h"
#include "format/delete_block.h"

namespace cowl {
namespace {

template <typename T>
const T* Values(const arrow::RecordBatch& batch, int column) {
  return batch.column_data()[column]->GetValues<T>(1);
}

Ordering OrderingOf(const arrow::RecordBatch& batch, int first_column) {
  return Ordering({batch.columns().begin() + first_column, batch.columns().end()});
}

}  // namespace

Version KeyJoin::VersionOf(const Winner& winner) const {
  const Chunk& chunk = chunks_[winner.chunk];
  return {chunk.ordering, winner.row, chunk.flags[winner.row]};
}

std::string_view KeyJoin::KeyOf(const Winner& winner) const {
  return AsStrings(chunks_[winner.chunk].batch->columns()[kIncomingKey]).GetView(winner.row);
}

Status KeyJoin::AlreadyThere(const Winner& winner) const {
  return Status::Invalid("the key ", KeyOf(winner), " would be in the table twice, which a strict ",
                         "insert forbids; upsert the row, or leave it out");
}

Status KeyJoin::Build(const Pieces& incoming) {
  const int64_t slack_rows = groups_.snapshot()->store().context().working_bytes / 256;
  int64_t total = 0;
  for (const Piece& piece : incoming) total += piece.rows;
  keys_.Reserve(std::min(total, slack_rows));
  for (const Piece& piece : incoming) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, piece.Load());
    ARROW_RETURN_NOT_OK(AddChunk(batch));
    // Sharding cannot spread the rows of one key, however many they are.
    if (held_rows_ > 2 * winners_.size() + slack_rows) ARROW_RETURN_NOT_OK(DropLosers());
  }
  return Status::OK();
}

Status KeyJoin::AddChunk(const BatchPtr& batch) {
  const Chunk& chunk = chunks_.emplace_back(batch, OrderingOf(*batch, kIncomingOrdering),
                                            Values<int32_t>(*batch, kIncomingPartitionBucket),
                                            Values<uint8_t>(*batch, kIncomingFlags),
                                            Values<int64_t>(*batch, kIncomingRow));
  held_rows_ += batch->num_rows();
  std::vector<int32_t> scopes(batch->num_rows());
  for (size_t row = 0; row < scopes.size(); ++row) {
    scopes[row] = ScopeOf(groups_.partition_buckets()[chunk.partition_buckets[row]].partition);
  }
  std::vector<int32_t> ids;
  keys_.Insert(AsStrings(batch->column(kIncomingKey)), scopes.data(), ids);
  winners_.resize(keys_.size());
  for (int32_t row = 0; row < ids.size(); ++row) {
    Winner& current = winners_[ids[row]];
    const Winner later{static_cast<int32_t>(chunks_.size()) - 1, row,
                       current.forced || (chunk.flags[row] & kUnordered) != 0};
    if (current.chunk >= 0 && rules_.duplicates != DuplicatePolicy::kKeep) {
      if (rules_.duplicates == DuplicatePolicy::kFail) return AlreadyThere(later);
    } else if (current.chunk < 0 || LaterWins(VersionOf(current), VersionOf(later))) {
      current = later;
    }
  }
  return Status::OK();
}

Status KeyJoin::DropLosers() {
  arrow::RecordBatchVector batches;
  for (const Chunk& chunk : std::exchange(chunks_, {})) batches.push_back(chunk.batch);
  RowRuns runs;
  for (Winner& winner : winners_) AddRow(runs, std::exchange(winner.chunk, -1), winner.row);
  ARROW_ASSIGN_OR_RAISE(const BatchPtr kept, Gather(batches[0]->schema(), batches, runs));
  keys_ = KeyTable();
  held_rows_ = 0;
  // The keys get the numbers that they had, and so keep their `forced` marks.
  return AddChunk(kept);
}

std::map<int32_t, std::vector<std::string_view>> KeyJoin::KeysByScope() const {
  std::map<int32_t, std::vector<std::string_view>> keys;
  for (const Winner& winner : winners_) {
    const PartitionBucket& partition_bucket =
        groups_.partition_buckets()[chunks_[winner.chunk].partition_buckets[winner.row]];
    keys[ScopeOf(partition_bucket.partition)].push_back(KeyOf(winner));
  }
  return keys;
}

void KeyJoin::Probe(const arrow::RecordBatch& stored) {
  const auto* groups = Values<int32_t>(stored, kStoredGroup);
  const auto* positions = Values<int64_t>(stored, kStoredPosition);
  const auto* states = Values<RowState>(stored, kStoredState);
  const Ordering ordering = OrderingOf(stored, kStoredOrdering);
  std::vector<int32_t> scopes(stored.num_rows());
  for (size_t row = 0; row < scopes.size(); ++row) {
    const bool as_before = row > 0 && groups[row] == groups[row - 1];
    scopes[row] = as_before ? scopes[row - 1] : ScopeOf(groups_[groups[row]].partition);
  }
  std::vector<int32_t> ids;
  keys_.Find(AsStrings(stored.column(kStoredKey)), scopes.data(), ids);
  std::vector<Match> found;
  const std::vector<int32_t> met = KeyTable::RowsFound(ids);
  for (const int32_t row : met) __builtin_prefetch(&winners_[ids[row]]);
  for (const int32_t row : met) {
    const Winner& winner = winners_[ids[row]];
    chunks_[winner.chunk].ordering.Prefetch(winner.row);
  }
  for (const int32_t row : met) {
    const uint8_t flags = states[row] == RowState::kUnorderedTombstone ? kUnordered : 0;
    const bool greater = !LaterWins({ordering, row, flags}, VersionOf(winners_[ids[row]]));
    found.push_back({positions[row], ids[row], groups[row], states[row], greater});
  }
  const std::lock_guard lock(mutex_);
  matches_.insert(matches_.end(), found.begin(), found.end());
}

bool KeyJoin::CanAssume(int32_t group) const {
  const TableConfig& config = groups_.snapshot()->config();
  // A tiny group is cheap to read, and must be read to be filled.
  return config.merge_on_read && rules_.duplicates == DuplicatePolicy::kKeep &&
         !rules_.incoming_wins && !groups_[group].is_foreign &&
         groups_[group].slice.bytes() >= std::min(4 * kTinyGroupBytes, config.small_file_bytes);
}

bool KeyJoin::Assume(int32_t group, const std::vector<std::string_view>& live,
                     const std::vector<std::string_view>& deleted) {
  TextColumn texts;
  for (const std::string_view key : live) texts.Add(key);
  for (const std::string_view key : deleted) texts.Add(key);
  const std::vector<int32_t> scopes(live.size() + deleted.size(),
                                    ScopeOf(groups_[group].partition));
  std::vector<int32_t> ids;
  keys_.Find(AsStrings(texts.Finish()), scopes.data(), ids);
  const auto is_plain = [&](int32_t id) {
    const Winner& winner = winners_[id];
    const PartitionBucket& partition_bucket =
        groups_.partition_buckets()[chunks_[winner.chunk].partition_buckets[winner.row]];
    return !winner.forced && VersionOf(winner).flags == 0 &&
           partition_bucket.partition == groups_[group].partition;
  };
  const bool is_ordered = !groups_.snapshot()->config().merge.ordering.empty();
  if (is_ordered && (!deleted.empty() || !std::ranges::all_of(ids, is_plain))) return false;
  for (size_t i = 0; i < ids.size(); ++i) {
    const RowState state = i < live.size() ? RowState::kLive : RowState::kUnorderedTombstone;
    matches_.push_back({-1, ids[i], group, state, false});
  }
  return true;
}

Result<KeyJoin::Outcome> KeyJoin::Resolve() {
  keys_ = KeyTable();
  for (int32_t partition_bucket = 0; partition_bucket < groups_.partition_buckets().size();
       ++partition_bucket) {
    const int32_t group = groups_.OfBucket(groups_.partition_buckets()[partition_bucket]);
    blind_groups_.push_back(group >= 0 && groups_[group].blind ? group : -1);
  }
  // Sorted by key with a counting sort; within a key, so that threads leave no trace in the result.
  std::vector<int32_t> ends(winners_.size() + 1);
  for (const Match& match : matches_) ++ends[match.key + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<Match> sorted(matches_.size());
  for (const Match& match : matches_) sorted[ends[match.key]++] = match;
  matches_ = {};
  for (size_t key = 0; key < winners_.size(); ++key) {
    const std::span matches(sorted.begin() + (key == 0 ? 0 : ends[key - 1]),
                            sorted.begin() + ends[key]);
    if (matches.size() > 1) {
      std::ranges::sort(matches, {}, [](const Match& m) { return std::pair(m.group, m.position); });
    }
    ARROW_RETURN_NOT_OK(Decide(winners_[key], matches));
  }
  if (tombstone_keys_.empty()) return std::move(outcome_);

  arrow::ArrayVector keys;
  arrow::ArrayVector values;
  const bool ordered = chunks_[0].batch->num_columns() > kIncomingOrdering;
  for (const Chunk& chunk : chunks_) {
    keys.push_back(chunk.batch->column(kIncomingKey));
    values.push_back(chunk.batch->column(ordered ? kIncomingOrdering : kIncomingPartitionBucket));
  }
  const TypePtr type = values[0]->type();
  ARROW_ASSIGN_OR_RAISE(values.emplace_back(), arrow::MakeArrayOfNull(type, 1));
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr key_column, Gather(arrow::utf8(), keys, tombstone_keys_));
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr value_column, Gather(type, values, tombstone_values_));
  outcome_.tombstones = arrow::RecordBatch::Make(
      arrow::schema({arrow::field("key", arrow::utf8()), arrow::field("ordering", type)}),
      key_column->length(), {key_column, value_column});
  return std::move(outcome_);
}

Status KeyJoin::Decide(const Winner& winner, std::span<const Match> matches) {
  const bool deletes = (VersionOf(winner).flags & kDeletes) != 0;
  if (const int32_t group = blind_groups_[chunks_[winner.chunk].partition_buckets[winner.row]];
      group >= 0) {
    ++(deletes ? groups_[group].deletes : groups_[group].updates);
    deletes ? AddTombstone(winner, group, false) : Route(winner, GroupTarget(group));
    return Status::OK();
  }
  const bool is_live = std::ranges::count(matches, RowState::kLive, &Match::state) > 0;
  if (is_live && rules_.duplicates == DuplicatePolicy::kFail) return AlreadyThere(winner);
  if (is_live && rules_.duplicates == DuplicatePolicy::kDrop) return Status::OK();
  // A tombstone speaks for a key only while no row does.
  const bool loses = std::ranges::any_of(matches, [&](const Match& match) {
    return match.greater && match.state == (is_live ? RowState::kLive : RowState::kTombstone);
  });
  const bool must_win =
      winner.forced || rules_.incoming_wins || rules_.duplicates != DuplicatePolicy::kKeep;
  if (loses && !must_win) return Status::OK();
  deletes ? Delete(winner, matches) : Upsert(winner, matches);
  return Status::OK();
}

void KeyJoin::Delete(const Winner& winner, std::span<const Match> matches) {
  // With its ordering value a delete holds off older writes, but only if it beats all below it.
  const bool conditional =
      (VersionOf(winner).flags & kUnordered) == 0 && std::ranges::none_of(matches, &Match::greater);
  int32_t last_group = -1;
  for (const Match& match : matches) {
    if (match.state == RowState::kHidden) continue;
    if (match.state == RowState::kLive) {
      Drop(match, matches);
      ++groups_[match.group].deletes;
    } else if (match.state == RowState::kUnorderedTombstone && !conditional) {
      continue;
    }
    if (std::exchange(last_group, match.group) != match.group) {
      AddTombstone(winner, match.group, conditional);
    }
  }
}

void KeyJoin::Upsert(const Winner& winner, std::span<const Match> matches) {
  const int32_t partition_bucket = chunks_[winner.chunk].partition_buckets[winner.row];
  const int32_t partition = groups_.partition_buckets()[partition_bucket].partition;
  // It stays in the group of its row or, failing that, of its tombstone, whose base file has the
  // key.
  const Match* home = nullptr;
  for (const Match& match : matches) {
    if (groups_[match.group].partition != partition) continue;
    if (home == nullptr || (match.state == RowState::kLive && home->state != RowState::kLive)) {
      home = &match;
    }
  }
  // A pending compaction is about to drop the key from that base file.
  if (home != nullptr && home->state != RowState::kLive && groups_[home->group].slice.planned &&
      groups_.snapshot()->config().index != IndexType::kBucket) {
    home = nullptr;
  }
  const int32_t home_group = home == nullptr ? -1 : home->group;
  int32_t last_group = -1;
  for (const Match& match : matches) {
    GroupPlan& group = groups_[match.group];
    if (match.group == home_group && match.greater) group.needs_rewrite = true;
    if (match.state != RowState::kLive) continue;
    Drop(match, matches);
    ++(&match == home ? group.updates : group.deletes);
    if (match.group != home_group && std::exchange(last_group, match.group) != match.group) {
      AddTombstone(winner, match.group, false);
    }
  }
  if (home == nullptr && (VersionOf(winner).flags & kDuplicate) != 0) return;
  Route(winner,
        home == nullptr ? PartitionBucketTarget(partition_bucket) : GroupTarget(home_group));
}

void KeyJoin::Drop(const Match& match, std::span<const Match> all) {
  if (match.position < 0) return;
  GroupPlan& group = groups_[match.group];
  if (match.position >= group.dropped.size()) group.dropped.resize(match.position * 9 / 8 + 64);
  group.dropped[match.position] = true;
  // Java would apply a log record to only one of a base file's duplicates.
  const bool has_twin = &match != all.data() && (&match - 1)->group == match.group;
  if (has_twin || rules_.incoming_wins) group.needs_rewrite = true;
}

void KeyJoin::AddTombstone(const Winner& winner, int32_t group, bool conditional) {
  const TableConfig& config = groups_.snapshot()->config();
  if (!config.merge_on_read) return;
  const arrow::RecordBatch& batch = *chunks_[winner.chunk].batch;
  conditional = conditional && config.merge.ordering.size() == 1 &&
                batch.num_columns() > kIncomingOrdering &&
                CanOrderDeletes(*batch.column_data()[kIncomingOrdering]->type);
  AddRow(tombstone_keys_, winner.chunk, winner.row);
  tombstone_values_.push_back(conditional ? RowRun{winner.chunk, winner.row, 1}
                                          : RowRun{static_cast<int32_t>(chunks_.size()), 0, 1});
  outcome_.tombstone_groups.push_back(group);
}

void KeyJoin::Route(const Winner& winner, int32_t target) {
  outcome_.rows.push_back(chunks_[winner.chunk].rows[winner.row]);
  outcome_.targets.push_back(target);
}

}  // namespace cowl
