#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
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
  CsvSource(InputFile file, std::shared_ptr<Engine> engine, CsvLayout layout, InputOptions options)
      : file_(std::move(file)),
        engine_(std::move(engine)),
        layout_(std::move(layout)),
        options_(std::move(options)),
        null_words_(layout_.names.size()) {}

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
        ARROW_RETURN_NOT_OK(file_.Copy(engine_->runtime()->context(), LineTidier(layout_.quoting)));
        continue;
      }
      ARROW_ASSIGN_OR_RAISE(const auto chunk, std::move(fetched));
      if (!chunk) return Status::OK();
      for (size_t row = 0; row < chunk->size(); ++row, ++total_records_) {
        if (IsFiller(*chunk, row)) continue;
        for (size_t c = 0; c < columns.size(); ++c) {
          const std::string_view text = Cell(*chunk, c, row).value_or("");
          // pandas and R write their index first, with no name.
          if (c == 0 && columns[0] == nullptr && !absl::StripAsciiWhitespace(text).empty()) {
            columns[0] = &shape.Member(layout_.names[0] = "_c0");
            columns[0]->has_scalars = true;
            engine_->runtime()->context().Notice(file_.name +
                                                 ": its first column has no name, so it is `_c0`");
          }
          if (columns[c] != nullptr) {
            columns[c]->values.See(text, /*is_text=*/false);
            ARROW_RETURN_NOT_OK(SeeAmbiguities(text, c));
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
      const auto& [word, record] = null_words_[c];
      if (word.empty() || fields.back()->type()->id() != arrow::Type::STRING) continue;
      if (word == "\\N") {
        return Status::Invalid(
            LocateRecord(record), ": \\N in the column `", layout_.names[c],
            "` could be null or text; give --null '\\N' or, for text, --null ''");
      }
      engine_->runtime()->context().Notice(
          absl::StrCat("column `", layout_.names[c],
                       "` has NULL, which is kept as text; --null NULL reads it as null"));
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
  Status SeeAmbiguities(std::string_view text, size_t column) {
    if (!options_.null_text && (text == "\\N" || text == "NULL") &&
        null_words_[column].first != "\\N")
      null_words_[column] = {std::string(text), total_records_};
    // Files with commas or semicolons do quote their lines, but others often have no quoting.
    const char delimiter = layout_.quoting.delimiter;
    if (delimiter == ',' || delimiter == ';' || options_.quote || !absl::StrContains(text, '\n'))
      return Status::OK();
    const std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
    for (size_t i = 0; i < lines.size(); ++i) {
      const size_t first = i == 0 ? column : 0;
      const size_t last = i + 1 == lines.size() ? column : layout_.names.size() - 1;
      if (std::ranges::count(lines[i], delimiter) != last - first) return Status::OK();
    }
    return Status::Invalid(LocateRecord(total_records_), ": its quotes could hold one value of ",
                           lines.size(),
                           " lines, or be text in as many rows; give --quote '\"' or --quote none");
  }

  Status Explain(const Status& status) const {
    Status explained = ExplainReaderError(file_, status);
    if (!status.IsInvalid() || layout_.quoting.quote == '\0' ||
        !absl::StrContains(status.message(), layout_.quoting.quote))
      return explained;
    return explained.WithMessage(explained.message(), "; if a backslash escapes its quotes, give ",
                                 "--escape '\\', and if they are only text, --quote none");
  }

  Result<duckdb::unique_ptr<duckdb::DataChunk>> Fetch() {
    if (!result_) {
      std::string sql = absl::StrCat(
          file_.ReaderCall("read_csv"), ", strict_mode = true, ", layout_.ReaderArguments(),
          ", nullstr = ", SqlLiteral(options_.null_text.value_or("")),
          ", allow_quoted_nulls = ", layout_.quotes_everything ? "true" : "false",
          ", buffer_size = ", kMaxLineBytes, ", max_line_size = ", kMaxLineBytes, ", columns = {");
      for (size_t c = 0; c < layout_.names.size(); ++c)
        absl::StrAppend(&sql, "c", c, ": 'VARCHAR',");
      const auto started = engine_->Start(sql + "})");
      if (!started.ok()) return Explain(started.status());
      result_ = *started;
    }
    auto chunk = engine_->Fetch(*result_);
    if (!chunk.ok()) return Explain(chunk.status());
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
      header = header && text == layout_.header[c];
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
    CsvQuoting quoting = layout_.quoting;
    char previous = '\n';
    bool found = false;
    std::ignore = file_.Scan([&](std::string_view block) {
      for (const char c : block) {
        const char before = std::exchange(previous, c);
        if (c == '\n' && before == '\r') continue;
        const bool starts = !quoting.is_quoted && (before == '\n' || before == '\r');
        const bool ends = c == '\n' || c == '\r';
        if (starts && (!ends || record < 0 || layout_.names.size() == 1))
          found = record++ == wanted;
        if (found) return false;
        quoting.Step(c, starts || before == quoting.delimiter);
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
  const InputOptions options_;
  /// By column: a text that may stand for null, and a record that has it.
  std::vector<std::pair<std::string, int64_t>> null_words_;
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
                                                   const std::vector<std::string>& known,
                                                   const std::vector<std::string>& ordered) {
  if (const size_t line = file.head.find_first_of("\r\n");
      std::ranges::count(file.head.substr(0, line), options.delimiter.value_or(',')) >
      kMaxColumns) {
    return Status::Invalid(file.name, " has over ", kMaxColumns, " columns");
  }
  ARROW_ASSIGN_OR_RAISE(
      CsvLayout layout,
      At(CsvLayout::Find(std::exchange(file.head, {}), options, known), file.name));
  if (options.has_header == false) {
    if (ordered.empty()) {
      for (size_t c = 0; c < layout.names.size(); ++c) layout.names[c] = absl::StrCat("_c", c);
    } else {
      layout.names = ordered;
    }
  } else if (!options.has_header && layout.known_names == 0 &&
             (!ordered.empty() || ParseNumber(layout.header[0], DecimalMark::kPoint))) {
    return Status::Invalid(file.name, ": its first line does not name ",
                           ordered.empty() ? "" : "any of the table's ",
                           "columns; add a header, or give --no-header");
  }
  for (std::string& name : layout.names) {
    if (name.empty() || IsAvroName(name)) continue;
    engine->runtime()->context().Notice(RenamingNotice(name));
    name = ToAvroName(name);
  }
  if (layout.has_title) {
    engine->runtime()->context().Notice(absl::StrCat(
        file.name, ": the header is on line ", layout.skip, "; what is above it is left out"));
  }
  options.delimiter = layout.quoting.delimiter;
  return std::make_unique<CsvSource>(std::move(file), std::move(engine), std::move(layout),
                                     options);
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
      " (the file must be well-formed text, in UTF-8 unless --encoding says otherwise)");
}

}  // namespace cowl
