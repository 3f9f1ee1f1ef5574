#include "cdc/pending_cascades.h"

namespace cowl {
namespace {

// Returns whether the key's action changes anything that the table has.
Result<bool> CanReplay(const ForeignKey& key, bool deletes_rows, const RowDecoder& decoder) {
  const auto is_unused = [&](const std::string& name) { return !decoder.Uses(name); };
  if (!deletes_rows && std::ranges::all_of(key.columns, is_unused)) return false;
  for (size_t i = 0; i < key.columns.size(); ++i) {
    const FieldPtr copy = decoder.CopyOf(key.columns[i]);
    if (!copy || (!key.collations[i].empty() && copy->type()->id() != arrow::Type::STRING))
      return Status::NotImplemented("a cascade has gone by `", key.columns[i],
                                    "`, which it does not have as it is");
    if (!deletes_rows && !decoder.OnlyCopies(key.columns[i]))
      return Status::NotImplemented("a cascade has changed `", key.columns[i],
                                    "`, on which its other columns or its filter may depend");
  }
  return true;
}

Result<std::vector<ValueBytes>> ReferencedValues(const RowBlock& block, int32_t row,
                                                 const ForeignKey& key, const RowDecoder& decoder) {
  std::vector<ValueBytes> values;
  for (size_t i = 0; row >= 0 && i < key.columns.size(); ++i) {
    const Result<ArrayPtr> value = decoder.DecodeAs(key.columns[i], block, row, key.referenced[i]);
    if (IsUnavailable(value.status())) return value.status();
    if (!value.ok())
      return Status::NotImplemented("a cascade has brought a value that `", key.columns[i],
                                    "` cannot be compared with");
    values.push_back(BytesOfValue(**value, 0));
  }
  return values;
}

}  // namespace

Status PendingCascades::Add(const RowChange& change, int64_t step, const SourceName& source,
                            const ForeignKeys& keys, RowPipeline& pipeline) {
  if (std::ssize(rows_before) >= MostParentChanges(pipeline.context()))
    return Status::NotImplemented("one transaction has changed too many of its parents' rows");
  const RowDecoder& decoder = pipeline.decoder();
  const ChangeShape logged = ChangeShape::Of(change);
  const std::vector<ChangeShape> consequences = logged.Consequences(keys);
  ARROW_RETURN_NOT_OK(pipeline.WriteQueue());
  // A step is noted first, so that what is noted of it before an error can still be replayed.
  rows_before[step] = pipeline.written_rows();
  for (size_t index = 0; index < keys.size(); ++index) {
    const ForeignKey& key = keys[index];
    const auto matters = [&](const ChangeShape& cause) -> Result<bool> {
      if (key.child != source || !cause.Fires(key)) return false;
      return CanReplay(key, cause.deletes && key.on_delete == ForeignKey::kCascade, decoder);
    };
    bool is_indirect = false;
    for (const ChangeShape& cause : consequences) {
      ARROW_ASSIGN_OR_RAISE(const bool fires, matters(cause));
      is_indirect |= fires;
    }
    if (is_indirect) fired[index].indirect_steps.push_back(step);
    ARROW_ASSIGN_OR_RAISE(const bool is_direct, matters(logged));
    if (!is_direct) continue;
    ParentChange parent{step};
    ARROW_ASSIGN_OR_RAISE(parent.before,
                          ReferencedValues(*change.block, change.before, key, decoder));
    ARROW_ASSIGN_OR_RAISE(parent.after,
                          ReferencedValues(*change.block, change.after, key, decoder));
    fired[index].logged.push_back(std::move(parent));
  }
  return Status::OK();
}

}  // namespace cowl
