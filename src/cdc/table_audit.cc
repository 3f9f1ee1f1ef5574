#include "cdc/table_audit.h"

#include "cowl/scan.h"

namespace cowl {
namespace {

std::vector<std::string> RangeColumnsOf(const RowLayout& layout, const RowDecoder& decoder) {
  if (!decoder.KeyIs(layout.key)) return {};
  std::vector<std::string> columns;
  for (const std::string& name : layout.key) {
    const auto source = std::ranges::find(layout.columns, name, &SourceColumn::name);
    const FieldPtr copy = decoder.CopyOf(name);
    if (source == layout.columns.end() || !copy || !arrow::is_integer(source->type->id()) ||
        !arrow::is_integer(copy->type()->id()))
      return {};
    columns.push_back(copy->name());
  }
  return columns;
}

}  // namespace

TableAudit::TableAudit(CapturedTable& table, PresentReader& reader)
    : table_(table),
      reader_(reader),
      generation_(table.generation()),
      lake_task_(table.pipeline()->context()) {
  table_.Watch(true);
}

TableAudit::~TableAudit() {
  std::ignore = lake_task_.Wait();
  table_.Watch(false);
}

Result<std::unique_ptr<TableAudit>> TableAudit::Begin(CapturedTable& table, Database& database,
                                                      PresentReader& reader, ChunkBound after,
                                                      int64_t most_rows) {
  ARROW_RETURN_NOT_OK(table.MakePipeline());
  std::unique_ptr<TableAudit> self(new TableAudit(table, reader));
  const TableCheckpoint& checkpoint = table.stored().checkpoint;
  PresentReader::Request& request = self->request_;
  for (const auto& [name, state] : checkpoint.sources) {
    ARROW_ASSIGN_OR_RAISE(TableDescription described, database.Describe(name));
    ARROW_ASSIGN_OR_RAISE(const LayoutFit fit, table.policy().FitOf(checkpoint, *described.layout));
    if (fit.differs || described.layout->key != state.key || described.cascades != state.cascades)
      return SourceChanged();
    request.sources.push_back({std::move(described), NamesOf(state.columns)});
  }
  if (request.sources.size() == 1)
    self->range_columns_ =
        RangeColumnsOf(*request.sources[0].table.layout, table.pipeline()->decoder());
  ARROW_ASSIGN_OR_RAISE(const auto scan, table.policy().ScanRows());
  ARROW_ASSIGN_OR_RAISE(int64_t rows, scan->EstimateRows());
  if (!self->range_columns_.empty()) {
    if (after.size() == self->range_columns_.size()) request.after = std::move(after);
    request.most_rows = most_rows;
    rows = std::min(rows, most_rows);
  }
  ARROW_ASSIGN_OR_RAISE(const Tolerance tolerance, table.policy().ToleranceOf(checkpoint));
  ARROW_ASSIGN_OR_RAISE(self->comparison_, Comparison::Make(*table.pipeline(), tolerance, rows));
  reader.Begin(request);
  return self;
}

bool TableAudit::IsVoid() const {
  return table_.generation() != generation_ || table_.state() != TableState::kStreaming;
}

Result<absl::Duration> TableAudit::Advance(uint64_t boundary, bool may_read) {
  const bool has_log_passed = boundary >= coverage_.log_end;
  switch (step_) {
    case kReading:
    case kReadingAgain:
      return Read(may_read);
    case kAwaitingLog:
    case kReadingLake:
      return has_log_passed ? ReadLake() : absl::ZeroDuration();
    case kAwaitingLogAgain:
      if (has_log_passed) step_ = kExcusingAgain;
      return absl::ZeroDuration();
    default:
      return absl::ZeroDuration();
  }
}

Result<absl::Duration> TableAudit::Read(bool may_read) {
  const Context& context = table_.pipeline()->context();
  const absl::Time start = context.Now();
  if (may_read) reader_.Resume();
  if (!reader_.is_reading()) return absl::ZeroDuration();
  ARROW_ASSIGN_OR_RAISE(const auto took, reader_.Poll([this](const auto& rows) {
    return comparison_->AddSource(rows);
  }));
  if (took && reader_.coverage()) {
    if (step_ == kReading) coverage_ = *reader_.coverage();
    coverage_.log_end = reader_.coverage()->log_end;
    if (step_ == kReadingAgain) ARROW_RETURN_NOT_OK(comparison_->Confirm());
    step_ = step_ == kReading ? kAwaitingLog : kAwaitingLogAgain;
  }
  return took.value_or(absl::ZeroDuration()) + (context.Now() - start);
}

Result<absl::Duration> TableAudit::ReadLake() {
  if (std::exchange(step_, kReadingLake) == kAwaitingLog) {
    ARROW_ASSIGN_OR_RAISE(auto work, comparison_->ReadLake({range_columns_, coverage_.after_key,
                                                            coverage_.last_key}));
    lake_task_.Start([this, work = std::move(work), &context = table_.pipeline()->context()] {
      const absl::Time start = context.Now();
      Status status = work();
      lake_time_ = context.Now() - start;
      return status;
    });
  }
  if (!lake_task_.IsOver()) return absl::ZeroDuration();
  ARROW_RETURN_NOT_OK(lake_task_.Wait());
  step_ = comparison_->differences().empty() ? kEnded : kExcusing;
  return lake_time_;
}

Status TableAudit::NoteCommit() {
  ARROW_RETURN_NOT_OK(table_.pipeline()->WriteQueue());
  const WriteBatch batch = table_.pipeline()->sink()->Pending();
  if (batch.truncates) return Restart();
  for (const auto& [operation, pieces] : batch.writes) {
    for (const Piece& piece : pieces) {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, piece.Load());
      ARROW_RETURN_NOT_OK(comparison_->Excuse(*rows));
    }
  }
  if (step_ < kExcusing) return Status::OK();
  ARROW_RETURN_NOT_OK(comparison_->Settle());
  if (step_ == kExcusingAgain || (step_ == kExcusing && comparison_->differences().empty())) {
    step_ = kEnded;
  } else if (step_ == kExcusing) {
    step_ = kReadingAgain;
    cascades_ = table_.cascade_count();
    request_.until = coverage_.last_key;
    request_.most_rows = INT64_MAX;
    reader_.Begin(request_);
  }
  return Status::OK();
}

Status TableAudit::Repair() {
  // A cascade cannot have reached a row that the table did not have as its source did.
  if (table_.cascade_count() != cascades_) table_.Doubt("a cascade came during its repair");
  return comparison_->VisitRepair(std::bind_front(&RowPipeline::Amend, table_.pipeline()));
}

}  // namespace cowl
