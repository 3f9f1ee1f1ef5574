#include "cdc/declared_position.h"

#include <ranges>

#include <absl/strings/str_split.h>

namespace cowl {
namespace {

constexpr int kPositionFormat = 2;

// Format 1 had a PostgreSQL table's oid, partitions, entry in the publication and columns' types.
// The result is the present fingerprint, changed wherever those differ from it.
Json MigrateFingerprint(const Json& old, const std::string& published, Json fingerprint) {
  fingerprint["oid"] = Member(old, "oid");
  Json leaves = Json::object();
  for (const Json& oid : Member(old, "leaves")) {
    const std::string leaf = std::to_string(IntegerOf(oid));
    const Json& now = Member(Member(fingerprint, "leaves"), leaf);
    leaves[leaf] = now.is_null() ? Json::array({0, false}) : now;
  }
  fingerprint["leaves"] = std::move(leaves);

  // It was the publication's oid and the entry's, and now has the kinds of change between them.
  const std::vector<std::string> parts =
      absl::StrSplit(TextOf(Member(fingerprint, "published")), '/');
  if (published != parts[0] + "/" + (parts.size() > 5 ? parts[5] : ""))
    fingerprint["published"] = published;

  for (const auto& [name, version] : Member(old, "columns").items()) {
    if (!Member(fingerprint, "columns").contains(name)) continue;
    Json& column = fingerprint["columns"][name];
    if (!(ToText(column.at(0)) + "/" + TextOf(column.at(1))).starts_with(TextOf(version) + "/"))
      column[0] = 0;
  }
  return fingerprint;
}

// Format 1 had one position for all sources, and a snapshot that read them in the order of names.
DeclaredPosition MigrateFormat1(const Json& old, const Listing& listing) {
  const Json& log = Member(old, "log");
  const Json& snapshot = Member(old, "snapshot");
  const LogPosition position = LogPosition::FromJson(log);
  DeclaredPosition migrated{.slot = TextOf(Member(log, "slot"))};
  TableCheckpoint& checkpoint = migrated.checkpoint;
  checkpoint.signature = TextOf(Member(old, "resnapshot"));
  // It did not say whether the table had rows before the job.
  checkpoint.keeps_rows = true;
  for (const Json& name : Member(old, "columns")) checkpoint.columns.push_back({TextOf(name)});

  // MySQL's sources were all that match, and PostgreSQL's those that the position names.
  const auto listed = std::views::keys(listing);
  for (const SourceName& name : listed) {
    if (position.timeline.empty()) checkpoint.sources[name];
  }
  for (const auto& [dotted, table] : Member(log, "tables").items()) {
    if (position.timeline.empty()) break;
    const auto found = std::ranges::find(listed, dotted, Dotted);
    const SourceName name = found != listed.end()
                                ? *found
                                : SourceName(absl::StrSplit(dotted, absl::MaxSplits('.', 1)));
    checkpoint.sources[name].fingerprint =
        MigrateFingerprint(table, TextOf(Member(Member(log, "published"), dotted)),
                           listing.contains(name) ? listing.at(name).fingerprint : Json::object());
  }

  const std::string current = TextOf(Member(snapshot, "table"));
  checkpoint.rebuilds = Member(snapshot, "empties_first") == true;
  for (auto& [name, source] : checkpoint.sources) {
    source.position = position;
    source.columns = checkpoint.columns;
    source.is_loaded = snapshot.is_null() || Dotted(name) < current;
    if (Dotted(name) != current) continue;
    for (const Json& column : Member(snapshot, "key")) source.key.push_back(TextOf(column));
    for (const Json& value : Member(snapshot, "after")) source.cursor.push_back(TextOf(value));
  }
  return migrated;
}

}  // namespace

Result<DeclaredPosition> DeclaredPosition::Parse(std::string_view text, const Listing& listing) {
  ARROW_ASSIGN_OR_RAISE(const Json json, At(ParseJson(text), "the table's position"));
  const int64_t format = IntegerOf(Member(json, "format"));
  if (format == 1)
    return At(Catching([&]() -> Result<DeclaredPosition> { return MigrateFormat1(json, listing); }),
              "the table's position");
  if (format != kPositionFormat)
    return Status::NotImplemented(
        "the table's position is of a later Cowl's form; upgrade this one");
  ARROW_ASSIGN_OR_RAISE(TableCheckpoint checkpoint, TableCheckpoint::FromJson(json));
  return DeclaredPosition{std::move(checkpoint), TextOf(Member(json, "slot")),
                          TextOf(Member(json, "publication"))};
}

std::string DeclaredPosition::ToText() const {
  Json json = checkpoint.ToJson();
  json["format"] = kPositionFormat;
  if (checkpoint.NeedsLoad()) json["snapshot"] = true;
  if (!slot.empty()) json["slot"] = slot;
  if (!publication.empty()) json["publication"] = publication;
  return cowl::ToText(json);
}

}  // namespace cowl
