#pragma once

#include "cdc/database.h"
#include "cdc/mysql/binlog_reader.h"

namespace cowl::mysql {

/// The tables whose definitions a table's position holds.
std::set<TableName> WithParents(const TableName& table, const ForeignKeys& cascades);

/// The offset that orders a server's binlog: a file's number, and then the place in it.
uint64_t OffsetOfPlace(const BinlogPlace& place);

/// A reader of the binlog over its own connections, with the link's server id.
Result<std::unique_ptr<LogReader>> ReadBinlog(DatabaseLink link, const LogStarts& tables);

}  // namespace cowl::mysql
