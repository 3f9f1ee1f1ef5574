#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace cowl {

/// A server with the HTTP interface of Confluent's schema registry.
struct SchemaRegistry {
  /// The schemas that it refers to, and then its own text. An id that the registry lacks is a
  /// TypeError, and a server that does not answer IsUnavailable.
  Result<std::vector<std::string>> FindSchema(int32_t id) const;

  /// One or more, parted by commas.
  std::string urls;
  std::string user_and_password;
  std::string token;
  std::string trusted_file;
};

}  // namespace cowl
