#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>

#include "cdc/mysql/connection.h"

namespace cowl::mysql {

/// Compares texts as a server's collations do. The server weighs each character, once.
class Collations {
 public:
  explicit Collations(Connection& connection) : connection_(connection) {}

  /// As Database::SortKey. It refuses the collations in which several characters can weigh as one.
  Result<std::string> SortKey(const std::string& collation, std::string_view text);

 private:
  struct Weights {
    bool ignores_trailing_spaces = false;
    absl::flat_hash_map<std::string, std::string> by_character;
  };

  Result<std::string> Ask(const std::string& expression);
  Result<std::string_view> WeightOf(const std::string& collation, Weights& weights,
                                    std::string_view character);

  Connection& connection_;
  std::map<std::string, Weights> known_;
};

}  // namespace cowl::mysql
