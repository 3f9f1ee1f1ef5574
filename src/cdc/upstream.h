#pragma once

#include <map>
#include <set>

#include "cdc/database.h"

// A whole database as a mirror sees it: tables that come and go, each at its own place in one log.
// An offset orders the log of the server at hand, and is not for storing. A place is.
namespace cowl {

/// Its schema, which for MySQL is its database, and its own name.
using SourceName = std::pair<std::string, std::string>;

inline std::string Dotted(const SourceName& name) { return name.first + "." + name.second; }

/// What has happened to a table that its logged rows do not tell.
struct Drift {
  bool operator==(const Drift&) const = default;

  void Add(const Drift& later) {
    is_altered |= later.is_altered;
    rewritten.insert(later.rewritten.begin(), later.rewritten.end());
    lost_rows |= later.lost_rows;
    gained_rows |= later.gained_rows;
    if (missed.empty()) missed = later.missed;
  }

  bool is_altered = false;
  /// Columns that may have other values than they had or, if they are new, than null.
  std::set<std::string> rewritten;
  bool lost_rows = false;
  bool gained_rows = false;
  /// Why some of its changes cannot be read.
  std::string missed;
};

using Drifts = std::map<SourceName, Drift>;

struct ListedTable {
  bool has_key = false;
  /// For Upstream::Compare. Null where the log shows DDL.
  Json facts;
};

using Listing = std::map<SourceName, ListedTable>;

struct Description {
  /// Without the columns that the log lacks.
  LayoutPtr layout;
  Json facts;
  /// What reading the log takes.
  Json definition;
};

using Descriptions = std::map<SourceName, Description>;

struct Bookmark {
  Json place;
  Json facts;
};

using Bookmarks = std::map<SourceName, Bookmark>;

/// Gives each table's changes from its own place on. The Upstream must outlive it.
class LogFollower {
 public:
  virtual ~LogFollower() = default;

  /// Adds what the next event holds. Only changes of kRow and kTruncate count.
  virtual Result<Database::Step> Read(RowChanges& changes, Drifts& drifts) = 0;
  /// Between transactions, all before it has been read.
  virtual uint64_t offset() const = 0;
  /// For between transactions.
  virtual Json PlaceOf(const SourceName& table) const = 0;
  /// The server may forget all before that.
  virtual void Acknowledge(uint64_t /*offset*/) {}
  /// Whether the server wants the places stored soon. It says so once.
  virtual bool PressesForPosition() = 0;
};

/// A point in the log, and tables that hold at least all before it.
class Cut {
 public:
  virtual ~Cut() = default;

  virtual Json PlaceOf(const Description& table) const = 0;
  /// Its table 0 is that one. Thread-safe.
  virtual Result<std::unique_ptr<ChunkReader>> Read(const Description& table,
                                                    const std::vector<std::string>& columns) = 0;
  /// The log from here, apart from any mirror's. It ends the reading of tables.
  virtual Result<std::unique_ptr<LogFollower>> Follow(const Bookmarks& tables) = 0;
};

/// For one thread. An error that IsUnavailable ends its use.
class Upstream {
 public:
  virtual ~Upstream() = default;

  virtual Result<Listing> Survey() = 0;
  /// Of one that the last survey listed. It refuses one whose changes would not all be logged.
  virtual Result<Description> Describe(const SourceName& table) = 0;
  virtual Drift Compare(const Json& /*earlier_facts*/, const Json& /*facts*/) const { return {}; }

  /// That the server can log those tables for this user. It changes nothing.
  virtual Status Check(const Descriptions& tables) = 0;
  /// Makes on the server whatever that takes.
  virtual Status Claim(const Descriptions& tables) = 0;
  /// Undoes it for those tables and, if they are the last, altogether. Returns what it removed.
  virtual Result<std::vector<std::string>> Retire(const std::vector<SourceName>& tables,
                                                  bool are_last) = 0;

  /// By a start mode that takes no snapshot. It may choose the configuration's publication.
  virtual Result<Json> StartPlace(const Descriptions& tables) = 0;
  /// That the log still has all after the place.
  virtual Status CheckReplay(const Json& place) = 0;
  virtual Result<std::unique_ptr<Cut>> TakeCut(const Descriptions& tables) = 0;
  virtual Result<std::unique_ptr<LogFollower>> Follow(const Bookmarks& tables) = 0;

  /// With `is_exact`, it is past every commit so far, which may take a moment.
  virtual Result<uint64_t> End(bool is_exact) = 0;
  /// 0 if it cannot be told.
  virtual uint64_t OffsetOf(const Json& place) const = 0;
  /// Up to the last End.
  virtual int64_t BytesAfter(uint64_t offset) const = 0;
};

/// What it refers to must outlive the Upstream.
struct UpstreamLink {
  DatabaseConfig& config;
  /// For snapshots, or null.
  const DatabaseConfig* replica;
  Context& context;
  std::function<bool()> is_stopping;
};

}  // namespace cowl
