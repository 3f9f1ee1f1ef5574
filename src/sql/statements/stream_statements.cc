#include "sql/statements/stream_statements.h"

#include <sstream>

#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "connectors/streams.h"
#include "sql/engine/stream_query.h"
#include "sql/incremental/kept_query.h"
#include "sql/statements/assignment.h"
#include "sql/statements/stateful_queries.h"
#include "sql/statements/stream_tables.h"
#include "stream/showing_sink.h"
#include "stream/table_sink.h"
#include "table/new_table.h"

namespace cowl {
namespace {

// A query that keeps no state, bound once and for all to what its names mean now.
struct PlannedStream {
  std::shared_ptr<Workspace> workspace;
  StreamTable table;
  std::unique_ptr<DeclaredSource> source;
  std::shared_ptr<StreamQuery> query;
};

// A query that needs state gives NotImplemented.
Result<PlannedStream> PlanStream(Workspace& workspace, StreamJob& job, const std::string& sql,
                                 bool shows_changes) {
  PlannedStream plan;
  ARROW_ASSIGN_OR_RAISE(plan.workspace, workspace.Fork(job.runtime()));
  Workspace& fork = *plan.workspace;
  ARROW_RETURN_NOT_OK(fork.SchemaOf(sql));
  fork.Detach();
  if (fork.streams->tables().size() != 1 || fork.streams->has_met_stream())
    return Status::NotImplemented("the query needs state");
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
    const int place = filler_.PlaceOf(column);
    return place < 0 ? std::set<int>() : query_->SourcesOf(place);
  }

  bool KeepsEveryRow() const override { return query_->keeps_every_row(); }

  bool IsCopy(const std::string& column) const override {
    const int place = filler_.PlaceOf(column);
    return place >= 0 && query_->AreCopies({place});
  }

  Result<BatchPtr> ApplyToAll(const BatchPtr& rows,
                              const std::vector<std::string>& columns) override {
    ColumnFiller some = filler_.Only(columns);
    std::vector<int> wanted;
    for (int& place : some.places) {
      if (place >= 0) wanted.push_back(std::exchange(place, static_cast<int>(wanted.size())));
    }
    ARROW_ASSIGN_OR_RAISE(const BatchPtr found, query_->ApplyToAll(rows, wanted));
    return some.Fill(*found);
  }

 private:
  std::shared_ptr<Workspace> workspace_;
  std::shared_ptr<StreamQuery> query_;
  ColumnFiller filler_;
};

Result<Changes> ResultOf(StreamQuery& query, const Changes& changes) {
  if (!changes.omitted.empty())
    return OmittedValueIsLost(*changes.rows->schema()->field(changes.omitted.begin()->first),
                              "only a table can keep the earlier one");
  ARROW_ASSIGN_OR_RAISE(const Transform::Output output, query.Apply(changes.rows));
  Changes result{output.rows};
  for (const int32_t origin : output.origins) result.kinds.push_back(changes.kinds[origin]);
  return result;
}

Result<BatchPtr> WithKinds(const Changes& changes) {
  TextColumn kinds;
  for (const RowKind kind : changes.kinds) kinds.Add(ShortName(kind));
  return changes.rows->AddColumn(0, "op", kinds.Finish());
}

Result<ShownQuery> PlanShowing(Workspace& workspace, const std::shared_ptr<StreamJob>& job,
                               const std::string& sql) {
  Result<PlannedStream> planned = PlanStream(workspace, *job, sql, /*shows_changes=*/true);
  if (planned.status().IsNotImplemented()) return ShowWithState(workspace, job, sql);
  ARROW_RETURN_NOT_OK(planned);
  const auto plan = std::make_shared<PlannedStream>(std::move(*planned));
  job->options() = StreamOptionsOf(workspace, plan->table);
  const auto feed = [job,
                     plan](const std::shared_ptr<Sink>& sink) -> Result<SessionStreams::Planned> {
    const auto show = [query = plan->query, sink](const Changes& changes) -> Result<int64_t> {
      ARROW_ASSIGN_OR_RAISE(const Changes result, ResultOf(*query, changes));
      return sink->Write(result);
    };
    ARROW_RETURN_NOT_OK(plan->source->Feed(std::make_shared<ShowingSink>(show)));
    const SourceTraits traits = plan->source->traits();
    return SessionStreams::Planned{job, std::move(plan->source), traits};
  };
  return ShownQuery{plan->workspace, plan->query->schema(), plan->query->limit(),
                    plan->source->traits().has_changes, feed};
}

// Whether each of the source's rows has a row of the table to itself, which its key finds. A job
// that has begun with rows that share one goes on so.
bool FollowsByKey(const PlannedStream& plan, const Table& table, const Positions& stored,
                  const ColumnFiller& filler, Operation operation) {
  const SourceTraits& source = plan.source->traits();
  if (!source.has_changes || !KeyPlaces(table, filler, operation)) return true;
  if (!plan.source->Own(stored).empty()) return true;
  const QueryTransform transform(plan, filler);
  std::set<std::string> used;
  for (const std::string& name : ColumnsOfPaths(table.key())) {
    const std::optional<std::set<int>> sources = transform.SourcesOf(name);
    if (!sources) return false;
    for (const int column : *sources) used.insert(source.schema->field(column)->name());
  }
  return source.key.empty() || used == std::set(source.key.begin(), source.key.end());
}

// The plan is unset if the INSERT needs state.
Result<std::optional<PlannedStream>> PlanWithoutState(const Target& target, StreamJob& job,
                                                      const std::string& sql,
                                                      const ColumnFiller& filler,
                                                      Operation operation) {
  Result<PlannedStream> plan = PlanStream(target.workspace, job, sql, /*shows_changes=*/false);
  if (plan.status().IsNotImplemented()) return std::nullopt;
  ARROW_RETURN_NOT_OK(plan);
  ARROW_ASSIGN_OR_RAISE(const Positions stored, target.table->ReadPositions());
  // The query may be a simpler form of one that has written the same source's rows with state.
  if (plan->query->limit() ||
      incremental::HasRead(stored, QueryPositionName(target), *plan->source))
    return std::nullopt;
  const bool follows = FollowsByKey(*plan, *target.table, stored, filler, operation);
  return follows ? std::optional(std::move(*plan)) : std::nullopt;
}

// Returns the query whose values have the columns' types.
Result<Sql> Assign(const Target& target, const Sql& query, const Placement& placement,
                   ColumnFiller& filler) {
  filler.fixed = placement.fixed;
  ARROW_ASSIGN_OR_RAISE(filler.columns, target.Columns());
  ARROW_ASSIGN_OR_RAISE(Sql assigned, AsAssigned(target.workspace, target.definition, query,
                                                 filler.columns, placement));
  ARROW_ASSIGN_OR_RAISE(const SchemaPtr given, target.workspace.SchemaOf(assigned));
  ARROW_ASSIGN_OR_RAISE(filler.places, placement.Places(filler.columns, given->fields()));
  return assigned;
}

// The job of the open statement set whose connection can serve that source too, or null.
Result<SessionStreams::Planned*> FindSharer(SessionStreams& streams, const DeclaredSource& source,
                                            const Table& table, const StreamOptions& options) {
  for (SessionStreams::Planned& planned : streams.planned()) {
    const StreamOptions& other = planned.job->options();
    const auto* declared = dynamic_cast<const DeclaredSource*>(planned.source.get());
    if (declared == nullptr || other.reject_path != options.reject_path ||
        other.messages_per_second != options.messages_per_second)
      continue;
    ARROW_ASSIGN_OR_RAISE(const Positions stored, table.ReadPositions());
    ARROW_ASSIGN_OR_RAISE(const bool can_share, declared->CanShare(source, stored));
    if (can_share) return &planned;
  }
  return nullptr;
}

Status ShowStream(Workspace& workspace, const Sql& sql, Audience audience) {
  ARROW_ASSIGN_OR_RAISE(const auto job, StreamJob::Make(workspace.engine->runtime(), {}));
  ARROW_ASSIGN_OR_RAISE(const ShownQuery plan, PlanShowing(workspace, job, sql.text));
  if (plan.limit == 0) return Status::OK();
  const bool collects = audience == Audience::kForeground && workspace.collected != nullptr;
  if (collects && !plan.limit && !job->options().drain)
    return Status::Invalid(
        "this query follows a stream, and so has no last row; give it a LIMIT, or drain");
  const auto kept = std::make_shared<arrow::RecordBatchVector>();
  auto show = [fork = plan.fork, kinds = plan.has_changes,
               out = audience == Audience::kNobody ? nullptr : workspace.out, &job = *job,
               left = plan.limit.value_or(INT64_MAX), kept,
               collects](const Changes& changes) mutable -> Result<int64_t> {
    if (left == 0) return 0;
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, kinds ? WithKinds(changes) : changes.rows);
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
  ARROW_ASSIGN_OR_RAISE(SessionStreams::Planned planned,
                        plan.feed(std::make_shared<ShowingSink>(std::move(show))));
  ARROW_RETURN_NOT_OK(
      workspace.streams->Start(std::move(planned), audience == Audience::kForeground));
  if (!collects) return Status::OK();
  return arrow::Table::FromRecordBatches(kept->empty() ? plan.schema : kept->front()->schema(),
                                         *kept)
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

Result<std::string> ExplainStream(Workspace& workspace, const Sql& query, const Target* target,
                                  const Placement& placement, Operation operation) {
  ARROW_ASSIGN_OR_RAISE(const auto job, StreamJob::Make(workspace.engine->runtime(), {}));
  ARROW_ASSIGN_OR_RAISE(const auto fork, workspace.Fork(job->runtime()));
  if (!fork->SchemaOf(query).ok() || fork->streams->tables().empty()) return "";
  const char* stateless = "A stream that keeps no state.\n";
  if (target == nullptr) {
    const Status status = PlanStream(workspace, *job, query.text, /*shows_changes=*/true).status();
    if (!status.IsNotImplemented()) return stateless;
    return ExplainState(workspace, query.text, std::nullopt);
  }
  ColumnFiller filler;
  ARROW_ASSIGN_OR_RAISE(const Sql assigned, Assign(*target, query, placement, filler));
  ARROW_ASSIGN_OR_RAISE(const auto plan,
                        PlanWithoutState(*target, *job, assigned.text, filler, operation));
  if (plan) return stateless;
  return ExplainState(workspace, assigned.text, KeyPlaces(*target->table, filler, operation));
}

Status InsertStream(const Target& target, const Insert& insert, const Placement& placement,
                    Operation operation) {
  Workspace& workspace = target.workspace;
  ColumnFiller filler;
  ARROW_ASSIGN_OR_RAISE(const Sql assigned, Assign(target, insert.query, placement, filler));
  ARROW_ASSIGN_OR_RAISE(auto job, StreamJob::Make(workspace.engine->runtime(), {}));
  const std::shared_ptr<StreamJob> own_job = job;
  ARROW_ASSIGN_OR_RAISE(std::optional<PlannedStream> stateless,
                        PlanWithoutState(target, *job, assigned.text, filler, operation));
  if (!stateless) {
    return InsertWithState(target, assigned.text,
                           insert.text.empty() ? insert.query.text : insert.text, std::move(filler),
                           operation);
  }
  PlannedStream plan = *std::move(stateless);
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
    streams.planned().push_back({job, std::move(plan.source), traits, path});
  } else {
    static_cast<DeclaredSource&>(*shared->source).Share(*plan.source);
    absl::StrAppend(&shared->targets, ", ", path);
  }
  return Status::OK();
}

}  // namespace cowl
