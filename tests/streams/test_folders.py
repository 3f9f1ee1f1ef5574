"""A folder as a stream: each new file once."""

import os
import random

import pyarrow as pa
import pytest
from stream_support import QUICKLY, eventually, sink, stored_ids

SEED = int(os.environ.get("COWL_SEED", "1"))


def script(cowl, folder="in", columns="id BIGINT"):
    options = f"'path' = '{folder}', 'format' = 'csv', 'source.monitor-interval' = '50ms'"
    source = f"CREATE TABLE f ({columns}) WITH ('connector' = 'filesystem', {options});"
    target = sink(cowl, "id BIGINT", {"write.operation": "insert"})
    return QUICKLY + source + target + "INSERT INTO t SELECT id FROM f"


def arrive(cowl, name, text, time=None):
    path = cowl.folder / "in" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if time:
        os.utime(path, (time, time))


def test_each_file_once_through_kills_and_late_arrivals(cowl, job):
    choices = random.Random(SEED)
    arrive(cowl, "_SUCCESS", "x")
    for number in range(0, 40, 10):
        running = job("sql", "-c", script(cowl)).ready()
        for id in range(number, number + 10):
            arrive(cowl, f"{id % 3}/{id}.csv", f"{id}\n", choices.choice([None, 1000 - id]))
        eventually(lambda running=running: running.metric("messages_total") > 0)
        running.kill()
    cowl.sql(script(cowl), "--drain")
    assert stored_ids(cowl) == list(range(40))
    # The commits name a few runs, and never the files.
    instants = list(cowl.table.glob(".hoodie/*commit"))
    assert instants and not any(b".csv" in instant.read_bytes() for instant in instants)
    for run in (cowl.table / ".hoodie/cowl/state").glob("*/*"):
        run.unlink()
    assert "is lost" in cowl.run("sql", "--drain", "-c", script(cowl), status=1).stderr


def test_a_rollback_reads_its_files_again_and_a_bad_file_waits(cowl):
    for id in (1, 2):
        arrive(cowl, f"{id}.csv", f"id\n{id}\n")
        cowl.sql(script(cowl), "--drain")
    cowl.verb("rollback", cowl.instants()[-1])
    arrive(cowl, "3.csv", "3\nowl\n")
    assert "3.csv, line 2" in cowl.run("sql", "--drain", "-c", script(cowl), status=1).stderr
    arrive(cowl, "3.csv", "3\n4\n")
    cowl.sql(script(cowl), "--drain")
    assert stored_ids(cowl) == [1, 2, 3, 4]


@pytest.mark.parametrize("lake", ["s3", "hdfs"], indirect=True)
def test_on_any_storage(cowl, lake, upload):
    for id in (2, 1):
        upload(f"{lake}/in/day={id}/a.csv", f"{id}\n")
        cowl.sql(script(cowl, f"{lake}/in", "id BIGINT, day INT"), "--drain")
    assert stored_ids(cowl) == [1, 2]


@pytest.mark.parametrize("version", [6, 9])
def test_the_files_of_aws_dms(cowl, version):
    (cowl.folder / "in").mkdir()
    flags = ["stream", "--drain", "--target-base-path", cowl.table, "--record-key-field=id"]
    flags += ["--source-class=org.apache.hudi.utilities.sources.ParquetDFSSource"]
    flags += ["--payload-class=org.apache.hudi.common.model.AWSDmsAvroPayload"]
    flags += ["-ohoodie.streamer.source.dfs.root=in", f"-ohoodie.write.table.version={version}"]
    files = {
        "20240101-1.parquet": {"Op": ["U", "D"], "id": [1, 2], "v": ["c", None]},
        "LOAD00000001.parquet": {"id": [1, 2, 3], "v": ["a", "b", "x"]},
    }
    for name, columns in files.items():
        os.utime(cowl.file(pa.table(columns)).rename(cowl.folder / "in" / name), (5, 5))
    cowl.run(*flags)
    assert cowl.rows("id, v") == [[1, "c"], [3, "x"]]
    cowl.file(pa.table({"Op": ["D", "I"], "id": [3, 4], "n": [0, 7]})).rename(
        cowl.folder / "in/2.parquet"
    )
    cowl.run(*flags)
    assert cowl.rows("id, v, n") == [[1, "c", None], [4, None, 7]]
