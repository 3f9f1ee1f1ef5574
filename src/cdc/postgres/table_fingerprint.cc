#include "cdc/postgres/table_fingerprint.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/substitute.h>
#include "cdc/postgres/write_hazards.h"

namespace cowl::postgres {
namespace {

// A column's fingerprint is a list of these, and a leaf's too. An earlier release stored fewer.
enum ColumnPart { kNumber, kVersion, kIsFilled, kIsGenerated, kExpressionOid, kTypesDigest };
enum LeafPart { kFile, kIsAttached, kAttachment };

// A row's xmin changes with it, even if it is changed back. The digest of a column's types covers
// the labels of its enums and the members of its composites, which decide its values' text.
constexpr const char* kFingerprints = R"(
SELECT c.oid, json_build_object(
  'file', relfilenode::bigint,
  'identity', relreplident,
  'attached', EXISTS (SELECT FROM pg_inherits i JOIN pg_type t ON typrelid = inhrelid
                      WHERE NOT i.xmin = t.xmin AND inhrelid = c.oid),
  'attachment', (SELECT string_agg(i.xmin::text, '/' ORDER BY inhrelid, inhseqno) FROM pg_inherits i
                 WHERE inhrelid = c.oid OR inhrelid IN (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid)),
  'key', (SELECT json_agg(attname ORDER BY place)
          FROM pg_index, unnest(indkey) WITH ORDINALITY part(number, place), pg_attribute
          WHERE indrelid = c.oid AND indisprimary AND place <= indnkeyatts AND attrelid = indrelid
            AND attnum = number),
  'key_index', (SELECT indexrelid::bigint FROM pg_index WHERE indrelid = c.oid AND indisunique
                AND indisvalid ORDER BY indisreplident DESC, indisprimary DESC, ($3) DESC, 1 LIMIT 1),
  'columns', (SELECT json_object_agg(attname, json_build_array(
                attnum, concat_ws('/', atttypid, atttypmod, a.xmin),
                atthasmissing OR atthasdef OR attnotnull OR attidentity <> '', attgenerated <> '',
                CASE WHEN attgenerated <> '' THEN
                  (SELECT oid::bigint FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum) END,
                CASE WHEN atttypid >= 16384 THEN (
                  WITH RECURSIVE used (oid) AS (
                    SELECT a.atttypid UNION
                    SELECT part FROM used JOIN pg_type t USING (oid), LATERAL (
                      VALUES (t.typelem), (t.typbasetype)
                      UNION ALL SELECT m.atttypid FROM pg_attribute m WHERE m.attrelid = t.typrelid
                      UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid) parts (part)
                    WHERE part >= 16384)
                  SELECT sum(hashtext(version)) FROM used JOIN pg_type t USING (oid), LATERAL (
                    SELECT concat(e.oid, '/', e.xmin) FROM pg_enum e WHERE enumtypid = t.oid UNION ALL
                    SELECT concat(m.attnum, '/', m.attisdropped) FROM pg_attribute m
                    WHERE m.attrelid = t.typrelid) versions (version)) END))
              FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
  'published', (SELECT concat_ws('/', p.oid, pubinsert, pubupdate, pubdelete, pubtruncate, r.oid)
                FROM pg_publication p LEFT JOIN pg_publication_rel r
                ON prpubid = p.oid AND prrelid = c.oid WHERE pubname = $0),
  'membership', (SELECT concat_ws('/', p.xmin, $2) FROM pg_publication p WHERE pubname = $0))
FROM pg_class c WHERE c.oid = ANY ('{$1}'))";

// From version 15, a table may be published by way of its schema, which either of them can leave.
constexpr const char* kSchemaEntry = R"(
(SELECT concat(n.oid, '/', d.xmin) FROM pg_publication_namespace n, pg_depend d
 WHERE pnpubid = p.oid AND pnnspid = c.relnamespace AND d.classid = 'pg_class'::regclass
   AND d.objid = c.oid AND d.refclassid = 'pg_namespace'::regclass))";

bool HasChanged(const Json& earlier, const Json& later, size_t part) {
  return earlier.size() > part && earlier.at(part) != later.at(part);
}

std::string TypeIn(const Json& column) {
  const std::string version = TextOf(column.at(kVersion));
  return version.substr(0, version.rfind('/'));
}

// Returns whether any of the leaves has a new file.
bool CompareLeaves(const Json& earlier, const Json& later, UnloggedChange& unlogged) {
  bool has_new_file = false;
  for (const auto& [leaf, old] : earlier.items()) {
    const Json& now = Member(later, leaf);
    unlogged.lost_rows |= now.is_null();
    has_new_file |= !now.is_null() && HasChanged(old, now, kFile);
    unlogged.is_doubtful |= !now.is_null() && HasChanged(old, now, kAttachment);
  }
  for (const auto& [leaf, now] : later.items())
    unlogged.gained_rows |= now.at(kIsAttached) == true && !earlier.contains(leaf);
  return has_new_file;
}

void CompareColumns(const Json& earlier, const Json& later, bool has_new_file,
                    UnloggedChange& unlogged) {
  for (const auto& [name, column] : later.items()) {
    const auto old = std::find_if(earlier.begin(), earlier.end(), [&now = column](const Json& one) {
      return one.at(kNumber) == now.at(kNumber);
    });
    if (old == earlier.end()) {
      if (has_new_file || column.at(kIsFilled) == true || earlier.contains(name))
        unlogged.rewritten.insert(name);
      continue;
    }
    const bool is_renamed = old.key() != name;
    const bool is_rewritten =
        HasChanged(*old, column, kIsGenerated) || HasChanged(*old, column, kExpressionOid) ||
        (has_new_file && HasChanged(*old, column, kVersion)) ||
        (is_renamed && (earlier.contains(name) || TypeIn(*old) != TypeIn(column)));
    if (is_rewritten) unlogged.rewritten.insert(name);
    if (is_renamed && !is_rewritten) unlogged.renamed[old.key()] = name;
    unlogged.is_doubtful |= HasChanged(*old, column, kTypesDigest);
  }
}

}  // namespace

Result<Listing> FingerprintTables(Connection& connection, const std::vector<CatalogTable>& tables,
                                  const std::string& publication) {
  std::set<Oid> oids;
  for (const CatalogTable& table : tables) {
    oids.insert(table.oid);
    oids.insert(table.leaves.begin(), table.leaves.end());
  }
  ARROW_ASSIGN_OR_RAISE(const auto rows,
                        connection.Query(absl::Substitute(
                            kFingerprints, QuoteText(publication), absl::StrJoin(oids, ","),
                            connection.version() >= 15 ? kSchemaEntry : "NULL", kIsKeyIndex)));
  std::map<Oid, Json> by_oid;
  for (const auto& row : rows) {
    ARROW_ASSIGN_OR_RAISE(by_oid[NumberIn(row.at(0))], ParseJson(row.at(1)));
  }
  Listing listing;
  for (const CatalogTable& table : tables) {
    Json fingerprint = by_oid[table.oid];
    if (fingerprint.is_null()) continue;  // It has just been dropped.
    for (const char* key : {"file", "attached", "attachment"}) fingerprint.erase(key);
    fingerprint["oid"] = table.oid;
    fingerprint["leaves"] = Json::object();
    for (const Oid leaf : table.leaves)
      fingerprint["leaves"][std::to_string(leaf)] = {Member(by_oid[leaf], "file"),
                                                     Member(by_oid[leaf], "attached"),
                                                     Member(by_oid[leaf], "attachment")};
    listing[{table.schema, table.name}] = {std::move(fingerprint), "", table.inherits_from};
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
  const bool has_new_file =
      CompareLeaves(Member(earlier, "leaves"), Member(fingerprint, "leaves"), unlogged);
  CompareColumns(Member(earlier, "columns"), Member(fingerprint, "columns"), has_new_file,
                 unlogged);
  // A new file is usually a VACUUM's or a logged TRUNCATE's, but the log can miss a partition's.
  unlogged.is_doubtful |= has_new_file;
  for (const char* part : {"membership", "key_index"}) {
    const Json& old = Member(earlier, part);
    unlogged.is_doubtful |= !old.is_null() && old != Member(fingerprint, part);
  }
  return unlogged;
}

}  // namespace cowl::postgres
