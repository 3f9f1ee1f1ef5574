// Every operation and service, with a fault at each of its calls to storage in turn.
#include <random>

#include "services/compaction.h"
#include "table/table_lock.h"
#include "unit/faulty_disk.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

struct Job {
  const char* name;
  std::function<Status(const Table&)> run;
  std::map<std::string, std::string> options;
  /// Beyond the history that all start from.
  std::function<void(const Table&)> prepare;
};

Status Send(const Table& table, Operation operation, const std::string& json) {
  return Transaction::Run(table,
                          [&](Transaction& transaction) {
                            return transaction.Write(operation, *Rows(SmallSchema(), json));
                          })
      .status();
}

constexpr const char* kChanges =
    R"([["a", 9, "x", 90], ["c", 9, "y", 90], ["n", 9, "new/one", 90]])";

Job WriteJob(const char* name, Operation operation, const char* json = kChanges) {
  return {name, [=](const Table& table) { return Send(table, operation, json); }};
}

// Leaves a write that died among its files.
void AbandonAWrite(const Table& table) {
  FaultyDisk disk(Fault::kKill, 15);
  const auto dying = Must(Table::Open(table.path(), {.runtime = disk.MakeRuntime()}));
  EXPECT_FALSE(Send(*dying, Operation::kUpsert, R"([["a", 8, "x", 80], ["m", 8, "z", 80]])").ok());
}

// So many of the jobs, the first, are writes.
constexpr int kWriteJobs = 9;

const std::vector<Job>& Jobs() {
  using enum Operation;
  constexpr const char* kNew = R"([["m", 9, "x", 90], ["n", 9, "new/one", 90]])";
  const auto upsert = [](const Table& table) { return Send(table, kUpsert, kChanges); };
  const auto save = [](const Table& table) { Must(Savepoint(table)); };
  const auto go_on = [=](const Table& table) {
    Must(upsert(table));
    Must(Compact(table));
  };
  const auto key_a = [](const std::shared_ptr<Scan>& scan) {
    return scan->Read({.filters = {{"id", Filter::kIn, Values(arrow::utf8(), R"(["a"])")}}});
  };
  const std::map<std::string, std::string> eager = {{"compaction.delta_commits", "1"},
                                                    {"clean.retain_commits", "1"},
                                                    {"archive.min_commits", "1"},
                                                    {"archive.max_commits", "2"}};
  static const std::vector<Job> jobs = {
      WriteJob("upsert", kUpsert),
      WriteJob("insert", kInsert, kNew),
      WriteJob("bulk_insert", kBulkInsert, kNew),
      WriteJob("delete", kDelete),
      WriteJob("overwrite", kOverwrite),
      WriteJob("overwrite_table", kOverwriteTable),
      {"drop_partition",
       [](const Table& table) {
         return Transaction::Run(table, [](Transaction& t) { return t.DropPartitions({"y"}); })
             .status();
       }},
      {"upkeep", upsert, eager},
      {"recovery", upsert, {}, AbandonAWrite},
      {"compact", [](const Table& table) { return Compact(table).status(); }},
      {"cluster", [](const Table& table) { return Cluster(table, {{"v"}}).status(); }},
      {"clean", [](const Table& table) { return Clean(table).status(); }, eager,
       [=](const Table& table) {
         Must(Send(table, kOverwrite, R"([["d", 5, "y", 50]])"));
         go_on(table);
       }},
      {"archive", [](const Table& table) { return Archive(table).status(); }, eager,
       [=](const Table& table) {
         Must(Archive(
             *Must(Table::Open(table.path(), {.properties = {{"archive.min_commits", "2"}}}))));
         go_on(table);
       }},
      {"savepoint", [](const Table& table) { return Savepoint(table).status(); }},
      {"delete_savepoint",
       [](const Table& table) { return DeleteSavepoint(table).status(); },
       {},
       save},
      {"restore",
       [](const Table& table) { return Restore(table).status(); },
       {},
       [=](const Table& table) {
         save(table);
         go_on(table);
         Must(Send(table, kOverwrite, R"([["d", 5, "y", 50]])"));
       }},
      {"rollback", [](const Table& table) { return Rollback(table).status(); }, {}, go_on},
      {"upgrade", [](const Table& table) { return Upgrade(table).status(); }},
      {"index",
       [](const Table& table) { return ChangeIndexes(table, {{"files"}, {}, true}).status(); }},
      {"purge", [=](const Table& table) { return Purge(table, key_a).status(); }},
      {"view", upsert, eager, [](const Table& table) { Must(SyncIceberg(table)); }},
  };
  return jobs;
}

// The job's number, and the table's type, version and whether it has a metadata table.
using CrashCase = std::tuple<int, std::tuple<std::string, std::string, bool>>;

class CrashTest : public TableFixture, public ::testing::WithParamInterface<CrashCase> {
 protected:
  const Job& job() const { return Jobs()[std::get<0>(GetParam())]; }

  bool is_indexed() const { return std::get<2>(std::get<1>(GetParam())); }

  void SetUp() override {
    const auto& [type, version, is_indexed] = std::get<1>(GetParam());
    const std::map<std::string, std::string> options = {{"type", type},
                                                        {"write.table.version", version}};
    Create(SmallSchema(), {.key = {"id"},
                           .partition = {"p"},
                           .properties = is_indexed ? WithIndexes(options) : options});
    Write(R"([["a", 1, "x", 10], ["b", 1, "x", 10], ["c", 1, "y", 10]])");
    Write(R"([["a", 2, "x", 20]])");
    Write(R"([["c", 3, "y", 30]])");
    if (job().prepare) job().prepare(*table_);
    Copy(path_, path_ + "-start");
    before_ = Read();
    Must(job().run(*Must(Table::Open(path_, {.properties = job().options}))));
    after_ = Read();
    // Those that come after a restart see another host, whose leases must run out.
    Wait(absl::Minutes(5));
  }

  void Copy(const std::string& from, const std::string& to) {
    if (storage_->kind() == Storage::kDisk)
      return std::filesystem::copy(from, to, std::filesystem::copy_options::recursive);
    const std::vector<FileEntry> entries = Must(storage_->List(from));
    Must(storage_->Each(entries.size(), [&](size_t i) {
      const std::string name = "/" + entries[i].name;
      if (!entries[i].is_directory)
        return storage_->Replace(to + name, Must(storage_->Read(from + name)));
      Copy(from + name, to + name);
      return Status::OK();
    }));
  }

  void Reset() {
    Must(storage_->DeleteTree(path_));
    Copy(path_ + "-start", path_);
  }

  // Returns whether the job got as far as the fault.
  bool RunWithFault(Fault fault, int seed) {
    Reset();
    FaultyDisk disk(fault, seed);
    Status status;
    {
      const auto runtime = disk.MakeRuntime();
      if (fault == Fault::kPowerCut) runtime->context().host = "before the restart";
      const auto table = Table::Open(path_, {.properties = job().options, .runtime = runtime});
      status = table.ok() ? job().run(**table) : table.status();
    }
    if (fault == Fault::kPowerCut) disk.CutPower(seed);
    EXPECT_TRUE(status.ok() || disk.struck()) << status;
    Verify(status);
    return disk.struck();
  }

  void Verify(const Status& status) {
    // On an object store, the next holder of the lock makes a write that was decided.
    if (storage_->kind() == Storage::kObjectStore) Must(TableLock::Acquire(*table_->store()));
    std::vector<std::string> rows = Read();
    EXPECT_TRUE(rows == after_ || (rows == before_ && !status.ok()))
        << status << ::testing::PrintToString(rows);
    // A write that reports an ordinary error may be repeated, so it must not have landed.
    if (!status.ok() && !IsCommitOutcomeUnknown(status) && std::get<0>(GetParam()) < kWriteJobs) {
      EXPECT_EQ(rows, before_) << status;
    }
    if (is_indexed()) {
      EXPECT_THAT(Findings(), ::testing::Not(HasSubstr("metadata table")));
    }
    const bool has_view = job().name == std::string("view");
    if (has_view) {
      EXPECT_THAT(CountViewedRows(), ::testing::AnyOf(before_.size(), rows.size()));
    }
    // Archival would bring to life whatever recovery had missed.
    table_ = Must(Table::Open(
        path_, {.properties = {{"archive.max_commits", "1"}, {"clean.retain_commits", "1"}},
                .runtime = runtime_}));
    Write(R"([["z", 1, "x", 1]])");
    rows.emplace_back("z 1 x 1");
    EXPECT_EQ(Read(), rows);
    if (has_view) {
      EXPECT_EQ(CountViewedRows(), rows.size());
    }
    EXPECT_EQ(Count("pending_instants"), 0);
    EXPECT_EQ(Findings(), "");
    if (is_indexed()) {
      EXPECT_TRUE(Must(Table::Open(path_))->store()->opened.metadata.Has(kRecordIndex));
    }
  }

  // Goes by the version hint, as a reader does.
  size_t CountViewedRows() {
    const std::string folder = path_ + "/metadata/";
    const std::string version = Must(storage_->Read(folder + "version-hint.text"));
    const Json metadata =
        Json::parse(Must(storage_->Read(folder + "v" + version + ".metadata.json")));
    const Json& latest = metadata["snapshots"].back();
    EXPECT_TRUE(Must(storage_->Stat(TextOf(latest["manifest-list"]))));
    return std::stoul(TextOf(latest["summary"]["total-records"])) -
           std::stoul(TextOf(latest["summary"]["total-position-deletes"]));
  }

  std::vector<std::string> before_;
  std::vector<std::string> after_;
};

TEST_P(CrashTest, TheTableIsAsBeforeOrAfterAndTakesTheNextWrite) {
  using enum Fault;
  SCOPED_TRACE(absl::StrCat("COWL_SEED=", RunSeed()));
  std::seed_seq seeds{RunSeed(), std::get<0>(GetParam()), static_cast<int>(is_indexed())};
  std::mt19937 random(seeds);
  for (const Fault fault : {kError, kLostReply, kKill, kPowerCut}) {
    const int step = Sized(fault == kError || is_indexed() ? 41 : 7, 1);
    int seed = std::uniform_int_distribution(0, step - 1)(random);
    for (bool struck = true; struck && !HasFailure(); seed += step) {
      SCOPED_TRACE(absl::StrCat("fault ", fault, ", seed ", seed));
      EXPECT_NO_THROW(struck = RunWithFault(fault, seed));
      EXPECT_TRUE(struck || seed >= 3) << "the job made hardly any call";
    }
  }
}

// A quick run gives each job one layout without a metadata table, and every other job one with.
std::vector<CrashCase> CrashCases() {
  using Layout = std::tuple_element_t<1, CrashCase>;
  const std::vector<Layout> plain = {{"mor", "6", false}, {"mor", "8", false}, {"cow", "9", false}};
  const std::vector<Layout> indexed = {{"mor", "6", true}, {"cow", "9", true}};
  std::vector<CrashCase> cases;
  for (int job = 0; job < Jobs().size(); ++job) {
    const int turn = RunSeed() + job;
    for (int i = 0; i < Sized(1, 3); ++i) cases.emplace_back(job, plain[(turn + i) % 3]);
    for (int i = 0; i < Sized(turn % 2, 2); ++i)
      cases.emplace_back(job, indexed[(turn / 2 + i) % 2]);
  }
  return cases;
}

INSTANTIATE_TEST_SUITE_P(Jobs, CrashTest, ::testing::ValuesIn(CrashCases()),
                         [](const ::testing::TestParamInfo<CrashCase>& info) {
                           const auto& layout = std::get<1>(info.param);
                           return absl::StrCat(Jobs()[std::get<0>(info.param)].name, "_",
                                               std::get<0>(layout), std::get<1>(layout),
                                               std::get<2>(layout) ? "_indexed" : "");
                         });

class RerunTest : public TableFixture, public ::testing::WithParamInterface<const char*> {};

TEST_P(RerunTest, ACompactionThatIsRunAgainReplacesNoCachedFile) {
  const auto open = [&](FaultyDisk& disk) {
    return Must(Table::Open(path_, {.runtime = disk.MakeRuntime()}));
  };
  constexpr int kNever = 1'000'000;
  constexpr int kLastChanges = 8;
  // The first run is whole, and counts the changes. The others die at each of the last ones.
  for (int run = 0, changes = kNever; run <= kLastChanges; ++run) {
    Must(storage_->DeleteTree(path_));
    Create(SmallSchema(), {.key = {"id"},
                           .properties = {{"type", "mor"},
                                          {"write.table.version", GetParam()},
                                          {"hoodie.metadata.enable", "true"}}});
    Write(OneRow("a", 1));
    Write(OneRow("a", 2));
    Must(Compact(*table_, {.plan_only = true}));
    FaultyDisk dying(Fault::kKill, changes - run);
    Effects effects;
    std::ignore = RunCompactions(open(dying)->store(), effects);
    EXPECT_EQ(dying.struck(), run > 0);
    if (run == 0) changes -= dying.calls_left();
    FaultyDisk sound(Fault::kKill, kNever);
    const auto survivor = open(sound);
    Must(Check(*survivor));
    Must(Compact(*survivor));
    EXPECT_EQ(Findings(), "");
  }
}

INSTANTIATE_TEST_SUITE_P(Versions, RerunTest, ::testing::Values("6", "9"));

}  // namespace
}  // namespace cowl::testing
