#include "fuzz/targets.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <arrow/util/compression.h>

#include "base/columns.h"
#include "connectors/files/csv_layout.h"
#include "connectors/kafka/message_format.h"
#include "format/avro_container.h"
#include "format/avro_decoder.h"
#include "format/batch_file.h"
#include "format/bloom_filter.h"
#include "format/commit_metadata.h"
#include "format/delete_block.h"
#include "format/file_names.h"
#include "format/hfile.h"
#include "format/log_block.h"
#include "format/metadata_record.h"
#include "format/text_values.h"
#include "sql/dialect/diagnostics.h"
#include "sql/dialect/script_reader.h"
#include "table/date_pattern.h"
#include "table/instant_time.h"

namespace cowl::testing {
namespace {

using namespace std::string_literals;

constexpr const char* kRecord = R"({"type":"record","name":"r","fields":[
{"name":"a","type":["null","string"]},{"name":"b","type":{"type":"array","items":"long"}},
{"name":"c","type":["null",{"type":"record","name":"s","fields":[{"name":"x","type":"boolean"},
{"name":"y","type":{"type":"fixed","name":"f","size":2,"logicalType":"decimal","precision":4}}]}]},
{"name":"d","type":{"type":"map","values":["s","null"]}},
{"name":"e","type":{"type":"enum","name":"n","symbols":["p","q"]}},{"name":"f","type":"float"}]})";

constexpr const char* kEnvelope = R"({"type":"record","name":"e","fields":[
{"name":"before","type":["null",{"type":"record","name":"v","fields":[
{"name":"i","type":["null","int","string"]},{"name":"next","type":["null","v"]},
{"name":"t","type":{"type":"long","connect.name":"io.debezium.time.NanoTimestamp"}}]}]},
{"name":"after","type":["null","v"]},{"name":"op","type":"string"}]})";

std::string Datum() { return "\2\4hi\4\2\4\0\2\1\0\7\2\2k\0\0\1\1\0\2\0\0\0\0"s; }

std::pair<std::string_view, std::string_view> Halves(std::string_view input) {
  return absl::StrSplit(input, absl::MaxSplits('|', 1));
}

Status Decode(std::string_view schema, const std::vector<std::string_view>& records) {
  ARROW_ASSIGN_OR_RAISE(const AvroTypePtr type, ParseAvroSchema(schema));
  // Once keeping every field, and once passing over all but the last.
  std::vector<std::string> names = type->names;
  for (int pass = 0; pass < 2 && !names.empty(); ++pass, names = {names.back()}) {
    ARROW_ASSIGN_OR_RAISE(const auto decoder, AvroDecoder::Make(type, names));
    for (const std::string_view record : records) ARROW_RETURN_NOT_OK(decoder->Append(record));
    if (const Status valid = decoder->Finish()->Validate(); !valid.ok()) valid.Abort();
  }
  return Status::OK();
}

Status ReadLog(std::string_view input) {
  arrow::io::BufferReader file(arrow::Buffer::FromString(std::string(input)));
  ARROW_ASSIGN_OR_RAISE(const LogIndex index, IndexLogFile(file));
  for (const LogBlock& block : index.blocks) {
    std::string window;
    AvroBlockReader reader(file, block, window);
    ARROW_ASSIGN_OR_RAISE(const auto records, reader.Next());
    ARROW_RETURN_NOT_OK(Decode(block.Get(LogBlock::kSchema), records));
  }
  return index.torn.empty() ? Status::OK() : Status::Invalid("torn");
}

std::string LogFile() {
  std::string content;
  for (const size_t number : {size_t{3}, size_t{1}, Datum().size()})
    PutBigEndian<int32_t>(content, number);
  const auto out = *arrow::io::BufferOutputStream::Create();
  WriteLogBlock(*out, LogBlock::kAvro, {{LogBlock::kSchema, kRecord}}, content + Datum())
      .ValueOrDie();
  return (*out->Finish())->ToString();
}

// The trailer's padding is added when the input is run, so that mutations are not wasted on it.
std::string HFile(bool gzip) {
  std::string cells = "\0\0\0\3\0\0\0\1\0\1kv\0"s;
  const auto plain_size = static_cast<int32_t>(cells.size());
  if (gzip) {
    std::array<uint8_t, 128> packed{};
    const auto codec = *arrow::util::Codec::Create(arrow::Compression::GZIP);
    const int64_t size = *codec->Compress(
        plain_size, reinterpret_cast<const uint8_t*>(cells.data()), packed.size(), packed.data());
    cells.assign(packed.begin(), packed.begin() + size);
  }
  std::string file = "TRABLK\"$\4\x38\1\x60"s + (gzip ? "\1" : "\2") + "|DATABLK*";
  PutBigEndian<int32_t>(file, cells.size());
  PutBigEndian<int32_t>(file, plain_size);
  file.append(13, '\0');
  PutBigEndian<int32_t>(file, 33 + cells.size());
  return file + cells;
}

bool RunHFile(std::string_view input) {
  std::string trailer(Halves(input).first);
  trailer.resize(4095);
  const auto visit = [](std::string_view, std::string_view) { return Status::OK(); };
  const std::string file = std::string(Halves(input).second) + trailer + "\3";
  const auto reader =
      HFileReader::Open(arrow::io::BufferReader::FromString(file), {0, std::ssize(file)});
  if (reader.ok() && (*reader)->Seek("k").ok()) std::ignore = (*reader)->ReadInfo("schema");
  return ReadHFile(file, visit).ok();
}

bool RunMetadata(std::string_view input) {
  static const AvroTypePtr schema = *ParseAvroSchema(MetadataSchema(9));
  Result<MetadataRecord> record = DecodeMetadataRecord(*schema, input);
  if (!record.ok()) return false;
  record->MergeWith(*record);
  for (const TypePtr& type : {arrow::decimal128(9, 2), arrow::int32(), arrow::utf8()})
    record->range.BoundsAs(type);
  return DecodeMetadataRecord(*schema, EncodeMetadataRecord(*record, 9)).ok();
}

bool RunBloom(std::string_view input) {
  bool any = false;
  for (const bool dynamic : {false, true}) {
    const auto filter = BloomFilter::Parse(absl::Base64Escape(input), dynamic);
    any |= filter.ok() && filter->MayContain("key");
  }
  return any;
}

bool RunNames(std::string_view input) {
  const Properties once = ParseProperties(input);
  if (ParseProperties(FormatProperties(once)).size() > once.size()) std::abort();
  absl::TimeZone zone;
  const auto pattern = DatePattern::Make(Halves(input).first);
  const auto time = pattern.ok() ? pattern->Parse(Halves(input).second, zone) : std::nullopt;
  std::string formatted;
  if (time) pattern->Format(*time, zone, formatted);
  return time.has_value() + DataFileName::Parse(input).has_value() +
             ParseInstantFileName(input).has_value() + ParseTimeBound(input, zone).ok() +
             once.contains("a") >
         0;
}

bool RunSql(std::string_view input) {
  // These would read this machine's files and environment.
  if (input.find("file:") != std::string_view::npos || input.find("env:") != std::string_view::npos)
    return false;
  ReadingState state;
  std::ignore = EndsStatement(input, state);
  return Explain(ScriptReader(input, state, nullptr).Rest().status(), input, "script",
                 input.begin())
      .ok();
}

bool RunText(std::string_view input) {
  int accepted = 0;
  for (const TypePtr& type :
       {arrow::int32(), arrow::float64(), arrow::decimal128(20, 4), arrow::date32(),
        arrow::timestamp(arrow::TimeUnit::MILLI), arrow::time64(arrow::TimeUnit::MICRO)}) {
    const auto builder = *arrow::MakeBuilder(type);
    for (const DecimalMark mark : {DecimalMark::kPoint, DecimalMark::kComma}) {
      accepted += AppendText(input, {mark}, *type, *builder).ok();
    }
  }
  return CsvLayout::Find(input, {}, {"id"}).ok() || accepted > 0;
}

}  // namespace

namespace {

// The first byte chooses the format.
bool RunMessage(std::string_view input) {
  constexpr std::array kFormats = {
      "json", "debezium-json", "canal-json",     "maxwell-json",
      "csv",  "avro",          "avro-confluent", "debezium-avro-confluent"};
  if (input.empty()) return false;
  FormatOptions options{.name = kFormats[static_cast<uint8_t>(input[0] - '0') % kFormats.size()],
                        .tables = "t.*"};
  options.columns = {arrow::field("i", arrow::int32()), arrow::field("s", arrow::utf8()),
                     arrow::field("d", arrow::float64()),
                     arrow::field("t", arrow::timestamp(arrow::TimeUnit::MICRO, "UTC"))};
  options.zone = absl::FixedTimeZone(3600);
  options.find_schema = [](int32_t id) {
    return std::vector<std::string>{
        id == 1 ? R"({"type":"record","name":"r","fields":[{"name":"i","type":"long"}]})"
                : kEnvelope};
  };
  if (options.name != "csv") {
    options.columns.push_back(arrow::field(
        "m", arrow::map(arrow::utf8(), arrow::list(arrow::struct_({options.columns[0]})))));
  }
  if (IsChangeFormat(options.name))
    options.metadata = {options.columns[3]->WithName("value.ingestion-timestamp")};
  const auto format = *MessageFormat::Make(options);
  std::vector<RowKind> kinds;
  if (!format->Begin().ok() || !format->Add(input.substr(1), kinds).ok()) return false;
  const auto columns = format->Finish();
  for (const ArrayPtr& column : columns.ValueOr(arrow::ArrayVector())) {
    if (column->length() != kinds.size() || !column->ValidateFull().ok()) std::abort();
  }
  return columns.ok();
}

}  // namespace

std::string KryoDeleteBlock() {
  const auto text = [](std::string ascii) {
    ascii.back() = static_cast<char>(ascii.back() | 0x80);
    return ascii;
  };
  const std::string model = "org.apache.hudi.common.model.";
  // The second record names its classes by number, and its partition by a reference to the first's.
  const std::string payload = "\1\0"s + text("[L" + model + "DeleteRecord;") + "\1\3" +  //
                              "\1\1" + text(model + "DeleteRecord") + "\1" +             //
                              "\1\2" + text(model + "HoodieKey") + "\1" +                //
                              "\1" + text("p1") + "\1" + text("k1") + "\x09\x0A" +       //
                              "\1\1\1\1\2\1\5\1" + text("k2") + "\2\0"s;
  std::string content;
  PutBigEndian<int32_t>(content, 2);
  PutBigEndian<int32_t>(content, payload.size());
  return content + payload;
}

std::map<std::string, FuzzTarget> FuzzTargets() {
  const ArrayPtr keys = *RepeatText("key", 2);
  const CommitMetadata commit{
      "UPSERT", {{"p", "f", "f_0-0-0_1.parquet"}}, {{"schema", "{}"}}, {{"p", {"g"}}}};
  std::map<std::string, FuzzTarget> targets = {
      {"avro",
       {[](std::string_view input) {
          return Decode(Halves(input).first, {Halves(input).second}).ok();
        },
        {kRecord + ("|" + Datum())}}},
      {"avro_file",
       {[](std::string_view input) {
          const auto file = OpenAvroFile(arrow::io::BufferReader::FromString(std::string(input)));
          const Result<BatchPtr> rows = file.ok() ? (*file)->Next() : file.status();
          if (rows.ok() && *rows && !(*rows)->Validate().ok()) std::abort();
          return rows.ok();
        },
        {*WriteAvroContainer(absl::StrReplaceAll(kEnvelope, {{R"("next","type":["null","v"])",
                                                              R"("next","type":"null")"}}),
                             std::vector(1, Json{{"op", "c"}}))}}},
      {"bloom", {RunBloom, {"\xFF\xFF\xFF\xFF\0\0\0\2\1\0\0\0\x08\xFF"s}}},
      {"commit",
       {[](std::string_view input) { return CommitMetadata::Parse(input).ok(); },
        {*commit.Serialize(true, true), *commit.Serialize(false, true)}}},
      {"deletes",
       {[](std::string_view input) { return DecodeDeleteBlock(input).ok(); },
        {KryoDeleteBlock(), EncodeDeleteBlock(AsStrings(keys), "p", keys.get())}}},
      {"hfile", {RunHFile, {HFile(false), HFile(true)}}},
      {"log",
       {[](std::string_view input) { return ReadLog(input).ok(); }, {LogFile() + LogFile()}}},
      {"message",
       {RunMessage,
        {R"(0[{"i":1,"s":{"a":[]},"d":1e3,"t":"2024-01-31 09:30:00","m":{"k":[{"i":null}]}}])",
         R"(1{"payload":{"op":"u","before":{"i":1},"after":{"i":"2"},"ts_ms":5}})",
         R"(2{"table":"t","type":"UPDATE","data":[{"i":"1"}],"old":[{"i":"2"}],"ts":5})",
         R"(3{"table":"t","type":"delete","data":{"i":1}})", R"(41,"a""b",0.5,)",
         "5\2\2\2\2a\0\0\0"s, "6\0\0\0\0\1\2"s, "7\0\0\0\0\2\0\2\2\2\2\0\0\0\4\2c"s,
         R"(0{"schema":{"type":"struct","fields":[{"field":"d","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}},{"field":"s","type":"bytes","name":"io.debezium.data.Bits"},{"field":"t","type":"int64","name":"io.debezium.time.Timestamp"}]},"payload":{"d":"B88=","s":"AQ==","t":5}})",
         R"x(2{"table":"t","type":"INSERT","mysqlType":{"s":"set('a','b')","i":"bit(3)"},"data":[{"i":"1","s":"3"}]})x"}}},
      {"metadata",
       {RunMetadata,
        {EncodeMetadataRecord({MetadataRecord::kFiles, {{"f", 1}}}, 9),
         EncodeMetadataRecord({.type = MetadataRecord::kColumnStats,
                               .range = {"f", "c", {Bound::kDecimal, 0, 0, "\1"}, {Bound::kInt}}},
                              9),
         EncodeMetadataRecord({.type = MetadataRecord::kRecordIndex, .file_id = "f"}, 9)}}},
      {"names",
       {RunNames,
        {"#x\na = b\\\n c\\u00e9", ".f_1.log.2_0-0-0", "1_2.commit", "2024-01-31 09:30:00+02:00",
         "yyyy-MMM-dd'T'hh:mm:ss.SSS aZ|2024-Jan-31T09:30:00.123 PM+0200"}}},
      {"sql",
       {RunSql,
        {"CREATE TABLE t (a MAP<STRING, ROW<b DECIMAL(5, 2)>> NOT NULL, c AS a, PRIMARY KEY (a)) "
         "USING hudi "
         "LOCATION 'x' OPTIONS (a.b = 'c'); /* d */ INSERT INTO `t` (a) SELECT $q$;$q$, e'\\'' -- "
         "e",
         "set cowl.dialect=spark;\n# f\nSET hivevar:v=1; SELECT a[${v}], CAST(1L AS ARRAY<INT>), "
         "\"\\u00e9\", "
         "map('k', struct(a AS b)) FROM d.t /*+ OPTIONS('k'='v') */ TIMESTAMP AS OF '1' "
         "LATERAL VIEW explode(a) x AS y WHERE a RLIKE 'b' AND from_json(a, 'b INT') <=> concat(a)",
         "MERGE INTO t USING (FROM s) u ON a = b WHEN MATCHED AND CASE WHEN a THEN b END THEN "
         "UPDATE SET "
         "t.a = 1 WHEN NOT MATCHED THEN INSERT (a) VALUES (1); CALL p(a => 'b'); UPDATE t SET a = "
         "1",
         "CREATE EXTERNAL TABLE h (a INT) PARTITIONED BY (p STRING) STORED AS INPUTFORMAT "
         "'a.HoodieInputFormat' LOCATION 'x'; ALTER TABLE h ADD PARTITION (p = 1) LOCATION 'y'; "
         "CREATE TABLE l LIKE h (EXCLUDING ALL); SHOW TABLES LIKE 'x'; EXPLAIN DELETE FROM t"}}},
      {"text",
       {RunText, {"Title\nid;\"a\"\"b\"\n1;2", "-1,234.5e3", "31-Jan-2024 09:30:00.5 PM +02:00"}}},
  };
  targets.merge(DatabaseFuzzTargets());
  return targets;
}

}  // namespace cowl::testing
