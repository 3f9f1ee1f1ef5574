#pragma once

#include "sql/statements/workspace.h"
#include "table/options.h"

namespace cowl {

/// Options under their canonical keys. `connector` says which there can be.
Result<Properties> ResolveFor(const std::string& connector, const OptionList& options,
                              Context& context);

/// Adds options to a table's own, each replacing any spelling of itself. With `removes`, only that.
Status OverrideOptions(TableDefinition& table, const Properties& options, Context& context,
                       bool removes = false);

/// Those of a table's options that are for reaching it, less the secrets that the session lacks.
Properties RemoteOptionsOf(const Workspace& workspace, const TableDefinition& table);
/// Makes them hold for whatever opens the table's location, such as `hudi_scan`.
void ShareRemoteOptions(const Workspace& workspace, const TableDefinition& table);

/// The session's settings, under the table's options, under the hints.
struct HudiOptions {
  static Result<HudiOptions> Of(const Workspace& workspace, const TableDefinition& table,
                                const OptionList& hints = {}, bool for_creation = false);

  TableOptions table;
  /// Those of OptionSpec::kStatement.
  Properties statement;
};

/// Refuses, before a script runs, a key or a value that could never be taken.
Status CheckSetting(const Set& set, Context& context);
Status RunSet(Workspace& workspace, const Set& set);
Result<std::string> ZoneForDuckDb(const std::string& name);
/// Tells DuckDB of a setting, or with no key of all of them.
Status ApplyToEngine(Workspace& workspace, const std::string& key);

}  // namespace cowl
