#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "storage/hadoop_config.h"
#include "storage/server_watch.h"
#include "storage/staged_file.h"

namespace cowl {

struct WebHdfsRequest {
  const char* method;
  const std::string& path;
  /// The operation and its parameters, as in a URL.
  std::string query;
  /// For the data node that the name node chooses.
  const StagedBytes* content = nullptr;
};

struct WebHdfsReply {
  /// The server's refusal, as an error about the path.
  Status ToStatus(std::string_view verb, const std::string& path) const;

  long code = 0;
  std::string body;
  std::string redirect;
  /// The name of the Java exception that it reports, if any, and its text.
  std::string exception;
  std::string message;
};

/// Finds the active name node, logs in, and follows redirects. Thread-safe.
class WebHdfsClient {
 public:
  WebHdfsClient(std::vector<std::string> name_nodes, const HadoopConfig& config,
                ServerWatch& watch);
  ~WebHdfsClient();

  /// One attempt. What is worth another is Unavailable; other refusals are replies.
  Result<WebHdfsReply> Send(const WebHdfsRequest& request);

 private:
  Result<WebHdfsReply> AskNameNodes(const WebHdfsRequest& request, const std::string& login);
  Result<WebHdfsReply> Perform(const char* method, const std::string& url,
                               const StagedBytes* content, bool negotiates);
  /// The same, passing over the silent data nodes while there are others.
  Result<WebHdfsReply> AskForDataNode(const WebHdfsRequest& request, const std::string& login);
  /// The query's part that says who is asking; empty if Kerberos is to.
  Result<std::string> Login(const std::string& path);

  const std::vector<std::string> name_nodes_;
  const std::string trusted_certificates_;
  ServerWatch& watch_;
  std::atomic<size_t> active_ = 0;
  std::atomic<bool> uses_kerberos_ = false;

  /// The hosts of data nodes that did not answer. Name nodes take minutes to find that out.
  std::set<std::string> silent_nodes_;
  std::mutex silent_mutex_;

  std::mutex login_mutex_;
  std::optional<std::string> login_;

  /// Each keeps its connections open.
  std::vector<void*> idle_handles_;
  std::mutex handles_mutex_;
};

}  // namespace cowl
