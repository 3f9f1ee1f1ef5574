#pragma once

#include "base/context.h"
#include "storage/hadoop_config.h"
#include "storage/storage.h"

namespace cowl {

/// `name_nodes` are URLs, of which one is to be active.
std::shared_ptr<Storage> MakeWebHdfsStorage(std::vector<std::string> name_nodes,
                                            const HadoopConfig& config, const Context& context);

}  // namespace cowl
