#include "services/replaced_groups.h"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>

#include "write/base_sink.h"

namespace cowl {

Result<std::vector<GroupId>> UnmarkedGroups(const Snapshot& snapshot, const TimelineEntry& commit) {
  std::vector<GroupId> unmarked;
  for (const auto& [partition, ids] : commit.metadata->replaced) {
    ARROW_ASSIGN_OR_RAISE(auto groups, snapshot.ListOldGroups(partition, /*before=*/"9"));
    for (const std::string& id : ids) {
      const std::vector<DataFile>& files = groups[id];
      if (!files.empty() && !files.back().marks_replaced()) unmarked.emplace_back(partition, id);
    }
  }
  return unmarked;
}

bool CanMarkReplacedGroups(const TableConfig& config) {
  return config.index != IndexType::kBucket && config.metadata.ready.empty();
}

Status MarkReplacedGroups(const Snapshot& snapshot, const TimelineEntry& commit) {
  ARROW_ASSIGN_OR_RAISE(const auto groups, UnmarkedGroups(snapshot, commit));
  if (groups.empty()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const BaseFileLayout layout, LayoutOf(snapshot, snapshot.schema()));
  Storage& storage = snapshot.store().storage();
  return storage.Each(groups.size(), [&](size_t i) -> Status {
    const auto& [partition, id] = groups[i];
    const std::string name =
        DataFileName{id, commit.instant.time, DataFile::kReplacedToken, "parquet"}.ToString();
    ARROW_ASSIGN_OR_RAISE(const auto out, arrow::io::BufferOutputStream::Create());
    ARROW_ASSIGN_OR_RAISE(const auto file, BaseFileWriter::Make(out, layout, partition, name));
    ARROW_RETURN_NOT_OK(file->Finish());
    ARROW_ASSIGN_OR_RAISE(const auto bytes, out->Finish());
    return storage
        .CreateIfAbsent(snapshot.store().PathOf(JoinPath(partition, name)),
                        std::string_view(*bytes))
        .status();
  });
}

}  // namespace cowl
