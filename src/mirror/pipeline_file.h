#pragma once

#include "cowl/mirror.h"
#include "mirror/patterns.h"

namespace cowl::mirror {

/// One of a pipeline's `transform` entries.
struct Rule {
  TableIds sources;
  std::string projection;
  std::string filter;
  std::vector<std::string> key;
  std::vector<std::string> partition;
  Properties table_options;
};

struct Route {
  TableIds sources;
  std::string sink;
  /// Where it stands in `sink`, the source table's name does.
  std::string symbol;
};

/// A Flink CDC pipeline definition.
struct Pipeline {
  /// As in a URL.
  std::string scheme;
  std::string lake;
  TableIds tables;
  TableIds excluded;
  /// The source's and the sink's, under their canonical keys.
  Properties source_options;
  Properties sink_options;
  std::vector<Route> routes;
  std::vector<Rule> rules;
  std::optional<SchemaChange> schema_change;
  std::string zone = "UTC";
};

/// Errors name the file, the line and the key.
Result<Pipeline> ReadPipeline(const std::string& path, Context& context);

}  // namespace cowl::mirror
