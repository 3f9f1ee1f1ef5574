#include "cdc/postgres/table_fingerprint.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace cowl::postgres {
namespace {

// A column's fingerprint is a list of these.
enum ColumnPart { kNumber, kVersion, kIsFilled, kIsGenerated };

constexpr const char* kFingerprints = R"(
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

Result<Listing> FingerprintTables(Connection& connection, const std::vector<CatalogTable>& tables,
                                  const std::string& publication) {
  std::set<Oid> oids;
  for (const CatalogTable& table : tables) {
    oids.insert(table.oid);
    oids.insert(table.leaves.begin(), table.leaves.end());
  }
  ARROW_ASSIGN_OR_RAISE(const auto rows,
                        connection.Query(absl::StrCat(kFingerprints, QuoteText(publication),
                                                      ")) FROM pg_class c WHERE c.oid = ANY ('{",
                                                      absl::StrJoin(oids, ","), "}')")));
  std::map<Oid, Json> by_oid;
  for (const auto& row : rows) {
    ARROW_ASSIGN_OR_RAISE(by_oid[NumberIn(row.at(0))], ParseJson(row.at(1)));
  }
  Listing listing;
  for (const CatalogTable& table : tables) {
    Json fingerprint = by_oid[table.oid];
    if (fingerprint.is_null()) continue;  // It has just been dropped.
    const bool has_key = fingerprint["keyed"] == true;
    for (const char* key : {"file", "attached", "keyed"}) fingerprint.erase(key);
    fingerprint["oid"] = table.oid;
    fingerprint["leaves"] = Json::object();
    for (const Oid leaf : table.leaves)
      fingerprint["leaves"][std::to_string(leaf)] = {Member(by_oid[leaf], "file"),
                                                     Member(by_oid[leaf], "attached")};
    listing[{table.schema, table.name}] = {has_key, std::move(fingerprint)};
  }
  return listing;
}

CatalogTable TableOfFingerprint(const SourceName& name, const Json& fingerprint) {
  CatalogTable table{static_cast<Oid>(IntegerOf(Member(fingerprint, "oid"))), name.first,
                     name.second};
  for (const auto& [leaf, file] : Member(fingerprint, "leaves").items())
    table.leaves.insert(NumberIn(leaf));
  table.is_partitioned = !table.leaves.contains(table.oid);
  for (const Json& column : Member(fingerprint, "key")) table.primary_key.push_back(TextOf(column));
  return table;
}

UnloggedChange CompareFingerprints(const Json& earlier, const Json& fingerprint) {
  UnloggedChange unlogged{.is_altered = earlier != fingerprint};
  if (Member(earlier, "oid") != Member(fingerprint, "oid")) {
    unlogged.lost_rows = unlogged.gained_rows = true;
    return unlogged;
  }
  if (Member(earlier, "published") != Member(fingerprint, "published"))
    unlogged.missed = "it has been out of the publication for a time, so changes have been missed";
  bool has_new_file = false;
  for (const auto& [leaf, file] : Member(earlier, "leaves").items()) {
    const Json& now = Member(Member(fingerprint, "leaves"), leaf);
    unlogged.lost_rows |= now.is_null();
    has_new_file |= !now.is_null() && now.at(0) != file.at(0);
  }
  for (const auto& [leaf, file] : Member(fingerprint, "leaves").items())
    unlogged.gained_rows |= file.at(1) == true && !Member(earlier, "leaves").contains(leaf);

  const Json& old_columns = Member(earlier, "columns");
  for (const auto& [name, column] : Member(fingerprint, "columns").items()) {
    const Json& old = Member(old_columns, name);
    const auto has_its_number = [&column](const Json& one) {
      return one.at(kNumber) == column.at(kNumber);
    };
    const bool is_rewritten =
        old.is_null() ? has_new_file || column.at(kIsFilled) == true ||
                            std::any_of(old_columns.begin(), old_columns.end(), has_its_number)
                      : !has_its_number(old) || old.at(kIsGenerated) != column.at(kIsGenerated) ||
                            (has_new_file && old.at(kVersion) != column.at(kVersion));
    if (is_rewritten) unlogged.rewritten.insert(name);
  }
  return unlogged;
}

}  // namespace cowl::postgres
