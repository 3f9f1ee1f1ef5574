#pragma once

#include "sql/incremental/operator.h"
#include "stream/changes.h"

namespace cowl::incremental {

/// A source's watermark: the least of those of its partitions that are not idle. It moves after
/// every row, and never back.
class SourceWatermark {
 public:
  /// What a reader says of its source at a boundary.
  struct Progress {
    /// Each with whether it has messages to read.
    std::map<std::string, bool> partitions;
    /// Rows may follow that are older than those which have come.
    bool is_loading = false;
    /// The run ends here.
    bool is_last = false;
    /// No row will ever follow.
    bool has_ended = false;
  };

  SourceWatermark() = default;
  /// With a zero timeout, no partition is ever idle. `stored` is null, or from ToJson.
  SourceWatermark(absl::Duration idle_timeout, const Json& stored);
  Json ToJson() const;

  const Watermark& current() const { return current_; }
  /// It stands still until the next Note.
  void Hold() { is_held_ = true; }

  /// Takes each row's own watermark or kNoTime, and puts in its place the source's before that row.
  void Pass(const Changes& changes, std::span<int64_t> marks, absl::Time now);
  void Note(const Progress& progress, absl::Time now);

  /// A partition that has never had a row, while others have, and holds the watermark back.
  std::optional<std::string> EmptyPartition() const;

 private:
  struct Partition {
    int64_t time = kNoTime;
    std::optional<absl::Time> heard;
    bool is_idle = false;
  };

  int64_t LeastBut(const Partition* left_out) const;

  absl::Duration idle_timeout_;
  std::map<std::string, Partition> partitions_;
  Watermark current_;
  bool is_held_ = true;
};

}  // namespace cowl::incremental
