#include "cdc/mysql/connection.h"

#include <dlfcn.h>
#include <mariadb/mysql.h>

#include <sys/socket.h>

#include <filesystem>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "table/options.h"

namespace cowl::mysql {
namespace {

constexpr unsigned kTlsFailed = 2026;
constexpr unsigned kNeedsGrant = 1227;
// Too many connections, a shutdown, a killed or timed-out session, a lock wait, and network faults.
constexpr auto kPassingErrors = std::to_array<unsigned>(
    {1040, 1043, 1053, 1152, 1158, 1159, 1160, 1161, 1203, 1205, 1213, 1226,
     1317, 1412, 1927, 2002, 2003, 2005, 2006, 2013, 2055, 3032, 3169, 4031});

// MySQL's default login is a plugin. It lies beside the client, wherever that has been moved.
void SetPluginFolder(MYSQL* handle) {
  Dl_info client{};
  if (dladdr(reinterpret_cast<void*>(&mysql_init), &client) == 0) return;
  const auto folder = std::filesystem::path(client.dli_fname).replace_filename("plugin");
  if (std::error_code error; std::filesystem::exists(folder, error))
    mysql_options(handle, MYSQL_PLUGIN_DIR, folder.c_str());
}

void SetTls(MYSQL* handle, const DatabaseConfig& config) {
  const my_bool wants = config.tls != TlsMode::kDisable ? 1 : 0;
  const my_bool verifies = config.tls >= TlsMode::kVerifyAuthority ? 1 : 0;
  mysql_options(handle, MYSQL_OPT_SSL_ENFORCE, &wants);
  mysql_options(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verifies);
  for (const auto& [option, path] : {std::pair(MYSQL_OPT_SSL_CA, &config.tls_authority),
                                     {MYSQL_OPT_SSL_CERT, &config.tls_certificate},
                                     {MYSQL_OPT_SSL_KEY, &config.tls_key}}) {
    if (wants != 0 && !path->empty()) mysql_options(handle, option, path->c_str());
  }
}

}  // namespace

Result<std::unique_ptr<Connection>> Connection::Open(const DatabaseConfig& config,
                                                     std::function<bool()> is_stopping,
                                                     absl::Duration patience) {
  static const int failed = mysql_library_init(0, nullptr, nullptr);
  auto self = std::make_unique<Connection>();
  MYSQL* handle = self->handle_ = failed != 0 ? nullptr : mysql_init(nullptr);
  if (handle == nullptr) return Status::IOError("the MySQL client could not start");
  self->address_ = config.Address();
  self->user_ = config.user;

  const auto seconds = static_cast<unsigned>(absl::ToInt64Seconds(patience));
  const unsigned off = 0;
  const unsigned tcp = MYSQL_PROTOCOL_TCP;
  const size_t most_packet_bytes = (size_t{1} << 30) + 1024;
  mysql_options(handle, MYSQL_OPT_CONNECT_TIMEOUT, &config.connect_seconds);
  mysql_options(handle, MYSQL_OPT_READ_TIMEOUT, &seconds);
  mysql_options(handle, MYSQL_OPT_WRITE_TIMEOUT, &seconds);
  mysql_options(handle, MYSQL_OPT_PROTOCOL, &tcp);

  mysql_options(handle, MYSQL_OPT_LOCAL_INFILE, &off);
  mysql_options(handle, MYSQL_OPT_MAX_ALLOWED_PACKET, &most_packet_bytes);
  mysql_options(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
  SetTls(handle, config);
  SetPluginFolder(handle);
  const char* password = config.password ? config.password->c_str() : std::getenv("MYSQL_PWD");
  if (mysql_real_connect(handle, config.host.c_str(), config.user.c_str(), password, nullptr,
                         config.port, nullptr, 0) == nullptr)
    return self->Failure();
  self->socket_ = mysql_get_socket(handle);
  if (is_stopping) self->InterruptOnce(std::move(is_stopping));
  if (config.tls >= TlsMode::kRequire && mysql_get_ssl_cipher(handle) == nullptr)
    return Status::IOError("MySQL at ", self->address_, " does not offer TLS, which ",
                           option::kTlsMode, " asks for");
  self->is_mariadb_ = absl::StrContains(mysql_get_server_info(handle), "MariaDB");
  if (mysql_get_server_version(handle) < (self->is_mariadb_ ? 100600 : 50700))
    return Status::NotImplemented(self->address_, " runs ", mysql_get_server_info(handle),
                                  ", and Cowl reads MySQL from 5.7 on, and MariaDB from 10.6");
  // A reader may be held back for as long as a commit takes.
  ARROW_RETURN_NOT_OK(self->Query(absl::StrCat(
      "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', autocommit = 1, "
      "sql_quote_show_create = 1, sql_select_limit = 18446744073709551615, "
      "net_write_timeout = 86400, wait_timeout = 86400, ",
      self->is_mariadb_ ? "max_statement_time = 0"
                        : "max_execution_time = 0 /*!80030 , "
                          "show_gipk_in_create_table_and_information_schema = ON */")));
  if (config.server_uuid.empty()) return self;
  ARROW_ASSIGN_OR_RAISE(const Rows uuid, self->Query(absl::StrCat("SELECT ", self->ServerIdSql())));
  if (uuid.at(0).at(0) != config.server_uuid)
    return Unavailable(self->address_ + " has led to two different servers");
  return self;
}

Connection::~Connection() {
  watcher_.reset();
  mysql_close(handle_);
}

// The client's calls block, and have no way to be told of a stop.
void Connection::InterruptOnce(std::function<bool()> is_stopping) {
  watcher_.emplace(absl::Seconds(1),
                   [this, is_stopping = std::move(is_stopping), last = 0U]() mutable {
                     const unsigned now = calls_;
                     if (std::exchange(last, now) == now && now % 2 == 1 && is_stopping())
                       Interrupt();
                   });
}

unsigned Connection::error() const { return mysql_errno(handle_); }

Status Connection::Failure() const {
  const std::string message = absl::StrCat("MySQL at ", address_, ": ", mysql_error(handle_));
  const bool is_cut = error() == kTlsFailed &&
                      (socket_ >= 0 || !absl::StrContainsIgnoreCase(message, "certificate"));
  if (std::ranges::count(kPassingErrors, error()) > 0 || is_cut) return Unavailable(message);
  if (error() != kNeedsGrant) return Status::IOError(message);
  return Status::IOError(message, "; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO ",
                         QuoteName(user_));
}

Status Connection::Stream(const std::string& sql, const std::function<Status(Cells)>& take) {
  ++calls_;
  const absl::Cleanup end_call = [this] { ++calls_; };
  if (mysql_real_query(handle_, sql.data(), sql.size()) != 0) return Failure();
  MYSQL_RES* result = mysql_use_result(handle_);
  if (result == nullptr) return error() == 0 ? Status::OK() : Failure();
  const absl::Cleanup release = [&] { mysql_free_result(result); };
  std::vector<std::string_view> cells(mysql_num_fields(result));
  while (MYSQL_ROW row = mysql_fetch_row(result)) {
    const auto* sizes = mysql_fetch_lengths(result);
    for (size_t i = 0; i < cells.size(); ++i) cells[i] = {row[i], sizes[i]};
    if (const Status status = take(cells); !status.ok()) {
      Interrupt();  // Or the rest would be read.
      return status;
    }
  }
  return error() == 0 ? Status::OK() : Failure();
}

Result<Connection::Rows> Connection::Query(const std::string& sql) {
  Rows rows;
  ARROW_RETURN_NOT_OK(Stream(sql, [&](Cells cells) {
    rows.emplace_back(cells.begin(), cells.end());
    return Status::OK();
  }));
  return rows;
}

Status Connection::RunTogether(const std::string& first, const std::string& second) {
  if (mysql_set_server_option(handle_, MYSQL_OPTION_MULTI_STATEMENTS_ON) != 0) return Failure();
  ARROW_RETURN_NOT_OK(Query(first + "; " + second));
  return mysql_next_result(handle_) > 0 ? Failure() : Status::OK();
}

// The client's own replication calls know neither GTIDs nor compressed transactions.
Status Connection::SendCommand(int command, std::string_view bytes) {
  const int failed =
      handle_->methods->db_command(handle_, static_cast<enum_server_command>(command), bytes.data(),
                                   bytes.size(), /*skip_check=*/1, nullptr);
  return failed == 0 ? Status::OK() : Failure();
}

Result<std::string_view> Connection::ReadPacket() {
  ++calls_;
  const absl::Cleanup end_call = [this] { ++calls_; };
  const auto size = mysql_net_read_packet(handle_);
  if (size == packet_error) return Failure();
  return std::string_view(reinterpret_cast<const char*>(handle_->net.read_pos), size);
}

void Connection::Interrupt() { shutdown(socket_, SHUT_RDWR); }

std::string QuoteName(std::string_view name) {
  return absl::StrCat("`", absl::StrReplaceAll(name, {{"`", "``"}}), "`");
}

std::string QuoteBytes(std::string_view bytes, std::string_view charset) {
  // MySQL 9 calls `_utf8` a syntax error while it shuts down, and a job does not retry those.
  if (charset == "utf8") charset = "utf8mb3";
  return absl::StrCat("_", charset, " X'", absl::BytesToHexString(bytes), "'");
}

}  // namespace cowl::mysql
