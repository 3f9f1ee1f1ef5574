#include "storage/name_nodes.h"

#include <pwd.h>
#include <unistd.h>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "storage/storage.h"

namespace cowl {
namespace {

constexpr std::string_view kRpcAddress = "dfs.namenode.rpc-address";

std::string HostOf(std::string_view address) {
  return std::string(address.ends_with(']') ? address : address.substr(0, address.rfind(':')));
}

class NameNodeFinder {
 public:
  NameNodeFinder(bool tls, const HadoopConfig& config)
      : config_(config),
        tls_(tls),
        key_(tls ? "dfs.namenode.https-address" : "dfs.namenode.http-address") {}

  std::vector<std::string> Find(const std::string& scheme, const std::string& authority) {
    const std::vector<std::string> ids = config_.GetList("dfs.ha.namenodes." + authority);
    if (scheme != "hdfs" && HostOf(authority) != authority) {
      Add(authority, "");
    } else if (!config_.Get(key_ + "." + authority).empty()) {
      AddNode("." + authority, authority);
    } else if (!ids.empty()) {
      for (const std::string& id : ids) AddNode(absl::StrCat(".", authority, ".", id), authority);
    } else {
      AddHost(authority);
    }
    return urls_;
  }

 private:
  void Add(std::string address, const std::string& host) {
    if (HostOf(address) == "0.0.0.0") address.replace(0, 7, host);
    urls_.push_back(absl::StrContains(address, "://") ? address
                                                      : (tls_ ? "https://" : "http://") + address);
  }

  // Hadoop 3's, then Hadoop 2's.
  void AddUsualPorts(const std::string& host) {
    for (const int port : {tls_ ? 9871 : 9870, tls_ ? 50470 : 50070})
      Add(absl::StrCat(host, ":", port), host);
  }

  void AddNode(const std::string& suffix, const std::string& authority) {
    const std::string host = HostOf(config_.Get(absl::StrCat(kRpcAddress, suffix), authority));
    const std::vector<std::string> addresses = config_.GetList(key_ + suffix);
    for (const std::string& address : addresses) Add(address, host);
    if (addresses.empty()) AddUsualPorts(host);
  }

  // The files may be about another cluster than this one.
  void AddHost(const std::string& authority) {
    const std::string host = HostOf(authority);
    if (config_.IsGiven(key_)) return AddNode("", authority);
    for (const std::string& key : config_.KeysStarting(kRpcAddress)) {
      if (config_.Get(key) == authority || key == absl::StrCat(kRpcAddress, ".", authority))
        return AddNode(key.substr(kRpcAddress.size()), authority);
    }
    const bool is_about_it = HostOf(config_.Get(key_)) == host ||
                             HostOf(AuthorityOf(config_.Get("fs.defaultFS"))) == host;
    return is_about_it ? AddNode("", authority) : AddUsualPorts(host);
  }

  const HadoopConfig& config_;
  const bool tls_;
  const std::string key_;
  std::vector<std::string> urls_;
};

}  // namespace

std::vector<std::string> FindNameNodes(const std::string& scheme, const std::string& authority,
                                       const HadoopConfig& config) {
  const bool tls =
      scheme == "swebhdfs" ||
      (scheme == "hdfs" && absl::EqualsIgnoreCase(config.Get("dfs.http.policy"), "HTTPS_ONLY"));
  return NameNodeFinder(tls, config).Find(scheme, authority);
}

std::string HadoopUser() {
  const char* given = std::getenv("HADOOP_USER_NAME");
  if (given != nullptr && *given != '\0') return given;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(geteuid());
}

}  // namespace cowl
