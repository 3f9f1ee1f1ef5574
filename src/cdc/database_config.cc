#include "cdc/database_config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <absl/strings/strip.h>
#include <arrow/compute/api.h>
#include <arrow/scalar.h>
#include "base/checksum.h"
#include "table/options.h"
#include "table/time_zone.h"

namespace cowl {
namespace {

using namespace option;

Status ParseStart(const Properties& options, bool has_schemas, DatabaseConfig& config) {
  using enum StartMode;
  static const std::map<std::string, StartMode> modes = {
      {"initial", kInitial},           {"snapshot", kSnapshot},        {"latest-offset", kLatest},
      {"earliest-offset", kEarliest},  {"specific-offset", kSpecific}, {"timestamp", kTimestamp},
      {"committed-offset", kCommitted}};
  const std::string name = GetOr(options, kStartMode, "initial");
  // Debezium's mode reads all that the server still has.
  const StartMode mode = config.start = name != "never" ? modes.at(name)
                                        : has_schemas   ? kCommittedIfAny
                                                        : kEarliest;
  if (has_schemas ? mode == kEarliest || mode == kSpecific || mode == kTimestamp
                  : mode == kCommitted)
    return Status::Invalid("the start mode ", name, " is only for ",
                           has_schemas ? "MySQL" : "PostgreSQL");
  config.start_file = GetOr(options, kStartFile);
  config.start_offset = NumberOr(options, kStartPosition, config.start_offset);
  if (options.contains(kStartGtids)) config.start_gtids = options.at(kStartGtids);
  config.start_time = absl::FromUnixMillis(NumberOr(options, kStartTime, 0));
  if ((mode == kSpecific) != (config.start_gtids || !config.start_file.empty()))
    return Status::Invalid("the start mode specific-offset, and no other, takes ", kStartFile,
                           " or ", kStartGtids);
  if ((mode == kTimestamp) != options.contains(kStartTime))
    return Status::Invalid("the start mode timestamp, and no other, takes ", kStartTime);
  return Status::OK();
}

void ParseTls(const Properties& options, DatabaseConfig& config) {
  using enum TlsMode;
  static const std::map<std::string, TlsMode> modes = {{"", kPrefer},
                                                       {"prefer", kPrefer},
                                                       {"disable", kDisable},
                                                       {"false", kDisable},
                                                       {"require", kRequire},
                                                       {"true", kRequire},
                                                       {"verify-ca", kVerifyAuthority},
                                                       {"verify-full", kVerifyHost}};
  config.tls = modes.at(GetOr(options, kTlsMode, GetOr(options, kUsesTls)));
  config.tls_authority = GetOr(options, kTlsAuthority);
  config.tls_certificate = GetOr(options, kTlsCertificate);
  config.tls_key = GetOr(options, kTlsKey);
}

Status ParseValueRules(const Properties& options, DatabaseConfig& config) {
  if (options.contains(kServerZone)) {
    ARROW_ASSIGN_OR_RAISE(config.zone, At(LoadZone(options.at(kServerZone)), kServerZone));
  }
  config.nulls_unholdable = GetOr(options, kUnholdable) == "null";
  if (options.contains(kZeroDate) &&
      !absl::ParseCivilTime(options.at(kZeroDate), &config.zero_date.emplace()))
    return Status::Invalid(kZeroDate, " must be a date such as 1970-01-01");
  return Status::OK();
}

}  // namespace

std::string FoldCase(const std::string& name) {
  if (std::ranges::all_of(name, absl::ascii_isascii)) return absl::AsciiStrToLower(name);
  const auto lower = arrow::compute::CallFunction("utf8_lower", {arrow::Datum(name)});
  return lower.ok() ? lower->scalar()->ToString() : name;
}

Result<NamePattern> NamePattern::Make(const std::string& text) {
  NamePattern self;
  self.text_ = text;
  try {
    self.exact_.assign(text);
    self.folded_.assign(text, std::regex::icase);
  } catch (const std::regex_error&) {
    return Status::Invalid("\"", text,
                           "\" is not a regular expression; put \\ before each bracket of a name");
  }
  return self;
}

bool NamePattern::IsLiteral() const {
  return text_.find_first_of(".*+?|[({\\") == std::string::npos;
}

bool NamePattern::Matches(const std::string& name, bool ignores_case) const {
  if (name == text_ || std::regex_match(name, ignores_case ? folded_ : exact_)) return true;
  return ignores_case && FoldCase(name) == FoldCase(text_);
}

Result<DatabaseConfig> DatabaseConfig::Parse(const Properties& options, int default_port,
                                             bool has_schemas) {
  constexpr int64_t kMostConnections = 64;
  for (const char* key : {kHost, kUser, kDatabaseNames, kTableNames}) {
    if (GetOr(options, key).empty()) return Status::Invalid("the table needs a '", key, "' option");
  }
  for (const char* key : has_schemas ? std::vector{kServerId, kZeroDate}
                                     : std::vector{kSchemaNames, kSlot, kPublication}) {
    if (options.contains(key))
      return Status::Invalid("the option ", key, " is only for ",
                             has_schemas ? "MySQL" : "PostgreSQL");
  }
  const int64_t port = NumberOr(options, kPort, default_port);
  const int64_t connections = NumberOr(options, kSnapshotConnections, 0);
  if (port > UINT16_MAX) return Status::Invalid(port, " is not a port");
  if (connections > kMostConnections)
    return Status::Invalid(kSnapshotConnections, " can be at most ", kMostConnections);
  DatabaseConfig config{
      .host = options.at(kHost), .port = static_cast<int>(port), .user = options.at(kUser)};
  if (options.contains(kPassword)) config.password = options.at(kPassword);
  config.connect_seconds = static_cast<int>(
      std::clamp<int64_t>(NumberOr(options, kConnectTimeout, 10'000) / 1000, 1, 3600));
  ParseTls(options, config);

  if (has_schemas) config.database = options.at(kDatabaseNames);
  ARROW_ASSIGN_OR_RAISE(config.schemas,
                        NamePattern::Make(has_schemas ? GetOr(options, kSchemaNames, "public")
                                                      : options.at(kDatabaseNames)));
  ARROW_ASSIGN_OR_RAISE(config.tables, NamePattern::Make(options.at(kTableNames)));
  ARROW_RETURN_NOT_OK(ParseStart(options, has_schemas, config));
  config.chunk_rows = NumberOr(options, kChunkRows, 8096);
  if (config.chunk_rows == 0) return Status::Invalid(kChunkRows, " must be at least 1");
  config.connections = static_cast<int>(connections);
  config.idle_interval = absl::Milliseconds(NumberOr(options, kIdleInterval, 60'000));
  config.ignores_truncates = GetOr(options, kSkippedOperations) == "t";
  config.is_history = GetOr(options, kAppendOnly) == "true";
  config.paused_log_bytes = NumberOr(options, kPausedLogBytes, int64_t{1} << 30);
  const std::string audit = GetOr(options, kAudit, "off");
  if (!absl::EqualsIgnoreCase(audit, "off") &&
      !(absl::SimpleAtod(absl::StripSuffix(audit, "%"), &config.audit_percent) &&
        config.audit_percent >= 0 && config.audit_percent <= 100))
    return Status::Invalid("the audit takes a percentage from 0 to 100, or off");
  config.resnapshot = GetOr(options, kResnapshot);
  config.position_name = GetOr(options, kPositionName);
  ARROW_RETURN_NOT_OK(ParseValueRules(options, config));

  const std::string ids = GetOr(options, kServerId, "0");
  if (!absl::SimpleAtoi(ids.substr(0, ids.find('-')), &config.server_id))
    return Status::Invalid(kServerId,
                           " must be a number such as 5400, or a range such as 5400-5404");
  config.slot = GetOr(options, kSlot);
  if (!std::regex_match(config.slot, std::regex("[a-z0-9_]{0,63}")))
    return Status::Invalid(kSlot, " can have up to 63 small letters, digits and underscores");
  config.publication = GetOr(options, kPublication);
  return config;
}

std::string SlotNameOf(const std::string& subject, const std::string& identity) {
  std::string name = absl::AsciiStrToLower(subject.substr(0, 40));
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return absl::StrFormat("cowl_%s_%08x", name, Checksum(identity));
}

std::string DatabaseConfig::NameFor(const std::string& purpose) const {
  return SlotNameOf(tables.text(), Tables() + purpose);
}

std::string DatabaseConfig::Address() const { return absl::StrCat(host, ":", port); }

std::string DatabaseConfig::Tables() const {
  return absl::StrCat(database, database.empty() ? "" : ".", schemas.text(), ".", tables.text());
}

}  // namespace cowl
