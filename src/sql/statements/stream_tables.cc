#include "sql/statements/stream_tables.h"

#include <absl/strings/str_cat.h>
#include <arrow/api.h>
#include <duckdb/main/extension/extension_loader.hpp>

#include "base/columns.h"
#include "cdc/database_source.h"
#include "cdc/mysql/product.h"
#include "cdc/postgres/product.h"
#include "connectors/hudi/hudi_source.h"
#include "connectors/kafka/kafka_source.h"
#include "connectors/streams.h"
#include "sql/dialect/diagnostics.h"
#include "sql/engine/scan_function.h"
#include "sql/engine/stream_query.h"
#include "sql/statements/relations.h"
#include "sql/statements/settings.h"
#include "table/date_pattern.h"

namespace cowl {
namespace {

// All that a stream holds now, as a table.
class DrainedScan : public Scan {
 public:
  DrainedScan(Workspace& workspace, StreamTable stream, std::shared_ptr<Source> source)
      : workspace_(workspace),
        stream_(std::move(stream)),
        source_(std::move(source)),
        schema_(WithRowNumbers(*source_->traits().schema)) {}

  const SchemaPtr& schema() const override { return schema_; }
  Result<int64_t> EstimateRows() const override { return 1'000'000; }

  Result<std::vector<ScanTask>> Plan(const ScanRequest& request) const override {
    const SourceTraits& traits = source_->traits();
    const bool is_batch = GetOr(workspace_.settings, option::kRuntimeMode) == "batch";
    const bool ends =
        is_batch || (workspace_.only_shows && (workspace_.drains || traits.is_bounded));
    if (!ends || traits.has_changes) {
      workspace_.met_stream = true;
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
    return std::vector<ScanTask>{
        [source = source_, options, columns, schema = schema_, &context = workspace_.context()] {
          return Drain(source, options, columns, schema, context);
        }};
  }

 private:
  static Result<Workspace::Reader> Drain(const std::shared_ptr<Source>& source,
                                         const StreamOptions& options,
                                         const std::vector<int>& columns, const SchemaPtr& schema,
                                         Context& context) {
    const auto as_they_are = [](const cowl::Changes& changes) {
      return Writes{{Operation::kInsert, changes.rows}};
    };
    const auto feed = std::make_shared<Feed>(
        *source, options, Feed::Hooks{as_they_are, [&] { return context.cancelled.load(); }},
        context);
    ARROW_RETURN_NOT_OK(feed->Start({.drains = true}));
    auto next = [source, feed, columns,
                 waiting = std::deque<BatchPtr>()]() mutable -> Result<BatchPtr> {
      while (waiting.empty()) {
        if (feed->HasEnded()) return nullptr;
        ARROW_ASSIGN_OR_RAISE(const Delivery delivery, feed->Next());
        ARROW_RETURN_NOT_OK(feed->KeepRejectsOf(delivery));
        for (const auto& [operation, rows] : delivery.writes) waiting.push_back(rows);
      }
      const BatchPtr rows = waiting.front();
      waiting.pop_front();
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
  std::shared_ptr<Source> source_;
  SchemaPtr schema_;
};

Result<std::unique_ptr<Source>> OpenKafka(const Workspace& workspace, const StreamTable& stream) {
  const TableDefinition& table = stream.table;
  KafkaTable topics{
      .key = table.key, .is_upsert = table.connector == "upsert-kafka", .options = stream.options};
  const std::string zone = GetOr(workspace.settings, option::kSessionZone, "UTC");
  ARROW_ASSIGN_OR_RAISE(topics.zone, LoadZone(zone));
  for (const ColumnDefinition& column : table.columns) {
    if (!column.expression.empty()) continue;
    ARROW_ASSIGN_OR_RAISE(const TypePtr type, DeclaredType(table, column));
    topics.columns.push_back(arrow::field(column.name, type, column.nullable));
    if (!column.metadata_key.empty()) topics.metadata[column.name] = column.metadata_key;
    const auto* time = dynamic_cast<const arrow::TimestampType*>(type.get());
    if (time != nullptr && !time->timezone().empty() && column.is_physical() &&
        !workspace.is_fork) {
      workspace.context().Notice(absl::StrCat("a time in `", column.name, "` of ", table.name,
                                              " that has no offset is taken to be in ", zone));
    }
  }
  return MakeKafkaSource(topics, workspace.context());
}

Result<std::unique_ptr<Source>> OpenDatabase(const StreamTable& stream) {
  const TableDefinition& table = stream.table;
  DeclaredTable declared{.key = table.key};
  for (const ColumnDefinition& column : table.columns) {
    if (!column.expression.empty()) continue;
    ARROW_ASSIGN_OR_RAISE(const TypePtr type, DeclaredType(table, column));
    declared.columns.push_back(arrow::field(column.name, type, column.nullable));
    if (!column.metadata_key.empty()) declared.metadata[column.name] = column.metadata_key;
  }
  return MakeDatabaseSource(table.connector == "mysql-cdc" ? mysql::Product() : postgres::Product(),
                            declared, stream.options);
}

}  // namespace

void RegisterStreamFunction(Workspace& workspace) {
  const auto bind =
      [&workspace](duckdb::TableFunctionBindInput& call) -> Result<std::shared_ptr<Scan>> {
    const auto index = call.inputs[0].GetValue<int64_t>();
    if (index < 0 || index >= workspace.streams.size())
      return Status::Invalid(kStreamFunction, " is for Cowl's own use");
    if (workspace.arrived) return workspace.arrived;
    const StreamTable& stream = workspace.streams[index];
    ARROW_ASSIGN_OR_RAISE(auto source, OpenStream(workspace, stream, /*shows_changes=*/true));
    return std::make_shared<DrainedScan>(workspace, stream, std::move(source));
  };
  duckdb::ExtensionLoader(workspace.engine->instance(), "cowl")
      .RegisterFunction(MakeScanFunction(kStreamFunction, {duckdb::LogicalType::BIGINT},
                                         workspace.engine->runtime(), bind));
}

std::string StreamRows(Workspace& workspace, StreamTable stream) {
  const auto index = std::ranges::find(workspace.streams, stream) - workspace.streams.begin();
  if (index == workspace.streams.size()) workspace.streams.push_back(std::move(stream));
  return absl::StrCat("(SELECT * EXCLUDE (", kStreamRow, ") FROM ", kStreamFunction, "(", index,
                      "))");
}

Result<std::unique_ptr<Source>> OpenStream(const Workspace& workspace, const StreamTable& stream,
                                           bool shows_changes) {
  using namespace option;
  if (IsKafka(stream.table.connector)) return OpenKafka(workspace, stream);
  if (IsCdc(stream.table.connector)) return OpenDatabase(stream);
  const bool is_changelog = GetOr(stream.options, kChangelog) == "true";
  HudiSourceOptions options{
      .after = GetOr(stream.options, kBeginAfter),
      .check_interval = std::max(absl::Seconds(NumberOr(stream.options, kCheckInterval, 1)),
                                 absl::Milliseconds(20)),
      .gives_deletes = is_changelog || !shows_changes,
      .gives_before_images = is_changelog && shows_changes,
      .gives_each_commit = is_changelog};
  ARROW_ASSIGN_OR_RAISE(
      auto table, Table::Open(stream.table.location, {.runtime = workspace.engine->runtime()}));
  return MakeHudiSource(std::move(table), std::move(options));
}

StreamOptions StreamOptionsOf(const Workspace& workspace, const StreamTable& stream) {
  StreamOptions options{.drain = workspace.drains, .reject_path = workspace.reject_path};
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
