#pragma once

#include "mirror/home.h"
#include "mirror/pipeline_file.h"
#include "sql/engine/row_queries.h"

namespace cowl::mirror {

/// The sources of each of the lake's tables.
using Groups = std::map<std::string, std::vector<SourceName>>;

/// Why each of some source tables is not mirrored, with the remedy.
using LeftOut = std::map<SourceName, std::string>;

/// What a mirror is to do, by its options, its pipeline file and how it last ran. Its const methods
/// are thread-safe.
class Plan {
 public:
  enum Use {
    kRun,
    /// Beside a mirror that has run, whose tables it takes. `tables` then chooses among them.
    kInspect,
    /// The same, and it makes rows as the mirror does.
    kShapeRows,
    /// The same as kInspect, though the lake may be gone.
    kRetire,
  };

  /// It asks only the lake.
  static Result<std::unique_ptr<Plan>> Make(const MirrorOptions& options, Use use);
  /// As for kInspect, with the source that a home's settings name.
  static Result<std::unique_ptr<Plan>> ForHome(MirrorOptions options, const std::string& home,
                                               const Settings& settings);

  Context& context() const { return options.runtime->context(); }
  std::function<bool()> IsCancelled() const {
    return [this] { return context().cancelled.load(); };
  }
  /// For people.
  std::string SourceText() const;

  /// `config` is a copy of the plan's, and must outlive it.
  Result<std::unique_ptr<Upstream>> Connect(DatabaseConfig& config,
                                            std::function<bool()> is_stopping) const;

  bool IsInDatabase(const SourceName& table) const;
  bool Selects(const SourceName& table) const;
  /// What `--tables` gave, in this run or an earlier one.
  const TableList& selected() const { return selected_; }
  /// The first that matches, or null.
  const Rule* TransformOf(const SourceName& table) const;
  /// Refuses a pattern that matches none of `tables`, which are all of the database's.
  Status CheckPatterns(const std::vector<SourceName>& tables) const;

  std::set<std::string> LakeNamesOf(const SourceName& table) const;
  bool Feeds(const SourceName& source, const std::string& table) const;
  /// Those that `tables` names, or names a source of. It is not for kRun.
  Result<Groups> Choose(Groups groups) const;
  /// Leaves out those that are not trusted to hide nothing, and those that have no key, unless a
  /// transform gives them one.
  Groups Group(const Listing& listing, LeftOut* left_out = nullptr) const;
  /// Refuses tables that would share a name by chance, or have different transforms.
  Result<const Rule*> RuleOf(const std::string& name, const std::vector<SourceName>& sources) const;

  TableOptions OptionsOf(const Rule& rule) const;
  bool IsText(const std::string& table, const std::string& column) const;

  MirrorOptions options;
  Pipeline pipeline;
  bool is_mysql = false;
  /// Empty for MySQL's tables of several databases.
  std::string database;
  DatabaseConfig config;
  std::optional<DatabaseConfig> replica;
  Properties table_options;
  absl::Duration interval;
  std::string reject_path;
  SchemaChange schema_change = SchemaChange::kEvolve;

  Home home;
  /// As it was found, but for the settings, which are this run's.
  Checkpoint checkpoint;
  bool has_new_patterns = true;
  std::shared_ptr<RowQueries> queries;

 private:
  Status ReadOptions(Properties& source);
  Status FindHome(Use use, Properties& source);
  Status Configure(Properties source);

  TableList selected_;
  TableList chosen_;
};

}  // namespace cowl::mirror
