#include "storage/lease.h"

#include <mutex>

#include <nlohmann/json.hpp>

#include "base/periodic.h"
#include "storage/presence.h"

namespace cowl {
namespace {

Status TakenForExpired(const std::string& path) {
  return CommitConflict("another writer took " + path + " for expired; run it again");
}

class FileLease : public Lease {
 public:
  FileLease(Storage& storage, std::string path, std::unique_ptr<FileClaim> claim,
            std::shared_ptr<Clock> clock)
      : storage_(storage),
        path_(std::move(path)),
        claim_(std::move(claim)),
        clock_(std::move(clock)) {}

  ~FileLease() override {
    renewer_.Stop();
    // If it stays, it is seen to be dead as soon as the claim ends.
    std::ignore = storage_.DeleteIfHolds(path_, claim_->content);
  }

  // After an outage it may be as good as expired, though no one has taken it yet.
  Status Confirm() const override {
    if (clock_->Now() - renewed_ > kRenewalPeriod) {
      claim_->Renew();
      renewed_ = clock_->Now();
    }
    ARROW_ASSIGN_OR_RAISE(const auto content, storage_.ReadIfPresent(path_));
    return content == claim_->content ? Status::OK() : TakenForExpired(path_);
  }

 private:
  Storage& storage_;
  std::string path_;
  std::unique_ptr<FileClaim> claim_;
  const std::shared_ptr<Clock> clock_;
  mutable absl::Time renewed_ = clock_->Now();
  Periodic renewer_{kRenewalPeriod, [this] { claim_->Renew(); }};
};

struct LockRecord {
  /// Another program's, or a damaged one, must not pass for free.
  static Result<LockRecord> Parse(const std::string& content, const std::string& path) {
    const auto parse = [&]() -> Result<LockRecord> {
      const auto json = nlohmann::json::parse(content);
      return LockRecord{json.at("owner"), absl::FromUnixMillis(json.at("validUntil")),
                        json.at("expired")};
    };
    return At(Catching(parse), path, " is not a lock of Hudi's; delete it if no writer is running");
  }

  std::string ToString() const {
    return nlohmann::json{
        {"expired", expired}, {"validUntil", absl::ToUnixMillis(valid_until)}, {"owner", owner}}
        .dump();
  }

  std::string owner;
  absl::Time valid_until;
  bool expired = false;
};

class ConditionalLease : public Lease {
 public:
  ConditionalLease(Storage& storage, std::string path, const Context& context,
                   absl::Duration validity, std::unique_ptr<Presence> presence)
      : storage_(storage),
        path_(std::move(path)),
        context_(context),
        validity_(validity),
        presence_(std::move(presence)) {}

  ~ConditionalLease() override {
    renewer_.Stop();
    std::ignore = Catching([this] { return Rewrite(/*expired=*/true); });
  }

  // One that has nearly run out is renewed first, so that it outlasts the caller's next step.
  Status Confirm() const override { return Rewrite(/*expired=*/false, validity_ / 2); }

 private:
  Status Rewrite(bool expired, absl::Duration enough = absl::InfiniteDuration()) const {
    const std::lock_guard lock(mutex_);
    // Some stores ignore the condition if the file is gone, as it is with a dropped table.
    ARROW_ASSIGN_OR_RAISE(const auto found, storage_.ReadVersion(path_));
    if (!found) return TakenForExpired(path_);
    ARROW_ASSIGN_OR_RAISE(const LockRecord held, LockRecord::Parse(found->content, path_));
    if (held.owner != presence_->name()) return TakenForExpired(path_);
    if (held.valid_until - context_.Now() > enough) return Status::OK();
    const LockRecord next{held.owner, context_.Now() + validity_, expired};
    ARROW_ASSIGN_OR_RAISE(const bool replaced,
                          storage_.ReplaceIfMatch(path_, next.ToString(), found->version));
    return replaced ? Status::OK() : TakenForExpired(path_);
  }

  Storage& storage_;
  std::string path_;
  const Context& context_;
  absl::Duration validity_;
  std::unique_ptr<Presence> presence_;
  mutable std::mutex mutex_;
  Periodic renewer_{kRenewalPeriod, [this] { std::ignore = Rewrite(/*expired=*/false); }};
};

}  // namespace

Result<std::unique_ptr<Lease>> Lease::Take(Storage& storage, const std::string& path,
                                           const Context& context) {
  ARROW_ASSIGN_OR_RAISE(auto claim, storage.Claim(path, context.host));
  if (!claim) return nullptr;
  return std::make_unique<FileLease>(storage, path, std::move(claim), context.clock);
}

Result<Lease::State> Lease::Inspect(Storage& storage, const std::string& path,
                                    const Context& context, absl::Duration expiry) {
  ARROW_ASSIGN_OR_RAISE(const auto content, storage.ReadIfPresent(path));
  if (!content) return kAbsent;
  ARROW_ASSIGN_OR_RAISE(const auto claimed, storage.IsClaimed(path, *content, context.host));
  if (claimed) return *claimed ? kLive : kDiedHere;
  ARROW_ASSIGN_OR_RAISE(const auto file, storage.Stat(path));
  if (!file) return kAbsent;
  return context.Now() - file->modified > expiry ? kExpired : kLive;
}

Result<std::unique_ptr<Lease>> Lease::TakeConditionally(Storage& storage, const std::string& path,
                                                        const Context& context,
                                                        absl::Duration validity) {
  constexpr absl::Duration kClockDrift = absl::Milliseconds(500);  // Java's.
  ARROW_ASSIGN_OR_RAISE(const auto found, storage.ReadVersion(path));
  if (found) {
    ARROW_ASSIGN_OR_RAISE(const LockRecord held, LockRecord::Parse(found->content, path));
    const bool is_in_time = context.Now() <= held.valid_until + kClockDrift;
    if (!held.expired && Presence::IsAlive(held.owner, context.host).value_or(is_in_time))
      return nullptr;
  }
  ARROW_ASSIGN_OR_RAISE(auto presence, Presence::Make(context.host));
  const std::string content = LockRecord{presence->name(), context.Now() + validity}.ToString();
  ARROW_ASSIGN_OR_RAISE(const bool taken,
                        found ? storage.ReplaceIfMatch(path, content, found->version)
                              : storage.CreateIfAbsent(path, content));
  if (!taken) return nullptr;
  return std::make_unique<ConditionalLease>(storage, path, context, validity, std::move(presence));
}

}  // namespace cowl
