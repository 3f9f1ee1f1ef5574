#include "stream/rejects.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <arrow/buffer.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "storage/location.h"

namespace cowl {

Status Rejects::Add(const std::string& line, const Context& context) {
  constexpr size_t kPartBytes = 4 * kMiB;
  if (latest_.size() >= kPartBytes) {
    if (!file_) ARROW_RETURN_NOT_OK(SpillFile::Make(context.spill_dir).Value(&file_));
    ARROW_ASSIGN_OR_RAISE(const int64_t offset, file_->Append(latest_));
    spilled_.emplace_back(offset, latest_.size());
    latest_.clear();
  }
  latest_ += line;
  latest_ += '\n';
  return Status::OK();
}

Result<std::string> Rejects::ReadPart(size_t part) const {
  if (part == spilled_.size()) return latest_;
  ARROW_ASSIGN_OR_RAISE(const BufferPtr bytes,
                        file_->Read(spilled_[part].first, spilled_[part].second));
  return bytes->ToString();
}

Status Rejects::Keep(Context& context, const std::string& folder,
                     const std::string& identity) const {
  ARROW_ASSIGN_OR_RAISE(const Location location, Locate(folder, context));
  const auto path_of = [&, hash = XXH64(identity.data(), identity.size(), 0)](size_t part) {
    return JoinPath(location.path, absl::StrFormat("rejects-%016x%s.jsonl", hash,
                                                   part == 0 ? "" : absl::StrCat("-", part + 1)));
  };
  for (size_t part = 0; part < parts(); ++part) {
    ARROW_ASSIGN_OR_RAISE(const std::string lines, ReadPart(part));
    ARROW_RETURN_NOT_OK(location.storage->ReplacePrivately(path_of(part), lines));
  }
  size_t end = parts();
  for (;; ++end) {
    ARROW_ASSIGN_OR_RAISE(const auto stale, location.storage->Stat(path_of(end)));
    if (!stale) break;
  }
  // The last goes first, so that a kill leaves no gap for the search above to stop at.
  while (end > parts()) ARROW_RETURN_NOT_OK(location.storage->Delete(path_of(--end)));
  return Status::OK();
}

}  // namespace cowl
