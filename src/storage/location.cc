#include "storage/location.h"

#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "storage/local_storage.h"
#include "storage/name_nodes.h"
#include "storage/s3_storage.h"
#include "storage/webhdfs_storage.h"

namespace cowl {
namespace {

// Empty if it has none.
std::string SchemeOf(std::string_view name) {
  const std::string_view start = name.substr(0, name.find(":/"));
  if (start == name || !std::ranges::all_of(start, absl::ascii_isalnum)) return "";
  const std::string scheme = absl::AsciiStrToLower(start);
  return name.substr(start.size()).starts_with("://") || scheme == "hdfs" ? scheme : "";
}

std::string Normalized(const std::filesystem::path& absolute) {
  std::string path = absolute.lexically_normal();
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

Result<Location> LocateRemote(const std::string& uri, Context& context,
                              Remotes::Settings settings) {
  settings.merge(context.remotes.For(uri));
  ARROW_ASSIGN_OR_RAISE(HadoopConfig config, HadoopConfig::Load(settings));
  const std::string scheme = SchemeOf(uri);
  const std::string authority(AuthorityOf(uri));
  if (absl::StrContains(authority, '@')) {
    return Status::Invalid("a location cannot hold a login; give it as options or variables");
  }
  if (authority.empty()) {
    return Status::Invalid(uri, " names no ", scheme.starts_with("s3") ? "bucket" : "name node",
                           "; put one after ", scheme, "://");
  }
  const auto make = [&]() -> Result<std::shared_ptr<Storage>> {
    if (scheme == "s3" || scheme == "s3a" || scheme == "s3n")
      return MakeS3Storage(authority, config, context);
    if (scheme == "hdfs" || scheme == "webhdfs" || scheme == "swebhdfs")
      return MakeWebHdfsStorage(FindNameNodes(scheme, authority, config), config, context);
    return Status::NotImplemented(scheme,
                                  ":// locations are not supported; use file://, hdfs:// or s3://");
  };
  const std::string root = absl::StrCat(scheme, "://", authority);
  ARROW_ASSIGN_OR_RAISE(auto storage, context.remotes.ClientOf(root + config.Fingerprint(), make));
  const std::string path = root + Normalized("/" + std::string(KeyOf(uri)));
  const std::string trimmed(absl::StripSuffix(path, "/"));
  return Location{std::move(storage), trimmed, trimmed, std::move(config)};
}

}  // namespace

bool IsRemoteUri(std::string_view name) {
  return !SchemeOf(name).empty() && SchemeOf(name) != "file";
}

Result<std::string> LocalPathOf(std::string_view name) {
  if (IsRemoteUri(name))
    return Status::NotImplemented(name, " is not on local disk, as it must be");
  if (!absl::ConsumePrefix(&name, "file://")) absl::ConsumePrefix(&name, "file:");
  if (name.empty()) return Status::Invalid("the path is empty");
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(name, error);
  if (error) return Status::IOError(name, ": ", error.message());
  return Normalized(absolute);
}

Result<Location> Locate(std::string_view name, Context& context, const Remotes::Settings& given) {
  if (name.empty()) return Status::Invalid("the table's path is empty");
  const bool lacks_host =
      SchemeOf(name) == "hdfs" && (!name.substr(5).starts_with("//") || AuthorityOf(name).empty());
  if (IsRemoteUri(name) && !lacks_host) return LocateRemote(std::string(name), context, given);
  Remotes::Settings settings = given;
  settings.merge(context.remotes.For(name));
  ARROW_ASSIGN_OR_RAISE(HadoopConfig config, HadoopConfig::Load(settings));
  const std::string usual = config.Get("fs.defaultFS", config.Get("fs.default.name"));
  const bool is_remote = IsRemoteUri(usual);
  if (lacks_host && SchemeOf(usual) != "hdfs")
    return Status::Invalid(name,
                           " names no name node, nor does fs.defaultFS; put one after hdfs://");
  if (!is_remote || name.starts_with("file:")) {
    ARROW_ASSIGN_OR_RAISE(const std::string path, LocalPathOf(name));
    return Location{MakeLocalStorage(), path, is_remote ? "file://" + path : path,
                    std::move(config)};
  }
  if (lacks_host) name.remove_prefix(5);
  const std::string home = name.starts_with('/') ? "" : "/user/" + HadoopUser() + "/";
  return At(LocateRemote(absl::StrCat(SchemeOf(usual), "://", AuthorityOf(usual), home, name),
                         context, settings),
            name, " is taken to be on fs.defaultFS, as it lacks file://");
}

Result<std::string> ReadLocated(std::string_view name, Context& context) {
  ARROW_ASSIGN_OR_RAISE(const Location file, Locate(name, context));
  return file.storage->Read(file.path);
}

}  // namespace cowl
