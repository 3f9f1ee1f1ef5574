#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arrow/api.h>

#include "connectors/files/csv_layout.h"
#include "connectors/files/input_source.h"
#include "cowl/sql.h"
#include "format/avro_schema.h"

namespace cowl {
namespace {

constexpr int64_t kMaxLineBytes = 8 * kMiB;

std::optional<std::string_view> Cell(duckdb::DataChunk& chunk, size_t column, size_t row) {
  if (duckdb::FlatVector::IsNull(chunk.data[column], row)) return std::nullopt;
  const auto& text = duckdb::FlatVector::GetData<duckdb::string_t>(chunk.data[column])[row];
  return std::string_view(text.GetData(), text.GetSize());
}

class CsvSource : public InputSource {
 public:
  CsvSource(InputFile file, std::shared_ptr<Engine> engine, CsvLayout layout)
      : file_(std::move(file)), engine_(std::move(engine)), layout_(std::move(layout)) {}

  Status Survey(Shape& shape) override {
    std::vector<Shape*> columns;
    columns.reserve(layout_.names.size());
    for (const std::string& name : layout_.names) {
      columns.push_back(name.empty() ? nullptr : &shape.Member(name));
      if (!name.empty()) columns.back()->has_scalars = true;
    }
    while (true) {
      auto fetched = Fetch();
      // DuckDB's reader is too strict for files that were joined or edited by hand.
      if (fetched.status().IsInvalid() && !std::exchange(tidied_, true)) {
        result_.reset();
        total_records_ = 0;
        ARROW_RETURN_NOT_OK(
            file_.Copy(engine_->runtime()->context(), LineTidier(layout_.delimiter)));
        continue;
      }
      ARROW_ASSIGN_OR_RAISE(const auto chunk, std::move(fetched));
      if (!chunk) return Status::OK();
      for (size_t row = 0; row < chunk->size(); ++row, ++total_records_) {
        if (IsFiller(*chunk, row)) continue;
        for (size_t c = 0; c < columns.size(); ++c) {
          const std::string_view text = Cell(*chunk, c, row).value_or("");
          if (columns[c] != nullptr) {
            columns[c]->values.See(text, /*is_text=*/false);
          } else if (!absl::StripAsciiWhitespace(text).empty()) {
            return Status::Invalid(LocateRecord(total_records_), ": column ", c + 1,
                                   " has a value but no name; name it in the header");
          }
        }
      }
      engine_->runtime()->context().Report("checking " + file_.name, total_records_, 0);
    }
  }

  Result<SchemaPtr> Schema(const ColumnPlan& plan) override {
    arrow::FieldVector fields;
    columns_.clear();
    for (size_t c = 0; c < layout_.names.size(); ++c) {
      if (layout_.names[c].empty()) continue;
      columns_.emplace_back(c, &plan.children[plan.Find(layout_.names[c])]);
      fields.push_back(columns_.back().second->field);
    }
    return schema_ = arrow::schema(fields);
  }

  Result<BatchPtr> Next() override {
    ARROW_ASSIGN_OR_RAISE(const auto chunk, Fetch());
    if (!chunk) return nullptr;
    ARROW_ASSIGN_OR_RAISE(auto builder, arrow::RecordBatchBuilder::Make(
                                            schema_, arrow::default_memory_pool(), chunk->size()));
    first_row_ += records_.size();
    records_.clear();
    for (size_t row = 0; row < chunk->size(); ++row, ++next_record_) {
      if (IsFiller(*chunk, row)) continue;
      records_.push_back(next_record_);
      for (int i = 0; i < columns_.size(); ++i) {
        std::optional<std::string_view> text = Cell(*chunk, columns_[i].first, row);
        if (text && layout_.spaced && columns_[i].first > 0 && absl::ConsumePrefix(&*text, " ")) {
          if (text->empty()) text.reset();
        }
        arrow::ArrayBuilder& column = *builder->GetField(i);
        const Status status =
            text ? AppendCell(*text, *columns_[i].second, column) : column.AppendNull();
        if (!status.ok()) return At(status, LocateRecord(next_record_));
      }
    }
    engine_->runtime()->context().Report("reading " + file_.name, next_record_, total_records_);
    return builder->Flush();
  }

  std::string Locate(int64_t row) const override {
    return LocateRecord(records_[row - first_row_]);
  }

 private:
  Result<duckdb::unique_ptr<duckdb::DataChunk>> Fetch() {
    if (!result_) {
      std::string sql = absl::StrCat(
          file_.ReaderCall("read_csv"), ", auto_detect = false, header = false, strict_mode = true",
          ", quote = '\"', escape = '\"', delim = ", SqlLiteral({&layout_.delimiter, 1}),
          ", skip = ", layout_.skip,
          ", allow_quoted_nulls = ", layout_.quotes_everything ? "true" : "false",
          ", buffer_size = ", kMaxLineBytes, ", max_line_size = ", kMaxLineBytes, ", columns = {");
      for (size_t c = 0; c < layout_.names.size(); ++c)
        absl::StrAppend(&sql, "c", c, ": 'VARCHAR',");
      const auto started = engine_->Start(sql + "})");
      if (!started.ok()) return ExplainReaderError(file_, started.status());
      result_ = *started;
    }
    auto chunk = engine_->Fetch(*result_);
    if (!chunk.ok()) return ExplainReaderError(file_, chunk.status());
    if (!*chunk) result_.reset();
    return chunk;
  }

  // An empty row, or the header again where files were joined.
  bool IsFiller(duckdb::DataChunk& chunk, size_t row) const {
    bool empty = true;
    bool header = layout_.header.size() > 1;
    for (size_t c = 0; c < chunk.ColumnCount() && (empty || header); ++c) {
      const std::string_view text = Cell(chunk, c, row).value_or("");
      empty &= absl::StripAsciiWhitespace(text).empty();
      header &= text == layout_.header[c];
    }
    if (header)
      engine_->runtime()->context().Notice(file_.name +
                                           " repeats its header; the repeats are left out");
    return empty || header;
  }

  // DuckDB counts no lines, so on an error the file is read again. It passes over blank lines,
  // unless there is only one column.
  std::string LocateRecord(int64_t wanted) const {
    int64_t line = 1;
    int64_t record = -layout_.skip;
    bool quoted = false;
    char previous = '\n';
    bool found = false;
    std::ignore = file_.Scan([&](std::string_view block) {
      for (const char c : block) {
        const char before = std::exchange(previous, c);
        if (c == '\n' && before == '\r') continue;
        const bool starts = !quoted && (before == '\n' || before == '\r');
        const bool ends = c == '\n' || c == '\r';
        if (starts && (!ends || record < 0 || layout_.names.size() == 1))
          found = record++ == wanted;
        if (found) return false;
        if (c == '"' && (quoted || starts || before == layout_.delimiter || before == '"'))
          quoted = !quoted;
        line += ends;
      }
      return true;
    });
    return absl::StrCat(file_.name, found ? absl::StrCat(", line ", line) : "", " (row ",
                        wanted + 1, ")");
  }

  InputFile file_;
  std::shared_ptr<Engine> engine_;
  CsvLayout layout_;
  std::shared_ptr<duckdb::QueryResult> result_;
  int64_t total_records_ = 0;
  bool tidied_ = false;

  SchemaPtr schema_;
  std::vector<std::pair<size_t, const ColumnPlan*>> columns_;
  int64_t next_record_ = 0;
  /// The last batch's place among the rows returned, and each of its rows' among the records.
  int64_t first_row_ = 0;
  std::vector<int64_t> records_;
};

}  // namespace

Result<std::unique_ptr<InputSource>> MakeCsvSource(InputFile file, std::shared_ptr<Engine> engine,
                                                   InputOptions& options,
                                                   const std::vector<std::string>& known) {
  if (const size_t line = file.head.find_first_of("\r\n");
      std::ranges::count(file.head.substr(0, line), options.delimiter.value_or(',')) >
      kMaxColumns) {
    return Status::Invalid(file.name, " has over ", kMaxColumns, " columns");
  }
  ARROW_ASSIGN_OR_RAISE(
      CsvLayout layout,
      At(CsvLayout::Find(std::exchange(file.head, {}), options.delimiter, known), file.name));
  if (layout.has_title) {
    engine->runtime()->context().Notice(absl::StrCat(
        file.name, ": the header is on line ", layout.skip, "; what is above it is left out"));
  }
  options.delimiter = layout.delimiter;
  return std::make_unique<CsvSource>(std::move(file), std::move(engine), std::move(layout));
}

Status ExplainReaderError(const InputFile& file, const Status& status) {
  if (!status.IsInvalid()) return At(status, file.name);
  std::string text;
  for (std::string_view line : absl::StrSplit(status.message(), '\n', absl::SkipWhitespace())) {
    if (line.starts_with("Possible") || line.starts_with("  ") || line.starts_with("LINE")) break;
    absl::StrAppend(&text, text.empty() ? "" : "; ",
                    line.substr(0, std::min<size_t>(line.find(" Try "), 300)));
  }
  absl::StrReplaceAll({{"CSV Error on Line:", "line"}, {"Original Line:", "it reads:"}}, &text);
  return Status::Invalid(
      file.name, ": ", absl::StripTrailingAsciiWhitespace(text),
      " (the file must be well-formed UTF-8 text; correct it and run this again)");
}

}  // namespace cowl
