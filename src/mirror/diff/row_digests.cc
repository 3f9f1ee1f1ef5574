#include "mirror/diff/row_digests.h"

#include <arrow/api.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bytes.h"
#include "base/columns.h"
#include "format/avro_encoder.h"
#include "write/conversion.h"

namespace cowl::mirror {

Result<std::unique_ptr<RowDigests>> RowDigests::Make(Context& context, arrow::FieldVector columns,
                                                     int64_t lake_rows) {
  constexpr int64_t kBytesOfEntry = 200;
  const int64_t parts = 1 + lake_rows * kBytesOfEntry / (context.working_bytes / 3);
  std::unique_ptr<RowDigests> self(new RowDigests(context, static_cast<int32_t>(parts)));
  for (FieldPtr& column : columns) column = column->WithNullable(true);
  self->schema_ = arrow::schema(std::move(columns));
  ARROW_ASSIGN_OR_RAISE(const std::string avro, ArrowToAvro(*self->schema_, "row", ""));
  ARROW_ASSIGN_OR_RAISE(self->record_, ParseAvroSchema(avro));
  return self;
}

Status RowDigests::Add(Side side, const ArrayPtr& keys, const arrow::RecordBatch& rows) {
  static const SchemaPtr schema =
      arrow::schema({arrow::field("key", arrow::utf8()), arrow::field("hash", arrow::uint64())});
  arrow::ArrayVector columns;
  for (const FieldPtr& column : schema_->fields()) {
    const ArrayPtr& values = rows.column(FindField(rows.schema()->fields(), column->name()));
    ARROW_ASSIGN_OR_RAISE(columns.emplace_back(), Convert(values, *column));
  }
  std::string encoded;
  EncodeAvroRows(*record_, *arrow::RecordBatch::Make(schema_, rows.num_rows(), columns), encoded);
  ByteReader in(encoded);
  TextColumn own_keys;  // Or they would hold on to all of the rows.
  std::vector<uint64_t> hashes;
  std::vector<int32_t> targets;
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    const std::string_view bytes = in.Take(in.BigEndian<uint32_t>());
    const std::string_view key = AsStrings(keys).GetView(row);
    own_keys.Add(key);
    hashes.push_back(XXH3_64bits(bytes.data(), bytes.size()));
    targets.push_back(static_cast<int32_t>(XXH3_64bits(key.data(), key.size()) % parts_) * 2 +
                      side);
  }
  return digests_.Add(arrow::RecordBatch::Make(schema, rows.num_rows(),
                                               {own_keys.Finish(), ToArray(std::move(hashes))}),
                      targets);
}

Status RowDigests::ComparePart(int32_t part, size_t most, Differences& found) {
  struct Stored {
    uint64_t hash;
    bool is_matched = false;
  };
  absl::flat_hash_map<std::string, Stored> lake;
  for (const Side side : {kLake, kSource}) {
    for (const Piece& piece : digests_.Take(part * 2 + side)) {
      ARROW_ASSIGN_OR_RAISE(const BatchPtr rows, piece.Load());
      const ArrayPtr keys = rows->column(0);
      const auto* hashes = rows->column_data(1)->GetValues<uint64_t>(1);
      for (int64_t row = 0; row < rows->num_rows(); ++row) {
        const std::string_view key = AsStrings(keys).GetView(row);
        const auto [entry, is_new] = lake.try_emplace(key, Stored{hashes[row]});
        if (side == kLake) {
          if (!is_new) found[key] = Difference::kDuplicate;
        } else if (std::exchange(entry->second.is_matched, true)) {
          found[key] = Difference::kShared;
        } else if (is_new || entry->second.hash != hashes[row]) {
          found.try_emplace(key, is_new ? Difference::kMissing : Difference::kAltered);
        }
      }
      if (found.size() > most) return Status::OK();
    }
  }
  for (const auto& [key, stored] : lake) {
    if (!stored.is_matched) found.try_emplace(key, Difference::kExtra);
  }
  return Status::OK();
}

Result<Differences> RowDigests::Compare(size_t most) {
  Differences found;
  for (int32_t part = 0; part < parts_; ++part) {
    ARROW_RETURN_NOT_OK(ComparePart(part, most, found));
    if (found.size() > most) return Status::CapacityError("over ", most, " keys differ");
  }
  return found;
}

}  // namespace cowl::mirror
