#include "cdc/postgres/write_hazards.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/substitute.h>

#include "cdc/rows.h"

namespace cowl::postgres {
namespace {

// The fourth column numbers the kinds as WriteHazard::Kind does.
constexpr const char* kFindHazards = R"(
WITH RECURSIVE tree (root, member) AS (
  SELECT root, root FROM ($0) roots (root)
  UNION ALL
  SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = member
  JOIN pg_class parent ON parent.oid = member AND parent.relkind = 'p')
SELECT DISTINCT ON (root) root::regclass AS name, member::regclass, attname,
  CASE attgenerated WHEN 'v' THEN 1 WHEN 's' THEN 2 ELSE 0 END AS kind,
  (SELECT min(indexrelid)::regclass FROM pg_index WHERE indrelid = member AND $2), root AS oid
FROM tree JOIN pg_class c ON c.oid = member AND relkind = 'r'
LEFT JOIN pg_index ON indrelid = member AND indimmediate AND indisvalid
  AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END
LEFT JOIN pg_attribute ON $1 AND attrelid = member AND attgenerated <> '' AND NOT attisdropped
  AND (relreplident = 'f' OR attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]))
WHERE attname IS NOT NULL OR (relreplident <> 'f' AND indrelid IS NULL)
ORDER BY root, kind)";

}  // namespace

std::string WriteHazard::ToText() const {
  constexpr const char* kEffect = ", so its updates and deletes would fail in a publication";
  if (kind == kNoReplicaIdentity)
    return absl::StrCat(leaf, " has no replica identity", kEffect,
                        "; add a primary key that is not deferrable, or ALTER TABLE ", leaf,
                        " REPLICA IDENTITY ", index.empty() ? "FULL" : "USING INDEX " + index);
  return absl::StrCat(leaf, " has the generated column `", column, "` in its replica identity",
                      kEffect, kind == kStoredColumn ? " that leaves generated columns out" : "",
                      "; give it a primary key of other columns, and ALTER TABLE ", leaf,
                      " REPLICA IDENTITY DEFAULT");
}

Result<std::vector<WriteHazard>> FindWriteHazards(Connection& connection,
                                                  const std::string& tables) {
  const bool minds_generated_columns = connection.version() >= 18;
  ARROW_ASSIGN_OR_RAISE(const auto rows,
                        connection.Query(absl::Substitute(kFindHazards, tables,
                                                          minds_generated_columns, kIsKeyIndex)));
  std::vector<WriteHazard> hazards;
  hazards.reserve(rows.size());
  for (const auto& row : rows)
    hazards.push_back({static_cast<WriteHazard::Kind>(NumberIn(row[3])),
                       static_cast<Oid>(NumberIn(row[5])), row[0], row[1], row[2],
                       row[4].substr(row[4].find('.') + 1)});
  return hazards;
}

}  // namespace cowl::postgres
