#include "sql/engine/joined_table.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/api.h>
#include <arrow/compute/cast.h>

#include "base/columns.h"
#include "base/key_table.h"

namespace cowl {
namespace {

// Equal integers of any width have the same text. Nulls match nothing, and get no shard.
Result<std::vector<int32_t>> ShardsOfValues(const ArrayPtr& values, int32_t shards) {
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr texts, arrow::compute::Cast(*values, arrow::utf8()));
  std::vector<int32_t> targets;
  targets.reserve(texts->length());
  for (const auto text : AsStrings(texts)) targets.push_back(text ? ShardOf(*text, shards) : -1);
  return targets;
}

std::string IdentityOf(const Scan& scan, const ScanRequest& request) {
  std::string identity = scan.version();
  absl::StrAppend(&identity, "\n",
                  absl::StrJoin(request.columns.value_or(std::vector<std::string>()), "\n"));
  for (const Filter& filter : request.filters) {
    absl::StrAppend(&identity, "\n", filter.column, "\n", filter.op);
    for (int64_t i = 0; filter.values && i < filter.values->length(); ++i) {
      const std::string value = filter.values->GetScalar(i).ValueOrDie()->ToString();
      absl::StrAppend(&identity, " ", value.size(), ":", value);
    }
  }
  return identity;
}

}  // namespace

class JoinedTable::NarrowedScan : public Scan {
 public:
  NarrowedScan(JoinedTable& table, std::shared_ptr<Scan> whole, int column, ArrayPtr keys)
      : table_(table), whole_(std::move(whole)), column_(column), keys_(std::move(keys)) {}

  const SchemaPtr& schema() const override { return whole_->schema(); }

  Result<int64_t> EstimateRows() const override {
    // The stream's side is then the one that the join holds in memory.
    return table_.shards_.empty() ? whole_->EstimateRows() : 2 * keys_->length() + 1;
  }

  Result<std::vector<ScanTask>> Plan(const ScanRequest& request) const override {
    return table_.Plan(*whole_, request, schema()->field(column_)->name(), keys_);
  }

 private:
  JoinedTable& table_;
  const std::shared_ptr<Scan> whole_;
  const int column_;
  const ArrayPtr keys_;
};

std::shared_ptr<Scan> JoinedTable::Narrow(std::shared_ptr<Scan> scan, int column, ArrayPtr keys) {
  const arrow::Type::type stored = scan->schema()->field(column)->type()->id();
  const bool is_alike = arrow::is_integer(stored)
                            ? arrow::is_integer(keys->type_id())
                            : stored == arrow::Type::STRING && keys->type_id() == stored;
  if (!is_alike) return scan;
  return std::make_shared<NarrowedScan>(*this, std::move(scan), column, std::move(keys));
}

Result<std::vector<ScanTask>> JoinedTable::Plan(const Scan& scan, const ScanRequest& request,
                                                const std::string& column, const ArrayPtr& keys) {
  // Keeping the rows costs a few scans, which a table that changes with every batch would waste.
  constexpr int64_t kSightingsToKeep = 3;
  if (keys->length() == 0) return std::vector<ScanTask>();
  if (scan.version().empty()) {
    ScanRequest narrow = request;
    narrow.filters.push_back({column, Filter::kIn, keys});
    return scan.Plan(narrow);
  }
  if (std::string identity = IdentityOf(scan, request); identity != identity_) {
    identity_ = std::move(identity);
    sightings_ = 0;
    shards_.clear();
  }
  if (sightings_ + 1 == kSightingsToKeep) ARROW_RETURN_NOT_OK(Load(scan, request, column));
  ++sightings_;
  if (shards_.empty()) return scan.Plan(request);
  ARROW_ASSIGN_OR_RAISE(const auto targets, ShardsOfValues(keys, std::ssize(shards_)));
  std::set<int32_t> wanted(targets.begin(), targets.end());
  wanted.erase(-1);
  std::vector<ScanTask> tasks;
  for (const int32_t shard : wanted) {
    for (const Piece& piece : shards_[shard]) {
      tasks.emplace_back([&piece]() -> Result<std::shared_ptr<arrow::RecordBatchReader>> {
        ARROW_ASSIGN_OR_RAISE(BatchPtr rows, piece.Load());
        return arrow::RecordBatchReader::Make({std::move(rows)});
      });
    }
  }
  return tasks;
}

Status JoinedTable::Load(const Scan& scan, const ScanRequest& request, const std::string& column) {
  constexpr int64_t kShardRows = 256;
  constexpr int64_t kMostShards = 4096;
  // Each spill leaves a piece for each shard, and those stay in memory.
  constexpr int64_t kMostSpills = 32;
  const int64_t budget = context_.working_bytes / 8;
  ARROW_ASSIGN_OR_RAISE(const int64_t rows, scan.EstimateRows());
  const auto count = static_cast<int32_t>(std::min(1 + rows / kShardRows, kMostShards));
  Shuffle shuffle(context_, budget);
  ARROW_ASSIGN_OR_RAISE(const auto reader, scan.Read(request));
  int64_t bytes = 0;
  for (const auto& next : *reader) {
    ARROW_ASSIGN_OR_RAISE(const BatchPtr batch, next);
    const ArrayPtr values = batch->GetColumnByName(column);
    bytes += RowBytes(*batch);
    if (!values || bytes > kMostSpills * budget) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(const auto targets, ShardsOfValues(values, count));
    ARROW_RETURN_NOT_OK(shuffle.Add(batch, targets));
  }
  for (int32_t shard = 0; shard < count; ++shard) shards_.push_back(shuffle.Take(shard));
  return Status::OK();
}

}  // namespace cowl
