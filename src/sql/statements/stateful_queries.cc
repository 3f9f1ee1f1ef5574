#include "sql/statements/stateful_queries.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "connectors/registry.h"
#include "connectors/streams.h"
#include "sql/incremental/query_source.h"
#include "sql/statements/stream_tables.h"
#include "stream/table_sink.h"
#include "table/new_table.h"

namespace cowl {
namespace {

using incremental::Dataflow;
using incremental::KeptQuery;

struct StatefulPlan {
  std::shared_ptr<Workspace> fork;
  /// The fork's, with the keys that their databases give them.
  std::vector<StreamTable> streams;
  std::unique_ptr<Dataflow> dataflow;
};

Result<StatefulPlan> PlanState(Workspace& workspace, StreamJob& job, const std::string& sql,
                               const incremental::ResultShape& shape, StateStore store) {
  StatefulPlan plan;
  ARROW_ASSIGN_OR_RAISE(plan.fork, workspace.Fork(job.runtime()));
  Workspace& fork = *plan.fork;
  fork.functions->keeps_marks = true;
  ARROW_RETURN_NOT_OK(fork.SchemaOf(sql));
  fork.Detach();
  if (fork.streams->tables().empty())
    return Status::NotImplemented("a temporal join, or CURRENT_WATERMARK, needs a stream");
  std::vector<SourceTraits> streams;
  StreamOptions& options = job.options();
  plan.streams = fork.streams->tables();
  for (StreamTable& stream : plan.streams) {
    if (const auto& find_key = ConnectorNamed(stream.table.connector).find_key;
        find_key && stream.table.key.empty()) {
      ARROW_ASSIGN_OR_RAISE(const SourceDefinition definition, DefinitionOfSource(fork, stream));
      ARROW_ASSIGN_OR_RAISE(stream.table.key, find_key(definition, job.context()));
    }
    ARROW_ASSIGN_OR_RAISE(const auto source, OpenStream(fork, stream, /*shows_changes=*/false));
    streams.push_back(source->traits());
    if (streams.size() == 1 || stream.options.contains(option::kRejectPath))
      options = StreamOptionsOf(workspace, stream);
  }
  options.drain |= GetOr(workspace.settings, option::kRuntimeMode) == "batch";
  ARROW_RETURN_NOT_OK(CatchingDuckDb([&] {
    incremental::Flow flow{fork.engine, std::move(store),
                           NumberOr(fork.settings, option::kStateTtl, 0)};
    plan.dataflow = std::make_unique<Dataflow>(std::move(flow), sql, std::move(streams), shape);
    return Status::OK();
  }));
  return plan;
}

// Spaces, comments, hints and the letter case of words do not decide a result.
std::string Normalized(std::string_view text, const ReadingState& reading) {
  const Result<std::vector<Token>> tokens = Tokenizer(text).Next(reading);
  if (!tokens.ok()) return std::string(text);
  std::string words;
  for (size_t i = 0; i < tokens->size(); ++i) {
    const Token& token = (*tokens)[i];
    if (token.kind == Token::kHint && i + 1 < tokens->size()) {
      i += 1 + (*tokens)[i + 1].span;
    } else if (token.is_name()) {
      absl::StrAppend(&words, absl::AsciiStrToLower(token.value), " ");
    } else {
      absl::StrAppend(&words, token.kind == Token::kString ? SqlLiteral(token.value) : token.value,
                      " ");
    }
  }
  return words;
}

// A source's plain columns count only by what the plan keeps of them.
std::string DefinitionOf(const Workspace& fork, std::string_view written) {
  std::set<std::string> parts;
  for (const TableDefinition& table : fork.Borrowed()) {
    std::string part =
        absl::StrCat(Normalized(table.query, fork.reading), ";", absl::StrJoin(table.key, ","), ";",
                     Normalized(table.watermark, fork.reading));
    for (const ColumnDefinition& column : table.columns) {
      if (table.form != TableDefinition::kView && column.is_physical()) continue;
      absl::StrAppend(&part, ";", column.name, "=", Normalized(column.expression, fork.reading),
                      column.metadata_key);
    }
    parts.insert(absl::AsciiStrToLower(table.name) + ":" + part);
  }
  return absl::StrCat(Normalized(written, fork.reading), "\n", absl::StrJoin(parts, "\n"));
}

Result<SessionStreams::Planned> MakeJob(const std::shared_ptr<StreamJob>& job, StatefulPlan plan,
                                        std::shared_ptr<Sink> result, KeptQuery::Options options) {
  const Workspace& fork = *plan.fork;
  std::map<std::string, int> uses;
  for (const StreamTable& stream : plan.streams) {
    options.definition += absl::StrJoin(stream.table.key, ",");
    std::string name = absl::AsciiStrToLower(stream.table.name);
    if (const int use = ++uses[name]; use > 1) absl::StrAppend(&name, " (", use, ")");
    const int64_t idle_ms = NumberOr(stream.options, option::kIdlePartitions,
                                     NumberOr(fork.settings, option::kIdleSources, 0));
    options.inputs.push_back(
        {name, GetOr(stream.options, option::kResnapshot), absl::Milliseconds(idle_ms)});
  }
  const std::string targets = result->table() ? result->table()->path() : "";
  ARROW_ASSIGN_OR_RAISE(auto query, CatchingDuckDb([&]() -> Result<std::shared_ptr<KeptQuery>> {
                          return std::make_shared<KeptQuery>(*job, std::move(plan.dataflow),
                                                             std::move(result), std::move(options));
                        }));
  SourceTraits traits = incremental::TraitsOfInputs(*query);
  const auto open = [fork = plan.fork, streams = plan.streams](size_t number) {
    return OpenStream(*fork, streams[number], /*shows_changes=*/false);
  };
  const bool is_batch = GetOr(fork.settings, option::kRuntimeMode) == "batch";
  return SessionStreams::Planned{job,
                                 incremental::MakeQuerySource(std::move(query), open, is_batch),
                                 std::move(traits), targets};
}

// Gives the result's columns their places in the table.
class ResultTransform : public Transform {
 public:
  explicit ResultTransform(ColumnFiller filler) : filler_(std::move(filler)) {}

  Result<Output> Apply(const BatchPtr& rows) override {
    ARROW_ASSIGN_OR_RAISE(BatchPtr filled, filler_.Fill(*rows));
    return Output{std::move(filled), FirstNumbers(rows->num_rows())};
  }

  std::optional<std::set<int>> SourcesOf(const std::string& column) const override {
    return IsCopy(column) ? std::set{filler_.PlaceOf(column)} : std::set<int>();
  }

  bool KeepsEveryRow() const override { return true; }
  bool IsCopy(const std::string& column) const override { return filler_.PlaceOf(column) >= 0; }

  Result<BatchPtr> ApplyToAll(const BatchPtr& rows,
                              const std::vector<std::string>& columns) override {
    return filler_.Only(columns).Fill(*rows);
  }

 private:
  const ColumnFiller filler_;
};

}  // namespace

std::string QueryPositionName(const Target& target) {
  return "query:" + GetOr(target.options, option::kPositionName);
}

std::optional<std::vector<size_t>> KeyPlaces(const Table& table, const ColumnFiller& filler,
                                             Operation operation) {
  if (operation != Operation::kUpsert || table.key().empty()) return std::nullopt;
  std::vector<std::string> names = table.key();
  // Under an index for each partition, one key may be a row in each.
  if (table.store()->opened.index != IndexType::kGlobal)
    names.insert(names.end(), table.partition().begin(), table.partition().end());
  std::set<size_t> places;
  for (const std::string& name : names) {
    // Rows that differ in a struct may still share the member that keys them.
    if (absl::StrContains(name, '.')) return std::nullopt;
    if (filler.PlaceOf(name) >= 0) places.insert(filler.PlaceOf(name));
  }
  return std::vector(places.begin(), places.end());
}

Status InsertWithState(const Target& target, const std::string& sql, std::string_view written,
                       ColumnFiller filler, Operation operation) {
  Workspace& workspace = target.workspace;
  const std::string& path = target.table->path();
  const std::string owner = QueryPositionName(target);
  SessionStreams& streams = *workspace.streams;
  if (!streams.CheckRoute(owner, path, sql, "").ok()) {
    return Status::NotImplemented(
        "another INSERT that keeps state already writes to ", target.definition.name,
        "; join the two by UNION ALL, or give one ", "a '", option::kPositionName, "' in a hint");
  }
  ARROW_ASSIGN_OR_RAISE(const auto job, StreamJob::Make(workspace.engine->runtime(), {}));
  TableOptions reopening = OptionsToReopen(*target.table->store());
  reopening.runtime = job->runtime();
  ARROW_ASSIGN_OR_RAISE(auto table, Table::Open(path, reopening));
  ARROW_ASSIGN_OR_RAISE(
      StatefulPlan plan,
      PlanState(workspace, *job, sql, {.key = KeyPlaces(*table, filler, operation)},
                StateStore(job->context(), table->store(), owner)));
  for (const incremental::InputRows* input : plan.dataflow->inputs()) {
    if (input != nullptr && input->traits.name == path)
      return Status::Invalid("a stream cannot write to the table that it reads, ", path);
  }
  ApplyStreamOptions(target.options, job->options());
  job->options().operation = operation;
  const bool updates = plan.dataflow->updates();
  const SourceTraits result{.name = "its query",
                            .schema = plan.dataflow->schema(),
                            .has_changes = updates,
                            .is_log = updates};
  ARROW_ASSIGN_OR_RAISE(
      auto sink, TableSink::Make(*job, result, std::make_unique<ResultTransform>(std::move(filler)),
                                 std::move(table)));
  KeptQuery::Options options{owner, DefinitionOf(*plan.fork, written),
                             GetOr(target.options, option::kResnapshot)};
  ARROW_ASSIGN_OR_RAISE(SessionStreams::Planned planned,
                        MakeJob(job, std::move(plan), std::move(sink), std::move(options)));
  streams.AddRoute(owner, path, sql);
  streams.planned().push_back(std::move(planned));
  return Status::OK();
}

Result<ShownQuery> ShowWithState(Workspace& workspace, const std::shared_ptr<StreamJob>& job,
                                 const std::string& sql) {
  const auto plan = std::make_shared<StatefulPlan>();
  ARROW_ASSIGN_OR_RAISE(*plan, PlanState(workspace, *job, sql, {.is_shown = true},
                                         StateStore(job->context(), nullptr, "")));
  const Dataflow& dataflow = *plan->dataflow;
  return ShownQuery{plan->fork, dataflow.schema(), dataflow.limit(), dataflow.updates(),
                    [job, plan](std::shared_ptr<Sink> sink) {
                      return MakeJob(job, std::move(*plan), std::move(sink), {});
                    }};
}

Result<std::string> ExplainState(Workspace& workspace, const std::string& sql,
                                 std::optional<std::vector<size_t>> key) {
  ARROW_ASSIGN_OR_RAISE(const auto job, StreamJob::Make(workspace.engine->runtime(), {}));
  const bool is_shown = !key;
  ARROW_ASSIGN_OR_RAISE(const StatefulPlan plan,
                        PlanState(workspace, *job, sql, {is_shown, std::move(key)},
                                  StateStore(job->context(), nullptr, "")));
  return absl::StrCat("A stream whose result ",
                      plan.dataflow->updates() ? "has updates" : "only grows",
                      ", with this state:\n", plan.dataflow->Explain());
}

}  // namespace cowl
