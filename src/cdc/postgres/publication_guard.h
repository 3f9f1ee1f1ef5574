#pragma once

#include "base/context.h"
#include "base/periodic.h"
#include "cdc/database.h"
#include "cdc/postgres/connection.h"

namespace cowl::postgres {

/// Takes a table out of a job's publication once DDL has made that fail the table's writes. It has
/// its own thread and connection, so it acts within seconds even while the job is stalled. It also
/// looks when it starts and when it is destroyed.
class PublicationGuard : public SourceGuard {
 public:
  static Result<std::unique_ptr<SourceGuard>> Start(const DatabaseConfig& config, Context& context);
  PublicationGuard(DatabaseConfig config, Context& context)
      : config_(std::move(config)), context_(context) {}
  ~PublicationGuard() override;

 private:
  void LookIfDue();
  Status Look(absl::Duration patience = absl::Seconds(10));

  const DatabaseConfig config_;
  const std::string& publication_ = config_.publication;
  Context& context_;
  std::atomic<bool> is_ending_ = false;
  /// Null after an error, until the next look.
  std::unique_ptr<Connection> connection_;
  absl::Time next_look_;
  std::optional<Periodic> looks_;
};

}  // namespace cowl::postgres
