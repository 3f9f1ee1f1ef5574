#include "storage/s3_writer.h"

#include <deque>

#include <absl/strings/str_replace.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartRequest.h>

#include "storage/presence.h"
#include "storage/s3_storage.h"

namespace cowl {
namespace {

namespace model = Aws::S3::Model;
using Aws::S3::S3Client;

constexpr const char* kTokenMetadata = "cowl-write";

Status NameIsTaken(const std::string& path) {
  return Status::IOError("cannot create ", path, ": File exists");
}

template <typename Outcome>
Status Succeeded(const Outcome& outcome, const std::string& path) {
  if (outcome.IsSuccess()) return Status::OK();
  return Status::IOError("cannot write ", path, ": ", outcome.GetError().GetMessage());
}

}  // namespace

class S3Writer::PartsUpload : public Upload {
 public:
  PartsUpload(S3Writer& writer, std::string path)
      : keep_alive_(writer.storage_.shared_from_this()), writer_(writer), path_(std::move(path)) {}

  ~PartsUpload() override {
    sending_.clear();
    if (id_.empty()) return;
    model::AbortMultipartUploadRequest request;
    request.WithKey(KeyOf(path_)).SetUploadId(id_);
    std::ignore = writer_.bucket_.Send(&S3Client::AbortMultipartUpload, request, "write", path_);
  }

  // Some stores need all parts but the last to be of one size.
  int64_t part_bytes() const override { return 8 << 20; }
  Status TakePart(const StagedBytes& bytes) override { return SendPart(bytes); }

  Status Finish(const StagedBytes& rest) override {
    if (id_.empty()) {
      ARROW_ASSIGN_OR_RAISE(const bool created, writer_.Put(path_, rest, kAbsent));
      return created ? Status::OK() : NameIsTaken(path_);
    }
    if (rest.size() > 0) ARROW_RETURN_NOT_OK(SendPart(rest));
    ARROW_RETURN_NOT_OK(AwaitParts(0));
    model::CompleteMultipartUploadRequest request;
    request.WithKey(KeyOf(path_)).WithUploadId(id_).SetMultipartUpload(parts_);
    if (is_conditional_) request.SetIfNoneMatch(kAbsent);
    ARROW_ASSIGN_OR_RAISE(const auto outcome, Send(&S3Client::CompleteMultipartUpload, request));
    // An attempt whose reply was lost may have ended the upload.
    ARROW_ASSIGN_OR_RAISE(const bool created,
                          outcome.IsSuccess() ? true : writer_.IsMadeBy(path_, token_));
    if (created) id_.clear();
    return created ? Status::OK() : Succeeded(outcome, path_);
  }

 private:
  template <typename Request, typename Outcome>
  Result<Outcome> Send(Outcome (S3Client::*call)(const Request&) const, Request& request) {
    return writer_.storage_.Retrying(
        [&] { return writer_.bucket_.Send(call, request, "write", path_); });
  }

  Status Begin() {
    ARROW_ASSIGN_OR_RAISE(is_conditional_, writer_.HonoursConditions(path_));
    model::CreateMultipartUploadRequest request;
    request.WithKey(KeyOf(path_)).AddMetadata(kTokenMetadata, token_);
    writer_.bucket_.Encrypt(request);
    ARROW_ASSIGN_OR_RAISE(const auto outcome, Send(&S3Client::CreateMultipartUpload, request));
    id_ = outcome.GetResult().GetUploadId();
    return Succeeded(outcome, path_);
  }

  Status SendPart(const StagedBytes& bytes) {
    constexpr size_t kPartsAtOnce = 4;
    if (id_.empty()) ARROW_RETURN_NOT_OK(Begin());
    ARROW_RETURN_NOT_OK(AwaitParts(kPartsAtOnce - 1));
    const auto number = static_cast<int>(parts_.GetParts().size() + sending_.size() + 1);
    const auto attempt = [this, bytes, number]() -> Result<model::CompletedPart> {
      model::UploadPartRequest request;
      request.WithKey(KeyOf(path_)).WithUploadId(id_).WithPartNumber(number).SetBody(bytes.Open());
      request.SetContentLength(bytes.size());
      writer_.bucket_.AddDigest(request);
      ARROW_ASSIGN_OR_RAISE(const auto outcome,
                            writer_.bucket_.Send(&S3Client::UploadPart, request, "write", path_));
      ARROW_RETURN_NOT_OK(Succeeded(outcome, path_));
      return model::CompletedPart().WithPartNumber(number).WithETag(outcome.GetResult().GetETag());
    };
    sending_.push_back(std::async(std::launch::async,
                                  [this, attempt] { return writer_.storage_.Retrying(attempt); }));
    return Status::OK();
  }

  // After a failure, the parts that follow must not be taken for the whole.
  Status AwaitParts(size_t most_left) {
    while (failure_.ok() && sending_.size() > most_left) {
      const Result<model::CompletedPart> part = sending_.front().get();
      sending_.pop_front();
      failure_ = part.status();
      if (part.ok()) parts_.AddParts(*part);
    }
    return failure_;
  }

  std::shared_ptr<Storage> keep_alive_;
  S3Writer& writer_;
  const std::string path_;
  const std::string token_ = RandomToken();
  std::string id_;
  bool is_conditional_ = false;
  Status failure_;
  model::CompletedMultipartUpload parts_;
  std::deque<std::future<Result<model::CompletedPart>>> sending_;
};

std::unique_ptr<Upload> S3Writer::StartUpload(const std::string& path) {
  return std::make_unique<PartsUpload>(*this, path);
}

Result<int> S3Writer::SendPut(const std::string& path, const StagedBytes& content,
                              const std::string& condition, const std::string& token) {
  return storage_.Retrying([&]() -> Result<int> {
    model::PutObjectRequest request;
    request.WithKey(KeyOf(path)).AddMetadata(kTokenMetadata, token).SetBody(content.Open());
    request.SetContentLength(content.size());
    bucket_.Encrypt(request);
    bucket_.AddDigest(request);
    if (condition == kAbsent) request.SetIfNoneMatch(condition);
    if (condition != kAbsent && !condition.empty())
      request.SetIfMatch(unquotes_versions_ ? absl::StrReplaceAll(condition, {{"\"", ""}})
                                            : condition);
    ARROW_ASSIGN_OR_RAISE(const auto outcome,
                          bucket_.Send(&S3Client::PutObject, request, "write", path));
    if (condition.empty()) ARROW_RETURN_NOT_OK(Succeeded(outcome, path));
    return outcome.IsSuccess() ? 200 : static_cast<int>(outcome.GetError().GetResponseCode());
  });
}

Result<std::optional<S3Writer::Head>> S3Writer::ReadHead(const std::string& path) {
  model::HeadObjectRequest request;
  request.SetKey(KeyOf(path));
  ARROW_ASSIGN_OR_RAISE(const auto outcome, storage_.Retrying([&] {
    return bucket_.Send(&S3Client::HeadObject, request, "read", path);
  }));
  if (!outcome.IsSuccess()) return std::nullopt;
  auto metadata = outcome.GetResult().GetMetadata();
  return Head{outcome.GetResult().GetETag(), metadata[kTokenMetadata]};
}

Result<bool> S3Writer::IsMadeBy(const std::string& path, const std::string& token) {
  ARROW_ASSIGN_OR_RAISE(const auto head, ReadHead(path));
  return head && head->token == token;
}

Result<bool> S3Writer::HonoursConditions(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (!honours_conditions_) {
    const std::string probe =
        DraftBeside(path.substr(0, path.find_last_not_of('/') + 1), RandomToken());
    const StagedBytes nothing;
    ARROW_RETURN_NOT_OK(SendPut(probe, nothing, "", "probe"));
    const Result<int> if_absent = SendPut(probe, nothing, kAbsent, "probe");
    const Result<int> if_match =
        SendPut(probe, nothing, "\"0123456789abcdef0123456789abcdef\"", "probe");
    ARROW_RETURN_NOT_OK(storage_.Delete(probe));
    for (const Status& status : {if_absent.status(), if_match.status()}) {
      if (IsUnavailable(status)) return status;
    }
    honours_conditions_ = if_absent == 412 && if_match == 412;
  }
  if (*honours_conditions_ || is_single_writer_) return *honours_conditions_;
  return Status::NotImplemented(
      "the store of the bucket ", AuthorityOf(path),
      " lacks conditional writes, so two writers could ",
      "lose each other's commits; if only one will ever run at a time, set ", kConcurrencyModeKey,
      "=single_writer");
}

Result<bool> S3Writer::Put(const std::string& path, const StagedBytes& content,
                           const std::string& condition) {
  ARROW_ASSIGN_OR_RAISE(const bool is_conditional, HonoursConditions(path));
  if (!is_conditional && !condition.empty()) {
    ARROW_ASSIGN_OR_RAISE(const auto head, ReadHead(path));
    if (condition != (head ? head->version : kAbsent)) return false;
  }
  ARROW_RETURN_NOT_OK(LeaseGuard::Check());
  const std::string token = RandomToken();
  const bool was_unquoted = unquotes_versions_;
  ARROW_ASSIGN_OR_RAISE(const int code,
                        SendPut(path, content, is_conditional ? condition : "", token));
  if (code == 200) return true;
  ARROW_ASSIGN_OR_RAISE(const auto head, ReadHead(path));
  // The object in the way may be that of an attempt whose reply was lost.
  if (!head || head->token == token || head->version != condition)
    return head && head->token == token;
  if (was_unquoted) {
    return Status::IOError("cannot write ", path,
                           ": the store refuses If-Match with the object's own ETag, so it cannot "
                           "hold a table's lock");
  }
  unquotes_versions_ = true;
  return Put(path, content, condition);
}

}  // namespace cowl
