#pragma once

#include "cdc/mysql/binlog_reader.h"

namespace cowl::mysql {

/// The binlog's end. With GTIDs, a SELECT sees all before it.
Result<BinlogPosition> PositionAtEnd(Server& server);

/// The binlog's end, once a SELECT of those tables sees all before it.
Result<BinlogPosition> PositionForSnapshot(Server& server, const std::vector<TableName>& tables,
                                           Context& context);

/// By a start mode that takes no snapshot. It knows no table.
Result<BinlogPosition> PositionByMode(Server& server, Context& context);

}  // namespace cowl::mysql
