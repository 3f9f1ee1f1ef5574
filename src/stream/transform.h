#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/status.h"

namespace cowl {

/// Makes a sink's rows of a source's, each from one of them. An Invalid error is some row's fault.
class Transform {
 public:
  struct Output {
    BatchPtr rows;
    /// The input row that each came from, ascending.
    std::vector<int32_t> origins;
  };

  virtual ~Transform() = default;

  virtual Result<Output> Apply(const BatchPtr& rows) = 0;

  /// The input columns that alone decide an output column. Unset if anything else has a say.
  virtual std::optional<std::set<int>> SourcesOf(const std::string& column) const = 0;

  virtual bool KeepsEveryRow() const = 0;

  /// Whether an output column is its one source, unchanged but for its type.
  virtual bool IsCopy(const std::string& column) const = 0;

  /// Some columns that have sources, for every row, whether or not Apply would keep it.
  virtual Result<BatchPtr> ApplyToAll(const BatchPtr& rows,
                                      const std::vector<std::string>& columns) = 0;
};

/// Keeps those of the input's columns that are among `wanted`, in any letter case.
std::unique_ptr<Transform> PickColumns(SchemaPtr input, const arrow::FieldVector& wanted);

std::vector<int32_t> FirstNumbers(int64_t count);

}  // namespace cowl
