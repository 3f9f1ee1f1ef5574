// A lake's purge is that of each table which has the condition's columns, and of the mirrors'
// rejects.

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>

#include "base/columns.h"
#include "cowl/mirror.h"
#include "format/meta_columns.h"
#include "mirror/lake.h"
#include "mirror/lake_table.h"
#include "mirror/projection.h"
#include "sql/engine/scan_function.h"
#include "write/conversion.h"

namespace cowl {
namespace mirror {
namespace {

// A reject has its cells as text. One that its column cannot hold counts as null.
Result<BatchPtr> RowOfReject(const Json& image, const SchemaPtr& columns) {
  arrow::ArrayVector values;
  for (const FieldPtr& column : columns->fields()) {
    ARROW_ASSIGN_OR_RAISE(values.emplace_back(), arrow::MakeArrayOfNull(column->type(), 1));
    for (const auto& [name, cell] : image.items()) {
      std::string text;
      if (cell.is_null() || !absl::EqualsIgnoreCase(StoredName({name}), column->name()) ||
          !absl::CUnescape(TextOf(cell), &text))
        continue;
      ARROW_ASSIGN_OR_RAISE(const ArrayPtr given, RepeatText(text, 1));
      if (const auto value = Convert(given, *column); value.ok()) values.back() = *value;
    }
  }
  return arrow::RecordBatch::Make(columns, 1, std::move(values));
}

class LakePurger {
 public:
  LakePurger(const Lake& lake, const RowChooser& choose, bool dry_run)
      : lake_(lake), choose_(choose), dry_run_(dry_run) {}

  Result<Effects> Run() {
    ARROW_RETURN_NOT_OK(ChooseTables());
    // A purge that one table would refuse begins in none.
    for (const auto& [name, table] : tables_) {
      if (!dry_run_) ARROW_RETURN_NOT_OK(At(Purge(*table, choose_, {.dry_run = true}), name));
    }
    for (const auto& [name, table] : tables_) {
      ARROW_ASSIGN_OR_RAISE(const Effects own, At(lake_.Patiently([&, &own_table = *table] {
                              return Purge(own_table, choose_, {dry_run_});
                            }),
                                                  name));
      for (const Effect& effect : own)
        effects_.push_back({effect.action, effect.instant, JoinPath(name, effect.target)});
    }
    ARROW_ASSIGN_OR_RAISE(const auto checkpoints, lake_.ReadCheckpoints());
    for (const MirrorCheckpoint& checkpoint : std::views::values(checkpoints)) {
      for (const std::string& folder : checkpoint.settings.reject_paths)
        ARROW_RETURN_NOT_OK(PurgeRejects(folder, checkpoint.tables));
    }
    return effects_;
  }

 private:
  Result<bool> Chooses(const BatchPtr& rows) const {
    ARROW_ASSIGN_OR_RAISE(const auto chosen, choose_(ScanOfBatch(rows)));
    ARROW_ASSIGN_OR_RAISE(const auto all, chosen->ToTable());
    return all->num_rows() > 0;
  }

  Status ChooseTables() {
    ARROW_ASSIGN_OR_RAISE(const auto names, lake_.ListTables());
    Status refusal;
    for (const std::string& name : names) {
      ARROW_ASSIGN_OR_RAISE(auto table, lake_.OpenTable(name));
      ARROW_ASSIGN_OR_RAISE(const auto scan, Scan::Make(*table));
      ARROW_ASSIGN_OR_RAISE(const BatchPtr none, arrow::RecordBatch::MakeEmpty(scan->schema()));
      const Status status = Chooses(none).status();
      if (status.ok()) {
        columns_[name] = scan->schema();
        tables_[name] = std::move(table);
      } else {
        lake_.context().Notice(absl::StrCat(
            name, " is passed over: ", status.message().substr(0, status.message().find('\n'))));
        refusal = status;
      }
    }
    return tables_.empty() ? At(refusal, "no table of the lake can take the condition")
                           : Status::OK();
  }

  Result<bool> IsChosen(std::string_view line, const Json& entries) const {
    ARROW_ASSIGN_OR_RAISE(const Json reject, ParseJson(line));
    for (const auto& [name, columns] : columns_) {
      const std::vector<SourceName> sources = SourcesOfEntry(Member(entries, name));
      if (std::ranges::count(sources, TextOf(Member(reject, "table")), Dotted) == 0) continue;
      for (const char* image : {"before", "after"}) {
        if (!reject.contains(image)) continue;
        ARROW_ASSIGN_OR_RAISE(const BatchPtr row, RowOfReject(reject.at(image), columns));
        ARROW_ASSIGN_OR_RAISE(const bool is_chosen, Chooses(row));
        if (is_chosen) return true;
      }
    }
    return false;
  }

  Status PurgeRejects(const std::string& address, const Json& entries) {
    ARROW_ASSIGN_OR_RAISE(const Location folder, Locate(address, lake_.context()));
    ARROW_ASSIGN_OR_RAISE(const auto names, folder.storage->ListNames(folder.path));
    for (const std::string& name : names) {
      if (!name.starts_with("rejects-") || !name.ends_with(".jsonl")) continue;
      const std::string path = JoinPath(folder.path, name);
      ARROW_ASSIGN_OR_RAISE(const std::string text, folder.storage->Read(path));
      std::string kept;
      for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
        ARROW_ASSIGN_OR_RAISE(const bool is_chosen, At(IsChosen(line, entries), path));
        if (!is_chosen) absl::StrAppend(&kept, line, "\n");
      }
      if (kept == text) continue;
      effects_.push_back({kept.empty() ? "deleted" : "wrote", "", JoinPath(address, name)});
      if (dry_run_) continue;
      ARROW_RETURN_NOT_OK(kept.empty() ? folder.storage->Delete(path)
                                       : folder.storage->ReplacePrivately(path, kept));
    }
    return Status::OK();
  }

  const Lake& lake_;
  const RowChooser& choose_;
  const bool dry_run_;
  std::map<std::string, std::shared_ptr<Table>> tables_;
  std::map<std::string, SchemaPtr> columns_;
  Effects effects_;
};

}  // namespace
}  // namespace mirror

Result<Effects> PurgeLake(const std::string& lake, const RowChooser& choose,
                          const LakeOptions& options) {
  ARROW_ASSIGN_OR_RAISE(const auto opened, mirror::Lake::Open(lake, options.table));
  return mirror::LakePurger(opened, choose, options.dry_run).Run();
}

}  // namespace cowl
