#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cowl/runtime.h"
#include "storage/storage.h"

namespace cowl::testing {

enum class Fault {
  kError,        ///< One call of any kind fails.
  kLostReply,    ///< One change is made, and reported to have failed.
  kFull,         ///< From one change on, only deletes succeed.
  kKill,         ///< From one change on, every call fails.
  kPowerCut,     ///< The same, and CutPower then undoes some of what was not synced.
  kPauseBefore,  ///< `meanwhile` runs before one call of any kind. The process is another host's.
  kPauseAfter,
};

/// The local disk, with a fault at the call or change of a given number.
class FaultyDisk {
 public:
  enum Call { kRead, kWrite, kDelete };

  FaultyDisk(Fault fault, int number) : fault_(fault), calls_left_(number) {}

  /// Of one thread, so that calls come in one order. The disk must outlive it.
  std::shared_ptr<Runtime> MakeRuntime();

  /// Whether the fault has come.
  bool struck() const { return calls_left_ < 0; }
  int calls_left() const { return calls_left_; }

  bool pauses() const { return fault_ >= Fault::kPauseBefore; }
  std::function<void()> meanwhile;

  /// Each change that was not synced is kept or lost, as the seed has it.
  void CutPower(int seed);

  /// For the wrappers: runs a call, unless the fault stops it.
  Status Run(Call call, const std::function<Status()>& run);
  void NoteCreating(const std::string& path);
  void NoteDeleting(const std::string& path);
  void NoteSynced(const std::string& folder);
  void NoteContent(const std::string& path, bool synced);
  /// The data files that a remote store would have cached, so that none may be written again.
  std::set<std::string> cached;

 private:
  struct Change {
    std::string path;
    /// Of a deleted file.
    std::optional<std::string> content;
    std::filesystem::perms permissions{};
  };

  Fault fault_;
  int calls_left_;
  std::vector<Change> unsynced_;
  std::vector<std::string> unsynced_content_;
};

}  // namespace cowl::testing
