#pragma once

#include <duckdb.hpp>

namespace cowl {

using BoundPtr = duckdb::unique_ptr<duckdb::Expression>;

/// A function of `inputs` whose value is `expression`, which refers to them by position. Each input
/// is evaluated once, as a whole column, and the optimizer leaves the expression alone.
BoundPtr Isolated(const std::string& name, BoundPtr expression, duckdb::vector<BoundPtr> inputs);

/// Moves a part of an expression to the end of `inputs`, and leaves a reference to it.
void MoveToInputs(BoundPtr& part, duckdb::vector<BoundPtr>& inputs);

}  // namespace cowl
