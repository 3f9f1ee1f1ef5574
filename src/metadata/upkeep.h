#pragma once

#include "table/locked_table.h"
#include "table/metadata_table.h"

// The metadata table's own compaction, cleaning and archival.
namespace cowl {

/// Whether its latest compaction has taken in that completed delta commit.
bool IsCompactedIn(const MetadataTable& metadata, const Instant& commit);

/// Whether enough commits have come.
Result<bool> IsMetadataCompactionDue(const Snapshot& snapshot);

/// Merges every log, and deletes all but the latest slices. It does nothing while a pending
/// instant is in the way.
Status CompactMetadata(LockedTable& table);

/// Java counts a log block only while its instant is active. So this compacts if it must, and cuts
/// a plan of the table's archival short of any instant that is still in a log.
Status KeepToCompacted(LockedTable& table, std::vector<Instant>& instants);

/// For after the table's own archival, up to and with that time.
Status ArchiveMetadata(LockedTable& table, const std::string& last);

}  // namespace cowl
