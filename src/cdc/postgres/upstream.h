#pragma once

#include "cdc/upstream.h"

namespace cowl::postgres {

/// The configuration must name a slot and a publication.
Result<std::unique_ptr<Upstream>> Connect(const UpstreamLink& link);

}  // namespace cowl::postgres
