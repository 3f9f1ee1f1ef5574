#include "mirror/lake_table.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "stream/feed.h"
#include "stream/log_order.h"
#include "table/options.h"
#include "table/snapshot.h"

namespace cowl::mirror {
namespace {

std::string DigestOf(const std::string& text) {
  return std::to_string(XXH3_64bits(text.data(), text.size()));
}

}  // namespace

Result<LakeTable> LakeTable::Open(const Plan& plan, const std::string& name, const Rule& rule,
                                  const Json& entry) {
  LakeTable self{name};
  const std::string path = self.PathIn(plan);
  const TableOptions options = plan.OptionsOf(rule);
  ARROW_ASSIGN_OR_RAISE(const bool exists, Table::Exists(path, options));
  if (!exists) return self;
  ARROW_ASSIGN_OR_RAISE(self.table, Table::Open(path, options));
  ARROW_ASSIGN_OR_RAISE(const auto snapshot, Snapshot::Load(self.table->store()));
  ARROW_ASSIGN_OR_RAISE(const Positions positions, ReadPositions(snapshot->timeline()));
  if (!positions.contains(kRecordName)) {
    self.is_foreign = !snapshot->commits().empty();
    return self;
  }
  ARROW_RETURN_NOT_OK(self.Adopt(positions.at(kRecordName), entry));
  if (self.record.mirror == plan.home.name()) return self;
  return Status::Invalid(path, " belongs to the mirror ", self.record.mirror,
                         "; give each database a lake of its own, or the table a route");
}

Json LakeTable::Entry() const {
  Json places = Json::array();
  for (const auto& [source, state] : record.sources)
    places.push_back(Json::array({source.first, source.second, state.place}));
  return {{"base", DigestOf(stored.value_or(""))}, {"places", std::move(places)}};
}

Status LakeTable::Adopt(const std::string& text, const Json& entry) {
  stored = text;
  ARROW_ASSIGN_OR_RAISE(record, Record::Parse(text));
  if (Member(entry, "base") != DigestOf(text)) return Status::OK();
  for (const Json& place : Member(entry, "places"))
    record.sources[{TextOf(place.at(0)), TextOf(place.at(1))}].place = place.at(2);
  return Status::OK();
}

Status LakeTable::Check(const Shape& shape) const {
  if (!table || (table->key() == shape.key && table->partition() == shape.partition))
    return Status::OK();
  const auto listed = [](const auto& key, const auto& partition) {
    return absl::StrCat("the key (", absl::StrJoin(key, ", "), ") and the partition columns (",
                        absl::StrJoin(partition, ", "), ")");
  };
  return Status::Invalid(table->path(), " has ", listed(table->key(), table->partition()),
                         ", and cannot take ", listed(shape.key, shape.partition),
                         "; move its folder away, and the mirror makes it anew");
}

Status LakeTable::Prepare(const Plan& plan, const Rule& rule, Record& next) {
  ARROW_ASSIGN_OR_RAISE(const Shape shape, Shape::Make(plan, rule, next));
  ARROW_RETURN_NOT_OK(Check(shape));
  if (table) {
    // One that has never been written may have the columns of an earlier try.
    next.rebuilds |= !stored && !is_foreign;
    return Status::OK();
  }
  ARROW_ASSIGN_OR_RAISE(
      table, Table::Create(PathIn(plan), *shape.output, OptionsForNew(plan, rule, shape)));
  return InLogOrder(table).Value(&table);
}

Result<CommitResult> LakeTable::Commit(const Plan& plan, Record next, const SchemaPtr& columns,
                                       const Parcel& parcel) {
  const bool rebuilds = std::exchange(next.rebuilds, false);
  next.rows += parcel.rows;
  std::string text = next.ToText();
  const auto keep_rejects = [&] {
    return KeepRejects(plan.context(), plan.reject_path, table->path(),
                       {{kRecordName, stored.value_or("")}}, parcel.rejects);
  };
  const auto stage = [&](Transaction& transaction) -> Status {
    transaction.SetPosition(kRecordName, stored, text);
    if (!plan.reject_path.empty()) transaction.BeforePublishing(keep_rejects);
    if (rebuilds) ARROW_RETURN_NOT_OK(transaction.Rebuild(*columns));
    ARROW_RETURN_NOT_OK(parcel.Stage(transaction));
    if (rebuilds || !parcel.writes.empty()) return Status::OK();
    // A new column shows at once.
    ARROW_ASSIGN_OR_RAISE(const auto none, arrow::RecordBatchReader::Make({}, columns));
    return transaction.Write(Operation::kUpsert, *none);
  };
  ARROW_ASSIGN_OR_RAISE(CommitResult result, Transaction::Run(*table, stage));
  stored = std::move(text);
  record = std::move(next);
  is_foreign = false;
  if (parcel.rejected > 0)
    plan.context().Notice(
        absl::StrCat("rows that ", name, " cannot store are kept in ", plan.reject_path));
  return result;
}

TableOptions OptionsForNew(const Plan& plan, const Rule& rule, const Shape& shape) {
  using namespace option;
  TableOptions options = plan.OptionsOf(rule);
  options.key = shape.key;
  options.partition = shape.partition;
  options.properties.emplace(kType, "MERGE_ON_READ");
  if (shape.partition.empty()) return options;
  options.properties.emplace(kIndex, "GLOBAL_BLOOM");
  options.properties.emplace(kHiveStyle, "true");
  options.properties.emplace(kUrlEncode, "true");
  return options;
}

std::vector<SourceName> SourcesOfEntry(const Json& entry) {
  std::vector<SourceName> names;
  for (const Json& place : Member(entry, "places"))
    names.emplace_back(TextOf(place.at(0)), TextOf(place.at(1)));
  return names;
}

}  // namespace cowl::mirror
