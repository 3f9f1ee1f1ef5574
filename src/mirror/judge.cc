#include "mirror/judge.h"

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

// What has happened to a table's sources since its record.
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
                   const Drift& drift, Findings& findings) {
  for (const Column& column : old.columns) {
    if (Named(now.columns, column.name) != nullptr) continue;
    findings.Note(name, "has lost `", column.name, "`");
    findings.has_lost_columns = true;
  }
  const std::vector<std::string> rewritten(drift.rewritten.begin(), drift.rewritten.end());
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
  if (drift.lost_rows) findings.Note(name, "was truncated or replaced, or has lost a partition");
  if (drift.gained_rows && !drift.lost_rows) findings.Note(name, "has values that were not logged");
  findings.has_lost_rows |= drift.lost_rows;
  findings.has_unlogged_values |= drift.gained_rows;
}

std::vector<Column> UniteColumns(const Record& record) {
  std::vector<Column> all;
  for (const SourceState& source : std::views::values(record.sources)) {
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

class Judgement {
 public:
  Judgement(const Plan& plan, const Record& old, const Exam& exam)
      : plan_(plan), old_(old), exam_(exam), next_(old) {}

  Result<Verdict> Make(const Upstream& upstream) {
    next_.mirror = plan_.home.name();
    if (!exam_.sources.empty()) next_.signature = SignatureOf(plan_, exam_.table, *exam_.rule);
    ARROW_RETURN_NOT_OK(CompareSources(upstream));
    const bool is_new = old_.signature.empty();
    const bool is_lenient = plan_.schema_change == SchemaChange::kLenient;
    if (exam_.resyncs && exam_.sources.empty())
      return Status::Invalid("its source is gone, so it cannot be read anew");
    if (is_new || exam_.resyncs) return Rebuild(is_new ? "" : "a resync");
    if (next_.signature != old_.signature) {
      if (!is_lenient || !KeepsAnything(old_)) return Rebuild("its configuration has changed");
      return Status::Invalid(
          "its configuration has changed, and it keeps rows or columns that its ",
          "source has lost; to give those up, run `cowl mirror resync` for it");
    }
    const std::string news = Changes();
    if (plan_.schema_change == SchemaChange::kException && !news.empty())
      return Status::Invalid(news, "; to follow that, run with --schema-change evolve or lenient, ",
                             "or run `cowl mirror resync` for it");
    if (exam_.sources.empty()) return Verdict{next_, news.empty() ? "" : news + "; its rows stay"};
    if (is_lenient) return Keep(news);
    const bool is_retyped = !Widen(/*keeps_old_types=*/false);
    if (is_retyped || findings_.has_lost_rows || findings_.has_lost_columns ||
        findings_.has_unlogged_values || old_.sources.empty())
      return Rebuild(news.empty() ? "its sources have changed" : news);
    return Verdict{next_, news};
  }

  std::string Changes() const { return absl::StrJoin(findings_.events, "; "); }

 private:
  static bool KeepsAnything(const Record& record) {
    return record.keeps_rows || record.KeepsColumns();
  }

  Status CompareSources(const Upstream& upstream) {
    ARROW_ASSIGN_OR_RAISE(const ColumnUse use, ColumnUse::Of(*exam_.rule));
    for (const auto& [name, described] : exam_.sources) {
      SourceState& now = next_.sources[name];
      now.facts = described.facts;
      now.key = described.layout->key;
      now.columns = ColumnsOf(plan_, exam_.table, use, *described.layout, now.key);
      Drift drift = std::exchange(now.drift, {});
      const auto old = old_.sources.find(name);
      if (next_.signature == old_.signature)
        ARROW_RETURN_NOT_OK(CheckStaysHidden(
            plan_, *exam_.rule, name,
            old == old_.sources.end() ? old_.columns : old->second.columns, now.columns));
      if (old == old_.sources.end() || old->second.place.is_null()) continue;
      drift.Add(upstream.Compare(old->second.facts, now.facts));
      if (!drift.missed.empty() && !exam_.resyncs)
        return LostPosition(Dotted(name), ": ", drift.missed);
      CompareSource(name, old->second, now, drift, findings_);
      // A bound means nothing by another key.
      if (now.key != old->second.key) now.cursor.clear();
    }
    std::erase_if(next_.sources, [this](const auto& source) {
      if (exam_.sources.contains(source.first) || (!exam_.is_caught_up && source.second.is_loaded))
        return false;
      findings_.Note(source.first, "is gone, or has lost its key");
      findings_.has_lost_rows = true;
      return true;
    });
    return Status::OK();
  }

  // Gives the record the sources' columns. False if one of them cannot be changed in place.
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

  Verdict Rebuild(const std::string& why) {
    std::erase_if(next_.sources,
                  [this](const auto& one) { return !exam_.sources.contains(one.first); });
    Reload();
    next_.columns = UniteColumns(next_);
    next_.keeps_rows = false;
    next_.rows = 0;
    next_.rebuilds = !old_.signature.empty();
    return {next_, why.empty() ? "" : why + ", so it is read anew"};
  }

  void Reload() {
    for (const SourceName& name : std::views::keys(exam_.sources)) {
      SourceState& source = next_.sources[name];
      source.place = nullptr;
      source.is_loaded = false;
      source.cursor.clear();
    }
  }

  Verdict Keep(const std::string& news) {
    next_.keeps_rows |= findings_.has_lost_rows || old_.sources.empty();
    const auto only_widens = [this](const Column& column) {
      const Column* const known = Named(old_.columns, column.name);
      return known == nullptr || column.type == "STRING" || Holds(column, *known);
    };
    const bool can_rebuild = !KeepsAnything(next_) &&
                             next_.sources.size() == exam_.sources.size() &&
                             std::ranges::all_of(UniteColumns(next_), only_widens);
    const bool fits = Widen(/*keeps_old_types=*/true);
    if (fits && !findings_.has_unlogged_values) return {next_, news};
    if (can_rebuild) return Rebuild(news.empty() ? "its sources have changed" : news);
    if (next_.KeepsColumns())
      return {next_, news + "; rows that do not change again keep their old columns and values"};
    Reload();
    return {next_, news + ", so its rows are read again"};
  }

  const Plan& plan_;
  const Record& old_;
  const Exam& exam_;
  Record next_;
  Findings findings_;
};

}  // namespace

Result<Exam> Exam::Take(const Plan& plan, Upstream& upstream, const std::string& table,
                        const std::vector<SourceName>& sources) {
  Exam exam{table};
  ARROW_ASSIGN_OR_RAISE(exam.rule, plan.RuleOf(table, sources));
  for (const SourceName& name : sources) {
    ARROW_ASSIGN_OR_RAISE(exam.sources[name], upstream.Describe(name));
  }
  return exam;
}

bool Exam::HasSameTables(const Exam& other) const {
  return std::ranges::equal(sources, other.sources, [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.facts == b.second.facts &&
           a.second.definition == b.second.definition;
  });
}

Result<Verdict> Judge(const Plan& plan, const Upstream& upstream, const Record& record,
                      const Exam& exam) {
  Judgement judgement(plan, record, exam);
  ARROW_ASSIGN_OR_RAISE(Verdict verdict, judgement.Make(upstream));
  verdict.changes = judgement.Changes();
  return verdict;
}

std::vector<Column> ColumnsOf(const Plan& plan, const std::string& table, const ColumnUse& use,
                              const RowLayout& layout, const std::vector<std::string>& key) {
  std::vector<Column> columns;
  for (const SourceColumn& column : layout.columns) {
    if (column.is_generated || (!use.Reads(column.name) && !IsAmong(column.name, key))) continue;
    columns.push_back(
        {column.name, plan.IsText(table, column.name) ? "STRING" : SuggestType(*column.type)});
  }
  return columns;
}

bool HoldsAll(const Record& record, const std::vector<Column>& columns) {
  return std::ranges::all_of(columns, [&](const Column& column) {
    const Column* const known = Named(record.columns, column.name);
    return known != nullptr && TypeForBoth(*known, column) == known->type;
  });
}

std::string SignatureOf(const Plan& plan, const std::string& table, const Rule& rule) {
  std::set<std::string> text;
  for (const std::string& column : plan.checkpoint.settings.text_columns) {
    if (absl::StartsWithIgnoreCase(column, table + ".")) text.insert(absl::AsciiStrToLower(column));
  }
  const bool computes = !rule.projection.empty() || !rule.filter.empty();
  const std::string all =
      ToText(Json::array({rule.projection, rule.filter, rule.key, rule.partition, text,
                          computes ? plan.pipeline.zone : ""}));
  return std::to_string(crc32_z(0, reinterpret_cast<const Bytef*>(all.data()), all.size()));
}

}  // namespace cowl::mirror
