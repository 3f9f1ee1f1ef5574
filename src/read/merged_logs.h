#pragma once

#include <deque>
#include <vector>

#include "base/key_table.h"
#include "read/log_reader.h"

namespace cowl {

/// A slice's log blocks merged with each other: the surviving version of each key.
class MergedLogs {
 public:
  struct Chunk {
    BatchPtr rows;
    ArrayPtr keys;
    Ordering ordering;
    std::vector<uint8_t> flags;
    std::vector<bool> present;
    /// Counted through all of the slice's blocks.
    int64_t first_position;
  };

  /// A row of a chunk. Where columns merge one by one, `beaten` lists the versions under it.
  struct Entry {
    int32_t chunk = -1;
    int32_t row = 0;
    int32_t beaten = -1;
  };

  /// `by_column`: versions of a key are combined rather than replaced.
  MergedLogs(const MergeRule& rule, bool by_column) : rule_(rule), by_column_(by_column) {}

  Status Add(LogBatch batch);
  /// Only the batch's ordering columns are read.
  Status Add(LogBatch batch, ArrayPtr keys, std::vector<uint8_t> flags);

  const std::deque<Chunk>& chunks() const { return chunks_; }
  int64_t rows() const { return rows_; }
  const KeyTable& keys() const { return keys_; }
  /// By the key's number.
  const std::vector<Entry>& winners() const { return winners_; }

  int64_t PositionOf(const Entry& entry) const {
    return chunks_[entry.chunk].first_position + entry.row;
  }
  Version VersionOf(const Entry& entry) const {
    const Chunk& chunk = chunks_[entry.chunk];
    return {chunk.ordering, entry.row, chunk.flags[entry.row]};
  }

  /// One output row: a key's log versions, with a base row over them, under them, or neither.
  struct Stack {
    int32_t key;
    int32_t base_row = -1;
    bool base_on_top = false;
  };
  /// Takes each column from the topmost version that gives it.
  Result<BatchPtr> Combine(const std::vector<Stack>& stacks, const BatchPtr& base) const;

 private:
  void Merge(Entry& current, Entry later);

  const MergeRule& rule_;
  bool by_column_;
  std::deque<Chunk> chunks_;
  int64_t rows_ = 0;
  KeyTable keys_;
  std::vector<Entry> winners_;
  std::vector<Entry> beaten_;
};

}  // namespace cowl
