#include "write/key_summaries.h"

#include <absl/hash/hash.h>

namespace cowl {
namespace {

size_t HashOfFiles(const FileSlice& slice) {
  size_t hash = slice.base ? absl::HashOf(slice.base->path) : 0;
  for (const DataFile& log : slice.logs) hash = absl::HashOf(hash, log.path, log.size);
  return hash;
}

}  // namespace

std::shared_ptr<KeySummaries> KeySummaries::Of(const TableStore& store) {
  const auto job = std::dynamic_pointer_cast<WritingJob>(store.job());
  return job ? std::shared_ptr<KeySummaries>(job, &job->key_summaries) : nullptr;
}

KeySummaries::~KeySummaries() {
  for (const auto& [group, summary] : summaries_) reserved_keys_ -= summary.reserved_keys;
}

uint32_t KeySummaries::HashOf(std::string_view key) { return absl::HashOf(key); }

KeySummaries::Answer KeySummaries::Holds(const Snapshot& snapshot, const FileSlice& slice,
                                         const Hashes& keys) {
  // A log that several commits share shows more of its keys as they complete.
  const auto is_shared = [](const DataFile& log) { return log.TokenInstant().empty(); };
  if (snapshot.config().checks_each_block && std::ranges::any_of(slice.logs, is_shared))
    return kPerhaps;
  const std::lock_guard lock(mutex_);
  Summary& summary = summaries_[{slice.partition, slice.file_id}];
  summary.is_used = true;
  if (summary.is_known && summary.files == HashOfFiles(slice)) {
    const auto [few, many] =
        std::minmax({&keys, &std::as_const(summary.keys)},
                    [](const Hashes* a, const Hashes* b) { return a->size() < b->size(); });
    const auto is_shared_key = [many](uint32_t key) {
      return std::ranges::binary_search(*many, key);
    };
    return std::ranges::any_of(*few, is_shared_key) ? kPerhaps : kNone;
  }
  reserved_keys_ -= summary.reserved_keys;
  summary = {};
  const int64_t most_keys = snapshot.store().context().working_bytes / 8 / sizeof(uint32_t);
  if (reserved_keys_ + slice.EstimateRows() > most_keys) return kPerhaps;
  reserved_keys_ += summary.reserved_keys = slice.EstimateRows();
  return kUnknown;
}

void KeySummaries::Learn(const FileSlice& slice, Hashes keys) {
  std::ranges::sort(keys);
  keys.shrink_to_fit();
  const int64_t count = std::ssize(keys);
  const std::lock_guard lock(mutex_);
  Summary& summary = summaries_[{slice.partition, slice.file_id}];
  reserved_keys_ += count - summary.reserved_keys;
  summary = {HashOfFiles(slice), std::move(keys), count, /*is_known=*/true};
}

void KeySummaries::ForgetUnused() {
  const std::lock_guard lock(mutex_);
  for (auto next = summaries_.begin(); next != summaries_.end();) {
    const bool is_used = std::exchange(next->second.is_used, false);
    if (!is_used) reserved_keys_ -= next->second.reserved_keys;
    next = is_used ? std::next(next) : summaries_.erase(next);
  }
}

}  // namespace cowl
