#pragma once

#include "mirror/config.h"
#include "stream/source.h"

namespace cowl::mirror {

/// A mirror as the source of a job. The configuration must have been made with the job's runtime.
std::unique_ptr<Source> MakeMirrorSource(std::unique_ptr<MirrorConfig> mirror);

}  // namespace cowl::mirror
