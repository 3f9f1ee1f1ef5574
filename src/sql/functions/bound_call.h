#pragma once

#include "sql/dialect/engine_functions.h"
#include "sql/engine/isolation.h"

namespace cowl {

/// A call of one of an engine's functions, whose arguments DuckDB has bound. Its methods throw, as
/// DuckDB's binder does.
struct BoundCall {
  using Type = duckdb::LogicalType;

  /// Chooses the form that fits, converts the arguments to it, and expands its body.
  BoundPtr Resolve();

  bool is_flink() const { return dialect == Dialect::kFlink; }
  size_t size() const { return arguments.size(); }
  const Type& type(size_t argument) const { return arguments[argument]->return_type; }
  /// The argument's value, if it is the same for every row and every run.
  std::optional<duckdb::Value> Constant(size_t argument) const;

  /// Casts an argument as the engine does where a script has no CAST.
  void Convert(size_t argument, const Type& to);
  /// Converts these arguments to the type that they have in common, and returns it.
  Type Unify(const std::vector<size_t>& which);

  /// Says that the function cannot take these arguments.
  [[noreturn]] void Refuse(std::string_view remedy = "") const;

  duckdb::ClientContext& client;
  Dialect dialect;
  std::string name;
  duckdb::vector<BoundPtr> arguments;
};

/// Binds SQL that is written as an EngineFunction's body of Flink's. It throws.
BoundPtr BindBody(duckdb::ClientContext& client, std::string_view body,
                  duckdb::vector<BoundPtr> arguments);

}  // namespace cowl
