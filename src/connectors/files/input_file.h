#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <arrow/io/type_fwd.h>
#include <arrow/util/type_fwd.h>

#include "base/context.h"
#include "base/spill_file.h"
#include "cowl/files.h"

namespace cowl {

/// A file to be loaded, which can be read more than once.
struct InputFile {
  /// The decompressed bytes.
  Result<std::shared_ptr<arrow::io::InputStream>> Open() const;
  /// A call of one of DuckDB's readers on this file, up to the caller's own arguments.
  std::string ReaderCall(std::string_view function) const;
  /// Calls `visit` with each block of the decompressed bytes, until it returns false.
  Status Scan(const std::function<bool(std::string_view)>& visit) const;

  /// Goes on from a plain copy, in which each block is what `edit` makes of it.
  Status Copy(Context& context, const std::function<std::string_view(std::string_view)>& edit);

  bool is_text() const { return format == FileFormat::kCsv || format == FileFormat::kJson; }

  /// As the user knows it.
  std::string name;
  std::string path;
  FileFormat format = FileFormat::kCsv;
  arrow::Compression::type compression = arrow::Compression::UNCOMPRESSED;
  /// The start of its text, without a byte-order mark.
  std::string head;
  /// From `column=value` folders between the folder or glob that the user named and the file.
  std::vector<std::pair<std::string, std::string>> folder_columns;
  bool is_piped = false;
  /// Until it has been copied from there.
  std::shared_ptr<Storage> remote;
  /// Holds what came from a pipe.
  std::shared_ptr<SpillFile> copy;
};

/// Expands folders and globs, in the order of their names.
Result<std::vector<std::string>> ExpandInputName(const std::string& name);
Result<std::vector<std::string>> ExpandRemoteName(Storage& storage, const std::string& uri);

/// From the `column=value` folders of a path that was expanded from `given`. Null is empty.
std::vector<std::pair<std::string, std::string>> FolderColumnsOf(const std::string& path,
                                                                 const std::string& given);

/// Whether Spark and Hadoop take a file or a folder of this name for no data.
inline bool IsHiddenName(std::string_view name) {
  return name.starts_with('.') || name.starts_with('_') || name.ends_with("._COPYING_") ||
         name.ends_with("_$folder$");
}

/// `given` is the name that `path` was expanded from. A `remote` file is copied to local disk.
Result<InputFile> OpenInputFile(const std::string& path, const std::string& given,
                                const InputOptions& options, Context& context,
                                std::shared_ptr<Storage> remote = nullptr);

}  // namespace cowl
