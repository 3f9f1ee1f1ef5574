#include "services/repeated_keys.h"

#include <arrow/api.h>

#include "base/columns.h"
#include "base/gather.h"
#include "base/key_table.h"
#include "format/meta_columns.h"
#include "read/slice_reader.h"

namespace cowl {

Result<RepeatedKeys> FindRepeatedKeys(const std::shared_ptr<const Snapshot>& snapshot,
                                      const CountedSlices& scope) {
  constexpr int64_t kKeyBytes = KeyTable::kEntryBytes + 72;
  constexpr size_t kMostExamples = 100;
  const SchemaPtr key_column = arrow::schema({arrow::field(kRecordKey, arrow::utf8())});
  const auto shards =
      static_cast<int32_t>(1 + scope.rows * kKeyBytes / snapshot->store().context().working_bytes);
  RepeatedKeys repeated;
  for (int32_t shard = 0; shard < shards; ++shard) {
    KeyTable seen;
    arrow::RecordBatchVector held;
    std::vector<int32_t> ids;
    const auto visit = [&](const SliceBatch& batch) {
      RowRuns runs;
      for (int32_t row = 0; row < batch.rows->num_rows(); ++row) {
        const std::string_view key = AsStrings(batch.rows->column(0)).GetView(row);
        if (ShardOf(key, shards) == shard) AddRow(runs, 0, row);
      }
      ARROW_ASSIGN_OR_RAISE(held.emplace_back(), Gather(batch.rows, runs));
      const arrow::StringArray& keys = AsStrings(held.back()->column(0));
      int32_t next_id = seen.size();
      seen.Insert(keys, nullptr, ids);
      for (int64_t row = 0; row < keys.length(); ++row) {
        const bool is_new = ids[row] == next_id;
        next_id += is_new ? 1 : 0;
        repeated.rows += is_new ? 0 : 1;
        if (!is_new && repeated.examples.size() < kMostExamples)
          repeated.examples.insert(keys.GetString(row));
      }
      return Status::OK();
    };
    for (const FileSlice& slice : scope.slices)
      ARROW_RETURN_NOT_OK(VisitSlice(snapshot, slice, {key_column}, visit));
  }
  return repeated;
}

}  // namespace cowl
