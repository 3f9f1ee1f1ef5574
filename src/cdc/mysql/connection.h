#pragma once

#include <atomic>
#include <functional>
#include <span>

#include "base/periodic.h"
#include "cdc/database_config.h"

struct st_mysql;

namespace cowl::mysql {

/// A session in UTF-8 and UTC, with no SQL modes. Errors that time may cure are IsUnavailable.
class Connection {
 public:
  /// Null is empty.
  using Rows = std::vector<std::vector<std::string>>;
  /// A null's data is null.
  using Cells = std::span<const std::string_view>;

  /// It counts as lost if the server is silent for `patience` or, once `is_stopping`, for a second.
  /// That may be null.
  static Result<std::unique_ptr<Connection>> Open(const DatabaseConfig& config,
                                                  std::function<bool()> is_stopping,
                                                  absl::Duration patience = absl::Seconds(45));
  ~Connection();

  Result<Rows> Query(const std::string& sql);
  /// Does not hold the result. After an error from `take`, the connection is of no further use.
  Status Stream(const std::string& sql, const std::function<Status(Cells)>& take);

  /// Sends both statements in one message, so that no delay of the client's comes between them.
  Status RunTogether(const std::string& first, const std::string& second);

  Status SendCommand(int command, std::string_view bytes);
  /// It lasts until the next.
  Result<std::string_view> ReadPacket();

  bool is_mariadb() const { return is_mariadb_; }
  /// An expression for what tells the server from its replicas.
  const char* ServerIdSql() const {
    return is_mariadb_ ? "CONCAT('mariadb-', @@global.server_id)" : "@@server_uuid";
  }

  /// The server's number for the last error.
  unsigned error() const;
  /// Thread-safe.
  void Interrupt();

 private:
  void InterruptOnce(std::function<bool()> is_stopping);

  Status Failure() const;

  st_mysql* handle_ = nullptr;

  std::string address_;
  std::string user_;
  bool is_mariadb_ = false;
  int socket_ = -1;
  /// Counts the starts and ends of calls, and so is odd during one.
  std::atomic<unsigned> calls_ = 0;
  std::optional<Periodic> watcher_;
};

std::string QuoteName(std::string_view name);
/// As a literal of that character set, or of bytes.
std::string QuoteBytes(std::string_view bytes, std::string_view charset = "binary");

}  // namespace cowl::mysql
