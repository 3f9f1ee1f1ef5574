#include "mirror/preflight.h"

#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "base/cells.h"
#include "mirror/mirrored_table.h"
#include "mirror/schema_change.h"
#include "stream/remedies.h"
#include "table/new_table.h"

namespace cowl::mirror {
namespace {

class PreflightCheck {
 public:
  PreflightCheck(const MirrorConfig& mirror, Database& database, bool is_dry_run)
      : mirror_(mirror), database_(database), is_dry_run_(is_dry_run) {}

  Result<MirrorPreview> Run(const Listing& listing) {
    const auto names = std::views::keys(listing);
    const std::vector<SourceName> all(names.begin(), names.end());
    ARROW_RETURN_NOT_OK(mirror_.CheckPatterns(all));

    LeftOut left_out;
    const Groups groups = mirror_.Group(listing, &left_out);
    MirrorPreview preview;
    std::vector<Status> new_faults;
    for (const auto& [name, sources] : groups) {
      std::vector<Cell>& row = rows_.emplace_back(6);
      row[0] = name;
      row[1] = ListSources(sources);
      bool is_known = false;
      const Status status = SpellRemedy(CheckTable(name, sources, row, is_known), JobKind::kMirror);
      if (!status.ok()) row[5] = status.message();
      // One that has run is first brought up to its fault.
      if (is_dry_run_ || (!mirror_.options.pauses_tables && !is_known))
        preview.check &= At(status, name);
      if (!is_known) new_faults.push_back(At(status, name));
    }
    // A mirror of which every table would pause has nothing to do.
    if (!groups.empty() && new_faults.size() == groups.size() &&
        std::ranges::none_of(new_faults, &Status::ok))
      preview.check &= new_faults[0];
    for (const auto& [name, reason] : left_out)
      rows_.push_back({{}, Dotted(name), {}, {}, {}, "left out: " + reason});
    if (groups.empty() && mirror_.has_new_patterns)
      preview.check &= Status::Invalid("no table is left to mirror",
                                       left_out.empty() ? "; check the patterns"
                                                        : "; " + Dotted(left_out.begin()->first) +
                                                              ": " + left_out.begin()->second);
    if (preview.check.ok()) preview.check = CheckTextColumns();
    ARROW_ASSIGN_OR_RAISE(const bool is_running, mirror_.state_dir.IsRunning());
    preview.check = database_.Check(is_running ? TableDescriptions() : described_) & preview.check;
    arrow::FieldVector fields;
    for (const char* name : {"table", "source", "key", "partition", "columns", "note"})
      fields.push_back(arrow::field(name, arrow::utf8()));
    ARROW_ASSIGN_OR_RAISE(preview.tables, ToBatch(fields, rows_));
    return preview;
  }

 private:
  Status CheckTable(const std::string& name, const std::vector<SourceName>& sources,
                    std::vector<Cell>& row, bool& is_known) {
    ARROW_ASSIGN_OR_RAISE(const Rule* rule, mirror_.RuleOf(name, sources));
    ARROW_ASSIGN_OR_RAISE(
        const LakeTable table,
        LakeTable::Open(mirror_, name, *rule, Member(mirror_.checkpoint.tables, name)));
    ARROW_RETURN_NOT_OK(CheckOwnership(mirror_, table));
    is_known = table.stored.checkpoint.signature == SignatureOf(mirror_, name, *rule);
    ARROW_ASSIGN_OR_RAISE(const SourceSchemas schemas, SourceSchemas::Describe(database_, sources));
    for (const TableDescription& source : std::views::values(schemas.sources)) {
      for (const SourceColumn& column : source.layout->columns)
        columns_.push_back(name + "." + column.name);
    }
    ARROW_ASSIGN_OR_RAISE(
        const SchemaChangePlan plan,
        PlanSchemaChange(mirror_, database_, name, *rule, table.stored.checkpoint, schemas));
    ARROW_ASSIGN_OR_RAISE(const Projection projection,
                          Projection::Make(mirror_, *rule, plan.checkpoint));
    row[2] = absl::StrJoin(projection.key, ", ");
    row[3] = TextOrNull(absl::StrJoin(projection.partition, ", "));
    row[4] =
        absl::StrJoin(projection.output->fields(), ", ", [](std::string* out, const FieldPtr& one) {
          absl::StrAppend(out, one->name(), " ", SuggestType(*one->type()));
        });
    row[5] = TextOrNull(plan.news);
    ARROW_RETURN_NOT_OK(table.Check(projection));
    if (!table.table) {
      ARROW_ASSIGN_OR_RAISE(
          const auto store,
          TableStore::Make(table.PathIn(mirror_), OptionsForNew(mirror_, *rule, projection)));
      ARROW_RETURN_NOT_OK(NewTableProperties(*store, *projection.output));
    }
    if (sources.size() > 1 && mirror_.is_first_edition() && projection.input.metadata.empty())
      mirror_.context().Notice(
          absl::StrCat("rows of ", name, " that have one key in several shards ",
                       "become one; if keys repeat, project __table_name__ or ",
                       "__schema_name__ and add it to primary-keys"));
    described_.insert(schemas.sources.begin(), schemas.sources.end());
    return Status::OK();
  }

  Status CheckTextColumns() const {
    for (const std::string& column : mirror_.options.text_columns) {
      if (mirror_.has_new_patterns && !IsAmong(column, columns_))
        return Status::Invalid("--text names ", column,
                               ", which is not among the mirror's columns");
    }
    return Status::OK();
  }

  const MirrorConfig& mirror_;
  Database& database_;
  const bool is_dry_run_;
  CellRows rows_;
  TableDescriptions described_;
  /// Each with its table's name.
  std::vector<std::string> columns_;
};

Status CheckRejectPath(const MirrorConfig& mirror) {
  if (mirror.reject_path.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Location folder, Locate(mirror.reject_path, mirror.context()));
  for (std::string path = folder.address; path.size() > 1; path = ParentPath(path)) {
    if (ParentPath(path) != mirror.state_dir.lake().address) continue;
    ARROW_ASSIGN_OR_RAISE(const bool is_table, Table::Exists(path, mirror.OptionsOf({})));
    if (is_table)
      return Status::Invalid("the reject path lies within a table; choose another folder");
  }
  return Status::OK();
}

}  // namespace

Result<MirrorPreview> Preflight(MirrorConfig& mirror, std::function<bool()> is_stopping,
                                bool is_dry_run) {
  ARROW_ASSIGN_OR_RAISE(const bool is_table,
                        Table::Exists(mirror.state_dir.lake().address, mirror.OptionsOf({})));
  if (is_table)
    return Status::Invalid(mirror.state_dir.lake().address,
                           " is a table; a lake is a folder of tables");
  ARROW_RETURN_NOT_OK(CheckRejectPath(mirror));

  ARROW_ASSIGN_OR_RAISE(const auto database,
                        mirror.Connect(std::move(is_stopping), /*lists_all=*/true));
  ARROW_ASSIGN_OR_RAISE(const Listing listing, database->ListTables());
  ARROW_ASSIGN_OR_RAISE(mirror.checkpoint.settings.hiding, FindHiding(mirror, *database, listing));
  return PreflightCheck(mirror, *database, is_dry_run).Run(listing);
}

std::string ListSources(const std::vector<SourceName>& sources) {
  if (sources.size() < 2) return sources.empty() ? "" : Dotted(sources[0]);
  return absl::StrCat(Dotted(sources[0]), " and ", sources.size() - 1, " more");
}

}  // namespace cowl::mirror
