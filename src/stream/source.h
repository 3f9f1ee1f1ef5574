#pragma once

#include "stream/committer.h"

namespace cowl {

/// One connection's reading of a source into the pipelines of its tables. The job's thread alone
/// uses it. After an error that IsUnavailable, a call may be repeated; after any other, the reader
/// is only asked to commit what it has.
class SourceReader {
 public:
  explicit SourceReader(StreamJob& job)
      : job_(job), own_committer_(Committer::OfReaders(job)), committer_(*own_committer_) {}
  virtual ~SourceReader() = default;

  /// Passes the next few messages to their pipelines, waiting only briefly for any. Returns their
  /// number.
  virtual Result<int64_t> Read() = 0;
  /// Whether the source could resume after what has been read, so that this may be committed.
  virtual bool IsAtBoundary() const = 0;
  /// Whether nothing more will be read.
  virtual bool HasEnded() const = 0;

  /// Whether the source holds a backlog, rather than the little that came while it was being read.
  virtual bool IsBehind() const = 0;

  /// What it has yet to read, in its source's unit, as of the last Report.
  virtual int64_t Lag() const = 0;
  /// Whether a snapshot is under way, whose rows come in no order of time.
  virtual bool IsLoading() const { return false; }
  /// The source's partitions, each with whether it has messages to read. Empty if it is one whole.
  virtual std::map<std::string, bool> Partitions() const { return {}; }

  /// Reports progress to the job. It is called every few milliseconds, also within a transaction.
  virtual Status Report() { return Status::OK(); }
  /// Does the source's other work. It is called about as often, but only at a boundary.
  virtual Status Advance() { return Status::OK(); }
  /// Does the last of that, after the last commit. Returns how the job has ended.
  virtual Status End() { return Status::OK(); }

  virtual std::vector<TablePipeline*> Pipelines() = 0;
  /// The tables that are written.
  virtual std::vector<std::shared_ptr<Table>> Tables() const = 0;

  Committer& committer() { return committer_; }

  /// Waits for the last round of commits, and begins one for all that has been read. It is for a
  /// boundary.
  Status BeginCommits() {
    COWL_ASSERT(IsAtBoundary());
    ARROW_RETURN_NOT_OK(committer_.Finish());
    const Status status = AddCommits();
    committer_.Begin();
    return status;
  }

  /// Commits all that has been read.
  Status Flush() {
    ARROW_RETURN_NOT_OK(BeginCommits());
    return committer_.Finish();
  }

  /// Gives the committer a commit for each table that has changes.
  virtual Status AddCommits() = 0;

 protected:
  StreamJob& job_;
  const std::shared_ptr<Committer> own_committer_;
  Committer& committer_;
};

/// What a job reads, together with where that goes. It outlasts its readers.
class Source {
 public:
  virtual ~Source() = default;

  virtual JobKind kind() const { return JobKind::kSql; }
  /// Checks what need be checked only once. No error of this is tried again.
  virtual Status Prepare(StreamJob& /*job*/) { return Status::OK(); }
  /// Connects, and begins where the sinks' last commits have left off.
  virtual Result<std::unique_ptr<SourceReader>> Open(StreamJob& job) = 0;
};

/// A source whose columns are known before it connects, as a SQL table's are.
class DeclaredSource : public Source {
 public:
  virtual const SourceTraits& traits() const = 0;

  /// Says where the rows go. Call it once, before the job starts.
  virtual Status Feed(std::shared_ptr<Sink> sink) = 0;

  /// Whether one connection can serve this source and another, which is to feed a table that has
  /// the `stored` positions.
  virtual Result<bool> CanShare(const DeclaredSource& /*other*/,
                                const Positions& /*stored*/) const {
    return false;
  }
  /// Takes over the work of a source that it CanShare with, and that has been given its sink.
  virtual void Share(DeclaredSource& /*other*/) {}

  /// Picks this source's among a table's positions.
  virtual Positions Own(const Positions& stored) const = 0;

  /// Makes it give again all that it gave from the positions `first` to `last`, and returns those
  /// that it must be opened with. With `needs_all`, this or its opening gives an error that
  /// IsLostPosition if some of that is gone. It comes before Feed.
  virtual Result<Positions> Rewind(const Positions& first, const Positions& last,
                                   bool needs_all) = 0;

  /// It ends with what it holds when it is opened, though its job goes on.
  bool drains = false;
};

}  // namespace cowl
