#pragma once

#include "stream/state_run.h"
#include "table/table_store.h"

namespace cowl {

/// Reads a job's state as it was when the reader was made. It is quickest for keys in their order.
class StateReader {
 public:
  /// Goes before the entries whose keys begin with `prefix`, from `prefix` and `from` on.
  Status SeekRange(std::string_view prefix, std::string_view from = {});
  /// The same for a whole group, which is found with less reading.
  Status SeekGroup(std::string_view group, std::string_view from = {});
  /// The next entry that has a value or a count above 0, or null. It lasts until the next call.
  Result<const StateEntry*> Next();
  /// The entry of a key, or null.
  Result<const StateEntry*> Find(std::string_view key, size_t group_size);

 private:
  friend class StateStore;

  Status Seek(std::string_view prefix, std::string_view from, std::optional<uint64_t> group_hash);
  /// Combines the runs' entries of the least key. Returns whether any of them has not expired.
  bool Combine();
  Status PassCombined();

  /// The newest first.
  std::vector<RunCursor> cursors_;
  std::map<int, int64_t> horizons_;
  /// It also gives what cancels the entries of runs that it lacks.
  bool is_partial_ = false;

  std::string key_;
  size_t prefix_size_ = 0;
  std::vector<RunCursor*> active_;
  std::vector<RunCursor*> combined_;
  StateEntry entry_;
};

/// What a job must remember beside its position: sorted runs of changes, kept under its table. A
/// commit names the runs, so the state is undone and restored with the rows. Small runs are merged,
/// so that a commit names few and each byte is written a few times. A copy is a snapshot.
class StateStore {
 public:
  /// `owner` is the name of the position that names the runs. With no table, nothing is stored.
  StateStore(Context& context, std::shared_ptr<TableStore> table, const std::string& owner);

  /// An empty position has no state.
  Status Load(const std::string& position) { return Open(position, /*reads_runs=*/true); }
  /// Begins with no state, in the place of that position's.
  Status Replace(const std::string& position) { return Open(position, /*reads_runs=*/false); }

  StateReader Read() const { return ReadFrom(0); }
  /// Takes entries in the order of their keys.
  Status Write(std::span<const StateEntry> entries);

  /// Drops the table's entries whose stamps are up to the horizon, which never moves back.
  void Expire(int table, int64_t horizon);
  int64_t horizon(int table) const;
  int64_t bytes() const;

  /// Stores what has been written durably, and returns the position that has it.
  Result<std::string> Keep();

 private:
  using RunPtr = std::shared_ptr<const StateRun>;

  Status Open(const std::string& position, bool reads_runs);
  Result<RunPtr> OpenStored(const std::string& name, const RunPart& footer) const;
  StateReader ReadFrom(size_t first) const;
  /// The first of the runs from `least` on that is worth merging with all after it, since those
  /// are `ratio` times its size; or the last run.
  size_t FirstToMerge(size_t least, int ratio) const;
  Result<RunPtr> WriteRun(bool is_stored, const std::function<Status(RunWriter&)>& fill);
  Status Merge(size_t first, bool is_stored);
  Status Clean() const;

  Context* context_;
  std::shared_ptr<TableStore> table_;
  std::string folder_;
  /// The oldest first. The first `stored_` are under the table.
  std::vector<RunPtr> runs_;
  size_t stored_ = 0;
  std::map<int, int64_t> horizons_;
  /// Counts the runs that have been stored, and begins their names.
  int64_t generation_ = 0;
  int64_t next_clean_ = 0;
};

}  // namespace cowl
