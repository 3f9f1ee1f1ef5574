"""Queries that keep state, over Kafka, folders and other jobs' tables."""

import json
import random
import shutil
import time
from collections import Counter

import pytest
from stream_support import QUICKLY, Topic, eventually, sink

COUNTS = "k INT PRIMARY KEY NOT ENFORCED, n BIGINT"
COUNT = "INSERT INTO t SELECT k, COUNT(*) FROM k GROUP BY k;"
TIMED = "k INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND"
WINDOWS = """INSERT INTO t SELECT CAST(SECOND(window_start) AS INT), COUNT(*)
    FROM TABLE(TUMBLE(TABLE k, DESCRIPTOR(ts), INTERVAL '10' SECOND))
    GROUP BY window_start, window_end;"""


def keys(*numbers):
    return [{"k": number} for number in numbers]


def at(*seconds):
    return [{"k": 0, "ts": f"2026-01-01 00:00:{second:02}"} for second in seconds]


def drain(cowl, script, *arguments, status=0):
    return cowl.run("sql", "--drain", "-c", script, *arguments, status=status).stderr


def rows_now(cowl):
    return cowl.rows() if (cowl.table / ".hoodie/hoodie.properties").exists() else []


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.long)])
def test_a_join_and_its_totals_are_exact_after_kills(cowl, kafka, job, seed):
    choices = random.Random(seed)
    orders, people = Topic(kafka, 3), Topic(kafka)
    script = QUICKLY + orders.table("person INT, amount INT", name="o")
    script += people.table(
        "id INT PRIMARY KEY NOT ENFORCED, city INT",
        {"connector": "upsert-kafka", "key.format": "json", "value.format": "json"},
        "p",
    )
    script += sink(cowl, COUNTS, {"table.type": "MERGE_ON_READ"})
    script += "INSERT INTO t SELECT city, SUM(amount) FROM o JOIN p ON person = id GROUP BY city"
    sent, cities = [], {}
    for _ in range(5):
        running = job("sql", "-c", script).ready()
        for _ in range(4):
            new = [(choices.randrange(30), choices.randrange(100)) for _ in range(50)]
            sent += new
            orders.send(*({"person": person, "amount": amount} for person, amount in new))
            moves = [(choices.randrange(30), choices.choice([None, 1, 2, 3])) for _ in range(9)]
            cities.update(moves)
            people.send_keyed([({"id": n}, city and {"id": n, "city": city}) for n, city in moves])
        time.sleep(choices.random() / 2)
        running.kill()
    drain(cowl, script)
    totals = Counter()
    for person, amount in sent:
        totals[cities.get(person)] += amount
    assert cowl.rows() == sorted([city, total] for city, total in totals.items() if city)


def test_a_job_needs_only_its_table_and_a_restore_takes_its_state_back(cowl, kafka):
    topic = Topic(kafka)
    topic.send(*keys(1, 1, 2))
    drain(cowl, topic.table("k INT") + sink(cowl, COUNTS) + COUNT)
    cowl.table = shutil.move(cowl.table, cowl.folder / "moved")
    script = topic.table("k INT") + sink(cowl, COUNTS) + COUNT
    saved = cowl.instants()[-1]
    cowl.run("table", "savepoint", cowl.table)
    topic.send(*keys(1, 3))
    drain(cowl, script)
    assert cowl.rows() == [[1, 3], [2, 1], [3, 1]]
    cowl.run("table", "restore", cowl.table, saved)
    assert cowl.rows() == [[1, 2], [2, 1]]
    drain(cowl, script)
    assert cowl.rows() == [[1, 3], [2, 1], [3, 1]]
    before = cowl.instants()
    drain(cowl, script.replace("GROUP BY k", "group  by K -- the same\n"))
    assert cowl.instants() == before


def test_a_changed_query_is_rebuilt_only_from_all_that_it_read(cowl, kafka):
    topic = Topic(kafka)
    topic.send(*keys(1, 1, 2))
    tables = topic.table("k INT") + sink(cowl, COUNTS)
    drain(cowl, tables + COUNT)
    topic.send(*keys(3))
    before = cowl.instants()
    doubled = "INSERT INTO t SELECT k * 2, COUNT(*) FROM k GROUP BY k * 2"
    assert "has changed, and is built anew" in drain(cowl, tables + doubled)
    assert cowl.rows() == [[2, 2], [4, 1], [6, 1]]
    assert len(cowl.instants()) == len(before) + 1

    topic.expire(0, 1)
    assert "cowl.resnapshot" in drain(cowl, tables + COUNT, status=1)
    plain = "INSERT INTO t SELECT k, 1 FROM k"
    assert "cowl.resnapshot" in drain(cowl, tables + plain, status=1)
    assert cowl.rows() == [[2, 2], [4, 1], [6, 1]]
    asked = topic.table("k INT") + sink(cowl, COUNTS, {"cowl.resnapshot": "1"}) + COUNT
    drain(cowl, asked)
    topic.send(*keys(3))
    drain(cowl, asked)
    assert cowl.rows() == [[1, 1], [2, 1], [3, 2]]


def test_a_running_job_goes_on_after_its_rebuild(cowl, kafka, job):
    topic = Topic(kafka)
    topic.send(*keys(1, 1, 2))
    tables = QUICKLY + topic.table("k INT") + sink(cowl, COUNTS)
    drain(cowl, tables + "INSERT INTO t SELECT k, 7 FROM k")
    assert "cowl.resnapshot" in drain(cowl, tables + COUNT, status=1)
    hinted = COUNT.replace("INTO t", "INTO t /*+ OPTIONS('cowl.resnapshot' = 'a') */")
    running = job("sql", "-c", tables + hinted)
    eventually(cowl.rows, [[1, 2], [2, 1]])
    topic.send(*keys(2))
    eventually(cowl.rows, [[1, 2], [2, 2]])
    running.stop()


def test_windows_wait_for_every_partition_and_count_late_rows(cowl, kafka, job):
    topic = Topic(kafka, 2)
    script = QUICKLY + topic.table(TIMED) + sink(cowl, COUNTS) + WINDOWS
    topic.send(*at(1, 2, 25), partition=0)
    assert "holds back the watermark" in drain(cowl, script)
    assert cowl.rows() == []
    topic.send(*at(3, 12, 4), partition=1)
    running = job("sql", "-c", script).ready()
    eventually(cowl.rows, [[0, 3]])
    eventually(lambda: running.metric("late_rows_total"), 1)
    assert running.metric("state_bytes") > 0
    assert "1767225611" in running.get("/metrics")[1]
    assert "2026-01-01 00:00:11" in running.get("/")[1]
    running.stop()

    running = job("sql", "-c", "SET 'table.exec.source.idle-timeout' = '300ms';" + script)
    eventually(cowl.rows, [[0, 3], [10, 1]])
    running.stop()


@pytest.mark.parametrize("stand_in", [None, "", "soon", "1970-01-01 00:00:00"])
def test_a_delete_goes_by_its_own_time_if_it_has_one(cowl, kafka, stand_in):
    probes, prices = Topic(kafka), Topic(kafka)
    script = probes.table(TIMED, name="o") + prices.table(
        """k INT PRIMARY KEY NOT ENFORCED, said STRING, ts AS CAST(said AS TIMESTAMP(3)),
        WATERMARK FOR ts AS ts - INTERVAL '1' SECOND""",
        {"format": "debezium-json"},
        "p",
    )
    script += sink(cowl, COUNTS)
    script += """INSERT INTO t SELECT CAST(SECOND(o.ts) AS INT), p.k
        FROM o LEFT JOIN p FOR SYSTEM_TIME AS OF o.ts ON o.k = p.k"""
    prices.send(
        {"op": "c", "after": {"k": 0, "said": "2026-01-01 00:00:01"}},
        {"op": "c", "after": {"k": 1, "said": "2026-01-01 00:00:05"}},
        {"op": "c", "after": {"k": 2, "said": "2026-01-01 00:00:10"}},
        {"op": "d", "before": {"k": 1, "said": stand_in}},
        {"op": "d", "before": {"k": 0, "said": "2026-01-01 00:00:20"}},
        {"op": "d", "before": {"k": 2, "said": "2026-01-01 00:00:30"}},
    )
    [early, late] = [row | {"k": 1} for row in at(8, 12)]
    probes.send(early, late, *at(19, 20, 40))
    drain(cowl, script)
    # Only the deletes bring the watermark past second 9, and the last row still waits.
    assert cowl.rows() == [[8, 1], [12, None], [19, 0], [20, None]]


def test_a_window_of_processing_time_closes_with_no_more_rows(cowl, kafka, job):
    topic = Topic(kafka)
    topic.send(*keys(1, 1, 2))
    script = QUICKLY + topic.table("k INT, pt AS PROCTIME()") + sink(cowl, COUNTS)
    script += "INSERT INTO t SELECT k, COUNT(*) FROM k GROUP BY k, TUMBLE(pt, INTERVAL '1' SECOND)"
    running = job("sql", "-c", script).ready()
    eventually(cowl.rows, [[1, 2], [2, 1]])
    running.stop()


@pytest.mark.parametrize(("setting", "count"), [("", 3), ("1 h", 3), ("50 ms", 1)])
def test_state_expires_only_by_its_ttl(cowl, kafka, setting, count):
    topic = Topic(kafka)
    script = f"SET 'table.exec.state.ttl' = '{setting}';" if setting else ""
    script += topic.table("k INT") + sink(cowl, COUNTS) + COUNT
    topic.send(*keys(1, 1, 2))
    drain(cowl, script)
    time.sleep(0.1)
    topic.send(*keys(1))
    drain(cowl, script)
    assert cowl.rows() == [[1, count], [2, 1]]


def test_of_rows_with_one_key_the_table_has_the_last_that_is_left(cowl, kafka):
    topic = Topic(kafka)
    options = {"connector": "upsert-kafka", "key.format": "json", "value.format": "json"}
    script = topic.table("id INT PRIMARY KEY NOT ENFORCED, k INT", options) + sink(cowl, COUNTS)
    script += "INSERT INTO t SELECT k, id FROM k"
    for changes, rows in [
        ([(1, 5), (2, 5), (3, 5)], [[5, 3]]),
        ([(2, None)], [[5, 3]]),
        ([(3, 6)], [[5, 1], [6, 3]]),
        ([(1, None)], [[6, 3]]),
    ]:
        topic.send_keyed([({"id": n}, k and {"id": n, "k": k}) for n, k in changes])
        drain(cowl, script)
        assert cowl.rows() == rows


def test_one_group_leaves_a_having_as_the_next_enters(cowl, kafka):
    topic = Topic(kafka)
    script = topic.table("k INT") + sink(cowl, COUNTS) + COUNT.replace(";", " HAVING COUNT(*) = 2")
    for sent, rows in [(keys(1, 1, 2), [[1, 2]]), (keys(1, 2), [[2, 2]])]:
        topic.send(*sent)
        drain(cowl, script)
        assert cowl.rows() == rows


def test_one_jobs_table_feeds_the_next(cowl, kafka, job):
    topic = Topic(kafka)
    script = f"""{QUICKLY}{topic.table("k INT")}{sink(cowl, COUNTS, tail="PARTITIONED BY (n)")}
        CREATE TABLE counts ({COUNTS}) WITH ('connector' = 'hudi', 'path' = '{cowl.folder}/counts',
          'read.streaming.enabled' = 'true', 'read.start-commit' = 'earliest',
          'read.streaming.check-interval' = '0');
        INSERT INTO counts SELECT k, COUNT(*) FROM k GROUP BY k;
        INSERT INTO t SELECT CAST(n AS INT), COUNT(*) FROM counts GROUP BY n"""
    running = job("sql", "-c", script).ready(2)
    topic.send(*keys(1, 2, 3))
    eventually(cowl.rows, [[1, 3]])
    topic.send(*keys(1, 2, 3, 3))
    eventually(cowl.rows, [[2, 2], [3, 1]])
    running.stop()


def test_a_select_shows_the_changes(kafka, job):
    topic = Topic(kafka)
    query = "SELECT k, COUNT(*) FROM k GROUP BY k HAVING COUNT(*) < 3"
    running = job("sql", "--format=jsonl", "-c", topic.table("k INT") + query).ready()
    shown = []
    for lines in ([["+I", 1, 1]], [["-U", 1, 1], ["+U", 1, 2]], [["-D", 1, 2]]):
        topic.send(*keys(1))
        shown += lines
        eventually(running.lines, shown)
    running.stop()


def test_a_select_in_the_order_of_time_waits_for_the_watermark(kafka, job):
    topic = Topic(kafka)
    topic.send(*at(5, 5, 9, 3, 9, 20))
    query = topic.table(TIMED) + "SELECT SECOND(ts) FROM k ORDER BY ts"
    running = job("sql", "--format=jsonl", "-c", query)
    eventually(running.lines, [[5], [5], [9], [9]])
    running.stop()


def test_a_bad_message_or_result_is_named_and_can_be_kept_aside(cowl, kafka):
    topic = Topic(kafka)
    topic.send({"k": "1"}, {"k": "x"}, {"k": None}, {"k": "1"})
    script = topic.table("k STRING") + sink(cowl, COUNTS)
    script += "INSERT INTO t SELECT CAST(k AS INT), COUNT(*) FROM k GROUP BY CAST(k AS INT)"
    assert "offset 1" in drain(cowl, script, status=1)
    drain(cowl, script, "--reject-path", cowl.folder / "bad")
    assert cowl.rows() == [[1, 2]]
    lines = [line for file in (cowl.folder / "bad").iterdir() for line in file.open()]
    assert sorted("row" in json.loads(line) for line in lines) == [False, True]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT k, COUNT(*) FROM k GROUP BY k HAVING MAX(ts) < NOW()", "now()"),
        ("SELECT k, COUNT(*) FROM k GROUP BY k HAVING COUNT(*) > RAND()", "retracted"),
        ("SELECT * FROM k MATCH_RECOGNIZE (PATTERN (a) DEFINE a AS k > 1)", "MATCH_RECOGNIZE"),
    ],
)
def test_what_cannot_be_kept_exact_is_refused(cowl, kafka, query, cause):
    script = Topic(kafka).table(TIMED) + sink(cowl, COUNTS) + f"INSERT INTO t {query}"
    assert cause in drain(cowl, script, status=1)
    assert rows_now(cowl) == []


def test_a_java_function_is_refused(cowl):
    assert "Java or Python class" in cowl.sql_error("CREATE FUNCTION f AS 'org.example.F'")
    assert cowl.sql("CREATE FUNCTION f(x) AS x + 1; SELECT f(1)") == [[2]]


def test_updates_need_a_key_and_one_table_takes_one_query(cowl, kafka):
    source = Topic(kafka).table("k INT")
    keyless = sink(cowl, "k INT, n BIGINT", {"write.operation": "insert"})
    assert "with a key" in drain(cowl, source + keyless + COUNT, status=1)
    cowl.table = cowl.folder / "other"
    twice = source + sink(cowl, COUNTS) + COUNT + COUNT.replace("COUNT(*)", "MAX(k)")
    assert "UNION ALL" in drain(cowl, twice, status=1)


def test_explain_names_the_state(cowl, kafka):
    tables = Topic(kafka).table(TIMED) + sink(cowl, COUNTS)
    [[plan]] = cowl.sql(f"{tables} EXPLAIN {COUNT}")
    assert "has updates" in plan and "an aggregate by k: keeps a row for each group" in plan
    [[plan]] = cowl.sql(f"{tables} EXPLAIN SELECT k FROM k")
    assert "keeps no state" in plan
    assert cowl.instants() == []


def test_an_endless_datagen_is_a_stream(cowl):
    script = """CREATE TABLE k (k INT, ts TIMESTAMP(3)) WITH ('connector' = 'datagen',
        'rows-per-second' = '500', 'fields.k.min' = '1', 'fields.k.max' = '3',
        'fields.ts.max-past' = '5s');"""
    for total in (500, 1000):
        drain(cowl, script + sink(cowl, COUNTS) + COUNT)
        assert cowl.rows("count(*), sum(n)") == [[3, total]]
    assert len(cowl.sql(script + "SELECT * FROM k LIMIT 7")) == 7
