#include "read/merged_logs.h"

#include <arrow/api.h>

#include "base/gather.h"

namespace cowl {

Status MergedLogs::Add(LogBatch batch) {
  ARROW_ASSIGN_OR_RAISE(ArrayPtr keys, batch.Keys(rule_));
  ARROW_ASSIGN_OR_RAISE(std::vector<uint8_t> flags, batch.Flags(rule_));
  return Add(std::move(batch), std::move(keys), std::move(flags));
}

Status MergedLogs::Add(LogBatch batch, ArrayPtr keys, std::vector<uint8_t> flags) {
  Chunk& chunk = chunks_.emplace_back();
  chunk.rows = std::move(batch.rows);
  chunk.keys = std::move(keys);
  chunk.flags = std::move(flags);
  chunk.present = std::move(batch.present);
  chunk.first_position = std::exchange(rows_, rows_ + chunk.rows->num_rows());
  ARROW_ASSIGN_OR_RAISE(chunk.ordering, rule_.Order(*chunk.rows));
  for (const FieldPtr& field : rule_.ordering_columns()) {
    if (chunk.present.empty() ||
        chunk.present[chunk.rows->schema()->GetFieldIndex(field->name())]) {
      continue;
    }
    for (uint8_t& bits : chunk.flags) bits |= kUnordered;
  }
  std::vector<int32_t> ids;
  keys_.Insert(AsStrings(chunk.keys), nullptr, ids);
  winners_.resize(keys_.size());
  for (int32_t row = 0; row < ids.size(); ++row) {
    Merge(winners_[ids[row]], {static_cast<int32_t>(chunks_.size()) - 1, row});
  }
  return Status::OK();
}

void MergedLogs::Merge(Entry& current, Entry later) {
  if (current.chunk < 0) {
    current = later;
    return;
  }
  const bool later_wins = LaterWins(VersionOf(current), VersionOf(later));
  if (!by_column_ || ((VersionOf(current).flags | VersionOf(later).flags) & kDeletes) != 0) {
    if (later_wins) current = later;
    return;
  }
  const auto added = static_cast<int32_t>(beaten_.size());
  if (later_wins) {
    beaten_.push_back(current);
    current = {later.chunk, later.row, added};
    return;
  }
  beaten_.push_back(later);
  Entry* last = &current;
  while (last->beaten >= 0) last = &beaten_[last->beaten];
  last->beaten = added;
}

Result<BatchPtr> MergedLogs::Combine(const std::vector<Stack>& stacks, const BatchPtr& base) const {
  const SchemaPtr schema = chunks_[0].rows->schema();
  const auto base_index = static_cast<int32_t>(chunks_.size());
  arrow::ArrayVector columns;
  for (int c = 0; c < schema->num_fields(); ++c) {
    arrow::ArrayVector sources;
    for (const Chunk& chunk : chunks_) sources.push_back(chunk.rows->column(c));
    sources.push_back(base ? base->column(c) : nullptr);
    RowRuns runs;
    for (const Stack& stack : stacks) {
      const Entry* entry = &winners_[stack.key];
      RowRun chosen = {entry->chunk, entry->row, 1};
      // Where every version gives way, the lowest one stands.
      const auto settles = [&](int32_t source, int32_t row) {
        if (source != base_index && !chunks_[source].present.empty() &&
            !chunks_[source].present[c]) {
          return false;
        }
        chosen = {source, row, 1};
        return !rule_.GivesWay(*schema->field(c), *sources[source], row);
      };
      bool settled = stack.base_on_top && settles(base_index, stack.base_row);
      for (; !settled && entry != nullptr;
           entry = entry->beaten < 0 ? nullptr : &beaten_[entry->beaten]) {
        settled = settles(entry->chunk, entry->row);
      }
      if (!settled && stack.base_row >= 0 && !stack.base_on_top)
        settles(base_index, stack.base_row);
      AddRow(runs, chosen.batch, chosen.row);
    }
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), Gather(schema->field(c)->type(), sources, runs));
  }
  return arrow::RecordBatch::Make(schema, stacks.size(), std::move(columns));
}

}  // namespace cowl
