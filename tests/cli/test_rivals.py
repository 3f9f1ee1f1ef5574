"""Real processes that are killed, or that write at once."""

import json
import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from lake_support import REMOTE
from support import BINARY, flags

LAYOUTS = [("cow", 9), ("mor", 9), ("mor", 6)]
PLACES = [("disk", *layout) for layout in LAYOUTS] + [("hdfs", "mor", 6), ("s3", "mor", 9)]
PLACES += [pytest.param(lake, "cow", 9, marks=pytest.mark.long) for lake in REMOTE]
everywhere = pytest.mark.parametrize(("lake", "kind", "version"), PLACES, indirect=["lake"])
# So that most commits are followed by a service.
EAGER = {"compaction.delta_commits": 2, "clean.retain_commits": 2, "archive.max_commits": 5}


def sized(quick, full):
    return [quick, pytest.param(full, marks=pytest.mark.long)]


def table_flags(kind, version):
    options = {"type": kind, "hoodie.write.table.version": version}
    return ["--key", "id", "--partition", "p", *flags(options)]


@pytest.mark.parametrize("kills", sized(8, 70))
@everywhere
@pytest.mark.sample(1)
def test_a_writer_killed_at_any_moment_loses_and_repeats_nothing(cowl, lake, kind, version, kills):
    seed = kills + version
    chance = random.Random(seed)
    expected = {}

    def batch(number):
        keys = chance.sample(range(3000 + 20 * number), 2000)
        rows = pa.table({"id": keys, "p": [key % 3 for key in keys], "v": [number] * len(keys)})
        return cowl.file(rows), dict.fromkeys(keys, number)

    def write_whole(number, *more):
        path, changes = batch(number)
        start = time.monotonic()
        cowl.write(path, *more)
        expected.update(changes)
        return time.monotonic() - start

    seconds = write_whole(0, *table_flags(kind, version), *flags(EAGER))
    killed = number = 0
    while killed < kills:
        number += 1
        if number % 8 == 0:
            seconds = write_whole(number)
        path, changes = batch(number)
        command = [BINARY, "write", cowl.table, path]
        if number % 10 == 0:
            command, changes = [BINARY, "table", "cluster", cowl.table, "--sort-by", "v"], {}
        with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL) as job:
            time.sleep(chance.uniform(0.3, 1.1) * seconds)
            job.kill()
            assert job.wait() in (0, -9), job.stderr.read()
        killed += job.returncode != 0
        seconds *= 0.9 if job.returncode == 0 else 1
        found = [tuple(pair) for pair in cowl.rows("id, v")]
        if job.returncode == 0 or found != sorted(expected.items()):
            expected.update(changes)
        assert found == sorted(expected.items()), f"seed {seed}, write {number}"
    write_whole(number + 1)
    assert cowl.rows("id, v") == [list(pair) for pair in sorted(expected.items())]
    assert cowl.verb("describe")[0]["pending_instants"] == 0
    assert cowl.verb("check") == []
    print(killed, "kills;", Counter(entry["action"] for entry in cowl.verb("timeline")))


@pytest.mark.parametrize("commits", sized(6, 50))
@everywhere
@pytest.mark.sample(1)
def test_four_writers_on_the_same_keys_beside_a_reader(cowl, lake, kind, version, commits):
    """Each commit adds a key of its own and one that all add, and stamps two that all update."""

    def write(writer):
        for number in range(commits):
            stamp = number * 4 + writer
            keys = [("left", 0), ("right", 1), (f"all{number}", 0), (f"own{stamp}", stamp % 2)]
            text = "".join(json.dumps({"id": key, "p": p, "v": stamp}) + "\n" for key, p in keys)
            cowl.run("write", cowl.table, "-", *table_flags(kind, version), input=text.encode())

    def read():
        rows = cowl.rows("id, v")
        found = dict(rows)
        assert len(found) == len(rows)
        assert found.get("left") == found.get("right")
        return found

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, writer) for writer in range(4)]
        seen = set()
        while not all(writer.done() for writer in writers):
            if seen or cowl.run("table", "files", cowl.table, status=None).returncode == 0:
                before, seen = seen, set(read())
                assert before <= seen
        for writer in writers:
            writer.result()
    found = read()
    assert [found[f"own{stamp}"] for stamp in range(4 * commits)] == list(range(4 * commits))
    assert len(found) == 2 + 5 * commits
    assert [entry["operation"] for entry in cowl.verb("timeline")].count("UPSERT") == 4 * commits
    assert cowl.verb("check") == []
