#pragma once

#include <optional>

#include "base/context.h"
#include "cdc/database_config.h"
#include "cdc/rows.h"
#include "format/json.h"

namespace cowl {

/// The values of a table's key, as text. Empty stands for no bound.
using ChunkBound = std::vector<std::string>;

/// A connection that reads ranges of tables, in the server's own order of their keys.
class ChunkReader {
 public:
  using Take = std::function<Status(std::shared_ptr<RowBlock>)>;

  virtual ~ChunkReader() = default;

  /// The key of the last of the `rows` that follow `after`, unless the table ends there or before.
  virtual Result<ChunkBound> FindBound(int table, const ChunkBound& after, int64_t rows) = 0;
  /// Hands the rows over a few at a time.
  virtual Status Read(int table, const ChunkBound& after, const ChunkBound& last,
                      const Take& take) = 0;
  /// Makes a running call fail. Thread-safe.
  virtual void Interrupt() = 0;

 protected:
  static std::shared_ptr<RowBlock> NewBlock(LayoutPtr layout) {
    return std::make_shared<RowBlock>(RowBlock{std::move(layout), "the snapshot"});
  }
  static bool IsFull(const RowBlock& block) { return block.MemoryBytes() >= 128 << 10; }
};

/// A server's tables that match the patterns, and its log of their changes over one connection. An
/// error that IsUnavailable ends its use.
class Database {
 public:
  struct Opening {
    const DatabaseConfig& config;
    /// Those that a snapshot is to read.
    std::vector<std::string> columns;
    /// What `Mark` gave an earlier reader, or null to go by the start mode.
    Json position;
    bool snapshots = false;
    /// Its path; empty if no position will be stored.
    std::string sink;
    Context& context;
    std::function<bool()> is_stopping;
  };

  struct Step {
    bool is_between_transactions = false;
    /// The server had nothing to send for a moment.
    bool is_idle = false;
  };

  struct Backlog {
    int64_t unread_bytes = 0;
    int64_t retained_bytes = 0;
  };

  virtual ~Database() = default;

  /// As they are now, by name.
  virtual const std::vector<LayoutPtr>& tables() const = 0;
  /// Between instants and wall times; unset if that is ambiguous.
  virtual std::optional<absl::TimeZone> zone() const = 0;

  /// Fixes where the log will begin, and makes on the server whatever that needs.
  virtual Status Claim() = 0;

  /// Thread-safe.
  virtual Result<std::unique_ptr<ChunkReader>> MakeChunkReader() = 0;

  /// Begins at the position. Its horizon is a point past all that any snapshot saw or, without
  /// one, the log's end now.
  virtual Status StartLog() = 0;
  /// Adds the changes, if any, of the log's next event.
  virtual Result<Step> Read(RowChanges& changes) = 0;
  /// These three are for between transactions.
  virtual bool HasReachedHorizon() = 0;
  /// Cheap until it is called, which may be at any later time.
  virtual std::function<Json()> Mark() const = 0;
  /// Whether the server wants the position stored soon. It says so once.
  virtual bool PressesForPosition() = 0;

  /// Asks the server, and so is for now and then. It also finds changes that the log would not
  /// show.
  virtual Result<Backlog> Inspect() = 0;
  /// Thread-safe.
  virtual void Acknowledge(const Json& position) = 0;
};

struct DatabaseProduct {
  /// As in a URL.
  std::string scheme;
  int default_port;
  bool has_schemas;
  /// Connects, and checks that nothing would be lost. It makes nothing on the server.
  Result<std::unique_ptr<Database>> (*open)(const Database::Opening&);
};

}  // namespace cowl
