

#include "format/parquet_file.h"
#include "unit/support.h"
#include "write/pending_commit.h"

namespace cowl::testing {
namespace {

using ServicesTest = TableFixture;

TEST_F(ServicesTest, ALiveWriteIsSparedAndAnotherHostsIsGivenTwoMinutes) {
  Create(SmallSchema(), {.key = {"id"}});
  const auto elsewhere = Must(Runtime::Make());
  elsewhere->context().host = "another host";
  const auto there = Must(Table::Open(path_, {.runtime = elsewhere}));
  const auto local = Must(PendingCommit::Start(Must(Snapshot::Load(table_->store())), "commit"));
  const auto remote = Must(PendingCommit::Start(Must(Snapshot::Load(there->store())), "commit"));
  Write(OneRow("a", 1));
  EXPECT_EQ(Count("pending_instants"), 2);
  EXPECT_TRUE(IsCommitConflict(Rollback(*table_).status()));

  Wait(absl::Minutes(3));
  Write(OneRow("a", 2));
  EXPECT_EQ(Count("pending_instants"), 1);
  EXPECT_TRUE(IsCommitConflict(remote->Complete({.operation = "UPSERT"}).status()));
  Must(local->Complete({.operation = "UPSERT"}));
}

TEST_F(ServicesTest, JavasLockIsWaitedForUntilItExpires) {
  Create(SmallSchema(), {.key = {"id"},
                         .properties = {{"hoodie.write.lock.wait_time_ms", "20"},
                                        {"hoodie.write.lock.filesystem.expire", "1"}}});
  for (const char* lock : {"/.hoodie/lock", "/.hoodie/.aux/lock"}) {
    clock_->ahead_ms = 0;
    std::ofstream(path_ + lock) << "{}";
    EXPECT_THAT(Stage(OneRow("a", 1))->Commit().status().message(),
                HasSubstr("has held " + path_ + lock));
    Wait(absl::Seconds(61));
    Write(OneRow("a", 1));
    EXPECT_THAT(Files("lock"), IsEmpty());
  }
}

TEST_F(ServicesTest, AnInstantFollowsOneFromAZoneAheadWithoutWaiting) {
  Create(SmallSchema(),
         {.key = {"id"}, .properties = {{"hoodie.table.timeline.timezone", "LOCAL"}}});
  Wait(absl::Hours(9));
  const std::string in_tokyo = Write(OneRow("a", 1));
  clock_->ahead_ms = 0;
  EXPECT_GT(Write(OneRow("a", 2)), in_tokyo);
  EXPECT_THAT(Read(), ElementsAre("a 1 x 2"));
}

TEST_F(ServicesTest, ALateCompactionDoesNotKeepARolledBackPositionOrColumn) {
  Create(SmallSchema(), {.key = {"id"}, .type = TableType::kMergeOnRead});
  for (const int offset : {10, 20, 30}) {
    if (offset == 30) Must(Compact(*table_, {.plan_only = true}));
    const auto job = Stage(offset < 30 ? OneRow("a", offset) : "[]");
    if (offset == 30) {
      const SchemaPtr wider = Must(schema_->AddField(4, arrow::field("more", arrow::utf8())));
      Must(job->Write(Operation::kUpsert, *Rows(wider, R"([["a", 1, "x", 30, "m"]])")));
    }
    job->SetPosition("topic",
                     offset > 10 ? std::optional(std::to_string(offset - 10)) : std::nullopt,
                     std::to_string(offset));
    Must(job->Commit());
  }
  ASSERT_EQ(Count("pending_instants"), 0);
  EXPECT_EQ(Must(table_->ReadPositions())["topic"], "30");
  Must(Rollback(*table_));
  EXPECT_EQ(Must(table_->ReadPositions())["topic"], "20");
  EXPECT_THAT(Read(), ElementsAre("a 1 x 20"));
}

TEST_F(ServicesTest, AWriteForACompactionThatIsRolledBackConflicts) {
  Create(SmallSchema(),
         {.key = {"id"}, .properties = {{"type", "mor"}, {"write.table.version", "6"}}});
  Write(OneRow("a", 1));
  Write(OneRow("a", 2));
  const std::string plan = Must(Compact(*table_, {.plan_only = true}))[0].instant;
  const auto write = Stage(OneRow("a", 3));
  Must(Rollback(*table_, plan));
  EXPECT_TRUE(IsCommitConflict(write->Commit().status()));
}

TEST_F(ServicesTest, ASortLargerThanMemoryKeepsEveryRowAndOrdersThem) {
  Create(SmallSchema(), {.key = {"id"}});

  for (int file = 0; file < 3; ++file) {
    std::string json;
    for (int i = 0; i < 1500; ++i) {
      const int value = i % 2 == 0 ? 500 : (i + file) * 7919 % 1000;
      absl::StrAppend(&json, i == 0 ? "[" : ",", "[\"", file, "-", i, "\", 1, \"x\", ", value, "]");
    }
    Write(json + "]", Operation::kBulkInsert);
  }
  const auto rows = Read();
  runtime_->context().working_bytes = 100'000;
  Must(Cluster(*table_, {{"V"}}));
  EXPECT_EQ(Read(), rows);
  std::vector<int32_t> values;
  for (const BatchPtr& batch :
       Must(Must(Must(Scan::Make(*table_))->Read({{{"v"}}}))->ToRecordBatches())) {
    for (const auto value : static_cast<const arrow::Int32Array&>(*batch->column(0)))
      values.push_back(*value);
  }
  EXPECT_EQ(values.size(), rows.size());
  EXPECT_TRUE(std::ranges::is_sorted(values));
}

TEST_F(ServicesTest, CheckFindsABloomFilterAndARangeThatMissAKey) {
  Create(SmallSchema(), {.key = {"id"}});
  Write(OneRow("key-a", 1));
  const std::string path = Files(".parquet")[0];
  const auto file = Must(ParquetFile::Open(Must(table_->store()->storage().Open(path)), path));
  const std::string bloom(*file->Footer(kBloomFooter));
  // Past its head, the filter is made all zeros.
  std::string emptied = bloom;
  std::replace_if(emptied.begin() + 18, emptied.end(), [](char c) { return c != '='; }, 'A');
  Replace(".parquet", bloom, emptied);
  EXPECT_THAT(Findings(), HasSubstr("bloom filter"));
  EXPECT_THAT(Findings(), ::testing::Not(HasSubstr("key range")));
  Replace(".parquet", "max_record_key\x18\x05key-a", "max_record_key\x18\x05key-0");
  EXPECT_THAT(Findings(), HasSubstr("key range"));
}

}  // namespace
}  // namespace cowl::testing
