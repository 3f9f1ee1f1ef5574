#include "sql/incremental/query_source.h"

#include <absl/strings/str_cat.h>

namespace cowl::incremental {
namespace {

// One connection, and the inputs that it feeds.
struct Feeder {
  DeclaredSource* source;
  std::vector<QueryInput*> inputs;
};

class QueryReader : public SourceReader {
 public:
  QueryReader(StreamJob& job, std::shared_ptr<KeptQuery> query, bool is_batch)
      : SourceReader(job),
        query_(std::move(query)),
        is_batch_(is_batch),
        is_rebuild_(query_->is_rebuilding()) {}

  // The commits' callbacks and sinks belong to the parts.
  ~QueryReader() override { std::ignore = committer_.Finish(); }

  Status Open(const Feeder& feeder) {
    ARROW_ASSIGN_OR_RAISE(auto reader, feeder.source->Open(job_));
    parts_.push_back({feeder, std::move(reader)});
    NoteProgress(parts_.back(), /*is_last=*/false);
    return Status::OK();
  }

  Result<int64_t> Read() override {
    ARROW_RETURN_NOT_OK(query_->failure());
    if (HaveAllEnded()) {
      // The sources were opened only to drain them for the rebuild.
      ARROW_RETURN_NOT_OK(Flush());
      ARROW_RETURN_NOT_OK(End());
      return Restart();
    }
    while (parts_[turn_].reader->HasEnded()) PassTurn();
    SourceReader& reader = *parts_[turn_].reader;
    const absl::Time start = job_.context().Now();
    const Result<int64_t> count = reader.Read();
    ARROW_RETURN_NOT_OK(query_->Explained(count.status()));
    const absl::Time now = job_.context().Now();
    constexpr int kMostReads = 10'000;
    const bool has_waited = *count == 0 && now - start >= absl::Milliseconds(2);
    if (reader.IsAtBoundary() && (has_waited || now >= turn_end_ || ++reads_ >= kMostReads))
      PassTurn();
    return count;
  }

  bool IsAtBoundary() const override {
    return std::ranges::all_of(parts_,
                               [](const Part& part) { return part.reader->IsAtBoundary(); });
  }
  bool HasEnded() const override {
    return HaveAllEnded() && (job_.options().drain || !is_rebuild_);
  }
  bool IsBehind() const override {
    return std::ranges::any_of(parts_, [](const Part& part) { return part.reader->IsBehind(); });
  }

  int64_t Lag() const override {
    int64_t lag = 0;
    for (const Part& part : parts_) lag += part.reader->Lag();
    return lag;
  }

  Status Report() override { return ForEachRunning(&SourceReader::Report); }

  Status Advance() override {
    ARROW_RETURN_NOT_OK(ForEachRunning(&SourceReader::Advance));
    for (const Part& part : parts_) NoteProgress(part, /*is_last=*/false);
    return Status::OK();
  }

  Status End() override {
    for (const Part& part : parts_) ARROW_RETURN_NOT_OK(query_->Explained(part.reader->End()));
    return Status::OK();
  }

  std::vector<TablePipeline*> Pipelines() override {
    std::vector<TablePipeline*> all;
    for (const Part& part : parts_)
      std::ranges::copy(part.reader->Pipelines(), std::back_inserter(all));
    return all;
  }

  std::vector<std::shared_ptr<Table>> Tables() const override {
    return query_->table() ? std::vector{query_->table()} : std::vector<std::shared_ptr<Table>>();
  }

  Status AddCommits() override {
    const bool is_last = HaveAllEnded();
    bool has_news = query_->BeginRound(
        {is_last,
         is_last &&
             std::ranges::all_of(parts_, [this](const Part& part) { return IsFinite(part); }),
         job_.context().Now()});
    for (const Part& part : parts_) {
      has_news |= NoteProgress(part, is_last);
      ARROW_RETURN_NOT_OK(part.reader->AddCommits());
    }
    if (!has_news && !committer_.is_committing()) return Status::OK();
    for (const Part& part : parts_) {
      if (part.reader->IsLoading() ||
          std::ranges::any_of(part.reader->Pipelines(), &TablePipeline::pending_messages))
        continue;
      for (QueryInput* input : part.inputs) input->TakeWatermark();
    }
    committer_.Add({.sink = query_,
                    .on_done = [](const Result<CommitResult>& result) { return result.status(); }});
    return Status::OK();
  }

 private:
  struct Part : Feeder {
    std::unique_ptr<SourceReader> reader;
  };

  bool HaveAllEnded() const {
    return std::ranges::all_of(parts_, [](const Part& part) { return part.reader->HasEnded(); });
  }
  bool IsFinite(const Part& part) const { return is_batch_ || part.source->traits().is_bounded; }

  void PassTurn() {
    turn_ = (turn_ + 1) % parts_.size();
    turn_end_ = job_.context().Now() + absl::Milliseconds(200);
    reads_ = 0;
  }

  Status ForEachRunning(Status (SourceReader::*call)()) {
    for (const Part& part : parts_) {
      if (part.reader->HasEnded()) continue;
      ARROW_RETURN_NOT_OK(query_->Explained((*part.reader.*call)()));
      // A database's reader also ends on an error, which only its End gives.
      if (part.reader->HasEnded() && part.source->traits().is_log)
        ARROW_RETURN_NOT_OK(query_->Explained(part.reader->End()));
    }
    return Status::OK();
  }

  // Returns whether a watermark has moved since the last commit.
  bool NoteProgress(const Part& part, bool is_last) {
    const SourceReader& reader = *part.reader;
    SourceWatermark::Progress progress{.partitions = reader.Partitions(),
                                       .is_loading = is_batch_ || reader.IsLoading(),
                                       .is_last = is_last && job_.options().drain,
                                       .has_ended = reader.HasEnded() && IsFinite(part)};
    if (progress.partitions.empty()) progress.partitions[""] = reader.Lag() > 0;
    bool has_moved = false;
    for (QueryInput* input : part.inputs) has_moved |= input->NoteProgress(progress);
    return has_moved;
  }

  const std::shared_ptr<KeptQuery> query_;
  const bool is_batch_;
  const bool is_rebuild_;
  std::vector<Part> parts_;
  /// The part that is read, until when, and how often it has been.
  size_t turn_ = 0;
  absl::Time turn_end_;
  int reads_ = 0;
};

class QuerySource : public Source {
 public:
  QuerySource(std::shared_ptr<KeptQuery> query, OpenInput open, bool is_batch)
      : open_(std::move(open)), query_(std::move(query)), is_batch_(is_batch) {}

  Result<std::unique_ptr<SourceReader>> Open(StreamJob& job) override {
    if (!are_sources_ready_) {
      feeders_.clear();
      sources_.clear();
      for (const auto& input : query_->inputs()) {
        const size_t number = sources_.size();
        if (sources_.emplace_back(); input)
          ARROW_RETURN_NOT_OK(open_(number).Value(&sources_.back()));
      }
    }
    ARROW_RETURN_NOT_OK(query_->Load(sources_));
    if (!are_sources_ready_) ARROW_RETURN_NOT_OK(Feed(job));
    are_sources_ready_ = !query_->is_rebuilding();
    auto reader = std::make_unique<QueryReader>(job, query_, is_batch_);
    for (const Feeder& feeder : feeders_)
      ARROW_RETURN_NOT_OK(query_->Explained(reader->Open(feeder)));
    return reader;
  }

 private:
  Status Feed(StreamJob& job) {
    // Rows that are staged must be in the very next commit, whichever source makes that.
    job.stages_ahead = query_->table() != nullptr;
    for (size_t i = 0; i < sources_.size(); ++i) {
      if (!sources_[i]) continue;
      DeclaredSource& source = *sources_[i];
      const std::shared_ptr<QueryInput>& input = query_->inputs()[i];
      if (source.traits().commits_alone || source.traits().most_per_commit > 0)
        job.stages_ahead = false;
      source.drains = query_->is_rebuilding() || source.traits().is_bounded;
      ARROW_ASSIGN_OR_RAISE(Feeder* const sharer, FindSharer(source, *input));
      ARROW_RETURN_NOT_OK(source.Feed(input));
      if (sharer != nullptr) sharer->source->Share(source);
      (sharer != nullptr ? *sharer : feeders_.emplace_back(&source)).inputs.push_back(input.get());
    }
    for (const Feeder& feeder : feeders_) ARROW_RETURN_NOT_OK(feeder.source->Prepare(job));
    return Status::OK();
  }

  Result<Feeder*> FindSharer(const DeclaredSource& source, const QueryInput& input) {
    for (Feeder& feeder : feeders_) {
      ARROW_ASSIGN_OR_RAISE(const bool can_share,
                            feeder.source->CanShare(source, input.stored().positions));
      if (can_share) return &feeder;
    }
    return nullptr;
  }

  /// It keeps alive what the query's engine refers to, so it is the last to go.
  const OpenInput open_;
  const std::shared_ptr<KeptQuery> query_;
  const bool is_batch_;
  /// By the streams' numbers. Those that a rebuild has rewound serve only one reader.
  std::vector<std::unique_ptr<DeclaredSource>> sources_;
  bool are_sources_ready_ = false;
  std::vector<Feeder> feeders_;
};

}  // namespace

std::shared_ptr<Source> MakeQuerySource(std::shared_ptr<KeptQuery> query, OpenInput open,
                                        bool is_batch) {
  return std::make_shared<QuerySource>(std::move(query), std::move(open), is_batch);
}

SourceTraits TraitsOfInputs(const KeptQuery& query) {
  SourceTraits all{.is_bounded = true};
  for (const auto& input : query.inputs()) {
    if (!input) continue;
    const SourceTraits& one = input->rows().traits;
    const bool is_alike = all.name.empty() || std::string_view(all.lag_unit) == one.lag_unit;
    all.lag_unit = is_alike ? one.lag_unit : "messages, commits and bytes of log";
    absl::StrAppend(&all.name, all.name.empty() ? "" : ", ", one.name);
    all.is_bounded &= one.is_bounded;
  }
  return all;
}

}  // namespace cowl::incremental
