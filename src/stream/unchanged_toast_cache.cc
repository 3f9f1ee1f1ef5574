#include "stream/unchanged_toast_cache.h"

#include <ranges>

#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/api.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/columns.h"
#include "base/gather.h"
#include "cowl/scan.h"
#include "format/meta_columns.h"
#include "table/table_store.h"
#include "write/conversion.h"

namespace cowl {
namespace {

constexpr int64_t kMostFilledBytes = 4 * kMiB;

SchemaPtr SchemaOfValues(const TypePtr& type) { return arrow::schema({arrow::field("", type)}); }

Status PutValue(const ArrayPtr& values, int64_t row, std::string& out) {
  if (arrow::is_binary_like(values->type_id())) {
    out += static_cast<const arrow::BinaryArray&>(*values).GetView(row);
    return Status::OK();
  }
  const BatchPtr one =
      arrow::RecordBatch::Make(SchemaOfValues(values->type()), 1, {values->Slice(row, 1)});
  ARROW_ASSIGN_OR_RAISE(const BufferPtr bytes, arrow::ipc::SerializeRecordBatch(
                                                   *one, arrow::ipc::IpcWriteOptions::Defaults()));
  out += std::string_view(*bytes);
  return Status::OK();
}

Result<ArrayPtr> ReadValue(const BufferPtr& bytes, const TypePtr& type) {
  if (arrow::is_binary_like(type->id())) {
    const BufferPtr offsets =
        arrow::Buffer::FromVector(std::vector{0, static_cast<int32_t>(bytes->size())});
    return arrow::MakeArray(arrow::ArrayData::Make(type, 1, {nullptr, offsets, bytes}, 0));
  }
  arrow::io::BufferReader input(bytes);
  ARROW_ASSIGN_OR_RAISE(const BatchPtr one, arrow::ipc::ReadRecordBatch(
                                                SchemaOfValues(type), nullptr,
                                                arrow::ipc::IpcReadOptions::Defaults(), &input));
  return one->column(0);
}

}  // namespace

Status OmittedValueIsLost(const arrow::Field& column, std::string_view why) {
  return WithRemedy(
      Status::Invalid("it leaves out the unchanged value of `", column.name(), "`, and ", why),
      Remedy::kFullReplicaIdentity);
}

UnchangedToastCache::Id UnchangedToastCache::IdOf(int column, std::string_view key) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(key.data(), key.size(), column);
  return {hash.low64, hash.high64};
}

void UnchangedToastCache::Forget() {
  generations_.clear();
  committed_rows_ = written_rows_ = turned_at_ = 0;
}

Status UnchangedToastCache::Turn() {
  const int64_t committed = committed_rows_;
  if (!generations_.empty() && committed == turned_at_) return Status::OK();
  turned_at_ = committed;
  while (!generations_.empty() && generations_.front().written_rows <= committed)
    generations_.pop_front();
  ARROW_ASSIGN_OR_RAISE(auto file, SpillFile::Make(context_.spill_dir));
  generations_.push_back({std::move(file), {}, written_rows_});
  return Status::OK();
}

Status UnchangedToastCache::Keep(int column, const ArrayPtr& keys, const ArrayPtr& values,
                                 const std::vector<RowKind>& kinds) {
  std::string bytes;
  std::vector<std::pair<Id, Place>> places;
  for (int64_t row = 0; row < keys->length(); ++row) {
    if (!kinds.empty() && IsRetraction(kinds[row])) continue;
    const int64_t offset = std::ssize(bytes);
    if (values->IsValid(row)) ARROW_RETURN_NOT_OK(PutValue(values, row, bytes));
    places.emplace_back(IdOf(column, AsStrings(keys).GetView(row)),
                        Place{offset, values->IsValid(row) ? std::ssize(bytes) - offset : -1});
  }
  Generation& latest = generations_.back();
  ARROW_ASSIGN_OR_RAISE(const int64_t start, latest.file->Append(bytes));
  for (const auto& [id, place] : places) latest.places[id] = {start + place.offset, place.size};
  return Status::OK();
}

const UnchangedToastCache::Generation* UnchangedToastCache::Holder(const Id& id) const {
  for (const Generation& generation : generations_ | std::views::reverse) {
    if (generation.places.contains(id)) return &generation;
  }
  return nullptr;
}

Result<ArrayPtr> UnchangedToastCache::Load(const Id& id, const TypePtr& type) const {
  const Generation& holder = *Holder(id);
  const Place place = holder.places.at(id);
  if (place.size < 0) return arrow::MakeArrayOfNull(type, 1);
  ARROW_ASSIGN_OR_RAISE(const BufferPtr bytes, holder.file->Read(place.offset, place.size));
  return ReadValue(bytes, type);
}

// A key that is not kept has not changed since a commit, so any later snapshot has its value.
Status UnchangedToastCache::Fetch(int column, const arrow::Field& declared, const ArrayPtr& keys) {
  if (keys->length() == 0 || !copies_[column]) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const auto scan, scan_rows_());
  ARROW_ASSIGN_OR_RAISE(
      const auto reader,
      scan->Read({.columns = std::vector<std::string>{kRecordKey, copies_[column]->name()},
                  .filters = {{kRecordKey, Filter::kIn, keys}}}));
  for (const auto& next : *reader) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, next);
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr values,
                          Convert(rows->column(1), *declared.WithNullable(true)));
    ARROW_RETURN_NOT_OK(Keep(column, rows->column(0), values, {}));
  }
  return Status::OK();
}

Result<ArrayPtr> UnchangedToastCache::Filled(const Changes& changes, int column,
                                             const ArrayPtr& keys) {
  const std::vector<int32_t>& omitted = changes.omitted.at(column);
  const arrow::Field& declared = *changes.rows->schema()->field(column);
  // Each row's value is that of a row here, or else of the kept value of a row's key.
  struct Donor {
    int32_t row;
    bool is_kept;
  };
  std::vector<Donor> donors;
  absl::flat_hash_map<std::string_view, Donor> latest;
  TextColumn unknown;
  for (int32_t row = 0; row < keys->length(); ++row) {
    Donor donor{row, false};
    if (std::ranges::binary_search(omitted, row)) {
      const int32_t old = row > 0 && changes.kinds[row - 1] == RowKind::kBefore ? row - 1 : row;
      const std::string_view key = AsStrings(keys).GetView(old);
      const auto [found, is_first] = latest.try_emplace(key, Donor{old, true});
      if (is_first && Holder(IdOf(column, key)) == nullptr) unknown.Add(key);
      donor = found->second;
    }
    donors.push_back(donor);
    if (!IsRetraction(changes.kinds[row])) latest[AsStrings(keys).GetView(row)] = donor;
  }
  ARROW_RETURN_NOT_OK(Fetch(column, declared, unknown.Finish()));

  arrow::ArrayVector sources = {changes.rows->column(column)};
  RowRuns runs;
  int64_t bytes = 0;
  for (int32_t row = 0; row < donors.size(); ++row) {
    const Donor donor = donors[row];
    if (donor.is_kept) {
      const Id id = IdOf(column, AsStrings(keys).GetView(donor.row));
      if (Holder(id) == nullptr)
        return OmittedValueIsLost(declared, copies_[column]
                                                ? "the table has no row to take it from"
                                                : "the table does not hold that column as it is");
      ARROW_ASSIGN_OR_RAISE(sources.emplace_back(), Load(id, declared.type()));
    }
    const RowRun run = donor.is_kept ? RowRun{static_cast<int32_t>(sources.size() - 1), 0, 1}
                                     : RowRun{0, donor.row, 1};
    AddRow(runs, run.batch, run.row);
    if (!donor.is_kept && donor.row == row) continue;
    if (bytes > kMostFilledBytes) return Status::CapacityError("the rows are too large together");
    bytes += RowBytes(*arrow::RecordBatch::Make(SchemaOfValues(declared.type()), 1,
                                                {sources[run.batch]->Slice(run.row, 1)}));
  }
  return Gather(declared.type(), sources, runs);
}

Status UnchangedToastCache::Fill(Changes& changes) {
  const size_t known = columns_.size();
  for (const auto& [column, rows] : changes.omitted) columns_.insert(column);
  if (columns_.size() > known) return Restart();
  if (columns_.empty()) return Status::OK();
  ARROW_RETURN_NOT_OK(Turn());
  if (changes.omitted.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr keys, keys_of_(changes.rows));
  for (const auto& [column, rows] : changes.omitted) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr values, Filled(changes, column, keys));
    ARROW_ASSIGN_OR_RAISE(changes.rows, changes.rows->SetColumn(
                                            column, changes.rows->schema()->field(column), values));
  }
  return Status::OK();
}

Status UnchangedToastCache::Remember(const Changes& changes, int64_t written_rows) {
  if (columns_.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr keys, keys_of_(changes.rows));
  for (const int column : columns_)
    ARROW_RETURN_NOT_OK(Keep(column, keys, changes.rows->column(column), changes.kinds));
  generations_.back().written_rows = written_rows_ += written_rows;
  return Status::OK();
}

}  // namespace cowl
