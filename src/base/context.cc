#include "base/context.h"

#include <malloc.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include <arrow/compute/initialize.h>

#include "base/cgroup.h"

namespace cowl {
namespace {

constexpr int64_t kLeastLimitBytes = 200 * 1000 * 1000;
// The mapped libraries, DuckDB's instance and the input reader's buffers.
constexpr int64_t kFixedBytes = 100 * kMiB;
// A row group being encoded, with the pages of the file being read.
constexpr int64_t kThreadBytes = 64 * kMiB;

int Cores() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : 1;
}

int64_t DefaultLimit() {
  const int64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const int64_t allowed = std::min(machine, CgroupMemoryLimit().value_or(machine));
  return std::clamp(allowed / 2, kLeastLimitBytes, 2048 * kMiB);
}

std::string HostName() {
  std::string boot = std::to_string((*Random::Real())());
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return "cowl " + boot + "\n";
}

}  // namespace

Context::Context(RuntimeOptions options) : host(HostName()), options_(std::move(options)) {
  memory_limit_bytes =
      options_.memory_limit_bytes > 0 ? options_.memory_limit_bytes : DefaultLimit();
  const int64_t spare = memory_limit_bytes - kFixedBytes;
  const int64_t affordable = std::max<int64_t>(1, spare * 6 / 10 / kThreadBytes);
  threads = std::min<int64_t>(options_.threads > 0 ? options_.threads : Cores(), affordable);
  // A fifth is left for the allocator's own waste.
  working_bytes = (spare - threads * kThreadBytes) * 8 / 10;
  spill_dir = options_.spill_dir;
  if (spill_dir.empty()) {
    const char* folder = std::getenv("TMPDIR");
    spill_dir = folder != nullptr && *folder != '\0' ? folder : "/tmp";
  }
}

void Context::Notice(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (options_.on_notice && noticed_.insert(text).second) options_.on_notice(text);
}

void Context::Announce(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (options_.on_notice) options_.on_notice(text);
}

void Context::Report(std::string_view stage, int64_t done, int64_t total) {
  const std::lock_guard lock(mutex_);
  if (options_.on_progress) options_.on_progress({stage, done, total});
}

Status Context::CheckCancelled() const {
  return cancelled ? Status::Cancelled("interrupted") : Status::OK();
}

Status Context::Sleep(absl::Duration pause) const {
  clock->SleepUntil(Now() + pause, [this] { return cancelled.load(); });
  return CheckCancelled();
}

std::string Context::RandomName() const {
  const uint64_t high = (*random)();
  return std::to_string(high << 32 | (*random)());
}

Result<std::shared_ptr<Runtime>> Runtime::Make(RuntimeOptions options) {
  static const Status kernels = arrow::compute::Initialize();
  ARROW_RETURN_NOT_OK(kernels);
  if (options.memory_limit_bytes != 0 && options.memory_limit_bytes < kLeastLimitBytes) {
    return Status::Invalid("the memory limit must be at least 200MB");
  }
  if (options.threads < 0) return Status::Invalid("the number of threads cannot be negative");
  return std::shared_ptr<Runtime>(new Runtime(std::move(options)));
}

Runtime::Runtime(RuntimeOptions options)
    : context_(std::make_unique<Context>(std::move(options))) {}

Runtime::~Runtime() = default;

void Runtime::Cancel() { context_->cancelled = *context_->is_stopping = true; }

void Runtime::Resume() { context_->cancelled = *context_->is_stopping = false; }

void TuneProcessAllocator() {
  // One heap, which keeps freed blocks for reuse: fresh pages cost more than the work done in them.
  setenv("ARROW_DEFAULT_MEMORY_POOL", "system", /*overwrite=*/0);
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, 8 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 32 * kMiB);
}

}  // namespace cowl
