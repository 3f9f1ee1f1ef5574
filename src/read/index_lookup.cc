#include "read/index_lookup.h"

#include <absl/container/flat_hash_set.h>

#include "cowl/errors.h"
#include "read/stored_file.h"
#include "table/metadata_table.h"

namespace cowl {
namespace {

// Returns whether `read` could be trusted.
Result<bool> Consult(const Snapshot& snapshot,
                     const std::function<Result<bool>(const MetadataTable&)>& read) {
  const auto table = MetadataTable::Open(snapshot);
  Result<bool> trusted = !table.ok() ? table.status() : *table ? read(**table) : false;
  const Status& status = trusted.status();
  if (status.ok() || IsUnavailable(status) || status.IsCancelled()) return trusted;
  snapshot.store().context().Notice("an index is passed over: " + status.message());
  return false;
}

Status SkipByStatistics(const Snapshot& snapshot, const RowFilter& filter,
                        std::vector<FileSlice>& slices) {
  const auto& conditions = filter.conditions();
  std::set<std::string> prefixes;
  for (const FileSlice& slice : slices) {
    for (const RowFilter::Condition& condition : conditions)
      prefixes.insert(PartitionStatsKey(condition.column->name(), slice.partition));
  }
  // The keys of the statistics that each condition rules out.
  std::vector<absl::flat_hash_set<std::string>> misses(conditions.size());
  const auto judge = [&](std::string_view key, MetadataRecord& record) {
    const ColumnRange& range = record.range;
    for (size_t i = 0; i < conditions.size(); ++i) {
      const arrow::Field& column = *conditions[i].column;
      if (column.name() != range.column) continue;
      const ArrayPtr bounds = range.BoundsAs(column.type());
      // Writers that lack a file's statistics record zeros.
      if (!bounds && range.values == 0) continue;
      if (!conditions[i].MayMatch({bounds, range.nulls}, range.values)) misses[i].emplace(key);
    }
    return Status::OK();
  };
  ARROW_ASSIGN_OR_RAISE(
      const bool trusted, Consult(snapshot, [&](const auto& table) -> Result<bool> {
        ARROW_RETURN_NOT_OK(table.Read(
            kColumnStatsIndex, {std::vector(prefixes.begin(), prefixes.end()), true}, judge));
        return true;
      }));
  // Each value of a merged row is from one of the slice's files.
  for (size_t i = 0; trusted && i < conditions.size(); ++i) {
    std::erase_if(slices, [&](const FileSlice& slice) {
      return std::ranges::all_of(StoredFilesOf(slice), [&](const StoredFile& stored) {
        return misses[i].contains(
            ColumnStatsKey(conditions[i].column->name(), slice.partition, stored.file.ToString()));
      });
    });
  }
  return Status::OK();
}

}  // namespace

Result<std::optional<KeysByGroup>> LocateKeys(const Snapshot& snapshot,
                                              std::vector<std::string_view> keys) {
  if (!snapshot.config().metadata.Has(kRecordIndex)) return std::nullopt;
  std::ranges::sort(keys);
  KeysByGroup groups;
  const auto note = [&](std::string_view key, MetadataRecord& record) {
    groups[{std::move(record.partition), std::move(record.file_id)}].push_back(
        *std::ranges::lower_bound(keys, key));
    return Status::OK();
  };
  const auto read = [&](const MetadataTable& table) -> Result<bool> {
    // An index that is kept by partition has that in its groups' names.
    ARROW_ASSIGN_OR_RAISE(const auto own, table.Groups(kRecordIndex));
    if (!own[0].slice.file_id.starts_with("record-index-0000") || own[0].slice.file_id.size() > 19)
      return false;
    ARROW_RETURN_NOT_OK(
        table.Read(kRecordIndex, {std::vector<std::string>(keys.begin(), keys.end())}, note));
    return table.IsCurrent();
  };
  ARROW_ASSIGN_OR_RAISE(const bool trusted, Consult(snapshot, read));
  return trusted ? std::optional(std::move(groups)) : std::nullopt;
}

Status SkipByIndexes(const Snapshot& snapshot, const RowFilter& filter,
                     std::vector<FileSlice>& slices) {
  const TableConfig& config = snapshot.config();
  // The index has one place a key, and Java also keeps one for tables whose keys repeat.
  const bool has_unique_keys = config.index == IndexType::kGlobal && !config.index_is_inferred;
  if (filter.keys() && has_unique_keys && slices.size() > 1 && snapshot.as_of().empty()) {
    ARROW_ASSIGN_OR_RAISE(const auto groups, LocateKeys(snapshot, *filter.keys()));
    std::erase_if(slices, [&](const FileSlice& slice) {
      return groups && !groups->contains({slice.partition, slice.file_id});
    });
  }
  // Statistics go by a column's name.
  if (filter.conditions().empty() || slices.size() < 2 || snapshot.schema().history ||
      config.drops_partition_columns || !config.metadata.Has(kColumnStatsIndex))
    return Status::OK();
  return SkipByStatistics(snapshot, filter, slices);
}

}  // namespace cowl
