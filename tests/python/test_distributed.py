"""The steps of a distributed write, run in turn here, against the same write in one process."""

import random
from contextlib import closing

import pyarrow as pa
import pytest

import cowl
from cowl import _core
from cowl._arguments import open_table, operation, table_options

SCHEMA = pa.schema({"id": pa.int64(), "ts": pa.int64(), "p": pa.string(), "v": pa.int64()})
INDEXES = [
    {},
    {"hoodie.index.type": "GLOBAL_SIMPLE"},
    {"hoodie.index.type": "BUCKET", "hoodie.bucket.index.num.buckets": 3},
    {
        "hoodie.index.type": "RECORD_INDEX",
        "hoodie.metadata.enable": True,
        "hoodie.metadata.record.index.enable": True,
    },
]


def core(path):
    return open_table(path, table_options(None, {}))


def rows_of(path):
    rows = cowl.Table(path).to_arrow(["_hoodie_partition_path", *cowl.Table(path).schema.names])
    return sorted(map(str, rows.to_pylist()))


def batch(ids, v=0):
    return pa.Table.from_pylist([{"id": id, "ts": 1, "p": "x", "v": v} for id in ids], SCHEMA)


def task_inputs(path, leader, rows):
    third = -(-rows.num_rows // 3)
    parts = [rows.slice(n * third, third) for n in range(3)]
    if not leader.needs_routing:
        return parts
    routed = [
        pa.table(_core.route_rows(core(path), leader.plan, *part)) for part in enumerate(parts)
    ]
    routed = pa.concat_tables(routed).sort_by(
        [("_cowl_slot", "ascending"), ("_cowl_order", "ascending")]
    )
    return [
        routed.filter([slot % 2 == task for slot in routed["_cowl_slot"].to_pylist()])
        for task in range(2)
    ]


def run_tasks(path, leader, rows, attempts=1):
    inputs = list(enumerate(task_inputs(path, leader, rows)))
    return [
        [_core.write_rows(core(path), leader.plan, *part) for part in inputs]
        for _ in range(attempts)
    ][-1]


def begin(path, op="upsert", slots=4, schema=SCHEMA):
    return closing(_core.Leader.begin(core(path), operation(op), schema, slots))


def compact(path):
    cowl.Table(path).compact(plan_only=True)
    with closing(_core.Leader.begin_compaction(core(path), False)) as leader:
        for _ in range(2 * leader.is_open):
            reports = [_core.compact_group(core(path), leader.plan, n) for n in range(leader.slots)]
        if leader.is_open:
            leader.commit(reports)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.sample(12)
def test_it_gives_what_one_process_does(tmp_path, seed):
    chance = random.Random(seed)
    options = {**INDEXES[seed % 4], "hoodie.write.table.version": (6, 8, 9)[seed % 3]}
    ordering = "ts" if seed % 16 < 8 else None
    one, many = tmp_path / "one", tmp_path / "many"
    for path in (one, many):
        # Whether a delete still holds off a late row depends on when its group was rewritten.
        kind = "mor" if seed % 8 < 4 or seed >= 16 else "cow"
        cowl.Table.create(path, SCHEMA, "id", ordering, "p", type=kind, options=options)
    clock = 0
    for step in range(10):
        op = chance.choice(
            ["upsert"] * 5 + ["delete"] * 2 + ["overwrite_table"] + ["overwrite"] * (seed % 2 == 0)
        )
        clock += 10
        count = chance.randrange(1, 60)
        rows = [
            {
                "id": chance.randrange(50),
                "ts": clock + chance.randrange(3),
                "p": chance.choice("xyz"),
                "v": step * 100 + n,
            }
            for n in range(count)
        ]
        rows = pa.Table.from_pylist(rows, SCHEMA)
        if op == "upsert":
            rows = rows.append_column(
                "_hoodie_is_deleted", [[chance.random() < 0.2 for _ in range(count)]]
            )
        if op == "delete" and chance.random() < 0.5:
            rows = rows.select(["id"])
        if op != "delete" and step >= 6:
            rows = rows.append_column("added", rows["v"])
        cowl.write(one, rows, op=op)
        with begin(many, op, chance.randrange(1, 6), rows.schema) as leader:
            assert leader.commit(run_tasks(many, leader, rows, chance.choice([1, 2])))[1] == count
        if chance.random() < 0.2:
            compact(many)
        assert rows_of(many) == rows_of(one), (step, op)
    assert cowl.Table(many).check().to_pylist() == []
    table = core(many)
    for scan in (
        table.scan(False, ""),
        table.changes(cowl.Table(many).timeline()["instant"][0].as_py(), ""),
    ):
        request = _core.Request()
        parts = [
            pa.table(table.scan_of_split(split).stream(request)) for split in scan.split(request)
        ]
        whole = pa.table(scan.stream(request)).to_pylist()
        assert [row for part in parts for row in part.to_pylist()] == whole


@pytest.fixture
def path(tmp_path):
    cowl.write(tmp_path / "t", batch([1, 2]), key="id", partition="p")
    return tmp_path / "t"


def test_a_key_that_is_in_several_slots_ends_in_one(path):
    for _ in range(8):
        cowl.write(path, batch([1, 2]), op="bulk_insert")
    with begin(path) as leader:
        leader.commit(run_tasks(path, leader, batch([1, 3], v=5)))
    assert sorted(cowl.Table(path).to_arrow(filters=[("id", "in", [1, 3])])["v"].to_pylist()) == [
        5,
        5,
    ]


def test_small_writes_fill_their_slots_files(path):
    for start in range(10, 200, 20):
        with begin(path, slots=2) as leader:
            leader.commit(run_tasks(path, leader, batch(range(start, start + 20))))
    assert cowl.Table(path).files().num_rows == 2


def test_generated_keys_differ_between_tasks(tmp_path):
    cowl.Table.create(tmp_path / "t", SCHEMA)
    with begin(tmp_path / "t", "insert", 2) as leader:
        leader.commit(run_tasks(tmp_path / "t", leader, batch(range(9)), attempts=2))
    assert len(set(cowl.Table(tmp_path / "t").to_arrow()["_hoodie_record_key"].to_pylist())) == 9


def test_a_task_that_outlives_the_commit_leaves_nothing(path):
    with begin(path, "bulk_insert") as leader:
        plan = leader.plan

        def late():
            yield from batch([7]).to_batches()
            leader.commit([])

        for rows in (pa.RecordBatchReader.from_batches(SCHEMA, late()), batch([8])):
            with pytest.raises(cowl.CommitConflictError, match="has ended"):
                _core.write_rows(core(path), plan, 0, rows)
    assert len(list(path.glob("x/*.parquet"))) == 1


def test_a_write_that_fails_or_meets_a_rival_leaves_nothing(path):
    with begin(path) as leader:
        run_tasks(path, leader, batch(range(20)))
    with begin(path) as leader, pytest.raises(cowl.InvalidError, match="one slot"):
        leader.commit(run_tasks(path, leader, batch(range(20))) * 2)
    assert len(list(path.glob("x/*.parquet"))) == 1 and cowl.Table(path).timeline().num_rows == 1
    with begin(path) as leader:
        inputs = task_inputs(path, leader, batch([30]))
        cowl.write(path, batch([30]), op="bulk_insert")
        reports = [_core.write_rows(core(path), leader.plan, *part) for part in enumerate(inputs)]
        with pytest.raises(cowl.CommitConflictError):
            leader.commit(reports)
    assert len(list(path.glob("x/*.parquet"))) == 2


@pytest.mark.parametrize(("op", "commits"), [("bulk_insert", True), ("overwrite", False)])
def test_a_detached_write_outlasts_a_rival_and_minds_it_only_if_it_must(path, op, commits):
    plan = _core.begin_detached(core(path), operation(op), SCHEMA)
    report = _core.write_rows(core(path), plan, 0, batch([3]))
    cowl.write(path, batch([4]))
    if commits:
        _core.Leader.resume(core(path), plan).commit([report])
    else:
        with pytest.raises(cowl.CommitConflictError):
            _core.Leader.resume(core(path), plan)
    assert sorted(cowl.Table(path).to_arrow()["id"].to_pylist()) == [1, 2, *[3] * commits, 4]
    assert cowl.Table(path).check().to_pylist() == []


@pytest.mark.parametrize("op", ["insert", "overwrite", "overwrite_table"])
def test_a_key_in_two_detached_tasks_is_refused_before_the_commit(path, op):
    table = open_table(path, table_options(None, {"hoodie.datasource.insert.dup.policy": "fail"}))

    def write(*parts):
        plan = _core.begin_detached(table, operation(op), SCHEMA)
        reports = [_core.write_rows(table, plan, n, batch(ids)) for n, ids in enumerate(parts)]
        _core.Leader.resume(table, plan).commit(reports)

    before = rows_of(path)
    with pytest.raises(cowl.InvalidError, match="the key 4 is in the rows of several tasks"):
        write([3, 4], [4, 5])
    assert rows_of(path) == before
    write([3, 4], [5])
    assert cowl.Table(path).check().to_pylist() == []
