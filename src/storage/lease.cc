#include "storage/lease.h"

namespace cowl {

Result<std::unique_ptr<Lease>> Lease::Take(Storage& storage, const std::string& path,
                                           const Context& context) {
  ARROW_ASSIGN_OR_RAISE(auto claim, storage.Claim(path, context.host));
  if (!claim) return nullptr;
  return std::unique_ptr<Lease>(new Lease(storage, path, context.host, std::move(claim)));
}

Lease::Lease(Storage& storage, std::string path, std::string host, std::unique_ptr<FileClaim> claim)
    : storage_(storage), path_(std::move(path)), host_(std::move(host)), claim_(std::move(claim)) {
  renewer_ = std::thread([this] {
    // A quarter of the shortest expiry that Java can be given.
    constexpr std::chrono::seconds kInterval(15);
    std::unique_lock lock(mutex_);
    while (!ending_.wait_for(lock, kInterval, [this] { return ended_; })) claim_->Renew();
  });
}

Lease::~Lease() {
  {
    const std::lock_guard lock(mutex_);
    ended_ = true;
  }
  ending_.notify_all();
  renewer_.join();
  // If it stays, it is seen to be dead as soon as the claim ends.
  if (Confirm().ok()) std::ignore = storage_.Delete(path_);
}

Status Lease::Confirm() const {
  ARROW_ASSIGN_OR_RAISE(const auto content, storage_.ReadIfPresent(path_));
  if (content == host_) return Status::OK();
  return CommitConflict("another writer took " + path_ + " for expired; run it again");
}

Result<Lease::State> Lease::Inspect(Storage& storage, const std::string& path,
                                    const Context& context, absl::Duration expiry) {
  ARROW_ASSIGN_OR_RAISE(const auto content, storage.ReadIfPresent(path));
  if (content == context.host) {
    ARROW_ASSIGN_OR_RAISE(const bool claimed, storage.IsClaimed(path));
    return claimed ? kLive : kDiedHere;
  }
  ARROW_ASSIGN_OR_RAISE(const auto file, storage.Stat(path));
  if (!file) return kAbsent;
  return context.clock() - file->modified > expiry ? kExpired : kLive;
}

}  // namespace cowl
