#include "cdc/postgres/tracked_tables.h"

#include <absl/strings/str_cat.h>

#include "cdc/remedies.h"
#include "table/options.h"

namespace cowl::postgres {
namespace {

std::string NameOf(const CapturedTable& table) { return table.schema + "." + table.name; }

}  // namespace

Status TrackedTables::Open(const Json& stored, const std::vector<std::string>& columns) {
  columns_ = columns;
  ARROW_ASSIGN_OR_RAISE(tables_, catalog_.ListCaptured());
  for (const auto& [name, table] : stored.items()) {
    Tracked& tracked = tracked_[name] = {static_cast<Oid>(IntegerOf(Member(table, "oid")))};
    for (const Json& leaf : Member(table, "leaves")) tracked.leaves.insert(IntegerOf(leaf));
    for (const auto& [column, version] : Member(table, "columns").items())
      tracked.columns[column] = TextOf(version);
  }
  for (const CapturedTable& table : tables_) {
    if (stored.is_null()) tracked_[NameOf(table)] = {table.oid, table.leaves};
  }
  ARROW_RETURN_NOT_OK(Compare(tables_));
  std::erase_if(tables_,
                [&](const CapturedTable& table) { return !tracked_.contains(NameOf(table)); });
  if (tables_.empty())
    return Status::IOError("PostgreSQL at ", config_.Address(), " has no table ", config_.Tables(),
                           " to follow; check the names, and their letter case");
  for (CapturedTable& table : tables_) ARROW_RETURN_NOT_OK(catalog_.Describe(table, columns));
  return Status::OK();
}

void TrackedTables::Store() {
  Json json = Json::object();
  for (const auto& [name, table] : tracked_)
    json[name] = {{"oid", table.oid}, {"leaves", table.leaves}, {"columns", table.columns}};
  json_ = std::make_shared<const Json>(std::move(json));
}

Status TrackedTables::Compare(const std::vector<CapturedTable>& live) {
  std::vector<std::string> gone;
  for (const auto& [name, tracked] : tracked_) {
    const auto found = std::ranges::find(live, tracked.oid, &CapturedTable::oid);
    if (found == live.end() || NameOf(*found) != name) gone.push_back(name);
    if (found != live.end() && NameOf(*found) == name &&
        std::ranges::includes(found->leaves, tracked.leaves))
      continue;
    const std::string what = name + " has been dropped or renamed, or has lost a partition";
    if (!config_.ignores_truncates)
      return LostPosition(what, "; to keep its rows and go on, set '", option::kSkippedOperations,
                          "' = 't'");
    context_.Notice(what + "; that is ignored");
  }
  for (const std::string& name : gone) tracked_.erase(name);
  for (const CapturedTable& table : live) {
    if (!tracked_.contains(NameOf(table)))
      context_.Notice(absl::StrCat(NameOf(table), " is newer than the job, and is not followed; ",
                                   RemedyText(Remedy::kNewSnapshot, JobKind::kSql)));
  }
  return ReportRewrites(live);
}

Status TrackedTables::ReportPartition(const std::string& table, Oid leaf) {
  ARROW_ASSIGN_OR_RAISE(const bool was_attached,
                        reported_.insert(leaf).second ? catalog_.WasAttached(leaf) : false);
  if (was_attached)
    context_.Announce(absl::StrCat("a partition has been attached to ", table,
                                   ", and any rows that it had are not in the log; ",
                                   RemedyText(Remedy::kNewSnapshot, JobKind::kSql)));
  return Status::OK();
}

Status TrackedTables::ReportRewrites(const std::vector<CapturedTable>& live) {
  ARROW_ASSIGN_OR_RAISE(auto versions, catalog_.ColumnVersions(live));
  for (const CapturedTable& table : live) {
    if (!tracked_.contains(NameOf(table))) continue;
    Tracked& tracked = tracked_[NameOf(table)];
    for (const Oid leaf : table.leaves) {
      if (!tracked.leaves.contains(leaf)) ARROW_RETURN_NOT_OK(ReportPartition(NameOf(table), leaf));
    }
    for (const auto& [column, version] : versions[table.oid]) {
      if (!IsAmong(column, columns_)) continue;
      if (GetOr(tracked.columns, column, version) != version)
        context_.Announce(
            absl::StrCat("`", column, "` of ", NameOf(table),
                         " has been altered, and any values that this changed are not in the log; ",
                         RemedyText(Remedy::kNewSnapshot, JobKind::kSql)));
      tracked.columns[column] = version;
    }
  }
  Store();
  return Status::OK();
}

Status TrackedTables::Check() {
  ARROW_ASSIGN_OR_RAISE(const auto live, catalog_.ListCaptured());
  return Compare(live);
}

Result<const CapturedTable*> TrackedTables::Owner(Oid relation) {
  for (const CapturedTable& table : tables_) {
    const auto tracked = tracked_.find(NameOf(table));
    if (table.oid == relation ||
        (tracked != tracked_.end() && tracked->second.leaves.contains(relation)))
      return &table;
  }
  if (std::ranges::none_of(tables_, &CapturedTable::is_partitioned)) return nullptr;
  // It may be a new partition.
  ARROW_ASSIGN_OR_RAISE(const bool exists, catalog_.AwaitVisible(relation));
  if (!exists) {
    context_.Notice("the changes of a table that has since been dropped are passed by");
    return nullptr;
  }
  ARROW_ASSIGN_OR_RAISE(const auto live, catalog_.ListCaptured());
  for (const CapturedTable& now : live) {
    const auto table = std::ranges::find(tables_, now.oid, &CapturedTable::oid);
    if (!now.leaves.contains(relation) || table == tables_.end()) continue;
    ARROW_RETURN_NOT_OK(ReportPartition(NameOf(*table), relation));
    tracked_.try_emplace(NameOf(*table), Tracked{now.oid}).first->second.leaves.insert(relation);
    Store();
    return &*table;
  }
  return nullptr;
}

void TrackedTables::Truncate(const std::vector<Oid>& relations, const std::string& origin,
                             RowChanges& changes) const {
  const auto is_listed = [&](Oid oid) { return std::ranges::count(relations, oid) > 0; };
  for (const CapturedTable& table : tables_) {
    if (!tracked_.contains(NameOf(table))) continue;
    const std::set<Oid>& leaves = tracked_.at(NameOf(table)).leaves;
    if (!is_listed(table.oid) && std::ranges::none_of(leaves, is_listed)) continue;
    const bool is_all = is_listed(table.oid) || std::ranges::all_of(leaves, is_listed);
    changes.push_back({.block = std::make_shared<RowBlock>(RowBlock{table.layout, origin}),
                       .kind = is_all ? RowChange::kTruncate : RowChange::kRemoval});
  }
}

PgOutput::Hooks TrackedTables::Hooks() {
  return {[this](const Relation& relation) -> Result<LayoutPtr> {
            ARROW_ASSIGN_OR_RAISE(const CapturedTable* table, Owner(relation.oid));
            return table == nullptr ? LayoutPtr() : catalog_.LayOut(*table, relation);
          },
          std::bind_front(&TrackedTables::Truncate, this)};
}

}  // namespace cowl::postgres
