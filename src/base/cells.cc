#include "base/cells.h"

#include <arrow/api.h>

namespace cowl {

Result<BatchPtr> ToBatch(const arrow::FieldVector& fields, const CellRows& rows) {
  ARROW_ASSIGN_OR_RAISE(auto builder, arrow::RecordBatchBuilder::Make(
                                          arrow::schema(fields), arrow::default_memory_pool()));
  for (const std::vector<Cell>& row : rows) {
    for (int i = 0; i < row.size(); ++i) {
      if (const auto* text = std::get_if<std::string>(&row[i])) {
        ARROW_RETURN_NOT_OK(builder->GetFieldAs<arrow::StringBuilder>(i)->Append(*text));
      } else if (const auto* number = std::get_if<int64_t>(&row[i])) {
        ARROW_ASSIGN_OR_RAISE(const auto value, arrow::MakeScalar(fields[i]->type(), *number));
        ARROW_RETURN_NOT_OK(builder->GetField(i)->AppendScalar(*value));
      } else {
        ARROW_RETURN_NOT_OK(builder->GetField(i)->AppendNull());
      }
    }
  }
  return builder->Flush();
}

}  // namespace cowl
