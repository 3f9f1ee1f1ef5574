#include "mirror/mirror_source.h"

#include <ranges>

#include <absl/strings/str_cat.h>

#include "cdc/database_source.h"
#include "mirror/lake_publisher.h"
#include "mirror/mirrored_table.h"
#include "mirror/preflight.h"
#include "mirror/progress.h"
#include "stream/job_loop.h"
#include "table/options.h"

namespace cowl {
namespace mirror {
namespace {

// Finds the mirror's tables, and keeps its folder in the lake up to date.
class MirrorPolicy : public CapturePolicy {
 public:
  MirrorPolicy(MirrorConfig& mirror, StreamJob& job, const Lease& lock, Json entries)
      : mirror_(mirror),
        lock_(lock),
        entries_(std::move(entries)),
        board_(mirror, job),
        publisher_(mirror) {}

  Status Start(Database&) override { return board_.Load(); }

  Groups Group(const Listing& listing) const override { return mirror_.Group(listing); }

  Groups Discover(Database& database, const Listing& listing,
                  const CapturedTables& tables) override {
    Groups groups = mirror_.Group(listing, &left_out_);
    // A mirrored source that can no longer be published is its table's error, which its plan
    // raises.
    std::erase_if(left_out_, [&](const auto& one) {
      const SourceName& source = one.first;
      const std::string name = *mirror_.LakeNamesOf(source).begin();
      const std::vector<SourceName> known = tables.contains(name)
                                                ? tables.at(name).stored().checkpoint.SourceNames()
                                                : SourcesOfEntry(Member(entries_, name));
      if (std::ranges::count(known, source) == 0) return false;
      std::vector<SourceName> sources;
      std::ranges::copy_if(std::views::keys(listing), std::back_inserter(sources),
                           [&](const SourceName& other) {
                             return other == source ||
                                    std::ranges::count(listing.at(other).inherits_from, source) > 0;
                           });
      if (SourceSchemas::Describe(database, sources).ok()) return false;
      std::ranges::copy(sources, std::back_inserter(groups[name]));
      return true;
    });
    for (const auto& [name, reason] : left_out_)
      mirror_.context().Notice(absl::StrCat(Dotted(name), " is left out: ", reason));
    if (const Status status = publisher_.NoteComments(database, groups);
        !status.ok() && !IsUnavailable(status))
      mirror_.context().Notice("the tables' comments are not up to date: " + status.message());
    if (!tables.empty()) return groups;
    // A table that has been dropped may still have changes in the log.
    for (const auto& [name, entry] : entries_.items()) {
      const std::vector<SourceName> sources = SourcesOfEntry(entry);
      const auto feeds = [&](const SourceName& source) { return mirror_.Feeds(source, name); };
      if (sources.empty() || std::ranges::any_of(sources, feeds)) groups[name];
    }
    return groups;
  }

  std::shared_ptr<TablePolicy> PolicyOf(const std::string& table) override {
    return std::make_shared<MirroredTable>(mirror_, table, Member(entries_, table));
  }

  Status ForEachTable(size_t count, const std::function<Status(size_t)>& task) const override {
    return mirror_.state_dir.lake().storage->Each(count, task);
  }

  bool notes_positions() const override { return true; }

  Status NotePositions(const CapturedTables& tables) override {
    ARROW_RETURN_NOT_OK(lock_.Confirm());
    Settings& settings = mirror_.checkpoint.settings;
    if (!settings.has_started) {
      const DatabaseConfig& config = mirror_.capture.config;
      settings.has_started = true;
      settings.owns_publication = config.owns_publication;
      if (mirror_.has_schemas()) settings.source_options[option::kPublication] = config.publication;
    }
    for (const auto& [name, table] : tables) {
      if (table.stored().positions.empty()) {
        // After a kill, only an entry leads to a table whose source has been dropped meanwhile.
        if (table.state() == TableState::kSnapshot)
          is_written_ &= !entries_.emplace(name, EntryOf(table.listed())).second;
        if (table.state() == TableState::kGone) is_written_ &= entries_.erase(name) == 0;
        continue;
      }
      Json entry = EntryOf(table.stored());
      is_written_ &= entries_[name] == entry;
      entries_[name] = std::move(entry);
    }
    if (!is_written_) ARROW_RETURN_NOT_OK(mirror_.state_dir.WriteCheckpoint({settings, entries_}));
    is_written_ = true;
    return Status::OK();
  }

  Status NoteTransaction(const CapturedTables& tables,
                         const std::set<std::string>& in_step) override {
    return publisher_.NoteTransaction(tables, in_step);
  }

  AuditRecord AuditOf(const std::string& table) const override { return board_.AuditOf(table); }

  Status Report(CapturedTables& tables, const Database& database, uint64_t end,
                bool has_news) override {
    board_.Show(tables, left_out_, database, end);
    publisher_.ShareComments(tables);
    const absl::Time now = mirror_.context().Now();
    if (!has_news && now < next_store_) return Status::OK();
    next_store_ = now + std::min(mirror_.interval, absl::Seconds(10)) - absl::Milliseconds(100);
    // The maker of a request looks for its outcome in the status, once the request is gone.
    ARROW_RETURN_NOT_OK(board_.Store());
    return AnswerRequests(tables);
  }

 private:
  Status AnswerRequests(CapturedTables& tables) {
    ARROW_ASSIGN_OR_RAISE(const MirrorStateDir::Requests requests,
                          mirror_.state_dir.ListRequests());
    for (const auto& [name, file] : requests) {
      const auto found = tables.find(name);
      CapturedTable* const table =
          found != tables.end() && found->second.is_open() ? &found->second : nullptr;
      if (table == nullptr || (taken_requests_.contains(file) && !table->resyncs())) {
        ARROW_RETURN_NOT_OK(mirror_.state_dir.RemoveRequest(file));
        taken_requests_.erase(file);
      } else if (table->state() != TableState::kSnapshot && taken_requests_.insert(file).second) {
        // A snapshot that is under way may be older than the request, which then waits for its end.
        table->RequestResync();
      }
    }
    return Status::OK();
  }

  MirrorConfig& mirror_;
  const Lease& lock_;
  /// The checkpoint's entries, with those of tables that are no longer selected.
  Json entries_;
  bool is_written_ = false;
  LeftOut left_out_;
  ProgressBoard board_;
  LakePublisher publisher_;
  absl::Time next_store_;
  std::set<std::string> taken_requests_;
};

class MirrorSource : public Source {
 public:
  explicit MirrorSource(std::unique_ptr<MirrorConfig> mirror) : mirror_(std::move(mirror)) {}

  JobKind kind() const override { return JobKind::kMirror; }

  Status Prepare(StreamJob& job) override {
    // The source's writes come before any refusal of the mirror's own.
    ARROW_RETURN_NOT_OK(capture_.Guard());
    ARROW_ASSIGN_OR_RAISE(const MirrorPreview preview,
                          Preflight(*mirror_, [&job] { return job.is_stopping(); }));
    ARROW_RETURN_NOT_OK(preview.check);
    if (mirror_->reject_path.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const Location folder, Locate(mirror_->reject_path, mirror_->context()));
    return folder.storage->MakeFolder(folder.path);
  }

  Result<std::unique_ptr<SourceReader>> Open(StreamJob& job) override {
    const MirrorStateDir& state_dir = mirror_->state_dir;
    // A long outage of the storage outlasts the lock.
    if (!lock_ || !lock_->Confirm().ok()) {
      running_.reset();
      lock_.reset();
      ARROW_ASSIGN_OR_RAISE(auto lock, state_dir.Lock());
      ARROW_ASSIGN_OR_RAISE(running_, state_dir.MarkRunning());
      lock_ = std::move(lock);
    }
    // While the database is out of reach, the status is to show the lag that this makes.
    ARROW_RETURN_NOT_OK(StoreLag(state_dir, job.status().tables));
    ARROW_ASSIGN_OR_RAISE(const auto checkpoint, state_dir.ReadCheckpoint());
    return capture_.Open(
        job, std::make_unique<MirrorPolicy>(*mirror_, job, *lock_,
                                            checkpoint.value_or(MirrorCheckpoint()).tables));
  }

 private:
  const std::unique_ptr<MirrorConfig> mirror_;
  DatabaseCapture capture_{mirror_->capture};
  std::unique_ptr<Lease> lock_;
  std::unique_ptr<Lease> running_;
};

}  // namespace

std::unique_ptr<Source> MakeMirrorSource(std::unique_ptr<MirrorConfig> mirror) {
  return std::make_unique<MirrorSource>(std::move(mirror));
}

}  // namespace mirror

Result<std::shared_ptr<Stream>> StartMirror(const MirrorOptions& options) {
  using mirror::MirrorConfig;
  ARROW_ASSIGN_OR_RAISE(auto job, StreamJob::Make(options.runtime, {.drain = options.drain}));
  MirrorOptions own = options;
  own.runtime = job->runtime();
  ARROW_ASSIGN_OR_RAISE(auto config, MirrorConfig::Make(own, MirrorConfig::kRun));
  job->options().interval = absl::ToChronoMilliseconds(config->interval);
  const SourceTraits traits{.name = config->SourceText(), .lag_unit = "bytes of log"};
  const std::string lake = config->state_dir.lake().address;
  ARROW_RETURN_NOT_OK(StartJob(*job, mirror::MakeMirrorSource(std::move(config)), traits, lake));
  return job;
}

Result<MirrorPreview> PreviewMirror(const MirrorOptions& options) {
  using mirror::MirrorConfig;
  ARROW_ASSIGN_OR_RAISE(const auto config, MirrorConfig::Make(options, MirrorConfig::kRun));
  return mirror::Preflight(*config, config->IsCancelled(), /*is_dry_run=*/true);
}

}  // namespace cowl
