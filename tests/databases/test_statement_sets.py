"""The inserts of a statement set share one slot, or one connection to the binlog."""

from database_support import on, on_both
from mirror_support import make_table
from stream_support import QUICKLY, eventually

COLUMNS = "id INT, v STRING, PRIMARY KEY (id) NOT ENFORCED"


def script(db, routes, in_set=True):
    """`routes` has each sink's source."""
    text = QUICKLY
    for source in sorted(set(routes.values())):
        text += db.source(COLUMNS, {"table-name": source}).replace("TABLE s ", f"TABLE {source} ")
    for name in routes:
        text += f"CREATE TABLE {name} ({COLUMNS}) WITH ('connector' = 'hudi', 'path' = '{name}');"
    inserts = "".join(f"INSERT INTO {name} FROM {source};" for name, source in routes.items())
    return text + (f"EXECUTE STATEMENT SET BEGIN {inserts} END;" if in_set else inserts)


def are_equal(db, routes):
    return all(
        db.cowl.sql(f"SELECT id, v FROM hudi_scan('{name}') ORDER BY id")
        == db.run(f"SELECT id, v FROM {source} ORDER BY id")
        for name, source in routes.items()
    )


def readers(db):
    if not db.is_mysql:
        return len(db.slots())
    dumps = f"command LIKE 'Binlog Dump%' AND user = '{db.name}'"
    return len(db.run(f"SELECT id FROM information_schema.processlist WHERE {dumps}"))


@on_both
def test_one_reader_feeds_all_inserts_and_one_that_is_added_later(db, job):
    for name in ("a", "b"):
        make_table(db, name)
    routes = {"lake_a": "a", "lake_b": "b"}
    db.drain(script(db, routes))
    db.run("UPDATE a SET v = 'before'", "DELETE FROM b WHERE id = 1")
    routes["copy_a"] = "a"
    running = job("sql", "-c", script(db, routes)).ready()
    db.run("UPDATE a SET v = 'after' WHERE id > 1", "TRUNCATE b", "INSERT INTO b VALUES (7, 'x')")
    eventually(lambda: are_equal(db, routes))
    eventually(lambda: readers(db), 1)
    running.stop()


@on("postgres")
def test_tables_that_have_slots_of_their_own_keep_them(db):
    for name in ("a", "b", "c"):
        make_table(db, name)
    routes = {"lake_a": "a", "lake_b": "b"}
    db.drain(script(db, routes, in_set=False))
    slots = db.slots()
    routes = {"lake_c": "c", **routes}
    for value in ("first", "second"):
        db.run(*(f"UPDATE {name} SET v = '{value}'" for name in ("a", "b", "c")))
        db.drain(script(db, routes))
        assert are_equal(db, routes)
        assert db.slots() == slots and len(slots) == 2
