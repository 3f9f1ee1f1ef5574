#include "storage/remote_file.h"

#include <map>
#include <mutex>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>

#include "base/context.h"

namespace cowl {
namespace {

using arrow::io::ReadRange;

constexpr int64_t kMostHeldBytes = 16 * kMiB;
constexpr int64_t kRequestBytes = 4 * kMiB;
// Skipping less than this takes longer than reading it.
constexpr int64_t kGapBytes = 256 << 10;

int64_t EndOf(const ReadRange& range) { return range.offset + range.length; }

class RemoteFile : public arrow::io::RandomAccessFile {
 public:
  RemoteFile(int64_t size, BufferPtr tail, RangeReader read)
      : size_(size),
        tail_at_(size - tail->size()),
        tail_(std::move(tail)),
        read_(std::move(read)) {}

  Status WillNeed(const std::vector<ReadRange>& ranges) override {
    const std::lock_guard lock(mutex_);
    wanted_ = ranges;
    std::ranges::sort(wanted_, {}, &ReadRange::offset);
    std::erase_if(blocks_,
                  [&](const auto& block) { return !IsWanted(block.first, block.second.end); });
    std::vector<ReadRange> joined;
    for (const ReadRange& range : wanted_) {
      const int64_t end = std::min(EndOf(range), tail_at_);
      if (range.offset < 0 || end <= range.offset) continue;
      if (joined.empty() || range.offset > EndOf(joined.back()) + kGapBytes)
        joined.push_back({range.offset, 0});
      joined.back().length = std::max(joined.back().length, end - joined.back().offset);
    }
    int64_t room = kMostHeldBytes - HeldBytes();
    for (const ReadRange& range : joined) {
      for (int64_t at = range.offset; at < EndOf(range);) {
        const Block* block = Find(at);
        const int64_t length = std::min(kRequestBytes, EndOf(range) - at);
        if (block == nullptr && length > room) return Status::OK();
        if (block == nullptr) room -= length;
        at = (block != nullptr ? *block : Fetch(at, length, std::launch::async)).end;
      }
    }
    return Status::OK();
  }

  using RandomAccessFile::ReadAt;
  Result<int64_t> ReadAt(int64_t position, int64_t size, void* out) override {
    if (position < 0 || size < 0 || position > size_)
      return Status::Invalid("a read lies outside it");
    const std::lock_guard lock(mutex_);
    const int64_t end = position + std::min(size, size_ - position);
    for (int64_t at = position; at < end;) {
      ARROW_ASSIGN_OR_RAISE(const BufferPtr bytes, From(at, end));
      const int64_t count = std::min(bytes->size(), end - at);
      std::memcpy(static_cast<char*>(out) + (at - position), bytes->data(), count);
      at += count;
    }
    return end - position;
  }

  Result<BufferPtr> ReadAt(int64_t position, int64_t size) override {
    ARROW_ASSIGN_OR_RAISE(const BufferPtr buffer, arrow::AllocateBuffer(std::min(size, size_)));
    ARROW_ASSIGN_OR_RAISE(const int64_t count, ReadAt(position, size, buffer->mutable_data()));
    return arrow::SliceBuffer(buffer, 0, count);
  }

  Result<int64_t> Read(int64_t size, void* out) override {
    ARROW_ASSIGN_OR_RAISE(const int64_t count, ReadAt(position_, size, out));
    position_ += count;
    return count;
  }

  Result<BufferPtr> Read(int64_t size) override {
    ARROW_ASSIGN_OR_RAISE(BufferPtr bytes, ReadAt(position_, size));
    position_ += bytes->size();
    return bytes;
  }

  Status Seek(int64_t position) override {
    position_ = position;
    return Status::OK();
  }

  Status Close() override {
    closed_ = true;
    return Status::OK();
  }

  Result<int64_t> Tell() const override { return position_; }
  Result<int64_t> GetSize() override { return size_; }
  bool closed() const override { return closed_; }

 private:
  struct Block {
    int64_t offset;
    int64_t end;
    FutureBytes bytes;
    int64_t last_use;
  };

  bool IsWanted(int64_t offset, int64_t end) const {
    return std::ranges::any_of(wanted_, [&](const ReadRange& range) {
      return range.offset < end && offset < EndOf(range);
    });
  }

  int64_t HeldBytes() const {
    int64_t bytes = 0;
    for (const auto& [offset, block] : blocks_) bytes += block.end - offset;
    return bytes;
  }

  Block* Find(int64_t at) {
    const auto after = blocks_.upper_bound(at);
    if (after == blocks_.begin()) return nullptr;
    Block& block = std::prev(after)->second;
    return block.end > at ? &block : nullptr;
  }

  // It stops short of what is held already.
  Block& Fetch(int64_t at, int64_t length, std::launch policy) {
    const auto next = blocks_.upper_bound(at);
    length = std::min(length, (next == blocks_.end() ? tail_at_ : next->first) - at);
    return blocks_[at] = {at, at + length, std::async(policy, read_, at, length).share(), ++uses_};
  }

  // Ranges that are too large to hold are read in turns, so each gets an equal window.
  int64_t WindowAt(int64_t at) const {
    for (const ReadRange& range : wanted_) {
      if (at < range.offset || at >= EndOf(range)) continue;
      return std::min({EndOf(range) - at, kRequestBytes, kMostHeldBytes / std::ssize(wanted_)});
    }
    return kGapBytes;
  }

  // Some of the bytes from `at` on.
  Result<BufferPtr> From(int64_t at, int64_t end) {
    if (at >= tail_at_) return arrow::SliceBuffer(tail_, at - tail_at_);
    Block* block = Find(at);
    if (block == nullptr) {
      const int64_t length = std::min(std::max(end - at, WindowAt(at)), kMostHeldBytes / 2);
      while (HeldBytes() + length > (wanted_.empty() ? kMostHeldBytes / 2 : kMostHeldBytes)) {
        blocks_.erase(std::ranges::min_element(
            blocks_, {}, [](const auto& one) { return one.second.last_use; }));
      }
      block = &Fetch(at, length, std::launch::deferred);
    }
    block->last_use = ++uses_;
    ARROW_ASSIGN_OR_RAISE(const BufferPtr bytes, block->bytes.get());
    return arrow::SliceBuffer(bytes, at - block->offset);
  }

  const int64_t size_;
  const int64_t tail_at_;
  const BufferPtr tail_;
  const RangeReader read_;
  int64_t position_ = 0;
  bool closed_ = false;

  std::mutex mutex_;
  std::vector<ReadRange> wanted_;
  std::map<int64_t, Block> blocks_;
  int64_t uses_ = 0;
};

}  // namespace

std::shared_ptr<arrow::io::RandomAccessFile> MakeRemoteFile(int64_t size, BufferPtr tail,
                                                            RangeReader read) {
  return std::make_shared<RemoteFile>(size, std::move(tail), std::move(read));
}

}  // namespace cowl
