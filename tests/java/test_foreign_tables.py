"""What a Java table does not record, or records beside its rows, is kept up."""

import json
import zipfile

import pyarrow as pa
import pytest
from support import SHARED, needs_shared

WRITE = "hoodie.datasource.write."
LOCKS = "org.apache.hudi.client.transaction.lock."
KEYED = {WRITE + "recordkey.field": "id", WRITE + "precombine.field": "ts"}
OWN_VERSIONS = [("0.15.0", 6), ("1.2.0", 9)]


def batch(ids, ts):
    return pa.table({"id": ids, "ts": [ts] * len(ids), "p": ["x"] * len(ids)})


@pytest.mark.parametrize(("is_bare", "stored"), [("false", "id:42"), ("true", "42")])
def test_a_lone_complex_key_keeps_its_encoding(cowl, releases, is_bare, stored):
    options = KEYED | {
        "hoodie.write.table.version": "8",
        WRITE + "partitionpath.field": "p",
        WRITE + "keygenerator.class": "org.apache.hudi.keygen.ComplexKeyGenerator",
        "hoodie.write.complex.keygen.validation.enable": "false",
        "hoodie.write.complex.keygen.new.encoding": is_bare,
    }
    releases("1.2.0").write(cowl.table, cowl.file(batch([42], 1)), options)
    cowl.write(batch([42], 2))
    assert cowl.rows("_hoodie_record_key, ts") == [[stored, 2]]


def test_buckets_that_have_only_logs_keep_their_count_and_groups(cowl, releases):
    java = releases("1.2.0")
    options = KEYED | {
        WRITE + "table.type": "MERGE_ON_READ",
        "hoodie.metadata.enable": "true",
        "hoodie.index.type": "BUCKET",
        "hoodie.bucket.index.num.buckets": "4",
        "hoodie.table.type": "MERGE_ON_READ",
        "hoodie.index.bucket.engine": "SIMPLE",
        "hoodie.write.concurrency.mode": "NON_BLOCKING_CONCURRENCY_CONTROL",
        "hoodie.write.lock.provider": LOCKS + "InProcessLockProvider",
    }
    java.write(cowl.table, cowl.file(batch(range(50), 1)), options)
    groups = "SELECT DISTINCT file_id, kind FROM hudi_files('t') ORDER BY 1"
    before = cowl.sql(groups)
    assert [kind for _, kind in before] == ["log"] * 4
    assert "buckets=8" in cowl.refuses(batch([42], 2), "-o", "hoodie.bucket.index.num.buckets=8")
    cowl.write(batch([42, 50, 51, 52, 53], 2))
    assert cowl.sql(groups) == before
    java.write(cowl.table, cowl.file(batch([50, 51, 52, 53], 3)), options)
    totals = "count(*), sum(ts)"
    assert java.query(cowl.table, f"SELECT {totals} FROM t") == cowl.rows(totals) == [[54, 63]]


@pytest.mark.parametrize(
    ("release", "version", "mode", "kind"),
    [
        ("0.15.0", 6, "DATA_BEFORE_AFTER", "COPY_ON_WRITE"),
        ("0.15.0", 6, "OP_KEY_ONLY", "COPY_ON_WRITE"),
        ("1.2.0", 9, "DATA_BEFORE", "COPY_ON_WRITE"),
        ("1.2.0", 9, "DATA_BEFORE_AFTER", "MERGE_ON_READ"),
    ],
)
@pytest.mark.sample(2)
def test_javas_change_stream_has_cowls_changes(cowl, releases, release, version, mode, kind):
    java = releases(release)
    options = KEYED | {
        WRITE + "table.type": kind,
        "hoodie.metadata.enable": "true",
        "hoodie.table.cdc.enabled": "true",
        "hoodie.table.cdc.supplemental.logging.mode": mode,
    }
    java.write(cowl.table, cowl.file(batch([1, 2, 3], 1)), options)
    cowl.write(batch([2, 4], 2))
    cowl.write(batch([1], 3))
    cowl.write(batch([1], 4), "--op=delete")
    reading = {
        "hoodie.datasource.query.type": "incremental",
        "hoodie.datasource.query.incremental.format": "cdc",
        "hoodie.datasource.read.begin.instanttime": "000",
    }

    def image(text):
        row = json.loads(text or "null")
        return row and [row["id"], row["ts"]]

    found = java.query(cowl.table, "SELECT op, before, after FROM t ORDER BY ts_ms, op", reading)
    assert [[op, image(before), image(after)] for op, before, after in found][3:] == [
        ["i", None, [4, 2]],
        ["u", [2, 1], [2, 2]],
        ["u", [1, 1], [1, 3]],
        ["d", [1, 3], None],
    ]
    assert list(cowl.table.glob(".*.cdc"))
    cowl.write(batch([5], 4))
    cowl.verb("clean", "--retain-versions=1")
    # The fifth delta commit is followed by a compaction, whose file has no change log.
    assert len(list(cowl.table.glob(".*.cdc"))) == (kind == "COPY_ON_WRITE")


@needs_shared
@pytest.mark.parametrize("release", ["0.15.0"])
def test_renamed_columns_are_written_by_their_ids(cowl, releases, release):
    zipfile.ZipFile(SHARED / "tables/v6_mor_schema_rename_drop.zip").extractall(cowl.table)
    rows, expected = cowl.arrow(), cowl.rows()
    reading = {"hoodie.schema.on.read.enable": "true"}
    sql = f"SELECT {', '.join(rows.column_names)} FROM t ORDER BY 1"
    cowl.write(rows.slice(0, 3))
    assert releases(release).query(cowl.table, sql, reading) == expected
    cowl.verb("compact")
    assert releases(release).query(cowl.table, sql, reading) == cowl.rows() == expected
