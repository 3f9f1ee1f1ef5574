"""Java Hudi takes its turns on the many file groups, empty ones too, that small commits leave."""

import hashlib

import pyarrow as pa
import pytest
from support import flags

WRITE = "hoodie.datasource.write."


@pytest.mark.parametrize(
    ("release", "version", "index"),
    [
        ("1.2.0", 9, "SIMPLE"),
        pytest.param("1.2.0", 9, "RECORD_INDEX", marks=pytest.mark.long),
        pytest.param("0.15.0", 6, "BLOOM", marks=pytest.mark.long),
    ],
)
def test_java_finds_every_key_that_a_merge_has_moved(cowl, releases, release, version, index):
    java, model = releases(release), {}
    options = {
        "hoodie.write.table.version": str(version),
        "hoodie.index.type": index,
        "hoodie.metadata.enable": "true",
        "hoodie.metadata.record.index.enable": str(index == "RECORD_INDEX").lower(),
        WRITE + "table.type": "MERGE_ON_READ",
        WRITE + "recordkey.field": "id",
        WRITE + "precombine.field": "ts",
    }

    def file_of(keys):
        time = cowl.files + 1
        model.update({f"k{key}": time for key in keys})
        notes = [hashlib.sha512(str(key).encode()).hexdigest() for key in keys]
        ids = [f"k{key}" for key in keys]
        return cowl.file(pa.table({"id": ids, "ts": [time] * len(ids), "note": notes}))

    def check():
        wanted = sorted(map(list, model.items()))
        assert sorted(java.query(cowl.table, "SELECT id, ts FROM t")) == wanted
        assert cowl.rows("id, ts") == wanted

    for _ in range(2):
        for _ in range(32):
            keys = [*range(len(model), len(model) + 100), *range(0, len(model), 250)]
            cowl.write(file_of(keys), *flags(options))
        assert list(cowl.table.glob("*_0-0-999999_*.parquet"))
        check()
        java.write(cowl.table, file_of(range(0, len(model) + 1, 50)), options)
        check()
    assert cowl.verb("check") == []


@pytest.mark.parametrize(
    ("release", "version"), [("1.2.0", 9), pytest.param("0.15.0", 6, marks=pytest.mark.long)]
)
def test_java_takes_its_turn_after_a_restore_and_an_overwrite_are_archived(
    cowl, releases, release, version
):
    java = releases(release)
    options = {
        "hoodie.write.table.version": str(version),
        "hoodie.metadata.enable": "false",
        WRITE + "table.type": "MERGE_ON_READ",
        WRITE + "recordkey.field": "id",
        WRITE + "precombine.field": "ts",
    }

    def file_of(key, time):
        return cowl.file(pa.table({"id": [key], "ts": [time]}))

    cowl.write(file_of("old", 1), *flags(options))
    cowl.verb("savepoint")
    cowl.write(file_of("undone", 1))
    cowl.verb("restore")
    cowl.verb("savepoint", "--delete")
    before = cowl.instants()[0]
    cowl.write(file_of("a", 0), "--op", "overwrite-table")
    table = f"CREATE TABLE t USING hudi LOCATION '{cowl.table}';"
    cowl.sql(table + "".join(f"UPDATE t SET ts = {time};" for time in range(1, 81)))
    assert list(cowl.table.glob("*_0-0-999998_*.parquet"))
    assert not list(cowl.table.glob(".hoodie/**/*.replacecommit"))
    assert java.query(cowl.table, "SELECT id, ts FROM t") == [["a", 80]]
    assert cowl.sql(f"SELECT id FROM hudi_scan('{cowl.table}', as_of := '{before}')") == [["old"]]
    java.write(cowl.table, file_of("b", 1), options)
    assert sorted(java.query(cowl.table, "SELECT id, ts FROM t")) == [["a", 80], ["b", 1]]
    assert cowl.rows("id, ts") == [["a", 80], ["b", 1]]
    assert cowl.verb("check") == []
