#include "sql/engine/table_functions.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>
#include <duckdb/main/extension/extension_loader.hpp>

#include "base/cells.h"
#include "read/changes.h"
#include "services/listings.h"
#include "sql/engine/scan_function.h"
#include "sql/engine/trips.h"
#include "table/options.h"

namespace cowl {
namespace {

using duckdb::LogicalType;
using Call = duckdb::TableFunctionBindInput;
using ScanResult = Result<std::shared_ptr<Scan>>;
using TableBinder = ScanResult (*)(const Table&, Call&);

// A time may be given as text, as a number or as a timestamp.
std::string ArgumentText(const duckdb::Value& value) {
  return value.IsNull() ? "" : value.ToString();
}

duckdb::Value Named(Call& call, const std::string& name,
                    const duckdb::Value& fallback = duckdb::Value()) {
  const auto found = call.named_parameters.find(name);
  return found == call.named_parameters.end() || found->second.IsNull() ? fallback : found->second;
}

ScanResult BindScan(const Table& table, Call& call) {
  const std::string type =
      absl::AsciiStrToLower(ArgumentText(Named(call, "query_type", "snapshot")));
  if (type != "snapshot" && type != "read_optimized") {
    return Status::Invalid("query_type is 'snapshot' or 'read_optimized', not '", type,
                           "'; hudi_changes reads incrementally");
  }
  return Scan::Make(table, type == "snapshot" ? QueryType::kSnapshot : QueryType::kReadOptimized,
                    ArgumentText(Named(call, "as_of")));
}

ScanResult BindChanges(const Table& table, Call& call) {
  return Scan::Changes(table, ArgumentText(call.inputs[1]),
                       call.inputs.size() > 2 ? ArgumentText(call.inputs[2]) : "");
}

ScanResult ScanOf(const Result<BatchPtr>& batch) {
  ARROW_RETURN_NOT_OK(batch);
  return ScanOfBatch(*batch);
}

ScanResult BindOptions(Call&) {
  constexpr std::array kScopes = {"table",
                                  "upkeep",
                                  "write",
                                  "remote",
                                  "hive sync",
                                  "no effect",
                                  "statement",
                                  "session",
                                  "session, no effect",
                                  "filesystem",
                                  "datagen",
                                  "kafka",
                                  "kafka, no effect",
                                  "cdc",
                                  "cdc, no effect",
                                  "jdbc",
                                  "connector, no effect"};
  const auto first = [](std::string* out, std::string_view choice) {
    out->append(choice.substr(0, choice.find('|')));
  };
  CellRows rows;
  for (const OptionSpec& spec : AllOptions()) {
    rows.push_back({std::string(spec.key), kScopes[spec.scope], absl::StrJoin(spec.aliases, ","),
                    absl::StrJoin(spec.choices, ",", first), std::string(spec.help)});
  }
  arrow::FieldVector fields;
  for (const char* name : {"key", "scope", "aliases", "choices", "help"})
    fields.push_back(arrow::field(name, arrow::utf8()));
  return ScanOf(ToBatch(fields, rows));
}

ScanResult BindTrips(Call& call) {
  const auto number = [&](const char* name) { return Named(call, name, 0).GetValue<int64_t>(); };
  return GenerateTrips({.rows = call.inputs[0].IsNull() ? -1 : call.inputs[0].GetValue<int64_t>(),
                        .seed = number("seed"),
                        .batch = number("batch"),
                        .base_rows = number("base_rows"),
                        .update_share = Named(call, "update_share", 0.8).GetValue<double>()});
}

}  // namespace

void RegisterTableFunctions(Engine& engine) {
  const std::shared_ptr<Runtime>& runtime = engine.runtime();
  const auto over_table = [&](const char* name, int times, TableBinder bind) {
    duckdb::vector<LogicalType> arguments(1 + times, LogicalType::ANY);
    arguments[0] = LogicalType::VARCHAR;
    return MakeScanFunction(name, arguments, runtime, [runtime, bind](Call& call) -> ScanResult {
      ARROW_ASSIGN_OR_RAISE(const auto table,
                            Table::Open(ArgumentText(call.inputs[0]), {.runtime = runtime}));
      return bind(*table, call);
    });
  };
  duckdb::ExtensionLoader loader(engine.instance(), "cowl");

  duckdb::TableFunction scan = over_table("hudi_scan", 0, BindScan);
  scan.named_parameters = {{"as_of", LogicalType::ANY}, {"query_type", LogicalType::VARCHAR}};
  loader.RegisterFunction(scan);

  duckdb::TableFunctionSet changes("hudi_changes");
  for (const int times : {1, 2})
    changes.AddFunction(over_table("hudi_changes", times, BindChanges));
  loader.RegisterFunction(changes);

  loader.RegisterFunction(over_table(
      "hudi_timeline", 0, [](const Table& table, Call&) { return ScanOf(table.ReadTimeline()); }));
  loader.RegisterFunction(over_table(
      "hudi_files", 0, [](const Table& table, Call&) { return ScanOf(table.ReadFiles()); }));

  loader.RegisterFunction(over_table(kOldRowsFunction, 2, [](const Table& table, Call& call) {
    return ScanChanges(table, ArgumentText(call.inputs[1]), ArgumentText(call.inputs[2]),
                       ChangePart::kOldRows);
  }));
  loader.RegisterFunction(over_table(kMetadataFunction, 0, [](const Table& table, Call&) {
    return ScanOf(ListMetadataRecords(table));
  }));

  loader.RegisterFunction(MakeScanFunction("cowl_options", {}, runtime, BindOptions));

  duckdb::TableFunction trips =
      MakeScanFunction("generate_trips", {LogicalType::BIGINT}, runtime, BindTrips);
  trips.named_parameters = {{"seed", LogicalType::BIGINT},
                            {"batch", LogicalType::BIGINT},
                            {"base_rows", LogicalType::BIGINT},
                            {"update_share", LogicalType::DOUBLE}};
  loader.RegisterFunction(trips);
}

void RegisterScan(Engine& engine, const std::string& name,
                  std::function<std::shared_ptr<Scan>()> scan) {
  duckdb::ExtensionLoader(engine.instance(), "cowl")
      .RegisterFunction(MakeScanFunction(name, {}, engine.runtime(),
                                         [scan = std::move(scan)](Call&) { return scan(); }));
}

}  // namespace cowl
