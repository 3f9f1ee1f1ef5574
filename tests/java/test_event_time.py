"""Windows, watermarks and late rows beside real Flink, which emits a watermark after every row."""

import os
import random
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest
from stream_support import Topic, sink

from tools.flink import FlinkJudge

pytestmark = pytest.mark.xdist_group("kafka")

SEED = int(os.environ.get("COWL_SEED", "1"))
COLUMNS = """id INT, k INT, v INT, ties INT, ts TIMESTAMP(3),
    WATERMARK FOR ts AS ts - INTERVAL '2' SECOND"""
APPENDS = {"write.operation": "insert"}
OPTIONS = {
    "format": "json",
    "scan.startup.mode": "earliest-offset",
    "scan.bounded.mode": "latest-offset",
    "scan.watermark.emit.strategy": "on-event",
}


def seconds(count):
    return f"INTERVAL '{count}' SECOND"


TUMBLE = f"TABLE(TUMBLE(TABLE e, DESCRIPTOR(ts), {seconds(4)}))"
HOP = f"TABLE(HOP(TABLE e, DESCRIPTOR(ts), {seconds(2)}, {seconds(6)}))"
CUMULATE = f"TABLE(CUMULATE(TABLE e, DESCRIPTOR(ts), {seconds(2)}, {seconds(6)}))"
SESSION = f"TABLE(SESSION(TABLE e PARTITION BY k, DESCRIPTOR(ts), {seconds(3)}))"
BY_WINDOW = "GROUP BY window_start, window_end"
TOTALS = "SELECT k, window_start, window_end, SUM(v) * 100 + COUNT(*) FROM {} " + BY_WINDOW + ", k"
OLDER = "SELECT k, {0}_START(ts, {1}), {0}_END(ts, {1}), SUM(v) FROM e GROUP BY k, {0}(ts, {1})"
OVER = (
    "SELECT id, k, 0, SUM(v) OVER (PARTITION BY k ORDER BY ts {} PRECEDING AND CURRENT ROW) FROM e"
)
RANKED = """SELECT id, k, window_end, n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY
    window_start, window_end ORDER BY {}) AS n FROM {}) WHERE n <= {}"""
INTERVAL = f"""SELECT l.id, r.id, l.v, r.v FROM f l {{}} JOIN g r ON l.k = r.k
    AND r.ts BETWEEN l.ts - {seconds(1)} AND l.ts + {seconds(2)}"""
TEMPORAL = """SELECT f.id, r.id, f.v, r.v FROM f {} JOIN rates FOR SYSTEM_TIME AS OF f.ts AS r
    ON f.k = r.k"""
# Rows of `e` may be late. Those of `f` and `g` are not, since two sources' turns are chance.
QUERIES = {
    "tumble": TOTALS.format(TUMBLE),
    "hop": TOTALS.format(HOP),
    "cumulate": TOTALS.format(CUMULATE),
    "session": TOTALS.format(SESSION),
    "older-tumble": OLDER.format("TUMBLE", seconds(4)),
    "older-hop": OLDER.format("HOP", f"{seconds(2)}, {seconds(6)}"),
    "older-session": OLDER.format("SESSION", seconds(3)),
    "chained": f"""WITH w AS (SELECT k, window_time AS rt, SUM(v) AS v FROM {TUMBLE}
        {BY_WINDOW}, window_time, k) SELECT 0, window_start, window_end, MAX(v)
        FROM TABLE(TUMBLE(TABLE w, DESCRIPTOR(rt), {seconds(12)})) {BY_WINDOW}""",
    "window-top": RANKED.format("v DESC, id", HOP, 2),
    "window-first": RANKED.format("ts", TUMBLE, 1),
    "window-last": RANKED.format("ts DESC", CUMULATE, 1),
    "window-rollup": f"""SELECT window_start, k, SUM(v), GROUPING(k) FROM {TUMBLE}
        {BY_WINDOW}, ROLLUP (k)""",
    "window-distinct": f"""SELECT window_start, COUNT(DISTINCT v), AVG(v),
        COUNT(*) FILTER (WHERE k = 1) FROM {HOP} {BY_WINDOW}""",
    "window-join": f"""SELECT l.id, r.id, l.window_end, r.window_end
        FROM (SELECT * FROM {TUMBLE.replace("TABLE e", "TABLE f")}) l
        FULL JOIN (SELECT * FROM {TUMBLE.replace("TABLE e", "TABLE g")}) r
        ON l.k = r.k AND l.window_start = r.window_start AND l.window_end = r.window_end""",
    "over-rows": OVER.format("ROWS BETWEEN 2"),
    "over-range": OVER.format(f"RANGE BETWEEN {seconds(3)}"),
    "over-all": OVER.format("RANGE BETWEEN UNBOUNDED"),
    "over-all-rows": OVER.format("ROWS BETWEEN UNBOUNDED"),
    # Flink gives rows of one time the same LAG, so a partition has no two of them here.
    "lag": "SELECT id, k, v, LAG(v) OVER (PARTITION BY k, ties ORDER BY ts) FROM e",
    "last": """SELECT id, k, ts, v FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY k
        ORDER BY ts DESC) AS n FROM e) WHERE n = 1""",
    "watermark": "SELECT id, k, CURRENT_WATERMARK(ts), v FROM e",
    "interval": INTERVAL.format(""),
    "full-interval": INTERVAL.format("FULL"),
    "temporal": TEMPORAL.format(""),
    "left-temporal": TEMPORAL.format("LEFT"),
    "temporal-deletes": TEMPORAL.format("LEFT").replace("rates", "logged"),
    "temporal-deletes-by-text": TEMPORAL.format("LEFT").replace("rates", "spelled"),
    "temporal-deletes-filtered": TEMPORAL.format("").replace("rates", "logged") + " AND r.v > 3",
    # Flink's aggregates lose rows unless the offset is a multiple of the step (FLINK-36664).
    "tumble-offset": "SELECT id, k, window_start, window_end FROM "
    + TUMBLE.replace(seconds(4), f"{seconds(4)}, {seconds(1)}"),
    "cumulate-offset": TOTALS.format(CUMULATE.replace(seconds(6), f"{seconds(6)}, {seconds(2)}")),
}
LOGGED = """id INT, k INT, v INT, ts TIMESTAMP(3) METADATA FROM 'value.source.timestamp' VIRTUAL,
    PRIMARY KEY (k) NOT ENFORCED, WATERMARK FOR ts AS ts - INTERVAL '2' SECOND"""
# The texts do not sort as their times do.
SPELLED = """id INT, k INT, v INT, said STRING, ts AS TO_TIMESTAMP(said, 'ss.SSS mm HH dd/MM/yyyy'),
    PRIMARY KEY (k) NOT ENFORCED, WATERMARK FOR ts AS ts - INTERVAL '2' SECOND"""
RATES = """CREATE VIEW rates AS SELECT id, k, v, ts FROM (SELECT *, ROW_NUMBER() OVER
    (PARTITION BY k ORDER BY ts DESC) AS n FROM g) WHERE n = 1;"""


def events(choices, most_behind):
    """Times are often on a window's very bounds. `ties` counts a time's rows so far."""
    latest, ties = 0, Counter()
    for number in range(300):
        millis = latest + 500 * choices.randint(-most_behind, 4) + choices.choice([0, 0, -1, 1])
        latest = max(latest, round(millis / 500) * 500)
        time = datetime(2026, 1, 1) + timedelta(milliseconds=millis)
        ties[time] += 1
        yield {
            "id": number,
            "k": choices.randrange(3),
            "v": choices.randrange(10),
            "ties": ties[time],
            "ts": time.isoformat(" ", "milliseconds"),
        }


def logged_changes(choices):
    """Debezium's messages, a few seconds apart, in which each key comes and goes."""
    rows, millis = {}, int(datetime(2026, 1, 1, tzinfo=timezone.utc).timestamp() * 1000)
    for number in range(40):
        millis += 500 * choices.randint(1, 6)
        key = choices.randrange(3)
        before = rows.pop(key, None)
        time = datetime.fromtimestamp(millis / 1000, timezone.utc)
        said = {"said": f"{time:%S}.{millis % 1000:03} {time:%M %H %d/%m/%Y}"}
        if before is None or choices.random() < 0.5:
            rows[key] = {"id": number, "k": key, "v": choices.randrange(10), **said}
        operation = "c" if before is None else "u" if key in rows else "d"
        yield {
            "op": operation,
            "before": before | said if operation == "d" else before,
            "after": rows.get(key),
            "source": {"ts_ms": millis},
        }


@pytest.fixture(scope="module")
def judged(kafka, tmp_path_factory):
    """Gives the tables' script, and a Flink that has run it."""
    choices, script = random.Random(SEED), ""
    for name, most_behind in [("e", 14), ("f", 2), ("g", 2)]:
        topic = Topic(kafka)
        topic.send(*events(choices, most_behind))
        script += topic.table(COLUMNS, OPTIONS, name)
    topic = Topic(kafka)
    topic.send(*logged_changes(choices))
    for name, columns in {"logged": LOGGED, "spelled": SPELLED}.items():
        script += topic.table(columns, OPTIONS | {"format": "debezium-json"}, name)
    with closing(FlinkJudge(tmp_path_factory.mktemp("flink"), "UTC", "streaming")) as flink:
        for statement in (script + RATES).split(";")[:-1]:
            flink.run(statement)
        yield script + RATES, flink


@pytest.mark.parametrize("name", QUERIES)
def test_the_rows_are_flinks(cowl, judged, name):
    script, flink = judged
    texts = ", ".join(f"CAST({column} AS STRING)" for column in "abcd")
    query = f"SELECT {texts} FROM ({QUERIES[name]}) AS q (a, b, c, d)"
    key = ", PRIMARY KEY (b) NOT ENFORCED" if name == "last" else ""
    table = sink(cowl, "a STRING, b STRING, c STRING, d STRING" + key, {} if key else APPENDS)
    cowl.sql(f"{script}{table}INSERT INTO t {query}")
    theirs = flink.run(query)
    assert len(theirs) >= 3
    assert sorted(cowl.rows(), key=str) == sorted(theirs, key=str)
