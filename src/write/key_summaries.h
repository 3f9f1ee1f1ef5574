#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "table/snapshot.h"

namespace cowl {

/// What a job knows of the keys in file slices, so that a lookup across partitions opens only the
/// slices that may hold one. A key is known by four bytes of its hash. Thread-safe.
class KeySummaries {
 public:
  using Hashes = std::vector<uint32_t>;

  explicit KeySummaries(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}
  ~KeySummaries();

  /// Null unless a job runs on the table.
  static std::shared_ptr<KeySummaries> Of(const TableStore& store);
  static uint32_t HashOf(std::string_view key);

  enum Answer {
    kNone,
    kPerhaps,
    kUnknown,  ///< And there is room to learn it.
  };
  /// Whether the slice holds any of the keys, whose hashes are sorted.
  Answer Holds(const Snapshot& snapshot, const FileSlice& slice, const Hashes& keys);
  /// `keys` are of all that the slice holds, deleted ones too.
  void Learn(const FileSlice& slice, Hashes keys);
  /// Of slices that Holds has not been asked about since the last call.
  void ForgetUnused();

 private:
  struct Summary {
    /// Tells one state of a group from another.
    size_t files = 0;
    Hashes keys;
    int64_t reserved_keys = 0;
    bool is_known = false;
    bool is_used = true;
  };

  std::mutex mutex_;
  std::map<GroupId, Summary> summaries_;
  const std::shared_ptr<Runtime> runtime_;
  std::atomic<int64_t>& reserved_keys_ = runtime_->context().remembered_keys;
};

/// A job whose lookups remember the keys that they have read.
struct WritingJob : TableJob {
  explicit WritingJob(const TableStore& store) : key_summaries(store.runtime()) {}

  KeySummaries key_summaries;
};

}  // namespace cowl
