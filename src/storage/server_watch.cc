#include "storage/server_watch.h"

#include <utility>

#include <absl/time/clock.h>
#include <curl/curl.h>

namespace cowl {
namespace {

thread_local ServerWatch::Request* current_request = nullptr;

}  // namespace

bool ServerWatch::GivesUpAfter(absl::Duration outage) {
  constexpr absl::Duration kPatienceWhileStopping = absl::Seconds(3);
  if (!*is_stopping_) return has_given_up_ = false;
  if (outage > kPatienceWhileStopping) has_given_up_ = true;
  return has_given_up_;
}

ServerWatch::Request::Request(ServerWatch& watch) : watch_(watch), moved_at_(absl::Now()) {
  current_request = this;
}

ServerWatch::Request::~Request() { current_request = nullptr; }

void ServerWatch::Request::Attach(void* curl) {
  if (current_request == nullptr) return;
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, OnProgress);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
}

// curl calls this at least once a second, on the transfer's thread.
int ServerWatch::Request::OnProgress(void*, int64_t, int64_t received, int64_t, int64_t sent) {
  Request* const self = current_request;
  if (self == nullptr) return 0;
  if (std::exchange(self->bytes_, received + sent) != received + sent)
    self->moved_at_ = absl::Now();
  return self->watch_.GivesUpAfter(absl::Now() - self->moved_at_) ? 1 : 0;
}

}  // namespace cowl
