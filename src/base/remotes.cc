#include "base/remotes.h"

#include <ranges>

namespace cowl {

void Remotes::Set(const std::string& folder, Settings settings) {
  const std::lock_guard lock(mutex_);
  by_folder_[folder] = std::move(settings);
}

Remotes::Settings Remotes::For(std::string_view location) const {
  const std::string within = std::string(location) + "/";
  Settings all;
  const std::lock_guard lock(mutex_);
  for (const auto& [folder, settings] : by_folder_ | std::views::reverse) {
    if (folder.empty() || within.starts_with(folder + "/"))
      all.insert(settings.begin(), settings.end());
  }
  return all;
}

Result<std::shared_ptr<Storage>> Remotes::ClientOf(
    const std::string& key, const std::function<Result<std::shared_ptr<Storage>>()>& make) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Storage>& client = clients_[key];
  if (!client) {
    ARROW_ASSIGN_OR_RAISE(client, make());
  }
  return client;
}

void Remotes::CopyFrom(const Remotes& other) {
  const std::scoped_lock lock(mutex_, other.mutex_);
  by_folder_ = other.by_folder_;
}

}  // namespace cowl
