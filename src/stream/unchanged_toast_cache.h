#pragma once

#include <deque>
#include <functional>

#include <absl/container/flat_hash_map.h>

#include "base/context.h"
#include "base/spill_file.h"
#include "cowl/scan.h"
#include "stream/changes.h"

namespace cowl {

/// Supplies the values that PostgreSQL leaves out of an update because they are large and have not
/// changed: from the rows that are not committed yet, or else from the table.
///
/// It keeps a column's values, on disk, only once one has been left out. That first time it gives a
/// Restart, to see the uncommitted rows again.
class UnchangedToastCache {
 public:
  using ScanRows = std::function<Result<std::shared_ptr<Scan>>()>;

  /// `scan_rows` gives the committed rows, and `copies` is as in SinkFacts. `keys_of` gives the
  /// record keys of a source's rows.
  UnchangedToastCache(Context& context, ScanRows scan_rows, arrow::FieldVector copies,
                      std::function<Result<ArrayPtr>(const BatchPtr&)> keys_of)
      : context_(context),
        scan_rows_(std::move(scan_rows)),
        copies_(std::move(copies)),
        keys_of_(std::move(keys_of)) {}

  /// Gives a CapacityError if the rows would be too large together.
  Status Fill(Changes& changes);
  /// For filled changes that are sure to be delivered, and the number of rows that they come to.
  Status Remember(const Changes& changes, int64_t written_rows);

  /// Thread-safe.
  void NoteCommitted(int64_t written_rows) { committed_rows_ += written_rows; }
  /// For a stream that goes back to its last commit.
  void Forget();

 private:
  /// A hash of a column's number and a record key.
  using Id = std::pair<uint64_t, uint64_t>;
  struct Place {
    int64_t offset;
    /// Negative for null.
    int64_t size;
  };
  /// Values that are dropped together, when the rows up to `written_rows` have been committed.
  struct Generation {
    std::shared_ptr<SpillFile> file;
    absl::flat_hash_map<Id, Place> places;
    int64_t written_rows = 0;
  };

  static Id IdOf(int column, std::string_view key);
  Status Turn();
  Status Keep(int column, const ArrayPtr& keys, const ArrayPtr& values,
              const std::vector<RowKind>& kinds);
  /// Null if it is not kept.
  const Generation* Holder(const Id& id) const;
  Result<ArrayPtr> Load(const Id& id, const TypePtr& type) const;
  /// Keeps the table's values for those keys.
  Status Fetch(int column, const arrow::Field& declared, const ArrayPtr& keys);
  Result<ArrayPtr> Filled(const Changes& changes, int column, const ArrayPtr& keys);

  Context& context_;
  const ScanRows scan_rows_;
  const arrow::FieldVector copies_;
  const std::function<Result<ArrayPtr>(const BatchPtr&)> keys_of_;

  std::set<int> columns_;
  std::deque<Generation> generations_;
  int64_t written_rows_ = 0;
  std::atomic<int64_t> committed_rows_ = 0;
  int64_t turned_at_ = 0;
};

Status OmittedValueIsLost(const arrow::Field& column, std::string_view why);

}  // namespace cowl
