#include "mirror/lake.h"

#include "cowl/errors.h"
#include "cowl/mirror.h"
#include "table/options.h"

namespace cowl {
namespace mirror {

Result<Lake> Lake::Open(const std::string& path, TableOptions options) {
  Lake self;
  if (!options.runtime) {
    ARROW_ASSIGN_OR_RAISE(options.runtime, Runtime::Make());
  }
  if (auto password = options.properties.extract(option::kPassword))
    self.source_options_.insert(std::move(password));
  Context& context = options.runtime->context();
  ARROW_ASSIGN_OR_RAISE(const Properties resolved, ResolveOptions(options, context));
  ARROW_ASSIGN_OR_RAISE(self.place_, Locate(path, context, RemoteOptionsOf(resolved)));
  self.options_ = std::move(options);
  return self;
}

Result<std::vector<std::string>> Lake::ListTables() const {
  ARROW_ASSIGN_OR_RAISE(const auto entries, place_.storage->List(place_.path));
  std::vector<std::string> names;
  for (const FileEntry& entry : entries) {
    if (!entry.is_directory || entry.name.starts_with('.')) continue;
    ARROW_ASSIGN_OR_RAISE(const bool is_table, Table::Exists(PathOf(entry.name), options_));
    if (is_table) names.push_back(entry.name);
  }
  return names;
}

Result<std::map<std::string, MirrorCheckpoint>> Lake::ReadCheckpoints() const {
  ARROW_ASSIGN_OR_RAISE(const auto names, place_.storage->ListNames(OwnFolder()));
  std::map<std::string, MirrorCheckpoint> checkpoints;
  for (const std::string& name : names) {
    ARROW_ASSIGN_OR_RAISE(auto checkpoint, StateDirOf(name).ReadCheckpoint());
    if (checkpoint) checkpoints[name] = *std::move(checkpoint);
  }
  return checkpoints;
}

Result<Effects> Lake::Patiently(const std::function<Result<Effects>()>& service) const {
  Result<Effects> effects = service();
  Backoff backoff = context().MakeBackoff(absl::Milliseconds(50), absl::Milliseconds(300));
  while (IsCommitConflict(effects.status()) && backoff.elapsed() < absl::Minutes(2)) {
    ARROW_RETURN_NOT_OK(context().Sleep(backoff.NextPause()));
    effects = service();
  }
  return effects;
}

}  // namespace mirror

Result<bool> IsLake(const std::string& path, const TableOptions& options) {
  ARROW_ASSIGN_OR_RAISE(const auto lake, mirror::Lake::Open(path, options));
  ARROW_ASSIGN_OR_RAISE(const bool is_table, Table::Exists(lake.place().address, lake.options()));
  if (is_table) return false;
  ARROW_ASSIGN_OR_RAISE(const auto tables, lake.ListTables());
  return !tables.empty();
}

}  // namespace cowl
