#include "stream/committer.h"

#include "base/tasks.h"
#include "services/full_disk.h"

namespace cowl {
namespace {

TablePipeline& LargestOf(const std::vector<TablePipeline*>& pipelines) {
  return *std::ranges::max(pipelines, {}, &TablePipeline::memory_bytes);
}

int64_t MemoryBytesOf(const std::vector<TablePipeline*>& pipelines) {
  int64_t bytes = 0;
  for (const TablePipeline* pipeline : pipelines) bytes += pipeline->memory_bytes();
  return bytes;
}

}  // namespace

std::shared_ptr<Committer> Committer::OfReaders(StreamJob& job) {
  std::shared_ptr<Committer> committer = job.readers_committer.lock();
  if (!committer) job.readers_committer = committer = std::make_shared<Committer>(job);
  return committer;
}

void Committer::Add(Commit commit) {
  COWL_ASSERT(!task_.is_started());
  round_.push_back({std::move(commit)});
}

void Committer::Begin() {
  if (is_committing()) task_.Start([this] { return RunRound(); });
}

Status Committer::CommitNow() {
  Begin();
  return Finish();
}

Status Committer::RunRound() {
  Context& context = job_.context();
  const auto commit = [&](size_t i) {
    Attempt& one = round_[i];
    const absl::Time start = context.Now();
    one.result = one.sink->Commit(one.batch, one.before, one.after);
    one.took = context.Now() - start;
    one.batch.writes.clear();
    if (IsDiskFull(one.result.status()) && one.sink->table())
      FreeHistory(one.sink->table()->store());
    return Status::OK();
  };
  if (round_.size() == 1) return commit(0);
  if (round_[0].sink->shares_commit()) {
    const auto joining = std::span(round_).first(round_.size() - 1);
    Status status;
    for (const Attempt& one : joining) status &= one.sink->Join(one.batch, one.before, one.after);
    if (status.ok()) ARROW_RETURN_NOT_OK(commit(joining.size()));
    if (!status.ok()) round_.back().result = status;
    for (Attempt& one : joining) one.result = round_.back().result;
    return Status::OK();
  }
  // A remote commit is mostly waiting.
  Storage& storage = round_[0].sink->table()->store()->storage();
  return storage.kind() == Storage::kDisk ? ParallelFor(context, "", round_.size(), commit)
                                          : storage.Each(round_.size(), commit);
}

Status Committer::Finish() {
  Status status = task_.Wait();
  for (Attempt& commit : std::exchange(round_, {})) {
    const Status error = commit.result.status();
    if (error.ok()) {
      Report(commit);
    } else if (IsCommitConflict(error) && commit.batch.staged) {
      // The rows must be read again. Held until their commit, they can outlast the next conflict.
      job_.stages_ahead = false;
      commit.result = Restart();
    } else if (IsPositionMismatch(error)) {
      // The next start tells whether this is another copy's work.
      commit.result = Restart();
    } else if (IsCommitConflict(error) || IsUnavailable(error) || IsCommitOutcomeUnknown(error) ||
               IsDiskFull(error)) {
      commit.result = Restart(error.message());
    }
    status &= commit.on_done(commit.result);
  }
  return status;
}

void Committer::Report(const Attempt& commit) {
  constexpr size_t kMostRecentCommits = 20;
  const std::shared_ptr<Table> table = commit.sink->table();
  const WriteCounts& counts = commit.batch.counts;
  if (!table) return;
  job_.Report([&](StreamStatus& status) {
    status.messages += counts.messages;
    status.rejected_messages += counts.rejected_messages;
    status.empty_messages += counts.empty_messages;
    status.nulled_values += counts.nulled_values;
    auto& recent = status.recent_commits;
    const bool is_shared = commit.sink->shares_commit();
    if (is_shared && !recent.empty() && recent.back().instant == commit.result->instant.time) {
      recent.back().messages += counts.messages;
      recent.back().seconds += absl::ToDoubleSeconds(commit.took);
      return;
    }
    if (commit.result->instant.time.empty()) return;
    const int64_t rows = is_shared ? commit.result->rows_received : counts.rows;
    ++status.commits;
    status.rows += rows;
    if (recent.size() == kMostRecentCommits) recent.erase(recent.begin());
    // A lake's tables go by their names in it.
    const std::string& path = table->path();
    const size_t lake = path.starts_with(status.table + "/") ? status.table.size() + 1 : 0;
    recent.push_back({commit.result->instant.time, absl::ToChronoTime(job_.context().Now()),
                      counts.messages, rows, commit.result->bytes_written,
                      absl::ToDoubleSeconds(commit.took), path.substr(lake)});
  });
}

int64_t Committer::committing_messages() const {
  int64_t messages = 0;
  for (const Attempt& commit : round_) messages += commit.batch.counts.messages;
  return messages;
}

Result<bool> Committer::MakeRoom(const std::function<std::vector<TablePipeline*>()>& list) {
  const int64_t budget = std::min(job_.context().working_bytes / 6, 48 * kMiB);
  const auto is_staged = [](TablePipeline* one) { return one->sink()->has_open_transaction(); };
  const bool is_staging = std::ranges::any_of(list(), is_staged);
  const int64_t bytes = MemoryBytesOf(list());
  // Staging begins late, since an open transaction gives rival writers time to conflict.
  if (bytes <= budget / (is_staging ? 8 : 2)) return false;
  if (bytes <= budget && task_.is_started() && !task_.IsOver()) return false;
  ARROW_RETURN_NOT_OK(Finish());
  // A commit that has failed may have taken its pipeline away.
  const std::vector<TablePipeline*> pipelines = list();
  if (pipelines.empty()) return false;
  TablePipeline& largest = LargestOf(pipelines);
  const std::shared_ptr<Sink>& sink = largest.sink();
  if (!job_.stages_ahead || sink->holds_rows || (is_staging && !is_staged(&largest)) ||
      sink->memory_bytes() == 0)
    return bytes > budget;
  task_.Start([sink, stage = sink->StageAhead()] {
    stage();
    return Status::OK();
  });
  return MemoryBytesOf(pipelines) > budget;
}

Status Committer::Spill(const std::vector<TablePipeline*>& pipelines) {
  return LargestOf(pipelines).sink()->Spill();
}

}  // namespace cowl
