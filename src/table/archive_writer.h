#pragma once

#include "table/archive.h"

// These add to an archive, durably, under the table's lock. The latest files are merged whenever
// the new one is as large, so that their number grows with the logarithm of the history.

namespace cowl {

/// A history file past this is left alone, which bounds a merge's time and memory.
constexpr int64_t kFullHistoryBytes = kMiB / 4;

/// The same for a log of layout 1, which is not compressed.
constexpr int64_t kFullArchiveLogBytes = 4 * kMiB;

/// Layout 1. `records` are of TimelineRecord::kArchiveEntry, one for each state of an instant.
Status AppendArchiveLog(Storage& storage, const std::string& folder,
                        const std::vector<Json>& records);

/// Layout 1. Puts one log of the records, which IsPrunedArchiveLog knows, in place of neighbours.
Status ReplaceArchiveLogs(Storage& storage, const std::string& folder, const ArchiveLogs& replaced,
                          const std::vector<Json>& records);
bool IsPrunedArchiveLog(const FileEntry& file);

/// Layout 2. Rows that it already has are not added again.
Status AppendHistory(Storage& storage, const std::string& folder, std::vector<HistoryRow> rows);

/// Layout 2. Puts one file of the rows, which IsPrunedHistory knows, in place of some neighbours
/// among the manifest's files.
Status ReplaceHistory(Storage& storage, const std::string& folder, const HistoryManifest& before,
                      std::span<const FileEntry> replaced, std::vector<HistoryRow> rows);
bool IsPrunedHistory(const FileEntry& file);

}  // namespace cowl
