#include "table/metadata_config.h"

#include "table/options.h"

namespace cowl {

IndexNames IndexesUnder(const Properties& properties, const char* key) {
  const std::vector<std::string> names = SplitList(GetOr(properties, key));
  return {names.begin(), names.end()};
}

bool IsOwnIndex(const std::string& name) {
  return name == kFilesIndex || name == kColumnStatsIndex || name == kPartitionStatsIndex ||
         name == kRecordIndex;
}

MetadataConfig MetadataConfig::Parse(const Properties& all) {
  using namespace option;
  constexpr int64_t kMostGroups = 10'000;
  MetadataConfig config{IndexesUnder(all, kReadyIndexes), IndexesUnder(all, kInflightIndexes),
                        IndexesUnder(all, kPendingIndexes)};
  IndexNames& wanted = config.wanted;
  for (const auto& [key, index] : {std::pair(kMetadata, kFilesIndex),
                                   {kColumnStats, kColumnStatsIndex},
                                   {kPartitionStats, kPartitionStatsIndex},
                                   {kRecordIndexOn, kRecordIndex}}) {
    if (GetOr(all, key) == "true" && GetOr(all, kMetadata) != "false") wanted.insert(index);
  }
  if (NumberOr(all, kVersion, 0) < 8 || GetOr(all, kPartition).empty())
    wanted.erase(kPartitionStatsIndex);
  if (wanted.contains(kPartitionStatsIndex)) wanted.insert(kColumnStatsIndex);
  wanted.insert(config.ready.begin(), config.ready.end());
  if (!wanted.empty()) wanted.insert(kFilesIndex);
  config.compaction_commits = std::max<int64_t>(NumberOr(all, kMetadataCompactCommits, 10), 1);
  config.least_record_groups =
      std::clamp<int64_t>(NumberOr(all, kRecordIndexGroups, 10), 1, kMostGroups);
  return config;
}

}  // namespace cowl
