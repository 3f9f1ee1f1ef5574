#pragma once

#include <functional>
#include <optional>
#include <regex>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "base/status.h"
#include "format/properties.h"

namespace cowl {

/// A name in small letters, of any alphabet.
std::string FoldCase(const std::string& name);

/// A name, or a regular expression for names.
class NamePattern {
 public:
  static Result<NamePattern> Make(const std::string& text);

  const std::string& text() const { return text_; }
  /// It can match only one name.
  bool IsLiteral() const;
  bool Matches(const std::string& name, bool ignores_case = false) const;

 private:
  std::string text_;
  std::regex exact_;
  std::regex folded_;
};

enum class StartMode {
  kInitial,
  kSnapshot,
  kLatest,
  kEarliest,
  kSpecific,
  kTimestamp,
  kCommitted,
  kCommittedIfAny
};
enum class TlsMode { kPrefer, kDisable, kRequire, kVerifyAuthority, kVerifyHost };

/// The options of `mysql-cdc` and `postgres-cdc`.
struct DatabaseConfig {
  /// PostgreSQL's tables are in the schemas of one database, and MySQL's in its databases.
  static Result<DatabaseConfig> Parse(const Properties& options, int default_port,
                                      bool has_schemas);

  std::string Address() const;
  /// The patterns, as `shop.orders` or `shop.public.orders`.
  std::string Tables() const;
  /// A name for a slot or a publication, which is the same for the same patterns and `purpose`.
  std::string NameFor(const std::string& purpose) const;

  std::string host;
  int port = 0;
  std::string user;
  std::optional<std::string> password;
  int connect_seconds = 10;
  TlsMode tls = TlsMode::kPrefer;
  std::string tls_authority;
  std::string tls_certificate;
  std::string tls_key;

  /// Empty for MySQL.
  std::string database;
  NamePattern schemas;
  NamePattern tables;
  /// If set, it decides among the tables of the schemas that match, by schema and name.
  std::function<bool(const std::pair<std::string, std::string>&)> chooses;

  StartMode start = StartMode::kInitial;
  std::string start_file;
  int64_t start_offset = 4;
  std::optional<std::string> start_gtids;
  absl::Time start_time;

  int64_t chunk_rows = 0;
  /// 0 leaves it to the number of threads.
  int connections = 0;
  absl::Duration idle_interval;
  bool ignores_truncates = false;
  /// Every change is to be given as a new row.
  bool is_history = false;
  /// The audit's share of one connection's time; 0 for none.
  double audit_percent = 0;
  /// How much of the log a paused table may hold back.
  int64_t paused_log_bytes = 0;
  std::string resnapshot;
  std::string position_name;

  std::optional<absl::TimeZone> zone;
  bool nulls_unholdable = false;
  std::optional<absl::CivilDay> zero_date;

  /// Once it is known, a connection that reaches another server counts as lost.
  std::string server_uuid;
  /// 0 leaves it to chance.
  uint32_t server_id = 0;
  std::string slot;
  std::string publication;
  /// Cowl has named the publication, and so may change it.
  bool owns_publication = false;
  /// No position will be stored, so nothing on the server is to outlast the connection.
  bool is_temporary = false;
};

/// A name that PostgreSQL takes for a slot or a publication. It shows the subject, and differs by
/// the identity.
std::string SlotNameOf(const std::string& subject, const std::string& identity);

}  // namespace cowl
