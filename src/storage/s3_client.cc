#include "storage/s3_client.h"

#include <regex>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <aws/core/Aws.h>
#include <aws/core/auth/AWSCredentialsProviderChain.h>
#include <aws/core/client/DefaultRetryStrategy.h>
#include <aws/core/config/ConfigAndCredentialsCacheManager.h>
#include <aws/core/http/curl/CurlHttpClient.h>
#include <aws/core/http/standard/StandardHttpRequest.h>
#include <aws/core/platform/Environment.h>
#include <aws/s3/model/HeadBucketRequest.h>
#include <curl/curl.h>

namespace cowl {

/// The standard chain renews what it knows to expire, but reads files again only now and then.
class RefreshingCredentials : public Aws::Auth::AWSCredentialsProvider {
 public:
  explicit RefreshingCredentials(std::optional<Aws::Auth::AWSCredentials> given)
      : given_(std::move(given)) {
    if (!given_) MakeChain();
  }

  Aws::Auth::AWSCredentials GetAWSCredentials() override {
    const std::lock_guard lock(mutex_);
    if (given_) return *given_;
    // A chain that has none would look for them again at every request.
    return has_found_ ? chain_->GetAWSCredentials() : Aws::Auth::AWSCredentials();
  }

  void Refresh() {
    const std::lock_guard lock(mutex_);
    if (given_) return;
    Aws::Config::ReloadCachedCredentialsFile();
    MakeChain();
  }

  /// Whether a server is to give them, so that their absence may pass.
  bool AreExpected() {
    const std::lock_guard lock(mutex_);
    const auto is_set = [](const char* name) { return !Aws::Environment::GetEnv(name).empty(); };
    return !given_ && (has_found_ || is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI") ||
                       is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") ||
                       is_set("AWS_WEB_IDENTITY_TOKEN_FILE"));
  }

 private:
  void MakeChain() {
    chain_ = std::make_shared<Aws::Auth::DefaultAWSCredentialsProviderChain>();
    has_found_ |= !chain_->GetAWSCredentials().IsEmpty();
  }

  std::mutex mutex_;
  bool has_found_ = false;
  std::optional<Aws::Auth::AWSCredentials> given_;
  std::shared_ptr<Aws::Auth::AWSCredentialsProvider> chain_;
};

namespace {

using Aws::Environment::GetEnv;

// The SDK's own client cannot leave a request that gets no answer.
class WatchedHttpClient : public Aws::Http::CurlHttpClient {
 public:
  using CurlHttpClient::CurlHttpClient;

 protected:
  void OverrideOptionsOnConnectionHandle(CURL* curl) const override {
    ServerWatch::Request::Attach(curl);
  }
};

class WatchedHttpFactory : public Aws::Http::HttpClientFactory {
 public:
  std::shared_ptr<Aws::Http::HttpClient> CreateHttpClient(
      const Aws::Client::ClientConfiguration& config) const override {
    return std::make_shared<WatchedHttpClient>(config);
  }

  std::shared_ptr<Aws::Http::HttpRequest> CreateHttpRequest(
      const Aws::String& uri, Aws::Http::HttpMethod method,
      const Aws::IOStreamFactory& streams) const override {
    return CreateHttpRequest(Aws::Http::URI(uri), method, streams);
  }

  std::shared_ptr<Aws::Http::HttpRequest> CreateHttpRequest(
      const Aws::Http::URI& uri, Aws::Http::HttpMethod method,
      const Aws::IOStreamFactory& streams) const override {
    auto request = std::make_shared<Aws::Http::Standard::StandardHttpRequest>(uri, method);
    request->SetResponseStreamFactory(streams);
    return request;
  }
};

// The SDK counts its starts, and ends with the last of them.
std::shared_ptr<void> StartSdk() {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  auto options = std::make_unique<Aws::SDKOptions>();
  options->httpOptions.initAndCleanupCurl = false;
  options->httpOptions.httpClientFactory_create_fn = [] {
    return std::make_shared<WatchedHttpFactory>();
  };
  options->cryptoOptions.initAndCleanupOpenSSL = false;
  Aws::InitAPI(*options);
  return std::shared_ptr<Aws::SDKOptions>(options.release(), [](Aws::SDKOptions* started) {
    Aws::ShutdownAPI(*started);
    delete started;
  });
}

class S3aSettings {
 public:
  S3aSettings(const std::string& bucket, const HadoopConfig& config)
      : bucket_(bucket), config_(config) {}

  std::string Get(std::string_view key, std::string_view fallback = {}) const {
    return config_.Get(absl::StrCat("fs.s3a.bucket.", bucket_, ".", key),
                       config_.Get(absl::StrCat("fs.s3a.", key), fallback));
  }

  bool IsTrue(std::string_view key, bool fallback) const {
    return absl::EqualsIgnoreCase(Get(key, fallback ? "true" : "false"), "true");
  }

  // Unset if the standard chain is to find them.
  Result<std::optional<Aws::Auth::AWSCredentials>> Credentials() const {
    if (!Get("assumed.role.arn").empty()) {
      return Status::NotImplemented(
          "fs.s3a.assumed.role.arn is not supported; name the role in an AWS profile, and set "
          "AWS_PROFILE");
    }
    const std::string provider = Get("aws.credentials.provider");
    if (provider.ends_with("AnonymousAWSCredentialsProvider") && !absl::StrContains(provider, ','))
      return Aws::Auth::AWSCredentials();
    if (Get("access.key").empty() != Get("secret.key").empty())
      return Status::Invalid("give both fs.s3a.access.key and fs.s3a.secret.key, or neither");
    if (Get("access.key").empty()) return std::nullopt;
    return Aws::Auth::AWSCredentials(Get("access.key"), Get("secret.key"), Get("session.token"));
  }

  Aws::S3::S3ClientConfiguration ForClient() const {
    Aws::S3::S3ClientConfiguration client(
        Aws::Client::ClientConfigurationInitValues{.shouldDisableIMDS = true});
    std::string endpoint = Get("endpoint");
    // Hadoop puts the bucket in the host's name unless told; other clients, only on AWS.
    const bool in_path = endpoint.empty();
    for (const char* variable : {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}) {
      if (endpoint.empty()) endpoint = GetEnv(variable);
    }
    if (endpoint == "s3.amazonaws.com") endpoint.clear();
    if (!endpoint.empty() && !absl::StrContains(endpoint, "://"))
      endpoint.insert(0, IsTrue("connection.ssl.enabled", true) ? "https://" : "http://");
    client.endpointOverride = endpoint;
    client.useVirtualAddressing = !IsTrue("path.style.access", in_path && !endpoint.empty());
    if (std::smatch named; std::regex_search(
            endpoint, named, std::regex(R"(s3[.-]([a-z]+(-[a-z]+)+-\d)\.amazonaws\.com)")))
      client.region = named[1];
    client.region = Get("endpoint.region", client.region);
    // Under this name the SDK follows a bucket to its own region.
    if (endpoint.empty() && client.region == "us-east-1") client.region = "aws-global";
    client.caFile = TrustedCertificates(config_, GetEnv("AWS_CA_BUNDLE"));
    client.retryStrategy =
        std::make_shared<Aws::Client::DefaultRetryStrategy>(endpoint.empty() ? 1 : 0);
    client.allowSystemProxy = true;
    client.maxConnections = 64;
    client.connectTimeoutMs = 10'000;
    client.requestTimeoutMs = 60'000;
    client.disableExpectHeader = true;
    // Many stores refuse the checksums that follow a body.
    client.checksumConfig.requestChecksumCalculation =
        Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED;
    client.checksumConfig.responseChecksumValidation =
        Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED;
    return client;
  }

 private:
  const std::string& bucket_;
  const HadoopConfig& config_;
};

}  // namespace

Result<std::unique_ptr<S3Bucket>> S3Bucket::Make(const std::string& name,
                                                 const HadoopConfig& config, ServerWatch& watch) {
  using Aws::S3::Model::ServerSideEncryption;
  auto self = std::make_unique<S3Bucket>();
  self->sdk_ = StartSdk();
  self->name_ = name;
  self->watch_ = &watch;
  const S3aSettings settings(name, config);
  const std::string algorithm =
      settings.Get("encryption.algorithm", settings.Get("server-side-encryption-algorithm"));
  if (algorithm == "AES256") {
    self->encryption_ = ServerSideEncryption::AES256;
  } else if (algorithm == "SSE-KMS") {
    self->encryption_ = ServerSideEncryption::aws_kms;
    self->encryption_key_ =
        settings.Get("encryption.key", settings.Get("server-side-encryption.key"));
  } else if (!algorithm.empty()) {
    return Status::NotImplemented("the encryption ", algorithm,
                                  " is not supported; use AES256 or SSE-KMS");
  }
  ARROW_ASSIGN_OR_RAISE(auto given, settings.Credentials());
  const Aws::S3::S3ClientConfiguration client = settings.ForClient();
  self->endpoint_ = client.endpointOverride.empty() ? "AWS" : client.endpointOverride;
  self->credentials_ = std::make_shared<RefreshingCredentials>(std::move(given));
  self->config_ = std::make_unique<Aws::S3::S3ClientConfiguration>(client);
  self->client_ = std::make_unique<Aws::S3::S3Client>(self->credentials_, nullptr, client);
  return self;
}

// Otherwise every request to a bucket of another region would be redirected, and sent twice.
void S3Bucket::FindRegion() {
  if (config_->region != "aws-global") return;
  const auto head = client_->HeadBucket(Aws::S3::Model::HeadBucketRequest().WithBucket(name_));
  Aws::Http::HeaderValueCollection refusal = head.GetError().GetResponseHeaders();
  const std::string region =
      head.IsSuccess() ? head.GetResult().GetBucketRegion() : refusal["x-amz-bucket-region"];
  if (region.empty()) return;
  config_->region = region;
  client_ = std::make_unique<Aws::S3::S3Client>(credentials_, nullptr, *config_);
}

std::string S3Bucket::KeyId() const {
  return credentials_->GetAWSCredentials().GetAWSAccessKeyId();
}

Status S3Bucket::Judge(const Aws::S3::S3Error& error, const std::string& key_id) {
  const int code = static_cast<int>(error.GetResponseCode());
  const std::string& name = error.GetExceptionName();
  const std::string& message = error.GetMessage();
  if (error.GetErrorType() == Aws::S3::S3Errors::NETWORK_CONNECTION) {
    if (message.starts_with("curlCode: 60") || message.starts_with("curlCode: 77")) {
      return Status::IOError("the certificate of ", endpoint_,
                             " is not trusted; give a PEM file of its authority as AWS_CA_BUNDLE");
    }
    return Unavailable(
        absl::StrCat(endpoint_, " does not answer (", message, ")",
                     watch_->has_answered() ? "" : "; check fs.s3a.endpoint or AWS_ENDPOINT_URL"));
  }
  watch_->NoteAnswer();
  if (name == "NoSuchBucket") {
    return Status::IOError("there is no bucket ", name_, " at ", endpoint_,
                           "; create it, or check its name");
  }
  if (code == 404 || code == 412 || code == 501) return Status::OK();
  const std::string cause =
      absl::StrCat(name.empty() ? absl::StrCat("HTTP ", code) : name, ": ", message);
  // 409 is another conditional write of the key, still under way.
  if (error.ShouldRetry() || code >= 500 || code == 409 || code == 429) return Unavailable(cause);
  if (name == "IncompleteBody" || name == "BadDigest") return Unavailable(cause);
  const bool lacks_digest =
      name == "MissingContentMD5" || absl::StrContainsIgnoreCase(message, "Content-MD5");
  if (code == 400 && lacks_digest && name != "InvalidDigest") {
    needs_digests_ = true;
    return Unavailable(cause);
  }
  if (code == 400 || code == 403) {
    if (KeyId() == key_id) credentials_->Refresh();
    if (KeyId() != key_id) return Unavailable("the credentials have expired");
  }
  if (code == 403 && key_id.empty()) {
    if (credentials_->AreExpected()) return Unavailable("the credentials' provider gives none");
    return Status::IOError(
        "no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
        "AWS_PROFILE");
  }
  if (name == "InvalidAccessKeyId")
    return Status::IOError(endpoint_, " does not know the access key; check the credentials");
  if (name == "SignatureDoesNotMatch")
    return Status::IOError("the secret key is wrong; check the credentials");
  if (absl::StrContains(name, "Token"))
    return Status::IOError("the session token is wrong or has expired (", name,
                           "); renew the credentials");
  if (code == 301 || name == "AuthorizationHeaderMalformed")
    return Status::IOError(cause,
                           "; set the bucket's region as AWS_REGION or fs.s3a.endpoint.region");
  return Status::IOError(
      cause, code == 403 ? "; the credentials need to list, get, put and delete there" : "");
}

}  // namespace cowl
