#include "stream/state_log.h"

#include <zlib.h>

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>

#include "base/bytes.h"
#include "format/json.h"
#include "table/positions.h"

namespace cowl {
namespace {

constexpr int kStateFormat = 1;

std::string ChecksumOf(std::string_view bytes) {
  return absl::StrFormat("%08x",
                         crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace

StateLog::StateLog(std::shared_ptr<TableStore> store, const std::string& owner)
    : store_(std::move(store)),
      folder_(store_->PathOf(".hoodie/cowl/state/" + ChecksumOf(owner))) {}

Result<std::string> StateLog::Read(const Segment& segment) const {
  const std::string path = JoinPath(folder_, segment.name);
  ARROW_ASSIGN_OR_RAISE(const auto content, store_->storage().ReadIfPresent(path));
  if (content && segment.name.ends_with(ChecksumOf(*content))) return *content;
  return Status::IOError(path, ", a part of a job's state, is ", content ? "damaged" : "lost",
                         "; put it back from a copy, or start again with a new table");
}

Status StateLog::Load(const std::string& position,
                      const std::function<Status(std::string_view)>& visit) {
  segments_.clear();
  if (position.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const Json stored, ParseJson(position));
  if (IntegerOf(Member(stored, "format")) != kStateFormat)
    return Status::NotImplemented(store_->path(),
                                  " has the state of a later Cowl; upgrade this one");
  for (const Json& name : Member(stored, "segments")) {
    Segment& segment = segments_.emplace_back(TextOf(name));
    ARROW_ASSIGN_OR_RAISE(const std::string content, Read(segment));
    segment.bytes = std::ssize(content);
    for (ByteReader in(content); in.remaining() > 0;)
      ARROW_RETURN_NOT_OK(visit(in.Take(in.Zigzag())));
  }
  return Status::OK();
}

Result<std::string> StateLog::Append(const std::vector<std::string>& changes) {
  constexpr int64_t kLargestJoinedBytes = 8 * kMiB;
  constexpr int kAppendsBetweenCleans = 64;
  if (appends_++ % kAppendsBetweenCleans == 0) ARROW_RETURN_NOT_OK(Clean());
  std::string content;
  for (const std::string& change : changes) PutSized(content, change);
  std::vector<Segment> segments = segments_;
  while (!segments.empty() &&
         segments.back().bytes <= std::min(2 * std::ssize(content), kLargestJoinedBytes)) {
    ARROW_ASSIGN_OR_RAISE(const std::string earlier, Read(segments.back()));
    content.insert(0, earlier);
    segments.pop_back();
  }
  if (!content.empty()) {
    const std::string name = store_->context().RandomName() + "-" + ChecksumOf(content);
    ARROW_RETURN_NOT_OK(store_->storage().CreateIfAbsent(JoinPath(folder_, name), content));
    // The folders above it may be new too.
    for (std::string above = folder_; segments_.empty() && !above.ends_with(".hoodie");) {
      above = ParentPath(above);
      ARROW_RETURN_NOT_OK(store_->storage().SyncFolder(above));
    }
    segments.push_back({name, std::ssize(content)});
  }
  segments_ = std::move(segments);
  Json names = Json::array();
  for (const Segment& segment : segments_) names.push_back(segment.name);
  return ToText({{"format", kStateFormat}, {"segments", names}});
}

// A segment is left for a day, since another copy of the job may be about to commit it.
Status StateLog::Clean() const {
  ARROW_ASSIGN_OR_RAISE(const auto files, store_->storage().List(folder_));
  ARROW_ASSIGN_OR_RAISE(const auto timeline, Timeline::Load(store_, store_->opened));
  std::string named;
  for (const Segment& segment : segments_) named += segment.name;
  for (const TimelineEntry& entry : timeline->entries()) {
    if (entry.metadata) named += GetOr(entry.metadata->extra, kPositionsKey);
  }
  for (const FileEntry& file : files) {
    if (store_->context().Now() - file.modified > absl::Hours(24) &&
        !absl::StrContains(named, file.name))
      ARROW_RETURN_NOT_OK(store_->storage().Delete(JoinPath(folder_, file.name)));
  }
  return Status::OK();
}

}  // namespace cowl
