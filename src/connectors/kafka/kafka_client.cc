#include "connectors/kafka/kafka_client.h"

#include <span>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

namespace cowl {
namespace {

constexpr int kRequestWaitMs = 5000;

using PartitionList = std::unique_ptr<rd_kafka_topic_partition_list_t,
                                      decltype(&rd_kafka_topic_partition_list_destroy)>;

PartitionList ListOf(const Offsets& offsets) {
  PartitionList list(rd_kafka_topic_partition_list_new(static_cast<int>(offsets.size())),
                     rd_kafka_topic_partition_list_destroy);
  for (const auto& [partition, offset] : offsets)
    rd_kafka_topic_partition_list_add(list.get(), partition.first.c_str(), partition.second)
        ->offset = offset;
  return list;
}

PartitionList ListOf(const std::set<TopicPartition>& partitions, int64_t offset) {
  Offsets offsets;
  for (const TopicPartition& partition : partitions) offsets[partition] = offset;
  return ListOf(offsets);
}

rd_kafka_resp_err_t CountFetched(rd_kafka_t*, int, const char*, int32_t, int16_t api, int16_t,
                                 int32_t, size_t size, int64_t, rd_kafka_resp_err_t,
                                 void* received) {
  constexpr int16_t kFetchApi = 1;
  // An idle poll's reply would make the messages seem to compress less than they do.
  constexpr size_t kLeastBytes = 4096;
  if (api == kFetchApi && size >= kLeastBytes)
    *static_cast<std::atomic<int64_t>*>(received) += size;
  return RD_KAFKA_RESP_ERR_NO_ERROR;
}

Properties WithOwnSettings(Properties properties, int64_t buffer_bytes, int64_t fetch_bytes) {
  if (fetch_bytes > 0) {
    // librdkafka wants the second to be no larger. A broker sends a larger message all the same.
    properties["fetch.max.bytes"] = properties["message.max.bytes"] = std::to_string(fetch_bytes);
  }
  properties.insert({{"client.id", "cowl"},
                     {"isolation.level", "read_committed"},
                     {"queued.max.messages.kbytes", std::to_string(buffer_bytes / 1024)},
                     {"queued.min.messages", std::to_string(buffer_bytes / 300)},
                     {"fetch.max.bytes", std::to_string(buffer_bytes / 2)},
                     {"receive.message.max.bytes", "2147483647"},
                     {"fetch.queue.backoff.ms", "2"},
                     {"fetch.wait.max.ms", "100"},
                     {"reconnect.backoff.max.ms", "2000"},
                     {"socket.keepalive.enable", "true"},
                     {"check.crcs", "true"},
                     {"enable.metrics.push", "false"}});
  // Any other reset would pass over messages without a word.
  properties["auto.offset.reset"] = "error";
  properties["enable.partition.eof"] = "true";
  properties["enable.auto.commit"] = properties["enable.auto.offset.store"] = "false";
  return properties;
}

}  // namespace

Result<std::unique_ptr<KafkaClient>> KafkaClient::Make(const Properties& properties,
                                                       Context& context, int64_t fetch_bytes) {
  std::unique_ptr<KafkaClient> self(new KafkaClient(context));
  // Fetched messages take about twice their own bytes.
  self->buffer_bytes_ = std::clamp(context.working_bytes / 12, 2 * kMiB, 32 * kMiB);
  if (!properties.contains("fetch.max.bytes") && !properties.contains("message.max.bytes"))
    self->fetch_bytes_ = fetch_bytes;
  self->servers_ = GetOr(properties, "bootstrap.servers");
  self->has_group_ = properties.contains("group.id");
  std::unique_ptr<rd_kafka_conf_t, decltype(&rd_kafka_conf_destroy)> config(rd_kafka_conf_new(),
                                                                            rd_kafka_conf_destroy);
  std::array<char, 512> error{};
  for (const auto& [key, value] :
       WithOwnSettings(properties, self->buffer_bytes_, self->fetch_bytes_)) {
    const rd_kafka_conf_res_t result =
        rd_kafka_conf_set(config.get(), key.c_str(), value.c_str(), error.data(), error.size());
    if (result == RD_KAFKA_CONF_UNKNOWN)
      return Status::Invalid("the Kafka option ", key,
                             " is not supported; librdkafka's CONFIGURATION.md lists them");
    if (result != RD_KAFKA_CONF_OK)
      return Status::Invalid("the Kafka option ", key, ": ", error.data());
  }
  rd_kafka_conf_set_opaque(config.get(), self.get());
  rd_kafka_conf_set_log_cb(config.get(), nullptr);
  rd_kafka_conf_set_error_cb(
      config.get(), [](rd_kafka_t*, int code, const char* reason, void* opaque) {
        auto& client = *static_cast<KafkaClient*>(opaque);
        client.saw_trouble_ = true;
        if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN) return;
        const bool refuses =
            code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL;
        if (refuses || !client.was_refused_) client.last_error_ = reason;
        client.was_refused_ |= refuses;
      });
  rd_kafka_conf_interceptor_add_on_new(
      config.get(), "cowl",
      [](rd_kafka_t* handle, const rd_kafka_conf_t*, void* received, char*, size_t) {
        return rd_kafka_interceptor_add_on_response_received(handle, "cowl", CountFetched,
                                                             received);
      },
      &self->received_bytes_);
  self->handle_ = rd_kafka_new(RD_KAFKA_CONSUMER, config.get(), error.data(), error.size());
  if (self->handle_ == nullptr) return Status::Invalid("Kafka's options: ", error.data());
  std::ignore = config.release();
  self->fetched_ = rd_kafka_queue_new(self->handle_);
  self->replies_ = rd_kafka_queue_new(self->handle_);
  return self;
}

KafkaClient::~KafkaClient() {
  if (handle_ == nullptr) return;
  const absl::Time deadline = absl::Now() + absl::Milliseconds(kRequestWaitMs);
  while (!fetching_.empty()) StopFetching(*fetching_.begin());
  while (unanswered_commits_ > 0 && absl::Now() < deadline) ServeCallbacks(10);
  rd_kafka_queue_destroy(fetched_);
  rd_kafka_queue_destroy(replies_);
  for (const auto& [name, topic] : topics_) rd_kafka_topic_destroy(topic);
  rd_kafka_destroy_flags(handle_, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

void KafkaClient::ServeCallbacks(int wait_ms) {
  rd_kafka_poll(handle_, 0);
  rd_kafka_queue_poll_callback(replies_, wait_ms);
}

Status KafkaClient::Failure(rd_kafka_resp_err_t code) {
  ServeCallbacks(0);
  const std::string cause = last_error_.empty() ? rd_kafka_err2str(code) : last_error_;
  if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
      code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED) {
    return Status::IOError("Kafka at ", servers_, ": ", rd_kafka_err2str(code),
                           "; grant this user access");
  }
  // A broker that is starting may refuse a login that it took before.
  if (was_refused_ && !has_connected_) {
    return Status::IOError("the login to Kafka at ", servers_, " failed: ", cause,
                           "; check the SASL and TLS options");
  }
  return Unavailable(absl::StrCat("cannot reach Kafka at ", servers_, ": ", cause));
}

Result<std::map<std::string, int32_t>> KafkaClient::CountPartitions(
    const std::vector<std::string>& topics) {
  for (const std::string& name : topics) {
    if (topics_.contains(name)) continue;
    rd_kafka_topic_t* topic = rd_kafka_topic_new(handle_, name.c_str(), nullptr);
    if (topic == nullptr)
      return Status::Invalid("\"", name.substr(0, 80), "\" cannot be a topic's name");
    topics_[name] = topic;
  }
  const rd_kafka_metadata_t* metadata = nullptr;
  const rd_kafka_resp_err_t code =
      rd_kafka_metadata(handle_, topics.empty() ? 1 : 0, nullptr, &metadata, kRequestWaitMs);
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(code);
  const absl::Cleanup release = [&] { rd_kafka_metadata_destroy(metadata); };
  ServeCallbacks(0);
  has_connected_ = true;
  was_refused_ = saw_trouble_ = false;
  last_error_.clear();
  std::map<std::string, int32_t> counts;
  for (const auto& topic : std::span(metadata->topics, metadata->topic_cnt)) {
    if (topic.err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
        topic.err == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION)
      continue;
    if (topic.err != RD_KAFKA_RESP_ERR_NO_ERROR)
      return At(Failure(topic.err), "topic ", topic.topic);
    counts[topic.topic] = topic.partition_cnt;
  }
  return counts;
}

Result<Properties> KafkaClient::TopicIds(const std::set<std::string>& topics) {
  Properties ids;
  if (topics.empty()) return ids;
  std::vector<const char*> names;
  names.reserve(topics.size());
  for (const std::string& topic : topics) names.push_back(topic.c_str());
  rd_kafka_TopicCollection_t* wanted =
      rd_kafka_TopicCollection_of_topic_names(names.data(), names.size());
  rd_kafka_queue_t* queue = rd_kafka_queue_new(handle_);
  rd_kafka_DescribeTopics(handle_, wanted, nullptr, queue);
  rd_kafka_event_t* reply = rd_kafka_queue_poll(queue, kRequestWaitMs);
  const absl::Cleanup release = [&] {
    if (reply != nullptr) rd_kafka_event_destroy(reply);
    rd_kafka_queue_destroy(queue);
    rd_kafka_TopicCollection_destroy(wanted);
  };
  if (reply == nullptr) return Failure(RD_KAFKA_RESP_ERR__TIMED_OUT);
  if (rd_kafka_event_error(reply) != RD_KAFKA_RESP_ERR_NO_ERROR)
    return Failure(rd_kafka_event_error(reply));
  size_t count = 0;
  const rd_kafka_TopicDescription_t** described =
      rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(reply), &count);
  for (const rd_kafka_TopicDescription_t* topic : std::span(described, count)) {
    const rd_kafka_Uuid_t* id = rd_kafka_TopicDescription_topic_id(topic);
    if (rd_kafka_TopicDescription_error(topic) == nullptr &&
        rd_kafka_Uuid_most_significant_bits(id) != 0)
      ids[rd_kafka_TopicDescription_name(topic)] = rd_kafka_Uuid_base64str(id);
  }
  return ids;
}

Result<Offsets> KafkaClient::OffsetsAt(const std::set<TopicPartition>& partitions, int64_t time) {
  Offsets offsets;
  if (partitions.empty()) return offsets;
  // The end comes first, so that a message that arrives meanwhile is not passed over.
  if (time >= 0) {
    ARROW_ASSIGN_OR_RAISE(offsets, OffsetsAt(partitions, kLatestOffset));
  }
  const PartitionList list = ListOf(partitions, time);
  const rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(handle_, list.get(), kRequestWaitMs);
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(code);
  for (const auto& item : std::span(list->elems, list->cnt)) {
    if (item.err != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(item.err);
    if (item.offset < 0 && time < 0) return Failure(RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE);
    if (item.offset >= 0) offsets[{item.topic, item.partition}] = item.offset;
  }
  return offsets;
}

// Only the admin call can ask with another isolation level than the consumer's own.
Result<int64_t> KafkaClient::UncommittedEnd(const TopicPartition& partition) {
  rd_kafka_queue_t* const queue = rd_kafka_queue_new(handle_);
  const absl::Cleanup release = [queue] { rd_kafka_queue_destroy(queue); };
  rd_kafka_ListOffsets(handle_, ListOf({partition}, RD_KAFKA_OFFSET_SPEC_LATEST).get(), nullptr,
                       queue);
  const std::unique_ptr<rd_kafka_event_t, decltype(&rd_kafka_event_destroy)> reply(
      rd_kafka_queue_poll(queue, kRequestWaitMs), rd_kafka_event_destroy);
  const rd_kafka_resp_err_t code =
      reply ? rd_kafka_event_error(reply.get()) : RD_KAFKA_RESP_ERR__TIMED_OUT;
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(code);
  size_t count = 0;
  const auto* const* infos =
      rd_kafka_ListOffsets_result_infos(rd_kafka_event_ListOffsets_result(reply.get()), &count);
  if (count == 0) return Failure(RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE);
  const rd_kafka_topic_partition_t& item =
      *rd_kafka_ListOffsetsResultInfo_topic_partition(infos[0]);
  if (item.err != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(item.err);
  return item.offset;
}

Result<Offsets> KafkaClient::GroupOffsets(const std::set<TopicPartition>& partitions) {
  Offsets offsets;
  if (partitions.empty()) return offsets;
  const PartitionList list = ListOf(partitions, RD_KAFKA_OFFSET_INVALID);
  const rd_kafka_resp_err_t code = rd_kafka_committed(handle_, list.get(), kRequestWaitMs);
  if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(code);
  for (const auto& item : std::span(list->elems, list->cnt)) {
    if (item.err != RD_KAFKA_RESP_ERR_NO_ERROR) return Failure(item.err);
    if (item.offset >= 0) offsets[{item.topic, item.partition}] = item.offset;
  }
  return offsets;
}

int64_t KafkaClient::KnownEnd(const TopicPartition& partition) const {
  int64_t low = -1;
  int64_t high = -1;
  rd_kafka_get_watermark_offsets(handle_, partition.first.c_str(), partition.second, &low, &high);
  return std::max<int64_t>(high, -1);
}

Status KafkaClient::Fetch(const TopicPartition& partition, int64_t offset) {
  StopFetching(partition);
  rd_kafka_topic_t*& topic = topics_[partition.first];
  if (topic == nullptr) topic = rd_kafka_topic_new(handle_, partition.first.c_str(), nullptr);
  if (rd_kafka_consume_start_queue(topic, partition.second, offset, fetched_) != 0)
    return Failure(rd_kafka_last_error());
  fetching_.insert(partition);
  return Status::OK();
}

void KafkaClient::StopFetching(const TopicPartition& partition) {
  const auto found = fetching_.find(partition);
  if (found == fetching_.end()) return;
  rd_kafka_consume_stop(topics_.at(partition.first), partition.second);
  fetching_.erase(found);
}

void KafkaClient::Take(size_t most, std::vector<KafkaEvent>& events) {
  constexpr int64_t kMostBytes = 2 * kMiB;
  ServeCallbacks(0);
  std::array<rd_kafka_message_t*, 64> some{};
  for (int64_t bytes = 0; events.size() < most && bytes < kMostBytes;) {
    const bool waits = events.empty();
    const ssize_t count =
        rd_kafka_consume_batch_queue(fetched_, waits ? 50 : 0, some.data(),
                                     waits ? 1 : std::min(some.size(), most - events.size()));
    has_taken_all_ = count <= 0;
    if (has_taken_all_) return;
    for (rd_kafka_message_t* event : std::span(some).first(count)) {
      bytes += static_cast<int64_t>(event->len + event->key_len);
      taken_bytes_ += static_cast<int64_t>(event->len + event->key_len);
      events.emplace_back(event);
    }
  }
}

std::optional<int64_t> KafkaClient::BetterFetchBytes() const {
  constexpr int64_t kLeastFetchBytes = 8 << 10;
  constexpr int64_t kWorthwhile = 4;
  if (fetch_bytes_ == 0 || received_bytes_ < 2 * fetch_bytes_) return std::nullopt;
  // The true ratio is higher while messages are waiting, so a fetch may grow only when none is.
  const int64_t ratio = 1 + taken_bytes_ / received_bytes_;
  const int64_t fitting = std::max(buffer_bytes_ / 2 / ratio, kLeastFetchBytes);
  const bool grows = has_taken_all_ && received_bytes_ > 32 * fetch_bytes_ &&
                     fitting >= kWorthwhile * fetch_bytes_;
  return grows || kWorthwhile * fitting <= fetch_bytes_ ? std::optional(fitting) : std::nullopt;
}

void KafkaClient::CommitToGroup(const Offsets& offsets) {
  if (!has_group_ || offsets.empty()) return;
  const auto answered = [](rd_kafka_t*, rd_kafka_resp_err_t code, rd_kafka_topic_partition_list_t*,
                           void* opaque) {
    auto& client = *static_cast<KafkaClient*>(opaque);
    --client.unanswered_commits_;
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return;
    client.context_.Notice(
        absl::StrCat("the consumer group did not take the offsets, so its lag may read high: ",
                     rd_kafka_err2str(code)));
  };
  ++unanswered_commits_;
  if (rd_kafka_commit_queue(handle_, ListOf(offsets).get(), replies_, answered, this) !=
      RD_KAFKA_RESP_ERR_NO_ERROR)
    --unanswered_commits_;
}

}  // namespace cowl
