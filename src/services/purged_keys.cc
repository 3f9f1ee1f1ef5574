#include "services/purged_keys.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bytes.h"

namespace cowl {
namespace {

constexpr const char* kPurgedKeysFile = ".hoodie/cowl/purged-keys";

}  // namespace

Result<PurgedKeys> PurgedKeys::Read(const TableStore& store) {
  ARROW_ASSIGN_OR_RAISE(const auto bytes,
                        store.storage().ReadIfPresent(store.PathOf(kPurgedKeysFile)));
  PurgedKeys self;
  if (!bytes) return self;
  for (ByteReader in(*bytes); in.remaining() > 0 && in.ok();)
    self.hashes_.insert(in.LittleEndian<uint64_t>());
  return self;
}

Status PurgedKeys::Write(const TableStore& store) const {
  std::string bytes;
  for (const uint64_t hash : hashes_) PutLittleEndian(bytes, hash);
  return store.storage().Replace(store.PathOf(kPurgedKeysFile), bytes);
}

void PurgedKeys::Add(std::string_view key) { hashes_.insert(XXH64(key.data(), key.size(), 0)); }

bool PurgedKeys::Has(std::string_view key) const {
  return hashes_.contains(XXH64(key.data(), key.size(), 0));
}

}  // namespace cowl
