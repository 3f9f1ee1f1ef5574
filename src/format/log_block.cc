#include "format/log_block.h"

#include <absl/strings/str_cat.h>
#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>

#include "base/bytes.h"
#include "base/checksum.h"
#include "format/avro_encoder.h"

namespace cowl {
namespace {

constexpr std::string_view kMagic = "#HUDI#";
constexpr int64_t kMagicSize = kMagic.size();
constexpr int64_t kPrefixSize = kMagicSize + 8;
constexpr int32_t kLogVersion = 1;
constexpr int32_t kContentVersion = 3;

// Java refuses a key that it does not know, so the checksums of the header and of the content stand
// under one that it reads only in a command.
constexpr LogBlock::Key kChecksumEntry = LogBlock::kCommandType;

std::string HeaderChecksum(int type, const LogBlock::Header& header, int64_t content_size) {
  uint32_t checksum = Checksum(absl::StrCat(type, " ", content_size));
  for (const auto& [key, value] : header)
    checksum = Checksum(value, Checksum(absl::StrCat(" ", key, " "), checksum));
  return absl::StrCat(kChecksumKey, ChecksumDigits(checksum));
}

Status TakeChecksums(LogBlock& block) {
  const std::string entry = block.Get(kChecksumEntry);
  if (!entry.starts_with(kChecksumKey)) return Status::OK();
  block.header.erase(kChecksumEntry);
  const std::string expected = HeaderChecksum(block.type, block.header, block.content_size);
  if (!entry.starts_with(expected)) return Damaged("its header's checksum is wrong");
  block.checksum = entry.substr(expected.size());
  return Status::OK();
}

Status VerifyContent(const std::string& expected, uint32_t checksum) {
  return expected.empty() || expected == ChecksumDigits(checksum)
             ? Status::OK()
             : Damaged("its content's checksum is wrong");
}

class Indexer {
 public:
  Indexer(arrow::io::RandomAccessFile& file, int64_t size) : file_(file), size_(size) {}

  Result<LogIndex> Run() {
    LogIndex index;
    for (int64_t at = 0; at < size_;) {
      ARROW_ASSIGN_OR_RAISE(int64_t end, FindEnd(at));
      if (end > 0) {
        ARROW_ASSIGN_OR_RAISE(index.blocks.emplace_back(),
                              At(ReadBlock(at + kPrefixSize, end), "block at byte ", at));
      } else {
        ARROW_ASSIGN_OR_RAISE(end, FindMagic(at + 1));
        index.torn.push_back({at, end - at});
      }
      at = end;
    }
    return index;
  }

 private:
  // The view lasts until the next call.
  Result<std::string_view> Read(int64_t at, int64_t size) {
    size = std::min(size, size_ - at);
    if (!window_ || at < window_at_ || at + size > window_at_ + window_->size()) {
      const int64_t ahead = std::min(std::max<int64_t>(size, 4096), size_ - at);
      ARROW_ASSIGN_OR_RAISE(window_, file_.ReadAt(at, ahead));
      window_at_ = at;
    }
    return std::string_view(*window_).substr(at - window_at_, size);
  }

  // Where the block at `at` ends, or 0 if there is no whole block there.
  Result<int64_t> FindEnd(int64_t at) {
    ARROW_ASSIGN_OR_RAISE(const std::string_view prefix, Read(at, kPrefixSize));
    ByteReader in(prefix);
    const bool marked = in.Take(kMagicSize) == kMagic;
    const auto length = in.BigEndian<int64_t>();
    if (!marked || length < 8 || length > size_ - at - kPrefixSize) return 0;
    const int64_t end = at + kPrefixSize + length;
    ARROW_ASSIGN_OR_RAISE(const std::string_view tail, Read(end - 8, 8));
    return ByteReader(tail).BigEndian<int64_t>() == length + kMagicSize ? end : 0;
  }

  Result<int64_t> FindMagic(int64_t at) {
    constexpr int64_t kStep = 4000;
    for (; at < size_; at += kStep) {
      ARROW_ASSIGN_OR_RAISE(const std::string_view bytes, Read(at, kStep + kMagicSize));
      if (const size_t found = bytes.find(kMagic); found != bytes.npos) return at + found;
    }
    return size_;
  }

  Result<LogBlock> ReadBlock(int64_t at, int64_t end) {
    const auto take = [&](int64_t size) -> Result<std::string_view> {
      if (size < 0 || size > end - at) return Status::Invalid("its header is damaged");
      at += size;
      return Read(at - size, size);
    };
    ARROW_ASSIGN_OR_RAISE(std::string_view bytes, take(12));
    ByteReader in(bytes);
    if (const auto version = in.BigEndian<int32_t>(); version != kLogVersion) {
      return Status::NotImplemented("log format version ", version, " is not supported");
    }
    LogBlock block;
    block.type = in.BigEndian<int32_t>();
    for (auto entries = in.BigEndian<int32_t>(); entries > 0; --entries) {
      ARROW_ASSIGN_OR_RAISE(bytes, take(8));
      in = ByteReader(bytes);
      const auto key = in.BigEndian<int32_t>();
      ARROW_ASSIGN_OR_RAISE(block.header[key], take(in.BigEndian<int32_t>()));
    }
    ARROW_ASSIGN_OR_RAISE(bytes, take(8));
    block.content_offset = at;
    block.content_size = ByteReader(bytes).BigEndian<int64_t>();
    if (block.content_size < 0 || block.content_size > end - at) {
      return Status::Invalid("its content's length is damaged");
    }
    ARROW_RETURN_NOT_OK(TakeChecksums(block));
    return block;
  }

  arrow::io::RandomAccessFile& file_;
  int64_t size_;
  BufferPtr window_;
  int64_t window_at_ = 0;
};

}  // namespace

Result<LogIndex> IndexLogFile(arrow::io::RandomAccessFile& file) {
  ARROW_ASSIGN_OR_RAISE(const int64_t size, file.GetSize());
  return Indexer(file, size).Run();
}

Result<BufferPtr> ReadBlockContent(arrow::io::RandomAccessFile& file, const LogBlock& block) {
  ARROW_ASSIGN_OR_RAISE(BufferPtr content, file.ReadAt(block.content_offset, block.content_size));
  if (!block.checksum.empty())
    ARROW_RETURN_NOT_OK(VerifyContent(block.checksum, Checksum(std::string_view(*content))));
  return content;
}

Result<bool> IsWholeLogFile(std::string_view content) {
  arrow::io::BufferReader file(std::make_shared<arrow::Buffer>(content));
  ARROW_ASSIGN_OR_RAISE(const LogIndex index, IndexLogFile(file));
  return index.torn.empty();
}

Result<int64_t> WriteLogBlock(arrow::io::OutputStream& out, LogBlock::Type type,
                              const LogBlock::Header& header, std::string_view content) {
  LogBlock::Header entries = header;
  if (type != LogBlock::kCommand) {
    entries[kChecksumEntry] =
        HeaderChecksum(type, header, std::ssize(content)) + ChecksumDigits(Checksum(content));
  }
  std::string fields;
  PutBigEndian<int32_t>(fields, kLogVersion);
  PutBigEndian<int32_t>(fields, type);
  PutBigEndian<int32_t>(fields, entries.size());
  for (const auto& [key, value] : entries) {
    PutBigEndian<int32_t>(fields, key);
    PutBigEndian<int32_t>(fields, value.size());
    fields.append(value);
  }
  PutBigEndian<int64_t>(fields, content.size());
  const int64_t length = fields.size() + content.size() + 4 + 8;
  std::string head(kMagic);
  PutBigEndian(head, length);
  std::string tail;
  PutBigEndian<int32_t>(tail, 0);  // No footer entries.
  PutBigEndian(tail, length + kMagicSize);
  ARROW_RETURN_NOT_OK(out.Write(head + fields));
  ARROW_RETURN_NOT_OK(out.Write(content));
  ARROW_RETURN_NOT_OK(out.Write(tail));
  return kPrefixSize + length;
}

Result<std::string> EncodeLogBlock(LogBlock::Type type, const LogBlock::Header& header,
                                   std::string_view content) {
  ARROW_ASSIGN_OR_RAISE(const auto out, arrow::io::BufferOutputStream::Create());
  ARROW_RETURN_NOT_OK(WriteLogBlock(*out, type, header, content));
  ARROW_ASSIGN_OR_RAISE(const BufferPtr block, out->Finish());
  return block->ToString();
}

std::string EncodeAvroBlock(const std::vector<std::string>& records) {
  std::string content;
  PutBigEndian<int32_t>(content, kContentVersion);
  PutBigEndian<int32_t>(content, records.size());
  for (const std::string& record : records) {
    PutBigEndian<int32_t>(content, record.size());
    content.append(record);
  }
  return content;
}

std::string EncodeAvroBlock(const AvroType& record, const arrow::RecordBatch& rows) {
  std::string content;
  PutBigEndian<int32_t>(content, kContentVersion);
  PutBigEndian<int32_t>(content, rows.num_rows());
  EncodeAvroRows(record, rows, content);
  return content;
}

Result<std::vector<std::string_view>> AvroBlockReader::Next() {
  constexpr int64_t kWindowBytes = 4 << 20;
  const auto damaged = [] { return Damaged("the data block is damaged"); };
  std::vector<std::string_view> records;
  for (int64_t wanted = kWindowBytes; records.empty() && records_left_ != 0;) {
    const int64_t size = std::min(wanted, end_ - at_);
    if (window_.size() < size) window_.resize(size);
    ARROW_ASSIGN_OR_RAISE(const int64_t got, file_.ReadAt(at_, size, window_.data()));
    const int64_t start = at_;
    ByteReader in({window_.data(), static_cast<size_t>(got)});
    if (records_left_ < 0) {
      const auto version = in.BigEndian<int32_t>();
      records_left_ = in.BigEndian<int32_t>();
      if (!in.ok() || version < 1 || version > kContentVersion || records_left_ < 0) {
        return damaged();
      }
      at_ += 8;
    }
    while (records_left_ > 0) {
      const int64_t length = in.BigEndian<int32_t>();
      if (length < 0 || 4 + length > end_ - at_ || got < size) return damaged();
      const std::string_view record = in.Take(length);
      wanted = std::max(kWindowBytes, 4 + length);
      if (!in.ok()) break;
      records.push_back(record);
      at_ += 4 + length;
      --records_left_;
    }
    if (!expected_checksum_.empty())
      checksum_ = Checksum(std::string_view(window_).substr(0, at_ - start), checksum_);
  }
  if (records_left_ == 0 && at_ != end_) return damaged();
  if (records_left_ == 0) ARROW_RETURN_NOT_OK(VerifyContent(expected_checksum_, checksum_));
  return records;
}

}  // namespace cowl
