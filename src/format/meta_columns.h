#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace cowl {

constexpr const char* kCommitTime = "_hoodie_commit_time";
constexpr const char* kCommitSeqno = "_hoodie_commit_seqno";
constexpr const char* kRecordKey = "_hoodie_record_key";
constexpr const char* kPartitionPath = "_hoodie_partition_path";
constexpr const char* kFileName = "_hoodie_file_name";
constexpr std::array kMetaColumns = {kCommitTime, kCommitSeqno, kRecordKey, kPartitionPath,
                                     kFileName};
constexpr int kMetaCount = kMetaColumns.size();

/// Flink's sixth meta column, and the last column of a scan of changes.
constexpr const char* kOperation = "_hoodie_operation";
constexpr const char* kIsDeleted = "_hoodie_is_deleted";

inline bool IsMetaColumn(std::string_view name) {
  return name == kOperation || std::ranges::find(kMetaColumns, name) != kMetaColumns.end();
}

}  // namespace cowl
