#include "table/upkeep_health.h"

#include <absl/strings/str_cat.h>

namespace cowl {

void UpkeepHealth::Summary::Add(const Summary& other) {
  service_failures += other.service_failures;
  service_errors.insert(service_errors.end(), other.service_errors.begin(),
                        other.service_errors.end());
  sync_failures += other.sync_failures;
  is_sync_behind |= other.is_sync_behind;
  is_view_behind |= other.is_view_behind;
}

void UpkeepHealth::NoteService(const std::string& service, const Status& result) {
  const std::lock_guard lock(mutex_);
  errors_.erase(service);
  if (result.ok()) return;
  errors_[service] = result.message();
  ++counts_.service_failures;
}

void UpkeepHealth::NoteSync(bool has_succeeded) {
  const std::lock_guard lock(mutex_);
  counts_.is_sync_behind = !has_succeeded;
  counts_.sync_failures += has_succeeded ? 0 : 1;
}

void UpkeepHealth::NoteView(bool has_succeeded) {
  const std::lock_guard lock(mutex_);
  counts_.is_view_behind = !has_succeeded;
}

UpkeepHealth::Summary UpkeepHealth::Summarize() const {
  const std::lock_guard lock(mutex_);
  Summary summary = counts_;
  for (const auto& [service, error] : errors_)
    summary.service_errors.push_back(absl::StrCat(service, " is failing: ", error));
  return summary;
}

}  // namespace cowl
