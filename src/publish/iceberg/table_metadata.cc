#include "publish/iceberg/table_metadata.h"

#include <absl/strings/str_format.h>

namespace cowl::iceberg {
namespace {

// Every version of the metadata repeats them all.
constexpr size_t kMostSnapshots = 100;

Json SpecsOf(const ViewSchema& schema) {
  Json specs;
  specs.push_back({{"spec-id", kUnpartitioned}, {"fields", Json::array()}});
  if (!schema.partition().empty())
    specs.push_back({{"spec-id", kByColumns}, {"fields", schema.PartitionFields()}});
  return specs;
}

std::string NewUuid(Random& random) {
  return absl::StrFormat("%08x-%04x-4%03x-8%03x-%04x%08x", random(), random() & 0xFFFF,
                         random() & 0xFFF, random() & 0xFFF, random() & 0xFFFF, random());
}

std::string InstantOf(const Json& snapshot) {
  return TextOf(Member(Member(snapshot, "summary"), kShownInstant));
}

std::string LatestCommitOf(const Snapshot& snapshot) {
  return snapshot.commits().empty() ? "0" : snapshot.commits().back().instant.time;
}

// A pending compaction supersedes files at its own time, which may be before the latest commit's.
std::string NeededSinceOf(const Snapshot& snapshot) {
  std::string since = LatestCommitOf(snapshot) + "0";
  for (const TimelineEntry& entry : snapshot.timeline().entries()) {
    if (entry.is_pending() && IsWrite(entry.instant)) since = std::min(since, entry.instant.time);
  }
  return since;
}

}  // namespace

TableMetadata::TableMetadata(const Snapshot& snapshot, const ViewSchema& schema,
                             const ViewVersion& latest, bool can_build_on)
    : snapshot_(snapshot), schema_(schema), before_(latest.metadata) {
  Context& context = snapshot.store().context();
  now_millis_ = std::max(absl::ToUnixMillis(context.Now()),
                         IntegerOf(Member(before_, "last-updated-ms")) + 1);
  made_.sequence = latest.number + 1;
  made_.id = (int64_t{(*context.random)()} << 31) + (*context.random)() / 2 + 1;
  made_.schema_id = IntegerOf(Member(before_, "current-schema-id"));
  Json fields;
  for (const Json& known : Member(before_, "schemas")) {
    if (Member(known, "schema-id") == made_.schema_id) fields = Member(known, "fields");
  }
  if (!before_.is_null() && fields != schema.fields()) ++made_.schema_id;
  if (!can_build_on || Member(before_, "location") != snapshot.store().path() ||
      Member(before_, "partition-specs") != SpecsOf(schema) || !schema.Follows(fields))
    return;
  keeps_files_ = fields == schema.fields();
  snapshots_ = before_.at("snapshots").get<std::vector<Json>>();
}

bool TableMetadata::Expire(const Retention& retention, bool is_replacing) {
  const size_t before = snapshots_.size();
  // Going back has deleted the files of the commits that it undid.
  const auto is_undone = [&](const Json& kept) {
    return InstantOf(kept) != "0" && !snapshot_.IsVisible(InstantOf(kept));
  };
  if (retention.erases || std::ranges::any_of(snapshots_, is_undone)) snapshots_.clear();
  while (snapshots_.size() > (is_replacing ? 0 : 1)) {
    const bool is_last = snapshots_.size() == 1;
    const std::string until = is_last ? LatestCommitOf(snapshot_) : InstantOf(snapshots_[1]);
    const int64_t until_millis = is_last ? now_millis_ : IntegerOf(snapshots_[1]["timestamp-ms"]);
    const bool is_kept = until >= retention.since ||
                         absl::Milliseconds(now_millis_ - until_millis) < retention.grace;
    if (is_kept && snapshots_.size() < kMostSnapshots + (is_replacing ? 0 : 1)) break;
    snapshots_.erase(snapshots_.begin());
  }
  return snapshots_.size() < before;
}

int64_t TableMetadata::EarliestSequence() const {
  return snapshots_.empty() ? made_.sequence : IntegerOf(snapshots_[0]["sequence-number"]);
}

Json TableMetadata::Finish(const std::string& manifest_list, Json summary,
                           const std::string& state_name) const {
  summary["operation"] = "overwrite";
  summary[kShownInstant] = LatestCommitOf(snapshot_);
  summary[kNeededSince] = NeededSinceOf(snapshot_);
  Json snapshots = snapshots_;
  snapshots.push_back({{"snapshot-id", made_.id},
                       {"sequence-number", made_.sequence},
                       {"timestamp-ms", now_millis_},
                       {"schema-id", made_.schema_id},
                       {"manifest-list", manifest_list},
                       {"summary", std::move(summary)}});
  if (!snapshots_.empty())
    snapshots.back()["parent-snapshot-id"] = snapshots_.back()["snapshot-id"];

  Json log;
  for (const Json& kept : snapshots)
    log.push_back({{"snapshot-id", kept["snapshot-id"]}, {"timestamp-ms", kept["timestamp-ms"]}});
  Json schemas;
  for (const Json& known : Member(before_, "schemas")) {
    const int64_t id = IntegerOf(Member(known, "schema-id"));
    if (id >= snapshots[0]["schema-id"] && id < made_.schema_id) schemas.push_back(known);
  }
  schemas.push_back(
      {{"type", "struct"}, {"schema-id", made_.schema_id}, {"fields", schema_.fields()}});
  Json unsorted;
  unsorted.push_back({{"order-id", 0}, {"fields", Json::array()}});
  const std::string uuid = TextOf(Member(before_, "table-uuid"));
  const TableStore& store = snapshot_.store();
  return {{"format-version", 2},
          {"table-uuid", uuid.empty() ? NewUuid(*store.context().random) : uuid},
          {"location", store.path()},
          {"last-sequence-number", made_.sequence},
          {"last-updated-ms", now_millis_},
          {"last-column-id",
           std::max<int64_t>(IntegerOf(Member(before_, "last-column-id")), schema_.LastColumnId())},
          {"current-schema-id", made_.schema_id},
          {"schemas", std::move(schemas)},
          {"default-spec-id", schema_.partition().empty() ? kUnpartitioned : kByColumns},
          {"partition-specs", SpecsOf(schema_)},
          {"last-partition-id", kFirstPartitionId - 1 + schema_.partition().size()},
          {"default-sort-order-id", 0},
          {"sort-orders", std::move(unsorted)},
          {"properties",
           {{kStateProperty, state_name},
            {"schema.name-mapping.default", ToText(schema_.NameMapping())},
            // Iceberg's own upkeep would otherwise delete Hudi's files.
            {"gc.enabled", "false"}}},
          {"current-snapshot-id", made_.id},
          {"refs", {{"main", {{"snapshot-id", made_.id}, {"type", "branch"}}}}},
          {"snapshots", std::move(snapshots)},
          {"snapshot-log", std::move(log)},
          {"metadata-log", Json::array()}};
}

}  // namespace cowl::iceberg
