import pytest
from support import BINARY

from bench.measure import measure

TRIPS = ["--key", "uuid", "--ordering", "ts", "--partition", "partitionpath"]
TOTALS = "count(*), sum(hash(uuid, ts, rider, fare))"


def load_twice(cowl, rows, suffix, limit_mb, options):
    """Writes the same keys twice, the second time with other values. Returns the input's size."""
    limit = ["--memory-limit", f"{limit_mb}MB"]
    path = cowl.folder / f"trips.{suffix}"
    for batch in (0, 1):
        later = ["--batch", batch, "--base-rows", rows, "--update-share", 1]
        cowl.run("generate", "trips", "--rows", rows, "--output", path, *later)
        peak = measure([BINARY, "write", cowl.table, path, *TRIPS, *options, *limit]).peak_bytes
        print(f"{path.stat().st_size / 1e6:.0f} MB of {suffix}: peak {peak / 1e6:.0f} MB")
        assert peak < limit_mb * 1e6
    query = f"SELECT {TOTALS} FROM hudi_scan('{cowl.table}')"
    assert measure([BINARY, "sql", "-c", query, *limit]).peak_bytes < limit_mb * 1e6
    made = f"generate_trips({rows}, batch := 1, base_rows := {rows}, update_share := 1)"
    assert cowl.sql(query) == cowl.sql(f"SELECT {TOTALS} FROM {made}")
    return path.stat().st_size


def test_a_write_spills_to_stay_within_a_small_limit(cowl):
    load_twice(cowl, 1_200_000, "parquet", 200, [])


def test_one_key_repeated_stays_within_the_limit(cowl):
    rows = "SELECT CASE WHEN i % 500 = 0 THEN i ELSE 1 END AS id, i AS ts FROM range(6000000) r(i)"
    cowl.sql(f"COPY ({rows}) TO 'hot.parquet'")
    options = ["--key", "id", "--ordering", "ts", "--memory-limit", "200MB"]
    assert (
        measure([BINARY, "write", cowl.table, cowl.folder / "hot.parquet", *options]).peak_bytes
        < 200e6
    )
    assert cowl.rows("count(*), max(ts)") == [[12_001, 5_999_999]]


@pytest.mark.long
@pytest.mark.parametrize(
    ("rows", "suffix", "kind"),
    [(34_000_000, "parquet", "cow"), (10_500_000, "csv", "mor"), (7_000_000, "jsonl", "cow")],
)
def test_two_gigabytes_are_loaded_and_upserted_within_512_mb(cowl, rows, suffix, kind):
    assert load_twice(cowl, rows, suffix, 512, ["--type", kind]) > 2e9
