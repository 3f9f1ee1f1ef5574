#pragma once

#include <librdkafka/rdkafka.h>

#include <atomic>
#include <mutex>
#include <set>

#include "connectors/kafka/kafka_config.h"

namespace cowl {

struct KafkaMessageDeleter {
  void operator()(rd_kafka_message_t* message) const { rd_kafka_message_destroy(message); }
};
/// A message, the end of a partition, or an error. It must not outlive its client.
using KafkaEvent = std::unique_ptr<rd_kafka_message_t, KafkaMessageDeleter>;

/// A librdkafka consumer of chosen partitions, which joins no group. Errors that time may cure are
/// IsUnavailable.
class KafkaClient {
 public:
  /// Fetches are small at first, as each is decompressed whole.
  static constexpr int64_t kFirstFetchBytes = 16 << 10;

  static Result<std::unique_ptr<KafkaClient>> Make(const Properties& properties, Context& context,
                                                   int64_t fetch_bytes = kFirstFetchBytes);
  /// Waits a moment for the group to take the last offsets.
  ~KafkaClient();

  /// The number of partitions of each of these topics that exists; with none, of every topic.
  Result<std::map<std::string, int32_t>> CountPartitions(const std::vector<std::string>& topics);
  /// By name. Brokers before 2.8 give none.
  Result<Properties> TopicIds(const std::set<std::string>& topics);
  /// The first offsets at or after a time, or at one of the two ends.
  Result<Offsets> OffsetsAt(const std::set<TopicPartition>& partitions, int64_t time);
  /// The high watermark. It lies past the latest offset while a transaction is open.
  Result<int64_t> UncommittedEnd(const TopicPartition& partition);
  /// Of those for which the group has one.
  Result<Offsets> GroupOffsets(const std::set<TopicPartition>& partitions);
  /// As of the last fetch, or -1.
  int64_t KnownEnd(const TopicPartition& partition) const;

  Status Fetch(const TopicPartition& partition, int64_t offset);
  void StopFetching(const TopicPartition& partition);
  /// Adds those that have come, having waited a little for the first.
  void Take(size_t most, std::vector<KafkaEvent>& events);
  /// The size of fetch for a new client, if this one's is far from what the messages' compression
  /// calls for. librdkafka cannot change it.
  std::optional<int64_t> BetterFetchBytes() const;
  /// Whether a connection has failed since the last call.
  bool SawTrouble() { return saw_trouble_.exchange(false); }

  /// Does not wait, and does nothing without a group. Thread-safe.
  void CommitToGroup(const Offsets& offsets);

 private:
  explicit KafkaClient(Context& context) : context_(context) {}
  Status Failure(rd_kafka_resp_err_t code);
  void ServeCallbacks(int wait_ms);

  Context& context_;
  std::string servers_;
  bool has_group_ = false;
  rd_kafka_t* handle_ = nullptr;
  rd_kafka_queue_t* fetched_ = nullptr;
  rd_kafka_queue_t* replies_ = nullptr;
  std::map<std::string, rd_kafka_topic_t*> topics_;
  std::set<TopicPartition> fetching_;

  /// Zero if the user has chosen it.
  int64_t fetch_bytes_ = 0;
  int64_t buffer_bytes_ = 0;
  /// What the brokers have sent, and what has been taken of it once decompressed.
  std::atomic<int64_t> received_bytes_ = 0;
  int64_t taken_bytes_ = 0;
  bool has_taken_all_ = false;

  bool has_connected_ = false;
  std::string last_error_;
  bool was_refused_ = false;
  std::atomic<bool> saw_trouble_ = false;
  std::atomic<int> unanswered_commits_ = 0;
};

}  // namespace cowl
