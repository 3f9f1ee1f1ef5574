#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include <absl/time/time.h>

#include "base/status.h"
#include "cowl/runtime.h"

namespace cowl {

class Storage;

constexpr int64_t kMiB = int64_t{1} << 20;

/// The inside of a Runtime.
class Context {
 public:
  explicit Context(RuntimeOptions options);

  void Notice(const std::string& text);
  void Report(std::string_view stage, int64_t done, int64_t total);
  Status CheckCancelled() const;

  int threads;
  int64_t memory_limit_bytes;
  /// What is left for rows and indexes after the libraries and each thread's buffers.
  std::atomic<int64_t> working_bytes;
  std::string spill_dir;
  std::atomic<bool> cancelled = false;

  /// Tests replace these.
  std::function<absl::Time()> clock;
  /// The same for all processes that share a kernel, until it restarts.
  std::string host;
  std::function<std::shared_ptr<Storage>(std::shared_ptr<Storage>)> wrap_storage;

 private:
  RuntimeOptions options_;
  std::mutex mutex_;
  std::set<std::string> noticed_;
};

}  // namespace cowl
