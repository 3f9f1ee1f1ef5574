#include "sql/dialect/function_table.h"

#include <set>

#include <absl/strings/str_split.h>

namespace cowl {
namespace {

// clang-format off
constexpr DialectFunction kFunctions[] = {
    // Dates and times.
    {"date_format", 2, "@format_time(@as_instant(a), b)"},
    {"from_unixtime", 1, "@format_time(@seconds(a), 'yyyy-MM-dd HH:mm:ss')"},
    {"from_unixtime", 2, "@format_time(@seconds(a), b)"},
    {"unix_timestamp", 0, "floor(epoch(now()))::BIGINT"},
    {"unix_timestamp|to_unix_timestamp", 1, "floor(epoch(@parse_time(a, 'yyyy-MM-dd HH:mm:ss')))::BIGINT"},
    {"unix_timestamp|to_unix_timestamp", 2, "floor(epoch(@parse_time(a, b)))::BIGINT"},
    {"to_timestamp", 1, "@as_wall_time(@number_as_instant(a))"},
    {"to_timestamp", 2, "@parse_time(a, b)::TIMESTAMP"},
    {"to_timestamp_ltz", 1, "@number_as_instant(a)::TIMESTAMPTZ"},
    {"to_timestamp_ltz", 2, "@parse_time(a, b)"},
    {"epoch_to_timestamp_ltz", 2, "make_timestamptz(CASE b WHEN 0 THEN @whole(a * 1000000::BIGINT) WHEN 3 THEN @whole(a * 1000::BIGINT) WHEN 6 THEN @whole(a) ELSE error('the precision must be 0, 3 or 6') END::BIGINT)"},
    {"to_date", 1, "@as_wall_time(a)::DATE"},
    {"to_date", 2, "@parse_time(a, b)::DATE"},
    {"timestamp_seconds", 1, "to_timestamp(a)"},
    {"timestamp_millis", 1, "make_timestamptz(a::BIGINT * 1000)"},
    {"timestamp_micros", 1, "make_timestamptz(a::BIGINT)"},
    {"unix_seconds", 1, "floor(epoch(a::TIMESTAMPTZ))::BIGINT"},
    {"unix_millis", 1, "epoch_ms(date_trunc('millisecond', a::TIMESTAMPTZ))"},
    {"unix_micros", 1, "epoch_us(a::TIMESTAMPTZ)"},
    {"current_timestamp|proctime|current_row_timestamp", 0, "now()"},
    {"date_add|dateadd", 2, "@as_wall_time(a)::DATE + b::INT"},
    {"date_sub", 2, "@as_wall_time(a)::DATE - b::INT"},
    {"datediff|date_diff", 2, "(@as_wall_time(a)::DATE - @as_wall_time(b)::DATE)::INT"},
    {"add_months", 2, "(@as_wall_time(a)::DATE + to_months(b::INT))::DATE"},
    {"last_day", 1, "last_day(@as_wall_time(a)::DATE)"},
    {"trunc_date", 2, "date_trunc(@unit(b), @as_wall_time(a))::DATE"},
    {"timestampadd", 3, "@as_wall_time(c) + b * ('1 ' || a)::INTERVAL"},
    {"timestampdiff", 3, "date_sub(a, @as_wall_time(b), @as_wall_time(c))"},
    {"unit", 1, "CASE lower(a) WHEN 'yyyy' THEN 'year' WHEN 'yy' THEN 'year' WHEN 'mm' THEN 'month' WHEN 'dd' THEN 'day' ELSE a END"},
    {"seconds", 1, "make_timestamptz(@whole(a)::BIGINT * 1000000)"},
    {"year", 1, "year(@as_wall_time(a))"},
    {"quarter", 1, "quarter(@as_wall_time(a))"},
    {"month", 1, "month(@as_wall_time(a))"},
    {"day|dayofmonth", 1, "day(@as_wall_time(a))"},
    {"hour", 1, "hour(@as_wall_time(a))"},
    {"minute", 1, "minute(@as_wall_time(a))"},
    {"second", 1, "second(@as_wall_time(a))"},
    {"dayofyear", 1, "dayofyear(@as_wall_time(a))"},
    {"weekofyear", 1, "weekofyear(@as_wall_time(a))"},
    {"dayofweek", 1, "dayofweek(@as_wall_time(a)) + 1"},
    {"weekday", 1, "isodow(@as_wall_time(a)) - 1"},
    {"from_utc_timestamp", 2, "timezone(b, timezone('UTC', a::TIMESTAMP))"},
    {"to_utc_timestamp", 2, "timezone('UTC', timezone(b, a::TIMESTAMP))"},
    {"convert_tz", 3, "strftime(timezone(c, timezone(b, a::TIMESTAMP)), '%Y-%m-%d %H:%M:%S')"},
    // Text.
    {"substr|substring", 2, "substr(a::VARCHAR, CASE b WHEN 0 THEN 1 ELSE b END)"},
    {"substr|substring", 3, "substr(a::VARCHAR, CASE b WHEN 0 THEN 1 ELSE b END, CASE WHEN c < 0 THEN 0 ELSE c END)"},
    {"locate", 2, "instr(b, a)"},
    {"locate", 3, "CASE WHEN c < 1 OR instr(substr(b, c), a) = 0 THEN 0 ELSE instr(substr(b, c), a) + c - 1 END"},
    {"lpad", 3, "lpad(a::VARCHAR, b::INT, c::VARCHAR)"},
    {"rpad", 3, "rpad(a::VARCHAR, b::INT, c::VARCHAR)"},
    {"split", 2, "string_split_regex(a, b)"},
    {"split_index", 3, "string_split(a, b)[CASE WHEN c >= 0 THEN c + 1 END]"},
    {"substring_index", 3, "array_to_string(CASE WHEN c >= 0 THEN string_split(a, b)[1:c] ELSE string_split(a, b)[c:] END, b)"},
    {"regexp_replace", 3, R"(regexp_replace(a, b, replace(regexp_replace(c, '(^|[^\\])\$(\d)', '\1\\\2', 'g').regexp_replace('(^|[^\\])\$(\d)', '\1\\\2', 'g'), '\$', '$'), 'g'))"},
    {"regexp_extract", 2, "regexp_extract(a, b, 1)"},
    {"regexp|regexp_like|rlike", 2, "regexp_matches(a, b)"},
    {"initcap", 1, "array_to_string(list_transform(string_split(a, ' '), lambda w: upper(w[1]) || lower(w[2:])), ' ')"},
    {"base64", 1, "to_base64(@as_bytes(a))"},
    {"unbase64", 1, "from_base64(a)"},
    {"sha2", 2, "CASE WHEN b IN (0, 256) THEN sha256(a) ELSE error('sha2 takes only 256 bits') END"},
    // Nulls and numbers.
    {"nvl", 2, "coalesce(a, b)"},
    {"nvl2", 3, "CASE WHEN a IS NOT NULL THEN b ELSE c END"},
    {"isnull", 1, "a IS NULL"},
    {"isnotnull", 1, "a IS NOT NULL"},
    {"log", 1, "ln(a)"},
    {"pmod", 2, "CASE WHEN a % b < 0 THEN (a % b + b) % b ELSE a % b END"},
    {"rand", 0, "random()"},
    // Arrays and maps.
    {"size|cardinality", 1, "len(@as_list(a))::INT"},
    {"element_at", 2, "a[b]"},
    {"array_join", 2, "array_to_string(a, b)"},
    {"sort_array", 1, "list_sort(a, 'ASC', 'NULLS FIRST')"},
    {"collect_list", 1, "coalesce(list(a) FILTER (a IS NOT NULL), [])"},
    {"collect_set", 1, "coalesce(list(DISTINCT a) FILTER (a IS NOT NULL), [])"},
    {"explode", 1, "unnest(a)"},
    // JSON.
    {"get_json_object", 2, "json_extract_string(@json(a), b)"},
    {"json_value", 2, "CASE WHEN json_type(@json(a), @path(b)) NOT IN ('OBJECT', 'ARRAY') THEN json_extract_string(@json(a), @path(b)) END"},
    {"json_query", 2, "CASE WHEN json_type(@json(a), @path(b)) IN ('OBJECT', 'ARRAY') THEN json_extract(@json(a), @path(b))::VARCHAR END"},
    {"json", 1, "CASE WHEN json_valid(a) THEN a ELSE @unreadable(a::VARCHAR, 'JSON') END"},
    {"path", 1, "regexp_replace(a, '^(lax|strict) +', '')"},
    // For files: text that a type of scale `b` takes without rounding.
    {"unrounded", 3, R"(CASE WHEN regexp_matches(a::VARCHAR, '^[^eE]*\.\d{' || b || '}\d*[1-9][^eE]*$|[eE]-') THEN error(c || ' cannot take ' || a || ' without rounding') ELSE a::VARCHAR END)"},
};
// clang-format on

}  // namespace

std::span<const DialectFunction> DialectFunctions() { return kFunctions; }

bool IsDialectFunction(std::string_view name, size_t arguments) {
  static const auto known = [] {
    std::set<std::pair<std::string_view, size_t>> all;
    for (const DialectFunction& function : kFunctions) {
      for (const std::string_view one : absl::StrSplit(function.names, '|')) {
        all.emplace(one, function.arguments);
      }
    }
    // These serve the others.
    for (const std::string_view helper : {"unit", "seconds", "json", "path"})
      all.erase({helper, 1});
    return all;
  }();
  return known.contains({name, arguments});
}

}  // namespace cowl
