#pragma once

#include "base/shuffle.h"
#include "mirror/shape.h"
#include "stream/router.h"

namespace cowl::mirror {

/// What some changes of one table come to.
struct Parcel {
  /// It must follow the commit's Rebuild, if that has one.
  Status Stage(Transaction& transaction) const;

  bool truncates = false;
  bool finds_keys_anywhere = false;
  /// In the order in which they apply.
  std::vector<std::pair<Operation, Pieces>> writes;
  /// JSON lines.
  std::string rejects;

  int64_t changes = 0;
  int64_t rows = 0;
  int64_t rejected = 0;
  int64_t nulled_values = 0;
};

/// Turns one table's changes into writes, and holds those, on disk if they are many. For one
/// thread.
class Lane {
 public:
  static Result<std::unique_ptr<Lane>> Make(const Plan& plan, const Rule& rule,
                                            const Record& record, const Table& table);

  /// The table's columns as the rule makes them.
  const SchemaPtr& schema() const { return schema_; }
  const RowDecoder& decoder() const { return decoder_; }
  Router& router() { return *router_; }
  /// Those whose values are decided by a source's row alone.
  const std::vector<std::string>& repeatable_columns() const { return repeatable_; }

  /// A change of kRow or kTruncate. After any error, only Clear may follow. A Restart asks for the
  /// changes since the last commit once more.
  Status Add(RowChange change);
  Status AddAll(const std::shared_ptr<RowBlock>& rows);

  bool empty() const { return queue_.empty() && parcel_.changes == 0; }
  int64_t memory_bytes() const { return queued_bytes_ + held_bytes_ + std::ssize(parcel_.rejects); }
  Status Spill();

  /// Leaves it empty.
  Result<Parcel> Take();
  /// For going back to the last commit, once none is under way.
  void Clear();

  /// Rows that cannot be stored are set aside, and are no error.
  bool sets_rows_aside = false;

 private:
  Lane(Context& context, RowDecoder decoder) : context_(context), decoder_(std::move(decoder)) {}

  Status ShapeQueue();
  /// Splits a range that fails until it finds the change to blame.
  Status ShapeRange(RowDecoder::Range changes);
  Status Hold(const Writes& writes);
  Status Reject(const RowChange& change, const Status& cause);

  Context& context_;
  RowDecoder decoder_;
  std::unique_ptr<Router> router_;
  SchemaPtr schema_;
  std::vector<std::string> repeatable_;

  std::deque<RowChange> queue_;
  int64_t queued_bytes_ = 0;
  /// Its targets are the parcel's writes.
  std::optional<Shuffle> held_;
  int64_t held_bytes_ = 0;
  Parcel parcel_;
};

}  // namespace cowl::mirror
