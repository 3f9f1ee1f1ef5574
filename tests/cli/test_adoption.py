"""Cowl takes over Java's tables as they are."""

import json
import re
import shlex
import shutil
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import META, ROOT, SHARED, flags, needs_shared, tree

pytestmark = needs_shared
NO_META = "hoodie.populate.meta.fields=false"
# Each cause is as docs/compatibility.md and the message both have it.
REFUSED = {
    "v6_cow_customers_5k": NO_META,
    "v6_cow_simplekeygen_hivestyle_no_metafields": NO_META,
    "v8_cow_simplekeygen_hivestyle_no_metafields": NO_META,
    "v8_mor_typed_partitions": "would now go in",
    "v9_cow_variant": "variant",
    "v9_mor_variant_avro_log": "variant",
}
# What the Java job was given, and the table does not record.
OPTIONS = {
    "v9_cow_bucket_composite_key": {
        "hoodie.index.type": "BUCKET",
        "hoodie.bucket.index.num.buckets": 3,
    }
}


def has_key(path):
    with zipfile.ZipFile(path) as table:
        return b"hoodie.table.recordkey.fields=" in table.read(".hoodie/hoodie.properties")


KEYED = [path.stem for path in sorted(SHARED.glob("tables/*.zip")) if has_key(path)]


def unpack(cowl, name):
    zipfile.ZipFile(SHARED / "tables" / f"{name}.zip").extractall(cowl.table)


def read(cowl):
    path = cowl.folder / "rows.parquet"
    cowl.sql(f"COPY (FROM hudi_scan('t') ORDER BY _hoodie_record_key) TO '{path}'")
    return pq.read_table(path)


def without_meta(rows):
    return rows.drop_columns(META.split(", "))


def as_set(*tables):
    return sorted(repr(row) for rows in tables for row in without_meta(rows).to_pylist())


def altered(row, named):
    """With another value in a column that names no row, if it has one."""
    for index, field in reversed(list(enumerate(row.schema))):
        is_free = field.name.lower() not in named and not field.name.startswith("_hoodie")
        if is_free and field.type in (pa.utf8(), pa.int32(), pa.int64(), pa.float64()):
            return row.set_column(index, field, pa.array([42]).cast(field.type))
    assert set(without_meta(row).column_names) <= set(named)
    return row


def test_nine_in_ten_are_accepted():
    writable = [name for name in KEYED if name >= "v6"]
    assert len(REFUSED) <= len(writable) / 10 and set(REFUSED) <= set(writable)


@pytest.mark.parametrize("name", KEYED)
@pytest.mark.sample(14)
def test_a_table_takes_writes_and_upkeep_or_is_refused_unchanged(cowl, name):
    unpack(cowl, name)
    given, documented = flags(OPTIONS.get(name, {})), (ROOT / "docs/compatibility.md").read_text()
    if name < "v6":
        assert "cowl table upgrade" in cowl.refuses([{"id": 1}]) and "upgrade" in documented
        cowl.verb("upgrade")
    if name in REFUSED:
        assert REFUSED[name] in cowl.refuses([{"id": 1}]) and REFUSED[name] in documented
        return
    [health] = cowl.verb("describe", *given)
    if remedy := re.search("run `cowl (table index .*)`", health["advice"] or ""):
        assert remedy[1] in cowl.refuses([{"id": 1}])
        cowl.run(*shlex.split(remedy[1]))
    indexes = [row["index"] for row in cowl.verb("index")]
    named = ",".join(health[part] or "" for part in ("key", "ordering", "partition")).lower()
    if name.endswith("_empty"):
        rows = [dict.fromkeys(filter(None, named.split(",")), n) for n in (1, 2)]
        cowl.write(rows, "-o", "hoodie.write.set.null.for.missing.columns=true")
    before = {row["path"] for row in findings(cowl)}

    rows = read(cowl)
    keys = rows["_hoodie_record_key"].to_pylist()
    # An update there has left the first row in a folder that is not its value's.
    least = int(name == "v6_mor_small_update")
    chosen = next(n for n, key in enumerate(keys) if keys.count(key) == 1 and n >= least)
    row, others = rows.slice(chosen, 1), [rows.slice(0, chosen), rows.slice(chosen + 1)]
    changed = altered(row, named.split(","))
    for batch, operation, kept in [
        (changed, "upsert", [changed]),
        (changed, "delete", []),
        (row, "upsert", [row]),
    ]:
        cowl.write(without_meta(batch), "--op", operation, *given)
        assert as_set(read(cowl)) == as_set(*others, *kept), operation
    cowl.verb("compact", *given)
    cowl.verb("clean", "--retain-commits=1", *given)
    assert as_set(read(cowl)) == as_set(rows)
    assert {row["path"] for row in findings(cowl)} <= before
    assert [(row["index"], row["state"]) for row in cowl.verb("index")] == [
        (index, "ready") for index in indexes
    ]


def findings(cowl):
    return cowl.verb("check", status=None)


@pytest.mark.parametrize("name", ["v6_mor_all_types", "v8_mor_trips_8i3u1d", "v9_cow_record_index"])
def test_javas_indexes_agree_with_its_files(cowl, name):
    unpack(cowl, name)
    assert "record_index" in [row["index"] for row in cowl.verb("index")]
    assert cowl.verb("check") == []
    for path in (cowl.table / ".hoodie/metadata/record_index").glob("*record-index-*"):
        if not path.name.endswith(".log.1_0-0-0"):  # Those only name the groups.
            path.unlink()
    assert {row["problem"] for row in cowl.verb("check", status=1)} == {"metadata table"}


def test_an_index_is_listed_dropped_and_built(cowl):
    unpack(cowl, "v9_cow_txns_simple_meta")
    rows = cowl.rows()
    states = {row["index"]: row["state"] for row in cowl.verb("index")}
    assert (states["files"], states["secondary_index_merchant_idx"]) == ("ready", "stops writes")
    before = tree(cowl.table)
    for arguments, cause in [("--drop=nothing", "has no index"), ("--add=bloom_filters", "builds")]:
        assert cause in cowl.run("table", "index", "t", arguments, status=1).stderr
    assert tree(cowl.table) == before
    assert len(cowl.verb("index", "--drop=record_index")) == 3
    definitions = json.loads((cowl.table / ".hoodie/.index_defs/index.json").read_text())
    assert list(definitions["indexDefinitions"]) == ["column_stats"]
    cowl.verb("index", "--drop=files")
    assert not (cowl.table / ".hoodie/metadata").exists()
    built = [row["target"] for row in cowl.verb("index", "--add=partition_stats")]
    assert built == ["column_stats", "files", "partition_stats"]
    assert (cowl.rows(), cowl.verb("check")) == (rows, [])
    shutil.rmtree(cowl.table / ".hoodie/metadata")
    assert cowl.sql("SELECT count(*) FROM hudi_scan('t') WHERE txn_ts > 0") == [[len(rows)]]


def test_schema_on_read_takes_a_new_column(cowl):
    unpack(cowl, "v6_mor_schema_rename_drop")
    rows = without_meta(read(cowl))
    wider = rows.append_column("new", rows["id"])
    cowl.write(wider)
    assert without_meta(read(cowl)).sort_by("id").to_pylist() == wider.sort_by("id").to_pylist()


def test_a_delete_marker_deletes(cowl):
    cowl.write(
        [{"id": 1, "Op": "I"}, {"id": 2, "Op": "I"}], "--key=id", "-o", "write.table.version=6"
    )
    properties = cowl.table / ".hoodie/hoodie.properties"
    properties.write_text(properties.read_text().replace("OverwriteWithLatest", "AWSDms"))
    cowl.write([{"id": 1, "Op": "D"}, {"id": 2, "Op": "U"}])
    assert cowl.sql("SELECT id, Op FROM hudi_scan('t', query_type := 'read_optimized')") == [
        [2, "U"]
    ]


def test_a_key_that_is_stored_without_its_name_is_updated(cowl):
    unpack(cowl, "v8_mor_people_two_level")
    cowl.write("id,name,ts,partition,category\nid1,x,1001,2023-01-01,a\n")
    query = "SELECT _hoodie_record_key, name FROM hudi_scan('t') WHERE id = 'id1'"
    assert cowl.sql(query) == [["id1", "x"]]
