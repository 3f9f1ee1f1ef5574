// Writing the `filesystem` connector's files, through DuckDB's writers.
#include <filesystem>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "connectors/files/folder_source.h"
#include "sql/statements/connectors.h"
#include "sql/statements/relations.h"
#include "storage/local_storage.h"
#include "storage/location.h"
#include "table/options.h"

namespace cowl {
namespace {

namespace fs = std::filesystem;

// The arguments of COPY that say what the files hold.
Result<std::string> CopyFormat(const TableDefinition& table, const Properties& options) {
  std::string format = GetOr(options, option::kFileFormat);
  ARROW_ASSIGN_OR_RAISE(const InputOptions text, InputOptionsOf(options));
  if (format == "orc" || format == "avro" || format == option::kHiveText ||
      IsRemoteUri(table.location) ||
      (!text.encoding.empty() && !absl::EqualsIgnoreCase(text.encoding, "utf-8")) ||
      text.quote == '\0') {
    return Status::NotImplemented(table.name,
                                  " can only be read; files are written on local disk, ",
                                  "as Parquet, or as JSON or quoted CSV in UTF-8");
  }
  if (format != "csv") return format;
  const char quote = text.quote.value_or('"');
  return absl::StrCat("csv, HEADER ", GetOr(options, option::kCsvHeader, "false"), ", NULLSTR ",
                      SqlLiteral(text.null_text.value_or("")), ", DELIMITER ",
                      SqlLiteral(std::string(1, text.delimiter.value_or(','))), ", QUOTE ",
                      SqlLiteral(std::string(1, quote)), ", ESCAPE ",
                      SqlLiteral(std::string(1, text.escape.value_or(quote))));
}

}  // namespace

// The files are made in a hidden folder, and moved in only when the query has ended well.
Status WriteFileRows(Workspace& workspace, const TableDefinition& table, const Properties& options,
                     const std::string& query, const FileOverwrite& overwrite) {
  ARROW_ASSIGN_OR_RAISE(std::string written, CopyFormat(table, options));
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
  std::string rows = query;
  if (format == "json" && !table.partition.empty()) {
    // DuckDB's JSON writer makes no folders, so each row is written as a line of text.
    const std::string partition = QuotedList(table.partition);
    rows = absl::StrCat("SELECT to_json(struct_pack(*COLUMNS(* EXCLUDE (", partition, ")))), ",
                        partition, " FROM (", query, ")");
    written = "csv, HEADER false, QUOTE '', ESCAPE '', FILE_EXTENSION 'json'";
  }
  std::string copy =
      absl::StrCat("COPY (", rows, ") TO ",
                   SqlLiteral(table.partition.empty() ? draft + "/" + name + "." + format : draft),
                   " (FORMAT ", written);
  if (!table.partition.empty()) {
    absl::StrAppend(&copy, ", PARTITION_BY (", QuotedList(table.partition), "), FILENAME_PATTERN ",
                    SqlLiteral(name + "-{i}"));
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
