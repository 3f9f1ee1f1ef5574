

#include "cowl/sql.h"
#include "unit/faulty_disk.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

using TransactionTest = TableFixture;
using Positions = std::map<std::string, std::string>;

TEST_F(TransactionTest, LosingWriterGetsConflictAndLeavesNothing) {
  Create(SmallSchema(), {.key = {"id"}});
  Write(R"([["a", 1, "x", 10]])");
  const auto loser = Stage(R"([["a", 1, "x", 30]])");
  Write(R"([["a", 1, "x", 20]])");
  const auto files = Files();
  EXPECT_TRUE(IsCommitConflict(loser->Commit().status()));
  EXPECT_THAT(Read(), ElementsAre("a 1 x 20"));
  EXPECT_EQ(Files(), files);
}

TEST_F(TransactionTest, TwoWritersCannotBothAddOneKey) {
  Create(SmallSchema(), {.key = {"id"}, .partition = {"p"}});
  const auto same = Stage(R"([["a", 1, "x", 1]])");
  const auto elsewhere = Stage(R"([["a", 1, "y", 2]])");
  Write(R"([["a", 1, "x", 3]])");
  EXPECT_TRUE(IsCommitConflict(same->Commit().status()));
  Must(elsewhere->Commit());
  EXPECT_THAT(Read(), ElementsAre("a 1 x 3", "a 1 y 2"));
}

TEST_F(TransactionTest, TheLastStepRunsOnlyForTheWinnerAndCanStopIt) {
  Create(SmallSchema(), {.key = {"id"}});
  const auto loser = Stage(R"([["a", 1, "x", 1]])");
  const auto stopped = Stage(R"([["b", 1, "x", 1]])");
  stopped->BeforePublishing([] { return Status::IOError("no room"); });
  EXPECT_EQ(stopped->Commit().status().message(), "no room");
  Write(R"([["a", 1, "x", 2]])");
  loser->BeforePublishing([] { return Status::IOError("it ran"); });
  EXPECT_TRUE(IsCommitConflict(loser->Commit().status()));
  EXPECT_THAT(Read(), ElementsAre("a 1 x 2"));
}

TEST_F(TransactionTest, PositionsAreComparedSetAndCarriedForward) {
  for (const char* version : {"6", "9"}) {
    path_ = folder_ + "/" + version;
    Create(SmallSchema(),
           {.key = {"id"}, .partition = {"p"}, .properties = {{"hoodie.table.version", version}}});
    const auto first = Stage(R"([["a", 1, "x", 1]])");
    const auto copy = Stage(R"([["b", 1, "y", 1]])");
    for (Transaction* job : {first.get(), copy.get()})
      job->SetPosition("topic", std::nullopt, "0:10");
    first->SetPosition("deltastreamer.checkpoint.key", std::nullopt, "t,0:10");
    Must(first->Commit());
    EXPECT_TRUE(IsPositionMismatch(copy->Commit().status()));

    Write(R"([["c", 1, "x", 1]])", Operation::kOverwriteTable);
    const auto idle = Must(Transaction::Begin(*table_));
    idle->SetPosition("topic", "0:10", "0:20");
    Must(idle->Commit());
    EXPECT_EQ(Must(Must(Table::Open(path_))->ReadPositions()),
              (Positions{{"deltastreamer.checkpoint.key", "t,0:10"}, {"topic", "0:20"}}));
    EXPECT_THAT(Read(), ElementsAre("c 1 x 1"));
  }
}

TEST_F(TransactionTest, AfterAnErrorItCannotCommit) {
  Create(SmallSchema(), {.key = {"id"}});
  const auto transaction = Stage(R"([["a", 1, "x", 1]])");
  const Status status = transaction->Write(
      Operation::kUpsert, *Rows(schema_, R"([["b", 1, "x", 1], [null, 1, "x", 1]])"));
  EXPECT_EQ(RowOfError(status), 1);
  EXPECT_FALSE(transaction->Commit().ok());
  EXPECT_THAT(Read(), IsEmpty());
}

TEST_F(TransactionTest, AScanDoesNotSeeLaterCommits) {
  Create(SmallSchema(), {.key = {"id"},
                         .type = TableType::kMergeOnRead,
                         .properties = {{"hoodie.table.version", "6"}}});
  Write(R"([["a", 1, "x", 1]])");
  const auto scan = Must(Scan::Make(*table_));
  Write(R"([["a", 1, "x", 2]])");
  EXPECT_THAT(Lines(*scan, {{{"v"}}}), ElementsAre("1"));
}

TEST_F(TransactionTest, FollowsTheKeyEncodingThatIsStored) {
  Create(SmallSchema(),
         {.key = {"id"}, .partition = {"p", "v"}, .properties = {{"hoodie.table.version", "6"}}});
  Write(R"([["a", 1, "x", 1]])");
  Replace("hoodie.properties", "new.encoding=true", "new.encoding=false");
  Write(R"([["a", 2, "x", 1]])");
  EXPECT_THAT(Read(), ElementsAre("a 2 x 1"));
}

TEST_F(TransactionTest, AnUnrecordedBucketCountMustBeGivenAndRight) {
  const auto buckets = [](const char* count) {
    return TableOptions{.key = {"id"}, .properties = {{"hoodie.bucket.index.num.buckets", count}}};
  };
  Create(SmallSchema(), buckets("4"));
  Write(R"([["a", 1, "x", 1], ["b", 1, "x", 1], ["e", 1, "x", 1], ["f", 1, "x", 1]])");
  Replace("hoodie.properties", "hoodie.bucket", "#");
  Replace("hoodie.properties", "hoodie.index", "#");
  table_ = Must(Table::Open(path_));
  EXPECT_THAT(Stage(R"([["a", 2, "x", 1]])")->Commit().status().message(),
              HasSubstr("bucket index"));
  EXPECT_THAT(Transaction::Begin(*Must(Table::Open(path_, buckets("8")))).status().message(),
              HasSubstr("buckets=8"));
  table_ = Must(Table::Open(path_, buckets("4")));
  Write(R"([["a", 2, "x", 1]])");
  EXPECT_EQ(Read().size(), 4);
}

TEST_F(TransactionTest, SeveralOrderingColumnsAreComparedInTurn) {
  Create(SmallSchema(), {.key = {"id"}, .ordering = {"ts", "v"}, .type = TableType::kMergeOnRead});
  Write(R"([["a", 1, "old", 5], ["b", 1, "old", 5]])");
  Write(R"([["a", 1, "new", 4], ["b", 2, "new", 0]])");
  EXPECT_THAT(Read(), ElementsAre("a 1 old 5", "b 2 new 0"));
}

TEST_F(TransactionTest, ASessionStreamsATableAsArrow) {
  Create(SmallSchema(), {.key = {"id"}});
  Write(R"([["a", 1, "x", 7]])");
  const auto rows =
      Must(Must(Session::Make())->Query("SELECT v FROM hudi_scan(" + SqlLiteral(path_) + ")"));
  EXPECT_TRUE(Must(rows->Next())->column(0)->Equals(Values(arrow::int32(), "[7]")));
}

TEST_F(TransactionTest, ADiskThatFillsAtAnyStepLeavesTheTableAsItWas) {
  Create(SmallSchema(), {.key = {"id"}, .partition = {"p"}, .type = TableType::kMergeOnRead});
  Write(R"([["a", 1, "x", 1]])");
  const auto files = Files();
  int steps = 0;
  for (;; ++steps) {
    FaultyDisk disk(Fault::kFull, steps);
    const auto table = Must(Table::Open(path_, {.runtime = disk.MakeRuntime()}));
    const Status status =
        Transaction::Run(*table, [&](Transaction& transaction) {
          return transaction.Write(Operation::kUpsert,
                                   *Rows(schema_, R"([["a", 1, "x", 2], ["b", 1, "y/z", 2]])"));
        }).status();
    if (status.ok()) break;
    ASSERT_THAT(status.message(), HasSubstr("injected"));
    ASSERT_EQ(Files(), files) << "step " << steps;
  }
  EXPECT_GT(steps, 8);
  EXPECT_THAT(Read(), ElementsAre("a 1 x 2", "b 1 y/z 2"));
}

}  // namespace
}  // namespace cowl::testing
