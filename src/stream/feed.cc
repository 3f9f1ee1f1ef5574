#include "stream/feed.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/gather.h"
#include "cdc/remedies.h"
#include "storage/location.h"

namespace cowl {
namespace {

constexpr int64_t kMostMessagesAtOnce = 8192;
constexpr int64_t kMostBytesAtOnce = 8 * kMiB;
// How long a drain waits for a source, before and after its first answer.
constexpr absl::Duration kPatienceAtStart = absl::Seconds(30);
constexpr absl::Duration kPatienceLater = absl::Minutes(5);

}  // namespace

void Delivery::Count(const Delivery& next) {
  positions = next.positions;
  rejects += next.rejects;
  messages += next.messages;
  rows += next.rows;
  rejected_messages += next.rejected_messages;
  empty_messages += next.empty_messages;
  nulled_values += next.nulled_values;
  bytes += next.bytes;
}

void Delivery::Add(const Delivery& next) {
  Count(next);
  std::ranges::copy(next.writes, std::back_inserter(writes));
}

Feed::Feed(Source& source, StreamOptions options, Hooks hooks, Context& context)
    : source_(source),
      options_(std::move(options)),
      hooks_(std::move(hooks)),
      context_(context),
      pacer_(*context.clock, options_.messages_per_second),
      restarts_(context.MakeBackoff(absl::Milliseconds(500), absl::Seconds(1))) {}

template <typename Call>
auto Feed::Retrying(absl::Duration patience, const Call& call) -> decltype(call()) {
  Backoff backoff = context_.MakeBackoff(absl::Milliseconds(100), absl::Seconds(5));
  const absl::Time start = context_.Now();
  absl::Time next_notice = start;
  while (true) {
    auto result = call();
    if (!IsUnavailable(result.status())) {
      if (backoff.failures() > 0) hooks_.on_retrying(false);
      if (backoff.failures() > 0 && result.ok())
        context_.Announce(source_.traits().name + " can be read again");
      return result;
    }
    if (options_.drain && context_.Now() - start > patience) return result;
    if (context_.Now() >= next_notice) {
      context_.Announce(result.status().message() + "; trying again");
      next_notice = context_.Now() + absl::Minutes(1);
    }
    hooks_.on_retrying(true);
    if (!backoff.Wait(hooks_.is_stopping)) return Status::Cancelled("interrupted");
  }
}

Result<bool> Feed::Start(SourceStart start, bool waits) {
  messages_ = 0;
  ends_.clear();
  failure_ = Status::OK();
  if (std::exchange(started_at_, start.stored) != start.stored) restarts_.Reset();
  start.is_stopping = hooks_.is_stopping;
  return Retrying(kPatienceAtStart, [&]() -> Result<bool> {
    const Result<bool> chose = source_.Start(start, context_);
    return !waits && IsUnavailable(chose.status()) ? Restart(chose.status().message()) : chose;
  });
}

Status Feed::NoteRestart(const Status& restart) {
  constexpr int kMostFruitlessRestarts = 10;
  if (restart.message().empty()) return Status::OK();
  if (options_.drain && restarts_.failures() >= kMostFruitlessRestarts)
    return Unavailable(restart.message());
  context_.Announce(restart.message() + "; going back to the last commit");
  hooks_.on_retrying(true);
  restarts_.Wait(hooks_.is_stopping);
  return Status::OK();
}

Status Feed::Poll() {
  context_.clock->SleepUntil(next_poll_, hooks_.is_stopping);
  if (!pacer_.Wait(hooks_.is_stopping)) return Status::Cancelled("interrupted");
  int64_t most = kMostMessagesAtOnce;
  const int64_t rate = options_.messages_per_second;
  if (rate > 0) most = std::clamp<int64_t>(rate / 10, 1, most);
  // So that deliveries add up to full commits.
  if (const int64_t cap = source_.traits().most_per_commit; cap > 0)
    most = std::min(most, cap - messages_ % cap);
  const absl::Time start = context_.Now();
  ARROW_ASSIGN_OR_RAISE(const int64_t count,
                        Retrying(kPatienceLater, [&] { return source_.Poll(most); }));
  done_ = 0;
  if (count > 0) ends_ = {count};
  messages_ += count;
  pacer_.Count(count);
  // A trickle is left to gather, since each delivery has a cost of its own.
  if (count > 0 && count < most && !options_.drain && source_.Lag() == 0) {
    const absl::Duration pause =
        std::min(absl::FromChrono(options_.interval) / 10, absl::Milliseconds(100));
    next_poll_ = start + pause;
  }
  return Status::OK();
}

Result<Delivery> Feed::Next() {
  ARROW_RETURN_NOT_OK(failure_);
  if (ends_.empty()) ARROW_RETURN_NOT_OK(Poll());
  Delivery delivery{.time = context_.Now()};
  // What follows the last point of resuming is lost with an error, so that the rest can be kept.
  Delivery unsettled;
  int64_t settled = done_;
  while (!ends_.empty() && failure_.ok() && delivery.bytes + unsettled.bytes < kMostBytesAtOnce) {
    failure_ = DeliverRange(unsettled);
    if (!source_.CanResumeAfter(done_)) continue;
    delivery.Add(std::exchange(unsettled, {}));
    settled = done_;
  }
  if (failure_.ok()) {
    delivery.Add(unsettled);
    settled = done_;
  }
  if (source_.CanResumeAfter(settled)) delivery.positions = source_.PositionsAfter(settled);
  delivery.can_wait = delivery.messages == 0 && delivery.positions && source_.CanPositionWait();
  return delivery;
}

int64_t Feed::SplitPoint(int64_t begin, int64_t end) const {
  const int64_t middle = (begin + end) / 2;
  for (int64_t distance = 0; middle + distance < end; ++distance) {
    if (source_.CanResumeAfter(middle + distance)) return middle + distance;
    if (middle - distance > begin && source_.CanResumeAfter(middle - distance))
      return middle - distance;
  }
  return middle;
}

Status Feed::DeliverRange(Delivery& delivery) {
  const int64_t end = ends_.back();
  const Result<Changes> changes =
      Retrying(kPatienceLater, [&] { return source_.Decode(done_, end); });
  // The query may join to a table whose storage is down.
  const Result<Writes> writes =
      changes.ok() ? Retrying(kPatienceLater, [&] { return hooks_.shape(*changes); })
                   : changes.status();
  const Status& status = writes.status();
  if (status.ok()) {
    for (const auto& [operation, rows] : *writes) {
      if (rows->num_rows() == 0 && operation != Operation::kOverwriteTable) continue;
      delivery.writes.emplace_back(operation, rows);
      delivery.rows += rows->num_rows();
      delivery.bytes += RowBytes(*rows) + int64_t{400} * rows->num_columns();
    }
    delivery.messages += end - done_;
    delivery.empty_messages += changes->empty_messages;
    delivery.nulled_values += changes->nulled_values;
  } else if (end - done_ > 1 &&
             (IsRowFault(status) || status.IsTypeError() || status.IsCapacityError())) {
    ends_.push_back(SplitPoint(done_, end));
    return hooks_.is_stopping() ? Status::Cancelled("interrupted") : Status::OK();
  } else {
    if (!IsRowFault(status)) return status;
    // What fails with no rows at all, such as a join to a table that is gone, is no row's fault.
    if (changes.ok()) ARROW_RETURN_NOT_OK(hooks_.shape({changes->rows->Slice(0, 0)}));
    ARROW_RETURN_NOT_OK(Reject(done_, SpellRemedy(status, JobKind::kSql), !changes.ok(), delivery));
  }
  done_ = end;
  ends_.pop_back();
  return Status::OK();
}

Status Feed::Reject(int64_t message, const Status& cause, bool is_undecodable, Delivery& delivery) {
  Json record = source_.Describe(message);
  const std::string complaint = absl::StrCat(TextOf(record["place"]), ": ", cause.message());
  const bool keeps = !options_.reject_path.empty();
  if (!keeps && !(is_undecodable && source_.traits().skips_undecodable)) {
    return Status::Invalid(complaint,
                           "; to keep such messages aside and go on, give --reject-path or ",
                           option::kRejectPath);
  }
  record.erase("place");
  record["error"] = cause.message();
  const std::string line = keeps ? ToText(record) + "\n" : "";
  delivery.rejects += line;
  delivery.bytes += std::ssize(line);
  ++delivery.messages;
  ++delivery.rejected_messages;
  if (context_.Now() >= next_complaint_) {
    context_.Announce(absl::StrCat(complaint, "; it and any like it are ",
                                   keeps ? "kept in " + options_.reject_path : "skipped"));
    next_complaint_ = context_.Now() + absl::Seconds(10);
  }
  return Status::OK();
}

Status Feed::KeepRejectsOf(const Delivery& delivery) const {
  if (delivery.rejects.empty()) return Status::OK();
  return KeepRejects(context_, options_.reject_path, delivery.rejects, {}, delivery.rejects);
}

Status KeepRejects(Context& context, const std::string& folder, const std::string& job,
                   const Positions& before, const std::string& rejects) {
  ARROW_ASSIGN_OR_RAISE(const Location location, Locate(folder, context));
  const std::string name =
      absl::StrCat(job, "\n", absl::StrJoin(before, "\n", absl::PairFormatter("=")));
  const std::string path = JoinPath(
      location.path, absl::StrFormat("rejects-%016x.jsonl", XXH64(name.data(), name.size(), 0)));
  return rejects.empty() ? location.storage->Delete(path)
                         : location.storage->ReplacePrivately(path, rejects);
}

}  // namespace cowl
