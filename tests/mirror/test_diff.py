import random

import pytest
from database_support import on_all, on_both, traffic
from mirror_support import make_table
from stream_support import eventually
from support import BINARY

from bench.measure import measure


def plant(mirror):
    cowl = mirror.cowl
    cowl.table = mirror.lake / "a"
    cowl.write([{"id": 1}], "--op", "delete")
    cowl.write([{"id": 2, "v": "altered"}, {"id": -5, "v": "extra"}])
    return [["a", "-5", "extra"], ["a", "1", "missing"], ["a", "2", "altered"]]


def churn(seed):
    """It leaves the first ten keys alone."""
    choices = random.Random(seed)

    def statements():
        table, key = choices.choice("ab"), choices.randrange(11, 2000)
        return choices.choice(
            [
                [f"UPDATE {table} SET v = '{choices.random():.5}' WHERE id = {key}"],
                [f"DELETE FROM {table} WHERE id = {key}"],
                [
                    f"DELETE FROM {table} WHERE id = {key}",
                    f"INSERT INTO {table} VALUES ({key}, 'new')",
                ],
            ]
        )

    return statements


@on_both
def test_planted_rows_are_found_and_only_they_are_rewritten(db, mirror):
    make_table(db, "a", rows=100)
    make_table(db, "b")
    mirror.drain()
    assert mirror.diff() == []
    assert "compared 103 rows of 2 tables: no difference" in mirror.log
    planted = plant(mirror)
    assert mirror.diff(status=1) == [[*row, False] for row in planted]
    assert mirror.diff("--tables=b") == []
    assert mirror.diff("--repair") == [[*row, True] for row in planted]
    [last] = mirror.instants("a")[-1]
    assert [key for key, time in mirror.rows("a", "id, _hoodie_commit_time") if time == last] == [
        1,
        2,
    ]
    mirror.equals("a")
    make_table(db, "new")
    db.run("ALTER TABLE b ADD w INT")
    assert [row[0] for row in mirror.diff(status=1)] == ["b", "new"]


@on_all
@pytest.mark.parametrize("interval", ["100ms", "2s"])
@pytest.mark.sample(2)
def test_under_load_only_real_differences_show(db, mirror, interval):
    make_table(db, "a", rows=2000)
    make_table(db, "b", rows=2000)
    job = mirror.job("mirror", mirror.url, mirror.lake, "--interval", interval).ready()
    with traffic(db, churn(1)):
        eventually(mirror.phases, {"a": "streaming", "b": "streaming"})
        assert mirror.diff() == []
        planted = plant(mirror)
        assert mirror.diff(status=1) == [[*row, False] for row in planted]
        assert mirror.diff("--repair") == [[*row, True] for row in planted]
        assert mirror.diff() == []
    mirror.comes_to_equal("a", "b")
    job.stop()


@on_both
def test_rows_of_a_megabyte_are_compared_within_the_memory_limit(db, mirror):
    text = "LONGTEXT" if db.is_mysql else "TEXT"
    rows = ", ".join(f"({key}, repeat(md5('{key}'), 31250))" for key in range(500))
    db.run(f"CREATE TABLE a (id INT PRIMARY KEY, v {text})", f"INSERT INTO a VALUES {rows}")
    mirror.drain()
    command = [BINARY, "diff", mirror.url, mirror.lake, "--memory-limit", "300MB"]
    assert measure(command).peak_bytes < 300e6
