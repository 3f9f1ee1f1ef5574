// The binlog's and pgoutput's decoders, down to the values, and the reader of MySQL's DDL.
#include <absl/strings/str_split.h>
#include <arrow/api.h>
#include <arrow/util/compression.h>

#include "cdc/mysql/events.h"
#include "cdc/postgres/pgoutput.h"
#include "cdc/value_column.h"
#include "fuzz/targets.h"

namespace cowl::testing {
namespace {

using namespace std::string_literals;

// As text, and in the type that holds it.
bool DecodeCell(const SourceColumn& source, std::string_view cell) {
  bool is_accepted = true;
  for (const TypePtr& type :
       {arrow::utf8(),
        source.type->id() == arrow::Type::DECIMAL256 ? arrow::decimal128(9, 2) : source.type}) {
    const auto builder = *arrow::MakeBuilder(type);
    ValueRules rules{absl::FixedTimeZone(3600)};
    ValueColumn column(*builder, rules);
    const Status status =
        source.read ? source.read(source, cell, column) : column.AppendText(*source.type, cell);
    if (status.ok() && builder->length() != 1) std::abort();
    is_accepted &= status.ok();
  }
  return is_accepted;
}

bool DecodeCells(const RowChanges& changes) {
  bool is_accepted = true;
  for (const RowChange& change : changes) {
    const RowBlock& block = *change.block;
    for (const int32_t row : {change.before, change.after}) {
      for (int i = 0; row >= 0 && i < block.layout->columns.size(); ++i)
        is_accepted &= block.At(row, i).size < 0 ||
                       DecodeCell(block.layout->columns[i], block.BytesAt(block.At(row, i)));
    }
  }
  return is_accepted;
}

std::string Framed(const std::vector<std::string>& messages) {
  std::string bytes;
  for (const std::string& message : messages) PutSized(bytes, message);
  return bytes;
}

// Given its type and its body.
std::string BinlogEvent(std::string_view message) {
  std::string bytes = "\0\0\0\0"s + std::string(message.substr(0, 1)) + "\0\0\0\0"s;
  PutLittleEndian<uint32_t>(bytes, 18 + message.size());
  return bytes + std::string(6, '\0') +
         std::string(message.substr(std::min<size_t>(1, message.size())));
}

class BinlogRun {
 public:
  bool Read(const mysql::Event& event) {
    using namespace mysql;
    if (event.begins_transaction()) return TransactionStart::Parse(event).ok();
    if (event.type == Event::kPreviousGtids) return GtidSet::Decode(event.body).ok();
    if (event.type == Event::kQuery || event.type == Event::kExecuteLoad) {
      const auto query = Query::Parse(event);
      return query.ok() && query->Read(charsets_).ok();
    }
    if (event.type == Event::kTableMap) return Map(event);
    RowChanges changes;
    return !event.has_rows() ||
           (layout_ &&
            ReadRows(event, columns_, std::make_shared<RowBlock>(RowBlock{layout_}), changes)
                .ok() &&
            DecodeCells(changes));
  }

 private:
  // Each column gets the first definition that suits it.
  bool Map(const mysql::Event& event) {
    layout_ = nullptr;
    if (!mysql::TableMap::NameOf(event).ok() ||
        !mysql::TableMap::ColumnsOf(event).Value(&columns_).ok())
      return false;
    RowLayout layout;
    for (const mysql::MappedColumn& mapped : columns_) {
      for (const std::string_view type : absl::StrSplit(
               "tinyint smallint mediumint int bigint float double decimal bit year date time "
               "datetime timestamp char varchar text enum set json geometry vector",
               ' ')) {
        const bool is_text = type.ends_with("char") || type == "text";
        const auto column = LoggedColumn({"c",
                                          std::string(type),
                                          mapped.is_unsigned == true,
                                          9,
                                          2,
                                          is_text ? "gb18030" : "",
                                          {"a", "b"}},
                                         mapped, charsets_, /*is_mysql_5=*/false);
        if (!column.ok()) continue;
        layout.columns.push_back(*column);
        break;
      }
    }
    if (layout.columns.size() == columns_.size()) layout_ = std::make_shared<RowLayout>(layout);
    return layout_ != nullptr;
  }

  mysql::Charsets charsets_{[](const std::string&, std::string_view) { return "?"s; },
                            {{1, "binary"}, {2, "utf16"}, {3, "ujis"}, {4, "sjis"}}};
  std::vector<mysql::MappedColumn> columns_;
  LayoutPtr layout_;
};

bool RunBinlog(std::string_view input) {
  mysql::EventSplitter splitter;
  BinlogRun run;
  std::string bytes = BinlogEvent("\x0F" + std::string(9, '\0'));  // It turns checksums off.
  for (ByteReader in(input); in.ok(); bytes = BinlogEvent(in.Take(in.Zigzag()))) {
    splitter.Offer(bytes);
    for (int count = 0; count < 1000; ++count) {
      const auto event = splitter.Next();
      if (!event.ok() || (*event && !run.Read(**event))) return false;
      if (!*event) break;
      if (count == 999) return false;
    }
    if (in.remaining() == 0) return true;
  }
  return false;
}

std::vector<std::string> BinlogSeeds() {
  const std::string id = "\1\0\0\0\0\0\0\0"s;
  // An int, a varchar, a decimal, a datetime, a time, a set and JSON.
  const std::string map =
      "\x13" + id +
      "\1d\0\1t\0\7\x03\x0F\xF6\x12\x13\xFE\xF5\x09\x10\0\5\2\3\1\xF8\1\4\x7F\1\1\0\2\1\2"s;
  const std::string json = "\0\1\0\x1C\0\x0B\0\1\0\2\x0C\0k\1\0\x0F\0\x0B\7\0\0\0\0\0\0\0\xF0\x3F"s;
  const std::string row =
      "\0\7\0\0\0\2\0a\x80\1\2\x99\xB2\x7E\x97\x80\0\0\x80\x10\0\0\3\x1C\0\0\0"s + json;
  const std::string rows = "\x1F" + id + "\2\0\7\x7F\x7F"s + row + row;
  const std::string inner = BinlogEvent(map) + BinlogEvent(rows);
  std::string packed(1000, '\0');
  packed.resize(*(*arrow::util::Codec::Create(arrow::Compression::ZSTD))
                     ->Compress(std::ssize(inner), reinterpret_cast<const uint8_t*>(inner.data()),
                                std::ssize(packed), reinterpret_cast<uint8_t*>(packed.data())));
  const std::string uuid(16, 'b');
  return {Framed({"\x21\0"s + uuid + id, "\2" + id + "\1\0\0\7\0\4\3\0\3\0\3\0d\0DROP TABLE t"s,
                  map, rows}),
          Framed({"\x28\2\1\0\0"s + packed, "\x2A\2\2\0\0\0\2"s + uuid + "\4\4\6\2t",
                  "\x23" + mysql::GtidSet::Parse("24da167a-0c0c-11e8-8442-00059a3c7b00:1-3:t:5")
                               ->Encode()})};
}

bool RunDdl(std::string_view input) {
  using namespace mysql;
  Result<TableDefinition> table = Status::Invalid("there is none");
  for (const std::string_view sql : absl::StrSplit(input, ';')) {
    const Statement statement =
        Statement::Read(sql, "d", {sql.size() % 2 == 0, sql.size() % 3 == 0});
    if (statement.kind == Statement::kCreate) table = TableDefinition::Create(statement, "latin1");
    if (!table.ok() || (statement.kind == Statement::kAlter && !table->Alter(statement).ok()))
      return false;
    if (TableDefinition::FromJson(table->ToJson()).columns != table->columns) std::abort();
    for (const ColumnDefinition& column : table->columns) SelectedColumn(column);
  }
  return true;
}

bool RunPgOutput(std::string_view input) {
  using namespace postgres;
  const auto lay_out = [](const Relation& relation) -> Result<LayoutPtr> {
    RowLayout layout;
    for (const auto& column : relation.columns)
      layout.columns.push_back(
          ColumnOf(column.name, {column.type, column.modifier, column.is_identity ? '\0' : ','}));
    return std::make_shared<const RowLayout>(layout);
  };
  PgOutput decoder({lay_out, [](const auto&, const auto&, RowChanges&) {}}, 0);
  RowChanges changes;
  for (ByteReader in(input); in.remaining() > 0;) {
    if (!decoder.Read(in.Take(in.Zigzag()), changes).ok()) return false;
  }
  return DecodeCells(changes);
}

std::string PgOutputSeed() {
  std::string relation = "R\0\0\0\1s\0t\0d\0\5"s;
  std::string tuple = "\0\5"s;
  for (const auto& [type, is_key, text] : {std::tuple(23U, '\1', "-7"s),
                                           {1700, '\1', "1.50"},
                                           {1184, '\1', "0044-03-15 09:30:00.5+00 BC"},
                                           {17, '\0', R"({"\\x00",NULL})"},
                                           {1083, '\0', "[0:0]={09:30:00}"}}) {
    relation += is_key + "c\0"s;
    PutBigEndian(relation, type);
    PutBigEndian<int32_t>(relation, -1);
    tuple += 't';
    PutBigEndian<int32_t>(tuple, text.size());
    tuple += text;
  }
  const std::string oid = "\0\0\0\1"s;
  return Framed({"B" + std::string(20, '\1'), relation, "I" + oid + "N" + tuple,
                 "U" + oid + "O" + tuple + "N\0\5uunnu"s, "D" + oid + "K" + tuple,
                 "T" + oid + '\0' + oid, "C" + std::string(25, '\2')});
}

}  // namespace

std::map<std::string, FuzzTarget> DatabaseFuzzTargets() {
  return {
      {"binlog", {RunBinlog, BinlogSeeds()}},
      {"ddl",
       {RunDdl,
        {"CREATE TABLE IF NOT EXISTS d.`t` (a INT UNSIGNED, b ENUM('x''', 0x41) CHARSET gbk, c "
         "DEC(5, 2), PRIMARY KEY (a(3) DESC, c)) /*!80000 COLLATE=utf8_bin */;"
         "ALTER TABLE t ADD (d TEXT, KEY (d)), CHANGE a e FLOAT(30) AFTER b, DROP c, RENAME COLUMN "
         "b TO b, CONVERT TO CHARSET ucs2, RENAME TO u; # note\n"
         "RENAME TABLE u TO v, w TO x; LOAD DATA INFILE 'f' INTO TABLE t; XA START X'61',X'',1"}}},
      {"pgoutput", {RunPgOutput, {PgOutputSeed()}}}};
}

}  // namespace cowl::testing
