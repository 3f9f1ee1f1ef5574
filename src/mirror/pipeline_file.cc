#include "mirror/pipeline_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <yaml-cpp/yaml.h>

#include "storage/location.h"
#include "table/options.h"
#include "table/time_zone.h"
#include "table/variables.h"

namespace cowl::mirror {
namespace {

using TakeEntry = std::function<Status(const std::string& key, const std::string& value)>;

Status RefuseKey(std::string_view known) {
  return Status::NotImplemented("this key is not supported; those here are ", known);
}

Status ReadEntries(const YAML::Node& block, const std::string& name, const TakeEntry& take) {
  if (!block.IsMap())
    return Status::Invalid("line ", block.Mark().line + 1, ": ", name, " needs KEY: VALUE lines");
  std::set<std::string> seen;
  for (const auto& entry : block) {
    const std::string& key = entry.first.Scalar();
    const auto read = [&]() -> Status {
      if (!seen.insert(key).second) return Status::Invalid("it is given twice");
      if (!entry.second.IsScalar() && !entry.second.IsNull())
        return Status::Invalid("it needs one value; part several by commas");
      bool any_unset = false;
      ARROW_ASSIGN_OR_RAISE(const std::string value,
                            ExpandVariables(entry.second.Scalar(), {}, any_unset));
      return take(key, value);
    };
    ARROW_RETURN_NOT_OK(At(read(), "line ", entry.first.Mark().line + 1, ": ", name, ".", key));
  }
  return Status::OK();
}

class PipelineReader {
 public:
  explicit PipelineReader(Context& context) : context_(context) {}

  Result<Pipeline> Read(const YAML::Node& root) {
    if (!root.IsMap()) return Status::Invalid("it needs blocks such as source and sink");
    std::set<std::string> seen;
    for (const auto& block : root) {
      const std::string& name = block.first.Scalar();
      const int line = block.first.Mark().line + 1;
      if (!seen.insert(name).second)
        return Status::Invalid("line ", line, ": ", name, " is given twice");
      if (block.second.IsNull()) continue;
      if (name == "source" || name == "sink" || name == "pipeline") {
        const auto take = name == "source" ? &PipelineReader::TakeSource
                          : name == "sink" ? &PipelineReader::TakeSink
                                           : &PipelineReader::TakeSetting;
        ARROW_RETURN_NOT_OK(ReadEntries(block.second, name, std::bind_front(take, this)));
      } else if (name != "route" && name != "transform") {
        return At(RefuseKey("source, sink, route, transform and pipeline"), "line ", line, ": ",
                  name);
      } else if (!block.second.IsSequence()) {
        return Status::Invalid("line ", line, ": each entry of ", name, " begins with a dash");
      } else {
        for (const YAML::Node& entry : block.second)
          ARROW_RETURN_NOT_OK(name == "route" ? ReadRoute(entry) : ReadRule(entry));
      }
    }
    return std::move(pipeline_);
  }

 private:
  Status Add(std::string_view key, std::string_view value, OptionScopes scopes, Properties& to) {
    ARROW_ASSIGN_OR_RAISE(const Option option, ResolveOption(key, value, scopes, context_));
    return AddOption(option, to);
  }

  Status TakeSource(const std::string& key, const std::string& value) {
    constexpr std::array kScopes = {OptionSpec::kCdc, OptionSpec::kCdcNoEffect};
    if (key == "name") return Status::OK();
    if (key == "tables") return TableIds::Parse(value).Value(&pipeline_.tables);
    if (key == "tables.exclude") return TableIds::Parse(value).Value(&pipeline_.excluded);
    if (key == "type") {
      pipeline_.scheme = absl::AsciiStrToLower(value);
      if (pipeline_.scheme == "postgres") pipeline_.scheme = "postgresql";
      if (pipeline_.scheme == "mariadb") pipeline_.scheme = "mysql";
      if (pipeline_.scheme == "mysql" || pipeline_.scheme == "postgresql") return Status::OK();
      return Status::NotImplemented(value, " is not supported; use mysql or postgres");
    }
    if (key == "schema-change.enabled" || key.ends_with("newly-added-table.enabled")) {
      if (absl::EqualsIgnoreCase(value, "true")) return Status::OK();
      return Status::NotImplemented("it cannot be turned off; leave it out");
    }
    return Add(key, value, kScopes, pipeline_.source_options);
  }

  Status TakeSink(const std::string& key, const std::string& value) {
    if (key == "name") return Status::OK();
    if (key == "path") {
      pipeline_.lake = value;
      return Status::OK();
    }
    if (key != "type")
      return Add(absl::StripPrefix(key, "table.properties."), value, kHudiScopes,
                 pipeline_.sink_options);
    if (absl::EqualsIgnoreCase(value, "hudi")) return Status::OK();
    return Status::NotImplemented(value, " is not supported; use hudi");
  }

  Status TakeSetting(const std::string& key, const std::string& value) {
    using enum SchemaChange;
    static const std::map<std::string, SchemaChange> behaviors = {
        {"evolve", kEvolve}, {"lenient", kLenient}, {"exception", kException}};
    if (key == "name") return Status::OK();
    if (key == "parallelism") {
      context_.Notice("a pipeline's parallelism has no effect in Cowl, which has --threads");
      return Status::OK();
    }
    if (key == "local-time-zone") {
      pipeline_.zone = value;
      return LoadZone(value).status();
    }
    if (key == option::kCommitInterval) return TakeSink(key, value);
    if (key != "schema.change.behavior")
      return RefuseKey(
          "name, parallelism, local-time-zone, schema.change.behavior and "
          "execution.checkpointing.interval");
    const auto found = behaviors.find(absl::AsciiStrToLower(value));
    if (found == behaviors.end())
      return Status::NotImplemented(value, " is not supported; use evolve, lenient or exception");
    pipeline_.schema_change = found->second;
    return Status::OK();
  }

  Status ReadRoute(const YAML::Node& entry) {
    Route& route = pipeline_.routes.emplace_back();
    ARROW_RETURN_NOT_OK(ReadEntries(entry, "route", [&](const auto& key, const auto& value) {
      if (key == "source-table") return TableIds::Parse(value).Value(&route.sources);
      if (key == "sink-table") {
        route.sink = value;
      } else if (key == "replace-symbol") {
        route.symbol = value;
      } else if (key != "description") {
        return RefuseKey("source-table, sink-table, replace-symbol and description");
      }
      return Status::OK();
    }));
    if (!route.sources.empty() && !route.sink.empty()) return Status::OK();
    return Status::Invalid("line ", entry.Mark().line + 1,
                           ": a route needs source-table and sink-table");
  }

  Status ReadTableOptions(const std::string& text, const std::string& delimiter, Rule& rule) {
    for (const std::string_view pair : absl::StrSplit(text, delimiter, absl::SkipWhitespace())) {
      const size_t equals = pair.find('=');
      if (equals == std::string_view::npos) return Status::Invalid("give KEY=VALUE pairs");
      const std::string_view key = absl::StripAsciiWhitespace(pair.substr(0, equals));
      if (key == "comment") continue;
      ARROW_RETURN_NOT_OK(Add(key, absl::StripAsciiWhitespace(pair.substr(equals + 1)),
                              kTableScopes, rule.table_options));
    }
    return Status::OK();
  }

  Status ReadRule(const YAML::Node& entry) {
    Rule& rule = pipeline_.rules.emplace_back();
    ARROW_RETURN_NOT_OK(ReadEntries(entry, "transform", [&](const auto& key, const auto& value) {
      if (key == "source-table") return TableIds::Parse(value).Value(&rule.sources);
      if (key == "table-options")
        return ReadTableOptions(value, entry["table-options.delimiter"].as<std::string>(","), rule);
      if (key == "projection") {
        rule.projection = absl::StripPrefix(absl::StripAsciiWhitespace(value), "\\");
      } else if (key == "filter") {
        rule.filter = absl::StripAsciiWhitespace(value);
      } else if (key == "primary-keys" || key == "partition-keys") {
        (key == "primary-keys" ? rule.key : rule.partition) = SplitList(value);
      } else if (key != "description" && key != "table-options.delimiter") {
        return RefuseKey(
            "source-table, projection, filter, primary-keys, partition-keys, table-options and "
            "description");
      }
      return Status::OK();
    }));
    if (!rule.sources.empty()) return Status::OK();
    return Status::Invalid("line ", entry.Mark().line + 1, ": a transform needs source-table");
  }

  Context& context_;
  Pipeline pipeline_;
};

}  // namespace

Result<Pipeline> ReadPipeline(const std::string& path, Context& context) {
  constexpr size_t kMostBytes = 4 * kMiB;
  ARROW_ASSIGN_OR_RAISE(const std::string place, IsRemoteUri(path) ? path : LocalPathOf(path));
  ARROW_ASSIGN_OR_RAISE(const std::string text,
                        ReadLocated(IsRemoteUri(place) ? place : "file://" + place, context));
  if (text.size() > kMostBytes) return Status::Invalid(path, " is over the limit of 4 MiB");
  const Result<Pipeline> pipeline =
      Catching([&] { return PipelineReader(context).Read(YAML::Load(text)); });
  if (const size_t tab = text.find("\n\t"); !pipeline.ok() && tab != std::string::npos) {
    return Status::Invalid(path, ", line ", std::ranges::count(text.substr(0, tab), '\n') + 2,
                           ": it is indented with a tab, and YAML takes only spaces");
  }
  return At(pipeline, path);
}

}  // namespace cowl::mirror
