#include "sql/incremental/operator.h"

#include <duckdb/planner/expression/bound_reference_expression.hpp>

namespace cowl::incremental {

Watermark Watermark::With(const Watermark& other) const {
  if (time == kEnd || other.time == kEnd) return time == kEnd ? other : *this;
  if (is_idle != other.is_idle) return is_idle ? other : *this;
  return {is_idle ? std::max(time, other.time) : std::min(time, other.time), is_idle};
}

void Operator::Follow(Operator& input) {
  input.consumers_.emplace_back(this, inputs_.size());
  Watch(input);
}

void Operator::Emit(Chunk& rows) {
  if (rows.size() == 0) return;
  for (const auto& [consumer, side] : consumers_) consumer->Push(side, rows);
}

Watermark Operator::InputWatermark(const Sources& ignored) const {
  Watermark all{Watermark::kEnd};
  for (const Operator* input : inputs_) all = all.With(input->WatermarkWithout(ignored));
  return all;
}

Watermark Operator::WatermarkWithout(const Sources& ignored) const {
  Watermark watermark = InputWatermark(ignored);
  if (watermark.time > kNoTime + delay && watermark.time != Watermark::kEnd)
    watermark.time -= delay;
  return watermark;
}

Operator::Sources Operator::sources() const {
  Sources all;
  if (inputs_.empty()) all.insert(this);
  for (const Operator* input : inputs_) all.merge(input->sources());
  return all;
}

void StatefulOperator::Push(int side, Chunk& rows) {
  if (held_bytes() > flow_.budget_bytes() && CanFlushBefore(rows)) {
    Flush();
    EndFlush();
  }
  Gather(side, rows);
}

void StatefulOperator::Settle() {
  if (held_bytes() > 0) Flush();
  EndFlush();
  // A later run of a source that has ended may bring more rows.
  if (timing_ != Timing::kNone && Passed() != Watermark::kEnd) ExpireUpTo(Passed());
}

void StatefulOperator::EndFlush() {
  for (StateChanges& changes : changes_) changes.Clear();
}

int64_t StatefulOperator::held_bytes() const {
  int64_t bytes = 0;
  for (const StateChanges& changes : changes_) bytes += changes.bytes();
  return bytes;
}

void StatefulOperator::ExpireOld() {
  if (timing_ == Timing::kNone && flow_.ttl_ms > 0) ExpireUpTo(flow_.now_ms - flow_.ttl_ms);
}

void StatefulOperator::ExpireUpTo(int64_t time) {
  for (const int table : tables_) flow_.store.Expire(table, time);
}

std::string StatefulOperator::AddTable() {
  return StateKey(tables_.emplace_back(flow_.NewTable()));
}

int64_t StatefulOperator::Passed() const {
  return timing_ == Timing::kClock ? flow_.clock : InputWatermark().time;
}

int64_t StatefulOperator::StampFor(int64_t time) const {
  return timing_ == Timing::kNone ? flow_.now_ms : std::max(time, frontier() + 1);
}

void StatefulOperator::Write(StateChanges& changes) {
  ThrowIfError(flow_.store.Write(changes.Sorted()));
  changes.Clear();
}

void StatefulOperator::WriteIfMany(StateChanges& changes) {
  if (changes.bytes() > flow_.budget_bytes() / 3) Write(changes);
}

std::optional<std::string_view> ValueOf(StateReader& reader, std::string_view key) {
  const StateEntry* entry = OrThrow(reader.Find(key, key.size()));
  return entry != nullptr ? std::optional(entry->value) : std::nullopt;
}

std::string InTable(const std::string& table, std::string_view key) {
  return std::string(table).append(key.substr(StateEntry::kTableBytes));
}

BoundPtr Reference(const Type& type, size_t column) {
  return duckdb::make_uniq<duckdb::BoundReferenceExpression>(type, column);
}

}  // namespace cowl::incremental
