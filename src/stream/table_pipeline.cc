#include "stream/table_pipeline.h"

#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "table/options.h"

namespace cowl {

Status TablePipeline::Write(Messages& messages, int64_t& done, int64_t end) {
  if (done == end) return Status::OK();
  const Result<Changes> changes = messages.Decode(done, end);
  const Result<int64_t> rows = changes.ok() ? sink_->Write(*changes) : changes.status();
  const Status& status = rows.status();
  if (status.ok()) {
    counts_.rows += *rows;
    counts_.empty_messages += changes->empty_messages;
    counts_.nulled_values += changes->nulled_values;
  } else if (end - done > 1 &&
             (IsRowFault(status) || status.IsTypeError() || status.IsCapacityError())) {
    if (*context_.is_stopping) return Status::Cancelled("interrupted");
    ARROW_RETURN_NOT_OK(Write(messages, done, (done + end) / 2));
    return Write(messages, done, end);
  } else {
    if (!IsRowFault(status)) return status;
    // What fails with no rows at all, such as a join to a table that is gone, is no row's fault.
    if (changes.ok()) ARROW_RETURN_NOT_OK(sink_->Write({changes->rows->Slice(0, 0)}));
    ARROW_RETURN_NOT_OK(
        Reject(messages.Describe(done), SpellRemedy(status, rules_.job), !changes.ok()));
  }
  counts_.messages += end - done;
  done = end;
  return Status::OK();
}

Status TablePipeline::Reject(Json message, const Status& cause, bool is_undecodable) {
  const std::string complaint = absl::StrCat(TextOf(message["place"]), ": ", cause.message());
  const bool keeps = !rules_.path.empty() || rules_.only_collects;
  if (!keeps && !(is_undecodable && rules_.skips_undecodable)) {
    return Status::Invalid(complaint,
                           "; to keep such messages aside and go on, give --reject-path or ",
                           option::kRejectPath);
  }
  message.erase("place");
  message["error"] = cause.message();
  if (keeps) ARROW_RETURN_NOT_OK(rejects_.Add(ToText(message), context_));
  ++counts_.rejected_messages;
  if (!rules_.only_collects && context_.Now() >= next_complaint_) {
    context_.Announce(absl::StrCat(complaint, "; it and any like it are ",
                                   keeps ? "kept in " + rules_.path : "skipped"));
    next_complaint_ = context_.Now() + absl::Seconds(10);
  }
  return Status::OK();
}

Status TablePipeline::Amend(Operation operation, const BatchPtr& rows) {
  counts_.messages += rows->num_rows();
  counts_.rows += rows->num_rows();
  return sink_->Amend(operation, rows);
}

Result<WriteBatch> TablePipeline::Take() {
  ARROW_ASSIGN_OR_RAISE(WriteBatch batch, sink_->Take());
  batch.rejects = std::exchange(rejects_, {});
  batch.counts = std::exchange(counts_, {});
  // A sink that stores nothing has no commit to keep them with.
  if (!sink_->table() && batch.rejects.parts() > 0)
    ARROW_RETURN_NOT_OK(batch.rejects.Keep(context_, rules_.path, context_.RandomName()));
  return batch;
}

void TablePipeline::Clear() {
  sink_->Clear();
  rejects_ = {};
  counts_ = {};
}

}  // namespace cowl
