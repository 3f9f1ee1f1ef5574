#pragma once

#include "sql/functions/bound_call.h"

namespace cowl {

/// The body of a function that depends on its arguments' types or number. A rule may convert the
/// arguments, and add constants to them.
std::string ApplyRule(std::string_view rule, BoundCall& call);

/// Those for numbers and times.
std::string AddRule(BoundCall& call);
std::string SubtractRule(BoundCall& call);
std::string MultiplyRule(BoundCall& call);
std::string DivideRule(BoundCall& call);
std::string RemainderRule(BoundCall& call);
std::string QuotientRule(BoundCall& call);
std::string CheckedRule(BoundCall& call);
std::string ShiftRule(BoundCall& call);
std::string RoundRule(BoundCall& call);
std::string WholeRule(BoundCall& call);
std::string SumRule(BoundCall& call);
std::string AverageRule(BoundCall& call);
std::string VarianceRule(BoundCall& call);
std::string TimestampAddRule(BoundCall& call);

}  // namespace cowl
