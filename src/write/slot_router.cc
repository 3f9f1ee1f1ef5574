#include "write/slot_router.h"

#include <arrow/api.h>

#include "write/key_lookup.h"
#include "write/writability.h"

namespace cowl {
namespace {

// Rows wait, spilling if they must, until as many keys as fit have come to be looked up at once.
class SlotRouter : public arrow::RecordBatchReader {
 public:
  SlotRouter(std::shared_ptr<const Snapshot> snapshot, KeyGenerator generator, RouteRequest request,
             std::shared_ptr<arrow::RecordBatchReader> input)
      : snapshot_(std::move(snapshot)),
        generator_(std::move(generator)),
        request_(std::move(request)),
        input_(std::move(input)) {
    arrow::FieldVector fields = input_->schema()->fields();
    fields.push_back(arrow::field(kSlotColumn, arrow::int32()));
    fields.push_back(arrow::field(kOrderColumn, arrow::int64()));
    schema_ = arrow::schema(fields);
  }

  Status Open() {
    ARROW_ASSIGN_OR_RAISE(preparer_, RowPreparer::Make(generator_, request_.schema,
                                                       snapshot_->schema().data->num_fields(),
                                                       *input_->schema(), request_.deletes));
    is_global_ = snapshot_->config().index == IndexType::kGlobal || !preparer_.knows_partitions();
    return Status::OK();
  }

  SchemaPtr schema() const override { return schema_; }

  Status ReadNext(BatchPtr* batch) override {
    return Catching([&] { return NextRouted(); }).Value(batch);
  }

 private:
  struct Window {
    KeyTable keys;
    /// By key: its text, its scope, and its slot if no group has it.
    std::vector<std::string_view> texts;
    std::vector<int32_t> scopes;
    std::vector<int32_t> homes;
    /// The further slots of a key that has several.
    std::map<int32_t, std::set<int32_t>> others;
    arrow::ArrayVector held;

    Pieces rows;
    std::vector<int32_t> key_of_row;
    size_t next_piece = 0;
    size_t next_row = 0;
  };

  Result<BatchPtr> NextRouted() {
    while (window_.next_piece == window_.rows.size()) {
      if (has_ended_) return nullptr;
      ARROW_RETURN_NOT_OK(Fill());
      if (request_.routing == Routing::kByLookup && !window_.rows.empty())
        ARROW_RETURN_NOT_OK(LookUp());
    }
    ARROW_ASSIGN_OR_RAISE(BatchPtr rows,
                          std::exchange(window_.rows[window_.next_piece++], {}).Load());
    RowRuns runs;
    std::vector<int32_t> slots;
    std::vector<int64_t> orders;
    for (int32_t row = 0; row < rows->num_rows(); ++row) {
      const int32_t key = window_.key_of_row[window_.next_row++];
      const int64_t order = request_.task << kOrderTaskShift | routed_++;
      const auto add = [&](int32_t slot, int64_t marks) {
        AddRow(runs, 0, row);
        slots.push_back(slot);
        orders.push_back(marks | order);
      };
      const auto others = window_.others.find(key);
      add(window_.homes[key], others == window_.others.end() ? 0 : kSharedMark);
      if (others == window_.others.end()) continue;
      for (const int32_t slot : others->second) add(slot, kSharedMark | kDuplicateMark);
    }
    if (slots.size() > rows->num_rows()) {
      ARROW_ASSIGN_OR_RAISE(rows, Gather(rows, runs));
    }
    arrow::ArrayVector columns = rows->columns();
    columns.insert(columns.end(), {ToArray(std::move(slots)), ToArray(std::move(orders))});
    return arrow::RecordBatch::Make(schema_, rows->num_rows(), std::move(columns));
  }

  Status Fill() {
    constexpr int64_t kKeyBytes = KeyTable::kEntryBytes + 48;
    Context& context = snapshot_->store().context();
    const int64_t budget = request_.routing == Routing::kByLookup ? context.working_bytes / 2 : 0;
    window_ = {};
    Shuffle rows(context, context.working_bytes * 4 / 10);
    for (int64_t bytes = 0; bytes <= budget;) {
      ARROW_RETURN_NOT_OK(context.CheckCancelled());
      ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, input_->Next());
      has_ended_ = !batch;
      if (has_ended_) break;
      if (batch->num_rows() == 0) continue;
      ARROW_ASSIGN_OR_RAISE(const PreparedRows prepared,
                            preparer_.Prepare(*batch, partition_buckets_));
      ARROW_RETURN_NOT_OK(AddKeys(prepared));
      bytes += kKeyBytes * batch->num_rows() + AsStrings(prepared.keys).total_values_length();
      ARROW_RETURN_NOT_OK(rows.Add(batch, 0));
    }
    window_.rows = rows.Take(0);
    return Status::OK();
  }

  Status AddKeys(const PreparedRows& rows) {
    // A copy, since a key column may share a buffer with all the others.
    ARROW_ASSIGN_OR_RAISE(window_.held.emplace_back(), arrow::Concatenate({rows.keys}));
    const arrow::StringArray& keys = AsStrings(window_.held.back());
    std::vector<int32_t> scopes;
    scopes.reserve(rows.partition_buckets.size());
    for (const int32_t partition_bucket : rows.partition_buckets)
      scopes.push_back(is_global_ ? 0 : partition_buckets_[partition_bucket].partition);
    std::vector<int32_t> ids;
    window_.keys.Insert(keys, scopes.data(), ids);
    for (size_t row = 0; row < ids.size(); ++row) {
      if (ids[row] < window_.homes.size()) continue;
      const PartitionBucket& partition_bucket = partition_buckets_[rows.partition_buckets[row]];
      window_.texts.push_back(keys.GetView(row));
      window_.scopes.push_back(scopes[row]);
      window_.homes.push_back(
          request_.routing == Routing::kByBucket
              ? Slot::OfBucket(partition_buckets_.partitions()[partition_bucket.partition],
                               partition_bucket.bucket, request_.slots)
              : Slot::OfKey(keys.GetView(row), request_.slots));
    }
    window_.key_of_row.insert(window_.key_of_row.end(), ids.begin(), ids.end());
    return Status::OK();
  }

  Status LookUp() {
    std::map<int32_t, std::vector<std::string_view>> by_scope;
    for (size_t key = 0; key < window_.texts.size(); ++key)
      by_scope[window_.scopes[key]].push_back(window_.texts[key]);
    GroupPlans groups(snapshot_, partition_buckets_);
    if (is_global_) {
      ARROW_ASSIGN_OR_RAISE(const auto all, snapshot_->Partitions());
      for (const std::string& path : all)
        ARROW_RETURN_NOT_OK(groups.LoadPartition(partition_buckets_.AddPartition(path)));
      ARROW_RETURN_NOT_OK(ConsultRecordIndex(groups, [&] { return window_.texts; }));
    }
    std::map<int32_t, std::shared_ptr<const RowFilter>> filters;
    for (auto& [scope, keys] : by_scope) {
      if (!is_global_) ARROW_RETURN_NOT_OK(groups.LoadPartition(scope));
      filters[scope] = RowFilter::ForKeys(std::move(keys));
    }
    std::mutex mutex;
    std::vector<bool> is_stored(window_.homes.size());
    const auto filter_of = [&](int32_t partition) {
      return filters.at(is_global_ ? 0 : partition);
    };
    return ReadStoredKeys(groups, filter_of, [&](const BatchPtr& stored) {
      const GroupPlan& group = groups[*stored->column_data(kStoredGroup)->GetValues<int32_t>(1)];
      const int32_t slot = Slot::OfGroup(snapshot_->config(), group.slice, request_.slots);
      const std::vector<int32_t> scopes(stored->num_rows(), is_global_ ? 0 : group.partition);
      std::vector<int32_t> ids;
      window_.keys.Find(AsStrings(stored->column(kStoredKey)), scopes.data(), ids);
      std::erase(ids, KeyTable::kAbsent);
      const std::lock_guard lock(mutex);
      for (const int32_t key : ids) {
        // The least slot is the home, in whatever order the groups are read.
        int32_t& home = window_.homes[key];
        if (is_stored[key] && home != slot) window_.others[key].insert(std::max(home, slot));
        home = is_stored[key] ? std::min(home, slot) : slot;
        is_stored[key] = true;
      }
      return Status::OK();
    });
  }

  std::shared_ptr<const Snapshot> snapshot_;
  KeyGenerator generator_;
  RouteRequest request_;
  std::shared_ptr<arrow::RecordBatchReader> input_;
  SchemaPtr schema_;
  RowPreparer preparer_;
  bool is_global_ = false;
  PartitionBuckets partition_buckets_;
  Window window_;
  bool has_ended_ = false;
  int64_t routed_ = 0;
};

}  // namespace

Result<std::shared_ptr<arrow::RecordBatchReader>> RouteToSlots(
    std::shared_ptr<const Snapshot> snapshot, const RouteRequest& request,
    std::shared_ptr<arrow::RecordBatchReader> rows) {
  ARROW_ASSIGN_OR_RAISE(KeyGenerator generator, ChooseKeyGenerator(snapshot));
  auto router = std::make_shared<SlotRouter>(std::move(snapshot), std::move(generator), request,
                                             std::move(rows));
  ARROW_RETURN_NOT_OK(router->Open());
  return router;
}

}  // namespace cowl
