#pragma once

#include <functional>
#include <map>

#include <arrow/io/type_fwd.h>

#include "base/context.h"
#include "base/spill_file.h"
#include "stream/state_changes.h"

// A run is a file of sorted entries that never changes; docs/stored-formats.md has its layout. Only
// a key for each section of a quarter of a megabyte stays in memory.
namespace cowl {

/// Where a run's file has a block, a section's index or the footer.
struct RunPart {
  int64_t offset = 0;
  int64_t stored_bytes = 0;
  /// It is compressed if this is more.
  int64_t bytes = 0;
  uint32_t checksum = 0;
};

/// Thread-safe.
class StateRun {
 public:
  using ReadBytes = std::function<Result<BufferPtr>(int64_t offset, int64_t size)>;
  /// Each part with a key that is at most its first, and above all of the part before.
  using Index = std::vector<std::pair<std::string_view, RunPart>>;

  /// `path` is empty for a run that is only on this host.
  static Result<std::shared_ptr<const StateRun>> Open(std::string path, ReadBytes read,
                                                      const RunPart& footer);

  const std::string& path() const { return path_; }
  const RunPart& footer() const { return footer_; }
  /// The size of its entries, less those of the tables in which all have expired.
  int64_t LiveBytes(const std::map<int, int64_t>& horizons) const;

 private:
  friend class RunCursor;
  friend class RunWriter;

  struct TableSize {
    int64_t bytes = 0;
    int64_t last_stamp = INT64_MIN;
  };

  Result<BufferPtr> Read(const RunPart& part) const;

  std::string path_;
  ReadBytes read_;
  RunPart footer_;
  BufferPtr footer_bytes_;
  Index sections_;
  std::string_view last_key_;
  std::map<int, TableSize> tables_;
};

/// Reads a run in order. Seeking keys in their order reads no block twice.
class RunCursor {
 public:
  explicit RunCursor(std::shared_ptr<const StateRun> run) : run_(std::move(run)) {}

  /// Goes to the first entry from the key on, and returns whether there is one. With the hash of
  /// the key's group, it may also return false if that group has none.
  Result<bool> Seek(std::string_view key, std::optional<uint64_t> group_hash);
  Result<bool> Next();
  const StateEntry& entry() const { return entry_; }

 private:
  Status EnterSection(size_t section);
  Status EnterBlock(size_t block);
  std::string_view BytesFrom(uint32_t place) const;
  void Parse();

  std::shared_ptr<const StateRun> run_;
  size_t section_ = SIZE_MAX;
  BufferPtr section_bytes_;
  std::string_view filter_;
  StateRun::Index blocks_;
  size_t block_ = SIZE_MAX;
  BufferPtr block_bytes_;
  uint32_t entries_ = 0;
  uint32_t place_ = 0;
  StateEntry entry_;
};

uint64_t HashOfGroup(std::string_view group);

/// Bytes that are in memory while they are few, and then in a spill file.
class LocalBytes {
 public:
  explicit LocalBytes(const Context& context) : context_(context) {}

  Status Append(std::string_view bytes);
  Result<StateRun::ReadBytes> Finish();

 private:
  Status Spill();

  const Context& context_;
  std::string held_;
  std::shared_ptr<SpillFile> file_;
};

class RunWriter {
 public:
  RunWriter(std::function<Status(std::string_view)> write, bool compresses)
      : write_(std::move(write)), compresses_(compresses) {}

  /// Takes entries in the order of their keys.
  Status Add(const StateEntry& entry);
  /// Returns the footer's place.
  Result<RunPart> Finish();

 private:
  Result<RunPart> WritePart(std::string_view bytes);
  Status EndBlock();
  Status EndSection();

  const std::function<Status(std::string_view)> write_;
  const bool compresses_;
  int64_t offset_ = 0;
  std::string compressed_;

  std::string block_;
  std::vector<uint32_t> starts_;
  std::string block_key_;
  /// The last key of the blocks that have ended.
  std::string last_key_;
  std::string section_;
  std::string section_key_;
  int64_t section_bytes_ = 0;
  std::vector<uint64_t> group_hashes_;
  std::string footer_;
  std::map<int, StateRun::TableSize> tables_;
};

}  // namespace cowl
