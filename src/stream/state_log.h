#pragma once

#include <functional>

#include "table/table_store.h"

namespace cowl {

/// What a job must remember beside its position, kept under its table as changes. A commit names
/// the segments that hold them, so the state is undone and restored with the rows. Small segments
/// are joined, so that a commit names few and each byte is written a few times.
class StateLog {
 public:
  /// `owner` is the name of the position that names the segments.
  StateLog(std::shared_ptr<TableStore> store, const std::string& owner);

  /// Gives each change of a stored position, oldest first. An empty position has none.
  Status Load(const std::string& position, const std::function<Status(std::string_view)>& visit);

  /// Stores changes durably, and returns the position that has them after all earlier ones. After
  /// an error it is as it was.
  Result<std::string> Append(const std::vector<std::string>& changes);

 private:
  struct Segment {
    std::string name;
    int64_t bytes = 0;
  };

  Result<std::string> Read(const Segment& segment) const;
  /// Deletes the old segments that no commit on the timeline names.
  Status Clean() const;

  const std::shared_ptr<TableStore> store_;
  const std::string folder_;
  std::vector<Segment> segments_;
  int64_t appends_ = 0;
};

}  // namespace cowl
