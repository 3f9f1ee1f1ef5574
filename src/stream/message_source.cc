#include "stream/message_source.h"

namespace cowl {
namespace {

class MessageReader : public SourceReader {
 public:
  MessageReader(StreamJob& job, MessageSource& source, const std::shared_ptr<Sink>& sink)
      : SourceReader(job),
        source_(source),
        pipeline_(job.context(), sink,
                  {job.options().reject_path, source.traits().skips_undecodable}) {}

  Status Start() {
    Sink& sink = *pipeline_.sink();
    pipeline_.Clear();
    ARROW_ASSIGN_OR_RAISE(const Positions stored,
                          sink.ReadPositions(std::bind_front(&MessageSource::Own, &source_)));
    committed_ = source_.Own(stored);
    SourceStart start{.stored = stored, .drains = drains(), .table = sink.table()};
    if (sink.table()) start.table_version = sink.table()->version();
    ARROW_ASSIGN_OR_RAISE(const bool must_store, source_.Start(start, job_.context()));
    NotePositions();
    if (reached_ && sink.shares_commit()) sink.NoteStart(*reached_);
    if (!must_store) taken_ = reached_;
    source_.Acknowledge(committed_);
    return Flush();
  }

  Result<int64_t> Read() override {
    if (done_ == at_hand_) ARROW_RETURN_NOT_OK(Poll());
    const int64_t first = done_;
    const Status status = pipeline_.Write(source_, done_, at_hand_);
    if (status.ok() || done_ > first) NotePositions();
    ARROW_RETURN_NOT_OK(status);
    return done_ - first;
  }

  bool IsAtBoundary() const override { return reached_.has_value(); }
  bool HasEnded() const override { return done_ == at_hand_ && source_.HasEnded(); }

  bool IsBehind() const override {
    constexpr int64_t kBacklogMessages = 200'000;
    return source_.Lag() > kBacklogMessages;
  }

  int64_t Lag() const override { return source_.Lag(); }
  std::map<std::string, bool> Partitions() const override { return source_.Partitions(); }

  std::vector<TablePipeline*> Pipelines() override { return {&pipeline_}; }

  std::vector<std::shared_ptr<Table>> Tables() const override {
    const std::shared_ptr<Table> table = pipeline_.sink()->table();
    return table ? std::vector{table} : std::vector<std::shared_ptr<Table>>();
  }

 private:
  bool drains() const { return job_.options().drain || source_.drains; }

  void NotePositions() {
    reached_.reset();
    if (source_.CanResumeAfter(done_)) reached_ = source_.PositionsAfter(done_);
  }

  Status Poll() {
    constexpr int64_t kMostAtOnce = 8192;
    Context& context = job_.context();
    const StreamOptions& options = job_.options();
    context.clock->SleepUntil(next_poll_, [this] { return job_.is_stopping(); });
    int64_t most = kMostAtOnce;
    if (const int64_t rate = options.messages_per_second; rate > 0)
      most = std::clamp<int64_t>(rate / 10, 1, most);
    if (const int64_t cap = source_.traits().most_per_commit; cap > 0 && IsAtBoundary()) {
      if (pipeline_.pending_messages() >= cap && drains()) ARROW_RETURN_NOT_OK(BeginCommits());
      most = std::min(most, cap - pipeline_.pending_messages());
    }
    // A trickle is left to gather, since each write has a cost of its own.
    const absl::Time later =
        context.Now() + std::min(absl::FromChrono(options.interval) / 10, absl::Milliseconds(100));
    if (most <= 0) {
      next_poll_ = later;
      return Status::OK();
    }
    ARROW_ASSIGN_OR_RAISE(at_hand_, source_.Poll(most));
    done_ = 0;
    if (at_hand_ > 0 && at_hand_ < most && !drains() && source_.Lag() == 0) next_poll_ = later;
    return Status::OK();
  }

  Status AddCommits() override {
    if (!reached_ || (pipeline_.pending_messages() == 0 && reached_ == taken_)) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const Positions kept, source_.Keep(*reached_));
    ARROW_ASSIGN_OR_RAISE(WriteBatch batch, pipeline_.Take());
    taken_ = reached_;
    committer_.Add({pipeline_.sink(), std::move(batch), committed_, kept,
                    [this, after = kept](const Result<CommitResult>& result) {
                      // Later rows must not be committed without these.
                      if (!result.ok()) reached_.reset();
                      ARROW_RETURN_NOT_OK(result);
                      for (const auto& [name, value] : after) committed_[name] = value;
                      if (pipeline_.sink()->table()) source_.Acknowledge(committed_);
                      return Status::OK();
                    }});
    return Status::OK();
  }

  MessageSource& source_;
  TablePipeline pipeline_;
  /// The number of the source's messages at hand, and how many of them have been written.
  int64_t at_hand_ = 0;
  int64_t done_ = 0;
  absl::Time next_poll_;

  /// The positions after all that has been written. Unset where the source could not resume.
  std::optional<Positions> reached_;
  /// Those of the last batch that was taken for a commit.
  std::optional<Positions> taken_;
  Positions committed_;
};

}  // namespace

Status MessageSource::Feed(std::shared_ptr<Sink> sink) {
  sink_ = std::move(sink);
  return Status::OK();
}

Result<std::unique_ptr<SourceReader>> MessageSource::Open(StreamJob& job) {
  auto reader = std::make_unique<MessageReader>(job, *this, sink_);
  ARROW_RETURN_NOT_OK(reader->Start());
  return reader;
}

}  // namespace cowl
