"""`cowl table`."""

import json
import shutil
import zipfile

import pytest
from support import SHARED, needs_shared, tree

KEYED = ["--key", "id", "--partition", "p"]
LAYOUTS = pytest.mark.parametrize(("kind", "version"), [("cow", 9), ("mor", 9), ("mor", 6)])


def row(key, value, partition="x"):
    return {"id": key, "p": partition, "v": value}


def create(cowl, kind, version, *more):
    rows = [row("a", "a0"), row("b", "b0"), row("c", "c0", "y")]
    cowl.write(rows, *KEYED, "--type", kind, "-o", f"hoodie.write.table.version={version}", *more)


def values(cowl):
    return [value for (value,) in cowl.rows("v")]


def dry_then_real(cowl, verb, *arguments):
    """Returns the effects, having checked that the dry run foretold exactly the files that went."""
    before = tree(cowl.table)
    foretold = cowl.verb(verb, *arguments, "--dry-run")
    assert tree(cowl.table) == before
    effects = cowl.verb(verb, *arguments)
    gone = {
        str(path.relative_to(cowl.table))
        for path, content in before.items()
        if content and not path.exists() and ".hoodie" not in str(path.relative_to(cowl.table))
    }
    for report in (foretold, effects):
        assert {effect["target"] for effect in report if effect["action"] == "deleted"} == gone
    return effects


@LAYOUTS
def test_describe_says_what_to_run_until_it_has_been_run(cowl, kind, version):
    create(cowl, kind, version)
    cowl.write([row("d", "d0")], "--op", "bulk-insert")
    cowl.write([row("a", "a1")])
    [health] = cowl.verb("describe")
    assert health["version"] == version
    assert (health["partitions"], health["base_files"], health["small_files"]) == (2, 3, 3)
    assert health["log_files"] == (kind == "mor")
    assert health["last_commit"] == cowl.verb("timeline")[-1]["instant"]
    sizes = sum(file["size_bytes"] for file in cowl.verb("files"))
    assert health["base_bytes"] + health["log_bytes"] == sizes
    assert "table cluster" in health["advice"]
    assert "small_files       3\n" in cowl.run("table", "describe", "t").stdout

    assert len(cowl.verb("compact")) == (kind == "mor")
    assert len(cowl.verb("cluster")) == 1
    assert cowl.verb("cluster") == cowl.verb("compact") == cowl.verb("check") == []
    assert cowl.verb("describe")[0]["advice"] is None
    assert values(cowl) == ["a1", "b0", "c0", "d0"]


@pytest.mark.parametrize("version", [6, 9])
def test_one_shot_jobs_finish_their_compactions(cowl, version):
    table = f"""CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, v INT) WITH ('connector' = 'hudi',
        'path' = 't', 'table.type' = 'MERGE_ON_READ', 'compaction.delta_commits' = '2',
        'write.table.version' = '{version}')"""
    for job in range(1, 7):
        cowl.sql(f"{table}; INSERT INTO t VALUES (1, {job})")
    assert cowl.sql("SELECT v FROM hudi_scan('t', query_type := 'read_optimized')") == [[6]]
    assert [entry["operation"] for entry in cowl.verb("timeline")].count("COMPACT") == 3
    assert cowl.verb("describe")[0]["version"] == version


@LAYOUTS
def test_clean_and_archive(cowl, kind, version):
    create(cowl, kind, version)
    for i in range(1, 8):
        cowl.write([row("a", f"a{i}")])
    assert cowl.verb("clean") == cowl.verb("archive") == []
    assert dry_then_real(cowl, "clean", "--retain-commits", 1)
    history = cowl.instants()
    archived = dry_then_real(cowl, "archive", "--keep", 2)
    timeline = cowl.verb("timeline")
    assert [entry["instant"] for entry in timeline] == history
    assert [e["instant"] for e in timeline if e["archived"]] == [e["instant"] for e in archived]
    assert sum(not e["archived"] and e["action"] != "clean" for e in timeline) == 2
    assert values(cowl) == ["a7", "b0", "c0"]
    assert "earliest instant" in cowl.sql_error(f"FROM hudi_scan('t', as_of := '{history[0]}')")
    assert cowl.verb("check") == []


@LAYOUTS
def test_a_savepoint_outlasts_upkeep_and_can_be_restored(cowl, kind, version):
    create(cowl, kind, version, "-o", "clean.retain_commits=1", "-o", "archive.max_commits=3")
    cowl.write([row("a", "a1")])
    assert "savepoint" in cowl.run("table", "restore", "t", status=1).stderr
    [saved] = cowl.verb("savepoint")
    for i in range(2, 9):
        cowl.write([row("a", f"a{i}"), row("d", "d0", "z")])
    cowl.write([row("e", "e0", "y")], "--op", "overwrite")
    cowl.write([row("e", "e1", "y")])
    [later] = cowl.verb("savepoint")
    refusal = cowl.run("table", "restore", "t", saved["instant"], status=1).stderr
    assert later["instant"] in refusal
    cowl.verb("savepoint", later["instant"], "--delete")

    dry_then_real(cowl, "restore", saved["instant"])
    assert values(cowl) == ["a1", "b0", "c0"]
    assert not (cowl.table / "z").exists()
    cowl.verb("savepoint", "--delete")
    for i in range(5):
        cowl.write([row("b", f"b{i}")])
    assert values(cowl) == ["a1", "b4", "c0"]
    assert cowl.verb("check") == []


@LAYOUTS
def test_rollback_takes_back_one_commit_at_a_time(cowl, kind, version):
    create(cowl, kind, version, "-o", "compaction.delta_commits=3")
    cowl.write([row("a", "a1")])
    cowl.write([row("a", "a2")])
    first = cowl.instants()[0]
    assert "only the latest" in cowl.run("table", "rollback", "t", first, status=1).stderr
    cowl.run("table", "rollback", "t", "", status=2)
    for expected in (["a1", "b0", "c0"], ["a0", "b0", "c0"], []):
        dry_then_real(cowl, "rollback")
        assert values(cowl) == expected
    assert "no commit" in cowl.run("table", "rollback", "t", status=1).stderr


@pytest.mark.parametrize("option", ["clean.retain_file_versions=1", "archive.max_commits=1"])
def test_rollback_refuses_when_the_state_before_cannot_be_had(cowl, option):
    create(cowl, "cow", 9, "-o", option)
    cowl.write([row("a", "a1")])
    before = tree(cowl.table)
    cowl.run("table", "rollback", "t", status=1)
    assert tree(cowl.table) == before


@LAYOUTS
def test_purge_leaves_no_trace_of_the_rows(cowl, kind, version):
    plain = ["-o", "hoodie.parquet.compression.codec=uncompressed"]

    def holders(word):
        return [path for path, data in tree(cowl.table).items() if data and word.encode() in data]

    create(cowl, kind, version, *plain)
    cowl.write(
        [row("ada", "first-secret"), row("bob", "gone-secret")], "--op", "bulk-insert", *plain
    )
    cowl.verb("cluster", *plain)
    cowl.write([row("ada", "last-secret"), row("b", "old-secret")], *plain)
    cowl.write([row("bob", "")], "--op", "delete")
    cowl.write([row("b", "b1")], *plain)
    untouched = tree(cowl.table / "y")
    where = ["--where", "v IN ('last-secret', 'old-secret') OR id = 'bob' -- request 7", *plain]

    cowl.verb("savepoint")
    before = tree(cowl.table)
    assert "savepoint" in cowl.run("table", "purge", "t", *where, status=1).stderr
    for bad in ("true) OR (true", "true; DROP TABLE x", "nothing = 1", " "):
        cowl.run("table", "purge", "t", "--where", bad, status=1)
    assert tree(cowl.table) == before
    cowl.verb("savepoint", "--delete")

    assert holders("first-secret")
    dry_then_real(cowl, "purge", *where)
    assert holders("secret") == holders("bob") == []
    assert values(cowl) == ["a0", "b1", "c0"]
    assert tree(cowl.table / "y") == untouched
    assert cowl.verb("purge", *where) == cowl.verb("check") == []


def test_check_names_each_kind_of_damage(cowl):
    cowl.write([row(name, "v", name) for name in "abcde"], *KEYED, "-o", "archive.max_commits=1")
    cowl.write([row("e", "again", "e")], "--op", "bulk-insert")
    a, b, c, d = (next((cowl.table / name).glob("*.parquet")) for name in "abcd")
    a.unlink()
    b.write_bytes(b.read_bytes()[:-20])
    strays = [c.with_name("feed-0_0-0-0_29990101000000000.parquet"), c.with_name("notes.txt")]
    strays.append(c.with_name("beef" + c.name[4:]))
    for stray in strays:
        stray.write_bytes(d.read_bytes())
    found = {(one["problem"], one["path"]) for one in cowl.verb("check", status=1)}
    assert found == {
        ("missing", str(a)),
        ("damaged", str(b)),
        *(("stray", str(stray)) for stray in strays),
        ("duplicate key", str(cowl.table / "e")),
    }


def test_bad_requests_change_nothing(cowl):
    create(cowl, "mor", 8, "-o", "hoodie.index.type=BUCKET")
    before = tree(cowl.table)
    for arguments, cause in [
        (["cluster"], "bucket"),
        (["cluster", "--sort-by", "w"], "`w` is not among"),
        (["upgrade", "--to", "6"], "downgrade"),
        (["savepoint", "20200101000000000"], "no commit"),
        (["clean", "--retain-commits", "0"], "at least 1"),
    ]:
        assert cause in cowl.run("table", arguments[0], "t", *arguments[1:], status=1).stderr
    assert tree(cowl.table) == before
    assert "no Hudi table" in cowl.run("table", "describe", "u", status=1).stderr


# `upgrade` must accept every other table.
NOT_UPGRADED = {
    "v0_cow_trips",
    "v6_cow_customers_5k",
    "v6_cow_simplekeygen_hivestyle_no_metafields",
    "v8_cow_simplekeygen_hivestyle_no_metafields",
    "v8_cow_slash_in_partition_value",
    "v8_cow_stock_ticks",
    "v8_mor_people_two_level",
    "v9_cow_variant",
    "v9_mor_variant_avro_log",
}


@needs_shared
@pytest.mark.parametrize("description", sorted(SHARED.glob("tables/*.json")), ids=lambda p: p.stem)
@pytest.mark.sample(14)
def test_javas_tables_keep_their_answers_through_the_services(cowl, description):
    known = json.loads(description.read_text())
    zipfile.ZipFile(description.with_suffix(".zip")).extractall(cowl.table)
    # As Java leaves a table whose metadata table has been turned off.
    shutil.rmtree(cowl.table / ".hoodie/metadata", ignore_errors=True)
    (cowl.table / ".hoodie/.hoodie.properties.crc").unlink(missing_ok=True)
    with (cowl.table / ".hoodie/hoodie.properties").open("a") as properties:
        properties.write("\nhoodie.table.metadata.partitions=\n")
    rows = cowl.rows()
    assert len(rows) == known["row_count"]
    [health] = cowl.verb("describe")
    before = tree(cowl.table)
    result = cowl.run("table", "upgrade", "t", status=int(description.stem in NOT_UPGRADED))
    if result.returncode != 0:
        assert "upgrade it to 8" in result.stderr or health["advice"] in result.stderr
        assert tree(cowl.table) == before
        return
    assert cowl.verb("describe")[0]["version"] == (6 if health["version"] < 6 else 9)
    for verb in (
        ["upgrade"],
        ["compact"],
        ["clean", "--retain-versions", 1],
        ["archive", "--keep", 1],
    ):
        cowl.verb(*verb)
        assert cowl.rows() == rows, verb
