#include "cdc/mysql/binlog_reader.h"

#include <absl/strings/str_cat.h>

namespace cowl::mysql {

Result<BinlogPosition> BinlogPosition::Of(const LogPosition& stored) {
  BinlogPosition position{stored.server,
                          {stored.file, static_cast<int64_t>(stored.offset)},
                          std::nullopt,
                          SchemaHistory(stored.definitions),
                          stored.file_time};
  if (stored.gtids) ARROW_RETURN_NOT_OK(GtidSet::Parse(*stored.gtids).Value(&position.gtids));
  return position;
}

LogPosition BinlogPosition::With(const SchemaHistory& definitions) const {
  return {.server = server_uuid,
          .offset = static_cast<uint64_t>(place.offset),
          .file = place.file,
          .gtids = gtids ? std::optional(gtids->ToText()) : std::nullopt,
          .definitions = definitions.ToJson(),
          .file_time = file_time};
}

Result<LogStep> BinlogReader::Read(RowChanges& changes, UnloggedChanges& unlogged_changes) {
  unlogged_changes_ = &unlogged_changes;
  std::optional<Event> event;
  if (committing_) {
    ARROW_ASSIGN_OR_RAISE(event, committing_->Next());
  } else {
    ARROW_ASSIGN_OR_RAISE(event, dump_->Next());
  }
  if (!event) EndTransaction();
  const Status status = !event ? Status::OK() : preparing_ ? Hold(*event) : Apply(*event, changes);
  if (!status.ok()) return At(status, "before ", place().ToText());
  // Without GTIDs the server cannot start past 4 GB, where a file ends anyway.
  const bool is_between = !start_ && (position_.gtids || place().offset <= UINT32_MAX);
  if (is_between) {
    position_.place = place();
    position_.file_time = file_time_.first == place().file ? file_time_.second : 0;
  }
  return LogStep{is_between};
}

void BinlogReader::Adopt(const TableName& name, const TableDefinition* table) {
  tables_.Set(name, table != nullptr ? std::optional(*table) : std::nullopt);
  position_.tables = tables_;
  mapped_.clear();
}

void BinlogReader::Miss(const TableName& name, const std::string& cause) {
  unlogged_changes_->emplace_back(
      name, UnloggedChange{.missed = absl::StrCat("before ", place().ToText(), ": ", cause)});
}

void BinlogReader::EndTransaction() {
  constexpr size_t kMostMapped = 10'000;
  if (mapped_.size() > kMostMapped) mapped_.clear();
  if (start_ && start_->gtid && position_.gtids) position_.gtids->Add(*start_->gtid);
  position_.tables = tables_;
  start_.reset();
  committing_.reset();
  savepoints_.clear();
  has_begun_ = false;
  row_events_ = 0;
}

Status BinlogReader::Hold(const Event& event) {
  if (!preparing_ || event.type == Event::kHeartbeat) return Status::OK();
  if (event.type != Event::kXaPrepare) return prepared_.at(*preparing_).Add(event);
  const std::string id = *std::exchange(preparing_, std::nullopt);
  if (event.body.starts_with('\1')) {  // It commits in one phase.
    committing_ = std::move(prepared_.extract(id).mapped());
  } else {
    EndTransaction();
  }
  return Status::OK();
}

Status BinlogReader::BeginTransaction(const Event& event) {
  if (start_) return Status::IOError("a transaction begins before the last one has ended");
  ARROW_ASSIGN_OR_RAISE(const TransactionStart start, TransactionStart::Parse(event));
  start_ = start;
  if (!start.gtid) position_.gtids.reset();
  has_begun_ = start.has_begun;
  if (start.xa_id) BeginPreparing(*start.xa_id);
  return Status::OK();
}

void BinlogReader::BeginPreparing(const std::string& id) {
  has_begun_ = true;
  preparing_ = id;
  prepared_.insert_or_assign(id, HeldEvents(context_.spill_dir));
}

Status BinlogReader::Apply(const Event& event, RowChanges& changes) {
  using enum Event::Type;
  if (event.begins_transaction()) return BeginTransaction(event);
  const bool is_content = event.has_rows() || event.type == kTableMap || event.type == kQuery ||
                          event.type == kExecuteLoad || event.type == kXid;
  if (is_content && !start_)
    return Status::IOError("the job's position is within a transaction; start it where one begins");
  if (event.has_rows()) return AddRows(event, changes);
  switch (event.type) {
    case kTableMap:
      return MapTable(event);
    case kQuery:
    case kExecuteLoad:
      return ApplyQuery(event, changes);
    case kXid:
      EndTransaction();
      return Status::OK();
    case kFormat:
      file_time_ = {place().file, event.seconds};
      return Status::OK();
    case kPreviousGtids:
      if (position_.gtids || !server_.has_gtids()) return Status::OK();
      return AdoptGtids(event);
    case kIncident:
      return LostPosition("the server reports that it could not log some changes");
    default:
      break;
  }
  constexpr std::array kHarmless = {kStop,         kRotate,         kIntVariable,
                                    kAppendBlock,  kDeleteFile,     kRandomSeed,
                                    kUserVariable, kBeginLoad,      kHeartbeat,
                                    kIgnorable,    kRowsQuery,      kTransactionContext,
                                    kViewChange,   kAnnotateRows,   kCheckpoint,
                                    kGtidList,     kStartEncryption};
  if (event.is_ignorable || std::ranges::count(kHarmless, event.type) > 0) return Status::OK();
  return Status::NotImplemented("an event of type ", int{event.type},
                                " is not understood; a later Cowl may read it");
}

// A file's head lacks the transactions that came with a backup.
Status BinlogReader::AdoptGtids(const Event& event) {
  ARROW_ASSIGN_OR_RAISE(const GtidSet earlier, GtidSet::Decode(event.body));
  ARROW_ASSIGN_OR_RAISE(position_.gtids,
                        GtidSet::Parse(earlier.ToText() + "," + server_.Variable("gtid_purged")));
  return Status::OK();
}

Result<LayoutPtr> BinlogReader::LayoutOf(const TableName& name,
                                         const std::vector<MappedColumn>& columns) {
  const TableDefinition* table = tables_.Find(name);
  if (table == nullptr) return Status::IOError("it has been altered or dropped since");
  // MariaDB logs a hidden column for each unique key that it keeps as a hash.
  const auto is_hash = [](const MappedColumn& column) {
    return column.type == MappedColumn::kLongLong;
  };
  const bool has_hashes =
      server_.is_mariadb() &&
      std::ranges::all_of(columns | std::views::drop(table->columns.size()), is_hash);
  if (table->columns.size() > columns.size() ||
      (table->columns.size() < columns.size() && !has_hashes))
    return Status::IOError("it should have ", table->columns.size(), ", and is logged with ",
                           columns.size());
  RowLayout layout{name.first, name.second};
  for (size_t i = 0; i < table->columns.size(); ++i) {
    ARROW_ASSIGN_OR_RAISE(
        layout.columns.emplace_back(),
        LoggedColumn(table->columns[i], columns[i], server_.charsets(), server_.IsMysql5()));
  }
  // They have no name.
  layout.columns.resize(columns.size(), {.type = arrow::int64()});
  return std::make_shared<const RowLayout>(std::move(layout));
}

Status BinlogReader::MapTable(const Event& event) {
  const uint64_t id = TableMap::IdOf(event);
  if (const auto found = mapped_.find(id);
      found != mapped_.end() && found->second.body == event.body)
    return Status::OK();
  MappedTable mapped{std::string(event.body)};
  ARROW_ASSIGN_OR_RAISE(const TableName given, TableMap::NameOf(event));
  if (const TableName name = server_.Folded(given); server_.Captures(name)) {
    ARROW_ASSIGN_OR_RAISE(mapped.columns, TableMap::ColumnsOf(event, server_.is_mariadb()));
    Result<LayoutPtr> layout = LayoutOf(name, mapped.columns);
    if (!layout.ok()) {
      tables_.Forget(name);
      ARROW_RETURN_NOT_OK(tables_.Learn(server_, place()));
      layout = LayoutOf(name, mapped.columns);
    }
    if (!layout.ok())
      mapped.unknown = {
          name, absl::StrCat("the columns that ", Dotted(name), " had here are not known, as ",
                             layout.status().message())};
    mapped.layout = layout.ok() ? *layout : nullptr;
  }

  mapped_[id] = std::move(mapped);
  return Status::OK();
}

Status BinlogReader::AddRows(const Event& event, RowChanges& changes) {
  const auto found = mapped_.find(TableMap::IdOf(event));
  if (found == mapped_.end())
    return Status::IOError("an event has rows of a table that has not been named");
  const MappedTable& table = found->second;
  if (table.unknown) Miss(table.unknown->first, table.unknown->second);
  if (!table.layout) return Status::OK();
  if (event.type == Event::kPartialUpdate) {
    Miss(table.layout->source(),
         table.layout->Name() +
             " has a partial JSON update; keep binlog_row_value_options='' in every session");
    return Status::OK();
  }
  ++row_events_;
  return ReadRows(
      event, table.columns,
      std::make_shared<RowBlock>(RowBlock{table.layout, "before " + place().ToText(),
                                          start_.value_or(TransactionStart()).commit_time_ms}),
      changes);
}

Status BinlogReader::ApplyQuery(const Event& event, RowChanges& changes) {
  using enum Statement::Kind;
  ARROW_ASSIGN_OR_RAISE(const Query query, Query::Parse(event));
  ARROW_ASSIGN_OR_RAISE(Statement statement, query.Read(server_.charsets(), server_.is_mariadb()));
  for (TableName& name : statement.tables) name = server_.Folded(name);
  switch (statement.kind) {
    case kBegin:
      has_begun_ = true;
      break;
    case kSavepoint:
      savepoints_[statement.id] = row_events_;
      break;
    case kRollback:
    case kRollbackToSavepoint:
      if (row_events_ > (statement.kind == kRollback ? 0 : savepoints_[statement.id]))
        return AsLostPosition(Status::NotImplemented(
            "a transaction was logged with rows that it then rolled back, as happens when it also "
            "makes a temporary table; keep binlog_format=ROW in every session"));
      has_begun_ = statement.kind != kRollback;
      break;
    case kCommit:
      has_begun_ = false;
      break;
    case kXaStart:
      BeginPreparing(statement.id);
      break;
    case kXaCommit:
      has_begun_ = true;
      if (prepared_.contains(statement.id)) {
        committing_ = std::move(prepared_.extract(statement.id).mapped());
      } else {
        ARROW_ASSIGN_OR_RAISE(committing_,
                              FindPrepared(server_, statement.id, place(), context_.spill_dir));
      }
      break;
    case kXaRollback:
      prepared_.erase(statement.id);
      break;
    case kChangesRows:
      for (const TableName& name : statement.tables) {
        if (!server_.Captures(name)) continue;
        Miss(name, "a change of " + Dotted(name) +
                       " was logged as a statement; keep binlog_format=ROW in every session");
      }
      context_.Notice(
          "some session logs its changes of other tables as statements; what their triggers, views "
          "or functions change is not seen");
      break;
    case kOther:
    case kXaEnd:
      break;
    default:
      ARROW_RETURN_NOT_OK(ApplyDdl(statement, changes));
  }
  if (!has_begun_) EndTransaction();
  return Status::OK();
}

void BinlogReader::Announce(RowChange::Kind kind, const TableName& name, RowChanges& changes) {
  const TableDefinition* table = tables_.Find(name);
  if (!server_.Captures(name) || (kind == RowChange::kLayout && table == nullptr)) return;
  RowLayout layout{name.first, name.second};
  if (table != nullptr)
    std::ranges::transform(table->columns, std::back_inserter(layout.columns), SelectedColumn);
  changes.push_back(
      {.block = std::make_shared<RowBlock>(
           RowBlock{std::make_shared<RowLayout>(std::move(layout)), "before " + place().ToText()}),
       .kind = kind});
}

UnloggedChange BinlogReader::EffectOf(const Statement& statement, const TableName& name,
                                      const SchemaHistory& before) const {
  using enum Statement::Kind;

  // Nothing says that a table which takes another's name, or its partition, has the same rows.
  const bool swaps =
      statement.kind == kRename || (statement.kind == kAlter && statement.tables.size() > 1);
  UnloggedChange unlogged{.is_altered = true,
                          .lost_rows = swaps || statement.hides_rows || statement.kind == kDrop,
                          .gained_rows = swaps,
                          .origin = "before " + place().ToText(),
                          .changes_keys = statement.changes_foreign_keys};
  const TableDefinition* old = before.Find(name);
  const TableDefinition* now = tables_.Find(name);
  unlogged.is_doubtful = statement.may_change_rows || statement.drops_primary_key ||
                         (statement.drops_index && (old == nullptr || old->lacks_primary_key)) ||
                         (statement.changes_foreign_keys && !server_.LogsCascades());
  if (statement.kind == kAlter && TableDefinition::ChangesColumns(statement)) {
    unlogged.gained_rows |= old == nullptr || now == nullptr;
    if (old != nullptr && now != nullptr) now->AddEffects(statement, *old, unlogged);
  }
  return unlogged;
}

Status BinlogReader::ApplyDdl(const Statement& statement, RowChanges& changes) {
  using enum Statement::Kind;
  const SchemaHistory before = tables_;
  if (statement.kind == kDropDatabase) {
    for (const TableName& name : before.NamesIn(statement.tables[0].first)) {
      if (server_.Captures(name))
        unlogged_changes_->emplace_back(
            name, UnloggedChange{.lost_rows = true, .origin = "before " + place().ToText()});
    }
  }
  ARROW_RETURN_NOT_OK(tables_.Follow(statement, server_, place()));
  mapped_.clear();
  // A name that is given up and taken in one statement is a swap.
  std::map<TableName, int> gained;
  const bool renames = statement.kind == kRename || statement.renames;
  for (size_t i = 0; renames && i < statement.tables.size(); ++i)
    gained[statement.tables[i]] += i % 2 == 0 ? -1 : 1;
  for (const TableName& name : statement.tables) {
    Announce(statement.kind == kTruncate ? RowChange::kTruncate : RowChange::kLayout, name,
             changes);
    // DROP TABLE IF EXISTS is logged even if it does not.
    const bool is_moot = statement.kind == kDrop && before.Find(name) == nullptr;
    if (!server_.Captures(name) || is_moot) continue;
    UnloggedChange change = EffectOf(statement, name, before);
    if (renames && gained[name] == 0) change.cause = UnloggedChange::kSwap;
    unlogged_changes_->emplace_back(name, std::move(change));
  }
  return Status::OK();
}

}  // namespace cowl::mysql
