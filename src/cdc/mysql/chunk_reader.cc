#include "cdc/mysql/chunk_reader.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "cdc/mysql/server.h"

namespace cowl::mysql {
namespace {

const ColumnDefinition& KeyColumn(const TableDefinition& table, size_t part) {
  return *std::ranges::find(table.columns, table.key[part], &ColumnDefinition::name);
}

// These sort by their numbers.
bool IsNumbered(const ColumnDefinition& column) {
  return column.type == "enum" || column.type == "set" || column.type == "bit";
}

// A bound's values are in hexadecimal, of the column's own character set if it has one.
Result<std::string> LiteralOf(const ColumnDefinition& column, const std::string& hex) {
  std::string value;
  const bool is_number = IsNumbered(column) || column.type.ends_with("int") ||
                         column.type == "decimal" || column.type == "float" ||
                         column.type == "double";
  if (!absl::HexStringToBytes(hex, &value) ||
      (is_number && value.find_first_not_of("0123456789+-.e") != std::string::npos))
    return LostPosition("the stored bound of a snapshot does not suit `", column.name, "`");
  return is_number ? value : QuoteBytes(value, column.charset.empty() ? "utf8mb4" : column.charset);
}

// An index finds an ENUM's values only one by one.
std::string Beyond(const ColumnDefinition& column, bool is_above, const std::string& value) {
  const std::string name = QuoteName(column.name);
  size_t bound = 0;
  if (column.type != "enum" || !absl::SimpleAtoi(value, &bound))
    return absl::StrCat(name, column.type == "set" ? " + 0" : "", is_above ? " > " : " < ", value);
  std::vector<size_t> numbers;
  for (size_t number = 0; number <= column.labels.size(); ++number) {
    if (is_above ? number > bound : number < bound) numbers.push_back(number);
  }
  return numbers.empty() ? "FALSE" : absl::StrCat(name, " IN (", absl::StrJoin(numbers, ", "), ")");
}

// Spelled out, since the server does not use an index to compare rows.
Result<std::string> Compare(const TableDefinition& table, const ChunkBound& bound, bool is_lower) {
  if (bound.empty()) return "TRUE";
  if (bound.size() != table.key.size())
    return LostPosition("the stored bound of a snapshot does not suit the key");
  std::string condition;
  for (size_t part = bound.size(); part-- > 0;) {
    const ColumnDefinition& column = KeyColumn(table, part);
    ARROW_ASSIGN_OR_RAISE(const std::string value, LiteralOf(column, bound[part]));
    std::string rest;
    if (!condition.empty() || !is_lower)
      rest = absl::StrCat(" OR ", QuoteName(column.name), " = ", value);
    if (!condition.empty()) absl::StrAppend(&rest, " AND ", condition);
    condition = absl::StrCat("(", Beyond(column, is_lower, value), rest, ")");
  }
  return condition;
}

class RangeReader : public ChunkReader {
 public:
  RangeReader(std::unique_ptr<Connection> connection, SelectedTable table, LockWatcher& watcher)
      : connection_(std::move(connection)), table_(std::move(table)), watcher_(watcher) {}

  Result<ChunkBound> FindBound(const ChunkBound& after, int64_t rows) override {
    const TableDefinition& table = table_.definition;
    if (table.key.empty()) return ChunkBound();
    std::vector<std::string> values;
    std::vector<std::string> order;
    for (size_t part = 0; part < table.key.size(); ++part) {
      const ColumnDefinition& column = KeyColumn(table, part);
      order.push_back(QuoteName(column.name));
      values.push_back(absl::StrCat(
          "CAST(", IsNumbered(column) ? order.back() + " + 0" : SelectedAs(column, order.back()),
          " AS BINARY)"));
    }
    ARROW_ASSIGN_OR_RAISE(const std::string condition, Compare(table, after, /*is_lower=*/true));
    const std::string name = QuoteTable(table_.name);
    const std::string sql =
        absl::StrCat("SELECT ", absl::StrJoin(values, ", "), " FROM ", name, " WHERE ", condition,
                     " ORDER BY ", absl::StrJoin(order, ", "), " LIMIT 2 OFFSET ", rows - 1);
    ARROW_ASSIGN_OR_RAISE(auto found, Checked(watcher_.Query(*connection_, name, sql)));
    if (found.size() < 2) return ChunkBound();
    for (std::string& value : found[0]) value = absl::BytesToHexString(value);
    return found[0];
  }

  Status Read(const ChunkBound& after, const ChunkBound& last, const Take& take) override {
    const SelectedTable& table = table_;
    ARROW_ASSIGN_OR_RAISE(const std::string lower,
                          Compare(table.definition, after, /*is_lower=*/true));
    ARROW_ASSIGN_OR_RAISE(const std::string upper,
                          Compare(table.definition, last, /*is_lower=*/false));
    return Checked(ReadWhere(absl::StrCat(lower, " AND ", upper), take));
  }

  Status ReadWhere(const std::string& condition, const Take& take) {
    std::shared_ptr<RowBlock> block;
    const std::string name = QuoteTable(table_.name);
    ARROW_RETURN_NOT_OK(watcher_.Stream(
        *connection_, name,
        absl::StrCat("SELECT ", table_.list, " FROM ", name, " WHERE ", condition),
        [&](Connection::Cells cells) {
          if (!block) block = NewBlock(table_.selected);
          for (const std::string_view cell : cells)
            cell.data() == nullptr ? block->AddMissing(RowBlock::kNull) : block->Add(cell);
          return IsFull(*block) ? take(std::exchange(block, nullptr)) : Status::OK();
        }));
    return block ? take(std::move(block)) : Status::OK();
  }

  std::string TextOf(const std::string& value) const override {
    std::string text;
    return absl::HexStringToBytes(value, &text) ? text : "";
  }

  void Interrupt() override { connection_->Interrupt(); }

 private:
  // The check at the next start says what has become of the table or the column.
  template <typename Outcome>
  Outcome Checked(Outcome outcome) const {
    enum { kNoColumn = 1054, kNoTable = 1146 };
    if (connection_->error() != kNoColumn && connection_->error() != kNoTable) return outcome;
    return Unavailable("a table has changed during its snapshot");
  }

  const std::unique_ptr<Connection> connection_;
  const SelectedTable table_;
  LockWatcher& watcher_;
};

class SelectingReader : public TableReader {
 public:
  SelectingReader(const DatabaseLink& link, std::unique_ptr<Connection> connection,
                  SelectedTable table)
      : layout_(table.selected),
        watcher_(link.config, link.context),
        reader_(std::move(connection), std::move(table), watcher_) {}

  const RowLayout& layout() const override { return *layout_; }

  Status Read(const SourceColumn* column, std::span<const std::string> values,
              const ChunkReader::Take& take) override {
    if (column == nullptr) return reader_.ReadWhere("TRUE", take);
    const auto quote = [&](std::string* out, const std::string& value) {
      *out += arrow::is_integer(column->type->id()) ? absl::StrCat(NumberIn(value))
                                                    : QuoteBytes(value, "utf8mb4");
    };
    return reader_.ReadWhere(
        absl::StrCat(QuoteName(column->name), " IN (", absl::StrJoin(values, ", ", quote), ")"),
        take);
  }

 private:
  const LayoutPtr layout_;
  LockWatcher watcher_;
  RangeReader reader_;
};

}  // namespace

SelectedTable SelectTable(TableName name, TableDefinition definition,
                          const std::vector<std::string>& columns) {
  RowLayout layout{name.first, name.second, {}, definition.key};
  RowLayout selected = layout;
  std::vector<std::string> list;
  for (const ColumnDefinition& column : definition.columns) {
    layout.columns.push_back(SelectedColumn(column));
    if (!IsAmong(column.name, columns)) continue;
    selected.columns.push_back(layout.columns.back());
    list.push_back(SelectedAs(column, QuoteName(column.name)));
  }
  return {std::move(name), std::move(definition), std::make_shared<RowLayout>(std::move(layout)),
          absl::StrJoin(list, ", "), std::make_shared<RowLayout>(std::move(selected))};
}

Result<std::unique_ptr<ChunkReader>> OpenChunkReader(const DatabaseConfig& config,
                                                     SelectedTable table, LockWatcher& watcher) {
  ARROW_ASSIGN_OR_RAISE(auto connection, Connection::Open(config, nullptr, absl::Minutes(30)));
  ARROW_RETURN_NOT_OK(
      connection->Query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"));
  return std::make_unique<RangeReader>(std::move(connection), std::move(table), watcher);
}

Result<std::unique_ptr<TableReader>> OpenTableReader(const DatabaseLink& link,
                                                     const SourceName& table,
                                                     const std::vector<std::string>& columns) {
  ARROW_ASSIGN_OR_RAISE(const auto server,
                        Server::Open(link.config, link.is_stopping, link.context));
  const std::string name = QuoteTable(table);
  ARROW_RETURN_NOT_OK(server->connection().Query(absl::StrCat("SELECT 1 FROM ", name, " LIMIT 0")));
  ARROW_ASSIGN_OR_RAISE(TableDefinition definition, server->Define(table));
  ARROW_ASSIGN_OR_RAISE(auto connection,
                        Connection::Open(link.config, link.is_stopping, absl::Minutes(30)));
  return std::make_unique<SelectingReader>(link, std::move(connection),
                                           SelectTable(table, std::move(definition), columns));
}

}  // namespace cowl::mysql
