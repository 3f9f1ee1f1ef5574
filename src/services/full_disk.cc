#include "services/full_disk.h"

#include <random>

#include <absl/strings/str_cat.h>

#include "services/cleaning.h"
#include "services/recovery.h"

namespace cowl {
namespace {

constexpr const char* kReserveFile = ".hoodie/.aux/cowl.reserve";
constexpr size_t kReserveBytes = 128 << 10;
// The plan and the record of a clean of this many files fit in the reserve.
constexpr size_t kFirstFiles = 50;

FilesByPartition FirstBaseFiles(const FilesByPartition& files) {
  FilesByPartition first;
  size_t count = 0;
  for (const auto& [partition, names] : files) {
    for (const std::string& name : names) {
      if (name.ends_with(".parquet") && count++ < kFirstFiles) first[partition].push_back(name);
    }
  }
  return first;
}

}  // namespace

void KeepReserve(const TableStore& store) {
  Storage& storage = store.storage();
  if (storage.kind() != Storage::kDisk) return;
  const std::string path = store.PathOf(kReserveFile);
  if (const auto found = storage.Stat(path); !found.ok() || *found) return;
  // Zeros would take no room on a file system that compresses.
  std::string noise(kReserveBytes, '\0');
  std::ranges::generate(noise, [bits = std::minstd_rand((*store.context().random)())]() mutable {
    return bits() >> 8;
  });
  std::ignore = storage.CreateIfAbsent(path, noise);
}

Result<FilesByPartition> CleanFullDisk(const std::shared_ptr<const TableStore>& store,
                                       bool shortens_history) {
  ARROW_RETURN_NOT_OK(store->storage().Delete(store->PathOf(kReserveFile)));
  FilesByPartition deleted;
  for (const bool is_first : {true, false}) {
    ARROW_ASSIGN_OR_RAISE(LockedTable table, LockAndRecover(store));
    ARROW_ASSIGN_OR_RAISE(CleanPlan plan,
                          PlanClean(*table.snapshot(), /*everywhere=*/true, shortens_history));
    if (is_first) plan.files = FirstBaseFiles(plan.files);
    for (const auto& [partition, names] : plan.files)
      std::ranges::copy(names, std::back_inserter(deleted[partition]));
    ARROW_RETURN_NOT_OK(RunClean(table, std::move(plan)));
  }
  KeepReserve(*store);
  return deleted;
}

void FreeHistory(const std::shared_ptr<const TableStore>& store) {
  if (!store->opened.upkeep.cleaning.automatic) return;
  const auto deleted = Catching([&] { return CleanFullDisk(store, /*shortens_history=*/true); });
  const std::string full = "the disk of " + store->path() + " is full";
  if (!deleted.ok()) {
    store->context().Notice(
        absl::StrCat(full, ", and it could not be cleaned: ", deleted.status().message()));
  } else if (!deleted->empty()) {
    store->context().Announce(full + ", so its old files were cleaned early; time travel now " +
                              "reaches fewer commits");
  }
}

}  // namespace cowl
