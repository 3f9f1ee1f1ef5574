import json

import pytest
from support import ROOT

FLINK = """CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, `partition` STRING, n DECIMAL(5, 2))
           PARTITIONED BY (`partition`) WITH ('connector' = 'hudi', 'path' = 't');"""


def test_quickstart_runs_twice(cowl):
    script = (ROOT / "examples/quickstart.sql").read_text()
    path = cowl.file(script.replace("/tmp/cowl-quickstart", str(cowl.folder)), "sql")
    for _ in range(2):
        lines = cowl.run("sql", "-f", path, "--format", "jsonl").stdout.splitlines()
        assert [json.loads(line) for line in lines[:4]] == [
            {"id": "t1", "city": "lima", "fare": 25.00},
            {"id": "t2", "city": "lima", "fare": 27.70},
            {"id": "t3", "city": "oslo", "fare": 33.90},
            {"id": "t4", "city": "oslo", "fare": 8.25},
        ]


def test_formats(cowl):
    sql = """SELECT 'a,"b"' AS s, '' AS e, NULL AS n, 0.10 AS d, 'nan'::DOUBLE AS f, [1, NULL] AS l,
                    MAP {'k': {'x': 1.5}} AS m, DATE '2024-01-31' AS day"""

    def printed(name):
        return cowl.run("sql", "--format", name, "-c", sql).stdout

    assert (
        printed("csv")
        == 's,e,n,d,f,l,m,day\n"a,""b""","",,0.10,nan,"[1, NULL]",{k={\'x\': 1.5}},2024-01-31\n'
    )
    assert printed("jsonl") == (
        '{"s":"a,\\"b\\"","e":"","n":null,"d":0.10,"f":"nan","l":[1,null],"m":{"k":{"x":1.5}},"day":"2024-01-31"}\n'
    )
    assert "│ 2024-01-31 │" in printed("table")


def test_scripts_run_in_order_and_print_only_results(cowl):
    script = cowl.file("INSERT INTO t VALUES (1, 'a;b', 1.5); -- done;\n", "sql")
    result = cowl.run(
        "sql", "--format", "csv", "-c", FLINK, "-f", script, "-c", "SELECT id, `partition` FROM t"
    )
    assert result.stdout == "id,partition\n1,a;b\n"


def test_insert_upserts_and_matches_aliases_by_name(cowl):
    script = """INSERT INTO t VALUES (1, 'a', 1), (2, 'a', 2);
                INSERT INTO t SELECT 'a' AS `partition`, 5 AS n, 1 AS id;
                INSERT INTO t (`partition`, id) VALUES ('b', 3);
                INSERT INTO t SELECT * REPLACE (id + 10 AS id) FROM t WHERE id = 2"""
    cowl.sql(FLINK + script, "--dialect=default")
    assert cowl.rows() == [[1, "a", 5], [2, "a", 2], [3, "b", None], [12, "a", 2]]
    cowl.sql(FLINK + "INSERT OVERWRITE t VALUES (4, 'a', 4)", "--dialect=default")
    assert cowl.rows("id") == [[3], [4]]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        (
            "SET cowl.dialect = default; INSERT INTO t VALUES (1, 'a', 1), (2, 'a', 1.005)",
            "row 2: column `n`",
        ),
        ("INSERT INTO t VALUES (NULL, 'a', 1)", "NOT NULL"),
        ("INSERT INTO t VALUES (1, 'a')", "2 values a row for 3 columns"),
        ("SELECT nothing FROM t", "nothing"),
        ("FROM hudi_scan('absent')", "no Hudi table at"),
        ("FROM hudi_scan('t', as_of := 'yesterday')", "neither an instant"),
    ],
)
def test_a_failed_statement_names_its_line_and_changes_nothing(cowl, statement, cause):
    message = cowl.sql_error(f"{FLINK}\n{statement}")
    assert "line 3" in message
    assert cause in message
    assert cowl.instants() == []


def test_nested_values_stay_with_their_rows(cowl):
    def rows(numbers):
        return [{"id": n, "s": {"t": {"v": n, "l": [{"v": n}]}}} for n in numbers]

    cowl.write(rows(range(20_000)), "--key", "id", "--type", "mor")
    cowl.write(rows([0, 1, 2]))
    assert cowl.rows("count(*) FILTER (s.t.v = id AND s.t.l[1].v = id)") == [[20_000]]


def test_scans_of_one_table_with_different_filters_stay_apart(cowl):
    cowl.write([{"id": n, "p": f"p{n}"} for n in range(4)], "--key", "id", "--partition", "p")
    query = """WITH v AS (FROM hudi_scan('t'))
               SELECT (SELECT sum(id) FROM v WHERE p = 'p1'),
                      (SELECT sum(id) FROM v WHERE p > 'p1'),
                      (SELECT sum(id) FROM hudi_scan('t') WHERE p = 'p2'),
                      (SELECT sum(id) FROM hudi_scan('t') WHERE p = 'p3')"""
    assert cowl.sql(query) == [[1, 5, 2, 3]]


@pytest.mark.parametrize(
    "condition",
    [
        "p = 'a'",
        "p IN ('a', 'z')",
        "p < 'b'",
        "p LIKE 'a%'",
        "p = 'a' OR p = 'c'",
        "_hoodie_partition_path = 'a'",
    ],
)
def test_a_filter_spares_other_partitions(cowl, condition):
    cowl.write([{"id": 1, "p": "a"}, {"id": 2, "p": "b"}], "--key", "id", "--partition", "p")
    [other] = (cowl.table / "b").glob("*.parquet")
    other.write_bytes(bytes(other.stat().st_size))
    assert cowl.sql(f"SELECT id FROM hudi_scan('t') WHERE {condition}") == [[1]]
    assert other.name in cowl.sql_error("SELECT id FROM hudi_scan('t')")


@pytest.mark.parametrize("version", [6, 9])
@pytest.mark.parametrize("kind", ["cow", "mor"])
def test_time_travel_and_changes(cowl, kind, version):
    options = ["--key", "id", "--type", kind, "-o", f"hoodie.write.table.version={version}"]
    cowl.write("id,v\n1,a\n2,a\n3,a\n", *options)
    cowl.write("id,v\n1,b\n")
    cowl.write("id\n2\n", "--op", "delete")
    cowl.write("id,v\n4,d\n")
    first, second, third, _ = cowl.instants()

    def read(call, columns="id, v"):
        return cowl.sql(f"SELECT {columns} FROM {call} ORDER BY id")

    typed = "{}{}{}{}-{}{}-{}{} {}{}:{}{}:{}{}.{}{}{}".format(*second)
    for as_of in (
        f"'{second}'",
        second,
        f"'{typed}'",
        f"TIMESTAMP '{typed}'",
        f"TIMESTAMPTZ '{typed}'",
    ):
        assert read(f"hudi_scan('t/*/*/*/*', as_of := {as_of})") == [[1, "b"], [2, "a"], [3, "a"]]
    assert read("hudi_scan('t', as_of := '2001-01-01')") == []
    changes = "id, v, _hoodie_operation"
    assert read(f"hudi_changes('t', '{first}', '{third}')", changes) == [
        [1, "b", "U"],
        [2, "a", "D"],
    ]
    assert read(f"hudi_changes('t', '{third}')", changes) == [[4, "d", "I"]]
    assert read(f"hudi_changes('t', 'earliest', '{first}')", "_hoodie_operation") == [["I"]] * 3


@pytest.mark.parametrize("version", [6, 9])
@pytest.mark.parametrize("pattern", ["*.parquet", ".*.log.*"])
@pytest.mark.parametrize("damage", ["removed", "cut", "overwritten"])
def test_damage_to_committed_data_names_the_file(cowl, damage, pattern, version):
    cowl.write(
        "id,v\n1,a\n2,a\n",
        "--key",
        "id",
        "--type",
        "mor",
        "-o",
        f"hoodie.write.table.version={version}",
    )
    cowl.write("id,v\n1,b\n")
    [path] = cowl.table.glob(pattern)
    content = path.read_bytes()
    path.unlink()
    if damage != "removed":
        path.write_bytes(content[:-20] if damage == "cut" else bytes(40) + content[40:])
    assert path.name in cowl.sql_error("FROM hudi_scan('t')")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("hoodie.table.version=10", "table version 10"),
        ("hoodie.table.base.file.format=ORC", "ORC"),
        ("hoodie.table.base.file.format=LANCE", "LANCE"),
        (
            "hoodie.record.merge.mode=CUSTOM\nhoodie.compaction.payload.class=com.shop.Mine",
            "com.shop.Mine",
        ),
        ("hoodie.table.checksum=1", "hoodie.properties is damaged"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_by_name(cowl, lines, cause):
    cowl.write("id,v\n1,a\n", "--key", "id", "--type", "mor")
    cowl.write("id,v\n1,b\n")
    with (cowl.table / ".hoodie/hoodie.properties").open("a") as properties:
        print(lines, file=properties)
    assert cause in cowl.sql_error("FROM hudi_scan('t')")
