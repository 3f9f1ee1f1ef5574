#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include <aws/core/utils/HashingUtils.h>
#include <aws/s3/S3Client.h>
#include <aws/s3/model/ServerSideEncryption.h>

#include "storage/hadoop_config.h"
#include "storage/server_watch.h"

namespace cowl {

class RefreshingCredentials;

/// The SDK's client of one bucket, set up as Hadoop's `fs.s3a.*` keys and AWS's variables say. It
/// does not retry, since only its caller can tell what a repeated request means. Thread-safe.
class S3Bucket {
 public:
  static Result<std::unique_ptr<S3Bucket>> Make(const std::string& name, const HadoopConfig& config,
                                                ServerWatch& watch);

  /// One attempt. A missing key and a failed condition are outcomes; what is worth another attempt
  /// is Unavailable.
  template <typename Request, typename Outcome>
  Result<Outcome> Send(Outcome (Aws::S3::S3Client::*call)(const Request&) const, Request& request,
                       std::string_view verb, const std::string& path) {
    request.SetBucket(name_);
    const std::string key_id = KeyId();
    const ServerWatch::Request watched(*watch_);
    std::call_once(region_is_known_, [this] { FindRegion(); });
    Outcome outcome = (*client_.*call)(request);
    if (outcome.IsSuccess()) watch_->NoteAnswer();
    if (!outcome.IsSuccess())
      ARROW_RETURN_NOT_OK(At(Judge(outcome.GetError(), key_id), "cannot ", verb, " ", path));
    return outcome;
  }

  /// For a request that makes an object.
  template <typename Request>
  void Encrypt(Request& request) const {
    if (encryption_ != Aws::S3::Model::ServerSideEncryption::NOT_SET)
      request.SetServerSideEncryption(encryption_);
    if (!encryption_key_.empty()) request.SetSSEKMSKeyId(encryption_key_);
  }

  /// For a request with a body. A bucket with Object Lock asks for it.
  template <typename Request>
  void AddDigest(Request& request) const {
    using Aws::Utils::HashingUtils;
    if (needs_digests_)
      request.SetContentMD5(
          HashingUtils::Base64Encode(HashingUtils::CalculateMD5(*request.GetBody())));
  }

  const std::string& endpoint() const { return endpoint_; }

 private:
  void FindRegion();
  std::string KeyId() const;
  Status Judge(const Aws::S3::S3Error& error, const std::string& key_id);

  std::shared_ptr<void> sdk_;
  std::string name_;
  std::string endpoint_;
  ServerWatch* watch_ = nullptr;
  Aws::S3::Model::ServerSideEncryption encryption_ = Aws::S3::Model::ServerSideEncryption::NOT_SET;
  std::string encryption_key_;
  std::shared_ptr<RefreshingCredentials> credentials_;
  std::unique_ptr<Aws::S3::S3ClientConfiguration> config_;
  std::once_flag region_is_known_;
  std::unique_ptr<Aws::S3::S3Client> client_;
  std::atomic<bool> needs_digests_ = false;
};

}  // namespace cowl
