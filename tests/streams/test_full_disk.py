"""A lake on a small file system of its own, which a user namespace lets anyone mount."""

import subprocess
from contextlib import suppress

import pytest
from stream_support import QUICKLY, Topic, eventually, sink
from support import BINARY

COLUMNS = "id BIGINT, note STRING"


class SmallDisk:
    def __init__(self, cowl, holder):
        self.cowl = cowl
        self.inside = ["nsenter", f"-t{holder.pid}", "-U", "-m", "--preserve-credentials", "-w"]
        self.filler = f"/proc/{holder.pid}/root{cowl.table.parent}/filler"

    def run(self, *arguments):
        command = [*self.inside, BINARY, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def count(self, condition):
        query = f"SELECT count(*) FROM hudi_scan('{self.cowl.table}') WHERE {condition}"
        return int(self.run("sql", "--format=csv", "-c", query).split()[-1])

    def fill(self):
        with open(self.filler, "ab", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(4096))


@pytest.fixture
def disk(cowl):
    cowl.table = cowl.folder / "disk/t"
    cowl.table.parent.mkdir()
    script = "mount -t tmpfs -o size=12m small disk && echo && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        ["unshare", "-rm", "sh", "-c", script], cwd=cowl.folder, **pipes
    ) as holder:
        assert holder.stdout.readline() == b"\n"
        yield SmallDisk(cowl, holder)


def start(cowl, kafka, disk, job, rows):
    """Each update rewrites the table's one file."""
    topic = Topic(kafka)
    notes = "md5(range::TEXT) || md5((-range)::TEXT)"
    table = sink(cowl, COLUMNS + ", PRIMARY KEY (id) NOT ENFORCED")
    disk.run("sql", "-c", f"{table} INSERT INTO t SELECT range, {notes} FROM range({rows})")
    source = topic.table(COLUMNS, {"scan.startup.mode": "earliest-offset"})
    running = job(
        "sql", "-c", f"{QUICKLY}{source}{table} INSERT INTO t FROM k", through=disk.inside
    )

    def update(number, waits=True):
        topic.send({"id": number, "note": "new"})
        if waits:
            eventually(lambda: disk.count("note = 'new'"), number + 1)

    return running.ready(), update


def test_a_job_gives_up_history_and_goes_on(cowl, kafka, disk, job):
    running, update = start(cowl, kafka, disk, job, rows=15_000)
    for number in range(30):
        update(number)
    assert "is full, so its old files were cleaned early" in running.stop()
    assert disk.count("true") == 15_000


def test_a_job_waits_for_room_and_clean_needs_none(cowl, kafka, disk, job):
    running, update = start(cowl, kafka, disk, job, rows=1000)
    for number in range(3):
        update(number)
    running.stop()
    disk.fill()
    assert "deleted" in disk.run("table", "clean", cowl.table, "--retain-commits=1")

    running = job(*running.arguments, through=disk.inside).ready()
    disk.fill()
    subprocess.run(["rm", f"{disk.filler.removesuffix('filler')}t/.hoodie/.aux/cowl.reserve"])
    disk.fill()
    update(3, waits=False)
    eventually(lambda: "No space left on device" in running.log())
    subprocess.run(["rm", disk.filler], check=True)
    eventually(lambda: disk.count("note = 'new'"), 4)
    running.stop()
