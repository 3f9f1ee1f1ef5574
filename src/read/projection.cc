#include "read/projection.h"

#include <arrow/api.h>

namespace cowl {

Result<Projection> Projection::Make(const Snapshot& snapshot, const SchemaPtr& schema,
                                    const ScanRequest& request) {
  Projection self;
  self.prune_only = request.prune_only;
  ARROW_ASSIGN_OR_RAISE(self.filter, RowFilter::Make(snapshot, *schema, request.filters));
  arrow::FieldVector output;
  for (const std::string& name : request.columns.value_or(schema->field_names())) {
    int index = schema->GetFieldIndex(name);
    if (index < 0) index = FindField(schema->fields(), name);
    if (index < 0) {
      return Status::Invalid("there is no column `", name, "` among ", ListNames(schema->fields()));
    }
    output.push_back(schema->field(index));
  }
  self.output = arrow::schema(output);
  for (const RowFilter::Condition& condition : self.filter->conditions()) {
    if (!request.prune_only) output.push_back(condition.column);
  }
  std::set<FieldPtr> seen;
  std::erase_if(output, [&](const FieldPtr& field) { return !seen.insert(field).second; });
  self.read = arrow::schema(output);
  return self;
}

std::shared_ptr<arrow::RecordBatchReader> Projection::Stream(
    std::function<Result<BatchPtr>()> next) const {
  auto batches = [self = *this, next = std::move(next)]() -> Result<BatchPtr> {
    while (true) {
      ARROW_ASSIGN_OR_RAISE(BatchPtr rows, Catching(next));
      if (!rows) return rows;
      if (!self.prune_only) {
        ARROW_ASSIGN_OR_RAISE(rows, self.filter->Apply(rows));
      }
      if (rows->num_rows() == 0) continue;
      arrow::ArrayVector columns;
      for (const FieldPtr& field : self.output->fields()) {
        columns.push_back(rows->GetColumnByName(field->name()));
      }
      return arrow::RecordBatch::Make(self.output, rows->num_rows(), std::move(columns));
    }
  };
  return *arrow::RecordBatchReader::MakeFromIterator(
      arrow::MakeFunctionIterator(std::move(batches)), output);
}

}  // namespace cowl
