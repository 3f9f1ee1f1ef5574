#pragma once

#include "stream/sink.h"

namespace cowl {

/// Hands rows on as soon as they are decoded, for a SELECT. Positions are only remembered, so that
/// the source can go on after a lost connection.
class ShowingSink : public Sink {
 public:
  /// `show` is as Sink::Write.
  explicit ShowingSink(std::function<Result<int64_t>(const Changes&)> show)
      : show_(std::move(show)) {}

  Result<Positions> ReadPositions(const OwnPositions&) override { return positions_; }
  Result<int64_t> Write(const Changes& changes) override { return show_(changes); }

  Result<CommitResult> Commit(const WriteBatch&, const Positions&,
                              const Positions& after) override {
    positions_ = after;
    return CommitResult();
  }

 private:
  const std::function<Result<int64_t>(const Changes&)> show_;
  Positions positions_;
};

}  // namespace cowl
