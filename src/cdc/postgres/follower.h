#pragma once

#include "cdc/postgres/slots.h"
#include "cdc/upstream.h"

namespace cowl::postgres {

Json PlaceAtLsn(const LogIdentity& log, Lsn lsn);
/// Its end is the place.
LogIdentity IdentityOfPlace(const Json& place);

/// `control` must outlive it.
Result<std::unique_ptr<LogFollower>> FollowSlot(const DatabaseConfig& config, Connection& control,
                                                std::unique_ptr<Connection> replication,
                                                const std::string& slot, const Bookmarks& tables);

}  // namespace cowl::postgres
