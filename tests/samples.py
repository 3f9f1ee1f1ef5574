"""Rows of every type that Hudi has."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa

POINT = pa.struct(
    [("x", pa.int32()), ("price", pa.decimal128(7, 3)), ("tags", pa.list_(pa.utf8()))]
)
SCHEMA = pa.schema(
    [
        ("id", pa.utf8()),
        ("ts", pa.int64()),
        ("city", pa.utf8()),
        ("flag", pa.bool_()),
        ("small", pa.int32()),
        ("single", pa.float32()),
        ("real", pa.float64()),
        ("blob", pa.binary()),
        ("cents", pa.decimal128(5, 2)),
        ("money", pa.decimal128(15, 4)),
        ("huge", pa.decimal128(38, 10)),
        ("day", pa.date32()),
        ("moment", pa.timestamp("us", "UTC")),
        ("numbers", pa.list_(pa.int64())),
        ("grid", pa.list_(pa.list_(pa.float64()))),
        ("point", POINT),
        ("points", pa.list_(POINT)),
        ("scores", pa.map_(pa.utf8(), pa.int32())),
        ("places", pa.map_(pa.utf8(), POINT)),
    ]
)
# Tail bytes of every length for the bloom filter's hash, and UTF-16 order against UTF-8's.
KEY_STEMS = ["k", "ké", "北京", "Ａ", "😀", "key-long"]


def row(number, ts):
    n = number + ts
    point = {"x": n, "price": Decimal(n) / 8, "tags": [f"t{n}", ""]}
    values = {
        "flag": n % 2 == 0,
        "small": -n,
        "single": n / 4,
        "real": n / 3,
        "blob": bytes([0, 255, n % 256]),
        "cents": Decimal("-0.37") * (n % 100),
        "money": Decimal("12345678901.2345") - n,
        "huge": Decimal("-1234567890123456789012345678.0123456789"),
        "day": dt.date(1969, 12, 25) + dt.timedelta(days=n),
        "moment": dt.datetime(2024, 3, 10, 2, 30, 0, 123456, dt.timezone.utc)
        + dt.timedelta(hours=n),
        "numbers": list(range(n % 4)),
        "grid": [[0.5], [], [n, -n]],
        "point": point,
        "points": [point, {"x": None, "price": None, "tags": None}][: n % 3],
        "scores": [("a", n), ("b", None)][: n % 3],
        "places": [("home", point)],
    }
    for index, name in enumerate(values):
        if (n + index) % 7 == 0:
            values[name] = None
    key = f"{KEY_STEMS[number % len(KEY_STEMS)]}{number}"
    return {"id": key, "ts": ts, "city": ["oslo", "lima"][number % 2], **values}


def rows(numbers, ts):
    return pa.Table.from_pylist([row(number, ts) for number in numbers], SCHEMA)


def by_id(table):
    """Fails on a duplicate key."""
    found = {item["id"]: item for item in table.to_pylist(maps_as_pydicts="strict")}
    assert len(found) == table.num_rows
    return found
