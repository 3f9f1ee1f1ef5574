#include "connectors/files/input_files.h"

#include <absl/strings/match.h>
#include <arrow/api.h>

#include "base/columns.h"
#include "connectors/files/csv_layout.h"
#include "table/options.h"

namespace cowl {

void InputFiles::Options::FollowTable(const Properties& settings) {
  plan.local_timestamps = GetOr(settings, option::kVersion, "9") == "9";
  for (const auto& [name, columns] : {std::pair(option::kKey, &key),
                                      {option::kOrdering, nullptr},
                                      {option::kPartition, &plan.partition}}) {
    for (const std::string& field : SplitList(GetOr(settings, name))) {
      required.push_back(field.substr(0, field.find(':')));
      if (columns != nullptr) columns->push_back(required.back());
    }
  }
  // The key generator parses such a column by its own pattern.
  if (!GetOr(settings, option::kTimeInput).empty())
    std::ranges::copy(plan.partition, std::back_inserter(plan.input.text_columns));
}

void InputFiles::Add(std::string path, std::string given, std::shared_ptr<Storage> remote) {
  inputs_.push_back({std::move(path), std::move(given), std::move(remote)});
}

Status InputFiles::Open(Input& input, const arrow::FieldVector& stored, PlanOptions& plan_options) {
  // Enough for the buffers of DuckDB's CSV and JSON readers.
  constexpr int64_t kReaderBytes = 160 * kMiB;
  // What the JSON reader's buffers take beyond the memory that is set aside for any input.
  constexpr int64_t kJsonBufferBytes = 64 * kMiB;
  Context& context = runtime_->context();
  InputOptions given = options_.plan.input;
  ARROW_ASSIGN_OR_RAISE(InputFile file, input.piped ? *input.piped
                                                    : OpenInputFile(input.path, input.given, given,
                                                                    context, input.remote));
  if (file.is_piped) input.piped = file;
  input.name = file.name;
  input.folder_columns = file.folder_columns;
  if (!file.is_text()) {
    file.head = std::string();
    input.source = MakeTypedSource(std::move(file), context);
    return Status::OK();
  }
  if (!engine_) {
    ARROW_ASSIGN_OR_RAISE(engine_, Engine::Make(runtime_, /*threads=*/1, kReaderBytes));
  }
  std::vector<std::string> own = arrow::Schema(stored).field_names();
  std::vector<std::string> expected = options_.required;
  for (const auto& [name, value] : input.folder_columns) {
    expected.push_back(name);
    std::erase_if(own, [&](const auto& other) { return absl::EqualsIgnoreCase(other, name); });
  }
  std::vector<std::string> known = expected;
  known.insert(known.end(), own.begin(), own.end());
  if (file.format == FileFormat::kJson) {
    if (!json_buffers_)
      json_buffers_.emplace(context, std::min(kJsonBufferBytes, context.working_bytes / 2));
    input.source = MakeJsonSource(std::move(file), engine_, options_.deletes ? known : expected);
    return input.source->Survey(shape_);
  }
  if (options_.header_is_optional && !given.has_header) {
    const Result<CsvLayout> layout = CsvLayout::Find(file.head, given, own);
    given.has_header = layout.ok() && layout->Names(own);
  }
  ARROW_ASSIGN_OR_RAISE(input.source, MakeCsvSource(std::move(file), engine_, given, known, own));
  if (given.delimiter == ';') plan_options.input.delimiter = ';';
  return input.source->Survey(shape_);
}

Status InputFiles::Survey(const arrow::FieldVector& stored) {
  shape_ = {.keys = options_.key};
  PlanOptions plan_options = options_.plan;
  for (Input& input : inputs_) ARROW_RETURN_NOT_OK(Open(input, stored, plan_options));
  const std::string all = name(0) + (size() > 1 ? " and the other files" : "");
  plan_options.notice = [&](const std::string& text) {
    runtime_->context().Notice(all + ": " + text);
  };
  ARROW_ASSIGN_OR_RAISE(plan_, At(PlanColumns(shape_, stored, plan_options), all));
  for (Input& input : inputs_) {
    ARROW_ASSIGN_OR_RAISE(const SchemaPtr own, input.source->Schema(plan_));
    arrow::FieldVector fields = own->fields();
    std::erase_if(input.folder_columns,
                  [&](const auto& column) { return FindField(fields, column.first) >= 0; });
    for (const auto& [name, value] : input.folder_columns)
      fields.push_back(arrow::field(name, arrow::utf8()));
    input.schema = arrow::schema(fields);
  }
  return Status::OK();
}

Result<BatchPtr> InputFiles::Next(size_t file) {
  const Input& input = inputs_[file];
  ARROW_ASSIGN_OR_RAISE(BatchPtr rows, input.source->Next());
  if (!rows || input.folder_columns.empty()) return rows;
  arrow::ArrayVector columns = rows->columns();
  for (const auto& [name, value] : input.folder_columns) {
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(),
                          value.empty() ? arrow::MakeArrayOfNull(arrow::utf8(), rows->num_rows())
                                        : RepeatText(value, rows->num_rows()));
  }
  return arrow::RecordBatch::Make(input.schema, rows->num_rows(), std::move(columns));
}

void InputFiles::Close(size_t file) {
  inputs_[file].source.reset();
  if (file + 1 == size()) engine_.reset();
}

}  // namespace cowl
