#include "cdc/auditor.h"

#include <absl/strings/str_cat.h>

#include "cowl/scan.h"

namespace cowl {
namespace {

// However small its tables, a round of the audit counts as this much work.
constexpr absl::Duration kLeastRoundWork = absl::Milliseconds(100);

}  // namespace

Auditor::Auditor(StreamJob& job, const CaptureOptions& options, Database& database,
                 TableSet& tables)
    : job_(job),
      options_(options),
      database_(database),
      tables_(tables),
      next_read_(Now() + RestAfter(options.drain_audits ? absl::ZeroDuration() : kLeastRoundWork)),
      retries_(job.context().MakeBackoff(absl::Milliseconds(250), absl::Minutes(1))) {}

absl::Duration Auditor::RestAfter(absl::Duration work) const {
  return is_auditing() ? work * (100 / options_.config.audit_percent - 1) : absl::ZeroDuration();
}

bool Auditor::CanCompare(const CapturedTable& table) const {
  return table.state() == TableState::kStreaming && table.policy().IsComparable() &&
         !table.stored().checkpoint.KeepsColumns();
}

bool Auditor::HasWork(uint64_t horizon) const {
  return std::ranges::any_of(std::views::values(tables_.tables()), [&](const CapturedTable& table) {
    const Turns turns = turns_.contains(table.name()) ? turns_.at(table.name()) : Turns();
    return CanCompare(table) &&
           ((!table.doubt().empty() && turns.mended_from < horizon) ||
            (is_auditing() && options_.drain_audits && !turns.has_been_audited));
  });
}

void Auditor::ChoosePass(uint64_t boundary, bool is_behind) {
  if (pass_ && pass_->mends) return;
  CapturedTable* chosen = nullptr;
  const absl::Time now = Now();
  const auto rank = [&](const CapturedTable& table) {
    const Turns& turns = turns_[table.name()];
    const bool mends = !table.doubt().empty();
    return std::tuple(!mends, mends ? turns.next_mending : turns.next_audit, table.audit.proved_at);
  };
  const bool may_audit = !pass_ && is_auditing() && !is_behind && now >= next_read_;
  for (CapturedTable& table : std::views::values(tables_.tables())) {
    const bool is_due = (may_audit || !table.doubt().empty()) && std::get<1>(rank(table)) <= now;
    if (is_due && CanCompare(table) && table.IsSettled() &&
        (chosen == nullptr || rank(table) < rank(*chosen)))
      chosen = &table;
  }
  if (chosen == nullptr) return;
  if (pass_) {
    audit_.reset();
    reader_.reset();
  }
  const bool mends = !chosen->doubt().empty();
  pass_ = {chosen, mends, chosen->doubt_count(), boundary,
           mends ? ChunkBound() : chosen->audit.cursor};
  if (mends)
    job_.context().Notice(
        absl::StrCat(chosen->name(), " is compared with its source, since ", chosen->doubt()));
}

Status Auditor::Advance(uint64_t boundary, bool is_behind) {
  ChoosePass(boundary, is_behind);
  if (!pass_) {
    reader_.reset();
    return Status::OK();
  }
  const Status status = Work(boundary);
  return status.ok() ? status : Abandon(status);
}

Status Auditor::Work(uint64_t boundary) {
  const bool may_read = pass_->mends || Now() >= next_read_;
  if (audit_ ? audit_->IsVoid() : !CanCompare(*pass_->table)) return Restart();
  if (!audit_ && may_read) ARROW_RETURN_NOT_OK(BeginRange());
  if (!audit_) return Status::OK();
  const bool awaited_commit = audit_->awaits_commit();
  ARROW_ASSIGN_OR_RAISE(const absl::Duration took, audit_->Advance(boundary, may_read));
  pass_->took += took;
  if (!pass_->mends) next_read_ = std::max(next_read_, Now()) + RestAfter(took);
  // The differences may be the work of DDL that only the catalog shows.
  if (!awaited_commit && audit_->awaits_commit()) ARROW_RETURN_NOT_OK(tables_.ListTables());
  return audit_->has_ended() ? EndRange() : Status::OK();
}

Status Auditor::BeginRange() {
  constexpr int64_t kLeastRangeRows = 250'000;
  constexpr int64_t kMostRanges = 16;
  CapturedTable& table = *pass_->table;
  if (!table.IsSettled()) return Restart();
  // A comparison excuses the keys that change meanwhile. Changes from before the doubt's cause may
  // bear it, such as an enum's old label, so they must not count as that.
  if (pass_->mends && !pass_->log_end)
    ARROW_RETURN_NOT_OK(database_.End(/*is_exact=*/true).Value(&pass_->log_end));
  if (table.reached() < pass_->log_end.value_or(0) || !table.CanBeWatched()) return Status::OK();
  const TableCheckpoint& checkpoint = table.stored().checkpoint;
  const LogPosition position = checkpoint.Starts().begin()->second.position;
  if (!reader_)
    reader_ = std::make_unique<PresentReader>(
        options_, database_.OffsetOf(position) != 0 ? position.server : "");
  ARROW_ASSIGN_OR_RAISE(const auto scan, table.policy().ScanRows());
  ARROW_ASSIGN_OR_RAISE(const int64_t estimate, scan->EstimateRows());
  // Each range may cost a scan of the table, and all of a doubted range's rows may differ.
  const int64_t rows = pass_->mends ? Comparison::MostDifferences(job_.context()) / 3
                                    : std::max(kLeastRangeRows, estimate / kMostRanges);
  if (estimate > rows) pass_->lake_rows = std::max(pass_->lake_rows, estimate);
  return TableAudit::Begin(table, database_, *reader_, pass_->cursor, rows).Value(&audit_);
}

Status Auditor::NoteCommit() {
  if (!audit_) return Status::OK();
  Status status = audit_->IsVoid() ? Restart() : audit_->NoteCommit();
  if (status.ok() && audit_->has_ended()) status = EndRange();
  return status.ok() ? status : Abandon(status);
}

Status Auditor::CheckRepair(const Comparison& found) {
  const bool is_mirror = options_.job == JobKind::kMirror;
  const std::string remedy = is_mirror ? "run `cowl mirror resync` for it"
                                       : RemedyText(Remedy::kNewSnapshot, options_.job);
  for (const auto& [key, difference] : found.differences()) {
    if (found.KindOf(difference) == Difference::kDuplicate)
      return Status::KeyError("it has the key ", key, " twice; ", remedy);
    if (found.KindOf(difference) == Difference::kShared)
      return Status::KeyError(
          "several rows of its sources have the key ", key, ", so one would replace another; ",
          is_mirror ? "change its primary-keys, or leave those out"
                    : "add the metadata table_name or database_name to the key of a new table");
  }
  pass_->deleted_rows += found.Count(Difference::kExtra);
  if (pass_->mends || 10 * pass_->deleted_rows <= pass_->lake_rows) return Status::OK();
  return Status::KeyError("the audit has found ", pass_->deleted_rows, " of its ", pass_->lake_rows,
                          " rows gone from its source, which is over a tenth, and has not deleted "
                          "them; if the source is right, ",
                          remedy);
}

Status Auditor::EndRange() {
  CapturedTable& table = *pass_->table;
  const Comparison& found = audit_->comparison();
  const Comparison::Counts& counts = found.counts();
  if (!table.IsSettled()) return Restart();
  pass_->lake_rows = std::max(pass_->lake_rows, counts.lake_rows);
  pass_->is_unsure |= counts.is_unsure;
  if (!found.differences().empty()) {
    ARROW_RETURN_NOT_OK(CheckRepair(found));
    ARROW_RETURN_NOT_OK(audit_->Repair());
    const std::string news = absl::StrCat(table.name(), ": ", found.Summary(), "; repaired");
    if (!pass_->mends) {
      const int64_t rows = found.Count(Difference::kMissing) + found.Count(Difference::kExtra) +
                           found.Count(Difference::kAltered);
      table.audit.repaired_rows += rows;
      job_.Report([&](StreamStatus& status) { status.audit_repaired_rows += rows; });
    }
    job_.context().Announce(pass_->mends ? news : "the audit of " + news);
  }
  if (pass_->mends && counts.kept_rows > 0)
    job_.context().Notice(absl::StrCat(table.name(), " keeps rows that its source does not have"));
  pass_->cursor = audit_->last();
  if (!pass_->mends) table.audit.cursor = pass_->cursor;
  audit_.reset();
  retries_.Reset();
  if (pass_->cursor.empty()) EndPass();
  return Status::OK();
}

void Auditor::EndPass() {
  // A table that is doubted again and again gets a tenth of one connection's time.
  constexpr int kRestToWork = 9;
  const Pass pass = *std::exchange(pass_, std::nullopt);
  CapturedTable& table = *pass.table;
  Turns& turns = turns_[table.name()];
  turns.has_been_audited = true;
  turns.next_audit = Now() + std::max(RestAfter(kLeastRoundWork), kLeastRoundWork);
  if (pass.mends) {
    turns.mended_from = pass.began_at;
    turns.next_mending =
        Now() +
        (job_.options().drain ? absl::ZeroDuration() : kRestToWork * (pass.took + kLeastRoundWork));
  }
  if (pass.is_unsure || table.doubt_count() != pass.doubts) return;
  table.NoteProved(Now());
}

Status Auditor::Abandon(const Status& status) {
  const Pass pass = *std::exchange(pass_, std::nullopt);
  CapturedTable& table = *pass.table;
  audit_.reset();
  reader_.reset();
  if (status.IsCancelled()) return Status::OK();
  Turns& turns = turns_[table.name()];
  turns.next_audit = turns.next_mending = Now() + retries_.NextPause();
  if (IsRestart(status)) return Status::OK();
  if (IsSourceChanged(status) || status.IsKeyError())
    return table.Fail(status.IsKeyError() ? Status::IOError(status.message()) : status);
  if (status.IsCapacityError()) return table.GiveUpComparing(status.message(), pass.mends);
  const bool is_awaited = job_.options().drain && (pass.mends || options_.drain_audits);
  if (IsUnavailable(status) && is_awaited && retries_.failures() > 3) return status;
  if (!IsUnavailable(status) && (pass.mends || is_awaited)) return table.Fail(status);
  job_.context().Notice(absl::StrCat(table.name(), " could not be compared with its source: ",
                                     status.message(), "; trying again"));
  return Status::OK();
}

}  // namespace cowl
