// The library's streams, which match columns by name.
#include <arrow/type.h>

#include "connectors/hudi/hudi_source.h"
#include "connectors/kafka/kafka_source.h"
#include "connectors/streams.h"
#include "format/meta_columns.h"
#include "stream/job_loop.h"
#include "stream/table_sink.h"

namespace cowl {

Operation OperationNamed(const std::string& name) {
  using enum Operation;
  static const std::map<std::string, Operation> by_name = {
      {"upsert", kUpsert},
      {"insert", kInsert},
      {"bulk_insert", kBulkInsert},
      {"delete", kDelete},
      {"insert_overwrite", kOverwrite},
      {"insert_overwrite_table", kOverwriteTable}};
  return by_name.at(name);
}

void ApplyStreamOptions(const Properties& given, StreamOptions& options) {
  using namespace option;
  options.interval =
      std::chrono::milliseconds(NumberOr(given, kCommitInterval, options.interval.count()));
  options.messages_per_second = NumberOr(given, kRateLimit, options.messages_per_second);
  options.reject_path = GetOr(given, kRejectPath, options.reject_path);
  if (given.contains(kWriteOperation))
    options.operation = OperationNamed(given.at(kWriteOperation));
}

Result<std::shared_ptr<Sink>> SinkByName(StreamJob& job, const SourceTraits& source,
                                         arrow::FieldVector columns, const std::string& path,
                                         TableOptions options) {
  std::erase_if(columns, [](const FieldPtr& column) { return IsMetaColumn(column->name()); });
  options.runtime = job.runtime();
  ARROW_ASSIGN_OR_RAISE(const bool exists, Table::Exists(path, options));
  Result<std::shared_ptr<Table>> made = Status::AlreadyExists(path);
  if (!exists) made = Table::Create(path, arrow::Schema(columns), options);
  ARROW_ASSIGN_OR_RAISE(auto table,
                        made.status().IsAlreadyExists() ? Table::Open(path, options) : made);
  return TableSink::Make(job, source, PickColumns(source.schema, columns), table);
}

Status StartByName(StreamJob& job, std::unique_ptr<DeclaredSource> source,
                   arrow::FieldVector columns, const std::string& path, TableOptions options) {
  const SourceTraits traits = source->traits();
  ARROW_ASSIGN_OR_RAISE(const auto sink,
                        SinkByName(job, traits, std::move(columns), path, std::move(options)));
  ARROW_RETURN_NOT_OK(source->Feed(sink));
  return StartJob(job, std::move(source), traits, sink->table()->path());
}

Result<std::shared_ptr<Stream>> Stream::FromKafka(const KafkaOptions& source,
                                                  const std::string& table_path,
                                                  TableOptions table_options,
                                                  const StreamOptions& options) {
  ARROW_ASSIGN_OR_RAISE(auto job, StreamJob::Make(table_options.runtime, options));
  Context& context = job->runtime()->context();
  KafkaTable topics{.key = source.upsert_key, .is_upsert = !source.upsert_key.empty()};
  if (source.schema) topics.columns = source.schema->fields();
  for (const auto& [key, value] : source.options) {
    ARROW_ASSIGN_OR_RAISE(const Option one, ResolveOption(key, value, kKafkaScopes, context));
    ARROW_RETURN_NOT_OK(AddOption(one, topics.options));
  }
  ApplyStreamOptions(topics.options, job->options());
  ARROW_ASSIGN_OR_RAISE(auto kafka, MakeKafkaSource(topics, context));
  arrow::FieldVector columns = kafka->traits().schema->fields();
  ARROW_RETURN_NOT_OK(StartByName(*job, std::move(kafka), std::move(columns), table_path,
                                  std::move(table_options)));
  return job;
}

Result<std::shared_ptr<Stream>> Stream::FromTable(const std::string& source_path,
                                                  const std::string& after,
                                                  const std::string& table_path,
                                                  TableOptions table_options,
                                                  const StreamOptions& options) {
  ARROW_ASSIGN_OR_RAISE(auto job, StreamJob::Make(table_options.runtime, options));
  ARROW_ASSIGN_OR_RAISE(auto table, Table::Open(source_path, {.runtime = job->runtime()}));
  const absl::Duration check_interval =
      std::min(absl::FromChrono(options.interval), absl::Seconds(1));
  ARROW_ASSIGN_OR_RAISE(auto source, MakeHudiSource(std::move(table), {after, check_interval}));
  arrow::FieldVector columns = source->traits().schema->fields();
  ARROW_RETURN_NOT_OK(StartByName(*job, std::move(source), std::move(columns), table_path,
                                  std::move(table_options)));
  return job;
}

}  // namespace cowl
