#pragma once

#include "base/context.h"
#include "cdc/mysql/binlog_reader.h"
#include "cdc/mysql/chunk_reader.h"

// What is asked before a start. Each refusal and notice gives the statement that mends it.
namespace cowl::mysql {

/// That the binlog will hold every change of the tables, whole.
Status CheckLogging(Server& server, const std::vector<SelectedTable>& tables, Context& context);

/// That nothing is missing between the position and the server's binlog.
Status CheckNoGap(Server& server, const BinlogPosition& position);

/// The option's, or else the server's if its name tells it. A difference is reported.
Result<std::optional<absl::TimeZone>> ChooseZone(Server& server, Context& context);

}  // namespace cowl::mysql
