#include "read/split.h"

namespace cowl {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ByteRange, offset, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DataFile, file_id, instant, write_token, extension, log_version,
                                   path, size, rows, committed)

std::string ScanSplit::MomentOf(const Snapshot& snapshot) {
  if (!snapshot.as_of().empty()) return snapshot.as_of();
  return snapshot.commits().empty() ? "0" : snapshot.commits().back().instant.time;
}

std::string ScanSplit::ToString() const {
  std::vector<DataFile> files = slice.logs;
  if (slice.base) files.push_back(*slice.base);
  // Another host may reach the table by another address.
  for (DataFile& file : files) file.path.erase(0, file.path.rfind('/') + 1);
  return ToText(Json(
      std::tie(as_of, changes_after, slice.partition, slice.file_id, slice.log_instant, files)));
}

Result<ScanSplit> ScanSplit::Parse(const std::string& text, const TableStore& store) {
  using std::string;
  using Parts = std::tuple<string, string, string, string, string, std::vector<DataFile>>;
  ScanSplit split;
  FileSlice& slice = split.slice;
  std::vector<DataFile> files;
  ARROW_ASSIGN_OR_RAISE(Parts parts,
                        At(ParseJsonAs<Parts>(text), "the split is not of this release of Cowl"));
  std::tie(split.as_of, split.changes_after, slice.partition, slice.file_id, slice.log_instant,
           files) = std::move(parts);
  for (DataFile& file : files) {
    file.path = store.PathOf(JoinPath(slice.partition, file.path));
    (file.is_log() ? slice.logs.emplace_back() : slice.base.emplace()) = std::move(file);
  }
  return split;
}

}  // namespace cowl
