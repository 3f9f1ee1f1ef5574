#include "sql/incremental/tables.h"

#include <arrow/api.h>
#include <duckdb/optimizer/column_binding_replacer.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/operator/list.hpp>

#include "sql/engine/joined_table.h"
#include "sql/engine/scan_function.h"

namespace cowl::incremental {
namespace {

void AddWanted(const PlanStep& step, duckdb::vector<BoundPtr>& columns) {
  for (size_t i = 0; i < step.columns.size(); ++i)
    columns.push_back(
        ColumnAt(step.types[i], step.columns[i].table_index, step.columns[i].column_index));
}

void CheckTypes(const PlanStep& step, Plan& plan) {
  const auto bindings = plan.GetColumnBindings();
  for (size_t i = 0; i < step.columns.size(); ++i) {
    const size_t place = std::ranges::find(bindings, step.columns[i]) - bindings.begin();
    if (place == bindings.size() || plan.types[place] != step.types[i])
      throw duckdb::IOException(
          "a table that the query joins has changed its columns; start the job again");
  }
}

class ConstantRows : public Operator {
 public:
  ConstantRows(Flow& flow, PlanStep step) : Operator(flow, step.types), step_(std::move(step)) {}

  void Push(int, Chunk&) override {}

  void Start() override {
    BoundPlan bound(*flow_.engine, step_.sql);
    PlanPtr plan = bound.Extract(step_.number, [&](PlanPtr step) {
      CheckTypes(step_, *step);
      duckdb::vector<BoundPtr> columns;
      AddWanted(step_, columns);
      for (const int64_t number : {int64_t{0}, int64_t{1}, kNoTime})
        columns.push_back(
            duckdb::make_uniq<duckdb::BoundConstantExpression>(duckdb::Value::BIGINT(number)));
      return Projected(std::move(step), std::move(columns));
    });
    RunPlan(flow_, std::move(plan), [&](Chunk& rows) {
      rows.data[types.size() + kArrival].Sequence(flow_.last_arrival + 1, 1, rows.size());
      flow_.last_arrival += static_cast<int64_t>(rows.size());
      Emit(rows);
    });
  }

 private:
  const PlanStep step_;
};

// Under retractions, an entry is a row's arrival and values, and has its count and what it found.
class Lookup : public StatefulOperator {
 public:
  Lookup(Flow& flow, TableLookup given)
      : StatefulOperator(flow, Joined(given.input_types, given.join.types), Timing::kNone),
        plan_(std::move(given)),
        joined_(flow.context()) {}

  int64_t held_bytes() const override {
    return StatefulOperator::held_bytes() + (held_ ? held_->bytes() : 0);
  }

 private:
  size_t width() const { return plan_.input_types.size(); }

  void Gather(int, Chunk& rows) override {
    if (!plan_.takes_retractions) {
      if (!held_) held_.emplace(flow_, plan_.input_types);
      return held_->Append(rows);
    }
    const RowEncoder encoder(rows);
    const int64_t* arrivals = TrailerOf(rows, kArrival);
    const int64_t* weights = TrailerOf(rows, kWeight);
    std::string key;
    for (size_t row = 0; row < rows.size(); ++row) {
      key = table_;
      AppendFixed(arrivals[row], key);
      encoder.Values(0, width(), row, key);
      rows_.Count(key, key.size(), StampFor(0), weights[row]);
    }
  }

  void EndFlush() override {
    StatefulOperator::EndFlush();
    held_.reset();
  }

  void Flush() override {
    if (held_) return Join(*held_, [this](Chunk& rows) { Emit(rows); });
    const std::span<const StateEntry> changes = rows_.Sorted();
    StateReader reader = flow_.store.Read();
    RowBuilder out = Emitter();
    // A new row's mark is its place among the changes.
    Fragment fresh(flow_, plan_.input_types);
    std::vector<size_t> places;
    for (const StateEntry& change : changes) {
      const std::string_view row = change.key.substr(table_.size());
      if (const auto stored = ValueOf(reader, change.key)) {
        ByteReader in(*stored);
        const int64_t count = in.Zigzag();
        Give(change, count, in.Take(in.remaining()), out);
      } else if (change.count > 0) {
        places.push_back(&change - changes.data());
        fresh.rows()
            .Values(row.substr(kFixedBytes))
            .End(ReadFixed(row), 1, static_cast<int64_t>(places.back()));
      }
    }
    std::vector<std::string> found(changes.size());
    Join(fresh, [&](Chunk& rows) {
      const RowEncoder encoder(rows);
      const int64_t* marks = TrailerOf(rows, kMark);
      for (size_t row = 0; row < rows.size(); ++row) {
        std::string values;
        encoder.Values(width(), types.size(), row, values);
        PutSized(found[marks[row]], values);
      }
    });
    for (const size_t place : places) Give(changes[place], 0, found[place], out);
    out.Flush();
    Write(writes_);
  }

  void Give(const StateEntry& change, int64_t count, std::string_view found, RowBuilder& out) {
    const std::string_view row = change.key.substr(table_.size());
    for (ByteReader in(found); in.remaining() > 0;)
      out.Values(row.substr(kFixedBytes))
          .Values(in.Take(in.Zigzag()))
          .End(ReadFixed(row), change.count);
    if (count + change.count <= 0)
      return writes_.Erase(change.key, change.group_size, change.stamp);
    std::string value;
    PutZigzag(value, count + change.count);
    if (!found.empty())
      writes_.Put(change.key, change.group_size, change.stamp, value.append(found));
  }

  void Narrow(Plan& join, size_t condition, Fragment& rows) {
    const std::optional<ScannedColumn> column = LookedUpColumn(join, plan_.side, condition);
    if (!column) return;
    arrow::ArrayVector keys;
    rows.Visit([&](Chunk& some) {
      Chunk key;
      key.InitializeEmpty({plan_.input_types.back()});
      key.ReferenceColumns(some, {width() - 1});
      keys.push_back(OrThrow(ChunkToArrow(client(), key))->column(0));
    });
    std::shared_ptr<cowl::Scan>& scan = *BoundScanOf(*column->table);
    scan = joined_.Narrow(scan, column->column, OrThrow(arrow::Concatenate(keys)));
  }

  // The result is in the order of the rows' arrivals.
  void Join(Fragment& rows, const std::function<void(Chunk&)>& take) {
    if (rows.empty()) return;
    BoundPlan bound(*flow_.engine, plan_.join.sql);
    PlanPtr plan = bound.Extract(plan_.join.number, [&](PlanPtr join) {
      CheckTypes(plan_.join, *join);
      if (plan_.key_condition) Narrow(*join, *plan_.key_condition, rows);
      RowsOfSide(*join, plan_.side) = rows.Scan();
      duckdb::ColumnBindingReplacer replacer;
      for (size_t i = 0; i < plan_.input.size(); ++i)
        replacer.replacement_bindings.emplace_back(plan_.input[i],
                                                   Binding(Fragment::kRowsTable, i));
      replacer.VisitOperator(*join);
      duckdb::vector<duckdb::BoundOrderByNode> order;
      order.emplace_back(duckdb::OrderType::ASCENDING, duckdb::OrderByNullType::NULLS_LAST,
                         rows.Column(width() + kArrival));
      duckdb::vector<BoundPtr> columns;
      for (size_t i = 0; i < width(); ++i) columns.push_back(rows.Column(i));
      AddWanted(plan_.join, columns);
      for (size_t i = 0; i < kTrailers; ++i) columns.push_back(rows.Column(width() + i));
      return Projected(
          Above(std::move(join), duckdb::make_uniq<duckdb::LogicalOrder>(std::move(order))),
          std::move(columns));
    });
    RunPlan(flow_, std::move(plan), take);
  }

  const TableLookup plan_;
  JoinedTable joined_;
  const std::string table_ = AddTable();
  std::optional<Fragment> held_;
  StateChanges& rows_ = AddChanges();
  StateChanges& writes_ = AddChanges();
};

}  // namespace

std::unique_ptr<Operator> MakeConstantRows(Flow& flow, PlanStep step) {
  return std::make_unique<ConstantRows>(flow, std::move(step));
}

std::unique_ptr<StatefulOperator> MakeLookup(Flow& flow, TableLookup lookup) {
  return std::make_unique<Lookup>(flow, std::move(lookup));
}

PlanPtr& RowsOfSide(Plan& join, size_t side) {
  Plan& rows = *join.children[side];
  const bool is_numbered = rows.type == duckdb::LogicalOperatorType::LOGICAL_WINDOW &&
                           rows.expressions[0]->GetAlias() == "delim_index";
  return is_numbered ? rows.children[0] : join.children[side];
}

// A MARK join is left out, since its result depends on the table's nulls too.
std::optional<ScannedColumn> LookedUpColumn(Plan& join, size_t side, size_t condition) {
  if (join.type != duckdb::LogicalOperatorType::LOGICAL_COMPARISON_JOIN) return std::nullopt;
  const auto& compared = join.Cast<duckdb::LogicalComparisonJoin>();
  const duckdb::JoinCondition& one = compared.conditions.at(condition);
  if (one.comparison != duckdb::ExpressionType::COMPARE_EQUAL ||
      compared.join_type == duckdb::JoinType::MARK)
    return std::nullopt;
  return FindScannedColumn(*join.children[1 - side], side == 0 ? *one.right : *one.left);
}

}  // namespace cowl::incremental
