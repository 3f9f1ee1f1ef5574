#include <iostream>

#include <arrow/api.h>

#include "cli/commands.h"
#include "cowl/mirror.h"
#include "cowl/services.h"

namespace cowl::cli {
namespace {

using arrow::Result;
using arrow::Status;
using Rows = std::shared_ptr<arrow::RecordBatch>;

struct TableArguments {
  std::string path;
  TableOptions options;
  OutputFormat format = OutputFormat::kTable;
  DeleteOptions deleting;
  CompactOptions compact;
  ClusterOptions cluster;
  IndexOptions indexes;
  std::string instant;
  bool deletes_savepoint = false;
  bool force = false;
  bool drops_damaged = false;
  int version = 0;
  std::string condition;
};

struct Output {
  const TableArguments& arguments;
  Session& session;
  Console& console;

  Status Print(const Result<Rows>& rows) const {
    ARROW_RETURN_NOT_OK(rows);
    return session.Print(*rows, arguments.format, std::cout);
  }

  Status Report(const Result<Effects>& effects) const {
    ARROW_RETURN_NOT_OK(effects);
    if (!effects->empty()) ARROW_RETURN_NOT_OK(Print(ToRows(*effects)));
    if (effects->empty() || arguments.deleting.dry_run) {
      console.Log("info", effects->empty() ? "nothing to do" : "dry run: nothing was changed");
    }
    return Status::OK();
  }
};

struct Invocation : Output {
  const Table& table;
};

Result<Effects> RunOnLake(const TableArguments& given, bool restores) {
  const LakeOptions options{given.options, given.deleting.dry_run, given.force};
  if (restores) return RestoreLake(given.path, given.instant, options);
  if (given.deletes_savepoint) return DeleteLakeSavepoint(given.path, given.instant, options);
  if (given.instant.empty()) return SavepointLake(given.path, options);
  return Status::Invalid("a lake's savepoint is of each table's latest commit; give no instant");
}

// One wide row is easier to read as a column.
Status RunDescribe(const Invocation& call) {
  ARROW_ASSIGN_OR_RAISE(const Rows row, Describe(call.table));
  if (call.arguments.format != OutputFormat::kTable) return call.Print(row);
  for (int i = 0; i < row->num_columns(); ++i) {
    ARROW_ASSIGN_OR_RAISE(const auto value, row->column(i)->GetScalar(0));
    std::string name = row->column_name(i);
    name.resize(18, ' ');
    std::cout << name << (value->is_valid ? WithoutControls(value->ToString()) : "none") << "\n";
  }
  return Status::OK();
}

Status RunCheck(const Invocation& call) {
  ARROW_ASSIGN_OR_RAISE(const Rows findings, Check(call.table));
  const int64_t count = findings->num_rows();
  if (count == 0) {
    call.console.Log("info", "no problem found");
    return Status::OK();
  }
  ARROW_RETURN_NOT_OK(call.Print(findings));
  return Status::Invalid(call.table.path(), " has ", count, count == 1 ? " problem" : " problems");
}

class Verbs {
 public:
  using Run = std::function<Status(const Invocation&)>;

  explicit Verbs(CLI::App& parent) : parent_(parent) {}

  CLI::App& Add(const char* name, const char* description, Run run) {
    CLI::App& parser = *parent_.add_subcommand(name, description);
    parser.add_option("TABLE", arguments.path, "The table's folder or URI")->required();
    AddOutputFormat(parser, arguments.format);
    AddHudiOptions(parser, arguments.options);
    runs_[&parser] = std::move(run);
    return parser;
  }

  CLI::App& AddDeleting(const char* name, const char* description, Run run) {
    CLI::App& parser = Add(name, description, std::move(run));
    parser.add_flag("--dry-run", arguments.deleting.dry_run, "Show what would go; change nothing");
    return parser;
  }

  /// Flags that stand for Hudi's options.
  void AddShorthand(CLI::App& parser, const char* flag, const char* description, const char* key,
                    const char* policy = nullptr) {
    const auto set = [this, key, policy](int64_t count) {
      arguments.options.properties[key] = std::to_string(count);
      if (policy != nullptr) arguments.options.properties["hoodie.clean.policy"] = policy;
    };
    parser.add_option_function<int64_t>(flag, set, description)->check(CLI::NonNegativeNumber);
  }

  Status RunChosen(Environment& environment) {
    arguments.options.runtime = environment.runtime;
    const CLI::App* verb = parent_.get_subcommands()[0];
    const bool restores = verb->get_name() == "restore";
    const bool purges = verb->get_name() == "purge";
    ARROW_ASSIGN_OR_RAISE(const bool is_lake, restores || purges || verb->get_name() == "savepoint"
                                                  ? IsLake(arguments.path, arguments.options)
                                                  : false);
    ARROW_ASSIGN_OR_RAISE(const auto session, Session::Make({environment.runtime}));
    const Output output{arguments, *session, environment.console};
    if (is_lake && purges)
      return output.Report(PurgeLake(arguments.path, session->Where(arguments.condition),
                                     {arguments.options, arguments.deleting.dry_run}));
    if (is_lake) return output.Report(RunOnLake(arguments, restores));
    ARROW_ASSIGN_OR_RAISE(const auto table, Table::Open(arguments.path, arguments.options));
    return runs_.at(verb)({output, *table});
  }

  TableArguments arguments;

 private:
  CLI::App& parent_;
  std::map<const CLI::App*, Run> runs_;
};

void AddViews(Verbs& verbs) {
  verbs.Add("describe", "Sizes, backlogs, the last commit, and what to run", RunDescribe);
  verbs.Add("timeline", "Every instant, archived ones included",
            [](const Invocation& call) { return call.Print(call.table.ReadTimeline()); });
  verbs.Add("files", "The files of the latest snapshot",
            [](const Invocation& call) { return call.Print(call.table.ReadFiles()); });
  verbs.Add("check", "Read everything, and report what is missing, stray or damaged", RunCheck);
}

void AddUpkeep(Verbs& verbs) {
  TableArguments& given = verbs.arguments;
  verbs
      .Add("compact", "Merge logs into base files",
           [&](const Invocation& call) { return call.Report(Compact(call.table, given.compact)); })
      .add_flag("--plan-only", given.compact.plan_only, "Leave the plan for a later run");
  verbs
      .Add("cluster", "Merge small files, or sort whole partitions",
           [&](const Invocation& call) { return call.Report(Cluster(call.table, given.cluster)); })
      .add_option("--sort-by", given.cluster.sort_by, "The columns to sort by")
      ->delimiter(',')
      ->allow_extra_args(false);
  CLI::App& clean = verbs.AddDeleting(
      "clean", "Delete old file versions",
      [&](const Invocation& call) { return call.Report(Clean(call.table, given.deleting)); });
  CLI::App& retention = *clean.add_option_group("Retention")->require_option(0, 1);
  verbs.AddShorthand(retention, "--retain-commits", "Keep the latest N commits readable",
                     "hoodie.clean.commits.retained", "KEEP_LATEST_COMMITS");
  verbs.AddShorthand(retention, "--retain-hours", "Keep N hours readable",
                     "hoodie.clean.hours.retained", "KEEP_LATEST_BY_HOURS");
  verbs.AddShorthand(retention, "--retain-versions", "Keep N versions of each file",
                     "hoodie.clean.fileversions.retained", "KEEP_LATEST_FILE_VERSIONS");
  verbs.AddShorthand(verbs.AddDeleting("archive", "Move old instants off the active timeline",
                                       [&](const Invocation& call) {
                                         return call.Report(Archive(call.table, given.deleting));
                                       }),
                     "--keep", "Leave N commits active", "hoodie.keep.min.commits");
  CLI::App& sync =
      verbs.Add("sync-hive", "Register the table and its partitions in a Hive Metastore",
                [](const Invocation& call) { return call.Report(SyncHive(call.table)); });
  for (const auto& [flag, key, description] :
       {std::tuple("--metastore-uris", "hive_sync.metastore.uris",
                   "thrift://HOST:PORT; by default from HIVE_CONF_DIR"),
        {"--database", "hive_sync.db", "By default the table's own, or `default`"},
        {"--table", "hive_sync.table", "By default the table's own name"}}) {
    sync.add_option_function<std::string>(
        flag, [&given, key](const std::string& value) { given.options.properties[key] = value; },
        description);
  }
  verbs.Add("sync-iceberg", "Make the table's Iceberg view, or bring it up to date",
            [](const Invocation& call) { return call.Report(SyncIceberg(call.table)); });
  verbs
      .Add("upgrade", "Raise the table's version",
           [&](const Invocation& call) { return call.Report(Upgrade(call.table, given.version)); })
      .add_option("--to", given.version, "By default 6 for older tables, and else 9")
      ->check(CLI::IsMember({6, 8, 9}));
}

void AddIndexing(Verbs& verbs) {
  IndexOptions& given = verbs.arguments.indexes;
  CLI::App& parser = verbs.Add(
      "index", "List, build or drop the metadata table's indexes", [&](const Invocation& call) {
        const bool lists = given.add.empty() && given.drop.empty() && !given.rebuild;
        return lists ? call.Print(ListIndexes(call.table))
                     : call.Report(ChangeIndexes(call.table, given));
      });
  parser.add_option("--add", given.add, "files, column_stats, partition_stats or record_index")
      ->delimiter(',')
      ->allow_extra_args(false);
  parser.add_option("--drop", given.drop, "Any index; `files` takes the whole metadata table")
      ->delimiter(',')
      ->allow_extra_args(false);
  parser.add_flag("--rebuild", given.rebuild, "Make all anew from the table's files");
}

void AddUndoing(Verbs& verbs) {
  TableArguments& given = verbs.arguments;
  CLI::App& savepoint = verbs.AddDeleting(
      "savepoint", "Keep a commit, or a whole lake, for a restore", [&](const Invocation& call) {
        return call.Report(given.deletes_savepoint
                               ? DeleteSavepoint(call.table, given.instant, given.deleting)
                               : Savepoint(call.table, given.instant));
      });
  savepoint.get_option("--dry-run")
      ->needs(savepoint.add_flag("--delete", given.deletes_savepoint, "Remove the savepoint"));
  CLI::App& restore = verbs.AddDeleting(
      "restore", "Undo every commit after a savepoint", [&](const Invocation& call) {
        return call.Report(Restore(call.table, given.instant, given.deleting));
      });
  restore.add_flag("--force", given.force,
                   "For a lake: even if its source cannot replay from there");
  CLI::App& rollback =
      verbs.AddDeleting("rollback", "Undo the latest commit", [&](const Invocation& call) {
        return call.Report(Rollback(call.table, given.instant, given.deleting));
      });
  // An empty one, as from a variable that is not set, must not come to mean the latest.
  const auto is_given = [](const std::string& text) { return text.empty() ? "it is empty" : ""; };
  for (CLI::App* parser : {&savepoint, &restore, &rollback}) {
    parser->add_option("INSTANT,--instant", given.instant, "By default, the latest")
        ->check(is_given);
  }
  verbs
      .AddDeleting(
          "repair", "Undo every commit since a damaged table was last whole",
          [&](const Invocation& call) {
            return call.Report(Repair(call.table, {given.drops_damaged, given.deleting.dry_run}));
          })
      .add_flag("--drop-damaged", given.drops_damaged,
                "Keep the commits, and give up the rows of the file groups that cannot be read");
  verbs
      .AddDeleting("purge",
                   "Erase rows of a table or a lake, with every file version that holds them",
                   [&](const Invocation& call) {
                     const RowChooser choose = call.session.Where(given.condition);
                     return call.Report(Purge(call.table, choose, given.deleting));
                   })
      .add_option("--where", given.condition, "A SQL condition on the table's columns")
      ->required();
}

}  // namespace

Command AddTableCommand(CLI::App& app) {
  CLI::App& parser = *app.add_subcommand("table", "Inspect and look after a table");
  parser.require_subcommand(1);
  const auto verbs = std::make_shared<Verbs>(parser);
  AddViews(*verbs);
  AddUpkeep(*verbs);
  AddIndexing(*verbs);
  AddUndoing(*verbs);
  return {&parser, [verbs](Environment& environment) { return verbs->RunChosen(environment); }};
}

}  // namespace cowl::cli
