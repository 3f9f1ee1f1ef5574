#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cowl/transaction.h"

namespace cowl {

enum class FileFormat { kParquet, kCsv, kJson, kOrc, kAvro };
enum class DateOrder { kDayFirst, kMonthFirst };
enum class DecimalMark { kPoint, kComma };

/// What is left unset is worked out from the files, or is an error if they leave it open.
struct InputOptions {
  std::optional<FileFormat> format;
  std::optional<char> delimiter;
  std::optional<DateOrder> date_order;
  std::optional<DecimalMark> decimal_mark;
  /// New columns of CSV or JSON to keep as text, whatever they look like.
  std::vector<std::string> text_columns;
  /// Of CSV or JSON; empty for UTF-8.
  std::string encoding;
  /// Without a header, CSV has the table's columns in their order.
  std::optional<bool> has_header;
  /// CSV's; NUL for none.
  std::optional<char> quote;
  /// What precedes a quote within quotes; by default another.
  std::optional<char> escape;
  /// The cell that stands for null; by default an empty one.
  std::optional<std::string> null_text;
};

/// Writes Parquet, ORC, Avro, CSV or JSON files to a table in one commit, creating the table if
/// need be. A name may be a file, a folder, a glob, the URI of any of them, or `-` for standard
/// input. Later rows count as later writes. On error the table is as it was, or absent if it was.
arrow::Result<CommitResult> WriteFiles(const std::string& table_path,
                                       const std::vector<std::string>& names, Operation operation,
                                       const TableOptions& table_options = {},
                                       const InputOptions& input_options = {});

/// The content of a small file on any storage that a table can be on.
arrow::Result<std::string> ReadUri(const std::string& uri, Runtime& runtime);

}  // namespace cowl
