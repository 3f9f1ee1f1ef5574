"""Tables written by Java Hudi, against their known answers."""

import json
import zipfile

import pytest
from support import SHARED, needs_shared

pytestmark = needs_shared
TABLES = sorted((SHARED / "tables").glob("*.json"))


def unpack(name, folder):
    zipfile.ZipFile(SHARED / "tables" / f"{name}.zip").extractall(folder)


@pytest.mark.parametrize("description", TABLES, ids=lambda path: path.stem)
def test_known_answers(cowl, description):
    known = json.loads(description.read_text())
    unpack(description.stem, cowl.table)

    def check(entry, arguments=""):
        view = f"CREATE VIEW t AS FROM hudi_scan('{cowl.table}'{arguments})"
        assert cowl.sql(f"{view}; {entry['sql']}") == entry["rows"], (arguments, entry["sql"])

    for kind in ("checks", "meta_checks", "repaired_timestamp_checks"):
        for entry in known.get(kind, []):
            check(entry)
    for entry in known.get("time_travel", []):
        check(entry, f", as_of := '{entry['as_of']}'")
    optimized = known.get("read_optimized", [])
    for entry in [optimized] if isinstance(optimized, dict) else optimized:
        check(entry, ", query_type := 'read_optimized'")
    # The checks leave some columns out, and those must be readable too.
    assert len(cowl.rows("*")) == known["row_count"]
    assert cowl.sql("SELECT count(*) >= 0 FROM hudi_timeline('t'), hudi_files('t')") == [[True]]


@pytest.mark.parametrize("version", [6, 8, 9])
@pytest.mark.parametrize("kind", ["cow", "mor"])
def test_stock_ticks(cowl, kind, version):
    options = ["--key", "key", "--ordering", "ts", "--partition", "date", "--type", kind]
    version_option = ["-o", f"hoodie.write.table.version={version}"]
    cowl.write(SHARED / "data/stock_ticks_1.jsonl", *options, *version_option)
    assert cowl.rows("count(*), sum(volume)") == [[197, 3154306]]
    cowl.write(SHARED / "data/stock_ticks_2.jsonl")
    assert cowl.rows("count(*), sum(volume)") == [[197, 2843898]]


def test_a_cleaned_range_names_the_earliest_readable_instant(cowl):
    unpack("v9_cow_archived_cleaned", cowl.table)
    commits = [
        row[0] for row in cowl.sql("SELECT instant FROM hudi_timeline('t') WHERE action = 'commit'")
    ]
    for call in (f"hudi_scan('t', as_of := '{commits[0]}')", f"hudi_changes('t', '{commits[0]}')"):
        message = cowl.sql_error(f"FROM {call}")
        earliest = message.split("earliest instant still readable is ")[1][:17]
        assert earliest in commits[1:]
    assert cowl.sql(f"SELECT count(*) > 0 FROM hudi_scan('t', as_of := '{earliest}')") == [[True]]
    assert cowl.sql(f"SELECT count(*) >= 0 FROM hudi_changes('t', '{earliest}')") == [[True]]


@pytest.mark.parametrize(
    "name", ["v6_mor_archived_services", "v9_mor_archived_services", "v9_mor_txns_simple_meta"]
)
def test_compaction_and_clustering_are_not_changes(cowl, name):
    unpack(name, cowl.table)
    commits = cowl.sql(
        "SELECT instant, operation FROM hudi_timeline('t') WHERE operation IS NOT NULL"
    )
    before, service = [
        (earlier[0], later[0])
        for earlier, later in zip(commits, commits[1:], strict=False)
        if later[1] in ("COMPACT", "CLUSTER")
    ][-1]
    assert cowl.sql(f"FROM hudi_changes('t', '{before}', '{service}')") == []
