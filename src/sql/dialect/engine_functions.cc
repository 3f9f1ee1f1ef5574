#include "sql/dialect/engine_functions.h"

#include <set>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "sql/dialect/function_table.h"

namespace cowl {
namespace {

struct FunctionIndex {
  FunctionIndex(std::span<const EngineFunction> own, std::string_view refused_names)
      : refused(absl::StrSplit(refused_names, ' ')) {
    for (const auto table : {own, SharedFunctions()}) {
      for (const EngineFunction& function : table) {
        for (const std::string_view name : absl::StrSplit(function.names, '|'))
          forms[name].push_back(&function);
      }
    }
  }

  absl::flat_hash_map<std::string_view, std::vector<const EngineFunction*>> forms;
  absl::flat_hash_set<std::string_view> refused;
};

const FunctionIndex& IndexOf(Dialect dialect) {
  static const FunctionIndex flink(FlinkFunctions(), RefusedFlinkFunctions());
  static const FunctionIndex spark(SparkFunctions(), RefusedSparkFunctions());
  return dialect == Dialect::kFlink ? flink : spark;
}

// clang-format off
using enum EngineFunction::Kind;
constexpr EngineFunction kShared[] = {
    // Operators and conditions.
    {"+|_add", "xx", "=add"},
    {"-|_subtract", "xx", "=subtract"},
    {"*|_multiply", "xx", "=multiply"},
    {"/|_divide", "xx", "=divide"},
    {"%|mod", "nn", "=remainder"},
    {"_negate", "v", "-$1"},
    {"_negate", "n", "@negate($1)"},
    {"=|_equal", "xx", "=compare"},
    {"<>", "xx", "=compare"},
    {"<", "xx", "=compare"},
    {">", "xx", "=compare"},
    {"<=|_at_most", "xx", "=compare"},
    {">=|_at_least", "xx", "=compare"},
    {"<=>|_same", "xx", "=compare"},
    {"_between", "xxx", "#_at_least($1, $2) AND #_at_most($1, $3)"},
    {"_between_symmetric", "xxx", "#_between($1, $2, $3) OR #_between($1, $3, $2)"},
    {"_in", "ccc*", "$1 IN ($2*)"},
    {"_case", "xxx*", "=case"},
    {"_case_of", "xxxx*", "=case"},
    {"if", "zcc", "CASE WHEN $1 THEN $2 ELSE $3 END"},
    {"coalesce", "cc*", "coalesce($*)"},
    {"ifnull|nvl", "cc", "coalesce($1, $2)"},
    {"nullif", "xx", "CASE WHEN #_equal($1, $2) THEN NULL ELSE $1 END"},
    {"_cast|_try_cast|_store", "xx", "=cast"},
    {"_literal", "Sx", "=literal"},
    {"_text", "s", "$1"},
    {"_number", "n", "$1"},
    {"_double", "d", "$1"},
    {"_boolean", "z", "$1"},
    {"_wall", "W", "$1"},
    {"_common", "cc", "$1"},
    {"_as_type_of", "xx", "=cast"},

    // Numbers.
    {"abs", "n", "@abs($1)"},
    {"sin|cos|tan|asin|acos|atan|sinh|cosh|tanh|exp|sqrt|degrees|radians", "d", "@$0($1)"},
    {"cot", "d", "1 / @tan($1)"},
    {"pi", "", "pi()"},
    {"e", "", "exp(1::DOUBLE)"},
    {"power|pow", "dd", "@pow($1, $2)"},
    {"round", "n", "#round($1, 0)"},
    {"round", "ni", "=round"},
    {"bin", "l", "@bin($1)"},
    {"uuid", "", "uuid()::VARCHAR"},

    // Text.
    {"char_length|character_length", "b", "octet_length($1)::INT"},
    {"char_length|character_length", "s", "length($1)::INT"},
    {"upper|lower", "s", "@$0($1)"},
    {"ltrim|rtrim|trim", "s", "$0($1, ' ')"},
    {"_trim_both", "ss", "trim($2, $1)"},
    {"_trim_leading", "ss", "ltrim($2, $1)"},
    {"_trim_trailing", "ss", "rtrim($2, $1)"},
    {"repeat", "si", "@repeat($1, $2)"},
    {"chr", "l", "CASE WHEN $1 < 0 THEN '' ELSE chr(($1 % 256)::INT) END"},
    {"reverse", "s", "@reverse($1)"},
    {"regexp|rlike", "ss", "@regexp_find($1, $2)"},
    {"_like", "sss", "like_escape($1, $2, $3)"},
    {"md5|sha1", "B", "$0($1)"},
    {"sha2", "Bi", "@sha2($1, $2)"},
    {"parse_url", "ss", "@parse_url($*)"},
    {"parse_url", "sss", "@parse_url($*)"},

    // Times.
    {"current_date", "", "#_wall(now())::DATE"},
    {"unix_timestamp", "", "@floor_divide(epoch_us(now()), 1000000)"},
    {"from_unixtime", "l", "#from_unixtime($1, 'yyyy-MM-dd HH:mm:ss')"},
    {"_timestampdiff", "SWW", "@units_between($*)"},

    // Arrays, maps and structs.
    {"array", "c*", "list_value($*)"},
    {"map", "x*", "=map"},
    {"[]", "mx", "map_extract_value($1, #_as_type_of($2, map_keys($1)[1]))"},
    {"[]", "rS", "struct_extract($1, $2)"},
    {"map_keys|map_values|map_entries", "m", "$0($1)"},
    {"map_from_arrays", "aa", "map($1, $2)"},
    {"array_append", "Ae", "CASE WHEN $1 IS NOT NULL THEN list_concat($1, [$2]) END"},
    {"array_prepend", "Ae", "CASE WHEN $1 IS NOT NULL THEN list_concat([$2], $1) END"},
    {"array_distinct", "a", "@distinct($1)"},
    {"array_union", "AA", "@distinct($1 || $2)"},
    {"array_except", "AA", "@except(@distinct($1), $2)"},
    {"array_intersect", "AA", "@intersect(@distinct($1), $2)"},
    {"array_max", "a", "list_aggregate($1, 'max')"},
    {"array_min", "a", "list_aggregate($1, 'min')"},
    {"array_position", "Ae", "CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN coalesce(list_position($1, $2), 0) END"},
    {"array_join", "as", "@join(list_transform($1, lambda x: #_text(x)), $2)"},
    {"array_join", "ass", "CASE WHEN $3 IS NOT NULL THEN @join(list_transform($1, lambda x: coalesce(#_text(x), $3)), $2) END"},
    {"_concat_arrays", "AA*", "=concat"},
    {"_without_nulls", "a", "list_filter($1, lambda x: x IS NOT NULL)"},
    {"_renamed", "aS*", "=renamed"},
    {"_or_null_row", "a", "CASE WHEN len($1) > 0 THEN $1 ELSE [NULL] END"},
    {"_only_column", "a", "=only_column"},

    // Aggregates. The value of `first` is dropped, as it is there only for its type.
    {"count", "", "{count()}", kAggregate},
    {"count", "x", "{count($1)}", kAggregate},
    {"count", "xxx*", "{count(#_unless_any_null($*))}", kAggregate},
    {"_unless_any_null", "x*", "=unless_any_null"},
    {"min|max", "x", "{$0($1)}", kAggregate},
    {"sum", "x", "#_sum({sum(#_number($1))}, {first(#_number($1))})", kAggregate},
    {"_sum", "nn", "=sum"},
    {"_average", "nln", "=average"},
    {"grouping", "x", "grouping($1)", kSyntax},
    {"grouping_id", "xx*", "grouping($*)", kSyntax},
    {"percent_rank|cume_dist", "x*", "{$0()}", kWindow},
    {"lag|lead", "x", "{$0($1)}", kWindow},
    {"lag|lead", "xx", "{$0($1, $2)}", kWindow},
    {"lag|lead", "xxx", "{$0($1, $2, #_as_type_of($3, $1))}", kWindow},
};
// clang-format on

}  // namespace

std::span<const EngineFunction> SharedFunctions() { return kShared; }

bool EngineFunction::Takes(size_t count) const {
  return signature.ends_with('*') ? count + 2 >= signature.size() : count == signature.size();
}

char EngineFunction::LetterOf(size_t argument) const {
  return signature[signature.ends_with('*') ? std::min(argument, signature.size() - 2) : argument];
}

std::span<const EngineFunction* const> FormsOf(Dialect dialect, std::string_view name) {
  const FunctionIndex& index = IndexOf(dialect);
  const auto found = index.forms.find(name);
  if (found == index.forms.end()) return {};
  return found->second;
}

bool IsRefusedFunction(Dialect dialect, std::string_view name) {
  return IndexOf(dialect).refused.contains(name);
}

std::string ArgumentCounts(std::span<const EngineFunction* const> forms) {
  std::set<size_t> counts;
  size_t any_from = SIZE_MAX;
  for (const EngineFunction* form : forms) {
    if (form->signature.ends_with('*')) {
      any_from = std::min(any_from, form->signature.size() - 2);
    } else {
      counts.insert(form->signature.size());
    }
  }
  counts.erase(counts.lower_bound(any_from), counts.end());
  if (any_from != SIZE_MAX) counts.insert(any_from);
  return absl::StrCat(absl::StrJoin(counts, " or "), any_from != SIZE_MAX ? " or more" : "");
}

std::map<std::string, std::string> ListFunctions(Dialect dialect) {
  std::map<std::string, std::string> all;
  for (const auto& [name, forms] : IndexOf(dialect).forms) {
    if (absl::ascii_isalpha(name[0])) all.emplace(name, ArgumentCounts(forms));
  }
  for (const std::string_view name : IndexOf(dialect).refused) all.emplace(name, "refused");
  return all;
}

std::string DispatcherOf(Dialect dialect) {
  return absl::StrCat(kFunctionPrefix, dialect == Dialect::kFlink ? "flink" : "spark");
}

std::string SpellBody(std::string_view body, Dialect dialect, std::string_view name) {
  std::string sql;
  for (size_t i = 0; i < body.size(); ++i) {
    if (body[i] == '#') {
      const size_t open = body.find('(', i);
      const std::string_view called = body.substr(i + 1, open - i - 1);
      absl::StrAppend(&sql, DispatcherOf(dialect), "('", called == "$0" ? name : called, "', ");
      i = open;
    } else if (body.substr(i).starts_with("$0")) {
      sql += name;
      ++i;
    } else {
      sql += body[i] == '@' ? kNativePrefix : body.substr(i, 1);
    }
  }
  return sql;
}

}  // namespace cowl
