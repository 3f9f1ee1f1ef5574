#include "stream/transform.h"

#include <numeric>

#include <arrow/api.h>

#include "base/columns.h"
#include "write/conversion.h"

namespace cowl {
namespace {

class ColumnPicker : public Transform {
 public:
  ColumnPicker(SchemaPtr input, std::vector<int> picked)
      : input_(std::move(input)), picked_(std::move(picked)) {}

  Result<Output> Apply(const BatchPtr& rows) override {
    ARROW_ASSIGN_OR_RAISE(BatchPtr picked, rows->SelectColumns(picked_));
    return Output{std::move(picked), FirstNumbers(rows->num_rows())};
  }

  std::optional<std::set<int>> SourcesOf(const std::string& column) const override {
    const int index = FindField(input_->fields(), column);
    return index < 0 ? std::nullopt : std::optional(std::set{index});
  }

  bool KeepsEveryRow() const override { return true; }

  bool IsCopy(const std::string& column) const override { return SourcesOf(column).has_value(); }

  Result<BatchPtr> ApplyToAll(const BatchPtr& rows,
                              const std::vector<std::string>& columns) override {
    std::vector<int> places(columns.size());
    std::ranges::transform(columns, places.begin(),
                           [&](const auto& name) { return FindField(input_->fields(), name); });
    return rows->SelectColumns(places);
  }

 private:
  SchemaPtr input_;
  std::vector<int> picked_;
};

}  // namespace

std::unique_ptr<Transform> PickColumns(SchemaPtr input, const arrow::FieldVector& wanted) {
  std::vector<int> picked = MatchColumns(wanted, input->fields());
  std::erase(picked, -1);
  return std::make_unique<ColumnPicker>(std::move(input), std::move(picked));
}

std::vector<int32_t> FirstNumbers(int64_t count) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace cowl
