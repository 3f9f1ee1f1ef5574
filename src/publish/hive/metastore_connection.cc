#include "publish/hive/metastore_connection.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <arrow/util/uri.h>
#include <thrift/TApplicationException.h>
#include <thrift/protocol/TBinaryProtocol.h>
#include <thrift/transport/TBufferTransports.h>
#include <thrift/transport/TSocket.h>

#include "publish/hive/kerberos_transport.h"
#include "storage/location.h"
#include "storage/name_nodes.h"

namespace cowl {
namespace {

namespace thrift = apache::thrift;

constexpr int kUsualMetastorePort = 9083;
constexpr int kLoginTimeoutMs = 10'000;
constexpr int kCallTimeoutMs = 120'000;

// Hive 3 gave the keys a second name.
std::string HiveSetting(const HadoopConfig& config, const std::string& key,
                        std::string_view fallback = {}) {
  return config.Get("hive.metastore." + key, config.Get("metastore." + key, fallback));
}

bool IsHiveFlagOn(const HadoopConfig& config, const std::string& key) {
  return config.IsTrue("hive.metastore." + key, config.IsTrue("metastore." + key));
}

}  // namespace

Result<MetastoreConnection> MetastoreConnection::Make(std::string uris,
                                                      const std::string& conf_folder,
                                                      HadoopConfig config) {
  if (!conf_folder.empty()) {
    ARROW_ASSIGN_OR_RAISE(const std::string folder, LocalPathOf(conf_folder));
    ARROW_ASSIGN_OR_RAISE(config, config.WithFolder(folder));
  }
  static std::once_flag silenced;
  std::call_once(silenced, [] { thrift::GlobalOutput.setOutputFunction([](const char*) {}); });
  MetastoreConnection self;
  self.uris_ = uris.empty() ? HiveSetting(config, "uris", HiveSetting(config, "thrift.uris"))
                            : std::move(uris);
  for (const std::string_view text :
       absl::StrSplit(self.uris_, absl::ByAnyChar(", \t\n"), absl::SkipEmpty())) {
    const auto uri = arrow::util::Uri::FromString(std::string(text));
    if (text.find('@') != std::string_view::npos)
      return Status::Invalid("a metastore's address cannot hold a login");
    if (!uri.ok() || uri->scheme() != "thrift" || uri->host().empty())
      return Status::Invalid(text, " is not a metastore's address; give thrift://HOST:PORT");
    self.servers_.push_back({uri->host(), uri->port() < 0 ? kUsualMetastorePort : uri->port()});
  }
  if (self.servers_.empty()) {
    return Status::Invalid(
        "no metastore is named; give hive_sync.metastore.uris or hive.metastore.uris as "
        "thrift://HOST:PORT, or set HIVE_CONF_DIR");
  }
  for (const char* key :
       {"use.SSL", "thrift.framed.transport.enabled", "thrift.compact.protocol.enabled"}) {
    if (IsHiveFlagOn(config, key))
      return Status::NotImplemented("hive.metastore.", key, " is not supported");
  }
  if (IsHiveFlagOn(config, "sasl.enabled"))
    self.principal_ = HiveSetting(config, "kerberos.principal", "hive/_HOST");
  return self;
}

Result<ThriftValue> MetastoreConnection::Exchange(const std::string& method,
                                                  const ThriftValue& arguments) {
  protocol_->writeMessageBegin(method, thrift::protocol::T_CALL, 0);
  arguments.Write(*protocol_);
  protocol_->getTransport()->flush();
  std::string name;
  auto kind = thrift::protocol::T_REPLY;
  int32_t sequence = 0;
  protocol_->readMessageBegin(name, kind, sequence);
  ThriftValue reply = ThriftValue::Read(*protocol_);
  protocol_->getTransport()->readEnd();
  if (kind != thrift::protocol::T_EXCEPTION) return reply;
  const bool is_unknown = reply[2].number() == thrift::TApplicationException::UNKNOWN_METHOD;
  return Status::FromArgs(
      is_unknown ? arrow::StatusCode::NotImplemented : arrow::StatusCode::IOError, "the metastore ",
      uris_, " failed in ", method, ": ", reply[1].text());
}

Status MetastoreConnection::ConnectTo(const Server& server) {
  const std::string name = absl::StrCat("the metastore thrift://", server.host, ":", server.port);
  const auto socket = std::make_shared<thrift::transport::TSocket>(server.host, server.port);
  socket->setConnTimeout(kLoginTimeoutMs);
  socket->setRecvTimeout(kLoginTimeoutMs);
  socket->setSendTimeout(kCallTimeoutMs);
  ThriftTransport transport = std::make_shared<thrift::transport::TBufferedTransport>(socket);
  const auto refused = [&](std::string_view cause) {
    return Status::IOError("the login to ", name, " failed: ", cause,
                           principal_.empty()
                               ? "; if it needs Kerberos, set hive.metastore.sasl.enabled to true"
                               : "; run kinit or set KRB5_CLIENT_KTNAME, and check "
                                 "hive.metastore.kerberos.principal");
  };
  bool is_open = false;
  try {
    socket->open();
    is_open = true;
    if (!principal_.empty()) {
      const auto secured = LogInByKerberos(transport, principal_, server.host);
      if (!secured.ok()) return refused(secured.status().message());
      transport = *secured;
    }
    protocol_ = std::make_shared<thrift::protocol::TBinaryProtocol>(
        transport, /*string_limit=*/0, /*container_limit=*/0, /*strict_read=*/true,
        /*strict_write=*/true);
    // It says whose the folders that the metastore makes are, where Kerberos has not.
    const Status status =
        !principal_.empty()
            ? Status::OK()
            : Exchange("set_ugi", ThriftValue::Struct({{1, ThriftValue::Text(HadoopUser())},
                                                       {2, ThriftValue::Texts({})}}))
                  .status();
    socket->setRecvTimeout(kCallTimeoutMs);
    return status.IsNotImplemented() ? Status::OK() : status;
  } catch (const thrift::protocol::TProtocolException&) {
    return refused("its reply is not plain Thrift");
  } catch (const thrift::TException& error) {
    // Version 4 says no more than this to a client that lacks Kerberos, but so may a busy proxy.
    if (is_open)
      return Unavailable(
          refused(absl::StrCat("the connection broke (", error.what(), ")")).message());
    return Unavailable(
        absl::StrCat(name, " does not answer (", error.what(), "); check its address"));
  }
}

Status MetastoreConnection::Connect() {
  Status failure;
  for (size_t tried = 0; tried < servers_.size(); ++tried) {
    const Status status = ConnectTo(servers_[0]);
    if (status.ok()) return status;
    protocol_.reset();
    if (failure.ok() || IsUnavailable(failure)) failure = status;
    std::ranges::rotate(servers_, servers_.begin() + 1);
  }
  return failure;
}

Result<std::optional<ThriftValue>> MetastoreConnection::Call(const std::string& method,
                                                             const ThriftValue& arguments,
                                                             int16_t expected) {
  for (bool is_last = false;; is_last = true) {
    if (!protocol_) ARROW_RETURN_NOT_OK(Connect());
    try {
      ARROW_ASSIGN_OR_RAISE(const ThriftValue reply, Exchange(method, arguments));
      const int16_t outcome = reply.ids().empty() ? int16_t{0} : reply.ids()[0];
      if (outcome == expected) return std::nullopt;
      if (outcome == 0) return reply[0];
      return Status::IOError("the metastore ", uris_, " refused ", method, ": ",
                             reply[outcome][1].text());
    } catch (const thrift::TException& error) {
      protocol_.reset();
      if (is_last)
        return Unavailable(
            absl::StrCat("the metastore ", uris_, " broke off ", method, " (", error.what(), ")"));
    }
  }
}

}  // namespace cowl
