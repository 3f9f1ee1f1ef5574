#include <absl/strings/str_cat.h>
#include <arrow/api.h>

#include <future>
#include <numeric>

#include "base/columns.h"
#include "connectors/files/input_source.h"
#include "format/parquet_file.h"
#include "storage/local_storage.h"

namespace cowl {
namespace {

// Arrow's reader rather than DuckDB's, which would round nanoseconds and wide decimals unasked.
class ParquetSource : public InputSource {
 public:
  ParquetSource(InputFile file, Context& context) : input_(std::move(file)), context_(context) {}

  Status Survey(Shape&) override { return Status::OK(); }

  Result<SchemaPtr> Schema(const ColumnPlan&) override {
    // Not kept open, since there may be thousands of files.
    ARROW_ASSIGN_OR_RAISE(const auto file, Open());
    arrow::FieldVector fields = file->schema()->fields();
    std::erase_if(input_.folder_columns,
                  [&](const auto& column) { return FindField(fields, column.first) >= 0; });
    for (const auto& [name, value] : input_.folder_columns)
      fields.push_back(arrow::field(name, arrow::utf8()));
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
  Result<BatchPtr> Decode() {
    if (!file_) {
      ARROW_ASSIGN_OR_RAISE(file_, Open());
    }
    while (true) {
      if (reader_) {
        ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, reader_->Next());
        if (rows) return WithFolderColumns(*rows);
        reader_.reset();
      }
      if (next_row_group_ == file_->row_groups()) {
        file_.reset();
        return nullptr;
      }
      std::vector<int> columns(file_->schema()->num_fields());
      std::iota(columns.begin(), columns.end(), 0);
      context_.Report("reading " + input_.name, file_->FirstRowOf(next_row_group_), file_->rows());
      ARROW_ASSIGN_OR_RAISE(reader_, file_->Read(next_row_group_++, columns));
    }
  }

  Result<std::shared_ptr<ParquetFile>> Open() const {
    ARROW_ASSIGN_OR_RAISE(auto bytes, MakeLocalStorage()->Open(input_.path));
    return ParquetFile::Open(std::move(bytes), input_.name);
  }

  Result<BatchPtr> WithFolderColumns(const arrow::RecordBatch& rows) const {
    arrow::ArrayVector columns = rows.columns();
    for (const auto& [name, value] : input_.folder_columns) {
      ARROW_ASSIGN_OR_RAISE(columns.emplace_back(),
                            value.empty() ? arrow::MakeArrayOfNull(arrow::utf8(), rows.num_rows())
                                          : RepeatText(value, rows.num_rows()));
    }
    return arrow::RecordBatch::Make(schema_, rows.num_rows(), std::move(columns));
  }

  InputFile input_;
  Context& context_;
  SchemaPtr schema_;
  std::shared_ptr<ParquetFile> file_;
  std::unique_ptr<arrow::RecordBatchReader> reader_;
  int next_row_group_ = 0;
  /// The next batch, decoded while the caller stages the last. It uses the members above.
  std::future<Result<BatchPtr>> ahead_;
};

}  // namespace

std::unique_ptr<InputSource> MakeParquetSource(InputFile file, Context& context) {
  return std::make_unique<ParquetSource>(std::move(file), context);
}

}  // namespace cowl
