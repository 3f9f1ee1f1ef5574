#pragma once

#include <map>
#include <mutex>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/sorted_hashes.h"
#include "table/snapshot.h"

namespace cowl {

/// Tells a job which file groups hold a key, without reading the table's keys for each commit.
///
/// It is a cache, which is checked against each slice's files and learns only what is new: a base
/// file once, and each log once. A key is known by 64 bits of its hash, so a key that is said to be
/// absent is absent, and one in about 10^11 new keys is taken for a stored one. Past a sixteenth of
/// the memory limit the hashes go to the spill folder. Thread-safe.
class KeyIndex {
 public:
  /// Keys to look for. Their texts must outlive it.
  class Keys {
   public:
    explicit Keys(const std::vector<std::string_view>& keys);

   private:
    friend class KeyIndex;
    /// Both are in the order of the hashes.
    std::vector<uint64_t> hashes_;
    std::vector<std::string_view> texts_;
  };

  struct Question {
    const FileSlice* slice;
    const Keys* keys;
  };

  struct Answer {
    /// If not, the slice must be read to find the keys.
    bool is_known = false;
    std::vector<std::string_view> live;
    /// The slice's logs delete these, whatever their ordering values.
    std::vector<std::string_view> deleted;
  };

  explicit KeyIndex(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}
  ~KeyIndex();

  /// Null unless a job runs on the table.
  static std::shared_ptr<KeyIndex> Of(const TableStore& store);

  /// The slices are the snapshot's, each at most once. A base file is learned when it is asked
  /// about a second time, so that one which lives for one commit costs nothing.
  Result<std::vector<Answer>> Find(const std::shared_ptr<const Snapshot>& snapshot,
                                   const std::vector<Question>& questions);

 private:
  struct Group {
    std::string base_path;
    bool has_base_keys = false;
    std::vector<SortedHashes> base_keys;
    /// How many of the slice's logs are learned, and a digest of their names and sizes.
    size_t logs = 0;
    size_t logs_digest = 0;
    /// Whether each key is live, for those that the logs have added or deleted.
    absl::flat_hash_map<uint64_t, bool> logged;
    /// A delete with an ordering value may lose, which hashes cannot tell.
    bool has_ordered_deletes = false;
    int64_t memory_bytes = 0;
    absl::Time asked_at;
  };

  Result<Answer> Ask(const std::shared_ptr<const Snapshot>& snapshot, const Question& question,
                     Group& group);
  Status LearnBase(const std::shared_ptr<const Snapshot>& snapshot, const FileSlice& slice,
                   Group& group);
  static Status LearnLogs(const Snapshot& snapshot, const FileSlice& slice, Group& group);
  static Result<Answer> Search(const Group& group, const Keys& keys);
  Result<std::shared_ptr<SpillFile>> File(int64_t bytes);
  /// Brings the process's count of bytes up to date with the group.
  void Account(Group& group);
  void Forget(Group& group);
  void ForgetUnused();

  const std::shared_ptr<Runtime> runtime_;
  Context& context_ = runtime_->context();
  std::mutex mutex_;
  std::map<GroupId, Group> groups_;
  absl::Time swept_at_;

  std::mutex file_mutex_;
  std::shared_ptr<SpillFile> file_;
  int64_t file_bytes_ = 0;
};

/// A job whose lookups remember the keys that they have read.
struct WritingJob : TableJob {
  explicit WritingJob(const TableStore& store) : key_index(store.runtime()) {}

  KeyIndex key_index;
};

}  // namespace cowl
