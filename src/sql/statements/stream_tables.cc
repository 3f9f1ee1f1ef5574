#include "sql/statements/stream_tables.h"

#include <absl/strings/str_cat.h>
#include <arrow/api.h>
#include <duckdb/main/extension/extension_loader.hpp>

#include "base/columns.h"
#include "connectors/datagen/generated_source.h"
#include "connectors/files/folder_source.h"
#include "connectors/registry.h"
#include "sql/dialect/diagnostics.h"
#include "sql/engine/scan_function.h"
#include "sql/engine/stream_query.h"
#include "sql/statements/relations.h"
#include "sql/statements/settings.h"
#include "stream/job_loop.h"
#include "stream/showing_sink.h"
#include "table/time_zone.h"

namespace cowl {
namespace {

// All that a stream holds now, as a table.
class DrainedScan : public Scan {
 public:
  DrainedScan(Workspace& workspace, StreamTable stream, std::shared_ptr<DeclaredSource> source)
      : workspace_(workspace),
        stream_(std::move(stream)),
        source_(std::move(source)),
        schema_(WithRowNumbers(*source_->traits().schema)) {}

  const SchemaPtr& schema() const override { return schema_; }
  Result<int64_t> EstimateRows() const override { return 1'000'000; }

  Result<std::vector<ScanTask>> Plan(const ScanRequest& request) const override {
    const SourceTraits& traits = source_->traits();
    const bool is_batch = GetOr(workspace_.settings, option::kRuntimeMode) == "batch";
    const bool ends = is_batch || (workspace_.streams->only_shows() &&
                                   (workspace_.streams->defaults().drain || traits.is_bounded));
    if (!ends || traits.has_changes) {
      workspace_.streams->NoteEndlessScan();
      return Status::NotImplemented(
          stream_.table.name,
          " is a stream, which only a SELECT or an INSERT INTO a Hudi table can follow",
          traits.has_changes
              ? ""
              : "; for its rows as they are now, SET 'execution.runtime-mode' = 'batch'");
    }
    std::vector<int> columns;
    for (const std::string& name : request.columns.value_or(schema_->field_names()))
      columns.push_back(schema_->GetFieldIndex(name));
    StreamOptions options = StreamOptionsOf(workspace_, stream_);
    options.drain = true;
    options.interval = std::chrono::milliseconds(0);
    return std::vector<ScanTask>{[source = source_, options, columns, schema = schema_,
                                  runtime = workspace_.engine->runtime()] {
      return Drain(source, options, columns, schema, runtime);
    }};
  }

 private:
  // A job that has no thread, and is stepped as its rows are drawn.
  struct Drawing {
    std::shared_ptr<StreamJob> job;
    std::shared_ptr<DeclaredSource> source;
    std::deque<BatchPtr> waiting;
    std::optional<JobLoop> loop;
    bool goes_on = true;
  };

  static Result<Workspace::Reader> Drain(const std::shared_ptr<DeclaredSource>& source,
                                         const StreamOptions& options,
                                         const std::vector<int>& columns, const SchemaPtr& schema,
                                         const std::shared_ptr<Runtime>& runtime) {
    const auto drawing = std::make_shared<Drawing>();
    ARROW_ASSIGN_OR_RAISE(drawing->job, StreamJob::Make(runtime, options));
    drawing->source = source;
    ARROW_RETURN_NOT_OK(source->Feed(
        std::make_shared<ShowingSink>([&waiting = drawing->waiting](const cowl::Changes& changes) {
          if (changes.rows->num_rows() > 0) waiting.push_back(changes.rows);
          return changes.rows->num_rows();
        })));
    drawing->loop.emplace(*drawing->job, *source);
    auto next = [drawing, columns, runtime]() -> Result<BatchPtr> {
      while (drawing->waiting.empty()) {
        if (!drawing->goes_on) return nullptr;
        ARROW_RETURN_NOT_OK(runtime->context().CheckCancelled());
        ARROW_ASSIGN_OR_RAISE(drawing->goes_on, drawing->loop->Step());
      }
      const BatchPtr rows = drawing->waiting.front();
      drawing->waiting.pop_front();
      ARROW_ASSIGN_OR_RAISE(const BatchPtr numbered,
                            rows->AddColumn(rows->num_columns(), kStreamRow,
                                            ToArray(FirstNumbers(rows->num_rows()))));
      return numbered->SelectColumns(columns);
    };
    arrow::FieldVector fields(columns.size());
    std::ranges::transform(columns, fields.begin(),
                           [&](int column) { return schema->field(column); });
    return arrow::RecordBatchReader::MakeFromIterator(arrow::MakeFunctionIterator(std::move(next)),
                                                      arrow::schema(fields));
  }

  Workspace& workspace_;
  StreamTable stream_;
  std::shared_ptr<DeclaredSource> source_;
  SchemaPtr schema_;
};

// It has an engine of its own, since that one may be in the midst of a query.
RunQuery QueryRunner(const Workspace& workspace) {
  return
      [runtime = workspace.engine->runtime(),
       zone = GetOr(workspace.settings, option::kSessionZone, "UTC"),
       engine = std::shared_ptr<Engine>()](const std::string& query) mutable -> Result<BatchPtr> {
        if (!engine) {
          ARROW_ASSIGN_OR_RAISE(engine, Engine::Make(runtime, 1, 64 * kMiB));
          ARROW_ASSIGN_OR_RAISE(const std::string name, ZoneForDuckDb(zone));
          ARROW_RETURN_NOT_OK(engine->Start("SET TimeZone = " + SqlLiteral(name)));
        }
        ARROW_ASSIGN_OR_RAISE(const auto reader, StreamAsArrow(engine, Sql{query}));
        ARROW_ASSIGN_OR_RAISE(const auto batches, reader->ToRecordBatches());
        return arrow::ConcatenateRecordBatches(batches);
      };
}

}  // namespace

void RegisterStreamFunction(Workspace& workspace) {
  const auto bind =
      [&workspace](duckdb::TableFunctionBindInput& call) -> Result<std::shared_ptr<Scan>> {
    const auto index = call.inputs[0].GetValue<int64_t>();
    if (index < 0 || index >= workspace.streams->tables().size())
      return Status::Invalid(kStreamFunction, " is for Cowl's own use");
    if (workspace.arrived) return workspace.arrived;
    if (workspace.bound_streams.contains(index)) return workspace.bound_streams.at(index);
    const StreamTable& stream = workspace.streams->tables()[index];
    ARROW_ASSIGN_OR_RAISE(auto source, OpenStream(workspace, stream, /*shows_changes=*/true));
    auto scan = std::make_shared<DrainedScan>(workspace, stream, std::move(source));
    if (workspace.is_fork()) workspace.bound_streams[index] = scan;
    return scan;
  };
  duckdb::ExtensionLoader(workspace.engine->instance(), "cowl")
      .RegisterFunction(MakeScanFunction(kStreamFunction, {duckdb::LogicalType::BIGINT},
                                         workspace.engine->runtime(), bind));
}

std::string StreamRows(Workspace& workspace, StreamTable stream) {
  return absl::StrCat("(SELECT * EXCLUDE (", kStreamRow, ") FROM ", kStreamFunction, "(",
                      workspace.streams->NumberOf(std::move(stream)), "))");
}

Result<SourceDefinition> DefinitionOfSource(const Workspace& workspace, const StreamTable& stream) {
  const TableDefinition& table = stream.table;
  const Connector& connector = ConnectorNamed(table.connector);
  SourceDefinition definition{
      .key = table.key, .options = stream.options, .location = table.location};
  const std::string zone = GetOr(workspace.settings, option::kSessionZone, "UTC");
  ARROW_ASSIGN_OR_RAISE(definition.zone, LoadZone(zone));
  const bool reads_text = std::ranges::count(connector.scopes, OptionSpec::kKafka) > 0;
  for (const ColumnDefinition& column : table.columns) {
    if (!column.expression.empty() || connector.kind == Connector::kHudi) continue;
    ARROW_ASSIGN_OR_RAISE(const TypePtr type, DeclaredType(table, column));
    definition.columns.push_back(arrow::field(column.name, type, column.nullable));
    if (!column.metadata_key.empty()) definition.metadata[column.name] = column.metadata_key;
    const auto* time = dynamic_cast<const arrow::TimestampType*>(type.get());
    if (reads_text && time != nullptr && !time->timezone().empty() && column.is_physical() &&
        !workspace.is_fork() && GetOr(stream.options, option::kValueFormat) != "maxwell-json") {
      workspace.context().Notice(absl::StrCat("a time in `", column.name, "` of ", table.name,
                                              " that has no offset is taken to be in ", zone));
    }
  }
  return definition;
}

Result<std::unique_ptr<DeclaredSource>> OpenStream(const Workspace& workspace,
                                                   const StreamTable& stream, bool shows_changes) {
  const Connector& connector = ConnectorNamed(stream.table.connector);
  ARROW_ASSIGN_OR_RAISE(SourceDefinition definition, DefinitionOfSource(workspace, stream));
  definition.shows_changes = shows_changes;
  if (connector.kind == Connector::kDatagen)
    return MakeGeneratedSource(stream.table.name, definition, QueryRunner(workspace));
  if (connector.kind != Connector::kFiles)
    return connector.open_stream(definition, workspace.engine->runtime());
  InputFiles::Options reading{.header_is_optional = true};
  // As in a batch, only the declared text stands for null.
  definition.options.emplace(option::kCsvNull, "");
  return MakeFolderSource(definition, std::move(reading), /*evolves=*/false,
                          workspace.engine->runtime());
}

StreamOptions StreamOptionsOf(const Workspace& workspace, const StreamTable& stream) {
  StreamOptions options = workspace.streams->defaults();
  options.reject_path = GetOr(stream.options, option::kRejectPath,
                              GetOr(workspace.settings, option::kRejectPath, options.reject_path));
  return options;
}

Result<Properties> ConnectorOptionsOf(const Workspace& workspace, const TableDefinition& table) {
  const Properties options = workspace.Unmasked(table);
  for (const auto& [key, value] : options) {
    if (value != kMaskedSecret) continue;
    return Status::Invalid(
        "the option ", key, " of ", table.name, " is a secret, which the catalog does not keep; ",
        "give it again with the table's CREATE TABLE, or with ALTER TABLE ... SET");
  }
  return ResolveFor(table.connector, {options}, workspace.context());
}

}  // namespace cowl
