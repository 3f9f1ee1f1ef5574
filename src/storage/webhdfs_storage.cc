// A file can be seen while it is written, and a broken upload leaves a short one. So whatever must
// appear whole is written under a draft's name and then renamed.
#include "storage/webhdfs_storage.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <arrow/util/uri.h>
#include <nlohmann/json.hpp>

#include "storage/presence.h"
#include "storage/remote_storage.h"
#include "storage/webhdfs_client.h"

namespace cowl {
namespace {

constexpr const char* kNotFound = "FileNotFoundException";

FileEntry EntryOfStatus(const nlohmann::json& status) {
  return {status.at("pathSuffix"), status.at("length"), status.at("type") == "DIRECTORY",
          absl::FromUnixMillis(status.at("modificationTime"))};
}

// Hadoop's clients apply the umask, in octal or as `u=rwx,g=rx,o=`; WebHDFS does not.
Result<int> UmaskOf(const HadoopConfig& config) {
  constexpr const char* kKey = "fs.permissions.umask-mode";
  const std::string text = config.Get(kKey, "022");
  if (!text.empty() && text.size() <= 4 && text.find_first_not_of("01234567") == text.npos)
    return std::stoi(text, nullptr, 8) & 0777;
  int allowed = 0;
  for (const std::string_view clause : absl::StrSplit(text, ',')) {
    const std::pair<std::string, std::string> sides = absl::StrSplit(clause, '=');
    const auto& [users, rights] = sides;
    if (!absl::StrContains(clause, '=') || users.find_first_not_of(" ugoa") != users.npos ||
        rights.find_first_not_of(" rwx") != rights.npos) {
      return Status::Invalid(kKey, " is ", text, "; give it as 027, or as u=rwx,g=rx,o=");
    }
    const auto bits = [](const std::string& given, std::string_view letters, int step) {
      int sum = 0;
      for (const char letter : letters)
        sum = sum * step + (absl::StrContains(given, letter) ? 1 : 0);
      return sum;
    };
    const bool is_for_all = users.empty() || absl::StrContains(users, 'a');
    allowed |= bits(rights, "rwx", 2) * (is_for_all ? 0111 : bits(users, "ugo", 8));
  }
  return ~allowed & 0777;
}

class WebHdfsStorage : public RemoteStorage {
 public:
  WebHdfsStorage(std::vector<std::string> name_nodes, const HadoopConfig& config,
                 const Context& context)
      : RemoteStorage(context),
        umask_(UmaskOf(config)),
        client_(std::move(name_nodes), config, watch_),
        spill_dir_(context.spill_dir) {}
  ~WebHdfsStorage() override { AwaitPrefetches(); }

  Kind kind() const override { return kHdfs; }

  Result<std::vector<FileEntry>> List(const std::string& folder) override {
    std::vector<FileEntry> entries;
    for (bool has_more = true; has_more;) {
      // The parameter's usual spelling, `startAfter`, is ignored.
      const std::string after =
          entries.empty() ? "" : "&startafter=" + arrow::util::UriEscape(entries.back().name);
      ARROW_ASSIGN_OR_RAISE(const WebHdfsReply reply,
                            Send({"GET", folder, "LISTSTATUS_BATCH" + after}));
      if (reply.exception == kNotFound) break;
      ARROW_RETURN_NOT_OK(Parse(reply, "list", folder, [&](const nlohmann::json& json) {
        const nlohmann::json& page = json.at("DirectoryListing");
        for (const nlohmann::json& status :
             page.at("partialListing").at("FileStatuses").at("FileStatus"))
          entries.push_back(EntryOfStatus(status));
        has_more = page.at("remainingEntries") > 0;
      }));
    }
    if (entries.size() == 1 && entries[0].name.empty())
      return Status::IOError("cannot list ", folder, ": Not a directory");
    std::ranges::sort(entries, {}, &FileEntry::name);
    return entries;
  }

  Result<std::optional<FileEntry>> Stat(const std::string& path) override {
    ARROW_ASSIGN_OR_RAISE(const WebHdfsReply reply, Send({"GET", path, "GETFILESTATUS"}));
    if (reply.exception == kNotFound || absl::StrContains(reply.message, "is not a directory"))
      return std::nullopt;
    FileEntry entry;
    ARROW_RETURN_NOT_OK(Parse(reply, "read", path, [&](const nlohmann::json& json) {
      entry = EntryOfStatus(json.at("FileStatus"));
    }));
    entry.name = path;
    return entry;
  }

  Result<std::shared_ptr<arrow::io::OutputStream>> Create(const std::string& path) override {
    struct WholeUpload : Upload {
      Status Finish(const StagedBytes& rest) override {
        return storage->Put(path, rest, /*overwrites=*/false);
      }
      std::shared_ptr<WebHdfsStorage> storage;
      std::string path;
    };
    auto upload = std::make_unique<WholeUpload>();
    upload->storage = std::static_pointer_cast<WebHdfsStorage>(shared_from_this());
    upload->path = path;
    return MakeStagedFile(std::move(upload), spill_dir_);
  }

  Status Touch(const std::string& path) override {
    return Put(path, StagedBytes(), /*overwrites=*/true);
  }

  Result<bool> CreateIfAbsent(const std::string& path, std::string_view content) override {
    return Publish(DraftBeside(path, RandomToken()), path, content, "NONE");
  }

  Status Replace(const std::string& path, std::string_view content) override {
    return Overwrite(path, content, kUsualMode);
  }

  Status ReplacePrivately(const std::string& path, std::string_view content) override {
    return Overwrite(path, content, 0600);
  }

  Status MakeFolder(const std::string& folder) override {
    ARROW_ASSIGN_OR_RAISE(const std::string permission, Permission(0777));
    ARROW_ASSIGN_OR_RAISE(const WebHdfsReply reply, Send({"PUT", folder, "MKDIRS" + permission}));
    return reply.ToStatus("create", folder);
  }

  Status DeleteIfEmpty(const std::string& folder) override {
    ARROW_ASSIGN_OR_RAISE(const WebHdfsReply reply, Send({"DELETE", folder, "DELETE"}));
    return reply.exception == "PathIsNotEmptyDirectoryException" ? Status::OK()
                                                                 : reply.ToStatus("delete", folder);
  }

  Status DeleteTree(const std::string& folder) override {
    ARROW_ASSIGN_OR_RAISE(const WebHdfsReply reply,
                          Send({"DELETE", folder, "DELETE&recursive=true"}));
    return reply.ToStatus("delete", folder);
  }

  Status Renew(const std::string& path, const std::string& content) override {
    ARROW_ASSIGN_OR_RAISE(const auto found, ReadIfPresent(path));
    if (found != content) return Status::OK();
    return Send({"PUT", path,
                 absl::StrCat("SETTIMES&modificationtime=", absl::ToUnixMillis(absl::Now()))})
        .status();
  }

 private:
  Result<WebHdfsReply> Send(const WebHdfsRequest& request) {
    return Retrying([&] { return client_.Send(request); });
  }

  static Status Parse(const WebHdfsReply& reply, std::string_view verb, const std::string& path,
                      const std::function<void(const nlohmann::json&)>& take) {
    ARROW_RETURN_NOT_OK(reply.ToStatus(verb, path));
    const Status status = Catching([&] {
      take(nlohmann::json::parse(reply.body));
      return Status::OK();
    });
    if (status.ok()) return Status::OK();
    return Status::IOError("cannot ", verb, " ", path,
                           ": the answer is not WebHDFS's; check dfs.namenode.http-address");
  }

  Result<std::optional<std::string>> TryRead(const std::string& path, int64_t offset,
                                             int64_t size) override {
    const std::string range = size < 0 ? "" : absl::StrCat("&offset=", offset, "&length=", size);
    ARROW_ASSIGN_OR_RAISE(WebHdfsReply reply, client_.Send({"GET", path, "OPEN" + range}));
    if (reply.exception == kNotFound) return std::nullopt;
    ARROW_RETURN_NOT_OK(reply.ToStatus("read", path));
    return std::move(reply.body);
  }

  Status TryDelete(const std::string& path) override {
    ARROW_ASSIGN_OR_RAISE(const WebHdfsReply reply, client_.Send({"DELETE", path, "DELETE"}));
    return reply.ToStatus("delete", path);
  }

  // One name a host, so that drafts of those that died do not pile up.
  Result<bool> CreateClaim(const std::string& path, const std::string& content,
                           const std::string& host) override {
    const size_t number = std::hash<std::string>()(Presence::Prefix(host));
    return Publish(DraftBeside(path, std::to_string(number)), path, content, "NONE");
  }

  Status Overwrite(const std::string& path, std::string_view content, int permissions) {
    ARROW_ASSIGN_OR_RAISE(const bool replaced, Publish(DraftBeside(path, RandomToken()), path,
                                                       content, "OVERWRITE", permissions));
    return replaced
               ? Status::OK()
               : Status::IOError("cannot write ", path, ": the name node did not rename its draft");
  }

  // An attempt that broke off may have left part of the file.
  Result<WebHdfsReply> SendFile(const std::string& path, const StagedBytes& content,
                                bool overwrites, int permissions = kUsualMode) {
    ARROW_ASSIGN_OR_RAISE(const std::string parameters, Permission(permissions));
    return Retrying([&] {
      const bool replaces = std::exchange(overwrites, true);
      return client_.Send(
          {"PUT", path, absl::StrCat("CREATE&overwrite=", replaces ? "true" : "false", parameters),
           &content});
    });
  }

  Status Put(const std::string& path, const StagedBytes& content, bool overwrites) {
    ARROW_ASSIGN_OR_RAISE(const WebHdfsReply reply, SendFile(path, content, overwrites));
    return reply.ToStatus("create", path);
  }

  // A draft is swept away only by the holder of a lock, who has therefore won the race.
  Result<bool> Publish(const std::string& draft, const std::string& path, std::string_view content,
                       const char* mode, int permissions = kUsualMode) {
    ARROW_ASSIGN_OR_RAISE(WebHdfsReply reply,
                          SendFile(draft, StagedBytes(content), /*overwrites=*/true, permissions));
    if (reply.exception == kNotFound || reply.exception == "LeaseExpiredException") return false;
    ARROW_RETURN_NOT_OK(reply.ToStatus("create", path));
    if (const Status held = LeaseGuard::Check(); !held.ok()) return held & Delete(draft);
    const std::string rename =
        absl::StrCat("RENAME&renameoptions=", mode,
                     "&destination=", arrow::util::UriEscape(absl::StrCat("/", KeyOf(path))));
    ARROW_ASSIGN_OR_RAISE(reply, Send({"PUT", draft, rename}));
    // HttpFS ignores the mode, and says no more than that nothing was moved.
    const bool is_declined = reply.code == 200 && absl::StrContains(reply.body, "false");
    if (reply.code == 200 && !is_declined) return true;
    if (is_declined) ARROW_RETURN_NOT_OK(Delete(draft));
    if (reply.exception == kNotFound || is_declined) {
      // Or an attempt whose reply was lost has moved it.
      ARROW_ASSIGN_OR_RAISE(const auto found, ReadIfPresent(path));
      return found == content;
    }
    ARROW_RETURN_NOT_OK(Delete(draft));
    if (reply.exception == "FileAlreadyExistsException") return false;
    return reply.ToStatus("create", path);
  }

  // A folder's default ACL, where it has one, goes by the unmasked mode.
  Result<std::string> Permission(int mode) const {
    ARROW_RETURN_NOT_OK(umask_);
    return absl::StrFormat("&permission=%o&unmaskedpermission=%o", mode & ~*umask_, mode);
  }

  static constexpr int kUsualMode = 0666;
  const Result<int> umask_;
  WebHdfsClient client_;
  std::string spill_dir_;
};

}  // namespace

std::shared_ptr<Storage> MakeWebHdfsStorage(std::vector<std::string> name_nodes,
                                            const HadoopConfig& config, const Context& context) {
  return std::make_shared<WebHdfsStorage>(std::move(name_nodes), config, context);
}

}  // namespace cowl
