import pyarrow as pa
import pytest
from support import BINARY, META

from bench.measure import measure

TRIPS = ["--key", "uuid", "--ordering", "ts", "--partition", "partitionpath"]
TOTALS = "count(*), sum(hash(uuid, ts, rider, fare))"


def load_twice(cowl, rows, suffix, limit_mb, options):
    """Writes the same keys twice, the second time with other values. Returns the input's size."""
    limit = ["--memory-limit", f"{limit_mb}MB"]
    path = cowl.folder / f"trips.{suffix}"
    for batch in (0, 1):
        later = ["--batch", batch, "--base-rows", rows, "--update-share", 1]
        cowl.run("generate", "trips", "--rows", rows, "--output", path, *later)
        peak = measure([BINARY, "write", cowl.table, path, *TRIPS, *options, *limit]).peak_bytes
        print(f"{path.stat().st_size / 1e6:.0f} MB of {suffix}: peak {peak / 1e6:.0f} MB")
        assert peak < limit_mb * 1e6
    query = f"SELECT {TOTALS} FROM hudi_scan('{cowl.table}')"
    assert measure([BINARY, "sql", "-c", query, *limit]).peak_bytes < limit_mb * 1e6
    made = f"generate_trips({rows}, batch := 1, base_rows := {rows}, update_share := 1)"
    assert cowl.sql(query) == cowl.sql(f"SELECT {TOTALS} FROM {made}")
    return path.stat().st_size


def test_a_write_spills_to_stay_within_a_small_limit(cowl):
    load_twice(cowl, 1_200_000, "parquet", 200, [])


def test_one_key_repeated_stays_within_the_limit(cowl):
    rows = "SELECT CASE WHEN i % 500 = 0 THEN i ELSE 1 END AS id, i AS ts FROM range(6000000) r(i)"
    cowl.sql(f"COPY ({rows}) TO 'hot.parquet'")
    options = ["--key", "id", "--ordering", "ts", "--memory-limit", "200MB"]
    assert (
        measure([BINARY, "write", cowl.table, cowl.folder / "hot.parquet", *options]).peak_bytes
        < 200e6
    )
    assert cowl.rows("count(*), max(ts)") == [[12_001, 5_999_999]]


@pytest.mark.long
@pytest.mark.parametrize(
    ("rows", "suffix", "kind"),
    [(34_000_000, "parquet", "cow"), (10_500_000, "csv", "mor"), (7_000_000, "jsonl", "cow")],
)
def test_two_gigabytes_are_loaded_and_upserted_within_512_mb(cowl, rows, suffix, kind):
    assert load_twice(cowl, rows, suffix, 512, ["--type", kind]) > 2e9


@pytest.mark.parametrize("rows", [1_500_000, pytest.param(50_000_000, marks=pytest.mark.long)])
def test_one_row_and_then_none_go_into_a_large_table(cowl, rows):
    def write(query, *options):
        cowl.sql(f"COPY ({query}) TO 'rows.parquet'")
        command = [BINARY, "write", cowl.table, cowl.folder / "rows.parquet", *options]
        peak = measure([*command, "--memory-limit", "512MB"]).peak_bytes
        print(f"peak {peak / 1e6:.0f} MB")
        assert peak < 512e6
        return cowl.verb("timeline")[-1]["files_written"]

    small = ["-o", "hoodie.parquet.max.file.size=10000000"] if rows < 10_000_000 else []
    every = f"SELECT hash(i)::VARCHAR AS id, i AS v FROM range({rows}) r(i)"
    assert write(every, "--key", "id", "--op", "bulk-insert", *small) > 1
    one = "SELECT hash(77::BIGINT)::VARCHAR AS id, -1::BIGINT AS v"
    assert write(one) == 1
    assert write(one + " WHERE false") == 0
    assert cowl.rows("count(*), min(v)") == [[rows, -1]]


def test_wide_rows_pass_through_sql_within_the_limit(cowl):
    limit = ["--memory-limit", "300MB"]
    rows = "SELECT range AS id, repeat(md5(range::TEXT), 625) AS text FROM range(20000)"
    cowl.sql(f"COPY ({rows}) TO 'wide.parquet'")
    cowl.write(cowl.folder / "wide.parquet", "--key", "id")
    table = f"CREATE TABLE t USING hudi LOCATION '{cowl.table}';"
    for statement in (
        f"CREATE TABLE u USING hudi LOCATION '{cowl.folder}/u' AS SELECT id, text FROM t",
        "UPDATE t SET text = text || '!'",
    ):
        assert measure([BINARY, "sql", "-c", table + statement, *limit]).peak_bytes < 300e6
    assert cowl.rows("count(*), min(length(text))") == [[20_000, 20_001]]


def test_a_chunk_of_long_texts_is_cut_with_its_other_columns(cowl):
    columns = """range AS id,
        nullif(repeat(chr(97 + range::INT % 26), 9000), repeat('c', 9000)) AS s,
        [range, NULL] AS list, {'a': {'b': range, 'c': [range::TEXT]}} AS nested,
        MAP {range::TEXT: range % 3 = 0} AS map, nullif(range % 5, 0) = 2 AS flag, 'x' AS same"""
    rows = f"SELECT {columns} FROM range(3000) WHERE range % 7 <> 0"
    cowl.sql(f"CREATE TABLE t USING hudi LOCATION '{cowl.table}' AS {rows}", "--dialect=default")
    stored = f"SELECT * EXCLUDE ({META}) FROM hudi_scan('{cowl.table}')"
    assert cowl.sql(f"SELECT count(*) FROM ({rows} INTERSECT ALL {stored})") == [[2571]]


@pytest.mark.long
def test_a_chunk_may_hold_over_two_gigabytes_of_text(cowl):
    rows = "SELECT range AS id, repeat('x', 1100000) AS s FROM range(2100)"
    cowl.sql(f"CREATE TABLE t USING hudi LOCATION '{cowl.table}' AS {rows}")
    assert cowl.rows("sum(length(s))") == [[2100 * 1_100_000]]


def test_long_json_lines_are_loaded_within_the_limit(cowl):
    path = cowl.file([{"id": number, "text": "x" * 100_000} for number in range(6000)])
    command = [BINARY, "write", cowl.table, path, "--key", "id", "--memory-limit", "300MB"]
    assert measure(command).peak_bytes < 300e6
    assert cowl.rows("count(*)") == [[6000]]


def test_the_services_stay_within_a_small_limit(cowl):
    load_twice(cowl, 1_200_000, "parquet", 200, ["--type", "mor"])
    totals = cowl.rows(TOTALS)
    for verb in (["compact"], ["cluster", "--sort-by", "fare"], ["check"]):
        command = [BINARY, "table", verb[0], cowl.table, *verb[1:], "--memory-limit", "200MB"]
        assert measure(command).peak_bytes < 200e6, verb
    assert cowl.rows(TOTALS) == totals


def test_a_value_too_large_for_the_limit_is_refused_by_name(cowl):
    path = cowl.file(pa.table({"id": [1, 2], "blob": ["small", "x" * 50_000_000]}))
    small = ["--memory-limit", "300MB"]
    assert "`blob` has a value of 50 MB" in cowl.refuses(path, "--key", "id", *small)
    command = [BINARY, "write", cowl.table, path, "--key", "id", "--type", "mor"]
    enough = ["--memory-limit", "601MB"]
    for step in (command, command, [BINARY, "table", "compact", cowl.table]):
        assert measure([*step, *enough]).peak_bytes < 601e6
    assert cowl.rows("sum(length(blob))") == [[50_000_005]]
