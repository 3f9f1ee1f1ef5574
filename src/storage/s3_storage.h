#pragma once

#include "base/context.h"
#include "storage/hadoop_config.h"
#include "storage/storage.h"

namespace cowl {

/// Lets a store that has no conditional writes be written, if its value is `single_writer`.
constexpr const char* kConcurrencyModeKey = "hoodie.write.concurrency.mode";

Result<std::shared_ptr<Storage>> MakeS3Storage(const std::string& bucket,
                                               const HadoopConfig& config, const Context& context);

}  // namespace cowl
