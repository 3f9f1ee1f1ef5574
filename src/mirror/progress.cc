#include "mirror/progress.h"

#include <ranges>

#include "mirror/review.h"
#include "table/table_store.h"

namespace cowl::mirror {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(StoredProgress, name, source, phase, rows,
                                                lag_bytes, lag_seconds, held_log_bytes, error,
                                                reached)

void ProgressBoard::NoteLoaded(const std::string& table, int64_t rows) {
  const std::lock_guard lock(mutex_);
  const int64_t more = rows - std::min(std::exchange(loaded_[table], rows), rows);
  job_.Report([&](StreamStatus& status) { status.rows_read += more; });
}

void ProgressBoard::NoteCommits(const std::string& table, int64_t count, const CommitResult& last,
                                const Parcel& sum, absl::Duration took) {
  if (count == 0) return;
  job_.Report([&](StreamStatus& status) {
    status.commits += count;
    status.messages += sum.changes;
    status.rows += sum.rows;
    status.rejected_messages += sum.rejected;
    status.nulled_values += sum.nulled_values;
    NoteRecent(status, {last.instant.time, absl::ToChronoTime(plan_.context().Now()), sum.changes,
                        sum.rows, last.bytes_written, absl::ToDoubleSeconds(took), table});
  });
}

void ProgressBoard::NoteEnd(uint64_t end, uint64_t earliest) {
  constexpr size_t kMostEnds = 1000;
  while (!ends_.empty() && ends_.front().first <= earliest) ends_.pop_front();
  // A paused table may stand for days, and the middle of that time matters least.
  if (ends_.size() == kMostEnds) ends_.erase(ends_.begin() + kMostEnds / 2);
  if (end > earliest && (ends_.empty() || end > ends_.back().first))
    ends_.emplace_back(end, plan_.context().Now());
}

int64_t ProgressBoard::SecondsBehind(uint64_t offset) const {
  const auto first =
      std::ranges::upper_bound(ends_, offset, {}, [](auto& one) { return one.first; });
  return first == ends_.end() ? 0 : absl::ToInt64Seconds(plan_.context().Now() - first->second);
}

void ProgressBoard::Show(const TrackedTables& tables, const Upstream& upstream, uint64_t end,
                         uint64_t read) {
  constexpr std::array kPhases = {"waiting", "snapshot", "streaming", "paused", "gone"};
  uint64_t earliest = end;
  for (const TrackedTable& table : std::views::values(tables)) {
    if (table.reached != 0) earliest = std::min(earliest, table.reached);
  }
  NoteEnd(end, earliest);
  shown_.clear();
  int64_t held = 0;
  UpkeepHealth::Summary upkeep;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, table] : tables) {
    if (table.phase == TrackedTable::kGone && !table.lake.stored) continue;
    if (table.phase != TrackedTable::kLoading) loaded_.erase(name);
    StoredProgress& shown = shown_.emplace_back();
    shown.name = name;
    shown.source = ListSources(table.listed);
    const bool has_failed = table.phase == TrackedTable::kPaused && !plan_.options.pauses_tables;
    shown.phase = has_failed ? "failed" : kPhases[table.phase];
    shown.rows = loaded_.contains(name) ? loaded_.at(name) : table.lake.record.rows;
    shown.error = table.error;
    shown.reached = table.reached;
    if (table.reached != 0) {
      shown.lag_bytes = upstream.BytesAfter(table.reached);
      shown.lag_seconds = SecondsBehind(table.reached);
    }
    if (table.offset != 0 && !table.is_lost) {
      held = std::max(held, upstream.BytesAfter(table.offset));
      if (table.phase != TrackedTable::kStreaming) shown.held_log_bytes = shown.lag_bytes;
    }
    if (table.lake.table) upkeep.Add(table.lake.table->store()->health().Summarize());
  }
  for (const auto& [name, reason] : left_out)
    shown_.push_back(
        {{.name = Dotted(name), .source = Dotted(name), .phase = "left out", .error = reason}});
  job_.Report([&](StreamStatus& status) {
    status.tables.assign(shown_.begin(), shown_.end());
    status.lag = read == 0 ? 0 : upstream.BytesAfter(read);
    status.retained_log_bytes = plan_.is_mysql ? 0 : held;
    ShowUpkeep(std::move(upkeep), status);
  });
}

Status ProgressBoard::Store() {
  if (stored_ == shown_) return Status::OK();
  ARROW_RETURN_NOT_OK(WriteProgress(plan_.home, shown_));
  stored_ = shown_;
  return Status::OK();
}

Result<std::vector<StoredProgress>> ReadProgress(const Home& home) {
  ARROW_ASSIGN_OR_RAISE(const Json status, home.ReadStatus());
  if (status.is_null()) return std::vector<StoredProgress>();
  return Catching([&]() -> Result<std::vector<StoredProgress>> {
    return status.at("tables").get<std::vector<StoredProgress>>();
  });
}

Status WriteProgress(const Home& home, const std::vector<StoredProgress>& tables) {
  return home.WriteStatus({{"tables", tables}});
}

StoredProgress ProgressOf(const std::vector<StoredProgress>& tables, const std::string& name) {
  const auto found = std::ranges::find(tables, name, &StoredProgress::name);
  return found == tables.end() ? StoredProgress() : *found;
}

}  // namespace cowl::mirror
