#include "sql/statements/stream_statements.h"

#include <sstream>

#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "connectors/streams.h"
#include "sql/engine/stream_query.h"
#include "sql/statements/assignment.h"
#include "sql/statements/stream_tables.h"
#include "stream/showing_sink.h"
#include "stream/table_sink.h"
#include "table/new_table.h"

namespace cowl {
namespace {

// A query that is bound once and for all to what its names mean now.
struct PlannedStream {
  std::shared_ptr<Workspace> workspace;
  StreamTable table;
  std::unique_ptr<DeclaredSource> source;
  std::shared_ptr<StreamQuery> query;
};

Result<PlannedStream> PlanStream(Workspace& workspace, StreamJob& job, const std::string& sql,
                                 bool shows_changes) {
  PlannedStream plan;
  ARROW_ASSIGN_OR_RAISE(plan.workspace, workspace.Fork(job.runtime()));
  Workspace& fork = *plan.workspace;
  ARROW_RETURN_NOT_OK(fork.SchemaOf(sql));
  fork.Detach();
  if (fork.streams->tables().size() != 1) {
    return Status::NotImplemented(
        "a query can follow only one stream; give each an INSERT of its own, and read a table that "
        "is ",
        "only looked up with /*+ OPTIONS('", option::kStreaming, "' = 'false') */");
  }
  plan.table = fork.streams->tables()[0];
  ARROW_ASSIGN_OR_RAISE(plan.source, OpenStream(fork, plan.table, shows_changes));
  ARROW_ASSIGN_OR_RAISE(
      plan.query,
      StreamQuery::Make(fork.engine, sql, plan.source->traits().schema,
                        [&fork](std::shared_ptr<Scan> rows) { fork.arrived = std::move(rows); }));

  return plan;
}

class QueryTransform : public Transform {
 public:
  QueryTransform(const PlannedStream& plan, ColumnFiller filler)
      : workspace_(plan.workspace), query_(plan.query), filler_(std::move(filler)) {}

  Result<Output> Apply(const BatchPtr& rows) override {
    ARROW_ASSIGN_OR_RAISE(Output output, query_->Apply(rows));
    ARROW_ASSIGN_OR_RAISE(output.rows, filler_.Fill(*output.rows));
    return output;
  }

  std::optional<std::set<int>> SourcesOf(const std::string& column) const override {
    const int index = FindField(filler_.columns, column);
    if (index < 0 || filler_.places[index] < 0) return std::set<int>();
    return query_->SourcesOf(filler_.places[index]);
  }

  bool KeepsEveryRow() const override { return query_->keeps_every_row(); }

  bool IsCopy(const std::string& column) const override {
    const int index = FindField(filler_.columns, column);
    return index >= 0 && filler_.places[index] >= 0 && query_->AreCopies({filler_.places[index]});
  }

  Result<BatchPtr> ApplyToAll(const BatchPtr& rows,
                              const std::vector<std::string>& columns) override {
    ColumnFiller some{.fixed = filler_.fixed};
    std::vector<int> wanted;
    for (const std::string& name : columns) {
      const int index = FindField(filler_.columns, name);
      if (index < 0) continue;
      some.columns.push_back(filler_.columns[index]->WithNullable(true));
      some.places.push_back(filler_.places[index] < 0 ? -1 : static_cast<int>(wanted.size()));
      if (filler_.places[index] >= 0) wanted.push_back(filler_.places[index]);
    }
    ARROW_ASSIGN_OR_RAISE(const BatchPtr found, query_->ApplyToAll(rows, wanted));
    return some.Fill(*found);
  }

 private:
  std::shared_ptr<Workspace> workspace_;
  std::shared_ptr<StreamQuery> query_;
  ColumnFiller filler_;
};

Result<BatchPtr> WithKinds(StreamQuery& query, const Changes& changes, bool shows_kinds) {
  if (!changes.omitted.empty())
    return OmittedValueIsLost(*changes.rows->schema()->field(changes.omitted.begin()->first),
                              "only a table can keep the earlier one");
  ARROW_ASSIGN_OR_RAISE(const Transform::Output output, query.Apply(changes.rows));
  if (!shows_kinds) return output.rows;
  TextColumn kinds;
  for (const int32_t origin : output.origins) kinds.Add(ShortName(changes.kinds[origin]));
  return output.rows->AddColumn(0, "op", kinds.Finish());
}

// The job of the open statement set whose connection can serve that source too, or null.
Result<SessionStreams::Planned*> FindSharer(SessionStreams& streams, const DeclaredSource& source,
                                            const Table& table, const StreamOptions& options) {
  for (SessionStreams::Planned& planned : streams.planned()) {
    const StreamOptions& other = planned.job->options();
    if (other.reject_path != options.reject_path ||
        other.messages_per_second != options.messages_per_second)
      continue;
    ARROW_ASSIGN_OR_RAISE(const Positions stored, table.ReadPositions());
    ARROW_ASSIGN_OR_RAISE(const bool can_share, planned.source->CanShare(source, stored));
    if (can_share) return &planned;
  }
  return nullptr;
}

Status ShowStream(Workspace& workspace, const Sql& sql, Audience audience) {
  ARROW_ASSIGN_OR_RAISE(const auto job, StreamJob::Make(workspace.engine->runtime(), {}));
  ARROW_ASSIGN_OR_RAISE(PlannedStream plan,
                        PlanStream(workspace, *job, sql.text, /*shows_changes=*/true));
  job->options() = StreamOptionsOf(workspace, plan.table);
  if (plan.query->limit() == 0) return Status::OK();
  const bool collects = audience == Audience::kForeground && workspace.collected != nullptr;
  if (collects && !plan.query->limit() && !job->options().drain)
    return Status::Invalid(
        "this query follows a stream, and so has no last row; give it a LIMIT, or drain");
  const auto kept = std::make_shared<arrow::RecordBatchVector>();
  auto show = [fork = plan.workspace, query = plan.query, kinds = plan.source->traits().has_changes,
               out = audience == Audience::kNobody ? nullptr : workspace.out, &job = *job,
               left = plan.query->limit().value_or(INT64_MAX), kept,
               collects](const Changes& changes) mutable -> Result<int64_t> {
    if (left == 0) return 0;
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, WithKinds(*query, changes, kinds));
    const BatchPtr shown = rows->Slice(0, left);
    left -= shown->num_rows();
    if (left == 0) job.Finish();
    if (collects && shown->num_rows() > 0) kept->push_back(shown);
    if (collects || out == nullptr || shown->num_rows() == 0) return shown->num_rows();
    // In one piece, since other streams may print too.
    std::ostringstream text;
    fork->out = &text;
    ARROW_RETURN_NOT_OK(fork->Print(shown));
    fork->prints_header = false;
    if (!(*out << text.view() << std::flush))
      return Status::IOError("cannot write the result; is the disk full?");
    return shown->num_rows();
  };
  job->options().interval = std::chrono::milliseconds(0);
  ARROW_RETURN_NOT_OK(plan.source->Feed(std::make_shared<ShowingSink>(std::move(show))));
  ARROW_RETURN_NOT_OK(
      workspace.streams->Start({job, std::move(plan.source)}, audience == Audience::kForeground));
  if (!collects) return Status::OK();
  return arrow::Table::FromRecordBatches(
             kept->empty() ? plan.query->schema() : kept->front()->schema(), *kept)
      .Value(workspace.collected);
}

}  // namespace

Status ShowQuery(Workspace& workspace, const Sql& query, Audience audience) {
  const auto bounded = [&]() -> Status {
    if (audience != Audience::kNobody) return workspace.Run(query);
    ARROW_ASSIGN_OR_RAISE(const auto rows, workspace.Stream(query));
    for (const auto& batch : *rows) ARROW_RETURN_NOT_OK(batch);
    return Status::OK();
  };
  return workspace.streams->RunUnlessStreaming(
      /*only_shows=*/true, bounded, [&] { return ShowStream(workspace, query, audience); });
}

Status InsertStream(const Target& target, const Sql& query, const Placement& placement,
                    Operation operation) {
  Workspace& workspace = target.workspace;
  ColumnFiller filler{.fixed = placement.fixed};
  ARROW_ASSIGN_OR_RAISE(filler.columns, target.Columns());
  ARROW_ASSIGN_OR_RAISE(const Sql assigned,
                        AsAssigned(workspace, target.definition, query, filler.columns, placement));
  ARROW_ASSIGN_OR_RAISE(auto job, StreamJob::Make(workspace.engine->runtime(), {}));
  const std::shared_ptr<StreamJob> own_job = job;
  ARROW_ASSIGN_OR_RAISE(PlannedStream plan,
                        PlanStream(workspace, *job, assigned.text, /*shows_changes=*/false));
  if (plan.query->limit())
    return Status::NotImplemented("LIMIT is not supported in an INSERT from a stream");
  ARROW_ASSIGN_OR_RAISE(filler.places,
                        placement.Places(filler.columns, plan.query->schema()->fields()));
  StreamOptions stream = StreamOptionsOf(workspace, plan.table);
  ApplyStreamOptions(target.options, stream);
  stream.operation = operation;
  stream.drain |= GetOr(workspace.settings, option::kRuntimeMode) == "batch";

  SessionStreams& streams = *workspace.streams;
  const SourceTraits traits = plan.source->traits();
  const std::string& path = target.table->path();
  ARROW_RETURN_NOT_OK(streams.CheckRoute(traits.name, path, assigned.text, target.definition.name));
  ARROW_ASSIGN_OR_RAISE(SessionStreams::Planned* const shared,
                        FindSharer(streams, *plan.source, *target.table, stream));
  if (shared != nullptr) {
    // The query is to run within that job's memory.
    job = shared->job;
    ARROW_ASSIGN_OR_RAISE(plan,
                          PlanStream(workspace, *job, assigned.text, /*shows_changes=*/false));
    stream.interval = std::min(stream.interval, job->options().interval);
  }
  job->options() = stream;
  TableOptions options = OptionsToReopen(*target.table->store());
  options.runtime = job->runtime();
  ARROW_ASSIGN_OR_RAISE(auto table, Table::Open(path, options));
  ARROW_ASSIGN_OR_RAISE(
      auto sink,
      TableSink::Make(*job, traits, std::make_unique<QueryTransform>(plan, std::move(filler)),
                      std::move(table)));
  ARROW_RETURN_NOT_OK(plan.source->Feed(std::move(sink)));
  streams.AddRoute(traits.name, path, assigned.text);
  if (shared == nullptr) {
    streams.planned().push_back({job, std::move(plan.source), path});
  } else {
    shared->source->Share(*plan.source);
    absl::StrAppend(&shared->targets, ", ", path);
  }
  return Status::OK();
}

}  // namespace cowl
