#include "mirror/source_url.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <absl/time/time.h>
#include <arrow/util/uri.h>

#include "table/options.h"

namespace cowl::mirror {

Result<SourceUrl> ParseSourceUrl(std::string_view text) {
  using namespace option;
  static const Properties parameters = {
      {"user", kUser},           {"password", kPassword},      {"sslmode", kTlsMode},
      {"ssl-mode", kTlsMode},    {"usessl", kUsesTls},         {"sslrootcert", kTlsAuthority},
      {"ssl-ca", kTlsAuthority}, {"sslcert", kTlsCertificate}, {"sslkey", kTlsKey}};
  arrow::util::Uri uri;
  // People write names in their own alphabets, and with spaces, as they are.
  std::string encoded;
  for (const char c : absl::StripPrefix(text, "jdbc:"))
    encoded +=
        absl::ascii_isascii(c) && c != ' ' ? std::string(1, c) : arrow::util::UriEscape({&c, 1});
  const bool parses = uri.Parse(encoded).ok();
  SourceUrl url{parses ? absl::AsciiStrToLower(uri.scheme()) : ""};
  if (url.scheme == "postgres") url.scheme = "postgresql";
  if (url.scheme == "mariadb") url.scheme = "mysql";
  // A slash in a password would make the rest of it the database's name.
  if ((url.scheme != "mysql" && url.scheme != "postgresql") || uri.host().empty() ||
      text.find('#') != std::string_view::npos || uri.path().find('@') != std::string::npos)
    return Status::Invalid(
        "the source's URL is not of the form mysql://USER@HOST:PORT/DB or "
        "postgresql://USER@HOST:PORT/DB; give a password in MYSQL_PWD or PGPASSWORD, or with its "
        "signs percent-encoded");
  url.options = {{kHost, uri.host()},
                 {kPort, uri.port_text()},
                 {kUser, uri.username()},
                 {kPassword, uri.password()},
                 {kDatabaseNames, std::string(absl::StripPrefix(uri.path(), "/"))}};
  ARROW_ASSIGN_OR_RAISE(const auto items, uri.query_items());
  for (const auto& [name, value] : items) {
    const std::string key = GetOr(parameters, absl::AsciiStrToLower(name));
    if (key.empty())
      return Status::NotImplemented("the source's URL has a parameter other than user, password, ",
                                    "sslmode, sslrootcert, sslcert and sslkey; give it with -o");
    url.options[key] = value;
  }
  std::erase_if(url.options, [](const auto& one) { return one.second.empty(); });
  return url;
}

Result<Properties> ParseStartPoint(std::string_view text, bool is_mysql) {
  using namespace option;
  if (text.empty()) return Properties();
  if (!is_mysql && absl::ConsumePrefix(&text, "slot:") && !text.empty())
    return Properties{{kStartMode, "committed-offset"}, {kSlot, std::string(text)}};
  if (is_mysql && absl::ConsumePrefix(&text, "gtid:") && !text.empty())
    return Properties{{kStartMode, "specific-offset"}, {kStartGtids, std::string(text)}};
  if (!is_mysql || !absl::ConsumePrefix(&text, "timestamp:"))
    return Status::Invalid("--start-from takes ", is_mysql ? "gtid:SET or timestamp:TIME for MySQL"
                                                           : "slot:NAME for PostgreSQL");
  constexpr int64_t kYear2001Ms = 1'000'000'000'000;
  int64_t ms = 0;
  absl::Time time;
  if (absl::ParseTime(absl::RFC3339_full, absl::StrReplaceAll(text, {{" ", "T"}}), &time,
                      nullptr)) {
    ms = absl::ToUnixMillis(time);
  } else if (!absl::SimpleAtoi(text, &ms) || ms < kYear2001Ms) {
    return Status::Invalid("--start-from timestamp: takes a time with its zone, such as ",
                           "2026-01-31T12:00:00Z, or milliseconds since 1970");
  }
  return Properties{{kStartMode, "timestamp"}, {kStartTime, std::to_string(ms)}};
}

}  // namespace cowl::mirror
