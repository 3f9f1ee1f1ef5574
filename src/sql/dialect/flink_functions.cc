// Flink 1.20's functions.
#include "sql/dialect/engine_functions.h"

namespace cowl {
namespace {

// clang-format off
using enum EngineFunction::Kind;
constexpr EngineFunction kFlink[] = {
    // Conditions and casts. A time's digits of a second are not in DuckDB's types.
    {"greatest|least", "cc*", "CASE WHEN #_unless_any_null($*) IS NOT NULL THEN $0($*) END"},
    {"_cast_text", "xI", "=cast"},
    {"_fit", "sI", "@spark_substring($1, 1, $2)"},
    {"_pad", "sI", "@rpad($1, $2, ' ')"},
    {"_keep_digits", "xI", "@keep_digits($1, $2)"},

    // Numbers.
    {"atan2", "dd", "@atan2($1, $2)"},
    {"ln|log10|log2", "d", "@$0($1)"},
    {"log", "d", "@ln($1)"},
    {"log", "dd", "@ln($2) / @ln($1)"},
    {"sign", "n", "@signum($1)"},
    {"floor|ceil|ceiling", "n", "=whole"},
    {"truncate", "n", "#truncate($1, 0)"},
    {"truncate", "ni", "=round"},
    {"rand", "", "random()"},
    {"rand_integer", "i", "floor(random() * $1)::INT"},
    {"hex", "S", "hex(encode($1))"},
    {"hex", "l", "@hex($1)"},

    // Text.
    {"concat", "s*", "=concat"},
    {"concat_ws", "ss*", "concat_ws($*)"},
    {"substr|substring", "si", "@flink_substring($1, $2, 2147483647)"},
    {"substr|substring", "sii", "@flink_substring($*)"},
    {"left", "si", "CASE WHEN $1 IS NULL THEN NULL WHEN $2 <= 0 THEN '' ELSE left($1, $2) END"},
    {"right", "si", "CASE WHEN $1 IS NULL THEN NULL WHEN $2 <= 0 THEN '' ELSE right($1, $2) END"},
    {"position|locate", "ss", "@locate($1, $2, 1)"},
    {"position|locate", "ssi", "CASE WHEN $1 = '' AND $2 IS NOT NULL AND $3 IS NOT NULL THEN 1 ELSE @locate($1, $2, CASE WHEN $3 < 1 THEN 1 ELSE $3 END) END"},
    {"instr", "ss", "@locate($2, $1, 1)"},
    {"lpad|rpad", "sis", "CASE WHEN $2 >= 0 AND $3 <> '' THEN @$0($*) END"},
    {"replace", "sss", "@replace($*)"},
    {"overlay", "ssi", "@flink_overlay($*, length($2))"},
    {"overlay", "ssii", "@flink_overlay($*)"},
    {"initcap", "s", "@capitalize_words($1)"},
    {"ascii", "s", "@first_byte($1)"},
    {"split_index", "ssi", "@split_index($*)"},
    {"split", "ss", "CASE WHEN $1 = '' AND $2 = '' THEN [] ELSE string_split($1, $2 || '') END"},
    {"str_to_map", "s", "#str_to_map($1, ',', '=')"},
    {"str_to_map", "sss", "@flink_str_to_map($*, NULL::MAP(VARCHAR, VARCHAR))"},
    {"to_base64", "B", "to_base64($1)"},
    {"from_base64", "s", "@decode(@unbase64($1), 'UTF-8')"},
    {"decode", "Bs", "@decode($1, $2)"},
    {"sha224", "B", "@sha2($1, 224)"},
    {"sha256", "B", "@sha2($1, 256)"},
    {"sha384", "B", "@sha2($1, 384)"},
    {"sha512", "B", "@sha2($1, 512)"},
    {"hash_code", "S", "@abs(@hash_code($1))"},
    {"is_alpha", "x", R"(coalesce(@regexp_find(#_text($1), '\A\p{L}+\z'), false))"},
    {"is_digit", "S", R"(coalesce(@regexp_find($1, '\A\p{Nd}+\z'), false))"},
    {"is_decimal", "S", "@is_java_number($1)"},
    {"_like", "ss", "$1 LIKE $2"},
    {"_similar", "ss", "@similar($1, $2)"},
    {"regexp_extract", "ss", "#regexp_extract($1, $2, 0)"},
    {"regexp_extract", "ssi", "@regexp_group_or_null($*)"},
    {"regexp_replace", "sss", "@regexp_replace($*, false)"},

    // Times.
    {"current_timestamp|now|current_row_timestamp", "", "@keep_digits(now(), 3)"},
    {"proctime", "", "__cowl_mark('proctime', @keep_digits(now(), 3))"},
    {"current_watermark", "x", "__cowl_mark('watermark', $1)"},
    {"localtimestamp", "", "#_wall(@keep_digits(now(), 3))"},
    {"current_time|localtime", "", "#_wall(@keep_digits(now(), 0))::TIME"},
    {"hour|minute|second", "H", "$0($1)"},
    {"year|quarter|month|week|dayofyear|dayofmonth|hour|minute|second", "W", "$0($1)"},
    {"dayofweek|_extract_dow", "W", "dayofweek($1) + 1"},
    {"_extract_year", "x", "#year($1)"},
    {"_extract_quarter", "x", "#quarter($1)"},
    {"_extract_month", "x", "#month($1)"},
    {"_extract_week", "x", "#week($1)"},
    {"_extract_day", "x", "#dayofmonth($1)"},
    {"_extract_doy", "x", "#dayofyear($1)"},
    {"_extract_hour", "x", "#hour($1)"},
    {"_extract_minute", "x", "#minute($1)"},
    {"_extract_second", "x", "#second($1)"},
    {"_extract_isodow", "W", "isodow($1)"},
    {"_extract_isoyear", "W", "isoyear($1)"},
    {"_extract_epoch", "V", "@floor_divide(epoch_us($1), 1000) // 1000"},
    {"_extract_epoch", "E", "epoch_ms($1) // 1000"},
    {"_floor_to", "ES", "@flink_floor($1::TIMESTAMP, $2, false)::DATE"},
    {"_floor_to", "US", "@instant(@flink_floor(@wall($1), $2, false))"},
    {"_floor_to", "VS", "@flink_floor($1, $2, false)"},
    {"_ceil_to", "ES", "@flink_floor($1::TIMESTAMP, $2, true)::DATE"},
    {"_ceil_to", "US", "@instant(@flink_floor(@wall($1), $2, true))"},
    {"_ceil_to", "VS", "@flink_floor($1, $2, true)"},
    {"_timestampadd", "Six", "=timestampadd"},
    {"_timestampdiff", "SWW", "@flink_units_between($*)"},
    {"date_format", "Ss", "@format_time(@parse_instant($1, 'yyyy-MM-dd HH:mm:ss', 'simple', 'UTC'), $2, 'simple', 'UTC')"},
    {"date_format", "Us", "@format_time($1, $2, 'flink')"},
    {"date_format", "Ws", "@format_time(@instant($1, 'UTC'), $2, 'flink', 'UTC')"},
    {"from_unixtime", "ls", "@format_time(@micros($1, 1000000), $2, 'simple')"},
    {"unix_timestamp", "S", "#unix_timestamp($1, 'yyyy-MM-dd HH:mm:ss')"},
    {"unix_timestamp", "Ss", "CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN coalesce(epoch_us(@parse_instant($1, $2, 'simple')) // 1000000, -9223372036854775807 - 1) END"},
    {"to_date", "s", "#_try_cast($1, NULL::DATE)"},
    {"to_date", "ss", "@wall(@parse_instant($1, $2, 'simple', 'UTC'), 'UTC')::DATE"},
    {"to_timestamp", "s", "@keep_digits(#_try_cast($1, NULL::TIMESTAMP), 3)"},
    {"to_timestamp", "ss", "@parse_wall_time($1, $2, 'flink')"},
    {"to_timestamp_ltz", "ni", "@epoch_instant($1, $2)"},
    {"convert_tz", "sss", "@format_time(@parse_instant($1, 'yyyy-MM-dd HH:mm:ss', 'simple', @legacy_zone($2)), 'yyyy-MM-dd HH:mm:ss', 'simple', @legacy_zone($3))"},

    // Arrays and maps.
    {"[]", "ai", "CASE WHEN $2 > 0 THEN $1[$2] END"},
    {"cardinality", "a", "len($1)::INT"},
    {"cardinality", "m", "cardinality($1)::INT"},
    {"element", "a", "CASE WHEN len($1) > 1 THEN error('ELEMENT is given an array of several items') ELSE $1[1] END"},
    {"array_contains", "Ae", "CASE WHEN $1 IS NOT NULL THEN list_position($1, $2) IS NOT NULL END"},
    {"array_remove", "Ae", "list_filter($1, lambda x: x IS DISTINCT FROM $2)"},
    {"array_reverse", "a", "$1[:-:-1]"},
    {"array_concat", "AA*", "=concat"},
    {"array_slice", "ai", "@flink_slice($1, $2, 2147483647)"},
    {"array_slice", "aii", "@flink_slice($*)"},
    {"array_sort", "a", "list_sort($1, 'ASC', 'NULLS FIRST')"},
    {"array_sort", "az", "#array_sort($1, $2, $2)"},
    {"array_sort", "azz", "CASE WHEN $2 AND $3 THEN list_sort($1, 'ASC', 'NULLS FIRST') WHEN $2 AND NOT $3 THEN list_sort($1, 'ASC', 'NULLS LAST') WHEN NOT $2 AND $3 THEN list_sort($1, 'DESC', 'NULLS FIRST') WHEN NOT $2 AND NOT $3 THEN list_sort($1, 'DESC', 'NULLS LAST') END"},
    {"map_union", "cc", "CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN map_concat($1, $2) END"},
    {"_unnest", "m", "map_entries($1)"},
    {"_unnest", "a", "=unnest"},

    // JSON.
    {"_json_value", "ss", "@json_value($1, $2)"},
    {"_json_value", "ssss", "CASE @json_outcome($1, $2) WHEN 'empty' THEN $3 WHEN 'error' THEN $4 ELSE @json_value($1, $2) END"},
    {"json_query|json_exists", "ss", "@$0($1, $2)"},
    {"_json_kind", "s", "@json_kind($1)"},
    {"json_string", "x", "@to_json($1, 'flink')"},

    // Aggregates and windows.
    {"avg", "x", "#_average({sum($1)}, {count($1)}, {first($1)})", kAggregate},
    {"var_pop", "x", "#_variance({var_pop($1)}, {sum(#_multiply($1, $1))}, {sum($1)}, {count($1)}, 0, {first($1)})", kAggregate},
    {"var_samp|variance", "x", "#_variance({var_samp($1)}, {sum(#_multiply($1, $1))}, {sum($1)}, {count($1)}, 1, {first($1)})", kAggregate},
    {"stddev_pop", "x", "#_root(#_variance({var_pop($1)}, {sum(#_multiply($1, $1))}, {sum($1)}, {count($1)}, 0, {first($1)}))", kAggregate},
    {"stddev_samp|stddev", "x", "#_root(#_variance({var_samp($1)}, {sum(#_multiply($1, $1))}, {sum($1)}, {count($1)}, 1, {first($1)}))", kAggregate},
    {"_variance", "dnnlin", "=variance"},
    {"_root", "n", "#_as_type_of(@sqrt($1::DOUBLE), $1)"},
    {"approx_count_distinct", "x", "{count(DISTINCT $1)}", kAggregate},
    {"first_value|last_value", "x", "{$0($1 IGNORE NULLS)}", kWindow},
    {"first_value", "x", "{first($1)?$1 IS NOT NULL}", kAggregate},
    {"last_value", "x", "{last($1)?$1 IS NOT NULL}", kAggregate},
    {"listagg", "x", "{string_agg(#_text($1), ',')}", kAggregate},
    {"listagg", "xx", "{string_agg(#_text($1), $2)}", kAggregate},
    {"array_agg", "x", "{list($1)}", kAggregate},
    {"collect", "x", "coalesce({histogram($1)}, map())", kAggregate},
    {"json_arrayagg", "x", "@to_json(coalesce(#_without_nulls({list($1)}), []), 'flink')", kAggregate},
    {"group_id", "", "0::BIGINT", kSyntax},
    {"row_number|rank|dense_rank", "", "{$0()}", kWindow},
    {"ntile", "x", "{ntile($1)}", kWindow},
};
// clang-format on

}  // namespace

std::span<const EngineFunction> FlinkFunctions() { return kFlink; }

std::string_view RefusedFlinkFunctions() {
  return "current_database divide encode flatten json_objectagg json_quote json_unquote "
         "match_proctime match_rowtime source_watermark typeof";
}

}  // namespace cowl
