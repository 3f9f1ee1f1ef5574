#pragma once

#include <cstdint>
#include <optional>

#include <arrow/status.h>

namespace cowl {

/// Another writer changed the same file groups first. Nothing was published; begin again.
bool IsCommitConflict(const arrow::Status& status);

/// Storage never confirmed the last write of a commit. Check the timeline before retrying.
bool IsCommitOutcomeUnknown(const arrow::Status& status);

/// A source position was not the expected one: another copy of the job has committed.
bool IsPositionMismatch(const arrow::Status& status);

/// A server could not be reached. Trying again later may work.
bool IsUnavailable(const arrow::Status& status);

/// The input row that caused the error, counted from 0 in the call that was given it.
std::optional<int64_t> RowOfError(const arrow::Status& status);

}  // namespace cowl
