#include "cdc/postgres/pgoutput.h"

namespace cowl::postgres {
namespace {

std::string TakeString(ByteReader& in) {
  std::string text;
  while (const char byte = static_cast<char>(in.Byte())) text += byte;
  return text;
}

void TakeTuple(ByteReader& in, RowBlock& block) {
  if (in.BigEndian<uint16_t>() != block.layout->columns.size()) in.Fail();
  for (size_t i = 0; i < block.layout->columns.size(); ++i) {
    const char kind = static_cast<char>(in.Byte());
    if (kind == 't') {
      block.Add(in.Take(in.BigEndian<int32_t>()));
    } else {
      if (kind != 'n' && kind != 'u') in.Fail();
      block.AddMissing(kind == 'u' ? RowBlock::kOmitted : RowBlock::kNull);
    }
  }
}

}  // namespace

void PgOutput::NoteSent(Lsn lsn) {
  if (!is_in_transaction_) position_ = std::max(position_, lsn);
}

Status PgOutput::ReadRelation(ByteReader& in, RowChanges& changes) {
  Relation relation{in.BigEndian<Oid>()};
  TakeString(in);
  TakeString(in);
  relation.has_full_identity = in.Byte() == 'f';
  for (int count = in.BigEndian<uint16_t>(); count > 0 && in.ok(); --count) {
    const bool is_identity = (in.Byte() & 1) != 0;
    relation.columns.push_back(
        {TakeString(in), in.BigEndian<Oid>(), in.BigEndian<int32_t>(), is_identity});
  }
  if (!in.ok()) return Status::OK();
  ARROW_ASSIGN_OR_RAISE(const LayoutPtr layout, hooks_.lay_out(relation));
  layouts_[relation.oid] = layout;
  if (layout)
    changes.push_back({.block = std::make_shared<RowBlock>(RowBlock{layout, origin_}),
                       .kind = RowChange::kLayout});
  return Status::OK();
}

Status PgOutput::ReadRow(char kind, ByteReader& in, RowChanges& changes) {
  const auto found = layouts_.find(in.BigEndian<Oid>());
  if (found == layouts_.end())
    return Status::IOError("a change is of a table that has not been described");
  if (!found->second) {
    in.Take(in.remaining());
    return Status::OK();
  }
  const size_t width = found->second->columns.size();
  const auto block = std::make_shared<RowBlock>(RowBlock{found->second, origin_, time_ms_});
  block->bytes.reserve(in.remaining());
  block->places.reserve(2 * width);
  RowChange change{.block = block, .is_update = kind == 'U'};
  char part = static_cast<char>(in.Byte());
  if (kind != 'I' && (part == 'K' || part == 'O')) {
    TakeTuple(in, *block);
    change.before = 0;
    part = kind == 'U' ? static_cast<char>(in.Byte()) : '\0';
  }
  if (kind != 'D') {
    TakeTuple(in, *block);
    change.after = change.before + 1;
  }
  if (part != (kind == 'D' ? '\0' : 'N') || (kind == 'D' && change.before < 0) || width == 0)
    in.Fail();
  // The old image has those of its unchanged values that are part of the identity.
  for (size_t i = 0; change.after == 1 && i < width; ++i) {
    if (block->places[width + i].size == RowBlock::kOmitted && block->places[i].size >= 0)
      block->places[width + i] = block->places[i];
  }
  if (in.ok()) changes.push_back(std::move(change));
  return Status::OK();
}

Status PgOutput::Read(std::string_view message, RowChanges& changes) {
  constexpr int64_t kYear2000Ms = 946'684'800'000;
  ByteReader in(message);
  const char kind = static_cast<char>(in.Byte());
  if (is_in_transaction_ == (kind == 'B'))
    return Status::IOError("a message is out of its place, after ", LsnText(position_));
  has_changes_ |= kind == 'I' || kind == 'U' || kind == 'D' || kind == 'T';
  if (kind == 'B') {
    const auto commit = in.BigEndian<Lsn>();
    time_ms_ = in.BigEndian<int64_t>() / 1000 + kYear2000Ms;
    in.Take(4);
    origin_ = "at " + LsnText(commit);
    if (in.ok()) NoteSent(commit);
    is_in_transaction_ = true;
  } else if (kind == 'C') {
    in.Take(9);
    const auto end = in.BigEndian<Lsn>();
    in.Take(8);
    is_in_transaction_ = has_changes_ = !in.ok();
    NoteSent(end);
  } else if (kind == 'R') {
    ARROW_RETURN_NOT_OK(At(ReadRelation(in, changes), origin_));
  } else if (kind == 'I' || kind == 'U' || kind == 'D') {
    ARROW_RETURN_NOT_OK(At(ReadRow(kind, in, changes), origin_));
  } else if (kind == 'T') {
    std::vector<Oid> oids;
    auto count = in.BigEndian<uint32_t>();
    for (in.Byte(); count > 0 && in.ok(); --count) oids.push_back(in.BigEndian<Oid>());
    if (in.ok()) hooks_.truncate(oids, origin_, changes);
  } else if (kind == 'Y' || kind == 'O' || kind == 'M') {  // A type, an origin, or a note.
    in.Take(in.remaining());
  } else {
    return Status::IOError(origin_, ": a message of type ", int{kind},
                           " is not understood; a later Cowl may read it");
  }
  return in.ok() && in.remaining() == 0 ? Status::OK()
                                        : Status::IOError(origin_, ": a message is malformed");
}

}  // namespace cowl::postgres
