#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/remotes.h"

namespace cowl {

/// Hadoop's and Hive's settings: those given as options, over those in their XML files. Keys match
/// in any letter case.
class HadoopConfig {
 public:
  using Settings = Remotes::Settings;

  /// Reads the folders that the environment names.
  static Result<HadoopConfig> Load(const Settings& given);
  /// With the files of one more folder, over those of the others.
  Result<HadoopConfig> WithFolder(const std::string& folder) const;

  std::string Get(std::string_view key, std::string_view fallback = {}) const;
  bool IsTrue(std::string_view key, bool fallback = false) const;
  bool IsGiven(std::string_view key) const;
  /// Parted by commas.
  std::vector<std::string> GetList(std::string_view key) const;
  /// In lower case.
  std::vector<std::string> KeysStarting(std::string_view prefix) const;

  /// The same for the same options. It holds secrets.
  std::string Fingerprint() const;

 private:
  std::string Expand(std::string text, int depth) const;

  Settings given_;
  Settings from_files_;
};

constexpr const char* kTrustedCertificatesKey = "ssl.client.truststore.location";

/// The PEM file that `SSL_CERT_FILE` names, or else the system's. Empty if it has none.
std::string SystemCertificates();
/// The same, unless the settings or `fallback` name another.
std::string TrustedCertificates(const HadoopConfig& config, const std::string& fallback = "");

}  // namespace cowl
