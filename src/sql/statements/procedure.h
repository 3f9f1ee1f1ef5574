#pragma once

#include "sql/statements/workspace.h"

// Hudi's procedures, for Spark's CALL.
namespace cowl {

struct ProcedureCall {
  std::string Get(const char* name) const { return GetOr(arguments, name); }
  bool IsOn(const char* name) const;

  /// Prints a query of the rows, which it calls `listed`, cut down by the arguments `filter` and
  /// `limit`. In the query, `:name` is an argument as a literal, which is empty if it is not given.
  Status Show(const Result<BatchPtr>& rows, std::string_view query) const;

  Workspace& workspace;
  const Table& table;
  /// With the defaults, by lower-case name.
  const Properties& arguments;
};

struct Procedure {
  std::string_view name;
  /// In Hudi's order, separated by spaces. Each is a name, which may go on with `=default`, or with
  /// `>key` for the Hudi option that it stands for. One that Cowl lacks begins with `!`, and one
  /// that is required ends with it. Every procedure also takes `path` in place of `table`.
  std::string_view parameters;
  std::function<Status(const ProcedureCall&)> run;
};

/// Those that look after a table, and those that only show something of it.
std::vector<Procedure> ServiceProcedures();
std::vector<Procedure> ShowingProcedures();

/// Queries of ListInstants that both kinds use.
extern const char* const kCompactionsQuery;
extern const char* const kClusteringsQuery;

}  // namespace cowl
