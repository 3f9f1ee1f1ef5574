#include "write/key_index.h"

#include <absl/hash/hash.h>
#include <arrow/api.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/tasks.h"
#include "format/meta_columns.h"
#include "read/log_reader.h"
#include "read/slice_reader.h"

namespace cowl {
namespace {

// A base file's hashes are sorted this many at a time, which bounds the memory of learning it.
constexpr size_t kRunHashes = 1 << 20;

uint64_t HashOf(std::string_view key) { return XXH3_64bits(key.data(), key.size()); }

size_t DigestOf(std::span<const DataFile> logs, size_t digest = 0) {
  for (const DataFile& log : logs) digest = absl::HashOf(digest, log.path, log.size);
  return digest;
}

// Base files' hashes may take half of this, and those of logs, which are not spilled, the rest.
int64_t MostBytes(const Context& context) { return context.memory_limit_bytes / 8; }

SchemaPtr ColumnsOfLogs(const MergeRule& rule) {
  std::map<std::string, FieldPtr> by_name = {{kRecordKey, arrow::field(kRecordKey, arrow::utf8())}};
  for (const auto& fields : {rule.columns(), rule.flag_columns()}) {
    for (const FieldPtr& field : fields) by_name.emplace(field->name(), field);
  }
  const auto fields = std::views::values(by_name);
  return arrow::schema(arrow::FieldVector(fields.begin(), fields.end()));
}

}  // namespace

KeyIndex::Keys::Keys(const std::vector<std::string_view>& keys) {
  std::vector<std::pair<uint64_t, size_t>> order;
  order.reserve(keys.size());
  for (const std::string_view key : keys) order.emplace_back(HashOf(key), order.size());
  std::ranges::sort(order);
  for (const auto& [hash, place] : order) {
    hashes_.push_back(hash);
    texts_.push_back(keys[place]);
  }
}

std::shared_ptr<KeyIndex> KeyIndex::Of(const TableStore& store) {
  const auto job = std::dynamic_pointer_cast<WritingJob>(store.job());
  return job ? std::shared_ptr<KeyIndex>(job, &job->key_index) : nullptr;
}

KeyIndex::~KeyIndex() {
  for (auto& [id, group] : groups_) Forget(group);
}

Result<std::vector<KeyIndex::Answer>> KeyIndex::Find(
    const std::shared_ptr<const Snapshot>& snapshot, const std::vector<Question>& questions) {
  const std::lock_guard lock(mutex_);
  ForgetUnused();
  std::vector<Group*> groups;
  groups.reserve(questions.size());
  for (const Question& question : questions)
    groups.push_back(&groups_[{question.slice->partition, question.slice->file_id}]);
  std::vector<Answer> answers(questions.size());
  ARROW_RETURN_NOT_OK(ParallelFor(context_, "", questions.size(), [&](size_t i) {
    Result<Answer> answer = Catching([&] { return Ask(snapshot, questions[i], *groups[i]); });
    // Reading the slice will meet any fault of the table's, and a full spill folder is none.
    if (!answer.ok()) Forget(*groups[i]);
    answers[i] = std::move(answer).ValueOr(Answer());
    groups[i]->asked_at = context_.Now();
    return context_.CheckCancelled();
  }));
  return answers;
}

Result<KeyIndex::Answer> KeyIndex::Ask(const std::shared_ptr<const Snapshot>& snapshot,
                                       const Question& question, Group& group) {
  const FileSlice& slice = *question.slice;
  // A log that several commits share shows more of its keys as they complete.
  const auto is_shared = [](const DataFile& log) { return log.TokenInstant().empty(); };
  if (snapshot->config().checks_each_block && std::ranges::any_of(slice.logs, is_shared))
    return Answer();
  const std::string base_path = slice.base ? slice.base->path : "";
  if (group.base_path != base_path) {
    Forget(group);
    group.base_path = base_path;
    return Answer();
  }
  if (!std::exchange(group.has_base_keys, true) && slice.base)
    ARROW_RETURN_NOT_OK(LearnBase(snapshot, slice, group));
  ARROW_RETURN_NOT_OK(LearnLogs(*snapshot, slice, group));
  Account(group);
  if (!group.logged.empty() && context_.key_index_bytes > MostBytes(context_))
    return Status::CapacityError("the logs change too many keys");
  return Search(group, *question.keys);
}

Status KeyIndex::LearnBase(const std::shared_ptr<const Snapshot>& snapshot, const FileSlice& slice,
                           Group& group) {
  std::vector<uint64_t> hashes;
  const auto end_run = [&]() -> Status {
    SortedHashes& run = group.base_keys.emplace_back(hashes);
    hashes.clear();
    if (context_.key_index_bytes + run.memory_bytes() > MostBytes(context_) / 2) {
      ARROW_ASSIGN_OR_RAISE(auto file, File(run.memory_bytes()));
      ARROW_RETURN_NOT_OK(run.Spill(std::move(file)));
    }
    Account(group);
    return Status::OK();
  };
  const SliceRequest request{.columns = arrow::schema({arrow::field(kRecordKey, arrow::utf8())})};
  ARROW_RETURN_NOT_OK(VisitSlice(snapshot, {slice.partition, slice.file_id, slice.base}, request,
                                 [&](const SliceBatch& batch) {
                                   for (const auto key : AsStrings(batch.rows->columns()[0]))
                                     hashes.push_back(HashOf(key.value_or("")));
                                   return hashes.size() < kRunHashes ? Status::OK() : end_run();
                                 }));
  return hashes.empty() ? Status::OK() : end_run();
}

Status KeyIndex::LearnLogs(const Snapshot& snapshot, const FileSlice& slice, Group& group) {
  const std::span logs(slice.logs);
  // A rollback takes logs away, and a slow writer's may come to stand before those learned.
  if (group.logs > logs.size() || DigestOf(logs.first(group.logs)) != group.logs_digest) {
    group.logs = group.logs_digest = 0;
    group.logged.clear();
    group.has_ordered_deletes = false;
  }
  if (group.logs == logs.size()) return Status::OK();
  const FileSlice added{.partition = slice.partition,
                        .file_id = slice.file_id,
                        .logs = {logs.begin() + group.logs, logs.end()}};
  ARROW_ASSIGN_OR_RAISE(const MergeRule rule, MergeRule::Make(snapshot));
  ARROW_ASSIGN_OR_RAISE(const auto blocks, FindLiveBlocks(snapshot, added));
  LogBatchReader reader(snapshot, added, rule, blocks, ColumnsOfLogs(rule));
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const LogBatch batch, reader.Next());
    if (!batch.rows) break;
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr keys, batch.Keys(rule));
    ARROW_ASSIGN_OR_RAISE(const std::vector<uint8_t> flags, batch.Flags(rule));
    std::vector<std::pair<uint64_t, size_t>> rows;
    rows.reserve(flags.size());
    for (const auto key : AsStrings(keys)) rows.emplace_back(HashOf(key.value_or("")), rows.size());
    std::ranges::sort(rows);
    const auto sorted = std::views::keys(rows);
    const std::vector<uint64_t> hashes(sorted.begin(), sorted.end());
    std::vector<bool> is_in_base(rows.size());
    for (const SortedHashes& run : group.base_keys)
      ARROW_RETURN_NOT_OK(run.Find(hashes, [&](size_t place) { is_in_base[place] = true; }));
    for (size_t place = 0; place < rows.size(); ++place) {
      const bool is_live = (flags[rows[place].second] & kDeletes) == 0;
      group.has_ordered_deletes |= !is_live && !rule.config().ordering.empty();
      if (is_live && is_in_base[place]) {
        group.logged.erase(hashes[place]);
      } else {
        group.logged[hashes[place]] = is_live;
      }
    }
  }
  group.logs_digest = DigestOf(added.logs, group.logs_digest);
  group.logs = logs.size();
  return Status::OK();
}

Result<KeyIndex::Answer> KeyIndex::Search(const Group& group, const Keys& keys) {
  std::vector<size_t> places;
  for (const SortedHashes& run : group.base_keys)
    ARROW_RETURN_NOT_OK(run.Find(keys.hashes_, [&](size_t place) { places.push_back(place); }));
  std::ranges::sort(places);
  // A key that the base file has twice takes a rewrite, for which its rows must be found.
  if (std::ranges::adjacent_find(places) != places.end()) return Answer();
  Answer answer{.is_known = true};
  for (const size_t place : places) {
    if (!group.logged.contains(keys.hashes_[place])) answer.live.push_back(keys.texts_[place]);
  }
  for (size_t place = 0; place < keys.hashes_.size() && !group.logged.empty(); ++place) {
    if (const auto found = group.logged.find(keys.hashes_[place]); found != group.logged.end())
      (found->second ? answer.live : answer.deleted).push_back(keys.texts_[place]);
  }
  const bool holds_any = !answer.live.empty() || !answer.deleted.empty();
  return holds_any && group.has_ordered_deletes ? Answer() : std::move(answer);
}

Result<std::shared_ptr<SpillFile>> KeyIndex::File(int64_t bytes) {
  const std::lock_guard lock(file_mutex_);
  if (!file_) {
    ARROW_ASSIGN_OR_RAISE(file_, SpillFile::Make(context_.spill_dir));
  }
  file_bytes_ += bytes;
  return file_;
}

void KeyIndex::Account(Group& group) {
  int64_t bytes = group.logged.capacity() * (sizeof(std::pair<uint64_t, bool>) + 1);
  for (const SortedHashes& run : group.base_keys) bytes += run.memory_bytes();
  context_.key_index_bytes += bytes - std::exchange(group.memory_bytes, bytes);
}

void KeyIndex::Forget(Group& group) {
  context_.key_index_bytes -= group.memory_bytes;
  group = {};
}

// The file only grows, so it is begun again once most of it is of slices that are gone.
void KeyIndex::ForgetUnused() {
  const absl::Time now = context_.Now();
  if (now < swept_at_ + absl::Minutes(1)) return;
  swept_at_ = now;
  const auto spilled_bytes = [](const Group& group) {
    int64_t bytes = 0;
    for (const SortedHashes& run : group.base_keys) bytes += run.spilled_bytes();
    return bytes;
  };
  int64_t used_bytes = 0;
  for (const auto& [id, group] : groups_) used_bytes += spilled_bytes(group);
  const bool begins_again = file_bytes_ > 4 * used_bytes + 64 * kMiB;
  for (auto next = groups_.begin(); next != groups_.end();) {
    Group& group = next->second;
    const bool goes =
        now > group.asked_at + absl::Hours(24) || (begins_again && spilled_bytes(group) > 0);
    if (goes) Forget(group);
    next = goes ? groups_.erase(next) : std::next(next);
  }
  if (!begins_again) return;
  file_.reset();
  file_bytes_ = 0;
}

}  // namespace cowl
