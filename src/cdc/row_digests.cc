#include "cdc/row_digests.h"

#include <arrow/api.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/columns.h"

namespace cowl {
namespace {

constexpr int kDigestSides = 3;
constexpr int64_t kBytesOfDigest = 250;

}  // namespace

Difference::Kind Difference::KindFor(bool is_keyless) const {
  if (!is_keyless && source.rows > 1) return kShared;
  if (!is_keyless && lake.rows > 1) return kDuplicate;
  if (source.rows != lake.rows) return source.rows > lake.rows ? kMissing : kExtra;
  return source.rows == 0 || source.hash == lake.hash ? kNone : kAltered;
}

RowDigests::RowDigests(Context& context, int64_t expected_rows)
    : parts_(static_cast<int32_t>(1 + expected_rows * kBytesOfDigest /
                                          std::min(context.working_bytes / 8, 32 * kMiB))),
      digests_(context, std::min(context.working_bytes / 8, 16 * kMiB)) {}

Status RowDigests::Add(Side side, const ArrayPtr& keys, std::vector<uint64_t> hashes) {
  static const SchemaPtr schema =
      arrow::schema({arrow::field("key", arrow::utf8()), arrow::field("hash", arrow::uint64())});
  TextColumn own_keys;  // The given ones may hold on to all of their rows.
  std::vector<int32_t> targets;
  for (int64_t row = 0; row < keys->length(); ++row) {
    const std::string_view key = AsStrings(keys).GetView(row);
    own_keys.Add(key);
    const auto part = static_cast<int32_t>(XXH3_64bits(key.data(), key.size()) % parts_);
    targets.push_back(part * kDigestSides + side);
  }
  hashes.resize(keys->length());
  return digests_.Add(arrow::RecordBatch::Make(schema, keys->length(),
                                               {own_keys.Finish(), ToArray(std::move(hashes))}),
                      targets);
}

Status RowDigests::Join(const Visit& visit) {
  for (int32_t part = 0; part < parts_; ++part) {
    absl::flat_hash_map<std::string, std::array<Difference::Side, kDigestSides>> joined;
    for (const Side side : {kSource, kLake, kChanged}) {
      for (const Piece& piece : digests_.Take(part * kDigestSides + side)) {
        ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, piece.Load());
        const ArrayPtr keys = rows->column(0);
        const auto* hashes = rows->column_data(1)->GetValues<uint64_t>(1);
        for (int64_t row = 0; row < rows->num_rows(); ++row) {
          Difference::Side& seen = joined[AsStrings(keys).GetView(row)][side];
          seen = {seen.rows + 1, hashes[row]};
        }
      }
    }
    for (const auto& [key, sides] : joined)
      ARROW_RETURN_NOT_OK(visit(key, {sides[kSource], sides[kLake]}, sides[kChanged].rows > 0));
  }
  return Status::OK();
}

}  // namespace cowl
