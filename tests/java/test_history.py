"""Time travel and incremental reads of a table that Java Hudi wrote, against its own."""

import pyarrow as pa
import pytest

WRITE = "hoodie.datasource.write."
READ = "hoodie.datasource.read."
STEPS = [
    ("upsert", range(10)),
    ("upsert", range(7, 13)),
    ("delete", [0, 8]),
    ("upsert", [0, 1, 12]),
    ("upsert", [2, 20]),
]


@pytest.mark.parametrize("kind", ["COPY_ON_WRITE", "MERGE_ON_READ"])
@pytest.mark.parametrize(("release", "version"), [("0.15.0", 6), ("1.2.0", 9)])
@pytest.mark.sample(1)
def test_history_agrees(cowl, releases, release, version, kind):
    java = releases(release)
    options = {
        "hoodie.write.table.version": str(version),
        "hoodie.parquet.small.file.limit": "0",
        "hoodie.compact.inline": str(kind == "MERGE_ON_READ"),
        "hoodie.compact.inline.max.delta.commits": "3",
        WRITE + "table.type": kind,
        WRITE + "recordkey.field": "id",
        WRITE + "partitionpath.field": "p",
        WRITE + "precombine.field": "ts",
    }
    for ts, (operation, keys) in enumerate(STEPS, 1):
        rows = pa.Table.from_pylist([{"id": key, "ts": ts, "p": f"p{key % 2}"} for key in keys])
        java.write(cowl.table, cowl.file(rows), options | {WRITE + "operation": operation})
    commits = cowl.sql(
        "SELECT instant, coalesce(completion_time, instant) FROM hudi_timeline('t') "
        "WHERE operation IS NOT NULL"
    )
    assert len(commits) == len(STEPS) + (kind == "MERGE_ON_READ")
    columns = "id, ts, p, _hoodie_commit_time"
    query = f"SELECT {columns} FROM t ORDER BY id"
    for instant, _ in commits:
        found = cowl.sql(f"SELECT {columns} FROM hudi_scan('t', as_of := '{instant}') ORDER BY id")
        assert found == java.query(cowl.table, query, {"as.of.instant": instant})

    for first, last in [(0, 1), (1, 2), (0, len(commits) - 1), (2, len(commits) - 2)]:
        # Java's bounds are completion times from version 8, and it returns no deletes.
        bounds = {
            READ + "begin.instanttime": commits[first][1],
            READ + "end.instanttime": commits[last][1],
        }
        call = f"hudi_changes('t', '{commits[first][0]}', '{commits[last][0]}')"
        found = cowl.sql(f"SELECT {columns} FROM {call} WHERE _hoodie_operation <> 'D' ORDER BY id")
        assert found == java.query(
            cowl.table, query, {"hoodie.datasource.query.type": "incremental", **bounds}
        )
    deleted = cowl.sql(
        "SELECT id, _hoodie_operation "
        f"FROM hudi_changes('t', '{commits[1][0]}', '{commits[2][0]}') ORDER BY id"
    )
    assert deleted == [[0, "D"], [8, "D"]]
