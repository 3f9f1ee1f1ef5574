#pragma once

#include "cdc/postgres/catalog.h"

// Replication slots and the log. Each refusal gives the statement that mends it.
namespace cowl::postgres {

/// Checks that the server and the user can replicate, and that a slot would be kept.
Status CheckReplication(const DatabaseConfig& config, Connection& connection, Context& context);

struct LogIdentity {
  std::string system;
  std::string timeline;
  Lsn end = 0;
};

Result<LogIdentity> Identify(Connection& replication);
/// Checks that the server's log begins with all that has been read.
Status CheckSameLog(Connection& replication, const LogIdentity& stored, const LogIdentity& now);

struct SlotState {
  bool is_active;
  /// The log that it needs has been removed.
  bool is_lost;
  Lsn confirmed;
  int64_t retained_bytes;
};

/// Unset if there is no slot of that name.
Result<std::optional<SlotState>> ReadSlot(Connection& connection, const std::string& name);

/// Like ReadSlot, but waits a moment for a slot that is in use, as its reader may have just died.
Result<std::optional<SlotState>> AwaitSlot(Connection& connection, const std::string& name);
/// Checks that the slot still has all after the position.
Status CheckSlot(const std::string& name, const std::optional<SlotState>& slot, Lsn position);

std::string TemporarySlotName();

struct NewSlot {
  Lsn start;
  /// It sees just what committed before the start, until the connection's next command.
  std::string snapshot;
};

/// Waits for the transactions that are running.
Result<NewSlot> CreateSlot(Connection& replication, const std::string& name, bool is_temporary);

/// The end of all that has been written to disk, or on a standby replayed. With `is_exact` it waits
/// for commits that did not wait for the disk, which reach it within a second.
Result<Lsn> ReadLogEnd(Connection& connection, bool is_exact);

}  // namespace cowl::postgres
