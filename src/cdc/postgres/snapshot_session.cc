#include "cdc/postgres/snapshot_session.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

namespace cowl::postgres {
namespace {

std::string ListOf(const std::vector<std::string>& items, std::string (*quote)(std::string_view)) {
  return absl::StrJoin(items, ", ",
                       [&](std::string* out, const std::string& item) { *out += quote(item); });
}

std::string Compare(const std::vector<std::string>& key, const char* relation,
                    const ChunkBound& bound) {
  return bound.empty() ? "true"
                       : absl::StrCat("(", ListOf(key, QuoteName), ") ", relation, " (",
                                      ListOf(bound, QuoteText), ")");
}

// COPY's text: cells between tabs, with backslashes before what would be mistaken.
void AddCopiedCell(std::string_view cell, RowBlock& block) {
  if (cell == "\\N") return block.AddMissing(RowBlock::kNull);
  if (!absl::StrContains(cell, '\\')) return block.Add(cell);
  std::string text;
  for (size_t at = 0; at < cell.size(); ++at) {
    const size_t letter = cell[at] == '\\' && at + 1 < cell.size()
                              ? std::string_view("bfnrtv").find(cell[++at])
                              : std::string_view::npos;
    text += letter == std::string_view::npos ? cell[at] : "\b\f\n\r\t\v"[letter];
  }
  block.Add(text);
}

void AddCopiedRow(std::string_view line, RowBlock& block) {
  for (size_t left = block.layout->columns.size(); left > 0; --left) {
    const std::string_view cell = line.substr(0, line.find('\t'));
    AddCopiedCell(cell, block);
    line.remove_prefix(std::min(cell.size() + 1, line.size()));
  }
}

// The catalog's tables show the snapshot's state, and its functions the present one. A rewritten
// table would look empty, and a name may have passed to another table or column.
std::string CheckUnchanged(const CatalogTable& table) {
  const std::string leaves = absl::StrCat("'{", absl::StrJoin(table.leaves, ","), "}'::oid[]");
  std::string sql = absl::StrCat(
      "SELECT 1 WHERE ", QuoteText(table.QuotedName()), "::regclass::oid <> ", table.oid,
      " UNION ALL SELECT 1 FROM pg_class WHERE relfilenode IS DISTINCT FROM "
      "pg_relation_filenode(oid) AND oid = ANY (",
      leaves,
      ") UNION ALL SELECT 1 FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped AND attname IS "
      "DISTINCT FROM (pg_identify_object_as_address('pg_class'::regclass, attrelid, "
      "attnum)).object_names[3] AND attrelid = ",
      table.oid);
  if (table.is_partitioned)
    absl::StrAppend(&sql, " UNION ALL SELECT 1 WHERE NOT ", leaves,
                    " <@ ARRAY(SELECT relid::oid FROM pg_partition_tree(", table.oid, "))");
  return sql;
}

}  // namespace

Result<std::unique_ptr<SnapshotSession>> SnapshotSession::Open(
    const DatabaseConfig& config, std::function<bool()> is_stopping, const std::string& snapshot,
    const CatalogTable& table, const std::vector<std::string>& columns, LockWatcher& watcher) {
  auto self = std::make_unique<SnapshotSession>();
  self->chunk_rows_ = config.chunk_rows;
  RowLayout layout = *table.layout;
  std::erase_if(layout.columns,
                [&](const SourceColumn& column) { return !IsAmong(column.name, columns); });
  const std::string list = absl::StrJoin(
      layout.columns, ", ",
      [](std::string* out, const SourceColumn& column) { *out += QuoteName(column.name); });
  self->selection_ = {table.OwnRows(), std::make_shared<RowLayout>(std::move(layout)), list,
                      CheckUnchanged(table)};
  ARROW_ASSIGN_OR_RAISE(self->connection_, Connection::Open(config, std::move(is_stopping)));
  ARROW_RETURN_NOT_OK(watcher.Watch(*self->connection_));
  if (snapshot.empty()) {
    self->begin_ = "BEGIN READ ONLY; SET LOCAL lock_timeout = '10s'; ";
    self->end_ = "ROLLBACK";
    return self;
  }
  const Status began =
      self->connection_
          ->Query(absl::StrCat(
              "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT ",
              QuoteText(snapshot), "; SET lock_timeout = '10s'; SAVEPOINT unlocked"))
          .status();
  // The session that held the snapshot has ended, perhaps to give way.
  if (!began.ok() && !began.IsCancelled()) return Unavailable(began.message());
  ARROW_RETURN_NOT_OK(began);
  return self;
}

Status SnapshotSession::WhileLocked(const std::function<Status()>& read) {
  constexpr std::array kUndefinedTableOrSchema = {"42P01", "3F000"};
  // Unlike LOCK, a query takes the lock for a user who may read only some of the columns.
  const Result<Connection::Rows> changes = connection_->Query(
      absl::StrCat(begin_, "SELECT FROM ", selection_.rows, " LIMIT 0; ", selection_.check));
  if (changes.ok() ? !changes->empty()
                   : std::ranges::count(kUndefinedTableOrSchema, connection_->error()) > 0) {
    ARROW_RETURN_NOT_OK(connection_->Query(end_));
    return Unavailable(selection_.layout->Name() + " was altered or rewritten during its snapshot");
  }
  ARROW_RETURN_NOT_OK(changes);
  ARROW_RETURN_NOT_OK(read());
  return connection_->Query(end_).status();
}

Result<ChunkBound> SnapshotSession::FindBound(const ChunkBound& after, int64_t rows) {
  const std::vector<std::string>& key = selection_.layout->key;
  if (key.empty()) return ChunkBound();
  const std::string list = ListOf(key, QuoteName);
  const std::string sql =
      absl::StrCat("SELECT ", list, " FROM ", selection_.rows, " WHERE ", Compare(key, ">", after),
                   " ORDER BY ", list, " LIMIT 2 OFFSET ", rows - 1);
  Connection::Rows found;
  ARROW_RETURN_NOT_OK(
      WhileLocked([&] { return connection_->Query(sql, absl::InfiniteDuration()).Value(&found); }));
  return found.size() < 2 ? ChunkBound() : found[0];
}

Status SnapshotSession::Copy(const std::string& condition, const Take& take) {
  std::shared_ptr<RowBlock> block;
  ARROW_RETURN_NOT_OK(WhileLocked([&]() -> Status {
    ARROW_RETURN_NOT_OK(
        connection_->Query(absl::StrCat("COPY (SELECT ", selection_.list, " FROM ", selection_.rows,
                                        " WHERE ", condition, ") TO STDOUT"),
                           absl::InfiniteDuration()));
    while (true) {
      ARROW_ASSIGN_OR_RAISE(const auto next, connection_->ReadCopy(50));
      if (!next) return Status::OK();
      if (next->empty()) continue;
      if (!block) block = NewBlock(selection_.layout);
      AddCopiedRow(next->substr(0, next->size() - 1), *block);
      if (IsFull(*block)) ARROW_RETURN_NOT_OK(take(std::exchange(block, nullptr)));
    }
  }));
  return block ? take(std::move(block)) : Status::OK();
}

Status SnapshotSession::Read(const ChunkBound& after, const ChunkBound& last, const Take& take) {
  const std::vector<std::string>& key = selection_.layout->key;
  std::string condition = Compare(key, ">", after) + " AND " + Compare(key, "<=", last);
  // Before version 18 a scan goes on to the end of its bound's first column.
  if (last.size() > 1)
    absl::StrAppend(&condition, " ORDER BY ", ListOf(key, QuoteName), " LIMIT ", chunk_rows_);
  return Copy(condition, take);
}

Status SnapshotSession::FillOmitted(RowChange& change) {
  const auto block = std::make_shared<RowBlock>(*change.block);
  const RowLayout& layout = *block->layout;
  const auto place_of = [&](const std::string& name) {
    return static_cast<int>(std::ranges::find(layout.columns, name, &SourceColumn::name) -
                            layout.columns.begin());
  };
  ChunkBound key;
  for (const std::string& name : layout.key)
    key.emplace_back(block->BytesAt(block->At(change.after, place_of(name))));
  const int32_t row = std::exchange(change.after, -1);
  const bool is_update = std::exchange(change.is_update, false);
  return Copy(Compare(layout.key, "=", key), [&](const std::shared_ptr<RowBlock>& seen) {
    for (int i = 0; i < seen->layout->columns.size(); ++i) {
      const int place = place_of(seen->layout->columns[i].name);
      if (place == layout.columns.size() || block->At(row, place).size != RowBlock::kOmitted)
        continue;
      block->places[row * layout.columns.size() + place] = {
          static_cast<uint32_t>(block->bytes.size()), seen->At(0, i).size};
      block->bytes += seen->BytesAt(seen->At(0, i));
    }
    change = {.block = block, .before = change.before, .after = row, .is_update = is_update};
    return Status::OK();
  });
}

}  // namespace cowl::postgres
