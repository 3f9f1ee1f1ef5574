"""Queries that keep state over a database's tables, and the jdbc connector."""

import random
import time

import pytest
from database_support import on_both, on_cascading, on_postgres, traffic
from stream_support import QUICKLY, eventually, sink, with_options

from tools.databases import PASSWORD

PEOPLE = "id INT PRIMARY KEY NOT ENFORCED, city STRING"
ORDERS = "id INT PRIMARY KEY NOT ENFORCED, person INT, amount INT"
TOTALS = "city STRING PRIMARY KEY NOT ENFORCED, n BIGINT, total INT, high INT"
QUERY = """SELECT city, COUNT(*), SUM(amount), MAX(amount) FROM orders
    JOIN people ON person = people.id GROUP BY city"""


def source(db, name, columns):
    return db.source(columns, {"table-name": name}).replace("TABLE s", f"TABLE {name}")


def shop(db, reference=""):
    db.run(
        "CREATE TABLE people (id INT PRIMARY KEY, city VARCHAR(20), secret TEXT)",
        f"CREATE TABLE orders (id INT PRIMARY KEY, person INT, amount INT{reference})",
        "INSERT INTO people VALUES " + ", ".join(f"({n}, 'c{n % 3}', 'x')" for n in range(20)),
        "INSERT INTO orders VALUES " + ", ".join(f"({n}, {n % 20}, {n})" for n in range(200)),
    )
    tables = source(db, "people", PEOPLE) + source(db, "orders", ORDERS)
    return QUICKLY + tables + sink(db.cowl, TOTALS) + "INSERT INTO t "


def jdbc(db, table, columns, options=None):
    scheme = "mysql" if db.is_mysql else "postgresql"
    options = {
        "connector": "jdbc",
        "url": f"jdbc:{scheme}://127.0.0.1:{db.server.port}/{db.name}",
        "table-name": table,
        "username": db.name,
        "password": PASSWORD,
        **(options or {}),
    }
    return f"CREATE TABLE j ({columns}) WITH ({with_options(options)});"


@on_both
def test_a_join_equals_the_servers_after_kills_a_truncate_and_a_new_query(db, cowl, job):
    script, choices = shop(db), random.Random(1)

    def changes():
        order, person = choices.randrange(300), choices.randrange(25)
        return [
            f"DELETE FROM orders WHERE id IN ({order}, {choices.randrange(900)})",
            f"INSERT INTO orders VALUES ({order}, {person}, {choices.randrange(500)})",
            f"UPDATE people SET city = 'c{choices.randrange(5)}' WHERE id = {person}",
        ]

    with traffic(db, changes):
        for _ in range(4):
            running = job("sql", "-c", script + QUERY).ready()
            time.sleep(choices.random())
            running.kill()
    db.drain(script + QUERY)
    assert cowl.rows() == sorted(db.run(QUERY))

    changed = QUERY.replace("MAX", "MIN")
    db.run(*changes())
    assert "built anew" in db.drain(script + changed)
    assert cowl.rows() == sorted(db.run(changed))

    db.run("TRUNCATE orders", "INSERT INTO orders VALUES (1, 1, 1)")
    db.drain(script + changed)
    assert cowl.rows() == sorted(db.run(changed))


@on_both
def test_a_commit_has_whole_transactions_of_both_tables(db, cowl, job):
    running = job("sql", "-c", shop(db) + QUERY).ready()
    eventually(lambda: cowl.rows("sum(n)"), [[200]])
    db.run("UPDATE people SET city = 'c'", "UPDATE orders SET amount = 0")
    eventually(cowl.rows, [["c", 200, 0, 0]])
    first, numbers = cowl.instants()[-1], iter(range(20, 10**6))

    def renumber():
        new = next(numbers)
        return [
            "BEGIN",
            f"UPDATE people SET id = {new} WHERE id = {new - 20}",
            f"UPDATE orders SET person = {new}, amount = amount + 1 WHERE person = {new - 20}",
            "COMMIT",
        ]

    with traffic(db, renumber):
        eventually(lambda: len([one for one in cowl.instants() if one > first]) > 4)
    running.stop()
    for instant in [one for one in cowl.instants() if one > first][-4:]:
        scan = f"hudi_scan('{cowl.table}', as_of := '{instant}')"
        assert cowl.sql(f"SELECT sum(n) FROM {scan}") == [[200]]


@on_cascading
def test_cascades_reach_the_state(db, cowl):
    key = ", FOREIGN KEY (person) REFERENCES people (id) ON DELETE CASCADE ON UPDATE CASCADE"
    query = "SELECT CONCAT('p', CAST(person AS CHAR(9))), COUNT(*), SUM(amount), MAX(amount)"
    query += " FROM orders GROUP BY person"
    script = shop(db, key) + query.replace("CHAR(9)", "STRING")
    db.drain(script)
    db.run("DELETE FROM people WHERE id < 5", "UPDATE people SET id = 77 WHERE id = 7")
    db.drain(script)
    assert cowl.rows() == sorted(db.run(query))


@on_postgres
def test_a_large_value_that_an_update_leaves_out_comes_from_the_state(db, cowl):
    db.run(
        "CREATE TABLE s (id INT PRIMARY KEY, k INT, body TEXT)",
        "INSERT INTO s SELECT 1, 1, string_agg(md5(n::text), '') FROM generate_series(1, 999) n",
    )
    script = db.source("id INT, k INT, body STRING")
    script += sink(cowl, "k INT PRIMARY KEY NOT ENFORCED, size INT")
    script += "INSERT INTO t SELECT k, SUM(CHAR_LENGTH(body)) FROM s GROUP BY k"
    db.drain(script)
    db.run("UPDATE s SET k = 2")
    db.drain(script)
    assert cowl.rows() == [[2, 999 * 32]]


@on_both
def test_a_jdbc_table_is_read_as_the_server_has_it(db, cowl):
    db.run(
        "CREATE TABLE s (id INT, name VARCHAR(20), price DECIMAL(9, 2), born DATE, other INT)",
        "INSERT INTO s VALUES (1, 'it''s', 1.50, '2020-02-29', 0), (2, NULL, NULL, NULL, 0)",
    )
    table = jdbc(db, "s", "id BIGINT, name STRING, price DECIMAL(9, 2), born DATE")
    assert cowl.sql(table + "SELECT * FROM j ORDER BY id") == [
        [1, "it's", 1.5, "2020-02-29"],
        [2, None, None, None],
    ]
    assert cowl.sql(table + "SELECT id FROM j WHERE name IN ('it''s', ''' OR 1=1 --')") == [[1]]
    assert cowl.sql(table + "SELECT id FROM j WHERE name = 'IT''S'") == []
    assert cowl.sql(table + "SELECT COUNT(*) FROM j") == [[2]]
    assert "absent" in cowl.sql_error(jdbc(db, "absent", "id INT") + "SELECT * FROM j")
    in_url = table.replace(f", 'password' = '{PASSWORD}'", "").replace(
        f"/{db.name}'", f"/{db.name}?password={PASSWORD}'"
    )
    [[shown], count] = cowl.sql(in_url + "SHOW CREATE TABLE j; SELECT COUNT(*) FROM j")
    assert PASSWORD not in shown and count == [2]


@on_both
@pytest.mark.parametrize("totals", [False, True])
def test_a_lookup_sees_the_table_as_it_is_when_the_row_comes(db, cowl, job, totals):
    shop(db)
    db.run("DELETE FROM orders WHERE id > 0")
    script = QUICKLY + source(db, "orders", ORDERS + ", pt AS PROCTIME()")
    script += jdbc(db, "people", PEOPLE) + sink(cowl, PEOPLE)
    script += f"""INSERT INTO t SELECT {"MAX(o.id)" if totals else "o.id"}, j.city FROM orders o
        LEFT JOIN j FOR SYSTEM_TIME AS OF o.pt ON o.person = j.id {"GROUP BY city" * totals}"""
    running = job("sql", "-c", script).ready()
    eventually(cowl.rows, [[0, "c0"]])
    db.run("UPDATE people SET city = 'new'", "INSERT INTO orders VALUES (1, 0, 0), (2, 99, 0)")
    eventually(cowl.rows, [[0, "c0"], [1, "new"], [2, None]])
    db.run("DELETE FROM orders WHERE id = 0")
    eventually(cowl.rows, [[1, "new"], [2, None]])
    running.stop()
