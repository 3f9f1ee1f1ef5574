#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace cowl {

/// Hadoop's MurmurHash2, whose last bytes are taken in reverse and with their signs.
int32_t HudiMurmur(std::string_view key, int32_t seed);

/// A base file's filter, in either of Hudi's two forms.
class BloomFilter {
 public:
  static Result<BloomFilter> Parse(std::string_view base64, bool dynamic);
  bool MayContain(std::string_view key) const;

 private:
  struct Row {
    int32_t hashes;
    int32_t bits;
    size_t offset;
  };
  std::string bytes_;
  std::vector<Row> rows_;
};

/// Builds a SIMPLE filter whose size need not be known until the last key.
class BloomFilterBuilder {
 public:
  /// The costly part, which needs no builder and so can run on any thread.
  static void Hash(const arrow::StringArray& keys, std::vector<uint32_t>& hashes);

  void Add(const std::vector<uint32_t>& hashes);
  /// In base64.
  std::string Finish();

 private:
  void Fill(size_t bytes);

  int64_t keys_ = 0;
  std::vector<uint32_t> waiting_;
  std::string bits_;
};

}  // namespace cowl
