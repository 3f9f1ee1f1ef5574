#include "sql/statements/stream_statements.h"

#include <sstream>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "connectors/streams.h"
#include "sql/engine/stream_query.h"
#include "sql/statements/stream_tables.h"
#include "table/new_table.h"

namespace cowl {
namespace {

// A query that is bound once and for all to what its names mean now.
struct PlannedStream {
  std::shared_ptr<Workspace> workspace;
  StreamTable table;
  std::unique_ptr<Source> source;
  std::shared_ptr<StreamQuery> query;
};

Result<PlannedStream> PlanStream(Workspace& workspace, StreamJob& job, const std::string& sql,
                                 bool shows_changes) {
  PlannedStream plan;
  ARROW_ASSIGN_OR_RAISE(plan.workspace, workspace.Fork(job.runtime()));
  Workspace& fork = *plan.workspace;
  ARROW_RETURN_NOT_OK(fork.SchemaOf(sql));
  fork.Detach();
  if (fork.streams.size() != 1) {
    return Status::NotImplemented(
        "a query can follow only one stream; give each an INSERT of its own, and read a table that "
        "is ",
        "only looked up with /*+ OPTIONS('", option::kStreaming, "' = 'false') */");
  }
  plan.table = fork.streams[0];
  ARROW_ASSIGN_OR_RAISE(plan.source, OpenStream(fork, plan.table, shows_changes));
  ARROW_ASSIGN_OR_RAISE(
      plan.query,
      StreamQuery::Make(fork.engine, sql, plan.source->traits().schema,
                        [&fork](std::shared_ptr<Scan> rows) { fork.arrived = std::move(rows); }));
  job.options() = StreamOptionsOf(workspace, plan.table);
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

Result<Writes> WithKinds(StreamQuery& query, const Changes& changes, bool shows_kinds) {
  if (!changes.omitted.empty())
    return OmittedValueIsLost(*changes.rows->schema()->field(changes.omitted.begin()->first),
                              "only a table can keep the earlier one");
  ARROW_ASSIGN_OR_RAISE(Transform::Output output, query.Apply(changes.rows));
  if (shows_kinds) {
    TextColumn kinds;
    for (const int32_t origin : output.origins) kinds.Add(ShortName(changes.kinds[origin]));
    ARROW_ASSIGN_OR_RAISE(output.rows, output.rows->AddColumn(0, "op", kinds.Finish()));
  }
  return Writes{{Operation::kInsert, output.rows}};
}

Status Follow(Workspace& workspace, const std::shared_ptr<StreamJob>& job, bool in_foreground) {
  workspace.jobs.push_back(job);
  if (!in_foreground && !job->options().drain) return Status::OK();
  return AwaitStreams(workspace, job.get());
}

Status ShowStream(Workspace& workspace, const Sql& sql, Audience audience) {
  ARROW_ASSIGN_OR_RAISE(const auto job, StreamJob::Make(workspace.engine->runtime(), {}));
  ARROW_ASSIGN_OR_RAISE(PlannedStream plan,
                        PlanStream(workspace, *job, sql.text, /*shows_changes=*/true));
  if (plan.query->limit() == 0) return Status::OK();
  const bool collects = audience == Audience::kForeground && workspace.collected != nullptr;
  if (collects && !plan.query->limit() && !job->options().drain)
    return Status::Invalid(
        "this query follows a stream, and so has no last row; give it a LIMIT, or drain");
  const auto kept = std::make_shared<arrow::RecordBatchVector>();
  const auto shape = [query = plan.query, kinds = plan.source->traits().has_changes](
                         const Changes& changes) { return WithKinds(*query, changes, kinds); };
  auto show = [fork = plan.workspace, out = audience == Audience::kNobody ? nullptr : workspace.out,
               left = plan.query->limit().value_or(INT64_MAX), kept,
               collects](const BatchPtr& rows) mutable -> Result<bool> {
    const BatchPtr shown = rows->Slice(0, left);
    left -= shown->num_rows();
    if (collects) kept->push_back(shown);
    if (collects || out == nullptr) return left > 0;
    // In one piece, since other streams may print too.
    std::ostringstream text;
    fork->out = &text;
    ARROW_RETURN_NOT_OK(fork->Print(shown));
    fork->prints_header = false;
    if (!(*out << text.view() << std::flush))
      return Status::IOError("cannot write the result; is the disk full?");
    return left > 0;
  };
  ARROW_RETURN_NOT_OK(StartShowing(*job, std::move(plan.source), shape, std::move(show)));
  ARROW_RETURN_NOT_OK(Follow(workspace, job, audience == Audience::kForeground));
  if (!collects) return Status::OK();
  return arrow::Table::FromRecordBatches(
             kept->empty() ? plan.query->schema() : kept->front()->schema(), *kept)
      .Value(workspace.collected);
}

}  // namespace

Status UnlessStreaming(Workspace& workspace, const std::function<Status()>& bounded,
                       const std::function<Status()>& streaming) {
  workspace.met_stream = false;
  const Status status = bounded();
  return !status.ok() && workspace.met_stream ? streaming() : status;
}

Status ShowQuery(Workspace& workspace, const Sql& query, Audience audience) {
  const auto bounded = [&]() -> Status {
    workspace.only_shows = true;
    const absl::Cleanup restore = [&] { workspace.only_shows = false; };
    if (audience != Audience::kNobody) return workspace.Run(query);
    ARROW_ASSIGN_OR_RAISE(const auto rows, workspace.Stream(query));
    for (const auto& batch : *rows) ARROW_RETURN_NOT_OK(batch);
    return Status::OK();
  };
  return UnlessStreaming(workspace, bounded,
                         [&] { return ShowStream(workspace, query, audience); });
}

Status InsertStream(const Target& target, const Sql& query, const Placement& placement,
                    Operation operation) {
  Workspace& workspace = target.workspace;
  ColumnFiller filler{.fixed = placement.fixed};
  ARROW_ASSIGN_OR_RAISE(filler.columns, target.Columns());
  ARROW_ASSIGN_OR_RAISE(const Sql zoned, target.InSessionZone(query, filler.columns, placement));
  ARROW_ASSIGN_OR_RAISE(const auto job, StreamJob::Make(workspace.engine->runtime(), {}));
  ARROW_ASSIGN_OR_RAISE(PlannedStream plan,
                        PlanStream(workspace, *job, zoned.text, /*shows_changes=*/false));
  if (plan.query->limit())
    return Status::NotImplemented("LIMIT is not supported in an INSERT from a stream");
  ARROW_ASSIGN_OR_RAISE(filler.places,
                        placement.Places(filler.columns, plan.query->schema()->fields()));
  ApplyStreamOptions(target.options, job->options());
  job->options().operation = operation;
  job->options().drain |= GetOr(workspace.settings, option::kRuntimeMode) == "batch";

  // They would share one position, and the second would find its messages already read.
  const std::pair route(plan.source->traits().name, target.table->path());
  if (workspace.routes.contains(route) && workspace.routes.at(route) != zoned.text) {
    return Status::NotImplemented("another INSERT already writes ", route.first, " to ",
                                  target.definition.name, "; join the two in one query");
  }
  TableOptions options = OptionsToReopen(*target.table->store());
  options.runtime = job->runtime();
  ARROW_ASSIGN_OR_RAISE(auto table, Table::Open(target.table->path(), options));
  ARROW_RETURN_NOT_OK(StartWriting(*job, std::move(plan.source),
                                   std::make_unique<QueryTransform>(plan, std::move(filler)),
                                   std::move(table)));
  workspace.routes[route] = zoned.text;
  return Follow(workspace, job, /*in_foreground=*/false);
}

Status AwaitStreams(Workspace& workspace, StreamJob* only) {
  auto& jobs = workspace.jobs;
  const auto has_failed = [](const auto& job) { return job->HasEnded() && !job->Wait().ok(); };
  const auto is_awaited = [&](const auto& job) { return only == nullptr || job.get() == only; };
  while (!workspace.context().cancelled && std::ranges::none_of(jobs, has_failed) &&
         std::ranges::any_of(
             jobs, [&](const auto& job) { return is_awaited(job) && !job->HasEnded(); })) {
    workspace.context().clock->SleepFor(absl::Milliseconds(only != nullptr ? 5 : 50));
  }
  for (const auto& job : jobs) {
    if (is_awaited(job)) job->Stop();
  }
  Status status;
  std::erase_if(jobs, [&](const auto& job) {
    if (!is_awaited(job) && !has_failed(job)) return false;
    status &= job->Wait();
    return true;
  });
  return status;
}

}  // namespace cowl
