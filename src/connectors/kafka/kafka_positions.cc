#include "connectors/kafka/kafka_positions.h"

#include <regex>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

namespace cowl {
namespace {

constexpr const char* kOldStreamerKey = "deltastreamer.checkpoint.key";
constexpr const char* kNewStreamerKey = "streamer.checkpoint.key.v2";
constexpr std::string_view kTopicPrefix = "kafka:";
constexpr std::string_view kTopicIdPrefix = "kafka-id:";
constexpr std::string_view kPatternPrefix = "kafka-pattern:";

std::string TopicOf(const std::string& position) { return position.substr(0, position.find(',')); }

}  // namespace

Positions OwnKafkaPositions(const KafkaConfig& config, const Positions& stored) {
  const std::regex pattern(config.pattern);
  Positions own;
  for (const auto& [name, value] : stored) {
    const std::string topic = TopicOf(value);
    const bool is_topics = name == kOldStreamerKey || name == kNewStreamerKey ||
                           name.starts_with(kTopicPrefix) || name.starts_with(kTopicIdPrefix);
    const bool is_read =
        is_topics && topic != value &&
        (std::ranges::count(config.topics, topic) > 0 || std::regex_match(topic, pattern));
    if (is_read || name == absl::StrCat(kPatternPrefix, config.pattern)) own[name] = value;
  }
  return own;
}

Result<Offsets> ParseKafkaPositions(const Positions& own) {
  Offsets offsets;
  for (const auto& [name, value] : own) {
    if (name.starts_with(kPatternPrefix) || name.starts_with(kTopicIdPrefix)) continue;
    const std::vector<std::string> items = absl::StrSplit(value, ',');
    for (size_t i = 1; i < items.size(); ++i) {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(items[i], absl::MaxSplits(':', 1));
      int32_t partition = 0;
      int64_t offset = 0;
      if (!absl::SimpleAtoi(parts.first, &partition) || !absl::SimpleAtoi(parts.second, &offset) ||
          offset < 0) {
        return Status::Invalid("the table's position ", name, " is \"", value,
                               "\", where topic,0:120,1:98 is the form");
      }
      // Names are in order, and the newer key is the last.
      offsets[{items[0], partition}] = offset;
    }
  }
  return offsets;
}

Properties ParseTopicIds(const Positions& own) {
  Properties ids;
  for (const auto& [name, value] : own) {
    if (name.starts_with(kTopicIdPrefix)) ids[TopicOf(value)] = value.substr(value.find(',') + 1);
  }
  return ids;
}

KafkaPositionNames::KafkaPositionNames(const KafkaConfig& config, const Positions& stored,
                                       int table_version) {
  if (!config.pattern.empty()) pattern_name_ = absl::StrCat(kPatternPrefix, config.pattern);
  for (const auto& [name, value] : OwnKafkaPositions(config, stored)) {
    if (name != pattern_name_ && !name.starts_with(kTopicIdPrefix))
      by_topic_.emplace(TopicOf(value), name);
  }
  if (config.topics.size() == 1 && by_topic_.empty() && !stored.contains(kOldStreamerKey) &&
      !stored.contains(kNewStreamerKey)) {
    by_topic_.emplace(config.topics[0], table_version >= 8 ? kNewStreamerKey : kOldStreamerKey);
  }
}

Positions KafkaPositionNames::Format(const Offsets& offsets, const Properties& topic_ids) const {
  std::map<std::string, std::string> by_topic;
  for (const auto& [partition, offset] : offsets) {
    std::string& text = by_topic.try_emplace(partition.first, partition.first).first->second;
    absl::StrAppend(&text, ",", partition.second, ":", offset);
  }
  Positions positions;
  if (!pattern_name_.empty()) positions[pattern_name_] = "begun";
  for (const auto& [topic, text] : by_topic) {
    if (topic_ids.contains(topic))
      positions[absl::StrCat(kTopicIdPrefix, topic)] =
          absl::StrCat(topic, ",", topic_ids.at(topic));
    if (!by_topic_.contains(topic)) positions[absl::StrCat(kTopicPrefix, topic)] = text;
    for (auto [name, end] = by_topic_.equal_range(topic); name != end; ++name)
      positions[name->second] = text;
  }
  return positions;
}

}  // namespace cowl
