// The `csv` and `raw` formats.
#include <absl/strings/strip.h>
#include <arrow/api.h>

#include "connectors/kafka/message_format.h"

namespace cowl {
namespace {

class TextFormat : public MessageFormat {
 public:
  explicit TextFormat(FormatOptions options) : options_(std::move(options)) {}

  Status Begin() override {
    builders_.clear();
    for (const FieldPtr& column : options_.columns) {
      ARROW_ASSIGN_OR_RAISE(builders_.emplace_back(), arrow::MakeBuilder(column->type()));
    }
    return Status::OK();
  }

  Status Add(std::string_view message, std::vector<RowKind>& kinds) override {
    kinds.push_back(RowKind::kInsert);
    if (options_.name == "raw") return Put(0, message);
    absl::ConsumePrefix(&message, "\xEF\xBB\xBF");
    absl::ConsumeSuffix(&message, "\n");
    absl::ConsumeSuffix(&message, "\r");
    size_t count = 0;
    do {
      if (count == builders_.size()) return WrongCount("more");
      ARROW_RETURN_NOT_OK(TakeCell(message, count++));
    } while (absl::ConsumePrefix(&message, options_.delimiter));
    if (!message.empty())
      return Status::Invalid("text follows a closing quote; double the quotes within a value");
    return count < builders_.size() ? WrongCount("fewer") : Status::OK();
  }

  Result<arrow::ArrayVector> Finish() override {
    arrow::ArrayVector columns;
    for (size_t i = 0; i < builders_.size(); ++i) {
      ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), builders_[i]->Finish());
      if (!columns.back()->ValidateFull().ok())
        return Status::Invalid("column `", options_.columns[i]->name(),
                               "` is given bytes that are not UTF-8 text");
    }
    return columns;
  }

 private:
  Status WrongCount(std::string_view how) const {
    return Status::Invalid("it has ", how, " values than the ", builders_.size(),
                           " columns; they are parted by \"", options_.delimiter,
                           "\" unless csv.field-delimiter says otherwise");
  }

  Status Put(size_t column, std::string_view text) {
    return ColumnAppender{*options_.columns[column], options_.zone, *builders_[column]}.Spelled(
        text);
  }

  Status TakeCell(std::string_view& rest, size_t column) {
    if (!absl::ConsumePrefix(&rest, "\"")) {
      const std::string_view cell = rest.substr(0, rest.find(options_.delimiter));
      rest.remove_prefix(cell.size());
      const bool is_text = arrow::is_binary_like(options_.columns[column]->type()->id());
      const bool is_null = cell == options_.null_literal || (cell.empty() && !is_text);
      return is_null ? builders_[column]->AppendNull() : Put(column, cell);
    }
    std::string cell;
    while (true) {
      const size_t quote = rest.find('"');
      if (quote == std::string_view::npos) return Status::Invalid("a quote is never closed");
      cell.append(rest.substr(0, quote));
      rest.remove_prefix(quote + 1);
      if (!absl::ConsumePrefix(&rest, "\"")) return Put(column, cell);
      cell.push_back('"');
    }
  }

  FormatOptions options_;
  std::vector<std::unique_ptr<arrow::ArrayBuilder>> builders_;
};

}  // namespace

Result<std::unique_ptr<MessageFormat>> MakeTextFormat(FormatOptions options) {
  if (options.delimiter == "\\t") options.delimiter = "\t";
  if (options.delimiter.empty()) return Status::Invalid("csv.field-delimiter is empty");
  if (options.name == "raw" &&
      (options.columns.size() != 1 || !arrow::is_binary_like(options.columns[0]->type()->id()))) {
    return Status::Invalid("the raw format takes one column, of STRING or BYTES");
  }
  for (const FieldPtr& column : options.columns) {
    if (arrow::is_nested(column->type()->id()))
      return Status::NotImplemented("the csv format cannot hold the nested column `",
                                    column->name(), "`");
  }
  return std::make_unique<TextFormat>(std::move(options));
}

}  // namespace cowl
