"""Scripts as users save them, the catalog across processes, the examples and the shell."""

import json
import os
import pty
import re
import select
import subprocess
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import BINARY, ROOT, tree

from tools import functions_doc, options_doc

TABLE = "CREATE TABLE t (id INT, v STRING) USING hudi LOCATION 't' OPTIONS (primaryKey 'id');\n"


def test_examples_run_twice_with_one_catalog(cowl):
    scripts = [f"--file={ROOT}/examples/{name}.sql" for name in ("flink", "spark")]
    for last in ([], [f"--file={ROOT}/examples/hive.sql"]):
        result = cowl.run("sql", "--format=csv", "--var=lake=lake", "--catalog=c", *scripts, *last)
    assert result.stdout.split() == [
        *["day,sensors", "20250101,3", "20250102,4", "20250103,3"],
        *["sku,count,room", "kettle,3,kitchen", "rug,2,hall", "vase,6,"],
        *["region,items", "coast,8"],
    ]


def test_the_option_reference_is_current():
    assert (ROOT / "docs/options.md").read_text() == options_doc.render(BINARY), "run ./dev docs"
    assert (ROOT / "docs/functions.md").read_text() == functions_doc.render(BINARY)


def test_a_script_as_windows_saves_it(cowl):
    script = f"\ufeff# 注释\nset hoodie.insert.shuffle.parallelism=1;\n{TABLE}"
    script += "INSERT INTO t VALUES\n(1,\u3000'北京');\nSELECT v FROM t"
    script = script.replace("\n", "\r\n")
    result = cowl.run("sql", "--format", "csv", "-f", cowl.file(script, "sql"))
    assert result.stdout == "v\n北京\n"
    assert "hoodie.insert.shuffle.parallelism has no effect" in result.stderr
    utf16 = cowl.file(script.encode("utf-16"), "sql")
    assert "save it as UTF-8" in cowl.run("sql", "-f", utf16, status=1).stderr


@pytest.mark.parametrize(
    ("line", "blamed", "cause"),
    [
        ("SELECT `北京`, CAST(1 AS STRING) FORM t x y", "t x", "expected a comma or FROM"),
        ("INSERT INTO t SELEC 1", "SELEC", "syntax error"),
        ("UPDATE t SET v = 1 1 WHERE id = 1", "1 WHERE", "expected nothing more"),
        ("CREATE TABLE u (id INTT) USING hudi", "INTT", "expected a type"),
        ("CREATE TABLE u (id INT) USING hudi OPTIONS (tipe 'cow')", "tipe", "did you mean type"),
        ("SELECT 'abc", "'abc", "never closed"),
        ("SELECT (1 + (2)", "(1", "never closed"),
        ("SELECT soundex(v) FROM t", "soundex", "soundex is not supported"),
        ("CREATE TABLE u (a INT) USING hudi LOCATION '${lake}/u'", "'${", "--var"),
        pytest.param("SELECT " + "(" * 100_000, None, "nested over", id="deep"),
    ],
)
def test_a_bad_line_is_shown_before_anything_runs(cowl, line, blamed, cause):
    path = cowl.file(f"{TABLE}\n{line}", "sql")
    message = cowl.run("sql", "-f", path, status=1).stderr
    assert cause in message
    assert not cowl.table.exists()
    assert len(message) < 1000
    if blamed:
        before = line[: line.index(blamed)]
        width = sum(1 + (unicodedata.east_asian_width(c) == "W") for c in before)
        assert f"{path}: line 3, column {len(before) + 1}: " in message
        assert message.endswith(f"\n  {line}\n  {' ' * width}^\n")


def test_a_failed_statement_ends_the_script(cowl):
    script = f"{TABLE}INSERT INTO t VALUES (1, 'a');\nSELECT id,\n  w FROM t;\nDELETE FROM t"
    assert "line 5, column 3" in cowl.sql_error(script.replace("INSERT", "\nINSERT"))
    assert cowl.rows() == [[1, "a"]]


def test_explain_runs_nothing(cowl):
    cowl.sql(f"{TABLE}INSERT INTO t VALUES (1, 'a')")
    before = tree(cowl.table)
    for statement in (
        "PLAN FOR SELECT v FROM t",
        "INSERT INTO t SELECT 2, v FROM t",
        "DELETE FROM t",
    ):
        [[plan]] = cowl.sql(f"{TABLE}EXPLAIN {statement}")
        assert "HUDI_SCAN" in plan or "COWL_OFFERED" in plan
    assert tree(cowl.table) == before


def test_variables_stay_text_and_secrets_stay_out(cowl):
    nasty = "x'); DROP TABLE t; --"
    secret = cowl.file("hunter2\n", "txt")
    script = f"""CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, v STRING)
        WITH ('connector' = 'hudi', 'path' = '${{env:LAKE}}',
          'hive_sync.password' = 'hunter2', 'hive_sync.token' = '${{file:{secret}}}');
        INSERT INTO t VALUES (${{n}}, '${{v}}'), (2, ${{v}});
        SHOW CREATE TABLE t; DESCRIBE EXTENDED t"""
    arguments = ["sql", "--catalog=c", "--var=n=1", f"--var=v={nasty}", "-c"]
    environment = {**os.environ, "LAKE": "t"}
    good = cowl.run(*arguments, script, env=environment)
    assert cowl.rows() == [[1, nasty], [2, nasty]]
    bad = cowl.run(
        *arguments, script.replace("'hunter2',", "'hunter2' x,"), env=environment, status=1
    )
    stored = [data for data in (tree(cowl.folder / "c") | tree(cowl.table)).values() if data]
    assert "hunter2" not in good.stdout + good.stderr + bad.stderr + str(stored)


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE t (id INT, p STRING, m MAP<STRING, ROW<a INT>> COMMENT 'it''s', d AS id + 1, "
        "PRIMARY KEY (id) NOT ENFORCED) PARTITIONED BY (p) WITH ('connector'='hudi', 'path'='t')",
        "CREATE TABLE t (s STRUCT<a: DECIMAL(5, 2)>) USING hudi PARTITIONED BY (p DATE)",
        "CREATE VIEW t (n) AS SELECT nvl(NULL, 1)",
    ],
)
def test_show_create_table_makes_the_same_table(cowl, statement):
    cowl.sql(statement, "--catalog=one")
    [[shown]] = cowl.sql("SHOW CREATE TABLE t", "--catalog=one")
    assert cowl.sql(f"{shown}; SHOW CREATE TABLE t", "--catalog=two") == [[shown]]
    assert cowl.sql("DESCRIBE t", "--catalog=one") == cowl.sql("DESCRIBE t", "--catalog=two")


def test_processes_share_a_catalog(cowl):
    cowl.write([{"id": n, "p": n} for n in range(8)], "--key", "id", "--partition", "p")
    stored = "STORED AS INPUTFORMAT 'org.apache.hudi.hadoop.HoodieParquetInputFormat' LOCATION 't'"
    cowl.sql(f"CREATE EXTERNAL TABLE e (id BIGINT) PARTITIONED BY (n INT) {stored}", "--catalog=c")

    def work(n):
        script = f"""ALTER TABLE e ADD PARTITION (n = {n}) LOCATION 't/{n}';
            CREATE VIEW `../v{n}` AS SELECT {n};
            CREATE TABLE contested (id INT) USING hudi LOCATION 'u{n}'"""
        return cowl.run("sql", "--catalog=c", "-c", script, status=None).returncode

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(work, range(8))) == [0, *[1] * 7]
    assert len(list(cowl.folder.glob("u*"))) == 1
    (cowl.folder / "c").rename(cowl.folder / "moved")
    assert cowl.sql("SELECT count(*) FROM e WHERE id = n", "--catalog=moved") == [[8]]
    assert len(cowl.sql("SHOW TABLES", "--catalog=moved")) == 10
    assert [path.name for path in (cowl.folder / "moved").iterdir()] == ["default.db"]

    entry = cowl.folder / "moved/default.db/e.json"
    entry.write_text(json.dumps({**json.loads(entry.read_text()), "format": 2}))
    assert str(entry) in cowl.run("sql", "--catalog=moved", "-c", "FROM e", status=1).stderr


def test_a_rate_limit_is_kept(cowl):
    start = time.monotonic()
    hint = "/*+ OPTIONS('write.rate.limit' = '5000') */"
    cowl.sql(f"{TABLE}INSERT INTO t {hint} SELECT range, 'a' FROM range(5000)")
    assert time.monotonic() - start >= 1


def test_tables_line_up_with_chinese_text(cowl):
    lines = cowl.run("sql", "-c", "SELECT unnest(['北京市', 'ab']) AS 城市, 1").stdout.splitlines()
    widths = {sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in lines}
    assert len(widths) == 1


class Terminal:
    def __init__(self, folder):
        self.master, slave = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", BINARY, "sql", "--format=csv", "--catalog=c"],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            cwd=folder,
            env={**os.environ, "HOME": str(folder), "TERM": "xterm"},
        )
        os.close(slave)
        self.type("", "cowl> ")

    def type(self, keys, until=r"\d s\r\ncowl> "):
        os.write(self.master, keys.encode())
        seen = b""
        while not re.search(until, seen.decode(errors="ignore")):
            assert select.select([self.master], [], [], 30)[0], seen
            seen += os.read(self.master, 4096)
        return seen.decode()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        os.write(self.master, b"quit\r")
        if failure:
            self.process.kill()
        assert self.process.wait(60) == 0 or failure
        os.close(self.master)


def test_the_shell(cowl):
    with Terminal(cowl.folder) as shell:
        shell.type("CREATE TABLE visitors (hometown STRING)\rUSING hudi;\r")
        shell.type("INSERT INTO visitors VALUES ('北;\r京');\r")
        assert '"北;\r\n京"' in shell.type("SELECT homet\t FROM visi\t;\r")
        assert "there is no table" in shell.type("FROM absent;\r")
        # Ctrl-A goes back to the first line.
        assert "\r\n42\r\n" in shell.type("6 *\r7;\x01SELECT \r")
        shell.type("SELECT 'dropped", "dropped")
        time.sleep(0.5)  # A signal ends only a read that has begun.
        shell.type("\x03", "cowl> ")
        shell.type("SELECT count(*) FROM range(1e15::BIGINT);\r", r";.*\r\n")
        time.sleep(0.5)
        assert "interrupted" in shell.type("\x03")
        shell.type("SELECT 'my password';\r")
        assert "\r\n1001\r\n" in shell.type("SELECT count(*) + 1000 FROM visitors;\r")
    assert "password" not in (cowl.folder / ".cowl_history").read_text()
    with Terminal(cowl.folder) as shell:
        assert "\r\n1001\r\n" in shell.type("\x1b[A\r")
