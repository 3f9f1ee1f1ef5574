#pragma once

#include "cdc/row_digests.h"
#include "cdc/row_pipeline.h"
#include "cowl/scan.h"
#include "services/purged_keys.h"

namespace cowl {

/// The ways in which a table is meant to differ from its sources.
struct Tolerance {
  bool keeps_rows = false;
  bool lacks_rows = false;
  /// Several rows of the sources may have one key.
  bool shares_keys = false;
};

/// Keys of integer columns, from past `after` up to `last`. An empty bound is none.
struct KeyRange {
  std::vector<std::string> columns;
  std::vector<int64_t> after;
  std::vector<int64_t> last;
};

/// Compares a table with its sources while both change, in this order: AddSource for all rows,
/// ReadLake and, if anything differs, AddSource again, Confirm and VisitRepair. Each key that
/// changes from before the first of these on must be excused. It is for one thread, but for the
/// work that ReadLake returns.
class Comparison {
 public:
  using Take = std::function<Status(Operation, const BatchPtr&)>;

  /// The sources' rows are shaped as that pipeline would, which is not written to.
  static Result<std::unique_ptr<Comparison>> Make(const RowPipeline& model, Tolerance tolerance,
                                                  std::optional<int64_t> expected_rows = {});

  /// How many keys may differ.
  static int64_t MostDifferences(const Context& context);

  Status AddSource(const std::shared_ptr<RowBlock>& rows);
  /// The work gives a CapacityError past MostDifferences. Until it has ended, only Excuse may be
  /// called.
  Result<std::function<Status()>> ReadLake(KeyRange range = {});

  /// Drops the differences that the second reading has not shown.
  Status Confirm();

  /// These take rows that are written to the table, a source's change, and record keys.
  Status Excuse(const arrow::RecordBatch& written);
  Status Excuse(const RowChange& change);
  Status ExcuseKeys(const ArrayPtr& keys);
  /// Drops the differences that have been excused.
  Status Settle();

  /// Gives the writes that mend the missing, extra and altered rows, the deletes first.
  Status VisitRepair(const Take& take) const;
  /// Reads the table again, and returns the keys that still differ.
  Result<std::set<std::string>> ReadBack() const;

  const Differences& differences() const { return differences_; }
  Difference::Kind KindOf(const Difference& difference) const {
    return difference.KindFor(is_keyless_);
  }
  /// The rows that differ in that way.
  int64_t Count(Difference::Kind kind) const;
  /// As in "2 missing, 1 altered (in price)".
  std::string Summary() const;
  /// The table's columns that are not compared, since no source's row decides them.
  std::vector<std::string> IgnoredColumns() const;

  struct Counts {
    int64_t source_rows = 0;
    int64_t lake_rows = 0;
    /// The rows that differ as they are meant to.
    int64_t kept_rows = 0;
    int64_t purged_rows = 0;
    /// Some of a keyless table's equal rows changed meanwhile, so their number is not proved.
    bool is_unsure = false;
    /// The errors of the first few source rows that cannot be stored.
    std::vector<std::string> unstorable;
  };
  const Counts& counts() const { return counts_; }

 private:
  struct Digested {
    ArrayPtr keys;
    /// With the compared columns.
    BatchPtr rows;
    std::vector<uint64_t> hashes;
  };
  using VisitLakeRows = std::function<Status(const BatchPtr&, const Digested&)>;

  Comparison(const RowPipeline& model, Tolerance tolerance);

  std::unique_ptr<RowPipeline> MakeShaper(const RowDecoder& decoder, Take take) const;
  /// The rows may be the table's own, with their record keys.
  Result<Digested> Digest(const arrow::RecordBatch& rows) const;
  Status TakeSource(Operation operation, const BatchPtr& rows);
  Status VisitLake(const ScanRequest& request, const VisitLakeRows& visit) const;
  Status VisitDifferingLake(const VisitLakeRows& visit) const;
  Status FindDifferences(RowDigests& digests, const KeyRange& range);
  Status Judge(std::string_view key, const Difference& difference, bool has_changed);
  bool IsTolerated(const Difference& difference) const;
  /// Holds the rows whose keys differ, and notes their columns.
  Status Hold(const BatchPtr& rows, const Digested& digested, Shuffle& held);
  Status VisitHeld(const Pieces& held, Operation operation, const Take& take) const;

  Context& context_;
  const std::shared_ptr<Sink> sink_;
  const Tolerance tolerance_;
  const bool is_keyless_;
  PurgedKeys purged_;
  SchemaPtr all_columns_;
  SchemaPtr compared_;

  std::unique_ptr<RowPipeline> sources_;
  std::unique_ptr<RowPipeline> excuses_;
  /// Null from ReadLake on, when excused keys wait for Settle.
  std::shared_ptr<RowDigests> digests_;
  arrow::ArrayVector excused_;

  Differences differences_;
  Counts counts_;
  Shuffle source_rows_;
  Pieces replacements_;
  Pieces lake_rows_;
};

}  // namespace cowl
