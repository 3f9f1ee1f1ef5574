// One of two writers is paused at each of its calls to storage in turn, past every lease.
#include <random>

#include "unit/faulty_disk.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

// The job, and the table's type and version.
using PauseCase = std::tuple<std::string, std::string, std::string>;

class PauseTest : public TableFixture, public ::testing::WithParamInterface<PauseCase> {
 protected:
  static Status Upsert(const Table& table, const std::string& json,
                       Operation operation = Operation::kUpsert) {
    return Transaction::Run(table,
                            [&](Transaction& transaction) {
                              return transaction.Write(operation, *Rows(SmallSchema(), json));
                            })
        .status();
  }

  std::shared_ptr<Table> OpenEager(std::shared_ptr<Runtime> runtime) const {
    return Must(Table::Open(path_, {.properties = {{"clean.retain_commits", "1"},
                                                   {"archive.min_commits", "2"},
                                                   {"archive.max_commits", "3"}},
                                    .runtime = std::move(runtime)}));
  }

  Status RunJob(const Table& table) const {
    const std::string& job = std::get<0>(GetParam());
    if (job == "upsert") return Upsert(table, R"([["a", 9, "x", 90], ["n", 9, "new", 90]])");
    if (job == "overwrite") return Upsert(table, R"([["n", 9, "y", 90]])", Operation::kOverwrite);
    if (job == "compact") return Compact(table).status();
    return job == "clean" ? Clean(table).status() : Archive(table).status();
  }

  // Returns whether the job got as far as the pause.
  bool RunPaused(Fault fault, int call) {
    const auto& [job, type, version] = GetParam();
    Must(storage_->DeleteTree(path_));
    clock_->ahead_ms = 0;
    std::map<std::string, std::string> properties = {{"type", type},
                                                     {"write.table.version", version}};
    // The rival then cleans the metadata table too.
    if (job == "compact" && version == "9") properties["hoodie.metadata.enable"] = "true";
    Create(SmallSchema(), {.key = {"id"}, .partition = {"p"}, .properties = properties});
    Write(R"([["a", 1, "x", 10], ["b", 1, "x", 10], ["c", 1, "y", 10]])");
    for (int i = 0; i < 3; ++i) Write(OneRow("b", 10));
    int last = 10;
    FaultyDisk disk(fault, call);
    disk.meanwhile = [&] {
      Wait(absl::Minutes(10));
      // Enough to take the paused instant past an archival.
      EXPECT_NO_THROW({
        const auto rival = OpenEager(runtime_);
        while (last < 16) Must(Upsert(*rival, OneRow("b", ++last)));
        Must(Compact(*rival));
      });
    };
    const auto runtime = disk.MakeRuntime();
    const Status status = RunJob(*OpenEager(runtime));
    EXPECT_TRUE(status.ok() || IsCommitConflict(status) || IsCommitOutcomeUnknown(status) ||
                IsUnavailable(status))
        << status;

    const std::string b = absl::StrCat("b 1 x ", last);
    std::vector<std::string> before = {"a 1 x 10", b, "c 1 y 10"};
    std::vector<std::string> after = before;
    if (job == "upsert") after = {"a 9 x 90", b, "c 1 y 10", "n 9 new 90"};
    if (job == "overwrite") after = {"a 1 x 10", b, "n 9 y 90"};
    std::vector<std::string> rows = Read();
    if (!IsCommitOutcomeUnknown(status) || rows != after) {
      EXPECT_EQ(rows, status.ok() ? after : before) << status;
    }
    Wait(absl::Minutes(10));
    for (int i = 0; i < 2; ++i) Must(Upsert(*OpenEager(runtime_), OneRow("z", 1)));
    rows.emplace_back("z 1 x 1");
    EXPECT_EQ(Read(), rows);
    EXPECT_EQ(Findings(), "");
    return disk.struck();
  }
};

TEST_P(PauseTest, ACommitIsWholeIfAcknowledgedAndElseAbsent) {
  std::mt19937 random(RunSeed());
  const int step = Sized(23, 1);
  for (const Fault fault : {Fault::kPauseBefore, Fault::kPauseAfter}) {
    int call = std::uniform_int_distribution(0, step - 1)(random);
    for (bool struck = true; struck && !HasFailure(); call += step) {
      SCOPED_TRACE(absl::StrCat("COWL_SEED=", RunSeed(), ", fault ", fault, ", call ", call));
      EXPECT_NO_THROW(struck = RunPaused(fault, call));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Jobs, PauseTest,
    ::testing::Values(PauseCase{"upsert", "cow", "6"}, PauseCase{"upsert", "mor", "9"},
                      PauseCase{"overwrite", "cow", "9"}, PauseCase{"compact", "mor", "6"},
                      PauseCase{"compact", "mor", "9"}, PauseCase{"clean", "cow", "9"},
                      PauseCase{"archive", "mor", "9"}),
    [](const auto& test) {
      return absl::StrCat(std::get<0>(test.param), "_", std::get<1>(test.param),
                          std::get<2>(test.param));
    });

}  // namespace
}  // namespace cowl::testing
