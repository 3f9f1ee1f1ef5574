#include "write/change_log.h"

#include <absl/strings/ascii.h>
#include <arrow/api.h>
#include <arrow/io/interfaces.h>

#include "base/bytes.h"
#include "format/avro_encoder.h"
#include "format/avro_model.h"
#include "format/meta_columns.h"
#include "read/slice_reader.h"
#include "read/sorter.h"
#include "read/stored_file.h"

namespace cowl {
namespace {

// Sorts the rows that went and those that came by key, which pairs them.
class ChangeLogger {
 public:
  enum Side { kBefore, kAfter };

  ChangeLogger(WriteContext& context, AvroTypePtr row_type, const Json& row_schema)
      : context_(context),
        row_type_(std::move(row_type)),
        mode_(absl::AsciiStrToUpper(
            context.snapshot->config().Get("hoodie.table.cdc.supplemental.logging.mode"))),
        header_{{LogBlock::kInstantTime, context.commit.time()},
                {LogBlock::kSchema, MakeSchema(row_schema)}},
        images_(context.snapshot->store().context(), {0, 1}) {}

  /// `rows` have all columns.
  Status Add(Side side, const BatchPtr& all, const RowRuns& runs) {
    if (runs.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, Gather(all, runs));
    const arrow::ArrayVector data(rows->columns().begin() + kMetaCount, rows->columns().end());
    std::string encoded;
    EncodeAvroRows(*row_type_,
                   *arrow::RecordBatch::Make(context_.data_schema, rows->num_rows(), data),
                   encoded);
    TextColumn images;
    for (ByteReader in(encoded); in.remaining() > 0;) images.Add(in.Take(in.BigEndian<int32_t>()));
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr bytes, images.Finish()->View(arrow::binary()));
    const auto schema =
        arrow::schema({arrow::field("", arrow::utf8()), arrow::field("", arrow::int32()),
                       arrow::field("", arrow::binary())});
    return images_.Add(
        arrow::RecordBatch::Make(schema, rows->num_rows(),
                                 {rows->GetColumnByName(kRecordKey),
                                  ToArray(std::vector<int32_t>(rows->num_rows(), side)), bytes}));
  }

  Status Write(arrow::io::OutputStream& out) {
    // A row that went, for as long as its key may yet come.
    std::optional<std::pair<std::string, std::string>> gone;
    ARROW_RETURN_NOT_OK(images_.Drain([&](const BatchPtr& rows) {
      for (int64_t row = 0; row < rows->num_rows(); ++row) {
        const std::string key = AsStrings(rows->column(0)).GetString(row);
        const std::string image =
            static_cast<const arrow::BinaryArray&>(*rows->column(2)).GetString(row);
        const bool came = rows->column_data()[1]->GetValues<int32_t>(1)[row] == kAfter;
        const bool updates = came && gone && gone->first == key;
        if (gone) Record(gone->first, &gone->second, updates ? &image : nullptr);
        if (came && !updates) Record(key, nullptr, &image);
        gone = came ? std::nullopt : std::optional(std::pair(key, image));
      }
      return Flush(out);
    }));
    if (gone) Record(gone->first, &gone->second, nullptr);
    ARROW_ASSIGN_OR_RAISE(const int64_t written, out.Tell());
    return records_.empty() && written > 0 ? Status::OK() : Flush(out);
  }

 private:
  bool has_before() const { return mode_ != "OP_KEY_ONLY"; }
  bool has_after() const { return has_before() && mode_ != "DATA_BEFORE"; }

  std::string MakeSchema(const Json& row) const {
    using namespace model;
    std::vector<Json> fields = {Optional("op", "string"),
                                Optional(has_after() ? "ts_ms" : "record_key", "string")};
    const std::string space = TextOf(Member(row, "namespace"));
    const std::string name = (space.empty() ? "" : space + ".") + TextOf(Member(row, "name"));
    if (has_before()) fields.push_back(Optional("before", row));
    if (has_after()) fields.push_back(Optional("after", name));
    return ToText({{"type", "record"},
                   {"name", has_before() ? "CDC" : "Record"},
                   {"namespace", has_before() ? space : ""},
                   {"fields", fields}});
  }

  void Record(std::string_view key, const std::string* before, const std::string* after) {
    std::string& record = records_.emplace_back("\2");
    PutSized(record, before == nullptr ? "i" : after == nullptr ? "d" : "u");
    PutSized(record += '\2', has_after() ? context_.commit.time() : key);
    if (has_before()) record += before != nullptr ? '\2' + *before : std::string(1, '\0');
    if (has_after()) record += after != nullptr ? '\2' + *after : std::string(1, '\0');
  }

  Status Flush(arrow::io::OutputStream& out) {
    return WriteLogBlock(out, LogBlock::kCdc, header_, EncodeAvroBlock(std::exchange(records_, {})))
        .status();
  }

  WriteContext& context_;
  AvroTypePtr row_type_;
  std::string mode_;
  LogBlock::Header header_;
  Sorter images_;
  std::vector<std::string> records_;
};

}  // namespace

Status WriteChangeLog(WriteContext& context, const GroupPlan& group, WriteStat& stat) {
  const std::string& time = context.commit.time();
  // The layout's schema has the meta fields, which an image has not.
  ARROW_ASSIGN_OR_RAISE(Json row_schema, ParseJson(context.layout.avro_schema));
  Json& fields = row_schema["fields"];
  fields.erase(fields.begin(), fields.begin() + kMetaCount);
  ARROW_ASSIGN_OR_RAISE(AvroTypePtr row_type, ParseAvroSchema(ToText(row_schema)));
  ChangeLogger logger(context, std::move(row_type), row_schema);

  const auto add_dropped = [&](const SliceBatch& batch) {
    RowRuns runs;
    for (int32_t row = 0; row < batch.positions.size(); ++row) {
      const int64_t position = batch.positions[row];
      if (position < group.dropped.size() && group.dropped[position]) AddRow(runs, 0, row);
    }
    return logger.Add(ChangeLogger::kBefore, batch.rows, runs);
  };
  const auto add_written = [&](const LogBatch& batch) {
    RowRuns runs;
    for (int32_t row = 0; row < batch.rows->num_rows(); ++row) {
      if (AsStrings(batch.rows->columns()[0]).GetView(row) == time) AddRow(runs, 0, row);
    }
    return logger.Add(ChangeLogger::kAfter, batch.rows, runs);
  };
  const SchemaPtr& columns = context.layout.schema;
  ARROW_RETURN_NOT_OK(VisitSlice(context.snapshot, group.slice,
                                 {.columns = columns, .with_positions = true}, add_dropped));
  ARROW_RETURN_NOT_OK(VisitStoredFile(context.snapshot,
                                      StoredFileOf(context.snapshot->store(), stat), columns,
                                      /*with_deletes=*/false, add_written));

  const DataFileName name{stat.file_id, time,
                          absl::StrCat(context.commit.Token(), kChangeLogSuffix), "log", 1};
  ARROW_ASSIGN_OR_RAISE(const auto out, context.commit.CreateFile(stat.partition, name, true));
  ARROW_RETURN_NOT_OK(logger.Write(*out));
  stat.change_log = name.ToString();
  ARROW_ASSIGN_OR_RAISE(stat.change_log_size, out->Tell());
  return out->Close();
}

}  // namespace cowl
