#include "cdc/postgres/connection.h"

#include <libpq-fe.h>
#include <poll.h>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>

namespace cowl::postgres {
namespace {

// A reader may be held back for as long as a commit takes. Row security is to fail, not to filter.
constexpr const char* kSettings =
    "-c datestyle=ISO -c timezone=UTC -c intervalstyle=postgres -c extra_float_digits=3 -c "
    "bytea_output=hex -c standard_conforming_strings=on "
    " -c jit=off -c row_security=off -c statement_timeout=0 -c lock_timeout=0 -c "
    "idle_in_transaction_session_timeout=0 "
    "-c wal_sender_timeout=15min -c tcp_keepalives_idle=20 -c tcp_keepalives_interval=5";

std::string OneLine(const char* message) {
  std::string text =
      absl::StrReplaceAll(message != nullptr ? message : "", {{"\n", " "}, {"\t", " "}});
  absl::RemoveExtraAsciiWhitespace(&text);
  return text;
}

// Of the connection, of resources, of an operator; a serialization, a deadlock, or a lock.
bool MayPass(std::string_view state) {
  return state.empty() || state.starts_with("08") || state.starts_with("57") ||
         state.starts_with("40") || state == "53300" || state == "53400" || state == "55006" ||
         state == "55P03";
}

}  // namespace

Result<std::unique_ptr<Connection>> Connection::Open(const DatabaseConfig& config,
                                                     std::function<bool()> is_stopping,
                                                     bool replicates) {
  const std::vector<std::pair<const char*, std::string>> given = {
      {"host", config.host},
      {"port", std::to_string(config.port)},
      {"user", config.user},
      {"password", config.password.value_or("")},
      {"dbname", config.database},
      {"connect_timeout", std::to_string(config.connect_seconds)},
      {"sslmode", std::array{"prefer", "disable", "require", "verify-ca",
                             "verify-full"}[static_cast<int>(config.tls)]},
      {"sslrootcert", config.tls_authority},
      {"sslcert", config.tls_certificate},
      {"sslkey", config.tls_key},
      {"replication", replicates ? "database" : ""},
      {"client_encoding", "UTF8"},
      {"application_name", "cowl"},
      {"keepalives_idle", "20"},
      {"keepalives_interval", "5"},
      {"tcp_user_timeout", "60000"},
      {"options", kSettings}};
  std::vector<const char*> keys(given.size() + 1);
  std::vector<const char*> values(given.size() + 1);
  for (size_t i = 0; i < given.size(); ++i)
    std::tie(keys[i], values[i]) = std::pair(given[i].first, given[i].second.c_str());
  auto self = std::make_unique<Connection>();
  self->address_ = config.Address();
  self->is_stopping_ = std::move(is_stopping);
  // A failure to connect has no SQLSTATE. It is a refusal if it comes again from a server that is
  // up.
  for (const bool is_up : {false, true}) {
    PQfinish(self->handle_);
    self->handle_ = PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/0);
    if (PQstatus(self->handle_) == CONNECTION_OK) break;
    const Status lost = self->Lost();
    const auto says = [&](const char* text) { return absl::StrContains(lost.message(), text); };
    if (says("certificate") || says("does not support SSL")) return Status::IOError(lost.message());
    if (says("too many") || says("reserved") || says("max_wal_senders") ||
        PQpingParams(keys.data(), values.data(), 0) != PQPING_OK)
      return lost;
    if (is_up) return Status::IOError(lost.message());
  }
  PQsetNoticeProcessor(self->handle_, [](void*, const char*) {}, nullptr);
  if (self->version() < 13)
    return Status::NotImplemented(self->address_, " runs PostgreSQL ", self->version(),
                                  ", and Cowl reads 13 and later");
  // Such a database holds any bytes, and one that is not UTF-8 would otherwise fail the whole log.
  if (std::string_view(PQparameterStatus(self->handle_, "server_encoding")) == "SQL_ASCII")
    ARROW_RETURN_NOT_OK(self->Query("SET client_encoding = 'SQL_ASCII'"));
  if (self->version() >= 14) ARROW_RETURN_NOT_OK(self->Query("SET idle_session_timeout = 0"));
  if (self->version() >= 17) ARROW_RETURN_NOT_OK(self->Query("SET transaction_timeout = 0"));
  return self;
}

Connection::~Connection() {
  PQfreemem(copied_);
  PQfinish(handle_);
}

int Connection::version() const { return PQserverVersion(handle_) / 10'000; }

int Connection::backend() const { return PQbackendPID(handle_); }

Status Connection::Lost() const {
  return Unavailable(
      absl::StrCat("PostgreSQL at ", address_, ": ", OneLine(PQerrorMessage(handle_))));
}

Status Connection::Await(int wait_ms) {
  if (is_interrupted_ || is_stopping_()) return Status::Cancelled("interrupted");
  pollfd socket{PQsocket(handle_), POLLIN};
  poll(&socket, 1, wait_ms);
  return PQconsumeInput(handle_) == 1 ? Status::OK() : Lost();
}

Result<Connection::Rows> Connection::TakeResults(absl::Duration patience) {
  const absl::Time deadline = absl::Now() + patience;
  Result<Rows> outcome = Rows();
  while (true) {
    while (PQisBusy(handle_) == 1) {
      ARROW_RETURN_NOT_OK(Await(50));
      if (PQisBusy(handle_) == 1 && absl::Now() > deadline)
        return Unavailable("PostgreSQL at " + address_ + " does not answer");
    }
    const std::unique_ptr<PGresult, void (*)(PGresult*)> result(PQgetResult(handle_), PQclear);
    if (!result) return outcome;
    const ExecStatusType status = PQresultStatus(result.get());
    if (status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH) return outcome;
    if (status == PGRES_COPY_IN)
      return Unavailable("PostgreSQL at " + address_ + " has stopped sending its log");
    if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK) {
      error_ = OneLine(PQresultErrorField(result.get(), PG_DIAG_SQLSTATE));
      const Status failure = MayPass(error_) ? Lost() : Status::IOError(Lost().message());
      if (outcome.ok()) outcome = failure;
    }
    if (!outcome.ok()) continue;
    outcome = Rows(PQntuples(result.get()));
    for (int row = 0; row < outcome->size(); ++row) {
      for (int column = 0; column < PQnfields(result.get()); ++column)
        (*outcome)[row].emplace_back(PQgetvalue(result.get(), row, column));
    }
  }
}

Result<Connection::Rows> Connection::Query(const std::string& sql, absl::Duration patience) {
  error_.clear();
  if (PQsendQuery(handle_, sql.c_str()) != 1) return Lost();
  return TakeResults(patience);
}

Result<std::optional<std::string_view>> Connection::ReadCopy(int wait_ms) {
  PQfreemem(std::exchange(copied_, nullptr));
  int size = PQgetCopyData(handle_, &copied_, /*async=*/1);
  for (const absl::Time start = size == 0 ? absl::Now() : absl::Time();
       size == 0 && absl::Now() - start < absl::Milliseconds(wait_ms);) {
    // A server sends each change alone. Waking for every one costs both sides more than the change.
    // Under TLS a read takes one change, however many have come, so a pause must not precede each.
    const int64_t last_read = std::exchange(bytes_since_wait_, 0);
    pollfd socket{PQsocket(handle_), POLLIN};
    if (last_read > 0 && last_read < 4096 && poll(&socket, 1, 0) == 0)
      absl::SleepFor(absl::Milliseconds(1));
    ARROW_RETURN_NOT_OK(Await(wait_ms));
    size = PQgetCopyData(handle_, &copied_, /*async=*/1);
  }
  bytes_since_wait_ += std::max(size, 0);
  if (size >= 0) return std::string_view(copied_, size);
  if (size != -1) return Lost();
  ARROW_RETURN_NOT_OK(TakeResults(kPatience));
  return std::nullopt;
}

Status Connection::WriteCopy(std::string_view message) {
  return PQputCopyData(handle_, message.data(), static_cast<int>(message.size())) == 1 &&
                 PQflush(handle_) == 0
             ? Status::OK()
             : Lost();
}

void Connection::EndCopy() {
  if (PQputCopyEnd(handle_, nullptr) != 1) return;
  StopWaitingIf([end = absl::Now() + absl::Seconds(2)] { return absl::Now() > end; });
  while (ReadCopy(50).ValueOr(std::nullopt)) continue;
}

std::string QuoteName(std::string_view name) {
  return absl::StrCat("\"", absl::StrReplaceAll(name, {{"\"", "\"\""}}), "\"");
}

std::string QuoteText(std::string_view text) {
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "''"}}), "'");
}

}  // namespace cowl::postgres
