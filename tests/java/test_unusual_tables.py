"""Java Hudi and Cowl take turns on tables with nested or binary keys, and other unusual shapes."""

import json

import pyarrow as pa
import pytest
from support import flags

WRITE = "hoodie.datasource.write."
TYPES = {"cow": "COPY_ON_WRITE", "mor": "MERGE_ON_READ"}
PLAIN = {WRITE + "recordkey.field": "id", WRITE + "precombine.field": "ts"}


def nested(n, ts):
    return {"who": {"id": n, "home": {"city": f"c{n % 2}"}}, "seen": {"ts": ts}}


def flat(n, ts):
    return {"id": n, "ts": ts, "p": f"c{n % 2}"}


def binary(n, ts):
    return {"id": bytes([0, 255, n]), "ts": ts}


# A row's key and ordering value; the options; and the expression of its number.
SHAPES = {
    "nested": (
        nested,
        {WRITE + "recordkey.field": "who.id", WRITE + "precombine.field": "seen.ts"}
        | {WRITE + "partitionpath.field": "who.home.city"},
        "who.id",
    ),
    "dropped": (
        flat,
        PLAIN | {WRITE + "partitionpath.field": "p", WRITE + "drop.partition.columns": "true"},
        "concat(p, ' ', id)",
    ),
    "binary": (binary, PLAIN, "lower(hex(id))"),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("version", [6, 9])
@pytest.mark.parametrize("first", ["java", "cowl"])
@pytest.mark.sample(3)
def test_taking_turns(cowl, releases, shape, kind, version, first):
    java, (row_of, options, number) = releases("1.2.0"), SHAPES[shape]
    options = options | {
        WRITE + "table.type": TYPES[kind],
        "hoodie.write.table.version": str(version),
    }
    options |= {
        "hoodie.record.merge.mode": "EVENT_TIME_ORDERING",
        "hoodie.parquet.small.file.limit": "0",
    }
    options |= {WRITE + "payload.class": "org.apache.hudi.common.model.DefaultHoodieRecordPayload"}
    model = {}

    def write(writer, changes):
        rows = pa.Table.from_pylist([row_of(n, ts) | {"v": f"{n} {ts}"} for n, ts in changes])
        if writer == "java":
            # A MERGE_ON_READ table that Java makes by an upsert keeps its partition columns.
            operation = {WRITE + "operation": "upsert" if model else "insert"}
            java.write(cowl.table, cowl.file(rows), options | operation)
        else:
            cowl.write(rows, *flags(options))
        for n, ts in changes:
            model[n] = max(ts, model.get(n, ts))

    def check():
        query = f"SELECT v, {number} FROM t ORDER BY v"
        rows = cowl.sql(f"CREATE TABLE t USING hudi LOCATION '{cowl.table}';" + query)
        assert [v for v, _ in rows] == [f"{n} {ts}" for n, ts in sorted(model.items())]
        assert java.query(cowl.table, query) == rows

    second = "cowl" if first == "java" else "java"
    write(first, [(1, 5), (2, 5), (3, 5)])
    write(second, [(1, 6), (2, 4), (4, 5)])
    write(first, [(1, 3), (4, 7), (5, 5)])
    cowl.sql(f"CREATE TABLE t USING hudi LOCATION '{cowl.table}'; DELETE FROM t WHERE v = '3 5'")
    del model[3]
    check()
    if kind == "mor":
        cowl.verb("compact")
        check()
    assert cowl.verb("check") == []


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.sample(1)
def test_enums_and_fixed_bytes(cowl, releases, kind):
    java = releases("1.2.0")
    options = PLAIN | {WRITE + "table.type": TYPES[kind], "hoodie.parquet.small.file.limit": "0"}
    cowl.sql(f"""CREATE TABLE t (id INT, ts BIGINT, suit STRING, code BINARY) USING hudi
        OPTIONS (primaryKey = 'id', preCombineField = 'ts', type = '{kind}') LOCATION 't'""")
    # Only Java's own client makes such a table, so its schema is put in by hand.
    types = {"id": "int", "ts": "long", "code": {"type": "fixed", "name": "code", "size": 2}}
    types["suit"] = {"type": "enum", "name": "suit", "symbols": ["CLUBS", "HEARTS"]}
    fields = [{"name": k, "type": ["null", v], "default": None} for k, v in types.items()]
    schema = json.dumps({"type": "record", "name": "t_record", "fields": fields})
    with (cowl.table / ".hoodie/hoodie.properties").open("a") as properties:
        properties.write(f"hoodie.table.create.schema={schema}\n")

    def rows(*values):
        names = ["id", "ts", "code", "suit"]
        return pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in values])

    cowl.write(
        rows([1, 1, b"ab", "CLUBS"], [2, 1, None, None], [3, 1, b"cd", "CLUBS"]), *flags(options)
    )
    cowl.write(rows([2, 2, b"ef", "HEARTS"]), *flags(options))
    assert "takes only CLUBS, HEARTS" in cowl.refuses(rows([4, 1, b"ab", "SPADES"]))
    assert "exactly 2 bytes" in cowl.refuses(rows([4, 1, b"abc", "CLUBS"]))
    query = "SELECT id, hex(code), suit FROM t ORDER BY id"
    wanted = [[1, "6162", "CLUBS"], [2, "6566", "HEARTS"], [3, "6364", "CLUBS"]]
    assert java.query(cowl.table, query) == wanted
    if kind == "mor":
        java.compact(cowl.table, options={"hoodie.write.table.version": "6"})
    cowl.write(rows([3, 2, b"gh", "HEARTS"]), *flags(options))
    cowl.verb("compact")
    wanted[2] = [3, "6768", "HEARTS"]
    assert java.query(cowl.table, query) == cowl.rows("id, hex(code), suit") == wanted


@pytest.mark.parametrize("version", [6, 9])
@pytest.mark.sample(1)
def test_a_time_of_day_is_a_number_to_java(cowl, releases, version):
    java = releases("1.2.0")
    table = f"""CREATE TABLE t (id INT, at TIME, v INT) USING hudi LOCATION 't'
        TBLPROPERTIES (primaryKey = 'id', type = 'mor', 'hoodie.write.table.version' = '{version}',
        'hoodie.metadata.index.column.stats.enable' = 'true');"""
    script = """INSERT INTO t VALUES (1, TIME '00:00:01', 1), (2, TIME '00:00:02', 2);
        UPDATE t SET at = TIME '00:00:03' WHERE id = 1; ALTER TABLE t RENAME COLUMN v TO w;
        UPDATE t SET w = 4 WHERE id = 2"""
    cowl.sql(table + script, "--dialect=default")
    options = {"hoodie.schema.on.read.enable": "true", "hoodie.enable.data.skipping": "true"}
    # This release skips files only by index definitions, which version 6 does not have.
    java.run(
        f"SET hoodie.fileIndex.dataSkippingFailureMode={'strict' if version > 6 else 'fallback'}"
    )
    query = "SELECT id, at, w FROM t WHERE at > 1500000 ORDER BY id"
    for _ in range(2):
        assert java.query(cowl.table, query, options) == [[1, 3_000_000, 1], [2, 2_000_000, 4]]
        cowl.verb("compact")
    assert cowl.rows("at::TEXT") == [["00:00:02"], ["00:00:03"]]
    late = "SELECT id FROM hudi_scan('t') WHERE \"at\" > TIME '00:00:02'"
    assert (cowl.sql(late), cowl.verb("check")) == ([[1]], [])
