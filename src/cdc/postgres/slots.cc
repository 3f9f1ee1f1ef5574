#include "cdc/postgres/slots.h"

#include <random>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <absl/strings/str_split.h>

namespace cowl::postgres {
namespace {

constexpr const char* kLogEnd =
    "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() "
    "END";

}  // namespace

Status CheckReplication(const DatabaseConfig& config, Connection& connection, Context& context) {
  const std::string where = "PostgreSQL at " + config.Address();
  ARROW_ASSIGN_OR_RAISE(
      const auto rows,
      connection.Query("SELECT current_setting('wal_level'), "
                       "current_setting('max_slot_wal_keep_size'), rolsuper OR rolreplication OR "
                       "EXISTS (SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND "
                       "pg_has_role(r.oid, 'MEMBER')) FROM pg_roles WHERE rolname = current_user"));
  const auto& row = rows.at(0);
  if (row[0] != "logical")
    return Status::IOError(where, " has wal_level=", row[0],
                           "; ALTER SYSTEM SET wal_level = logical, and restart it");
  if (row[2] != "t")
    return Status::IOError(config.user, " may not replicate from ", where, "; ALTER ROLE ",
                           QuoteName(config.user), " REPLICATION");
  ARROW_ASSIGN_OR_RAISE(const auto standbys, connection.Query("SHOW synchronous_standby_names"));
  if (absl::StrContains(standbys.at(0).at(0), '*'))
    return Status::IOError(where,
                           " takes any reader for a synchronous standby, so its commits could wait "
                           "for Cowl's; name the standbys in synchronous_standby_names");
  if (row[1] != "-1")
    context.Notice(absl::StrCat(where, " keeps only ", row[1],
                                " of log for a slot, so a job that falls further behind loses "
                                "changes; ALTER SYSTEM SET max_slot_wal_keep_size = -1"));
  return Status::OK();
}

Result<LogIdentity> Identify(Connection& replication) {
  ARROW_ASSIGN_OR_RAISE(const auto rows, replication.Query("IDENTIFY_SYSTEM"));
  return LogIdentity{rows.at(0).at(0), rows[0].at(1), ParseLsn(rows[0].at(2))};
}

Status CheckSameLog(Connection& replication, const LogIdentity& stored, const LogIdentity& now) {
  if (stored.system != now.system)
    return LostPosition("the table's position is in the log of another cluster");
  Lsn shared = stored.timeline == now.timeline ? now.end : 0;
  if (NumberIn(stored.timeline) < NumberIn(now.timeline)) {
    ARROW_ASSIGN_OR_RAISE(const auto history,
                          replication.Query("TIMELINE_HISTORY " + now.timeline));

    for (const std::string_view line : absl::StrSplit(history.at(0).at(1), '\n')) {
      const std::vector<std::string_view> fields = absl::StrSplit(line, '\t');
      if (fields.size() > 1 && fields[0] == stored.timeline) shared = ParseLsn(fields[1]);
    }
  }
  if (stored.end <= shared) return Status::OK();
  return LostPosition("the table has changes up to ", LsnText(stored.end),
                      ", and the server only up to ", LsnText(shared),
                      ", as after a restore or a failover; let it catch up if it is a standby");
}

Result<std::optional<SlotState>> ReadSlot(Connection& connection, const std::string& name) {
  ARROW_ASSIGN_OR_RAISE(const auto rows,
                        connection.Query(absl::StrCat(
                            "SELECT active, wal_status = 'lost' OR to_jsonb(s) ->> "
                            "'invalidation_reason' IS NOT NULL, confirmed_flush_lsn, ",
                            kLogEnd,
                            " - restart_lsn, plugin = 'pgoutput' AND database = current_database() "
                            "FROM pg_replication_slots s WHERE slot_name = ",
                            QuoteText(name))));
  if (rows.empty()) return std::nullopt;
  const auto& row = rows[0];
  if (row[4] != "t")
    return Status::IOError("the slot ", name,
                           " is for another database or plugin; choose another name");
  return SlotState{row[0] == "t", row[1] == "t", ParseLsn(row[2]), NumberIn(row[3])};
}

Result<std::optional<SlotState>> AwaitSlot(Connection& connection, const std::string& name) {
  for (Backoff backoff(absl::Milliseconds(5), absl::Milliseconds(100));; backoff.Wait()) {
    ARROW_ASSIGN_OR_RAISE(auto slot, ReadSlot(connection, name));
    if (!slot || !slot->is_active || backoff.elapsed() > absl::Seconds(3)) return slot;
  }
}

Status CheckSlot(const std::string& name, const std::optional<SlotState>& slot, Lsn position) {
  if (!slot || slot->is_lost)
    return LostPosition("the slot ", name, slot ? " has lost its log" : " is gone",
                        ", and with it the changes after ", LsnText(position));
  if (slot->confirmed <= position) return Status::OK();
  return LostPosition("the slot ", name, " is at ", LsnText(slot->confirmed),
                      ", past the table's position ", LsnText(position),
                      ", as after a restore or if another job has used it");
}

std::string TemporarySlotName() { return absl::StrCat("cowl_temporary_", std::random_device()()); }

Result<Lsn> ReadLogEnd(Connection& connection, bool is_exact) {
  const std::string sql =
      absl::StrCat("SELECT ", kLogEnd,
                   ", CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_insert_lsn() END");
  ARROW_ASSIGN_OR_RAISE(auto rows, connection.Query(sql));
  const Lsn written = is_exact ? ParseLsn(rows.at(0).at(1)) : 0;
  Backoff backoff(absl::Milliseconds(5), absl::Milliseconds(40));
  while (ParseLsn(rows.at(0).at(0)) < written && backoff.elapsed() < absl::Milliseconds(700)) {
    backoff.Wait();
    ARROW_ASSIGN_OR_RAISE(rows, connection.Query(sql));
  }
  return ParseLsn(rows.at(0).at(0));
}

Result<NewSlot> CreateSlot(Connection& replication, const std::string& name, bool is_temporary) {
  ARROW_ASSIGN_OR_RAISE(const auto recovers, replication.Query("SELECT pg_is_in_recovery()"));
  const bool fails_over =
      !is_temporary && replication.version() >= 17 && recovers.at(0).at(0) == "f";
  const Result<Connection::Rows> rows = replication.Query(
      absl::StrCat("CREATE_REPLICATION_SLOT ", QuoteName(name), is_temporary ? " TEMPORARY" : "",
                   " LOGICAL pgoutput ",
                   fails_over ? "(SNAPSHOT 'export', FAILOVER true)" : "EXPORT_SNAPSHOT"),
      absl::InfiniteDuration());
  if (replication.error() == "42710") return Unavailable(rows.status().message());
  ARROW_RETURN_NOT_OK(rows);
  return NewSlot{ParseLsn(rows->at(0).at(1)), rows->at(0).at(2)};
}

}  // namespace cowl::postgres
