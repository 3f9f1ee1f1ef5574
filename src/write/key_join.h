#pragma once

#include <mutex>
#include <vector>

#include "base/key_table.h"
#include "read/merge.h"
#include "read/slice_reader.h"
#include "write/write_plan.h"

namespace cowl {

/// The columns of a batch of incoming keys; their ordering values follow.
enum IncomingColumn {
  kIncomingKey,
  kIncomingPartitionBucket,
  kIncomingFlags,
  kIncomingRow,
  kIncomingOrdering
};
/// The columns of a batch of stored keys; their ordering values follow.
enum StoredColumn { kStoredKey, kStoredGroup, kStoredPosition, kStoredState, kStoredOrdering };

struct JoinRules {
  /// A key is unique across partitions.
  bool global = false;
  /// Stored rows lose whatever their ordering values, as in an overwrite.
  bool incoming_wins = false;
  /// Other than kKeep: a key that is already there is not updated.
  DuplicatePolicy duplicates = DuplicatePolicy::kKeep;
};

/// Joins incoming keys that fit in memory with the table's, and decides each key's fate.
class KeyJoin {
 public:
  struct Outcome {
    /// The staged rows that are to be written, and their Shuffle targets.
    std::vector<int64_t> rows;
    std::vector<int32_t> targets;
    /// Keys and ordering values (null: unconditional) for delete blocks, and their groups.
    BatchPtr tombstones;
    std::vector<int32_t> tombstone_groups;
  };

  KeyJoin(GroupPlans& groups, JoinRules rules) : groups_(groups), rules_(rules) {}

  /// Takes the incoming keys, in order of arrival, and keeps each key's winner.
  Status Build(const Pieces& incoming);
  /// The distinct keys by partition, or all under 0 if keys are global.
  std::map<int32_t, std::vector<std::string_view>> KeysByScope() const;
  /// Thread-safe.
  void Probe(const arrow::RecordBatch& stored);
  /// Whether the group's log can take updates unseen, for its readers to pass over the late ones.
  bool CanAssume(int32_t group) const;
  /// In place of a Probe of such a group: takes it that these keys are there. In a table with
  /// ordering values it does nothing, and returns false, unless each is live and plainly updated in
  /// its partition.
  bool Assume(int32_t group, const std::vector<std::string_view>& live,
              const std::vector<std::string_view>& deleted = {});
  /// Also records, in the groups' plans, the stored rows that go.
  Result<Outcome> Resolve();

 private:
  struct Chunk {
    BatchPtr batch;
    Ordering ordering;
    const int32_t* partition_buckets;
    const uint8_t* flags;
    const int64_t* rows;
  };
  struct Winner {
    int32_t chunk = -1;
    int32_t row = 0;
    /// An unconditional delete came before it, so it need not beat what is stored.
    bool forced = false;
  };
  struct Match {
    /// Negative if it is assumed.
    int64_t position;
    int32_t key;
    int32_t group;
    RowState state;
    /// Its ordering value beats the incoming one's.
    bool greater;
  };

  int32_t ScopeOf(int32_t partition) const { return rules_.global ? 0 : partition; }
  Status AddChunk(const BatchPtr& batch);
  Status DropLosers();
  Version VersionOf(const Winner& winner) const;
  std::string_view KeyOf(const Winner& winner) const;
  Status AlreadyThere(const Winner& winner) const;
  Status Decide(const Winner& winner, std::span<const Match> matches);
  void Delete(const Winner& winner, std::span<const Match> matches);
  void Upsert(const Winner& winner, std::span<const Match> matches);
  void Drop(const Match& match, std::span<const Match> all);
  void AddTombstone(const Winner& winner, int32_t group, bool conditional);
  void Route(const Winner& winner, int32_t target);

  GroupPlans& groups_;
  JoinRules rules_;
  std::vector<Chunk> chunks_;
  int64_t held_rows_ = 0;
  KeyTable keys_;
  std::vector<Winner> winners_;

  std::mutex mutex_;
  std::vector<Match> matches_;

  /// By partition bucket: its blind group, or -1.
  std::vector<int32_t> blind_groups_;
  Outcome outcome_;
  RowRuns tombstone_keys_;
  RowRuns tombstone_values_;
};

}  // namespace cowl
