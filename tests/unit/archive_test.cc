// A long history costs a reader only the part that it asks for.
#include <random>

#include "table/archive.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

class ArchiveTest : public TableFixture, public ::testing::WithParamInterface<const char*> {
 protected:
  void Start() {
    Create(SmallSchema(), {.key = {"id"},
                           .partition = {"p"},
                           .properties = {{"type", "mor"}, {"write.table.version", GetParam()}}});
  }

  // Its position does not compress, so that a few commits fill the archive as many would.
  std::string WriteBulky(const std::string& row) {
    std::string position(position_bytes_, ' ');
    for (char& letter : position) letter = static_cast<char>('a' + random_() % 26);
    const auto transaction = Stage(row);
    transaction->SetPosition("source", position_, position);
    position_ = position;
    return Must(transaction->Commit()).instant.time;
  }

  std::mt19937 random_{static_cast<uint32_t>(RunSeed())};
  size_t position_bytes_ = 12'000;
  std::optional<std::string> position_;
};

TEST_P(ArchiveTest, RecentTimeTravelReadsOnlyRecentHistory) {
  Start();
  std::vector<std::string> times;
  times.reserve(150);
  for (int i = 0; i < 150; ++i) times.push_back(WriteBulky(OneRow("a", i)));
  for (const int commit : {0, 1, 37, 90})
    EXPECT_THAT(ReadAsOf(times[commit]), ElementsAre(absl::StrCat("a 1 x ", commit)));
  // Whoever reads the oldest file now fails.
  const bool has_logs = GetParam() == std::string("6");
  const auto files = Files(has_logs ? ".commits_.archive." : times[0] + "_");
  const auto oldest = std::ranges::max(files, {}, [](const std::string& path) {
    return path.find("/.hoodie/") == std::string::npos ? 0 : std::filesystem::file_size(path);
  });
  std::filesystem::remove(oldest);
  std::filesystem::create_symlink(oldest, oldest);
  EXPECT_THROW(ReadAsOf(times[0]), std::runtime_error);
  EXPECT_THAT(ReadAsOf(times[118]), ElementsAre("a 1 x 118"));
}

TEST_P(ArchiveTest, AnOverwriteHoldsNoArchivalBackAndKeepsItsHourOfHistory) {
  Start();
  Write(OneRow("old", 0, "gone"));
  Write(OneRow("old", 0));
  const std::string before = Write(OneRow("old", 1));
  const std::string overwrite = Write(OneRow("a", 0), Operation::kOverwriteTable);
  for (int i = 1; i <= 100; ++i) Write(OneRow("a", i));
  EXPECT_LE(Files("commit.requested").size(), 31);
  EXPECT_THAT(Read(), ElementsAre("a 1 x 100"));
  EXPECT_THAT(ReadAsOf(before), ElementsAre("old 1 gone 0", "old 1 x 1"));
  EXPECT_THAT(ReadAsOf(overwrite), ElementsAre("a 1 x 0"));
  EXPECT_EQ(Findings(), "");
  EXPECT_EQ(Files("_0-0-999998_").size(), 2);
  Wait(absl::Hours(2));
  for (int i = 0; i < 2; ++i) {
    Must(Clean(*table_));
    EXPECT_THAT(Read(), ElementsAre("a 1 x 100"));
  }
  EXPECT_THAT(Files("_0-0-999998_"), IsEmpty());
  EXPECT_EQ(Findings(), "");
}

INSTANTIATE_TEST_SUITE_P(Versions, ArchiveTest, ::testing::Values("6", "9"));

TEST_P(ArchiveTest, TheArchiveKeepsOnlyWhatIsStillNeeded) {
  // The files of version 6's archive are larger.
  if (GetParam() == std::string("6")) position_bytes_ = 100'000;
  Start();
  const std::string first = WriteBulky(OneRow("a", 0));
  const std::string cold = WriteBulky(OneRow("cold", 0, "y"));
  const std::string lost = WriteBulky(OneRow("lost", 0, "z"));
  const std::string lost_file = Files(lost + ".parquet")[0];
  std::filesystem::rename(lost_file, folder_ + "/aside");
  std::vector<std::string> times;
  const int commits = Sized(400, 2000);
  for (int i = 1; i <= commits; ++i) {
    Wait(absl::Minutes(2));
    times.push_back(WriteBulky(OneRow("a", i)));
  }
  const TableStore& store = *table_->store();
  std::set<std::string> archived;
  for (const auto& entry : Must(ReadArchive(store, store.opened, /*with_metadata=*/false)))
    archived.insert(entry.instant.time);
  EXPECT_LE(std::ranges::count_if(times, [&](auto& time) { return archived.contains(time); }), 220);
  EXPECT_THAT(archived, ::testing::IsSupersetOf({first, cold, lost}));
  EXPECT_THAT(Findings(), HasSubstr("missing"));
  std::filesystem::rename(folder_ + "/aside", lost_file);
  EXPECT_EQ(Findings(), "");
  EXPECT_EQ(Must(table_->ReadPositions()).at("source"), position_);
  EXPECT_THAT(ReadAsOf(times[commits - 26]),
              ElementsAre(absl::StrCat("a 1 x ", commits - 25), "cold 1 y 0", "lost 1 z 0"));
  EXPECT_THAT([&] { ReadAsOf(times[10]); }, ::testing::ThrowsMessage<std::runtime_error>(
                                                HasSubstr("earliest instant still readable")));
}

class CompletionTimeTest : public ArchiveTest {};

TEST_P(CompletionTimeTest, NoCleanStaysBehindTheArchivedCommits) {
  Start();
  const std::string first = Write(OneRow("a", 0));
  for (int i = 1; i < 20; ++i) Write(OneRow("a", i));
  Wait(absl::Hours(2));
  Must(Clean(*table_));
  const std::string clean = Files(".clean.requested").back();
  Wait(absl::Minutes(1));
  for (int i = 0; i < 70; ++i) Write(OneRow("a", i));
  const auto active = Files(".requested");
  EXPECT_THAT(active, ::testing::Not(::testing::Contains(clean)));
  EXPECT_GT(Files(".clean.requested").back(), Files("commit.requested").front());
  EXPECT_THAT([&] { ReadAsOf(first); }, ::testing::ThrowsMessage<std::runtime_error>(
                                            HasSubstr("earliest instant still readable")));
}

TEST_P(CompletionTimeTest, NoRestoreStaysBehindTheArchivedCommits) {
  Start();
  const std::string first = Write(OneRow("a", 0));
  Must(Savepoint(*table_, first));
  Write(OneRow("b", 0));
  Must(Restore(*table_, first));
  Must(DeleteSavepoint(*table_, first));
  EXPECT_FALSE(Files(".restore").empty());
  for (int i = 1; i <= 40; ++i) Write(OneRow("a", i));
  EXPECT_THAT(Files(".restore"), IsEmpty());
  EXPECT_THAT(Read(), ElementsAre("a 1 x 40"));
}

INSTANTIATE_TEST_SUITE_P(Versions, CompletionTimeTest, ::testing::Values("9"));

}  // namespace
}  // namespace cowl::testing
