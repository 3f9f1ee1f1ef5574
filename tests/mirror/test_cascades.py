"""What foreign keys do is in no binlog before MySQL 9.6, and still reaches the lake."""

import random

import pytest
from database_support import on, on_cascading, traffic
from stream_support import QUICKLY, eventually, sink

BOTH = "ON DELETE CASCADE ON UPDATE CASCADE"
SHOP = ["customers", "orders", "items", "notes"]


def make_shop(db):
    db.run(
        "CREATE TABLE customers (id INT PRIMARY KEY)",
        "CREATE TABLE orders (id INT PRIMARY KEY, customer INT, "
        f"FOREIGN KEY (customer) REFERENCES customers (id) {BOTH})",
        "CREATE TABLE items (id INT, line INT, v INT, PRIMARY KEY (id, line), "
        f"FOREIGN KEY (id) REFERENCES orders (id) {BOTH})",
        "CREATE TABLE notes (id INT, line INT, FOREIGN KEY (id, line) REFERENCES items (id, line) "
        "ON DELETE SET NULL ON UPDATE CASCADE)",
        "INSERT INTO customers VALUES (1), (2), (3), (4)",
        "INSERT INTO orders SELECT a.id * 10 + b.id, a.id FROM customers a, customers b",
        "INSERT INTO items SELECT o.id, c.id, 0 FROM orders o, customers c",
        "INSERT INTO notes SELECT id, line FROM items UNION ALL SELECT id, line FROM items",
    )


def was_only_replayed(log):
    return "compared" not in log and "anew" not in log


@on_cascading
@pytest.mark.sample(2)
def test_chains_are_replayed_from_the_lakes_own_rows(db, mirror):
    make_shop(db)
    mirror.drain()
    db.run(
        "DELETE FROM customers WHERE id = 1",
        "BEGIN",
        "INSERT INTO items VALUES (21, 9, 9)",
        "UPDATE orders SET id = 99 WHERE id = 21",
        "UPDATE orders SET id = 21 WHERE id = 22",
        "UPDATE orders SET id = 22 WHERE id = 99",
        "UPDATE items SET v = 5 WHERE id = 22 AND line = 1",
        "COMMIT",
        "UPDATE customers SET id = id + 1 ORDER BY id DESC",
        "REPLACE INTO customers VALUES (4)",
        "INSERT INTO orders VALUES (31, 4)",
        "SET foreign_key_checks = 0",
        "DELETE FROM customers WHERE id = 5",
        "SET foreign_key_checks = 1",
    )
    assert was_only_replayed(mirror.drain())
    mirror.has_the_rows_of(*SHOP)
    assert mirror.diff() == []


@on_cascading
@pytest.mark.sample(1)
def test_a_tree_and_collated_keys_are_replayed(db, mirror):
    db.run(
        "CREATE TABLE tree (id INT PRIMARY KEY, up INT, "
        "FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)",
        "INSERT INTO tree VALUES (1, NULL), " + ", ".join(f"({n}, {n // 2})" for n in range(2, 99)),
        "CREATE TABLE tags (id VARCHAR(9) PRIMARY KEY) COLLATE utf8mb4_general_ci",
        "CREATE TABLE uses (id INT PRIMARY KEY, tag VARCHAR(9), "
        f"FOREIGN KEY (tag) REFERENCES tags (id) {BOTH}) COLLATE utf8mb4_general_ci",
        "INSERT INTO tags VALUES ('cafe'), ('tea'), ('t ea')",
        "INSERT INTO uses VALUES (1, 'CAFÉ'), (2, 'cafe '), (3, 'Tea'), (4, 't ea')",
    )
    mirror.drain()
    db.run("DELETE FROM tree WHERE id = 2", "INSERT INTO tree VALUES (2, 1), (4, 2)")
    db.run("UPDATE tags SET id = 'coffee' WHERE id = 'cafe'", "DELETE FROM tags WHERE id = 'tea'")
    assert was_only_replayed(mirror.drain())
    mirror.equals("tree", "uses")


@on("mysql-8.4")
def test_a_parent_need_not_be_mirrored_and_the_middle_of_a_chain_is_read_again(db, mirror):
    make_shop(db)
    mirror.drain("--tables=items")
    db.run("DELETE FROM orders WHERE id = 11", "UPDATE orders SET id = 19 WHERE id = 12")
    assert was_only_replayed(mirror.drain())
    mirror.has_the_rows_of("items")
    db.run("DELETE FROM customers WHERE id = 2")
    assert "a cascade has come through" in mirror.drain("--audit=off")
    mirror.has_the_rows_of("items")


@on("mysql-8.4")
def test_a_key_that_is_added_later_or_hidden_is_followed(db, mirror):
    db.run(
        "CREATE TABLE up (id INT PRIMARY KEY)",
        "CREATE TABLE down (id INT PRIMARY KEY, up INT)",
        "INSERT INTO up VALUES (1), (2), (3), (4)",
        "INSERT INTO down SELECT id, id FROM up",
    )
    config = mirror.config("transform: [{source-table: DB.down, projection: id}]")
    mirror.drain(*config)
    db.run("DELETE FROM up WHERE id = 1", "UPDATE down SET up = 4 WHERE id = 1")
    db.run(f"ALTER TABLE down ADD FOREIGN KEY (up) REFERENCES up (id) {BOTH}")
    for key, left in ((2, [[1], [3], [4]]), (3, [[1], [4]])):
        db.run(f"DELETE FROM up WHERE id = {key}")
        mirror.drain(*config)
        assert mirror.rows("down") == left


@on_cascading
@pytest.mark.sample(1)
def test_no_query_sees_half_a_cascade_even_from_a_snapshot_under_load(db, mirror):
    make_shop(db)
    chance = random.Random(1)

    def renew():
        key = chance.randint(1, 4)
        return [
            "BEGIN",
            f"DELETE FROM customers WHERE id = {key}",
            f"INSERT INTO customers VALUES ({key})",
            f"INSERT INTO orders VALUES ({key}00, {key})",
            f"INSERT INTO items VALUES ({key}00, {chance.randint(1, 99)}, 0)",
            f"UPDATE orders SET id = {key}00 + {chance.randint(1, 99)} WHERE id = {key}00",
            "COMMIT",
        ]

    with traffic(db, renew, pause=0.05):
        job = mirror.start("--tables=customers,orders,items").ready()
        eventually(lambda: len(mirror.phases()), 3)
        eventually(lambda: "waiting" not in mirror.phases().values())
    eventually(lambda: set(mirror.phases().values()), {"streaming"})
    with traffic(db, renew):
        for _ in range(10):
            assert mirror.sql("SELECT count(*) FROM items ANTI JOIN orders USING (id)")[0] == [[0]]
    job.stop()
    mirror.drain()
    mirror.has_the_rows_of("customers", "orders", "items")


@on("mysql-8.4")
def test_a_sql_job_follows_them_too(db):
    make_shop(db)
    columns = "id INT, line INT, v INT, PRIMARY KEY (id, line) NOT ENFORCED"
    script = QUICKLY + db.source(columns, {"table-name": "items"}) + sink(db.cowl, columns)
    script += "INSERT INTO t SELECT * FROM s"
    db.drain(script)
    for statement in (
        "UPDATE orders SET id = 9 WHERE id = 11",
        "DELETE FROM customers WHERE id = 2",
    ):
        db.run(statement)
        db.drain(script)
        assert db.cowl.rows() == db.run("SELECT * FROM items ORDER BY 1, 2")
