"""Twenty tables under a seeded workload, with new tables, schema changes, kills and a resync."""

import random
import time

import pytest
from database_support import on_all, traffic
from mirror_support import make_table, retype

KEYS = 400


class Workload:
    def __init__(self, db, seed):
        self.db, self.choices = db, random.Random(seed)
        self.columns, self.made = {}, 0
        for number in range(15):
            make_table(db, f"t{number}", rows=KEYS // 2)
            self.columns[f"t{number}"] = []

    def alter(self, table):
        choices, columns = self.choices, self.columns[table]
        self.made += 1
        new, kind = f"c{self.made}", choices.randrange(7)
        if len(self.columns) < 20 and kind < 3:
            name = f"t{len(self.columns)}"
            self.columns[name] = []
            return [
                f"CREATE TABLE {name} (id INT PRIMARY KEY, v VARCHAR(20))",
                f"INSERT INTO {name} SELECT id, v FROM {table}",
            ]
        if kind == 0:
            return [f"TRUNCATE {table}"]
        if kind < 4 or not columns:
            columns.append(new)
            return [f"ALTER TABLE {table} ADD {new} INT {choices.choice(['', 'DEFAULT 7'])}"]
        if kind == 4:
            return [retype(self.db, table, columns[0], choices.choice(["BIGINT", "VARCHAR(20)"]))]
        old = columns.pop(0)
        if kind == 5:
            return [f"ALTER TABLE {table} DROP {old}"]
        columns.append(new)
        change = f"CHANGE {old} {new} INT" if self.db.is_mysql else f"RENAME {old} TO {new}"
        return [f"ALTER TABLE {table} {change}"]

    def change(self, table):
        choices = self.choices
        key, other = choices.sample(range(KEYS), 2)
        column, value = choices.choice(["v", *self.columns[table]]), choices.randrange(10**6)
        delete = f"DELETE FROM {table} WHERE id = {key}"
        return choices.choice(
            [
                [f"UPDATE {table} SET {column} = '{value}' WHERE id % 50 = {key % 50}"],
                [delete, f"INSERT INTO {table} (id, {column}) VALUES ({key}, '{value}')"],
                [delete, f"UPDATE {table} SET id = {key} WHERE id = {other}"],
                [delete],
            ]
        )

    def statements(self):
        first, second = self.choices.sample(list(self.columns), 2)
        if self.choices.random() < 0.01:
            return self.alter(first)
        end = "ROLLBACK" if self.choices.random() < 0.05 else "COMMIT"
        return ["BEGIN", *self.change(first), *self.change(second), end]


@on_all
@pytest.mark.parametrize("kills", [10, pytest.param(30, marks=pytest.mark.long)])
@pytest.mark.sample(1)
def test_kills_and_a_resync(db, mirror, cowl, kills):
    workload, pauses = Workload(db, kills), random.Random(kills)
    with traffic(db, workload.statements, pause=0.01):
        for kill in range(kills):
            job = mirror.start()
            if kill % 3:
                job.ready()
            if kill == kills // 2:
                # A resync that comes first takes the lock, and the mirror is then refused.
                job.ready()
                mirror.command("mirror resync", "--tables=t1,t2")
            time.sleep(pauses.uniform(0, 1.2))
            assert job.process.poll() is None, job.log()
            job.kill()
    mirror.drain()
    assert len(workload.columns) > 15
    assert mirror.diff() == []
    mirror.equals(*workload.columns)
    for name in workload.columns:
        cowl.run("table", "check", mirror.lake / name)
