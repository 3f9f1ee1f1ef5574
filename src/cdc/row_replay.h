#pragma once

#include <functional>
#include <map>

#include "cdc/foreign_key.h"
#include "cdc/row_pipeline.h"
#include "stream/row_values.h"

namespace cowl {

/// A parent's row that was deleted, or whose referenced columns changed.
struct ParentChange {
  bool operator==(const ParentChange&) const = default;

  /// Numbers the logged change that began the cascade, among those of all tables.
  int64_t step = 0;
  /// The referenced columns' values. A delete has none afterwards.
  std::vector<ValueBytes> before;
  std::vector<ValueBytes> after;
};
using ParentChanges = std::vector<ParentChange>;

/// Works out the changes that a log gives only by values: those of the rows that foreign keys'
/// actions reach, and the deletes of a table that has no key. It follows each stored or written row
/// that one of them matches to the end of the commit, so the table is read once a commit.
struct RowReplay {
  /// One of the table's own foreign keys.
  struct Link {
    const ForeignKey* key;
    /// The table's columns that hold the key's.
    arrow::FieldVector columns;
    /// In the order of their steps.
    ParentChanges changes;
  };

  /// What the table's pipeline is to be given, the deletes first.
  struct Outcome {
    Pieces deletes;
    Pieces upserts;
    /// The changes of each of the referenced sets of columns.
    std::vector<ParentChanges> passed_on;
    /// A row that the source has deleted was not found.
    bool misses_rows = false;
  };

  /// All the table's earlier commits must have ended. It gives a CapacityError if there is too much
  /// to match in memory.
  Result<Outcome> Run(RowPipeline& pipeline) const;

  std::vector<Link> links;
  /// The sets of the table's columns that other foreign keys refer to.
  std::vector<arrow::FieldVector> referenced;
  /// By step, how many rows the pipeline had written when the step came.
  std::map<int64_t, int64_t> rows_before;
  /// As Database::SortKey.
  std::function<Result<std::string>(const std::string& collation, std::string_view text)> sort_key;
};

/// How many parents' changes a job may hold for one table between two commits.
int64_t MostParentChanges(const Context& context);

}  // namespace cowl
