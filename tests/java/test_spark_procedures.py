"""Procedures and table functions give what Spark with Hudi gives, on the same table."""

import json

import pytest
from lake_support import unique

from tools.java_hudi import WRITE_DEFAULTS

# The arguments, and the columns that tell of the moment or the place rather than of the table.
SHOWN = {
    "show_commits": ("", []),
    "show_commits_metadata": ("", []),
    "show_commit_files": (", instant_time => '{first}'", []),
    "show_commit_partitions": (", instant_time => '{first}'", []),
    "show_commit_write_stats": (", instant_time => '{first}'", []),
    "show_commit_extra_metadata": (", metadata_key => 'schema'", []),
    "show_compaction": ("", []),
    "show_savepoints": ("", []),
    "show_fsview_latest": (", partition_path => 'p=y'", [3, 9, 10, 11, 12]),
    "show_metadata_table_partitions": ("", []),
    "show_metadata_table_files": (", partition => 'p=x'", []),
    "show_timeline": ("", [3, 4, 5]),
}


def test_what_procedures_show(cowl, releases):
    java, name = releases("1.2.0"), unique("t")
    table = f"CREATE TABLE {name} USING hudi LOCATION '{cowl.table}';"
    cowl.sql(f"""CREATE TABLE t (id INT, v STRING, p STRING) USING hudi PARTITIONED BY (p)
            TBLPROPERTIES (primaryKey = 'id', type = 'mor', 'hoodie.write.table.version' = '9',
            'hoodie.metadata.enable' = 'true') LOCATION '{cowl.table}';
        INSERT INTO t SELECT id, md5(string(id)), if(id % 2 = 0, 'x', 'y') FROM range(9000);
        UPDATE t SET v = 'new' WHERE id = 2; CALL run_compaction('run', 't');
        DELETE FROM t WHERE id = 3; CALL create_savepoint('t')""")
    java.run(table[:-1])
    for procedure, (arguments, ignored) in SHOWN.items():
        call = f"CALL {procedure}(table => '{name}'{arguments.format(first=cowl.instants()[0])})"

        def compared(rows, ignored=ignored):
            return sorted([c for i, c in enumerate(row) if i not in ignored] for row in rows)

        assert compared(cowl.sql(table + call)) == compared(java.run(call)) != [], procedure


@pytest.mark.parametrize("kind", ["cow", "mor"])
@pytest.mark.sample(1)
def test_the_change_log(cowl, releases, kind):
    java, name = releases("1.2.0"), unique("t")
    for key, value in WRITE_DEFAULTS.items():
        java.run(f"SET {key} = {value}")
    java.run(f"""CREATE TABLE {name} (id INT, v STRING, day DATE, ts BIGINT) USING hudi
        TBLPROPERTIES (primaryKey = 'id', preCombineField = 'ts', type = '{kind}',
        'hoodie.table.cdc.enabled' = 'true') LOCATION '{cowl.table}'""")
    java.run(f"INSERT INTO {name} VALUES (1, 'a', DATE '2020-01-01', 1), (2, NULL, NULL, 1)")
    java.run(f"UPDATE {name} SET v = 'b', ts = 2 WHERE id = 1")
    java.run(f"DELETE FROM {name} WHERE id = 2")
    query = f"SELECT * FROM hudi_table_changes('{cowl.table}', 'cdc', 'earliest')"

    def compared(rows):
        def own(image):
            # By table type and operation, Spark spells a null or leaves it out.
            members = json.loads(image or "null") or {}
            return {k: v for k, v in members.items() if k[0] != "_" and v is not None}

        return sorted(([op, at, own(old), own(new)] for op, at, old, new in rows), key=str)

    assert compared(cowl.sql(query)) == compared(java.run(query)) and len(cowl.sql(query)) == 4
