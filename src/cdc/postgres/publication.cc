#include "cdc/postgres/publication.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include "cdc/postgres/lock_watcher.h"
#include "cdc/postgres/slots.h"
#include "cdc/postgres/write_hazards.h"

namespace cowl::postgres {
namespace {

// The comment on a publication that Cowl made, under whatever name.
constexpr const char* kMadeByCowl =
    "Made by Cowl, which takes out tables whose writes it would fail";

// The tables that the publication does not have whole.
Result<std::vector<std::string>> Unpublished(Connection& connection, const std::string& name,
                                             const PublicationState& state,
                                             const std::vector<CatalogTable>& tables) {
  ARROW_ASSIGN_OR_RAISE(const auto rows,
                        connection.Query(absl::StrCat(
                            "SELECT c.oid, to_jsonb(p) ->> 'rowfilter' FROM pg_publication_tables "
                            "p JOIN pg_namespace n ON nspname = schemaname JOIN pg_class c ON "
                            "relnamespace = n.oid AND relname = tablename WHERE pubname = ",
                            QuoteText(name))));
  std::map<Oid, std::string> filters;
  for (const auto& row : rows) filters[NumberIn(row[0])] = row[1];
  const auto is_listed = [&](Oid oid) { return state.entries.contains(oid); };
  std::vector<std::string> missing;
  for (const CatalogTable& table : tables) {
    const std::set<Oid> members = filters.contains(table.oid) ? std::set{table.oid} : table.leaves;
    for (const Oid member : members) {
      if (filters.contains(member) && !filters[member].empty())
        return Status::IOError("the publication ", name, " has only some rows of ",
                               table.QuotedName(), "; filter them in the query instead");
    }
    // Partitions that are listed one by one would leave the next one out.
    const bool lacks_parent =
        !is_listed(table.oid) &&
        (table.leaves.empty() || std::ranges::any_of(table.leaves, is_listed));
    if (lacks_parent ||
        !std::ranges::all_of(members, [&](Oid member) { return filters.contains(member); }))
      missing.push_back(table.OwnRows());
  }
  return missing;
}

Status CheckPublishedChanges(const DatabaseConfig& config, Connection& connection,
                             const std::string& name) {
  ARROW_ASSIGN_OR_RAISE(
      const auto found,
      connection.Query(absl::StrCat("SELECT pubinsert AND pubupdate AND pubdelete",
                                    config.ignores_truncates ? "" : " AND pubtruncate",
                                    " FROM pg_publication WHERE pubname = ", QuoteText(name))));
  if (!found.empty() && found[0][0] != "t")
    return Status::IOError("the publication ", name,
                           " leaves some kinds of change out; ALTER PUBLICATION ", QuoteName(name),
                           " SET (publish = 'insert, update, delete, truncate')");
  return Status::OK();
}

std::string CreatePublication(const Connection& connection, const std::string& name,
                              const std::vector<CatalogTable>& tables) {
  const auto rows_of = [](std::string* out, const CatalogTable& table) { *out += table.OwnRows(); };
  return absl::StrCat(
      "CREATE PUBLICATION ", QuoteName(name), " FOR TABLE ", absl::StrJoin(tables, ", ", rows_of),
      connection.version() >= 18 ? " WITH (publish_generated_columns = stored)" : "");
}

// The statement that must come before the tables are added to the publication, or nothing.
Result<std::string> PrepareForTables(const DatabaseConfig& config, Connection& connection,
                                     const std::string& name,
                                     const std::vector<CatalogTable>& tables) {
  const auto oid = [](std::string* out, const CatalogTable& table) {
    absl::StrAppend(out, table.oid);
  };
  ARROW_ASSIGN_OR_RAISE(
      const auto hazards,
      FindWriteHazards(connection, absl::StrCat("SELECT unnest('{", absl::StrJoin(tables, ",", oid),
                                                "}'::oid[])")));
  const auto stored = std::ranges::find(hazards, WriteHazard::kStoredColumn, &WriteHazard::kind);
  if (stored == hazards.end()) return "";
  ARROW_ASSIGN_OR_RAISE(const bool is_own, OwnsPublication(config, connection, name));
  if (is_own) return PublishGeneratedColumns(name) + "; ";
  return Status::IOError(stored->ToText(), ", or ", PublishGeneratedColumns(name));
}

}  // namespace

std::string PublishGeneratedColumns(const std::string& name) {
  return absl::StrCat("ALTER PUBLICATION ", QuoteName(name),
                      " SET (publish_generated_columns = stored)");
}

Status EnsurePublication(const DatabaseConfig& config, Connection& connection,
                         const std::string& name, const std::vector<CatalogTable>& tables,
                         bool may_change, Context& context) {
  ARROW_RETURN_NOT_OK(CheckPublishedChanges(config, connection, name));
  ARROW_ASSIGN_OR_RAISE(const PublicationState state, ReadPublication(connection, name));
  ARROW_ASSIGN_OR_RAISE(const auto missing, Unpublished(connection, name, state, tables));
  const bool exists = !state.oid.empty();
  if (missing.empty() && exists) return Status::OK();
  if (!may_change)
    return LostPosition("the publication ", name, " has been dropped, or has lost ",
                        missing.empty() ? "a table" : missing[0], ", so changes have been missed");
  std::string sql;
  if (exists && !state.has_generated_columns) {
    ARROW_ASSIGN_OR_RAISE(sql, PrepareForTables(config, connection, name, tables));
  }
  sql += exists ? absl::StrCat("ALTER PUBLICATION ", QuoteName(name), " ADD TABLE ",
                               absl::StrJoin(missing, ", "))
                : CreatePublication(connection, name, tables);
  const std::string comment =
      absl::StrCat("; COMMENT ON PUBLICATION ", QuoteName(name), " IS ", QuoteText(kMadeByCowl));
  // The statement keeps each table's lock while it waits for the next table's.
  LockWatcher watcher(config, context);
  ARROW_RETURN_NOT_OK(watcher.Watch(connection));
  Status status = connection.Query(exists ? sql : sql + comment, absl::InfiniteDuration()).status();
  if (status.ok() || status.IsCancelled() || IsUnavailable(status)) return status;
  // Another job has just made it.
  if (connection.error() == "42710" || connection.error() == "23505")
    return Unavailable(status.message());
  return status.WithMessage(status.message(), "; have the tables' owner run ", sql);
}

Result<bool> OwnsPublication(const DatabaseConfig& config, Connection& connection,
                             const std::string& name) {
  if (config.publication.empty() || config.owns_publication) return true;
  ARROW_ASSIGN_OR_RAISE(const auto rows,
                        connection.Query("SELECT obj_description(oid, 'pg_publication') FROM "
                                         "pg_publication WHERE pubname = " +
                                         QuoteText(name)));
  return !rows.empty() && rows[0].at(0) == kMadeByCowl;
}

Result<std::unique_ptr<TemporaryPublication>> TemporaryPublication::Make(
    const DatabaseConfig& config, Connection& connection, const std::vector<CatalogTable>& tables,
    Context& context) {
  // Each is named for its maker's session, so the others can tell when that has ended.
  ARROW_ASSIGN_OR_RAISE(
      const auto abandoned,
      connection.Query("SELECT pubname FROM pg_publication WHERE pubname ~ '^cowl_session_[0-9]+$' "
                       "AND pg_has_role(pubowner, 'USAGE') AND pubname NOT IN (SELECT "
                       "'cowl_session_' || pid FROM pg_stat_activity)"));
  for (const auto& row : abandoned)
    ARROW_RETURN_NOT_OK(connection.Query("DROP PUBLICATION IF EXISTS " + QuoteName(row.at(0))));
  ARROW_ASSIGN_OR_RAISE(const auto own,
                        connection.Query("SELECT 'cowl_session_' || pg_backend_pid()"));
  auto self = std::make_unique<TemporaryPublication>(config, own.at(0).at(0));
  ARROW_RETURN_NOT_OK(
      EnsurePublication(config, connection, self->name_, tables, /*may_change=*/true, context));
  return self;
}

TemporaryPublication::~TemporaryPublication() {
  // The maker's connection may have been interrupted in the middle of a query.
  const auto connection = Connection::Open(
      config_, [end = absl::Now() + absl::Seconds(2)] { return absl::Now() > end; });
  if (connection.ok())
    std::ignore = (*connection)->Query("DROP PUBLICATION IF EXISTS " + QuoteName(name_));
}

Result<PublicationState> ReadPublication(Connection& connection, const std::string& name) {
  ARROW_ASSIGN_OR_RAISE(
      const auto rows, connection.Query("SELECT p.oid, p::text, prrelid, r.oid, to_jsonb(p) ->> "
                                        "'pubgencols' FROM pg_publication p LEFT JOIN "
                                        "pg_publication_rel r ON prpubid = p.oid WHERE pubname = " +
                                        QuoteText(name)));
  PublicationState state;
  for (const auto& row : rows) {
    state.oid = row[0];
    state.settings = row[1];
    state.has_generated_columns = row[4] == "s";
    state.entries[NumberIn(row[2])] = row[3];
  }
  return state;
}

}  // namespace cowl::postgres
