"""Tables written by Java Hudi, against their known answers."""

import json
import re
import zipfile
from pathlib import Path

import pytest
from support import SHARED, needs_shared

pytestmark = needs_shared
TABLES = sorted((SHARED / "tables").glob("*.json"))


def unpack(name, folder):
    zipfile.ZipFile(SHARED / "tables" / f"{name}.zip").extractall(folder)


def results_of(cowl, *queries):
    """Runs them in one process."""
    results = []
    for row in cowl.sql("".join(f"SELECT 'next result'; {query};" for query in queries)):
        if row == ["next result"]:
            results.append([])
        else:
            results[-1].append(row)
    return results


@pytest.mark.parametrize("description", TABLES, ids=lambda path: path.stem)
def test_known_answers(cowl, description):
    known = json.loads(description.read_text())
    unpack(description.stem, cowl.table)
    kinds = ("checks", "meta_checks", "repaired_timestamp_checks")
    checks = [(entry, "") for kind in kinds for entry in known.get(kind, [])]
    checks += [(entry, f", as_of := '{entry['as_of']}'") for entry in known.get("time_travel", [])]
    optimized = known.get("read_optimized", [])
    for entry in [optimized] if isinstance(optimized, dict) else optimized:
        checks.append((entry, ", query_type := 'read_optimized'"))
    queries = [
        f"CREATE OR REPLACE VIEW t AS FROM hudi_scan('t'{arguments}); {entry['sql']}"
        for entry, arguments in checks
    ]
    # The checks leave some columns out, and those must be readable too.
    *answers, rows, instants, files = results_of(
        cowl,
        *queries,
        "FROM hudi_scan('t')",
        "SELECT instant FROM hudi_timeline('t') WHERE NOT archived",
        "SELECT path, size_bytes FROM hudi_files('t')",
    )
    for (entry, arguments), answer in zip(checks, answers, strict=True):
        assert answer == entry["rows"], (arguments, entry["sql"])
    assert len(rows) == known["row_count"]
    on_disk = [*cowl.table.glob(".hoodie/[0-9]*.*"), *cowl.table.glob(".hoodie/timeline/[0-9]*.*")]
    assert {time for [time] in instants} == {re.match("[0-9]+", path.name)[0] for path in on_disk}
    assert [Path(path).stat().st_size for path, _ in files] == [size for _, size in files]
    assert files or not rows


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
    then, now = (
        dict(cowl.sql(f"SELECT id, ts FROM hudi_scan('t'{arguments})"))
        for arguments in (f", as_of := '{earliest}'", "")
    )
    differences = [[key, "D"] for key in then if key not in now]
    differences += [[key, "IU"[key in then]] for key, ts in now.items() if then.get(key) != ts]
    changes = cowl.sql(f"SELECT id, _hoodie_operation FROM hudi_changes('t', '{earliest}')")
    assert sorted(changes) == sorted(differences) and ["k00", "D"] in changes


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
