#pragma once

#include "cowl/services.h"
#include "publish/hive/hive_layout.h"

namespace cowl {

/// Brings a metastore up to date with a table. For one thread at a time.
class HiveSync {
 public:
  static bool IsOn(const TableStore& store) { return store.opened.IsSet(option::kSync); }
  /// Checks the table's sync options. It makes no request.
  static Result<std::unique_ptr<HiveSync>> Make(std::shared_ptr<const TableStore> store);
  HiveSync(std::shared_ptr<const TableStore> store, Metastore metastore)
      : store_(std::move(store)), metastore_(std::move(metastore)) {}

  /// It looks only at the partitions of the commits since the last sync, unless it `looks_at_all`
  /// or those commits are no longer on the timeline.
  Result<Effects> Run(bool looks_at_all = false);

  /// For a writer, whose commit stands whatever happens here: a failure is a notice.
  bool Try();

 private:
  struct Name {
    std::string name;
    /// Unset for one that is kept up to date only if it is there, and is of this table.
    std::optional<HiveView> view;
  };

  std::string BareName() const;
  std::vector<Name> Names() const;
  Status SyncName(const Snapshot& snapshot, const Name& name, bool looks_at_all);
  Status SyncIcebergView(const Snapshot& snapshot);
  /// Gives the registered table the columns and parameters that `lay_out` sets.
  Status Alter(HiveTable& table, const std::function<void(HiveTable&)>& lay_out);
  Result<HiveTable> Register(const Snapshot& snapshot, const Name& name);
  Status SyncAllPartitions(const Snapshot& snapshot, const HiveTable& table);
  Status SyncPartitionsAfter(const Snapshot& snapshot, const HiveTable& table,
                             const std::string& time);
  Status Add(const HiveTable& table, const HivePartitions& partitions);
  Status Drop(const HiveTable& table, const std::vector<std::string>& values);
  void Note(const char* action, const HiveTable& table,
            const std::vector<std::string>& values = {});

  std::shared_ptr<const TableStore> store_;
  Metastore metastore_;
  std::string database_;
  Effects effects_;
  /// Of this run, once they have been looked for.
  std::optional<std::set<std::string>> live_partitions_;
  /// What Try last said.
  std::string complaint_;
};

/// One Try, if the table's options ask for it.
void SyncIfOn(const std::shared_ptr<const TableStore>& store);

}  // namespace cowl
