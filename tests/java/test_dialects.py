"""Random expressions, aggregates and windows give Flink's and Spark's answers, or are refused."""

import math
import os
import random
import re
from contextlib import closing, contextmanager, suppress
from functools import partial

import pytest
from random_expressions import Expressions, patterns_of, table_sql

import cowl
from tools.flink import FlinkJudge

SEED = int(os.environ.get("COWL_SEED", "1"))
NUMBER = re.compile(r"(-?\d+\.\d+(?:E-?\d+)?)")


def query(kind, expressions):
    """Texts show a value's type too: a decimal's scale, say."""
    columns = ", ".join(f"CAST({one} AS STRING) AS c{n}" for n, one in enumerate(expressions))
    if kind == "aggregate":
        return f"SELECT coalesce(g, 0) AS k, {columns} FROM v GROUP BY g"
    return f"SELECT id AS k, {columns} FROM v"


def answers(run, kind, expressions):
    """Each expression's values, in the rows' order. One that fails is left out."""
    if not expressions:
        return {}
    try:
        rows = sorted(run(query(kind, expressions)), key=lambda row: int(row[0]))
        return {one: [row[n] for row in rows] for n, one in enumerate(expressions, 1)}
    except (RuntimeError, cowl.Error) as error:
        assert not re.search("INTERNAL|__cowl|java_", str(error)), (expressions, error)
        if len(expressions) == 1:
            return {}
    half = len(expressions) // 2
    return answers(run, kind, expressions[:half]) | answers(run, kind, expressions[half:])


def is_same(ours, theirs):
    """Java's and C's functions and texts of doubles may differ in their last digits."""
    if ours is None or theirs is None or ours == theirs:
        return ours == theirs
    parts = NUMBER.split(ours), NUMBER.split(theirs)
    return len(parts[0]) == len(parts[1]) and all(
        a == b or (n % 2 and len(a + b) > 18 and is_near(a, b))
        for n, (a, b) in enumerate(zip(*parts, strict=True))
    )


def is_near(a, b):
    return math.isclose(float(a), float(b), rel_tol=1e-13)


def flinks_answers(flink, kind, expressions):
    values = {}
    for one in expressions:
        with suppress(RuntimeError):
            if kind == "shown":
                values[one] = [row[1] for row in flink.run(f"CAST({one} AS STRING)", "evaluate")]
            else:
                values[one] = flink.run(query(kind, [one]), "check")
    return values if kind == "shown" else answers(flink.run, kind, list(values))


@contextmanager
def engine_of(dialect, zone, releases, folder):
    """Gives a function that runs a statement in the engine, and one that is as `answers`."""
    if dialect == "flink":
        with closing(FlinkJudge(folder, zone)) as flink:
            yield flink.run, partial(flinks_answers, flink)
        return
    spark = releases("1.2.0")
    spark.run(f"SET spark.sql.session.timeZone={zone}")
    try:
        yield spark.run, partial(answers, spark.run)
    finally:
        spark.run("SET spark.sql.session.timeZone=UTC")


@pytest.mark.parametrize("dialect", ["spark", "flink"])
@pytest.mark.parametrize(
    ("count", "zone"),
    [
        (200, "America/New_York"),
        pytest.param(10_000, "UTC", marks=pytest.mark.long),
        pytest.param(10_000, "America/New_York", marks=pytest.mark.long),
    ],
)
def test_no_answer_differs(releases, tmp_path, dialect, count, zone):
    count = int(os.environ.get("COWL_EXPRESSIONS", count))
    maker = Expressions(random.Random(f"{SEED} {zone}"), dialect)
    table = table_sql(dialect, tmp_path)
    differences, asked, compared = [], set(), 0
    with (
        engine_of(dialect, zone, releases, tmp_path) as (run, ask_engine),
        cowl.connect(dialect=dialect) as db,
    ):
        run(table)
        db.execute(f"SET 'table.local-time-zone' = '{zone}'; {table}")

        def ask_cowl(sql):
            return db.execute(sql).fetchall()

        for kind, share in (("shown", 0.96), ("aggregate", 0.025), ("window", 0.015)):
            goal = compared + count * share
            while compared < goal:
                size = min(80 if kind == "shown" else 10, math.ceil(goal - compared) + 2)
                batch = sorted(maker.some(kind, size) - asked)
                asked.update(batch)
                ours = answers(ask_cowl, kind, batch)
                theirs = ask_engine(kind, list(ours))
                compared += len(theirs)
                differences += [
                    f"{one}\n  Cowl   {ours[one]}\n  engine {values}"
                    for one, values in theirs.items()
                    if not all(map(is_same, ours[one], values)) or len(values) != len(ours[one])
                ]
                assert len(asked) < 2 * compared + 200, "most expressions are refused"
    print(f"{dialect}: {compared} of {len(asked)} expressions were answered by both")
    assert not differences, "\n".join(sorted(differences, key=len))


# Random values seldom meet at the end of a month, or where the clock skips or repeats an hour.
EDGE_DAYS = ["1969-11-30", "2023-12-31", "2024-01-31", "2024-02-29", "2024-03-01", "2024-03-10"]
EDGE_DAYS += ["2024-04-10", "2024-10-03", "2024-11-02", "2024-11-03", "2024-11-04", "2024-12-03"]
EDGE_UNITS = ["YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR"]


def test_times_at_the_calendars_edges_are_sparks(releases, tmp_path):
    zone = "America/New_York"
    walls = [f"{day} {time}" for day in EDGE_DAYS for time in ("00:00:00", "01:30:00", "02:30:00")]
    texts = ", ".join(f"('{text}')" for text in [*walls, "2024-11-03 01:30:00-05:00"])
    times = f"SELECT s, CAST(s AS TIMESTAMP) AS t FROM (VALUES {texts}) AS v (s)"
    moved = [f"date_trunc('{unit}', t)" for unit in EDGE_UNITS]
    moved += [f"timestampadd({unit}, {n}, t)" for unit in EDGE_UNITS for n in (1, -1)]
    moved += [f"t {sign} INTERVAL 1 {unit}" for unit in ("MONTH", "DAY", "HOUR") for sign in "+-"]
    apart = [f"timestampdiff({unit}, a.t, b.t)" for unit in EDGE_UNITS]
    apart += ["months_between(a.t, b.t)", "datediff(a.t, b.t)"]
    with (
        engine_of("spark", zone, releases, tmp_path) as (run, _),
        cowl.connect(dialect="spark") as db,
    ):
        db.execute(f"SET spark.sql.session.timeZone = '{zone}'")
        for columns, source in (
            (["s", *(f"unix_seconds({one})" for one in moved)], f"({times}) AS a"),
            (["a.s", "b.s", *apart], f"({times}) AS a CROSS JOIN ({times}) AS b"),
        ):
            named = ", ".join(f"CAST({one} AS STRING) AS c{n}" for n, one in enumerate(columns))
            sql = f"SELECT {named} FROM {source}"
            ours = sorted(map(list, db.execute(sql).fetchall()))
            assert len(ours) > len(walls)
            assert ours == sorted(map(list, run(sql)))


# Their values are not the same twice, or they are tried in tests/sql/engine_dialects.test.
NOT_GENERATED = {
    *("rand", "random", "randn", "rand_integer", "uuid", "now", "curdate", "localtime"),
    *("current_date", "current_time", "current_timestamp", "localtimestamp", "proctime"),
    *("current_row_timestamp", "assert_true", "raise_error", "grouping", "grouping_id", "group_id"),
    *("explode", "explode_outer", "posexplode", "posexplode_outer", "inline", "inline_outer"),
    *("json_tuple", "stack", "current_watermark"),
}
SYNTAX = {
    *("and", "or", "not", "in", "between", "case", "when", "cast", "try_cast", "extract", "struct"),
    *("row", "range", "date_part", "datepart", "json_value", "json_object", "json_array"),
    *("from_json", "hudi_table_changes", "hudi_metadata"),
}


@pytest.mark.parametrize("dialect", ["spark", "flink"])
def test_each_function_of_the_engine_is_compared_or_refused(releases, tmp_path, dialect):
    with cowl.connect(dialect=dialect) as db:
        ours = {
            row["function"]: row["arguments"]
            for row in db.execute("SHOW FUNCTIONS").to_arrow().to_pylist()
        }
        duckdbs = set(
            db.execute("SELECT function_name FROM duckdb_functions()").to_arrow()[0].to_pylist()
        )
    with engine_of(dialect, "UTC", releases, tmp_path) as (run, _):
        theirs = {row[0].lower() for row in run("SHOW FUNCTIONS")}
    assert {name for name in theirs & duckdbs if name.isidentifier()} - set(ours) - SYNTAX == set()

    maker = Expressions(random.Random(0), dialect)
    patterns = [one for some in patterns_of(dialect).values() for one in some]
    made = " ".join(maker.fill(one, 0) for one in patterns for _ in range(150))
    called = set(re.findall(r"\w+", made.lower()))
    running = {name for name, arguments in ours.items() if arguments != "refused"}
    assert (running & theirs) - called - NOT_GENERATED == set()
