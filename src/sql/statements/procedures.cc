// Spark's CALL, for the table services.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "sql/statements/settings.h"
#include "sql/statements/statements.h"

namespace cowl {
namespace {

struct ProcedureCall {
  Status Report(const Result<Effects>& effects) const {
    ARROW_RETURN_NOT_OK(effects);
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, ToRows(*effects));
    return workspace.Print(rows);
  }

  // The latest instants that meet the condition, newest first.
  Status Timeline(const char* condition) const {
    const int64_t limit = NumberOr(arguments, "limit", 10);
    return workspace.Run({absl::StrCat("SELECT * EXCLUDE (archived) FROM hudi_timeline(",
                                       SqlLiteral(table.path()), ") WHERE NOT archived AND (",
                                       condition, ") ORDER BY instant DESC LIMIT ", limit)});
  }

  std::string Get(const char* name) const { return GetOr(arguments, name); }

  Workspace& workspace;
  const Table& table;
  const Properties& arguments;
};

struct Procedure {
  std::string_view name;
  /// In Spark's order. One that stands for a Hudi option is `name=key`.
  std::vector<std::string_view> parameters;
  Status (*run)(const ProcedureCall&);
};

Status CompactProcedure(const ProcedureCall& call) {
  const std::string op = absl::AsciiStrToLower(GetOr(call.arguments, "op", "run"));
  if (op != "schedule" && op != "run" && op != "execute" && op != "scheduleandexecute") {
    return Status::Invalid("op is 'schedule', 'run', 'execute' or 'scheduleandexecute'");
  }
  return call.Report(Compact(call.table, {.plan_only = op == "schedule"}));
}

Status UpgradeProcedure(const ProcedureCall& call) {
  static const Properties versions = {{"SIX", "6"}, {"EIGHT", "8"}, {"NINE", "9"}};
  const std::string given = absl::AsciiStrToUpper(call.Get("to_version"));
  int version = 0;
  if (!absl::SimpleAtoi(GetOr(versions, given, given), &version))
    return Status::Invalid("to_version is 'SIX', 'EIGHT' or 'NINE'");
  return call.Report(Upgrade(call.table, version));
}

const std::vector<Procedure>& Procedures() {
  using C = const ProcedureCall&;
  static const std::vector<Procedure> procedures = {
      {"run_compaction", {"op", "table", "path", "options"}, CompactProcedure},
      {"run_clustering",
       {"table", "path", "order", "options"},
       [](C call) { return call.Report(Cluster(call.table, {SplitList(call.Get("order"))})); }},
      {"run_clean",
       {"table", "clean_policy=hoodie.clean.policy", "retain_commits=hoodie.clean.commits.retained",
        "hours_retained=hoodie.clean.hours.retained",
        "file_versions_retained=hoodie.clean.fileversions.retained", "options", "path"},
       [](C call) { return call.Report(Clean(call.table)); }},
      {"archive_commits",
       {"table", "path", "min_commits=hoodie.keep.min.commits",
        "max_commits=hoodie.keep.max.commits"},
       [](C call) { return call.Report(Archive(call.table)); }},
      {"create_savepoint",
       {"table", "commit_time", "user", "comments", "path"},
       [](C call) { return call.Report(Savepoint(call.table, call.Get("commit_time"))); }},
      {"delete_savepoint",
       {"table", "instant_time", "path"},
       [](C call) { return call.Report(DeleteSavepoint(call.table, call.Get("instant_time"))); }},
      {"rollback_to_savepoint",
       {"table", "instant_time", "path"},
       [](C call) { return call.Report(Restore(call.table, call.Get("instant_time"))); }},
      {"rollback_to_instant",
       {"table", "instant_time", "path"},
       [](C call) {
         if (call.Get("instant_time").empty())
           return Status::Invalid("rollback_to_instant needs instant_time");
         return call.Report(Rollback(call.table, call.Get("instant_time")));
       }},
      {"upgrade_table", {"table", "to_version", "path"}, UpgradeProcedure},
      {"show_commits",
       {"table", "limit", "path"},
       [](C call) { return call.Timeline("operation IS NOT NULL"); }},
      {"show_savepoints",
       {"table", "path", "limit"},
       [](C call) { return call.Timeline("action = 'savepoint'"); }},
      {"show_compaction",
       {"table", "path", "limit"},
       [](C call) { return call.Timeline("action = 'compaction' OR operation = 'COMPACT'"); }},
      {"show_clustering",
       {"table", "path", "limit"},
       [](C call) { return call.Timeline("action = 'clustering' OR operation = 'CLUSTER'"); }},
  };
  return procedures;
}

struct BoundCall {
  const Procedure* procedure;
  Properties arguments;
  OptionList options;
};

Result<BoundCall> BindCall(const Call& call) {
  const auto found = std::ranges::find(Procedures(), call.procedure, &Procedure::name);
  if (found == Procedures().end()) {
    const auto name = [](std::string* out, const Procedure& one) { out->append(one.name); };
    return Status::NotImplemented("the procedure ", call.procedure, " is not supported; there are ",
                                  absl::StrJoin(Procedures(), ", ", name));
  }
  std::vector<std::string> names;
  for (const std::string_view parameter : found->parameters)
    names.emplace_back(parameter.substr(0, parameter.find('=')));
  BoundCall bound{&*found};
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const auto& [name, value] = call.arguments[i];
    const size_t place = name.empty() ? i : std::ranges::find(names, name) - names.begin();
    if (place >= names.size()) {
      return Status::NotImplemented("the argument ", name.empty() ? std::to_string(i + 1) : name,
                                    " of ", call.procedure, " is not supported; it takes ",
                                    absl::StrJoin(names, ", "));
    }
    bound.arguments[names[place]] = value;
    const std::string_view parameter = found->parameters[place];
    if (parameter.size() > names[place].size())
      bound.options.values[std::string(parameter.substr(names[place].size() + 1))] = value;
  }
  for (const std::string& pair : SplitList(GetOr(bound.arguments, "options"))) {
    bound.options.values.insert(
        std::pair<std::string, std::string>(absl::StrSplit(pair, absl::MaxSplits('=', 1))));
  }
  if (bound.arguments.contains("table") == bound.arguments.contains("path")) {
    return Status::Invalid(call.procedure, " needs either a table or a path");
  }
  return bound;
}

}  // namespace

Status CheckCall(const Call& call) { return BindCall(call).status(); }

Status RunCall(Workspace& workspace, const Call& call) {
  ARROW_ASSIGN_OR_RAISE(const BoundCall bound, BindCall(call));
  TableDefinition definition{.connector = "hudi", .location = GetOr(bound.arguments, "path")};
  if (bound.arguments.contains("table")) {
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
