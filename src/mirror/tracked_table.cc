#include "mirror/tracked_table.h"

#include <ranges>

#include "mirror/review.h"
#include "publish/hive/hive_sync.h"

namespace cowl::mirror {

Status TrackedTable::Open(const std::vector<SourceName>& sources, const Json& entry) {
  ARROW_ASSIGN_OR_RAISE(const Rule* rule, plan_.RuleOf(lake.name, sources));
  ARROW_ASSIGN_OR_RAISE(LakeTable opened, LakeTable::Open(plan_, lake.name, *rule, entry));
  ARROW_RETURN_NOT_OK(CheckOwnership(plan_, opened));
  lake = std::move(opened);
  rule_ = rule;
  const Record& record = lake.record;
  const auto has_drift = [](const SourceState& source) { return source.drift != Drift(); };
  needs_exam = record.sources.empty() || record.NeedsLoad() ||
               record.signature != SignatureOf(plan_, lake.name, *rule) ||
               std::ranges::any_of(std::views::values(record.sources), has_drift);
  if (!needs_exam) phase = kStreaming;
  return Status::OK();
}

void TrackedTable::Adopt(LakeTable table, const Upstream& upstream) {
  lake = std::move(table);
  std::optional<uint64_t> earliest;
  for (const SourceState& source : std::views::values(lake.record.sources)) {
    if (!source.place.is_null())
      earliest = std::min(earliest.value_or(UINT64_MAX), upstream.OffsetOf(source.place));
  }
  reached = offset = earliest.value_or(0);
}

bool TrackedTable::IsCaughtUp() const {
  return gone_at != 0 && (reached >= gone_at || is_lost ||
                          std::ranges::any_of(lake.record.SourceNames(), [this](const auto& name) {
                            return !plan_.Feeds(name, lake.name);
                          }));
}

void TrackedTable::Compare(const Listing& listing, uint64_t end) {
  if (phase == kPaused || phase == kLoading) return;
  const auto& known = lake.record.sources;
  size_t present = 0;
  for (const SourceName& name : listed) {
    const auto found = known.find(name);
    present += found != known.end() ? 1 : 0;
    if (phase != kWaiting)
      needs_exam |= found == known.end() || found->second.facts != listing.at(name).facts;
  }
  gone_at = present == known.size() ? 0 : gone_at != 0 ? gone_at : end;
  needs_exam |= phase != kWaiting && IsCaughtUp();
}

Status TrackedTable::Examine(Upstream& upstream, uint64_t end) {
  needs_exam = false;
  examined_ = end;
  ARROW_ASSIGN_OR_RAISE(Exam exam, Exam::Take(plan_, upstream, lake.name, listed));
  if (listed.empty()) exam.rule = rule_;
  rule_ = exam.rule;
  exam.is_caught_up = IsCaughtUp();
  exam.resyncs = resyncs;
  for (const auto& [name, drift] : std::exchange(drifts, {}))
    lake.record.sources.at(name).drift.Add(drift);
  if (!lake.stored && listed.empty()) {
    phase = kGone;
    return Status::OK();
  }
  ARROW_ASSIGN_OR_RAISE(Verdict verdict, Judge(plan_, upstream, lake.record, exam));
  Record& next = verdict.record;
  if (!listed.empty() && next != lake.record) {
    ARROW_ASSIGN_OR_RAISE(const Shape shape, Shape::Make(plan_, *rule_, next));
    ARROW_RETURN_NOT_OK(lake.Check(shape));
  }
  if (next.NeedsLoad()) {
    Detach();
    lane.reset();
    phase = kWaiting;
    return Status::OK();
  }
  if (!verdict.news.empty()) plan_.context().Announce(lake.name + ": " + verdict.news);
  if (next.sources.size() != lake.record.sources.size()) Detach();
  if (next != lake.record) ARROW_RETURN_NOT_OK(Store(std::move(next)));
  Adopt(lake, upstream);
  if (exam.is_caught_up) gone_at = 0;
  phase = lake.record.sources.empty() ? kGone : kStreaming;
  return Status::OK();
}

Status TrackedTable::Store(Record next) {
  ForgetLayouts();
  lane.reset();
  if (!next.sources.empty()) {
    ARROW_ASSIGN_OR_RAISE(lane, Lane::Make(plan_, *rule_, next, *lake.table));
  }
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr columns, lane ? lane->schema() : lake.table->ReadSchema());
  ARROW_RETURN_NOT_OK(StartUpkeep());
  return lake.Commit(plan_, std::move(next), columns, {}).status();
}

Status TrackedTable::StartAt(const Json& place, Upstream& upstream) {
  ARROW_ASSIGN_OR_RAISE(const Exam exam, Exam::Take(plan_, upstream, lake.name, listed));
  ARROW_ASSIGN_OR_RAISE(Verdict verdict, Judge(plan_, upstream, {}, exam));
  for (SourceState& source : std::views::values(verdict.record.sources)) {
    source.place = place;
    source.is_loaded = true;
  }
  ARROW_RETURN_NOT_OK(lake.Prepare(plan_, *rule_, verdict.record));
  ARROW_RETURN_NOT_OK(Store(std::move(verdict.record)));
  Adopt(lake, upstream);
  return Status::OK();
}

Status TrackedTable::MakeLane() {
  return lane ? Status::OK() : Lane::Make(plan_, *rule_, lake.record, *lake.table).Value(&lane);
}

Status TrackedTable::StartUpkeep() {
  return upkeep ? Status::OK() : BackgroundUpkeep::Start(*lake.table).Value(&upkeep);
}

Status TrackedTable::CheckLayout(const LayoutPtr& layout, uint64_t at) {
  if (const auto found = checked_.find(layout.get());
      found != checked_.end() && !found->second.expired())
    return Status::OK();
  absl::erase_if(checked_, [](const auto& one) { return one.second.expired(); });
  const SourceName name(layout->schema, layout->table);
  const SourceState& source = lake.record.sources.at(name);
  ARROW_ASSIGN_OR_RAISE(const ColumnUse use, ColumnUse::Of(*rule_));
  const std::vector<Column> columns = ColumnsOf(plan_, lake.name, use, *layout, source.key);
  const bool is_news = at >= examined_ && !std::ranges::is_permutation(columns, source.columns);
  // These rows have values that the exam, which saw a later table, has no column for.
  const bool loses_values =
      !is_news && !HoldsAll(lake.record, columns) &&
      (plan_.schema_change != SchemaChange::kLenient || !lake.record.KeepsColumns());
  if (is_news || loses_values) {
    Detach();
    needs_exam = true;
    if (loses_values) drifts[name].gained_rows = true;
  } else {
    checked_[layout.get()] = layout;
  }
  return Status::OK();
}

Status TrackedTable::Accept(RowChange change, uint64_t at) {
  const LayoutPtr& layout = change.block->layout;
  if (change.kind == RowChange::kRow) {
    ARROW_RETURN_NOT_OK(CheckLayout(layout, at));
    if (!is_followed) return Status::OK();
  } else if (change.kind != RowChange::kTruncate) {
    return Status::OK();
  } else if (plan_.schema_change != SchemaChange::kEvolve || lake.record.sources.size() > 1) {
    drifts[{layout->schema, layout->table}].lost_rows = true;
    return Status::OK();
  }
  ARROW_RETURN_NOT_OK(MakeLane());
  return lane->Add(std::move(change));
}

void TrackedTable::Detach() {
  is_followed = false;
  drifts.clear();
  if (lane) lane->Clear();
}

Status TrackedTable::Attach() {
  if (!is_followed) Detach();
  is_followed = true;
  // An idle table needs no thread, unless a metastore is yet to hear of it.
  return HiveSync::IsOn(*lake.table->store()) ? StartUpkeep() : Status::OK();
}

Record TrackedTable::RecordAt(const LogFollower& follower) const {
  Record record = lake.record;
  for (auto& [name, source] : record.sources) source.place = follower.PlaceOf(name);
  for (const auto& [name, drift] : drifts) record.sources.at(name).drift.Add(drift);
  return record;
}

}  // namespace cowl::mirror
