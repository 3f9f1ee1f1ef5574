#pragma once

#include "mirror/plan.h"
#include "stream/stream_job.h"

namespace cowl::mirror {

/// Runs a mirror from what the lake says, for as long as its connections last. It calls
/// `on_running` once it has them. `lock` is the home's.
Status RunMirror(Plan& plan, StreamJob& job, const Lease& lock,
                 const std::function<Status()>& on_running);

}  // namespace cowl::mirror
