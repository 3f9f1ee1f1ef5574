// The `filesystem` connector, through DuckDB's readers and writers.
#include <filesystem>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "connectors/files/csv_layout.h"
#include "connectors/files/input_file.h"
#include "sql/dialect/engine_functions.h"
#include "sql/dialect/types.h"
#include "sql/statements/connectors.h"
#include "sql/statements/relations.h"
#include "storage/local_storage.h"
#include "table/options.h"

namespace cowl {
namespace {

namespace fs = std::filesystem;

bool Among(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::any_of(
      names, [&](const std::string& one) { return absl::EqualsIgnoreCase(one, name); });
}

// Empty for a folder that has no files yet.
Result<std::vector<std::string>> FilesAt(const std::string& location) {
  Result<std::vector<std::string>> paths = ExpandInputName(location);
  std::error_code error;
  if (KindOf(paths.status()) == ErrorKind::kNoSuchFile && fs::is_directory(location, error)) {
    return std::vector<std::string>();
  }
  return paths;
}

Result<std::optional<char>> DelimiterOf(const Properties& options) {
  const std::string text = absl::StrReplaceAll(GetOr(options, option::kCsvDelimiter),
                                               {{"\\t", "\t"}, {"\\u0001", "\x01"}});
  if (text.size() > 1) return Status::Invalid(option::kCsvDelimiter, " must be one character");
  return text.empty() ? std::nullopt : std::optional(text[0]);
}

// Flink's CSV has no header. A file that has one is read by its names.
Result<std::string> CsvArguments(const std::string& path, std::vector<std::string> names,
                                 const Properties& options, Context& context) {
  ARROW_ASSIGN_OR_RAISE(std::optional<char> delimiter, DelimiterOf(options));
  ARROW_ASSIGN_OR_RAISE(const InputFile file,
                        OpenInputFile(path, path, {.format = FileFormat::kCsv}, context));
  const std::string header = GetOr(options, option::kCsvHeader);
  int64_t skip = header == "true" ? 1 : 0;
  const Result<CsvLayout> layout = CsvLayout::Find(file.head, delimiter, names);
  if (header != "false" && layout.ok() && std::ranges::all_of(names, [&](const std::string& name) {
        return Among(layout->names, name);
      })) {
    names = layout->names;
    skip = layout->skip;
    delimiter = layout->delimiter;
  }
  std::string columns;
  for (size_t i = 0; i < names.size(); ++i) {
    absl::StrAppend(&columns, SqlLiteral(names[i].empty() ? absl::StrCat("unnamed ", i) : names[i]),
                    ": 'VARCHAR', ");
  }
  return absl::StrCat(
      "auto_detect = false, header = false, quote = '\"', escape = '\"', allow_quoted_nulls = "
      "false, skip = ",
      skip, ", delim = ", SqlLiteral(std::string(1, delimiter.value_or(','))),
      ", nullstr = ", SqlLiteral(GetOr(options, option::kCsvNull)), ", columns = {", columns, "}");
}

std::string PathList(const std::vector<std::string>& paths) {
  return absl::StrJoin(paths, ", ", [](std::string* out, const std::string& path) {
    *out += SqlLiteral(absl::StrReplaceAll(path, {{"*", "[*]"}, {"?", "[?]"}, {"[", "[[]"}}));
  });
}

// A JSON member that is not nested is read as text. Outside Flink's rule for those, a member is
// found in any letter case.
Result<std::string> JsonMember(const TableDefinition& table, const ColumnDefinition& column) {
  ARROW_ASSIGN_OR_RAISE(const TypePtr type, DeclaredType(table, column));
  if (table.form == TableDefinition::kFlink && !arrow::is_nested(type->id())) {
    return absl::StrCat(kNativePrefix, "json_member(json::VARCHAR, ", SqlLiteral(column.name),
                        type->id() == arrow::Type::BOOL ? ", 'boolean')" : ", '')");
  }
  const std::string key =
      absl::StrCat("coalesce(list_filter(json_keys(json), lambda k: lower(k) = lower(",
                   SqlLiteral(column.name), "))[1], '')");
  return absl::StrCat("coalesce(json", arrow::is_nested(type->id()) ? " -> " : " ->> ",
                      SqlLiteral("/" + column.name), ", json",
                      arrow::is_nested(type->id()) ? " -> " : " ->> ", "('/' || ", key, "))");
}

}  // namespace

Result<std::string> FileRows(Workspace& workspace, const TableDefinition& table,
                             const Properties& options) {
  const std::string format = GetOr(options, option::kFileFormat);
  ARROW_ASSIGN_OR_RAISE(const auto paths, FilesAt(table.location));
  std::vector<std::string> in_files;
  std::vector<std::string> columns = {"filename AS \"file.path\"",
                                      "parse_filename(filename) AS \"file.name\""};
  std::string none = "SELECT '' AS filename, '{}'::JSON AS json";
  for (const ColumnDefinition& column : table.columns) {
    if (!column.is_physical()) continue;
    std::string value = SqlIdentifier(column.name);
    absl::StrAppend(&none, ", NULL AS ", value);
    if (Among(table.partition, column.name)) {
      value = absl::StrCat("nullif(nullif(", value,
                           ", '__DEFAULT_PARTITION__'), '__HIVE_DEFAULT_PARTITION__')");
    } else {
      in_files.push_back(column.name);
      ARROW_ASSIGN_OR_RAISE(value, format == "json" ? JsonMember(table, column) : value);
      // Flink reads an empty cell of a text as an empty text.
      if (format == "csv" && table.form == TableDefinition::kFlink &&
          !options.contains(option::kCsvNull) &&
          DeclaredType(table, column).ValueOr(arrow::null())->id() == arrow::Type::STRING)
        value = absl::StrCat("coalesce(", value, ", '')");
    }
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), Typed(value, table, column));
  }
  std::map<std::string, std::vector<std::string>> by_arguments;
  for (const std::string& path : paths) {
    ARROW_ASSIGN_OR_RAISE(const std::string arguments,
                          format == "csv"
                              ? CsvArguments(path, in_files, options, workspace.context())
                          : format == "json" ? std::string("format = 'auto'")
                                             : std::string("union_by_name = true"));
    by_arguments[arguments].push_back(path);
  }
  std::vector<std::string> reads;
  reads.reserve(by_arguments.size());
  for (const auto& [arguments, some] : by_arguments) {
    reads.push_back(
        absl::StrCat("FROM read_", format == "json" ? "json_objects" : format, "([", PathList(some),
                     "], ", arguments,
                     table.columns.empty()
                         ? ""
                         : ", filename = true, hive_types_autocast = false, hive_partitioning = ",
                     table.columns.empty()     ? ""
                     : table.partition.empty() ? "false"
                                               : "true",
                     ")"));
  }
  const std::string rows =
      reads.empty() ? none + " LIMIT 0" : absl::StrJoin(reads, " UNION ALL BY NAME ");
  return table.columns.empty()
             ? rows
             : absl::StrCat("SELECT ", absl::StrJoin(columns, ", "), " FROM (", rows, ")");
}

// The files are made in a hidden folder, and moved in only when the query has ended well.
Status WriteFileRows(Workspace& workspace, const TableDefinition& table, const Properties& options,
                     const std::string& query, const FileOverwrite& overwrite) {
  const auto storage = MakeLocalStorage();
  ARROW_ASSIGN_OR_RAISE(const auto found, storage->Stat(table.location));
  if (found && !found->is_directory)
    return Status::Invalid(table.location, " is a file; INSERT needs a folder");
  ARROW_ASSIGN_OR_RAISE(const auto old,
                        found ? FilesAt(table.location) : std::vector<std::string>());
  const std::string format = GetOr(options, option::kFileFormat);
  const std::string name = "part-" + workspace.context().RandomName();
  const std::string draft = JoinPath(table.location, "." + name);
  ARROW_RETURN_NOT_OK(storage->MakeFolder(draft));
  const absl::Cleanup remove_draft = [&] {
    std::ignore = storage->DeleteTree(draft);
    if (!found) std::ignore = storage->DeleteIfEmpty(table.location);
  };
  std::string copy =
      absl::StrCat("COPY (", query, ") TO ",
                   SqlLiteral(table.partition.empty() ? draft + "/" + name + "." + format : draft),
                   " (FORMAT ", format);
  if (!table.partition.empty()) {
    absl::StrAppend(&copy, ", PARTITION_BY (", QuotedList(table.partition), "), FILENAME_PATTERN ",
                    SqlLiteral(name + "-{i}"));
  }
  if (format == "csv") {
    ARROW_ASSIGN_OR_RAISE(const auto delimiter, DelimiterOf(options));
    absl::StrAppend(&copy, ", HEADER ", GetOr(options, option::kCsvHeader, "false"), ", NULLSTR ",
                    SqlLiteral(GetOr(options, option::kCsvNull)), ", DELIMITER ",
                    SqlLiteral(std::string(1, delimiter.value_or(','))));
  }
  ARROW_RETURN_NOT_OK(workspace.engine->Start(copy + ")"));
  ARROW_ASSIGN_OR_RAISE(const auto made, FilesAt(draft));
  std::set<std::string> folders;
  if (table.partition.empty()) folders.insert(table.location);
  for (const std::string& path : made) {
    const std::string target = table.location + path.substr(draft.size());
    ARROW_RETURN_NOT_OK(storage->MakeFolder(*folders.insert(ParentPath(target)).first));
    std::error_code error;
    fs::rename(path, target, error);
    if (error) return Status::IOError("cannot write ", target, ": ", error.message());
  }
  // Only what this table could have written is deleted.
  for (const std::string& path : old) {
    const std::string file = fs::path(path).filename();
    const bool is_data = file.starts_with("part-") || file.ends_with("." + format);
    const bool is_named = overwrite.with_folders &&
                          std::ranges::all_of(*overwrite.with_folders, [&](const auto& folder) {
                            return absl::StrContains(path.substr(table.location.size()), folder);
                          });
    if (is_data && (is_named || (overwrite.replaces_written && folders.contains(ParentPath(path)))))
      ARROW_RETURN_NOT_OK(storage->Delete(path));
  }
  return Status::OK();
}

}  // namespace cowl
