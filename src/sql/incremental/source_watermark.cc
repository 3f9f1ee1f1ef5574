#include "sql/incremental/source_watermark.h"

namespace cowl::incremental {

SourceWatermark::SourceWatermark(absl::Duration idle_timeout, const Json& stored)
    : idle_timeout_(idle_timeout) {
  if (stored.is_null()) return;
  current_.time = stored.at("time");
  for (const auto& [name, time] : stored.at("partitions").items()) partitions_[name].time = time;
}

// The end of a bounded source is not stored, since a later run may read on.
Json SourceWatermark::ToJson() const {
  Json times = Json::object();
  int64_t latest = kNoTime;
  for (const auto& [name, partition] : partitions_) {
    if (partition.time != kNoTime) times[name] = partition.time;
    latest = std::max(latest, partition.time);
  }
  if (times.empty()) return {};
  return {{"time", std::min(current_.time, latest)}, {"partitions", times}};
}

int64_t SourceWatermark::LeastBut(const Partition* left_out) const {
  int64_t least = Watermark::kEnd;
  for (const auto& [name, partition] : partitions_) {
    if (&partition != left_out && !partition.is_idle) least = std::min(least, partition.time);
  }
  return least;
}

void SourceWatermark::Pass(const Changes& changes, std::span<int64_t> marks, absl::Time now) {
  const auto pass = [&](const std::string& name, size_t begin, size_t end) {
    Partition& partition = partitions_[name];
    partition.heard = now;
    partition.is_idle = current_.is_idle = false;
    const int64_t others = is_held_ ? kNoTime : LeastBut(&partition);
    for (int64_t& mark : marks.subspan(begin, end - begin)) {
      partition.time = std::max(partition.time, std::exchange(mark, current_.time));
      current_.time = std::max(current_.time, std::min(partition.time, others));
    }
  };
  const auto& starts = changes.partitions;
  if (starts.empty() && !marks.empty()) pass("", 0, marks.size());
  for (size_t i = 0; i < starts.size(); ++i)
    pass(starts[i].second, starts[i].first,
         i + 1 < starts.size() ? starts[i + 1].first : marks.size());
}

void SourceWatermark::Note(const Progress& progress, absl::Time now) {
  is_held_ = progress.is_loading;
  if (progress.has_ended) current_ = {Watermark::kEnd};
  if (is_held_ || progress.has_ended) return;
  std::erase_if(partitions_,
                [&](const auto& one) { return !progress.partitions.contains(one.first); });
  int64_t latest = kNoTime;
  for (const auto& [name, has_messages] : progress.partitions) {
    Partition& partition = partitions_[name];
    if (has_messages || !partition.heard) partition.heard = now;
    // A run that ends cannot wait for the timeout.
    const bool is_silent =
        now - *partition.heard >= idle_timeout_ || (progress.is_last && partition.time == kNoTime);
    partition.is_idle |= idle_timeout_ > absl::ZeroDuration() && is_silent;
    latest = std::max(latest, partition.time);
  }
  const int64_t least = LeastBut(nullptr);
  current_.is_idle = least == Watermark::kEnd;
  current_.time = std::max(current_.time, current_.is_idle ? latest : least);
}

std::optional<std::string> SourceWatermark::EmptyPartition() const {
  const auto is_empty = [](const auto& one) { return one.second.time == kNoTime; };
  const auto empty = std::ranges::find_if(partitions_, is_empty);
  if (empty == partitions_.end() || std::ranges::all_of(partitions_, is_empty) ||
      idle_timeout_ > absl::ZeroDuration() || current_.time == Watermark::kEnd)
    return std::nullopt;
  return empty->first;
}

}  // namespace cowl::incremental
