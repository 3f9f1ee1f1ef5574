import datetime as dt
import os
import pty
import resource
import signal
import subprocess
import time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import samples
from support import BINARY, flags, tree

KEYED = ["--key", "id", "--ordering", "ts"]
both_types = pytest.mark.parametrize("kind", ["cow", "mor"])


@pytest.mark.parametrize("layout", ["cow", "avro", "parquet"])
def test_every_type_survives_upserts(cowl, layout):
    options = [] if layout == "cow" else ["-o", f"hoodie.logfile.data.block.format={layout}"]
    kind = "cow" if layout == "cow" else "mor"
    cowl.write(samples.rows(range(40), 1), *KEYED, "--partition", "city", "--type", kind)
    cowl.write(samples.rows(range(0, 40, 3), 2), *options)
    expected = samples.by_id(samples.rows(range(40), 1)) | samples.by_id(
        samples.rows(range(0, 40, 3), 2)
    )
    assert samples.by_id(cowl.arrow()) == expected
    assert (["log"] in cowl.sql("SELECT kind FROM hudi_files('t')")) == (kind == "mor")


def test_arrow_types_become_hudi_types(cowl):
    moment = dt.datetime(2024, 3, 10, 2, 30, 0, 123000)
    table = pa.table(
        {
            "id": pa.array([7], pa.int8()),
            "big": pa.array([2**64 - 6], pa.uint64()),
            "coded": pa.array(["a"]).dictionary_encode(),
            "local": pa.array([moment], pa.timestamp("ms")),
            "zoned": pa.array([moment], pa.timestamp("ns", "Asia/Tokyo")),
            "clock": pa.array([dt.time(1, 2, 3)], pa.time32("ms")),
            "items": pa.array([["x", None]], pa.large_list(pa.large_utf8())),
            "narrow": pa.array([Decimal("-0.37")], pa.decimal32(5, 2)),
        }
    )
    cowl.write(table, "--key", "id")
    assert cowl.rows() == [
        [
            7,
            2**64 - 6,
            "a",
            "2024-03-10 02:30:00.123",
            "2024-03-10 02:30:00.123+00",
            "01:02:03",
            ["x", None],
            -0.37,
        ]
    ]


@both_types
def test_operations(cowl, kind):
    def batch(*rows):
        return [{"id": key, "ts": 1, "city": city} for key, city in rows]

    cowl.write(
        batch((1, "a"), (2, "a"), (3, "b"), (4, "c")), *KEYED, "--partition", "city", "--type", kind
    )
    cowl.write([{"id": 1, "city": "a"}], "--op", "delete")
    assert cowl.rows("id") == [[2], [3], [4]]
    cowl.write([{"ID": 4}], "--op", "delete")
    cowl.write(batch((5, "a")), "--op", "overwrite")
    assert cowl.rows("id") == [[3], [5]]
    cowl.write(batch((6, "b")), "--op", "bulk-insert")
    cowl.write([{"id": 3, "ts": 1, "city": "b", "_hoodie_is_deleted": True}])
    assert cowl.rows() == [[5, 1, "a"], [6, 1, "b"]]
    cowl.write(batch((7, "z")), "--op", "overwrite-table")
    assert cowl.rows("id") == [[7]]


@both_types
@pytest.mark.parametrize("threads", [1, 4])
def test_late_and_tied_events(cowl, kind, threads):
    def event(key, ts, deleted=False):
        return {"id": key, "ts": ts, "_hoodie_is_deleted": deleted}

    cowl.write([event(1, 20), event(2, 1)], *KEYED, "--type", kind)
    batch = [event(1, 10, True), event(2, 30, True), event(2, 25)]
    cowl.write([*batch, event(3, 40), event(3, 40), event(3, 40, True)], "--threads", threads)
    assert cowl.rows() == [[1, 20]]
    # A log remembers the delete; a rewritten base file does not.
    cowl.write([event(2, 25)])
    assert cowl.rows() == ([[1, 20]] if kind == "mor" else [[1, 20], [2, 25]])


@pytest.mark.parametrize(
    ("column", "cause"), [("id", "key column `id` is null"), ("ts", "ordering column `ts` is null")]
)
def test_null_key_or_ordering_value_is_refused_with_its_line(cowl, column, cause):
    rows = [{"id": number, "ts": 1} for number in range(100)]
    cowl.write(rows, *KEYED)
    rows[56][column] = None
    message = cowl.refuses(rows)
    assert "input2.jsonl, line 57" in message
    assert cause in message


def test_a_first_write_that_fails_leaves_nothing(cowl):
    cowl.table = cowl.folder / "lake/db/t"
    cowl.refuses([{"id": 1}, {"id": None}], "--key", "id")
    assert not (cowl.folder / "lake").exists()


@both_types
@pytest.mark.parametrize("encoded", [False, True])
def test_awkward_partition_values(cowl, kind, encoded):
    values = [
        None,
        "",
        "a/b",
        "x=y",
        "50%",
        "two words",
        "北京",
        "%2F",
        *(["a/", "a"] if encoded else []),
    ]
    options = {"hoodie.datasource.write.partitionpath.urlencode": encoded}
    rows = [{"id": number, "p": value, "n": 0} for number, value in enumerate(values)]
    cowl.write(rows, "--key", "id", "--partition", "p", "--type", kind, *flags(options))
    cowl.write([{**row, "n": 1} for row in rows])
    for number, value in enumerate(values):
        condition = "IS NULL" if value is None else f"= '{value}'"
        assert cowl.sql(f"SELECT id, p, n FROM hudi_scan('t') WHERE p {condition}") == [
            [number, value, 1]
        ]
    for value in ["..", ".hoodie", "x" * 300, *([] if encoded else ["a/", "../out", "/abs", "a"])]:
        assert "partition" in cowl.refuses([{"id": 99, "p": value, "n": 0}])
    cowl.write(rows, "--op", "delete")
    assert cowl.rows() == []
    assert {path.name for path in cowl.folder.iterdir() if path.is_dir()} == {"t"}


@both_types
@pytest.mark.parametrize("others", [1, 5000])
def test_a_repeated_insert_does_not_depend_on_file_size(cowl, kind, others):
    small = flags({"hoodie.parquet.max.file.size": 20_000})
    rows = [{"id": number, "v": "old"} for number in range(1, others + 1)]
    cowl.write(rows, "--key", "id", "--type", kind, *small)
    again = [{"id": 1, "v": "new"}]
    assert "key 1 " in cowl.refuses(again, "--op", "insert", "-o", "hoodie.sql.insert.mode=strict")
    cowl.write(again, "--op", "insert", "-o", "hoodie.datasource.insert.dup.policy=drop", *small)
    assert cowl.sql("SELECT v FROM hudi_scan('t') WHERE id = 1") == [["old"]]
    cowl.write(again, "--op", "insert", *small)
    assert cowl.sql("SELECT v FROM hudi_scan('t') WHERE id = 1 ORDER BY v") == [["new"], ["old"]]
    cowl.write([{"id": 1, "v": "only"}], *small)
    assert cowl.sql("SELECT v FROM hudi_scan('t') WHERE id = 1") == [["only"]]


@both_types
def test_small_inserts_fill_a_file_group_up_to_the_target_size(cowl, kind):
    size = flags({"hoodie.parquet.max.file.size": 60_000})
    for batch in range(12):
        rows = [{"id": f"{batch}-{n}", "v": os.urandom(30).hex()} for n in range(200)]
        cowl.write(rows, "--key", "id", "--type", kind, *size)
    [[groups, largest]] = cowl.sql("SELECT count(*), max(size_bytes) FROM hudi_files('t')")
    assert 2 <= groups <= 4
    assert largest < 66_000
    assert cowl.rows("count(DISTINCT id)") == [[2400]]


@both_types
def test_schema_evolution(cowl, kind):
    def batch(key, number, real, **more):
        return pa.table({"id": [key], "n": number, "r": real, **more})

    cowl.write(
        batch(1, pa.array([1], pa.int32()), pa.array([0.5], pa.float32()), s=[{"a": 1}]),
        "--key",
        "id",
        "--type",
        kind,
    )
    cowl.write(batch(2, [2**40], [0.1], s=[{"b": "x", "A": 2}], Extra=["e"]))
    assert cowl.rows() == [
        [1, 1, 0.5, [("a", 1), ("b", None)], None],
        [2, 2**40, 0.1, [("a", 2), ("b", "x")], "e"],
    ]
    rest = {"s": [{"a": 1}], "extra": ["e"]}
    assert "column `n`" in cowl.refuses(batch(3, [True], [1.0], **rest))
    assert "row 1: column `n`" in cowl.refuses(batch(3, ["many"], [1.0], **rest))
    assert "`Extra` is not among" in cowl.refuses(batch(3, [1], [1.0], s=[{"a": 1}]))
    cowl.write(batch(3, [2**60 + 1], [1.0], **rest))
    assert "would round" in cowl.refuses(batch(4, [0.5], [1.0], **rest))


def test_values_are_never_rounded(cowl):
    def batch(amount, nanos):
        return pa.table(
            {"id": [1, 2], "amount": amount, "at": pa.array([0, nanos], pa.timestamp("ns"))}
        )

    cowl.write(batch(pa.array([1, 2], pa.decimal128(5, 2)), 1000), "--key", "id")
    for amount in (Decimal("1.005"), Decimal("1000")):
        assert "row 2: column `amount`" in cowl.refuses(batch([Decimal(1), amount], 0))
    assert "column `at` has nanoseconds, which are cut" in cowl.write(batch([1, 2], 1999))
    assert cowl.rows('epoch_us("at")') == [[0], [1]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--key", "ts"], "recordkey.fields=id, not ts"),
        (["--type", "mor"], "COPY_ON_WRITE, not MERGE_ON_READ"),
        (["--partition", "ts"], "partition.fields=(none)"),
        (["-o", "hoodie.write.table.version=9"], "version=6, not 9"),
        (["-o", "hoodie.record.merge.mode=COMMIT_TIME_ORDERING"], "EVENT_TIME_ORDERING"),
        (
            ["-o", "hoodie.index.type=BUCKET", "-o", "hoodie.bucket.index.num.buckets=4"],
            "SIMPLE, not BUCKET",
        ),
        (["-o", "hoodie.parquet.max.filesize=1"], "did you mean hoodie.parquet.max.file.size"),
    ],
)
def test_options_that_contradict_the_table_are_refused(cowl, arguments, cause):
    cowl.write([{"id": 1, "ts": 1}], *KEYED)
    assert cause in cowl.refuses([{"id": 1, "ts": 2}], *arguments)


def test_a_folder_that_holds_something_else_is_left_alone(cowl):
    cowl.table.mkdir()
    (cowl.table / "notes.txt").write_text("mine")
    assert "notes.txt" in cowl.refuses([{"id": 1}], "--key", "id", "--op", "overwrite-table")


def test_a_missing_file_fails_the_whole_write(cowl):
    cowl.write([{"id": 1}], "--key", "id")
    assert "absent.csv: no such file" in cowl.refuses([{"id": 2}], "absent.csv")


@both_types
def test_a_write_that_runs_out_of_space_is_undone(cowl, kind):
    def rows():
        return [{"id": n, "p": n % 3, "v": os.urandom(100).hex()} for n in range(3000)]

    cowl.write(rows()[::3], "--key", "id", "--partition", "p", "--type", kind)
    message = cowl.refuses(
        rows(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
    )
    assert f"cannot write {cowl.table}" in message


def test_an_interrupted_write_is_undone(cowl):
    cowl.write([{"id": 1}], "--key", "id")
    before = tree(cowl.table)
    process = subprocess.Popen([BINARY, "write", cowl.table, "-"], stdin=subprocess.PIPE)
    # More than a pipe holds, so it is reading by the time that this returns.
    process.stdin.write(b'{"id": 2}\n' * 200_000)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 75
    assert tree(cowl.table) == before


def test_a_terminal_gets_a_progress_bar(cowl):
    primary, secondary = pty.openpty()
    process = subprocess.Popen(
        [BINARY, "write", cowl.table, "-"], stdin=subprocess.PIPE, stderr=secondary
    )
    process.stdin.write(b'{"id": 2}\n' * 200_000)
    time.sleep(0.5)  # Quick work shows no bar.
    process.communicate()
    assert b"rows, checking standard input" in os.read(primary, 65536)


def test_base_files_carry_meta_columns_and_footers(cowl):
    cowl.write([{"id": "b", "p": "x"}, {"id": "a", "p": "x"}], "--key", "id", "--partition", "p")
    cowl.write([{"id": "b", "p": "x"}])
    first, second = cowl.instants()
    [path] = (cowl.table / "x").glob(f"*_{second}.parquet")
    stored = pq.read_table(path, page_checksum_verification=True).sort_by("id").to_pydict()
    assert stored["_hoodie_commit_time"] == [first, second]
    assert stored["_hoodie_record_key"] == ["a", "b"]
    assert stored["_hoodie_partition_path"] == ["x", "x"]
    assert stored["_hoodie_file_name"] == [path.name] * 2
    footer = pq.read_metadata(path).metadata
    assert (footer[b"hoodie_min_record_key"], footer[b"hoodie_max_record_key"]) == (b"a", b"b")


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["write"],
        ["write", "t", "f", "--op", "merge"],
        ["sql", "--memory-limit", "1MB"],
        ["generate", "trips"],
    ],
)
def test_wrong_usage_exits_with_2(cowl, arguments):
    assert cowl.run(*arguments, status=2).stderr


def test_an_unknown_command_is_named(cowl):
    assert "no command `wirte`" in cowl.run("wirte", "t", "f", status=2).stderr


@pytest.mark.parametrize("version", [6, 9])
@pytest.mark.parametrize("kind", ["COPY_ON_WRITE", "MERGE_ON_READ"])
def test_a_null_struct_may_have_required_members(cowl, kind, version):
    member = "ROW<n BIGINT NOT NULL, m ROW<s STRING NOT NULL> NOT NULL, t TIME(6)>"
    table = f"CREATE TABLE t (id INT PRIMARY KEY, a {member}, l ARRAY<ROW<n INT NOT NULL>>, "
    table += "p MAP<STRING, ROW<n INT NOT NULL>>) WITH ('connector' = 'hudi', 'path' = 't', "
    table += f"'table.type' = '{kind}', 'write.table.version' = '{version}'); INSERT INTO t VALUES "
    whole = "{'n': 5, 'm': {'s': 'x'}, 't': NULL}"
    cowl.sql(table + f"(1, NULL, NULL, NULL), (2, {whole}, [NULL, {{'n': 6}}], MAP {{'k': NULL}})")
    cowl.sql(table + "(1, NULL, [NULL], NULL), (3, NULL, [], NULL)")
    expected = [
        {"id": 1, "a": None, "l": [None], "p": None},
        {
            "id": 2,
            "a": {"n": 5, "m": {"s": "x"}, "t": None},
            "l": [None, {"n": 6}],
            "p": [("k", None)],
        },
        {"id": 3, "a": None, "l": [], "p": None},
    ]
    for verb in (["check"], ["compact"], ["cluster", "--sort-by=id"]):
        cowl.verb(*verb)
        assert cowl.arrow().sort_by("id").to_pylist() == expected
    refused = cowl.sql_error(table + "(4, {'n': NULL, 'm': {'s': 'x'}, 't': NULL}, NULL, NULL)")
    assert "NOT NULL" in refused
