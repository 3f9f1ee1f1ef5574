#pragma once

#include <string>

#include "base/status.h"

namespace cowl {

/// A server with the HTTP interface of Confluent's schema registry.
struct SchemaRegistry {
  /// An id that it lacks is Invalid, and a server that does not answer IsUnavailable.
  Result<std::string> FindSchema(int32_t id) const;

  /// One or more, parted by commas.
  std::string urls;
  std::string user_and_password;
  std::string token;
  std::string trusted_file;
};

}  // namespace cowl
