#pragma once

#include "cdc/database.h"
#include "cdc/postgres/slots.h"

namespace cowl::postgres {

LogPosition PositionAt(const LogIdentity& log, Lsn lsn);
/// The identity's end is the position.
LogIdentity IdentityOf(const LogPosition& position);

/// Reads a slot over the `replication` connection. `link` and `control` must outlive the reader.
Result<std::unique_ptr<LogReader>> ReadSlotLog(const DatabaseLink& link, Connection& control,
                                               std::unique_ptr<Connection> replication,
                                               const std::string& slot, const LogStarts& tables);

}  // namespace cowl::postgres
