#pragma once

#include "cdc/database.h"
#include "cdc/postgres/connection.h"
#include "cdc/postgres/pgoutput.h"

namespace cowl::postgres {

/// The changes that a slot sends, and the replies that let it move on.
class SlotStream {
 public:
  SlotStream(std::string address, PgOutput::Hooks hooks)
      : decoder(std::move(hooks), 0), address_(std::move(address)) {}
  ~SlotStream();

  /// From the decoder's position or, if that is later, the slot's.
  Status Start(const std::string& slot, const std::string& publication);
  Result<LogStep> Read(RowChanges& changes);

  /// Thread-safe.
  void Confirm(Lsn lsn) { confirmed_ = lsn; }
  /// How long the reads since the last message have waited in vain.
  absl::Duration silence() const { return silence_; }
  /// Whether the server has asked for a confirmation since the last call.
  bool TakeRequest() { return std::exchange(is_asked_, false); }

  /// For replication. It takes other commands until the start.
  std::unique_ptr<Connection> connection;
  PgOutput decoder;

 private:
  Status Report();

  const std::string address_;
  bool is_streaming_ = false;
  std::atomic<Lsn> confirmed_ = 0;
  Lsn reported_ = 0;
  absl::Time next_report_;
  int64_t reads_ = 0;
  absl::Duration silence_;
  bool is_asked_ = false;
};

}  // namespace cowl::postgres
