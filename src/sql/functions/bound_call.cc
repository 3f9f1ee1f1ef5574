#include "sql/functions/bound_call.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/expression_binder.hpp>
#include <duckdb/planner/expression_iterator.hpp>

#include "sql/engine/engine.h"
#include "sql/functions/rules.h"
#include "sql/functions/typing.h"

namespace cowl {
namespace {

using duckdb::ExpressionClass;
using duckdb::LogicalType;
using duckdb::LogicalTypeId;

// A body is bound with columns of this table in place of the arguments.
constexpr duckdb::idx_t kArgumentTable = duckdb::DConstants::INVALID_INDEX - 1;

class BodyBinder : public duckdb::ExpressionBinder {
 public:
  BodyBinder(duckdb::Binder& binder, const duckdb::vector<BoundPtr>& arguments)
      : ExpressionBinder(binder, binder.context), arguments_(arguments) {}

  duckdb::BindResult BindExpression(duckdb::unique_ptr<duckdb::ParsedExpression>& parsed,
                                    duckdb::idx_t depth, bool is_root) override {
    size_t number = 0;
    std::string_view name;
    if (parsed->GetExpressionClass() == ExpressionClass::COLUMN_REF)
      name = parsed->Cast<duckdb::ColumnRefExpression>().GetColumnName();
    if (!absl::ConsumePrefix(&name, "_") || !absl::SimpleAtoi(name, &number))
      return ExpressionBinder::BindExpression(parsed, depth, is_root);
    const duckdb::Expression& argument = *arguments_.at(number - 1);
    if (argument.GetExpressionClass() == ExpressionClass::BOUND_CONSTANT)
      return duckdb::BindResult(argument.Copy());
    return duckdb::BindResult(duckdb::make_uniq<duckdb::BoundColumnRefExpression>(
        argument.return_type, duckdb::ColumnBinding(kArgumentTable, number - 1)));
  }

 private:
  const duckdb::vector<BoundPtr>& arguments_;
};

// `$2` becomes the column `_2`, and `$2*` a list of them.
std::string WithArgumentNames(std::string_view body, size_t count) {
  std::string sql;
  for (size_t i = 0; i < body.size(); ++i) {
    const bool is_all = body.substr(i).starts_with("$*");
    const bool is_rest = body[i] == '$' && body.substr(i + 2).starts_with('*');
    if (!is_all && !is_rest) {
      sql.push_back(body[i] == '$' ? '_' : body[i]);
      continue;
    }
    const size_t first = is_all ? 1 : body[i + 1] - '0';
    for (size_t n = first; n <= count; ++n) absl::StrAppend(&sql, n > first ? ", _" : "_", n);
    i += is_all ? 1 : 2;
  }
  return sql;
}

// Whether repeating it costs about what referring to its value would.
bool IsCheap(const duckdb::Expression& expression, int& budget) {
  bool is_cheap = --budget >= 0 &&
                  expression.GetExpressionClass() != ExpressionClass::BOUND_SUBQUERY &&
                  expression.GetExpressionClass() != ExpressionClass::BOUND_FUNCTION;
  duckdb::ExpressionIterator::EnumerateChildren(expression, [&](const duckdb::Expression& child) {
    is_cheap = is_cheap && IsCheap(child, budget);
  });
  return is_cheap;
}

// What only the query around an expression can evaluate becomes one of its inputs.
void MoveLeavesOut(BoundPtr& expression, duckdb::vector<BoundPtr>& inputs) {
  using enum ExpressionClass;
  const ExpressionClass kind = expression->GetExpressionClass();
  // A query that keeps state must see its marks, and each call of now().
  const auto is_watched = [&] {
    const duckdb::ScalarFunction& function =
        expression->Cast<duckdb::BoundFunctionExpression>().function;
    return function.name == kMarkFunction ||
           function.GetStability() == duckdb::FunctionStability::CONSISTENT_WITHIN_QUERY;
  };
  if ((kind == BOUND_FUNCTION && is_watched()) || kind == BOUND_COLUMN_REF ||
      kind == BOUND_LAMBDA_REF || kind == BOUND_REF || kind == BOUND_SUBQUERY ||
      expression->GetExpressionType() == duckdb::ExpressionType::OPERATOR_TRY)
    return MoveToInputs(expression, inputs);
  duckdb::ExpressionIterator::EnumerateChildren(
      *expression, [&](BoundPtr& child) { MoveLeavesOut(child, inputs); });
}

// Puts the arguments in the body's place for them, so that each is evaluated once.
BoundPtr Substitute(BoundPtr body, duckdb::vector<BoundPtr> arguments, const std::string& name) {
  std::vector<std::vector<BoundPtr*>> uses(arguments.size());
  duckdb::ExpressionIterator::VisitExpressionClassMutable(
      body, ExpressionClass::BOUND_COLUMN_REF, [&](BoundPtr& column) {
        uses[column->Cast<duckdb::BoundColumnRefExpression>().binding.column_index].push_back(
            &column);
      });
  std::vector<bool> is_shared(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    int budget = 3;
    is_shared[i] = uses[i].size() > 1 && !IsCheap(*arguments[i], budget);
  }
  const bool isolates = std::ranges::count(is_shared, true) > 0;
  duckdb::vector<BoundPtr> inputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (uses[i].empty()) continue;
    if (is_shared[i]) {
      MoveToInputs(arguments[i], inputs);
    } else if (isolates) {
      MoveLeavesOut(arguments[i], inputs);
    }
    for (BoundPtr* use : uses[i])
      *use = use == uses[i].back() ? std::move(arguments[i]) : arguments[i]->Copy();
  }
  return isolates ? Isolated(name, std::move(body), std::move(inputs)) : std::move(body);
}

BoundPtr ExpandBody(const BoundCall& call, std::string_view body,
                    duckdb::vector<BoundPtr> arguments) {
  for (BoundPtr& argument : arguments) {
    duckdb::Value value;
    if (argument->GetExpressionClass() != ExpressionClass::BOUND_CONSTANT &&
        argument->IsFoldable() && argument->IsConsistent() &&
        duckdb::ExpressionExecutor::TryEvaluateScalar(call.client, *argument, value))
      argument = duckdb::make_uniq<duckdb::BoundConstantExpression>(std::move(value));
  }
  auto parsed = duckdb::Parser::ParseExpressionList(
      WithArgumentNames(SpellBody(body, call.dialect, call.name), arguments.size()));
  const auto binder = duckdb::Binder::CreateBinder(call.client);
  binder->SetCanContainNulls(true);
  BoundPtr bound = BodyBinder(*binder, arguments).Bind(parsed[0]);
  return Substitute(std::move(bound), std::move(arguments), call.name);
}

// The type that an argument has once it is converted to the letter's; unset if it cannot be.
std::optional<LogicalType> Fit(char letter, const LogicalType& type, bool null_fits_all) {
  using enum Family;
  const Family family = FamilyOf(type);
  const auto converts = [&](const LogicalType& to, std::initializer_list<Family> from) {
    return family == kNull || std::ranges::count(from, family) > 0 ? std::optional(to)
                                                                   : std::nullopt;
  };
  const auto is = [&](Family wanted, const LogicalType& of_null) -> std::optional<LogicalType> {
    if (family == wanted) return type;
    return family == kNull && null_fits_all ? std::optional(of_null) : std::nullopt;
  };
  const LogicalType null = LogicalType::SQLNULL;
  switch (letter) {
    case 's':
      return type.IsNested() || family == kInterval
                 ? std::nullopt
                 : std::optional<LogicalType>(LogicalType::VARCHAR);
    case 'B':
      return converts(LogicalType::BLOB, {kText, kBytes});
    case 'z':
      return converts(LogicalType::BOOLEAN, {kBoolean, kText});
    case 'i':
    case 'l':
    case 'd':
      return converts(letter == 'i'   ? LogicalType::INTEGER
                      : letter == 'l' ? LogicalType::BIGINT
                                      : LogicalType::DOUBLE,
                      {kInteger, kDecimal, kReal, kText});
    case 'n':
      return type.IsNumeric() ? std::optional(type) : converts(LogicalType::DOUBLE, {kText});
    case 'D':
    case 'T':
    case 'W':
      return converts(letter == 'D'   ? LogicalType::DATE
                      : letter == 'T' ? LogicalType::TIMESTAMP_TZ
                                      : LogicalType::TIMESTAMP,
                      {kDate, kInstant, kWallTime, kText});
    case 'S':
      return is(kText, LogicalType::VARCHAR);
    case 'b':
      return is(kBytes, LogicalType::BLOB);
    case 'I':
      return is(kInteger, LogicalType::INTEGER);
    case 'N':
      return is(kDecimal, LogicalType::DECIMAL(10, 0));
    case 'E':
      return is(kDate, LogicalType::DATE);
    case 'U':
      return is(kInstant, LogicalType::TIMESTAMP_TZ);
    case 'V':
      return is(kWallTime, LogicalType::TIMESTAMP);
    case 'H':
      return is(kTimeOfDay, LogicalType::TIME);
    case 'v':
      return is(kInterval, LogicalType::INTERVAL);
    case 'a':
    case 'A':
      return is(kArray, LogicalType::LIST(null));
    case 'm':
      return is(kMap, LogicalType::MAP(null, null));
    case 'r':
      return family == kStruct ? std::optional(type) : std::nullopt;
    default:
      return type;
  }
}

void ConvertTo(const EngineFunction& form, BoundCall& call) {
  std::vector<size_t> common;
  std::optional<LogicalType> item = LogicalType::SQLNULL;
  for (size_t i = 0; i < call.size(); ++i) {
    const char letter = form.LetterOf(i);
    // Spark reads a text's offset, and moves it to the session's zone.
    if (letter == 'W' && !call.is_flink() && FamilyOf(call.type(i)) == Family::kText)
      call.Convert(i, LogicalType::TIMESTAMP_TZ);
    call.Convert(i, *Fit(letter, call.type(i), /*null_fits_all=*/true));
    if (letter == 'c') common.push_back(i);
    if (letter == 'A' || letter == 'e') {
      item = CommonType(*item, letter == 'A' ? ItemOf(call.type(i)) : call.type(i), call.dialect);
      if (!item) call.Refuse();
    }
  }
  call.Unify(common);
  for (size_t i = 0; i < call.size(); ++i) {
    if (form.LetterOf(i) == 'A') call.Convert(i, LogicalType::LIST(*item));
    if (form.LetterOf(i) == 'e') call.Convert(i, *item);
  }
}

const EngineFunction& ChooseForm(const BoundCall& call) {
  // A bare NULL takes the form that the other arguments choose, or else the first.
  for (const bool null_fits_all : {false, true}) {
    for (const EngineFunction* form : FormsOf(call.dialect, call.name)) {
      bool fits = form->kind <= EngineFunction::kGenerator && form->Takes(call.size());
      for (size_t i = 0; fits && i < call.size(); ++i)
        fits = Fit(form->LetterOf(i), call.type(i), null_fits_all).has_value();
      if (fits) return *form;
    }
  }
  call.Refuse();
}

}  // namespace

BoundPtr BindBody(duckdb::ClientContext& client, std::string_view body,
                  duckdb::vector<BoundPtr> arguments) {
  return ExpandBody({client, Dialect::kFlink, "body"}, body, std::move(arguments));
}

std::optional<duckdb::Value> BoundCall::Constant(size_t argument) const {
  const duckdb::Expression& given = *arguments[argument];
  if (!given.IsFoldable() || !given.IsConsistent()) return std::nullopt;
  return duckdb::ExpressionExecutor::EvaluateScalar(client, given);
}

void BoundCall::Refuse(std::string_view remedy) const {
  std::string types;
  for (const BoundPtr& argument : arguments)
    absl::StrAppend(&types, types.empty() ? "" : ", ", ShownType(argument->return_type));
  throw duckdb::BinderException(
      "%s", absl::StrCat(absl::StripPrefix(name, "_"), " cannot take (", types, ") in ",
                         is_flink() ? "Flink" : "Spark", "'s dialect", remedy.empty() ? "" : "; ",
                         remedy));
}

void BoundCall::Convert(size_t argument, const Type& to) {
  if (type(argument) == to) return;
  const std::string body = CastSql("$1", type(argument), to, {dialect});
  duckdb::vector<BoundPtr> one;
  one.push_back(std::move(arguments[argument]));
  arguments[argument] = ExpandBody(*this, body, std::move(one));
  // A type that holds NULL's own has no name in SQL.
  arguments[argument] =
      duckdb::BoundCastExpression::AddCastToType(client, std::move(arguments[argument]), to);
}

LogicalType BoundCall::Unify(const std::vector<size_t>& which) {
  // Spark looks at texts first, since each other type has one in common with them.
  const bool has_text = std::ranges::any_of(
      which, [&](size_t argument) { return FamilyOf(type(argument)) == Family::kText; });
  std::optional<Type> common = has_text ? Type::VARCHAR : Type::SQLNULL;
  for (const size_t argument : which) {
    // These functions of Flink's take a decimal and then a float for a float.
    const bool narrows = is_flink() && common->id() == LogicalTypeId::DECIMAL &&
                         type(argument).id() == LogicalTypeId::FLOAT &&
                         absl::StrContains(" if ifnull coalesce greatest least ", " " + name + " ");
    // Its planner takes a float and a double for equally wide, and keeps the first.
    const bool keeps_float =
        is_flink() && *common == Type::FLOAT && type(argument) == Type::DOUBLE &&
        absl::StrContains(" + - * / % mod if array _case _case_of ", " " + name + " ");
    common = narrows || keeps_float ? Type::FLOAT : CommonType(*common, type(argument), dialect);
    if (!common) Refuse("cast them to one type");
  }
  for (const size_t argument : which) Convert(argument, *common);
  return *common;
}

BoundPtr BoundCall::Resolve() {
  for (BoundPtr& argument : arguments) {
    const Type known = KnownType(argument->return_type);
    // DuckDB would cast a literal even to its own type.
    if (known != argument->return_type)
      argument = duckdb::BoundCastExpression::AddCastToType(client, std::move(argument), known);
  }
  const EngineFunction& form = ChooseForm(*this);
  ConvertTo(form, *this);
  const std::string body =
      form.body.starts_with('=') ? ApplyRule(form.body.substr(1), *this) : std::string(form.body);
  BoundCall shown{client, dialect, name};
  for (const BoundPtr& argument : arguments) {
    shown.arguments.push_back(
        duckdb::make_uniq<duckdb::BoundReferenceExpression>(argument->return_type, 0));
  }
  BoundPtr result;
  try {
    result = ExpandBody(*this, body, std::move(arguments));
  } catch (const duckdb::BinderException& error) {
    // DuckDB's own complaint would be about the body, which the user has not written.
    if (absl::StrContains(error.what(), "'s dialect")) throw;
    shown.Refuse();
  }
  if (result->GetExpressionClass() != ExpressionClass::BOUND_CONSTANT ||
      !result->return_type.IsIntegral())
    return result;
  // Only a literal may pass for one: Spark gives it fewer digits, and ORDER BY a column's place.
  const Type type = result->return_type;
  return duckdb::make_uniq<duckdb::BoundCastExpression>(
      std::move(result), type, duckdb::BoundCastInfo(duckdb::DefaultCasts::NopCast));
}

}  // namespace cowl
