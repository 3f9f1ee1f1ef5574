#include "stream/state_run.h"

#include <arrow/buffer.h>
#include <arrow/util/compression.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bytes.h"
#include "base/checksum.h"

namespace cowl {
namespace {

constexpr size_t kStateBlockBytes = 8 << 10;
constexpr int64_t kStateSectionBytes = 256 << 10;
constexpr uint8_t kKindBits = 3;
constexpr uint8_t kHasStamp = 4;

arrow::util::Codec& StateCodec() {
  static const auto codec = arrow::util::Codec::Create(arrow::Compression::LZ4).ValueOrDie();
  return *codec;
}

const uint8_t* AsBytes(std::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

// A filter has a word for every five groups, and each group sets four bits of one word.
size_t FilterWord(uint64_t hash, size_t words) { return (hash >> 32) * words >> 32; }

uint64_t FilterBits(uint64_t hash) {
  uint64_t bits = 0;
  for (int shift = 0; shift < 24; shift += 6) bits |= uint64_t{1} << (hash >> shift & 63);
  return bits;
}

void PutIndexEntry(std::string& index, std::string_view key, const RunPart& part) {
  PutSized(index, key);
  for (const int64_t number : {part.offset, part.stored_bytes, part.bytes, int64_t{part.checksum}})
    PutVarint(index, number);
}

void ParseIndex(ByteReader& in, StateRun::Index& index) {
  index.clear();
  while (in.remaining() > 0) {
    auto& [key, part] = index.emplace_back();
    key = in.Take(in.Zigzag());
    for (int64_t* number : {&part.offset, &part.stored_bytes, &part.bytes})
      *number = static_cast<int64_t>(in.Varint());
    part.checksum = static_cast<uint32_t>(in.Varint());
  }
}

// `likely` is where the last key was.
size_t FindPart(const StateRun::Index& index, std::string_view key, size_t likely) {
  if (likely < index.size() && index[likely].first <= key &&
      (likely + 1 == index.size() || key < index[likely + 1].first))
    return likely;
  const auto after =
      std::ranges::upper_bound(index, key, {}, [](const auto& part) { return part.first; });
  return after == index.begin() ? 0 : after - index.begin() - 1;
}

std::string_view KeyAtStart(std::string_view bytes) {
  ByteReader in(bytes);
  return in.Take(in.Zigzag());
}

}  // namespace

uint64_t HashOfGroup(std::string_view group) { return XXH3_64bits(group.data(), group.size()); }

Result<std::shared_ptr<const StateRun>> StateRun::Open(std::string path, ReadBytes read,
                                                       const RunPart& footer) {
  auto self = std::make_shared<StateRun>();
  self->path_ = std::move(path);
  self->read_ = std::move(read);
  self->footer_ = footer;
  ARROW_ASSIGN_OR_RAISE(self->footer_bytes_, self->Read(footer));
  ByteReader in{std::string_view(*self->footer_bytes_)};
  self->last_key_ = in.Take(in.Zigzag());
  for (uint64_t tables = in.Varint(); tables > 0 && in.ok(); --tables) {
    TableSize& size = self->tables_[static_cast<int>(in.Varint())];
    size.bytes = in.Zigzag();
    size.last_stamp = in.Zigzag();
  }
  ParseIndex(in, self->sections_);
  return self;
}

int64_t StateRun::LiveBytes(const std::map<int, int64_t>& horizons) const {
  int64_t bytes = 0;
  for (const auto& [table, size] : tables_) {
    const auto horizon = horizons.find(table);
    if (horizon == horizons.end() || size.last_stamp > horizon->second) bytes += size.bytes;
  }
  return bytes;
}

Result<BufferPtr> StateRun::Read(const RunPart& part) const {
  ARROW_ASSIGN_OR_RAISE(BufferPtr stored, read_(part.offset, part.stored_bytes));
  if (!path_.empty() && Checksum(std::string_view(*stored)) != part.checksum) {
    return Status::IOError(path_, ", a part of a job's state, is damaged; put it back from a ",
                           "copy, or give cowl.resnapshot a new value to start again");
  }
  if (part.bytes == part.stored_bytes) return stored;
  ARROW_ASSIGN_OR_RAISE(BufferPtr bytes, arrow::AllocateBuffer(part.bytes));
  ARROW_RETURN_NOT_OK(
      StateCodec().Decompress(stored->size(), stored->data(), part.bytes, bytes->mutable_data()));
  return bytes;
}

Status RunCursor::EnterSection(size_t section) {
  if (section == section_) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(section_bytes_, run_->Read(run_->sections_[section].second));
  ByteReader in{std::string_view(*section_bytes_)};
  filter_ = in.Take(in.Zigzag());
  ParseIndex(in, blocks_);
  section_ = section;
  block_ = SIZE_MAX;
  return Status::OK();
}

Status RunCursor::EnterBlock(size_t block) {
  if (block == block_) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(block_bytes_, run_->Read(blocks_[block].second));
  std::memcpy(&entries_, block_bytes_->data() + block_bytes_->size() - sizeof(entries_),
              sizeof(entries_));
  block_ = block;
  return Status::OK();
}

std::string_view RunCursor::BytesFrom(uint32_t place) const {
  const std::string_view block(*block_bytes_);
  uint32_t start = 0;
  std::memcpy(&start, block.end() - sizeof(start) * (entries_ + 1 - place), sizeof(start));
  return block.substr(start);
}

void RunCursor::Parse() {
  ByteReader in(BytesFrom(place_));
  entry_ = {.key = in.Take(in.Zigzag()), .group_size = static_cast<uint32_t>(in.Varint())};
  const uint8_t flags = in.Byte();
  entry_.kind = static_cast<StateEntry::Kind>(flags & kKindBits);
  if ((flags & kHasStamp) != 0) entry_.stamp = in.Zigzag();
  if (entry_.kind == StateEntry::kPut) entry_.value = in.Take(in.Zigzag());
  if (entry_.kind != StateEntry::kCount) return;
  entry_.count = in.Zigzag();
  entry_.tally = in.Zigzag();
}

Result<bool> RunCursor::Seek(std::string_view key, std::optional<uint64_t> group_hash) {
  if (run_->sections_.empty() || key > run_->last_key_) return false;
  ARROW_RETURN_NOT_OK(EnterSection(FindPart(run_->sections_, key, section_)));
  if (group_hash) {
    uint64_t word = 0;
    const size_t place = FilterWord(*group_hash, filter_.size() / sizeof(word));
    std::memcpy(&word, filter_.data() + place * sizeof(word), sizeof(word));
    if ((~word & FilterBits(*group_hash)) != 0) return false;
  }
  ARROW_RETURN_NOT_OK(EnterBlock(FindPart(blocks_, key, block_)));
  uint32_t first = 0;
  for (uint32_t end = entries_; first < end;) {
    const uint32_t middle = (first + end) / 2;
    if (KeyAtStart(BytesFrom(middle)) < key) {
      first = middle + 1;
    } else {
      end = middle;
    }
  }
  place_ = first - 1;
  return Next();
}

Result<bool> RunCursor::Next() {
  if (++place_ == entries_) {
    const bool ends_section = block_ + 1 == blocks_.size();
    if (ends_section && section_ + 1 == run_->sections_.size()) return false;
    if (ends_section) ARROW_RETURN_NOT_OK(EnterSection(section_ + 1));
    ARROW_RETURN_NOT_OK(EnterBlock(ends_section ? 0 : block_ + 1));
    place_ = 0;
  }
  Parse();
  return true;
}

Status LocalBytes::Append(std::string_view bytes) {
  held_.append(bytes);
  return std::ssize(held_) < kStateSectionBytes ? Status::OK() : Spill();
}

Status LocalBytes::Spill() {
  if (!file_) ARROW_RETURN_NOT_OK(SpillFile::Make(context_.spill_dir).Value(&file_));
  ARROW_RETURN_NOT_OK(file_->Append(held_));
  held_.clear();
  return Status::OK();
}

Result<StateRun::ReadBytes> LocalBytes::Finish() {
  if (!file_) {
    return [all = arrow::Buffer::FromString(std::move(held_))](int64_t offset, int64_t size) {
      return arrow::SliceBufferSafe(all, offset, size);
    };
  }
  ARROW_RETURN_NOT_OK(Spill());
  return std::bind_front(&SpillFile::Read, file_);
}

Status RunWriter::Add(const StateEntry& entry) {
  if (starts_.empty()) {
    const auto differs = std::ranges::mismatch(entry.key, last_key_).in1;
    block_key_ = entry.key.substr(0, differs - entry.key.begin() + 1);
  }
  const size_t start = starts_.emplace_back(block_.size());
  PutSized(block_, entry.key);
  PutVarint(block_, entry.group_size);
  block_.push_back(
      static_cast<char>(entry.kind | (entry.stamp != StateEntry::kNever ? kHasStamp : 0)));
  if (entry.stamp != StateEntry::kNever) PutZigzag(block_, entry.stamp);
  if (entry.kind == StateEntry::kPut) PutSized(block_, entry.value);
  if (entry.kind == StateEntry::kCount) {
    PutZigzag(block_, entry.count);
    PutZigzag(block_, entry.tally);
  }
  const uint64_t hash = HashOfGroup(entry.group());
  if (group_hashes_.empty() || group_hashes_.back() != hash) group_hashes_.push_back(hash);
  StateRun::TableSize& size = tables_[entry.table()];
  size.bytes += static_cast<int64_t>(block_.size() - start);
  size.last_stamp = std::max(size.last_stamp, entry.stamp);
  if (block_.size() < kStateBlockBytes) return Status::OK();
  ARROW_RETURN_NOT_OK(EndBlock());
  return section_bytes_ < kStateSectionBytes ? Status::OK() : EndSection();
}

Result<RunPart> RunWriter::WritePart(std::string_view bytes) {
  RunPart part{.offset = offset_, .bytes = std::ssize(bytes)};
  if (compresses_) {
    compressed_.resize(StateCodec().MaxCompressedLen(part.bytes, AsBytes(bytes)));
    ARROW_ASSIGN_OR_RAISE(const int64_t size,
                          StateCodec().Compress(part.bytes, AsBytes(bytes), std::ssize(compressed_),
                                                reinterpret_cast<uint8_t*>(compressed_.data())));
    if (size < part.bytes) bytes = std::string_view(compressed_).substr(0, size);
    part.checksum = Checksum(bytes);
  }
  part.stored_bytes = std::ssize(bytes);
  offset_ += part.stored_bytes;
  ARROW_RETURN_NOT_OK(write_(bytes));
  return part;
}

Status RunWriter::EndBlock() {
  if (starts_.empty()) return Status::OK();
  last_key_ = KeyAtStart(std::string_view(block_).substr(starts_.back()));
  starts_.push_back(starts_.size());
  block_.append(reinterpret_cast<const char*>(starts_.data()), starts_.size() * sizeof(uint32_t));
  ARROW_ASSIGN_OR_RAISE(const RunPart part, WritePart(block_));
  if (section_.empty()) section_key_ = block_key_;
  PutIndexEntry(section_, block_key_, part);
  section_bytes_ += part.bytes;
  block_.clear();
  starts_.clear();
  return Status::OK();
}

Status RunWriter::EndSection() {
  if (section_.empty()) return Status::OK();
  std::vector<uint64_t> filter(1 + group_hashes_.size() / 5);
  for (const uint64_t hash : group_hashes_)
    filter[FilterWord(hash, filter.size())] |= FilterBits(hash);
  std::string bytes;
  PutSized(bytes, {reinterpret_cast<const char*>(filter.data()), filter.size() * sizeof(uint64_t)});
  ARROW_ASSIGN_OR_RAISE(const RunPart part, WritePart(bytes + section_));
  PutIndexEntry(footer_, section_key_, part);
  section_.clear();
  section_bytes_ = 0;
  group_hashes_.clear();
  return Status::OK();
}

Result<RunPart> RunWriter::Finish() {
  ARROW_RETURN_NOT_OK(EndBlock());
  ARROW_RETURN_NOT_OK(EndSection());
  std::string bytes;
  PutSized(bytes, last_key_);
  PutVarint(bytes, tables_.size());
  for (const auto& [table, size] : tables_) {
    PutVarint(bytes, table);
    PutZigzag(bytes, size.bytes);
    PutZigzag(bytes, size.last_stamp);
  }
  return WritePart(bytes + footer_);
}

}  // namespace cowl
