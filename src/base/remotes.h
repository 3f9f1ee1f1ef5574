#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/status.h"

namespace cowl {

class Storage;

/// What a runtime has been told about reaching HDFS, S3 and the metastore, and its clients of them.
/// Thread-safe.
class Remotes {
 public:
  using Settings = std::map<std::string, std::string, std::less<>>;

  /// For all that is within `folder` or, if that is empty, for everything.
  void Set(const std::string& folder, Settings settings);
  /// The innermost folder's come first.
  Settings For(std::string_view location) const;

  Result<std::shared_ptr<Storage>> ClientOf(
      const std::string& key, const std::function<Result<std::shared_ptr<Storage>>()>& make);

  /// Takes the settings alone, since a client gives up when its own runtime stops.
  void CopyFrom(const Remotes& other);

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Settings> by_folder_;
  std::map<std::string, std::shared_ptr<Storage>> clients_;
};

}  // namespace cowl
