#include "mirror/schema_change.h"

#include <ranges>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>
#include "base/checksum.h"
#include "mirror/outgrowing.h"

namespace cowl::mirror {
namespace {

// Of a list of columns; null if it has none of that name.
template <typename Columns>
auto* Named(Columns& columns, const std::string& name) {
  const auto found = std::ranges::find_if(
      columns, [&](const Column& column) { return absl::EqualsIgnoreCase(column.name, name); });
  return found == columns.end() ? nullptr : &*found;
}

// Text holds anything, but would not be the same column.
bool Holds(const Column& wide, const Column& narrow) {
  const auto to = TypeOf(wide);
  const auto from = TypeOf(narrow);
  return wide.type == narrow.type ||
         (to.ok() && from.ok() && wide.type != "STRING" && IsInstant(**to) == IsInstant(**from) &&
          FitOf(**from, **to) == Fit::kAll);
}

std::string TypeForBoth(const Column& one, const Column& other) {
  if (Holds(one, other)) return one.type;
  return Holds(other, one) ? other.type : "STRING";
}

std::string LakeTypeOf(const MirrorConfig& mirror, const SourceColumn& column,
                       const TableCheckpoint& checkpoint) {
  const auto widened = checkpoint.widened.find(column.name);
  const bool has_grown = widened != checkpoint.widened.end();
  const bool is_open = column.type->id() == arrow::Type::DECIMAL256;
  if (has_grown && (is_open || widened->second == "STRING")) return widened->second;
  if (mirror.is_first_edition() && (is_open || column.is_money)) return "STRING";
  return is_open ? kOpenDecimalType : SuggestType(*column.type);
}

// What has happened to a table's sources since its checkpoint.
struct Findings {
  void Note(const SourceName& source, const auto&... words) {
    events.push_back(absl::StrCat(Dotted(source), " ", words...));
  }

  std::vector<std::string> events;
  /// The lake has rows or values that the sources have not, or the other way round.
  bool has_lost_rows = false;
  std::vector<std::string> lost_columns;
  /// As in UnloggedChange.
  std::map<std::string, std::string> renamed;
  bool has_unlogged_values = false;
};

void CompareSource(const SourceName& name, const SourceState& old, const SourceState& now,
                   const UnloggedChange& unlogged, Findings& findings) {
  for (const Column& column : old.columns) {
    if (Named(now.columns, column.name) != nullptr) continue;
    findings.Note(name, "has lost `", column.name, "`");
    findings.lost_columns.push_back(column.name);
  }
  const std::vector<std::string> rewritten(unlogged.rewritten.begin(), unlogged.rewritten.end());
  for (const Column& column : now.columns) {
    const Column* before = Named(old.columns, column.name);
    const bool is_rewritten = IsAmong(column.name, rewritten);
    if (before == nullptr) {
      findings.Note(name, "has gained `", column.name, "`");
    } else if (before->type != column.type) {
      findings.Note(name, "now has `", column.name, "` as ", column.type);
    } else if (is_rewritten) {
      findings.Note(name, "has had `", column.name, "` rewritten");
    }
    findings.has_unlogged_values |= is_rewritten;
  }
  if (old.key != now.key) findings.Note(name, "has another key");
  if (unlogged.lost_rows) findings.Note(name, "was truncated or replaced, or has lost a partition");
  if (unlogged.gained_rows && !unlogged.lost_rows)
    findings.Note(name, "has values that were not logged");
  findings.renamed.insert(unlogged.renamed.begin(), unlogged.renamed.end());
  findings.has_lost_rows |= unlogged.lost_rows;
  findings.has_unlogged_values |= unlogged.gained_rows;
}

std::vector<Column> UniteColumns(const TableCheckpoint& checkpoint) {
  std::vector<Column> all;
  for (const SourceState& source : std::views::values(checkpoint.sources)) {
    for (const Column& column : source.columns) {
      Column* const known = Named(all, column.name);
      if (known == nullptr) {
        all.push_back(column);
      } else {
        known->type = TypeForBoth(*known, column);
      }
    }
  }
  return all;
}

class SchemaChangePlanner {
 public:
  SchemaChangePlanner(const MirrorConfig& mirror, const std::string& table, const Rule& rule,
                      const TableCheckpoint& old, const SourceSchemas& schemas, bool has_new_key)
      : mirror_(mirror),
        table_(table),
        rule_(rule),
        old_(old),
        schemas_(schemas),
        has_new_key_(has_new_key),
        next_(old) {}

  Result<SchemaChangePlan> Make(const Database& database) {
    next_.mirror = mirror_.state_dir.name();
    if (!schemas_.sources.empty()) next_.signature = SignatureOf(mirror_, table_, rule_);
    ARROW_RETURN_NOT_OK(CompareSources(database));
    ARROW_RETURN_NOT_OK(ChooseKey());
    const bool is_new = old_.signature.empty();
    const bool is_lenient = mirror_.schema_change == SchemaChange::kLenient;
    if (schemas_.resyncs && schemas_.sources.empty())
      return Status::Invalid("its source is gone, so it cannot be read anew");
    if (is_new || schemas_.resyncs) return Rebuild(is_new ? "" : "a resync");
    if (next_.signature != old_.signature) {
      if (!is_lenient || !KeepsAnything(old_)) return Rebuild("its configuration has changed");
      return Status::Invalid(
          "its configuration has changed, and it keeps rows or columns that its ",
          "source has lost; to give those up, run `cowl mirror resync` for it");
    }
    const std::string news = Changes();
    if (mirror_.schema_change == SchemaChange::kException && !news.empty())
      return Status::Invalid(news, "; to follow that, run with --schema-change evolve or lenient, ",
                             "or run `cowl mirror resync` for it");
    if (schemas_.sources.empty())
      return SchemaChangePlan{next_, news.empty() ? "" : news + "; its rows stay"};
    if (has_new_key_ && is_lenient && KeepsAnything(old_))
      return Status::Invalid(
          "its key has changed, and it keeps rows or columns that its source has ",
          "lost; to give those up, run `cowl mirror resync` for it");
    if (has_new_key_) return Rebuild(news.empty() ? "its key has changed" : news);
    if (is_lenient && old_.retired.empty()) return Keep(news);
    const bool is_retyped = !Widen(/*keeps_old_types=*/false);
    if (is_retyped || findings_.has_lost_rows || findings_.has_unlogged_values ||
        old_.sources.empty() || !Retire())
      return Rebuild(news.empty() ? "its sources have changed" : news);
    if (next_.retired.empty() || !schemas_.is_caught_up || !findings_.lost_columns.empty())
      return SchemaChangePlan{
          .checkpoint = next_, .news = news, .is_provisional = !next_.retired.empty()};
    return Carry();
  }

  std::string Changes() const { return absl::StrJoin(findings_.events, "; "); }

 private:
  static bool KeepsAnything(const TableCheckpoint& checkpoint) {
    return checkpoint.keeps_rows || checkpoint.KeepsColumns();
  }

  void DescribeSources() {
    for (const auto& [name, described] : schemas_.sources) {
      SourceState& now = next_.sources[name];
      now.fingerprint = described.fingerprint;
      now.key = described.layout->key;
      now.cascades = described.cascades;
      now.is_heir = !mirror_.LakeNamesOf(name).contains(table_);
    }
    // An heir's columns depend on those of the table that it inherits from.
    for (const bool are_heirs : {false, true}) {
      for (const auto& [name, described] : schemas_.sources) {
        SourceState& now = next_.sources[name];
        if (now.is_heir == are_heirs)
          now.columns = ColumnsOf(mirror_, table_, use_, *described.layout, next_);
      }
    }
  }

  Status CompareWithOld(const Database& database, const SourceName& name, const SourceState& old,
                        UnloggedChange unlogged) {
    SourceState& now = next_.sources.at(name);
    const UnloggedChange in_catalog = database.Compare(old.fingerprint, now.fingerprint);
    if (!in_catalog.missed.empty() && !schemas_.resyncs)
      return LostPosition(Dotted(name), ": ", in_catalog.missed);
    unlogged.Add(in_catalog);
    // The log has not been read for such a column.
    for (const SourceColumn& column : schemas_.sources.at(name).layout->columns) {
      if ((column.is_generated || now.is_heir) && Named(old.columns, column.name) == nullptr)
        unlogged.rewritten.insert(column.name);
    }
    CompareSource(name, old, now, unlogged, findings_);
    if (old.cascades != now.cascades)
      next_.doubt = "the foreign keys that cascade to it have changed";
    if (unlogged.is_doubtful) next_.doubt = Dotted(name) + " was altered";
    // A bound means nothing by another key.
    if (now.key != old.key) now.cursor.clear();
    return Status::OK();
  }

  Status CompareSources(const Database& database) {
    ARROW_ASSIGN_OR_RAISE(use_, ColumnUse::Of(rule_));
    DescribeSources();
    for (const SourceName& name : std::views::keys(schemas_.sources)) {
      SourceState& now = next_.sources[name];
      UnloggedChange unlogged = std::exchange(now.unlogged, {});
      const auto old = old_.sources.find(name);
      if (next_.signature == old_.signature)
        ARROW_RETURN_NOT_OK(CheckStaysHidden(
            mirror_, rule_, name, old == old_.sources.end() ? old_.columns : old->second.columns,
            now.columns));
      if (old != old_.sources.end() && old->second.position)
        ARROW_RETURN_NOT_OK(CompareWithOld(database, name, old->second, std::move(unlogged)));
    }
    std::erase_if(next_.sources, [this](const auto& source) {
      if (schemas_.sources.contains(source.first) ||
          (!schemas_.is_caught_up && source.second.is_loaded))
        return false;
      findings_.Note(source.first, "is gone");
      findings_.has_lost_rows = true;
      return true;
    });
    return Status::OK();
  }

  // Gives the checkpoint the sources' columns. False if one of them cannot be changed in place.
  bool Widen(bool keeps_old_types) {
    bool fits = true;
    for (const Column& column : UniteColumns(next_)) {
      Column* const known = Named(next_.columns, column.name);
      if (known == nullptr) {
        next_.columns.push_back(column);
      } else if (known->type == "INT" && column.type == "BIGINT") {
        known->type = column.type;
      } else if (!keeps_old_types) {
        fits &= known->type == column.type;
      } else if (TypeForBoth(*known, column) != known->type) {
        *known = {known->name, TypeForBoth(*known, column), known->version + 1};
        fits = false;
      }
    }
    return fits;
  }

  SchemaChangePlan Rebuild(const std::string& why) {
    std::erase_if(next_.sources,
                  [this](const auto& one) { return !schemas_.sources.contains(one.first); });
    Reload();
    next_.columns = UniteColumns(next_);
    next_.keeps_rows = next_.lacks_rows = false;
    next_.doubt.clear();
    next_.retired.clear();
    next_.rows = 0;
    next_.rebuilds = !old_.signature.empty();
    return {next_, why.empty() ? "" : why + ", so it is read anew"};
  }

  void Reload() {
    for (const SourceName& name : std::views::keys(schemas_.sources)) {
      SourceState& source = next_.sources[name];
      source.position.reset();
      source.is_loaded = false;
      source.cursor.clear();
    }
  }

  // Notes the lost columns, and their new names. Returns false unless the table's own rows can
  // follow that.
  bool Retire() {
    for (const std::string& name : findings_.lost_columns) next_.retired[name];
    if (next_.retired.empty() && findings_.renamed.empty()) return true;
    if (next_.sources.size() > 1 || next_.is_keyless || next_.NeedsLoad()) return false;
    const RowLayout& layout = *schemas_.sources.begin()->second.layout;
    for (const auto& [from, to] : findings_.renamed) {
      if (!use_.Reads(from) && !use_.Reads(to)) continue;
      const Column* const old = Named(next_.columns, from);
      const Column* const now = Named(next_.columns, to);
      const auto source = std::ranges::find(layout.columns, to, &SourceColumn::name);
      // A value that an update leaves out could not be found under its new name.
      if (old == nullptr || now == nullptr || !next_.retired.contains(old->name) ||
          old->type != now->type || source == layout.columns.end() || source->may_be_omitted ||
          use_.Mentions(to))
        return false;
      next_.retired[old->name] = now->name;
    }
    return std::ranges::none_of(std::views::keys(next_.retired), [this](const std::string& name) {
      return use_.Mentions(name) || !next_.IsDropped({name}) || IsAmong(name, rule_.key) ||
             IsAmong(name, rule_.partition) || IsAmong(name, old_.sources.begin()->second.key);
    });
  }

  // One more plan follows it, in case the sources have changed again by then.
  SchemaChangePlan Carry() {
    next_.columns = UniteColumns(next_);
    next_.retired.clear();
    next_.rebuilds = true;
    return {.checkpoint = next_,
            .news = "it is rewritten from its own rows",
            .is_provisional = true,
            .carries_rows = true};
  }

  Status ChooseKey() {
    if (schemas_.sources.empty()) return Status::OK();
    const auto sources = std::views::values(next_.sources);
    const bool has_heirs = std::ranges::any_of(sources, &SourceState::is_heir);
    const auto has_no_common_key = [&](const SourceState& source) {
      return source.key.empty() || (has_heirs && source.key != sources.front().key);
    };
    next_.is_keyless = rule_.key.empty() && std::ranges::any_of(sources, has_no_common_key);
    const bool has_shards = next_.sources.size() > 1 && (has_heirs || !mirror_.is_first_edition());
    next_.has_shard_key =
        rule_.key.empty() && !next_.is_keyless && (old_.has_shard_key || has_shards);
    for (const auto& [name, described] : schemas_.sources) {
      if (!next_.is_keyless || !described.layout->has_bare_old_rows) continue;
      return Status::Invalid("its sources have no key in common, so its deletes need whole rows; ",
                             "ALTER TABLE ", Dotted(name), " REPLICA IDENTITY FULL");
    }
    return Status::OK();
  }

  SchemaChangePlan Keep(const std::string& news) {
    next_.keeps_rows |= findings_.has_lost_rows || old_.sources.empty();
    const auto only_widens = [this](const Column& column) {
      const Column* const known = Named(old_.columns, column.name);
      return known == nullptr || column.type == "STRING" || next_.widened.contains(column.name) ||
             Holds(column, *known);
    };
    const bool can_rebuild = !KeepsAnything(next_) &&
                             next_.sources.size() == schemas_.sources.size() &&
                             std::ranges::all_of(UniteColumns(next_), only_widens);
    const bool fits = Widen(/*keeps_old_types=*/true);
    if (fits && !findings_.has_unlogged_values && findings_.renamed.empty()) return {next_, news};
    if (can_rebuild) return Rebuild(news.empty() ? "its sources have changed" : news);
    if (next_.KeepsColumns())
      return {next_, news + "; rows that do not change again keep their old columns and values"};
    // A keyless row that is read again would be there twice.
    if (next_.is_keyless) {
      next_.doubt = news;
    } else {
      Reload();
    }
    return {next_, news + ", so its rows are read again"};
  }

  const MirrorConfig& mirror_;
  const std::string& table_;
  const Rule& rule_;
  const TableCheckpoint& old_;
  const SourceSchemas& schemas_;
  const bool has_new_key_;
  ColumnUse use_;
  TableCheckpoint next_;
  Findings findings_;
};

}  // namespace

Result<SchemaChangePlan> PlanSchemaChange(const MirrorConfig& mirror, const Database& database,
                                          const std::string& table, const Rule& rule,
                                          const TableCheckpoint& checkpoint,
                                          const SourceSchemas& schemas, bool has_new_key) {
  SchemaChangePlanner planner(mirror, table, rule, checkpoint, schemas, has_new_key);
  ARROW_ASSIGN_OR_RAISE(SchemaChangePlan plan, planner.Make(database));
  plan.changes = planner.Changes();
  return plan;
}

std::vector<Column> ColumnsOf(const MirrorConfig& mirror, const std::string& table,
                              const ColumnUse& use, const RowLayout& layout,
                              const TableCheckpoint& checkpoint) {
  const SourceState& source = checkpoint.sources.at(layout.source());
  const auto is_inherited = [&](const std::string& name) {
    return std::ranges::any_of(std::views::values(checkpoint.sources),
                               [&](const SourceState& other) {
                                 return !other.is_heir && Named(other.columns, name) != nullptr;
                               });
  };
  std::vector<Column> columns;
  for (const SourceColumn& column : layout.columns) {
    const std::string& name = column.name;
    if (name.empty() || (!use.Reads(name) && !IsAmong(name, source.key)) ||
        (source.is_heir && !is_inherited(name)))
      continue;
    columns.push_back(
        {name, mirror.IsText(table, name) ? "STRING" : LakeTypeOf(mirror, column, checkpoint)});
  }
  return columns;
}

bool HoldsAll(const TableCheckpoint& checkpoint, const std::vector<Column>& columns) {
  return std::ranges::all_of(columns, [&](const Column& column) {
    const Column* const known = Named(checkpoint.columns, column.name);
    return known != nullptr && TypeForBoth(*known, column) == known->type;
  });
}

std::string SignatureOf(const MirrorConfig& mirror, const std::string& table, const Rule& rule) {
  std::set<std::string> text;
  for (const std::string& column : mirror.checkpoint.settings.text_columns) {
    if (absl::StartsWithIgnoreCase(column, table + ".")) text.insert(absl::AsciiStrToLower(column));
  }
  const bool computes = !rule.projection.empty() || !rule.filter.empty();
  const std::string all =
      ToText(Json::array({rule.projection, rule.filter, rule.key, rule.partition, text,
                          computes ? mirror.pipeline.zone : ""}));
  return std::to_string(Checksum(all));
}

}  // namespace cowl::mirror
