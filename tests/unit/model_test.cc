// Random operations against a map from key to row. The parameter is the seed.

#include <random>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "table/table_store.h"
#include "unit/support.h"
#include "write/key_index.h"

namespace cowl::testing {
namespace {

struct Row {
  std::string id;
  std::optional<int64_t> ts;
  std::string p;
  int v = 0;
  bool deleted = false;

  std::string Line() const { return absl::StrCat(id, " ", *ts, " ", p, " ", v); }
};

// By partition (empty under a global index) and key.
using Model = std::map<std::pair<std::string, std::string>, Row>;

std::vector<std::string> LinesOf(const Model& model) {
  std::vector<std::string> lines;
  for (const auto& [key, row] : model) lines.push_back(row.Line());
  std::ranges::sort(lines);
  return lines;
}

class ModelTest : public TableFixture, public ::testing::WithParamInterface<int> {
 protected:
  ModelTest() : random_(GetParam()) {
    const int seed = GetParam();
    const std::string index = std::array{"SIMPLE", "GLOBAL_SIMPLE", "BUCKET"}[seed % 3];
    global_ = index == "GLOBAL_SIMPLE";
    event_time_ = seed / 3 % 2 == 1;
    TableOptions options{.key = {"id"}, .partition = {"p"}};
    if (event_time_) options.ordering = {"ts"};
    options.type = seed / 6 % 2 == 0 ? TableType::kCopyOnWrite : TableType::kMergeOnRead;
    options.properties = {{"hoodie.index.type", index},
                          {"hoodie.write.table.version", std::array{"6", "8", "9"}[seed / 12 % 3]},
                          {"hoodie.logfile.data.block.format", Pick(3) == 0 ? "parquet" : "avro"},
                          {"hoodie.parquet.small.file.limit", Pick(2) == 0 ? "0" : "100000"},
                          {"hoodie.parquet.max.file.size", Pick(2) == 0 ? "1024" : "1000000"}};
    if (Pick(2) == 0) options.properties["hoodie.keep.max.commits"] = "6";
    if (is_indexed()) options.properties = WithIndexes(options.properties, global_);
    buckets_ = index == "BUCKET";
    // So little memory that everything spills and shards.
    if (Pick(2) == 0) runtime_->context().working_bytes = 3000;
    Create(SmallSchema(), options);
  }

  bool is_indexed() const { return GetParam() >= 72; }
  int Pick(int below) { return static_cast<int>(random_() % below); }
  std::string Partition() { return absl::StrCat("p", Pick(3)); }

  std::vector<Row> Batch(Operation operation) {
    std::vector<Row> rows(Pick(4) == 0 ? Pick(3) : Pick(60));
    const bool appends = operation == Operation::kInsert || operation == Operation::kBulkInsert;
    const std::string only = Pick(2) == 0 ? Partition() : "";
    for (Row& row : rows) {
      ++writes_;
      row = {absl::StrCat("k", appends ? 1000 + writes_ : Pick(25)), Pick(8),
             only.empty() ? Partition() : only, writes_};
      row.deleted =
          operation == Operation::kDelete || (operation == Operation::kUpsert && Pick(5) == 0);
      // How long a delete holds off older rows depends on the files, so none is sent.
      int64_t& floor = deleted_at_[row.id];
      if (row.deleted) floor = std::max(floor, *row.ts);
      if (!row.deleted) row.ts = std::max(floor, *row.ts);
      if (row.deleted && Pick(2) == 0) row.ts.reset();
    }
    return rows;
  }

  void Apply(const std::vector<Row>& rows, Model& model) const {
    for (const Row& row : rows) {
      const auto key = std::pair(global_ ? "" : row.p, row.id);
      if (event_time_ && row.ts && model.contains(key) && model[key].ts > row.ts) continue;
      model[key] = row;
      if (row.deleted) model.erase(key);
    }
  }

  void Send(Transaction& transaction, Operation operation) {
    const std::vector<Row> rows = Batch(operation);
    const std::string json = absl::StrJoin(rows, ",", [](std::string* out, const Row& row) {
      absl::StrAppend(out, "[\"", row.id, "\",", row.ts ? std::to_string(*row.ts) : "null", ",\"",
                      row.p, "\",", row.v, ",", row.deleted ? "true" : "false", "]");
    });
    const SchemaPtr flagged =
        Must(schema_->AddField(4, arrow::field("_hoodie_is_deleted", arrow::boolean())));
    Must(transaction.Write(operation, *Rows(flagged, "[" + json + "]")));
    if (operation != Operation::kOverwrite && operation != Operation::kOverwriteTable)
      return Apply(rows, model_);
    std::erase_if(model_, [&](const auto& entry) {
      return operation == Operation::kOverwriteTable ||
             std::ranges::count(rows, entry.second.p, &Row::p) > 0;
    });
    Model fresh;
    Apply(rows, fresh);
    for (const auto& [key, row] : fresh) model_[key] = row;
  }

  std::string Step() {
    using enum Operation;
    // In the second round the writer remembers files, as a job's does.
    if (GetParam() >= 36 && (!is_indexed() || GetParam() % 2 == 0)) {
      job_ = std::make_shared<WritingJob>(*table_->store());
      Must(table_->store()->AttachJob(job_));
    }
    const auto transaction = Must(Transaction::Begin(*table_));
    const int choice = Pick(16);
    if (choice == 0) {
      const std::string partition = Partition();
      Must(transaction->DropPartitions({partition}));
      std::erase_if(model_, [&](const auto& entry) { return entry.second.p == partition; });
    } else if (choice < 5) {
      Send(*transaction, std::array{kInsert, kBulkInsert, kOverwrite,
                                    Pick(3) == 0 ? kOverwriteTable : kDelete}[choice - 1]);
    } else {
      for (int calls = 1 + Pick(2); calls > 0; --calls) {
        if (Pick(30) == 0) {
          Must(transaction->Truncate());
          model_.clear();
        }
        Send(*transaction, Pick(5) == 0 ? kDelete : kUpsert);
      }
    }
    return Must(transaction->Commit()).instant.time;
  }

  // None of these may change a row, now or in the past.
  void RunService() {
    const int choice = Pick(12);
    if (choice == 0) Must(Compact(*table_, {.plan_only = true}));
    if (choice == 1) Must(Compact(*table_));
    if (choice == 2 && !buckets_) Must(Cluster(*table_));
    if (choice == 3 && !buckets_) Must(Cluster(*table_, {{"ts"}}));
    if (choice == 4 && Pick(2) == 0) {
      Must(Upgrade(*table_));
      table_ = Must(Table::Open(path_, {.runtime = runtime_}));
    }
    if (choice != 5) return;
    const Model before = model_;
    Must(Rollback(*table_, Step()));
    model_ = before;
  }

  // The filter, and the same condition on a row.
  std::pair<Filter, std::function<bool(const Row&)>> RandomFilter() {
    const auto op = static_cast<Filter::Op>(Pick(5));
    const auto holds = [op](const auto& a, const auto& b) {
      return std::array{a == b, a<b, a <= b, a> b, a >= b}[op];
    };
    const int column = Pick(5);
    if (column < 2) {
      const int64_t number = Pick(column == 0 ? 8 : writes_ + 1);
      return {
          {column == 0 ? "ts" : "v", op, Values(arrow::int64(), absl::StrCat("[", number, "]"))},
          [=](const Row& row) { return holds(column == 0 ? *row.ts : row.v, number); }};
    }
    const std::string text = column == 2 ? Partition() : absl::StrCat("k", Pick(25));
    return {{std::array{"p", "id", "_hoodie_record_key"}[column - 2], op,
             Values(arrow::utf8(), "[\"" + text + "\"]")},
            [=](const Row& row) { return holds(column == 2 ? row.p : row.id, text); }};
  }

  void CheckFilters() {
    const auto [first, in_first] = RandomFilter();
    const auto [second, in_second] = RandomFilter();
    Model kept = model_;
    std::erase_if(kept, [&](const auto& entry) { return !in_first(entry.second); });
    ASSERT_EQ(Read({first}), LinesOf(kept))
        << first.column << " " << first.op << " " << first.values->ToString();
    std::erase_if(kept, [&](const auto& entry) { return !in_second(entry.second); });
    ASSERT_EQ(Read({first, second}), LinesOf(kept));
  }

  // A change is per partition and key, so a row that moves is a delete and an insert.
  static std::vector<std::string> Difference(const Model& before, const Model& after) {
    std::map<std::string, const Row*> old;
    for (const auto& [key, row] : before) old[row.p + row.id] = &row;
    std::vector<std::string> lines;
    for (const auto& [key, row] : after) {
      const auto was = old.extract(row.p + row.id);
      if (!was || was.mapped()->v != row.v) lines.push_back(row.Line() + (was ? " U" : " I"));
    }
    for (const auto& [key, row] : old) lines.push_back(row->Line() + " D");
    std::ranges::sort(lines);
    return lines;
  }

  std::mt19937 random_;
  bool global_ = false;
  bool buckets_ = false;
  bool event_time_ = false;
  int writes_ = 0;
  std::map<std::string, int64_t> deleted_at_;
  Model model_;
  std::shared_ptr<WritingJob> job_;
};

TEST_P(ModelTest, SnapshotsFiltersTimeTravelAndChangesMatchTheModel) {
  std::vector<std::pair<std::string, Model>> history;
  for (int step = 0; step < 14; ++step) {
    SCOPED_TRACE(absl::StrCat("step ", step));
    const std::string instant = Step();
    history.emplace_back(instant, model_);
    RunService();
    ASSERT_EQ(Read(), LinesOf(model_));
    ASSERT_NO_FATAL_FAILURE(CheckFilters());
    if (is_indexed()) {
      ASSERT_EQ(Findings(), "");
    }
    const auto& [then, model] = history[Pick(step + 1)];
    ASSERT_EQ(ReadAsOf(then), LinesOf(model));
    const ScanRequest with_operation{{{"id", "ts", "p", "v", "_hoodie_operation"}}};
    ASSERT_EQ(Lines(*Must(Scan::Changes(*table_, then, instant)), with_operation),
              Difference(model, model_));
  }
  EXPECT_EQ(Findings(), "");
}

// Three times through every index, merge mode, table type and version: the last with a metadata
// table. A quick run takes each combination in one of its three rounds.
std::vector<int> ModelSeeds() {
  constexpr int kCombinations = 36;
  std::mt19937 random(RunSeed());
  std::vector<int> seeds;
  for (int combination = 0; combination < kCombinations; ++combination) {
    const auto first = static_cast<int>(random() % 3);
    for (int round = first; round < first + Sized(1, 3); ++round)
      seeds.push_back(round % 3 * kCombinations + combination);
  }
  return seeds;
}

INSTANTIATE_TEST_SUITE_P(Seeds, ModelTest, ::testing::ValuesIn(ModelSeeds()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace cowl::testing
