#pragma once

#include <string>

#include "format/json.h"

namespace cowl {

/// The Avro records in a timeline's files. Values are JSON with Hudi's field names.
enum class TimelineRecord {
  kCommit,
  kReplaceCommit,
  kReplaceRequest,
  kCompactionPlan,
  kCleanPlan,
  kClean,
  kRollbackPlan,
  kRollback,
  kRestorePlan,
  kRestore,
  kSavepoint,
  kArchiveEntry,
};

/// Has the fields that Cowl writes. Java fills in the others from their defaults.
const std::string& SchemaOf(TimelineRecord record);

/// A whole file.
Result<std::string> EncodeRecord(TimelineRecord record, const Json& value);

/// Set in a rollback's plan if its target had completed, and so is undone from the plan on.
constexpr const char* kUndoesCommitField = "cowlUndoesCommit";

}  // namespace cowl
