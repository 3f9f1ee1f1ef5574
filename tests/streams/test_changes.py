"""Updates and deletes, from topics and from tables, through queries."""

import base64
import random

import pytest
from stream_support import QUICKLY, Topic, eventually, sink, with_options

COLUMNS = "id INT, city STRING, n INT"
KEYED = COLUMNS + ", PRIMARY KEY (id) NOT ENFORCED"
LAYOUTS = {
    "cow": {},
    "mor": {"table.type": "MERGE_ON_READ"},
    "buckets": {
        "table.type": "MERGE_ON_READ",
        "index.type": "BUCKET",
        "hoodie.bucket.index.num.buckets": 2,
    },
    "by partition": {"index.global.enabled": "false", "write.table.version": 6},
}


def envelope(format_name, before, after):
    """The keys and values that tell of one change."""
    key = {"id": (after or before)["id"]}
    if format_name == "upsert":
        moved = before and after and before["id"] != after["id"]
        return [({"id": before["id"]}, None), (key, after)] if moved else [(key, after)]
    if format_name == "debezium-json":
        op = "u" if before and after else "c" if after else "d"
        change = {"before": before and {"id": before["id"]}, "after": after, "op": op}
        return [(key, {"schema": {}, "payload": change} if key["id"] % 2 else change)] + [
            (key, None)
        ] * (op == "d")
    kind = "update" if before and after else "insert" if after else "delete"
    old = (
        {name: value for name, value in before.items() if after[name] != value}
        if kind == "update"
        else None
    )
    if format_name == "maxwell-json":
        return [(key, {"type": kind, "data": after or before, "old": old})]
    data = {name: value and str(value) for name, value in (after or before).items()}
    return [(key, {"data": [data], "old": [old], "isDdl": False, "type": kind.upper()})]


def options_of(format_name):
    if format_name == "upsert":
        return {"connector": "upsert-kafka", "key.format": "json", "value.format": "json"}
    return {"format": format_name}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("format_name", ["upsert", "debezium-json", "canal-json", "maxwell-json"])
@pytest.mark.sample(6)
def test_the_table_is_the_query_of_the_sources_rows(cowl, kafka, format_name, layout):
    seed = random.Random(format_name + layout)
    topic = Topic(kafka)
    script = topic.table(KEYED, {**options_of(format_name), "maxOffsetsPerTrigger": 25})
    script += sink(
        cowl,
        "name STRING PRIMARY KEY, city STRING, n INT",
        LAYOUTS[layout],
        "PARTITIONED BY (city)",
    )
    script += "CREATE VIEW v AS SELECT *, 'k' || id AS name FROM k;"
    script += "INSERT INTO t WITH w AS (FROM v WHERE n > 2) SELECT name, upper(city), n FROM w"
    source = {}
    for _ in range(2):
        messages = []
        for _ in range(60):
            before = source.pop(seed.randrange(8), None)
            free = [n for n in range(8) if n not in source]
            key = before["id"] if before and seed.random() < 0.8 else seed.choice(free)
            after = {"id": key, "city": seed.choice(["a", "b", None]), "n": seed.randrange(1, 10)}
            after = None if before and seed.random() < 0.3 else after
            source |= {key: after} if after else {}
            messages += envelope(format_name, before, after)
        topic.send_keyed(messages)
        cowl.sql(script, "--drain")
        rows = [
            [f"k{key}", row["city"] and row["city"].upper(), row["n"]]
            for key, row in sorted(source.items())
        ]
        assert cowl.rows() == [row for row in rows if row[2] > 2]


def test_an_ordering_column_decides_among_a_topics_changes(cowl, kafka):
    topic = Topic(kafka)
    events = [
        ("c", 1, 20),
        ("d", 1, 10),
        ("d", 2, 30),
        ("c", 2, 25),
        ("c", 3, 40),
        ("c", 3, 40),
        ("d", 3, 40),
    ]
    topic.send(
        *(
            {"op": op, "before" if op == "d" else "after": {"id": key, "ts": ts}}
            for op, key, ts in events
        )
    )
    script = topic.table("id INT, ts INT", {"format": "debezium-json"}) + sink(
        cowl, "id INT PRIMARY KEY, ts INT"
    )
    assert (
        "is ordered by ts"
        in cowl.run("sql", "--drain", "-c", script + "INSERT INTO t FROM k").stderr
    )
    assert cowl.rows() == [[1, 20]]


def test_changes_are_shown_with_their_kinds_and_metadata(cowl, kafka):
    topic = Topic(kafka)
    source = {"database": "d", "es": 1500}
    topic.send(
        {
            **source,
            "table": "a",
            "type": "UPDATE",
            "data": [{"id": "1", "n": "2"}],
            "old": [{"n": None}],
        },
        {**source, "table": "b", "type": "DELETE", "data": [{"id": "other"}]},
        {**source, "table": "a", "type": "ALTER", "isDdl": True},
        {**source, "table": "a", "type": "DELETE", "data": [{"id": "1"}, {"id": "2"}]},
    )
    columns = "id INT, n INT, at TIMESTAMP(3) METADATA FROM 'value.event-timestamp'"
    script = (
        topic.table(columns, {"format": "canal-json", "canal-json.table.include": "a.*"}) + "FROM k"
    )
    rows = [["-U", 1, None], ["+U", 1, 2], ["-D", 1, None], ["-D", 2, None]]
    assert cowl.sql(script, "--drain") == [[*row, "1970-01-01 00:00:01.5"] for row in rows]
    topic.send({**source, "table": "a", "type": "TRUNCATE", "isDdl": True})
    assert (
        "offset 4: its `type` is truncate"
        in cowl.run("sql", "--drain", "-c", script, status=1).stderr
    )


def test_debeziums_placeholder_stands_for_the_earlier_value(cowl, kafka):
    unchanged = "__debezium_unavailable_value"
    values = {"body": "long", "image": "AP8=", "tags": ["a"], "numbers": [7]}
    omitted = {
        "body": unchanged,
        "image": base64.b64encode(unchanged.encode()).decode(),
        "tags": [unchanged],
        "numbers": list(unchanged.encode()),
    }
    columns = (
        "id INT PRIMARY KEY, city STRING, body STRING, image BYTES, tags "
        "ARRAY<STRING>, numbers ARRAY<INT>"
    )
    topic = Topic(kafka)
    script = (
        topic.table(columns, {"format": "debezium-json"})
        + sink(cowl, columns, {}, "PARTITIONED BY (city)")
        + "INSERT INTO t FROM k"
    )
    topic.send({"op": "c", "after": {"id": 1, "city": "a", **values}})
    for city in "bc":
        topic.send({"op": "u", "after": {"id": 1, "city": city, **omitted}})
        cowl.sql(script, "--drain")
        assert cowl.rows("city, body, hex(image), tags, numbers") == [
            [city, "long", "00FF", ["a"], [7]]
        ]
    topic.send({"op": "u", "after": {"id": 2, "city": "a", **omitted}})
    assert (
        "offset 3: it leaves out the unchanged value"
        in cowl.run("sql", "--drain", "-c", script, status=1).stderr
    )


def test_a_looked_up_table_that_is_gone_is_no_messages_fault(cowl, kafka, job):
    topic = Topic(kafka)
    cowl.run("write", "cities", cowl.file([{"code": "a"}]), "--key=code")
    script = QUICKLY + topic.table(COLUMNS) + sink(cowl, KEYED)
    script += "INSERT INTO t SELECT k.* FROM k JOIN hudi_scan('cities') ON city = code"
    running = job("sql", "--reject-path=bad", "-c", script).ready()
    (cowl.folder / "cities").rename(cowl.folder / "away")
    topic.send({"id": 1, "city": "a"})
    running.wait(1)
    (cowl.folder / "away").rename(cowl.folder / "cities")
    cowl.sql(script, "--drain")
    assert cowl.rows("id") == [[1]]


def test_a_stream_is_joined_to_a_table_and_unnested(cowl, kafka):
    topic = Topic(kafka)
    cowl.run("write", "cities", cowl.file([{"code": "a", "name": "Aarhus"}]), "--key=code")
    topic.send(
        {"id": 1, "city": "a", "l": [1, 2]},
        {"id": 2, "city": "b", "l": [3]},
        {"id": 1, "city": "a", "l": [4, 5]},
    )
    script = topic.table("id INT, city STRING, l ARRAY<INT>") + sink(
        cowl, "id INT PRIMARY KEY, name STRING, n INT"
    )
    script += """INSERT INTO t SELECT id, name, n FROM k LEFT JOIN hudi_scan('cities')
        ON city = code CROSS JOIN UNNEST(l) AS items(n) WHERE n % 2 = 1"""
    cowl.sql(script, "--drain")
    assert cowl.rows() == [[1, "Aarhus", 5], [2, None, 3]]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("INSERT INTO t /*+ OPTIONS('write.operation'='insert') */ FROM k", "need upserts"),
        ("INSERT OVERWRITE t FROM k", "cannot overwrite"),
        ("MERGE INTO t USING k ON t.id = k.id WHEN MATCHED THEN DELETE", "k is a stream"),
        (
            "INSERT INTO t FROM k WHERE n = 1; INSERT INTO t FROM k WHERE n = 2",
            "another INSERT already writes",
        ),
        ("INSERT INTO k VALUES (1, 'a', 1)", "cannot write to"),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(cowl, kafka, statement, cause):
    script = (
        Topic(kafka).table(KEYED, options_of("upsert"))
        + sink(cowl, KEYED)
        + "INSERT INTO t VALUES (1, 'a', 1);"
    )
    assert cause in cowl.run("sql", "--drain", "-c", script + statement, status=1).stderr


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("SELECT id, 'a', count(*) FROM k GROUP BY id", [[2, "a", 1]]),
        ("SELECT DISTINCT * FROM k", [[2, "b", 6]]),
        ("SELECT id, city, row_number() OVER () FROM k", [[2, "b", 1]]),
        ("SELECT a.* FROM k a JOIN k b USING (id)", [[2, "b", 6]]),
        ("SELECT * FROM k UNION ALL VALUES (1, 'a', 1)", [[1, "a", 1], [2, "b", 6]]),
        (
            "SELECT range, city, n FROM k RIGHT JOIN range(1, 3) ON id = range",
            [[1, None, None], [2, "b", 6]],
        ),
        ("SELECT * FROM k LIMIT 1", [[2, "b", 6]]),
        ("SELECT range, city, n FROM k, range(2)", [[0, "b", 6], [1, "b", 6]]),
        ("SELECT id + n, city, n FROM k", [[8, "b", 6]]),
    ],
)
@pytest.mark.sample(3)
def test_what_needs_state_follows_updates_and_deletes(cowl, kafka, query, rows):
    topic = Topic(kafka)
    script = topic.table(KEYED, options_of("upsert")) + sink(cowl, KEYED) + f"INSERT INTO t {query}"
    for changes in ([(1, 4), (2, 5)], [(2, 6), (1, None)]):
        topic.send_keyed([({"id": id}, n and {"id": id, "city": "b", "n": n}) for id, n in changes])
        cowl.sql(script, "--drain")
    assert cowl.rows() == rows


def source_table(options):
    options = {"connector": "hudi", "path": "source", "read.streaming.enabled": "true", **options}
    return f"CREATE TABLE s ({KEYED}) PARTITIONED BY (city) WITH ({with_options(options)});"


def change(cowl, source, statements):
    cowl.sql(source + "SET execution.runtime-mode = batch;" + statements)


@pytest.mark.parametrize("layout", ["cow", "mor"])
def test_a_table_follows_another(cowl, job, layout):
    source = source_table(
        {**LAYOUTS[layout], "read.start-commit": "earliest", "read.streaming.check-interval": 0}
    )
    change(cowl, source, "INSERT INTO s VALUES (1, 'a', 1), (2, 'b', 1), (3, 'b', 1)")
    script = (
        source
        + sink(cowl, KEYED, tail="PARTITIONED BY (city)")
        + "INSERT INTO t FROM s WHERE n < 9"
    )
    running = job("sql", "-c", QUICKLY + script).ready()
    eventually(cowl.rows, [[1, "a", 1], [2, "b", 1], [3, "b", 1]])
    change(
        cowl, source, "INSERT INTO s VALUES (2, 'a', 2), (1, 'b', 2); DELETE FROM s WHERE id = 3"
    )
    eventually(cowl.rows, [[1, "b", 2], [2, "a", 2]])
    running.kill()
    change(cowl, source, "INSERT INTO s VALUES (1, 'b', 9), (4, 'c', 1)")
    cowl.run("table", "cluster", "source", "--sort-by=n")
    cowl.sql(script, "--drain")
    assert cowl.rows() == [[2, "a", 2], [4, "c", 1]]
    assert cowl.rows("count(DISTINCT _hoodie_commit_time)") == [[2]]
    cowl.run("table", "rollback", "source")
    assert "has since been undone" in cowl.run("sql", "--drain", "-c", script, status=1).stderr


def test_a_streaming_read_begins_at_the_latest_commit(cowl, job):
    source = source_table({"read.streaming.check-interval": 1})
    change(cowl, source, "INSERT INTO s VALUES (1, 'a', 1); INSERT INTO s VALUES (2, 'a', 1)")
    assert cowl.sql(source + "SELECT id FROM s ORDER BY id", "--drain") == [[2]]
    running = job("sql", "--format=jsonl", "-c", source + "SELECT id, n FROM s").ready()
    eventually(running.lines, [[2, 1]])
    change(cowl, source, "DELETE FROM s WHERE id = 2; UPDATE s SET n = 5")
    eventually(running.lines, [[2, 1], [1, 5]])
    running.stop()


@pytest.mark.parametrize("version", [6, 9])
def test_a_changelog_gives_every_commits_changes(cowl, version):
    options = {**LAYOUTS["mor"], "changelog.enabled": "true", "write.table.version": version}
    source = source_table({**options, "read.start-commit": "earliest"})
    change(
        cowl,
        source,
        "INSERT INTO s VALUES (1, 'a', 0), (2, 'a', 0);"
        + "UPDATE s SET n = n + 1 WHERE id = 1;" * 2
        + "DELETE FROM s WHERE id = 2",
    )
    updates = [["-U", 1, 0], ["+U", 1, 1], ["-U", 1, 1], ["+U", 1, 2]]
    for _ in range(2):
        assert cowl.sql(source + "SELECT id, n FROM s", "--drain") == [
            ["+I", 1, 0],
            ["+I", 2, 0],
            *updates,
            ["-D", 2, 0],
        ]
        assert cowl.sql(source + "SET execution.runtime-mode = batch; FROM s") == [[1, "a", 2]]
        cowl.run("table", "compact", "source")


@pytest.mark.parametrize("layout", ["cow", "mor"])
def test_a_changelog_gives_older_commits_in_todays_columns(cowl, layout):
    options = {**LAYOUTS[layout], "changelog.enabled": "true", "read.start-commit": "earliest"}
    change(cowl, source_table(options), "INSERT INTO s VALUES (1, 'a', 1); UPDATE s SET n = 2")
    cowl.run("write", "source", cowl.file("id,city,n,note\n2,a,5000000000,new\n"))
    options |= {"connector": "hudi", "path": "source", "read.streaming.enabled": "true"}
    script = f"CREATE TABLE s WITH ({with_options(options)}); SELECT id, n, note FROM s"
    assert cowl.sql(script, "--drain") == [
        ["+I", 1, 1, None],
        ["-U", 1, 1, None],
        ["+U", 1, 2, None],
        ["+I", 2, 5000000000, "new"],
    ]


def test_a_write_that_is_still_running_is_not_passed(cowl):
    source = source_table({"read.start-commit": "earliest"})
    change(cowl, source, "".join(f"INSERT INTO s VALUES ({n}, 'c{n}', 1);" for n in range(2)))
    slow = sorted(cowl.folder.glob("source/.hoodie/*.commit"))[1]
    slow.rename(cowl.folder / "later")
    (cowl.folder / "source/.hoodie/.heartbeat" / slow.name[:17]).touch()
    change(cowl, source, "INSERT INTO s VALUES (2, 'c2', 1)")
    script = source + sink(cowl, KEYED) + "INSERT INTO t FROM s"
    assert "are not read until that write ends" in cowl.run("sql", "--drain", "-c", script).stderr
    assert cowl.rows("id") == [[0]]
    (cowl.folder / "later").rename(slow)
    cowl.sql(script, "--drain")
    assert cowl.rows("id") == [[0], [1], [2]]
