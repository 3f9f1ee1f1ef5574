#pragma once

#include <functional>
#include <map>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "base/status.h"

namespace cowl::mysql {

/// Turns the binlog's text into UTF-8. The server converts each character, once: its tables differ
/// from every library's, and a snapshot has the server's.
class Charset {
 public:
  using Ask =
      std::function<Result<std::string>(const std::string& charset, std::string_view bytes)>;

  Charset(std::string name, Ask ask);

  /// The result is `bytes` itself, or lasts until the next call.
  Result<std::string_view> ToUtf8(std::string_view bytes);

 private:
  enum Form {
    kUtf8,
    kOneByte,
    kTwoBytes,
    kShiftJis,
    kEucJp,
    kGb18030,
    kUcs2,
    kUtf16,
    kUtf16Le,
    kUtf32
  };

  size_t CharacterSize(std::string_view bytes) const;

  std::string name_;
  Ask ask_;
  Form form_ = kOneByte;
  bool extends_ascii_;
  absl::flat_hash_map<std::string, std::string> known_;
  std::string text_;
};

/// A server's character sets.
struct Charsets {
  std::shared_ptr<Charset> Named(const std::string& name);
  /// Empty if there is no such collation.
  std::string NameOf(uint64_t collation) const {
    return by_collation.contains(collation) ? by_collation.at(collation) : "";
  }

  Charset::Ask ask;
  std::map<uint64_t, std::string> by_collation;
  std::map<std::string, std::shared_ptr<Charset>> made;
};

}  // namespace cowl::mysql
