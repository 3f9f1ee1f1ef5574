#pragma once

#include "connectors/kafka/kafka_config.h"
#include "table/positions.h"

// A topic's position is `topic,0:120,1:98`, as Hudi Streamer writes it. A table's first topic goes
// under the Streamer's key, and any other under `kafka:<topic>`. The id of the topic that the
// offsets are of is `topic,id`, under `kafka-id:<topic>`.

namespace cowl {

/// The positions whose topics are among the configured ones.
Positions OwnKafkaPositions(const KafkaConfig& config, const Positions& stored);

/// Where the Streamer has two keys for a topic, the newer counts.
Result<Offsets> ParseKafkaPositions(const Positions& own);

/// By topic.
Properties ParseTopicIds(const Positions& own);

/// Keeps each topic under the names that it has, and gives new topics theirs.
class KafkaPositionNames {
 public:
  KafkaPositionNames(const KafkaConfig& config, const Positions& stored, int table_version);

  Positions Format(const Offsets& offsets, const Properties& topic_ids) const;

 private:
  std::multimap<std::string, std::string> by_topic_;
  /// Says that a pattern's job has begun, though no topic may match yet.
  std::string pattern_name_;
};

}  // namespace cowl
