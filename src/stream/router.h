#pragma once

#include "cowl/transaction.h"
#include "stream/changes.h"
#include "stream/sink.h"
#include "stream/transform.h"
#include "stream/unchanged_toast_cache.h"
#include "write/row_preparer.h"

namespace cowl {

/// Turns a source's changes into writes that a table is known to take, since a row that failed
/// within a transaction would take the good ones with it.
class Router {
 public:
  /// Refuses changes that could not be applied by the table's key. With `rebuilds`, they are for a
  /// transaction that gives the table the transform's columns.
  static Result<std::unique_ptr<Router>> Make(const SourceTraits& source,
                                              std::unique_ptr<Transform> transform,
                                              const Table& table, Operation operation,
                                              bool rebuilds = false);

  /// An error that IsRowFault is the fault of one of the rows. A CapacityError asks for fewer rows.
  Result<Writes> Route(Changes changes);

  /// The writes that the changes would come to, if they leave out no value. Nothing is remembered.
  Result<Writes> ToWrites(const Changes& changes);

  /// The record keys of a write's rows.
  Result<ArrayPtr> KeysOf(const arrow::RecordBatch& rows) const;

  const SinkFacts& facts() const { return facts_; }
  /// The table's columns.
  const SchemaPtr& schema() const { return schema_; }
  bool upserts() const { return operation_ == Operation::kUpsert; }
  UnchangedToastCache& toast_cache() { return *toast_cache_; }

  /// Whether the transactions that take its writes need FindKeysAnywhere.
  bool finds_keys_anywhere() const { return finds_keys_anywhere_; }

 private:
  Status PlanDeletes(const SourceTraits& source, const Table& table);
  void FindSinkFacts(const SourceTraits& source, const Table& table, const arrow::Schema& output);
  /// Takes the transform's own words out of its error, if they could quote a hidden value.
  template <typename T>
  Result<T> Discreetly(Result<T> transformed) const;
  Result<ArrayPtr> RecordKeys(const BatchPtr& rows);
  Result<PreparedRows> Prepare(const arrow::RecordBatch& rows, bool deleting,
                               PartitionBuckets& partition_buckets) const;
  /// The rows that leave nothing in the table, with the columns that find what they replace.
  Result<Transform::Output> FindDeletes(const Changes& changes,
                                        const std::vector<int32_t>& written);

  std::unique_ptr<Transform> transform_;
  KeyGenerator generator_;
  /// The table's schema as the rows will leave it, and how many columns it had before.
  SchemaPtr schema_;
  int old_columns_ = 0;
  SinkFacts facts_;
  std::optional<UnchangedToastCache> toast_cache_;
  Operation operation_ = Operation::kUpsert;
  /// The columns that a delete needs, the key's first. Empty if nothing is deleted.
  std::vector<std::string> delete_columns_;
  bool finds_keys_anywhere_ = false;
  /// A database's rows have values that the table does not get.
  bool hides_values_ = false;
};

}  // namespace cowl
