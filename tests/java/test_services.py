"""Java Hudi after each of Cowl's services, and each finishing what the other began."""

import pyarrow as pa
import pytest
from support import flags

WRITE = "hoodie.datasource.write."
RELEASES = pytest.mark.parametrize(
    ("release", "version"), [("0.15.0", 6), ("1.2.0", 8), ("1.2.0", 9)]
)
KINDS = pytest.mark.parametrize("kind", ["COPY_ON_WRITE", "MERGE_ON_READ"])


class Shared:
    """A table that both write, and the rows that it should have."""

    def __init__(self, cowl, java, version, kind):
        self.cowl, self.java, self.expected, self.ts = cowl, java, {}, 0
        self.options = {
            "hoodie.write.table.version": str(version),
            WRITE + "table.type": kind,
            WRITE + "recordkey.field": "id",
            WRITE + "partitionpath.field": "p",
            WRITE + "precombine.field": "ts",
        }

    def batch(self, keys):
        self.ts += 1
        self.expected.update(dict.fromkeys(keys, self.ts))
        rows = [{"id": key, "ts": self.ts, "p": f"p{key % 2}"} for key in keys]
        return self.cowl.file(pa.Table.from_pylist(rows))

    def by_cowl(self, keys, *arguments):
        self.cowl.write(self.batch(keys), *flags(self.options), *arguments)

    def by_java(self, keys, more=None):
        options = {**self.options, "hoodie.parquet.small.file.limit": "0", **(more or {})}
        self.java.write(self.cowl.table, self.batch(keys), options)

    def check(self, query_type="snapshot"):
        found = self.java.query(
            self.cowl.table,
            "SELECT id, ts FROM t ORDER BY id",
            {"hoodie.datasource.query.type": query_type},
        )
        assert found == self.cowl.rows("id, ts") == sorted(map(list, self.expected.items()))

    def serve(self, verb, *arguments):
        assert self.cowl.verb(verb, *arguments)
        self.check()

    def java_compaction(self, operation):
        key = "hoodie.write.table.version"
        self.java.compact(self.cowl.table, operation, {key: self.options[key]})

    def pending(self):
        return [e["action"] for e in self.cowl.verb("timeline") if e["state"] != "COMPLETED"]


JAVA_UPKEEP = {
    "hoodie.cleaner.commits.retained": "1",
    "hoodie.keep.min.commits": "2",
    "hoodie.keep.max.commits": "3",
    "hoodie.commits.archival.batch": "1",
}


@KINDS
@RELEASES
@pytest.mark.sample(1)
def test_java_reads_after_each_service_and_then_takes_over(cowl, releases, release, version, kind):
    table = Shared(cowl, releases(release), version, kind)
    table.by_cowl(range(8))
    table.by_cowl(range(8, 12), "--op", "bulk-insert")
    table.by_cowl([0, 9])
    if kind == "MERGE_ON_READ":
        table.serve("compact")
    table.by_cowl([1, 2])
    table.serve("cluster", "--sort-by", "ts")
    table.by_cowl([3])
    table.serve("savepoint")
    saved = dict(table.expected)
    # Java's logs, which on version 6 are cancelled rather than deleted.
    for verb, writes in (("rollback", 1), ("restore", 2)):
        for _ in range(writes):
            table.by_java([4, 5, 20])
        table.expected = dict(saved)
        table.serve(verb)
    cowl.verb("savepoint", "--delete")
    for key in (6, 7, 6):
        table.by_cowl([key])
    table.serve("clean", "--retain-commits", 1)
    table.serve("archive", "--keep", 2)
    del table.expected[7]
    table.serve("purge", "--where", "id = 7")

    archived = sum(entry["archived"] for entry in cowl.verb("timeline"))
    compacts = {"hoodie.compact.inline": "true", "hoodie.compact.inline.max.delta.commits": "1"}
    for key in (8, 9):
        table.by_java([key], JAVA_UPKEEP | (compacts if kind == "MERGE_ON_READ" else {}))
    table.check()
    assert sum(entry["archived"] for entry in cowl.verb("timeline")) > archived
    assert cowl.verb("check") == []


@RELEASES
@pytest.mark.sample(1)
def test_each_runs_a_compaction_that_the_other_planned(cowl, releases, release, version):
    table = Shared(cowl, releases(release), version, "MERGE_ON_READ")
    table.by_cowl(range(8))
    table.by_cowl([0, 1])
    assert len(cowl.verb("compact", "--plan-only")) == 2
    table.by_cowl([2], "-o", "hoodie.compact.inline=false")
    assert table.pending() == ["compaction"]
    table.check()
    table.java_compaction("execute")
    assert table.pending() == []
    assert [file["kind"] for file in cowl.verb("files")] == ["base", "log", "base"]
    table.check()

    table.java_compaction("schedule")
    assert table.pending() == ["compaction"]
    table.serve("compact")
    assert table.pending() == []
    table.check("read_optimized")


@RELEASES
@pytest.mark.sample(1)
def test_a_write_that_java_left_unfinished_never_comes_to_life(cowl, releases, release, version):
    table = Shared(cowl, releases(release), version, "MERGE_ON_READ")
    table.by_java(range(4))
    committed = dict(table.expected)
    table.by_java([0, 1, 9])
    table.expected = committed
    max(cowl.table.glob(".hoodie/**/*.deltacommit")).unlink()
    for _ in range(3):
        table.by_cowl([2], "-o", "archive.max_commits=1", "-o", "hoodie.compact.inline=false")
    assert table.pending() == []
    table.check()


@KINDS
@pytest.mark.parametrize("steps", [[8, 9], [9]], ids=str)
@pytest.mark.sample(1)
def test_an_upgraded_table_is_read_and_written_by_the_newer_java(cowl, releases, kind, steps):
    table = Shared(cowl, releases("0.15.0"), 6, kind)
    table.by_java(range(6))
    table.by_java([0, 1])
    for key in (2, 3, 4):
        table.by_cowl([key], "-o", "archive.max_commits=3")
    history = cowl.instants()
    table.java = releases("1.2.0")
    for version in steps:
        table.serve("upgrade", "--to", version)
        table.options["hoodie.write.table.version"] = str(version)
        table.by_java([1, 10 + version])
        table.by_cowl([2])
        table.check()
        assert cowl.verb("describe")[0]["version"] == version
    assert cowl.instants()[: len(history)] == history
    assert cowl.sql(f"SELECT sum(ts) FROM hudi_scan('t', as_of := '{history[1]}')") == [[8]]
    assert cowl.verb("check") == []
