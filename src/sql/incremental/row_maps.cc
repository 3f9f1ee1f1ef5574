#include "sql/incremental/row_maps.h"

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>

namespace cowl::incremental {
namespace {

// The same rows, with other values in one of the last columns.
void WithTrailer(Chunk& rows, Trailer trailer, const std::function<int64_t(size_t)>& value,
                 Chunk& out) {
  duckdb::Vector numbers(Type::BIGINT, rows.size());
  for (size_t row = 0; row < rows.size(); ++row)
    duckdb::FlatVector::GetData<int64_t>(numbers)[row] = value(row);
  out.InitializeEmpty(rows.GetTypes());
  out.Reference(rows);
  out.data[WidthOf(rows) + trailer].Reference(numbers);
}

// The rows of `own` come with their own sources' watermark, which the others may hold back.
int64_t CapOfMarks(const Operator& own, const Operator& whole) {
  const Watermark others = whole.WatermarkWithout(own.sources());
  return others.is_idle ? Watermark::kEnd : others.time;
}

class ProjectionMap : public RowMap {
 public:
  ProjectionMap(Flow& flow, duckdb::vector<BoundPtr> expressions)
      : RowMap(flow, TypesOf(expressions)), expressions_(std::move(expressions)) {}

  void Map(duckdb::ClientContext& client, Chunk& rows, const Take& take) const override {
    Chunk out;
    out.InitializeEmpty(WithTrailers(types));
    for (size_t i = 0; i < types.size(); ++i) {
      const duckdb::Expression& expression = *expressions_[i];
      if (expression.GetExpressionClass() == duckdb::ExpressionClass::BOUND_REF) {
        out.data[i].Reference(rows.data[expression.Cast<duckdb::BoundReferenceExpression>().index]);
        continue;
      }
      duckdb::Vector values(types[i]);
      duckdb::ExpressionExecutor(client, expression).ExecuteExpression(rows, values);
      out.data[i].Reference(values);
    }
    for (size_t i = 0; i < kTrailers; ++i)
      out.data[types.size() + i].Reference(rows.data[WidthOf(rows) + i]);
    out.SetCardinality(rows);
    take(out);
  }

  bool CanFail() const override {
    return std::ranges::any_of(expressions_, [](const BoundPtr& one) { return one->CanThrow(); });
  }

 private:
  const duckdb::vector<BoundPtr> expressions_;
};

class FilterMap : public RowMap {
 public:
  FilterMap(Flow& flow, Types values, BoundPtr condition, bool keeps_failed)
      : RowMap(flow, std::move(values)),
        condition_(std::move(condition)),
        keeps_failed_(keeps_failed) {}

  void Map(duckdb::ClientContext& client, Chunk& rows, const Take& take) const override {
    duckdb::SelectionVector passed(rows.size());
    const size_t count =
        duckdb::ExpressionExecutor(client, *condition_).SelectExpression(rows, passed);
    Chunk out;
    if (keeps_failed_ && count < rows.size()) {
      const int64_t* given = TrailerOf(rows, kWeight);
      std::vector<int64_t> weights(rows.size());
      for (size_t row = 0; row < rows.size(); ++row)
        weights[row] = std::min<int64_t>(given[row], 0);
      for (size_t i = 0; i < count; ++i) weights[passed.get_index(i)] = given[passed.get_index(i)];
      WithTrailer(rows, kWeight, [&](size_t row) { return weights[row]; }, out);
    } else {
      Select(rows, passed, count, out);
    }
    if (out.size() > 0) take(out);
  }

  bool CanFail() const override { return condition_->CanThrow(); }

 private:
  const BoundPtr condition_;
  const bool keeps_failed_;
};

class UnnestMap : public RowMap {
 public:
  UnnestMap(Flow& flow, Types values, size_t lists)
      : RowMap(flow, std::move(values)), first_list_(types.size() - lists) {}

  void Map(duckdb::ClientContext&, Chunk& rows, const Take& take) const override {
    std::vector<duckdb::UnifiedVectorFormat> lists(types.size() - first_list_);
    for (size_t i = 0; i < lists.size(); ++i)
      rows.data[first_list_ + i].ToUnifiedFormat(rows.size(), lists[i]);
    std::vector<std::pair<size_t, size_t>> items;
    for (size_t row = 0; row < rows.size(); ++row) {
      size_t length = 0;
      for (const auto& list : lists) length = std::max<size_t>(length, ListAt(list, row).length);
      for (size_t item = 0; item < length; ++item) {
        items.emplace_back(row, item);
        if (items.size() == STANDARD_VECTOR_SIZE) Give(rows, lists, items, take);
      }
    }
    if (!items.empty()) Give(rows, lists, items, take);
  }

 private:
  static duckdb::list_entry_t ListAt(const duckdb::UnifiedVectorFormat& lists, size_t row) {
    const size_t place = lists.sel->get_index(row);
    return lists.validity.RowIsValid(place)
               ? duckdb::UnifiedVectorFormat::GetData<duckdb::list_entry_t>(lists)[place]
               : duckdb::list_entry_t(0, 0);
  }

  void Give(Chunk& rows, const std::vector<duckdb::UnifiedVectorFormat>& lists,
            std::vector<std::pair<size_t, size_t>>& items, const Take& take) const {
    duckdb::SelectionVector origins(items.size());
    for (size_t i = 0; i < items.size(); ++i) origins.set_index(i, items[i].first);
    Chunk out;
    out.InitializeEmpty(WithTrailers(types));
    for (size_t column = 0; column < out.ColumnCount(); ++column) {
      if (column < first_list_ || column >= types.size()) {
        out.data[column].Slice(rows.data[column], origins, items.size());
      } else {
        PickItems(rows.data[column], lists[column - first_list_], items, out.data[column]);
      }
    }
    out.SetCardinality(items.size());
    items.clear();
    take(out);
  }

  // A list that is shorter than its neighbours gives nulls.
  static void PickItems(duckdb::Vector& values, const duckdb::UnifiedVectorFormat& lists,
                        std::span<const std::pair<size_t, size_t>> items, duckdb::Vector& out) {
    duckdb::SelectionVector picked(items.size());
    std::vector<size_t> absent;
    for (size_t i = 0; i < items.size(); ++i) {
      const duckdb::list_entry_t list = ListAt(lists, items[i].first);
      const bool is_there = items[i].second < list.length;
      picked.set_index(i, is_there ? list.offset + items[i].second : 0);
      if (!is_there) absent.push_back(i);
    }
    if (absent.size() == items.size()) return out.Reference(duckdb::Value(out.GetType()));
    out.Slice(duckdb::ListVector::GetEntry(values), picked, items.size());
    if (absent.empty()) return;
    duckdb::Vector copy(out.GetType());
    duckdb::VectorOperations::Copy(out, copy, items.size(), 0, 0);
    for (const size_t row : absent) duckdb::FlatVector::SetNull(copy, row, true);
    out.Reference(copy);
  }

  const size_t first_list_;
};

class UnionOfStreams : public Operator {
 public:
  using Operator::Operator;

  void Push(int side, Chunk& rows) override {
    const int64_t cap = CapOfMarks(*inputs_[side], *this);
    const int64_t* marks = TrailerOf(rows, kMark);
    Chunk out;
    WithTrailer(rows, kMark, [&](size_t row) { return std::min(marks[row], cap); }, out);
    Emit(out);
  }
};

}  // namespace

Types TypesOf(const duckdb::vector<BoundPtr>& expressions) {
  Types types;
  for (const BoundPtr& expression : expressions) types.push_back(expression->return_type);
  return types;
}

std::unique_ptr<Operator> MakeProjection(Flow& flow, duckdb::vector<BoundPtr> expressions) {
  return std::make_unique<ProjectionMap>(flow, std::move(expressions));
}

std::unique_ptr<Operator> MakeFilter(Flow& flow, Types types, BoundPtr condition,
                                     bool keeps_failed) {
  return std::make_unique<FilterMap>(flow, std::move(types), std::move(condition), keeps_failed);
}

std::unique_ptr<Operator> MakeUnnest(Flow& flow, Types types, size_t lists) {
  return std::make_unique<UnnestMap>(flow, std::move(types), lists);
}

std::unique_ptr<Operator> MakeUnion(Flow& flow, Types types) {
  return std::make_unique<UnionOfStreams>(flow, std::move(types));
}

void LateFilter::Push(int, Chunk& rows) {
  const int64_t cap = partner != nullptr ? CapOfMarks(*this, *partner) : Watermark::kEnd;
  const int64_t least = closer->frontier();
  const int64_t* given = TrailerOf(rows, kMark);
  Chunk marked;
  WithTrailer(
      rows, kMark, [&](size_t row) { return std::max(std::min(given[row], cap), least); }, marked);
  if (!time_column_) return Emit(marked);
  const int64_t* times = NumbersOf(marked, *time_column_);
  const duckdb::ValidityMask& has_time = duckdb::FlatVector::Validity(marked.data[*time_column_]);
  const int64_t* marks = TrailerOf(marked, kMark);
  const int64_t* arrivals = TrailerOf(marked, kArrival);
  duckdb::SelectionVector kept(rows.size());
  size_t count = 0;
  for (size_t row = 0; row < rows.size(); ++row) {
    const bool is_late = !has_time.RowIsValid(row) || times[row] <= marks[row];
    Count(arrivals[row], is_late);
    if (!is_late) kept.set_index(count++, row);
  }
  Chunk out;
  Select(marked, kept, count, out);
  Emit(out);
}

void LateFilter::Count(int64_t arrival, bool is_late) {
  const bool is_new = std::exchange(last_arrival_, arrival) != arrival;
  const bool was_counted = !is_new && is_last_counted_;
  is_last_counted_ = is_late && (is_new || was_counted);
  flow_.late_rows += int{is_last_counted_} - int{was_counted};
}

}  // namespace cowl::incremental
