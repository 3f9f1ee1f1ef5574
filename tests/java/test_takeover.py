"""Java Hudi reads Cowl's tables and upserts into them, and Cowl reads the result back."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import samples
from support import flags

from tools.java_hudi import location

PAIRS = [("0.15.0", 6), ("1.2.0", 6), ("1.2.0", 8), ("1.2.0", 9)]
OWN_VERSIONS = [("0.15.0", 6), ("1.2.0", 9)]
TYPES = {"cow": "COPY_ON_WRITE", "mor": "MERGE_ON_READ"}
INDEXES = {
    "bloom": {"hoodie.index.type": "BLOOM"},
    "bucket": {"hoodie.index.type": "BUCKET", "hoodie.bucket.index.num.buckets": "3"},
}
JAVA_ONLY = {
    # Otherwise a key that the bloom filter misses is merged anyway, in a small file.
    "hoodie.parquet.small.file.limit": "0",
    "hoodie.write.complex.keygen.validation.enable": "false",
    "hoodie.upsert.shuffle.parallelism": "2",
}
WRITE = "hoodie.datasource.write."
TIME = "hoodie.keygen.timebased."


def table_options(version, kind, key="id", partition="city", ordering="ts"):
    return {
        "hoodie.write.table.version": str(version),
        WRITE + "table.type": TYPES[kind],
        WRITE + "recordkey.field": key,
        WRITE + "partitionpath.field": partition,
        WRITE + "precombine.field": ordering,
    }


def java_rows(java, cowl, columns):
    cowl.files += 1
    result = cowl.folder / f"java{cowl.files}"
    sql = f"SELECT {', '.join(f'`{name}`' for name in columns)} FROM t"
    java.run(sql, location("hudi", cowl.table), location("parquet", result))
    return pq.read_table(result)


def check_both_read(java, cowl, expected):
    assert samples.by_id(cowl.arrow()) == expected
    assert samples.by_id(java_rows(java, cowl, next(iter(expected.values())))) == expected


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("release", "version"), PAIRS)
@pytest.mark.sample(4)
def test_every_type(cowl, releases, release, version, kind, index):
    java = releases(release)
    options = table_options(version, kind) | INDEXES[index]
    expected = {}

    def batch(numbers, ts):
        expected.update(samples.by_id(samples.rows(numbers, ts)))
        return cowl.file(samples.rows(numbers, ts))

    cowl.write(batch(range(60), 10), *flags(options), "-o", "hoodie.compact.inline=false")
    cowl.write(batch(range(55, 70), 20))
    cowl.write(batch(range(0, 70, 5), 30))
    cowl.write(samples.rows([1, 2], 5))
    cowl.write(samples.rows([3, 4], 40), "--op", "delete")
    for key in samples.by_id(samples.rows([3, 4], 40)):
        del expected[key]
    check_both_read(java, cowl, expected)

    java.write(cowl.table, batch([*range(5, 70, 3), 80, 81], 50), options | JAVA_ONLY)
    check_both_read(java, cowl, expected)

    if kind == "mor":
        java.compact(cowl.table, options={"hoodie.write.table.version": str(version)})
        assert cowl.sql("SELECT DISTINCT kind FROM hudi_files('t')") == [["base"]]
    cowl.write(batch([8, 80, 90], 60))
    check_both_read(java, cowl, expected)


BY_DAY = {
    TIME + "timestamp.type": "EPOCHMILLISECONDS",
    TIME + "output.dateformat": "yyyy/MM/dd",
    TIME + "timezone": "GMT+8:00",
}
GENERATOR = WRITE + "keygenerator.class"
KEY_KINDS = {
    "integer": ("n", "city", {}),
    "unpartitioned": ("id", "", {}),
    "composite": ("n,word,day,cents,real", "city,day", {}),
    "composite buckets": ("word,n", "city", INDEXES["bucket"]),
    "one key, two partitions": ("id", "city,day", {}),
    "timestamp column": ("moment", "day", {}),
    "hive style, encoded": (
        "id",
        "word",
        {WRITE + "hive_style_partitioning": "true", WRITE + "partitionpath.urlencode": "true"},
    ),
    "timestamp-based": (
        "id",
        "millis",
        {GENERATOR: "org.apache.hudi.keygen.TimestampBasedKeyGenerator", **BY_DAY},
    ),
    "custom": (
        "id",
        "city:SIMPLE,millis:TIMESTAMP",
        {GENERATOR: "org.apache.hudi.keygen.CustomKeyGenerator", **BY_DAY},
    ),
}


def keyed_rows(numbers, ts):
    rows = [
        {
            "id": f"k{n}",
            "n": n,
            "ts": ts,
            "city": ["oslo", "lima"][n % 2],
            "word": ["a b", "50%", "x=y/z", "北京"][n % 4],
            "day": dt.date(2024, 1, 1 + n % 2),
            "cents": Decimal("1.50") * n,
            "real": 1e7 / (1 + n % 3),
            "moment": dt.datetime(2024, 1, 1, n, 0, 0, 123456, dt.timezone.utc),
            "millis": 1_700_000_000_000 + n % 3 * 43_200_000,
        }
        for n in numbers
    ]
    table = pa.Table.from_pylist(rows)
    return table.set_column(6, "cents", table["cents"].cast(pa.decimal128(6, 2)))


@pytest.mark.parametrize("name", KEY_KINDS)
@pytest.mark.parametrize(("release", "version"), PAIRS)
@pytest.mark.sample(9)
def test_every_key_kind(cowl, releases, release, version, name):
    java = releases(release)
    key, partition, more = KEY_KINDS[name]
    kind = "mor" if (list(KEY_KINDS).index(name) + version) % 2 else "cow"
    options = table_options(version, kind, key, partition) | INDEXES["bloom"] | more
    cowl.write(keyed_rows(range(12), 1), *flags(options))
    cowl.write(keyed_rows(range(3), 2))
    java.write(cowl.table, cowl.file(keyed_rows(range(2, 14), 3)), options | JAVA_ONLY)
    cowl.write(keyed_rows([13], 4))
    expected = samples.by_id(
        pa.concat_tables([keyed_rows([0, 1], 2), keyed_rows(range(2, 13), 3), keyed_rows([13], 4)])
    )
    assert samples.by_id(cowl.arrow()) == expected
    # Listing lazily, Java cannot split a path that has more folders than partition fields.
    eager = {"hoodie.datasource.read.file.index.listing.mode": "eager"}
    found = java.query(cowl.table, "SELECT id, ts FROM t", eager)
    assert sorted(found) == sorted([key, row["ts"]] for key, row in expected.items())


@pytest.mark.parametrize(("release", "version"), PAIRS)
@pytest.mark.sample(2)
def test_generated_keys(cowl, releases, release, version):
    java = releases(release)
    options = {"hoodie.write.table.version": str(version), WRITE + "partitionpath.field": "city"}
    for _ in range(2):
        cowl.write(keyed_rows(range(3), 1), *flags(options))
    java.write(
        cowl.table, cowl.file(keyed_rows(range(3), 1)), options | {WRITE + "operation": "insert"}
    )
    totals = "count(*), count(DISTINCT _hoodie_record_key), sum(n)"
    assert java.query(cowl.table, f"SELECT {totals} FROM t") == cowl.rows(totals) == [[9, 9, 9]]


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("release", "version"), OWN_VERSIONS)
@pytest.mark.sample(2)
def test_moves_overwrites_and_new_columns(cowl, releases, release, version, kind):
    java = releases(release)
    options = table_options(version, kind, ordering="") | {"hoodie.index.type": "GLOBAL_BLOOM"}

    def batch(cities, width=None, **more):
        numbers = pa.array([len(city) for city in cities.values()], width or pa.int64())
        return pa.table({"id": list(cities), "city": list(cities.values()), "n": numbers, **more})

    cowl.write(
        batch({"a": "oslo", "b": "oslo", "c": "rome", "d": "x"}, pa.int32()), *flags(options)
    )
    for city in ("lima", "kyiv", "oslo"):
        cowl.write(batch({"a": city}, note=[city]))
    cowl.write(batch({"e": "rome", "d": "rome"}, note=["new", "moved"]), "--op", "overwrite")
    expected = [
        ["a", "oslo", 4, "oslo"],
        ["b", "oslo", 4, None],
        ["d", "rome", 4, "moved"],
        ["e", "rome", 4, "new"],
    ]
    assert (
        java.query(cowl.table, "SELECT id, city, n, note FROM t ORDER BY id")
        == cowl.rows()
        == expected
    )


ORDERINGS = {
    "int": pa.int32(),
    "double": pa.float64(),
    "text": pa.utf8(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "decimal": pa.decimal128(20, 2),
}


@pytest.mark.parametrize("name", ORDERINGS)
@pytest.mark.parametrize(("release", "version"), PAIRS)
@pytest.mark.sample(6)
def test_deletes_and_revivals_by_each_ordering_type(cowl, releases, release, version, name):
    def batch(keys, ts):
        stored = pa.int32() if name == "date" else pa.int64()
        return pa.table(
            {
                "id": keys,
                "ts": pa.array([ts] * len(keys), stored)
                .cast(pa.int32() if name == "decimal" else stored)
                .cast(ORDERINGS[name]),
            }
        )

    cowl.write(batch([1, 2, 3, 4], 20), *flags(table_options(version, "mor", partition="")))
    cowl.write(batch([2], 25))
    cowl.write(batch([1, 2, 3], 30), "--op", "delete")
    cowl.write(batch([3], 40))
    assert (
        releases(release).query(cowl.table, "SELECT id FROM t ORDER BY id")
        == cowl.rows("id")
        == [[3], [4]]
    )


def test_local_timestamps_and_parquet_logs(cowl, releases):
    java = releases("1.2.0")
    options = table_options(9, "mor", partition="") | {
        "hoodie.logfile.data.block.format": "parquet"
    }

    def batch(keys, ts):
        return pa.table(
            {
                "id": keys,
                "ts": [ts] * len(keys),
                "at": [dt.datetime(2024, 3, 10, 2, ts, 0, 5)] * len(keys),
            }
        )

    cowl.write(batch(["a", "b", "c"], 1), *flags(options))
    cowl.write(batch(["b"], 2), *flags(options))
    java.write(cowl.table, cowl.file(batch(["c"], 3)), options | JAVA_ONLY)
    check_both_read(
        java,
        cowl,
        samples.by_id(pa.concat_tables([batch(["a"], 1), batch(["b"], 2), batch(["c"], 3)])),
    )
