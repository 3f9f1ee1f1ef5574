// Lost and damaged files, wrong clocks and held locks.
#include <random>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "table/table_lock.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

namespace fs = std::filesystem;

class DamageTest : public TableFixture {
 protected:
  // Bases, logs with updates and deletes, and an overwrite, and then so many later commits.
  void MakeHistory(const std::string& type, const std::string& version, int later) {
    fs::remove_all(path_);
    Create(SmallSchema(), {.key = {"id"},
                           .partition = {"p"},
                           .properties = {{"type", type},
                                          {"write.table.version", version},
                                          {"compaction.delta_commits", "100"},
                                          {"archive.min_commits", "5"},
                                          {"archive.max_commits", "6"}}});
    Write(R"([["a", 1, "x", 10], ["b", 1, "x", 10], ["c", 1, "y", 10], ["e", 1, "w", 10]])");
    Write(R"([["a", 2, "x", 20]])");
    Write(R"([["b", 3, "x", 0]])", Operation::kDelete);
    Write(R"([["d", 4, "y", 40]])", Operation::kOverwrite);
    for (int i = 0; i < later; ++i) Write(OneRow("e", i, "w"));
  }

  // The rows, or the error as the only line.
  std::vector<std::string> Answer(const std::vector<Filter>& filters = {}) {
    try {
      return Read(filters);
    } catch (const std::runtime_error& error) {
      return {absl::StrCat("error: ", error.what())};
    }
  }

  // Deletes, empties or cuts the file, or changes a bit of it.
  static void Damage(const std::string& path, uint32_t how, size_t bit) {
    std::string content = ReadFile(path);
    if (how == 0 || content.empty()) return void(fs::remove(path));
    bit %= 8 * content.size();
    if (how <= 2) content.resize(how == 1 ? 0 : bit / 8);
    if (how > 2) content[bit / 8] = static_cast<char>(content[bit / 8] ^ 1 << bit % 8);
    std::ofstream(path, std::ios::binary) << content;
  }
};

TEST_F(DamageTest, AnyDamageGivesTheRightRowsOrNamesTheFile) {
  std::mt19937 random(RunSeed());
  const std::vector<Filter> filter = {{"v", Filter::kIn, Values(arrow::int32(), "[20, 40]")}};
  for (int layout = 0; layout < 8; ++layout) {
    MakeHistory(layout % 2 == 0 ? "cow" : "mor", layout / 2 % 2 == 0 ? "6" : "9", layout / 4 * 20);
    const std::vector<std::string> earlier = Read();
    const std::string newest = Write(OneRow("f", 60, "w"));
    const std::vector<std::string> right = Read();
    const std::vector<std::string> chosen = Read(filter);
    // Each kind of file is as likely as any other.
    std::map<std::string, std::vector<std::string>> kinds;
    for (const std::string& path : Files()) {
      std::string kind = path.substr(path_.size());
      std::erase_if(kind, [](char c) { return absl::ascii_isxdigit(c); });
      kinds[kind].push_back(path);
    }
    for (int round = 0; round < Sized(40, 250) && !HasFailure(); ++round) {
      const auto& paths = std::next(kinds.begin(), std::ptrdiff_t(random() % kinds.size()))->second;
      const std::string& path = paths[random() % paths.size()];
      const std::string content = ReadFile(path);
      const uint32_t how = random() % 8;
      const size_t bit = random();
      SCOPED_TRACE(absl::StrCat("COWL_SEED=", RunSeed(), ": ", path, ", ", how, ", ", bit));
      Damage(path, how, bit);
      const std::string name = fs::path(path).filename();
      const bool is_instant = absl::StrContains(path, "/.hoodie/") && absl::ascii_isdigit(name[0]);
      const auto is_named = [&](const std::vector<std::string>& answer) {
        return answer.size() == 1 &&
               absl::StrContains(answer[0], is_instant ? name.substr(0, 17) : name);
      };
      const std::vector<std::string> all = Answer();
      const bool is_a_crash = is_instant && how == 0 && name.starts_with(newest) && all == earlier;
      EXPECT_TRUE(all == right || is_named(all) || is_a_crash) << ::testing::PrintToString(all);
      const std::vector<std::string> some = Answer(filter);
      EXPECT_TRUE(some == chosen || is_named(some)) << ::testing::PrintToString(some);
      std::ofstream(path, std::ios::binary) << content;
    }
  }
}

TEST_F(DamageTest, ALossAfterArchivalStopsWritesUntilItsRowsAreGivenUp) {
  MakeHistory("mor", "9", 20);
  fs::remove_all(path_ + "/x");
  table_ = Must(Table::Open(path_, {.runtime = runtime_}));
  EXPECT_THAT(Answer()[0], HasSubstr(path_ + "/x/"));
  EXPECT_THROW(Write(OneRow("a", 5)), std::runtime_error);
  EXPECT_THAT(Findings(), HasSubstr("repair --drop-damaged"));
  EXPECT_THAT(Repair(*table_).status().message(), HasSubstr("no whole state"));
  Must(Repair(*table_, {.drop_damaged = true}));
  for (int i = 0; i < 20; ++i) Write(OneRow("g", i));
  EXPECT_THAT(Read(), ElementsAre("d 4 y 40", "e 1 w 19", "g 1 x 19"));
  EXPECT_EQ(Findings(), "");
}

TEST_F(DamageTest, RepairGoesBackToTheLastWholeState) {
  for (const char* part : {".log.", "commit"}) {
    for (const uint32_t how : {0, 1, 3}) {
      MakeHistory("mor", "9", 0);
      const std::vector<std::string> whole = Read();
      const std::string time = Write(OneRow("e", 7, "w"));
      Write(OneRow("f", 8, "y"));
      for (const std::string& path : Files(time)) {
        const bool is_pending = path.ends_with("requested") || path.ends_with("inflight");
        if (absl::StrContains(path, part) && !is_pending)
          Damage(path, how, 8 * fs::file_size(path) - 200);
      }
      table_ = Must(Table::Open(path_, {.runtime = runtime_}));
      EXPECT_THAT(Answer()[0], HasSubstr(time)) << part << how;
      EXPECT_THAT(Findings(), HasSubstr("cowl table repair"));
      EXPECT_FALSE(Must(Repair(*table_)).empty());
      EXPECT_EQ(Read(), whole);
      EXPECT_EQ(Findings(), "");
    }
  }
}

TEST_F(DamageTest, AClockThatIsAheadOfStorageIsRefused) {
  struct WrongClock : ForwardClock {
    bool TellsRealTime() const override { return true; }
  };
  MakeHistory("cow", "9", 0);
  runtime_->context().clock = clock_ = std::make_shared<WrongClock>();
  Wait(absl::Hours(24 * 365));
  EXPECT_THAT([&] { Write(OneRow("a", 1)); },
              ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("clock is")));
  clock_->ahead_ms = 0;
  EXPECT_LT(Write(OneRow("a", 1)),
            absl::FormatTime("%Y%m%d", absl::Now() + absl::Hours(48), absl::UTCTimeZone()));
}

TEST_F(DamageTest, AnInstantFromNextYearStopsNeitherCleaningNorTimeTravel) {
  Create(SmallSchema(), {.key = {"id"}});
  Write(OneRow("a", 0));
  Wait(absl::Hours(24 * 365));
  Write(OneRow("a", 1));
  clock_->ahead_ms = 0;
  std::string then;
  for (int i = 2; i < 60; ++i) {
    Wait(absl::Minutes(10));
    Write(OneRow("a", i));
    if (i == 57) then = absl::FormatTime(clock_->Now() + absl::Minutes(1));
  }
  EXPECT_THAT(ReadAsOf(then), ElementsAre("a 1 x 57"));
  EXPECT_LT(Files("-0_").size(), 30);
}

TEST_F(DamageTest, AWaitForALockOnThisHostIsBoundedAndNamesTheHolder) {
  Create(SmallSchema(), {.key = {"id"}, .properties = {{"hoodie.write.lock.wait_time_ms", "50"}}});
  const TableLock held = Must(TableLock::Acquire(*table_->store()));
  const Status status = TableLock::Acquire(*table_->store()).status();
  EXPECT_TRUE(IsCommitConflict(status));
  EXPECT_THAT(status.message(), HasSubstr(absl::StrCat("process ", getpid())));
}

TEST_F(DamageTest, JavasLockExpiresOnlyIfTheUserSaysSo) {
  Create(SmallSchema(), {.key = {"id"}, .properties = {{"hoodie.write.lock.wait_time_ms", "20"}}});
  Wait(absl::Hours(5));
  for (const char* content : {"", R"({"lockCreateTime": "2024-01-31 09:30:00.000"})"}) {
    std::ofstream(path_ + "/.hoodie/lock") << content;
    EXPECT_THAT(TableLock::Acquire(*table_->store()).status().message(), HasSubstr("has held"));
    const auto told =
        Must(Table::Open(path_, {.properties = {{"hoodie.write.lock.filesystem.expire", "1"}},
                                 .runtime = runtime_}));
    Must(TableLock::Acquire(*told->store()));
  }
}

TEST_F(DamageTest, OfTwoHostsThatBrokeOneLockOnlyOneCanWrite) {
  Create(SmallSchema(), {.key = {"id"}});
  const TableLock first = Must(TableLock::Acquire(*table_->store()));
  fs::remove(path_ + "/.hoodie/lock");
  const auto second = Must(storage_->Claim(path_ + "/.hoodie/lock", "another host"));
  EXPECT_TRUE(
      IsCommitConflict(first.Create(*storage_, path_ + "/.hoodie/late", "", true).status()));
  EXPECT_THAT(Files("late"), IsEmpty());
}

}  // namespace
}  // namespace cowl::testing
