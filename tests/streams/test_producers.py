"""Messages as Debezium, Kafka Connect, Canal, Maxwell and Avro's serializers write them."""

import base64
import io
import json
from contextlib import closing

import fastavro
import pytest
from stream_support import Topic, sink

from tools.debezium import Registry

DECIMAL = "org.apache.kafka.connect.data.Decimal"


def digits(number):
    return base64.b64encode(
        number.to_bytes(number.bit_length() // 8 + 1, "big", signed=True)
    ).decode()


def typed(kind, name=None, **parameters):
    name = name if name is None or "." in name else f"io.debezium.time.{name}"
    return {"type": kind, "name": name, "parameters": {k: str(v) for k, v in parameters.items()}}


def struct(**fields):
    return {"type": "struct", "fields": [{"field": name, **one} for name, one in fields.items()]}


def change(op="c", before=None, **columns):
    """Each column is its schema and its value."""
    row = struct(**{name: schema for name, (schema, _) in columns.items()})
    after = {name: value for name, (_, value) in columns.items()}
    schema = struct(before=row, after=row, op=typed("string"))
    return {"schema": schema, "payload": {"before": before, "after": after, "op": op}}


def canal(kind, value, **more):
    return {"type": "INSERT", "mysqlType": {"v": kind}, "data": [{"v": value}], **more}


def record(name="r", **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def avro(schema, row, id=None, named=None):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, fastavro.parse_schema(schema, dict(named or {})), row)
    return (b"" if id is None else b"\0" + id.to_bytes(4, "big")) + out.getvalue()


def shown(cowl, kafka, columns, options, *messages, select="v::VARCHAR"):
    topic = Topic(kafka)
    topic.send(*messages)
    script = topic.table(columns, options) + f"SET cowl.dialect = default; SELECT {select} FROM k"
    result = cowl.run("sql", "--drain", "--format=jsonl", "-c", script, status=None)
    rows = [list(json.loads(line).values())[-1] for line in result.stdout.splitlines()]
    return result.stderr if result.returncode else rows


def streamer(cowl, topic, *more, status=0):
    flags = ["--kafka-topic", topic.name, "--kafka-bootstrap-servers", topic.kafka.servers]
    flags += ["--target-base-path", cowl.table, "--record-key-field=id", "--drain"]
    return cowl.run("stream", *flags, *more, status=status).stderr


VARIABLE = {
    **struct(scale=typed("int32"), value=typed("bytes")),
    "name": "io.debezium.data.VariableScaleDecimal",
}
LOGICAL = [
    (typed("bytes", DECIMAL, scale=2), digits(-50), "DECIMAL(10, 3)", "-0.500"),
    (typed("bytes", DECIMAL, scale=2), digits(10**50), "STRING", "1" + "0" * 48 + ".00"),
    (typed("bytes", DECIMAL, scale=0), "1234", "BIGINT", "-2658824"),
    (typed("bytes", DECIMAL, scale=-2), digits(5), "DOUBLE", "500.0"),
    (typed("bytes", DECIMAL, scale=2), 19.99, "DECIMAL(10, 2)", "19.99"),
    (typed("string"), "1234", "DECIMAL(10, 2)", "1234.00"),
    (VARIABLE, {"scale": 3, "value": digits(-256)}, "STRING", "-0.256"),
    (typed("int32", "Date"), -1, "STRING", "1969-12-31"),
    (typed("int32", "Time"), 1500, "TIME", "00:00:01.5"),
    (typed("int64", "MicroTime"), -90_000_000_000, "STRING", "-25:00:00"),
    (typed("int64", "Timestamp"), -1, "TIMESTAMP(3)", "1969-12-31 23:59:59.999"),
    (typed("int64", "Timestamp"), 1500, "BIGINT", "1500"),
    (typed("int64", "NanoTimestamp"), 1_000_001_999, "TIMESTAMP(6)", "1970-01-01 00:00:01.000001"),
    (typed("int64", "MicroTimestamp"), 9223372036825200000, "STRING", "infinity"),
    (typed("string", "IsoDate"), "2024-01-31Z", "DATE", "2024-01-31"),
    (typed("bytes", "io.debezium.data.Bits", length=12), "AQg=", "INT", "2049"),
    (typed("string", "io.debezium.data.EnumSet"), "a,c", "ARRAY<STRING>", "[a, c]"),
    (typed("string"), "6f776c", "BYTES", "owl"),
    ({"type": "array", "items": typed("int32", "Date")}, [1], "ARRAY<DATE>", "[1970-01-02]"),
    ({"type": "map", "values": typed("int32")}, [[7, 1]], "MAP<STRING, INT>", "{7=1}"),
]


@pytest.mark.parametrize("form", ["debezium-json", "json"])
def test_a_messages_own_schema_says_what_its_values_mean(cowl, kafka, form):
    message = change(**{f"c{n}": case[:2] for n, case in enumerate(LOGICAL)})
    if form == "json":
        message = {"schema": message["schema"]["fields"][0], "payload": message["payload"]["after"]}
    columns = ", ".join(f"c{n} {case[2]}" for n, case in enumerate(LOGICAL))
    every = f"[{', '.join(f'c{n}::VARCHAR' for n in range(len(LOGICAL)))}]"
    tombstone = {"schema": None, "payload": None}
    rows = shown(cowl, kafka, columns, {"format": form}, message, tombstone, select=every)
    assert rows == [[case[3] for case in LOGICAL]]


@pytest.mark.parametrize(
    ("form", "column", "message", "cause"),
    [
        ("debezium-json", "v DATE", change(v=(typed("int32"), 5)), "does not tell its unit"),
        (
            "debezium-json",
            "v DATE",
            {"op": "c", "after": {"v": 20240506}},
            "does not tell its unit",
        ),
        ("debezium-json", "v DECIMAL(9, 2)", {"op": "c", "after": {"v": "B88="}}, "its scale"),
        ("debezium-json", "v BYTES", change(v=(typed("string"), "abcd")), "binary.handling.mode"),
        ("debezium-json", "v INT", {"op": "c", "after": {"w": 1}}, "none of the columns"),
        ("json", "v INT", {"op": "c", "after": {"v": 1}}, "none of the columns"),
        ("canal-json", "v STRING", canal("enum", "2"), "whose label"),
        ("maxwell-json", "v BYTES", {"type": "insert", "data": {"v": 1234}}, "a number"),
    ],
)
def test_what_could_mean_two_things_is_a_bad_message(cowl, kafka, form, column, message, cause):
    error = shown(cowl, kafka, column, {"format": form}, message)
    assert "offset 0" in error and cause in error


def test_canal_and_maxwell_have_their_own_rules(cowl, kafka):
    form = {"format": "canal-json"}
    messages = [canal("enum('s','it''s')", "2"), canal("set('a','b','c')", "5")]
    messages += [{"type": "TIDB_WATERMARK", "data": None}, canal("enum", "label")]
    assert shown(cowl, kafka, "v STRING", form, *messages) == ["it's", "a,c", "label"]
    messages = [canal("blob", "ab\u00ff0"), canal("bit(12)", "2049")]
    assert shown(cowl, kafka, "v BYTES", form, *messages, select="hex(v)") == ["6162FF30", "0801"]
    assert shown(cowl, kafka, "v DATE", form, canal("date", "0000-00-00")) == [None]
    topic = Topic(kafka)
    topic.send({"type": "insert", "data": {"v": "1970-01-01 00:00:01"}})
    script = topic.table("v TIMESTAMP_LTZ(3)", {"format": "maxwell-json"})
    script += "SET table.local-time-zone = Asia/Tokyo; SELECT epoch_ms(v) FROM k"
    assert cowl.sql(script, "--drain") == [["+I", 1000]]


def test_json_as_other_languages_write_it(cowl, kafka):
    messages = [b'{"v":"a"}\n{"v":"b"}\n', b'\0\0\0\0\1{"v":"c"}', b'{"V":1,"v":"d"}']
    messages += [b'{"v":"e","V":1}', b'{"V":"f"}', b'{"v":"\\ud83d"}']
    assert shown(cowl, kafka, "v STRING", {}, *messages) == [*"abcdef\ufffd"]
    assert shown(cowl, kafka, "v BIGINT", {}, b'{"v":1.0E7}') == ["10000000"]
    nanos = {"v": "2024-05-06T07:08:09.123456789"}
    assert shown(cowl, kafka, "v TIMESTAMP(6)", {}, nanos) == ["2024-05-06 07:08:09.123456"]


def test_a_key_may_be_wrapped_too(cowl, kafka):
    topic = Topic(kafka)
    keys = [{"schema": struct(id=typed("int32")), "payload": {"id": 1}}]
    keys += [{"schema": typed("int32"), "payload": 2}]
    topic.send_keyed([(key, {"v": "a"}) for key in keys])
    options = {"connector": "upsert-kafka", "key.format": "json", "value.format": "json"}
    script = topic.table("id INT PRIMARY KEY, v STRING", options) + "SELECT id FROM k"
    assert cowl.sql(script, "--drain") == [["+I", 1], ["+I", 2]]


def test_each_placeholder_keeps_the_earlier_value(cowl, kafka):
    word = "__debezium_unavailable_value"
    first = {"id": 1, "u": ["x"], "raw": "YQ==", "h": "{}", "n": 1}
    second = {"id": 1, "u": ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"], "n": 2}
    second |= {"raw": base64.b64encode(word.encode()).decode(), "h": f'{{"{word}":"{word}"}}'}
    topic = Topic(kafka)
    topic.send({"op": "c", "after": first}, {"op": "u", "after": second})
    columns = "id INT PRIMARY KEY, u ARRAY<STRING>, raw STRING, h STRING, n INT"
    script = topic.table(columns, {"format": "debezium-json"}) + sink(cowl, columns)
    cowl.sql(script + "INSERT INTO t SELECT * FROM k", "--drain")
    assert cowl.rows() == [[1, ["x"], "YQ==", "{}", 2]]


def test_the_streamer_makes_and_evolves_its_table_from_the_messages(cowl, kafka):
    topic = Topic(kafka)
    price = (typed("bytes", DECIMAL, scale=2, **{"connect.decimal.precision": 9}), digits(1999))
    topic.send(change(id=(typed("int32"), 1), n=(typed("int32"), 1), price=price))
    streamer(cowl, topic, "--format=debezium-json")
    wider = {"n": (typed("int64"), 2**40), "sold at": (typed("int64", "Timestamp"), 0)}
    topic.send(change(id=(typed("int32"), 2), n=(typed("int32"), 2)))
    topic.send(change(id=(typed("int32"), 3), **wider), change(id=(typed("int32"), 4)))
    streamer(cowl, topic, "--format=debezium-json")
    assert cowl.rows() == [
        [1, 1, 19.99, None],
        [2, 2, None, None],
        [3, 2**40, None, "1970-01-01 00:00:00"],
        [4, None, None, None],
    ]
    # A table that was made otherwise may leave columns out on purpose.
    cowl.table = cowl.folder / "narrow"
    cowl.write("id\n0\n", "--key=id")
    streamer(cowl, topic, "--format=debezium-json")
    assert cowl.rows() == [[0], [1], [2], [3], [4]]


@pytest.mark.parametrize("form", ["avro", "json"])
def test_avros_unions(cowl, kafka, form):
    schema = record(id="int", v=["null", "string", "long"], n=["int", "long"], o=["null", "string"])
    rows = [{"id": 1, "v": "x", "n": 1, "o": "a"}, {"id": 2, "v": 7, "n": 2**40, "o": None}]
    text = io.StringIO()
    fastavro.json_writer(text, schema, rows)
    topic = Topic(kafka)
    topic.send(
        *(
            [avro(schema, row) for row in rows]
            if form == "avro"
            else text.getvalue().encode().splitlines()
        )
    )
    streamer(
        cowl,
        topic,
        "--format",
        form,
        "--source-avro-schema-path",
        cowl.file(json.dumps(schema), "avsc"),
    )
    assert cowl.arrow().sort_by("id").to_pylist() == [
        {**rows[0], "v": {"member0": "x", "member1": None}},
        {**rows[1], "v": {"member0": None, "member1": 7}},
    ]


def test_avro_fields_that_no_table_could_hold_may_be_left_out(cowl, kafka):
    schema = record("node", ping=record("ping"), parent=["null", "node"], v=["string", "long"])
    leaf = {"ping": {}, "parent": None, "v": "a"}
    options = {"format": "avro", "avro.schema.file": cowl.file(json.dumps(schema), "avsc")}
    messages = [avro(schema, leaf), avro(schema, {"ping": {}, "parent": leaf, "v": 7})]
    assert shown(cowl, kafka, "v STRING", options, *messages) == ["a", "7"]


def test_a_properties_file_is_utf_8(cowl, kafka):
    topic = Topic(kafka)
    topic.send(
        *({"type": "INSERT", "table": table, "data": [{"id": n}]} for n, table in enumerate("订单"))
    )
    cowl.write("id\n9\n", "--key=id")
    text = "format=canal-json\ncanal-json.table.include=单\n"
    assert "not UTF-8" in streamer(cowl, topic, "--props", cowl.file(text.encode("gbk")), status=1)
    streamer(cowl, topic, "--props", cowl.file(text))
    assert cowl.rows() == [[1], [9]]


def test_debeziums_avro_from_a_real_registry(cowl, kafka):
    time = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
    row = {**record("Value", id="int", at=["null", time]), "namespace": "shop"}
    named = {}
    fastavro.parse_schema(row, named)
    image = ["null", "shop.Value"]
    envelope = record(
        "Envelope", before=image, after=image, op="string", source=record("Source", table="string")
    )
    changes = [(None, 1, "r"), (None, 2, "c"), (2, 3, "u"), (1, None, "d")]
    with closing(Registry(cowl.folder)) as registry:
        registry.ask("/subjects/row/versions", {"schema": json.dumps(row)})
        references = [{"name": "shop.Value", "subject": "row", "version": 1}]
        given = {"schema": json.dumps(envelope), "references": references}
        id = registry.ask("/subjects/changes/versions", given)["id"]
        topic = Topic(kafka)
        for *keys, op in changes:
            before, after = (key and {"id": key, "at": key} for key in keys)
            message = {"before": before, "after": after, "op": op, "source": {"table": "s"}}
            topic.send(avro(envelope, message, id, named))
        form = "debezium-avro-confluent"
        options = {"format": form, f"{form}.url": registry.url}
        streamer(cowl, topic, *(f"-o{key}={value}" for key, value in options.items()))
        assert cowl.rows() == [[3, "1970-01-01 00:00:00.000003"]]
        script = topic.table("id INT, t STRING METADATA FROM 'value.source.table'", options)
        assert cowl.sql(script + "FROM k LIMIT 1", "--drain") == [["+I", 1, "s"]]

        # A fault of the schema or the registry stops the job, though bad messages are set aside.
        script = topic.table("id ARRAY<INT>", options) + "FROM k"
        assert (
            "offset 0"
            in cowl.run("sql", "--drain", "--reject-path=bad", "-c", script, status=1).stderr
        )
        topic.send(avro(envelope, message, id + 9, named))
        flags = [f"-o{key}={value}" for key, value in options.items()]
        assert "has no schema" in streamer(cowl, topic, *flags, "--reject-path=bad", status=1)
