#include "cdc/mysql/events.h"

#include <bit>

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <arrow/util/compression.h>

#include "base/checksum.h"
#include "cdc/mysql/mariadb_values.h"
#include "cdc/mysql/packed_values.h"

namespace cowl::mysql {
namespace {

constexpr size_t kHeaderBytes = 19;
constexpr size_t kChecksumBytes = 4;
constexpr size_t kTableIdBytes = 6;

Status Malformed(std::string_view what) { return Status::IOError(what, " is malformed"); }

struct Header {
  explicit Header(std::string_view bytes) {
    ByteReader in(bytes);
    event.seconds = in.LittleEndian<uint32_t>();
    event.type = static_cast<Event::Type>(in.Byte());
    event.server_id = in.LittleEndian<uint32_t>();
    size = in.LittleEndian<uint32_t>();
    end = in.LittleEndian<uint32_t>();
    event.is_ignorable = (in.LittleEndian<uint16_t>() & 0x80) != 0;
    event.body = in.Take(in.remaining());
  }

  Event event;
  uint32_t size;
  uint32_t end;
};

// In a tagged GTID's event: as many more bytes as its first has low bits set.
uint64_t TakeSerialized(ByteReader& in) {
  const uint8_t first = in.Byte();
  const int more = std::countr_one(first);
  const uint64_t rest = LittleEndianOf(in.Take(more));
  return more == 8 ? rest : first >> (more + 1) | rest << (7 - more);
}

bool IsSet(std::string_view bits, size_t index) { return (bits[index / 8] >> index % 8 & 1) != 0; }

MappedColumn TakeMappedColumn(MappedColumn::Type type, ByteReader& meta) {
  using enum MappedColumn::Type;
  static const std::map<MappedColumn::Type, int> fixed = {
      {kTiny, 1},    {kYear, 1}, {kShort, 2},        {kInt24, 3},    {kDate, 3},
      {kOldTime, 3}, {kLong, 4}, {kOldTimestamp, 4}, {kLongLong, 8}, {kOldDateTime, 8}};
  if (fixed.contains(type)) return {type, fixed.at(type)};
  const int first = meta.Byte();
  const auto unless = [&](bool is_bad, MappedColumn column) {
    if (is_bad) meta.Fail();
    return column;
  };
  if (type == kFloat || type == kDouble) return {type, type == kFloat ? 4 : 8};
  if (type == kTime || type == kTimestamp || type == kDateTime)
    return unless(first > 6, {type,
                              (type == kTime        ? 3
                               : type == kTimestamp ? 4
                                                    : 5) +
                                  (first + 1) / 2,
                              0, first});
  if (type == kBlob || type == kCompressedBlob || type == kJson || type == kGeometry ||
      type == kVector)
    return unless(first < 1 || first > 4, {type, -first});
  const int second = meta.Byte();
  if (type == kVarchar || type == kCompressedVarchar)
    return {type, second > 0 ? -2 : -1, first | second << 8};
  if (type == kBit)
    return unless(second * 8 + first > 64 || second + first == 0,
                  {type, second + (first > 0 ? 1 : 0)});
  if (type == kDecimal)
    return unless(DecimalBytes(first, second) < 0,
                  {type, DecimalBytes(first, second), first, second});
  if (type == kChar && (first == kEnum || first == kSet))
    return unless(second < 1 || second > 8, {static_cast<MappedColumn::Type>(first), second});
  const int size = ((first & 0x30) ^ 0x30) << 4 | second;
  return unless(type != kChar, {type, size > 255 ? -2 : -1, size});
}

void ReadOptionalMetadata(ByteReader& in, std::vector<MappedColumn>& columns) {
  using enum MappedColumn::Type;
  enum { kSignedness = 1, kDefaultCharset, kColumnCharsets };
  std::vector<MappedColumn*> numbers;
  std::vector<MappedColumn*> texts;
  for (MappedColumn& column : columns) {
    if (std::ranges::count(
            std::array{kTiny, kShort, kInt24, kLong, kLongLong, kFloat, kDouble, kDecimal},
            column.type) > 0)
      numbers.push_back(&column);
    if (column.type == kChar || column.type == kVarchar || column.type == kBlob ||
        column.type == kVector)
      texts.push_back(&column);
  }
  // Releases disagree on whether a YEAR is among the numbers.
  const auto has = [&](MappedColumn::Type type) {
    return std::ranges::count(columns, type, &MappedColumn::type) > 0;
  };
  if (has(kYear)) numbers.clear();
  while (in.remaining() > 0) {
    const uint8_t kind = in.Byte();
    const std::string_view bytes = in.Take(static_cast<int64_t>(TakePacked(in)));
    ByteReader field(bytes);
    for (size_t i = 0; kind == kSignedness && i < std::min(numbers.size(), 8 * bytes.size()); ++i)
      numbers[i]->is_unsigned = IsSet(bytes, i ^ 7);
    if (kind != kDefaultCharset && kind != kColumnCharsets) continue;
    const uint64_t common = kind == kDefaultCharset ? TakePacked(field) : 0;
    for (MappedColumn* text : texts)
      text->collation = kind == kDefaultCharset ? common : TakePacked(field);
    while (kind == kDefaultCharset && field.remaining() > 0) {
      const uint64_t index = TakePacked(field);
      if (index >= texts.size()) return in.Fail();
      texts[index]->collation = TakePacked(field);
    }
  }
}

// As a Statement has it.
std::string TakeXaId(ByteReader& in) {
  const auto format = in.LittleEndian<int32_t>();
  const uint8_t global_size = in.Byte();
  const uint8_t branch_size = in.Byte();
  const std::string global = absl::BytesToHexString(in.Take(global_size));
  return absl::StrCat("x", global, ",x", absl::BytesToHexString(in.Take(branch_size)), ",", format);
}

TableName TakeTableName(ByteReader& in) {
  in.Take(kTableIdBytes + 2);
  TableName name;
  for (std::string* part : {&name.first, &name.second}) {
    *part = in.Take(in.Byte());
    in.Byte();
  }
  return name;
}

// Which columns an event's images have.
struct Present {
  Present(std::string_view bitmap, size_t columns) : bits(bitmap) {
    for (size_t i = 0; i < std::min(columns, 8 * bits.size()); ++i) count += IsSet(bits, i) ? 1 : 0;
  }

  std::string_view bits;
  size_t count = 0;
};

// `in` reads the block's own bytes.
void TakeImage(ByteReader& in, Present present, const std::vector<MappedColumn>& columns,
               RowBlock& block) {
  const size_t count = present.count;
  const std::string_view nulls = in.Take(static_cast<int64_t>(count + 7) / 8);
  if (count == 0) in.Fail();
  for (size_t i = 0, at = 0; i < columns.size() && in.ok(); ++i) {
    if (!IsSet(present.bits, i)) {
      block.AddMissing(RowBlock::kAbsent);
    } else if (IsSet(nulls, at++)) {
      block.AddMissing(RowBlock::kNull);
    } else {
      const int bytes = columns[i].bytes;
      const std::string_view cell =
          in.Take(bytes >= 0 ? bytes : static_cast<int64_t>(LittleEndianOf(in.Take(-bytes))));
      if (in.ok())
        block.places.push_back({static_cast<uint32_t>(cell.data() - block.bytes.data()),
                                static_cast<int32_t>(cell.size())});
    }
  }
}

}  // namespace

std::string BinlogPlace::ToText() const { return absl::StrCat(file, ":", offset); }

bool BinlogPlace::operator<(const BinlogPlace& other) const {
  if (file.size() != other.file.size()) return file.size() < other.file.size();
  return std::tie(file, offset) < std::tie(other.file, other.offset);
}

Result<Event> EventSplitter::Unwrap(std::string_view bytes) {
  Header header(bytes);
  Event& event = header.event;
  if (bytes.size() < kHeaderBytes || header.size != bytes.size())
    return Malformed("an event's header");
  if (event.type == Event::kFormat) {
    if (event.body.size() <= kChecksumBytes) return Malformed("the binlog's first event");
    has_checksums_ = bytes[bytes.size() - kChecksumBytes - 1] == 1;
  } else if (has_checksums_) {
    const size_t size = bytes.size() - kChecksumBytes;
    if (size < kHeaderBytes ||
        Checksum(bytes.substr(0, size)) != LittleEndianOf(bytes.substr(size)))
      return Status::IOError("an event has a wrong checksum");
    event.body.remove_suffix(kChecksumBytes);
  }
  if (event.type == Event::kRotate) {
    if (event.body.size() <= 8) return Malformed("the name of the next binlog");
    place_ = {std::string(event.body.substr(8)),
              static_cast<int64_t>(LittleEndianOf(event.body.substr(0, 6)))};
  } else if (header.end != 0 && (event.type != Event::kHeartbeat || event.body == place_.file) &&
             (event.type != Event::kFormat || header.end > place_.offset)) {
    // Its 32 bits wrap within a huge transaction.
    place_.offset += static_cast<uint32_t>(header.end - static_cast<uint32_t>(place_.offset));
  }
  return event;
}

// Only a statement's text, or the rows themselves, are compressed.
Result<Event> EventSplitter::Expand(Event event) {
  ByteReader in(event.body);
  if (event.type == Event::kCompressedQuery) {
    event.type = Event::kQuery;
    in.Take(8);
    const uint8_t database_size = in.Byte();
    in.Take(2);
    in.Take(in.LittleEndian<uint16_t>() + database_size + 1);
  } else {
    event.type =
        static_cast<Event::Type>(Event::kOldWrite + event.type - Event::kCompressedOldWrite);
    in.Take(kTableIdBytes + 2);
    const auto bitmap_bytes = static_cast<int64_t>((TakePacked(in) + 7) / 8);
    in.Take(event.type == Event::kOldUpdate ? 2 * bitmap_bytes : bitmap_bytes);
  }
  if (!in.ok()) return Malformed("a compressed event");
  inner_ = event.body.substr(0, event.body.size() - in.remaining());
  ARROW_RETURN_NOT_OK(InflateEvent(in.Take(in.remaining()), inner_));
  event.body = inner_;
  return event;
}

Status EventSplitter::OpenPayload(std::string_view body) {
  enum { kEnd = 0, kCompression = 2 };
  ByteReader in(body);
  for (uint64_t field = TakePacked(in); field != kEnd; field = TakePacked(in)) {
    ByteReader value(in.Take(static_cast<int64_t>(TakePacked(in))));
    if (field == kCompression && TakePacked(value) != 0)
      return Status::IOError("a transaction is compressed with something other than zstd");
  }
  if (!in.ok()) return Malformed("a compressed transaction");
  compressed_ = in.Take(in.remaining());
  is_in_payload_ = true;
  if (decompressor_) return decompressor_->Reset();
  ARROW_ASSIGN_OR_RAISE(const auto codec, arrow::util::Codec::Create(arrow::Compression::ZSTD));
  return codec->MakeDecompressor().Value(&decompressor_);
}

Result<bool> EventSplitter::Inflate(size_t size) {
  constexpr size_t kStepBytes = 1 << 20;
  while (size > 0) {
    const size_t had = inner_.size();
    inner_.resize(had + std::min(size, kStepBytes));
    ARROW_ASSIGN_OR_RAISE(const auto done, decompressor_->Decompress(
                                               std::ssize(compressed_),
                                               reinterpret_cast<const uint8_t*>(compressed_.data()),
                                               static_cast<int64_t>(inner_.size() - had),
                                               reinterpret_cast<uint8_t*>(inner_.data() + had)));
    inner_.resize(had + done.bytes_written);
    compressed_.remove_prefix(done.bytes_read);
    size -= done.bytes_written;
    if (done.bytes_read == 0 && done.bytes_written == 0) return false;
  }
  return true;
}

Result<std::optional<Event>> EventSplitter::Next() {
  constexpr uint32_t kMostEventBytes = (1 << 30) + 1024;
  if (!is_in_payload_) {
    if (!offered_) return std::nullopt;
    ARROW_ASSIGN_OR_RAISE(const Event event, Unwrap(*std::exchange(offered_, std::nullopt)));
    if (event.type >= Event::kCompressedQuery && event.type <= Event::kCompressedOldDelete)
      return Expand(event);
    if (event.type != Event::kPayload) return event;
    ARROW_RETURN_NOT_OK(OpenPayload(event.body));
  }
  inner_.clear();
  ARROW_ASSIGN_OR_RAISE(is_in_payload_, Inflate(kHeaderBytes));
  if (inner_.empty()) return std::nullopt;
  const uint32_t size = Header(inner_).size;
  ARROW_ASSIGN_OR_RAISE(const bool is_whole,
                        is_in_payload_&& size >= kHeaderBytes && size <= kMostEventBytes
                            ? Inflate(size - kHeaderBytes)
                            : false);
  if (!is_whole) return Malformed("a compressed transaction");
  return Header(inner_).event;
}

Result<TransactionStart> TransactionStart::Parse(const Event& event) {
  TransactionStart start{.commit_time_ms = int64_t{event.seconds} * 1000};
  ByteReader in(event.body);
  Gtid gtid;
  if (event.type == Event::kMariadbGtid) {
    enum { kIsStandalone = 1, kHasCommitId = 2, kPreparesXa = 64 };
    gtid = {.number = in.LittleEndian<int64_t>(), .server_id = event.server_id};
    gtid.source = in.Take(4);
    const uint8_t flags = in.Byte();
    start.has_begun = (flags & kIsStandalone) == 0;
    if ((flags & kHasCommitId) != 0) in.Take(8);
    if ((flags & kPreparesXa) != 0) start.xa_id = TakeXaId(in);
  } else if (event.type == Event::kTaggedGtid) {
    // A version, a size and a count, and then each field after its number; the first is of flags.
    for (int i = 0; i < 6; ++i) TakeSerialized(in);
    for (int i = 0; i < 16; ++i) gtid.source += static_cast<char>(TakeSerialized(in));
    if (TakeSerialized(in) != 2) in.Fail();
    gtid.number = ByteReader::Unzigzag(TakeSerialized(in));
    if (TakeSerialized(in) != 3) in.Fail();
    gtid.source += in.Take(static_cast<int64_t>(TakeSerialized(in)));
  } else {
    in.Byte();
    gtid = {std::string(in.Take(16)), in.LittleEndian<int64_t>()};
    // From MySQL 8, after the logical clock.
    if (event.body.size() >= 49)
      start.commit_time_ms = static_cast<int64_t>(
          (LittleEndianOf(event.body.substr(42, 7)) & ((uint64_t{1} << 55) - 1)) / 1000);
  }
  if (!in.ok() ||
      (event.type != Event::kAnonymousGtid && (gtid.number < 1 || gtid.number == INT64_MAX)))
    return Malformed("a GTID");
  if (event.type != Event::kAnonymousGtid) start.gtid = std::move(gtid);
  return start;
}

Result<Query> Query::Parse(const Event& event) {
  enum { kFlags, kSqlMode, kAutoIncrement = 3, kCharsets, kCatalog = 6 };
  ByteReader in(event.body);
  in.Take(8);
  const uint8_t database_size = in.Byte();
  in.Take(2);
  const auto status_size = in.LittleEndian<uint16_t>();
  in.Take(event.type == Event::kExecuteLoad ? 13 : 0);
  ByteReader status(in.Take(status_size));
  Query query{.database = std::string(in.Take(database_size))};
  in.Byte();
  query.sql = in.Take(in.remaining());
  // The variables that matter come first.
  for (uint8_t code = status.Byte(); status.ok(); code = status.Byte()) {
    if (code == kSqlMode) {
      const auto mode = status.LittleEndian<uint64_t>();
      query.mode = {(mode & 4) != 0, (mode & 1 << 20) != 0, (mode & 1) != 0};
    } else if (code == kFlags || code == kAutoIncrement || code == kCatalog) {
      status.Take(code == kCatalog ? status.Byte() : 4);
    } else {
      query.client_collation = code == kCharsets ? status.LittleEndian<uint16_t>() : 0;
      break;
    }
  }
  if (!in.ok()) return Malformed("a statement's event");
  return query;
}

Result<Statement> Query::Read(Charsets& charsets, bool is_mariadb) const {
  const std::string charset = sql == "BEGIN" ? "" : charsets.NameOf(client_collation);
  const Result<std::string_view> text =
      charset.empty() ? sql : charsets.Named(charset)->ToUtf8(sql);
  // What the server has written itself is in UTF-8, whatever the event says.
  if (!text.status().IsInvalid()) ARROW_RETURN_NOT_OK(text);
  SqlMode spoken = mode;
  spoken.is_mariadb = is_mariadb;
  return Statement::Read(text.ok() ? *text : sql, database, spoken);
}

uint64_t TableMap::IdOf(const Event& event) {
  return LittleEndianOf(event.body.substr(0, kTableIdBytes));
}

Result<TableName> TableMap::NameOf(const Event& event) {
  ByteReader in(event.body);
  TableName name = TakeTableName(in);
  if (!in.ok()) return Malformed("a table map");
  return name;
}

Result<std::vector<MappedColumn>> TableMap::ColumnsOf(const Event& event, bool is_mariadb) {
  ByteReader in(event.body);
  TakeTableName(in);
  const std::string_view types = in.Take(static_cast<int64_t>(TakePacked(in)));
  ByteReader meta(in.Take(static_cast<int64_t>(TakePacked(in))));
  std::vector<MappedColumn> columns;
  for (const char type : types)
    columns.push_back(TakeMappedColumn(static_cast<MappedColumn::Type>(type), meta));
  in.Take((std::ssize(types) + 7) / 8);
  // MariaDB counts other types among the texts.
  if (!is_mariadb) ReadOptionalMetadata(in, columns);
  if (!in.ok() || !meta.ok() || meta.remaining() > 0 || columns.empty())
    return Status::IOError("a table map is malformed, or has a type that is not known");
  return columns;
}

Status ReadRows(const Event& event, const std::vector<MappedColumn>& columns,
                const std::shared_ptr<RowBlock>& block, RowChanges& changes) {
  const bool updates = event.type == Event::kUpdate || event.type == Event::kOldUpdate;
  const bool deletes = event.type == Event::kDelete || event.type == Event::kOldDelete;
  block->bytes = event.body;
  constexpr uint16_t kNoForeignKeyChecks = 2;
  ByteReader in(block->bytes);
  in.Take(kTableIdBytes);
  block->skips_foreign_keys = (in.LittleEndian<uint16_t>() & kNoForeignKeyChecks) != 0;
  if (event.type >= Event::kWrite) in.Take(in.LittleEndian<uint16_t>() - 2);
  if (TakePacked(in) != columns.size()) in.Fail();
  const Present first(in.Take((std::ssize(columns) + 7) / 8), columns.size());
  const Present second(updates ? in.Take(std::ssize(first.bits)) : "", columns.size());
  for (int32_t row = 0; in.remaining() > 0; ++row) {
    TakeImage(in, first, columns, *block);
    if (updates) TakeImage(in, second, columns, *block);
    changes.push_back({.block = block,
                       .before = updates || deletes ? row : -1,
                       .after = deletes   ? -1
                                : updates ? ++row
                                          : row,
                       .is_update = updates});
  }
  return in.ok() ? Status::OK() : Malformed("an event of rows");
}

}  // namespace cowl::mysql
