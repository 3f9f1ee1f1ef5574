#include "sql/incremental/input_rows.h"

#include <arrow/type.h>
#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/planner/expression/bound_operator_expression.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>

#include "base/columns.h"

namespace cowl::incremental {

std::vector<int64_t> TimesOfDeletes(duckdb::ClientContext& client, const duckdb::Expression& time,
                                    Chunk& rows) {
  duckdb::BoundOperatorExpression tried(duckdb::ExpressionType::OPERATOR_TRY, Type::BIGINT);
  tried.children.push_back(time.Copy());
  duckdb::Vector values(Type::BIGINT);
  duckdb::ExpressionExecutor(client, tried).ExecuteExpression(rows, values);
  values.Flatten(rows.size());
  std::vector<int64_t> times(rows.size(), kNoTime);
  for (size_t row = 0; row < rows.size(); ++row) {
    if (!duckdb::FlatVector::IsNull(values, row))
      times[row] = duckdb::FlatVector::GetData<int64_t>(values)[row];
  }
  return times;
}

InputRows::InputRows(Flow& flow, Types columns, SourceTraits given)
    : StatefulOperator(flow, std::move(columns), Timing::kNone),
      traits(std::move(given)),
      has_key(!traits.key.empty() || traits.is_unordered) {
  if (!traits.has_changes) return;
  for (const std::string& name : traits.identity.empty() ? traits.key : traits.identity)
    identity.push_back(FindField(traits.schema->fields(), name));
  // A database's snapshots and comparisons go by its key's values.
  if (traits.is_log) needed.insert(identity.begin(), identity.end());
}

Types InputRows::NeededTypes() const {
  Types some;
  for (const int column : needed) some.push_back(types[column]);
  return some;
}

std::set<int> InputRows::TimeColumns() const {
  std::set<int> columns;
  if (!watermark_expression) return columns;
  duckdb::ExpressionIterator::VisitExpression<duckdb::BoundReferenceExpression>(
      *watermark_expression, [&](const duckdb::BoundReferenceExpression& column) {
        if (column.index < types.size()) columns.insert(static_cast<int>(column.index));
      });
  return columns;
}

void InputRows::Widen(Chunk& rows, Chunk& out) const {
  out.InitializeEmpty(WithTrailers(types));
  size_t next = 0;
  for (int column = 0; column < out.ColumnCount(); ++column) {
    if (column >= types.size() || needed.contains(column)) {
      out.data[column].Reference(rows.data[next++]);
    } else {
      out.data[column].Reference(duckdb::Value(types[column]));
    }
  }
  out.SetCardinality(rows);
}

RowBuilder InputRows::WideEmitter(const std::function<void(Chunk&)>& emit) const {
  return {NeededTypes(), [this, emit](Chunk& rows) {
            Chunk wide;
            Widen(rows, wide);
            emit(wide);
          }};
}

std::string InputRows::KeyOf(std::string_view identity) const {
  return (table_ + static_cast<char>(identity.size())).append(identity);
}

void InputRows::Take(Chunk& held) {
  const size_t width = needed.size();
  const int64_t* times = NumbersOf(held, width + kHeldTime);
  Chunk rows;
  rows.InitializeEmpty(WithTrailers(NeededTypes()));
  for (size_t i = 0; i < width; ++i) rows.data[i].Reference(held.data[i]);
  duckdb::Vector arrivals(Type::BIGINT);
  auto* arrival = duckdb::FlatVector::GetData<int64_t>(arrivals);
  for (size_t row = 0; row < held.size(); ++row) arrival[row] = Arrive(times[row]);
  rows.data[width + kArrival].Reference(arrivals);
  rows.data[width + kWeight].Reference(duckdb::Value::BIGINT(1));
  rows.data[width + kMark].Reference(held.data[width + kHeldMark]);
  rows.SetCardinality(held);
  const int64_t* marks = NumbersOf(held, width + kHeldMark);
  last_mark = marks[held.size() - 1];
  if (!traits.has_changes) {
    Chunk wide;
    Widen(rows, wide);
    Emit(wide);
    if (versions != nullptr) versions->Push(0, wide);
    return;
  }
  const RowEncoder encoder(rows);
  const int64_t* kinds = NumbersOf(held, width + kHeldKind);
  duckdb::Vector& identities = held.data[width + kHeldIdentity];
  identities.Flatten(held.size());
  const auto is_retraction = [](int64_t kind) { return IsRetraction(static_cast<RowKind>(kind)); };
  std::vector<int64_t> own_times;
  if (version_time && std::any_of(kinds, kinds + held.size(), is_retraction)) {
    Chunk wide;
    Widen(rows, wide);
    own_times = TimesOfDeletes(client(), *version_time, wide);
  }
  for (size_t row = 0; row < held.size(); ++row) {
    const duckdb::string_t& bytes = duckdb::FlatVector::GetData<duckdb::string_t>(identities)[row];
    std::string key = KeyOf({bytes.GetData(), bytes.GetSize()});
    auto found = places_.find(key);
    if (found == places_.end())
      found = places_.emplace(keys_.emplace_back(std::move(key)), places_.size()).first;
    Change& change =
        changes_.emplace_back(found->second, static_cast<RowKind>(kinds[row]), marks[row],
                              own_times.empty() ? kNoTime : own_times[row]);
    AppendFixed(arrival[row], change.row);
    if (!IsRetraction(change.kind)) encoder.Values(0, width, row, change.row);
    change_bytes_ += std::ssize(change.row) + static_cast<int64_t>(3 * sizeof(Change));
  }
}

void InputRows::Flush() {
  const std::vector<std::string_view> keys(keys_.begin(), keys_.end());
  const std::vector<uint32_t> order = OrderOfKeys(keys);
  std::vector<std::string> values(keys.size());
  std::vector<bool> is_stored(keys.size());
  StateReader reader = flow_.store.Read();
  for (const uint32_t place : order) {
    values[place] = ValueOf(reader, keys[place]).value_or("");
    is_stored[place] = !values[place].empty();
  }
  RowBuilder out = WideEmitter([this](Chunk& rows) { Emit(rows); });
  RowBuilder new_versions = WideEmitter([this](Chunk& rows) { versions->Push(0, rows); });
  for (size_t i = 0; i < changes_.size(); ++i) {
    const Change& change = changes_[i];
    const bool is_replaced = has_key && change.kind == RowKind::kBefore &&
                             i + 1 < changes_.size() && changes_[i + 1].identity == change.identity;
    if (!is_replaced) Apply(change, values[change.identity], out, new_versions);
  }
  out.Flush();
  new_versions.Flush();
  for (const uint32_t place : order) {
    if (!values[place].empty()) {
      writes_.Put(keys[place], keys[place].size(), StampFor(0), values[place]);
    } else if (is_stored[place]) {
      writes_.Erase(keys[place], keys[place].size(), StampFor(0));
    }
  }
  Write(writes_);
}

void InputRows::Apply(const Change& change, std::string& value, RowBuilder& out,
                      RowBuilder& new_versions) {
  const bool adds = !IsRetraction(change.kind);
  const std::string_view values = std::string_view(change.row).substr(kFixedBytes);
  if (!value.empty() && (has_key || !adds)) {
    ByteReader in(value);
    const std::string_view old = in.Take(in.Zigzag());
    if (adds && old.substr(kFixedBytes) == values) return;
    out.Values(old.substr(kFixedBytes)).End(ReadFixed(old), -1, change.mark);
    if (!adds && versions != nullptr) {
      const int64_t last = change.time > change.mark ? change.time - 1 : change.mark;
      new_versions.Values(old.substr(kFixedBytes)).End(ReadFixed(change.row), -1, last);
    }
    value.erase(0, value.size() - in.remaining());
  } else if (!adds && !has_key) {
    flow_.context().Notice(traits.name +
                           " has retracted a row that it had not given; declare its PRIMARY KEY");
  }
  if (!adds) return;
  out.Values(values).End(ReadFixed(change.row), 1, change.mark);
  if (versions != nullptr) new_versions.Values(values).End(ReadFixed(change.row), 1, change.mark);
  PutSized(value, change.row);
}

void InputRows::EndFlush() {
  StatefulOperator::EndFlush();
  places_ = {};
  keys_ = {};
  changes_ = std::vector<Change>();
  change_bytes_ = 0;
}

void InputRows::Truncate() {
  Settle();
  RowBuilder out = WideEmitter([this](Chunk& rows) { Emit(rows); });
  RowBuilder new_versions = WideEmitter([this](Chunk& rows) { versions->Push(0, rows); });
  StateReader reader = flow_.store.Read();
  ThrowIfError(reader.SeekRange(table_));
  while (const StateEntry* entry = NextOf(reader)) {
    Change change{0, RowKind::kDelete, watermark.time};
    AppendFixed(Arrive(0), change.row);
    for (std::string value(entry->value); !value.empty();) Apply(change, value, out, new_versions);
    writes_.Erase(entry->key, entry->group_size, StampFor(0));
    WriteIfMany(writes_);
  }
  out.Flush();
  new_versions.Flush();
  Write(writes_);
}

}  // namespace cowl::incremental
