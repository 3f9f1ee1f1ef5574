#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include <arrow/result.h>
#include <arrow/status.h>
#include <arrow/type_fwd.h>

#include "cowl/errors.h"

namespace cowl {

using arrow::Result;
using arrow::Status;

using ArrayPtr = std::shared_ptr<arrow::Array>;
using BatchPtr = std::shared_ptr<arrow::RecordBatch>;
using BufferPtr = std::shared_ptr<arrow::Buffer>;
using FieldPtr = std::shared_ptr<arrow::Field>;
using SchemaPtr = std::shared_ptr<arrow::Schema>;
using TypePtr = std::shared_ptr<arrow::DataType>;

/// What code may branch on, besides Arrow's status code. Nothing branches on a message's words. A
/// kind lasts through At, and through DuckDB.
enum class ErrorKind {
  kOther,
  /// cowl/errors.h describes these four.
  kCommitConflict,
  kCommitOutcomeUnknown,
  kPositionMismatch,
  kUnavailable,
  /// What was read since the last commit must be read again. Any message says what went wrong.
  kRestart,
  /// A source table is no longer as it was described, so work that rests on that is void.
  kSourceChanged,
  /// The database's log no longer has all of a table's changes.
  kLostPosition,
  /// A stored table could not be read. No row of a stream that joins to it is to blame.
  kUnreadableTable,
  /// A name or a pattern matches no input file.
  kNoSuchFile,
  /// A local disk that holds tables has no room left, or its user's quota has none.
  kDiskFull,
  /// A file of a table is lost, or is not as it was written.
  kDamaged,
  /// A conflict in which the wait for a lock ran out, so that beginning again would wait as long.
  kLockHeld,
};

/// What a user can do about an error, where the words depend on the kind of job. It is kept apart
/// from the message until stream/remedies.h spells it.
enum class Remedy { kNone, kNewSnapshot, kWiderType, kFullReplicaIdentity };

ErrorKind KindOf(const Status& status);
Status WithKind(const Status& status, ErrorKind kind);
Remedy RemedyOf(const Status& status);
Status WithRemedy(const Status& status, Remedy remedy);

Status CommitConflict(const std::string& message);
Status CommitOutcomeUnknown(const std::string& message);
Status PositionMismatch(const std::string& message);
Status Unavailable(const std::string& message);
Status Restart(const std::string& message = "");
Status SourceChanged(const std::string& message = "");

/// Gives the error the kind kLostPosition, and a new snapshot as its remedy.
Status AsLostPosition(const Status& cause);
template <typename... Words>
Status LostPosition(const Words&... words) {
  return AsLostPosition(Status::IOError(words...));
}

/// The words begin with the file's path. The remedy is added.
template <typename... Words>
Status Damaged(const Words&... words) {
  return WithKind(
      Status::Invalid(words..., "; restore it from a backup, or run `cowl table repair`"),
      ErrorKind::kDamaged);
}

inline bool IsDamaged(const Status& status) { return KindOf(status) == ErrorKind::kDamaged; }
inline bool IsRestart(const Status& status) { return KindOf(status) == ErrorKind::kRestart; }
inline bool IsSourceChanged(const Status& status) {
  return KindOf(status) == ErrorKind::kSourceChanged;
}
inline bool IsDiskFull(const Status& status) { return KindOf(status) == ErrorKind::kDiskFull; }
inline bool IsLostPosition(const Status& status) {
  return KindOf(status) == ErrorKind::kLostPosition;
}
/// Whether the error can be the fault of one of the rows at hand, which may then be rejected.
inline bool IsRowFault(const Status& status) {
  return status.IsInvalid() && KindOf(status) == ErrorKind::kOther;
}

/// Blames an input row, or moves the blame when a batch's place in its stream becomes known.
Status AtRow(const Status& status, int64_t row);

/// Puts a file, column or position before an error's message.
template <typename... Place>
Status At(const Status& status, const Place&... place) {
  return status.ok() ? status : status.WithMessage(place..., ": ", status.message());
}

template <typename T, typename... Place>
Result<T> At(Result<T> result, const Place&... place) {
  if (result.ok()) return result;
  return At(result.status(), place...);
}

/// Runs code of a library that throws: Parquet's, or the JSON parser.
template <typename Function>
auto Catching(Function&& function) -> decltype(function()) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    return Status::OutOfMemory("out of memory");
  } catch (const std::exception& error) {
    return Status::Invalid(error.what());
  }
}

}  // namespace cowl
