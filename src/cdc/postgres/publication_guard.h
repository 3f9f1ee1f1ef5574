#pragma once

#include "base/context.h"
#include "base/periodic.h"
#include "cdc/postgres/connection.h"

namespace cowl::postgres {

/// Takes a table out of a job's publication once DDL has made that fail the table's writes. It has
/// its own thread and connection, so it acts within seconds even while the job is stalled. It also
/// looks when it starts and when it is destroyed.
class PublicationGuard {
 public:
  static Result<std::unique_ptr<PublicationGuard>> Start(const DatabaseConfig& config,
                                                         std::string publication, Context& context);
  PublicationGuard(DatabaseConfig config, std::string publication, Context& context)
      : config_(std::move(config)), publication_(std::move(publication)), context_(context) {}
  ~PublicationGuard();

  const std::string& publication() const { return publication_; }

 private:
  void LookIfDue();
  Status Look();

  const DatabaseConfig config_;
  const std::string publication_;
  Context& context_;
  /// Null after an error, until the next look.
  std::unique_ptr<Connection> connection_;
  absl::Time next_look_;
  std::optional<Periodic> looks_;
};

}  // namespace cowl::postgres
