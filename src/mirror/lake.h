#pragma once

#include "cowl/services.h"
#include "mirror/state_dir.h"

namespace cowl::mirror {

/// A folder of tables, with the mirrors that have run in it.
class Lake {
 public:
  /// The options may have the source's password, which is kept apart.
  static Result<Lake> Open(const std::string& path, TableOptions options);

  Context& context() const { return options_.runtime->context(); }
  const Location& place() const { return place_; }
  const TableOptions& options() const { return options_; }
  const std::map<std::string, std::string>& source_options() const { return source_options_; }

  Result<std::vector<std::string>> ListTables() const;
  std::string PathOf(const std::string& table) const { return JoinPath(place_.address, table); }
  Result<std::shared_ptr<Table>> OpenTable(const std::string& name) const {
    return Table::Open(PathOf(name), options_);
  }

  std::string OwnFolder() const { return JoinPath(place_.path, kOwnFolder); }
  MirrorStateDir StateDirOf(const std::string& name) const { return {place_, name, context()}; }
  /// By the name of each mirror's folder.
  Result<std::map<std::string, MirrorCheckpoint>> ReadCheckpoints() const;

  /// Tries a service again while it conflicts, as a running mirror's work on a table ends soon.
  Result<Effects> Patiently(const std::function<Result<Effects>()>& service) const;

 private:
  Location place_;
  TableOptions options_;
  std::map<std::string, std::string> source_options_;
};

}  // namespace cowl::mirror
