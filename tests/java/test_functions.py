"""Each function that Cowl adds, and what it respells, against Spark on the same inputs."""

import re

import pytest
from support import ROOT

INPUTS = """(VALUES
  (1, TIMESTAMP '2024-01-31 23:59:58.123456', '2024-02-29 07:08:09', 1700000000L,
   'a,b;c d', 2.7D, 2,
   '{"a": {"b": "c", "n": [1, 2]}, "k": 5}'),
  (2, TIMESTAMP '1969-12-28 00:00:00', '1999-12-31 12:00:00',
   -1L, 'héllo wORLD 12-34', -2.5D, -3, '{'),
  (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
) AS inputs (id, t, d, n, s, x, i, j)"""
# Times are compared as text, which both print alike.
CALLS = """
date_format(t, 'yyyy-MM-dd HH:mm:ss.SSSSSS'); date_format(d, "yy/M/d h a EEE EEEE MMM D Q 'at' SSS")
date_format(t, 'yyyyMMddHH Z X XX XXX'); date_format(CAST(t AS DATE), 'MMMM dd')
from_unixtime(n); from_unixtime(n, 'yyyy/MM/dd'); unix_timestamp(d); unix_timestamp(t)
unix_timestamp() - unix_timestamp(current_timestamp()); to_unix_timestamp(d)
unix_timestamp('20240131', 'yyyyMMdd'); to_unix_timestamp(s, 'yyyy-MM-dd')
to_timestamp(d); to_timestamp(n); to_timestamp('31/01/2024 09:30 +0200', 'dd/MM/yyyy HH:mm Z')
to_timestamp_ltz(d); to_timestamp_ltz(d, 'yyyy-MM-dd HH:mm:ss')
to_timestamp('2024-01-31T09:30:00Z')
to_date(d); to_date(t); to_date('20240230', 'yyyyMMdd'); to_date('24-Feb-09', 'yy-MMM-dd')
timestamp_seconds(n); timestamp_millis(n); timestamp_micros(n)
unix_seconds(t); unix_millis(t); unix_micros(t)
date_add(t, i); dateadd(d, 1); date_sub(d, i); datediff(d, t); date_diff(t, d); add_months(t, 1)
last_day(d); trunc(t, 'MM'); trunc(d, 'YEAR'); timestampadd(MONTH, 1, t); timestampdiff(HOUR, t, d)
year(d); quarter(t); month(d); day(t); dayofmonth(d); hour(t); minute(d); second(t)
dayofyear(t); weekofyear(t); dayofweek(t); weekday(d)
from_utc_timestamp(t, 'Asia/Tokyo'); to_utc_timestamp(d, 'America/Lima')
substr(s, 0, 3); substring(s, i); substr(s, i, 2); substring(n, 2, 3); substr(s, 2, -1)
substr(s, 0)
locate('l', s); locate('l', s, 4); lpad(i, 3, '0'); rpad(s, 9, '.'); split(s, '[,;]')
substring_index(s, ' ', 1); substring_index(s, ' ', -2); initcap(s); concat(s, '-', i); concat('a')
regexp_replace(s, '(\\\\d)(\\\\d)', '$2$1'); regexp_replace(s, 'l', '')
regexp_extract(s, '(\\\\d+)-')
regexp(s, 'b'); regexp_like(s, '^h'); rlike(s, 'd$'); s RLIKE 'w'; base64(s)
hex(unbase64('Y293bA==')); sha2(s, 256)
nvl(s, 'none'); nvl2(s, 1, 2); isnull(s); isnotnull(s); round(log(10 + x), 9); pmod(i, 5)
rand() < 1
i DIV 2; i <=> NULL; size(array(i, 1)); cardinality(map('a', i)); element_at(array(i, 7), 2)
element_at(map('a', s), 'a'); array(i, 7)[0]; array_join(array(s, 'z'), '+')
sort_array(array(1, i))
named_struct('a', i, 'b', s).b; struct(i, s AS text).text
get_json_object(j, '$.a.b'); get_json_object(j, '$.a.n[1]'); get_json_object(j, '$.a')
from_json(j, 'k INT, a STRUCT<n: ARRAY<BIGINT>>').a.n
CAST(x AS INT); CAST('12.9' AS BIGINT); CAST(t AS BIGINT); CAST(n AS TIMESTAMP); CAST(t AS STRING)
CAST(2.5 AS DECIMAL); CAST(array(i) AS ARRAY<STRING>); try_cast(s AS INT)
int(x); string(i); bigint(x); double(i); boolean(i); datediff(DAY, t, d); dateadd(HOUR, 1, t) > t
collect_list(i) OVER (ORDER BY id); size(collect_set(i) OVER ())
"""
EXPRESSIONS = [call for line in CALLS.strip().splitlines() for call in line.split("; ")]
QUERIES = [
    f"SELECT sort_array(collect_list(i)) AS a, sort_array(collect_set(id > 1)) AS b FROM {INPUTS}",
    f"SELECT size(collect_list(DISTINCT id > 1)) AS n FROM {INPUTS}",
    "SELECT explode(array(1, 2)) AS e",
]
# Spark has none of these; tests/sql/dialects.test gives their values.
FLINKS_OWN = {
    "convert_tz",
    "split_index",
    "json_value",
    "json_query",
    "proctime",
    "current_row_timestamp",
}
HELPERS = {"epoch_to_timestamp_ltz", "trunc_date", "unit", "seconds", "json", "path", "unrounded"}


def test_every_function_is_compared():
    table = (ROOT / "src/sql/dialect/function_table.cc").read_text()
    names = {name for names in re.findall(r'\{"([\w|]+)", \d', table) for name in names.split("|")}
    assert names - set(re.findall(r"(\w+)\(", CALLS + str(QUERIES))) == FLINKS_OWN | HELPERS


@pytest.mark.parametrize("zone", ["UTC", "Asia/Shanghai"])
def test_results_are_sparks(cowl, releases, zone):
    java = releases("1.2.0")

    def column(call):
        is_time = re.match(r"to_timestamp|timestamp(_|add)|\w+_utc_|CAST\(n AS T", call)
        return f"CAST({call} AS STRING)" if is_time else call

    columns = ", ".join(f"{column(call)} AS c{n}" for n, call in enumerate(EXPRESSIONS))
    queries = [f"SELECT {columns} FROM {INPUTS} ORDER BY id", *QUERIES]
    setting = "SET spark.sql.session.timeZone="
    java.run(setting + zone)
    try:
        expected = [java.run(query) for query in queries]
    finally:
        java.run(setting + "UTC")
    found = [cowl.sql(f"SET cowl.dialect=spark; {setting}{zone}; {query}") for query in queries]
    differences = [
        (call, ours, sparks)
        for our_row, sparks_row in zip(found[0], expected[0], strict=True)
        for call, ours, sparks in zip(EXPRESSIONS, our_row, sparks_row, strict=True)
        # Spark's decimals arrive as text.
        if ours != sparks and not ("DECIMAL" in call and str(ours) == sparks)
    ]
    assert differences == []
    assert found[1:] == expected[1:]
