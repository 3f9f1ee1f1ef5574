#include "cdc/mysql/parent_watch.h"

namespace cowl::mysql {

void ParentWatch::Add(const SourceName& table, const ForeignKeys& cascades) {
  for (const ForeignKey& key : cascades) {
    children_[key.parent].insert(table);
    Triggers& triggers = triggers_[key.parent];
    triggers.has_deletes |= key.on_delete != ForeignKey::kNone;
    for (const std::string& column : key.referenced) {
      if (key.on_update != ForeignKey::kNone && !IsAmong(column, triggers.columns))
        triggers.columns.push_back(column);
    }
  }
}

void ParentWatch::Translate(const std::set<SourceName>& read, RowChanges& changes,
                            UnloggedChanges& unlogged_changes) const {
  const RowBlock* block = nullptr;
  bool is_read = false;
  bool fires_deletes = false;
  std::vector<int> referenced;
  for (RowChange& change : std::exchange(changes, {})) {
    if (block != change.block.get()) {
      block = change.block.get();
      const RowLayout& layout = *block->layout;
      const auto found = triggers_.find(layout.source());
      const bool may_fire = found != triggers_.end() && !block->skips_foreign_keys;
      is_read = read.contains(layout.source());
      fires_deletes = may_fire && found->second.has_deletes;
      referenced.clear();
      for (int i = 0; may_fire && i < layout.columns.size(); ++i) {
        if (IsAmong(layout.columns[i].name, found->second.columns)) referenced.push_back(i);
      }
    }
    if (is_read) changes.push_back(change);
    const bool fires =
        change.before >= 0 &&
        (change.after < 0
             ? fires_deletes
             : std::ranges::any_of(referenced, [&](int i) { return change.Changes(i); }));
    change.kind = RowChange::kCascade;
    if (fires) changes.push_back(change);
  }
  for (auto& [name, change] : std::exchange(unlogged_changes, {})) {
    // DDL may have changed the keys. Changes that cannot be read may have fired them.
    const UnloggedChange passed_on{.is_doubtful = !change.missed.empty() || change.changes_keys,

                                   .origin = change.origin};
    for (const SourceName& child : Has(name) ? children_.at(name) : std::set<SourceName>()) {
      if (child != name && read.contains(child)) unlogged_changes.emplace_back(child, passed_on);
    }
    if (read.contains(name)) unlogged_changes.emplace_back(name, std::move(change));
  }
}

}  // namespace cowl::mysql
