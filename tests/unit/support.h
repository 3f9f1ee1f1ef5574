#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>
#include <arrow/api.h>
#include <arrow/json/from_string.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/context.h"
#include "cowl/scan.h"
#include "cowl/services.h"
#include "cowl/transaction.h"
#include "storage/location.h"

namespace cowl::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// Throws, which fails the test with the message.
inline void Must(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename T>
T Must(Result<T> result) {
  Must(result.status());
  return std::move(result).ValueUnsafe();
}

/// `./dev test full` runs the long form of a test.
inline int Sized(int quick, int full) { return std::getenv("COWL_LONG") != nullptr ? full : quick; }

/// Chooses the cases of a quick run among those of the long one. `./dev` derives it from the
/// commit, so that each commit tries others.
inline int RunSeed() {
  const char* seed = std::getenv("COWL_SEED");
  return seed != nullptr ? std::stoi(seed) : 0;
}

inline ArrayPtr Values(const TypePtr& type, const std::string& json) {
  return Must(arrow::json::ArrayFromJSONString(type, json));
}

inline std::shared_ptr<arrow::RecordBatchReader> Rows(const SchemaPtr& schema,
                                                      const std::string& json) {
  const ArrayPtr rows = Values(arrow::struct_(schema->fields()), json);
  return Must(arrow::RecordBatchReader::Make({Must(arrow::RecordBatch::FromStructArray(rows))}));
}

/// Each row as its values parted by spaces, sorted.
inline std::vector<std::string> Lines(const Scan& scan, const ScanRequest& request) {
  std::vector<std::string> lines;
  for (const BatchPtr& batch : Must(Must(scan.Read(request))->ToRecordBatches())) {
    Must(batch->ValidateFull());
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      std::string& line = lines.emplace_back();
      for (const ArrayPtr& column : batch->columns()) {
        line += (line.empty() ? "" : " ") + Must(column->GetScalar(row))->ToString();
      }
    }
  }
  std::ranges::sort(lines);
  return lines;
}

inline std::string ReadFile(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

/// The real clock, set forward.
struct ForwardClock : Clock {
  absl::Time Now() const override { return absl::Now() + absl::Milliseconds(ahead_ms.load()); }
  void SleepFor(absl::Duration pause) override { absl::SleepFor(pause); }

  std::atomic<int64_t> ahead_ms = 0;
};

/// A clock whose time passes only by sleeping.
class SteppedClock : public Clock {
 public:
  explicit SteppedClock(absl::Time start = {}) : now_ns_(absl::ToUnixNanos(start)) {}

  absl::Time Now() const override { return absl::FromUnixNanos(now_ns_); }
  void SleepFor(absl::Duration pause) override {
    now_ns_ += absl::ToInt64Nanoseconds(absl::Ceil(std::max(pause, {}), absl::Nanoseconds(1)));
  }

 private:
  std::atomic<int64_t> now_ns_;
};

/// The table is on local disk, or under the URI in COWL_TEST_ROOT.
class TableFixture : public ::testing::Test {
 protected:
  TableFixture() {
    std::string pattern = ::testing::TempDir() + "cowl-XXXXXX";
    folder_ = mkdtemp(pattern.data());
    const char* root = std::getenv("COWL_TEST_ROOT");
    path_ = (root != nullptr ? root : "") + folder_ + "/t";
    storage_ = Must(Locate(path_, runtime_->context())).storage;
    runtime_->context().clock = clock_;
  }
  ~TableFixture() override { std::filesystem::remove_all(folder_); }

  void Create(SchemaPtr schema, TableOptions options) {
    schema_ = std::move(schema);
    options.runtime = runtime_;
    table_ = Must(Table::Create(path_, *schema_, options));
  }

  std::unique_ptr<Transaction> Stage(const std::string& json,
                                     Operation operation = Operation::kUpsert) {
    auto transaction = Must(Transaction::Begin(*table_));
    Must(transaction->Write(operation, *Rows(schema_, json)));
    return transaction;
  }

  /// Returns the instant.
  std::string Write(const std::string& json, Operation operation = Operation::kUpsert) {
    return Must(Stage(json, operation)->Commit()).instant.time;
  }

  /// Reopens the table, so that nothing cached can hide a bad commit.
  std::vector<std::string> Read(std::vector<Filter> filters = {},
                                QueryType type = QueryType::kSnapshot) {
    const auto table = Must(Table::Open(path_, {.runtime = runtime_}));
    return Lines(*Must(Scan::Make(*table, type)),
                 {Must(table->ReadSchema())->field_names(), std::move(filters)});
  }

  std::vector<std::string> ReadAsOf(const std::string& instant) {
    return Lines(*Must(Scan::Make(*table_, QueryType::kSnapshot, instant)),
                 {schema_->field_names()});
  }

  /// What `check` finds, or empty.
  std::string Findings() {
    const BatchPtr findings = Must(Check(*Must(Table::Open(path_, {.runtime = runtime_}))));
    std::string text;
    for (int64_t row = 0; row < findings->num_rows(); ++row) {
      for (const ArrayPtr& column : findings->columns())
        absl::StrAppend(&text, Must(column->GetScalar(row))->ToString(), "\n");
    }
    return text;
  }

  /// One of the counts of `describe`.
  int64_t Count(const std::string& name) {
    const ArrayPtr column = Must(Describe(*table_))->GetColumnByName(name);
    return static_cast<const arrow::Int64Array&>(*column).Value(0);
  }

  /// Moves the table's clock on.
  void Wait(absl::Duration time) { clock_->ahead_ms += absl::ToInt64Milliseconds(time); }

  /// The table's files whose names hold `part`.
  std::vector<std::string> Files(const std::string& part = "") const {
    std::vector<std::string> paths;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(path_)) {
      const bool matches = entry.path().filename().string().find(part) != std::string::npos;
      if (entry.is_regular_file() && matches) paths.push_back(entry.path());
    }
    std::ranges::sort(paths);
    return paths;
  }

  /// Makes the table look like another writer's, whose files have no checksums.
  void Replace(const std::string& part, const std::string& from, const std::string& to) const {
    for (const std::string& path : Files(part)) {
      const std::string content =
          absl::StrReplaceAll(ReadFile(path), {{from, to}, {"cowl.checksum", "some.otherkey"}});
      std::ofstream(path, std::ios::binary) << content;
    }
  }

  void AddProperties(const std::string& lines) const {
    std::ofstream(path_ + "/.hoodie/hoodie.properties", std::ios::app) << lines << "\n";
  }

  std::shared_ptr<ForwardClock> clock_ = std::make_shared<ForwardClock>();
  std::string folder_;
  std::string path_;
  std::shared_ptr<Runtime> runtime_ = Must(Runtime::Make());
  std::shared_ptr<Storage> storage_;
  SchemaPtr schema_;
  std::shared_ptr<Table> table_;
};

/// Adds the options for every index of the metadata table, and for frequent compactions of it.
inline std::map<std::string, std::string> WithIndexes(std::map<std::string, std::string> options,
                                                      bool with_record_index = true) {
  options.insert({{"hoodie.metadata.index.column.stats.enable", "true"},
                  {"hoodie.metadata.index.partition.stats.enable", "true"},
                  {"hoodie.metadata.record.index.enable", with_record_index ? "true" : "false"},
                  {"hoodie.metadata.record.index.min.filegroup.count", "2"},
                  {"hoodie.metadata.compact.max.delta.commits", "3"}});
  return options;
}

/// One row of SmallSchema, as JSON.
inline std::string OneRow(const std::string& id, int value, const std::string& partition = "x") {
  return absl::StrCat("[[\"", id, "\", 1, \"", partition, "\", ", value, "]]");
}

/// `id`, `ts`, `p` and `v`.
inline SchemaPtr SmallSchema() {
  return arrow::schema({arrow::field("id", arrow::utf8()), arrow::field("ts", arrow::int64()),
                        arrow::field("p", arrow::utf8()), arrow::field("v", arrow::int32())});
}

}  // namespace cowl::testing
