#include "stream/state_store.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>

#include "base/checksum.h"
#include "format/json.h"
#include "table/positions.h"

namespace cowl {
namespace {

constexpr int kStateFormat = 1;

std::string_view NameOfRun(const StateRun& run) {
  return std::string_view(run.path()).substr(run.path().rfind('/') + 1);
}

}  // namespace

Status StateReader::SeekRange(std::string_view prefix, std::string_view from) {
  return Seek(prefix, from, std::nullopt);
}

Status StateReader::SeekGroup(std::string_view group, std::string_view from) {
  return Seek(group, from, HashOfGroup(group));
}

Status StateReader::Seek(std::string_view prefix, std::string_view from,
                         std::optional<uint64_t> group_hash) {
  key_.assign(prefix).append(from);
  prefix_size_ = prefix.size();
  active_.clear();
  combined_.clear();
  for (RunCursor& cursor : cursors_) {
    ARROW_ASSIGN_OR_RAISE(const bool is_found, cursor.Seek(key_, group_hash));
    if (is_found && cursor.entry().key.starts_with(std::string_view(key_).substr(0, prefix_size_)))
      active_.push_back(&cursor);
  }
  return Status::OK();
}

Status StateReader::PassCombined() {
  const std::string_view prefix = std::string_view(key_).substr(0, prefix_size_);
  for (RunCursor* cursor : combined_) {
    ARROW_ASSIGN_OR_RAISE(const bool has_more, cursor->Next());
    if (!has_more || !cursor->entry().key.starts_with(prefix)) std::erase(active_, cursor);
  }
  combined_.clear();
  return Status::OK();
}

bool StateReader::Combine() {
  for (RunCursor* cursor : active_) {
    const int order =
        combined_.empty() ? 0 : cursor->entry().key.compare(combined_[0]->entry().key);
    if (order < 0) combined_.clear();
    if (order <= 0) combined_.push_back(cursor);
  }
  entry_ = combined_[0]->entry();
  const auto found = horizons_.find(entry_.table());
  const int64_t horizon = found != horizons_.end() ? found->second : INT64_MIN;
  if (entry_.kind != StateEntry::kCount) return entry_.stamp > horizon;
  entry_.count = entry_.tally = 0;
  for (const RunCursor* cursor : combined_) {
    const StateEntry& part = cursor->entry();
    if (part.stamp <= horizon) continue;
    entry_.stamp = std::max(entry_.stamp, part.stamp);
    entry_.count += part.count;
    entry_.tally += part.tally;
  }
  return entry_.count != 0 || entry_.tally != 0;
}

Result<const StateEntry*> StateReader::Next() {
  while (true) {
    ARROW_RETURN_NOT_OK(PassCombined());
    if (active_.empty()) return nullptr;
    if (Combine() && (is_partial_ || entry_.kind == StateEntry::kPut || entry_.count > 0))
      return &entry_;
  }
}

Result<const StateEntry*> StateReader::Find(std::string_view key, size_t group_size) {
  ARROW_RETURN_NOT_OK(Seek(key, {}, HashOfGroup(key.substr(0, group_size))));
  ARROW_ASSIGN_OR_RAISE(const StateEntry* entry, Next());
  return entry != nullptr && entry->key == key ? entry : nullptr;
}

StateStore::StateStore(Context& context, std::shared_ptr<TableStore> table,
                       const std::string& owner)
    : context_(&context),
      table_(std::move(table)),
      folder_(table_ ? table_->PathOf(".hoodie/cowl/state/" + ChecksumDigits(Checksum(owner)))
                     : "") {}

Status StateStore::Open(const std::string& position, bool reads_runs) {
  runs_.clear();
  horizons_.clear();
  stored_ = generation_ = next_clean_ = 0;
  if (position.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Json stored, ParseJson(position));
  if (IntegerOf(Member(stored, "format")) != kStateFormat)
    return Status::NotImplemented(table_->path(),
                                  " has the state of a later Cowl; upgrade this one");
  generation_ = IntegerOf(Member(stored, "generation"));
  if (!reads_runs) return Status::OK();
  return Catching([&]() -> Status {
    horizons_ = stored.at("horizons").get<std::map<int, int64_t>>();
    for (const Json& run : stored.at("runs")) {
      ARROW_ASSIGN_OR_RAISE(RunPtr opened,
                            OpenStored(run.at(0), {run.at(1), run.at(2), run.at(3), run.at(4)}));
      runs_.push_back(std::move(opened));
    }
    stored_ = runs_.size();
    return Status::OK();
  });
}

// Reading a block at a time from a remote store would take too long, so a copy is kept.
Result<StateStore::RunPtr> StateStore::OpenStored(const std::string& name,
                                                  const RunPart& footer) const {
  const std::string path = JoinPath(folder_, name);
  const int64_t size = footer.offset + footer.stored_bytes;
  ARROW_ASSIGN_OR_RAISE(const auto found, table_->storage().Stat(path));
  if (!found || found->size != size) {
    return Status::IOError(path, ", a part of a job's state, is ", found ? "damaged" : "lost",
                           "; put it back from a copy, or give cowl.resnapshot a new value to ",
                           "start again");
  }
  ARROW_ASSIGN_OR_RAISE(const auto file, table_->storage().Open(path));
  StateRun::ReadBytes read = [file](int64_t offset, int64_t bytes) {
    return file->ReadAt(offset, bytes);
  };
  if (table_->storage().kind() != Storage::kDisk) {
    LocalBytes copy(*context_);
    for (int64_t offset = 0; offset < size; offset += 4 * kMiB) {
      ARROW_ASSIGN_OR_RAISE(const BufferPtr bytes, read(offset, std::min(4 * kMiB, size - offset)));
      ARROW_RETURN_NOT_OK(copy.Append(std::string_view(*bytes)));
    }
    ARROW_ASSIGN_OR_RAISE(read, copy.Finish());
  }
  return StateRun::Open(path, std::move(read), footer);
}

StateReader StateStore::ReadFrom(size_t first) const {
  StateReader reader;
  for (size_t i = runs_.size(); i > first; --i) reader.cursors_.emplace_back(runs_[i - 1]);
  reader.horizons_ = horizons_;
  reader.is_partial_ = first > 0;
  return reader;
}

Result<StateStore::RunPtr> StateStore::WriteRun(bool is_stored,
                                                const std::function<Status(RunWriter&)>& fill) {
  const std::string name =
      is_stored ? absl::StrCat(generation_ + 1, "-", context_->RandomName()) : "";
  const std::string path = is_stored ? JoinPath(folder_, name) : "";
  const bool is_copied = !is_stored || table_->storage().kind() != Storage::kDisk;
  std::shared_ptr<arrow::io::OutputStream> file;
  if (is_stored) ARROW_RETURN_NOT_OK(table_->storage().Create(path).Value(&file));
  LocalBytes copy(*context_);
  RunWriter writer(
      [&](std::string_view bytes) {
        if (is_copied) ARROW_RETURN_NOT_OK(copy.Append(bytes));
        return file ? file->Write(bytes) : Status::OK();
      },
      /*compresses=*/is_stored);
  ARROW_RETURN_NOT_OK(fill(writer));
  ARROW_ASSIGN_OR_RAISE(const RunPart footer, writer.Finish());
  if (file) ARROW_RETURN_NOT_OK(file->Close());
  // The folders above the first run may be new too.
  for (std::string above = folder_; is_stored; above = ParentPath(above)) {
    ARROW_RETURN_NOT_OK(table_->storage().SyncFolder(above));
    if (stored_ > 0 || above.ends_with(".hoodie")) break;
  }
  if (!is_copied) return OpenStored(name, footer);
  ARROW_ASSIGN_OR_RAISE(StateRun::ReadBytes read, copy.Finish());
  return StateRun::Open(path, std::move(read), footer);
}

Status StateStore::Write(std::span<const StateEntry> entries) {
  constexpr int kRatioBetweenCommits = 3;
  if (entries.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(RunPtr run, WriteRun(/*is_stored=*/false, [&](RunWriter& writer) {
                          for (const StateEntry& entry : entries)
                            ARROW_RETURN_NOT_OK(writer.Add(entry));
                          return Status::OK();
                        }));
  runs_.push_back(std::move(run));
  const size_t first = FirstToMerge(stored_, kRatioBetweenCommits);
  return first + 1 < runs_.size() ? Merge(first, /*is_stored=*/false) : Status::OK();
}

size_t StateStore::FirstToMerge(size_t least, int ratio) const {
  size_t first = runs_.size() - 1;
  int64_t later = 0;
  for (size_t i = runs_.size(); i > least; --i) {
    const int64_t bytes = runs_[i - 1]->LiveBytes(horizons_);
    if (bytes * ratio <= later) first = i - 1;
    later += bytes;
  }
  return first;
}

Status StateStore::Merge(size_t first, bool is_stored) {
  ARROW_ASSIGN_OR_RAISE(RunPtr merged, WriteRun(is_stored, [&](RunWriter& writer) -> Status {
                          StateReader reader = ReadFrom(first);
                          ARROW_RETURN_NOT_OK(reader.SeekRange(""));
                          while (true) {
                            ARROW_ASSIGN_OR_RAISE(const StateEntry* entry, reader.Next());
                            if (entry == nullptr) return Status::OK();
                            ARROW_RETURN_NOT_OK(writer.Add(*entry));
                          }
                        }));
  runs_.resize(first);
  runs_.push_back(std::move(merged));
  return Status::OK();
}

void StateStore::Expire(int table, int64_t horizon) {
  if (horizon > this->horizon(table)) horizons_[table] = horizon;
}

int64_t StateStore::horizon(int table) const {
  const auto found = horizons_.find(table);
  return found != horizons_.end() ? found->second : INT64_MIN;
}

int64_t StateStore::bytes() const {
  int64_t bytes = 0;
  for (const RunPtr& run : runs_) bytes += run->LiveBytes(horizons_);
  return bytes;
}

Result<std::string> StateStore::Keep() {
  if (!table_) return "";
  std::erase_if(runs_, [&](const RunPtr& run) { return run->LiveBytes(horizons_) == 0; });
  stored_ = std::ranges::count_if(runs_, [](const RunPtr& run) { return !run->path().empty(); });
  if (stored_ < runs_.size()) {
    constexpr int kRunsBetweenCleans = 64;
    if (generation_ >= next_clean_ && generation_ > 0) {
      ARROW_RETURN_NOT_OK(Clean());
      next_clean_ = generation_ + kRunsBetweenCleans;
    }
    ARROW_RETURN_NOT_OK(Merge(std::min(stored_, FirstToMerge(0, 1)), /*is_stored=*/true));
    stored_ = runs_.size();
    ++generation_;
  }
  Json runs = Json::array();
  for (const RunPtr& run : runs_) {
    const RunPart& footer = run->footer();
    runs.push_back(
        {NameOfRun(*run), footer.offset, footer.stored_bytes, footer.bytes, footer.checksum});
  }
  return ToText({{"format", kStateFormat},
                 {"generation", generation_},
                 {"horizons", horizons_},
                 {"runs", runs}});
}

// Another copy of the job cannot commit a run of an earlier generation, as its position is behind.
Status StateStore::Clean() const {
  ARROW_ASSIGN_OR_RAISE(const auto names, table_->storage().ListNames(folder_));
  ARROW_ASSIGN_OR_RAISE(const auto timeline, Timeline::Load(table_, table_->opened));
  std::string named;
  for (const RunPtr& run : runs_) named += NameOfRun(*run);
  for (const TimelineEntry& entry : timeline->entries()) {
    if (entry.metadata) named += GetOr(entry.metadata->extra, kPositionsKey);
  }
  for (const std::string& name : names) {
    int64_t generation = 0;
    if (absl::SimpleAtoi(name.substr(0, name.find('-')), &generation) && generation < generation_ &&
        !absl::StrContains(named, name))
      ARROW_RETURN_NOT_OK(table_->storage().Delete(JoinPath(folder_, name)));
  }
  return Status::OK();
}

}  // namespace cowl
