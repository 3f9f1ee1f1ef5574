// Small commits into a table that is much larger than they are. The parameter is a seed, which also
// chooses the kind of table.
#include <random>

#include <absl/strings/str_join.h>

#include "base/sorted_hashes.h"
#include "services/small_groups.h"
#include "unit/support.h"
#include "write/key_index.h"

namespace cowl::testing {
namespace {

SchemaPtr NotesSchema() {
  return arrow::schema({arrow::field("id", arrow::utf8()), arrow::field("ts", arrow::int64()),
                        arrow::field("p", arrow::utf8()), arrow::field("note", arrow::utf8())});
}

class Trickle : public TableFixture {
 protected:
  explicit Trickle(int seed = 1) : random_(seed) {}

  void Start(std::map<std::string, std::string> options, bool is_ordered = false) {
    TableOptions table{.key = {"id"}, .partition = {"p"}, .properties = std::move(options)};
    if (is_ordered) table.ordering = {"ts"};
    Create(NotesSchema(), table);
  }

  void StartJob() {
    job_ = nullptr;
    job_ = std::make_shared<WritingJob>(*table_->store());
    Must(table_->store()->AttachJob(job_));
  }

  int Pick(int below) { return static_cast<int>(random_() % below); }

  // A row of about 80 bytes, which the model then holds.
  std::string Put(int key, int partition = 0) {
    const std::string id = absl::StrCat("k", key);
    std::string note(64, ' ');
    for (char& letter : note) letter = static_cast<char>('a' + Pick(26));
    model_[id] = absl::StrCat(id, " ", ++time_, " p", partition, " ", note);
    return absl::StrCat("[\"", id, "\",", time_, ",\"p", partition, "\",\"", note, "\"]");
  }

  std::string Remove(int key, int partition = 0) {
    model_.erase(absl::StrCat("k", key));
    return absl::StrCat("[\"k", key, "\",", ++time_, ",\"p", partition, "\",null]");
  }

  static std::string Json(const std::vector<std::string>& rows) {
    return "[" + absl::StrJoin(rows, ",") + "]";
  }

  std::string Insert(int count, int partitions = 1) {
    std::vector<std::string> rows;
    for (; count > 0; --count, ++keys_) rows.push_back(Put(keys_, keys_ % partitions));
    return Write(Json(rows));
  }

  std::vector<std::string> Expected() const {
    const auto lines = std::views::values(model_);
    return {lines.begin(), lines.end()};
  }

  int64_t StoredBytes() const {
    int64_t bytes = 0;
    for (const std::string& path : Files())
      bytes += static_cast<int64_t>(std::filesystem::file_size(path));
    return bytes;
  }

  std::mt19937 random_;
  std::map<std::string, std::string> model_;
  int keys_ = 0;
  int64_t time_ = 0;
  std::shared_ptr<WritingJob> job_;
};

class TrickleModelTest : public Trickle, public ::testing::WithParamInterface<int> {
 protected:
  TrickleModelTest() : Trickle(GetParam() + 100 * RunSeed()) {}
};

TEST_P(TrickleModelTest, RowsChangesAndCountsMatchTheModel) {
  const int seed = GetParam();
  const bool is_global = seed / 2 % 2 == 1;
  const bool is_ordered = seed / 4 % 2 == 1;
  std::map<std::string, std::string> options = {
      {"type", seed % 2 == 0 ? "mor" : "cow"},
      {"hoodie.index.type", is_global ? "GLOBAL_BLOOM" : "BLOOM"},
      {"write.table.version", seed / 8 % 2 == 0 ? "9" : "6"}};
  if (is_global && Pick(2) == 0) options = WithIndexes(options);
  // So little memory that the index spills.
  if (Pick(2) == 0) runtime_->context().memory_limit_bytes = 100'000;
  Start(options, is_ordered);
  StartJob();
  Insert(3000, 2);
  for (int commit = 0; commit < Sized(45, 300); ++commit) {
    SCOPED_TRACE(absl::StrCat("commit ", commit));
    const std::string before = Insert(Pick(3) == 0 ? 5 : 300, 2);
    const auto earlier = model_;
    // Few keys, so that they are often deleted and put back.
    std::set<int> keys;
    while (keys.size() < 12) keys.insert(Pick(2) == 0 ? Pick(30) : Pick(keys_));
    std::vector<std::string> puts;
    std::vector<std::string> removals;
    for (const int key : keys) {
      const int partition = is_global && Pick(4) == 0 ? Pick(2) : key % 2;
      if (Pick(4) == 0) {
        removals.push_back(Remove(key, partition));
      } else {
        puts.push_back(Put(key, partition));
      }
    }
    // Now and then another writer, which the job's index does not see at work.
    const auto writer = Pick(6) == 0 ? Must(Table::Open(path_, {.runtime = runtime_})) : table_;
    const auto transaction = Must(Transaction::Begin(*writer));
    Must(transaction->Write(Operation::kUpsert, *Rows(schema_, Json(puts))));
    Must(transaction->Write(Operation::kDelete, *Rows(schema_, Json(removals))));
    const CommitResult result = Must(transaction->Commit());
    EXPECT_EQ(result.rows_inserted - result.rows_deleted, std::ssize(model_) - std::ssize(earlier));
    if (commit % 9 != 0) continue;
    ASSERT_EQ(Read(), Expected());
    ASSERT_EQ(ReadAsOf(before).size(), earlier.size());
    const auto changed = Lines(*Must(Scan::Changes(*table_, before)), {{{"id"}}});
    for (const std::string& id : changed) EXPECT_TRUE(keys.contains(std::stoi(id.substr(1)))) << id;
  }
  EXPECT_EQ(Read(), Expected());
  EXPECT_EQ(Findings(), "");
}

// A quick run takes a quarter of the kinds of table.
std::vector<int> TrickleSeeds() {
  std::vector<int> seeds(Sized(4, 16));
  for (int next = RunSeed(); int& seed : seeds) seed = (next += 5) % 16;
  return seeds;
}

INSTANTIATE_TEST_SUITE_P(Seeds, TrickleModelTest, ::testing::ValuesIn(TrickleSeeds()));

class TrickleTest : public Trickle {};

TEST_F(TrickleTest, SmallCommitsWriteAboutWhatTheyChangeAndLeaveFewFiles) {
  for (const std::string kind : {"mor", "mor job", "cow job"}) {
    path_ = folder_ + "/" + kind;
    model_.clear();
    Start({{"type", kind.substr(0, 3)}});
    if (kind.ends_with("job")) StartJob();
    Insert(20'000);

    const int64_t before = StoredBytes();
    const int commits = Sized(120, 3000);
    for (int i = 0; i < commits; ++i) Insert(20);
    EXPECT_LE(StoredBytes() - before, commits * (10 * 20 * 80 + 32'000)) << kind;
    EXPECT_LE(Count("base_files"), 30) << kind;
    EXPECT_FALSE(Files("_0-0-999999_").empty()) << kind;
    // Java's indexes look only in base files.
    EXPECT_EQ(Read({}, QueryType::kReadOptimized), Expected()) << kind;
    EXPECT_LE(Count("active_instants"), 40) << kind;
    EXPECT_EQ(Findings(), "") << kind;
  }
}

TEST_F(TrickleTest, AMergeIsNoChangeAndIsUndoneWithItsCommit) {
  Start({{"type", "mor"}});
  const std::string first = Insert(200);
  std::vector<std::string> before;
  while (Files("_0-0-999999_").empty()) {
    before = Expected();
    Insert(200);
  }
  EXPECT_THAT(Lines(*Must(Scan::Changes(*table_, first)), {{{"_hoodie_operation"}}}),
              ::testing::AllOf(::testing::SizeIs(keys_ - 200), ::testing::Each("I")));
  Must(Rollback(*table_));
  EXPECT_EQ(Read(), before);
}

TEST_F(TrickleTest, AJobDoesNotReadTheKeysAgain) {
  Start({{"type", "mor"}});
  StartJob();
  Insert(5000);
  for (int i = 0; i < 2; ++i) Write(Json({Put(i)}));
  // Whoever reads the base file now fails.
  const std::string base = Files(".parquet")[0];
  const std::string content = ReadFile(base);
  std::ofstream(base, std::ios::binary) << std::string(content.size(), 'x');
  Write(Json({Put(7), Put(4999), Put(123'456)}));
  Write(Json({Remove(8), Remove(777'777)}), Operation::kDelete);
  EXPECT_EQ(Must(Stage(Json({Put(8)}))->Commit()).rows_inserted, 1);
  std::ofstream(base, std::ios::binary) << content;
  EXPECT_EQ(Read(), Expected());
}

TEST_F(TrickleTest, AJobsIndexFollowsARollback) {
  Start({{"type", "mor"}});
  StartJob();
  Insert(5000);
  for (int i = 0; i < 2; ++i) Write(Json({Put(i)}));
  Write(Json({Remove(8)}), Operation::kDelete);
  Write(Json({Remove(8)}), Operation::kDelete);
  for (int i = 0; i < 2; ++i) Must(Rollback(*table_));
  EXPECT_EQ(Must(Stage(Json({Put(8)}))->Commit()).rows_updated, 1);
  EXPECT_EQ(Read(), Expected());
}

TEST_F(TrickleTest, AGroupIsCompactedOnceItsLogsHavePaidForIt) {
  Start({{"type", "mor"}});
  Insert(20'000);
  for (int i = 0; i < 60; ++i) {
    Wait(absl::Minutes(2));
    Write(Json({Put(i)}));
  }
  EXPECT_EQ(Count("log_files"), 60);
  std::vector<std::string> rows;
  rows.reserve(5000);
  for (int i = 0; i < 5000; ++i) rows.push_back(Put(i));
  Write(Json(rows));
  EXPECT_EQ(Count("log_files"), 0);
  EXPECT_EQ(Read(), Expected());
}

TEST(SmallGroups, AYearOfFilesIsCopiedFewTimesAndStaysFew) {
  for (const int64_t bytes : {17'000, 100'000, 3'000'000}) {
    TableConfig config;
    config.max_file_bytes = 120 * kMiB;
    config.small_file_bytes = 100 * kMiB;
    std::vector<FileSlice> slices;
    int64_t copied = 0;
    const int files = 20'000;
    for (int i = 0; i < files; ++i) {
      FileSlice& added = slices.emplace_back("", std::to_string(i), DataFile{.size = bytes});
      const std::string id = added.file_id;
      int64_t merged = 0;
      for (const FileSlice& chosen : ChooseSmallGroups(config, slices)) {
        merged += chosen.bytes();
        std::erase_if(slices, [&](const FileSlice& one) { return one.file_id == chosen.file_id; });
      }
      if (merged > 0 && merged < config.max_file_bytes / 4)
        slices.emplace_back("", id, DataFile{.size = merged});
      copied += merged;
      ASSERT_LE(slices.size(), 30) << bytes;
    }
    EXPECT_LE(copied, 6 * files * bytes) << bytes;
  }
}

TEST(SortedHashes, FindsWhatAMultisetFinds) {
  std::mt19937_64 random(RunSeed());
  for (const int size : {1, 511, 512, 513, 5000}) {
    // Few distinct values, so that runs of one hash cross pages.
    for (const uint64_t kinds : {3, 700, 1'000'000}) {
      const auto draw = [&](int count) {
        std::vector<uint64_t> hashes(count);
        for (uint64_t& hash : hashes) hash = random() % kinds * (UINT64_MAX / kinds);
        return hashes;
      };
      const std::vector<uint64_t> stored = draw(size);
      std::vector<uint64_t> wanted = draw(40);
      wanted.push_back(stored[0]);
      std::ranges::sort(wanted);
      std::vector<int64_t> expected;
      expected.reserve(wanted.size());
      for (const uint64_t hash : wanted) expected.push_back(std::ranges::count(stored, hash));
      SortedHashes hashes(stored);
      for (const bool spills : {false, true}) {
        if (spills) Must(hashes.Spill(Must(SpillFile::Make(::testing::TempDir()))));
        std::vector<int64_t> found(wanted.size());
        Must(hashes.Find(wanted, [&](size_t place) { ++found[place]; }));
        EXPECT_EQ(found, expected) << size << " of " << kinds << (spills ? ", spilled" : "");
      }
    }
  }
}

}  // namespace
}  // namespace cowl::testing
