#include "storage/presence.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <random>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace cowl {
namespace {

class NamedSocket : public StorageLock {
 public:
  explicit NamedSocket(std::string_view name) {
    // A first byte of zero keeps it out of the file system.
    absl::SNPrintF(address_.sun_path + 1, sizeof(address_.sun_path) - 1, "cowl-%016x",
                   XXH64(name.data(), name.size(), 0));
  }
  NamedSocket(const NamedSocket&) = delete;
  ~NamedSocket() override {
    if (fd_ >= 0) close(fd_);
  }

  Result<bool> TryHold() {
    if (fd_ >= 0 && bind(fd_, address(), sizeof(address_)) == 0 && listen(fd_, SOMAXCONN) == 0)
      return true;
    if (fd_ >= 0 && errno == EADDRINUSE) return false;
    return Status::IOError("cannot make a local socket: ", std::generic_category().message(errno));
  }

  int Holder() {
    ucred peer{};
    socklen_t size = sizeof(peer);
    const bool is_known = connect(fd_, address(), sizeof(address_)) == 0 &&
                          getsockopt(fd_, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
    return is_known ? peer.pid : 0;
  }

 private:
  const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&address_); }

  sockaddr_un address_{AF_UNIX};
  int fd_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
};

}  // namespace

// Containers share a kernel's boot id, but not its table of sockets.
std::string Presence::Prefix(const std::string& host) {
  struct stat network{};
  std::array<char, 256> name{};
  const bool is_known =
      stat("/proc/self/ns/net", &network) == 0 && gethostname(name.data(), name.size() - 1) == 0;
  return absl::StrCat(absl::StripAsciiWhitespace(host), " ", is_known ? name.data() : RandomToken(),
                      " ", network.st_ino, " ");
}

Result<std::unique_ptr<Presence>> Presence::Make(const std::string& host) {
  auto presence = std::make_unique<Presence>();
  presence->name_ = Prefix(host) + RandomToken();
  ARROW_ASSIGN_OR_RAISE(presence->socket_, TryLockOnThisHost(presence->name_));
  return presence;
}

std::optional<bool> Presence::IsAlive(std::string_view name, const std::string& host) {
  if (!name.starts_with(Prefix(host))) return std::nullopt;
  const Result<bool> is_free = NamedSocket(name).TryHold();
  return is_free.ok() ? std::optional(!*is_free) : std::nullopt;
}

Result<std::unique_ptr<StorageLock>> TryLockOnThisHost(std::string_view name) {
  auto socket = std::make_unique<NamedSocket>(name);
  ARROW_ASSIGN_OR_RAISE(const bool holds, socket->TryHold());
  return holds ? std::move(socket) : nullptr;
}

int HolderOnThisHost(std::string_view name) { return NamedSocket(name).Holder(); }

std::string RandomToken() {
  std::random_device random;
  return std::to_string(uint64_t{random()} << 32 | random());
}

}  // namespace cowl
