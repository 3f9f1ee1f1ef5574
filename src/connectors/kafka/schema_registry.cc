#include "connectors/kafka/schema_registry.h"

#include <curl/curl.h>

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/util/uri.h>

#include "format/json.h"
#include "table/options.h"

#include "storage/hadoop_config.h"

namespace cowl {
namespace {

size_t CollectReply(const char* bytes, size_t size, size_t count, void* reply) {
  constexpr size_t kMostBytes = 16 * kMiB;
  const std::string& all = static_cast<std::string*>(reply)->append(bytes, size * count);
  return all.size() > kMostBytes ? 0 : size * count;
}

// Errors leave the address out, since it may hold a password.
Result<Json> AskRegistry(const SchemaRegistry& registry, std::string_view base,
                         const std::string& route, const std::string& id) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  CURL* curl = handle.get();
  std::string reply;
  const std::string url = absl::StrCat(absl::StripSuffix(base, "/"), route);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, CollectReply);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
  const std::string trusted =
      registry.trusted_file.empty() ? SystemCertificates() : registry.trusted_file;
  for (const auto& [name, value] : {std::pair(CURLOPT_USERPWD, &registry.user_and_password),
                                    {CURLOPT_XOAUTH2_BEARER, &registry.token},
                                    {CURLOPT_CAINFO, &trusted}}) {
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
  Json answer = ParseJson(reply).ValueOr(Json());
  const std::string kind = TextOf(Member(answer, "schemaType"));
  if (status == 200 && !kind.empty() && kind != "AVRO")
    return Status::TypeError("its schema, ", id, ", is ", kind, " and not Avro");
  if (status == 200 && Member(answer, "schema").is_string()) return answer;
  if (IntegerOf(Member(answer, "error_code")) / 100 == 404)
    return Status::TypeError("the registry has no schema ", id,
                             "; check that it is the producer's");
  const std::string message =
      absl::StrCat("the schema registry answers HTTP ", status, " for the schema ", id);
  if (status >= 500 || status == 429) return Unavailable(message);
  return Status::IOError(message, "; check its address and login");
}

// Adds a schema's text after those of its references. `routes` are the ones that have been asked.
Status CollectSchemas(const SchemaRegistry& registry, const std::string& route,
                      const std::string& name, std::set<std::string>& routes,
                      std::vector<std::string>& texts) {
  constexpr size_t kMostReferences = 1000;
  if (!routes.insert(route).second) return Status::OK();
  if (routes.size() > kMostReferences)
    return Status::TypeError("its schema refers to over ", kMostReferences, " others");
  Result<Json> answer = Status::IOError("the schema registry has no address");
  for (const std::string& url : SplitList(registry.urls)) {
    answer = AskRegistry(registry, url, route, name);
    if (!IsUnavailable(answer.status())) break;
  }
  ARROW_RETURN_NOT_OK(answer);
  for (const Json& reference : Member(*answer, "references")) {
    const std::string subject = TextOf(Member(reference, "subject"));
    const int64_t version = IntegerOf(Member(reference, "version"));
    ARROW_RETURN_NOT_OK(CollectSchemas(
        registry,
        absl::StrCat("/subjects/", arrow::util::UriEscape(subject), "/versions/", version),
        absl::StrCat(subject.substr(0, 200), " of version ", version), routes, texts));
  }
  texts.push_back(TextOf(Member(*answer, "schema")));
  return Status::OK();
}

}  // namespace

Result<std::vector<std::string>> SchemaRegistry::FindSchema(int32_t id) const {
  std::set<std::string> routes;
  std::vector<std::string> texts;
  ARROW_RETURN_NOT_OK(
      CollectSchemas(*this, absl::StrCat("/schemas/ids/", id), absl::StrCat(id), routes, texts));
  return texts;
}

}  // namespace cowl
