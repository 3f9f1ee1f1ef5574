// Chunks may be read at different times, so the log is replayed from before the first of them.
// Whole row images make that converge, and the last chunk is committed only together with the
// replay.
#include "cdc/database_source.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

#include "base/columns.h"
#include "cdc/chunked_snapshot.h"
#include "cdc/remedies.h"
#include "table/options.h"

namespace cowl {
namespace {

constexpr int kPositionFormat = 1;
constexpr int64_t kMostQueuedBytes = 4 * kMiB;

// A lost connection takes with it what had been read of a transaction or a chunk.
Status AsRestart(const Status& status) {
  return IsUnavailable(status) ? Restart(status.message()) : status;
}

class DatabaseSource : public Source {
 public:
  DatabaseSource(DatabaseProduct product, DatabaseConfig config, RowDecoder decoder)
      : product_(std::move(product)),
        config_(std::move(config)),
        name_(
            absl::StrCat(product_.scheme, ":",
                         config_.position_name.empty() ? config_.Tables() : config_.position_name)),
        decoder_(std::move(decoder)) {
    traits_ = {
        .name = absl::StrCat(product_.scheme, "://", config_.Address(), "/", config_.Tables()),
        .schema = decoder_.schema(),
        .key = decoder_.key(),
        .has_changes = true,
        .has_bare_deletes = true,
        .is_log = true,
        .is_bounded = config_.start == StartMode::kSnapshot,
        .lag_unit = "bytes of log"};
  }

  Result<bool> Start(const SourceStart& start, Context& context) override {
    Reset(start, context);
    ARROW_ASSIGN_OR_RAISE(Json stored, StoredPosition(start.stored));
    const bool renews = !stored.is_null() && !config_.resnapshot.empty() &&
                        TextOf(Member(stored, "resnapshot")) != config_.resnapshot;
    const bool is_new = stored.is_null() || renews;
    if (is_new) {
      stored = {{"format", kPositionFormat},
                {"columns", decoder_.StoredColumns()},
                {"resnapshot", config_.resnapshot}};
      if (renews || config_.start == StartMode::kInitial || traits_.is_bounded)
        stored["snapshot"] = {{"empties_first", renews}};
    }
    const Json progress = Member(stored, "snapshot");
    const std::string sink = start.sink != nullptr && !traits_.is_bounded ? start.sink->path : "";
    ARROW_ASSIGN_OR_RAISE(database_,
                          product_.open({config_, decoder_.StoredColumns(), Member(stored, "log"),
                                         !progress.is_null(), sink, context, start.is_stopping}));
    ARROW_RETURN_NOT_OK(CheckTables(start.sink));
    ARROW_RETURN_NOT_OK(database_->Claim());
    NoteNewColumns(stored);
    stored.erase("snapshot");
    stored.erase("log");
    frame_ = std::make_shared<const Json>(std::move(stored));
    AddMark(progress);
    ARROW_RETURN_NOT_OK(progress.is_null() ? database_->StartLog() : StartSnapshot(progress));
    return is_new && !traits_.is_bounded;
  }

  Result<int64_t> Poll(int64_t most) override {
    const bool was_settled = CanResumeAfter(at_hand_);
    Release();
    if (marks_.empty() || marks_.back().after <= first_) ARROW_RETURN_NOT_OK(failure_);
    const absl::Time deadline = context_->Now() + absl::Milliseconds(50);
    const auto is_full = [&] {
      return std::ssize(queue_) >= most || queued_bytes_ >= kMostQueuedBytes;
    };
    for (is_idle_ = false;
         failure_.ok() && !has_ended_ && !is_idle_ && !is_full() && context_->Now() < deadline;)
      failure_ = AsRestart(snapshot_ ? ReadSnapshot() : ReadLog());
    if (failure_.ok() && context_->Now() >= next_inspection_) failure_ = AsRestart(Inspect());
    // Whole transactions if there are any, since a commit can only follow one.
    const int64_t limit = std::min(std::ssize(queue_), most);
    const auto beyond = std::ranges::upper_bound(marks_, first_ + limit, {}, &Mark::after);
    at_hand_ = beyond == marks_.begin() ? 0 : std::prev(beyond)->after - first_;
    const bool has_just_settled = !was_settled && CanResumeAfter(0);
    if (at_hand_ == 0 && !has_just_settled && is_full() &&
        (failure_.ok() || beyond != marks_.end()))
      at_hand_ = limit;
    if (at_hand_ > 0) next_idle_commit_ = context_->Now() + config_.idle_interval;
    return at_hand_;
  }

  Result<Changes> Decode(int64_t begin, int64_t end) override {
    Result<Changes> changes = decoder_.Decode({queue_.begin() + begin, queue_.begin() + end});
    if (!changes.ok()) return AsRestart(changes.status());
    return changes;
  }

  Json Describe(int64_t message) const override { return decoder_.Describe(queue_[message]); }

  bool CanResumeAfter(int64_t count) const override {
    return std::ranges::binary_search(marks_, first_ + count, {}, &Mark::after);
  }

  Positions PositionsAfter(int64_t count) const override {
    if (traits_.is_bounded) return {};
    const Mark& mark = *std::ranges::lower_bound(marks_, first_ + count, {}, &Mark::after);
    Json position = *mark.frame;
    position["log"] = mark.log();
    if (!mark.snapshot.is_null()) position["snapshot"] = mark.snapshot;
    return {{name_, ToText(position)}};
  }

  bool CanPositionWait() override {
    if (!database_->PressesForPosition() && !std::exchange(is_news_, false) &&
        context_->Now() < next_idle_commit_)
      return true;
    next_idle_commit_ = context_->Now() + config_.idle_interval;
    return false;
  }

  bool HasEnded() const override {
    return has_ended_ && failure_.ok() && at_hand_ == queue_.size();
  }
  int64_t Lag() const override {
    return is_idle_ && !snapshot_ ? 0 : std::max<int64_t>(backlog_.unread_bytes, 1);
  }
  int64_t RetainedBytes() const override { return backlog_.retained_bytes; }

  Positions Own(const Positions& stored) const override {
    return stored.contains(name_) && !traits_.is_bounded ? Positions{{name_, stored.at(name_)}}
                                                         : Positions();
  }

  void Acknowledge(const Positions& committed) override {
    database_->Acknowledge(Member(StoredPosition(committed).ValueOr(Json()), "log"));
  }

 private:
  /// A point of resuming.
  struct Mark {
    /// Counts changes from the start.
    int64_t after;
    std::function<Json()> log;
    Json snapshot;
    std::shared_ptr<const Json> frame;
  };

  void Reset(const SourceStart& start, Context& context) {
    snapshot_.reset();
    database_.reset();
    queue_.clear();
    marks_.clear();
    first_ = at_hand_ = queued_bytes_ = 0;
    has_ended_ = is_replaying_ = has_caught_up_ = false;
    failure_ = Status::OK();
    context_ = &context;
    drains_ = start.drains;
    has_sink_ = start.sink != nullptr;
    next_idle_commit_ = context_->Now() + config_.idle_interval;
  }

  Result<Json> StoredPosition(const Positions& stored) const {
    if (Own(stored).empty()) return Json();
    ARROW_ASSIGN_OR_RAISE(Json position,
                          At(ParseJson(stored.at(name_)), "the table's position ", name_));
    if (IntegerOf(Member(position, "format")) == kPositionFormat) return position;
    return Status::NotImplemented("the table's position ", name_,
                                  " is of a later Cowl's form; upgrade this one");
  }

  Status CheckTables(const SinkFacts* sink) {
    decoder_.new_columns.clear();
    decoder_.Start(sink,
                   {database_->zone().value_or(absl::UTCTimeZone()), config_.zero_date,
                    config_.nulls_unholdable},
                   *context_);
    for (const LayoutPtr& table : database_->tables()) {
      ARROW_RETURN_NOT_OK(decoder_.Bind(table));
      for (const SourceColumn& column : table->columns) {
        const int index = FindField(traits_.schema->fields(), column.name);
        if (database_->zone() || index < 0) continue;
        const arrow::DataType& declared = *traits_.schema->field(index)->type();
        if (!arrow::is_temporal(declared.id()) || IsInstant(declared) == IsInstant(*column.type))
          continue;
        return Status::TypeError(
            "`", column.name, "` of ", table->Name(),
            " must be converted by the server's time zone, whose name is ambiguous; give '",
            option::kServerZone, "'");
      }
    }
    return Status::OK();
  }

  // Until the log has caught up, its rows may be from before such a column was added.
  void NoteNewColumns(const Json& stored) {
    const Json& known = Member(stored, "columns");
    for (const std::string& name : decoder_.StoredColumns()) {
      if (std::find(known.begin(), known.end(), name) != known.end()) continue;
      decoder_.new_columns.insert(name);
      context_->Notice(absl::StrCat("`", name,
                                    "` is newly declared, so rows that do not change again will "
                                    "lack the value that they have in the source; ",
                                    RemedyText(Remedy::kNewSnapshot, JobKind::kSql)));
    }
  }

  Status StartSnapshot(const Json& progress) {
    const std::vector<LayoutPtr>& tables = database_->tables();
    const std::string name = TextOf(Member(progress, "table"));
    const auto table = std::ranges::lower_bound(tables, name, {}, &RowLayout::Name);
    if (Member(progress, "empties_first") == true) {
      context_->Announce("emptying the table, to read " + traits_.name + " anew");
      Enqueue({.block = std::make_shared<RowBlock>(RowBlock{tables[0], "the snapshot"}),
               .kind = RowChange::kTruncate});
    }
    if (table == tables.end()) return EndSnapshot();
    ChunkedSnapshot::Cursor cursor{static_cast<int>(table - tables.begin())};
    // Bounds mean nothing by another key.
    if ((*table)->Name() == name && Member(progress, "key") == Json((*table)->key)) {
      for (const Json& value : Member(progress, "after")) cursor.after.push_back(TextOf(value));
    }
    snapshot_.emplace(
        [this] { return database_->MakeChunkReader(); }, tables.size(), std::move(cursor),
        config_.chunk_rows,
        config_.connections > 0 ? config_.connections : std::min(context_->threads, 4));
    return Status::OK();
  }

  Status ReadSnapshot() {
    ARROW_ASSIGN_OR_RAISE(const ChunkedSnapshot::Piece piece, snapshot_->Next());
    if (piece.rows) ARROW_RETURN_NOT_OK(decoder_.Bind(piece.rows->layout));
    for (int32_t row = 0, rows = piece.rows ? piece.rows->rows() : 0; row < rows; ++row)
      Enqueue({.block = piece.rows, .after = row});
    if (!piece.reached) return Status::OK();
    if (piece.reached->table == database_->tables().size()) return EndSnapshot();
    const RowLayout& table = *database_->tables()[piece.reached->table];
    if (piece.reached->after.empty() || decoder_.ShowsKey(table))
      AddMark({{"table", table.Name()}, {"key", table.key}, {"after", piece.reached->after}});
    return Status::OK();
  }

  Status EndSnapshot() {
    snapshot_.reset();
    is_replaying_ = true;
    ARROW_RETURN_NOT_OK(database_->StartLog());
    NoteBoundary();
    return Status::OK();
  }

  Status ReadLog() {
    read_.clear();
    ARROW_ASSIGN_OR_RAISE(const Database::Step step, database_->Read(read_));
    for (RowChange& change : read_) ARROW_RETURN_NOT_OK(Admit(std::move(change)));
    if (step.is_between_transactions) NoteBoundary();
    is_idle_ = step.is_idle;
    return Status::OK();
  }

  Status Admit(RowChange change) {
    const RowBlock& block = *change.block;
    if (change.kind == RowChange::kRow || change.kind == RowChange::kLayout) {
      ARROW_RETURN_NOT_OK(At(decoder_.Bind(block.layout), block.origin));
      if (has_sink_ && change.is_update && change.before >= 0 && !decoder_.ChangesKey(change))
        change.before = -1;
      if (change.kind == RowChange::kRow) Enqueue(std::move(change));
      return Status::OK();
    }
    const bool is_all = change.kind == RowChange::kTruncate;
    const std::string what = absl::StrCat(
        block.origin, ": ", block.layout->Name(),
        is_all ? " was truncated"
               : " was dropped or renamed, or lost or gained rows that the log does not list");
    if (config_.ignores_truncates || !has_sink_) {
      context_->Announce(what + (has_sink_ ? "; that is ignored" : ""));
    } else if (is_all && config_.schemas.IsLiteral() && config_.tables.IsLiteral()) {
      Enqueue(std::move(change));
    } else {
      return LostPosition(
          what, is_all ? ", and its rows cannot be told from those of other tables" : "",
          "; to keep the rows and go on, set '", option::kSkippedOperations, "' = 't'");
    }
    return Status::OK();
  }

  void NoteBoundary() {
    if (!has_caught_up_ && database_->HasReachedHorizon()) {
      has_caught_up_ = true;
      has_ended_ = drains_;
      is_news_ = std::exchange(is_replaying_, false) || !decoder_.new_columns.empty();
      decoder_.new_columns.clear();
      Json frame = *frame_;
      frame["columns"] = decoder_.StoredColumns();
      frame_ = std::make_shared<const Json>(std::move(frame));
    }
    if (!is_replaying_) AddMark(Json());
  }

  void AddMark(Json snapshot) {
    const int64_t after = first_ + std::ssize(queue_);
    if (!marks_.empty() && marks_.back().after == after) marks_.pop_back();
    marks_.push_back({after, database_->Mark(), std::move(snapshot), frame_});
  }

  static int64_t ShareOfBlock(const RowChange& change) {
    if (change.kind != RowChange::kRow) return 0;
    return change.block->MemoryBytes() * (change.is_update ? 2 : 1) / change.block->rows();
  }

  void Enqueue(RowChange change) {
    queued_bytes_ += ShareOfBlock(change);
    queue_.push_back(std::move(change));
  }

  void Release() {
    for (; at_hand_ > 0; --at_hand_, ++first_) {
      queued_bytes_ -= ShareOfBlock(queue_.front());
      queue_.pop_front();
    }
    while (!marks_.empty() && marks_.front().after < first_) marks_.pop_front();
  }

  Status Inspect() {
    next_inspection_ = context_->Now() + absl::Seconds(2);
    ARROW_ASSIGN_OR_RAISE(backlog_, database_->Inspect());
    return Status::OK();
  }

  const DatabaseProduct product_;
  const DatabaseConfig config_;
  const std::string name_;
  RowDecoder decoder_;
  Context* context_ = nullptr;
  bool drains_ = false;
  bool has_sink_ = false;

  std::unique_ptr<Database> database_;
  std::optional<ChunkedSnapshot> snapshot_;
  /// What every position has besides the log's and the snapshot's.
  std::shared_ptr<const Json> frame_;
  RowChanges read_;

  /// Those at hand come first.
  std::deque<RowChange> queue_;
  int64_t first_ = 0;
  int64_t at_hand_ = 0;
  int64_t queued_bytes_ = 0;
  std::deque<Mark> marks_;

  bool is_replaying_ = false;
  bool has_caught_up_ = false;
  bool has_ended_ = false;
  bool is_idle_ = false;
  /// The position says more than how far the log has been read.
  bool is_news_ = false;
  /// For when the transactions before it have been handed over.
  Status failure_;
  Database::Backlog backlog_;
  absl::Time next_inspection_;
  absl::Time next_idle_commit_;
};

}  // namespace

Result<std::unique_ptr<Source>> MakeDatabaseSource(const DatabaseProduct& product,
                                                   const DeclaredTable& table,
                                                   const Properties& options) {
  ARROW_ASSIGN_OR_RAISE(DatabaseConfig config,
                        DatabaseConfig::Parse(options, product.default_port, product.has_schemas));
  ARROW_ASSIGN_OR_RAISE(RowDecoder decoder, RowDecoder::Make(table, config.database));
  return std::make_unique<DatabaseSource>(product, std::move(config), std::move(decoder));
}

}  // namespace cowl
