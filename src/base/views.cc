#include "base/views.h"

#include <arrow/api.h>
#include <arrow/util/bitmap_ops.h>

namespace cowl {
namespace {

// Arrow's builders, and DuckDB, mark each member of a null struct as null too.
Result<ArrayPtr> WithoutNullsInRequiredMembers(const ArrayPtr& values) {
  if (!arrow::is_nested(values->type_id())) return values;
  const auto data = values->data()->Copy();
  if (values->type_id() != arrow::Type::STRUCT) {
    for (auto& items : data->child_data) {
      ARROW_ASSIGN_OR_RAISE(const ArrayPtr mended,
                            WithoutNullsInRequiredMembers(arrow::MakeArray(items)));
      items = mended->data();
    }
    return arrow::MakeArray(data);
  }
  // Flattened members begin at the struct's own offset, so its bitmap must too.
  const auto& structs = static_cast<const arrow::StructArray&>(*values);
  data->offset = 0;
  if (data->buffers[0] && values->offset() > 0) {
    ARROW_ASSIGN_OR_RAISE(
        data->buffers[0],
        arrow::internal::CopyBitmap(arrow::default_memory_pool(), values->null_bitmap_data(),
                                    values->offset(), values->length()));
  }
  for (int i = 0; i < structs.num_fields(); ++i) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr flat, structs.GetFlattenedField(i));
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr member, WithoutNullsInRequiredMembers(flat));
    auto& stored = data->child_data[i] = member->data()->Copy();
    if (values->type()->field(i)->nullable() || member->null_count() > values->null_count())
      continue;
    stored->buffers[0] = nullptr;
    stored->null_count = 0;
  }
  return arrow::MakeArray(data);
}

}  // namespace

Result<ArrayPtr> ViewAs(const ArrayPtr& values, const TypePtr& type) {
  ARROW_ASSIGN_OR_RAISE(ArrayPtr mended, WithoutNullsInRequiredMembers(values));
  if (mended->type()->Equals(type)) return mended;
  return mended->View(type);
}

}  // namespace cowl
