#include "base/status.h"

#include "cowl/errors.h"

namespace cowl {
namespace {

enum class Kind { kConflict, kOutcomeUnknown, kPositionMismatch, kUnavailable, kRewind, kRow };

struct Detail : arrow::StatusDetail {
  explicit Detail(Kind kind, int64_t row = 0) : kind(kind), row(row) {}
  const char* type_id() const override { return "cowl"; }
  std::string ToString() const override {
    return kind == Kind::kRow ? "input row " + std::to_string(row + 1) : "see cowl/errors.h";
  }
  Kind kind;
  int64_t row;
};

const Detail* Find(const Status& status, Kind kind) {
  const auto* detail = dynamic_cast<const Detail*>(status.detail().get());
  return detail != nullptr && detail->kind == kind ? detail : nullptr;
}

}  // namespace

Status CommitConflict(const std::string& message) {
  return {arrow::StatusCode::IOError, message, std::make_shared<Detail>(Kind::kConflict)};
}

Status CommitOutcomeUnknown(const std::string& message) {
  return {arrow::StatusCode::IOError, message, std::make_shared<Detail>(Kind::kOutcomeUnknown)};
}

Status PositionMismatch(const std::string& message) {
  return {arrow::StatusCode::Invalid, message, std::make_shared<Detail>(Kind::kPositionMismatch)};
}

Status Unavailable(const std::string& message) {
  return {arrow::StatusCode::IOError, message, std::make_shared<Detail>(Kind::kUnavailable)};
}

Status Rewind(const std::string& message) {
  return {arrow::StatusCode::IOError, message, std::make_shared<Detail>(Kind::kRewind)};
}

bool IsRewind(const Status& status) { return Find(status, Kind::kRewind) != nullptr; }

Status AtRow(const Status& status, int64_t row) {
  if (status.ok()) return status;
  return status.WithDetail(std::make_shared<Detail>(Kind::kRow, row));
}

bool IsCommitConflict(const Status& status) { return Find(status, Kind::kConflict) != nullptr; }

bool IsCommitOutcomeUnknown(const Status& status) {
  return Find(status, Kind::kOutcomeUnknown) != nullptr;
}

bool IsPositionMismatch(const Status& status) {
  return Find(status, Kind::kPositionMismatch) != nullptr;
}

bool IsUnavailable(const Status& status) { return Find(status, Kind::kUnavailable) != nullptr; }

std::optional<int64_t> RowOfError(const Status& status) {
  const Detail* detail = Find(status, Kind::kRow);
  return detail != nullptr ? std::optional(detail->row) : std::nullopt;
}

}  // namespace cowl
