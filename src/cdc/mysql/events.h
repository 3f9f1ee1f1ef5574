#pragma once

#include <optional>

#include "cdc/mysql/columns.h"
#include "cdc/mysql/gtid_set.h"

namespace arrow::util {
class Decompressor;
}

// The binlog's events, as bytes. Every error is an IOError, since none is one row's fault.
namespace cowl::mysql {

struct BinlogPlace {
  std::string ToText() const;
  /// Files' numbers outgrow their six digits.
  bool operator<(const BinlogPlace& other) const;

  std::string file;
  int64_t offset = 0;
};

struct Event {
  enum Type : uint8_t {
    kQuery = 2,
    kStop,
    kRotate,
    kIntVariable,
    kAppendBlock = 9,
    kDeleteFile = 11,
    kRandomSeed = 13,
    kUserVariable,
    kFormat,
    kXid,
    kBeginLoad,
    kExecuteLoad,
    kTableMap,
    kOldWrite = 23,
    kOldUpdate,
    kOldDelete,
    kIncident,
    kHeartbeat,
    kIgnorable,
    kRowsQuery,
    kWrite,
    kUpdate,
    kDelete,
    kGtid,
    kAnonymousGtid,
    kPreviousGtids,
    kTransactionContext,
    kViewChange,
    kXaPrepare,
    kPartialUpdate,
    kPayload,
    kTaggedGtid = 42,
    // The rest are MariaDB's.
    kAnnotateRows = 160,
    kCheckpoint,
    kMariadbGtid,
    kGtidList,
    kStartEncryption,
    kCompressedQuery,
    kCompressedOldWrite,
    kCompressedOldUpdate,
    kCompressedOldDelete
  };

  bool has_rows() const {
    return (type >= kOldWrite && type <= kOldDelete) || (type >= kWrite && type <= kDelete) ||
           type == kPartialUpdate;
  }
  bool begins_transaction() const {
    return type == kGtid || type == kAnonymousGtid || type == kTaggedGtid || type == kMariadbGtid;
  }

  Type type;
  uint32_t seconds = 0;
  uint32_t server_id = 0;
  bool is_ignorable = false;
  std::string_view body;
};

/// Checks a dump's events, opens compressed transactions, and knows where they all are.
class EventSplitter {
 public:
  /// The bytes must last until Next has given all their events.
  void Offer(std::string_view bytes) { offered_ = bytes; }
  /// It lasts until the next call. Unset when more must be offered.
  Result<std::optional<Event>> Next();

  /// After the last event, or the compressed transaction that holds it.
  const BinlogPlace& place() const { return place_; }

 private:
  Result<Event> Unwrap(std::string_view bytes);
  Status OpenPayload(std::string_view body);
  /// Gives one of MariaDB's compressed events as the plain one that it stands for.
  Result<Event> Expand(Event event);
  /// Adds to `inner_`. Returns false if the payload ends first.
  Result<bool> Inflate(size_t size);

  std::optional<std::string_view> offered_;
  BinlogPlace place_;
  bool has_checksums_ = true;

  bool is_in_payload_ = false;
  std::string_view compressed_;
  std::shared_ptr<arrow::util::Decompressor> decompressor_;
  std::string inner_;
};

struct TransactionStart {
  static Result<TransactionStart> Parse(const Event& event);

  std::optional<Gtid> gtid;
  int64_t commit_time_ms = 0;
  /// MariaDB logs no BEGIN and no XA START, but says so here.
  bool has_begun = false;
  std::optional<std::string> xa_id;
};

struct Query {
  static Result<Query> Parse(const Event& event);
  /// In UTF-8, whatever its client spoke.
  Result<Statement> Read(Charsets& charsets, bool is_mariadb = false) const;

  std::string database;
  std::string_view sql;
  SqlMode mode;
  uint64_t client_collation = 0;
};

struct TableMap {
  /// The first of its fields, as of a rows event's.
  static uint64_t IdOf(const Event& event);
  static Result<TableName> NameOf(const Event& event);
  static Result<std::vector<MappedColumn>> ColumnsOf(const Event& event, bool is_mariadb = false);
};

/// Fills a block, which has the table's layout, and adds its changes.
Status ReadRows(const Event& event, const std::vector<MappedColumn>& columns,
                const std::shared_ptr<RowBlock>& block, RowChanges& changes);

}  // namespace cowl::mysql
