#include "mirror/progress.h"

#include <ranges>

#include "mirror/preflight.h"

namespace cowl::mirror {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(StoredProgress, name, source, phase, rows,
                                                lag_bytes, lag_seconds, held_log_bytes, error,
                                                proved_at, repaired_rows, reached, audit_cursor)

void ProgressBoard::NoteEnd(uint64_t end, uint64_t earliest) {
  constexpr size_t kMostEnds = 1000;
  while (!ends_.empty() && ends_.front().first <= earliest) ends_.pop_front();
  // A paused table may stand for days, and the middle of that time matters least.
  if (ends_.size() == kMostEnds) ends_.erase(ends_.begin() + kMostEnds / 2);
  if (end > earliest && (ends_.empty() || end > ends_.back().first))
    ends_.emplace_back(end, mirror_.context().Now());
}

int64_t ProgressBoard::SecondsBehind(uint64_t offset) const {
  const auto first =
      std::ranges::upper_bound(ends_, offset, {}, [](auto& one) { return one.first; });
  return first == ends_.end() ? 0 : absl::ToInt64Seconds(mirror_.context().Now() - first->second);
}

Status ProgressBoard::Load() { return ReadProgress(mirror_.state_dir).Value(&earlier_); }

AuditRecord ProgressBoard::AuditOf(const std::string& table) const {
  StoredProgress earlier = ProgressOf(earlier_, table);
  return {earlier.proved_at, earlier.repaired_rows, std::move(earlier.audit_cursor)};
}

std::string ProgressBoard::PhaseOf(const CapturedTable& table) const {
  const TableState state = table.state();
  if ((state == TableState::kStreaming || state == TableState::kJoining) && !table.doubt().empty())
    return "mending";
  constexpr std::array kPhases = {"waiting",   "snapshot", "streaming",
                                  "streaming", "paused",   "gone"};
  if (state == TableState::kPaused && !mirror_.options.pauses_tables) return "failed";
  return kPhases[static_cast<int>(state)];
}

void ProgressBoard::Show(const CapturedTables& tables, const LeftOut& left_out,
                         const Database& database, uint64_t end) {
  uint64_t earliest = end;
  for (const CapturedTable& table : std::views::values(tables)) {
    if (table.reached() != 0) earliest = std::min(earliest, table.reached());
  }
  NoteEnd(end, earliest);
  shown_.clear();
  for (const auto& [name, table] : tables) {
    if (table.state() == TableState::kGone && table.stored().positions.empty()) continue;
    StoredProgress& shown =
        shown_.emplace_back(StoredProgress{{.name = name,
                                            .source = ListSources(table.listed()),
                                            .phase = PhaseOf(table),
                                            .rows = table.rows(),
                                            .error = table.error().message(),
                                            .proved_at = table.audit.proved_at,
                                            .repaired_rows = table.audit.repaired_rows},
                                           table.reached(),
                                           table.audit.cursor});
    if (table.reached() == 0) continue;
    shown.lag_bytes = database.BytesAfter(table.reached());
    shown.lag_seconds = SecondsBehind(table.reached());
    if (table.NeededOffset() && shown.phase != "streaming" && shown.phase != "mending")
      shown.held_log_bytes = shown.lag_bytes;
  }
  for (const auto& [name, reason] : left_out)
    shown_.push_back(
        {{.name = Dotted(name), .source = Dotted(name), .phase = "left out", .error = reason}});
  job_.ReportTables({shown_.begin(), shown_.end()});
}

Status ProgressBoard::Store() {
  if (stored_ == shown_) return Status::OK();
  ARROW_RETURN_NOT_OK(WriteProgress(mirror_.state_dir, shown_));
  stored_ = shown_;
  return Status::OK();
}

Result<std::vector<StoredProgress>> ReadProgress(const MirrorStateDir& state_dir) {
  ARROW_ASSIGN_OR_RAISE(const Json status, state_dir.ReadStatus());
  if (status.is_null()) return std::vector<StoredProgress>();
  return Catching([&]() -> Result<std::vector<StoredProgress>> {
    return status.at("tables").get<std::vector<StoredProgress>>();
  });
}

Status WriteProgress(const MirrorStateDir& state_dir, const std::vector<StoredProgress>& tables) {
  return state_dir.WriteStatus({{"tables", tables}});
}

Status StoreLag(const MirrorStateDir& state_dir,
                const std::vector<StreamStatus::TableProgress>& tables) {
  if (tables.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(std::vector<StoredProgress> stored, ReadProgress(state_dir));
  for (StoredProgress& table : stored) {
    const auto found = std::ranges::find(tables, table.name, &StreamStatus::TableProgress::name);
    if (found != tables.end()) table.lag_seconds = found->lag_seconds;
  }
  return WriteProgress(state_dir, stored);
}

StoredProgress ProgressOf(const std::vector<StoredProgress>& tables, const std::string& name) {
  const auto found = std::ranges::find(tables, name, &StoredProgress::name);
  return found == tables.end() ? StoredProgress() : *found;
}

}  // namespace cowl::mirror
