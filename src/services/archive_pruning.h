#pragma once

#include "table/locked_table.h"

namespace cowl {

/// Drops from the archive the instants that cleaning has put out of reach and that nothing needs.
///
/// These stay: a commit that any stored file is named for, since Java places a log by its commit's
/// completion time; one that wrote a file which should still be live, so that its loss is found;
/// every replacecommit; the first commit, before which the table was empty; and the latest commit
/// with positions. Pruning happens once in some thousands of commits.
Status PruneArchive(LockedTable& table);

}  // namespace cowl
