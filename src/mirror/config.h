#pragma once

#include "cdc/capture_policy.h"
#include "mirror/pipeline_file.h"
#include "mirror/state_dir.h"
#include "sql/engine/row_queries.h"

namespace cowl::mirror {

/// Why each of some source tables is not mirrored, with the remedy.
using LeftOut = std::map<SourceName, std::string>;

/// What a mirror is to do, by its options, its pipeline file and how it last ran. Its const methods
/// are thread-safe.
class MirrorConfig {
 public:
  enum Use {
    kRun,
    /// Beside a mirror that has run, whose tables it takes. `tables` then chooses among them.
    kInspect,
    /// Like kInspect, but it also makes rows as the mirror does.
    kShapeRows,
    /// Like kInspect, though the lake may be gone.
    kRetire,
  };

  /// It asks only the lake.
  static Result<std::unique_ptr<MirrorConfig>> Make(const MirrorOptions& options, Use use);
  /// As for kInspect, with the source that a state folder's settings name.
  static Result<std::unique_ptr<MirrorConfig>> ForStateDir(MirrorOptions options,
                                                           const std::string& state_dir,
                                                           const Settings& settings);

  Context& context() const { return options.runtime->context(); }
  std::function<bool()> IsCancelled() const {
    return [this] { return context().cancelled.load(); };
  }
  /// The source as messages name it.
  std::string SourceText() const;

  /// A connection that lists the selected tables or, with `lists_all`, all of the database's.
  Result<std::unique_ptr<Database>> Connect(std::function<bool()> is_stopping,
                                            bool lists_all = false) const;
  /// Whether it has the defaults of the first release; see Settings::edition.
  bool is_first_edition() const { return checkpoint.settings.edition == 1; }

  bool has_schemas() const { return capture.product.has_schemas; }

  bool IsInDatabase(const SourceName& table) const;
  bool Selects(const SourceName& table) const;
  /// What `--tables` gave, in this run or an earlier one.
  const TableList& selected() const { return selected_; }
  /// The first transform that matches, or null.
  const Rule* TransformOf(const SourceName& table) const;
  /// Refuses a pattern that matches none of `tables`, which are all of the database's.
  Status CheckPatterns(const std::vector<SourceName>& tables) const;

  std::set<std::string> LakeNamesOf(const SourceName& table) const;
  bool Feeds(const SourceName& source, const std::string& table) const;
  /// The groups that the option `tables` names, or names a source of. It is not for kRun.
  Result<Groups> Choose(Groups groups) const;
  /// Leads the listed sources to the lake's tables. It leaves out those that may have hidden
  /// values, and those that the server cannot log safely.
  Groups Group(const Listing& listing, LeftOut* left_out = nullptr) const;
  /// Refuses tables that would share a name by chance, or have different transforms.
  Result<const Rule*> RuleOf(const std::string& name, const std::vector<SourceName>& sources) const;

  TableOptions OptionsOf(const Rule& rule) const;
  bool IsText(const std::string& table, const std::string& column) const;

  MirrorOptions options;
  Pipeline pipeline;

  /// Empty for MySQL's tables of several databases.
  std::string database;
  CaptureOptions capture;
  Properties table_options;
  absl::Duration interval;
  std::string reject_path;
  SchemaChange schema_change = SchemaChange::kEvolve;

  MirrorStateDir state_dir;
  /// The checkpoint as it was found, but for its settings, which are this run's.
  MirrorCheckpoint checkpoint;
  bool has_new_patterns = true;
  std::shared_ptr<RowQueries> queries;

 private:
  Status ReadOptions(Properties& source);
  Status FindStateDir(Use use, Properties& source);
  Status Configure(Properties source);

  /// Empty if the table is mirrored.
  std::string ReasonToLeaveOut(const SourceName& table, const Listing& listing) const;

  TableList selected_;
  TableList chosen_;
};

}  // namespace cowl::mirror
