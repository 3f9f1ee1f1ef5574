#include "cdc/postgres/table_facts.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace cowl::postgres {
namespace {

// A column's facts are a list of these.
enum ColumnFact { kNumber, kVersion, kIsFilled, kIsGenerated };

constexpr const char* kSurvey = R"(
SELECT c.oid, json_build_object(
  'file', relfilenode::bigint,
  'identity', relreplident,
  'attached', EXISTS (SELECT FROM pg_inherits i JOIN pg_type t ON typrelid = inhrelid
                      WHERE NOT i.xmin = t.xmin AND inhrelid = c.oid),
  'keyed', EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND (indisprimary OR indisreplident)),
  'key', (SELECT json_agg(attname ORDER BY place)
          FROM pg_index, unnest(indkey) WITH ORDINALITY part(number, place), pg_attribute
          WHERE indrelid = c.oid AND indisprimary AND place <= indnkeyatts AND attrelid = indrelid
            AND attnum = number),
  'columns', (SELECT json_object_agg(attname, json_build_array(
                attnum, concat_ws('/', atttypid, atttypmod, a.xmin),
                atthasmissing OR atthasdef OR attnotnull OR attidentity <> '', attgenerated <> ''))
              FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
  'published', (SELECT concat_ws('/', p.oid, pubinsert, pubupdate, pubdelete, pubtruncate, r.oid)
                FROM pg_publication p LEFT JOIN pg_publication_rel r
                ON prpubid = p.oid AND prrelid = c.oid WHERE pubname = )";

}  // namespace

Result<Listing> SurveyTables(Connection& connection, const std::vector<CapturedTable>& tables,
                             const std::string& publication) {
  std::set<Oid> oids;
  for (const CapturedTable& table : tables) {
    oids.insert(table.oid);
    oids.insert(table.leaves.begin(), table.leaves.end());
  }
  ARROW_ASSIGN_OR_RAISE(const auto rows,
                        connection.Query(absl::StrCat(kSurvey, QuoteText(publication),
                                                      ")) FROM pg_class c WHERE c.oid = ANY ('{",
                                                      absl::StrJoin(oids, ","), "}')")));
  std::map<Oid, Json> by_oid;
  for (const auto& row : rows) {
    ARROW_ASSIGN_OR_RAISE(by_oid[NumberIn(row.at(0))], ParseJson(row.at(1)));
  }
  Listing listing;
  for (const CapturedTable& table : tables) {
    Json facts = by_oid[table.oid];
    if (facts.is_null()) continue;  // It has just been dropped.
    const bool has_key = facts["keyed"] == true;
    for (const char* key : {"file", "attached", "keyed"}) facts.erase(key);
    facts["oid"] = table.oid;
    facts["leaves"] = Json::object();
    for (const Oid leaf : table.leaves)
      facts["leaves"][std::to_string(leaf)] = {Member(by_oid[leaf], "file"),
                                               Member(by_oid[leaf], "attached")};
    listing[{table.schema, table.name}] = {has_key, std::move(facts)};
  }
  return listing;
}

CapturedTable TableOfFacts(const SourceName& name, const Json& facts) {
  CapturedTable table{static_cast<Oid>(IntegerOf(Member(facts, "oid"))), name.first, name.second};
  for (const auto& [leaf, file] : Member(facts, "leaves").items())
    table.leaves.insert(NumberIn(leaf));
  table.is_partitioned = !table.leaves.contains(table.oid);
  for (const Json& column : Member(facts, "key")) table.primary_key.push_back(TextOf(column));
  return table;
}

Drift CompareFacts(const Json& earlier, const Json& facts) {
  Drift drift{.is_altered = earlier != facts};
  if (Member(earlier, "oid") != Member(facts, "oid")) {
    drift.lost_rows = drift.gained_rows = true;
    return drift;
  }
  if (Member(earlier, "published") != Member(facts, "published"))
    drift.missed = "it has been out of its publication for a time, so changes have been missed";
  bool has_new_file = false;
  for (const auto& [leaf, file] : Member(earlier, "leaves").items()) {
    const Json& now = Member(Member(facts, "leaves"), leaf);
    drift.lost_rows |= now.is_null();
    has_new_file |= !now.is_null() && now.at(0) != file.at(0);
  }
  for (const auto& [leaf, file] : Member(facts, "leaves").items())
    drift.gained_rows |= file.at(1) == true && !Member(earlier, "leaves").contains(leaf);

  const Json& old_columns = Member(earlier, "columns");
  for (const auto& [name, column] : Member(facts, "columns").items()) {
    const Json& old = Member(old_columns, name);
    const auto has_its_number = [&column](const Json& one) {
      return one.at(kNumber) == column.at(kNumber);
    };
    const bool is_rewritten =
        old.is_null() ? has_new_file || column.at(kIsFilled) == true ||
                            std::any_of(old_columns.begin(), old_columns.end(), has_its_number)
                      : !has_its_number(old) || old.at(kIsGenerated) != column.at(kIsGenerated) ||
                            (has_new_file && old.at(kVersion) != column.at(kVersion));
    if (is_rewritten) drift.rewritten.insert(name);
  }
  return drift;
}

}  // namespace cowl::postgres
