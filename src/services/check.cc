#include "services/check.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>
#include <arrow/io/interfaces.h>

#include "base/cells.h"
#include "base/tasks.h"
#include "base/utf16.h"
#include "cowl/services.h"
#include "format/bloom_filter.h"
#include "format/meta_columns.h"
#include "metadata/audit.h"
#include "read/base_reader.h"
#include "read/slice_reader.h"
#include "services/repeated_keys.h"

namespace cowl {
namespace {

class Checker {
 public:
  explicit Checker(std::shared_ptr<const Snapshot> snapshot)
      : snapshot_(std::move(snapshot)), store_(snapshot_->store()) {
    for (const TimelineEntry& commit : snapshot_->commits()) {
      commits_.insert(commit.instant.time);
      for (const WriteStat& stat : commit.metadata->stats) {
        recorded_.insert(JoinPath(stat.partition, stat.file_name));
      }
    }
  }

  std::vector<DamagedGroup>& damaged() { return damaged_; }

  Result<CellRows> Run(bool only_damage = false) {
    for (const auto& [time, cause] : snapshot_->timeline().damaged()) {
      const std::string& message = cause.message();
      Add(KindOfDamage(message),
          message.substr(0, message.find_first_of(" :", store_.path().size())), message);
    }
    const Status record = ArchivedFiles::Read(store_, "").status();
    if (record.IsInvalid()) Add("damaged", store_.PathOf(kArchivedFilesFile), record.message());
    ARROW_ASSIGN_OR_RAISE(const auto partitions, snapshot_->ListPartitions(/*unmarked=*/true));
    std::vector<FileSlice> slices;
    for (const std::string& partition : partitions) {
      ARROW_RETURN_NOT_OK(CheckListing(partition, slices));
    }
    // Only slices that can be read are searched for duplicates: together, if keys are global.
    const bool global = snapshot_->config().index == IndexType::kGlobal;
    std::map<std::string, CountedSlices> scopes;
    ARROW_RETURN_NOT_OK(ParallelFor(store_.context(), "checking", slices.size(), [&](size_t i) {
      const FileSlice& slice = slices[i];
      const Result<int64_t> rows = Catching([&] { return ReadAll(slice); });
      if (!rows.ok()) return AddFailure(rows.status(), slice.partition, slice.file_id);
      const std::lock_guard lock(mutex_);
      scopes[global ? "" : slice.partition].Add(slice, *rows);
      return Status::OK();
    }));
    if (only_damage) return findings_;
    for (const auto& [scope, counted] : scopes) {
      if (!HasKeys()) break;
      ARROW_RETURN_NOT_OK(FindDuplicates(scope, counted));
    }
    // An index cannot agree with files that are damaged.
    if (findings_.empty()) {
      ARROW_ASSIGN_OR_RAISE(const AuditFindings found, AuditMetadata(snapshot_, slices));
      for (const auto& [path, detail] : found) Add("metadata table", path, detail);
    }
    std::ranges::sort(findings_);
    return findings_;
  }

 private:
  bool HasKeys() const { return snapshot_->config().has_meta_values; }
  SchemaPtr KeyColumn() const {
    return arrow::schema({snapshot_->schema().full->GetFieldByName(kRecordKey)});
  }

  void Add(const char* problem, const std::string& path, const std::string& detail) {
    const std::lock_guard lock(mutex_);
    findings_.push_back({problem, path, detail});
  }

  static const char* KindOfDamage(const std::string& message) {
    return absl::StrContains(message, " is missing, ") ? "missing" : "damaged";
  }

  // Errors about a file begin with its path.
  Status AddFailure(const Status& status, const std::string& partition, const std::string& id) {
    if (status.IsCancelled() || status.IsNotImplemented() || IsCommitConflict(status) ||
        IsUnavailable(status))
      return status;
    const std::string& message = status.message();
    const std::string folder = store_.PathOf(partition) + "/";
    const bool names_file = message.starts_with(folder);
    const std::string path =
        names_file ? message.substr(0, message.find_first_of(" :,", folder.size())) : folder + id;
    const std::optional<DataFileName> file = DataFileName::Parse(path.substr(folder.size()));
    const std::string writer = file ? file->Writer() : "";
    Add(KindOfDamage(message), path,
        absl::StrCat(
            message, ". It bears on the rows of the file group ", id,
            writer.empty() ? "" : ", from commit " + writer + " on: ", writer.empty() ? ": " : "",
            snapshot_->timeline().FindWrite(writer) != nullptr
                ? "`cowl table repair` goes back before that, and "
                : "",
            "`cowl table repair --drop-damaged` gives them up"));
    const std::lock_guard lock(mutex_);
    damaged_.push_back({{partition, id}, writer});
    return Status::OK();
  }

  // Empty if a commit or a pending write accounts for it.
  std::string WhyStray(const std::string& partition, const DataFile& file) const {
    const std::string writer = file.Writer();
    const TimelineEntry* write = snapshot_->timeline().FindWrite(writer);
    if (write != nullptr && write->is_pending()) return "";
    if (commits_.contains(writer)) {
      const bool known = file.is_log() || snapshot_->timeline().damaged().contains(writer) ||
                         file.marks_replaced() ||
                         recorded_.contains(JoinPath(partition, file.ToString()));
      return known ? "" : "commit " + writer + " does not list it, yet readers may take its rows";
    }
    if (!snapshot_->IsVisible(writer)) {
      // It may be of a write that began after the timeline was read.
      const bool is_new = writer > snapshot_->timeline().latest_time() && IsKnownNow(writer);
      return is_new ? "" : "no commit " + writer + " wrote it; readers ignore it";
    }
    return writer < *commits_.begin() && !HistoryIsWhole()
               ? ""
               : "no commit " + writer + " wrote it, yet readers take its rows";
  }

  // Before version 8 Java leaves a failed write's log, and cancels it by a block in a later one.
  bool IsRolledBack(const DataFile& file, const std::vector<DataFile>& group) const {
    const auto cancels = [&](const LogBlock& block) {
      return block.type == LogBlock::kCommand &&
             block.Get(LogBlock::kTargetInstantTime) == file.Writer();
    };
    return file.is_log() && std::ranges::any_of(group, [&](const DataFile& log) {
             if (!log.is_log() || log.instant != file.instant) return false;
             const auto input = snapshot_->Open(log);
             const Result<LogIndex> index = input.ok() ? IndexLogFile(**input) : input.status();
             return index.ok() && std::ranges::any_of(index->blocks, cancels);
           });
  }

  bool IsKnownNow(const std::string& time) const {
    const auto now = Timeline::Load(snapshot_->shared_store(), snapshot_->config());
    return now.ok() && ((*now)->FindWrite(time) != nullptr || (*now)->IsCommitted(time));
  }

  // An archive may have been pruned, but one that is empty tells that there was nothing before.
  bool HistoryIsWhole() const {
    return snapshot_->commits().size() < snapshot_->config().upkeep.archival.min_commits &&
           std::ranges::all_of(
               snapshot_->commits()[0].metadata->stats,
               [](const WriteStat& stat) { return stat.previous_commit == "null"; });
  }

  Status CheckListing(const std::string& partition, std::vector<FileSlice>& slices) {
    const std::string folder = store_.PathOf(partition);
    ARROW_ASSIGN_OR_RAISE(auto groups, snapshot_->ListGroups(partition));
    const size_t slices_before = slices.size();
    for (auto& [id, files] : groups) {
      for (const DataFile& file : files) {
        const std::string why = WhyStray(partition, file);
        if (!why.empty() && !IsRolledBack(file, files)) Add("stray", file.path, why);
      }
      if (snapshot_->ReplacedAt({partition, id})) continue;
      Result<FileSlice> slice = snapshot_->SliceOf({partition, id}, std::move(files));
      if (!slice.ok()) {
        ARROW_RETURN_NOT_OK(AddFailure(slice.status(), partition, id));
      } else if (slice->base || !slice->logs.empty()) {
        slices.push_back(*std::move(slice));
      }
    }
    ARROW_ASSIGN_OR_RAISE(const auto entries, store_.storage().List(folder));
    bool marked = false;
    for (const FileEntry& entry : entries) {
      marked |= entry.name.starts_with(kPartitionMetadataFile);
      const bool hidden = entry.name.starts_with('.') || entry.name.starts_with('_');
      if (hidden || entry.is_directory || DataFileName::Parse(entry.name)) continue;
      Add("stray", JoinPath(folder, entry.name),
          "it is not named as a Hudi file; readers ignore it");
    }
    if (!marked && slices.size() > slices_before) {
      Add("missing", JoinPath(folder, kPartitionMetadataFile),
          "without it readers may not find the partition; a write to the partition makes it again");
    }
    return Status::OK();
  }

  Result<int64_t> ReadAll(const FileSlice& slice) {
    int64_t rows = 0;
    ARROW_RETURN_NOT_OK(
        VisitSlice(snapshot_, slice, {snapshot_->schema().full}, [&](const SliceBatch& batch) {
          rows += batch.rows->num_rows();
          return batch.rows->ValidateFull();
        }));
    if (slice.base && HasKeys()) ARROW_RETURN_NOT_OK(CheckFooter(slice));
    return rows;
  }

  // Writers trust the footer to tell which keys a file cannot hold.
  Status CheckFooter(FileSlice slice) {
    slice.logs.clear();
    const std::string& path = slice.base->path;
    ARROW_ASSIGN_OR_RAISE(const auto file, BaseReader::OpenFile(*snapshot_, *slice.base));
    std::optional<BloomFilter> bloom;
    if (const auto text = file->Footer(kBloomFooter)) {
      auto parsed = BloomFilter::Parse(*text, file->Footer(kBloomTypeFooter) == "DYNAMIC_V0");
      if (!parsed.ok()) Add("bloom filter", path, parsed.status().message());
      if (parsed.ok()) bloom = *std::move(parsed);
    }
    const auto least = file->Footer(kMinKeyFooter);
    const auto greatest = file->Footer(kMaxKeyFooter);
    std::map<const char*, std::string> first_missed;
    ARROW_RETURN_NOT_OK(VisitSlice(snapshot_, slice, {KeyColumn()}, [&](const SliceBatch& batch) {
      for (const auto value : AsStrings(batch.rows->column(0))) {
        const std::string_view key = value.value_or("");
        if (bloom && !bloom->MayContain(key)) first_missed.try_emplace("bloom filter", key);
        if ((least && LessAsUtf16(key, *least)) || (greatest && LessAsUtf16(*greatest, key))) {
          first_missed.try_emplace("key range", key);
        }
      }
      return Status::OK();
    }));
    for (const auto& [part, key] : first_missed) {
      Add(part, path, "it leaves out the key " + key + ", so an upsert would add that key again");
    }
    return Status::OK();
  }

  Status FindDuplicates(const std::string& scope, const CountedSlices& counted) {
    ARROW_ASSIGN_OR_RAISE(const RepeatedKeys repeated, FindRepeatedKeys(snapshot_, counted));
    for (const std::string& key : repeated.examples) {
      Add("duplicate key", store_.PathOf(scope),
          absl::StrCat("the key ", key, " has several rows, and an upsert of it leaves one; ",
                       repeated.rows, " of the rows here repeat a key"));
    }
    return Status::OK();
  }

  std::shared_ptr<const Snapshot> snapshot_;
  const TableStore& store_;
  std::set<std::string> commits_;
  /// Relative paths.
  std::set<std::string> recorded_;
  std::mutex mutex_;
  CellRows findings_;
  std::vector<DamagedGroup> damaged_;
};

}  // namespace

Result<std::vector<DamagedGroup>> FindDamagedGroups(std::shared_ptr<const Snapshot> snapshot) {
  Checker checker(std::move(snapshot));
  ARROW_RETURN_NOT_OK(checker.Run(/*only_damage=*/true));
  return std::move(checker.damaged());
}

Result<BatchPtr> Check(const Table& table) {
  using arrow::field, arrow::utf8;
  ARROW_ASSIGN_OR_RAISE(const auto active, Snapshot::Load(table.store()->ToleratingDamage()));
  ARROW_ASSIGN_OR_RAISE(auto whole, active->WithArchive());
  ARROW_ASSIGN_OR_RAISE(const CellRows findings, Checker(std::move(whole)).Run());
  return ToBatch({field("problem", utf8()), field("path", utf8()), field("detail", utf8())},
                 findings);
}

}  // namespace cowl
