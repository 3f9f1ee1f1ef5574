#include "storage/hadoop_config.h"

#include <unistd.h>

#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <pugixml.hpp>

namespace cowl {
namespace {

constexpr int kMostSiteNesting = 20;

Status ReadSiteFile(const std::filesystem::path& path, HadoopConfig::Settings& settings,
                    int depth) {
  if (depth > kMostSiteNesting) return Status::Invalid(path.string(), " includes itself");
  pugi::xml_document document;
  const pugi::xml_parse_result parsed =
      document.load_file(path.c_str(), pugi::parse_default | pugi::parse_trim_pcdata);
  if (!parsed) {
    return Status::Invalid("cannot read ", path.string(), ": ", parsed.description(), " at byte ",
                           parsed.offset);
  }
  for (const pugi::xml_node node : document.child("configuration").children()) {
    if (const pugi::xml_attribute included = node.attribute("href")) {
      const std::filesystem::path other = path.parent_path() / included.value();
      std::error_code error;
      if (std::filesystem::exists(other, error) || !node.child("xi:fallback"))
        ARROW_RETURN_NOT_OK(ReadSiteFile(other, settings, depth + 1));
    } else if (node.child("name")) {
      settings[absl::AsciiStrToLower(node.child_value("name"))] = node.child_value("value");
    }
  }
  return Status::OK();
}

std::string VariableOr(const char* name, const std::string& fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

// Spark and Flink each put a word before Hadoop's keys, some of which begin with `hadoop.` anyway.
std::string BareKey(const std::string& given) {
  const std::string lower = absl::AsciiStrToLower(given);
  std::string_view key = absl::StripPrefix(lower, "spark.");
  if (!key.starts_with("hadoop.security.")) absl::ConsumePrefix(&key, "hadoop.");
  return std::string(key);
}

}  // namespace

Result<HadoopConfig> HadoopConfig::Load(const Settings& given) {
  HadoopConfig config;
  for (const auto& [key, value] : given) config.given_[BareKey(key)] = value;
  for (const auto& [own, home, within] :
       {std::tuple("HADOOP_CONF_DIR", "HADOOP_HOME", "/etc/hadoop"),
        {"HIVE_CONF_DIR", "HIVE_HOME", "/conf"}}) {
    const std::string folder =
        VariableOr(own, VariableOr(home).empty() ? "" : VariableOr(home) + within);
    if (folder.empty()) continue;
    ARROW_ASSIGN_OR_RAISE(config, config.WithFolder(folder));
  }
  return config;
}

Result<HadoopConfig> HadoopConfig::WithFolder(const std::string& folder) const {
  HadoopConfig config = *this;
  for (const char* name : {"core", "hdfs", "hive", "metastore"}) {
    const std::string path = folder + "/" + name + "-site.xml";
    std::error_code error;
    if (std::filesystem::exists(path, error))
      ARROW_RETURN_NOT_OK(ReadSiteFile(path, config.from_files_, 0));
  }
  return config;
}

std::string HadoopConfig::Get(std::string_view key, std::string_view fallback) const {
  const std::string lower = absl::AsciiStrToLower(key);
  if (given_.contains(lower)) return given_.at(lower);
  const auto found = from_files_.find(lower);
  return found == from_files_.end() || found->second.empty() ? std::string(fallback)
                                                             : Expand(found->second, 0);
}

// As in Hadoop, a name that is not set stays as it is.
std::string HadoopConfig::Expand(std::string text, int depth) const {
  const size_t open = text.find("${");
  const size_t close = text.find('}', open);
  if (close == std::string::npos || depth == kMostSiteNesting) return text;
  const std::string name = text.substr(open + 2, close - open - 2);
  const auto found = from_files_.find(absl::AsciiStrToLower(name));
  std::string value = found != from_files_.end() ? found->second : "";
  if (name.starts_with("env.")) value = VariableOr(name.c_str() + 4);
  if (value.empty()) return text;
  return Expand(text.replace(open, close + 1 - open, value), depth + 1);
}

bool HadoopConfig::IsTrue(std::string_view key, bool fallback) const {
  return absl::EqualsIgnoreCase(Get(key, fallback ? "true" : "false"), "true");
}

bool HadoopConfig::IsGiven(std::string_view key) const {
  return given_.contains(absl::AsciiStrToLower(key));
}

std::vector<std::string> HadoopConfig::GetList(std::string_view key) const {
  return absl::StrSplit(Get(key), absl::ByAnyChar(", \t\n"), absl::SkipEmpty());
}

std::vector<std::string> HadoopConfig::KeysStarting(std::string_view prefix) const {
  std::vector<std::string> keys;
  for (const Settings* settings : {&given_, &from_files_}) {
    for (const auto& [key, value] : *settings) {
      if (key.starts_with(prefix)) keys.push_back(key);
    }
  }
  return keys;
}

std::string HadoopConfig::Fingerprint() const {
  return absl::StrJoin(given_, "\n", absl::PairFormatter("="));
}

std::string SystemCertificates() {
  // Debian's place, Red Hat's, SUSE's and Alpine's.
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (VariableOr("SSL_CERT_FILE").empty() && access(path, R_OK) == 0) return path;
  }
  return VariableOr("SSL_CERT_FILE");
}

std::string TrustedCertificates(const HadoopConfig& config, const std::string& fallback) {
  return config.Get(kTrustedCertificatesKey, fallback.empty() ? SystemCertificates() : fallback);
}

}  // namespace cowl
