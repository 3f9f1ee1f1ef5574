#pragma once

#include <iosfwd>
#include <map>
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
  /// A folder, or a metastore's `thrift://` URIs, that keeps the names of databases, tables and
  /// views. Without it they end with the session.
  std::string catalog;
  /// For `${name}` in scripts.
  std::map<std::string, std::string> variables;
  /// Each stream ends, before the next statement, once it has what its source held at its start.
  bool drain = false;
  /// For the streams that name no folder for their bad messages.
  std::string reject_path;
  /// `flink`, `spark`, `hive`, `duckdb` or `default`. If it is empty, each statement's follows its
  /// script; see docs/dialects.md.
  std::string dialect;
  /// The session ends with its first script, so a table in memory that the script never reads is
  /// refused.
  bool has_one_script = false;
};

/// Runs Flink, Spark and Hive SQL; see docs/sql.md. For one thread at a time.
class Session {
 public:
  static arrow::Result<std::unique_ptr<Session>> Make(SessionOptions options = {});
  virtual ~Session() = default;

  /// Parses a script whole, then runs it up to its first error, which names `source`, the line and
  /// the column. Prints the results of its queries, and nothing else, to `out`.
  virtual arrow::Status Run(std::string_view script, const std::string& source, OutputFormat format,
                            std::ostream& out) = 0;

  /// An INSERT from a stream goes on in the background, until the session ends; one into `print`
  /// goes on writing to `out`. This waits until all have ended, one has failed or the runtime is
  /// cancelled, and then lets the others commit and stop.
  virtual arrow::Status AwaitStreams() = 0;

  /// The errors of the streams that have failed in the background since the last call.
  virtual std::vector<arrow::Status> TakeFailures() = 0;

  /// Streams one query's result. The next statement ends the stream.
  virtual arrow::Result<std::shared_ptr<arrow::RecordBatchReader>> Query(std::string_view sql) = 0;

  /// Runs a script as Run does, and returns its last result whole, or a table of no columns.
  /// An INSERT into `print` prints to standard output.
  virtual arrow::Result<std::shared_ptr<arrow::Table>> Collect(std::string_view script) = 0;

  /// Prints rows as it would a query's result.
  virtual arrow::Status Print(const std::shared_ptr<arrow::RecordBatch>& rows, OutputFormat format,
                              std::ostream& out) = 0;

  /// Chooses the rows that meet a SQL condition, for Purge. The session must outlive it.
  virtual RowChooser Where(std::string condition) = 0;

  /// For a shell: whether typed text has reached the end of a statement.
  virtual bool IsComplete(std::string_view text) const = 0;
  /// For a shell: the keywords and the names of databases, tables and columns that begin so.
  virtual std::vector<std::string> Completions(std::string_view start) = 0;
};

/// A string literal that holds exactly this text.
std::string SqlLiteral(std::string_view text);

/// Whether the text may hold a password or the like, and so should not be kept or shown.
bool MentionsSecret(std::string_view text);

}  // namespace cowl
