#pragma once

#include <map>
#include <string>

#include "base/status.h"

namespace cowl::mysql {

struct Gtid {
  /// The 16 bytes of a server's UUID, and then any tag; or the 4 bytes of MariaDB's domain.
  std::string source;
  int64_t number = 0;
  /// Only MariaDB's has the id of its server.
  uint32_t server_id = 0;
};

/// MariaDB's GTID stands for all of its domain's up to it.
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
  void Add(const Gtid& gtid);
  GtidSet Without(const GtidSet& other) const;
  GtidSet SharedWith(const GtidSet& other) const;

 private:
  void Add(const std::string& source, int64_t first, int64_t last);

  /// By source, from first to last number. None touch.
  std::map<std::string, std::map<int64_t, int64_t>> ranges_;
  /// By MariaDB's domain, the server of its last GTID.
  std::map<std::string, uint32_t> server_ids_;
};

}  // namespace cowl::mysql
