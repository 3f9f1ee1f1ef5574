#pragma once

#include "cdc/capture_policy.h"
#include "stream/source.h"

namespace cowl {

/// Opens a job's readers of a database, and guards the database between them too.
class DatabaseCapture {
 public:
  /// The options must outlive it. A start may store the slot and publication that it chose there.
  explicit DatabaseCapture(CaptureOptions& options) : options_(options) {}

  /// Starts the product's guard, unless one is watching the configuration's publication.
  Status Guard();

  /// One log feeds all the policy's tables, each from its own position. Whenever a table joins, the
  /// log is opened again at the earliest position, and the other tables pass over what they have.
  Result<std::unique_ptr<SourceReader>> Open(StreamJob& job, std::unique_ptr<CapturePolicy> policy);

 private:
  CaptureOptions& options_;
  std::unique_ptr<SourceGuard> guard_;
  std::string guarded_publication_;
};

}  // namespace cowl
