"""Spark 4 with two executors, each a JVM of its own."""

import datetime
import decimal
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import ROOT

import cowl
from tools.spark_cluster import descendants, spark_session, spark_variables

pytestmark = pytest.mark.long

LAYOUT = {"key": "uuid", "ordering": "ts", "partition": "partitionpath"}
HUDI_LAYOUT = {
    "hoodie.datasource.write.recordkey.field": "uuid",
    "hoodie.datasource.write.precombine.field": "ts",
    "hoodie.datasource.write.partitionpath.field": "partitionpath",
}
BUCKETS = {"hoodie.index.type": "BUCKET", "hoodie.bucket.index.num.buckets": 2}


@pytest.fixture(scope="module")
def spark():
    with spark_session("local-cluster[2,1,2048]") as session:
        cowl.spark.register(session)
        yield session


class Twins:
    """One table that Spark writes, and one that this process does."""

    def __init__(self, spark, folder):
        self.spark, self.folder = spark, folder
        self.many, self.one = str(folder / "many"), folder / "one"
        self.files = 0

    def frame(self, rows, op="upsert", **layout):
        self.files += 1
        path = self.folder / f"{self.files}.parquet"
        pq.write_table(pa.table(rows), path, row_group_size=max(1, pa.table(rows).num_rows // 4))
        cowl.write(self.one, rows, op=op, **layout)
        return self.spark.read.parquet(str(path))

    def write(self, rows, op="upsert", **layout):
        return cowl.spark.write(self.frame(rows, op, **layout), self.many, op=op, **layout)

    def expected(self, **scan):
        table = cowl.Table(self.one)
        return table.to_arrow(table.schema.names, **scan).sort_by("uuid")

    def agree(self):
        expected = self.expected()
        assert cowl.Table(self.many).to_arrow(expected.column_names).sort_by("uuid") == expected
        assert cowl.Table(self.many).check().to_pylist() == []


@pytest.fixture
def twins(spark, tmp_path):
    return Twins(spark, tmp_path)


def load(spark, path, **options):
    return spark.read.format("cowl").options(**options).load(str(path))


@pytest.mark.parametrize("layout", [{}, {"type": "mor"}, {"type": "mor", "options": BUCKETS}])
def test_load_upsert_delete_scan_and_compact(spark, twins, layout):
    first = twins.write(cowl.generate_trips(20_000), "bulk_insert", **LAYOUT, **layout).instant
    assert twins.write(cowl.generate_trips(5000, batch=1, base_rows=20_000)).rows_received == 5000
    twins.write(twins.expected().slice(0, 700).select(["uuid"]), "delete")
    twins.agree()
    expected = twins.expected()
    frame = load(spark, twins.many).select(*expected.column_names)
    assert frame.toArrow().sort_by("uuid") == expected
    assert frame.rdd.getNumPartitions() == len(set(cowl.Table(twins.many).files()["file_id"]))
    assert load(spark, twins.many, **{"as.of.instant": first}).count() == 20_000
    since = {
        "hoodie.datasource.query.type": "incremental",
        "hoodie.datasource.read.begin.instanttime": first,
    }
    changes = cowl.Table(twins.many).changes(
        first, filters=[("_hoodie_operation", "in", ["I", "U"])]
    )
    assert load(spark, twins.many, **since).count() == changes.to_arrow().num_rows > 4000
    assert len(cowl.spark.compact(spark, twins.many)) == ("type" in layout)
    assert cowl.Table(twins.many).describe()["log_files"] == 0
    twins.agree()


def test_filters_prune_and_never_reach_another_query(spark, twins):
    twins.write(cowl.generate_trips(3000), **LAYOUT)
    [place] = twins.expected()["partitionpath"][:1].to_pylist()
    filters = [("partitionpath", "=", place), ("fare", ">", 20)]
    count = twins.expected(filters=filters).num_rows
    condition = f"partitionpath = '{place}' AND fare > 20"
    frame = load(spark, twins.many)
    for chosen in (
        load(spark, twins.many, **{"cowl.filter.pushdown": True}).filter(condition),
        load(spark, twins.many, **{"cowl.filters": json.dumps(filters)}),
    ):
        assert chosen.count() == count
        assert chosen.rdd.getNumPartitions() == 2 < frame.rdd.getNumPartitions()
    assert frame.filter(condition).count() == count
    assert frame.count() == 3000
    assert frame.filter(condition).union(frame).count() == count + 3000
    with pytest.raises(Exception, match="cowl.filters must be.*fair"):
        load(spark, twins.many, **{"cowl.filters": '[["fair", ">", 1]]'})


def test_types_and_filters_on_them(spark, tmp_path):
    columns = "i INT, f FLOAT, d DECIMAL(9,2), day DATE, at TIMESTAMP, wall TIMESTAMP_NTZ, "
    columns += "s STRING, ok BOOLEAN, b BINARY"
    moment = datetime.datetime(2024, 2, 29, 1, 2, 3, 4)
    row = [
        1,
        -0.0,
        decimal.Decimal("1.50"),
        moment.date(),
        moment,
        moment,
        "é",
        True,
        b"\xff",
        [1],
        {"k": [2]},
    ]
    frame = spark.createDataFrame(
        [row, [None] * len(row)], columns + ", l ARRAY<INT>, m MAP<STRING, ARRAY<INT>>"
    )
    frame.write.format("cowl").mode("append").save(str(tmp_path / "t"))
    assert (
        load(spark, tmp_path / "t").select(frame.columns).sort("i").collect()
        == frame.sort("i").collect()
    )
    spark.conf.set("spark.sql.session.timeZone", "Asia/Shanghai")
    try:
        filters = [["day", "in", ["2024-02-29"]], ["d", "=", "1.5"], ["at", "is not null"]]
        assert load(spark, tmp_path / "t", **{"cowl.filters": json.dumps(filters)}).count() == 1
        given = zip(frame.columns[:9], row, strict=False)
        # Python's literal is an instant, which in this zone is not that wall time.
        equal = [(name, value) for name, value in given if name != "wall"]
        others = "f >= 0 AND d < 1.505 AND wall = TIMESTAMP_NTZ '2024-02-29 01:02:03.000004'"
        for rows in (frame, load(spark, tmp_path / "t", **{"cowl.filter.pushdown": True})):
            for name, value in equal:
                rows = rows.filter(rows[name] == value)
            assert rows.filter(others).count() == 1
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")


def test_the_data_source_loads_appends_and_refuses_what_needs_a_shuffle(twins):
    def save(frame, mode="append", op=None):
        writer = frame.write.format("cowl").options(**HUDI_LAYOUT).mode(mode)
        (writer.option("hoodie.datasource.write.operation", op) if op else writer).save(twins.many)

    save(twins.frame(cowl.generate_trips(4000), **LAYOUT), op="bulk_insert")
    more = twins.frame(cowl.generate_trips(100, seed=1))
    save(more)
    twins.agree()
    for op, words in [(None, "in the table twice"), ("upsert", "cowl.spark.write")]:
        with pytest.raises(Exception, match=words):
            save(more, op=op)
    new = twins.spark.createDataFrame(pa.table(cowl.generate_trips(1, seed=3)))
    with pytest.raises(Exception, match="in the rows of several tasks"):
        save(new.union(new))
    twins.agree()
    assert cowl.Table(twins.many).timeline().num_rows == 2
    save(twins.frame(cowl.generate_trips(50, seed=2), "overwrite_table"), "overwrite")
    twins.agree()


def kill_an_executor_once_a_file_is_begun(spark, path):
    started = descendants(spark.sparkContext._gateway.proc.pid)
    executors = [
        pid for pid in started if b"ExecutorBackend" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]
    while not any(
        names
        for _, _, names in os.walk(f"{path}/.hoodie/.temp")
        if any(".marker." in n for n in names)
    ):
        pass
    os.kill(executors[0], signal.SIGKILL)
    return len(executors)


@pytest.mark.parametrize("op", ["bulk_insert", "upsert"])
def test_an_executor_is_killed_mid_write(spark, twins, op):
    twins.write(cowl.generate_trips(500_000), **LAYOUT)
    rows = cowl.generate_trips(
        1_500_000, batch=1, base_rows=500_000, update_share=0.2 * (op == "upsert")
    )
    frame = twins.frame(rows, op).repartition(2)
    with ThreadPoolExecutor() as pool:
        killer = pool.submit(kill_an_executor_once_a_file_is_begun, spark, twins.many)
        spark.sparkContext.setJobGroup(op, "")
        cowl.spark.write(frame, twins.many, op=op)
        assert killer.result(0) == 2
    tracker = spark.sparkContext.statusTracker()
    stages = [
        stage for job in tracker.getJobIdsForGroup(op) for stage in tracker.getJobInfo(job).stageIds
    ]
    infos = filter(None, map(tracker.getStageInfo, stages))
    assert any(info.numFailedTasks or info.currentAttemptId for info in infos)
    twins.agree()


def test_a_stream_with_a_replayed_batch(spark, twins, tmp_path):
    (tmp_path / "feed").mkdir()
    batches = [cowl.generate_trips(300, batch=n, base_rows=300).to_arrow() for n in range(3)]
    for n, rows in enumerate(batches):
        pq.write_table(rows, tmp_path / f"feed/{n}.parquet")
        os.utime(tmp_path / f"feed/{n}.parquet", (1e9 + n, 1e9 + n))
        cowl.write(twins.one, rows, **LAYOUT)
    schema = spark.read.parquet(str(tmp_path / "feed")).schema
    seen = []

    def write(frame, number):
        options = {
            "hoodie.compact.inline.max.delta.commits": 2,
            "hoodie.parquet.small.file.limit": 0,
        }
        commit = cowl.spark.write(frame, twins.many, **LAYOUT, type="mor", options=options)
        cowl.spark.write(frame, tmp_path / "log", op="insert")
        seen.append((number, commit is not None))
        if len(seen) == 2:
            raise RuntimeError("the driver dies before Spark's checkpoint")
        cowl.spark.write(frame, tmp_path / "log", op="insert")

    def run():
        feed = (
            spark.readStream.schema(schema)
            .option("maxFilesPerTrigger", 1)
            .parquet(str(tmp_path / "feed"))
        )
        writer = feed.writeStream.foreachBatch(write).option(
            "checkpointLocation", str(tmp_path / "c")
        )
        writer.trigger(availableNow=True).start().awaitTermination()

    with pytest.raises(Exception, match="the driver dies"):
        run()
    run()
    assert seen == [(0, True), (1, True), (1, False), (2, True)]
    assert cowl.Table(tmp_path / "log").to_arrow().num_rows == 2 * 900
    assert "commit" in cowl.Table(twins.many).timeline()["action"].to_pylist()
    twins.agree()


def test_the_quickstart_example(tmp_path):
    command = [sys.executable, ROOT / "examples/spark_trips.py", tmp_path / "t"]
    output = subprocess.check_output(
        command, env={**os.environ, **spark_variables()}, text=True, cwd=tmp_path
    )
    dear = sum(fare > 20 for fare in cowl.generate_trips(10).to_arrow()["fare"].to_pylist())
    lines = output.splitlines()
    assert sum(line.startswith(" |-- ") for line in lines) == 15
    assert sum(line.startswith("|") for line in lines) == 1 + dear
    assert "rows_updated=10" in output
