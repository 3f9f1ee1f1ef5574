#pragma once

#include <memory>
#include <optional>

#include "publish/hive/thrift_value.h"
#include "storage/hadoop_config.h"

namespace cowl {

/// Thrift calls to whichever of a metastore's servers answers. For one thread at a time.
class MetastoreConnection {
 public:
  /// Empty `uris` are taken from `config`, or from the `hive-site.xml` in `conf_folder` if that is
  /// given. It connects at the first call.
  static Result<MetastoreConnection> Make(std::string uris, const std::string& conf_folder,
                                          HadoopConfig config);

  /// Unset if the call throws the exception that has the number `expected` in its declaration. A
  /// call that the server lacks is NotImplemented. After a lost reply it is sent again.
  Result<std::optional<ThriftValue>> Call(const std::string& method, const ThriftValue& arguments,
                                          int16_t expected = -1);

  const std::string& uris() const { return uris_; }

 private:
  struct Server {
    std::string host;
    int port = 0;
  };

  Status Connect();
  Status ConnectTo(const Server& server);
  /// It throws if the connection breaks.
  Result<ThriftValue> Exchange(const std::string& method, const ThriftValue& arguments);

  std::string uris_;
  /// The one that last answered is first.
  std::vector<Server> servers_;
  /// Empty without Kerberos.
  std::string principal_;
  std::shared_ptr<ThriftValue::Protocol> protocol_;
};

}  // namespace cowl
