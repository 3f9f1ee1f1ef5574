#pragma once

#include "stream/source.h"

namespace cowl {

struct SourceStart {
  /// All of the sink's positions, whichever sources they belong to.
  Positions stored;
  int table_version = 9;
  bool drains = false;
  /// Null if the rows are only shown.
  std::shared_ptr<Table> table;
};

/// An ordered supply of messages for one sink, such as Kafka's topics or a table's changes. Its
/// Messages are those of the last Poll. After an error that IsUnavailable, the same call may be
/// repeated.
class MessageSource : public DeclaredSource, public Messages {
 public:
  /// A source that evolves may give them more columns, and then gives a Restart.
  const SourceTraits& traits() const override { return traits_; }
  Status Feed(std::shared_ptr<Sink> sink) override;
  Result<std::unique_ptr<SourceReader>> Open(StreamJob& job) override;

  Result<Positions> Rewind(const Positions& first, const Positions& /*last*/,
                           bool /*needs_all*/) override {
    return first;
  }

  /// Connects; or, if called again, goes back. Returns whether it chose a start that it would not
  /// choose again, such as the latest message, and which must so be stored at once.
  virtual Result<bool> Start(const SourceStart& start, Context& context) = 0;

  /// Replaces the messages at hand with at most `most` new ones, waiting only briefly for any.
  /// Returns their number.
  virtual Result<int64_t> Poll(int64_t most) = 0;

  /// Whether it could resume after the first `count` messages at hand, and if so, where.
  virtual bool CanResumeAfter(int64_t /*count*/) const { return true; }
  virtual Positions PositionsAfter(int64_t count) const = 0;

  /// Keeps what a position that is about to be committed stands for, and returns what to commit.
  virtual Result<Positions> Keep(const Positions& reached) { return reached; }

  /// For a drain: whether nothing follows the messages at hand.
  virtual bool HasEnded() const = 0;
  /// How many messages, or commits of a table, follow the messages at hand.
  virtual int64_t Lag() const = 0;

  /// As in SourceReader.
  virtual std::map<std::string, bool> Partitions() const { return {}; }

  /// Tells the server what has been committed, without waiting.
  virtual void Acknowledge(const Positions& committed) = 0;

 protected:
  SourceTraits traits_;

 private:
  std::shared_ptr<Sink> sink_;
};

}  // namespace cowl
