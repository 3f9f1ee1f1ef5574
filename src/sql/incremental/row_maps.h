#pragma once

#include "sql/incremental/operator.h"

// The operators that keep nothing. Their expressions refer to their input's columns by place.
namespace cowl::incremental {

/// Makes each result row of one input row. Any thread may map rows, with a client of its own.
class RowMap : public Operator {
 public:
  using Take = std::function<void(Chunk&)>;
  using Operator::Operator;

  void Push(int, Chunk& rows) final {
    Map(client(), rows, [this](Chunk& mapped) { Emit(mapped); });
  }
  virtual void Map(duckdb::ClientContext& client, Chunk& rows, const Take& take) const = 0;
  virtual bool CanFail() const { return false; }
};

Types TypesOf(const duckdb::vector<BoundPtr>& expressions);

std::unique_ptr<Operator> MakeProjection(Flow& flow, duckdb::vector<BoundPtr> expressions);
/// With `keeps_failed`, a row that fails stays with the weight 0.
std::unique_ptr<Operator> MakeFilter(Flow& flow, Types types, BoundPtr condition,
                                     bool keeps_failed);
/// Replaces the last `lists` columns by their items, side by side.
std::unique_ptr<Operator> MakeUnnest(Flow& flow, Types types, size_t lists);
/// Passes on the rows of all its inputs.
std::unique_ptr<Operator> MakeUnion(Flow& flow, Types types);

/// Makes each row's mark that of the operator which it comes to, and drops the rows whose time is
/// not past it.
class LateFilter : public Operator {
 public:
  /// With no column, it drops none.
  LateFilter(Flow& flow, Types values, std::optional<size_t> time_column)
      : Operator(flow, std::move(values)), time_column_(time_column) {}

  void Push(int side, Chunk& rows) override;

  /// Its frontier is the least mark.
  const StatefulOperator* closer = nullptr;
  /// The other side of a join, whose watermark counts too; or null.
  const Operator* partner = nullptr;

 private:
  void Count(int64_t arrival, bool is_late);

  const std::optional<size_t> time_column_;
  /// A row may be in several windows, and is late only if it is for all of them.
  int64_t last_arrival_ = 0;
  bool is_last_counted_ = false;
};

}  // namespace cowl::incremental
