#pragma once

#include <deque>

#include "base/bytes.h"
#include "base/spill_file.h"
#include "cdc/mysql/server.h"

namespace cowl::mysql {

/// Events that are put by, on disk if they are many, and read once.
class HeldEvents {
 public:
  explicit HeldEvents(std::string spill_dir) : spill_dir_(std::move(spill_dir)) {}

  Status Add(const Event& event);
  /// It lasts until the next call. Unset at the end.
  Result<std::optional<Event>> Next();

 private:
  std::string spill_dir_;
  std::shared_ptr<SpillFile> file_;
  /// Offsets and sizes.
  std::deque<std::pair<int64_t, int64_t>> spilled_;
  std::string latest_;
  BufferPtr reading_;
  ByteReader in_{""};
};

/// An XA transaction's rows are logged when it is prepared, and count only when it commits. This
/// finds those of one that was prepared before the reader started.
Result<HeldEvents> FindPrepared(Server& server, const std::string& id, const BinlogPlace& before,
                                const std::string& spill_dir);

}  // namespace cowl::mysql
