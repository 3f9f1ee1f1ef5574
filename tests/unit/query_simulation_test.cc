// Random queries that keep state, over random changes and the faulty disk. At each commit the table
// must equal the same query, run as a batch over the input that the commit's position names.
#include <regex>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/substitute.h>

#include "cowl/sql.h"
#include "table/options.h"
#include "table/positions.h"
#include "table/snapshot.h"
#include "unit/faulty_disk.h"
#include "unit/random_stream_query.h"
#include "unit/support.h"

namespace cowl::testing {
namespace {

class QuerySimulation {
 public:
  QuerySimulation(int seed, std::string folder)
      : seed_(seed),
        folder_(std::move(folder)),
        bits_(seed),
        query_(RandomStreamQuery::Make(bits_)) {
    const std::string counted =
        "SELECT $0, v, s, CAST(COUNT(*) AS INT) FROM (SELECT COALESCE(k, -1) AS k, "
        "COALESCE(v, -1) AS v, COALESCE(s, '-') AS s FROM (" +
        query_.sql + ")) GROUP BY k, v, s";
    if (!query_.key.empty() || (query_.only_grows && Below(4) > 0)) {
      query_.sql = "SELECT k, v, s, 0 FROM (" + query_.sql + ")";
    } else {
      // The planner cannot know that a key which is computed is unique too.
      query_ = {absl::StrReplaceAll(counted, {{"$0", Below(2) == 0 ? "k" : "k + 1"}}), false,
                "k, v, s"};
    }
    for (const char* name : {"e", "f"}) std::filesystem::create_directories(folder_ + "/" + name);
    for (const char* name : {"a", "b"}) {
      tables_[name] = Must(Table::Create(
          folder_ + "/" + name, *columns_,
          {.key = {"id"},
           .type = Below(2) == 0 ? TableType::kCopyOnWrite : TableType::kMergeOnRead,
           .properties = {{option::kAutoClean, "false"}, {option::kAutoArchive, "false"}},
           .runtime = judge_}));
    }
  }

  void Run() {
    for (int run = 0; run < 5 && !::testing::Test::HasFailure(); ++run) {
      for (const char* name : {"a", "b"}) {
        for (int left =
                 query_.sql.find(absl::StrCat("FROM ", name)) == std::string::npos ? 0 : Below(3);
             left > 0; --left)
          Change(*tables_[name]);
      }
      for (const char* name : {"e", "f"}) {
        for (int left = Below(3); left > 0; --left) AddFile(name);
      }
      RunOnce(/*may_fail=*/run < 4 && Below(3) > 0);
    }
    if (!::testing::Test::HasFailure()) CheckCommits();
    if (::testing::Test::HasFailure()) ADD_FAILURE() << Script() << "\nthe jobs said:\n" << said_;
  }

 private:
  static constexpr int kDelayMs = 2000;

  int Below(int count) { return static_cast<int>(bits_() % count); }
  std::string OrNull(const std::string& value) { return Below(8) == 0 ? "null" : value; }
  std::array<std::string, 3> RandomValues() {
    return {OrNull(absl::StrCat(Below(4))), OrNull(absl::StrCat(Below(10))),
            OrNull(std::array{"\"x\"", "\"y\"",
                              "\"a text that is longer than twelve bytes\""}[Below(3)])};
  }

  void Change(const Table& table) {
    const auto transaction = Must(Transaction::Begin(table));
    for (const Operation operation : {Operation::kUpsert, Operation::kDelete}) {
      std::vector<std::string> rows(operation == Operation::kUpsert ? 1 + Below(6) : Below(4));
      for (std::string& row : rows)
        row = absl::StrCat("[", Below(10), ",", absl::StrJoin(RandomValues(), ","), "]");
      Must(transaction->Write(operation, *Rows(columns_, "[" + absl::StrJoin(rows, ",") + "]")));
    }
    Must(transaction->Commit());
  }

  // No two rows have one time, so that an order by it leaves no choice.
  void AddFile(const std::string& name) {
    std::vector<int64_t>& latest = latest_ms_[name];
    std::ofstream file(absl::StrFormat("%s/%s/%04d.json", folder_, name, latest.size()));
    for (int left = 1 + Below(5); left > 0; --left) {
      const auto id = std::ssize(latest);
      const int64_t before = latest.empty() ? 10'000 : latest.back();
      const int64_t time = (before / 500 + 5 - Below(name == "e" ? 14 : 8)) * 500 + id;
      const auto [k, v, s] = RandomValues();
      file << absl::Substitute(R"({"id":$0,"k":$1,"v":$2,"s":$3,"ts":"$4","mark":"$5"})", id, k, v,
                               s, TimeAt(time), TimeAt(latest.empty() ? 0 : before - kDelayMs))
           << "\n";
      latest.push_back(latest.empty() ? time : std::max(before, time));
    }
  }

  static std::string TimeAt(int64_t millis) {
    return absl::FormatTime("%Y-%m-%d %H:%M:%E3S",
                            absl::FromUnixSeconds(1'700'000'040) + absl::Milliseconds(millis),
                            absl::UTCTimeZone());
  }

  std::string Sources(const std::string& suffix, bool streams) const {
    std::string script =
        "CREATE VIEW d AS SELECT * FROM (VALUES (0, 1, 'x'), (1, 2, 'y'), (1, 3, 'z'), (5, 4, "
        "'x')) AS d (k, v, s);";
    for (const char* name : {"a", "b"}) {
      absl::SubstituteAndAppend(
          &script,
          "CREATE TABLE $0$1 (id INT PRIMARY KEY NOT ENFORCED, k INT, v INT, s STRING) "
          "WITH ('connector' = 'hudi', 'path' = '$2/$0'$3);\n",
          name, suffix, folder_,
          streams ? absl::StrCat(
                        ", 'read.streaming.enabled' = 'true', 'read.start-commit' = 'earliest', "
                        "'read.streaming.check-interval' = '0', 'changelog.enabled' = '",
                        seed_ % 2 == 0 ? "true" : "false", "'")
                  : "");
    }
    for (const char* name : {"e", "f"}) {
      absl::SubstituteAndAppend(
          &script,
          "CREATE TABLE $0$1 (id INT, k INT, v INT, s STRING, ts TIMESTAMP(3), mark TIMESTAMP(3), "
          "WATERMARK FOR ts AS ts - INTERVAL '2' SECOND) WITH ('connector' = 'filesystem', "
          "'format' = 'json', 'path' = '$2/$0'$3);\n",
          name, suffix, folder_, streams ? ", 'source.monitor-interval' = '1s'" : "");
    }
    return script;
  }

  // A condition's closing bracket is the first that follows it.
  static std::string WithConditions(const std::string& sql, const std::string& on_time,
                                    const std::string& closed) {
    return std::regex_replace(
        std::regex_replace(sql, std::regex(R"(@on_time\(([^)]*)\))"), on_time),
        std::regex(R"(@closed\((.), ([^)]*)\))"), closed);
  }

  std::string Script() const {
    return absl::Substitute(
        "SET 'execution.checkpointing.interval' = '0ms'; $0 CREATE TABLE t (k INT, v INT, s "
        "STRING, n INT$1) WITH ("
        "'connector' = 'hudi', 'path' = '$2/t', 'table.type' = '$3', '$4' = 'false', '$5' = "
        "'false'$6);\nINSERT INTO t $7",
        Sources("", true),
        query_.key.empty() ? "" : ", PRIMARY KEY (" + query_.key + ") NOT ENFORCED", folder_,
        seed_ % 3 == 0 ? "COPY_ON_WRITE" : "MERGE_ON_READ", option::kAutoClean,
        option::kAutoArchive, query_.key.empty() ? ", 'write.operation' = 'insert'" : "",
        WithConditions(query_.sql, "TRUE", "TRUE"));
  }

  void RunOnce(bool may_fail) {
    constexpr std::array kFaults = {Fault::kKill, Fault::kKill, Fault::kPowerCut, Fault::kError,
                                    Fault::kLostReply};
    const Fault fault = kFaults[Below(kFaults.size())];
    FaultyDisk disk(fault, may_fail ? Below(fault == Fault::kError ? 400 : 80) : INT_MAX);
    const auto runtime = Must(Runtime::Make({.threads = 1, .on_notice = [&](std::string_view text) {
                                               absl::StrAppend(&said_, text, "\n");
                                             }}));
    Context& context = runtime->context();
    context.clock = clock_;
    context.defers_tasks = true;
    context.wrap_storage = disk.MakeRuntime()->context().wrap_storage;
    std::ostringstream out;
    const Status status = Must(Session::Make({.runtime = runtime, .drain = true}))
                              ->Run(Script(), "script", OutputFormat::kCsv, out);
    absl::StrAppend(&said_, "-- ", status.ToString(), "\n");
    EXPECT_TRUE(status.ok() || disk.struck()) << status.ToString();
    if (disk.struck() && fault == Fault::kPowerCut) disk.CutPower(seed_);
  }

  std::vector<std::string> Answer(const std::string& script) {
    std::ostringstream out;
    Must(session_->Run(script, "script", OutputFormat::kCsv, out));
    std::vector<std::string> lines = absl::StrSplit(out.view(), '\n', absl::SkipEmpty());
    if (!lines.empty()) lines.erase(lines.begin());
    std::ranges::sort(lines);
    return lines;
  }

  // Views of the sources as far as the positions reach.
  std::string ViewsAt(const Json& inputs, bool is_last) {
    std::string script;
    for (const std::string name : {"a", "b"}) {
      const Json& positions = Member(Member(inputs, name), "positions");
      const std::string as_of = positions.empty() ? "" : TextOf(positions.front());
      absl::SubstituteAndAppend(
          &script, "DROP VIEW IF EXISTS $0; CREATE VIEW $0 AS SELECT * FROM $0_all $1;", name,
          is_last         ? ""
          : as_of.empty() ? "WHERE FALSE"
                          : "/*+ OPTIONS('as.of.instant' = '" + as_of + "') */");
    }
    for (const std::string name : {"e", "f"}) {
      const int64_t rows = is_last ? std::ssize(latest_ms_[name])
                                   : IntegerOf(Member(Member(inputs, name), "messages"));
      absl::SubstituteAndAppend(&script,
                                "DROP VIEW IF EXISTS $0; CREATE VIEW $0 AS SELECT *, TIMESTAMP "
                                "'$1' AS last_mark FROM $0_all WHERE id < $2;",
                                name, TimeAt(rows == 0 ? 0 : latest_ms_[name][rows - 1] - kDelayMs),
                                rows);
    }
    return script;
  }

  void CheckCommits() {
    session_ = Must(Session::Make({.runtime = judge_, .dialect = "flink"}));
    Answer(Sources("_all", false));
    const std::string batch = WithConditions(query_.sql, "$1 - INTERVAL '0.001' SECOND > mark",
                                             "$2 - INTERVAL '0.001' SECOND <= last_mark");
    const auto check = [&](const std::string& as_of, const Json& inputs) {
      Answer(ViewsAt(inputs, as_of.empty()));
      EXPECT_EQ(Answer(absl::Substitute("SELECT k, v, s, n FROM hudi_scan('$0/t', as_of := '$1')",
                                        folder_, as_of)),
                Answer(batch))
          << "at the commit '" << as_of << "', after " << inputs;
    };
    const auto snapshot =
        Must(Snapshot::Load(Must(Table::Open(folder_ + "/t", {.runtime = judge_}))->store()));
    for (const TimelineEntry& commit : snapshot->timeline().entries()) {
      if (!commit.metadata || commit.metadata->is_service() || ::testing::Test::HasFailure())
        continue;
      Positions positions = Must(ReadPositions(snapshot->timeline(), commit.instant.time + "0"));
      const Json query = Must(ParseJson(positions.emplace("query:", "null").first->second));
      if (Member(query, "started") == true) check(commit.instant.time, query.at("inputs"));
    }
    if (!::testing::Test::HasFailure()) check("", {});
  }

  const int seed_;
  const std::string folder_;
  std::mt19937 bits_;
  RandomStreamQuery query_;
  const SchemaPtr columns_ =
      arrow::schema({arrow::field("id", arrow::int32()), arrow::field("k", arrow::int32()),
                     arrow::field("v", arrow::int32()), arrow::field("s", arrow::utf8())});
  /// It is far ahead of the files' own times, so a lock that a power cut has emptied has expired.
  const std::shared_ptr<SteppedClock> clock_ =
      std::make_shared<SteppedClock>(absl::FromUnixSeconds(4'000'000'000));
  const std::shared_ptr<Runtime> judge_ =
      Must(Runtime::Make({.threads = 1, .on_notice = [](std::string_view) {}}));
  std::unique_ptr<Session> session_;
  std::map<std::string, std::shared_ptr<Table>> tables_;
  /// For each row of a folder, the latest time up to it.
  std::map<std::string, std::vector<int64_t>> latest_ms_;
  std::string said_;
};

// The parameter parts the seeds, so that the cores share them.
class QuerySimulationTest : public TableFixture, public ::testing::WithParamInterface<int> {
 public:
  static constexpr int kParts = 10;
};

TEST_P(QuerySimulationTest, EachCommitIsTheBatchQueryOverTheInputSoFar) {
  const char* only = std::getenv("COWL_SIMULATION_SEED");
  const int count = only != nullptr ? static_cast<int>(GetParam() == 0) : Sized(40, 1000) / kParts;
  const int first = only != nullptr ? std::stoi(only) : RunSeed() * 10'000 + GetParam() * count;
  for (int seed = first; seed < first + count && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("COWL_SIMULATION_SEED=", seed,
                              " ./dev test unit QuerySimulation replays this"));
    std::filesystem::remove_all(path_);
    EXPECT_NO_THROW(QuerySimulation(seed, path_).Run());
  }
}

INSTANTIATE_TEST_SUITE_P(Part, QuerySimulationTest,
                         ::testing::Range(0, QuerySimulationTest::kParts));

}  // namespace
}  // namespace cowl::testing
