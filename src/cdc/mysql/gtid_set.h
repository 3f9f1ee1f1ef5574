#pragma once

#include <map>
#include <string>

#include "base/status.h"

namespace cowl::mysql {

struct Gtid {
  /// The 16 bytes of a server's UUID, and then any tag.
  std::string source;
  int64_t number = 0;
};

class GtidSet {
 public:
  static Result<GtidSet> Parse(std::string_view text);
  std::string ToText() const;
  /// As a dump's request and the event at the head of a binlog have it.
  static Result<GtidSet> Decode(std::string_view bytes);
  std::string Encode() const;

  bool operator==(const GtidSet&) const = default;
  bool Contains(const Gtid& gtid) const;
  bool empty() const { return ranges_.empty(); }
  void Add(const Gtid& gtid) { Add(gtid.source, gtid.number, gtid.number); }
  GtidSet Without(const GtidSet& other) const;

 private:
  void Add(const std::string& source, int64_t first, int64_t last);

  /// By source, from first to last number. None touch.
  std::map<std::string, std::map<int64_t, int64_t>> ranges_;
};

}  // namespace cowl::mysql
