#include "connectors/files/input_file.h"

#include <fnmatch.h>
#include <glob.h>

#include <filesystem>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <arrow/buffer.h>
#include <arrow/io/api.h>
#include <arrow/io/stdio.h>
#include <arrow/util/compression.h>
#include <arrow/util/uri.h>
#include <unicode/ucnv.h>

#include "base/utf16.h"
#include "cowl/sql.h"
#include "format/avro_container.h"
#include "storage/local_storage.h"
#include "table/partition_path.h"

namespace cowl {
namespace {

namespace fs = std::filesystem;
using arrow::Compression;

constexpr int64_t kBlockBytes = 1 << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Leaves out what Spark and Hadoop keep beside data: `_SUCCESS`, `.crc` files and so on.
Status AddFolder(const std::string& folder, std::vector<std::string>& paths,
                 Storage& storage = *MakeLocalStorage()) {
  ARROW_ASSIGN_OR_RAISE(const auto entries, storage.List(folder));
  for (const FileEntry& entry : entries) {
    if (entry.name == ".hoodie") {
      return Status::Invalid(folder,
                             " is a Hudi table; copy one with INSERT ... SELECT from hudi_scan");
    }
    if (IsHiddenName(entry.name)) continue;
    const std::string path = fs::path(folder) / entry.name;
    if (entry.is_directory) ARROW_RETURN_NOT_OK(AddFolder(path, paths, storage));
    if (!entry.is_directory) paths.push_back(path);
  }
  return Status::OK();
}

Status ReadHead(InputFile& file) {
  file.head.clear();
  return file.Scan([&](std::string_view block) {
    file.head = block;
    return false;
  });
}

Compression::type CompressionOf(std::string_view head) {
  if (head.starts_with("\x1F\x8B")) return Compression::GZIP;
  if (head.starts_with("\x28\xB5\x2F\xFD")) return Compression::ZSTD;
  if (head.starts_with("\x04\x22\x4D\x18")) return Compression::LZ4_FRAME;
  const bool is_bzip2 =
      head.starts_with("BZh") && head.size() > 10 && head.substr(4, 6) == "1AY&SY";
  return is_bzip2 ? Compression::BZ2 : Compression::UNCOMPRESSED;
}

FileFormat FormatOf(std::string_view name, std::string_view head) {
  const std::string lower = absl::AsciiStrToLower(fs::path(name).filename().string());
  if (head.starts_with("PAR1") || lower.ends_with(".parquet")) return FileFormat::kParquet;
  if (IsAvroContainer(head) || lower.ends_with(".avro")) return FileFormat::kAvro;
  // A header such as ORCID begins as ORC does, but has no control characters.
  const auto is_control = [](char c) { return c >= 0 && c < '\t'; };
  if ((head.starts_with("ORC") && std::ranges::any_of(head.substr(0, 256), is_control)) ||
      lower.ends_with(".orc"))
    return FileFormat::kOrc;
  if (absl::StrContains(lower, ".csv") || absl::StrContains(lower, ".tsv")) return FileFormat::kCsv;
  head = absl::StripLeadingAsciiWhitespace(head);
  const bool is_json = head.starts_with('{') || head.starts_with('[') || lower.ends_with("json") ||
                       lower.ends_with("jsonl");
  return is_json ? FileFormat::kJson : FileFormat::kCsv;
}

Status Transcode(InputFile& file, const std::string& encoding, Context& context) {
  UErrorCode error = U_ZERO_ERROR;
  const icu::LocalUConverterPointer converter(ucnv_open(encoding.c_str(), &error));
  if (U_FAILURE(error))
    return Status::Invalid("the encoding ", encoding,
                           " is unknown; give one such as gbk or utf-16");
  ucnv_setToUCallBack(converter.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr,
                      &error);
  std::string text;
  int64_t line = 1;
  const auto convert = [&](std::string_view block) -> std::string_view {
    std::u16string units(2 * block.size() + 8, 0);
    char16_t* end = units.data();
    const char* next = block.data();
    ucnv_toUnicode(converter.getAlias(), &end, end + units.size(), &next, next + block.size(),
                   nullptr, /*flush=*/block.empty(), &error);
    text = FromUtf16({units.data(), end});
    line += std::ranges::count(text, '\n');
    return text;
  };
  ARROW_RETURN_NOT_OK(file.Copy(context, convert));
  convert("");
  if (U_SUCCESS(error)) return Status::OK();
  return Status::Invalid(file.name, ", line ", line, ": it is not ", encoding,
                         " text; give the file's own encoding");
}

Status CheckIsText(const InputFile& file) {
  const std::string_view head = std::string_view(file.head).substr(0, 256);
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF"))
    return Status::Invalid(file.name, " is UTF-16, and not UTF-8; give --encoding utf-16");
  if (!absl::StrContains(head, '\0')) return Status::OK();
  return Status::Invalid(file.name, " is a binary file, and not Parquet, ORC or Avro; if it is ",
                         "text in UTF-16, give --encoding utf-16le or utf-16be");
}

}  // namespace

std::vector<std::pair<std::string, std::string>> FolderColumnsOf(const std::string& path,
                                                                 const std::string& given) {
  const size_t wildcard = given.find_first_of("*?[");
  const size_t fixed =
      wildcard == std::string::npos ? given.size() : given.rfind('/', wildcard) + 1;
  std::vector<std::pair<std::string, std::string>> columns;
  if (path == given) return columns;
  for (const std::string_view folder : absl::StrSplit(ParentPath(path.substr(fixed)), '/')) {
    const size_t equals = folder.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string_view value = folder.substr(equals + 1);
    const bool is_null = value == kDefaultPartition || value == "__DEFAULT_PARTITION__";
    columns.emplace_back(ToAvroName(arrow::util::UriUnescape(folder.substr(0, equals))),
                         is_null ? "" : arrow::util::UriUnescape(value));
  }
  return columns;
}

Result<std::shared_ptr<arrow::io::InputStream>> InputFile::Open() const {
  std::shared_ptr<arrow::io::InputStream> raw;
  if (path == "-") {
    raw = std::make_shared<arrow::io::StdinStream>();
  } else {
    ARROW_ASSIGN_OR_RAISE(raw, (remote ? remote : MakeLocalStorage())->Open(path));
  }
  if (compression == Compression::UNCOMPRESSED) return raw;
  ARROW_ASSIGN_OR_RAISE(const auto codec, arrow::util::Codec::Create(compression));
  return arrow::io::CompressedInputStream::Make(codec.get(), raw);
}

std::string InputFile::ReaderCall(std::string_view function) const {
  const std::string literal =
      absl::StrReplaceAll(fs::absolute(path).string(), {{"*", "[*]"}, {"?", "[?]"}, {"[", "[[]"}});
  const char* codec = compression == Compression::GZIP   ? "gzip"
                      : compression == Compression::ZSTD ? "zstd"
                                                         : "uncompressed";
  return absl::StrCat("FROM ", function, "(", SqlLiteral(literal),
                      ", hive_partitioning = false, compression = '", codec, "'");
}

Status InputFile::Scan(const std::function<bool(std::string_view)>& visit) const {
  ARROW_ASSIGN_OR_RAISE(const auto stream, Open());
  while (true) {
    ARROW_ASSIGN_OR_RAISE(const BufferPtr block, At(stream->Read(kBlockBytes), name));
    if (block->size() == 0 || !visit(std::string_view(*block))) return Status::OK();
  }
}

Status InputFile::Copy(Context& context,
                       const std::function<std::string_view(std::string_view)>& edit) {
  ARROW_ASSIGN_OR_RAISE(auto spill, SpillFile::Make(context.spill_dir));
  Status status;
  ARROW_RETURN_NOT_OK(Scan([&](std::string_view block) {
    status = spill->Append(edit(block)).status() & context.CheckCancelled();
    return status.ok();
  }));
  path = spill->path();
  copy = std::move(spill);
  remote.reset();
  compression = Compression::UNCOMPRESSED;
  return status;
}

Result<std::vector<std::string>> ExpandInputName(const std::string& name) {
  std::error_code error;
  std::vector<std::string> paths;
  if (fs::is_directory(name, error)) {
    ARROW_RETURN_NOT_OK(AddFolder(name, paths));
  } else if (name == "-" || fs::exists(name, error)) {
    paths = {name};
  } else if (absl::StrContains(name, "**")) {
    const size_t root = name.rfind('/', name.find_first_of("*?[")) + 1;
    ARROW_RETURN_NOT_OK(AddFolder(root == 0 ? "./" : name.substr(0, root), paths));
    const std::string pattern = absl::StrReplaceAll(name, {{"**/", "*"}});
    if (root == 0) {
      for (std::string& path : paths) path.erase(0, 2);
    }
    std::erase_if(paths,
                  [&](const auto& path) { return fnmatch(pattern.c_str(), path.c_str(), 0) != 0; });
  } else {
    glob_t found{};
    const absl::Cleanup release = [&] { globfree(&found); };
    glob(name.c_str(), 0, nullptr, &found);
    for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
      if (fs::is_directory(path, error)) {
        ARROW_RETURN_NOT_OK(AddFolder(path, paths));
      } else {
        paths.emplace_back(path);
      }
    }
  }
  if (paths.empty())
    return WithKind(Status::IOError(name, ": no such file; check the name and the current folder"),
                    ErrorKind::kNoSuchFile);
  return paths;
}

Result<std::vector<std::string>> ExpandRemoteName(Storage& storage, const std::string& uri) {
  const size_t wildcard = uri.find_first_of("*?[");
  const std::string root =
      wildcard == std::string::npos ? uri : uri.substr(0, uri.rfind('/', wildcard));
  ARROW_ASSIGN_OR_RAISE(const auto found, storage.Stat(root));
  if (found && !found->is_directory && root == uri) return std::vector{uri};
  std::vector<std::string> paths;
  ARROW_RETURN_NOT_OK(AddFolder(root, paths, storage));
  const std::string pattern = absl::StrReplaceAll(uri, {{"**/", "*"}});
  const int flags = FNM_LEADING_DIR | (pattern == uri ? FNM_PATHNAME : 0);
  std::erase_if(
      paths, [&](const auto& path) { return fnmatch(pattern.c_str(), path.c_str(), flags) != 0; });
  if (paths.empty())
    return WithKind(Status::IOError(uri, ": no such file; check the name"), ErrorKind::kNoSuchFile);
  return paths;
}

Result<InputFile> OpenInputFile(const std::string& path, const std::string& given,
                                const InputOptions& options, Context& context,
                                std::shared_ptr<Storage> remote) {
  InputFile file{
      .name = path == "-" ? "standard input" : path, .path = path, .remote = std::move(remote)};
  std::error_code error;
  file.is_piped = path == "-" || !fs::is_regular_file(path, error);
  if (file.is_piped) ARROW_RETURN_NOT_OK(file.Copy(context, std::identity()));
  ARROW_RETURN_NOT_OK(ReadHead(file));
  file.compression = CompressionOf(file.head);
  ARROW_RETURN_NOT_OK(ReadHead(file));
  file.format = options.format.value_or(FormatOf(path, file.head));
  if (file.is_text() && !options.encoding.empty()) {
    ARROW_RETURN_NOT_OK(Transcode(file, options.encoding, context));
    ARROW_RETURN_NOT_OK(ReadHead(file));
  }
  const bool marked = file.head.starts_with(kByteOrderMark);
  if (marked) file.head.erase(0, kByteOrderMark.size());
  file.format = options.format.value_or(FormatOf(path, file.head));
  if (file.is_text()) ARROW_RETURN_NOT_OK(CheckIsText(file));
  // A plain copy, for what the readers cannot take as it is.
  const bool readable = file.compression == Compression::UNCOMPRESSED ||
                        (file.is_text() && (file.compression == Compression::GZIP ||
                                            file.compression == Compression::ZSTD));
  if (marked || !readable) {
    size_t skip = marked ? kByteOrderMark.size() : 0;
    ARROW_RETURN_NOT_OK(file.Copy(
        context, [&](std::string_view block) { return block.substr(std::exchange(skip, 0)); }));
  }
  if (path != "-") file.folder_columns = FolderColumnsOf(path, given);
  return file;
}

}  // namespace cowl
