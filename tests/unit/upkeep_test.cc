// What happens by itself after a commit. The parameter is the table's version.
#include <thread>

#include "services/compaction.h"
#include "unit/faulty_disk.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

class UpkeepTest : public TableFixture, public ::testing::WithParamInterface<const char*> {
 protected:
  void Start(const char* type, std::map<std::string, std::string> options = {}) {
    options["type"] = type;
    options["write.table.version"] = GetParam();
    Create(SmallSchema(), {.key = {"id"}, .partition = {"p"}, .properties = std::move(options)});
  }

  // Whether each of some updates, made at intervals, ended in a compaction.
  std::string Compactions(int updates, absl::Duration interval) {
    std::string marks;
    Write(OneRow("a", 0));
    for (int i = 1; i <= updates; ++i) {
      Wait(interval);
      Write(OneRow("a", i));
      marks += Count("log_files") == 0 ? 'C' : '.';
    }
    return marks;
  }
};

TEST_P(UpkeepTest, CommitsAMinuteApartReachASteadyState) {
  for (const char* type : {"cow", "mor"}) {
    path_ = folder_ + "/" + type;
    Start(type);
    std::vector<size_t> files;
    std::vector<int64_t> instants;
    // Calls to storage stand for the time that a commit takes, which is only shown.
    const int commits = Sized(330, 2000);
    std::array<int, 2> calls{};
    std::array<absl::Duration, 2> took;
    for (int i = 0; i < commits; ++i) {
      const bool late = i >= commits - 100;
      const bool measured = late || (i >= 100 && i < 200);
      FaultyDisk counter(Fault::kError, INT32_MAX);
      const auto runtime = counter.MakeRuntime();
      runtime->context().clock = runtime_->context().clock;
      const absl::Time start = absl::Now();
      table_ = Must(Table::Open(path_, {.runtime = runtime}));
      Wait(absl::Minutes(1));
      Write(OneRow(absl::StrCat("k", i % 30), i, absl::StrCat("p", i % 3)));
      if (measured) {
        calls[late] += INT32_MAX - counter.calls_left();
        took[late] += absl::Now() - start;
      }
      files.push_back(Files().size());
      instants.push_back(Files(".requested").size());
    }
    EXPECT_LE(*std::max_element(files.begin() + 200, files.end()), 1.5 * files[199]) << type;
    table_.reset();
    std::cout << "version " << GetParam() << " " << type << " after 200 and " << commits
              << " commits: files " << files[199] << ", " << files.back() << "; instants "
              << instants[199] << ", " << instants.back() << "; calls a commit " << calls[0] / 100
              << ", " << calls[1] / 100 << "; time a commit " << took[0] / 100 << ", "
              << took[1] / 100 << "\n";
    EXPECT_LE(calls[1], 1.5 * calls[0]) << type;
    EXPECT_LE(instants.back(), 1.5 * instants[199]) << type;
    EXPECT_LE(std::ranges::max(instants), 40) << type;
    EXPECT_EQ(Read().size(), 30);
    EXPECT_EQ(Findings(), "");
  }
}

TEST_P(UpkeepTest, AnHourOfHistoryIsKeptHoweverFastCommitsCome) {
  Start("cow");
  const std::string first = Write(OneRow("a", 0));
  const auto slow_reader = Must(Scan::Make(*table_));
  const auto slow_writer = Stage(OneRow("b", 0, "y"));
  for (int i = 1; i <= 70; ++i) Write(OneRow("a", i));
  EXPECT_LE(Count("active_instants"), 30);
  EXPECT_THAT(ReadAsOf(first), ElementsAre("a 1 x 0"));
  EXPECT_THAT(Lines(*slow_reader, {{{"v"}}}), ElementsAre("0"));
  Must(slow_writer->Commit());

  Wait(absl::Minutes(61));
  Must(Clean(*table_));
  EXPECT_THAT([&] { ReadAsOf(first); }, ::testing::ThrowsMessage<std::runtime_error>(
                                            HasSubstr("earliest instant still readable")));
}

TEST_P(UpkeepTest, HistoryIsCountedFromTheEndOfASlowCompaction) {
  // The larger count has the compaction archived as soon as it ends.
  for (const int meanwhile : {5, 35}) {
    path_ = absl::StrCat(folder_, "/", meanwhile);
    Start("mor", {{"compaction.async.enabled", "false"},
                  {"compaction.schedule.enabled", "false"},
                  {"clean.retain_commits", "3"}});
    Write(OneRow("a", 0));
    Write(OneRow("a", 1));
    Must(Compact(*table_, {.plan_only = true}));
    for (int i = 0; i < meanwhile; ++i) Write(OneRow("a", 2));
    ASSERT_EQ(Count("pending_instants"), 1);
    const auto reader = Must(Scan::Make(*table_));
    const auto writer = Stage(OneRow("b", 0, "y"));
    const std::string first_base = Files(".parquet").at(0);
    Effects effects;
    Must(RunCompactions(table_->store(), effects));
    Must(Archive(*table_));
    Must(Clean(*Must(Table::Open(path_, {.runtime = runtime_}))));
    EXPECT_THAT(Lines(*reader, {{{"v"}}}), ElementsAre("2"));
    Must(writer->Commit());

    for (int i = 0; i < 3; ++i) Write(OneRow("a", 3));
    Must(Clean(*table_));
    EXPECT_THAT(Files(".parquet"), ::testing::Not(::testing::Contains(first_base)));
  }
}

TEST_P(UpkeepTest, AWriterConflictsWithACommitThatHasSinceBeenArchived) {
  Start("cow");
  const auto slow = Stage(OneRow("77", 1, "y"));
  Write(OneRow("77", 2, "y"));
  for (int i = 0; i < 40; ++i) Write(OneRow("a", i));
  EXPECT_TRUE(IsCommitConflict(slow->Commit().status()));
}

TEST_P(UpkeepTest, LiveFilesFollowTheDataNotTheCommits) {
  Start("mor", {{"hoodie.clustering.inline", "true"}});
  const int commits = Sized(60, 500);
  for (int i = 0; i < commits; ++i) {
    Wait(absl::Seconds(3));
    Write(OneRow(absl::StrCat("k", i), i),
          i % 10 == 0 ? Operation::kBulkInsert : Operation::kUpsert);
  }
  EXPECT_EQ(Count("base_files"), 1);
  const auto live = Must(table_->ReadFiles());
  for (int minute = 0; minute < 60; ++minute) {
    Wait(absl::Minutes(1));
    Write("[]");
  }
  EXPECT_TRUE(
      Must(table_->ReadFiles())->GetColumnByName("path")->Equals(live->GetColumnByName("path")));
  EXPECT_EQ(Read().size(), commits);
}

TEST_P(UpkeepTest, FlinksTriggersFireWhenTheySay) {
  // Three commits, or 250 seconds; commits come 60 or 150 seconds apart.
  const std::vector<std::tuple<const char*, const char*, const char*>> cases = {
      {"num_commits", ".C..C.", ".C..C."},
      {"num_commits_after_last_request", ".C..C.", ".C..C."},
      {"time_elapsed", "....C.", ".C.C.C"},
      {"num_and_time", "....C.", ".C..C."},
      {"num_or_time", ".C..C.", ".C.C.C"}};
  for (const auto& [trigger, fast, slow] : cases) {
    for (const int seconds : {60, 150}) {
      path_ = absl::StrCat(folder_, "/", trigger, seconds);
      Start("mor", {{"compaction.trigger.strategy", trigger},
                    {"compaction.delta_commits", "3"},
                    {"compaction.delta_seconds", "250"}});
      EXPECT_EQ(Compactions(6, absl::Seconds(seconds)), seconds == 60 ? fast : slow) << path_;
    }
  }
}

TEST_P(UpkeepTest, ATimeTriggerFiresThoughTheLastCompactionIsArchived) {
  Start("mor", {{"compaction.trigger.strategy", "time_elapsed"}});
  EXPECT_EQ(Compactions(75, absl::Minutes(1)).find('C') / 15, 4);
}

TEST_P(UpkeepTest, APartitionThatWentQuietIsCompacted) {
  Start("mor");
  Write(OneRow("a", 1, "10h"));
  Write(OneRow("a", 2, "10h"));
  for (int i = 0; i < 3; ++i) Write(OneRow(absl::StrCat("k", i), i, "11h"));
  EXPECT_EQ(Count("log_files"), 0);
  EXPECT_EQ(Read({}, QueryType::kReadOptimized), Read());
}

TEST_P(UpkeepTest, DebrisIsIgnoredAndThenCleared) {
  Start("mor");
  Write(OneRow("a", 1));
  Write(OneRow("a", 2));
  FaultyDisk disk(Fault::kKill, 20);
  EXPECT_FALSE(Compact(*Must(Table::Open(path_, {.runtime = disk.MakeRuntime()}))).ok());
  ASSERT_EQ(Files(".compaction.inflight").size(), 1);
  const std::filesystem::path log = Files(".log.")[0];
  const auto seconds_ahead = [](int seconds) {
    return absl::FormatTime("%Y%m%d%H%M%S000", absl::Now() + absl::Seconds(seconds),
                            absl::UTCTimeZone());
  };
  const std::string abandoned = seconds_ahead(1);
  const std::string timeline = std::filesystem::path(Files(".deltacommit")[0]).parent_path();
  std::ofstream(timeline + "/" + abandoned + ".deltacommit.requested").flush();
  std::ofstream(timeline + "/" + abandoned + ".deltacommit.inflight").flush();
  std::ofstream(path_ + "/x/feed-0_0-0-0_" + abandoned + ".parquet") << "PAR1";
  std::ofstream(path_ + "/x/beef-0_0-0-0_" + seconds_ahead(2) + ".parquet") << "PAR1";
  std::ofstream(log, std::ios::app | std::ios::binary) << ReadFile(log).substr(0, 40);
  EXPECT_THAT(Read(), ElementsAre("a 1 x 2"));

  const int commits = Sized(100, 200);
  for (int i = 1; i <= commits; ++i) {
    Wait(absl::Minutes(2));
    Write(OneRow("a", i));
  }
  EXPECT_THAT(Read(), ElementsAre(absl::StrCat("a 1 x ", commits)));
  EXPECT_EQ(Count("pending_instants"), 0);
  EXPECT_LE(Count("active_instants"), 40);
  EXPECT_LE(Files(".log.").size(), 45);
  EXPECT_EQ(Findings(), "");
}

TEST_P(UpkeepTest, AnOvertakenReaderGetsAllOrAnError) {
  Start("mor", {{"clean.retain_commits", "2"}});
  const std::string first = Write(R"([["a", 1, "x", 0], ["b", 1, "x", 0], ["c", 1, "x", 0]])");
  const auto planned = Must(Must(Scan::Make(*table_))->Read());
  const auto unplanned = Must(Scan::Make(*table_));
  for (int i = 1; i <= 9; ++i) Write(OneRow("a", i));
  const std::string late = Write(OneRow("d", 0), Operation::kBulkInsert);
  table_ = Must(Table::Open(path_, {.properties = {{"hoodie.clean.automatic", "false"}}}));
  Write(OneRow("b", 0), Operation::kDelete);
  Must(Compact(*table_));
  ASSERT_THAT(Must(Cluster(*table_)), ::testing::SizeIs(1));
  EXPECT_THAT(Lines(*Must(Scan::Changes(*table_, late)), {{{"id", "_hoodie_operation"}}}),
              ElementsAre("b D"));

  Must(Clean(*table_));
  const auto changes = Scan::Changes(*table_, first);
  for (const Status& status : {planned->Next().status(), unplanned->Read().status(),
                               changes.ok() ? (*changes)->Read().status() : changes.status()}) {
    const std::string words = "earliest instant still readable is ";
    ASSERT_THAT(status.message(), HasSubstr(words));
    const std::string earliest =
        status.message().substr(status.message().find(words) + words.size(), 17);
    EXPECT_THAT(ReadAsOf(earliest), ::testing::Contains("a 1 x 9"));
  }
}

TEST_P(UpkeepTest, EachCleaningPolicyKeepsWhatItSays) {
  // Eight commits, 50 minutes apart. The value is how many of the latest stay readable.
  const std::vector<std::pair<std::map<std::string, std::string>, int>> cases = {
      {{{"clean.retain_commits", "3"}}, 4},
      {{{"clean.retain_file_versions", "3"}}, 3},
      {{{"clean.retain_file_versions", "1"}}, 1},
      {{{"clean.retain_hours", "2"}}, 4},
      {{{"clean.retain_commits", "3"}, {"hoodie.clean.automatic", "false"}}, 8},
      {{{"clean.retain_commits", "6"}, {"archive.max_commits", "2"}}, 7}};
  for (const auto& [options, kept] : cases) {
    path_ += "x";
    Start("cow", options);
    std::vector<std::string> times;
    for (int i = 0; i < 8; ++i) {
      Wait(absl::Minutes(50));
      times.push_back(Write(OneRow("a", i)));
    }
    Must(Clean(*table_, {.dry_run = kept == 8}));
    EXPECT_EQ(Files("_0-0-0_").size(), kept) << options.begin()->first;
    EXPECT_THAT(ReadAsOf(times[8 - kept]), ElementsAre(absl::StrCat("a 1 x ", 8 - kept)));
  }
}

TEST_P(UpkeepTest, AnOverwriteStaysActiveUntilItsOldFilesAreCleaned) {
  Start("cow");
  Write(OneRow("old", 0));
  Write(OneRow("new", 0, "y"), Operation::kOverwriteTable);
  for (int i = 0; i < 40; ++i) Write(OneRow("new", i, "y"));
  EXPECT_THAT(Read(), ElementsAre("new 1 y 39"));
  Wait(absl::Hours(2));
  Write(OneRow("new", 40, "y"));
  EXPECT_THAT(Read(), ElementsAre("new 1 y 40"));
  EXPECT_THAT(Files(".replacecommit"), IsEmpty());
  EXPECT_FALSE(std::filesystem::exists(path_ + "/x"));
}

TEST_P(UpkeepTest, ThreadedJobCompactsBesideItsCommits) {
  Start("mor", {{"compaction.delta_commits", "2"},
                {"clean.retain_commits", "3"},
                {"archive.max_commits", "6"}});
  auto upkeep = Must(BackgroundUpkeep::Start(*table_));
  // A conflict with its own upkeep would throw.
  for (int i = 0; i < 60; ++i) Write(OneRow(absl::StrCat("k", i % 2), i));
  upkeep.reset();
  EXPECT_THAT(Read(), ElementsAre("k0 1 x 58", "k1 1 x 59"));
  EXPECT_LE(Count("log_files"), 1);
  EXPECT_EQ(Count("pending_instants"), 0);
  EXPECT_LE(Count("active_instants"), 12);
  EXPECT_EQ(Findings(), "");
}

TEST_P(UpkeepTest, ThreadedWritersLoseNoIncrement) {
  Start("mor");
  Write(OneRow("n", 0));
  const auto increment = [&](Transaction& transaction) {
    const int value = std::stoi(Lines(*Must(Scan::Make(*table_)), {{{"v"}}})[0]);
    return transaction.Write(Operation::kUpsert, *Rows(schema_, OneRow("n", value + 1)));
  };
  std::vector<std::jthread> writers(4);
  for (std::jthread& writer : writers) {
    writer = std::jthread([&] {
      for (int i = 0; i < 15; ++i)
        EXPECT_EQ(Transaction::Run(*table_, increment).status(), Status::OK());
    });
  }
  writers.clear();
  EXPECT_THAT(Read(), ElementsAre("n 1 x 60"));
}

INSTANTIATE_TEST_SUITE_P(Versions, UpkeepTest, ::testing::Values("6", "9"));

}  // namespace
}  // namespace cowl::testing
