// UPDATE, DELETE and MERGE. One query finds each row's clause and new values, and is kept in a
// table of DuckDB's; each clause then writes its share, all in one commit.

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/substitute.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "sql/statements/relations.h"
#include "sql/statements/statements.h"
#include "sql/statements/target.h"
#include "table/table_store.h"

namespace cowl {
namespace {

using Clause = ChangeRows::Clause;

constexpr const char* kSourceTable = "cowl_merge_source";
constexpr const char* kFoundTable = "cowl_found_rows";

class RowChanger {
 public:
  RowChanger(const Target& target, const ChangeRows& change)
      : workspace_(target.workspace),
        target_(target),
        change_(change),
        alias_(SqlIdentifier(change.alias)) {}

  ~RowChanger() {
    workspace_.offered.reset();
    for (const char* name : {kSourceTable, kFoundTable}) {
      std::ignore = workspace_.engine->Start(absl::StrCat("DROP TABLE IF EXISTS ", name));
    }
  }

  Status Explain() {
    ARROW_RETURN_NOT_OK(Prepare());
    source_ = change_.source;
    return workspace_.PrintPlan(
        "Changes the rows of " + target_.definition.name + " that this finds:\n", {SearchAll()});
  }

  Status Stage(Transaction& transaction) {
    ARROW_RETURN_NOT_OK(Prepare());
    if (!change_.source.empty()) {
      ARROW_RETURN_NOT_OK(Keep(kSourceTable, "FROM " + change_.source));
      source_ = absl::StrCat(kSourceTable, " ", SqlIdentifier(change_.source_alias));
    }
    ARROW_RETURN_NOT_OK(Keep(kFoundTable, SearchAll()));
    ARROW_RETURN_NOT_OK(CheckOneMatch());
    // All deletes come first, so that none removes what another clause writes.
    for (size_t i = 0; i < change_.clauses.size(); ++i)
      ARROW_RETURN_NOT_OK(StageDeletes(transaction, i));
    for (size_t i = 0; i < change_.clauses.size(); ++i)
      ARROW_RETURN_NOT_OK(StageRows(transaction, i));
    return Status::OK();
  }

 private:
  Status Keep(const char* name, const std::string& query) const {
    return workspace_.engine
        ->Start(absl::StrCat("CREATE OR REPLACE TEMP TABLE ", name, " AS ", query))
        .status();
  }

  // Every query reads the one snapshot. Gives each clause a value for each column that it sets.
  Status Prepare() {
    ARROW_ASSIGN_OR_RAISE(workspace_.offered, Scan::Make(*target_.table));
    stored_ =
        absl::StrCat("(", WholeRelationOf(target_.definition, Workspace::kOffered), ") ", alias_);
    ARROW_ASSIGN_OR_RAISE(const SchemaPtr schema, target_.table->ReadSchema());
    ARROW_ASSIGN_OR_RAISE(const auto declared, target_.Columns());
    columns_ = schema->fields();
    values_.clear();
    for (const Clause& clause : change_.clauses) {
      std::map<int, std::string>& values = values_.emplace_back();
      auto given = clause.values;
      for (const FieldPtr& column : clause.takes_all ? declared : arrow::FieldVector()) {
        given.emplace_back(column->name(), SqlIdentifier(change_.source_alias) + "." +
                                               SqlIdentifier(column->name()));
      }
      if (!given.empty() && given[0].first.empty() && given.size() != declared.size()) {
        return Status::Invalid("the INSERT gives ", given.size(), " values for ", declared.size(),
                               " columns");
      }
      for (size_t i = 0; i < given.size(); ++i) {
        const std::string& name = given[i].first.empty() ? declared[i]->name() : given[i].first;
        const int column = FindField(columns_, name);
        if (column < 0)
          return Status::Invalid("there is no stored column `", name, "` among ",
                                 ListNames(columns_));
        if (!values.emplace(column, given[i].second).second)
          return Status::Invalid("the column `", name, "` is set twice");
      }
    }
    return Status::OK();
  }

  bool Locates(const arrow::Field& column) const {
    const auto is_it = [&](const std::string& name) {
      return absl::EqualsIgnoreCase(ColumnOfPath(name), column.name());
    };
    return std::ranges::any_of(target_.table->key(), is_it) ||
           std::ranges::any_of(target_.table->partition(), is_it);
  }

  // Gives `clause`, the stored row as `old_N`, and what each clause sets as `new_CLAUSE_N`.
  std::string Search(Clause::When when) const {
    std::string which = "CASE";
    std::vector<std::string> conditions;
    bool keeps_values = false;
    for (size_t i = 0; i < change_.clauses.size(); ++i) {
      const Clause& clause = change_.clauses[i];
      if (clause.when != when) continue;
      conditions.push_back(clause.condition.empty() ? "true" : "(" + clause.condition + ")");
      absl::StrAppend(&which, " WHEN ", conditions.back(), " THEN ", i);
      keeps_values |= !clause.deletes;
    }
    // With one clause its condition is looked at once, whatever functions it calls.
    const bool is_alone = conditions.size() == 1;
    which = is_alone ? absl::StrCat(std::ranges::find(change_.clauses, when, &Clause::when) -
                                    change_.clauses.begin())
                     : which + " END";
    std::string select = "SELECT " + which + " AS clause";
    if (when != Clause::kNotMatched) {
      absl::StrAppend(&select, ", ", alias_, "._hoodie_record_key AS record_key, ", alias_,
                      "._hoodie_commit_seqno AS seqno");
      for (size_t i = 0; i < columns_.size(); ++i) {
        if (keeps_values || Locates(*columns_[i]))
          absl::StrAppend(&select, ", ", alias_, ".", SqlIdentifier(columns_[i]->name()),
                          " AS old_", i);
      }
    }
    for (size_t i = 0; i < change_.clauses.size(); ++i) {
      if (change_.clauses[i].when != when) continue;
      for (const auto& [column, value] : values_[i]) {
        absl::StrAppend(&select, ", ",
                        is_alone ? "(" + value + ")"
                                 : absl::Substitute("CASE $0 WHEN $1 THEN $2 END", which, i, value),
                        " AS new_", i, "_", column);
      }
    }
    const std::string from = source_.empty()               ? stored_
                             : when == Clause::kMatched    ? stored_ + " JOIN " + source_
                             : when == Clause::kNotMatched ? source_ + " ANTI JOIN " + stored_
                                                           : stored_ + " ANTI JOIN " + source_;
    return absl::StrCat(select, " FROM ", from,
                        source_.empty() ? "" : " ON (" + change_.condition + ")", " WHERE ",
                        absl::StrJoin(conditions, " OR "));
  }

  std::string SearchAll() const {
    std::vector<std::string> searches;
    for (const Clause::When when :
         {Clause::kMatched, Clause::kNotMatchedBySource, Clause::kNotMatched}) {
      if (std::ranges::count(change_.clauses, when, &Clause::when) > 0)
        searches.push_back("(" + Search(when) + ")");
    }
    return absl::StrJoin(searches, " UNION ALL BY NAME ");
  }

  // As in Hudi, an ordering column chooses among several updates.
  Status CheckOneMatch() const {
    if (source_.empty() ||
        std::ranges::count(change_.clauses, Clause::kMatched, &Clause::when) == 0)
      return Status::OK();
    std::string ambiguous = "min(clause) <> max(clause)";
    for (size_t i = 0; i < change_.clauses.size(); ++i) {
      const std::vector<std::string>& ordering = target_.table->ordering();
      const bool ranked =
          !ordering.empty() && values_[i].contains(FindField(columns_, ColumnOfPath(ordering[0])));
      if (!change_.clauses[i].deletes && !ranked)
        absl::StrAppend(&ambiguous, " OR (count(*) > 1 AND min(clause) = ", i, ")");
    }
    ARROW_ASSIGN_OR_RAISE(
        const int64_t rows,
        workspace_.Count(absl::Substitute("SELECT count(*) FROM (SELECT 1 FROM $0 WHERE seqno IS "
                                          "NOT NULL GROUP BY record_key, seqno HAVING $1)",
                                          kFoundTable, ambiguous)));
    if (rows == 0) return Status::OK();
    return Status::Invalid(rows, " of the rows of ", target_.definition.name,
                           " match several rows of the source, ",
                           "and nothing says which is to count; keep one source row for each");
  }

  // A condition that the clause gives one of these columns another value.
  std::string Changes(size_t clause, const std::vector<std::string>& names) const {
    std::string changed = "false";
    for (const std::string& name : names) {
      const int column = FindField(columns_, ColumnOfPath(name));
      if (!values_[clause].contains(column)) continue;
      const std::vector<std::string> path = absl::StrSplit(name, '.');
      std::string members;
      for (const std::string& member : std::span(path).subspan(1))
        absl::StrAppend(&members, "[", SqlLiteral(member), "]");
      absl::SubstituteAndAppend(&changed,
                                " OR (cast_to_type(new_$0_$1, old_$1))$2 IS DISTINCT FROM old_$1$2",
                                clause, column, members);
    }
    return changed;
  }

  Status StageDeletes(Transaction& transaction, size_t index) const {
    const Clause& clause = change_.clauses[index];
    if (clause.when == Clause::kNotMatched) return Status::OK();
    const Table& table = *target_.table;
    const std::string rows =
        absl::StrCat(" FROM ", kFoundTable, " WHERE clause = ", index, " AND (");
    ARROW_ASSIGN_OR_RAISE(
        const int64_t rekeyed,
        workspace_.Count("SELECT count(*)" + rows + Changes(index, table.key()) + ")"));
    if (rekeyed > 0) {
      return Status::Invalid("a row's key (", absl::StrJoin(table.key(), ", "),
                             ") cannot be changed; insert the new row and delete the old one");
    }
    // An UPDATE applies even if it lowers the ordering value; a MERGE leaves that to the table.
    const bool replaces =
        clause.deletes || table.key().empty() || (source_.empty() && !table.ordering().empty());
    std::string select = "SELECT record_key AS _hoodie_record_key";
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (Locates(*columns_[i]))
        absl::StrAppend(&select, ", old_", i, " AS ", SqlIdentifier(columns_[i]->name()));
    }
    const bool moves_itself = table.store()->opened.index == IndexType::kGlobal;
    ARROW_ASSIGN_OR_RAISE(const auto reader,
                          workspace_.Stream({select + rows +
                                             (replaces       ? "true"
                                              : moves_itself ? "false"
                                                             : Changes(index, table.partition())) +
                                             ")"}));
    return transaction.Write(Operation::kDelete, *reader);
  }

  Status StageRows(Transaction& transaction, size_t index) const {
    const Clause& clause = change_.clauses[index];
    if (clause.deletes) return Status::OK();
    std::vector<std::string> values;
    values.reserve(columns_.size());
    for (int i = 0; i < columns_.size(); ++i) {
      values.push_back(absl::StrCat(values_[index].contains(i) ? absl::StrCat("new_", index, "_", i)
                                    : clause.when == Clause::kNotMatched ? "NULL"
                                                                         : absl::StrCat("old_", i),
                                    " AS ", SqlIdentifier(columns_[i]->name())));
    }
    const std::string query = absl::StrCat("SELECT ", absl::StrJoin(values, ", "), " FROM ",
                                           kFoundTable, " WHERE clause = ", index);
    return target_.Stage(transaction, Operation::kUpsert, {query}, columns_, {});
  }

  Workspace& workspace_;
  const Target& target_;
  const ChangeRows& change_;
  std::string alias_;
  /// The two sides, each with its alias.
  std::string stored_;
  std::string source_;
  arrow::FieldVector columns_;
  /// By clause and column.
  std::vector<std::map<int, std::string>> values_;
};

}  // namespace

Status RunChangeRows(Workspace& workspace, const ChangeRows& change, bool explains) {
  ARROW_ASSIGN_OR_RAISE(TableDefinition table, workspace.Get(change.table));
  ARROW_ASSIGN_OR_RAISE(const Target target, Target::Open(workspace, std::move(table)));
  RowChanger changer(target, change);
  if (explains) return changer.Explain();
  return target.Commit([&](Transaction& transaction) { return changer.Stage(transaction); })
      .status();
}

}  // namespace cowl
