#pragma once

#include <optional>
#include <string>

#include "format/json.h"

namespace cowl {

/// A point between two transactions in a database's log. docs/stored-formats.md has its JSON.
struct LogPosition {
  bool operator==(const LogPosition&) const = default;

  static LogPosition FromJson(const Json& json);
  Json ToJson() const;

  /// Names the log: MySQL's server UUID, or PostgreSQL's system identifier.
  std::string server;
  /// The offset in MySQL's file, or PostgreSQL's LSN.
  uint64_t offset = 0;

  /// PostgreSQL's timeline. It is empty for MySQL, which alone has the rest.
  std::string timeline;
  std::string file;
  /// The transactions that have been read, which hold on any server.
  std::optional<std::string> gtids;
  /// The columns of the table, and of its cascades' parents, at this point, since the binlog does
  /// not name them.
  Json definitions = Json::array();
  /// When the file was begun, in seconds since 1970, or 0. After a reset, a name is used again.
  int64_t file_time = 0;
};

/// An LSN as PostgreSQL spells it.
std::string LsnText(uint64_t lsn);
/// Returns 0 if the text is not an LSN.
uint64_t ParseLsn(std::string_view text);

}  // namespace cowl
