#pragma once

#include <map>
#include <string>
#include <vector>

#include "format/file_names.h"
#include "format/json.h"
#include "format/properties.h"

namespace cowl {

/// One file that a commit wrote, or appended to.
struct WriteStat {
  std::string partition;
  std::string file_id;
  /// The bare name.
  std::string file_name;
  std::string previous_commit = "null";
  int64_t rows = 0;
  int64_t inserts = 0;
  int64_t updates = 0;
  int64_t deletes = 0;
  int64_t bytes = 0;
  int64_t file_size = 0;

  /// For log files; `log_version` is 0 for base files.
  int log_version = 0;
  int64_t log_offset = 0;
  std::string base_file;
  /// Of its slice. Java's change stream merges them to tell what a log has changed.
  std::vector<std::string> earlier_logs;
  /// The bare name of a rewrite's change log, or empty. It is written, and not read back.
  std::string change_log;
  int64_t change_log_size = 0;
};

/// The content of a completed commit, delta commit or replace commit.
struct CommitMetadata {
  std::string operation;
  std::vector<WriteStat> stats;
  Properties extra;
  /// File ids by partition.
  std::map<std::string, std::vector<std::string>> replaced;

  /// It moves rows between files, and changes none.
  bool is_service() const { return operation == "CLUSTER" || operation.ends_with("COMPACT"); }

  /// Its file had no content.
  bool is_blank() const { return operation.empty() && stats.empty() && extra.empty(); }

  /// Version 6 records no completion times. There, a commit that ends after a later instant has
  /// begun names the latest one under this key.
  static constexpr const char* kCompletedAfter = "cowl.completed.after";

  /// The instant's completion time, or else what stands for it, or else nothing.
  std::string CompletionOf(const Instant& instant) const;

  static CommitMetadata FromJson(const Json& json);
  /// Takes JSON, an Avro container, or nothing at all, which Java reads as an empty commit.
  static Result<CommitMetadata> Parse(std::string_view content);

  Result<std::string> Serialize(bool as_avro, bool is_replace) const;
};

}  // namespace cowl
