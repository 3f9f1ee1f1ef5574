#include "cdc/postgres/table_reader.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "cdc/postgres/snapshot_session.h"

namespace cowl::postgres {
namespace {

// Flink passes a name as it is written, so the server folds it unless it is quoted.
Result<CatalogTable> FindReadTable(const DatabaseLink& link, const SourceName& name,
                                   const std::vector<std::string>& columns) {
  ARROW_ASSIGN_OR_RAISE(const auto connection, Connection::Open(link.config, link.is_stopping));
  const std::string dot = name.first.empty() ? "" : ".";
  const std::string quoted =
      (dot.empty() ? "" : QuoteName(name.first)) + dot + QuoteName(name.second);
  const std::string plain = name.first + dot + name.second;
  ARROW_ASSIGN_OR_RAISE(
      const auto rows,
      connection->Query(absl::StrCat(
          "SELECT c.oid, nspname, relname, attname, atttypid, atttypmod FROM pg_class c JOIN "
          "pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid WHERE "
          "attnum > 0 AND NOT attisdropped AND c.oid = coalesce(to_regclass(",
          QuoteText(quoted), "), to_regclass(", QuoteText(plain), ")) ORDER BY attnum")));
  if (rows.empty())
    return Status::IOError(link.config.Address(), " has no table ", plain, "; check its name");
  // Like a partitioned table, it is read with all that is under it.
  CatalogTable table{static_cast<Oid>(NumberIn(rows[0][0])), rows[0][1], rows[0][2], true};
  RowLayout layout{table.schema, table.name};
  Catalog catalog(link.config, *connection);
  for (const auto& row : rows) {
    if (!IsAmong(row[3], columns)) continue;
    ARROW_ASSIGN_OR_RAISE(const ColumnType type,
                          catalog.TypeOf(NumberIn(row[4]), NumberIn(row[5])));
    layout.columns.push_back(ColumnOf(row[3], type));
  }
  table.layout = std::make_shared<RowLayout>(std::move(layout));
  return table;
}

struct CopyingReader : TableReader {
  CopyingReader(const DatabaseLink& link, LayoutPtr given)
      : columns(std::move(given)), watcher(link.config, link.context) {}

  const RowLayout& layout() const override { return *columns; }

  Status Read(const SourceColumn* column, std::span<const std::string> values,
              const ChunkReader::Take& take) override {
    if (column == nullptr) return session->Copy("true", take);
    const bool is_number = arrow::is_integer(column->type->id());
    // A text that is no UUID, say, must only match nothing.
    const bool is_plain = is_number || column->type_name.starts_with("character");
    const auto quote = [&](std::string* out, const std::string& value) {
      *out +=
          is_number ? absl::StrCat(NumberIn(value)) : QuoteText(value.substr(0, value.find('\0')));
    };
    return session->Copy(absl::StrCat(QuoteName(column->name), is_plain ? "" : "::text", " IN (",
                                      absl::StrJoin(values, ", ", quote), ")"),
                         take);
  }

  const LayoutPtr columns;
  LockWatcher watcher;
  std::unique_ptr<SnapshotSession> session;
};

}  // namespace

Result<std::unique_ptr<TableReader>> OpenTableReader(const DatabaseLink& link,
                                                     const SourceName& table,
                                                     const std::vector<std::string>& columns) {
  ARROW_ASSIGN_OR_RAISE(const CatalogTable found, FindReadTable(link, table, columns));
  auto reader = std::make_unique<CopyingReader>(link, found.layout);
  ARROW_ASSIGN_OR_RAISE(reader->session,
                        SnapshotSession::Open(link.config, link.is_stopping, /*snapshot=*/"", found,
                                              columns, reader->watcher));
  return reader;
}

}  // namespace cowl::postgres
