#pragma once

#include "mirror/lane.h"

namespace cowl::mirror {

/// One of the lake's tables and where it stands. A copy may be handed to another thread.
struct LakeTable {
  /// It need not exist. `entry` is the checkpoint's.
  static Result<LakeTable> Open(const Plan& plan, const std::string& name, const Rule& rule,
                                const Json& entry);

  std::string PathIn(const Plan& plan) const { return JoinPath(plan.home.lake().address, name); }

  /// For the checkpoint: places that hold as long as the last commit's record stays what it is.
  Json Entry() const;
  /// Takes the record from that text, and its places from the entry if that still holds.
  Status Adopt(const std::string& text, const Json& entry);

  /// Refuses a shape that it cannot take.
  Status Check(const Shape& shape) const;
  /// Checks, and makes the table if there is none.
  Status Prepare(const Plan& plan, const Rule& rule, Record& next);

  /// `columns` are the lane's. Nothing changes here unless it succeeds.
  Result<CommitResult> Commit(const Plan& plan, Record next, const SchemaPtr& columns,
                              const Parcel& parcel);

  std::string name;
  /// Null if there is none yet.
  std::shared_ptr<Table> table;
  /// The last commit's record.
  std::optional<std::string> stored;
  /// That, with any later places.
  Record record;
  /// Something else has written it.
  bool is_foreign = false;
};

/// Those that a table is made with.
TableOptions OptionsForNew(const Plan& plan, const Rule& rule, const Shape& shape);

/// The sources that a checkpoint's entry names.
std::vector<SourceName> SourcesOfEntry(const Json& entry);

}  // namespace cowl::mirror
