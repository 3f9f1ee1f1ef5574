#include "storage/lease.h"

#include <mutex>

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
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

  // The next holder deletes the drafts that it finds.
  Result<bool> Publish(const std::string& path, std::string_view content) const override {
    return storage_.CreateIfAbsent(path, content);
  }

 private:
  Storage& storage_;
  std::string path_;
  std::unique_ptr<FileClaim> claim_;
  const std::shared_ptr<Clock> clock_;
  mutable absl::Time renewed_ = clock_->Now();
  Periodic renewer_{kRenewalPeriod, [this] { claim_->Renew(); }};
};

// An object store cannot make one object's write depend on another. So a holder first records the
// write in the lock, and whoever takes the lock from it makes that write before anything else.
struct Intent {
  /// Relative to the folder above the lock's.
  std::string name;
  std::string content;
  std::string writer;
};

struct LockRecord {
  /// Another program's, or a damaged one, must not pass for free.
  static Result<LockRecord> Parse(const std::string& content, const std::string& path) {
    const auto parse = [&]() -> Result<LockRecord> {
      const auto json = nlohmann::json::parse(content);
      LockRecord record{json.at("owner"), absl::FromUnixMillis(json.at("validUntil")),
                        json.at("expired")};
      if (!json.contains(kIntentKey)) return record;
      const nlohmann::json& stored = json.at(kIntentKey);
      Intent& intent = record.intent.emplace(stored.at("name"), "", stored.at("writer"));
      if (absl::StrContains(intent.name, "..") ||
          !absl::Base64Unescape(stored.at("content").get<std::string>(), &intent.content)) {
        return Status::Invalid("it is damaged");
      }
      return record;
    };
    return At(Catching(parse), path, " is not a lock of Hudi's; delete it if no writer is running");
  }

  std::string ToString() const {
    nlohmann::json json = {
        {"expired", expired}, {"validUntil", absl::ToUnixMillis(valid_until)}, {"owner", owner}};
    if (intent) {
      json[kIntentKey] = {{"name", intent->name},
                          {"content", absl::Base64Escape(intent->content)},
                          {"writer", intent->writer}};
    }
    return json.dump();
  }

  static constexpr const char* kIntentKey = "cowlIntent";

  std::string owner;
  absl::Time valid_until;
  bool expired = false;
  std::optional<Intent> intent;
};

class ConditionalLease : public Lease {
 public:
  ConditionalLease(Storage& storage, std::string path, const Context& context,
                   absl::Duration validity, std::unique_ptr<Presence> presence,
                   std::optional<Intent> inherited)
      : storage_(storage),
        path_(std::move(path)),
        context_(context),
        validity_(validity),
        presence_(std::move(presence)),
        intent_(std::move(inherited)) {}

  ~ConditionalLease() override {
    renewer_.Stop();
    const LeaseGuard suspended(nullptr);
    std::ignore = Catching([this] { return Rewrite(/*expired=*/true); });
  }

  // One that has nearly run out is renewed first, so that it outlasts the caller's next step.
  Status Confirm() const override { return Rewrite(/*expired=*/false, validity_ / 2); }

  Result<bool> Publish(const std::string& path, std::string_view content) const override {
    const LeaseGuard suspended(nullptr);
    const std::unique_lock lock(mutex_);
    intent_ = {path.substr(Folder().size() + 1), std::string(content), presence_->name()};
    has_sent_ = false;
    const Status recorded = Rewrite(/*expired=*/false);
    Result<bool> created = recorded.ok() ? CarryOut() : recorded;
    intent_.reset();
    if (created.ok() || !has_sent_ || Rewrite(/*expired=*/false).ok()) return created;
    return Unavailable(created.status().message());
  }

  /// Makes the write that the last holder had begun, if there is one.
  Status FinishInherited() {
    const std::lock_guard lock(mutex_);
    if (intent_) ARROW_RETURN_NOT_OK(CarryOut());
    intent_.reset();
    return Status::OK();
  }

 private:
  std::string Folder() const { return ParentPath(ParentPath(path_)); }

  // The lock has just been written, so only a request that is sent again need look at it.
  Result<bool> CarryOut() const {
    const std::string path = JoinPath(Folder(), intent_->name);
    bool is_first = true;
    const LeaseGuard guard(
        [&] { return std::exchange(is_first, false) ? Status::OK() : Confirm(); });
    ARROW_ASSIGN_OR_RAISE(const bool created, storage_.CreateIfAbsent(path, intent_->content));
    if (created) return true;
    ARROW_ASSIGN_OR_RAISE(const auto found, storage_.ReadIfPresent(path));
    return found == intent_->content;
  }

  Status Rewrite(bool expired, absl::Duration enough = absl::InfiniteDuration()) const {
    const std::lock_guard lock(mutex_);
    // Some stores ignore the condition if the file is gone, as it is with a dropped table.
    ARROW_ASSIGN_OR_RAISE(const auto found, storage_.ReadVersion(path_));
    if (!found) return TakenForExpired(path_);
    ARROW_ASSIGN_OR_RAISE(const LockRecord held, LockRecord::Parse(found->content, path_));
    if (held.owner != presence_->name()) return TakenForExpired(path_);
    if (held.valid_until - context_.Now() > enough) return Status::OK();
    const LockRecord next{held.owner, context_.Now() + validity_, expired, intent_};
    has_sent_ = true;
    ARROW_ASSIGN_OR_RAISE(const bool replaced,
                          storage_.ReplaceIfMatch(path_, next.ToString(), found->version));
    return replaced ? Status::OK() : TakenForExpired(path_);
  }

  Storage& storage_;
  std::string path_;
  const Context& context_;
  absl::Duration validity_;
  std::unique_ptr<Presence> presence_;
  mutable std::recursive_mutex mutex_;
  mutable std::optional<Intent> intent_;
  /// Whether the lock may have been written since the intent was set.
  mutable bool has_sent_ = false;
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
                                    const Context& context, absl::Duration expiry,
                                    absl::Duration javas_expiry) {
  ARROW_ASSIGN_OR_RAISE(const auto content, storage.ReadIfPresent(path));
  if (!content) return kAbsent;
  ARROW_ASSIGN_OR_RAISE(const auto claimed, storage.IsClaimed(path, *content, context.host));
  if (claimed) return *claimed ? kLive : kDiedHere;
  ARROW_ASSIGN_OR_RAISE(const auto file, storage.Stat(path));
  if (!file) return kAbsent;
  const bool is_javas = content->empty() ? !file->is_executable : content->starts_with('{');
  return context.Now() - file->modified > (is_javas ? javas_expiry : expiry) ? kExpired : kLive;
}

Result<std::unique_ptr<Lease>> Lease::TakeConditionally(Storage& storage, const std::string& path,
                                                        const Context& context,
                                                        absl::Duration validity) {
  constexpr absl::Duration kClockDrift = absl::Milliseconds(500);  // Java's.
  ARROW_ASSIGN_OR_RAISE(const auto found, storage.ReadVersion(path));
  std::optional<Intent> intent;
  if (found) {
    ARROW_ASSIGN_OR_RAISE(const LockRecord held, LockRecord::Parse(found->content, path));
    const bool is_in_time = context.Now() <= held.valid_until + kClockDrift;
    if (!held.expired && Presence::IsAlive(held.owner, context.host).value_or(is_in_time))
      return nullptr;
    // A writer that is known to be dead will not make its write.
    if (held.intent && Presence::IsAlive(held.intent->writer, context.host).value_or(true))
      intent = held.intent;
  }
  ARROW_ASSIGN_OR_RAISE(auto presence, Presence::Make(context.host));
  const std::string content =
      LockRecord{presence->name(), context.Now() + validity, false, intent}.ToString();
  ARROW_ASSIGN_OR_RAISE(const bool taken,
                        found ? storage.ReplaceIfMatch(path, content, found->version)
                              : storage.CreateIfAbsent(path, content));
  if (!taken) return nullptr;
  auto lease = std::make_unique<ConditionalLease>(storage, path, context, validity,
                                                  std::move(presence), std::move(intent));
  ARROW_RETURN_NOT_OK(lease->FinishInherited());
  return lease;
}

}  // namespace cowl
