#pragma once

#include <bit>
#include <span>

#include <arrow/array/data.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bytes.h"
#include "base/short_bytes.h"
#include "format/chunk_pages.h"
#include "format/decimal_bytes.h"

// How FlatColumnWriter encodes each kind of value. `Take` chooses an array's values, less those
// whose level is 0 if there are levels, and `AddIndices` or `AddPlain` then encodes them.
namespace cowl {

/// Numbers distinct strings, and holds them as a dictionary page does: each after its size.
class StringDictionary {
 public:
  uint32_t size() const { return starts_.size() - 1; }
  const std::string& page() const { return page_; }
  std::string_view operator[](uint32_t index) const {
    return {page_.data() + starts_[index] + 4, starts_[index + 1] - starts_[index] - 4};
  }

  uint32_t IndexOf(std::string_view value) {
    for (size_t at = XXH3_64bits(value.data(), value.size());; ++at) {
      const uint32_t index = slots_[at & (slots_.size() - 1)];
      if (index == kFree) return Add(value);
      if (SameBytes((*this)[index], value)) return index;
    }
  }

 private:
  static constexpr uint32_t kFree = UINT32_MAX;

  uint32_t Add(std::string_view value) {
    PutLittleEndian<uint32_t>(page_, value.size());
    starts_.push_back(page_.append(value).size());
    // Sparse while that is cheap, since each collision is a mispredicted branch.
    const bool grows = size_t{size()} * (size() < 4096 ? 8 : 2) > slots_.size();
    if (grows) slots_.assign(2 * slots_.size(), kFree);
    for (uint32_t index = grows ? 0 : size() - 1; index < size(); ++index) {
      size_t at = XXH3_64bits((*this)[index].data(), (*this)[index].size());
      while (slots_[at & (slots_.size() - 1)] != kFree) ++at;
      slots_[at & (slots_.size() - 1)] = index;
    }
    return size() - 1;
  }

  std::string page_;
  std::vector<uint32_t> starts_ = {0};
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(64, kFree);
};

/// Numbers distinct patterns of bits.
template <typename Bits>
class NumberDictionary {
 public:
  const std::vector<Bits>& values() const { return values_; }

  uint32_t IndexOf(Bits value) {
    const uint32_t* slots = slots_.data();
    const Bits* values = values_.data();
    for (size_t at = SlotOf(value);; at = (at + 1) & (SIZE_MAX >> shift_)) {
      if (slots[at] == kFree) return Add(value);
      if (values[slots[at]] == value) return slots[at];
    }
  }

 private:
  static constexpr uint32_t kFree = UINT32_MAX;

  // Fibonacci hashing spreads neighbouring numbers, such as dates, with hardly a collision.
  size_t SlotOf(Bits value) const {
    constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
    auto word = static_cast<uint64_t>(value);
    if constexpr (sizeof(Bits) > 8) word += static_cast<uint64_t>(value >> 64) * kGolden;
    return (word ^ word >> 32) * kGolden >> shift_;
  }

  uint32_t Add(Bits value) {
    values_.push_back(value);
    const auto size = static_cast<uint32_t>(values_.size());
    const bool grows = size_t{size} * (size < 4096 ? 8 : 2) > slots_.size();
    if (grows) slots_.assign(size_t{1} << (64 - --shift_), kFree);
    for (uint32_t index = grows ? 0 : size - 1; index < size; ++index) {
      size_t at = SlotOf(values_[index]);
      while (slots_[at] != kFree) at = (at + 1) & (slots_.size() - 1);
      slots_[at] = index;
    }
    return size - 1;
  }

  std::vector<Bits> values_;
  int shift_ = 58;
  std::vector<uint32_t> slots_ = std::vector<uint32_t>(64, kFree);
};

/// The least and the greatest string. Most values are ruled out by their first eight bytes.
class StringBounds {
 public:
  void Add(std::string_view value) {
    const uint64_t head = HeadOf(value);
    if (head > low_ && head < high_) return;
    if (is_empty_ || value < min_) low_ = HeadOf(min_ = value);
    if (is_empty_ || value > max_) high_ = HeadOf(max_ = value);
    is_empty_ = false;
  }

  parquet::EncodedStatistics Encode() const {
    parquet::EncodedStatistics encoded;
    if (is_empty_ || std::max(min_.size(), max_.size()) > parquet::DEFAULT_MAX_STATISTICS_SIZE)
      return encoded;
    encoded.is_min_value_exact = encoded.is_max_value_exact = true;
    return encoded.set_min(min_).set_max(max_);
  }

 private:
  static uint64_t HeadOf(std::string_view value) {
    uint64_t head = 0;
    if (value.size() >= sizeof(head)) {
      std::memcpy(&head, value.data(), sizeof(head));
      return __builtin_bswap64(head);
    }
    for (size_t i = 0; i < value.size(); ++i)
      head |= uint64_t{static_cast<uint8_t>(value[i])} << (56 - 8 * i);
    return head;
  }

  bool is_empty_ = true;
  std::string min_;
  std::string max_;
  uint64_t low_ = 0;
  uint64_t high_ = 0;
};

class FlatStrings {
 public:
  explicit FlatStrings(const parquet::ColumnDescriptor& /*column*/) {}

  /// From 1 to `most`.
  static int64_t RowsThatFit(const arrow::ArrayData& values, int64_t first, int64_t most,
                             int64_t room) {
    const int32_t* offsets = values.GetValues<int32_t>(1) + first;
    const auto fits = [&](const int32_t& end) {
      return end - offsets[0] + 4 * (&end - offsets) < room;
    };
    return std::partition_point(offsets + 1, offsets + most, fits) - offsets;
  }

  /// Returns how many values it has chosen.
  size_t Take(const arrow::ArrayData& values, int64_t first, int64_t rows, const uint32_t* levels) {
    text_ = values.GetValues<char>(2, 0);
    starts_ = values.GetValues<int32_t>(1) + first;
    ends_ = starts_ + 1;
    count_ = rows;
    taken_bytes_ = starts_[rows] - starts_[0];
    if (levels != nullptr) {
      chosen_.resize(2 * rows);
      int32_t* starts = chosen_.data();
      count_ = taken_bytes_ = 0;
      for (int64_t row = 0; row < rows; ++row) {
        starts[count_] = starts_[row];
        starts[rows + count_] = ends_[row];
        taken_bytes_ += int64_t{ends_[row] - starts_[row]} * levels[row];
        count_ += levels[row];
      }
      starts_ = starts;
      ends_ = starts + rows;
    }
    all_bytes_ += taken_bytes_;
    return count_;
  }

  void AddIndices(uint32_t* indices) {
    for (int64_t i = 0; i < count_; ++i)
      indices[i] = dictionary_.IndexOf({text_ + starts_[i], text_ + ends_[i]});
  }

  void AddPlain(std::string& page, bool has_statistics) {
    const size_t start = page.size();
    page.resize(start + 4 * count_ + taken_bytes_);
    char* to = page.data() + start;
    const char* text = text_;
    const int32_t* end = ends_;
    for (const int32_t from : std::span(starts_, count_)) {
      const uint32_t size = *end++ - from;
      std::memcpy(to, &size, 4);
      CopyBytes(to + 4, text + from, size);
      to += 4 + size;
      if (has_statistics) bounds_.Add({text + from, size});
    }
  }

  uint32_t entries() const { return dictionary_.size(); }
  size_t dictionary_bytes() const { return dictionary_.page().size(); }

  /// Its entries then count in the statistics.
  std::string FinishDictionary() {
    for (uint32_t i = 0; i < dictionary_.size(); ++i) bounds_.Add(dictionary_[i]);
    return dictionary_.page();
  }

  parquet::EncodedStatistics Bounds() const { return bounds_.Encode(); }
  std::optional<int64_t> text_bytes() const { return all_bytes_; }

 private:
  const char* text_ = nullptr;
  const int32_t* starts_ = nullptr;
  const int32_t* ends_ = nullptr;
  int64_t count_ = 0;
  int64_t taken_bytes_ = 0;
  std::vector<int32_t> chosen_;

  StringDictionary dictionary_;
  StringBounds bounds_;
  int64_t all_bytes_ = 0;
};

/// Numbers that are stored as they are held.
template <typename Physical>
class PlainNumbers {
 public:
  using Value = typename Physical::c_type;
  using Bits = std::conditional_t<sizeof(Value) == 4, uint32_t, uint64_t>;

  explicit PlainNumbers(const parquet::ColumnDescriptor& column)
      : bounds_(parquet::MakeStatistics<Physical>(&column)) {}

  void Encode(std::span<const Bits> values, std::string& page) {
    page.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    bounds_->Update(reinterpret_cast<const Value*>(values.data()), std::ssize(values), 0);
  }

  parquet::EncodedStatistics Bounds() const { return bounds_->Encode(); }

 private:
  std::shared_ptr<parquet::TypedStatistics<Physical>> bounds_;
};

class FixedDecimals {
 public:
  using Bits = __int128;

  explicit FixedDecimals(const parquet::ColumnDescriptor& column) : size_(column.type_length()) {}

  void Encode(std::span<const Bits> values, std::string& page) {
    if (values.empty()) return;
    const int size = size_;
    auto [min, max] = bounds_.value_or(std::pair(values[0], values[0]));
    page.resize(page.size() + values.size() * size);
    char* to = page.data() + page.size() - values.size() * size;
    for (const Bits value : values) {
      WriteUnscaled(value, size, std::exchange(to, to + size));
      if (value < min) min = value;
      if (value > max) max = value;
    }
    bounds_ = {min, max};
  }

  parquet::EncodedStatistics Bounds() const {
    parquet::EncodedStatistics encoded;
    if (!bounds_) return encoded;
    std::string min(size_, 0);
    std::string max(size_, 0);
    WriteUnscaled(bounds_->first, size_, min.data());
    WriteUnscaled(bounds_->second, size_, max.data());
    encoded.is_min_value_exact = encoded.is_max_value_exact = true;
    return encoded.set_min(min).set_max(max);
  }

 private:
  int size_;
  std::optional<std::pair<Bits, Bits>> bounds_;
};

/// Has the members of FlatStrings. `Stored` is one of the two classes above.
template <typename Stored>
class FlatNumbers {
 public:
  explicit FlatNumbers(const parquet::ColumnDescriptor& column) : stored_(column) {}

  int64_t RowsThatFit(const arrow::ArrayData& /*values*/, int64_t /*first*/, int64_t most,
                      int64_t room) const {
    return std::min<int64_t>(most, 1 + room / sizeof(Bits));
  }

  size_t Take(const arrow::ArrayData& values, int64_t first, int64_t rows, const uint32_t* levels) {
    const char* from = values.GetValues<char>(1, (values.offset + first) * sizeof(Bits));
    if (levels == nullptr && std::bit_cast<uintptr_t>(from) % alignof(Bits) == 0) {
      taken_ = std::span(reinterpret_cast<const Bits*>(from), rows);
      return rows;
    }
    chosen_.resize(rows);
    Bits* to = chosen_.data();
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(to, from + row * sizeof(Bits), sizeof(Bits));
      to += levels == nullptr ? 1 : levels[row];
    }
    taken_ = {chosen_.data(), to};
    return taken_.size();
  }

  void AddIndices(uint32_t* indices) {
    for (const Bits value : taken_) *indices++ = dictionary_.IndexOf(value);
  }

  void AddPlain(std::string& page, bool /*has_statistics*/) { stored_.Encode(taken_, page); }

  uint32_t entries() const { return dictionary_.values().size(); }
  size_t dictionary_bytes() const { return dictionary_.values().size() * sizeof(Bits); }

  std::string FinishDictionary() {
    std::string page;
    stored_.Encode(dictionary_.values(), page);
    return page;
  }

  parquet::EncodedStatistics Bounds() const { return stored_.Bounds(); }
  std::optional<int64_t> text_bytes() const { return std::nullopt; }

 private:
  using Bits = typename Stored::Bits;

  Stored stored_;
  std::span<const Bits> taken_;
  std::vector<Bits> chosen_;
  NumberDictionary<Bits> dictionary_;
};

}  // namespace cowl
