#pragma once

#include "format/metadata_record.h"
#include "table/snapshot.h"

namespace cowl {

constexpr const char* kMetadataFolder = ".hoodie/metadata";

/// A file group of one of the metadata table's indexes.
struct IndexGroup {
  /// The latest slice, whose partition is the index's name.
  FileSlice slice;
  /// Of every slice, committed or not, oldest first.
  std::vector<DataFile> files;
};

/// The group of `count` that a key belongs in.
size_t IndexGroupOf(std::string_view key, size_t count);

/// A table's metadata table. Its records are as of the snapshot's timeline or, if it has been
/// compacted since, as of that. The snapshot must outlive it. Thread-safe.
class MetadataTable {
 public:
  using Visit = std::function<Status(std::string_view key, MetadataRecord& record)>;
  /// Which records to read.
  struct Keys {
    /// Sorted. Unset means all.
    std::optional<std::vector<std::string>> texts;
    bool are_prefixes = false;
  };

  /// Null if the table declares none, or if it is missing.
  static Result<std::unique_ptr<MetadataTable>> Open(const Snapshot& snapshot);
  /// Where it keeps its instants.
  static TableConfig ConfigFor(const TableConfig& table);

  const Snapshot& snapshot() const { return snapshot_; }
  /// Its commits' contents are not read.
  const Timeline& timeline() const { return *timeline_; }
  std::string PathOf(const std::string& index) const;
  /// Empty if there has been none.
  std::string LatestCompaction() const;

  /// In the order in which keys are dealt to them.
  Result<std::vector<IndexGroup>> Groups(const std::string& index) const;
  /// Visits the live records, a group at a time and each in key order.
  Status Read(const std::string& index, const Keys& keys, const Visit& visit) const;
  Status ReadGroup(const FileSlice& slice, const Keys& keys, const Visit& visit) const;
  /// The files of each partition.
  Result<FileTree> ReadFiles() const;
  /// Whether no rows have changed since the snapshot. Ask it after reading.
  Result<bool> IsCurrent() const;

  /// Whether a log block of that time is part of it.
  bool Counts(const std::string& time) const;
  /// Says which file is to blame, and the remedy.
  Status Blame(const Status& status, const std::string& path) const;

 private:
  MetadataTable(const Snapshot& snapshot, std::shared_ptr<const Timeline> timeline)
      : snapshot_(snapshot), timeline_(std::move(timeline)) {}
  Status ChooseSlice(IndexGroup& group) const;

  const Snapshot& snapshot_;
  std::shared_ptr<const Timeline> timeline_;
};

}  // namespace cowl
