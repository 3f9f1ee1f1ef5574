"""What messages become, and what becomes of bad ones."""

import base64
import datetime
import decimal
import io
import json
import random
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest
from stream_support import Topic, eventually, ids, sink, stored_ids

from tools.loopback import make_certificate


def read(cowl, topic, columns, options=None, query="SELECT * FROM k", before=""):
    return cowl.sql(before + topic.table(columns, options) + query, "--drain")


def refusal(cowl, topic, columns, options=None):
    return cowl.run(
        "sql", "--drain", "-c", topic.table(columns, options) + "FROM k", status=1
    ).stderr


def avro(schema, record):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, record)
    return out.getvalue()


def record_of(**fields):
    return {
        "type": "record",
        "name": "r",
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


@pytest.fixture
def registry():
    """Serves `schemas` by id to `me:pass-of-registry`, after `outages` errors."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            schema = server.schemas.get(int(self.path.removeprefix("/schemas/ids/")))
            status, body = (
                (200, {"schema": json.dumps(schema)}) if schema else (404, {"error_code": 40403})
            )
            if (
                self.headers["Authorization"]
                != "Basic " + base64.b64encode(b"me:pass-of-registry").decode()
            ):
                status, body = 401, {}
            elif server.outages > 0:
                status, body, server.outages = 503, {}, server.outages - 1
            self.send_response(status)
            self.send_header("Content-Length", str(len(json.dumps(body))))
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.schemas, server.outages = {}, 0
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_json_of_every_type(cowl, kafka):
    topic = Topic(kafka)
    columns = """i INT, d DOUBLE, m DECIMAL(25, 3), s STRING, b BOOLEAN, day DATE,
        t TIMESTAMP(3), raw BYTES, l ARRAY<INT>, p MAP<STRING, BIGINT>, r ROW<x INT, y STRING>"""
    topic.send(
        b'{"i":1,"d":0.1,"m":12345678901234567890.123,"s":"\\u5317\\"","b":true,"day":"2024-02-29",'
        b'"t":"2024-01-31 09:30:00.5","raw":"YWI=","l":[1,null],'
        b'"p":{"a":9007199254740993},"r":{"y":"z"}}',
        b'\xef\xbb\xbf {"other":{"i":[5]},"S":{"k": 1.50},"I":"2",'
        b'"t":"2024-01-31T09:30:00+02:00"}\r\n',
        [{"s": 10.5}, {}],
    )
    first, second, *rest = read(
        cowl, topic, columns, query="SELECT * REPLACE (m::VARCHAR AS m) FROM k"
    )
    assert first[:8] == [
        1,
        0.1,
        "12345678901234567890.123",
        '北"',
        True,
        "2024-02-29",
        "2024-01-31 09:30:00.5",
        "ab",
    ]
    assert first[8:] == [[1, None], [("a", 9007199254740993)], [("x", None), ("y", "z")]]
    assert second == [2, None, None, '{"k": 1.50}', None, None, "2024-01-31 07:30:00"] + [None] * 4
    assert [row[3] for row in rest] == ["10.5", None]


def test_the_session_zone_places_a_time_without_an_offset(cowl, kafka):
    topic = Topic(kafka)
    topic.send(
        *({"wall": text, "ltz": text} for text in ("2024-01-01 08:00:00", "2024-01-01T00:00:00Z"))
    )
    zone = "SET table.local-time-zone = Asia/Shanghai;"
    rows = read(cowl, topic, "wall TIMESTAMP(3), ltz TIMESTAMP_LTZ(3)", before=zone)
    assert rows == [["2024-01-01 08:00:00", "2024-01-01 08:00:00+08"]] * 2


@pytest.mark.parametrize(
    ("column", "message", "cause"),
    [
        ("id INT", b"not json", "not a well-formed JSON object"),
        ("id INT", b'{"id":1} {"id":2}', "not a well-formed JSON object"),
        ("id INT", b'{"id":nul}', "not a well-formed JSON object"),
        ("id INT", b"", "not a well-formed JSON object"),
        ("id STRING", b'{"id":"\xff"}', "not a well-formed JSON object"),
        ("id INT", b'{"Id":1,"ID":2}', "twice"),
        ("id INT", {"id": 2**31}, "out of range"),
        ("id INT", {"id": 1.5}, "not a whole number"),
        ("id INT", {"id": [1]}, "not a number"),
        ("id DOUBLE", {"id": 2**53 + 1}, "would be rounded"),
        ("id DECIMAL(5, 1)", {"id": 1.25}, "cannot take"),
        ("id TIMESTAMP(3)", {"id": 1700000000}, "does not tell its unit"),
        ("id INT NOT NULL", {}, "may not be null"),
    ],
)
def test_no_value_is_changed_in_silence(cowl, kafka, column, message, cause):
    topic = Topic(kafka)
    topic.send(message)
    error = refusal(cowl, topic, column)
    assert f"topic {topic.name}, partition 0, offset 0: " in error
    assert cause in error


def test_a_bad_message_stops_the_job_or_is_kept(cowl, kafka):
    topic = Topic(kafka)
    good = [{"id": n, "n": str(n)} for n in range(3)]
    topic.send(
        good[0],
        b"not \xff json",
        {"id": "abc"},
        good[1],
        {"n": "1"},
        {"id": 7, "n": "x"},
        None,
        good[2],
    )
    script = topic.table("id BIGINT, n STRING") + sink(cowl, "id BIGINT PRIMARY KEY, n INT")
    script += "INSERT INTO t SELECT id, CAST(n AS INT) FROM k"
    for _ in range(2):
        assert (
            "partition 0, offset 1: it is not"
            in cowl.run("sql", "--drain", "-c", script, status=1).stderr
        )
        assert stored_ids(cowl) == [0]
    for _ in range(2):
        cowl.sql(script, "--drain", "--reject-path=bad")
    assert cowl.rows() == [[0, 0], [1, 1], [2, 2]]
    [file] = (cowl.folder / "bad").iterdir()
    kept = [json.loads(line) for line in file.read_text().splitlines()]
    assert [(one["topic"], one["partition"], one["offset"]) for one in kept] == [
        (topic.name, 0, n) for n in (1, 2, 4, 5)
    ]
    assert base64.b64decode(kept[0]["value_base64"]) == b"not \xff json"
    assert all(
        cause in one["error"]
        for one, cause in zip(kept, ["JSON", "abc", "`id`", "'x'"], strict=True)
    )


def test_a_backlog_that_threads_share_keeps_its_order_and_its_bad_messages(cowl, kafka):
    chance = random.Random(1)
    rows = {key: [key, 0, "first"] for key in range(700)}
    messages = [{"op": "c", "after": {"id": key, "n": 0, "body": "first"}} for key in rows]
    bad = []
    for n in range(1, 9000):
        key = chance.randrange(700)
        if n % 2900 == 0:
            bad.append(len(messages))
            messages.append(b"{")
        elif key in rows and n % 7 == 0:
            messages += [{"op": "d", "before": {"id": rows.pop(key)[0]}}, None]
        else:
            is_omitted = key in rows and n % 3 == 0
            rows[key] = [key, n, rows[key][2] if is_omitted else str(n)]
            body = "__debezium_unavailable_value" if is_omitted else str(n)
            messages.append({"op": "u", "after": {"id": key, "n": n, "body": body}})
    topic = Topic(kafka)
    topic.send(*messages)
    columns = "id INT PRIMARY KEY, n INT, body STRING"
    script = topic.table(columns, {"format": "debezium-json"}) + sink(cowl, columns)
    cowl.sql(script + "INSERT INTO t FROM k", "--drain", "--threads=4", "--reject-path=bad")
    assert cowl.rows() == sorted(rows.values())
    lines = [
        line for file in (cowl.folder / "bad").iterdir() for line in file.read_text().splitlines()
    ]
    assert sorted(json.loads(line)["offset"] for line in lines) == bad


def test_parse_errors_are_skipped_only_if_asked_and_never_in_silence(cowl, kafka):
    topic = Topic(kafka)
    topic.send(b"{", *ids(1))
    script = topic.appending(cowl, {"json.ignore-parse-errors": "true"})
    assert "offset 0: it is not" in cowl.run("sql", "--drain", "-c", script).stderr
    assert stored_ids(cowl) == [1]
    assert "no field `x`" in refusal(
        cowl,
        topic,
        "id BIGINT, x INT",
        {"json.fail-on-missing-field": "true", "startingOffsets": f'{{"{topic.name}":{{"0":1}}}}'},
    )


def test_an_offset_beats_the_session_zone_however_it_is_spelled(cowl, kafka):
    topic = Topic(kafka)
    topic.send(b"1, 2024-12-25T08:00:00Z", b"2,12/25/2024 10:00+02:00")
    script = "SET spark.sql.session.timeZone = 'Asia/Shanghai';" + topic.table(
        "id INT, t TIMESTAMP_LTZ", {"format": "csv"}
    )
    assert cowl.sql(script + "SELECT DISTINCT t FROM k", "--drain") == [["2024-12-25 16:00:00+08"]]


def test_csv_and_raw(cowl, kafka):
    topic = Topic(kafka)
    topic.send(b'1;"a;""b""";2024-01-31\r\n', b';"";', b"3;;")
    columns = "id INT, s STRING, day DATE"
    rows = read(cowl, topic, columns, {"format": "csv", "csv.field-delimiter": ";"})
    assert rows == [[1, 'a;"b"', "2024-01-31"], [None, "", None], [3, None, None]]
    assert "fewer values than the 2 columns" in refusal(
        cowl, topic, "a STRING, b STRING", {"format": "csv"}
    )
    assert read(cowl, topic, "line STRING", {"format": "raw"})[2] == ["3;;"]


def test_keys_and_metadata(cowl, kafka):
    topic = Topic(kafka, 2)
    topic.send_keyed(
        [({"id": 5}, {"partition": "own"}), (None, {})],
        partition=1,
        timestamp=1500,
        headers={"h": "v"},
    )
    columns = """k_id INT, `partition` STRING, part INT METADATA FROM 'partition' VIRTUAL,
        `offset` BIGINT METADATA, `at` TIMESTAMP_LTZ(3) METADATA FROM 'timestamp',
        topic STRING METADATA, headers MAP<STRING, BYTES> METADATA, next AS k_id + 1"""
    options = {
        "key.format": "json",
        "key.fields": "k_id",
        "key.fields-prefix": "k_",
        "value.fields-include": "EXCEPT_KEY",
    }
    shared = ["1970-01-01 00:00:01.5+00", topic.name, [("h", "v")]]
    assert read(cowl, topic, columns, options) == [
        [5, "own", 1, 0, *shared, 6],
        [None, None, 1, 1, *shared, None],
    ]


def test_avro_by_a_schema_file_or_as_flink_derives_it(cowl, kafka):
    topic = Topic(kafka)
    money = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
    time = {"type": "long", "logicalType": "timestamp-millis"}
    schema = record_of(
        id="long",
        m=["null", money],
        t=["null", time],
        l=["null", {"type": "array", "items": ["null", "string"]}],
    )
    when = datetime.datetime(2024, 1, 31, tzinfo=datetime.timezone.utc)
    topic.send(avro(schema, {"id": 1, "m": decimal.Decimal("-1.25"), "t": when, "l": ["a"]}))
    columns = "id BIGINT NOT NULL, m DECIMAL(6, 2), t TIMESTAMP(3), l ARRAY<STRING>"
    assert read(cowl, topic, columns, {"format": "avro"}) == [
        [1, -1.25, "2024-01-31 00:00:00", ["a"]]
    ]
    options = {"format": "avro", "avro.schema.file": cowl.file(json.dumps(schema), "avsc")}
    assert read(cowl, topic, "l ARRAY<STRING>, id INT, later STRING", options) == [[["a"], 1, None]]
    assert "does not match its schema" in refusal(
        cowl, topic, "id BIGINT NOT NULL", {"format": "avro"}
    )


def test_an_optional_avro_record_may_have_a_required_field(cowl, kafka):
    inner = {**record_of(n="long"), "name": "inner"}
    schema = record_of(
        id="long", a=["null", inner], l={"type": "array", "items": ["null", "inner"]}
    )
    rows = [{"id": 1, "a": None, "l": [None, {"n": 4}]}, {"id": 2, "a": {"n": 5}, "l": []}]
    topic = Topic(kafka)
    topic.send(*(avro(schema, row) for row in rows))
    columns = "id BIGINT, a ROW<n BIGINT NOT NULL>, l ARRAY<ROW<n BIGINT NOT NULL>>"
    options = {"format": "avro", "avro.schema.file": cowl.file(json.dumps(schema), "avsc")}
    script = topic.table(columns, options) + sink(cowl, columns + ", PRIMARY KEY (id) NOT ENFORCED")
    cowl.sql(script + "INSERT INTO t SELECT * FROM k", "--drain")
    assert cowl.arrow().sort_by("id").to_pylist() == rows


def test_each_avro_message_is_read_with_its_writers_schema(cowl, kafka, registry):
    topic = Topic(kafka)
    registry.schemas = {1: record_of(id="int"), 300: record_of(note="string", id="long")}
    registry.outages = 2
    for number, schema in enumerate([1, 300, 1, 300]):
        topic.send(
            b"\0"
            + schema.to_bytes(4, "big")
            + avro(registry.schemas[schema], {"id": number, "note": "n"})
        )
    url = f"127.0.0.1:{registry.server_port}"
    options = {"format": "avro-confluent", "avro-confluent.url": f"http://{url}"}
    login = {**options, "avro-confluent.basic-auth.user-info": "me:pass-of-registry"}
    assert read(cowl, topic, "id BIGINT, note STRING", login) == [
        [0, None],
        [1, "n"],
        [2, None],
        [3, "n"],
    ]
    reader = record_of(id="long")
    reader["fields"].append({"name": "note", "type": "string", "default": "none"})
    with_default = {**login, "avro-confluent.schema": json.dumps(reader)}
    assert read(cowl, topic, "note STRING", with_default) == [["none"], ["n"], ["none"], ["n"]]
    script = topic.appending(cowl, options)
    assert (
        "HTTP 401" in cowl.run("sql", "--drain", "--reject-path=bad", "-c", script, status=1).stderr
    )
    topic.send(b"\0\0\0\0\7\0")
    error = refusal(
        cowl,
        topic,
        "id BIGINT",
        {**options, "avro-confluent.url": f"http://me:pass-of-registry@{url}"},
    )
    assert "offset 4: the registry has no schema 7" in error
    assert "pass-of-registry" not in error


@pytest.mark.parametrize("place", ["SSL_CERT_FILE", "/etc/pki/tls/certs/ca-bundle.crt"])
def test_the_registry_is_trusted_by_the_systems_certificates(cowl, kafka, registry, job, place):
    certificate, key = make_certificate(cowl.folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    registry.socket = tls.wrap_socket(registry.socket, server_side=True)
    registry.schemas = {1: record_of(id="int")}
    topic = Topic(kafka)
    topic.send(b"\0\0\0\0\1" + avro(registry.schemas[1], {"id": 7}))
    url = f"https://me:pass-of-registry@127.0.0.1:{registry.server_port}"
    script = topic.appending(cowl, {"format": "avro-confluent", "avro-confluent.url": url})
    untrusting = job("sql", "-c", script)
    eventually(lambda: "certificate" in untrusting.log())
    untrusting.kill()
    trust = f"export SSL_CERT_FILE={certificate}"
    if place != "SSL_CERT_FILE":
        trust = "unset SSL_CERT_FILE; mount -t tmpfs none /etc; mkdir -p /etc/pki/tls/certs"
        trust += f"; cp {certificate} {place}"
    through = ["unshare", "-rm", "sh", "-ec", f'{trust}; exec "$@"', "sh"]
    job("sql", "--drain", "-c", script, serves=False, through=through).wait(0)
    assert cowl.rows() == [[7]]


def test_a_query_of_a_stream_prints_rows_as_they_come(cowl, kafka, job):
    topic = Topic(kafka)
    running = job(
        "sql", "--format=csv", "-c", topic.table("id INT") + "SELECT id * 2 AS twice FROM k LIMIT 3"
    ).ready()
    topic.send(*ids(1))
    topic.send(*ids(2, 3, 4))
    running.wait(0)
    assert running.output.read_text() == "twice\n2\n4\n6\n"
    assert read(cowl, topic, "id INT", query="SELECT sum(id) FROM k") == [[10]]
