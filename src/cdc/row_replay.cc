#include "cdc/row_replay.h"

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/columns.h"
#include "base/gather.h"
#include "cowl/scan.h"
#include "format/meta_columns.h"

namespace cowl {
namespace {

using ReplayedRow = std::vector<ValueBytes>;
using Places = std::vector<int>;

ReplayedRow CellsAt(const ReplayedRow& row, const Places& places) {
  ReplayedRow cells;
  for (const int place : places) cells.push_back(row[place]);
  return cells;
}

// A position counts the rows that the pipeline has written before something; a stored row's is -1.
class Replayer {
 public:
  Replayer(const RowReplay& replay, RowPipeline& pipeline)
      : replay_(replay),
        pipeline_(pipeline),
        facts_(*pipeline.sink()->facts()),
        is_keyless_(pipeline.decoder().is_keyless()),
        corrections_(pipeline.context(), pipeline.context().working_bytes / 16) {}

  Result<RowReplay::Outcome> Run() {
    ARROW_ASSIGN_OR_RAISE(scan_, pipeline_.sink()->ScanRows());
    ChooseColumns();
    ARROW_RETURN_NOT_OK(IndexActions());
    outcome_.passed_on.resize(replay_.referenced.size());
    const WriteBatch written = pipeline_.sink()->Pending();
    ARROW_RETURN_NOT_OK(VisitWritten(written, std::bind_front(&Replayer::IndexTouches, this)));
    for (size_t search = 0; search <= links_.size() && !written.truncates; ++search)
      ARROW_RETURN_NOT_OK(FollowStored(search));
    ARROW_RETURN_NOT_OK(VisitWritten(written, std::bind_front(&Replayer::FollowWritten, this)));
    for (ParentChanges& changes : outcome_.passed_on)
      std::ranges::stable_sort(changes, {}, &ParentChange::step);
    outcome_.deletes = corrections_.Take(kDeletes);
    outcome_.upserts = corrections_.Take(kUpserts);
    outcome_.misses_rows = is_keyless_ && !touches_.empty();
    return std::move(outcome_);
  }

 private:
  enum Target { kDeletes, kUpserts };
  using Identity = std::pair<uint64_t, uint64_t>;
  using Visit = std::function<Status(Operation, const BatchPtr&, int64_t first)>;

  struct Action {
    int64_t position;
    const ParentChange* change;
  };
  struct IndexedLink {
    const RowReplay::Link* link;
    Places places;
    /// By the values that they match, and then in order.
    absl::flat_hash_map<std::string, std::vector<Action>> actions;
  };
  /// What has become of one version of a row by the end of the commit.
  struct Fate {
    bool deletes_original = false;
    bool writes = false;
  };

  // Deletes need only a few of the columns.
  void ChooseColumns() {
    bool needs_all = is_keyless_;
    std::vector<std::string> needed = facts_.key;
    needed.insert(needed.end(), facts_.locators.begin(), facts_.locators.end());
    const auto need = [&](const arrow::FieldVector& columns) {
      for (const FieldPtr& column : columns) needed.push_back(column->name());
    };
    std::ranges::for_each(replay_.referenced, need);
    for (const RowReplay::Link& link : replay_.links) {
      need(link.columns);
      for (const ParentChange& change : link.changes)
        needs_all |= !change.after.empty() || link.key->on_delete != ForeignKey::kCascade;
    }
    arrow::FieldVector columns;
    for (const FieldPtr& column : scan_->schema()->fields()) {
      if (!IsMetaColumn(column->name()) && (needs_all || IsAmong(column->name(), needed)))
        columns.push_back(column->WithNullable(true));
    }
    schema_ = arrow::schema(std::move(columns));
    for (const std::string& name :
         is_keyless_ ? pipeline_.decoder().RepeatableColumns() : facts_.key)
      identity_.push_back(FindField(schema_->fields(), name));
    for (const arrow::FieldVector& referenced : replay_.referenced)
      referenced_.push_back(PlacesOf(referenced));
    row_id_ = is_keyless_ ? FindField(schema_->fields(), facts_.key[0]) : -1;
  }

  Places PlacesOf(const arrow::FieldVector& columns) const {
    Places places;
    for (const FieldPtr& column : columns)
      places.push_back(FindField(schema_->fields(), column->name()));
    return places;
  }

  // Empty if a value is null, which matches nothing.
  template <typename ValueOf>
  Result<std::string> MatchedText(const ForeignKey& key, const ValueOf& value_of) const {
    std::string text;
    for (size_t i = 0; i < key.columns.size(); ++i) {
      ValueBytes value = value_of(i);
      if (!value) return std::string();
      if (!key.collations[i].empty())
        ARROW_RETURN_NOT_OK(replay_.sort_key(key.collations[i], *value).Value(&value));
      AppendDelimited(value, text);
    }
    return text;
  }

  Status IndexActions() {
    for (const RowReplay::Link& link : replay_.links) {
      if (link.changes.empty()) continue;
      IndexedLink& indexed = links_.emplace_back(IndexedLink{&link, PlacesOf(link.columns)});
      for (const ParentChange& change : link.changes) {
        ARROW_ASSIGN_OR_RAISE(const std::string text,
                              MatchedText(*link.key, [&](size_t i) { return change.before[i]; }));
        if (!text.empty())
          indexed.actions[text].push_back({replay_.rows_before.at(change.step), &change});
      }
    }
    return Status::OK();
  }

  Status VisitWritten(const WriteBatch& written, const Visit& visit) const {
    int64_t position = 0;
    for (const auto& [operation, pieces] : written.writes) {
      for (const Piece& piece : pieces) {
        ARROW_ASSIGN_OR_RAISE(BatchPtr rows, piece.Load());
        ARROW_ASSIGN_OR_RAISE(rows, WithColumnsOf(*rows, schema_));
        ARROW_RETURN_NOT_OK(visit(operation, rows, position));
        position += rows->num_rows();
      }
    }
    return Status::OK();
  }

  static Identity DigestOf(const std::string& text) {
    const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
    return {hash.low64, hash.high64};
  }

  Identity IdentityOf(const ReplayedRow& row) const {
    std::string text;
    for (const int place : identity_) AppendDelimited(row[place], text);
    return DigestOf(text);
  }

  Identity IdentityOf(const arrow::ArrayVector& columns, int64_t row) const {
    std::string text;
    for (const int place : identity_) AppendDelimited(*columns[place], row, text);
    return DigestOf(text);
  }

  bool IsRetraction(const arrow::ArrayVector& columns, int64_t row) const {
    return is_keyless_ && AsStrings(columns[row_id_]).GetView(row) == kRetractedRowId;
  }

  // A touch ends a version of a row: it is a later write of its key, or a keyless row's delete.
  Status IndexTouches(Operation operation, const BatchPtr& rows, int64_t first) {
    constexpr size_t kMostSoughtColumns = 2;
    const arrow::ArrayVector& columns = rows->columns();
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      if (is_keyless_ && (operation == Operation::kDelete || !IsRetraction(columns, row))) continue;
      const bool is_first = touches_.empty();
      touches_.emplace(IdentityOf(columns, row), first + row);
      if (!is_keyless_) continue;
      for (const int place : is_first ? identity_ : Places()) {
        const arrow::DataType& type = *columns[place]->type();
        if (sought_.size() < kMostSoughtColumns && columns[place]->IsValid(row) &&
            Comparable::Supports(type) && !arrow::is_floating(type.id()))
          sought_[place];
      }
      std::erase_if(sought_, [&](const auto& one) { return columns[one.first]->IsNull(row); });
      for (auto& [place, values] : sought_) values.push_back(BytesOfValue(*columns[place], row));
    }
    if (std::ssize(touches_) <= 4 * MostParentChanges(pipeline_.context())) return Status::OK();
    return Status::CapacityError("too many rows have changed at once");
  }

  Result<const std::vector<Action>*> ActionsOn(const IndexedLink& link,
                                               const auto& value_at) const {
    ARROW_ASSIGN_OR_RAISE(const std::string text, MatchedText(*link.link->key, [&](size_t i) {
                            return value_at(link.places[i]);
                          }));
    const auto found = link.actions.find(text);
    return found == link.actions.end() ? nullptr : &found->second;
  }

  // The searches are one for each link, and a last for a keyless table's deletes. Returns the first
  // that finds the row.
  Result<std::optional<size_t>> FirstSearchFor(const arrow::ArrayVector& columns,
                                               int64_t row) const {
    for (size_t i = 0; i < links_.size(); ++i) {
      ARROW_ASSIGN_OR_RAISE(const auto* actions, ActionsOn(links_[i], [&](int place) {
                              return BytesOfValue(*columns[place], row);
                            }));
      if (actions != nullptr) return i;
    }
    const bool is_deleted =
        is_keyless_ && FindTouch(IdentityOf(columns, row), 0, INT64_MAX) != touches_.end();
    return is_deleted ? std::optional(links_.size()) : std::nullopt;
  }

  Result<std::vector<Filter>> FiltersOf(size_t search) const {
    std::map<int, std::vector<ValueBytes>> values;
    if (search == links_.size()) values = sought_;
    for (size_t i = 0; search < links_.size() && i < links_[search].places.size(); ++i) {
      const RowReplay::Link& link = *links_[search].link;
      if (!link.key->collations[i].empty()) continue;
      for (const ParentChange& change : link.changes)
        values[links_[search].places[i]].push_back(change.before[i]);
    }
    std::vector<Filter> filters;
    for (const auto& [place, wanted] : values) {
      const arrow::Field& column = *schema_->field(place);
      ARROW_ASSIGN_OR_RAISE(ArrayPtr array, ArrayOfBytes(wanted, column.type()));
      filters.push_back({column.name(), Filter::kIn, std::move(array)});
    }
    return filters;
  }

  Status FollowStored(size_t search) {
    if (search == links_.size() && (!is_keyless_ || touches_.empty())) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(std::vector<Filter> filters, FiltersOf(search));
    ARROW_ASSIGN_OR_RAISE(const auto reader, scan_->Read({.columns = schema_->field_names(),
                                                          .filters = std::move(filters)}));
    for (const auto& next : *reader) {
      ARROW_ASSIGN_OR_RAISE(BatchPtr rows, next);
      ARROW_ASSIGN_OR_RAISE(rows, WithColumnsOf(*rows, schema_));
      ARROW_RETURN_NOT_OK(FollowAll(rows, search, std::nullopt));
    }
    return Status::OK();
  }

  Status FollowWritten(Operation operation, const BatchPtr& rows, int64_t first) {
    return operation == Operation::kDelete ? Status::OK() : FollowAll(rows, std::nullopt, first);
  }

  // Stored rows come from one `search`, and written ones have positions from `first` on.
  Status FollowAll(const BatchPtr& rows, std::optional<size_t> search,
                   std::optional<int64_t> first) {
    const arrow::ArrayVector& columns = rows->columns();
    RowRuns deleted;
    RowRuns changed;
    std::map<int, std::vector<ValueBytes>> new_values;
    for (int32_t row = 0; row < rows->num_rows(); ++row) {
      if (first && IsRetraction(columns, row)) continue;
      ARROW_ASSIGN_OR_RAISE(const auto found_by, FirstSearchFor(columns, row));
      if (!found_by || (search && found_by != search)) continue;
      ReplayedRow cells;
      for (const ArrayPtr& column : columns) cells.push_back(BytesOfValue(*column, row));
      ARROW_ASSIGN_OR_RAISE(const Fate fate, Follow(cells, first ? *first + row : -1));
      if (fate.deletes_original) AddRow(deleted, 0, row);
      if (!fate.writes) continue;
      AddRow(changed, 0, row);
      std::set<int> places;
      for (const IndexedLink& link : links_) places.insert(link.places.begin(), link.places.end());
      for (const int place : places) new_values[place].push_back(std::move(cells[place]));
    }
    ARROW_RETURN_NOT_OK(Correct(rows, deleted, {}, kDeletes));
    return Correct(rows, changed, new_values, kUpserts);
  }

  Status Correct(const BatchPtr& rows, const RowRuns& runs,
                 const std::map<int, std::vector<ValueBytes>>& new_values, Target target) {
    if (runs.empty()) return Status::OK();
    ARROW_ASSIGN_OR_RAISE(BatchPtr chosen, Gather(rows, runs));
    for (const auto& [place, values] : new_values) {
      const FieldPtr& field = schema_->field(place);
      ARROW_ASSIGN_OR_RAISE(const ArrayPtr column, ArrayOfBytes(values, field->type()));
      ARROW_ASSIGN_OR_RAISE(chosen, chosen->SetColumn(place, field, column));
    }
    return corrections_.Add(chosen, target);
  }

  absl::btree_set<std::pair<Identity, int64_t>>::const_iterator FindTouch(const Identity& identity,
                                                                          int64_t from,
                                                                          int64_t until) const {
    const auto found = touches_.lower_bound({identity, from});
    const bool fits = found != touches_.end() && found->first == identity && found->second < until;
    return fits ? found : touches_.end();
  }

  // The actions of the next step that matches the row, by link.
  Result<std::map<const IndexedLink*, Action>> NextActions(const ReplayedRow& row, int64_t born,
                                                           int64_t last_step) const {
    std::map<const IndexedLink*, Action> next;
    for (const IndexedLink& link : links_) {
      ARROW_ASSIGN_OR_RAISE(const auto* actions,
                            ActionsOn(link, [&](int place) { return row[place]; }));
      if (actions == nullptr) continue;
      const auto action = std::ranges::partition_point(*actions, [&](const Action& one) {
        return one.change->step <= last_step || one.position <= born;
      });
      if (action == actions->end()) continue;
      const int64_t earliest = next.empty() ? INT64_MAX : next.begin()->second.change->step;
      if (action->change->step < earliest) next.clear();
      if (action->change->step <= earliest) next.emplace(&link, *action);
    }
    return next;
  }

  // Returns whether the row is still there.
  static bool Apply(const IndexedLink& link, const ParentChange& change, ReplayedRow& row) {
    const ForeignKey& key = *link.link->key;
    const bool sets_null =
        (change.after.empty() ? key.on_delete : key.on_update) == ForeignKey::kSetNull;
    if (change.after.empty() && !sets_null) return false;
    for (size_t i = 0; i < link.places.size(); ++i) {
      if (sets_null || change.before[i] != change.after[i])
        row[link.places[i]] = sets_null ? std::nullopt : change.after[i];
    }
    return true;
  }

  Status PassOn(int64_t step, const ReplayedRow& before, const ReplayedRow* after) {
    for (size_t i = 0; i < referenced_.size(); ++i) {
      ParentChange change{step, CellsAt(before, referenced_[i])};
      if (after != nullptr) change.after = CellsAt(*after, referenced_[i]);
      if (change.before == change.after) continue;
      outcome_.passed_on[i].push_back(std::move(change));
      if (std::ssize(outcome_.passed_on[i]) > MostParentChanges(pipeline_.context()))
        return Status::CapacityError("a cascade has reached too many rows at once");
    }
    return Status::OK();
  }

  // Leaves `row` with its last values.
  Result<Fate> Follow(ReplayedRow& row, int64_t born) {
    const Identity original = IdentityOf(row);
    const bool is_replaced =
        !is_keyless_ && FindTouch(original, born + 1, INT64_MAX) != touches_.end();
    int64_t position = born + 1;
    for (int64_t step = -1;;) {
      ARROW_ASSIGN_OR_RAISE(const auto actions, NextActions(row, born, step));
      const int64_t until = actions.empty() ? INT64_MAX : actions.begin()->second.position;
      const Identity identity = IdentityOf(row);
      if (const auto touch = FindTouch(identity, position, until); touch != touches_.end()) {
        if (is_keyless_) touches_.erase(touch);
        return Fate{.deletes_original = !is_replaced};
      }
      if (actions.empty()) return Fate{identity != original && !is_replaced, step >= 0};
      const ReplayedRow before = row;
      bool stays = true;
      for (const auto& [link, action] : actions) stays &= Apply(*link, *action.change, row);
      step = actions.begin()->second.change->step;
      position = until;
      ARROW_RETURN_NOT_OK(PassOn(step, before, stays ? &row : nullptr));
      if (!stays) return Fate{.deletes_original = !is_replaced};
    }
  }

  const RowReplay& replay_;
  RowPipeline& pipeline_;
  const SinkFacts& facts_;
  const bool is_keyless_;
  std::shared_ptr<Scan> scan_;

  /// The columns that are read, and places among them.
  SchemaPtr schema_;
  Places identity_;
  std::vector<Places> referenced_;
  int row_id_ = -1;

  std::vector<IndexedLink> links_;
  absl::btree_set<std::pair<Identity, int64_t>> touches_;
  /// The values that a keyless table's deletes have in a few columns, which narrow the search.
  std::map<int, std::vector<ValueBytes>> sought_;

  Shuffle corrections_;
  RowReplay::Outcome outcome_;
};

}  // namespace

Result<RowReplay::Outcome> RowReplay::Run(RowPipeline& pipeline) const {
  return Replayer(*this, pipeline).Run();
}

int64_t MostParentChanges(const Context& context) {
  constexpr int64_t kBytesOfChange = 400;
  return context.working_bytes / 8 / kBytesOfChange;
}

}  // namespace cowl
