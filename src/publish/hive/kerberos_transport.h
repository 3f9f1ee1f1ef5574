#pragma once

#include <memory>
#include <string>

#include <thrift/transport/TTransport.h>

#include "base/status.h"

namespace cowl {

using ThriftTransport = std::shared_ptr<apache::thrift::transport::TTransport>;

/// Logs in over an open connection, by Thrift's SASL and GSSAPI, with the user's ticket or client
/// keytab. In `principal`, `_HOST` stands for `host`. A broken connection throws.
Result<ThriftTransport> LogInByKerberos(ThriftTransport connection, const std::string& principal,
                                        const std::string& host);

}  // namespace cowl
