#pragma once

#include "cdc/mysql/binlog_reader.h"
#include "cdc/upstream.h"

namespace cowl::mysql {

/// A file's number, and then the place in it.
uint64_t OffsetOfPlace(const BinlogPlace& place);

/// A table's place is a BinlogPosition that knows only that table.
Json PlaceOfTable(BinlogPosition position, const TableName& name, const TableDefinition* table);

Result<std::unique_ptr<LogFollower>> FollowBinlog(const UpstreamLink& link, DatabaseConfig config,
                                                  const Bookmarks& tables);

}  // namespace cowl::mysql
