#include "connectors/files/file_scan.h"

#include <absl/strings/str_cat.h>
#include <arrow/api.h>
#include <duckdb/main/extension/extension_loader.hpp>

#include "base/columns.h"
#include "connectors/files/legacy_calendar.h"
#include "connectors/files/typed_source.h"
#include "cowl/sql.h"
#include "sql/engine/scan_function.h"
#include "write/conversion.h"

namespace cowl {
namespace {

constexpr const char* kFileScan = "cowl_files";
constexpr const char* kFileNameKey = "filename";

// Older Hive names ORC's columns only by their places.
arrow::FieldVector WithDeclaredNames(arrow::FieldVector fields,
                                     const std::vector<std::string>& declared) {
  for (size_t i = 0; i < std::min(fields.size(), declared.size()); ++i) {
    if (fields[i]->name() == absl::StrCat("_col", i)) fields[i] = fields[i]->WithName(declared[i]);
  }
  return fields;
}

class FileScan : public Scan, public std::enable_shared_from_this<FileScan> {
 public:
  FileScan(std::shared_ptr<Runtime> runtime, std::vector<std::string> declared)
      : runtime_(std::move(runtime)), declared_(std::move(declared)) {}

  Status Open(const std::string& location, FileFormat format) {
    ARROW_ASSIGN_OR_RAISE(const auto paths, ExpandInputName(location));
    arrow::FieldVector fields;
    const auto add = [&](const FieldPtr& field) {
      const int place = FindField(fields, field->name());
      if (place < 0) return fields.push_back(field->WithNullable(true));
      fields[place] = fields[place]
                          ->MergeWith(field->WithName(fields[place]->name()),
                                      arrow::Field::MergeOptions::Permissive())
                          .ValueOr(fields[place]);
    };
    for (const std::string& path : paths) {
      const InputFile& input =
          inputs_.emplace_back(InputFile{.name = path,
                                         .path = path,
                                         .format = format,
                                         .folder_columns = FolderColumnsOf(path, location)});
      ARROW_ASSIGN_OR_RAISE(const auto file, OpenBatchFile(input));
      ARROW_ASSIGN_OR_RAISE(const arrow::FieldVector own, ColumnsAsMeant(*file));
      std::ranges::for_each(WithDeclaredNames(own, declared_), add);
      for (const auto& [name, value] : input.folder_columns) add(arrow::field(name, arrow::utf8()));
      rows_ += std::max<int64_t>(file->rows, 1000);
    }
    for (const std::string& name : declared_) {
      if (FindField(fields, name) < 0) add(arrow::field(name, arrow::null()));
    }
    if (!declared_.empty()) add(arrow::field(kFileNameKey, arrow::utf8()));
    schema_ = arrow::schema(fields);
    return Status::OK();
  }

  const SchemaPtr& schema() const override { return schema_; }
  Result<int64_t> EstimateRows() const override { return rows_; }

  Result<std::vector<ScanTask>> Plan(const ScanRequest& request) const override {
    arrow::FieldVector fields;
    for (const std::string& name : request.columns.value_or(schema_->field_names()))
      fields.push_back(schema_->GetFieldByName(name));
    std::vector<ScanTask> tasks;
    tasks.reserve(inputs_.size());
    for (const InputFile& input : inputs_) {
      tasks.emplace_back(
          [self = shared_from_this(), &input,
           wanted = arrow::schema(fields)]() -> Result<std::shared_ptr<arrow::RecordBatchReader>> {
            ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<BatchFile> file, OpenBatchFile(input));
            return arrow::RecordBatchReader::MakeFromIterator(
                arrow::MakeFunctionIterator(
                    [self, &input, file, wanted] { return self->Next(input, *file, wanted); }),
                wanted);
          });
    }
    return tasks;
  }

 private:
  Result<BatchPtr> Next(const InputFile& input, BatchFile& file, const SchemaPtr& wanted) const {
    ARROW_ASSIGN_OR_RAISE(BatchPtr rows, NextAsMeant(file, input.name, runtime_->context()));
    if (!rows) return rows;
    const arrow::FieldVector own = WithDeclaredNames(rows->schema()->fields(), declared_);
    arrow::ArrayVector columns;
    for (const FieldPtr& column : wanted->fields()) {
      std::string text = column->name() == kFileNameKey ? input.name : "";
      for (const auto& [name, value] : input.folder_columns) {
        if (name == column->name()) text = value;
      }
      const int place = FindField(own, column->name());
      ARROW_ASSIGN_OR_RAISE(
          ArrayPtr values, place >= 0     ? rows->column(place)
                           : text.empty() ? arrow::MakeArrayOfNull(column->type(), rows->num_rows())
                                          : RepeatText(text, rows->num_rows()));
      // DuckDB trusts that texts are UTF-8.
      ARROW_RETURN_NOT_OK(
          At(values->ValidateFull(), input.name, ", column `", column->name(), "`"));
      ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), values->type()->Equals(column->type())
                                                        ? values
                                                        : At(Convert(values, *column), input.name));
    }
    return arrow::RecordBatch::Make(wanted, rows->num_rows(), std::move(columns));
  }

  const std::shared_ptr<Runtime> runtime_;
  const std::vector<std::string> declared_;
  std::vector<InputFile> inputs_;
  SchemaPtr schema_;
  int64_t rows_ = 0;
};

}  // namespace

bool NeedsFileScan(const std::vector<std::string>& paths, FileFormat format) {
  if (format != FileFormat::kParquet)
    return format == FileFormat::kOrc || format == FileFormat::kAvro;
  return std::ranges::any_of(paths, [&](const std::string& path) {
    const auto file = OpenBatchFile({.name = path, .path = path, .format = format});
    return file.ok() && HasLegacyCalendar((*file)->metadata);
  });
}

std::string FileScanQuery(const std::string& location, FileFormat format,
                          const std::vector<std::string>& declared) {
  std::string names;
  for (const std::string& name : declared) absl::StrAppend(&names, SqlLiteral(name), ", ");
  return absl::StrCat("FROM ", kFileScan, "(", SqlLiteral(location), ", ", static_cast<int>(format),
                      ", [", names, "])");
}

void RegisterFileScan(Engine& engine) {
  using duckdb::LogicalType;
  const auto bind = [runtime = engine.runtime()](
                        duckdb::TableFunctionBindInput& call) -> Result<std::shared_ptr<Scan>> {
    std::vector<std::string> declared;
    for (const duckdb::Value& name : duckdb::ListValue::GetChildren(call.inputs[2]))
      declared.push_back(name.ToString());
    auto scan = std::make_shared<FileScan>(runtime, std::move(declared));
    ARROW_RETURN_NOT_OK(scan->Open(call.inputs[0].ToString(),
                                   static_cast<FileFormat>(call.inputs[1].GetValue<int>())));
    return scan;
  };
  duckdb::ExtensionLoader(engine.instance(), "cowl")
      .RegisterFunction(MakeScanFunction(
          kFileScan,
          {LogicalType::VARCHAR, LogicalType::INTEGER, LogicalType::LIST(LogicalType::VARCHAR)},
          engine.runtime(), bind));
}

}  // namespace cowl
