#pragma once

#include <condition_variable>
#include <thread>

#include "publish/hive/hive_sync.h"

namespace cowl {

/// A job's Hive sync, which no commit waits for. It syncs at its start, after commits, until it
/// succeeds, and at its end.
class SyncThread {
 public:
  SyncThread(std::unique_ptr<HiveSync> sync, const TableStore& store)
      : sync_(std::move(sync)), store_(store), thread_([this] { Work(); }) {}
  ~SyncThread();

  void Wake();

 private:
  void Work();

  std::unique_ptr<HiveSync> sync_;
  const TableStore& store_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool due_ = true;
  bool ending_ = false;
  std::thread thread_;
};

}  // namespace cowl
