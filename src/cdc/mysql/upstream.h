#pragma once

#include "cdc/upstream.h"

namespace cowl::mysql {

Result<std::unique_ptr<Upstream>> Connect(const UpstreamLink& link);

}  // namespace cowl::mysql
