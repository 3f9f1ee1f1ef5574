#include "mirror/schema_change.h"

#include <zlib.h>

#include <ranges>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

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

// What has happened to a table's sources since its checkpoint.
struct Findings {
  void Note(const SourceName& source, const auto&... words) {
    events.push_back(absl::StrCat(Dotted(source), " ", words...));
  }

  std::vector<std::string> events;
  /// The lake has rows or values that the sources have not, or the other way round.
  bool has_lost_rows = false;
  bool has_lost_columns = false;
  bool has_unlogged_values = false;
};

void CompareSource(const SourceName& name, const SourceState& old, const SourceState& now,
                   const UnloggedChange& unlogged, Findings& findings) {
  for (const Column& column : old.columns) {
    if (Named(now.columns, column.name) != nullptr) continue;
    findings.Note(name, "has lost `", column.name, "`");
    findings.has_lost_columns = true;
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
                      const TableCheckpoint& old, const SourceSchemas& schemas)
      : mirror_(mirror), table_(table), rule_(rule), old_(old), schemas_(schemas), next_(old) {}

  Result<SchemaChangePlan> Make(const Database& database) {
    next_.mirror = mirror_.state_dir.name();
    if (!schemas_.sources.empty()) next_.signature = SignatureOf(mirror_, table_, rule_);
    ARROW_RETURN_NOT_OK(CompareSources(database));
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
    if (is_lenient) return Keep(news);
    const bool is_retyped = !Widen(/*keeps_old_types=*/false);
    if (is_retyped || findings_.has_lost_rows || findings_.has_lost_columns ||
        findings_.has_unlogged_values || old_.sources.empty())
      return Rebuild(news.empty() ? "its sources have changed" : news);
    return SchemaChangePlan{next_, news};
  }

  std::string Changes() const { return absl::StrJoin(findings_.events, "; "); }

 private:
  static bool KeepsAnything(const TableCheckpoint& checkpoint) {
    return checkpoint.keeps_rows || checkpoint.KeepsColumns();
  }

  Status CompareSources(const Database& database) {
    ARROW_ASSIGN_OR_RAISE(const ColumnUse use, ColumnUse::Of(rule_));
    for (const auto& [name, described] : schemas_.sources) {
      SourceState& now = next_.sources[name];
      now.fingerprint = described.fingerprint;
      now.key = described.layout->key;
      for (const SourceColumn& column : described.layout->columns) {
        if (!column.is_generated) continue;
        mirror_.context().Notice(absl::StrCat("`", column.name, "` of ", Dotted(name),
                                              " is generated, so the log does not have it, and it "
                                              "is left out; a transform can compute it"));
      }
      now.columns = ColumnsOf(mirror_, table_, use, *described.layout, now.key);
      UnloggedChange unlogged = std::exchange(now.unlogged, {});
      const auto old = old_.sources.find(name);
      if (next_.signature == old_.signature)
        ARROW_RETURN_NOT_OK(CheckStaysHidden(
            mirror_, rule_, name, old == old_.sources.end() ? old_.columns : old->second.columns,
            now.columns));
      if (old == old_.sources.end() || !old->second.position) continue;
      const UnloggedChange in_catalog = database.Compare(old->second.fingerprint, now.fingerprint);
      if (!in_catalog.missed.empty() && !schemas_.resyncs)
        return LostPosition(Dotted(name), ": ", in_catalog.missed);
      unlogged.Add(in_catalog);
      CompareSource(name, old->second, now, unlogged, findings_);
      // A bound means nothing by another key.
      if (now.key != old->second.key) now.cursor.clear();
    }
    std::erase_if(next_.sources, [this](const auto& source) {
      if (schemas_.sources.contains(source.first) ||
          (!schemas_.is_caught_up && source.second.is_loaded))
        return false;
      findings_.Note(source.first, "is gone, or has lost its key");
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
    next_.keeps_rows = false;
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

  SchemaChangePlan Keep(const std::string& news) {
    next_.keeps_rows |= findings_.has_lost_rows || old_.sources.empty();
    const auto only_widens = [this](const Column& column) {
      const Column* const known = Named(old_.columns, column.name);
      return known == nullptr || column.type == "STRING" || Holds(column, *known);
    };
    const bool can_rebuild = !KeepsAnything(next_) &&
                             next_.sources.size() == schemas_.sources.size() &&
                             std::ranges::all_of(UniteColumns(next_), only_widens);
    const bool fits = Widen(/*keeps_old_types=*/true);
    if (fits && !findings_.has_unlogged_values) return {next_, news};
    if (can_rebuild) return Rebuild(news.empty() ? "its sources have changed" : news);
    if (next_.KeepsColumns())
      return {next_, news + "; rows that do not change again keep their old columns and values"};
    Reload();
    return {next_, news + ", so its rows are read again"};
  }

  const MirrorConfig& mirror_;
  const std::string& table_;
  const Rule& rule_;
  const TableCheckpoint& old_;
  const SourceSchemas& schemas_;
  TableCheckpoint next_;
  Findings findings_;
};

}  // namespace

Result<SchemaChangePlan> PlanSchemaChange(const MirrorConfig& mirror, const Database& database,
                                          const std::string& table, const Rule& rule,
                                          const TableCheckpoint& checkpoint,
                                          const SourceSchemas& schemas) {
  SchemaChangePlanner planner(mirror, table, rule, checkpoint, schemas);
  ARROW_ASSIGN_OR_RAISE(SchemaChangePlan plan, planner.Make(database));
  plan.changes = planner.Changes();
  return plan;
}

std::vector<Column> ColumnsOf(const MirrorConfig& mirror, const std::string& table,
                              const ColumnUse& use, const RowLayout& layout,
                              const std::vector<std::string>& key) {
  std::vector<Column> columns;
  for (const SourceColumn& column : layout.columns) {
    if (column.is_generated || (!use.Reads(column.name) && !IsAmong(column.name, key))) continue;
    columns.push_back(
        {column.name, mirror.IsText(table, column.name) ? "STRING" : SuggestType(*column.type)});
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
  return std::to_string(crc32_z(0, reinterpret_cast<const Bytef*>(all.data()), all.size()));
}

}  // namespace cowl::mirror
