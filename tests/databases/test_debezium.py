"""Debezium's own messages give the rows that Cowl's connectors give."""

from contextlib import closing

import pytest
from database_support import on_both
from stream_support import Topic, eventually, sink

from tools.databases import PASSWORD
from tools.debezium import Debezium

pytestmark = pytest.mark.long

# A line has a column's type, the declared one, and values.
MYSQL = """TINYINT|INT|-128
BOOLEAN|BOOLEAN|1|0
SMALLINT UNSIGNED|INT|65535
MEDIUMINT|INT|-8388608
INT UNSIGNED|BIGINT|4294967295
BIGINT|BIGINT|-9223372036854775808
BIGINT UNSIGNED|DECIMAL(20, 0)|9223372036854775807
DECIMAL(10, 2)|DECIMAL(10, 2)|19.99|-0.5|0
DECIMAL(38, 10)|DECIMAL(38, 10)|-9999999999999999999999999999.9999999999
DECIMAL(65, 30)|STRING|-12345678901234567890123456789012345.5|0
FLOAT|FLOAT|1.5|-3.4e38
DOUBLE|DOUBLE|0.1|1e300
BIT|BOOLEAN|1|0
BIT(12)|INT|2049|1
BIT(20)|BYTES|70000|1
BIT(64)|BYTES|18446744073709551615|1
YEAR|INT|2155
DATE|DATE|'1969-12-31'|'9999-12-31'|'1000-01-01'
TIME(6)|TIME|'23:59:59.999999'|'00:00:00'
TIME|STRING|'-838:59:59'|'01:02:03'
DATETIME|TIMESTAMP(3)|'1969-12-31 23:59:58'|'9999-12-31 23:59:59'
DATETIME(6)|TIMESTAMP(6)|'1969-12-31 23:59:58.123456'
DATETIME|STRING|'2024-01-31 09:30:00'
TIMESTAMP(6) NULL|TIMESTAMP_LTZ(6)|'2038-01-19 03:14:06.654321'
CHAR(5)|STRING|'a'
VARCHAR(9) CHARACTER SET utf8mb4|STRING|'é😀'|''
TEXT|STRING|'x\\ny'
BINARY(4)|BYTES|X'00FF0001'
VARBINARY(9)|BYTES|X'69B71D'|X''
BLOB|BYTES|X'80'
ENUM('s', 'm')|STRING|'m'
SET('a', 'b', 'c')|STRING|'c,a'|''
SET('a', 'b', 'c')|ARRAY<STRING>|'c,a'|''
JSON|STRING|'[1]'|'"a"'
GEOMETRY|BYTES|ST_GeomFromText('LINESTRING(0 0, 1 2)')
POINT|BYTES|ST_GeomFromText('POINT(1 2)', 3857)"""
POSTGRES = r"""boolean|BOOLEAN|true|false
smallint|INT|-32768
bigint|BIGINT|9223372036854775807
oid|BIGINT|4294967295
real|FLOAT|1.5|'Infinity'
float8|DOUBLE|0.1|'-Infinity'
numeric(10, 2)|DECIMAL(10, 2)|19.99|-0.5
numeric|DECIMAL(12, 4)|1.56|-7
numeric|STRING|123456789012345678901234567890123456789012345.5|-0.001
numeric(5, 2)[]|ARRAY<DECIMAL(5, 2)>|'{1.25,NULL}'
money|DECIMAL(12, 2)|12.34
text|STRING|'😀'|''
char(4)|STRING|'a'
bytea|BYTES|'\x00ff5c'|''
bit(10)|STRING|'0000000101'|'1000000000'
date|DATE|'0001-01-01'|'9999-12-31'
date[]|ARRAY<DATE>|'{2024-02-29}'
time|TIME|'23:59:59.999999'
time(3)|TIME|'01:02:03.5'
timestamp|TIMESTAMP(6)|'1969-12-31 23:59:59.5'
timestamp(3)|TIMESTAMP(3)|'2024-01-31 09:30:00.123'
timestamp|STRING|'infinity'|'-infinity'|'2024-01-31 09:30:00.5'
timestamptz|TIMESTAMP_LTZ(6)|'2024-03-10 02:30:00.000001-05'
timestamptz[]|ARRAY<TIMESTAMP_LTZ>|'{"2024-01-31 09:30+01"}'
uuid|STRING|'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'
uuid[]|ARRAY<STRING>|ARRAY(SELECT gen_random_uuid() FROM generate_series(1, 900))
int[]|ARRAY<INT>|'{1,NULL}'|ARRAY(SELECT (random() * 1e9)::int FROM generate_series(1, 3000))
text|STRING|(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 900) n)
bytea|BYTES|(SELECT string_agg(sha256(n::text::bytea), '') FROM generate_series(1, 900) n)
json|STRING|'{"b":  1}'
jsonb|STRING|'{"b": [1.50, null]}'
xml|STRING|'<a>b</a>'
inet|STRING|'10.0.0.0/8'
macaddr|STRING|'08:00:2b:01:02:03'
int4range|STRING|'[1,5)'"""
ROWS = 4
MODES = {
    "default": {},
    "texts": {
        "decimal.handling.mode": "string",
        "binary.handling.mode": "hex",
        "time.precision.mode": "adaptive_time_microseconds",
    },
}


def connector_settings(db):
    settings = {"database.hostname": "127.0.0.1", "database.port": db.server.port}
    settings |= {"database.user": db.name, "database.password": PASSWORD}
    if db.is_mysql:
        db.run(f"GRANT RELOAD, SHOW DATABASES ON *.* TO {db.name}")
        return settings | {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.server.id": 77,
            "database.include.list": db.name,
            "driver.allowPublicKeyRetrieval": "true",
        }
    return settings | {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.dbname": db.name,
        "plugin.name": "pgoutput",
        "slot.name": f"{db.name}_debezium",
        "publication.autocreate.mode": "filtered",
    }


@on_both
@pytest.mark.parametrize("mode", MODES)
def test_every_type(db, kafka, cowl, mode):
    columns = [line.split("|") for line in (MYSQL if db.is_mysql else POSTGRES).splitlines()]
    types = ", ".join(f"c{n} {column[0]}" for n, column in enumerate(columns))
    db.run(f"CREATE TABLE s (id INT PRIMARY KEY, n INT, {types})")

    def insert(first):
        for row in range(ROWS):
            values = ", ".join([*column[2:], *["NULL"] * ROWS][row] for column in columns)
            db.run(f"INSERT INTO s VALUES ({first + row}, 0, {values})")

    topic = Topic(kafka)
    insert(0)
    with closing(Debezium(cowl.folder, connector_settings(db) | MODES[mode])) as debezium:
        topic.send(*debezium.take(ROWS))
        eventually(lambda: "Starting streaming" in debezium.log.read_text())
        insert(ROWS)
        db.run("UPDATE s SET n = 1", f"DELETE FROM s WHERE id = {ROWS - 1}")
        topic.send(*debezium.take(3 * ROWS + 2))

    declared = "id INT, n INT, " + ", ".join(f"c{n} {one[1]}" for n, one in enumerate(columns))
    db.drain(db.script(declared))
    own = cowl.arrow().sort_by("id").to_pydict()
    cowl.table = cowl.folder / "from_messages"
    declared += ", PRIMARY KEY (id) NOT ENFORCED"
    options = {"format": "debezium-json"}
    if mode == "texts":
        options["debezium-json.binary.handling.mode"] = "hex"
    script = topic.table(declared, options) + sink(cowl, declared)
    cowl.sql(script + "INSERT INTO t SELECT * FROM k", "--drain")
    assert cowl.arrow().sort_by("id").to_pydict() == own

    cowl.table = cowl.folder / "made"
    kafka_flags = ["--kafka-topic", topic.name, "--kafka-bootstrap-servers", kafka.servers]
    kept = ["--format=debezium-json", "--record-key-field=id", "--reject-path=bad", "--drain"]
    cowl.run("stream", *kafka_flags, "--target-base-path", cowl.table, *kept)
    assert len(cowl.types()) == 2 + len(columns)
