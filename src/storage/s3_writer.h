#pragma once

#include <mutex>

#include "storage/remote_storage.h"
#include "storage/s3_client.h"
#include "storage/staged_file.h"

namespace cowl {

/// Makes a bucket's objects, each exactly once however often a request is repeated. Thread-safe.
class S3Writer {
 public:
  /// As a condition: there is no object yet. An empty one always holds; any other is an ETag.
  static constexpr const char* kAbsent = "*";

  S3Writer(RemoteStorage& storage, S3Bucket& bucket, bool is_single_writer)
      : storage_(storage), bucket_(bucket), is_single_writer_(is_single_writer) {}

  /// False if the condition did not hold.
  Result<bool> Put(const std::string& path, const StagedBytes& content,
                   const std::string& condition);
  /// Of a new object. Large ones go in parts, several at a time.
  std::unique_ptr<Upload> StartUpload(const std::string& path);

 private:
  class PartsUpload;
  struct Head {
    std::string version;
    /// Tells which call made the object.
    std::string token;
  };

  /// Returns the HTTP status.
  Result<int> SendPut(const std::string& path, const StagedBytes& content,
                      const std::string& condition, const std::string& token);
  Result<std::optional<Head>> ReadHead(const std::string& path);
  Result<bool> IsMadeBy(const std::string& path, const std::string& token);
  /// Tried once, beside the first object. An error if not, unless this is the single writer.
  Result<bool> HonoursConditions(const std::string& path);

  RemoteStorage& storage_;
  S3Bucket& bucket_;
  const bool is_single_writer_;
  std::mutex mutex_;
  std::optional<bool> honours_conditions_;
  /// Some stores match an ETag only without its quotes.
  std::atomic<bool> unquotes_versions_ = false;
};

}  // namespace cowl
