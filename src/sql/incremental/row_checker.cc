#include "sql/incremental/row_checker.h"

#include <arrow/api.h>
#include <duckdb/execution/expression_executor.hpp>

#include "sql/engine/scan_function.h"
#include "sql/incremental/row_maps.h"

namespace cowl::incremental {
namespace {

const RowMap* AsFallibleMap(const Operator& step);

bool MayFailBelow(const Operator& step) {
  return std::ranges::any_of(
      step.consumers(), [](const auto& next) { return AsFallibleMap(*next.first) != nullptr; });
}

// Null unless it, or a map that follows it, can fail.
const RowMap* AsFallibleMap(const Operator& step) {
  const auto* map = dynamic_cast<const RowMap*>(&step);
  return map != nullptr && (map->CanFail() || MayFailBelow(step)) ? map : nullptr;
}

}  // namespace

duckdb::Value ZoneOf(Engine& engine) {
  duckdb::Value zone;
  engine.client().TryGetCurrentSetting("TimeZone", zone);
  return zone;
}

std::unique_ptr<duckdb::Connection> Connect(Engine& engine, const duckdb::Value& zone) {
  auto connection = std::make_unique<duckdb::Connection>(engine.instance());
  const auto result = connection->Query("SET TimeZone = " + zone.ToSQLString() + "; BEGIN");
  if (result->HasError()) result->ThrowError();
  return connection;
}

RowChecker::RowChecker(const InputRows& input, std::unique_ptr<duckdb::Connection> connection)
    : input_(input), connection_(std::move(connection)) {
  std::set<int> read = MayFailBelow(input) ? input.needed : std::set<int>();
  read.merge(input.TimeColumns());
  if (input.watermark_expression && read.empty()) read.insert(0);
  columns_.assign(read.begin(), read.end());
}

Result<std::vector<int64_t>> RowChecker::Check(const Changes& changes, int64_t arrival) {
  std::vector<int64_t> all(changes.rows->num_rows(), kNoTime);
  RowRuns added;
  RowRuns deleted;
  for (int32_t row = 0; !columns_.empty() && row < all.size(); ++row) {
    if (!IsRetraction(changes.kinds[row])) AddRow(added, 0, row);
    if (changes.kinds[row] == RowKind::kDelete && input_.watermark_expression)
      AddRow(deleted, 0, row);
  }
  if (added.empty() && deleted.empty()) return all;
  ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, changes.rows->SelectColumns(columns_));
  Status status = CheckRuns(rows, added, /*are_deleted=*/false, arrival, all);
  if (status.ok()) status = CheckRuns(rows, deleted, /*are_deleted=*/true, arrival, all);
  if (input_.traits.is_log && IsRowFault(status)) {
    return Status::Invalid(
        "the query fails on this row, for a cause that is withheld as it may quote a value that "
        "the table does not get; look for a null time, or a cast or a function that cannot take "
        "the row");
  }
  ARROW_RETURN_NOT_OK(status);
  return all;
}

Status RowChecker::CheckRuns(const BatchPtr& rows, const RowRuns& runs, bool are_deleted,
                             int64_t arrival, std::vector<int64_t>& all) {
  if (runs.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const BatchPtr chosen, Gather(rows, runs));
  std::vector<int64_t> watermarks;
  ARROW_RETURN_NOT_OK(CatchingDuckDb([&] {
    VisitAsChunks(*connection_->context, chosen, [&](Chunk& chunk) {
      std::ranges::copy(CheckChunk(chunk, are_deleted, arrival), std::back_inserter(watermarks));
    });
    return Status::OK();
  }));
  if (watermarks.empty()) return Status::OK();
  auto next = watermarks.begin();
  for (const RowRun& run : runs) {
    std::copy_n(next, run.count, all.begin() + run.row);
    next += run.count;
  }
  return Status::OK();
}

std::vector<int64_t> RowChecker::CheckChunk(Chunk& rows, bool are_deleted, int64_t arrival) {
  const size_t width = input_.types.size();
  Chunk wide;
  wide.InitializeEmpty(WithTrailers(input_.types));
  for (size_t i = 0; i < width; ++i) wide.data[i].Reference(duckdb::Value(input_.types[i]));
  for (size_t i = 0; i < columns_.size(); ++i) wide.data[columns_[i]].Reference(rows.data[i]);
  wide.data[width + kArrival].Reference(duckdb::Value::BIGINT(arrival));
  wide.data[width + kWeight].Reference(duckdb::Value::BIGINT(1));
  wide.data[width + kMark].Reference(duckdb::Value::BIGINT(kNoTime));
  wide.SetCardinality(rows);
  if (are_deleted) return TimesOfDeletes(*connection_->context, *input_.watermark_expression, wide);
  MapBelow(input_, wide);
  if (!input_.watermark_expression) return {};
  duckdb::Vector times(Type::BIGINT);
  duckdb::ExpressionExecutor(*connection_->context, *input_.watermark_expression)
      .ExecuteExpression(wide, times);
  times.Flatten(wide.size());
  if (!duckdb::FlatVector::Validity(times).CheckAllValid(wide.size()))
    ThrowIfError(Status::Invalid("the time of its WATERMARK is null"));
  const auto* values = duckdb::FlatVector::GetData<int64_t>(times);
  return {values, values + wide.size()};
}

void RowChecker::MapBelow(const Operator& step, Chunk& rows) {
  for (const auto& [consumer, side] : step.consumers()) {
    if (const RowMap* map = AsFallibleMap(*consumer))
      map->Map(*connection_->context, rows, [&](Chunk& mapped) { MapBelow(*map, mapped); });
  }
}

}  // namespace cowl::incremental
