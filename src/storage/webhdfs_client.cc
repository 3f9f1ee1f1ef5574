#include "storage/webhdfs_client.h"

#include <istream>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <arrow/util/uri.h>
#include <curl/curl.h>
#include <nlohmann/json.hpp>

#include "storage/name_nodes.h"
#include "storage/storage.h"

namespace cowl {
namespace {

// The rest of a URL may hold a token.
std::string ServerOf(const std::string& url) {
  return url.substr(0, url.find('/', url.find("//") + 2));
}

std::string TextAt(const std::string& body, const char* pointer) {
  const auto json = nlohmann::json::parse(body, nullptr, /*allow_exceptions=*/false);
  const nlohmann::json::json_pointer place(pointer);
  return json.contains(place) && json[place].is_string() ? json[place].get<std::string>() : "";
}

bool IsPassing(const WebHdfsReply& reply) {
  for (const char* name : {"Standby", "Retriable", "SafeMode", "Connect", "SocketTimeout", "EOF",
                           "ObserverRetryOnActive"}) {
    if (reply.exception == absl::StrCat(name, "Exception")) return true;
  }
  // A standby wraps its refusal of a token, and a name node without data nodes its own.
  for (const char* text : {"StandbyException", "Failed to find datanode", "RetriableException"}) {
    if (absl::StrContains(reply.message, text)) return true;
  }
  return reply.code >= 500 || reply.code == 429;
}

size_t ReceiveBody(char* data, size_t, size_t size, std::string* body) {
  body->append(data, size);
  return size;
}

size_t SendBody(char* data, size_t, size_t size, std::iostream* body) {
  return body->read(data, static_cast<std::streamsize>(size)).gcount();
}

}  // namespace

Status WebHdfsReply::ToStatus(std::string_view verb, const std::string& path) const {
  if (code / 100 == 2) return Status::OK();
  if (exception.empty()) {
    return Status::IOError(
        "cannot ", verb, " ", path, ": the answer is HTTP ", code,
        ", and not WebHDFS's; check dfs.namenode.http-address and dfs.webhdfs.enabled");
  }
  return Status::IOError("cannot ", verb, " ", path, ": ", message,
                         absl::StrContains(message, "Permission denied")
                             ? "; log in as another user, with HADOOP_USER_NAME or kinit"
                             : "");
}

WebHdfsClient::WebHdfsClient(std::vector<std::string> name_nodes, const HadoopConfig& config,
                             ServerWatch& watch)
    : name_nodes_(std::move(name_nodes)),
      trusted_certificates_(TrustedCertificates(config)),
      watch_(watch) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
}

WebHdfsClient::~WebHdfsClient() {
  for (void* handle : idle_handles_) curl_easy_cleanup(handle);
}

Result<WebHdfsReply> WebHdfsClient::Perform(const char* method, const std::string& url,
                                            const StagedBytes* content, bool negotiates) {
  std::unique_lock lock(handles_mutex_);
  CURL* curl = idle_handles_.empty() ? curl_easy_init() : idle_handles_.back();
  if (!idle_handles_.empty()) idle_handles_.pop_back();
  lock.unlock();
  curl_slist* headers = nullptr;
  for (const char* header :
       {"Expect:", "Content-Type: application/octet-stream", "X-XSRF-HEADER: 1"})
    headers = curl_slist_append(headers, header);
  const absl::Cleanup give_back = [&] {
    curl_easy_reset(curl);
    curl_slist_free_all(headers);
    lock.lock();
    idle_handles_.push_back(curl);
  };

  WebHdfsReply reply;
  std::array<char, CURL_ERROR_SIZE> error{};
  const auto body = content != nullptr ? content->Open() : StagedBytes().Open();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, url.starts_with("https") ? "https" : "http");
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 60L);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error.data());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, ReceiveBody);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply.body);
  // On a connection that turns out to be dead, curl would send it again without a word.
  if (std::string_view(method) != "GET") curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, 1L);
  if (std::string_view(method) == "PUT") {
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE,
                     curl_off_t{content != nullptr ? content->size() : 0});
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, SendBody);
    curl_easy_setopt(curl, CURLOPT_READDATA, body.get());
  }
  if (!trusted_certificates_.empty())
    curl_easy_setopt(curl, CURLOPT_CAINFO, trusted_certificates_.c_str());
  if (negotiates) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_NEGOTIATE);
    curl_easy_setopt(curl, CURLOPT_USERPWD, ":");
  }

  const ServerWatch::Request watched(watch_);
  ServerWatch::Request::Attach(curl);
  const CURLcode code = curl_easy_perform(curl);
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    return Status::IOError("the certificate of ", ServerOf(url), " is not trusted (", error.data(),
                           "); give a PEM file of its authority as ", kTrustedCertificatesKey);
  }
  if (code != CURLE_OK)
    return Unavailable(absl::StrCat(ServerOf(url), ": ", curl_easy_strerror(code)));
  char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.code);
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) reply.redirect = redirect;
  if (reply.code < 400) return reply;
  reply.exception = TextAt(reply.body, "/RemoteException/exception");
  reply.message = TextAt(reply.body, "/RemoteException/message");
  reply.message.resize(std::min(reply.message.size(), reply.message.find('\n')));
  if (reply.message.empty())
    reply.message = absl::StrCat("HTTP ", reply.code, " ", reply.exception);
  return reply;
}

Result<WebHdfsReply> WebHdfsClient::AskNameNodes(const WebHdfsRequest& request,
                                                 const std::string& login) {
  const std::string rest =
      absl::StrCat("/webhdfs/v1/",
                   absl::StrReplaceAll(arrow::util::UriEscape(KeyOf(request.path)), {{"%2F", "/"}}),
                   "?op=", request.query, login);
  std::vector<std::string> failures;
  for (size_t i = 0, first = active_; i < name_nodes_.size(); ++i) {
    const size_t node = (first + i) % name_nodes_.size();
    Result<WebHdfsReply> reply =
        Perform(request.method, name_nodes_[node] + rest, nullptr, login.empty());
    if (!reply.ok() && !IsUnavailable(reply.status())) return reply;
    if (reply.ok()) watch_.NoteAnswer();
    if (reply.ok() && !IsPassing(*reply)) {
      active_ = node;
      return reply;
    }
    failures.push_back(reply.ok() ? name_nodes_[node] + ": " + reply->message
                                  : reply.status().message());
    // It may have been carried out, which the caller must know before it is sent again.
    if (watch_.has_answered() && std::string_view(request.method) != "GET") {
      active_ = node + 1;
      break;
    }
  }
  return Unavailable(
      absl::StrCat("cannot reach ", request.path, " (", absl::StrJoin(failures, "; "), ")",
                   watch_.has_answered()
                       ? ""
                       : "; check the host, and set HADOOP_CONF_DIR or dfs.namenode.http-address"));
}

// Without a token of its own, each read and write would have the name node make and keep one.
Result<std::string> WebHdfsClient::Login(const std::string& path) {
  if (!uses_kerberos_) return "&user.name=" + arrow::util::UriEscape(HadoopUser());
  const std::lock_guard lock(login_mutex_);
  if (login_) return *login_;
  const std::string root = absl::StrCat("hdfs://", AuthorityOf(path));
  ARROW_ASSIGN_OR_RAISE(const WebHdfsReply reply,
                        AskNameNodes({"GET", root, "GETDELEGATIONTOKEN"}, ""));
  if (reply.code == 401 || (reply.code == 403 && reply.exception.empty())) return "";
  const std::string token = TextAt(reply.body, "/Token/urlString");
  return login_.emplace(token.empty() ? "" : "&delegation=" + token);
}

Result<WebHdfsReply> WebHdfsClient::AskForDataNode(const WebHdfsRequest& request,
                                                   const std::string& login) {
  std::unique_lock lock(silent_mutex_);
  const std::string silent = absl::StrJoin(silent_nodes_, ",");
  lock.unlock();
  if (!silent.empty() && (request.content != nullptr || request.query.starts_with("OPEN"))) {
    const std::string query = request.query + "&excludedatanodes=" + arrow::util::UriEscape(silent);
    Result<WebHdfsReply> reply =
        AskNameNodes({request.method, request.path, query, request.content}, login);
    if (reply.ok() && (reply->code < 400 || reply->code == 404)) return reply;
    lock.lock();
    silent_nodes_.clear();
    lock.unlock();
  }
  return AskNameNodes(request, login);
}

Result<WebHdfsReply> WebHdfsClient::Send(const WebHdfsRequest& request) {
  ARROW_ASSIGN_OR_RAISE(const std::string login, Login(request.path));
  ARROW_ASSIGN_OR_RAISE(WebHdfsReply reply, AskForDataNode(request, login));
  if (reply.code == 401 && login.starts_with("&user.name")) {
    uses_kerberos_ = true;
    return Send(request);
  }
  if (!reply.redirect.empty()) {
    const std::string url = reply.redirect;
    Result<WebHdfsReply> answer = Perform(request.method, url, request.content, login.empty());
    if (arrow::util::Uri node; IsUnavailable(answer.status()) && node.Parse(url).ok()) {
      const std::lock_guard lock(silent_mutex_);
      silent_nodes_.insert(node.host());
    }
    ARROW_ASSIGN_OR_RAISE(reply,
                          At(std::move(answer), "cannot reach the data node for ", request.path));
    if (IsPassing(reply))
      return Unavailable(absl::StrCat("cannot reach ", request.path, ": ", reply.message));
  }
  const bool is_token_refused = reply.code == 401 || reply.exception == "InvalidToken" ||
                                absl::StrContains(reply.message, "InvalidToken");
  if (is_token_refused && login.starts_with("&delegation")) {
    const std::lock_guard lock(login_mutex_);
    if (login_ == login) login_.reset();
    return Unavailable("the login to HDFS for " + request.path + " has expired");
  }
  if (reply.code == 401 || (uses_kerberos_ && reply.code == 403 && reply.exception.empty())) {
    return Status::IOError("the Kerberos login to ", name_nodes_[active_ % name_nodes_.size()],
                           " for ", request.path,
                           " failed; run kinit, or name a keytab in KRB5_CLIENT_KTNAME");
  }
  return reply;
}

}  // namespace cowl
