#include "mirror/review.h"

#include <ranges>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#include "base/cells.h"
#include "cdc/remedies.h"
#include "mirror/judge.h"
#include "table/new_table.h"

namespace cowl::mirror {
namespace {

class Reviewer {
 public:
  Reviewer(const Plan& plan, Upstream& upstream) : plan_(plan), upstream_(upstream) {}

  Result<MirrorPreview> Run(Listing listing) {
    const auto names = std::views::keys(listing);
    const std::vector<SourceName> all(names.begin(), names.end());
    ARROW_RETURN_NOT_OK(plan_.CheckPatterns(all));
    std::erase_if(listing, [this](const auto& one) { return !plan_.Selects(one.first); });
    LeftOut left_out;
    const Groups groups = plan_.Group(listing, &left_out);
    MirrorPreview preview;
    for (const auto& [name, sources] : groups) {
      std::vector<Cell>& row = rows_.emplace_back(6);
      row[0] = name;
      row[1] = ListSources(sources);
      bool is_known = false;
      const Status status =
          SpellRemedy(ReviewTable(name, sources, row, is_known), JobKind::kMirror);
      if (!status.ok()) row[5] = status.message();
      // One that has run is first brought up to its fault.
      if (!plan_.options.pauses_tables && !is_known) preview.check &= At(status, name);
    }
    for (const auto& [name, reason] : left_out)
      rows_.push_back({{}, Dotted(name), {}, {}, {}, "left out: " + reason});
    if (groups.empty() && plan_.has_new_patterns)
      preview.check &= Status::Invalid("no table is left to mirror",
                                       left_out.empty() ? "; check the patterns"
                                                        : "; " + Dotted(left_out.begin()->first) +
                                                              ": " + left_out.begin()->second);
    if (preview.check.ok()) preview.check = CheckTextColumns();
    ARROW_ASSIGN_OR_RAISE(const bool is_running, plan_.home.IsRunning());
    preview.check = upstream_.Check(is_running ? Descriptions() : described_) & preview.check;
    arrow::FieldVector fields;
    for (const char* name : {"table", "source", "key", "partition", "columns", "note"})
      fields.push_back(arrow::field(name, arrow::utf8()));
    ARROW_ASSIGN_OR_RAISE(preview.tables, ToBatch(fields, rows_));
    return preview;
  }

 private:
  Status ReviewTable(const std::string& name, const std::vector<SourceName>& sources,
                     std::vector<Cell>& row, bool& is_known) {
    ARROW_ASSIGN_OR_RAISE(const Rule* rule, plan_.RuleOf(name, sources));
    ARROW_ASSIGN_OR_RAISE(
        const LakeTable table,
        LakeTable::Open(plan_, name, *rule, Member(plan_.checkpoint.tables, name)));
    ARROW_RETURN_NOT_OK(CheckOwnership(plan_, table));
    is_known = table.record.signature == SignatureOf(plan_, name, *rule);
    ARROW_ASSIGN_OR_RAISE(const Exam exam, Exam::Take(plan_, upstream_, name, sources));
    for (const Description& source : std::views::values(exam.sources)) {
      for (const SourceColumn& column : source.layout->columns)
        columns_.push_back(name + "." + column.name);
    }
    ARROW_ASSIGN_OR_RAISE(const Verdict verdict, Judge(plan_, upstream_, table.record, exam));
    ARROW_ASSIGN_OR_RAISE(const Shape shape, Shape::Make(plan_, *rule, verdict.record));
    row[2] = absl::StrJoin(shape.key, ", ");
    row[3] = TextOrNull(absl::StrJoin(shape.partition, ", "));
    row[4] = absl::StrJoin(shape.output->fields(), ", ", [](std::string* out, const FieldPtr& one) {
      absl::StrAppend(out, one->name(), " ", SuggestType(*one->type()));
    });
    row[5] = TextOrNull(verdict.news);
    ARROW_RETURN_NOT_OK(table.Check(shape));
    if (!table.table) {
      ARROW_ASSIGN_OR_RAISE(const auto store, TableStore::Make(table.PathIn(plan_),
                                                               OptionsForNew(plan_, *rule, shape)));
      ARROW_RETURN_NOT_OK(NewTableProperties(*store, *shape.output));
    }
    if (sources.size() > 1 && shape.input.metadata.empty())
      plan_.context().Notice(absl::StrCat("rows of ", name, " that have one key in several shards ",
                                          "become one; if keys repeat, project __table_name__ or ",
                                          "__schema_name__ and add it to primary-keys"));
    described_.insert(exam.sources.begin(), exam.sources.end());
    return Status::OK();
  }

  Status CheckTextColumns() const {
    for (const std::string& column : plan_.options.text_columns) {
      if (plan_.has_new_patterns && !IsAmong(column, columns_))
        return Status::Invalid("--text names ", column,
                               ", which is not among the mirror's columns");
    }
    return Status::OK();
  }

  const Plan& plan_;
  Upstream& upstream_;
  CellRows rows_;
  Descriptions described_;
  /// Each with its table's name.
  std::vector<std::string> columns_;
};

Status CheckRejectPath(const Plan& plan) {
  if (plan.reject_path.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Location folder, Locate(plan.reject_path, plan.context()));
  for (std::string path = folder.address; path.size() > 1; path = ParentPath(path)) {
    if (ParentPath(path) != plan.home.lake().address) continue;
    ARROW_ASSIGN_OR_RAISE(const bool is_table, Table::Exists(path, plan.OptionsOf({})));
    if (is_table)
      return Status::Invalid("the reject path lies within a table; choose another folder");
  }
  return Status::OK();
}

}  // namespace

Result<MirrorPreview> Review(Plan& plan, std::function<bool()> is_stopping) {
  ARROW_ASSIGN_OR_RAISE(const bool is_table,
                        Table::Exists(plan.home.lake().address, plan.OptionsOf({})));
  if (is_table)
    return Status::Invalid(plan.home.lake().address, " is a table; a lake is a folder of tables");
  ARROW_RETURN_NOT_OK(CheckRejectPath(plan));
  DatabaseConfig config = plan.config;
  config.chooses = std::bind_front(&Plan::IsInDatabase, &plan);
  ARROW_ASSIGN_OR_RAISE(const auto upstream, plan.Connect(config, std::move(is_stopping)));
  ARROW_ASSIGN_OR_RAISE(Listing listing, upstream->Survey());
  ARROW_ASSIGN_OR_RAISE(plan.checkpoint.settings.hiding, FindHiding(plan, *upstream, listing));
  return Reviewer(plan, *upstream).Run(std::move(listing));
}

std::string ListSources(const std::vector<SourceName>& sources) {
  if (sources.size() < 2) return sources.empty() ? "" : Dotted(sources[0]);
  return absl::StrCat(Dotted(sources[0]), " and ", sources.size() - 1, " more");
}

Status CheckOwnership(const Plan& plan, const LakeTable& table) {
  if (!table.is_foreign || plan.config.start != StartMode::kInitial) return Status::OK();
  return Status::Invalid(table.table->path(),
                         " has rows that no mirror wrote; move it away, or go ",
                         "on from where its writer ended with --start-from");
}

}  // namespace cowl::mirror
