#include "connectors/kafka/kafka_config.h"

#include <regex>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "format/json.h"
#include "table/options.h"

#include "storage/hadoop_config.h"

namespace cowl {
namespace {

// Java's, or those whose work Cowl does itself.
constexpr std::array kKeysWithoutEffect = {"key.deserializer",
                                           "value.deserializer",
                                           "max.poll.records",
                                           "enable.auto.commit",
                                           "auto.commit.interval.ms",
                                           "commit.offsets.on.checkpoint",
                                           "client.id.prefix",
                                           "client.dns.lookup",
                                           "partition.assignment.strategy",
                                           "partition.discovery.interval.ms",
                                           "register.consumer.metrics",
                                           "interceptor.classes",
                                           "metric.reporters",
                                           "ssl.protocol",
                                           "ssl.enabled.protocols",
                                           "ssl.truststore.password",
                                           "transaction.timeout.ms",
                                           "receive.buffer.bytes",
                                           "send.buffer.bytes",
                                           "zookeeper.connect",
                                           "specific.avro.reader"};

// Read elsewhere.
constexpr std::array kOwnKeys = {"auto.offset.reset",    "schema.registry.url",
                                 "basic.auth.user.info", "basic.auth.credentials.source",
                                 "ssl.truststore.type",  "ssl.keystore.type"};

// `a.LoginModule required name="value" other=word;`. Errors quote none of it.
Status TakeJaas(std::string_view text, Properties& client) {
  Properties given;
  for (size_t equals = 0; (equals = text.find('=')) != std::string_view::npos;) {
    const std::string_view before = absl::StripTrailingAsciiWhitespace(text.substr(0, equals));
    std::string& value =
        given[absl::AsciiStrToLower(before.substr(before.find_last_of(" \t\r\n") + 1))];
    text = absl::StripLeadingAsciiWhitespace(text.substr(equals + 1));
    const bool is_quoted = text.starts_with('"') || text.starts_with('\'');
    const std::string ends(is_quoted ? text.substr(0, 1) : "; \t\r\n");
    for (text.remove_prefix(is_quoted ? 1 : 0); !text.empty() && !absl::StrContains(ends, text[0]);
         text.remove_prefix(1)) {
      if (text[0] == '\\' && text.size() > 1) text.remove_prefix(1);
      value.push_back(text[0]);
    }
    if (is_quoted && !absl::ConsumePrefix(&text, ends))
      return Status::Invalid("sasl.jaas.config has a quote that is never closed");
  }
  const size_t known = client.size();
  for (const auto& [from, to] : {std::pair("username", "sasl.username"),
                                 {"password", "sasl.password"},
                                 {"keytab", "sasl.kerberos.keytab"},
                                 {"principal", "sasl.kerberos.principal"},
                                 {"servicename", "sasl.kerberos.service.name"},
                                 {"clientid", "sasl.oauthbearer.client.id"},
                                 {"clientsecret", "sasl.oauthbearer.client.secret"},
                                 {"scope", "sasl.oauthbearer.scope"}}) {
    if (given.contains(from)) client[to] = given[from];
  }
  if (given.contains("clientid")) client["sasl.oauthbearer.method"] = "oidc";
  if (client.size() > known || given.contains("useticketcache")) return Status::OK();
  return Status::Invalid("sasl.jaas.config names no username and password, keyTab or clientId");
}

Status TakeStore(const Properties& given, const std::string& key, Properties& client) {
  const std::string& file = given.at(key);
  const bool trusts = key == "ssl.truststore.location";
  std::string type =
      absl::AsciiStrToLower(GetOr(given, absl::StrReplaceAll(key, {{"location", "type"}})));
  if (type.empty()) type = absl::AsciiStrToLower(file.substr(file.rfind('.') + 1));
  const bool is_pkcs12 = type == "pkcs12" || type == "p12" || type == "pfx";
  if (type == "jks" || (trusts && is_pkcs12)) {
    return Status::NotImplemented(
        file, " is a Java key store; give a PEM file, such as `keytool -list -rfc` prints",
        trusts ? "" : ", with the key, or a PKCS12 file");
  }
  if (!trusts && !is_pkcs12) client["ssl.key.location"] = file;
  client[trusts ? "ssl.ca.location" : is_pkcs12 ? key : "ssl.certificate.location"] = file;
  return Status::OK();
}

Result<Properties> ForLibrdkafka(const Properties& given, Context& context) {
  static const Properties renamed = {{"ssl.truststore.certificates", "ssl.ca.pem"},
                                     {"ssl.keystore.key", "ssl.key.pem"},
                                     {"ssl.keystore.certificate.chain", "ssl.certificate.pem"},
                                     {"fetch.max.wait.ms", "fetch.wait.max.ms"},
                                     {"request.timeout.ms", "socket.timeout.ms"}};
  Properties client;
  for (const auto& [key, value] : given) {
    if (key == "sasl.jaas.config") {
      ARROW_RETURN_NOT_OK(TakeJaas(value, client));
    } else if (key == "ssl.truststore.location" || key == "ssl.keystore.location") {
      ARROW_RETURN_NOT_OK(TakeStore(given, key, client));
    } else if (std::ranges::count(kKeysWithoutEffect, key) > 0 || key.ends_with("handler.class")) {
      context.Notice(absl::StrCat("the Kafka option ", key, " has no effect in Cowl"));
    } else if (std::ranges::count(kOwnKeys, key) == 0) {
      client[GetOr(renamed, key, key)] =
          key == "ssl.endpoint.identification.algorithm" && value.empty() ? "none" : value;
    }
  }
  // librdkafka hands these to a shell, to run kinit.
  for (const char* key : {"sasl.kerberos.keytab", "sasl.kerberos.principal"}) {
    const auto is_plain = [](char c) {
      return absl::ascii_isalnum(c) || absl::StrContains("/@._-+:", c);
    };
    if (!std::ranges::all_of(GetOr(client, key), is_plain))
      return Status::Invalid(key, " may hold only letters, digits and /@._-+:");
  }
  if (GetOr(client, "bootstrap.servers").empty())
    return Status::Invalid("Kafka needs properties.bootstrap.servers");
  if (absl::EndsWithIgnoreCase(GetOr(client, "security.protocol"), "ssl") &&
      !client.contains("ssl.ca.pem") && !SystemCertificates().empty()) {
    client.emplace("ssl.ca.location", SystemCertificates());
  }
  return client;
}

Result<Offsets> FlinkOffsets(const std::string& text) {
  Offsets offsets;
  for (const std::string_view item : absl::StrSplit(text, ';', absl::SkipWhitespace())) {
    const std::vector<std::string> parts =
        absl::StrSplit(item, absl::ByAnyChar(":, "), absl::SkipEmpty());
    int32_t partition = 0;
    int64_t offset = 0;
    if (parts.size() != 4 || parts[0] != "partition" || parts[2] != "offset" ||
        !absl::SimpleAtoi(parts[1], &partition) || !absl::SimpleAtoi(parts[3], &offset) ||
        offset < 0) {
      return Status::Invalid(option::kStartOffsets, ": write \"", item,
                             "\" as partition:0,offset:42");
    }
    offsets[{"", partition}] = offset;
  }
  if (offsets.empty()) return Status::Invalid("specific-offsets needs ", option::kStartOffsets);
  return offsets;
}

Result<Offsets> SparkOffsets(const std::string& text) {
  const Status wrong =
      Status::Invalid(option::kSparkStart, R"( is earliest, latest, or as {"topic":{"0":42}})");
  const Json topics = ParseJson(text).ValueOr(Json());
  if (!topics.is_object()) return wrong;
  Offsets offsets;
  for (const auto& [topic, partitions] : topics.items()) {
    for (const auto& [name, offset] : partitions.items()) {
      int32_t partition = 0;
      if (!absl::SimpleAtoi(name, &partition) || !offset.is_number_integer() ||
          IntegerOf(offset) < kEarliestOffset)
        return wrong;
      offsets[{topic, partition}] = IntegerOf(offset);
    }
  }
  return offsets;
}

Status ParseStart(const Properties& options, const std::string& reset, KafkaConfig& config) {
  using namespace option;
  const std::string spark = absl::AsciiStrToLower(GetOr(options, kSparkStart));
  const bool is_spark_word = spark == "earliest" || spark == "latest";
  const std::string mode = GetOr(options, kStartMode,
                                 is_spark_word                     ? spark + "-offset"
                                 : options.contains(kStartTime)    ? "timestamp"
                                 : options.contains(kStartOffsets) ? "specific-offsets"
                                                                   : "group-offsets");
  if (!spark.empty() && options.contains(kStartMode))
    return Status::Invalid("give ", kStartMode, " or ", kSparkStart, ", not both");
  if (mode == "timestamp") {
    if (!options.contains(kStartTime))
      return Status::Invalid("the start mode timestamp needs ", kStartTime);
    config.start_time = NumberOr(options, kStartTime, 0);
  } else if (mode.ends_with("-offset")) {
    config.start_time = mode == "latest-offset" ? kLatestOffset : kEarliestOffset;
  } else {
    if (reset != "earliest" && reset != "latest" && reset != "none")
      return Status::Invalid("auto.offset.reset is earliest, latest or none");
    config.starts_at_group = config.client.contains("group.id");
    if (reset == "latest") config.start_time = kLatestOffset;
    if (reset == "none") config.start_time.reset();
  }
  if (mode == "specific-offsets")
    return FlinkOffsets(GetOr(options, kStartOffsets)).Value(&config.start_offsets);
  return spark.empty() || is_spark_word
             ? Status::OK()
             : SparkOffsets(GetOr(options, kSparkStart)).Value(&config.start_offsets);
}

}  // namespace

Properties ClientProperties(const Properties& options) {
  Properties client;
  for (const auto& [key, value] : options) {
    std::string_view name = key;
    if (absl::ConsumePrefix(&name, "properties.") || absl::ConsumePrefix(&name, "kafka."))
      client.emplace(name, value);
  }
  return client;
}

Result<KafkaConfig> KafkaConfig::Parse(const Properties& options, Context& context) {
  using namespace option;
  KafkaConfig config;
  const Properties given = ClientProperties(options);
  ARROW_ASSIGN_OR_RAISE(config.client, ForLibrdkafka(given, context));
  config.topics = SplitList(absl::StrReplaceAll(GetOr(options, kTopic), {{";", ","}}));
  config.pattern = GetOr(options, kTopicPattern);
  if (config.topics.empty() == config.pattern.empty())
    return Status::Invalid("Kafka needs either a ", kTopic, " or a ", kTopicPattern);
  ARROW_RETURN_NOT_OK(At(Catching([&] {
                           std::ignore = std::regex(config.pattern);
                           return Status::OK();
                         }),
                         kTopicPattern));
  ARROW_RETURN_NOT_OK(ParseStart(
      options, absl::AsciiStrToLower(GetOr(given, "auto.offset.reset", "earliest")), config));
  const int64_t discovery_ms = NumberOr(options, kDiscoveryInterval, 10'000);
  config.discovery_interval =
      discovery_ms > 0 ? absl::Milliseconds(discovery_ms) : absl::InfiniteDuration();
  config.fails_on_data_loss = GetOr(options, kFailOnDataLoss) != "false";
  return config;
}

std::string KafkaConfig::Name() const {
  return pattern.empty() ? absl::StrJoin(topics, ";") : pattern;
}

}  // namespace cowl
