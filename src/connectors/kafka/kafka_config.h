#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "base/context.h"
#include "format/properties.h"

namespace cowl {

/// A topic and a partition's number.
using TopicPartition = std::pair<std::string, int32_t>;
/// The next offset to read.
using Offsets = std::map<TopicPartition, int64_t>;

/// As Kafka's protocol spells them, for an offset or a time.
constexpr int64_t kLatestOffset = -1;
constexpr int64_t kEarliestOffset = -2;

/// How to reach topics, and where to begin in them.
struct KafkaConfig {
  /// Takes options under their canonical keys.
  static Result<KafkaConfig> Parse(const Properties& options, Context& context);

  std::string Name() const;

  /// In librdkafka's names.
  Properties client;
  std::vector<std::string> topics;
  std::string pattern;

  /// Where a partition begins: at its entry here, whose topic may be empty for any; or else at the
  /// group's offset, if that is asked for and there is one; or else at `start_time`.
  Offsets start_offsets;
  bool starts_at_group = false;
  /// Milliseconds, or one of the two ends. Unset, such a partition is an error.
  std::optional<int64_t> start_time = kEarliestOffset;

  absl::Duration discovery_interval;
  bool fails_on_data_loss = true;
};

/// The client's options, without their `properties.` or `kafka.`.
Properties ClientProperties(const Properties& options);

}  // namespace cowl
