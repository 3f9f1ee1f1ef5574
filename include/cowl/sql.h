#pragma once

#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include "cowl/runtime.h"
#include "cowl/services.h"

namespace cowl {

enum class OutputFormat { kTable, kCsv, kJsonl };

struct SessionOptions {
  std::shared_ptr<Runtime> runtime;
};

/// Runs SQL. The tables that it creates are known by name until it ends. For one thread at a time.
class Session {
 public:
  static arrow::Result<std::unique_ptr<Session>> Make(SessionOptions options = {});
  virtual ~Session() = default;

  /// Runs a script up to its first error, which names `source` and the line. Prints the results
  /// of its queries, and nothing else, to `out`.
  virtual arrow::Status Run(std::string_view script, const std::string& source, OutputFormat format,
                            std::ostream& out) = 0;

  /// Streams one query's result. The next statement ends the stream.
  virtual arrow::Result<std::shared_ptr<arrow::RecordBatchReader>> Query(std::string_view sql) = 0;

  /// Prints rows as it would a query's result.
  virtual arrow::Status Print(const std::shared_ptr<arrow::RecordBatch>& rows, OutputFormat format,
                              std::ostream& out) = 0;

  /// Chooses the rows that meet a SQL condition, for Purge. The session must outlive it.
  virtual RowChooser Where(std::string condition) = 0;
};

/// A string literal that holds exactly this text.
std::string SqlLiteral(std::string_view text);

}  // namespace cowl
