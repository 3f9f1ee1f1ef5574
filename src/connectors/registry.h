#pragma once

#include "cdc/database.h"
#include "stream/source.h"
#include "stream/source_definition.h"
#include "table/options.h"

namespace cowl {

/// What a table's `'connector'` option names.
struct Connector {
  enum Kind { kHudi, kFiles, kDatagen, kPrint, kBlackhole, kJdbc, kStream, kUnknown };

  std::string name;
  Kind kind = kUnknown;
  /// The options that it takes.
  std::vector<OptionSpec::Scope> scopes;
  /// Makes the table's stream, checking its options but not connecting. Null if it has none.
  std::function<Result<std::unique_ptr<DeclaredSource>>(const SourceDefinition&,
                                                        const std::shared_ptr<Runtime>&)>
      open_stream;
  /// For a database: the key of a table that declares none, or nothing.
  std::function<Result<std::vector<std::string>>(const SourceDefinition&, Context&)> find_key;
};

/// A name that is not known gives a connector of kUnknown.
const Connector& ConnectorNamed(std::string_view name);

/// The database of a URL's scheme, which must be `mysql` or `postgresql`.
DatabaseProduct ProductOfScheme(std::string_view scheme);

}  // namespace cowl
