#pragma once

#include "cdc/table_checkpoint.h"

// Hiding fails closed. A rename or a copy can move a hidden table's values to a name that no
// transform matches, so a pipeline that hides anything does not take such a table on trust.
namespace cowl::mirror {

class MirrorConfig;
struct Rule;

/// A source table of which a pipeline keeps rows or columns, or all, from the lake.
struct HiddenTable {
  SourceName name;
  /// The columns that the lake does not get as they are; all, if it is whole rows that are hidden.
  std::vector<std::string> columns;
};

/// What a mirror stores about its hiding.
struct Hiding {
  std::vector<HiddenTable> hidden;
  /// The tables that were mirrored when the hiding began. Empty if nothing is hidden.
  std::set<SourceName> earlier_tables;
};

/// The mirror's stored hiding, brought up to date with its pipeline. `listing` is the connection's
/// last, and has all the database's tables.
Result<Hiding> FindHiding(const MirrorConfig& mirror, Database& database, const Listing& listing);

/// Whether a transform matches the table, or a route or a pattern chooses it apart from the hidden
/// tables.
bool IsNamedByUser(const MirrorConfig& mirror, const SourceName& table);

/// Whether the table may be copied: nothing is hidden, or it is older than the hiding, or named.
bool IsTrusted(const MirrorConfig& mirror, const SourceName& table);

/// Refuses a change of a source's columns, from `before` to `now`, that may bring hidden values.
Status CheckStaysHidden(const MirrorConfig& mirror, const Rule& rule, const SourceName& table,
                        const std::vector<Column>& before, const std::vector<Column>& now);

}  // namespace cowl::mirror
