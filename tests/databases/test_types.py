"""Every type reads the same from the snapshot, from the log and from the database's own SELECT."""

import datetime
import json
import math
import random
import struct

import pytest
from database_support import on, on_mysql, on_postgres
from stream_support import eventually

CHARSET_SAMPLE = "aZ~\\[é€ßЖαשع数据あｱ한ก😀"


def comparable(value):
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else value
    if isinstance(value, datetime.datetime) and value.tzinfo:
        return value.astimezone(datetime.timezone.utc).replace(tzinfo=None)
    if isinstance(value, datetime.timedelta):
        return (datetime.datetime.min + value).time()
    return value


def check_types(db, columns):
    """Each column is its type, the declared one, what to select of it, and its values."""
    db.run(
        "CREATE TABLE s (id INT PRIMARY KEY, "
        f"{', '.join(f'c{n} {column[0]}' for n, column in enumerate(columns))})"
    )
    script = db.script(
        "id INT, " + ", ".join(f"c{n} {column[1]}" for n, column in enumerate(columns))
    )
    count = 1 + max(len(column[3]) for column in columns)
    for first in (0, count):
        for row in range(count):
            db.run(
                f"INSERT INTO s VALUES ({first + row}, "
                f"{', '.join(str([*column[3], *['NULL'] * count][row]) for column in columns)})"
            )
        db.drain(script)
    selected = ", ".join(column[2].replace("#", f"c{n}") for n, column in enumerate(columns))
    own = db.run(f"SELECT {selected} FROM s ORDER BY id")
    table = db.cowl.arrow().sort_by("id")
    found = {
        f"c{n} {column[0]}": comparable(table[f"c{n}"].to_pylist())
        for n, column in enumerate(columns)
    }
    wanted = {name: comparable([row[n] for row in own]) for n, name in enumerate(found)}
    assert {name: values for name, values in found.items() if values != wanted[name]} == {
        name: values for name, values in wanted.items() if values != found[name]
    }
    assert len(own) == 2 * count


def texts(*values):
    return ["'" + value.replace("'", "''") + "'" for value in values]


def mysql_columns(version):
    numbers = random.Random(1)
    reals = (
        [struct.unpack("d", numbers.randbytes(8))[0] for _ in range(300)]
        + [numbers.random() * 10.0**n for n in range(-20, 21)]
        + [10.0**n for n in range(-20, 21)]
    )
    documents = [
        None,
        True,
        "",
        'a"\\\n\t\x01é😀',
        -1,
        2**16,
        -(2**31) - 1,
        2**64 - 1,
        1.0,
        {},
        [],
        {"b": [1, {"": None}], "aa": -70000},
        list(range(-40000, 40000, 3)),
        {"k": "x" * 70000},
        [real for real in reals if math.isfinite(real)],
    ]
    opaque = (
        "JSON_ARRAY(CAST(-1.50 AS DECIMAL(5, 2)), DATE'2024-01-31', TIME'-838:59:58.5', "
        "TIMESTAMP'2024-01-31 09:30:00', CAST(REPEAT('a', 100) AS BINARY), "
        "CAST(REPEAT('b', 70000) AS BINARY))"
    )
    columns = []
    for name, bits in [
        ("TINYINT", 8),
        ("SMALLINT", 16),
        ("MEDIUMINT", 24),
        ("INT", 32),
        ("BIGINT", 64),
    ]:
        columns.append((name, "BIGINT", "#", [-(2 ** (bits - 1)), -3, 0, 2 ** (bits - 1) - 1]))
        columns.append(
            (f"{name} UNSIGNED", "DECIMAL(20, 0)", "#", [0, 2 ** (bits - 1), 2**bits - 1])
        )
    for digits in range(7):
        columns.append(
            (
                f"TIME({digits})",
                "STRING",
                "CONCAT(#)",
                texts(
                    "-838:59:59", "-00:00:00.51", "-01:02:03.456789", "00:00:00", "837:59:59.000001"
                ),
            )
        )
        columns.append(
            (
                f"DATETIME({digits})",
                "TIMESTAMP(6)",
                "#",
                texts("1000-01-01", "1969-12-31 23:59:58.123456", "9999-12-31 23:59:59"),
            )
        )
        columns.append(
            (
                f"TIMESTAMP({digits}) NULL",
                "TIMESTAMP_LTZ(6)",
                "#",
                texts("1970-01-01 00:00:01", "2038-01-19 03:14:06.654321"),
            )
        )
    return columns + [
        ("TINYINT(1)", "INT", "#", [7]),
        ("BOOLEAN", "BOOLEAN", "#", [0, 1]),
        ("INT(8) ZEROFILL", "STRING", "CONCAT(# + 0)", [42]),
        ("YEAR", "INT", "# + 0", [0, 1901, 2155]),
        (
            "DECIMAL(38, 10)",
            "DECIMAL(38, 10)",
            "#",
            ["-" + "9" * 28 + "." + "9" * 10, "0.0000000001", 0, "1000000000.5"],
        ),
        ("DECIMAL(65, 30)", "STRING", "CONCAT(#)", ["9" * 35 + "." + "9" * 30, "-0.1"]),
        ("DECIMAL(9, 9)", "STRING", "CONCAT(#)", ["-0.000000001", 0]),
        ("DECIMAL(7, 2) ZEROFILL", "STRING", "CONCAT(# + 0)", ["1.5"]),
        ("DECIMAL", "BIGINT", "#", [-9999999999]),
        ("DECIMAL(5, 2)", "DECIMAL(9, 4)", "#", ["-999.99"]),
        ("FLOAT", "FLOAT", "# * 1e0", ["1.2345678", "-3.4e38", "1e-38", 16777217]),
        ("FLOAT(7, 2)", "DOUBLE", "# * 1e0", ["1.1"]),
        ("DOUBLE", "DOUBLE", "#", ["0.1", "-1.7976931348623157e308", "4.9e-324"]),
        ("FLOAT(30)", "DOUBLE", "#", ["0.1"]),
        ("BIT", "BOOLEAN", "# + 0", [0, 1]),
        ("BIT(12)", "INT", "# + 0", [2049]),
        ("BIT(64)", "BYTES", "#", [1, 2**64 - 1]),
        ("DATE", "DATE", "#", texts("1000-01-01", "1582-10-10", "9999-12-31")),
        ("DATE", "STRING", "CONCAT(#)", texts("0000-00-00", "2024-00-15")),
        ("TIMESTAMP(2) NULL", "STRING", "CONCAT(#)", texts("0000-00-00", "2024-01-31 09:30:00.5")),
        ("TIME(6)", "TIME", "#", texts("00:00:00", "23:59:59.999999")),
        ("CHAR(10)", "STRING", "#", texts("", "a  ", " é")),
        ("CHAR(255) CHARSET utf8mb4", "STRING", "#", texts("😀" * 255)),
        ("VARCHAR(300)", "STRING", "#", texts("a ", "x" * 300)),
        ("TINYTEXT", "STRING", "#", texts("t")),
        ("TEXT", "STRING", "#", texts("\n")),
        ("MEDIUMTEXT", "STRING", "#", ["REPEAT('m', 70000)"]),
        ("LONGTEXT", "STRING", "#", texts("l")),
        ("BINARY(4)", "BYTES", "#", ["X''", "X'00FF00'", "X'2020'"]),
        ("VARBINARY(9)", "BYTES", "#", ["X'FF00'"]),
        ("TINYBLOB", "BYTES", "#", ["X''"]),
        ("LONGBLOB", "BYTES", "#", ["X'80'"]),
        (
            "ENUM('s', 'm', 'it''s', 'a,b', 'é\\\\') CHARSET latin1",
            "STRING",
            "#",
            texts("m", "it's", "a,b", "é\\\\", "none"),
        ),
        (f"ENUM({', '.join(texts(*map('e{}'.format, range(300))))})", "STRING", "#", texts("e299")),
        ("SET('a', 'b', 'c')", "STRING", "#", texts("", "c,a")),
        (f"SET({', '.join(texts(*map('s{}'.format, range(64))))})", "STRING", "#", texts("s0,s63")),
        ("GEOMETRY", "BYTES", "#", ["ST_GeomFromText('LINESTRING(0 0, 1 2)')"]),
        ("POINT", "BYTES", "#", ["POINT(1, 2)"]),
        *(
            [("VECTOR(3)", "BYTES", "CAST(# AS BINARY)", ["STRING_TO_VECTOR('[1, 2, 3]')"])]
            if version > "9"
            else []
        ),
        ("VARCHAR(5) CHARSET gbk", "STRING", "#", texts("数据")),
        ("VARCHAR(9) CHARSET latin1", "STRING", "#", [*texts("café €"), "X'818D'"]),
        (
            "JSON",
            "STRING",
            "#",
            [
                *texts(*[json.dumps(one).replace("\\", "\\\\") for one in documents]),
                opaque,
            ],
        ),
    ]


@on_mysql
def test_mysqls_types(db):
    db.run("SET sql_mode = '', time_zone = '+00:00'")
    check_types(db, mysql_columns(db.server.version))


@on_mysql
def test_mysqls_character_sets(db):
    db.run("SET sql_mode = ''")
    names = [row[0] for row in db.run("SHOW CHARACTER SET") if row[0] != "binary"]
    assert len(names) >= 40
    sample = [*texts(CHARSET_SAMPLE.replace("\\", "\\\\")), "''"]
    check_types(
        db,
        [
            (f"{kind}(30) CHARSET {name}", "STRING", "#", sample)
            for name in names
            for kind in ("CHAR", "VARCHAR")
        ],
    )


@on_postgres
def test_postgresqls_types(db):
    db.run(
        "CREATE TYPE mood AS ENUM ('sad', 'o k')",
        "CREATE DOMAIN blob AS bytea",
        "CREATE DOMAIN price AS numeric(7, 2)",
        "CREATE TYPE pair AS (a INT, b TEXT)",
        "SET timezone = 'UTC'",
    )
    as_text = {
        "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
        "json": ['{"b":  1, "b": "\\n"}'],
        "jsonb": ['{"b": [1.50, null]}'],
        "xml": ["<a>b</a>"],
        "interval": ["1 year -2 days 03:04:05.6"],
        "timetz": ["01:02:03+04"],
        "inet": ["10.0.0.0/8"],
        "macaddr": ["08:00:2b:01:02:03"],
        "money": ["12.34"],
        "bit(3)": ["101"],
        "varbit": ["1"],
        "point": ["(1,2)"],
        "int4range": ["[1,5)"],
        "tsvector": ["a b"],
        "mood": ["o k"],
        "pair": ['(1,"a b")'],
        "numeric": ["NaN", "1" * 45 + ".5"],
        "timestamp": ["infinity", "0044-03-15 BC"],
        "date": ["-infinity"],
        "int[]": ["[0:1]={1,2}"],
        "bytea": ["\\x00"],
    }
    check_types(
        db,
        [
            ("boolean", "BOOLEAN", "#", ["true", "false"]),
            ("smallint", "SMALLINT", "#", [-32768, 32767]),
            ("int", "INT", "#", [-(2**31), 2**31 - 1]),
            ("bigint", "BIGINT", "#", [-(2**63), 2**63 - 1]),
            ("oid", "BIGINT", "#", [2**32 - 1]),
            (
                "real",
                "FLOAT",
                "#::float8",
                texts("1.2345678", "-3.4e38", "1e-45", "NaN", "-Infinity"),
            ),
            (
                "float8",
                "DOUBLE",
                "#",
                texts("0.1", "1.7976931348623157e308", "5e-324", "NaN", "Infinity"),
            ),
            (
                "numeric(38, 10)",
                "DECIMAL(38, 10)",
                "#",
                ["-" + "9" * 28 + "." + "9" * 10, "0.0000000001"],
            ),
            ("numeric", "DECIMAL(10, 2)", "#", ["1.5", "-7", "2.2500"]),
            ("price", "DECIMAL(7, 2)", "#", ["-99999.99"]),
            ("text", "STRING", "#", texts("", "\\N", "a\tb\nc\r\\", "😀", "NULL")),
            ("varchar(5)", "STRING", "#", texts("a ")),
            ("char(4)", "STRING", "#", texts("a")),
            ("bytea", "BYTES", "#", texts("", "\\x00ff5c")),
            ("blob", "BYTES", "#", texts("\\x80")),
            ("date", "DATE", "#", texts("0001-01-01", "1969-12-31", "9999-12-31")),
            ("time", "TIME", "#", texts("00:00", "23:59:59.999999")),
            ("timestamp", "TIMESTAMP(6)", "#", texts("0001-01-01", "1969-12-31 23:59:59.5")),
            (
                "timestamptz",
                "TIMESTAMP_LTZ(6)",
                "#",
                texts("1900-01-01 00:00:00.000001+05:30", "2024-03-10 02:30-05"),
            ),
            ("int[]", "ARRAY<INT>", "#", texts("{}", "{1,NULL,-3}", "[0:1]={1,2}")),
            ("int[][]", "ARRAY<ARRAY<INT>>", "#", texts("{{1,2},{3,4}}", "{}")),
            ("text[]", "ARRAY<STRING>", "#", texts('{"","NULL",NULL,"a,b","{\\"\\\\}"}')),
            ("bytea[]", "ARRAY<BYTES>", "#", ["ARRAY['\\x00ff'::bytea]"]),
            ("boolean[]", "ARRAY<BOOLEAN>", "#", texts("{t,f}")),
            ("timestamptz[]", "ARRAY<TIMESTAMP_LTZ>", "#", texts('{"2024-01-31 09:30+01"}')),
            ("numeric(5, 2)[]", "ARRAY<DECIMAL(5, 2)>", "#", texts("{1.5}")),
            ("mood[]", "ARRAY<STRING>", "#::text[]", texts('{sad,"o k"}')),
            ("box[]", "ARRAY<STRING>", "#::text[]", texts("{(1,1),(0,0);(2,2),(1,1)}")),
            *[
                (name, "STRING", "nullif(concat(#), '')", texts(*values))
                for name, values in as_text.items()
            ],
        ],
    )


@on("mysql-8.4")
def test_zero_dates_are_null_and_counted_or_else_replaced(cowl, db, job):
    db.run(
        "SET sql_mode = ''",
        "CREATE TABLE s (id INT PRIMARY KEY, d DATE NOT NULL, dt DATETIME, stamp TIMESTAMP NULL)",
    )
    insert = "INSERT INTO s VALUES ({}, '0000-00-00', '0000-00-00 00:00:00', '0000-00-00 00:00:00')"
    db.run(insert.format(1))
    running = job("sql", "-c", db.script("id INT, d DATE, dt TIMESTAMP, stamp TIMESTAMP")).ready()
    eventually(lambda: running.metric("nulled_values_total"), 3)
    db.run(insert.format(2))
    eventually(lambda: running.metric("nulled_values_total"), 6)
    assert cowl.rows() == [[1, None, None, None], [2, None, None, None]]
    select = "SELECT d FROM s WHERE id = 1"
    assert "NOT NULL, and is given 0000-00-00; give cowl.zero.date" in db.drain(
        db.source("id INT, d DATE NOT NULL") + select, status=1
    )
    assert cowl.sql(
        db.source("id INT, d DATE NOT NULL", {"cowl.zero.date": "1900-01-01"}) + select, "--drain"
    ) == [["+I", "1900-01-01"]]


@on("mysql-8.4")
def test_huge_unsigned_keys_small_booleans_and_sets_as_arrays(cowl, db):
    db.run(
        "CREATE TABLE s (id BIGINT UNSIGNED PRIMARY KEY, flag TINYINT(1), tags SET('a', 'b', 'c'))"
    )
    db.run(f"INSERT INTO s VALUES {', '.join(f'({2**64 - n}, 1, 5)' for n in range(2, 9))}")
    script = db.script(
        "id DECIMAL(20, 0), flag BOOLEAN, tags ARRAY<STRING>",
        {"scan.incremental.snapshot.chunk.size": 2},
    )
    db.drain(script)
    db.run(f"INSERT INTO s VALUES ({2**64 - 1}, 0, '')", "INSERT INTO s VALUES (1, 7, '')")
    assert "`flag` (BOOLEAN) cannot take the value 7" in db.drain(script, status=1)
    assert cowl.rows() == [[2**64 - n, n > 1, ["a", "c"] if n > 1 else []] for n in range(8, 0, -1)]


@on("mysql-8.0")
def test_times_follow_the_servers_zone_and_not_the_hosts(cowl, db, monkeypatch, request):
    monkeypatch.setenv("TZ", "America/New_York")
    request.addfinalizer(lambda: db.run("SET GLOBAL time_zone = SYSTEM"))
    db.run(
        "SET GLOBAL time_zone = '+08:00', SESSION time_zone = '+08:00'",
        "CREATE TABLE s (id INT PRIMARY KEY, wall DATETIME, shown TIMESTAMP, instant TIMESTAMP)",
    )
    columns = "id INT, wall TIMESTAMP(3), shown TIMESTAMP(3), instant TIMESTAMP_LTZ(3)"
    for key, options in enumerate([{}, {}, {"server-time-zone": "Asia/Shanghai"}]):
        db.run(
            f"INSERT INTO s VALUES ({key}, '2024-03-10 02:30:00', '2024-03-10 "
            "02:30:00', '2024-03-10 02:30:00')"
        )
        assert "server-time-zone" not in db.drain(db.script(columns, options))
    assert cowl.rows("DISTINCT wall, shown, instant") == [
        ["2024-03-10 02:30:00+00", "2024-03-10 02:30:00+00", "2024-03-09 18:30:00+00"]
    ]
    assert "is in +08:00" in db.drain(db.script(columns, {"server-time-zone": "Europe/Oslo"}))


@on("postgres")
@pytest.mark.parametrize(
    ("kind", "declared", "value"),
    [
        ("numeric", "DECIMAL(38, 0)", "NaN"),
        ("numeric", "DECIMAL(38, 0)", "1" * 45),
        ("numeric", "DECIMAL(9, 1)", "0.25"),
        ("numeric", "FLOAT", "12345678.91"),
        ("timestamp", "TIMESTAMP", "infinity"),
        ("timestamp", "TIMESTAMP", "294276-12-31 00:00:00"),
        ("date", "DATE", "-infinity"),
        ("time", "TIME", "24:00:00"),
    ],
)
def test_a_value_that_cannot_be_held_fails_or_is_counted(cowl, db, job, kind, declared, value):
    db.run(f"CREATE TABLE s (id INT PRIMARY KEY, v {kind})", f"INSERT INTO s VALUES (1, '{value}')")
    assert f"cannot take the value {value}" in db.drain(
        db.script(f"id INT, v {declared}"), status=1
    )
    running = job(
        "sql", "-c", db.script(f"id INT, v {declared}", {"cowl.unholdable.values": "null"})
    ).ready()
    eventually(lambda: running.metric("nulled_values_total"), 1)
    assert cowl.rows() == [[1, None]]
