"""Java Hudi and Cowl take turns on one table, and both keep its metadata table."""

import datetime as dt
import random
import re
from decimal import Decimal

import pyarrow as pa
import pytest
from support import flags

WRITE = "hoodie.datasource.write."
TYPES = {"cow": "COPY_ON_WRITE", "mor": "MERGE_ON_READ"}
STATISTICS = {"hoodie.metadata.index.column.stats.enable": "true"}
RECORD_INDEX = {
    "hoodie.metadata.record.index.enable": "true",
    "hoodie.index.type": "RECORD_INDEX",
    "hoodie.record.index.update.partition.path": "true",
}
SKIPPING = {"hoodie.metadata.enable": "true", "hoodie.enable.data.skipping": "true"}
SCHEMA = pa.schema(
    {
        "id": pa.utf8(),
        "ts": pa.int64(),
        "city": pa.utf8(),
        "n": pa.int32(),
        "price": pa.decimal128(9, 2),
        "day": pa.date32(),
        "at": pa.timestamp("us", "UTC"),
        "share": pa.float64(),
    }
)
EPOCH = dt.datetime(2024, 1, 1, tzinfo=dt.timezone.utc)


class Turns:
    """Every column grows with `n`, which grows with each row, so statistics tell files apart."""

    def __init__(self, cowl, java, version, kind, more):
        self.cowl, self.java, self.more = cowl, java, more
        self.options = {
            "hoodie.write.table.version": str(version),
            WRITE + "table.type": TYPES[kind],
            WRITE + "recordkey.field": "id",
            WRITE + "partitionpath.field": "city",
            WRITE + "precombine.field": "ts",
        }
        self.choices, self.model, self.made = random.Random(version), {}, 0
        self.moves = "hoodie.index.type" in more
        java.run("SET hoodie.fileIndex.dataSkippingFailureMode=strict")

    def row(self, key):
        self.made = n = self.made + 1
        city = self.choices.choice("xyz") if self.moves else "xyz"[int(key[1:]) % 3]
        later = EPOCH + dt.timedelta(days=n)
        values = [
            key,
            n,
            city,
            n,
            Decimal(n) / 4 - 5,
            later.date(),
            later,
            n / 8 if n % 5 else None,
        ]
        return dict(zip(SCHEMA.names, values, strict=True))

    def write(self, by_java, operation="upsert", *cowl_options):
        if operation == "delete":
            keys = self.choices.sample(sorted(self.model), 2)
            rows = [self.row(key) | {"city": self.model.pop(key)["city"]} for key in keys]
        else:
            rows = [self.row(f"k{n}") for n in self.choices.sample(range(40), 8)]
            self.model |= {row["id"]: row for row in rows}
        file = self.cowl.file(pa.Table.from_pylist(rows, SCHEMA))
        if by_java:
            more = {"hoodie.metadata.enable": "true", WRITE + "operation": operation, **self.more}
            self.java.write(self.cowl.table, file, self.options | more)
        else:
            said = self.cowl.write(file, "--op", operation, *cowl_options)
            assert said.startswith("committed") and said.count("\n") == 1, said
        self.check()

    def check(self):
        if not self.model:
            return
        rows, last = list(self.model.values()), self.made
        pick = self.choices.choice(rows)
        conditions = {
            "true": lambda _: True,
            f"id = '{pick['id']}'": lambda row: row is pick,
            f"n > {last - 8} AND price > -9": lambda row: row["n"] > last - 8,
            f"day = DATE '{pick['day']}' AND price = {pick['price']}": lambda row: row is pick,
            f"\"at\" <= TIMESTAMP '{pick['at']:%F %T}' AND share IS NULL": lambda row: (
                row["n"] <= pick["n"] and row["share"] is None
            ),
        }
        reading = SKIPPING | {key: "true" for key in self.more if key.endswith(".enable")}
        for condition in ["true", *self.choices.sample(list(conditions)[1:], 2)]:
            wanted = sorted([r["id"], r["city"], r["n"]] for r in rows if conditions[condition](r))
            sql = f"SELECT id, city, n FROM t WHERE {condition} ORDER BY id"
            assert self.java.query(self.cowl.table, sql.replace('"', "`"), reading) == wanted, sql
            assert self.cowl.sql(sql.replace("FROM t", "FROM hudi_scan('t')")) == wanted, sql
        assert self.cowl.verb("check") == []

    def compactors(self):
        """Cowl's write tokens are times."""
        names = [path.name for path in self.cowl.table.glob(".hoodie/metadata/files/*.hfile")]
        latest = max(names, key=lambda name: name.split("_")[2])
        return latest, "cowl" if re.search(r"_0-\d{8}-", latest) else "java"


def cases():
    for release, version in [("0.15.0", 6), ("1.2.0", 9), ("1.2.0", 8)]:
        for kind in TYPES:
            for name, more in [("defaults", {}), ("indexed", RECORD_INDEX | STATISTICS)]:
                case = f"{release}-{version}-{kind}-{name}"
                if version != 8 or case == "1.2.0-8-mor-indexed":
                    yield pytest.param(release, version, kind, more, id=case)


@pytest.mark.long
@pytest.mark.parametrize(("release", "version", "kind", "more"), list(cases()))
def test_thirty_turns(cowl, releases, release, version, kind, more):
    turns = Turns(cowl, releases(release), version, kind, more)
    turns.write(by_java=True)
    indexes = [row["index"] for row in cowl.verb("index")]
    birth = (cowl.table / ".hoodie/metadata/.hoodie/hoodie.properties").stat().st_mtime_ns
    compactions = set()
    for turn in range(1, 30):
        # At first the metadata table's compaction is left to Java.
        patience = f"hoodie.metadata.compact.max.delta.commits={99 if turn < 14 else 4}"
        operation = "delete" if turn % 5 == 3 else "upsert"
        turns.write(turn % 2 == 0, operation, "-o", patience)
        compactions.add(turns.compactors())
        upkeep = {
            15: ["compact"],
            19: ["cluster", "--sort-by=n"],
            21: ["clean", "--retain-commits=2"],
            23: ["archive", "--keep=5"],
        }.get(turn)
        if upkeep:
            assert cowl.verb(*upkeep) or upkeep == ["compact"]
            turns.check()
    writers = [writer for _, writer in compactions]
    assert writers.count("java") > 1 and "cowl" in writers
    assert [row["index"] for row in cowl.verb("index")] == indexes
    assert (cowl.table / ".hoodie/metadata/.hoodie/hoodie.properties").stat().st_mtime_ns == birth


@pytest.mark.parametrize("release", ["1.2.0"])
def test_turns_past_a_compaction_of_the_metadata_table_by_each(cowl, releases, release):
    soon = "hoodie.metadata.compact.max.delta.commits"
    turns = Turns(cowl, releases(release), 9, "mor", RECORD_INDEX | STATISTICS | {soon: "3"})
    turns.write(by_java=True)
    turns.write(False, "upsert", "-o", f"{soon}=1")
    assert turns.compactors()[1] == "cowl"
    for by_java, operation in [
        (True, "upsert"),
        (False, "delete"),
        (False, "upsert"),
        (True, "upsert"),
    ]:
        turns.write(by_java, operation, "-o", f"{soon}=99")
    assert turns.compactors()[1] == "java"
    turns.write(False)


@pytest.mark.parametrize(
    ("release", "version"),
    [("0.15.0", 6), ("1.2.0", 9), pytest.param("1.2.0", 8, marks=pytest.mark.long)],
)
@pytest.mark.sample(1)
def test_java_takes_over_cowls_indexes_and_rolls_its_write_back(cowl, releases, release, version):
    more = RECORD_INDEX | STATISTICS
    turns = Turns(cowl, releases(release), version, "mor", more)
    turns.write(False, "upsert", *flags(turns.options | {"hoodie.index.type": "GLOBAL_SIMPLE"}))
    cowl.verb(
        "index", "--add=record_index," + ("partition_stats" if version > 6 else "column_stats")
    )
    turns.write(False)

    # As if it had died between the metadata table's commit and its own.
    model, before = dict(turns.model), set(cowl.table.glob("[xyz]/*"))
    turns.write(False)
    markers = cowl.table / ".hoodie/.temp" / cowl.instants()[-1]
    for path in set(cowl.table.glob("[xyz]/*")) - before:
        kind = "APPEND" if version == 6 and ".log." in path.name else "CREATE"
        (markers / path.parent.name).mkdir(parents=True, exist_ok=True)
        (markers / path.parent.name / f"{path.name}.marker.{kind}").touch()
    turns.model = model
    [commit] = cowl.table.glob(f".hoodie/{'timeline/' * (version > 6)}{cowl.instants()[-1]}*commit")
    commit.unlink()
    turns.check()
    turns.write(True)
    assert "rollback" in [row["action"] for row in cowl.verb("timeline")]
    turns.write(True, "delete")
    cowl.verb("compact")
    turns.write(True)
