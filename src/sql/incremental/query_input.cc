#include "sql/incremental/query_input.h"

#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "sql/incremental/kept_query.h"
#include "sql/incremental/kept_rows.h"
#include "stream/row_values.h"
#include "table/options.h"

namespace cowl::incremental {
namespace {

Operation OperationOf(RowKind kind) {
  return IsRetraction(kind) ? Operation::kDelete : Operation::kUpsert;
}

}  // namespace

QueryInput::QueryInput(KeptQuery& query, InputRows& rows, Options options)
    : query_(query),
      rows_(rows),
      options_(std::move(options)),
      context_(query.context()),
      needed_(rows.needed.begin(), rows.needed.end()),
      checker_(rows, query.Connect()) {
  const arrow::FieldVector& all = rows.traits.schema->fields();
  facts_ = {.path = query.name(),
            .key_sources = {rows.identity.begin(), rows.identity.end()},
            .copies = arrow::FieldVector(all.size())};
  arrow::FieldVector columns;
  for (const int column : needed_) {
    columns.push_back(facts_.copies[column] = all[column]->WithNullable(true));
    facts_.inputs[all[column]->name()] = {column};
  }
  columns_ = arrow::schema(std::move(columns));
  for (const int column : rows.has_key ? rows.identity : needed_)
    identity_.push_back(all[column]->name());
  facts_.key = identity_;
  toast_cache_.emplace(
      context_, [this] { return ScanRows(); }, facts_.copies,
      [this](const BatchPtr& some) { return KeysOf(*some); });
}

void QueryInput::Reset(Stored stored) {
  {
    const std::lock_guard lock(mutex_);
    stored_ = std::move(stored);
    taken_watermark_ = {options_.idle_timeout, stored_.watermark};
    rows_.watermark = taken_watermark_.current();
    rows_.last_mark = kNoTime;
  }
  is_staged = false;
  Clear();
}

QueryInput::Stored QueryInput::stored() const {
  const std::lock_guard lock(mutex_);
  return stored_;
}

bool QueryInput::NoteProgress(const SourceWatermark::Progress& progress) {
  if (!rows_.watermark_expression) return false;
  const std::lock_guard lock(mutex_);
  const absl::Time now = context_.Now();
  watermark_.Note(progress, now);
  if (rows_.traits.is_unordered) watermark_.Hold();
  const std::optional<std::string> empty = watermark_.EmptyPartition();
  stalled_since_ = empty ? std::optional(stalled_since_.value_or(now)) : std::nullopt;
  if (empty && (progress.is_last || now - stalled_since_.value_or(now) > absl::Minutes(1))) {
    context_.Notice(absl::StrCat(*empty, " has no rows, and holds back the watermark of ",
                                 options_.name, "; set '", option::kIdleSources, "'"));
  }
  const Watermark& taken = taken_watermark_.current();
  return watermark_.current().time != taken.time || watermark_.current().is_idle != taken.is_idle;
}

void QueryInput::TakeWatermark() {
  const std::lock_guard lock(mutex_);
  taken_watermark_ = watermark_;
}

void QueryInput::NoteJoined(const WriteBatch& batch, const Positions& after) {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, value] : after) stored_.positions[name] = value;
  stored_.messages += batch.counts.messages;
  stored_.watermark = taken_watermark_.ToJson();
  rows_.watermark = taken_watermark_.current();
}

std::shared_ptr<Table> QueryInput::table() const { return query_.table(); }

Result<std::shared_ptr<Scan>> QueryInput::ScanRows() const {
  return ScanKeptRows(rows_, query_.settled_state(), columns_, [this] { return query_.Connect(); });
}

void QueryInput::NoteStart(const Positions& start) {
  const std::lock_guard lock(mutex_);
  if (!stored_.first) stored_.first = start;
}

Result<int64_t> QueryInput::Write(const Changes& given) {
  Changes changes = given;
  ARROW_RETURN_NOT_OK(toast_cache_->Fill(changes));
  ARROW_RETURN_NOT_OK(Hold(changes));
  ARROW_RETURN_NOT_OK(failure_ &= toast_cache_->Remember(changes, changes.rows->num_rows()));
  return changes.rows->num_rows();
}

Status QueryInput::Hold(const Changes& changes) {
  const int64_t count = changes.rows->num_rows();
  const absl::Time now = context_.Now();
  ARROW_ASSIGN_OR_RAISE(std::vector<int64_t> marks,
                        checker_.Check(changes, absl::ToUnixNanos(now)));
  ARROW_ASSIGN_OR_RAISE(BatchPtr rows, changes.rows->SelectColumns(needed_));
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr identities,
                        rows_.traits.has_changes ? KeysOf(*changes.rows)
                                                 : arrow::MakeArrayOfNull(arrow::utf8(), count));
  if (changes.truncates) {
    batch_.truncates = true;
    batch_.writes.clear();
    held_.reset();
  }
  if (count == 0) return Status::OK();
  if (rows_.watermark_expression) {
    const std::lock_guard lock(mutex_);
    watermark_.Pass(changes, marks, now);
  }
  std::vector<int64_t> kinds(count);
  std::vector<int32_t> writes(count);
  for (int64_t row = 0; row < count; ++row) {
    kinds[row] = static_cast<int64_t>(changes.kinds[row]);
    const Operation operation =
        rows_.traits.is_log ? OperationOf(changes.kinds[row]) : Operation::kUpsert;
    if (batch_.writes.empty() || batch_.writes.back().first != operation)
      batch_.writes.emplace_back(operation, Pieces());
    writes[row] = static_cast<int32_t>(batch_.writes.size()) - 1;
  }
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr bytes, identities->View(arrow::binary()));
  for (const ArrayPtr& column :
       {ToArray(std::move(kinds)), ToArray(std::vector(count, absl::ToUnixNanos(now))),
        ToArray(std::move(marks)), bytes}) {
    const int place = rows->num_columns();
    ARROW_ASSIGN_OR_RAISE(rows, rows->AddColumn(place, absl::StrCat("__cowl_", place), column));
  }
  if (!held_) held_.emplace(context_, context_.working_bytes / 4);
  constexpr int64_t kColumnBytes = 400;
  held_bytes_ += RowBytes(*rows) + kColumnBytes * rows->num_columns();
  return failure_ &= held_->Add(rows, writes);
}

Status QueryInput::Spill() {
  held_bytes_ = 0;
  return held_ ? held_->Spill() : Status::OK();
}

std::function<void()> QueryInput::StageAhead() {
  is_staged = true;
  return [this, batch = std::make_shared<WriteBatch>(TakeHeld())] {
    query_.Stage(*this, std::exchange(*batch, {}));
  };
}

WriteBatch QueryInput::Pending() {
  for (int32_t i = 0; held_ && i < batch_.writes.size(); ++i)
    std::ranges::move(held_->Take(i), std::back_inserter(batch_.writes[i].second));
  return batch_;
}

Status QueryInput::Amend(Operation operation, const BatchPtr& rows) {
  ARROW_ASSIGN_OR_RAISE(const BatchPtr whole, WithColumnsOf(*rows, rows_.traits.schema));
  const RowKind kind = operation == Operation::kDelete ? RowKind::kDelete : RowKind::kAfter;
  return failure_ &= Hold({whole, std::vector(rows->num_rows(), kind)});
}

Result<Writes> QueryInput::Shape(const Changes& changes) {
  ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, changes.rows->SelectColumns(needed_));
  Writes writes;
  for (int64_t begin = 0, end = 0; begin < rows->num_rows(); begin = end) {
    const Operation operation = OperationOf(changes.kinds[begin]);
    while (end < rows->num_rows() && OperationOf(changes.kinds[end]) == operation) ++end;
    writes.emplace_back(operation, rows->Slice(begin, end - begin));
  }
  return writes;
}

Result<ArrayPtr> QueryInput::KeysOf(const arrow::RecordBatch& rows) const {
  arrow::ArrayVector key;
  key.reserve(identity_.size());
  for (const std::string& name : identity_) key.push_back(rows.GetColumnByName(name));
  return IdentitiesOf(key, rows.num_rows());
}

WriteBatch QueryInput::TakeHeld() {
  WriteBatch batch = Pending();
  batch_ = {};
  held_.reset();
  held_bytes_ = 0;
  return batch;
}

Result<WriteBatch> QueryInput::Take() {
  ARROW_RETURN_NOT_OK(failure_);
  TakeWatermark();
  return TakeHeld();
}

void QueryInput::Clear() {
  TakeHeld();
  failure_ = Status::OK();
  toast_cache_->Forget();
  const std::lock_guard lock(mutex_);
  watermark_ = taken_watermark_;
  watermark_.Hold();
}

Status QueryInput::Join(const WriteBatch& batch, const Positions&, const Positions& after) {
  return query_.Add(*this, batch, after,
                    [this, rows = batch.counts.rows] { toast_cache_->NoteCommitted(rows); });
}

Result<CommitResult> QueryInput::Commit(const WriteBatch& batch, const Positions& before,
                                        const Positions& after) {
  ARROW_RETURN_NOT_OK(Join(batch, before, after));
  return query_.Publish();
}

}  // namespace cowl::incremental
