#include "connectors/kafka/schema_registry.h"

#include <curl/curl.h>

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "format/json.h"
#include "table/options.h"

namespace cowl {
namespace {

size_t CollectReply(const char* bytes, size_t size, size_t count, void* reply) {
  constexpr size_t kMostBytes = 16 * kMiB;
  const std::string& all = static_cast<std::string*>(reply)->append(bytes, size * count);
  return all.size() > kMostBytes ? 0 : size * count;
}

// Errors leave the address out, since it may hold a password.
Result<std::string> AskRegistry(const SchemaRegistry& registry, std::string_view base, int32_t id) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  CURL* curl = handle.get();
  std::string reply;
  const std::string url = absl::StrCat(absl::StripSuffix(base, "/"), "/schemas/ids/", id);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, CollectReply);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
  for (const auto& [name, value] : {std::pair(CURLOPT_USERPWD, &registry.user_and_password),
                                    {CURLOPT_XOAUTH2_BEARER, &registry.token},
                                    {CURLOPT_CAINFO, &registry.trusted_file}}) {
    if (!value->empty()) curl_easy_setopt(curl, name, value->c_str());
  }
  if (!registry.token.empty()) curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) {
    const std::string message =
        absl::StrCat("cannot reach the schema registry: ", curl_easy_strerror(code));
    const bool is_set_up_wrongly =
        code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL ||
        code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    return is_set_up_wrongly ? Status::IOError(message, "; check its options")
                             : Unavailable(message);
  }

  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  const Json answer = ParseJson(reply).ValueOr(Json());
  const std::string kind = TextOf(Member(answer, "schemaType"));
  if (status == 200 && !kind.empty() && kind != "AVRO")
    return Status::Invalid("its schema, ", id, ", is ", kind, " and not Avro");
  if (status == 200 && Member(answer, "schema").is_string()) return TextOf(answer["schema"]);
  constexpr int kSchemaNotFound = 40403;
  if (IntegerOf(Member(answer, "error_code")) == kSchemaNotFound)
    return Status::Invalid("the registry has no schema ", id);
  const std::string message =
      absl::StrCat("the schema registry answers HTTP ", status, " for the schema ", id);
  if (status >= 500 || status == 429) return Unavailable(message);
  return Status::IOError(message, "; check its address and login");
}

}  // namespace

Result<std::string> SchemaRegistry::FindSchema(int32_t id) const {
  Result<std::string> schema = Status::IOError("the schema registry has no address");
  for (const std::string& url : SplitList(urls)) {
    schema = AskRegistry(*this, url, id);
    if (!IsUnavailable(schema.status())) break;
  }
  return schema;
}

}  // namespace cowl
