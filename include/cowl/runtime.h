#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <arrow/result.h>

namespace cowl {

class Context;

struct Progress {
  std::string_view stage;
  int64_t done = 0;
  int64_t total = 0;  ///< 0 when unknown; `done` then counts rows.
};

struct RuntimeOptions {
  /// 0 means one a core. Fewer are used when the memory limit cannot feed them.
  int threads = 0;
  /// Bounds the process's peak resident memory. 0 means 2 GiB, or half of the machine's or the
  /// cgroup's if less.
  int64_t memory_limit_bytes = 0;
  /// Where rows go past the memory limit. Empty means the system's temporary folder.
  std::string spill_dir;
  /// Called from any thread, one call at a time. Each distinct notice comes once, but for a
  /// stream's events.
  std::function<void(std::string_view)> on_notice;
  std::function<void(const Progress&)> on_progress;
};

/// The threads, memory and callbacks that tables and sessions work with. Thread-safe.
class Runtime {
 public:
  static arrow::Result<std::shared_ptr<Runtime>> Make(RuntimeOptions options = {});
  ~Runtime();

  /// Makes running and later work return Cancelled. Safe in a signal handler.
  void Cancel();

  /// Lets later work run again.
  void Resume();

  /// For Cowl's own layers.
  Context& context() const { return *context_; }

 private:
  explicit Runtime(RuntimeOptions options);
  std::unique_ptr<Context> context_;
};

/// Tunes the C allocator so that resident memory follows live memory, as the memory limit needs.
/// It affects the whole process, so it is for a program's `main` to call.
void TuneProcessAllocator();

}  // namespace cowl
