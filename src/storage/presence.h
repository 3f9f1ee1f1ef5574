#pragma once

#include "storage/storage.h"

// Remote storage cannot tell that a process has died, but its host can: a name in the kernel's
// table of sockets lasts exactly as long as its holder.
namespace cowl {

/// A holder of something remote, which others on its host can tell to be alive.
class Presence {
 public:
  static Result<std::unique_ptr<Presence>> Make(const std::string& host);
  /// Unset if the name was not made on this host.
  static std::optional<bool> IsAlive(std::string_view name, const std::string& host);
  /// What the names made on this host begin with.
  static std::string Prefix(const std::string& host);

  const std::string& name() const { return name_; }

 private:
  std::string name_;
  std::unique_ptr<StorageLock> socket_;
};

/// Null if another thread or process of this host holds the name.
Result<std::unique_ptr<StorageLock>> TryLockOnThisHost(std::string_view name);
/// The id of the process that holds the name, or 0.
int HolderOnThisHost(std::string_view name);

std::string RandomToken();

}  // namespace cowl
