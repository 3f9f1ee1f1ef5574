#include "connectors/files/typed_source.h"

#include <future>
#include <numeric>

#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include "connectors/files/input_source.h"
#include "connectors/files/legacy_calendar.h"
#include "connectors/files/orc_file.h"
#include "format/avro_schema.h"
#include "format/parquet_file.h"
#include "storage/local_storage.h"
#include "write/conversion.h"

namespace cowl {
namespace {

// Arrow's reader rather than DuckDB's, which would round wide decimals unasked.
class ParquetBatches : public BatchFile {
 public:
  explicit ParquetBatches(std::shared_ptr<ParquetFile> file) : file_(std::move(file)) {
    schema = file_->schema();
    rows = file_->rows();
    for (const char* key : {kSparkVersionKey, kSparkZoneKey, kLegacyDatesKey, kLegacyInt96Key}) {
      if (const auto value = file_->Footer(key)) metadata[key] = *value;
    }
  }

  Result<BatchPtr> Next() override {
    while (true) {
      if (reader_) {
        ARROW_ASSIGN_OR_RAISE(BatchPtr batch, reader_->Next());
        if (batch) return batch;
        reader_.reset();
      }
      if (next_row_group_ == file_->row_groups()) return nullptr;
      std::vector<int> columns(schema->num_fields());
      std::iota(columns.begin(), columns.end(), 0);
      ARROW_ASSIGN_OR_RAISE(reader_, file_->Read(next_row_group_++, columns));
    }
  }

 private:
  const std::shared_ptr<ParquetFile> file_;
  std::unique_ptr<arrow::RecordBatchReader> reader_;
  int next_row_group_ = 0;
};

bool HasNanoseconds(const arrow::DataType& type) {
  const auto has = [](const FieldPtr& child) { return HasNanoseconds(*child->type()); };
  const auto* time = dynamic_cast<const arrow::TimestampType*>(&type);
  return (time != nullptr && time->unit() == arrow::TimeUnit::NANO) ||
         type.Equals(arrow::time64(arrow::TimeUnit::NANO)) ||
         type.Equals(arrow::duration(arrow::TimeUnit::NANO)) ||
         std::ranges::any_of(type.fields(), has);
}

class TypedSource : public InputSource {
 public:
  TypedSource(InputFile file, Context& context) : input_(std::move(file)), context_(context) {}

  Status Survey(Shape&) override { return Status::OK(); }

  Result<SchemaPtr> Schema(const ColumnPlan&) override {
    // Not kept open, since there may be thousands of files.
    ARROW_ASSIGN_OR_RAISE(const auto file, OpenBatchFile(input_));
    ARROW_ASSIGN_OR_RAISE(arrow::FieldVector fields, ColumnsAsMeant(*file));
    for (FieldPtr& field : fields) field = WithColumnNames(field);
    return schema_ = arrow::schema(fields);
  }

  Result<BatchPtr> Next() override {
    Result<BatchPtr> rows = ahead_.valid() ? ahead_.get() : Decode();
    if (rows.ok() && *rows && context_.threads > 1) {
      ahead_ = std::async(std::launch::async, [this] { return Decode(); });
    }
    return rows;
  }

  std::string Locate(int64_t row) const override {
    return absl::StrCat(input_.name, ", row ", row + 1);
  }

 private:
  FieldPtr WithColumnNames(const FieldPtr& field) const {
    arrow::FieldVector children = field->type()->fields();
    for (FieldPtr& child : children) {
      const bool is_member = field->type()->id() == arrow::Type::STRUCT;
      child = WithColumnNames(is_member ? child : child->WithName(ToAvroName(child->name())));
    }
    if (!IsAvroName(field->name())) context_.Notice(RenamingNotice(field->name()));
    return WithChildren(field, children)->WithName(ToAvroName(field->name()));
  }

  Result<BatchPtr> Decode() {
    if (!file_) {
      ARROW_ASSIGN_OR_RAISE(file_, OpenBatchFile(input_));
    }
    context_.Report("reading " + input_.name, rows_read_, file_->rows);
    ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, NextAsMeant(*file_, input_.name, context_));
    if (!rows) {
      file_.reset();
      return nullptr;
    }
    rows_read_ += rows->num_rows();
    return ViewAs(schema_, rows->num_rows(), rows->columns());
  }

  InputFile input_;
  Context& context_;
  SchemaPtr schema_;
  std::unique_ptr<BatchFile> file_;
  int64_t rows_read_ = 0;
  /// The next batch, decoded while the caller stages the last. It uses the members above.
  std::future<Result<BatchPtr>> ahead_;
};

}  // namespace

Result<std::unique_ptr<BatchFile>> OpenBatchFile(const InputFile& input) {
  ARROW_ASSIGN_OR_RAISE(FilePtr bytes, MakeLocalStorage()->Open(input.path));
  if (input.format == FileFormat::kParquet) {
    ARROW_ASSIGN_OR_RAISE(auto file, ParquetFile::Open(std::move(bytes), input.name));
    return std::make_unique<ParquetBatches>(std::move(file));
  }
  return At(Catching([&] {
              return input.format == FileFormat::kOrc ? OpenOrcFile(bytes) : OpenAvroFile(bytes);
            }),
            input.name);
}

Result<arrow::FieldVector> ColumnsAsMeant(const BatchFile& file) {
  arrow::FieldVector fields = file.schema->fields();
  for (FieldPtr& field : fields) {
    if (!HasNanoseconds(*field->type())) continue;
    bool is_cut = false;
    ARROW_ASSIGN_OR_RAISE(ArrayPtr none, arrow::MakeEmptyArray(field->type()));
    ARROW_ASSIGN_OR_RAISE(none, WithoutNanoseconds(none, is_cut));
    field = field->WithType(none->type());
  }
  return fields;
}

Result<BatchPtr> NextAsMeant(BatchFile& file, const std::string& name, Context& context) {
  const Result<BatchPtr> rows = Catching([&] { return file.Next(); });
  // Parquet's reader names its file itself.
  if (!rows.ok()) return dynamic_cast<ParquetBatches*>(&file) != nullptr ? rows : At(rows, name);
  if (!*rows) return rows;
  if (file.has_cut_nanoseconds) context.Notice(name + " has nanoseconds, which are cut");
  arrow::FieldVector fields = file.schema->fields();
  arrow::ArrayVector columns = (*rows)->columns();
  for (size_t i = 0; i < columns.size(); ++i) {
    if (HasNanoseconds(*fields[i]->type())) {
      bool is_cut = false;
      ARROW_ASSIGN_OR_RAISE(columns[i], WithoutNanoseconds(columns[i], is_cut));
      if (is_cut) context.Notice(NanosecondsNotice(fields[i]->name()));
      fields[i] = fields[i]->WithType(columns[i]->type());
    }
    if (!HasLegacyCalendar(file.metadata)) continue;
    ARROW_ASSIGN_OR_RAISE(columns[i], At(FromLegacyCalendar(columns[i], file.metadata), name));
  }
  return arrow::RecordBatch::Make(arrow::schema(fields), (*rows)->num_rows(), std::move(columns));
}

std::unique_ptr<InputSource> MakeTypedSource(InputFile file, Context& context) {
  return std::make_unique<TypedSource>(std::move(file), context);
}

}  // namespace cowl
