#include "connectors/kafka/kafka_source.h"

#include <regex>

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "base/tasks.h"
#include "connectors/kafka/kafka_positions.h"
#include "connectors/kafka/kafka_rows.h"
#include "table/options.h"
#include "write/evolution.h"

namespace cowl {
namespace {

constexpr int kMostDecoders = 8;

std::string NameOf(const TopicPartition& partition) {
  return absl::StrCat("topic ", partition.first, ", partition ", partition.second);
}

TopicPartition PartitionOf(const rd_kafka_message_t& message) {
  return {rd_kafka_topic_name(message.rkt), message.partition};
}

class KafkaSource : public MessageSource {
 public:
  KafkaSource(const KafkaTable& table, KafkaConfig config)
      : table_(table), config_(std::move(config)), pattern_(config_.pattern) {
    const std::string format = GetOr(table.options, option::kValueFormat);
    traits_ = {
        .name = config_.Name(),
        .key = table.key,
        .has_changes = table.is_upsert || IsChangeFormat(format),
        .has_bare_deletes = table.is_upsert || IsDebezium(format),
        .is_bounded = GetOr(table.options, option::kBoundedMode) == "latest-offset",
        .skips_undecodable = FormatOption(table.options, false, ".ignore-parse-errors") == "true",
        .most_per_commit = NumberOr(table.options, option::kMostPerCommit, 0)};
  }

  Status MakeRows(Context& context) {
    std::function<Status(const Encoding&)> meet_schema;
    if (table_.evolves) {
      meet_schema = [this](const Encoding& row) {
        ARROW_ASSIGN_OR_RAISE(const arrow::FieldVector columns, row.Columns());
        table_.columns = WidenColumns(table_.columns, columns);
        return arrow::Schema(table_.columns).Equals(*traits_.schema) ? Status::OK() : Restart();
      };
    }
    // Columns that evolve must meet the schemas in the messages' order.
    std::vector<std::unique_ptr<KafkaRows>> decoders(
        table_.evolves ? 1 : std::min(context.threads, kMostDecoders));
    for (auto& decoder : decoders) {
      ARROW_ASSIGN_OR_RAISE(decoder, KafkaRows::Make(table_, context, meet_schema));
    }
    decoders_ = std::move(decoders);
    traits_.schema = decoders_[0]->schema();
    return Status::OK();
  }

  Result<Positions> Rewind(const Positions& first, const Positions&, bool needs_all) override {
    needs_all_ = needs_all;
    return first;
  }

  Result<bool> Start(const SourceStart& start, Context& context) override {
    context_ = &context;
    messages_.clear();
    deferred_ = Status::OK();
    if (!client_) {
      ARROW_ASSIGN_OR_RAISE(client_, KafkaClient::Make(config_.client, context));
    }
    for (const auto& [partition, offset] : next_) client_->StopFetching(partition);
    names_.emplace(config_, start.stored, start.table_version);
    const Positions own = Own(start.stored);
    ARROW_ASSIGN_OR_RAISE(next_, ParseKafkaPositions(own));
    topic_ids_ = ParseTopicIds(own);
    ARROW_ASSIGN_OR_RAISE(const auto partitions, ListPartitions(/*at_start=*/true));
    if (own.empty()) {
      // A job that goes back before its first commit must not choose a later start.
      if (!first_) {
        ARROW_ASSIGN_OR_RAISE(first_, FirstOffsets(partitions));
      }
      next_ = *first_;
    }
    for (const auto& [partition, offset] : next_) {
      if (!partitions.contains(partition) && config_.pattern.empty())
        ARROW_RETURN_NOT_OK(Lost(absl::StrCat(NameOf(partition), " has been read, and is gone")));
    }
    if (start.drains && !ends_) {
      ARROW_ASSIGN_OR_RAISE(ends_, client_->OffsetsAt(partitions, kLatestOffset));
    }
    reading_.clear();
    ARROW_RETURN_NOT_OK(CheckTopicIds(partitions));
    ARROW_RETURN_NOT_OK(Read(partitions));
    before_ = next_;
    next_look_ = context_->Now() + config_.discovery_interval;
    return own.empty() && (config_.start_time != kEarliestOffset || config_.starts_at_group ||
                           !config_.start_offsets.empty());
  }

  Result<int64_t> Poll(int64_t most) override {
    messages_.clear();
    before_ = next_;
    ARROW_RETURN_NOT_OK(deferred_);
    ARROW_RETURN_NOT_OK(Tend());
    before_ = next_;
    if (HasEnded()) return 0;
    std::vector<KafkaEvent> events;
    client_->Take(most, events);
    // Events come in runs of one partition.
    std::pair<const rd_kafka_topic_t*, int32_t> run;
    int64_t* next = nullptr;
    int64_t end = INT64_MAX;
    for (KafkaEvent& event : events) {
      if (event->err != RD_KAFKA_RESP_ERR_NO_ERROR &&
          event->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
        NoteError(*event);
        run = {};
        continue;
      }
      if (run != decltype(run)(event->rkt, event->partition)) {
        run = {event->rkt, event->partition};
        const TopicPartition partition = PartitionOf(*event);
        next = reading_.contains(partition) ? &next_[partition] : nullptr;
        end = next != nullptr && ends_ ? ends_->at(partition) : INT64_MAX;
      }
      if (next == nullptr || event->offset < *next) continue;
      // Compaction, aborted messages and transactions' markers leave gaps, up to the end too.
      const bool is_message = event->err == RD_KAFKA_RESP_ERR_NO_ERROR && event->offset < end;
      *next = is_message ? event->offset + 1 : std::min(event->offset, end);
      if (is_message) messages_.push_back(std::move(event));
    }
    std::erase_if(reading_, [&](const TopicPartition& partition) {
      if (IsDrained(partition)) client_->StopFetching(partition);
      return IsDrained(partition);
    });
    return std::ssize(messages_);
  }

  Result<Changes> Decode(int64_t begin, int64_t end) override {
    Result<Changes> changes = DecodeInParts(std::span(messages_).subspan(begin, end - begin));
    const Status& status = changes.status();
    if (IsRestart(status)) ARROW_RETURN_NOT_OK(MakeRows(*context_));
    if (end - begin > 1 || !status.IsTypeError()) return changes;
    if (traits_.skips_undecodable) return Status::Invalid(status.message());
    return At(status, TextOf(Describe(begin)["place"]));
  }

  Json Describe(int64_t index) const override {
    const rd_kafka_message_t& message = *messages_[index];
    Json facts = {
        {"place", absl::StrCat(NameOf(PartitionOf(message)), ", offset ", message.offset)},
        {"topic", PartitionOf(message).first},
        {"partition", message.partition},
        {"offset", message.offset}};
    for (const auto& [name, bytes, size] :
         {std::tuple(std::string("key"), message.key, message.key_len),
          {"value", message.payload, message.len}}) {
      if (bytes == nullptr) continue;
      const std::string_view text(static_cast<const char*>(bytes), size);
      facts[name] = text;
      facts[name + "_base64"] = absl::Base64Escape(text);
    }
    return facts;
  }

  Positions PositionsAfter(int64_t count) const override {
    if (count == messages_.size()) return names_->Format(next_, topic_ids_);
    Offsets offsets = before_;
    for (const KafkaEvent& message : std::span(messages_).first(count))
      offsets[PartitionOf(*message)] = message->offset + 1;
    return names_->Format(offsets, topic_ids_);
  }

  bool HasEnded() const override { return ends_ && reading_.empty() && deferred_.ok(); }

  int64_t Lag() const override {
    int64_t lag = 0;
    for (const TopicPartition& partition : reading_)
      lag += std::max<int64_t>(client_->KnownEnd(partition) - next_.at(partition), 0);
    return lag;
  }

  std::map<std::string, bool> Partitions() const override {
    std::map<std::string, bool> partitions;
    for (const auto& [partition, next] : next_) {
      partitions[KafkaRows::NameOf(partition.first, partition.second)] =
          reading_.contains(partition) && client_->KnownEnd(partition) != next;
    }
    return partitions;
  }

  Positions Own(const Positions& stored) const override {
    return OwnKafkaPositions(config_, stored);
  }

  void Acknowledge(const Positions& committed) override {
    client_->CommitToGroup(ParseKafkaPositions(committed).ValueOr(Offsets()));
  }

 private:
  Result<Changes> DecodeInParts(std::span<const KafkaEvent> messages) {
    constexpr size_t kLeastInPart = 512;
    const size_t count = std::min(messages.size() / kLeastInPart, decoders_.size());
    if (count <= 1) return decoders_[0]->Decode(messages);
    std::vector<Changes> parts(count);
    ARROW_RETURN_NOT_OK(ParallelFor(*context_, "", count, [&](size_t i) {
      const size_t begin = messages.size() * i / count;
      const size_t end = messages.size() * (i + 1) / count;
      return decoders_[i]->Decode(messages.subspan(begin, end - begin)).Value(&parts[i]);
    }));
    return Concatenate(parts);
  }

  bool IsDrained(const TopicPartition& partition) const {
    return ends_ && (!ends_->contains(partition) || next_.at(partition) >= ends_->at(partition));
  }

  Result<std::set<TopicPartition>> ListPartitions(bool at_start) {
    ARROW_ASSIGN_OR_RAISE(const auto counts, client_->CountPartitions(config_.topics));
    for (const std::string& topic : config_.topics) {
      if (counts.contains(topic)) continue;
      const std::string message =
          absl::StrCat("Kafka has no topic ", topic, "; create it, or check its name");
      return at_start ? Status::IOError(message) : Unavailable(message);
    }
    std::set<TopicPartition> partitions;
    for (const auto& [topic, count] : counts) {
      if (config_.topics.empty() && (topic.starts_with("__") || !std::regex_match(topic, pattern_)))
        continue;
      for (int32_t partition = 0; partition < count; ++partition)
        partitions.emplace(topic, partition);
    }
    if (partitions.empty()) context_->Notice("no topic matches " + config_.pattern + " yet");
    return partitions;
  }

  // By the start mode.
  Result<Offsets> FirstOffsets(std::set<TopicPartition> open) {
    Offsets offsets;
    for (const auto& [given, offset] : config_.start_offsets) {
      const TopicPartition partition(
          given.first.empty() && config_.topics.size() == 1 ? config_.topics[0] : given.first,
          given.second);
      if (open.erase(partition) == 0)
        return Status::Invalid("a starting offset is given for ", NameOf(partition),
                               ", which is not among those read");
      ARROW_ASSIGN_OR_RAISE(Offsets one, offset < 0 ? client_->OffsetsAt({partition}, offset)
                                                    : Offsets({{partition, offset}}));
      offsets.merge(one);
    }
    ARROW_ASSIGN_OR_RAISE(Offsets group,
                          config_.starts_at_group ? client_->GroupOffsets(open) : Offsets());
    std::erase_if(open, [&](const TopicPartition& partition) { return group.contains(partition); });
    if (!group.empty())
      context_->Notice(config_.Name() +
                       " is read from the consumer group's offsets, since the table holds none");
    offsets.merge(group);
    if (open.empty()) return offsets;
    if (!config_.start_time)
      return Status::Invalid("the group has no offset for ", NameOf(*open.begin()),
                             ", and auto.offset.reset is none");
    ARROW_ASSIGN_OR_RAISE(Offsets rest, client_->OffsetsAt(open, *config_.start_time));
    offsets.merge(rest);
    return offsets;
  }

  Status Lost(const std::string& what) {
    if (needs_all_.value_or(false)) return LostPosition(what);
    if (config_.fails_on_data_loss && !needs_all_)
      return Status::IOError(what, "; to go on with what is left, set ", option::kFailOnDataLoss,
                             " to false");
    context_->Announce(what + "; going on with what is left");
    return Status::OK();
  }

  // Offsets alone cannot tell a topic that was made anew, once it has passed the position.
  Status CheckTopicIds(const std::set<TopicPartition>& partitions) {
    std::set<std::string> topics;
    for (const TopicPartition& partition : partitions) topics.insert(partition.first);
    ARROW_ASSIGN_OR_RAISE(const Properties ids, client_->TopicIds(topics));
    for (const auto& [topic, id] : ids) {
      if (GetOr(topic_ids_, topic, id) != id) {
        ARROW_RETURN_NOT_OK(Lost(absl::StrCat(
            "the topic ", topic, " has been deleted and made anew since it was read")));
        const auto is_its = [&](const TopicPartition& partition) {
          return partition.first == topic;
        };
        for (const TopicPartition& partition : reading_) {
          if (is_its(partition)) client_->StopFetching(partition);
        }
        std::erase_if(reading_, is_its);
        std::erase_if(to_fetch_, is_its);
        std::erase_if(next_, [&](const auto& offset) { return is_its(offset.first); });
      }
      topic_ids_[topic] = id;
    }
    return Status::OK();
  }

  // Each begins at its position, if that is still there; a new one at its beginning.
  Status Read(const std::set<TopicPartition>& partitions) {
    ARROW_ASSIGN_OR_RAISE(const Offsets firsts, client_->OffsetsAt(partitions, kEarliestOffset));
    ARROW_ASSIGN_OR_RAISE(const Offsets ends, client_->OffsetsAt(partitions, kLatestOffset));
    for (const auto& [partition, first] : firsts) {
      int64_t& next = next_.try_emplace(partition, first).first->second;
      // An offset within an open transaction is there, and is read once that ends.
      int64_t end = ends.at(partition);
      if (next > end) ARROW_RETURN_NOT_OK(client_->UncommittedEnd(partition).Value(&end));
      if (next < first) {
        ARROW_RETURN_NOT_OK(
            Lost(absl::StrCat(NameOf(partition), ": the ", first - next, " offsets from ", next,
                              " to ", first - 1, " expired before they were read")));
        next = first;
      } else if (next > end) {
        ARROW_RETURN_NOT_OK(
            Lost(absl::StrCat(NameOf(partition), " is to be read from offset ", next,
                              " but ends at ", end, ", as if it had been made anew")));
        next = first;
      }
      if (IsDrained(partition)) continue;
      ARROW_RETURN_NOT_OK(client_->Fetch(partition, next));
      reading_.insert(partition);
    }
    return Status::OK();
  }

  void NoteError(const rd_kafka_message_t& event) {
    const std::string what = absl::StrCat(NameOf(PartitionOf(event)), ", offset ", event.offset,
                                          ": ", rd_kafka_message_errstr(&event));
    switch (event.err) {
      case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
      case RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE:
        to_fetch_.insert(PartitionOf(event));
        // The offset may be in range again by now, with other messages before it.
        if (absl::StrContains(what, rd_kafka_err2str(RD_KAFKA_RESP_ERR__LOG_TRUNCATION)))
          deferred_ &= Lost(what);
        return;
      case RD_KAFKA_RESP_ERR__BAD_MSG:
      case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
      case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
      case RD_KAFKA_RESP_ERR_INVALID_MSG:
      case RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE:
      case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
        // librdkafka would go on after it, so nothing later may count.
        deferred_ = Status::IOError(what);
        reading_.erase(PartitionOf(event));
        return;
      default:
        context_->Notice(absl::StrCat(config_.Name(), ": ", rd_kafka_err2str(event.err)));
        is_in_doubt_ = true;
    }
  }

  // librdkafka reconnects by itself; this finds out whether it can, and what is new.
  Status Tend() {
    if (const std::optional<int64_t> bytes = client_->BetterFetchBytes()) {
      ARROW_ASSIGN_OR_RAISE(client_, KafkaClient::Make(config_.client, *context_, *bytes));
      to_fetch_.insert(reading_.begin(), reading_.end());
      is_in_doubt_ = true;
    }
    is_in_doubt_ |= client_->SawTrouble();
    if (is_in_doubt_ || !to_fetch_.empty() || context_->Now() >= next_look_) {
      is_in_doubt_ = true;
      ARROW_ASSIGN_OR_RAISE(auto partitions, ListPartitions(/*at_start=*/false));
      ARROW_RETURN_NOT_OK(CheckTopicIds(partitions));
      std::erase_if(partitions, [&](const TopicPartition& partition) {
        return ends_ || reading_.contains(partition);
      });
      ARROW_RETURN_NOT_OK(Read(partitions));
      is_in_doubt_ = false;
      next_look_ = context_->Now() + config_.discovery_interval;
    }
    ARROW_RETURN_NOT_OK(Read(to_fetch_));
    to_fetch_.clear();
    return Status::OK();
  }

  KafkaTable table_;
  const KafkaConfig config_;
  const std::regex pattern_;
  /// One for each thread that may decode.
  std::vector<std::unique_ptr<KafkaRows>> decoders_;
  Context* context_ = nullptr;
  std::unique_ptr<KafkaClient> client_;
  std::optional<KafkaPositionNames> names_;

  std::set<TopicPartition> reading_;
  /// By the start mode.
  std::optional<Offsets> first_;
  /// Set by Rewind.
  std::optional<bool> needs_all_;
  /// When draining.
  std::optional<Offsets> ends_;
  /// Before and after the messages at hand.
  Offsets before_;
  Offsets next_;
  Properties topic_ids_;
  std::vector<KafkaEvent> messages_;

  absl::Time next_look_;
  bool is_in_doubt_ = false;
  /// Those whose fetching must begin again.
  std::set<TopicPartition> to_fetch_;
  /// For the next poll, so that the messages before it are kept.
  Status deferred_;
};

}  // namespace

Result<std::unique_ptr<MessageSource>> MakeKafkaSource(const KafkaTable& table, Context& context) {
  Properties options = table.options;
  if (table.is_upsert && !options.contains(option::kSparkStart))
    options.emplace(option::kStartMode, "earliest-offset");
  ARROW_ASSIGN_OR_RAISE(KafkaConfig config, KafkaConfig::Parse(options, context));
  auto source = std::make_unique<KafkaSource>(table, std::move(config));
  ARROW_RETURN_NOT_OK(source->MakeRows(context));
  return source;
}

}  // namespace cowl
