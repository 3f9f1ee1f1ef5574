#include "stream/changes.h"

#include <arrow/api.h>

namespace cowl {

Result<Changes> Concatenate(const std::vector<Changes>& parts) {
  Changes all;
  arrow::RecordBatchVector batches;
  for (const Changes& part : parts) {
    const auto first = static_cast<int32_t>(all.kinds.size());
    batches.push_back(part.rows);
    all.kinds.insert(all.kinds.end(), part.kinds.begin(), part.kinds.end());
    all.empty_messages += part.empty_messages;
    all.nulled_values += part.nulled_values;
    for (const auto& [column, rows] : part.omitted) {
      for (const int32_t row : rows) all.omitted[column].push_back(first + row);
    }
    for (const auto& [row, name] : part.partitions) all.partitions.emplace_back(first + row, name);
  }
  ARROW_ASSIGN_OR_RAISE(all.rows, arrow::ConcatenateRecordBatches(batches));
  return all;
}

}  // namespace cowl
