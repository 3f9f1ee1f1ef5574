#include "metadata/index_changes.h"

#include <arrow/api.h>

#include "read/sorter.h"
#include "table/metadata_table.h"

namespace cowl {

Status IndexChanges::Add(std::string_view key, std::string_view value) {
  const std::lock_guard lock(mutex_);
  keys_.Add(key);
  values_.Add(value);
  ++size_;
  return keys_.bytes.size() + values_.bytes.size() < kMiB ? Status::OK() : Flush();
}

Status IndexChanges::Flush() {
  using arrow::field;
  const ArrayPtr keys = keys_.Finish();
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr values, values_.Finish()->View(arrow::binary()));
  if (keys->length() == 0) return Status::OK();
  const auto schema = arrow::schema({field("key", arrow::utf8()), field("value", arrow::binary())});
  return held_.Add(arrow::RecordBatch::Make(schema, keys->length(), {keys, values}), 0);
}

Status IndexChanges::Drain(size_t groups, const Visit& visit) {
  ARROW_RETURN_NOT_OK(Flush());
  if (size_ == 0) return Status::OK();
  Sorter sorter(context_, {0, 1, 2});
  for (Piece& piece : held_.Take(0)) {
    ARROW_ASSIGN_OR_RAISE(BatchPtr rows, std::exchange(piece, {}).Load());
    std::vector<int32_t> numbers;
    for (const auto key : AsStrings(rows->columns()[0]))
      numbers.push_back(static_cast<int32_t>(IndexGroupOf(key.value_or(""), groups)));
    ARROW_ASSIGN_OR_RAISE(rows, rows->AddColumn(0, "group", ToArray(std::move(numbers))));
    ARROW_RETURN_NOT_OK(sorter.Add(rows));
  }
  // A key's last row is the one that counts, as a removal sorts first.
  std::optional<size_t> group;
  std::string key;
  std::string value;
  ARROW_RETURN_NOT_OK(sorter.Drain([&](const BatchPtr& rows) {
    const auto* numbers = rows->column_data()[0]->GetValues<int32_t>(1);
    const arrow::StringArray& keys = AsStrings(rows->columns()[1]);
    const auto& values = static_cast<const arrow::BinaryArray&>(*rows->columns()[2]);
    for (int64_t row = 0; row < keys.length(); ++row) {
      if (group && keys.GetView(row) != key) ARROW_RETURN_NOT_OK(visit(*group, key, value));
      group = numbers[row];
      key = keys.GetView(row);
      value = values.GetView(row);
    }
    return Status::OK();
  }));
  return visit(group.value_or(0), key, value);
}

}  // namespace cowl
