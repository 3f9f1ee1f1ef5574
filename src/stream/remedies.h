#pragma once

#include <string>

#include "base/status.h"

namespace cowl {

/// A user mends the same fault with an option in a SQL job, and with a command or flag in a mirror.
enum class JobKind { kSql, kMirror };

/// What the user of such a job is to do, as a clause to end a message with.
std::string RemedyText(Remedy remedy, JobKind job);

/// Moves the error's remedy, if it has one, to the end of its message. The kind stays. Every error
/// of a job passes through this before a user sees it.
Status SpellRemedy(const Status& status, JobKind job);

}  // namespace cowl
