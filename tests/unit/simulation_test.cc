// Whole jobs against a fake database, a fake clock and the faulty disk. A seed decides the kind of
// job and of server, the traffic and every fault, so a failure replays.
#include <ranges>
#include <thread>

#include "cdc/declared_position.h"
#include "cdc/declared_source.h"
#include "mirror/lake_table.h"
#include "mirror/mirror_source.h"
#include "stream/job_loop.h"
#include "table/options.h"
#include "table/snapshot.h"
#include "unit/fake_database.h"
#include "unit/faulty_disk.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

class SeededRandom : public Random {
 public:
  explicit SeededRandom(int seed) : bits_(seed) {}

  result_type operator()() override {
    const std::lock_guard lock(mutex_);
    return bits_();
  }

 private:
  std::mutex mutex_;
  std::mt19937 bits_;
};

class Simulation {
 public:
  Simulation(int seed, std::string lake, bool has_threads)
      : seed_(seed),
        lake_(std::move(lake)),
        has_threads_(has_threads),
        is_mirror_(seed % 2 == 0),
        random_(std::make_shared<SeededRandom>(seed)),
        server_(seed / 2 % 2 == 0 ? FakeServer::kBinlog : FakeServer::kSlot, seed, *clock_,
                is_mirror_) {
    server_.on_acknowledge = [this](uint64_t offset) { CheckDurable(offset); };
  }

  void Run() {
    for (int run = 0; run < 3 && !::testing::Test::HasFailure(); ++run) {
      server_.AllowTraffic(3 + Below(8));
      RunOnce(/*drains=*/false);
      if (Below(2) == 0) server_.FinishTraffic();
      if (Below(8) == 0) AskForNewSnapshot();
      // A statement set gains an INSERT from a source that it already reads.
      if (!is_mirror_ && Below(4) == 0) sinks_["copy"] = "a";
    }
    server_.FinishTraffic();
    RunOnce(/*drains=*/true);
    for (const auto& [name, source] : Sinks()) CheckCommits(name, source);
    if (::testing::Test::HasFailure()) ADD_FAILURE() << "the jobs said:\n" << said_;
  }

  /// Runs a mirror whose table `a` cannot be read again. Gives how long it holds the log.
  absl::Duration RunWithReplicaDown() {
    RunOnce(/*drains=*/true);
    AskForNewSnapshot();
    server_.is_replica_down = true;
    server_.AllowTraffic(10);
    server_.FinishTraffic();
    const absl::Time start = clock_->Now();
    absl::Duration held = absl::InfiniteDuration();
    server_.on_acknowledge = [&](uint64_t offset) {
      if (offset == server_.End()) held = std::min(held, clock_->Now() - start);
    };
    const auto runtime = Must(Runtime::Make({.threads = 1, .on_notice = [](std::string_view) {}}));
    runtime->context().clock = clock_;
    runtime->context().random = random_;
    runtime->context().defers_tasks = true;
    const auto job = Must(StreamJob::Make(runtime, {}));
    const auto source = Must(MakeMirror(*job));
    JobLoop loop(*job, *source);
    while (clock_->Now() < start + absl::Hours(2) && Must(loop.Step()))
      clock_->SleepFor(absl::Seconds(20));
    return held;
  }

  /// All that the jobs have said and committed.
  const std::string& said() const { return said_; }

 private:
  int Below(int count) { return static_cast<int>((*random_)() % count); }

  void AskForNewSnapshot() {
    resnapshot_ += "x";
    if (is_mirror_) Must(StateDir().RequestResync("a"));
  }

  mirror::MirrorStateDir StateDir() {
    return {Must(Locate(lake_, judge_->context())), server_.Product().scheme + "-shop",
            judge_->context()};
  }

  // The source of each table that the lake may have.
  std::map<std::string, std::string> Sinks() const {
    return is_mirror_
               ? std::map<std::string, std::string>{{"a", "a"}, {"b", "b"}, {"c", "c"}, {"d", "d"}}
               : sinks_;
  }

  // History stays, so that each commit can be read in the end.
  static std::map<std::string, std::string> KeepingHistory() {
    return {{option::kAutoClean, "false"}, {option::kAutoArchive, "false"}};
  }

  Result<std::unique_ptr<Source>> MakeMirror(StreamJob& job) {
    MirrorOptions options{.url = server_.Product().scheme + "://user@host/shop",
                          .lake = lake_,
                          .properties = KeepingHistory(),
                          .runtime = job.runtime()};
    options.properties[option::kChunkRows] = "3";
    ARROW_ASSIGN_OR_RAISE(auto config,
                          mirror::MirrorConfig::Make(options, mirror::MirrorConfig::kRun));
    config->capture.product = server_.Product();
    config->capture.snapshot_interval = absl::Seconds(1);
    config->capture.idle_interval = absl::Seconds(2);
    if (server_.is_replica_down) config->capture.config.paused_log_bytes = 1;
    // An audit that took a moving row for a wrong one would commit a state that the source never
    // had.
    config->capture.config.audit_percent = seed_ % 3 == 0 ? 0 : 100;
    return mirror::MakeMirrorSource(std::move(config));
  }

  Result<std::unique_ptr<Source>> MakeStatementSet(StreamJob& job) {
    using namespace option;
    const arrow::FieldVector columns = {arrow::field("id", arrow::int32()),
                                        arrow::field("v", arrow::utf8()),
                                        arrow::field("big", arrow::utf8())};
    std::unique_ptr<DeclaredSource> first;
    for (const auto& [name, table_name] : sinks_) {
      const Properties options = {{kHost, "host"},
                                  {kUser, "user"},
                                  {kDatabaseNames, "shop"},
                                  {kTableNames, table_name},
                                  {kChunkRows, "3"},
                                  {kIdleInterval, "3000"},
                                  {kResnapshot, ResnapshotOf(name)}};
      ARROW_ASSIGN_OR_RAISE(auto source,
                            MakeDatabaseSource(server_.Product(), {columns, {}, {"id"}, options}));
      const TableOptions made{
          .key = {"id"},
          .type = seed_ % 3 == 0 ? TableType::kCopyOnWrite : TableType::kMergeOnRead,
          .properties = KeepingHistory(),
          .runtime = job.runtime()};
      ARROW_ASSIGN_OR_RAISE(const bool exists, Table::Exists(PathOf(name), made));
      ARROW_ASSIGN_OR_RAISE(auto table,
                            exists ? Table::Open(PathOf(name), made)
                                   : Table::Create(PathOf(name), arrow::Schema(columns), made));
      ARROW_ASSIGN_OR_RAISE(auto sink,
                            TableSink::Make(job, source->traits(),
                                            PickColumns(source->traits().schema, columns), table));
      ARROW_RETURN_NOT_OK(source->Feed(std::move(sink)));
      if (first) first->Share(*source);
      if (!first) first = std::move(source);
    }
    return first;
  }

  std::string ResnapshotOf(const std::string& sink) const { return sink == "a" ? resnapshot_ : ""; }
  std::string PathOf(const std::string& table) const { return lake_ + "/" + table; }

  // A run ends by a fault of the disk, which may be a kill, or else by a signal.
  void RunOnce(bool drains) {
    constexpr std::array kFaults = {Fault::kKill, Fault::kKill, Fault::kPowerCut, Fault::kError,
                                    Fault::kLostReply};
    const Fault fault = kFaults[Below(kFaults.size())];
    FaultyDisk disk(fault, drains ? INT_MAX : Below(fault == Fault::kError ? 1500 : 250));
    std::mutex mutex;
    const auto runtime = Must(
        Runtime::Make({.threads = has_threads_ ? 2 : 1, .on_notice = [&](std::string_view text) {
                         const std::lock_guard lock(mutex);
                         absl::StrAppend(&said_, text, "\n");
                       }}));
    Context& context = runtime->context();
    context.clock = clock_;
    context.random = random_;
    context.defers_tasks = !has_threads_;
    if (!has_threads_) context.wrap_storage = disk.MakeRuntime()->context().wrap_storage;
    const auto job = Must(StreamJob::Make(
        runtime, {.interval = std::chrono::milliseconds(Below(1000)), .drain = drains}));
    // So little memory makes a few rows spill, or be staged ahead of their commit.
    if (Below(4) == 0) job->context().working_bytes = 24'000;
    const Status status = RunJob(*job);
    absl::StrAppend(&said_, "-- ", job->status().commits, " commits, and ", status.ToString(),
                    "\n");
    EXPECT_TRUE(status.ok() || disk.struck() || (status.IsCancelled() && !drains))
        << status.ToString();
    if (disk.struck() && fault == Fault::kPowerCut) disk.CutPower(seed_);
  }

  Status RunJob(StreamJob& job) {
    ARROW_ASSIGN_OR_RAISE(const auto source, is_mirror_ ? MakeMirror(job) : MakeStatementSet(job));
    JobLoop loop(job, *source);
    int steps_after_traffic = Below(40);
    for (int steps = 0; has_threads_ || steps < 20'000; ++steps) {
      if (!job.options().drain && !server_.has_traffic_left() && steps_after_traffic-- == 0)
        job.Stop();
      const Result<bool> goes_on = loop.Step();
      // A mirror's first check is not tried again.
      if (steps == 0 && IsUnavailable(goes_on.status()))
        return Status::Cancelled("the server is down");
      if (goes_on != true) return goes_on.status();
      if (has_threads_) std::this_thread::yield();
    }
    std::string phases;
    for (const auto& table : job.status().tables)
      absl::StrAppend(&phases, "; ", table.name, " of '", table.source, "' is ", table.phase);
    return Status::UnknownError("the job does not end", phases);
  }

  // Unset if the positions are not those of a job that is to go on from them.
  std::optional<TableCheckpoint> CheckpointIn(const Positions& positions, const Json& entry) const {
    if (positions.empty()) return std::nullopt;
    const std::string& text = positions.begin()->second;
    return is_mirror_ ? Must(mirror::ReadStoredCheckpoint(text, entry)).checkpoint
                      : Must(DeclaredPosition::Parse(text, {})).checkpoint;
  }

  std::shared_ptr<Table> OpenIfPresent(const std::string& name) const {
    const TableOptions options{.runtime = judge_};
    return Must(Table::Exists(PathOf(name), options)) ? Must(Table::Open(PathOf(name), options))
                                                      : nullptr;
  }

  void CheckDurable(uint64_t acknowledged) {
    const Json entries =
        Must(StateDir().ReadCheckpoint()).value_or(mirror::MirrorCheckpoint()).tables;
    for (const std::string& name : std::views::keys(Sinks())) {
      const auto table = OpenIfPresent(name);
      const auto checkpoint =
          CheckpointIn(table ? Must(table->ReadPositions()) : Positions(), Member(entries, name));
      if (!checkpoint || (!is_mirror_ && checkpoint->signature != ResnapshotOf(name))) continue;
      for (const auto& [source, start] : checkpoint->Starts())
        EXPECT_GE(start.position.offset, acknowledged)
            << "acknowledged before " << name << " had it";
    }
  }

  static FakeServer::Rows RowsAsOf(const Table& table, const std::string& instant) {
    FakeServer::Rows rows;
    const auto scan = Must(Scan::Make(table, QueryType::kSnapshot, instant));
    for (const BatchPtr& batch : Must(Must(scan->Read())->ToRecordBatches())) {
      for (int64_t i = 0; i < batch->num_rows(); ++i) {
        FakeServer::Row row;
        for (int column = 0; column < batch->num_columns(); ++column) {
          if (batch->column_name(column).starts_with("_hoodie") || batch->column(column)->IsNull(i))
            continue;
          row[batch->column_name(column)] = Must(batch->column(column)->GetScalar(i))->ToString();
        }
        EXPECT_TRUE(rows.emplace(std::stoi(row.at("id")), row).second) << "a key is there twice";
      }
    }
    return rows;
  }

  // The rows as the job's tables would have them.
  FakeServer::Rows Declared(FakeServer::Rows rows) const {
    for (FakeServer::Row& row : std::views::values(rows))
      std::erase_if(
          row, [this](const auto& cell) { return !is_mirror_ && cell.first.starts_with('c'); });
    return rows;
  }

  void CheckCommits(const std::string& name, const std::string& source) {
    const auto table = OpenIfPresent(name);
    const auto live = server_.tables();
    ASSERT_TRUE(table || !live.contains(source)) << name << " is missing";
    if (!table) return;
    std::vector<FakeServer::Rows> history = server_.HistoryOf(source);
    for (FakeServer::Rows& state : history) state = Declared(state);
    auto last = history.begin();
    FakeServer::Rows rows;
    const auto snapshot = Must(Snapshot::Load(table->store()));
    for (const TimelineEntry& commit : snapshot->timeline().entries()) {
      if (!commit.metadata || commit.metadata->is_service()) continue;
      const auto checkpoint =
          CheckpointIn(Must(ReadPositions(snapshot->timeline(), commit.instant.time + "0")), {});
      rows = RowsAsOf(*table, commit.instant.time);
      // A checkpoint says if a snapshot is incomplete, or DDL has yet to be acted on.
      if (!checkpoint || checkpoint->NeedsLoad() || checkpoint->HasUnloggedChanges() ||
          !checkpoint->retired.empty() || !checkpoint->doubt.empty() || checkpoint->sources.empty())
        continue;
      last = std::find(last, history.end(), rows);
      ASSERT_TRUE(last != history.end())
          << "the commit " << commit.instant.time << " of " << name
          << " is no state of its source, or an older one than the commit before it: "
          << ::testing::PrintToString(rows);
    }
    if (live.contains(source)) {
      EXPECT_EQ(rows, Declared(live.at(source).rows)) << name << " does not end equal";
    }
  }

  const int seed_;
  const std::string lake_;
  const bool has_threads_;
  const bool is_mirror_;
  /// It is far ahead of the files' own times, so a lock that a power cut has emptied has expired.
  const std::shared_ptr<SteppedClock> clock_ =
      std::make_shared<SteppedClock>(absl::FromUnixSeconds(4'000'000'000));
  const std::shared_ptr<Random> random_;
  const std::shared_ptr<Runtime> judge_ = Must(Runtime::Make({.threads = 1}));
  FakeServer server_;

  /// The statement set's INSERTs: each sink's source.
  std::map<std::string, std::string> sinks_ = {{"a", "a"}, {"b", "b"}};
  std::string resnapshot_;
  std::string said_;
};

// The parameter parts the seeds, so that the cores share them.
class SimulationTest : public TableFixture, public ::testing::WithParamInterface<int> {
 protected:
  std::string Simulate(int seed, bool has_threads = false) {
    SCOPED_TRACE(
        absl::StrCat("COWL_SIMULATION_SEED=", seed, " ./dev test unit Simulation replays this"));
    std::filesystem::remove_all(path_);
    Simulation simulation(seed, path_, has_threads);
    EXPECT_NO_THROW(simulation.Run());
    return simulation.said();
  }

  void SimulateMany(int count, bool has_threads) {
    if (const char* seed = std::getenv("COWL_SIMULATION_SEED")) {
      if (GetParam() == 0) Simulate(std::stoi(seed), has_threads);
      return;
    }
    const int first = RunSeed() * 10'000 + GetParam() * count / kParts;
    for (int seed = first; seed < first + count / kParts && !HasFailure(); ++seed)
      Simulate(seed, has_threads);
  }

 public:
  static constexpr int kParts = 10;
};

TEST_P(SimulationTest, EachCommitIsAStateOfTheSourceAndTheLastIsItsEnd) {
  const char* count = std::getenv("COWL_SIMULATION_SEEDS");
  SimulateMany(count != nullptr ? std::stoi(count) : Sized(500, 5000), /*has_threads=*/false);
}

TEST_P(SimulationTest, ThreadedJobsKeepThatToo) {
  SimulateMany(Sized(20, 500), /*has_threads=*/true);
}

TEST_P(SimulationTest, ASeedReplays) { EXPECT_EQ(Simulate(GetParam()), Simulate(GetParam())); }

using OutageTest = TableFixture;

TEST_F(OutageTest, ASnapshotThatKeepsFailingHoldsTheLogForAnHour) {
  constexpr int kMirrorOfASlot = 2;
  const absl::Duration held =
      Simulation(kMirrorOfASlot, path_, /*has_threads=*/false).RunWithReplicaDown();
  EXPECT_GT(held, absl::Hours(1));
  EXPECT_LT(held, absl::Minutes(90));
}

INSTANTIATE_TEST_SUITE_P(Part, SimulationTest, ::testing::Range(0, SimulationTest::kParts));

}  // namespace
}  // namespace cowl::testing
