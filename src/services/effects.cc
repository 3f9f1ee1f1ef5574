#include "services/effects.h"

#include <arrow/type.h>

#include "base/cells.h"
#include "format/file_names.h"

namespace cowl {

void ReportWritten(const std::string& time, const std::vector<WriteStat>& stats, Effects& effects) {
  for (const WriteStat& stat : stats) {
    effects.push_back({"wrote", time, JoinPath(stat.partition, stat.file_name)});
  }
}

void ReportDeleted(const FilesByPartition& files, Effects& effects) {
  for (const auto& [partition, names] : files) {
    for (const std::string& name : names) {
      const DataFileName file = DataFileName::Parse(name).value_or(DataFileName());
      effects.push_back({"deleted", file.instant, JoinPath(partition, name)});
    }
  }
}

Result<BatchPtr> ToRows(const Effects& effects) {
  using arrow::field, arrow::utf8;
  CellRows rows;
  for (const Effect& effect : effects) {
    rows.push_back({effect.action, TextOrNull(effect.instant), effect.target});
  }
  return ToBatch({field("action", utf8()), field("instant", utf8()), field("target", utf8())},
                 rows);
}

}  // namespace cowl
