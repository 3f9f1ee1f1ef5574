#pragma once

#include <atomic>
#include <functional>

#include "cdc/database_config.h"

struct pg_conn;

namespace cowl::postgres {

/// A session in UTF-8 and UTC, with ISO dates. Errors that time may cure are IsUnavailable.
class Connection {
 public:
  /// Null is empty.
  using Rows = std::vector<std::vector<std::string>>;
  static constexpr absl::Duration kPatience = absl::Seconds(45);

  /// Once `is_stopping`, waits end with Cancelled.
  static Result<std::unique_ptr<Connection>> Open(const DatabaseConfig& config,
                                                  std::function<bool()> is_stopping,
                                                  bool replicates = false);
  ~Connection();

  /// Gives the last statement's rows. It returns as soon as a COPY or a replication has begun.
  /// A server that does not answer within `patience` counts as lost.
  Result<Rows> Query(const std::string& sql, absl::Duration patience = kPatience);

  /// The next row or message, which lasts until the next call; empty if none comes in time. Unset
  /// at the end.
  Result<std::optional<std::string_view>> ReadCopy(int wait_ms);
  Status WriteCopy(std::string_view message);
  /// Waits a moment for the server to take what has been written.
  void EndCopy();

  /// Replaces `is_stopping`.
  void StopWaitingIf(std::function<bool()> is_stopping) { is_stopping_ = std::move(is_stopping); }

  int version() const;
  /// The server's process for this session.
  int backend() const;
  /// The SQLSTATE of the last error.
  const std::string& error() const { return error_; }
  /// Thread-safe.
  void Interrupt() { is_interrupted_ = true; }

 private:
  Status Await(int wait_ms);
  Result<Rows> TakeResults(absl::Duration patience);
  Status Lost() const;

  pg_conn* handle_ = nullptr;
  std::string address_;
  std::function<bool()> is_stopping_;
  std::atomic<bool> is_interrupted_ = false;
  std::string error_;
  char* copied_ = nullptr;
  int64_t bytes_since_wait_ = 0;
};

std::string QuoteName(std::string_view name);
std::string QuoteText(std::string_view text);

}  // namespace cowl::postgres
