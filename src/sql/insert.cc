#include "sql/insert.h"

#include <numeric>

#include <arrow/api.h>

#include "base/columns.h"
#include "format/meta_columns.h"
#include "table/table_store.h"
#include "write/conversion.h"

namespace cowl {
namespace {

// For each of the table's columns, its place in the query's result, or -1.
Result<std::vector<int>> PlaceColumns(const arrow::FieldVector& table,
                                      const arrow::FieldVector& query,
                                      const std::vector<std::string>& named) {
  std::vector<int> given;
  for (int i = 0; i < query.size(); ++i) {
    if (!IsMetaColumn(query[i]->name())) given.push_back(i);
  }
  const size_t wanted = named.empty() ? table.size() : named.size();
  if (given.size() != wanted) {
    return Status::Invalid("the INSERT gives ", given.size(), " values a row for ", wanted,
                           " columns");
  }
  if (named.empty()) {
    std::vector<int> by_name = MatchColumns(table, query);
    return std::ranges::count(by_name, -1) == 0 ? by_name : given;
  }
  std::vector<int> places(table.size(), -1);
  for (size_t i = 0; i < named.size(); ++i) {
    const int column = FindField(table, named[i]);
    if (column < 0)
      return Status::Invalid("there is no column `", named[i], "` among ", ListNames(table));
    if (places[column] >= 0) return Status::Invalid("the column `", named[i], "` is named twice");
    places[column] = given[i];
  }
  return places;
}

Operation ChooseOperation(const Table& table, const Insert& insert) {
  if (insert.overwrite)
    return table.partition().empty() ? Operation::kOverwriteTable : Operation::kOverwrite;
  const TableConfig& config = table.store()->opened;
  const bool appends = config.duplicates != DuplicatePolicy::kKeep ||
                       config.Get(option::kInsertMode) == "non-strict";
  return appends || table.key().empty() ? Operation::kInsert : Operation::kUpsert;
}

Status StageInsert(const std::shared_ptr<Engine>& engine, const Table& table, const Insert& insert,
                   Transaction& transaction) {
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, table.ReadSchema());
  ARROW_ASSIGN_OR_RAISE(const auto source, StreamAsArrow(engine, insert.query));
  ARROW_ASSIGN_OR_RAISE(const auto places,
                        PlaceColumns(schema->fields(), source->schema()->fields(), insert.columns));
  int64_t done = 0;
  auto next = [&]() -> Result<BatchPtr> {
    ARROW_ASSIGN_OR_RAISE(BatchPtr rows, source->Next());
    if (!rows) return rows;
    arrow::ArrayVector columns;
    for (int i = 0; i < schema->num_fields(); ++i) {
      const Result<ArrayPtr> column =
          Convert(places[i] >= 0 ? rows->column(places[i])
                                 : std::make_shared<arrow::NullArray>(rows->num_rows()),
                  *schema->field(i));
      if (const auto row = RowOfError(column.status())) return AtRow(column.status(), done + *row);
      ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), column);
    }
    done += rows->num_rows();
    engine->runtime()->context().Report("reading rows", done, 0);
    return arrow::RecordBatch::Make(schema, rows->num_rows(), std::move(columns));
  };
  ARROW_ASSIGN_OR_RAISE(const auto converted, arrow::RecordBatchReader::MakeFromIterator(
                                                  arrow::MakeFunctionIterator(next), schema));
  const Status status = transaction.Write(ChooseOperation(table, insert), *converted);
  if (const auto row = RowOfError(status)) return At(status, "row ", *row + 1);
  return status;
}

}  // namespace

Result<CommitResult> RunInsert(const std::shared_ptr<Engine>& engine, const Table& table,
                               const Insert& insert) {
  return Transaction::Run(table, [&](Transaction& transaction) {
    return StageInsert(engine, table, insert, transaction);
  });
}

}  // namespace cowl
