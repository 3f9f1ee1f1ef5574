// Spark's CALL: finding a procedure, and binding its arguments.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "sql/dialect/translate.h"
#include "sql/engine/scan_function.h"
#include "sql/statements/procedure.h"
#include "sql/statements/settings.h"
#include "sql/statements/statements.h"

namespace cowl {
namespace {

const std::vector<Procedure>& Procedures() {
  static const std::vector<Procedure> procedures = [] {
    std::vector<Procedure> all = ServiceProcedures();
    std::ranges::move(ShowingProcedures(), std::back_inserter(all));
    std::ranges::sort(all, {}, &Procedure::name);
    return all;
  }();
  return procedures;
}

struct Parameter {
  explicit Parameter(std::string_view text)
      : is_lacking(absl::ConsumePrefix(&text, "!")), is_required(absl::ConsumeSuffix(&text, "!")) {
    const size_t end = text.find_first_of("=>");
    name = text.substr(0, end);
    if (end != std::string_view::npos)
      (text[end] == '=' ? fallback : option) = text.substr(end + 1);
  }

  bool is_lacking;
  bool is_required;
  std::string name;
  std::string fallback;
  std::string option;
};

std::vector<Parameter> ParametersOf(const Procedure& procedure) {
  std::vector<Parameter> all;
  for (const std::string_view text : absl::StrSplit(procedure.parameters, ' '))
    all.emplace_back(text);
  if (std::ranges::count(all, "path", &Parameter::name) == 0) all.emplace_back("path");
  return all;
}

struct BoundCall {
  const Procedure* procedure;
  Properties arguments;
  OptionList options;
};

Status UnknownArgument(const Call& call, const std::string& name,
                       const std::vector<Parameter>& parameters) {
  std::vector<std::string> names;
  for (const Parameter& parameter : parameters) {
    if (!parameter.is_lacking) names.push_back(parameter.name);
  }
  return Status::NotImplemented("the argument ", name, " of ", call.procedure,
                                " is not supported; it takes ", absl::StrJoin(names, ", "));
}

Result<BoundCall> BindCall(const Call& call) {
  const auto found = std::ranges::find(Procedures(), call.procedure, &Procedure::name);
  if (found == Procedures().end()) {
    const auto name = [](std::string* out, const Procedure& one) { out->append(one.name); };
    return Status::NotImplemented("the procedure ", call.procedure, " is not supported; there are ",
                                  absl::StrJoin(Procedures(), ", ", name));
  }
  const std::vector<Parameter> parameters = ParametersOf(*found);
  BoundCall bound{&*found};
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const auto& [name, value] = call.arguments[i];
    const size_t place =
        name.empty() ? i
                     : std::ranges::find(parameters, name, &Parameter::name) - parameters.begin();
    if (place >= parameters.size())
      return UnknownArgument(call, name.empty() ? std::to_string(i + 1) : name, parameters);
    const Parameter& parameter = parameters[place];
    if (parameter.is_lacking && !absl::EqualsIgnoreCase(value, parameter.fallback))
      return UnknownArgument(call, parameter.name, parameters);
    bound.arguments[parameter.name] = value;
    if (!parameter.option.empty()) bound.options.values[parameter.option] = value;
  }
  if (bound.arguments.contains("table") == bound.arguments.contains("path"))
    return Status::Invalid(call.procedure, " needs either a table or a path");
  for (const Parameter& parameter : parameters) {
    if (parameter.is_required && GetOr(bound.arguments, parameter.name).empty())
      return Status::Invalid(call.procedure, " needs ", parameter.name);
    bound.arguments.emplace(parameter.name, parameter.fallback);
  }
  for (const std::string& pair : SplitList(GetOr(bound.arguments, "options"))) {
    bound.options.values.insert(
        std::pair<std::string, std::string>(absl::StrSplit(pair, absl::MaxSplits('=', 1))));
  }
  return bound;
}

}  // namespace

bool ProcedureCall::IsOn(const char* name) const {
  return absl::EqualsIgnoreCase(Get(name), "true");
}

Status ProcedureCall::Show(const Result<BatchPtr>& rows, std::string_view query) const {
  ARROW_RETURN_NOT_OK(rows);
  std::vector<std::pair<std::string, std::string>> literals;
  for (const auto& [name, value] : arguments) literals.emplace_back(":" + name, SqlLiteral(value));
  std::string sql = absl::StrCat("WITH listed AS MATERIALIZED (FROM ", Workspace::kOffered,
                                 ") FROM (", absl::StrReplaceAll(query, literals), ")");
  if (!Get("filter").empty()) {
    ARROW_ASSIGN_OR_RAISE(
        const std::string condition,
        At(TranslateText(Get("filter"), Fragment::kExpression, {Dialect::kSpark}), "the filter"));
    absl::StrAppend(&sql, " WHERE ", condition);
  }
  if (int64_t limit = 0; !Get("limit").empty()) {
    if (!absl::SimpleAtoi(Get("limit"), &limit) || limit < 0)
      return Status::Invalid("limit is a whole number from 0 up");
    absl::StrAppend(&sql, " LIMIT ", limit);
  }
  workspace.offered = ScanOfBatch(*rows);
  return workspace.Run({sql});
}

Status CheckCall(const Call& call) { return BindCall(call).status(); }

Status RunCall(Workspace& workspace, const Call& call) {
  ARROW_ASSIGN_OR_RAISE(const BoundCall bound, BindCall(call));
  TableDefinition definition{.connector = "hudi", .location = GetOr(bound.arguments, "path")};
  if (definition.location.empty()) {
    ARROW_ASSIGN_OR_RAISE(const TableName name,
                          TableName::FromParts(absl::StrSplit(bound.arguments.at("table"), '.')));
    ARROW_ASSIGN_OR_RAISE(definition, workspace.Get(name));
    if (definition.connector != "hudi")
      return Status::Invalid(definition.name, " is not a Hudi table");
  }
  ARROW_ASSIGN_OR_RAISE(const HudiOptions options,
                        HudiOptions::Of(workspace, definition, bound.options));
  ARROW_ASSIGN_OR_RAISE(const auto table, Table::Open(definition.location, options.table));
  return bound.procedure->run({workspace, *table, bound.arguments});
}

}  // namespace cowl
