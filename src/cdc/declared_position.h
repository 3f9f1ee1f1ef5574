#pragma once

#include "cdc/table_checkpoint.h"

namespace cowl {

/// What a SQL job stores in its sink for a database. docs/stored-formats.md has its JSON.
struct DeclaredPosition {
  /// Reads any released format. Format 1 did not hold all that a checkpoint does, so the sources of
  /// the `listing` complete it. Without a listing, only the slot and the publication are right.
  static Result<DeclaredPosition> Parse(std::string_view text, const Listing& listing);
  std::string ToText() const;

  /// Its signature is the value of option::kResnapshot at its last snapshot.
  TableCheckpoint checkpoint;
  /// PostgreSQL's. An empty publication is the one that is named for the declared tables.
  std::string slot;
  std::string publication;
};

}  // namespace cowl
