#pragma once

#include "stream/remedies.h"
#include "stream/sink.h"

namespace cowl {

struct RejectRules {
  /// The folder for bad messages. If it is empty, the first of them is an error.
  std::string path;
  /// Without a folder, messages that cannot be decoded are only counted.
  bool skips_undecodable = false;
  /// Bad messages are collected for the caller, and nothing is said of them.
  bool only_collects = false;
  JobKind job = JobKind::kSql;
};

/// Takes one sink's messages through decoding and the sink's query, and sets bad ones aside. It is
/// for one thread.
class TablePipeline {
 public:
  TablePipeline(Context& context, std::shared_ptr<Sink> sink, RejectRules rules)
      : context_(context), sink_(std::move(sink)), rules_(std::move(rules)) {}
  virtual ~TablePipeline() = default;

  const std::shared_ptr<Sink>& sink() const { return sink_; }

  /// Writes the messages from `done` up to `end`, and advances `done` as it goes. A range that
  /// fails is halved until the message to blame is found, so after an error all before `done` are
  /// in the sink.
  Status Write(Messages& messages, int64_t& done, int64_t end);

  /// Writes rows that already have the table's columns. Each counts as a message.
  virtual Status Amend(Operation operation, const BatchPtr& rows);

  Context& context() const { return context_; }
  /// The rows that messages have come to since the last Take.
  int64_t written_rows() const { return counts_.rows; }
  /// The messages since the last Take.
  virtual int64_t pending_messages() const { return counts_.messages; }
  virtual int64_t memory_bytes() const { return sink_->memory_bytes() + rejects_.memory_bytes(); }

  /// Removes all that has been written, for a commit.
  virtual Result<WriteBatch> Take();
  /// Drops it, for a source that goes back to the last commit.
  virtual void Clear();

 protected:
  Context& context_;

 private:
  Status Reject(Json message, const Status& cause, bool is_undecodable);

  const std::shared_ptr<Sink> sink_;
  const RejectRules rules_;
  Rejects rejects_;
  WriteCounts counts_;
  absl::Time next_complaint_;
};

}  // namespace cowl
