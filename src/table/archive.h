#pragma once

#include "table/timeline.h"

namespace cowl {

/// The completed instants of the archived timeline, in either layout, by requested time. Those
/// before `since` may be left out.
Result<std::vector<TimelineEntry>> ReadArchive(const TableStore& store, const TableConfig& config,
                                               bool with_metadata, const std::string& since = {});

/// The archived writes up to `until`, with their metadata, oldest first. They are read from the
/// latest backwards, and end with the first that `is_enough`.
Result<std::vector<TimelineEntry>> ReadArchivedWritesUntil(
    const TableStore& store, const TableConfig& config, const std::string& until,
    const std::function<bool(const CommitMetadata&)>& is_enough);

/// Layout 1: log files, whose names go on with a number.
constexpr std::string_view kArchiveLogPrefix = ".commits_.archive.";

/// Layout 1: the folder's log files by their numbers, the latest first.
using ArchiveLogs = std::multimap<int64_t, FileEntry, std::greater<>>;
ArchiveLogs ArchiveLogsAmong(const std::vector<FileEntry>& entries);

/// Layout 1: gives each completed instant of a log with its record, the latest block first, until
/// `visit` returns false.
Status VisitArchiveLog(Storage& storage, const std::string& path,
                       const std::function<bool(const TimelineEntry&, const Json&)>& visit);

/// Layout 2: a row of the history.
struct HistoryRow {
  Instant instant;
  /// The content of the completed and of the requested file.
  std::string metadata;
  std::string plan;
};

/// Layout 2: the history's Parquet files, named `<first time>_<last time>_<level>.parquet`.
struct HistoryManifest {
  /// The one that `_version_` names, or else the highest.
  static Result<HistoryManifest> Read(Storage& storage, const std::string& folder);
  static std::string FirstTimeIn(std::string_view file_name);
  static std::string LastTimeIn(std::string_view file_name);

  /// 0 if there is none yet.
  int64_t version = 0;
  /// Oldest first.
  std::vector<FileEntry> files;
};

Status ReadHistoryFile(Storage& storage, const std::string& path, bool with_content,
                       const std::function<Status(HistoryRow)>& visit);

}  // namespace cowl
