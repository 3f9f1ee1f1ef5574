"""Seeded expressions in Flink's and Spark's dialects, over one small table of awkward values.

A pattern's `{x}` is an expression of that kind, and `{X:a|b}` one of the given texts.
"""

import json
import re

ROWS = 8
COLUMNS = {
    "g INT": [1, 1, 1, 2, 2, 2, 2, None],
    "i INT": [7, -3, 0, 2147483647, -2147483648, 100, 2, None],
    "j INT": [2, 5, -4, 1, 3, 1000, None, 9],
    "l BIGINT": [1709201472345, -1, 0, 2**63 - 1, 4294967297, 86399, 15, None],
    "f FLOAT": [1.5, -0.25, 0.0, 16777216.0, 0.1, 3.25, None, 100.0],
    "d DOUBLE": [1.005, -2.5, 0.0, 12345678.9, 0.0001, 0.285, 3e15, None],
    "m DECIMAL(10, 2)": [19.99, -2.01, 0, 99999999.99, 0.05, 2.5, None, 10],
    "n DECIMAL(38, 18)": [1234567.25, -0.5, 3, 0.000125, 1e15, None, 0, 7.125],
    "s STRING": ["warehouse", "a,b,,c", "", " lake HOUSE-é ", "湖仓a", "k=42;x=7", "a_b%c", None],
    "x STRING": ["12", " 7 ", "1.9", "-0.5", "1e3", "owl", None, "2147483648"],
    "w STRING": [
        *("2024-02-29 10:11:12", "2023-12-31", "2024-03-10 02:30:00.5", "2024-2-9 1:02:03"),
        *("2023-02-30 10:11:12", "2024-02-29T10:11:12+08:00", "20240229", None),
    ],
    "o STRING": [
        '{"a": {"b": "c", "n": [1, 2.50]}, "k": 5}',
        '{"a": [{"b": 1}, {"b": "x"}], "k": null}',
        *('[1, "two", null]', '{"a": true, "k": "7", "a b": 1e3}', "{", "5", "", None),
    ],
    "z BOOLEAN": [True, False, True, None, False, True, False, True],
    "e DATE": [
        *("2024-02-29", "2023-12-31", "1969-12-28", "2021-01-03"),
        *("2024-01-31", "2000-06-01", None, "2024-12-30"),
    ],
    "t TIMESTAMP(3)": [
        *("2024-02-29 10:11:12.345", "2024-03-09 02:30:00", "1969-12-31 23:59:59.5"),
        *("2024-11-03 01:30:00", "2024-01-31 00:00:00", None, "2020-12-31 12:00:00.01"),
        "2024-12-30 23:59:59.999",
    ],
}
# These meet the bugs of Flink's that docs/dialects.md lists.
FOR_FLINK = {
    "1969-12-31 23:59:59.5": "1999-12-31 23:59:59.5",
    "1969-12-28": "1975-12-28",
    "20240229": "2024-02-28",
}
# So do these: a decimal's remainder or a literal's cast within another expression, a part of a
# date in an array, two equal `to_date`, a distinct constant, a cast before `IN`, and in an
# aggregate a NaN or a null that is made of what cannot be null. What `array_contains` seeks is
# nullable for the same reason.
FLINKS_BUGS = re.compile(
    r".\(.*% (0\.3|7)\)|[( ]CAST\(\(?-?[\d.]+\)? AS DECIMAL|ARRAY\[[^]]*\((e|t)\)"
    r"|to_date\(.*\) (=|<>) to_date\(|DISTINCT (?!.*\b[a-z]\b)|INT\) (NOT )?IN \("
)
FLINKS_BUGS_IN_AGGREGATES = re.compile(
    r"NaN|pad\((?![sx],)|CAST\((coalesce\(|ifnull\(|\()*-?\d.* AS DECIMAL"
)

# A line has a kind, and then its patterns, separated by two spaces. The last digits of what is
# `inexact` depend on the library, so nothing is made of it.
SHARED = r"""
small 0  1  2  3  (-1)  (-2)  5  20  j
int i  j  g  {small}  2147483647  ({int} {X:+|-|*} {int})  (-{int})  abs({int})
int CAST({number} AS INT)  TRY_CAST({numeral} AS INT)  CAST({bool} AS INT)  char_length({text})
int CAST({int} AS {X:TINYINT|SMALLINT})  round({int}, {X:0|-1|-2|1})  nullif({int}, {int})
int character_length({text})  ascii({text})  instr({text}, {piece})  locate({piece}, {text})
int locate({piece}, {text}, {small})  position({piece} IN {text})  cardinality({ints})
int {X:year|quarter|month|dayofyear|dayofmonth|dayofweek}({X:e|t|{date}})
int {X:hour|minute|second}({time})  array_position({ints}, {int})  array_max({ints})
int array_min({ints})  {ints}[{X:1|2|3}]  {map}[{X:'a'|'b'|'z'}]  ({int} % {X:3|-4|7})
int extract({X:YEAR|QUARTER|MONTH|WEEK|DAY|DOW|DOY} FROM {X:e|t})  mod({int}, {X:3|-4})
long l  {int}  3000000000  ({long} {X:+|-|*} {long})  CAST({number} AS BIGINT)
long TRY_CAST({numeral} AS BIGINT)  timestampdiff({unit}, {time}, {time})
long unix_timestamp({stamp})
real d  f  2.5e0  1e-3  ({real} {X:+|-|*|/} {number})  CAST({number} AS {X:DOUBLE|FLOAT})
real TRY_CAST({numeral} AS DOUBLE)  round({real}, {X:0|2|-1})  abs({real})  pi()  e()
real sqrt({X:j|d|m|f})
inexact {X:ln|log10|log2|exp|atan|asin|acos|tanh|sinh|cosh|degrees|radians}({X:j|d|m|f})
inexact {X:sin|cos|tan|cot}({X:j|f})  power({X:j|f|m}, {small})  atan2({X:j|d}, {X:j|d})
inexact log({X:j|m})  log({X:2|10}, {X:j|d})
decimal m  n  0.5  1.25  100.000  (-0.07)  ({decimal} {X:+|-|*} {exact})  ({exact} * {decimal})
decimal ({exact} / {X:3.0|0.07|7.25})  ({decimal} / {X:3|j|12})  ({decimal} % {X:0.3|7})
decimal CAST({number} AS DECIMAL({X:10, 2|38, 10|5, 0|4, 3}))  round({decimal}, {X:0|1|3|-1})
decimal TRY_CAST({numeral} AS DECIMAL(12, 1))  abs({decimal})  (-{decimal})
exact {long}  {decimal}
number {long}  {int}  {real}  {decimal}  {X:floor|ceil|ceiling}({number})  sign({number})
number coalesce({number}, {number})  {X:greatest|least}({number}, {number})
number CASE WHEN {bool} THEN {number} ELSE {number} END  ifnull({number}, {number})
piece 'a'  ','  'ou'  ''  '仓'  ' '
numeral x  '42'  '-7.50'  '0x10'  '+3'  ''  '1e2'  '.5'  ' 9'  'NaN'  CAST({X:i|m|d} AS STRING)
stamp w  '2024-02-29 23:59:58'  CAST({time} AS STRING)
text s  x  'owl'  'a.b.c'  'Straße'  {X:upper|lower|initcap|trim|ltrim|rtrim|reverse}({text})
text concat({text}, {text})  ({text} || {text})  concat_ws({X:'-'|''}, {text}, {text}, {text})
text {X:substr|substring}({text}, {small})  substring({text} FROM {small} FOR {small})
text {X:left|right}({text}, {small})  {X:lpad|rpad}({text}, {X:0|3|12|-1}, {X:'*'|'ab'|''})
text trim({X:BOTH|LEADING|TRAILING} {X:'a'|'we'} FROM {text})  repeat({text}, {X:0|2|-1})
text replace({text}, {piece}, {piece})  overlay({text} PLACING 'XY' FROM {small} FOR {small})
text regexp_replace({text}, {regex}, {X:''|'#'})  regexp_extract({text}, {grouped}, {X:0|1})
text CAST({X:{number}|{bool}|{date}|{time}|{ints}} AS STRING)  chr({X:65|321|-1|j})
text {X:md5|sha1}({text})  sha2({text}, {X:224|256|384|512})  hex({X:s|i|l})  bin({long})
text date_format({time}, {pattern})  from_unixtime({X:j|1709201472|86399})
text from_unixtime({X:j|1709201472}, {pattern})  array_join({texts}, '+')
text array_join({texts}, ',', '?')  CASE {int} WHEN 2 THEN {text} WHEN 7 THEN 'seven' END
text if({bool}, {text}, {text})  coalesce({text}, {text})
text parse_url('https://u@example.org:81/p/q?k=v&e=#r', {X:'HOST'|'PATH'|'FILE'|'REF'|'QUERY'})
regex '[0-9]+'  'a.'  '^.'  'x*'  '\d'  '\s+'  '\W'  '(?<=k=).'  '\p{Alpha}+$'  '[^,]'  '[;=]'
grouped '(\d+)'  '(a)|(o)'  'k=(\w*)'  '^(.)'  '(?i)(H)'
pattern 'yyyy-MM-dd'  'yy/M/d h:m:s a'  'EEE MMM'  'EEEE MMMM D'  'HH:mm:ss.SSS'  'kk KK G'
bool z  ({number} {compare} {number})  ({text} {compare} {text})  ({date} {compare} {date})
bool ({time} {compare} {X:{time}|{date}|'2024-02-29 10:00:00'})  ({bool} {X:AND|OR} {bool})
bool (NOT {bool})  ({number} IS {X:|NOT }NULL)  ({bool} IS {X:|NOT }{X:TRUE|FALSE})
bool ({number} {X:|NOT }BETWEEN {number} AND {number})  ({int} {X:|NOT }IN (1, 2, {int}))
bool ({text} {X:|NOT }LIKE {X:'%a%'|'_a%'|'a\_b%'|'%e'})  ({text} LIKE 'a!_%' ESCAPE '!')
bool ({int} IS {X:|NOT }DISTINCT FROM {long})  TRY_CAST({X:x|'yes'|'F'|' true'} AS BOOLEAN)
bool regexp({text}, {regex})  array_contains({ints}, nullif({int}, 99))
compare =  <>  <  <=  >  >=
unit YEAR  QUARTER  MONTH  WEEK  DAY  HOUR  MINUTE  SECOND
date e  DATE '2024-03-01'  CAST({time} AS DATE)  TRY_CAST({stamp} AS DATE)  to_date({stamp})
date ({date} {X:+|-} INTERVAL {X:'1' DAY|'13' MONTH|'2' YEAR})  to_date({stamp}, 'yyyy-MM-dd')
time t  TIMESTAMP '2024-03-10 01:59:59.25'  timestampadd({unit}, {small}, {time})
time ({time} {X:+|-} INTERVAL {X:'1' DAY|'90' MINUTE|'1' MONTH|'1 02:03:04' DAY TO SECOND})
time to_timestamp({stamp})  to_timestamp({stamp}, 'yyyy-MM-dd HH:mm:ss')
ints {X:array_append|array_prepend|array_remove}({ints}, {int})  array_distinct({ints})
ints {X:array_union|array_except|array_intersect}({ints}, {ints})  array_sort({ints})
ints map_values({map})
texts map_keys({map})
aggregate count(*)  count({any})  count(DISTINCT {int})  {X:sum|avg|min|max}({number})
aggregate sum(DISTINCT {exact})  {X:min|max}({X:{text}|{date}})  sum({int}) FILTER (WHERE {bool})
aggregate {X:stddev_pop|stddev_samp|var_pop|var_samp|variance|stddev}({X:j|d})
window {X:rank|dense_rank|percent_rank|cume_dist}() OVER (ORDER BY {X:i|s|z|g} {X:|DESC})
window row_number() OVER (PARTITION BY g ORDER BY {X:j|e} {X:|DESC})  ntile(3) OVER (ORDER BY j)
window {X:lag|lead}({number}) OVER (ORDER BY id)  {X:lag|lead}(id, 2, 0) OVER (ORDER BY id)
window {X:sum|avg|max|count}({exact}) OVER (PARTITION BY g ORDER BY id)
window {X:first_value|last_value}({X:i|j|s}) OVER (PARTITION BY g ORDER BY id DESC)
any {number}  {text}  {bool}  {date}  {time}  {int}  {decimal}  {text}  {ints}  {texts}
shown {any}  {any}  {any}  {any}  {any}  {any}  {any}  {any}  {any}  {any}  {any}  {inexact}
"""

SPARK = r"""
int CAST({numeral} AS {X:INT|TINYINT})  {X:length|len|octet_length|bit_length}({X:s|i|m})
int pmod({int}, {int})
int ({int} % {int})  ({int} {X:&|^} {int})  ({int} | {int})  (~{int})  hash({any}, {any})
int {X:shiftleft|shiftright|shiftrightunsigned}({int}, {small})  bit_count({long})
int size({X:{ints}|{map}})
int {X:datediff|date_diff}({day}, {day})  {X:weekday|weekofyear|day|year}({day})  unix_date({date})
int hour({stamp})  levenshtein({text}, {text})  find_in_set({piece}, {text})  array_size({ints})
int {X:element_at|try_element_at}({ints}, {X:1|-1|9})  get({ints}, {small})  {ints}[0]
int int({number})
int {X:try_add|try_subtract|try_multiply}({int}, {int})  {X:bit_get|getbit}({int}, 3)
int regexp_count({text}, {regex})  regexp_instr({text}, {regex})  json_array_length(o)
int aggregate({ints}, 0, (a, b) -> a + b)  reduce({ints}, 1, (a, b) -> a * b, a -> a - 1)
int from_json(o, 'k INT').k  {X:negative|positive}({int})  {X:tinyint|smallint}({number})
int date_part('DAYOFWEEK_ISO', {date})  datepart('YEAROFWEEK', {date})  TRY_CAST({number} AS INT)
long ({exact} DIV {exact})  xxhash64({any})  crc32({text})  factorial({small})  bigint({time})
long unix_{X:seconds|millis|micros}({time})  to_unix_timestamp({X:{date}|{time}})
long unix_timestamp({stamp}, 'yyyy-MM-dd')  width_bucket({number}, 0, 10, 4)
real ({number} / {number})  ({numeral} {X:+|*} {int})  CAST({numeral} AS DOUBLE)
real ({real} % {number})
inexact {X:cbrt|expm1|log1p|rint|signum|asinh|acosh|atanh|sec|csc}({X:j|f})  hypot(j, d)  pow(2, j)
real months_between({X:{time}|{date}}, {X:{time}|{date}})  nanvl(sqrt({real}), 1)  bround({real}, 2)
real {X:double|float}({numeral})  try_divide({int}, {int})
decimal ({decimal} {X:/|%} {exact})  bround({decimal}, 1)  {X:floor|ceil}({exact}, {X:1|-1})
decimal extract(SECOND FROM {time})  pmod({decimal}, {exact})  decimal({number})
number {X:nvl}({number}, {number})  nvl2({text}, {number}, {number})  if({bool}, {number}, {number})
day {date}  {stamp}  {time}
text {X:ucase|lcase|btrim|base64|url_encode|mask|sha}({text})
text substring_index({text}, {piece}, {small})
text split_part({text}, {piece}, {X:1|2|-1})  translate({text}, 'aoe', 'AO')  space({X:0|2})
text concat({any}, '-', {number})  concat_ws(',', {texts}, {text})  elt({small}, {text}, {number})
text {X:trim|ltrim|rtrim}('aw', {text})  coalesce({text}, {X:{number}|{date}})  char({int})
text get_json_object(o, {path})  to_json(named_struct('a', {any}, 'b', {text}))  to_json({map})
text format_number({X:{exact}|f|1.005D}, {X:0|2})  conv({X:x|'ff'|'-10'}, {X:10|16}, {X:2|-10|36})
text {X:format_string|printf}('%s|%5d|%-4s|%.2f', {text}, {int}, {bool}, {X:d|0.125D})
text regexp_replace({text}, {grouped}, '<$1>')  regexp_substr({text}, {regex})  string({map})
text decode({int}, 2, 'two', NULL, 'none', {text})  decode(encode({text}, 'utf-8'), 'utf-8')
text string(unbase64(base64({text})))  hex(unhex({X:x|'F0a'}))  url_decode(url_encode({text}))
text string(from_json(o, {X:'a STRING, k BIGINT'|'map<string,string>'|'a STRUCT<b: STRING>'}))
text date_format({stamp}, {pattern})  date_format({time}, {X:'Q QQQ L'|'XXX x Z O'|'VV'|'F'})
text string(arrays_zip({ints}, {texts}))  string(str_to_map('a:1,b,c:' || j))  hex(binary(s))
text string(map_entries({map}))  string(struct({int}, {text}))  current_timezone()
path '$.a'  '$.a.b'  '$.k'  '$.a.n[1]'  '$.a[*].b'  '$[1]'  '$[2]'  '$'  '$.a.n'
bool ({numeral} {compare} {number})  ({stamp} {compare} {X:{date}|{time}})  ({int} <=> {number})
bool ({numeral} IN (12, 7))  {X:isnull|isnotnull}({any})  isnan(sqrt({real}))
bool equal_null({int}, {int})
bool {X:contains|startswith|endswith}({text}, {piece})  ({text} {X:RLIKE|REGEXP} {regex})
bool ({text} ILIKE '%HOUSE%')  ({text} {X:|NOT }LIKE {X:ANY|ALL} ('%a%', '%e'))  boolean({X:x|i|d})
bool array_contains({ints}, {int})
bool {X:exists|forall}({ints}, v -> v > {small})  arrays_overlap({ints}, {ints})
bool map_contains_key({map}, 'a')  {X:rlike|regexp_like}({text}, {regex})  {X:like|ilike}(s, '%A%')
date {X:date_add|date_sub|dateadd}({day}, {small})  add_months({day}, {small})  last_day({day})
date next_day({day}, {X:'MO'|'sun'|'x'})  trunc({day}, {X:'MM'|'year'|'week'|'quarter'|'dd'})
date ({date} {X:+|-} {small})  make_date(2024, {small}, {X:29|31})  date_from_unix_date(j)
date date({stamp})
time CAST({X:{stamp}|{date}|j|m} AS TIMESTAMP)
time date_trunc({X:'year'|'MM'|'week'|'day'|'hour'}, {day})
time {X:from|to}_utc_timestamp({day}, {X:'Asia/Tokyo'|'GMT+8'|'PST'})
time timestamp_{X:seconds|millis|micros}(j)
time ({date} + INTERVAL 3 HOURS)  make_timestamp(2024, 3, 10, {small}, 30, 1.5)  timestamp({stamp})
time {X:to_timestamp_ltz|try_to_timestamp}({stamp})  make_timestamp_ltz(2024, 1, 2, 3, 4, 5, 'CET')
text string({X:to_timestamp_ntz({stamp})|make_timestamp_ntz(2024, 2, 29, 1, 2, 60)})
text string(convert_timezone('UTC', 'Asia/Tokyo', to_timestamp_ntz({stamp})))
ints array({int}, {int}, j)  array(3, NULL, 1, 3)  slice({ints}, {X:1|2|-2}, 2)
ints sort_array({ints}, {X:true|false})
ints reverse({ints})  concat({ints}, {ints})  array_compact({ints})  array_repeat({int}, {X:0|2})
ints transform({ints}, (v, p) -> v + p + j)  filter({ints}, v -> v % 2 = 1)
ints flatten(array({ints}, {ints}))
ints zip_with({ints}, {ints}, (a, b) -> a - b)  sequence(1, {X:3|-1|g})
ints array_insert({ints}, {X:1|-1|6}, j)
texts array({text}, {text})  split({text}, {regex})  split({text}, {piece}, {small})
texts regexp_extract_all({text}, {grouped})  json_object_keys(o)  transform({ints}, v -> string(v))
map map('a', {int}, 'b', {int})  map_filter({map}, (k, v) -> v > 2)
map transform_values({map}, (k, v) -> v + 1)
map transform_keys({map}, (k, v) -> upper(k))  map_concat(map('y', j), map('z', i))
map map_from_arrays(array('a', 'c'), array(i, j))  map_from_entries(array(struct('b', j)))
map map_zip_with({map}, {map}, (k, a, b) -> coalesce(a, b))
aggregate count_if({bool})  {X:any|some|every|bool_and|bool_or}({bool})
aggregate {X:bit_and|bit_or|bit_xor}({int})
aggregate sort_array({X:collect_list|collect_set|array_agg}({int}))  {X:max_by|min_by}({text}, id)
aggregate {X:median|mean|std|try_avg|try_sum}({X:j|m|f})  percentile({X:j|m}, {X:0.3|array(0.5, 1)})
aggregate {X:percentile_approx|approx_percentile}({X:j|d|e}, {X:0.3|0.5|0.9})
aggregate {X:skewness|kurtosis}(j)
aggregate {X:corr|covar_pop|covar_samp}(j, f)
aggregate regr_{X:count|avgx|avgy|sxx|sxy|syy|slope|intercept|r2}(j, f)
aggregate approx_count_distinct({int})  count(DISTINCT {int}, {bool})  sum({numeral})  mode(g)
window {X:first|last|any_value}({X:i|j}, true) OVER (ORDER BY id DESC)
window nth_value(j, 2) OVER (ORDER BY id)
window {X:lag|last_value}(j) IGNORE NULLS OVER (ORDER BY id)  collect_list({int}) OVER (ORDER BY id)
"""

FLINK = r"""
int ({int} / {X:2|-3|j})  truncate({int}, -1)  hash_code({text})  week({date})
int element(ARRAY[{int}])
int json_value(o, '$.k' RETURNING INT)  extract({X:HOUR|SECOND|ISODOW|ISOYEAR} FROM {time})
long ({long} / {X:1000|j})  extract(EPOCH FROM {time})  unix_timestamp({stamp}, 'yyyy-MM-dd')
decimal truncate({decimal}, {X:0|1})
text split_index({text}, {piece}, {small})  to_base64({text})  from_base64(to_base64({text}))
text sha{X:224|256|384|512}({text})  CAST({text} AS {X:VARCHAR(4)|CHAR(6)})
text regexp_extract({text}, {regex})  CAST(map_entries({map}) AS STRING)
text date_format({stamp}, {pattern})  date_format({time}, {X:'YYYY w W'|'Q e F'|'uuuu A n'})
text convert_tz({stamp}, 'UTC', {X:'Asia/Tokyo'|'GMT+08:00'})  from_unixtime(j, 'YYYY w u F W S Z')
text json_{X:value|query}(o, {path})
text json_value(o, {path} DEFAULT 'e' ON EMPTY DEFAULT 'x' ON ERROR)
text json_object('k' VALUE {X:{int}|{text}|{bool}}, 'a' VALUE json_array({text}, {int}))
text json_string({X:{ints}|{text}|m|d})  str_to_map('a=1,b=' || CAST(j AS STRING))['b']
text CAST(ROW({int}, {text}) AS STRING)  decode(CAST({text} AS BYTES), 'UTF-8')
text CAST(to_timestamp_ltz({X:j|1709201472345}, {X:0|3}) AS STRING)
text date_format(to_timestamp_ltz(1709201472 + j, 0), {pattern})
path '$.a'  '$.a.b'  'lax $.k'  '$.a.n[1]'  '$.a[*].b'  '$[1]'  'strict $.none'  'lax $.none'
bool is_{X:alpha|digit|decimal}({X:s|x})  json_exists(o, {path})  (o IS JSON{X:| OBJECT| ARRAY})
bool ({text} SIMILAR TO {X:'w%e'|'[a-k]%'|'(o|a)_%'})  ({int} BETWEEN SYMMETRIC {int} AND {int})
date {X:floor|ceil}({date} TO {X:YEAR|MONTH|WEEK})  floor({date} TO QUARTER)
date timestampadd({X:DAY|MONTH}, {small}, {date})
time floor({time} TO {unit})  ceil({time} TO {X:YEAR|MONTH|WEEK|DAY|HOUR|MINUTE|SECOND})
time CAST({X:{date}|{time}} AS TIMESTAMP({X:0|3|6}))
time TRY_CAST({stamp} AS TIMESTAMP({X:0|3|6}))
ints ARRAY[{int}, {int}, j]  ARRAY[3, CAST(NULL AS INT), 1, 3]  array_reverse({ints})
ints array_slice({ints}, {small}, {small})  array_concat({ints}, {ints})  array_sort({ints}, false)
texts ARRAY[{text}, s]  split({text}, {piece})
map MAP['a', {int}]  map_from_arrays(ARRAY['b'], ARRAY[j])  map_union(MAP['a', i], MAP['a', j])
aggregate cardinality({X:collect|array_agg}(j))  char_length(listagg({X:s|x}))
aggregate approx_count_distinct(j)
aggregate char_length(json_arrayagg(j))
"""

HOLE = re.compile(r"\{(?:X:((?:[^{}]|\{\w+\})*)|([a-z]+))\}")


def patterns_of(dialect):
    kinds = {}
    for line in (SHARED + (FLINK if dialect == "flink" else SPARK)).splitlines():
        kind, _, rest = line.partition(" ")
        # In Spark's strings a backslash escapes.
        rest = rest.replace("\\", "\\\\") if dialect == "spark" else rest
        kinds.setdefault(kind, []).extend(rest.split("  "))
    return kinds


class Expressions:
    def __init__(self, random, dialect):
        self.random = random
        self.patterns = patterns_of(dialect)
        self.dialect = dialect

    def some(self, kind, count):
        made = {self.make(kind) for _ in range(count)}
        bugs = [FLINKS_BUGS, *([FLINKS_BUGS_IN_AGGREGATES] if kind != "shown" else [])]
        return {
            one
            for one in made
            if self.dialect != "flink" or not any(bug.search(one) for bug in bugs)
        }

    def make(self, kind, depth=2):
        patterns = self.patterns[kind]
        if depth < 0 or (depth == 0 and self.random.random() < 0.7):
            # With no pattern that ends the expression, one that is made of other kinds will do.
            ending = [one for one in patterns if not HOLE.search(one)]
            patterns = ending or [one for one in patterns if f"{{{kind}}}" not in one]
        return self.fill(self.random.choice(patterns), depth)

    def fill(self, pattern, depth):
        def one(hole):
            if hole[2]:
                return self.make(hole[2], depth if hole[0] == pattern else depth - 1)
            return self.fill(self.random.choice(re.split(r"\|(?![^(]*\))", hole[1])), depth)

        return HOLE.sub(one, pattern)


def table_sql(dialect, folder):
    """Declares the table `v`, whose rows have an `id` too."""
    columns = {"id INT": list(range(ROWS)), **COLUMNS}
    rows = list(zip(*columns.values(), strict=True))
    if dialect == "flink":
        names = [column.split()[0] for column in columns]
        rows = [[FOR_FLINK.get(cell, cell) for cell in row] for row in rows]
        lines = [json.dumps(dict(zip(names, row, strict=True))) for row in rows]
        (folder / "v.json").write_text("\n".join(lines) + "\n")
        options = f"'connector' = 'filesystem', 'path' = '{folder}/v.json', 'format' = 'json'"
        return f"CREATE TEMPORARY TABLE v ({', '.join(columns)}) WITH ({options})"
    casts = [
        f"CAST(col{number} AS {column.split(' ', 1)[1].replace('(3)', '')}) AS {column.split()[0]}"
        for number, column in enumerate(columns, 1)
    ]
    values = [", ".join("NULL" if cell is None else f"'{cell}'" for cell in row) for row in rows]
    return f"CREATE OR REPLACE TEMPORARY VIEW v AS SELECT {', '.join(casts)} FROM VALUES (" + (
        "), (".join(values) + ")"
    )
