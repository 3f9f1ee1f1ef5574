"""Java opens a table with any partition value that Cowl takes."""

import pytest
from support import flags

SIGNS = [chr(code) for code in range(1, 128) if not chr(code).isalnum()]
VALUES = [value for sign in SIGNS for value in (f"{sign}a", f"1{sign}0", f"a{sign}")]
WRITE = "hoodie.datasource.write."
LAYOUTS = {
    "plain": {},
    "hive": {WRITE + "hive_style_partitioning": "true"},
    "encoded": {WRITE + "partitionpath.urlencode": "true"},
}


def test_a_colon_is_refused_naming_url_encoding(cowl):
    layout = ["--key=id", "--partition=at"]
    cowl.write([{"id": 1, "at": "10"}], *layout)
    message = cowl.refuses([{"id": 2, "at": "10"}, {"id": 3, "at": "10:30"}])
    assert '"10:30"' in message and "URL encoding" in message and "urlencode=true" in message


def write_all_that_are_taken(cowl, rows, options):
    """Returns those rows. A refusal names a value, which is then left out."""
    while True:
        arguments = ["--key=id", "--partition=p", "--type=mor", *flags(options)]
        result = cowl.run("write", cowl.table, cowl.file(rows), *arguments, status=None)
        if result.returncode == 0:
            return rows
        assert "cannot be a partition's folder" in result.stderr
        named = [row for row in rows if f'"{row["p"]}"' in result.stderr.replace('"p=', '"')]
        assert named, result.stderr
        rows = [row for row in rows if row not in named]


@pytest.mark.parametrize(
    ("release", "version", "layout"),
    [
        ("0.15.0", 6, "plain"),
        ("1.2.0", 9, "plain"),
        ("1.2.0", 9, "encoded"),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [("0.15.0", 6, "hive"), ("0.15.0", 6, "encoded"), ("1.2.0", 9, "hive")]
        ),
    ],
)
@pytest.mark.sample(2)
def test_every_ascii_sign(cowl, releases, release, version, layout):
    options = {"hoodie.write.table.version": version, **LAYOUTS[layout]}
    rows = [{"id": number, "p": value} for number, value in enumerate(VALUES)]
    taken = write_all_that_are_taken(cowl, rows, options)
    assert len(taken) >= len(rows) - (0 if layout == "encoded" else 7)
    expected = [[row["id"], row["p"]] for row in taken]
    assert cowl.rows() == expected
    if layout == "plain" and release == "1.2.0":
        # Java takes such a folder for `column=value`, as it does in a table of its own.
        expected = [[key, "0" if value == "1=0" else value] for key, value in expected]
    assert releases(release).query(cowl.table, "SELECT id, p FROM t ORDER BY id") == expected
