#include "base/status.h"

#include "cowl/errors.h"

namespace cowl {
namespace {

struct Detail : arrow::StatusDetail {
  const char* type_id() const override { return "cowl"; }
  std::string ToString() const override {
    return row ? "input row " + std::to_string(*row + 1) : "see cowl/errors.h";
  }

  ErrorKind kind = ErrorKind::kOther;
  Remedy remedy = Remedy::kNone;
  std::optional<int64_t> row;
};

Detail DetailOf(const Status& status) {
  const auto* detail = dynamic_cast<const Detail*>(status.detail().get());
  return detail != nullptr ? *detail : Detail();
}

template <typename Member, typename Value>
Status With(const Status& status, Member Detail::* member, Value value) {
  Detail detail = DetailOf(status);
  if (status.ok() || detail.*member == value) return status;
  detail.*member = value;
  return status.WithDetail(std::make_shared<Detail>(std::move(detail)));
}

}  // namespace

ErrorKind KindOf(const Status& status) { return DetailOf(status).kind; }

Status WithKind(const Status& status, ErrorKind kind) { return With(status, &Detail::kind, kind); }

Remedy RemedyOf(const Status& status) { return DetailOf(status).remedy; }

Status WithRemedy(const Status& status, Remedy remedy) {
  return With(status, &Detail::remedy, remedy);
}

Status AtRow(const Status& status, int64_t row) { return With(status, &Detail::row, row); }

std::optional<int64_t> RowOfError(const Status& status) { return DetailOf(status).row; }

Status CommitConflict(const std::string& message) {
  return WithKind(Status::IOError(message), ErrorKind::kCommitConflict);
}

Status CommitOutcomeUnknown(const std::string& message) {
  return WithKind(Status::IOError(message), ErrorKind::kCommitOutcomeUnknown);
}

Status PositionMismatch(const std::string& message) {
  return WithKind(Status::Invalid(message), ErrorKind::kPositionMismatch);
}

Status Unavailable(const std::string& message) {
  return WithKind(Status::IOError(message), ErrorKind::kUnavailable);
}

Status Restart(const std::string& message) {
  return WithKind(Status::IOError(message), ErrorKind::kRestart);
}

Status SourceChanged(const std::string& message) {
  return WithKind(Status::IOError(message), ErrorKind::kSourceChanged);
}

Status AsLostPosition(const Status& cause) {
  return WithRemedy(WithKind(cause, ErrorKind::kLostPosition), Remedy::kNewSnapshot);
}

bool IsCommitConflict(const Status& status) {
  return KindOf(status) == ErrorKind::kCommitConflict || KindOf(status) == ErrorKind::kLockHeld;
}

bool IsCommitOutcomeUnknown(const Status& status) {
  return KindOf(status) == ErrorKind::kCommitOutcomeUnknown;
}

bool IsPositionMismatch(const Status& status) {
  return KindOf(status) == ErrorKind::kPositionMismatch;
}

bool IsUnavailable(const Status& status) { return KindOf(status) == ErrorKind::kUnavailable; }

}  // namespace cowl
