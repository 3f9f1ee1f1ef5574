#include "cdc/foreign_key.h"

#include <algorithm>

namespace cowl {
namespace {

ChangeShape EffectOn(const ForeignKey& key, const ChangeShape& cause) {
  const ForeignKey::Action action = cause.deletes ? key.on_delete : key.on_update;
  ChangeShape effect{key.child, cause.deletes && action == ForeignKey::kCascade};
  for (size_t i = 0; i < key.columns.size() && !effect.deletes; ++i) {
    if (action == ForeignKey::kSetNull || IsAmong(key.referenced[i], cause.columns))
      effect.columns.push_back(key.columns[i]);
  }
  return effect;
}

bool HasTable(const std::vector<ChangeShape>& changes, const SourceName& table) {
  return std::ranges::count(changes, table, &ChangeShape::table) > 0;
}

}  // namespace

ChangeShape ChangeShape::Of(const RowChange& change) {
  const RowBlock& block = *change.block;
  ChangeShape shape{block.layout->source(), change.after < 0};
  for (int i = 0; !shape.deletes && i < block.layout->columns.size(); ++i) {
    if (change.Changes(i)) shape.columns.push_back(block.layout->columns[i].name);
  }
  return shape;
}

bool ChangeShape::Fires(const ForeignKey& key) const {
  if (key.parent != table) return false;
  if (deletes) return key.on_delete != ForeignKey::kNone;
  return key.on_update != ForeignKey::kNone &&
         std::ranges::any_of(key.referenced,
                             [this](const std::string& name) { return IsAmong(name, columns); });
}

std::vector<ChangeShape> ChangeShape::Consequences(const ForeignKeys& keys) const {
  std::vector<ChangeShape> found;
  for (size_t done = 0; done <= found.size(); ++done) {
    const ChangeShape cause = done == 0 ? *this : found[done - 1];
    for (const ForeignKey& key : keys) {
      if (!cause.Fires(key)) continue;
      ChangeShape effect = EffectOn(key, cause);
      if (std::ranges::count(found, effect) == 0) found.push_back(std::move(effect));
    }
  }
  return found;
}

ForeignKeys KeysThatReach(const SourceName& table, const ForeignKeys& keys) {
  ForeignKeys reaching;
  std::ranges::copy_if(keys, std::back_inserter(reaching), [&](const ForeignKey& key) {
    return key.child == table || std::ranges::any_of(std::array{true, false}, [&](bool deletes) {
             const ChangeShape cause{key.parent, deletes, key.referenced};
             return cause.Fires(key) && HasTable(EffectOn(key, cause).Consequences(keys), table);
           });
  });
  return reaching;
}

bool MayReach(const RowChange& change, const SourceName& table, const ForeignKeys& keys) {
  return HasTable(ChangeShape::Of(change).Consequences(keys), table);
}

}  // namespace cowl
