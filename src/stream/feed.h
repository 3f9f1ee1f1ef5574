#pragma once

#include <functional>

#include <absl/time/time.h>

#include "cowl/stream.h"
#include "stream/router.h"

namespace cowl {

/// What some consecutive messages come to.
struct Delivery {
  /// Adds the figures, the rejects and the position of the next one.
  void Count(const Delivery& next);
  /// And its writes.
  void Add(const Delivery& next);

  Writes writes;
  /// After them. Unset where the source could not resume.
  std::optional<Positions> positions;
  /// JSON lines.
  std::string rejects;

  int64_t messages = 0;
  int64_t rows = 0;
  int64_t rejected_messages = 0;
  int64_t empty_messages = 0;
  int64_t nulled_values = 0;
  int64_t bytes = 0;
  /// It has no message, and its position need not be stored yet.
  bool can_wait = false;
  absl::Time time;
};

/// Draws a source's messages through decoding and `shape`, at the allowed pace, setting bad ones
/// aside and waiting out lost connections. For one thread.
class Feed {
 public:
  struct Hooks {
    /// An error that IsRowFault is some row's, and a CapacityError asks for fewer rows at once.
    std::function<Result<Writes>(const Changes&)> shape;
    /// From then on, waits end with Cancelled.
    std::function<bool()> is_stopping;
    std::function<void(bool)> on_retrying = [](bool) {};
  };

  Feed(Source& source, StreamOptions options, Hooks hooks, Context& context);

  /// As Source::Start. Unless it `waits` for a source that is out of reach, that gives a Restart.
  Result<bool> Start(SourceStart start, bool waits = true);
  /// Says why a Restart came, and leaves the source a moment's peace. A drain that keeps coming
  /// back to one position gives up.
  Status NoteRestart(const Status& restart);

  /// It may hold nothing. The messages before one that ends the stream come before its error.
  Result<Delivery> Next();

  /// For a reader that commits nothing.
  Status KeepRejectsOf(const Delivery& delivery) const;

  bool HasEnded() const { return failure_.ok() && ends_.empty() && source_.HasEnded(); }

 private:
  template <typename Call>
  auto Retrying(absl::Duration patience, const Call& call) -> decltype(call());
  Status Poll();
  /// Delivers the next range; or if that fails, splits it, until the message to blame is found.
  Status DeliverRange(Delivery& delivery);
  int64_t SplitPoint(int64_t begin, int64_t end) const;
  Status Reject(int64_t message, const Status& cause, bool is_undecodable, Delivery& delivery);

  Source& source_;
  const StreamOptions options_;
  const Hooks hooks_;
  Context& context_;
  Pacer pacer_;
  /// Counts the restarts since the position last moved.
  Backoff restarts_;

  /// Of the messages at hand: those delivered, and where the ranges of the rest end, last first.
  int64_t done_ = 0;
  std::vector<int64_t> ends_;
  int64_t messages_ = 0;
  absl::Time next_poll_;
  absl::Time next_complaint_;
  Status failure_;
  Positions started_at_;
};

/// Durably puts a commit's rejects in a file that is named for the positions before it. A commit
/// that is done again so replaces the file of its failed try, or with no rejects removes it.
Status KeepRejects(Context& context, const std::string& folder, const std::string& job,
                   const Positions& before, const std::string& rejects);

}  // namespace cowl
