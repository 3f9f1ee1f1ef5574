"""The shapes of data that the file workloads run on, and their input files."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

COWL = os.environ["COWL_BINARY"]
REPEATS = 3


@dataclass(frozen=True)
class Shape:
    """Each is ordered by `ts`, and has three values of `partitionpath`."""

    name: str
    rows: int
    key: list[str]
    # In whole numbers and texts, so that every engine must give exactly the same answer.
    totals: list[str]
    # Makes a file of so many rows: a table of `base_rows` if `batch` is 0, and else its changes.
    generate: Callable[[Path, int, int, int], None]

    @property
    def scan(self) -> str:
        return f"SELECT count(*), sum(ts % 1000003), {', '.join(self.totals)} FROM t"


def generate_trips(path: Path, count: int, batch: int, base_rows: int) -> None:
    numbers = [f"--rows={count}", f"--batch={batch}", f"--base-rows={base_rows}"]
    subprocess.run([COWL, "generate", "trips", *numbers, "--output", path], check=True)


def by_query(columns: list[str]) -> Callable[[Path, int, int, int], None]:
    """The columns are of the row's number `n`, and of `r`, which is random for each version."""

    def generate(path: Path, count: int, batch: int, base_rows: int) -> None:
        # Four fifths of a batch update rows that are spread over the table, and the rest are new.
        updates = count * 4 // 5
        step = base_rows // updates
        spread = f"i * {step} + (hash(i, {batch}) % {step})::BIGINT"
        number = f"if(i < {updates}, {spread}, {base_rows * batch} + i)" if batch else "i"
        random = f"(hash(i, {batch}, 1) >> 1)::BIGINT"
        numbers = f"SELECT {number} AS n, {random} AS r FROM range({count}) t(i)"
        shared = f"1700000000000 + {batch} * 100000000 + n % 86400000 AS ts"
        shared += ", ['europe', 'asia', 'america'][1 + n // 4 % 3] AS partitionpath"
        query = f"COPY (SELECT {', '.join(columns)}, {shared} FROM ({numbers})) TO '{path}'"
        subprocess.run(
            [COWL, "sql", "--dialect=duckdb", "-c", query], check=True, capture_output=True
        )

    return generate


def scaled(column: str, factor: int) -> str:
    return f"sum(CAST(floor({column} * {factor}) AS BIGINT))"


def one_of(words: str, by: str) -> str:
    choices = words.split()
    return f"{choices}[1 + ({by}) % {len(choices)}]"


REALS = ["begin_lat", "begin_lon", "end_lat", "end_lon", "fare"]
WORDS = "quick late fragile blue boxes wait beside the final deposits among bold regular parcels"
NOTE_WORDS = ", ".join(one_of(WORDS, f"r >> {shift}") for shift in range(3, 53, 10))
ORDER_COLUMNS = [
    "n // 4 AS order_id",
    "(n % 4)::INT AS line",
    "r % 200000 AS part_id",
    "(r >> 8) % 10000 AS supplier_id",
    "(1 + (r >> 16) % 50)::DECIMAL(15, 2) AS quantity",
    "((r >> 4) % 10000000 / 100)::DECIMAL(15, 2) AS price",
    "((r >> 24) % 11 / 100)::DECIMAL(15, 2) AS discount",
    "((r >> 28) % 9 / 100)::DECIMAL(15, 2) AS tax",
    *(
        f"DATE '2018-01-01' + ((r >> {shift}) % 2500)::INT AS {name}"
        for name, shift in [("ordered", 12), ("shipped", 20), ("received", 32)]
    ),
    one_of("open packed sent", "r >> 36") + " AS status",
    one_of("air rail road ship post courier pickup", "r >> 40") + " AS mode",
    f"concat_ws(' ', {NOTE_WORDS}, r % 1000) AS note",
]
# The kinds of the wide shape's columns, of a random number `{}`.
WIDE_KINDS = [
    "({} % 100000)::INT",
    "{} % 10000000000",
    "{} % 1000000 / 7",
    "({} % 1000000 / 100)::DECIMAL(12, 2)",
    "'value ' || {} % 40",
    "left(md5({}::TEXT), 12)",
    "DATE '2020-01-01' + ({} % 2000)::INT",
    "to_timestamp(1600000000 + {} % 100000000)",
    "{} % 5 = 0",
]
WIDE_COLUMNS = [
    "n AS id",
    *(
        f"if(hash(r, {c}) % 3 = 0, NULL, "
        + WIDE_KINDS[c % len(WIDE_KINDS)].format(f"(hash(r, {c}) >> 8)::BIGINT")
        + f") AS c{c}"
        for c in range(95)
    ),
    "[(r % 100)::INT, (r % 7)::INT] AS items",
    "{'city': 'city ' || r % 500, 'zip': (r % 99999)::INT} AS home",
]

TRIPS = Shape(
    "trips",
    5_000_000,
    ["uuid"],
    ["sum(length(rider))", "sum(length(driver))", "max(uuid)", *(scaled(c, 10**6) for c in REALS)],
    generate_trips,
)
ORDERS = Shape(
    "orders",
    5_000_000,
    ["order_id", "line"],
    [
        "sum(part_id)",
        *(scaled(c, 100) for c in ("quantity", "price", "discount")),
        "CAST(max(shipped) AS STRING)",
        "sum(length(status))",
        "sum(length(note))",
    ],
    by_query(ORDER_COLUMNS),
)
WIDE = Shape(
    "wide",
    500_000,
    ["id"],
    [
        "sum(c0)",
        "sum(c1)",
        scaled("c2", 1),
        scaled("c3", 100),
        "sum(length(c4))",
        "max(c5)",
        "sum(home.zip)",
    ],
    by_query(WIDE_COLUMNS),
)
SHAPES = {shape.name: shape for shape in (TRIPS, ORDERS, WIDE)}


class Inputs:
    """A table's rows, batches of a tenth as many, and tiny batches."""

    def __init__(self, folder: Path, shape: Shape, rows: int) -> None:
        def generate(count: int, batch: int) -> Path:
            path = folder / f"{shape.name}-{rows}-{batch}.parquet"
            shape.generate(path, count, batch, rows)
            return path

        self.shape = shape
        self.base = generate(rows, 0)
        self.batches = [generate(rows // 10, 1 + i) for i in range(REPEATS)]
        self.tiny = [generate(1000, 1 + REPEATS + i) for i in range(REPEATS)]
