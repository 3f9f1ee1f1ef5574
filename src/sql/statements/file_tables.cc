// Reading the `filesystem` connector's files, through DuckDB's readers where those are right.
#include <filesystem>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/substitute.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "connectors/files/csv_layout.h"
#include "connectors/files/file_scan.h"
#include "connectors/files/folder_source.h"
#include "sql/dialect/engine_functions.h"
#include "sql/dialect/types.h"
#include "sql/statements/connectors.h"
#include "sql/statements/relations.h"
#include "storage/location.h"
#include "table/options.h"

namespace cowl {
namespace {

bool Among(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::any_of(
      names, [&](const std::string& one) { return absl::EqualsIgnoreCase(one, name); });
}

// Flink's CSV has no header. A file that has one is read by its names.
Result<std::string> CsvArguments(const InputFile& file, std::vector<std::string> names,
                                 const InputOptions& options) {
  const char quote = options.quote.value_or('"');
  CsvLayout layout{
      .quoting = {options.delimiter.value_or(','), quote, options.escape.value_or(quote)},
      .skip = options.has_header == true ? 1 : 0};
  const Result<CsvLayout> found = CsvLayout::Find(file.head, options, names);
  if (found.ok() && found->Names(names)) {
    layout = *found;
    names = layout.names;
  }
  std::string columns;
  for (size_t i = 0; i < names.size(); ++i) {
    absl::StrAppend(&columns, SqlLiteral(names[i].empty() ? absl::StrCat("unnamed ", i) : names[i]),
                    ": 'VARCHAR', ");
  }
  return absl::StrCat(layout.ReaderArguments(), ", allow_quoted_nulls = false, nullstr = ",
                      SqlLiteral(options.null_text.value_or("")), ", columns = {", columns, "}");
}

// Hive's text has no quotes, and a line may have any number of cells, so lines are read whole.
std::string LineArguments(const Properties& options) {
  return absl::StrCat(
      "auto_detect = false, header = false, quote = '', escape = '', strict_mode = false, ",
      "delim = '\x1C\x1D\x1E\x1F', columns = {'hive.line': 'VARCHAR'}, skip = ",
      NumberOr(options, option::kSkippedLines, 0));
}

// A part of a line as Hive reads it. Each level of nesting has its own delimiter.
std::string HiveValue(const std::string& part, const arrow::DataType& type,
                      const Properties& options, int level) {
  const auto split = [&](const std::string& text, int at) {
    const char* key = at == 1 ? option::kItemDelimiter : at == 2 ? option::kMapKeyDelimiter : "";
    return absl::StrCat("string_split(", text, ", ",
                        SqlLiteral(GetOr(options, key, std::string(1, at + 1))), ")");
  };
  const std::string text =
      absl::StrCat("nullif(", part, ", ", SqlLiteral(GetOr(options, option::kCsvNull, "\\N")), ")");
  const std::string item = absl::StrCat("item", level);
  const std::string items =
      absl::Substitute("CASE WHEN $0 = '' THEN [] ELSE $1 END", part, split(text, level));
  if (type.id() == arrow::Type::LIST) {
    return absl::Substitute("list_transform($0, lambda $1: $2)", items, item,
                            HiveValue(item, *type.field(0)->type(), options, level + 1));
  }
  if (const auto* map = dynamic_cast<const arrow::MapType*>(&type)) {
    return absl::Substitute(
        "map_from_entries(list_transform($0, lambda $1: row($2, $3)))", items, item,
        HiveValue(split(item, level + 1) + "[1]", *map->key_type(), options, level + 2),
        HiveValue(split(item, level + 1) + "[2]", *map->item_type(), options, level + 2));
  }
  if (type.id() == arrow::Type::STRUCT) {
    std::vector<std::string> members;
    for (const FieldPtr& member : type.fields()) {
      members.push_back(
          absl::StrCat(SqlIdentifier(member->name()), " := ",
                       HiveValue(absl::StrCat(split(part, level), "[", members.size() + 1, "]"),
                                 *member->type(), options, level + 1)));
    }
    return absl::Substitute("CASE WHEN $0 IS NOT NULL THEN struct_pack($1) END", text,
                            absl::StrJoin(members, ", "));
  }
  if (type.id() == arrow::Type::BINARY) return absl::StrCat("from_base64(", text, ")");
  if (type.id() == arrow::Type::BOOL)
    return absl::Substitute("CASE lower($0) WHEN 'true' THEN true WHEN 'false' THEN false END",
                            text);
  return absl::Substitute("$0('_cast', $1, NULL::$2)", DispatcherOf(Dialect::kSpark),
                          type.id() == arrow::Type::STRING ? text : "nullif(" + text + ", '')",
                          DuckDbTypeName(type));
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

// The value of the column that is the `index`th of those in the files.
Result<std::string> ValueInFile(const TableDefinition& table, const ColumnDefinition& column,
                                size_t index, const Properties& options) {
  const std::string format = GetOr(options, option::kFileFormat);
  if (format == "json") return JsonMember(table, column);
  ARROW_ASSIGN_OR_RAISE(const TypePtr type, DeclaredType(table, column));
  if (format == option::kHiveText) {
    ARROW_ASSIGN_OR_RAISE(const InputOptions text, InputOptionsOf(options));
    const std::string delimiter = SqlLiteral(std::string(1, text.delimiter.value_or('\x01')));
    return HiveValue(absl::Substitute(R"(string_split(coalesce("hive.line", ''), $0)[$1])",
                                      delimiter, index + 1),
                     *type, options, 1);
  }
  // Flink reads an empty cell of a text as an empty text.
  const bool keeps_empty = format == "csv" && table.form == TableDefinition::kFlink &&
                           !options.contains(option::kCsvNull) && type->id() == arrow::Type::STRING;
  const std::string name = SqlIdentifier(column.name);
  return keeps_empty ? absl::StrCat("coalesce(", name, ", '')") : name;
}

// Queries for the files' own columns, with those of their folders and `filename`.
Result<std::vector<std::string>> ReadsOf(Workspace& workspace, const TableDefinition& table,
                                         const std::vector<std::string>& names,
                                         const Properties& options) {
  const std::string format = GetOr(options, option::kFileFormat);
  ARROW_ASSIGN_OR_RAISE(const auto paths, FilesAt(table.location));
  ARROW_ASSIGN_OR_RAISE(InputOptions input, InputOptionsOf(options));
  if (!input.format) input.format = FileFormat::kCsv;
  if (!paths.empty() && NeedsFileScan(paths, *input.format))
    return std::vector{FileScanQuery(table.location, *input.format, names)};
  const std::string reader = format == "json"      ? "read_json_objects"
                             : format == "parquet" ? "read_parquet"
                                                   : "read_csv";
  std::vector<std::string> reads;
  std::map<std::string, std::vector<std::string>> by_arguments;
  for (const std::string& path : paths) {
    std::string arguments = format == "json"      ? "format = 'auto'"
                            : format == "parquet" ? "union_by_name = true"
                                                  : LineArguments(options);
    InputFile file;
    if (format == "csv" || (format != "parquet" && !input.encoding.empty())) {
      ARROW_ASSIGN_OR_RAISE(file, OpenInputFile(path, table.location, input, workspace.context()));
    }
    if (format == "csv") ARROW_RETURN_NOT_OK(CsvArguments(file, names, input).Value(&arguments));
    if (input.encoding.empty() || !file.copy) {
      by_arguments[arguments].push_back(path);
      continue;
    }
    // A copy in UTF-8 has neither the file's name nor its folders.
    std::string read = absl::StrCat("SELECT *, ", SqlLiteral(path), " AS filename");
    for (const auto& [name, value] : file.folder_columns) {
      if (Among(table.partition, name))
        absl::StrAppend(&read, ", nullif(", SqlLiteral(value), ", '') AS ", SqlIdentifier(name));
    }
    reads.push_back(absl::StrCat(read, " ", file.ReaderCall(reader), ", ", arguments, ")"));
    workspace.file_copies.push_back(file.copy);
  }
  for (const auto& [arguments, some] : by_arguments) {
    reads.push_back(
        absl::StrCat("FROM ", reader, "([", PathList(some), "], ", arguments,
                     table.columns.empty()
                         ? ""
                         : ", filename = true, hive_types_autocast = false, hive_partitioning = ",
                     table.columns.empty()     ? ""
                     : table.partition.empty() ? "false"
                                               : "true",
                     ")"));
  }
  return reads;
}

}  // namespace

Result<std::vector<std::string>> FilesAt(const std::string& location) {
  if (IsRemoteUri(location))
    return Status::NotImplemented(location,
                                  " is not on local disk, so it can be read only as a stream");
  Result<std::vector<std::string>> paths = ExpandInputName(location);
  std::error_code error;
  if (KindOf(paths.status()) == ErrorKind::kNoSuchFile &&
      std::filesystem::is_directory(location, error))
    return std::vector<std::string>();
  return paths;
}

Result<std::string> FileRows(Workspace& workspace, const TableDefinition& table,
                             const Properties& options) {
  std::vector<std::string> in_files;
  std::vector<std::string> columns = {"filename AS \"file.path\"",
                                      "parse_filename(filename) AS \"file.name\""};
  std::string none = R"(SELECT '' AS filename, '{}'::JSON AS json, '' AS "hive.line")";
  for (const ColumnDefinition& column : table.columns) {
    if (!column.is_physical()) continue;
    std::string value = SqlIdentifier(column.name);
    absl::StrAppend(&none, ", NULL AS ", value);
    if (Among(table.partition, column.name)) {
      value = absl::StrCat("nullif(nullif(", value,
                           ", '__DEFAULT_PARTITION__'), '__HIVE_DEFAULT_PARTITION__')");
    } else {
      ARROW_ASSIGN_OR_RAISE(value, ValueInFile(table, column, in_files.size(), options));
      in_files.push_back(column.name);
    }
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), Typed(value, table, column));
  }
  ARROW_ASSIGN_OR_RAISE(const auto reads, ReadsOf(workspace, table, in_files, options));
  const std::string rows =
      reads.empty() ? none + " LIMIT 0" : absl::StrJoin(reads, " UNION ALL BY NAME ");
  return table.columns.empty()
             ? rows
             : absl::StrCat("SELECT ", absl::StrJoin(columns, ", "), " FROM (", rows, ")");
}

}  // namespace cowl
