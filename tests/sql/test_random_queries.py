"""Random queries over Hudi tables, against a later DuckDB that runs them with no optimizer."""

import datetime as dt
import json
import random
import subprocess

import pyarrow as pa
import pytest

from tools.environments import newest_duckdb

SCHEMA = pa.schema(
    {"id": pa.int64(), "a": pa.int64(), "b": pa.int64(), "s": pa.utf8(), "d": pa.date32()}
)
TEXTS = ["", "x", "longer than eight 1", "longer than eight 2", "é"]
LAYOUTS = {"t0": ["--type=cow"], "t1": ["--type=mor"], "t2": ["--type=mor", "--partition=b"]}
JUDGE = """
import duckdb, json, sys
duckdb.execute("PRAGMA disable_optimizer")
print(json.dumps([duckdb.execute(sql).fetchall() for sql in json.load(sys.stdin)]))
"""


def make_table(cowl, name, chance):
    """Returns a Parquet file of the rows that the table should have."""

    def row(key):
        day = dt.date(2024, 1, 1) + dt.timedelta(days=chance.randrange(70))
        a, s, d = (
            value if chance.random() < 0.85 else None
            for value in (chance.randrange(6), chance.choice(TEXTS), day)
        )
        return {"id": key, "a": a, "b": key % 4, "s": s, "d": d}

    cowl.table, model = cowl.folder / name, {}
    for operation, count in [("upsert", 20), ("upsert", 10), ("delete", 4)]:
        rows = {key: row(key) for key in chance.sample(range(28), count)}
        batch = pa.Table.from_pylist(list(rows.values()), SCHEMA)
        cowl.write(batch, "--key=id", "--op", operation, *LAYOUTS[name])
        model = {key: one for key, one in model.items() if key not in rows}
        model |= rows if operation == "upsert" else {}
    return cowl.file(pa.Table.from_pylist(list(model.values()), SCHEMA))


class Queries:
    """Every query has the columns a, b, s and d, so that any can stand within any other.

    Every ordering is by all four, so only rows that are equal can change places.
    """

    def __init__(self, chance):
        self.chance, self.pick = chance, lambda *choices: chance.choice(choices)

    def some(self, least=1, most=3):
        return ", ".join(self.chance.sample("absd", self.chance.randint(least, most)))

    def order(self):
        ways = ("", " DESC", " NULLS FIRST")
        return ", ".join(name + self.pick(*ways) for name in self.chance.sample("absd", 4))

    def condition(self, depth=2):
        pick, number, text = self.pick, self.chance.randrange(6), self.pick(*TEXTS)
        sign, day = pick("=", "<>", "<", ">="), f"DATE '2024-02-{pick('01', '15')}'"
        if depth and self.chance.random() < 0.5:
            left, right = self.condition(depth - 1), self.condition(depth - 1)
            return pick(f"({left} AND {right})", f"({left} OR {right})", f"NOT ({left})")
        return pick(
            f"{pick('a', 'b', 'a + b')} {sign} {pick(number, 'b')}",
            f"s {sign} '{text}'",
            f"s LIKE '{text[:3]}%'",
            f"{pick('d', 'date_trunc($$month$$, d)')} {sign} {day}",
            f"{pick(*'asd')} IS {pick('', 'NOT ')}NULL",
            f"a {pick('IN', 'NOT IN')} ({number}, {pick(1, 'NULL')})",
            f"a BETWEEN b AND {number}",
            "(a = b OR (a IS NULL AND b IS NULL))",
        )

    def window(self):
        call = self.pick("sum(a)", "count(s)", "min(b)", "max(a)")
        frame = self.pick(
            "",
            f"ORDER BY {self.order()} ROWS UNBOUNDED PRECEDING",
            f"ORDER BY {self.order()} ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING",
            f"ORDER BY b RANGE BETWEEN 1 PRECEDING AND {self.pick(0, 1)} PRECEDING",
        )
        ranking = self.pick("row_number()", "rank()", "lag(a)", "first_value(a)")
        partition = f"PARTITION BY {self.some()}"
        return self.pick(
            f"{call} OVER ({partition} {frame})",
            f"{ranking} OVER ({partition} ORDER BY {self.order()})",
        )

    def make(self, depth):
        pick = self.pick
        if depth == 0:
            return f"SELECT {pick('a, b', 'b AS a, a AS b')}, s, d FROM {pick(*LAYOUTS)}"
        x, y = f"({self.make(depth - 1)}) x", f"({self.make(self.chance.randrange(depth))}) y"
        on = f"x.{pick(*'ab')} = y.{pick(*'ab')}" + pick("", " AND x.a <> y.b", " AND x.d < y.d")
        numbered = f"row_number() OVER (PARTITION BY {self.some()} ORDER BY {self.order()})"
        # Unless a set is small and has no null, hardly any value is NOT IN it.
        few = pick("", *(f" WHERE b < {most}" for most in (2, 3, 4)))
        [key, other] = self.chance.sample("ab", 2)
        return pick(
            f"SELECT * FROM {x} WHERE {self.condition()}",
            f"SELECT a + 1 AS a, ({self.condition()})::BIGINT AS b, upper(s) AS s, d FROM {x}",
            f"SELECT x.a, y.b, y.s, x.d FROM {x} {pick('', 'LEFT', 'FULL')} JOIN {y} ON {on}",
            f"SELECT * FROM {x} {pick('SEMI', 'ANTI')} JOIN {y} ON {on}",
            f"SELECT * FROM {x} WHERE {pick('', 'NOT')} EXISTS (SELECT 1 FROM {y} WHERE {on})",
            f"SELECT * FROM {x} WHERE a {pick('IN', 'NOT IN')} (SELECT b FROM {y}{few})",
            f"SELECT a, (SELECT count(*) FROM {y} WHERE {on}) AS b, s, d FROM {x}",
            f"SELECT a, count(DISTINCT b) AS b, min(s) AS s, max(d) AS d FROM {x} GROUP BY a",
            f"SELECT max(a) AS a, count(*) AS b, max(s) AS s, min(d) AS d FROM {x}",
            f"SELECT a, CAST({self.window()} AS BIGINT) AS b, s, d FROM {x}",
            f"SELECT a, b, s, d FROM (SELECT *, {numbered} AS n FROM {x}) WHERE n <= {pick(1, 2)}",
            # One sort key is the form that an optimizer takes for the latest row of each key.
            f"SELECT a, b, s, NULL::DATE AS d FROM (SELECT *, row_number() OVER (PARTITION BY s, "
            f"{key} ORDER BY {other} DESC) AS n FROM {x}) WHERE n = 1",
            f"SELECT {pick('', 'DISTINCT')} * FROM {x} ORDER BY {self.order()} "
            f"LIMIT {pick(1, 5)} OFFSET {pick(0, 2)}",
            f"SELECT * FROM {x} {pick('UNION ALL', 'UNION', 'EXCEPT')} FROM {y}",
            f"SELECT * FROM {x} INTERSECT (FROM {y} UNION ALL FROM {x} WHERE a < 3)",
            f"WITH w AS (FROM {x}) SELECT x.a, y.b, x.s, y.d FROM w x JOIN w y ON {on}",
        )


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 40))]
)
@pytest.mark.sample(1)
def test_random_queries(cowl, seed):
    chance = random.Random(seed)
    files = {name: make_table(cowl, name, chance) for name in LAYOUTS}
    generator = Queries(chance)
    queries = [
        f"SELECT {n} AS n, a, b, s, CAST(d AS VARCHAR) AS d FROM ({generator.make(1 + n % 3)})"
        for n in range(250)
    ]
    views = [f"CREATE VIEW {name} AS FROM '{path}'" for name, path in files.items()]
    judged = subprocess.check_output(
        [newest_duckdb(), "-c", JUDGE], input=json.dumps(views + queries), text=True
    )
    expected = json.loads(judged)[len(views) :]

    views = [f"CREATE VIEW {name} AS FROM hudi_scan('{name}')" for name in files]
    script = cowl.file(";\n".join(["SET cowl.dialect = duckdb", *views, *queries]), "sql")
    found = [[] for _ in queries]
    for line in cowl.run("sql", "--format=jsonl", "-f", script).stdout.splitlines():
        row = list(json.loads(line).values())
        found[row[0]].append(row)
    assert sum(map(bool, expected)) > len(queries) * 0.8
    for n, wanted in enumerate(expected):
        assert sorted(found[n], key=str) == sorted(wanted, key=str), queries[n]
