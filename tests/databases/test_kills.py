"""Transfers between accounts, with schema changes, kills and a restart of the server."""

import json
import random
import time

import pytest
from database_support import on, on_all, traffic
from stream_support import eventually

ACCOUNTS, BALANCE = 3000, 100


class Bank:
    def __init__(self, db, seed):
        self.db, self.choices = db, random.Random(seed)
        self.keys, self.next_key, self.spare = list(range(ACCOUNTS)), ACCOUNTS, None

    def statements(self):
        choices, keys = self.choices, self.keys
        a, b = choices.sample(range(len(keys)), 2)
        self.next_key += 1
        new = self.next_key * choices.choice([-1, 1])
        amount, kind = choices.randrange(50), choices.random()
        if kind < 0.01:
            old, self.spare = self.spare, f"c{self.next_key}"
            place = choices.choice([" FIRST", " AFTER id"]) if self.db.is_mysql else ""
            return [
                f"ALTER TABLE s ADD {self.spare} INT DEFAULT 7{place}"
                + (f", DROP {old}" if old else "")
            ]
        debit = (
            f"UPDATE s SET balance = balance - {amount}, city = "
            f"'c{choices.randrange(4)}' WHERE id = {keys[a]}"
        )
        if kind < 0.1:
            return ["BEGIN", debit, "ROLLBACK"]
        if kind < 0.2:
            keys.append(new)
            return [
                "BEGIN",
                debit,
                f"INSERT INTO s (id, balance, city) VALUES ({new}, {amount}, 'c0')",
                "COMMIT",
            ]
        credit = f"UPDATE s SET balance = balance + {amount} WHERE id = {keys[b]}"
        if kind < 0.3:
            old, keys[b] = keys[b], new
            return ["BEGIN", debit, credit, f"UPDATE s SET id = {new} WHERE id = {old}", "COMMIT"]
        if kind < 0.4:
            rest = (
                "(SELECT balance FROM (SELECT max(balance) AS balance FROM s "
                f"WHERE id = {keys[a]}) x)"
            )
            return [
                "BEGIN",
                f"UPDATE s SET balance = balance + {rest} WHERE id = {keys[b]}",
                f"DELETE FROM s WHERE id = {keys.pop(a)}",
                "COMMIT",
            ]
        return ["BEGIN", debit, credit, "COMMIT"]


def commits_after_the_snapshot(cowl):
    """By the positions in their files, which are JSON in version 6."""
    files = sorted(cowl.table.glob(".hoodie/*.deltacommit"))
    positions = {
        file.stem: json.loads(file.read_text())["extraMetadata"]["cowl.positions"] for file in files
    }
    return [instant for instant, position in positions.items() if '\\"snapshot\\"' not in position]


def sums_after_the_snapshot(cowl):
    queries = [
        f"SELECT sum(balance) FROM hudi_scan('{cowl.table}', as_of := '{instant}')"
        for instant in commits_after_the_snapshot(cowl)
    ]
    return [total for [total] in cowl.sql(";".join(queries))]


def open_accounts(db, count=ACCOUNTS):
    db.run("CREATE TABLE s (id INT PRIMARY KEY, balance BIGINT, city VARCHAR(9))")
    db.run("INSERT INTO s VALUES " + ", ".join(f"({key}, {BALANCE}, 'c0')" for key in range(count)))


def close_accounts(db, keys):
    for key in keys:
        credit = f"UPDATE s SET balance = balance + {BALANCE} WHERE id = 0"
        db.run("BEGIN", credit, f"DELETE FROM s WHERE id = {key}", "COMMIT")


def rebuild(db):
    """Gives the table another time of creation, which MySQL keeps in seconds."""
    time.sleep(1.1)
    db.run("ALTER TABLE s ENGINE = InnoDB, ALGORITHM = COPY")


def script_of(db, rate=0, tables="s"):
    options = {
        "table.type": "MERGE_ON_READ",
        "write.rate.limit": rate,
        "write.table.version": 6,
        "hoodie.archive.automatic": "false",
    }
    return db.script(
        "id INT, balance BIGINT, city STRING",
        {"scan.incremental.snapshot.chunk.size": 50, "table-name": tables},
        options,
        "PARTITIONED BY (city)",
    )


@on("mysql-8.4")
def test_a_job_that_lags_behind_a_second_alter_keeps_the_sum(cowl, db, job):
    open_accounts(db, 50)
    db.drain(script_of(db))
    rebuild(db)
    close_accounts(db, [1])
    time.sleep(1.1)
    running = job("sql", "-c", script_of(db, rate=20)).ready()
    # The job next lists the tables while it is still at these rows.
    close_accounts(db, range(2, 50))
    db.run("ALTER TABLE s ENGINE = InnoDB, ALGORITHM = COPY")
    eventually(lambda: cowl.rows("id"), [[0]])
    running.stop()
    assert set(sums_after_the_snapshot(cowl)) == {50 * BALANCE}


@on("mysql-8.4")
def test_a_new_shard_beside_an_altered_one_keeps_the_sum(cowl, db):
    open_accounts(db)
    db.drain(script_of(db, tables="s.*"))
    close_accounts(db, [1])
    rebuild(db)
    db.run("CREATE TABLE s2 LIKE s")
    db.mirrored(script_of(db, tables="s.*"))
    assert set(sums_after_the_snapshot(cowl)) == {ACCOUNTS * BALANCE}


@on("mysql-8.4")
def test_a_shard_that_a_dump_replaced_is_read_beside_a_new_one(cowl, db):
    open_accounts(db)
    db.drain(script_of(db, tables="s.*"))
    time.sleep(1.1)
    db.run("CREATE TABLE s2 LIKE s")
    db.unlogged("DROP TABLE s", "CREATE TABLE s LIKE s2", "INSERT INTO s VALUES (-1, 1, 'c0')")
    assert db.mirrored(script_of(db, tables="s.*")) == [[-1, 1, "c0"]]


@on_all
@pytest.mark.parametrize("kills", [8, pytest.param(50, marks=pytest.mark.long)])
@pytest.mark.sample(1)
def test_the_table_ends_equal_and_every_commit_keeps_the_sum(cowl, db, job, kills):
    open_accounts(db)
    choices, bank = random.Random(kills), Bank(db, kills)
    for kill in range(kills):
        with traffic(db, bank.statements):
            is_in_snapshot = kill < kills // 4
            running = job("sql", "-c", script_of(db, 500 if is_in_snapshot else 0)).ready()
            if is_in_snapshot:
                eventually(lambda: running.metric("commits_total") > 0)  # noqa: B023
            time.sleep(choices.random() * (0.1 if is_in_snapshot else 0.7))
            if kill != kills // 2:
                running.kill()
        if kill == kills // 2:
            db.restart()
            with traffic(db, bank.statements):
                commits = running.metric("commits_total")
                eventually(lambda: running.metric("commits_total") > commits + 1)  # noqa: B023
                eventually(lambda: len(commits_after_the_snapshot(cowl)) > kills)
                running.kill()
        assert not is_in_snapshot or commits_after_the_snapshot(cowl) == []
    db.mirrored(script_of(db), "id, balance, city")

    sums = sums_after_the_snapshot(cowl)
    assert len(sums) > kills and set(sums) == {ACCOUNTS * BALANCE}
