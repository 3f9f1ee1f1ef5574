#pragma once

#include "table/locked_table.h"
#include "table/metadata_table.h"

// The life of the metadata table's instants. All of it passes under the table's lock, so one that
// is pending there, and not for a pending instant of the table, is dead.
namespace cowl {

/// Writes the requested and inflight files of a `deltacommit` or a `compaction`.
Status BeginMetadataInstant(LockedTable& table, const Instant& instant, std::string_view plan = {});
/// Syncs the files' folders first.
Status CompleteMetadataInstant(LockedTable& table, Instant instant, CommitMetadata commit);

/// Deletes an instant and its files. False, with nothing changed, if it has left blocks in logs
/// that others share, or if others' logs are named for it.
Result<bool> EraseMetadataInstant(LockedTable& table, const MetadataTable& metadata,
                                  const Instant& instant);

/// As MetadataTable::Open, once a compaction that died is out of the way, and any instant of that
/// time.
Result<std::unique_ptr<MetadataTable>> OpenMetadataForWriting(LockedTable& table,
                                                              const std::string& time = {});

/// Takes the metadata table away, and leaves its indexes for the next writer to build. Readers
/// list files meanwhile.
Status SuspendMetadata(LockedTable& table);

}  // namespace cowl
